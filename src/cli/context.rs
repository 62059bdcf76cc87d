//! All that a command may use of the world.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use settee::Store;
use settee::transfer::OutputFile;

use super::sharing::{Host, Owner};
use super::text::printable;
use super::{Interrupt, signals};

/// The size of a pipe on Linux. With a larger one, a reader would wait while it is filled.
const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

/// The store, streams and folder of whoever typed the command.
pub struct Context {
    pub store: Box<dyn StoreSource>,
    pub stdin: Box<dyn Read + Send>,
    pub stdin_is_terminal: bool,
    pub stdout: Output,
    pub stderr: Messages,
    /// What relative paths start from.
    pub working_dir: PathBuf,
    /// The process in which the command was typed, if that is not this one.
    pub guest: Option<u32>,
    /// The way to that process's files, if it came by way of `--server`.
    pub remote: Option<Box<dyn RemoteFiles>>,
    pub interrupt: Interrupt,
    /// The `AWS_*` variables of a guest on this machine, which count in place of this process's own.
    #[cfg_attr(not(feature = "lake"), expect(dead_code))]
    pub s3_variables: Option<BTreeMap<String, String>>,
}

impl Context {
    /// How to reach S3. A user on another machine has no say in it.
    #[cfg(feature = "lake")]
    pub fn s3_settings(&self) -> settee::lake::Result<settee::lake::S3Settings> {
        settee::lake::S3Settings::from_variables(|name| match &self.s3_variables {
            Some(variables) => variables.get(name).cloned(),
            None => std::env::var(name).ok(),
        })
    }

    /// Starts the command's [`Files::output`].
    pub fn create_file(&self, path: &Path) -> io::Result<Box<dyn Draft>> {
        match &self.remote {
            Some(remote) => Ok(remote.output()),
            None => Ok(Box::new(OutputFile::create(&self.locate(path))?)),
        }
    }

    /// Where this process finds a path that the user typed. For a remote user, it leads nowhere.
    pub fn locate(&self, path: &Path) -> PathBuf {
        if self.remote.is_some() {
            return "/dev/null/remote".into();
        }
        let Some(process) = self.guest else { return self.working_dir.join(path) };
        // These name the open files of whichever process uses them, as a shell's `<(…)` does.
        let streams = [("/dev/stdin", 0), ("/dev/stdout", 1), ("/dev/stderr", 2)];
        let stream = streams.into_iter().find(|(name, _)| path == Path::new(name));
        let numbered =
            ["/dev/fd", "/proc/self/fd"].into_iter().find_map(|folder| path.strip_prefix(folder).ok());
        match (stream, numbered) {
            (Some((_, number)), _) => format!("/proc/{process}/fd/{number}").into(),
            (_, Some(number)) => Path::new(&format!("/proc/{process}/fd")).join(number),
            _ => self.working_dir.join(path),
        }
    }

    /// For a command that can stop cleanly: from now on Ctrl-C raises the result, and does not kill.
    pub fn catch_interrupt(&self) -> Interrupt {
        if self.guest.is_none() {
            signals::divert(Some(self.interrupt.clone()));
        }
        self.interrupt.clone()
    }

    /// Standard input, which is empty from then on.
    pub fn take_stdin(&mut self) -> Box<dyn Read + Send> {
        if self.stdin_is_terminal {
            self.stderr.say("Reading standard input; Ctrl-D ends it");
        }
        std::mem::replace(&mut self.stdin, Box::new(io::empty()))
    }
}

/// The files that a command names. With `--server` they stay with the user, and only their bytes travel.
#[derive(Default)]
#[cfg_attr(not(unix), expect(dead_code))]
pub struct Files {
    /// What the command then reads as its standard input.
    pub input: Option<PathBuf>,
    pub output: Option<PathBuf>,
    /// A new or empty folder that it fills.
    pub folder: Option<PathBuf>,
}

/// The [`Files`] of a user on another machine.
pub trait RemoteFiles {
    fn output(&self) -> Box<dyn Draft>;

    /// Fills the user's folder with the files in this one.
    fn send_folder(&self, dir: &Path) -> io::Result<()>;
}

/// A file that appears when it is committed, or not at all.
pub trait Draft: Write {
    fn commit(self: Box<Self>) -> io::Result<()>;
}

impl Draft for OutputFile {
    fn commit(self: Box<Self>) -> io::Result<()> {
        OutputFile::commit(*self)
    }
}

/// The way to the store. A command asks as late as it can, so that a mistake creates nothing.
///
/// If another process has the store, the command may be run again there. So it asks before it prints
/// or changes anything, or reads input that cannot be read twice.
pub trait StoreSource: Send {
    /// The store's folder, which may not exist yet.
    fn dir(&self) -> &Path;

    /// The store, which must exist.
    fn open(&mut self) -> settee::Result<Store>;

    /// The store, which is created if there is none.
    fn open_or_create(&mut self) -> settee::Result<Store>;

    /// An empty store that is removed when it is released, in place of the folder's.
    #[cfg(feature = "server")]
    fn open_temp(&mut self) -> settee::Result<Store> {
        Err(settee::Error::InUse(self.dir().to_owned()))
    }

    /// Has the store opened with little memory, as a gateway on a small machine needs.
    #[cfg(feature = "server")]
    fn be_frugal(&mut self) {}

    /// The store, if the command has asked for it.
    fn in_use(&self) -> Option<&Store>;

    /// Makes the command's writes durable, and ends its use of the store.
    fn release(&mut self) -> settee::Result<()>;

    /// After the store was found in use: the process that has it, if that will serve this one.
    fn take_owner(&mut self) -> Option<Owner> {
        None
    }

    /// What serves other processes, if this command has opened the store.
    fn host(&self) -> Option<&Host> {
        None
    }
}

/// A terminal at the end of a stream.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Terminal {
    /// Its number of columns, if it says.
    pub width: Option<u16>,
}

/// Standard output, buffered.
pub struct Output {
    stream: BufWriter<Box<dyn Write>>,
    pub terminal: Option<Terminal>,
}

impl Output {
    pub fn new(stream: Box<dyn Write>, terminal: Option<Terminal>) -> Self {
        Self { stream: BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, stream), terminal }
    }

    /// After a failure, drops all output: the failure is reported once.
    #[cold]
    fn give_up(&mut self) {
        self.stream = BufWriter::new(Box::new(io::sink()));
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).inspect_err(|_| self.give_up())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush().inspect_err(|_| self.give_up())
    }
}

/// Standard error. Clones share it.
#[derive(Clone)]
pub struct Messages {
    stream: Arc<Mutex<Box<dyn Write + Send>>>,
    pub terminal: Option<Terminal>,
}

impl Messages {
    pub fn new(stream: Box<dyn Write + Send>, terminal: Option<Terminal>) -> Self {
        Self { stream: Arc::new(Mutex::new(stream)), terminal }
    }

    /// Prints one line, which may quote names and data of any kind.
    pub fn say(&self, message: impl Display) {
        // There is nowhere left to report a failure to.
        let _ = self.write_unescaped(format!("{}\n", printable(&message.to_string())));
    }

    pub fn write_unescaped(&self, text: impl AsRef<[u8]>) -> io::Result<()> {
        let mut stream = self.stream.lock();
        stream.write_all(text.as_ref())?;
        stream.flush()
    }
}
