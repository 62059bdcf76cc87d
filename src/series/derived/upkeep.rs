//! Catches up now and then although nobody reads, since expired readings keep their space until they are counted.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use settee_storage::Store;

use super::Turn;
use super::settings::Saved;

/// Seldom enough that a device which reports every minute does not cost a write for each reading.
pub(super) const INTERVAL: Duration = Duration::from_secs(5 * 60);

/// Dropping it ends its thread, and waits for that to let go of the store.
pub(super) struct Upkeep(Option<(Sender<()>, JoinHandle<()>)>);

impl Upkeep {
    pub fn start(store: Store, turn: Turn, interval: Duration) -> Option<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("settee-derive".into()).spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                // An error is left for a reader to meet.
                for (readings, saved) in Saved::all(&store) {
                    if let Some(target) = saved.targets(&store).next() {
                        let _ = target.snapshot();
                    } else {
                        let _turn = turn.lock.lock();
                        let _ = turn.catch_up(&readings);
                    }
                }
            }
        });
        Some(Self(Some((stop, thread.ok()?))))
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Deriver;
    use super::*;
    use crate::Series;

    #[test]
    fn it_counts_readings_that_nobody_asks_about() {
        let store = Store::temp().unwrap();
        let deriver = Deriver::new(&store, false);
        deriver.change("a.b", |derived| derived.rollups.push("v".into())).unwrap();
        let _upkeep = Upkeep::start(store.clone(), deriver.turn.clone(), Duration::from_millis(1));
        Series::open(&store, "a.b").unwrap().append("d", r#"{"ts":"2026-12-01T08:00:00Z","v":1}"#).unwrap();
        let daily = store.collection("a.b.daily").unwrap();
        let is_counted = || daily.stale_snapshot().get(&daily, "daily::d::20261201").is_ok();
        assert!((0..10_000).any(|_| {
            thread::sleep(Duration::from_millis(2));
            is_counted()
        }));
    }
}
