//! Asking a command to stop early, and a live input that then ends between two lines.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use settee::formats::{Reader, Stop, pump};

/// How often the waiting is added up, once there has been an interrupt.
const POLL: Duration = Duration::from_millis(100);
/// What is already on its way is still read: for this much waiting, or this many bytes.
const GRACE: Duration = Duration::from_millis(200);
const GRACE_BYTES: usize = 2 << 20;
/// How long in all the end of a line is waited for.
const LINE_GRACE: Duration = Duration::from_secs(1);
/// A signal may be noticed this much later than the end of the writer that it also stopped.
const SIGNAL_LAG: Duration = Duration::from_millis(20);

/// Raised by a signal, or when the guest that typed the command has gone. Clones share it.
#[derive(Clone, Default)]
pub struct Interrupt(Stop);

impl Interrupt {
    #[cfg_attr(not(any(unix, feature = "server")), expect(dead_code))]
    pub fn raise(&self) {
        self.0.raise();
    }

    pub fn flag(&self) -> Arc<std::sync::atomic::AtomicBool> {
        self.0.flag()
    }

    pub fn is_raised(&self) -> bool {
        self.0.is_raised()
    }

    /// Returns once this is raised.
    #[cfg(feature = "server")]
    pub fn wait(&self) {
        let (sender, woken) = mpsc::sync_channel(1);
        let sender = Arc::new(sender);
        self.0.watch(Arc::downgrade(&sender));
        while !self.is_raised() {
            let _ = woken.recv();
        }
    }

    /// Raises this once `input` has anything to read, ends or fails.
    #[cfg(feature = "server")]
    pub fn raise_on_input(&self, mut input: Box<dyn Read + Send>) {
        let interrupt = self.clone();
        std::thread::spawn(move || {
            let _ = input.read_exact(&mut [0]);
            interrupt.raise();
        });
    }

    pub fn flow(&self) -> ControlFlow<()> {
        if self.is_raised() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// The stream that `open` gives, which ends soon after this is raised.
    pub fn ending(&self, open: impl FnOnce() -> io::Result<Reader> + Send + 'static) -> Reader {
        let (sender, blocks) = mpsc::sync_channel(1);
        let sender = Arc::new(sender);
        self.0.watch(Arc::downgrade(&sender));
        // A read cannot be called off, so it is left to a thread.
        std::thread::spawn(move || {
            if let Err(fault) = open().and_then(|stream| pump(stream, &sender)) {
                sender.send(Err(fault)).ok();
            }
        });
        let (block, waited) = Default::default();
        Box::new(Ending { interrupt: self.clone(), blocks, block, is_mid_line: false, waited, late_bytes: 0 })
    }
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

struct Ending {
    interrupt: Interrupt,
    blocks: Receiver<io::Result<Vec<u8>>>,
    block: io::Cursor<Vec<u8>>,
    is_mid_line: bool,
    /// Since the interrupt.
    waited: Duration,
    late_bytes: usize,
}

impl Ending {
    /// `None` at the end. Half a row must not pass for a whole one, so that is an error.
    fn next_block(&mut self) -> io::Result<Option<Vec<u8>>> {
        let cut_short = || io::Error::other("a signal stopped it in the middle of a line");
        loop {
            let is_over = self.waited >= GRACE || self.late_bytes >= GRACE_BYTES;
            if is_over && !self.is_mid_line {
                return Ok(None);
            } else if self.waited >= LINE_GRACE {
                return Err(cut_short());
            }
            let started = self.interrupt.is_raised().then(Instant::now);
            let received = self.blocks.recv_timeout(if started.is_some() { POLL } else { Duration::MAX });
            if self.is_mid_line && matches!(received, Err(RecvTimeoutError::Disconnected)) {
                std::thread::sleep(SIGNAL_LAG);
            }
            let is_late = self.interrupt.is_raised();
            self.waited += started.map_or(Duration::ZERO, |started| started.elapsed());
            let mut block = match received {
                Ok(Err(fault)) if fault.kind() == io::ErrorKind::Interrupted => continue,
                Ok(block) => block?,
                Err(RecvTimeoutError::Timeout) => continue,
                // Ctrl-C also stops the writer, wherever it was.
                Err(RecvTimeoutError::Disconnected) if is_late && self.is_mid_line => return Err(cut_short()),
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
            };
            if let Some(end) = is_over.then(|| block.iter().position(|&byte| is_line_end(byte))).flatten() {
                block.truncate(end + 1);
            }
            self.late_bytes += if is_late { block.len() } else { 0 };
            return Ok(Some(block));
        }
    }
}

impl Read for Ending {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            let block = self.next_block()?.unwrap_or_default();
            self.is_mid_line = block.last().is_some_and(|&byte| !is_line_end(byte));
            self.block = io::Cursor::new(block);
        }
        self.block.read(buffer)
    }
}
