//! Which versions in a collection's segments are the newest of their keys.
//!
//! A scan by column cannot merge by key, so each superseded version is marked as hidden. What is newest but not whole
//! in a segment, such as an unsealed write, is *loose*. Once there are many loose items they are copied into a
//! segment in memory. All of this is kept from one scan to the next, which then pays only for what has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::resume_unwind;
use std::sync::{Arc, LazyLock, Weak};
use std::thread::{self, ScopedJoinHandle};

use crate::catalog::CollectionId;
use crate::engine::{Merge, Recent, View, join_as_rows};
use crate::memtable::Chain;
use crate::partition::Partition;
use crate::segment::{KeyHash, Output, Segment, SegmentCursor, SegmentWriter};
use crate::version::Form;
use crate::{Error, Result};

/// Fewer loose items than this are read one by one.
const MAX_LOOSE: usize = 16;
/// A larger item stays loose, since a few bytes of change would have all of it copied.
const MAX_COPIED_ITEM: u32 = 256 << 10;
const MAX_COPIED_BYTES: usize = 256 << 20;
/// This many are worth a thread to copy them, and a block of their own.
const MANY_ITEMS: usize = 4096;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// For each page of a segment, a bit for each hidden version.
pub(super) type Hidden = Option<Arc<Vec<u32>>>;
type Key = Arc<[u8]>;

/// One partition's items.
pub(crate) struct Part {
    pub segments: Vec<(Arc<Segment>, Hidden)>,
    pub loose: Vec<Key>,
}

/// What is known of a collection.
#[derive(Default)]
pub(crate) struct Census {
    seq: u64,
    rule: u64,
    restores: u64,
    /// The oldest memtable, whose changes and all later ones are counted in.
    since: Weak<Recent>,
    partitions: BTreeMap<Partition, Arc<State>>,
}

/// What is known of a partition. It names stored segments only by place, so that their files can go.
#[derive(Clone, Default)]
struct State {
    stored: Vec<((u64, u64), Hidden)>,
    /// Oldest first.
    copies: Vec<(Arc<Segment>, Hidden)>,
    loose: BTreeSet<Key>,
    /// How many of the loose items could not be copied.
    uncopied: usize,
    has_unsealed: bool,
}

impl View {
    /// The items of the partitions that are wanted, or that have unsealed writes.
    pub(super) fn census(
        &self,
        collection: CollectionId,
        is_wanted: &mut dyn FnMut(&[Arc<Segment>]) -> Result<bool>,
    ) -> Result<Vec<Part>> {
        self.check_no_gap(collection)?;
        let shared = {
            let mut all = self.columns().censuses.lock();
            all.retain(|id, _| self.catalog().collection(*id).is_ok() || id.0 > self.catalog().last_id());
            all.entry(collection).or_default().clone()
        };
        let mut shared = shared.lock();
        // A view that is behind the census works on a copy, and changes nothing for others.
        let is_behind = self.seq() < shared.seq;
        let mut census = if is_behind { shared.copy() } else { std::mem::take(&mut *shared) };
        // A restore changes items with no write that would show here.
        if census.restores != self.restores() {
            census = Census { restores: self.restores(), ..Census::default() };
        }
        let parts =
            Counting { view: self, collection, may_copy: !is_behind }.parts(&mut census, is_wanted)?;
        if !is_behind {
            *shared = census;
        }
        Ok(parts)
    }
}

impl Census {
    fn copy(&self) -> Self {
        Self { since: self.since.clone(), partitions: self.partitions.clone(), ..*self }
    }
}

struct Counting<'a> {
    view: &'a View,
    collection: CollectionId,
    may_copy: bool,
}

