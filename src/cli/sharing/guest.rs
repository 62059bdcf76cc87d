//! The side of a command that finds the store in use.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use settee::series::Prepared;

use super::delivery::Delivery;
use super::frame::{self, BLOCK_BYTES, Kind, Request, VERSION};
use super::socket;
use crate::cli::arguments::Login;
use crate::cli::folder::Answer;
use crate::cli::{Context, Failure, Files, Result, Status};

/// An owner that has been suspended still takes connections, but never answers.
const PATIENCE: Duration = Duration::from_secs(1);

/// The process that has the store open, which has agreed to serve this one.
pub struct Owner {
    stream: UnixStream,
    /// The store's folder, or the server's URL.
    dir: PathBuf,
    is_remote: bool,
}

/// Asks the owner of the store in `dir` to serve this process.
pub fn knock(dir: &Path) -> Answer {
    let owner = socket::connect(dir).map(|stream| Owner { stream, dir: dir.into(), is_remote: false });
    owner.and_then(|owner| owner.greet(PATIENCE)).unwrap_or(Answer::Silence)
}

/// The same for the server at `url`, over a stream that leads to it.
#[cfg(feature = "server")]
pub fn greet_server(stream: UnixStream, url: &Path) -> io::Result<Answer> {
    Owner { stream, dir: url.into(), is_remote: true }.greet(10 * PATIENCE)
}

impl Owner {
    fn greet(mut self, patience: Duration) -> io::Result<Answer> {
        let mut version = Vec::new();
        self.stream.set_read_timeout(Some(patience))?;
        let kind = frame::receive(&mut self.stream, &mut version)?;
        self.stream.set_read_timeout(None)?;
        Ok(match kind {
            Kind::Welcome if version == VERSION.as_bytes() => Answer::Welcome(self),
            Kind::Welcome => Answer::Refusal(format!(
                "the store is open in Settee {:.80}, and this is {VERSION}; use that version, or restart it as this one",
                String::from_utf8_lossy(&version)
            )),
            Kind::Leaving => Answer::Leaving,
            _ => Answer::Silence,
        })
    }

    /// Has the owner run a command, with this process's streams.
    pub fn run(
        self,
        (words, login): (Vec<OsString>, Login),
        files: Files,
        context: &mut Context,
    ) -> Result<Status> {
        let files = if self.is_remote { files } else { Files::default() };
        if let Some(path) = &files.input {
            let file =
                File::open(context.locate(path)).map_err(|cause| Failure::about(path.display(), cause))?;
            (context.stdin, context.stdin_is_terminal) = (Box::new(file), false);
        }
        let delivery = Delivery::start(&files, context)?;
        // If the folder that this runs in has gone, no relative path leads anywhere.
        let working_dir =
            std::path::absolute(context.locate(Path::new("."))).unwrap_or_else(|_| "/dev/null".into());
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let request = Request {
            s3_variables: variables.filter(|(name, _)| !self.is_remote && name.starts_with("AWS_")).collect(),
            words,
            login: if self.is_remote { Login::default() } else { login },
            data: self.dir.clone().into(),
            working_dir: working_dir.into(),
            process: std::process::id(),
            stdin_is_terminal: context.stdin_is_terminal,
            stdout: context.stdout.terminal,
            stderr: context.stderr.terminal,
        };
        self.relay(&request, delivery, context).unwrap_or_else(|_| {
            Err(Failure::Failed(format!(
                "the process that had the store in {} open ended while it ran this command, \
                 which may be done in whole, in part or not at all",
                self.dir.display()
            )))
        })
    }

    /// The outer error is the connection's.
    fn relay(
        &self,
        request: &Request,
        mut delivery: Option<Delivery>,
        context: &mut Context,
    ) -> io::Result<Result<Status>> {
        let sender = Arc::new(Mutex::new(self.stream.try_clone()?));
        frame::send(&mut *sender.lock(), Kind::Command, &[&serde_json::to_vec(request)?])?;
        let (mut reader, mut payload, mut printed) = (BufReader::new(&self.stream), Vec::new(), Ok(()));
        loop {
            match frame::receive(&mut reader, &mut payload)? {
                Kind::Output if printed.is_err() => {}
                Kind::Output => {
                    printed = context.stdout.write_all(&payload).and_then(|()| context.stdout.flush());
                    if printed.is_err() {
                        // The owner may have finished already, and its last frames are still to be read.
                        let _ = frame::send(&mut *sender.lock(), Kind::OutputClosed, &[]);
                    }
                }
                Kind::Message => _ = context.stderr.write_unescaped(&payload),
                kind @ (Kind::FileName | Kind::FileBytes | Kind::FileEnd) => {
                    // Hanging up stops the command before it says that all went well.
                    if let Err(failure) =
                        delivery.as_mut().ok_or_else(frame::unexpected)?.take(kind, &payload)
                    {
                        return Ok(Err(failure));
                    }
                }
                Kind::WantInput => {
                    let (stdin, sender) =
                        (std::mem::replace(&mut context.stdin, Box::new(io::empty())), sender.clone());
                    thread::Builder::new()
                        .name("settee-input".into())
                        .spawn(move || send_input(stdin, &sender))?;
                }
                Kind::Exit => {
                    let all = [Status::Done, Status::Failed, Status::WrongUsage];
                    let status = all
                        .into_iter()
                        .find(|&status| payload == [status as u8])
                        .ok_or_else(frame::unexpected)?;
                    let own = printed
                        .err()
                        .map_or(Status::Done, |cause| Failure::from(cause).report(&context.stderr));
                    return Ok(Ok(status.max(own)));
                }
                _ => return Err(frame::unexpected()),
            }
        }
    }

    /// Starts an ingest. The outer error says that the owner has gone, and the inner is its refusal.
    pub fn open_series(&mut self, scope: &str) -> io::Result<Result<(), String>> {
        frame::send(&mut self.stream, Kind::Series, &[scope.as_bytes()])?;
        Ok(self.answer()?.map(drop))
    }

    /// Stores a batch durably, and returns its number of duplicates. The errors are as above.
    pub fn append(&mut self, batch: &Prepared) -> io::Result<Result<u64, String>> {
        let mut writer = BufWriter::with_capacity(BLOCK_BYTES, &self.stream);
        for (device, _, json) in batch.readings() {
            const { assert!(settee::series::MAX_DEVICE_BYTES <= u8::MAX as usize) };
            frame::send(&mut writer, Kind::Reading, &[&[device.len() as u8], device.as_bytes(), json])?;
        }
        frame::send(&mut writer, Kind::Commit, &[])?;
        writer.flush()?;
        self.answer()
    }

    fn answer(&self) -> io::Result<Result<u64, String>> {
        let mut payload = Vec::new();
        match (frame::receive(&mut &self.stream, &mut payload)?, payload[..].try_into()) {
            (Kind::Stored, Ok(count)) => Ok(Ok(u64::from_le_bytes(count))),
            (Kind::Refused, _) => Ok(Err(String::from_utf8_lossy(&payload).into())),
            _ => Err(frame::unexpected()),
        }
    }
}

fn send_input(mut stdin: impl Read, sender: &Mutex<UnixStream>) -> io::Result<()> {
    let send = |kind, payload: &[u8]| frame::send(&mut *sender.lock(), kind, &[payload]);
    let mut block = vec![0; BLOCK_BYTES];
    loop {
        match stdin.read(&mut block) {
            Ok(0) => return send(Kind::Input, &[]),
            Ok(len) => send(Kind::Input, &block[..len])?,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return send(Kind::InputFailed, cause.to_string().as_bytes()),
        }
    }
}
