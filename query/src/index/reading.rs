//! An index as one statement sees it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashSet;
use settee_storage::{KeyRange, SideTable, Snapshot};

use super::entries::{FAILED, Recorder, Seen, recorded};
use super::follow::{Checkpoint, Follower};
use super::{Entries, Entry, Index, Ranges};
use crate::Result;
use crate::context::Context;
use crate::execute::{Flow, MORE};

/// A statement does without an index that is more documents behind than this, which take some 20 ms.
const MAX_LAG: usize = 8 << 10;
/// Likewise for the keys that a lapsed index must compare with its collection's.
const MAX_SWEPT: u64 = 200_000;

/// A statement that has had to add this many documents has the index followed, for the sake of the next.
const WORTH_FOLLOWING: usize = 32;

/// The stored entries, but for those of some documents that are worked out anew.
pub(crate) struct Reading {
    pub index: Arc<Index>,
    table: SideTable,
    snapshot: Snapshot,
    /// The documents that the statement may see otherwise than the table does.
    replaced: HashSet<Vec<u8>>,
    /// Their entries, in order.
    fresh: Entries,
    seen: Seen,
}

impl Reading {
    /// None if the index is far behind or damaged, which is then seen to in the background.
    pub fn open(index: Arc<Index>, table: Option<SideTable>, context: &Context, waits: bool) -> Option<Self> {
        context.snapshot.check_history(&index.collection).ok()?;
        index.has_been_read.store(true, Ordering::Relaxed);
        let table = table.filter(|table| !table.is_damaged(&context.snapshot));
        let reading = table.and_then(|table| {
            let (replaced, fresh, seen) = Default::default();
            let mut reading = Self {
                index: index.clone(),
                table,
                snapshot: context.snapshot.clone(),
                replaced,
                fresh,
                seen,
            };
            let is_ready = reading.is_current().ok()? || reading.catch_up(context, waits).ok()?;
            (is_ready && reading.add_fresh(context).is_ok()).then_some(reading)
        });
        if reading.is_none() {
            context.engine.background.fill(&index, context);
        }
        reading
    }

    /// Whether the table has every change in the statement's own snapshot.
    fn is_current(&mut self) -> Result<bool> {
        let (index, snapshot) = (&self.index, &self.snapshot.at_trusted_time());
        let checkpoint = Checkpoint::read(index, self.table, snapshot)?;
        let Some(cas) = checkpoint.cas.filter(|_| !checkpoint.is_ageing(snapshot)) else { return Ok(false) };
        let version = (cas, snapshot.restores());
        let known =
            index.quiet.lock().filter(|(of, _)| *of == version).map_or(checkpoint.seq, |(_, seq)| seq);
        if known < snapshot.seq() {
            if snapshot.written_since(&index.collection, KeyRange::all(), known)?.advance()? {
                return Ok(false);
            }
            *index.quiet.lock() = Some((version, snapshot.seq()));
        }
        self.seen = checkpoint.seen;
        Ok(true)
    }

    /// Moves to the table as it is now, having written what it lacks unless someone else is writing.
    fn catch_up(&mut self, context: &Context, waits: bool) -> Result<bool> {
        let (index, table) = (&self.index, self.table);
        if !waits && context.engine.background.is_filling(index) {
            return Ok(false);
        }
        let turn = table.turn(context.store());
        let turn = if waits { Some(turn.lock()) } else { turn.try_lock() };
        let snapshot = &context.snapshot.with_later_changes()?.at_trusted_time();
        let mut checkpoint = Checkpoint::read(index, table, snapshot)?;
        let written_since = |seq: u64, most: usize| -> Result<Option<HashSet<Vec<u8>>>> {
            let mut written = snapshot.written_since(&index.collection, KeyRange::all(), seq)?;
            let mut keys = HashSet::default();
            while keys.len() <= most && written.advance()? {
                keys.insert(written.key().to_vec());
            }
            Ok(Some(keys).filter(|keys| keys.len() <= most))
        };
        let needs_long_sweep =
            checkpoint.has_lapsed(snapshot) && (turn.is_none() || table.rough_count(snapshot) > MAX_SWEPT);
        if turn.is_some() && (waits || !needs_long_sweep && written_since(checkpoint.seq, MAX_LAG)?.is_some())
        {
            if (Follower { index, table, snapshot, context }).catch_up(checkpoint, None)? >= WORTH_FOLLOWING {
                context.engine.background.follow(index, table);
            }
            self.snapshot = context.snapshot.with_later_changes()?;
            checkpoint = Checkpoint::read(index, table, &self.snapshot)?;
        } else if turn.is_some() || needs_long_sweep {
            return Ok(false);
        } else {
            self.snapshot = snapshot.at_time_of(&context.snapshot);
        }
        drop(turn);
        // Entries that have expired since the statement began may have been erased.
        if checkpoint.has_expiries && index.collection.stale_snapshot().second() != context.snapshot.second()
        {
            return Ok(false);
        }
        // The statement still sees documents that have since been evicted with no trace.
        if snapshot.last_purged(&index.collection) > context.snapshot.seq() {
            return Ok(false);
        }
        let since = checkpoint.seq.min(context.snapshot.seq());
        let replaced =
            if since < snapshot.seq() { written_since(since, MAX_LAG)? } else { Some(HashSet::default()) };
        self.seen = checkpoint.seen;
        Ok(replaced.map(|replaced| self.replaced = replaced).is_some())
    }