impl Counting<'_> {
    fn parts(
        &self,
        census: &mut Census,
        is_wanted: &mut dyn FnMut(&[Arc<Segment>]) -> Result<bool>,
    ) -> Result<Vec<Part>> {
        let (view, collection) = (self.view, self.collection);
        let partitioning = view.catalog().partitioning(collection).ok_or(Error::CollectionDropped)?;
        let stored: BTreeMap<_, _> = view.partitions(collection).collect();
        let segments_of = |partition| stored.get(&partition).copied().unwrap_or_default();
        let is_current = |partition: Partition, state: &State| {
            state
                .stored
                .iter()
                .map(|(place, _)| *place)
                .eq(segments_of(partition).iter().map(|segment| segment.info.place()))
        };

        let rule = view.last_rule(collection);
        let goes_on = census.rule == rule
            && census.since.ptr_eq(&view.oldest_memtable())
            && census.seq <= view.last_unsealed_seq()
            && census
                .partitions
                .iter()
                .all(|(&partition, state)| !state.has_unsealed || is_current(partition, state));
        census.partitions.retain(|&partition, state| {
            is_current(partition, state) && (goes_on || !state.has_unsealed && census.rule == rule)
        });
        let (from, to) =
            if goes_on { (census.seq.min(view.seq()), census.seq.max(view.seq())) } else { (0, view.seq()) };
        (census.seq, census.rule, census.since) = (view.seq(), rule, view.oldest_memtable());

        let mut changed = BTreeMap::<_, Vec<Key>>::new();
        view.changed_keys(collection, from, to, |key| {
            changed.entry(partitioning.of(key)).or_default().push(key.into())
        });
        let partitions: BTreeSet<_> =
            stored.keys().chain(changed.keys()).chain(census.partitions.keys()).copied().collect();
        let mut parts = Vec::new();
        for partition in partitions {
            let (segments, changed) =
                (segments_of(partition), changed.remove(&partition).unwrap_or_default());
            let known = census.partitions.get(&partition);
            if changed.is_empty() && known.is_none_or(|state| !state.has_unsealed) && !is_wanted(segments)? {
                continue;
            }
            let mut state = census
                .partitions
                .remove(&partition)
                .map_or_else(|| self.merged(partition, segments).map(Arc::new), Ok)?;
            if !changed.is_empty() {
                Arc::make_mut(&mut state).loosen(segments, changed)?;
            }
            if self.may_copy && state.loose.len() > state.uncopied + MAX_LOOSE {
                self.copy_loose(Arc::make_mut(&mut state), partition)?;
            }
            let stored = segments.iter().cloned().zip(state.stored.iter().map(|(_, hidden)| hidden.clone()));
            parts.push(Part {
                segments: stored.chain(state.copies.clone()).collect(),
                loose: state.loose.iter().cloned().collect(),
            });
            census.partitions.insert(partition, state);
        }
        Ok(parts)
    }

    /// Copies the loose items into new segments, along with those of small earlier copies that are not much larger.
    fn copy_loose(&self, state: &mut State, partition: Partition) -> Result<()> {
        let visible = |(segment, hidden): &(Arc<Segment>, Hidden)| {
            let masks = hidden.iter().flat_map(|masks| masks.iter());
            segment.info.entries as usize - masks.map(|mask| mask.count_ones() as usize).sum::<usize>()
        };
        state.copies.retain(|copy| visible(copy) > 0);
        let mut keys = Vec::from_iter(std::mem::take(&mut state.loose));
        while let Some((segment, hidden)) =
            state.copies.pop_if(|copy| visible(copy) <= MANY_ITEMS.min(2 * keys.len()))
        {
            let mut cursor = SegmentCursor::from(&segment, std::ops::Bound::Unbounded)?;
            while let Some(at) = &mut cursor {
                if !is_hidden(&hidden, at.position()) {
                    keys.push(at.key().into());
                }
                cursor = if at.advance()? { cursor } else { None };
            }
        }
        keys.sort();

        let threads = (keys.len() / MANY_ITEMS).clamp(1, *CORES);
        let copy = |keys| self.copy(partition, keys, MAX_COPIED_BYTES / threads);
        let copies = thread::scope(|scope| {
            let mut shares = keys.chunks(keys.len().div_ceil(threads));
            let (own, others) =
                (shares.next(), Vec::from_iter(shares.map(|keys| scope.spawn(|| copy(keys)))));
            let join = |other: ScopedJoinHandle<_>| other.join().unwrap_or_else(|cause| resume_unwind(cause));
            own.map(copy).into_iter().chain(others.into_iter().map(join)).collect::<Result<Vec<_>>>()
        })?;
        for (segment, uncopied) in copies {
            state.copies.extend(segment.map(|segment| (segment, None)));
            state.loose.extend(uncopied);
        }
        state.uncopied = state.loose.len();
        Ok(())
    }

    /// Returns the keys that there was no `room` for as well.
    fn copy(
        &self,
        partition: Partition,
        keys: &[Key],
        mut room: usize,
    ) -> Result<(Option<Arc<Segment>>, Vec<Key>)> {
        let (mut chain, mut uncopied) = (Chain::default(), Vec::new());
        let segment = self.in_memory(partition, keys.len(), |writer| {
            keys.iter().try_for_each(|key| {
                self.view.copy_into(writer, (self.collection, key), &mut chain, |size| {
                    let fits = size <= MAX_COPIED_ITEM && take_room(&mut room, size);
                    uncopied.extend((!fits).then(|| key.clone()));
                    fits
                })
            })
        })?;
        Ok((segment, uncopied))
    }

    /// The state of a partition with no unsealed writes. Arrays that have grown over several segments are joined.
    fn merged(&self, partition: Partition, segments: &[Arc<Segment>]) -> Result<State> {
        let mut state = State {
            stored: segments.iter().map(|segment| (segment.info.place(), None)).collect(),
            ..State::default()
        };
        let [_, newer @ ..] = segments else { return Ok(state) };
        if newer.is_empty() {
            return Ok(state);
        }
        let (mut merge, rules) = (Merge::of(segments)?, self.view.rules());
        let (mut heads, mut key, mut room) = (Vec::new(), Vec::new(), MAX_COPIED_BYTES);
        let most_joined = newer.iter().map(|segment| segment.info.entries as usize).sum();
        let joined = self.in_memory(partition, most_joined, |writer| {
            while merge.advance()? {
                match merge.alone() {
                    Some((_, None)) => break,
                    Some((cursor, Some(next))) if cursor.position().1 == 0 => {
                        cursor.skip_pages_before(next)?
                    }
                    Some(_) => {}
                    None => {
                        merge.heads(&mut heads)?;
                        let is_whole = !heads[0].form.needs_base();
                        for &newness in &merge.current[usize::from(is_whole)..] {
                            hide(&mut state.stored[newer.len() - newness].1, &merge.cursors[newness])?;
                        }
                        if is_whole {
                            continue;
                        }
                        merge.key().clone_into(&mut key);
                        let has_base = heads[heads.len() - 1].form == Form::Array;
                        if has_base && join_as_rows(&heads, rules) && take_room(&mut room, heads[0].meta.size)
                        {
                            merge.write_joined(&key, &heads, rules, writer)?;
                        } else {
                            state.loose.insert(key[..].into());
                        }
                    }
                }
            }
            Ok(())
        })?;
        state.copies.extend(joined.map(|segment| (segment, None)));
        Ok(state)
    }

    fn in_memory(
        &self,
        partition: Partition,
        most_entries: usize,
        fill: impl FnOnce(&mut SegmentWriter) -> Result<()>,
    ) -> Result<Option<Arc<Segment>>> {
        let (catalog, mut output) = (self.view.catalog(), Output::in_memory());
        let partitioning = catalog.partitioning(self.collection).unwrap_or_default();
        let mut writer =
            SegmentWriter::new(&mut output, self.collection, partitioning, partition, most_entries)?;
        fill(&mut writer)?;
        let info = writer.finish(catalog, &[])?;
        Ok(info.map(|info| Arc::new(Segment::in_memory(info, output))))
    }
}

