//! Tells apart the two passes through the hour that repeats when clocks go back.
//!
//! A device's rows show the change as one step against their usual direction. Rows that show no
//! such step, or several, stay undecided and are rejected.

use foldhash::HashMap;
use jiff::civil::{Date, DateTime};
use jiff::tz::AmbiguousOffset;

use super::{Moment, TimeReader};

/// The most devices, and rows in repeated hours, that a survey holds in memory.
const MAX_DEVICES: usize = 100_000;
const MAX_ROWS: usize = 500_000;

/// The decided rows, by position in the input, and whether each is in the second pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Folds(Vec<(u64, bool)>);

impl Folds {
    pub fn is_second_pass(&self, position: u64) -> Option<bool> {
        self.0.binary_search_by_key(&position, |row| row.0).ok().map(|at| self.0[at].1)
    }
}

#[derive(Default)]
struct Device {
    last: Option<DateTime>,
    /// Steps forward less steps back, other than within a repeated hour.
    trend: i64,
    repeats_times: bool,
    folds: Vec<(Date, Vec<(u64, DateTime)>)>,
}

/// Collects the rows that lie in repeated hours.
#[derive(Default)]
pub(crate) struct FoldSurvey {
    devices: HashMap<Box<str>, Device>,
    rows: usize,
}

impl FoldSurvey {
    pub fn add(&mut self, times: &TimeReader, position: u64, device: &str, text: &[u8]) {
        let Ok(Moment::Local { civil, .. }) = times.format.moment(text) else { return };
        if !self.devices.contains_key(device) && self.devices.len() < MAX_DEVICES {
            self.devices.insert(device.into(), Device::default());
        }
        let Some(device) = self.devices.get_mut(device) else { return };
        let is_repeated = |civil| {
            matches!(times.zone.rules.to_ambiguous_timestamp(civil).offset(), AmbiguousOffset::Fold { .. })
        };
        let is_in_fold = is_repeated(civil);
        if let Some(last) = device.last.replace(civil).filter(|&last| !(is_in_fold && is_repeated(last))) {
            device.trend += civil.cmp(&last) as i64;
            device.repeats_times |= civil == last;
        }
        self.rows += usize::from(is_in_fold);
        if is_in_fold && self.rows <= MAX_ROWS {
            match device.folds.iter_mut().find(|(date, _)| *date == civil.date()) {
                Some((_, rows)) => rows.push((position, civil)),
                None => device.folds.push((civil.date(), vec![(position, civil)])),
            }
        }
    }

    pub fn finish(self) -> Folds {
        let mut decided = Vec::new();
        for device in self.devices.into_values().filter(|_| self.rows <= MAX_ROWS) {
            for (_, mut rows) in device.folds {
                if device.trend < 0 {
                    rows.reverse();
                }
                // An hourly logger writes the same time twice instead of stepping back.
                let is_hourly = rows.len() == 2 && rows[0].1 == rows[1].1 && !device.repeats_times;
                let mut steps_back = (1..rows.len()).filter(|&at| rows[at].1 < rows[at - 1].1);
                let second_pass = match (steps_back.next(), steps_back.next()) {
                    (Some(at), None) => at,
                    (None, _) if is_hourly => 1,
                    _ => continue,
                };
                decided.extend(rows.iter().enumerate().map(|(at, row)| (row.0, at >= second_pass)));
            }
        }
        decided.sort_unstable();
        Folds(decided)
    }
}
