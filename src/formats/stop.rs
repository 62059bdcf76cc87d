//! A request to stop, which also reaches threads that are waiting on a quiet stream.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// The sending end of a stream's blocks. An error of the kind `Interrupted` only ends a wait.
pub type Blocks = SyncSender<io::Result<Vec<u8>>>;

/// A flag that is raised once. Clones share it.
#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_raised: Arc<AtomicBool>,
    /// Weak, so that a stream still ends when its reading thread does.
    streams: Mutex<Vec<Weak<Blocks>>>,
}

impl Stop {
    /// Raises the flag, and ends the waits on the streams that it watches.
    pub fn raise(&self) {
        self.0.is_raised.store(true, Ordering::SeqCst);
        for blocks in self.0.streams.lock().iter().filter_map(Weak::upgrade) {
            // Nobody is waiting on a channel that is full or closed.
            blocks.try_send(Err(io::ErrorKind::Interrupted.into())).ok();
        }
    }

    /// Whether the flag has been raised.
    pub fn is_raised(&self) -> bool {
        self.0.is_raised.load(Ordering::SeqCst)
    }

    /// The bare flag, for code that only looks at it.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.is_raised.clone()
    }

    /// Has a later `raise` wake whoever receives these blocks, so that they need not poll.
    pub fn watch(&self, blocks: Weak<Blocks>) {
        self.0.streams.lock().push(blocks);
    }
}