fn take_room(room: &mut usize, bytes: u32) -> bool {
    room.checked_sub(bytes as usize).map(|left| *room = left).is_some()
}

impl State {
    fn loosen(&mut self, stored: &[Arc<Segment>], keys: Vec<Key>) -> Result<()> {
        self.has_unsealed = true;
        for key in keys {
            let hash = KeyHash::of(&key);
            if !self.loose.insert(key.clone()) {
                continue;
            }
            let copies = self.copies.iter_mut().map(|(segment, hidden)| (&*segment, hidden));
            // Any older version is hidden already.
            for (segment, hidden) in
                stored.iter().zip(self.stored.iter_mut().map(|(_, hidden)| hidden)).chain(copies).rev()
            {
                if segment.may_hold(hash)?
                    && let Some(cursor) = SegmentCursor::at(segment, &key, None)?
                {
                    hide(hidden, &cursor)?;
                    break;
                }
            }
        }
        Ok(())
    }
}

fn hide(hidden: &mut Hidden, cursor: &SegmentCursor) -> Result<()> {
    let ((page, entry), pages) = (cursor.position(), cursor.segment().pages()?);
    Arc::make_mut(hidden.get_or_insert_with(|| vec![0; pages].into()))[page] |= 1 << entry;
    Ok(())
}

fn is_hidden(hidden: &Hidden, (page, entry): (usize, usize)) -> bool {
    hidden.as_ref().is_some_and(|masks| masks[page] >> entry & 1 == 1)
}
