//! Brings an index up to date with its collection, in batches, each of which is written with its checkpoint.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use settee_storage::{Cas, KeyRange, Owner, SideRows, SideTable, Snapshot};

use super::Index;
use super::entries::{CHECKPOINT, RECORD, Recorder, Seen, recorded};
use crate::Result;
use crate::context::Context;
use crate::definitions::INDEX;
use crate::document::Document;

/// Other writers wait while a batch is written.
const BATCH_BYTES: usize = 64 << 10;
const BATCH_DOCUMENTS: usize = 8 << 10;
/// Work in the background that is told to stop first gets through this many, so that short processes help too.
const LEAST_DOCUMENTS: usize = 16 << 10;
const HOUR: u32 = 60 * 60;

/// Each document's entries are those of a version that is no older than the change `seq`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub seq: u64,
    /// No document that was removed before this has entries.
    second: u32,
    /// The `seq` and `second` that an unfinished pass leads to, and the last key that it has done.
    pass: Option<(u64, u32, Vec<u8>)>,
    fingerprint: u64,
    pub seen: Seen,
    pub has_expiries: bool,
    /// The stored checkpoint's, if there is one that counts.
    #[serde(skip)]
    pub cas: Option<Cas>,
    /// Whether documents have been evicted since, and erased with no trace.
    #[serde(skip)]
    has_missed_purge: bool,
}

impl Checkpoint {
    /// `snapshot` is at trusted time.
    pub fn read(index: &Index, table: SideTable, snapshot: &Snapshot) -> Result<Self> {
        let fresh = Self { fingerprint: index.fingerprint, second: snapshot.second(), ..Self::default() };
        let Some(item) = table.get(snapshot, CHECKPOINT)? else { return Ok(fresh) };
        let stored: Self = serde_json::from_slice(&item.value).unwrap_or_default();
        let has_missed_purge = snapshot.last_purged(&index.collection) > stored.seq;
        Ok(if stored.fingerprint == index.fingerprint {
            Self { cas: Some(item.meta.cas), has_missed_purge, ..stored }
        } else {
            Self { second: stored.second, has_missed_purge, ..fresh }
        })
    }

    /// Whether it should be written again even if nothing has changed, so that it does not lapse.
    pub fn is_ageing(&self, snapshot: &Snapshot) -> bool {
        self.has_missed_purge || snapshot.second().saturating_sub(self.second) > HOUR
    }

    /// Whether the store may have forgotten removals that came after it.
    pub fn has_lapsed(&self, snapshot: &Snapshot) -> bool {
        self.has_missed_purge
            || snapshot.second().saturating_sub(self.second) > SideTable::REMOVALS_LAST - 12 * HOUR
    }
}

/// One index's writer, who has the table's turn.
pub(super) struct Follower<'f> {
    pub index: &'f Index,
    pub table: SideTable,
    /// Taken with the turn in hand, and at trusted time.
    pub snapshot: &'f Snapshot,
    pub context: &'f Context<'f>,
}

