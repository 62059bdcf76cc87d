//! One guest, as the owner serves it.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use settee::series::{Prepared, SeriesError};
use settee::{Commit, Series, Store};

use super::frame::{self, BLOCK_BYTES, Kind, Request, VERSION};
use super::host::{House, Visit};
use crate::cli::context::{Draft, RemoteFiles, StoreSource};
use crate::cli::{self, Arguments, Context, Interrupt, Messages, Output};

/// A guest that has been welcomed keeps the owner, so it must say what it wants within this time.
const PATIENCE: Duration = Duration::from_secs(5);
const WAITING_BLOCKS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The guest is a process of the owner's own user, on this machine.
    Local,
    Remote,
}

pub fn serve(house: &Arc<House>, stream: &UnixStream, origin: Origin) {
    let _hang_up = HangUp(stream);
    // A guest that has gone cannot be told, and it is no business of the owner's user.
    let _ = converse(house, stream, origin);
}

/// Ends the connection for all its clones, even after a panic.
struct HangUp<'a>(&'a UnixStream);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

fn converse(house: &Arc<House>, mut stream: &UnixStream, origin: Origin) -> io::Result<()> {
    let Some(visit) = house.admit() else { return frame::send(&mut stream, Kind::Leaving, &[]) };
    frame::send(&mut stream, Kind::Welcome, &[VERSION.as_bytes()])?;
    let mut payload = Vec::new();
    stream.set_read_timeout(Some(PATIENCE))?;
    let kind = frame::receive(&mut stream, &mut payload)?;
    stream.set_read_timeout(None)?;
    match kind {
        Kind::Command => run_command(house, stream, serde_json::from_slice(&payload)?, &visit, origin),
        Kind::Series => take_readings(house, stream, &String::from_utf8_lossy(&payload), visit),
        _ => Err(frame::unexpected()),
    }
}

/// An ingest keeps the owner only while a batch is being stored.
fn take_readings(house: &House, mut stream: &UnixStream, scope: &str, visit: Visit<'_>) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(BLOCK_BYTES, stream);
    let mut answer = |outcome: Result<u64, SeriesError>| match outcome {
        Ok(duplicates) => frame::send(&mut stream, Kind::Stored, &[&duplicates.to_le_bytes()]),
        Err(cause) => frame::send(&mut stream, Kind::Refused, &[cause.to_string().as_bytes()]),
    };
    let series = match Series::open(&house.store, scope) {
        Ok(series) => answer(Ok(0)).map(|()| series)?,
        Err(cause) => return answer(Err(cause)),
    };
    drop(visit);
    let (mut batch, mut payload) = (Prepared::default(), Vec::new());
    loop {
        match frame::receive(&mut reader, &mut payload)? {
            Kind::Reading => {
                let parts = payload.split_first().and_then(|(&len, rest)| rest.split_at_checked(len.into()));
                let (device, json) = parts.ok_or_else(frame::unexpected)?;
                batch.push(&String::from_utf8_lossy(device), json).map_err(io::Error::other)?;
            }
            Kind::Commit => {
                let Some(_visit) = house.admit() else { return Ok(()) };
                // Never deferred: the guest outlives an owner that is killed, and sends no batch twice.
                let appended = series.append_prepared(&batch, Commit::Durable);
                answer(appended.and_then(|appended| Ok(house.sync().map(|()| appended.duplicates)?)))?;
                batch.clear();
            }
            _ => return Err(frame::unexpected()),
        }
    }
}

fn run_command(
    house: &Arc<House>,
    stream: &UnixStream,
    request: Request,
    visit: &Visit<'_>,
    origin: Origin,
) -> io::Result<()> {
    if origin == Origin::Local {
        visit.is_by(request.process);
    }
    let mut arguments = Arguments::from_words(request.words).map_err(io::Error::other)?;
    // The owner's own variables are not the guest's.
    arguments.global.server = (origin == Origin::Remote).then(|| request.data.to_string_lossy().into());
    arguments.global.data = request.data.into();
    arguments.global.set_login(request.login);
    let link = Arc::new(Link {
        house: house.clone(),
        stream: Mutex::new(stream.try_clone()?),
        is_output_closed: AtomicBool::new(false),
        interrupt: Interrupt::default(),
    });
    let (send_block, blocks) = mpsc::sync_channel(WAITING_BLOCKS);
    let (listening, incoming) = (link.clone(), stream.try_clone()?);
    thread::Builder::new()
        .name("settee-guest-input".into())
        .spawn(move || listening.listen(incoming, &send_block))?;
    let context = Context {
        store: Box::new(Lent(house.clone())),
        stdin: Box::new(GuestInput {
            link: Some(link.clone()),
            blocks,
            block: io::Cursor::default(),
            has_ended: false,
        }),
        stdin_is_terminal: request.stdin_is_terminal,
        stdout: Output::new(Box::new(GuestOutput { link: link.clone(), is_synced: false }), request.stdout),
        stderr: Messages::new(Box::new(GuestMessages(link.clone())), request.stderr),
        working_dir: request.working_dir.into(),
        guest: Some(request.process),
        remote: (origin == Origin::Remote).then(|| Box::new(GuestFiles(link.clone())) as _),
        interrupt: link.interrupt.clone(),
        s3_variables: Some(request.s3_variables).filter(|given| origin == Origin::Local && !given.is_empty()),
    };
    let status = cli::run(arguments, context);
    link.send(Kind::Exit, &[status as u8])
}

