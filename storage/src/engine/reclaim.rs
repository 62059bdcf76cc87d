//! Gets back the space of expired, deleted and replaced items without being asked.
//!
//! Any use of the store is followed by one look at what is due. If something will be, a thread sleeps until
//! then. A process that is too short-lived for that does the work as it closes, if it has written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Engine;
use super::compact::{LONG_MERGE_BYTES, Patience};
use super::garbage::{Garbage, Place};
use crate::catalog::CollectionId;
use crate::clock::{NANOS_PER_SECOND, unix_seconds};
use crate::feed::Horizon;
use crate::segment::SegmentInfo;
use crate::{Meta, Result};

/// A look waits out the second of the use that asked for it, and for long enough that looking takes
/// at most one part in `PAUSE_PER_LOOK` of the time.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
const PAUSE_PER_LOOK: u32 = 500;
/// The rest between rounds of work, so that a few keys that keep changing are not compacted all the time.
const REST_SECONDS: u32 = 10 * 60;
/// A close waits even for a long compaction that has been due for this long, as no process stays for it.
const NEGLECT_SECONDS: u32 = 24 * 60 * 60;
/// After a bulk expiry, which must be quick, a close does nothing in a store that is larger than this.
const SMALL_STORE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Reclaimer {
    schedule: Mutex<Schedule>,
    wake: Condvar,
}

#[derive(Default)]
struct Schedule {
    has_thread: bool,
    is_used: bool,
    /// The last change that a look has seen, and when it found that the next work is due.
    seen_seq: Option<u64>,
    next: Option<u32>,
    rests_until: u32,
}

impl Reclaimer {
    /// For when the store's contents and its clock have been replaced.
    pub fn forget_schedule(&self) {
        let mut schedule = self.schedule.lock();
        (schedule.seen_seq, schedule.rests_until) = (None, 0);
    }

    /// Ends the thread's wait, once the store is marked as closing.
    pub fn interrupt(&self) {
        let _schedule = self.schedule.lock();
        self.wake.notify_all();
    }
}

/// What one look found.
#[derive(Default)]
struct Plan {
    seal: bool,
    partitions: BTreeSet<Place>,
    /// When the first thing is due that is not yet.
    next: Option<u32>,
}

impl Plan {
    fn has_work(&self) -> bool {
        self.seal || !self.partitions.is_empty()
    }
}

#[derive(Clone, Copy)]
enum Occasion {
    Running,
    /// With the last change from before the store was opened.
    Closing {
        opened_seq: u64,
    },
}

impl Engine {
    /// Has a look taken soon.
    pub(super) fn note_use(&self) {
        if !self.background.has_threads() || self.background.is_closing() {
            return;
        }
        let mut schedule = self.reclaimer.schedule.lock();
        schedule.is_used = true;
        if schedule.has_thread {
            self.reclaimer.wake.notify_all();
        } else if let Some(engine) = self.layers().engine.upgrade() {
            schedule.has_thread = engine.spawn("settee-reclaim", |engine| engine.keep_reclaiming());
        }
    }

    fn keep_reclaiming(&self) {
        let mut pause = MIN_PAUSE;
        while self.wait_for_cause(pause) {
            let spent = self.reclaim_if_due();
            pause = (spent * PAUSE_PER_LOOK).clamp(MIN_PAUSE, MAX_PAUSE);
        }
    }

    /// Waits until the store has been used or work is due, and then for `pause`. False ends the thread.
    fn wait_for_cause(&self, pause: Duration) -> bool {
        let known = self.timekeeper.known(self.visible_seq());
        let (wake, mut schedule) = (&self.reclaimer.wake, self.reclaimer.schedule.lock());
        if let Some(next) = schedule.next {
            let wait = (u64::from(next) * NANOS_PER_SECOND).saturating_sub(known.trusted);
            let wait = Duration::from_nanos(wait.min(known.probation_left().unwrap_or(u64::MAX)));
            wake.wait_while_for(
                &mut schedule,
                |schedule| !schedule.is_used && !self.background.is_closing(),
                wait,
            );
        } else if !schedule.is_used {
            schedule.has_thread = false;
            return false;
        }
        schedule.is_used = false;
        wake.wait_while_for(&mut schedule, |_| !self.background.is_closing(), pause);
        !self.background.is_closing()
    }

    /// Does what is due, and returns how long it took to find that out. Work that fails, or that leaves itself
    /// due, sets no time for the next look, and so is not tried again until something else happens.
    pub(super) fn reclaim_if_due(&self) -> Duration {
        let (started, seq) = (Instant::now(), self.visible_seq());
        let now = unix_seconds(self.timekeeper.known(seq).trusted);
        let schedule = self.reclaimer.schedule.lock();
        if schedule.seen_seq == Some(seq) && schedule.next.is_none_or(|next| now < next) {
            return Duration::ZERO;
        }
        let mut rests_until = schedule.rests_until;
        drop(schedule);
        let plan = self.plan(Occasion::Running);
        let spent = started.elapsed();
        let next = if !plan.has_work() {
            plan.next
        } else if now < rests_until {
            Some(rests_until)
        } else {
            let _ = self.carry_out(&plan, Occasion::Running);
            rests_until = now.saturating_add(REST_SECONDS);
            self.plan(Occasion::Running).next
        };
        let mut schedule = self.reclaimer.schedule.lock();
        (schedule.seen_seq, schedule.next, schedule.rests_until) = (Some(seq), next, rests_until);
        spent
    }

