//! The engine: versions of items in layers, newest on top, with no opinion on what a write may do.
//!
//! A write goes into the active memtable and its log. A full memtable is *sealed* into segments, and
//! segments of one partition are *compacted* into one. Readers hold a [`View`] of the layers, which none
//! of that changes.
//!
//! Locks are taken in this order: `compacting`, `writing`, `sealing`, `manifest`, `layers`, a memtable.

mod background;
mod backup;
mod check;
mod columns;
mod commit;
mod compact;
mod garbage;
mod intact;
mod join;
mod layers;
mod locate;
mod measure;
mod merge;
mod open;
mod publish;
mod rebuild;
mod reclaim;
mod replay;
mod resume;
mod rewind;
mod room;
mod rule_log;
mod scan;
mod seal;
mod sift;
mod time;
mod view;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};

pub use backup::Backup;
pub(crate) use join::join_as_rows;
pub(crate) use layers::Recent;
pub(crate) use merge::Merge;
pub(crate) use rewind::Saved;
pub(crate) use scan::Versions;
pub(crate) use view::View;
pub(crate) use writer::Writer;

use self::background::Background;
use self::commit::{GroupSync, Writing};
use self::layers::Layers;
use self::reclaim::Reclaimer;
use self::resume::Health;
use self::rewind::HeldFiles;
use self::room::Room;
use crate::Durability;
use crate::disk::Meter;
use crate::folder::Folder;
use crate::manifest::Manifest;
use crate::timekeeper::{Time, Timekeeper};

pub(crate) struct Engine {
    pub folder: Folder,
    pub meter: Arc<Meter>,
    room: Room,
    /// The last change that a search for garbage has seen.
    tidied_seq: AtomicU64,
    durability: Durability,
    memtable_bytes: usize,
    timekeeper: Timekeeper,
    /// Trusted time is not behind this second after a crash, unless saving it failed.
    saved_second: AtomicU32,

    layers: RwLock<Arc<Layers>>,
    /// The last change that readers see, and the last that is in the log or in segments.
    visible_seq: AtomicU64,
    logged_seq: AtomicU64,
    /// The last change from before the store was opened, and the last rule since.
    opened_seq: u64,
    last_rule_seq: AtomicU64,

    compacting: Mutex<()>,
    writing: Mutex<Writing>,
    /// Holds the last memtable sealed, for its buffers.
    sealing: Mutex<Option<Arc<Recent>>>,
    manifest: Mutex<Manifest>,
    held_files: HeldFiles,
    group_sync: GroupSync,
    background: Background,
    reclaimer: Reclaimer,
    health: Health,
    folder_lock: Mutex<Option<Box<dyn Send + Sync>>>,
}

impl Engine {
    #[inline]
    pub fn visible_seq(&self) -> u64 {
        self.visible_seq.load(Ordering::Acquire)
    }

    #[inline]
    pub fn view(&self) -> View {
        self.view_at(self.time())
    }

    #[inline]
    fn view_at(&self, time: Time) -> View {
        // Read under the lock, the number cannot be of a memtable that these layers lack.
        let layers = self.layers.read();
        View { seq: self.visible_seq(), layers: layers.clone(), time }
    }

    fn layers(&self) -> Arc<Layers> {
        self.layers.read().clone()
    }
}
