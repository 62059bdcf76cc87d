//! All that a command may use of the world.

use std::fmt::Display;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use settee::Store;

use super::text::printable;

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
}

impl Context {
    /// Where this process finds a path that the user typed.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.working_dir.join(path)
    }

    /// Standard input, which is empty from then on.
    pub fn take_stdin(&mut self) -> Box<dyn Read + Send> {
        if self.stdin_is_terminal {
            self.stderr.say("Reading standard input; Ctrl-D ends it");
        }
        std::mem::replace(&mut self.stdin, Box::new(io::empty()))
    }
}

/// The way to the store. A command asks as late as it can, so that a mistake creates nothing.
pub trait StoreSource {
    /// The store's folder, which may not exist yet.
    fn dir(&self) -> &Path;

    /// The store, which must exist.
    fn open(&mut self) -> settee::Result<Store>;

    /// The store, which is created if there is none.
    fn open_or_create(&mut self) -> settee::Result<Store>;

    /// The store, if the command has asked for it.
    fn in_use(&self) -> Option<&Store>;

    /// Makes the command's writes durable, and ends its use of the store.
    fn release(&mut self) -> settee::Result<()>;
}

/// A terminal at the end of a stream.
#[derive(Clone, Copy)]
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
        let _ = self.write_unescaped(&format!("{}\n", printable(&message.to_string())));
    }

    pub fn write_unescaped(&self, text: &str) -> io::Result<()> {
        let mut stream = self.stream.lock();
        stream.write_all(text.as_bytes())?;
        stream.flush()
    }
}