    /// Does what is due, unless this process has only read. A failure leaves the work for another time.
    pub(super) fn reclaim_at_close(&self) {
        let (owed_seq, opened_seq) = (self.writing.lock().owed_seq, self.opened_seq);
        let is_large = || self.view().segments().map(|info| info.len).sum::<u64>() > SMALL_STORE_BYTES;
        if owed_seq > opened_seq && !(owed_seq == self.last_rule_seq.load(Ordering::Relaxed) && is_large()) {
            let occasion = Occasion::Closing { opened_seq };
            let _ = self.carry_out(&self.plan(occasion), occasion);
        }
    }

    /// What cannot be read is left out, so that damage in one partition does not hold up the others.
    fn plan(&self, occasion: Occasion) -> Plan {
        let known = self.timekeeper.known(self.visible_seq());
        let view = self.view_at(known.into());
        let (layers, now) = (&*view.layers, unix_seconds(known.trusted));
        // The changes that damage hides may have kept anything alive.
        if layers.has_gaps() {
            return Plan::default();
        }
        let collections = layers
            .catalog
            .collections()
            .iter()
            .map(|info| info.id)
            .chain([CollectionId::CHECKPOINTS])
            .chain(layers.catalog.side_table_ids());
        let horizons: BTreeMap<_, _> =
            collections.filter_map(|id| Some((id, Horizon::of(&view, id, known.last_leap).ok()?))).collect();
        let recent = layers.recent_garbage(view.seq, |id, meta: &Meta| horizons.get(&id)?.forgets_at(meta));
        let mut plan = Plan { seal: recent.seal_at.is_some_and(|due| due <= now), ..Plan::default() };
        let mut later = Vec::from_iter(recent.seal_at);
        let mut planned_bytes = 0;
        for (place, segments) in layers.partitions.iter() {
            let Some(horizon) = horizons.get(&place.0) else { continue };
            if segments.iter().any(|segment| segment.known_damage().is_some()) {
                continue;
            }
            let garbage = Garbage { view: &view, horizon, segments };
            let may_have_garbage = recent.touched.contains(place)
                || match occasion {
                    Occasion::Running if self.background.is_closing() => return Plan::default(),
                    Occasion::Running => segments.len() > 1 || garbage.has_removals_by(u32::MAX),
                    Occasion::Closing { opened_seq } => {
                        segments[1..].iter().any(|segment| segment.info.last_seq > opened_seq)
                            || garbage.has_removals_by(now)
                    }
                };
            let gone_at = garbage.all_gone_at();
            if gone_at.is_some_and(|due| due <= now) {
                plan.partitions.insert(*place);
            } else if may_have_garbage
                && let Ok(fair_share_at) = garbage.fair_share_at()
                && let Some(due) = [gone_at, garbage.overdue_at(), fair_share_at].into_iter().flatten().min()
            {
                let is_short = planned_bytes + garbage.bytes() <= LONG_MERGE_BYTES;
                let has_time = is_short || matches!(occasion, Occasion::Running);
                if due.saturating_add(if has_time { 0 } else { NEGLECT_SECONDS }) <= now {
                    plan.partitions.insert(*place);
                    planned_bytes += garbage.bytes();
                }
                later.push(due);
            }
        }
        let awaits_seal = |id| horizons.get(&id).is_some_and(|horizon| horizon.awaits_seal(&view, id));
        plan.seal = plan.seal
            || plan.partitions.iter().any(|&place| layers.has_recent_changes(place) || awaits_seal(place.0));
        plan.next = later.into_iter().filter(|&due| due > now).min();
        plan
    }

    fn carry_out(&self, plan: &Plan, occasion: Occasion) -> Result<()> {
        let mut partitions = plan.partitions.clone();
        if plan.seal {
            match occasion {
                Occasion::Running => self.seal_all(&mut *self.lock_writing()?)?,
                Occasion::Closing { .. } => self.seal_all(&mut self.writing.lock())?,
            }
            partitions.extend(self.plan(occasion).partitions);
        } else if partitions.is_empty() {
            return Ok(());
        }
        let patience = if matches!(occasion, Occasion::Running) { Patience::None } else { Patience::Endless };
        let compacting = self.compacting.lock();
        let compacted = partitions.iter().map(|place| {
            let is_chosen = |info: &SegmentInfo| (info.collection, info.partition) == *place;
            self.run_jobs(patience, |segments| {
                if segments.first().is_some_and(|first| is_chosen(&first.info)) { segments.len() } else { 0 }
            })
        });
        let compacted: Vec<_> = compacted.collect();
        drop(compacting);
        // The seal may have filled a tier.
        self.compact_due()?;
        compacted.into_iter().try_for_each(|result| result.map(drop))
    }
}
