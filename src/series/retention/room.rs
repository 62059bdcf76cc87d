//! Makes room under the disk limit by dropping the oldest hours that have a copy elsewhere.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use settee_storage::{Collection, DiskRoom, Error, Meta, Owner, PartitionInfo, Result, Store};

use super::evict::{Hours, Verdict, catch_up, evict, hour_of};
use super::release::Release;
use crate::series::key::Hour;

const DROPS_UNFORWARDED: &str = "drop-unforwarded";
/// Others may take the room that was made for a write.
const TRIES: usize = 4;

pub(super) fn drops_unforwarded(store: &Store) -> bool {
    store.catalog().definition(DROPS_UNFORWARDED, &Owner::Store, "").is_some()
}

pub(super) fn set_drops_unforwarded(store: &Store, drops: bool) -> Result<()> {
    store.define(DROPS_UNFORWARDED, Owner::Store, "", |_| Ok(drops.then(String::new)))
}

/// Makes a write, and if the disk limit refuses that, makes room and tries again.
#[inline]
pub(in crate::series) fn with_room<T>(store: &Store, mut write: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..TRIES {
        match write() {
            Err(Error::DiskLimit { .. }) => make_room(store)?,
            done => return done,
        }
        if store.disk_room().is_some_and(|room| room.is_full) {
            break;
        }
    }
    write()
}

/// How much has to go before a write that was refused fits with `spare` left over.
fn shortfall(room: DiskRoom, spare: u64) -> u64 {
    // Nothing is dropped for a write that could hardly ever fit.
    let wanted = if room.wanted <= room.limit / 2 { room.wanted } else { 0 };
    (room.excess + wanted + spare).saturating_sub(room.free)
}

/// Whether room is running short.
pub(super) fn is_pressed(room: DiskRoom) -> bool {
    shortfall(room, room.limit / 16) > 0
}

/// Does nothing while there is room. Otherwise it frees more than it must, so that it is not needed again at once.
#[cold]
pub(super) fn make_room(store: &Store) -> Result<()> {
    let mut turn = store.eviction_turn();
    // What was released when nothing could be dropped, and what had been written when garbage was last looked for.
    let [fruitless, tidied_at] = &mut *turn;
    let Some(first @ DiskRoom { limit, .. }) = store.disk_room() else { return Ok(()) };
    let room = || store.disk_room().unwrap_or(first);
    // Room may be short for days, and each look seals the log.
    let may_have_garbage = || store.bytes_written().total.saturating_sub(*tidied_at) > limit / 32;
    if first.wanted > 0 || first.free == 0 || is_pressed(first) && may_have_garbage() {
        store.measure_disk();
        catch_up(store)?;
        store.tidy()?;
        *tidied_at = store.bytes_written().total;
    }
    if !is_pressed(room()) {
        return Ok(());
    }
    store.purge()?;
    let mut scopes = Vec::new();
    let mut state = DefaultHasher::new();
    for readings in super::all_readings(store) {
        let release = Release::of(&readings)?;
        (readings.id(), store.restores()).hash(&mut state);
        release.hash(&mut state);
        scopes.push(Scope { readings, release, loses: false });
    }
    // While the link is down nothing new is released, and each refused write would read through the store.
    while *fruitless != state.finish() && is_pressed(room()) {
        if drop_oldest(&scopes, shortfall(room(), limit / 8), limit)? == 0 {
            *fruitless = state.finish();
        }
    }
    if drops_unforwarded(store) {
        scopes.iter_mut().for_each(|scope| scope.loses = true);
        if shortfall(room(), limit / 64) > 0 {
            store.flush()?;
        }
        while shortfall(room(), limit / 64) > 0
            && stored_bytes(&scopes)? >= shortfall(room(), 1)
            && drop_oldest(&scopes, shortfall(room(), limit / 16), limit)? > 0
        {}
    }
    Ok(())
}

