//! Decides which of the files' readings are sorted before they are stored.

use crate::series::{Prepared, Tally};

/// With this many devices taking turns, a memtable holds so little of each that many buckets would be split.
const MANY_DEVICES: u64 = 50_000;
/// A file whose first batch has fewer is stored as it stands.
const FEW_DEVICES: u64 = 100;

pub(super) enum Route {
    /// Most readings so far have each been of a new device, so there may prove to be many.
    Counting {
        tally: Tally,
        readings: u64,
    },
    ManyDevices,
    FewDevices {
        /// The only file that this is known of, if another may yet have many.
        only_in: Option<usize>,
        /// Whether what was counted still waits in the sorter.
        is_holding: bool,
    },
}

/// What to do with one batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Sort,
    Store,
    /// Those that wait in the sorter go first, since there was no need to hold them back.
    DrainAndStore,
}

impl Default for Route {
    fn default() -> Self {
        Self::Counting { tally: Tally::default(), readings: 0 }
    }
}

impl Route {
    /// Batches must come in the order of the input.
    pub fn of(&mut self, file: usize, batch: &Prepared) -> Step {
        if matches!(self, Self::FewDevices { only_in: Some(other), .. } if *other != file) {
            *self = Self::default();
        }
        if let Self::Counting { tally, readings } = self {
            tally.add(batch);
            *readings += batch.len() as u64;
            let only_in = (tally.devices() < FEW_DEVICES).then_some(file);
            if tally.devices() >= MANY_DEVICES {
                *self = Self::ManyDevices;
            } else if *readings > 2 * tally.devices() || only_in.is_some() {
                *self = Self::FewDevices { only_in, is_holding: true };
            }
        }
        match self {
            Self::FewDevices { is_holding, .. } if !batch.is_scattered() => {
                if std::mem::take(is_holding) {
                    Step::DrainAndStore
                } else {
                    Step::Store
                }
            }
            _ => Step::Sort,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps for `batches` batches of 1,000 readings, in which `devices` take turns.
    fn steps(route: &mut Route, file: usize, devices: usize, batches: usize) -> Vec<Step> {
        let step = |number: usize| {
            let mut batch = Prepared::default();
            for reading in number * 1000..(number + 1) * 1000 {
                batch.push(&format!("d{}", reading % devices), br#"{"ts":"2026-01-01T00:00:00Z"}"#).unwrap();
            }
            route.of(file, &batch)
        };
        (0..batches).map(step).collect()
    }

    #[test]
    fn only_a_very_large_fleet_is_sorted_to_the_end() {
        use Step::*;
        assert_eq!(steps(&mut Route::default(), 0, 20, 2), [DrainAndStore, Store]);
        assert_eq!(steps(&mut Route::default(), 0, 1000, 4), [Sort, Sort, DrainAndStore, Store]);
        assert_eq!(steps(&mut Route::default(), 0, 50_000, 120), [Sort; 120]);
    }

    #[test]
    fn a_small_file_settles_nothing_for_the_next() {
        let mut route = Route::default();
        assert_eq!(steps(&mut route, 0, 20, 1), [Step::DrainAndStore]);
        assert_eq!(steps(&mut route, 1, 50_000, 120), [Step::Sort; 120]);
    }
}