impl Follower<'_> {
    /// Makes the index what `snapshot` has, unless it is told to stop. Returns how many documents that took.
    pub fn catch_up(&self, mut checkpoint: Checkpoint, stop: Option<&AtomicBool>) -> Result<usize> {
        let Self { index, snapshot, .. } = *self;
        let mut rows = SideRows::default();
        if checkpoint.has_lapsed(snapshot) {
            self.sweep(&mut rows)?;
            checkpoint.second = snapshot.second();
        }
        let is_empty = self.table.rough_count(snapshot) == 0;
        let (mut recorder, mut done) = (Recorder::new(index, self.context, checkpoint.seen), 0);
        loop {
            let (seq, second, after) =
                checkpoint.pass.take().unwrap_or((snapshot.seq(), snapshot.second(), Vec::new()));
            let mut written =
                snapshot.written_since(&index.collection, KeyRange::all().after(after), checkpoint.seq)?;
            while written.advance()? {
                let item = written.item()?;
                let (key, expiry) = (written.key(), item.as_ref().map_or(0, |item| item.meta().expiry));
                let record = match &item {
                    Some(item) => recorder.record(Document::stored(key, item.value(), item.meta()))?,
                    None => &[],
                };
                self.replace(key, record, expiry, is_empty, &mut rows)?;
                checkpoint.has_expiries |= expiry != 0;
                done += 1;
                if rows.bytes() >= BATCH_BYTES || done % BATCH_DOCUMENTS == 0 {
                    (checkpoint.pass, checkpoint.seen) = (Some((seq, second, key.to_vec())), recorder.seen);
                    self.save(&checkpoint, &mut rows)?;
                    if done >= LEAST_DOCUMENTS && stop.is_some_and(|stop| stop.load(Ordering::Relaxed)) {
                        return Ok(done);
                    }
                }
            }
            let (second, seen) = (second.max(checkpoint.second), recorder.seen);
            checkpoint = Checkpoint { seq, second, pass: None, seen, ..checkpoint };
            self.save(&checkpoint, &mut rows)?;
            if seq == snapshot.seq() {
                return Ok(done);
            }
        }
    }

    /// Changes a document's entries from those that it last gave.
    fn replace(
        &self,
        key: &[u8],
        record: &[u8],
        expiry: u32,
        is_new: bool,
        rows: &mut SideRows,
    ) -> Result<()> {
        let old = if is_new { None } else { self.table.get(self.snapshot, &[RECORD, key].concat())? };
        let (old, expires_alike) =
            old.as_ref().map_or((&[][..], true), |old| (&old.value, old.meta.expiry == expiry));
        if old == record && expires_alike {
            return Ok(());
        }
        let mut before = recorded(old, key).peekable();
        for entry in recorded(record, key) {
            let place = (entry.values, entry.is_exact);
            while let Some(gone) = before.next_if(|old| (old.values, old.is_exact) < place) {
                gone.write(None, rows);
            }
            if before.next_if(|old| (old.values, old.is_exact) == place).is_none() || !expires_alike {
                entry.write(Some(expiry), rows);
            }
        }
        before.for_each(|gone| gone.write(None, rows));
        if record.is_empty() {
            rows.remove(&[RECORD, key]);
        } else {
            rows.put(&[RECORD, key], record, expiry);
        }
        Ok(())
    }

    /// Removes the entries of documents that are gone, by comparing all keys.
    fn sweep(&self, rows: &mut SideRows) -> Result<()> {
        let mut records = self.table.keys(self.snapshot, KeyRange::prefix(RECORD))?;
        let mut documents = self.snapshot.keys(&self.index.collection, KeyRange::all())?;
        let mut document = Some(Vec::new());
        while let Some(record) = records.next_key()? {
            let key = &record[RECORD.len()..];
            while let Some(last) = document.as_mut().filter(|last| last[..] < *key) {
                match documents.next_key()? {
                    Some(next) => next.clone_into(last),
                    None => document = None,
                }
            }
            if document.as_deref() != Some(key) {
                self.replace(key, &[], 0, false, rows)?;
            }
            if rows.bytes() >= BATCH_BYTES {
                self.write(rows)?;
            }
        }
        Ok(())
    }

    fn save(&self, checkpoint: &Checkpoint, rows: &mut SideRows) -> Result<()> {
        rows.put(&[CHECKPOINT], &serde_json::to_vec(checkpoint).unwrap_or_default(), 0);
        self.write(rows)
    }

    fn write(&self, rows: &mut SideRows) -> Result<()> {
        self.table.write(self.snapshot, &std::mem::take(rows))?;
        self.context.facts.budget.check_time()
    }
}

/// Brings an index up to date, from nothing if its table is missing or damaged. Returns how many documents that took.
pub(crate) fn fill(index: &Index, context: &Context, stop: Option<&AtomicBool>) -> Result<usize> {
    let (store, owner) = (context.store(), Owner::Collection(index.collection.id()));
    let now = || index.collection.stale_snapshot().at_trusted_time();
    let attempt = || {
        let known = now().catalog().side_table(INDEX, &owner, &index.name);
        let table = match known.filter(|table| !table.is_damaged(&now())) {
            None => store.renew_side_table(INDEX, &owner, &index.name, known)?,
            intact => intact,
        };
        let Some(table) = table else { return Ok(0) };
        let turn = table.turn(store);
        let _turn = turn.lock();
        let snapshot = &now();
        Follower { index, table, snapshot, context }.catch_up(Checkpoint::read(index, table, snapshot)?, stop)
    };
    attempt().or_else(|error| {
        let table = store.catalog().side_table(INDEX, &owner, &index.name);
        if table.is_some_and(|table| table.is_damaged(&now())) { attempt() } else { Err(error) }
    })
}