struct Scope {
    readings: Collection,
    release: Release,
    /// Whether what has no copy elsewhere may go too.
    loses: bool,
}

impl Scope {
    fn is_worth_reading(&self, partition: PartitionInfo) -> bool {
        self.loses || self.release.is_copied() && self.release.may_release(partition)
    }

    fn judge(&self, key: &[u8], hour: Hour, meta: &Meta) -> Verdict {
        match self.release.is_copied() && self.release.releases(key, hour, meta) {
            true => Verdict::Defer,
            false if self.loses => Verdict::Lose,
            false => Verdict::Keep,
        }
    }
}

fn stored_bytes(scopes: &[Scope]) -> Result<u64> {
    let bytes =
        |scope: &Scope| Ok(scope.readings.eviction()?.partitions().iter().map(|it| it.bytes).sum::<u64>());
    scopes.iter().map(bytes).sum()
}

/// Drops the oldest hours that may go, over all scopes, until about `bytes` have. Returns how many buckets went.
fn drop_oldest(scopes: &[Scope], bytes: u64, limit: u64) -> Result<u64> {
    let weights = weigh_oldest(scopes, bytes)?;
    let mut sum = 0;
    let enough = weights.iter().find(|(_, weight)| {
        sum += **weight;
        sum >= bytes
    });
    let Some((&last, _)) = enough.or(weights.last_key_value()) else { return Ok(0) };
    // The rest of a small day goes too, as that only removes its files. Not so if that would lose readings.
    let rest: u64 = weights.range(last..=last.at(23)).skip(1).map(|(_, weight)| weight).sum();
    let is_whole_day = rest <= limit / 32 && scopes.iter().all(|scope| !scope.loses);
    let last = if is_whole_day { last.at(23) } else { last };
    let hours = Hours { first: None, end: Some(last.at(last.of_day().unwrap_or(23) + 1)) };
    let drop = |scope: &Scope| {
        let is_worth_reading = |partition| scope.is_worth_reading(partition);
        evict(&scope.readings, hours, is_worth_reading, |key, hour, meta| scope.judge(key, hour, meta))
    };
    scopes.iter().map(drop).sum()
}

/// Roughly the bytes that each hour would free, for at least the oldest hours that add up to `bytes`.
fn weigh_oldest(scopes: &[Scope], bytes: u64) -> Result<BTreeMap<Hour, u64>> {
    let evictions = scopes.iter().map(|scope| scope.readings.eviction()).collect::<Result<Vec<_>>>()?;
    let mut partitions = Vec::new();
    for (scope, eviction) in scopes.iter().zip(&evictions) {
        let wanted = eviction.partitions().into_iter().filter(|&partition| scope.is_worth_reading(partition));
        partitions.extend(wanted.map(|partition| (partition, scope, eviction)));
    }
    partitions.sort_by_key(|(partition, ..)| partition.day);
    let mut weights = BTreeMap::<Hour, u64>::new();
    for (partition, scope, eviction) in partitions {
        let earlier = |day| weights.range(..Hour::first_of_day(day)).map(|(_, weight)| weight).sum::<u64>();
        if partition.day.is_some_and(|day| earlier(day) >= bytes) {
            break;
        }
        let (mut sizes, mut total) = (BTreeMap::<Hour, u64>::new(), 0);
        let read = eviction.each(partition, |key, meta| {
            total += u64::from(meta.size);
            if let Some(hour) = hour_of(key).filter(|&hour| scope.judge(key, hour, meta) != Verdict::Keep) {
                *sizes.entry(hour).or_default() += u64::from(meta.size);
            }
            Ok(())
        });
        if matches!(read, Err(Error::Damaged { .. })) {
            continue;
        }
        read?;
        for (hour, size) in sizes {
            let share = u128::from(partition.bytes) * u128::from(size) / u128::from(total.max(1));
            *weights.entry(hour).or_default() += share as u64;
        }
    }
    Ok(weights)
}
