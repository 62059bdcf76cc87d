//! Reads the store's time, and saves it where going back would show. Each new manifest saves it too.

use std::sync::atomic::Ordering;

use super::Engine;
use crate::clock::{NANOS_PER_SECOND, unix_seconds};
use crate::timekeeper::{PROBATION, Time};

impl Engine {
    #[inline]
    pub fn time(&self) -> Time {
        self.timekeeper.plain_time().unwrap_or_else(|| self.tick())
    }

    #[cold]
    fn tick(&self) -> Time {
        let (time, is_new_second) = self.timekeeper.tick(self.visible_seq());
        if is_new_second {
            self.note_use();
        }
        time
    }

    pub fn read_clock(&self) -> crate::ClockReading {
        self.timekeeper.read(self.visible_seq(), self.opened_seq)
    }

    /// Trusts the wall clock, however far it has leapt.
    pub fn trust_clock(&self) {
        self.timekeeper.trust_leap(self.visible_seq());
    }

    /// Sees that time never again runs behind `second`, which has passed. Reads go on if that cannot be saved.
    pub(super) fn save_time(&self, second: u32) {
        if second > self.saved_second.load(Ordering::Acquire) {
            let known = self.timekeeper.known(self.visible_seq());
            let _ = self.publish(None, None, |manifest| {
                if unix_seconds(manifest.time.trusted) < second {
                    manifest.time = known;
                }
                Ok(())
            });
            self.saved_second.fetch_max(unix_seconds(known.trusted), Ordering::AcqRel);
        }
    }

    /// A leap of the clock is trusted after a day of running, to which a process that only read adds too.
    pub(super) fn save_probation(&self) {
        const WORTH_SAVING: u64 = 60 * NANOS_PER_SECOND;
        let known = self.timekeeper.known(self.visible_seq());
        let _ = self.publish(None, None, |manifest| {
            let before = manifest.time.probation_left().unwrap_or(PROBATION);
            if known.probation_left().is_some_and(|left| left + WORTH_SAVING <= before)
                || known.last_leap != manifest.time.last_leap
            {
                manifest.time = known;
            }
            Ok(())
        });
    }
}