/// The connection to a guest whose command runs here.
struct Link {
    house: Arc<House>,
    stream: Mutex<UnixStream>,
    is_output_closed: AtomicBool,
    interrupt: Interrupt,
}

impl Link {
    fn send(&self, kind: Kind, payload: &[u8]) -> io::Result<()> {
        frame::send(&mut *self.stream.lock(), kind, &[payload])
    }

    fn send_block(&self, kind: Kind, bytes: &[u8]) -> io::Result<usize> {
        let block = &bytes[..bytes.len().min(BLOCK_BYTES)];
        self.send(kind, block).map(|()| block.len())
    }

    fn listen(&self, mut stream: UnixStream, blocks: &SyncSender<io::Result<Vec<u8>>>) {
        loop {
            let mut payload = Vec::new();
            // A command need not read all its input.
            match frame::receive(&mut stream, &mut payload) {
                Ok(Kind::Input) => _ = blocks.send(Ok(payload)),
                Ok(Kind::InputFailed) => {
                    _ = blocks.send(Err(io::Error::other(String::from_utf8_lossy(&payload))))
                }
                Ok(Kind::OutputClosed) => self.is_output_closed.store(true, Ordering::Relaxed),
                _ => return self.interrupt.raise(),
            }
        }
    }
}

struct GuestInput {
    /// Until the first read: a command that reads no input must leave it for the next in a script.
    link: Option<Arc<Link>>,
    blocks: Receiver<io::Result<Vec<u8>>>,
    block: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Read for GuestInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.link.take().map_or(Ok(()), |link| link.send(Kind::WantInput, &[]))?;
        if self.block.position() == self.block.get_ref().len() as u64 && !self.has_ended {
            // The input of a guest that was killed must not pass for whole.
            let block = self.blocks.recv().map_err(|_| io::Error::other("the command was stopped"))??;
            (self.has_ended, self.block) = (block.is_empty(), io::Cursor::new(block));
        }
        self.block.read(buffer)
    }
}

struct GuestOutput {
    link: Arc<Link>,
    is_synced: bool,
}

impl Write for GuestOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.link.is_output_closed.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        // What a write prints acknowledges it. A failure is reported when the store is released.
        if !std::mem::replace(&mut self.is_synced, true) {
            let _ = self.link.house.sync();
        }
        self.link.send_block(Kind::Output, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct GuestMessages(Arc<Link>);

impl Write for GuestMessages {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send_block(Kind::Message, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct GuestFiles(Arc<Link>);

impl RemoteFiles for GuestFiles {
    fn output(&self) -> Box<dyn Draft> {
        Box::new(BufWriter::with_capacity(BLOCK_BYTES, Self(self.0.clone())))
    }

    fn send_folder(&self, dir: &Path) -> io::Result<()> {
        let mut output = self.output();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            self.0.send(Kind::FileName, entry.file_name().as_encoded_bytes())?;
            io::copy(&mut File::open(entry.path())?, &mut output)?;
            output.flush()?;
        }
        output.commit()
    }
}

impl Write for GuestFiles {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send_block(Kind::FileBytes, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Draft for BufWriter<GuestFiles> {
    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.flush()?;
        self.get_ref().0.send(Kind::FileEnd, &[])
    }
}

/// The owner's store, for a guest's command.
struct Lent(Arc<House>);

impl StoreSource for Lent {
    fn dir(&self) -> &Path {
        self.0.store.dir()
    }

    fn open(&mut self) -> settee::Result<Store> {
        Ok(self.0.store.clone())
    }

    fn open_or_create(&mut self) -> settee::Result<Store> {
        self.open()
    }

    fn in_use(&self) -> Option<&Store> {
        Some(&self.0.store)
    }

    fn release(&mut self) -> settee::Result<()> {
        self.0.sync()
    }
}