    fn add_fresh(&mut self, context: &Context) -> Result<()> {
        let collection = &self.index.collection;
        let staged = context.staged.map_or(Ok(None), |staging| staging.overlay(context, collection))?;
        self.replaced.extend(staged.iter().flat_map(|staged| staged.keys().cloned()));
        if self.replaced.is_empty() {
            return Ok(());
        }
        let mut recorder = Recorder::new(&self.index, context, self.seen);
        let mut memory = context.facts.budget.reservation();
        let mut keys = Vec::from_iter(&self.replaced);
        keys.sort_unstable();
        for key in keys {
            if let Some(version) = context.version(collection, key)? {
                let record = recorder.record(version.document())?;
                memory.grow(record.len())?;
                recorded(record, key).for_each(|entry| self.fresh.push(entry));
            }
        }
        self.fresh.sort();
        self.seen = recorder.seen;
        Ok(())
    }

    /// Whether it may lack a document only because its first value is MISSING.
    pub fn lacks_missing(&self) -> bool {
        self.seen.missing
    }

    /// Roughly how many entries it has at most, if each document has one.
    pub fn rough_count(&self) -> u64 {
        self.table.rough_count(&self.snapshot) / 2 + self.fresh.len() as u64
    }

    /// Gives the entries within the bounds of `ranges`, in order. One that cannot match is given as none.
    pub fn scan(&self, ranges: &Ranges, each: &mut dyn FnMut(Option<Entry>) -> Flow) -> Flow {
        for (start, end) in &ranges.bounds {
            let flow = self.scan_range(start, end, &mut |entry| {
                each(Some(entry).filter(|entry| ranges.admit(entry.values, &self.index.descending)))
            })?;
            if flow.is_break() {
                return Ok(flow);
            }
        }
        MORE
    }

    /// Gives an entry for each document whose values could not be worked out.
    pub fn scan_failed(&self, each: &mut dyn FnMut(Entry) -> Flow) -> Flow {
        if self.seen.failed { self.scan_range(FAILED, &[FAILED[0] + 1], each) } else { MORE }
    }

    fn scan_range(&self, start: &[u8], end: &[u8], each: &mut dyn FnMut(Entry) -> Flow) -> Flow {
        let mut fresh = self.fresh.from(start).take_while(|entry| entry.values < end).peekable();
        let mut keys = self.table.keys(&self.snapshot, KeyRange::new(start..end))?;
        while let Some(stored) = keys.next_key()? {
            let flow = Entry::read(stored, (self.table, &self.snapshot), |entry| {
                while let Some(earlier) = fresh.next_if(|it| (it.values, it.key) < (entry.values, entry.key))
                {
                    if each(earlier)?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                if self.replaced.contains(entry.key) { MORE } else { each(entry) }
            })?;
            if flow.is_break() {
                return Ok(flow);
            }
        }
        fresh.map(each).find(|flow| !matches!(flow, Ok(ControlFlow::Continue(())))).unwrap_or(MORE)
    }
}
