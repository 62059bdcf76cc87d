//! The devices of a scope: which are chatty or silent, and a page of them.

use std::cmp::Ordering;

use jiff::Timestamp;
use serde::Serialize;

use super::Field;

/// A device is chatty if it reports more than this many times as often as it should.
const CHATTY_FACTOR: f64 = 2.0;
/// It is silent once it has missed this many reports, and has said nothing for this long.
const MISSED_REPORTS: f64 = 3.0;
const LEAST_SILENCE_SECONDS: f64 = 300.0;
/// What is expected of a fleet in which no device has reported twice.
const GUESSED_INTERVAL_SECONDS: f64 = 3600.0;

/// One device, and how it reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Device {
    /// Its name.
    pub serial: String,
    /// The `lastSeen` of its document, or else the time of its newest reading.
    pub last_seen: Option<Timestamp>,
    /// The median of the seconds between its last few readings.
    pub interval: Option<f64>,
    /// The `reportIntervalSec` of its document.
    pub declared_interval: Option<f64>,
    /// The `site` of its document.
    pub site: Option<String>,
    /// The `firmware` of its document.
    pub firmware: Option<String>,
    /// Whether it had all the readings that measuring its interval calls for.
    #[serde(skip)]
    pub(super) is_settled: bool,
}

/// What is amiss with a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct State {
    /// It reports more than twice as often as the fleet usually does, or as it declares.
    pub chatty: bool,
    /// It has missed three reports, and has said nothing for five minutes.
    pub silent: bool,
}

/// A fleet in figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// How many devices there are.
    pub devices: usize,
    /// How many of them are chatty.
    pub chatty: usize,
    /// How many of them are silent.
    pub silent: usize,
}

/// Which devices to list. The default is all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter<'a> {
    /// Part of the serial, site or firmware, with ASCII letters in either case.
    pub search: &'a str,
    /// What must be amiss.
    pub state: State,
}

/// What to sort devices by. Those that lack it come first, and ties go by serial.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the description")]
pub enum Order {
    #[default]
    Serial,
    LastSeen,
    Interval,
    Site,
    Firmware,
}

/// The devices of a scope, as a [`Surveyor`](super::Surveyor) found them.
#[derive(Debug, Default)]
pub struct Roster {
    /// In order of serial.
    pub devices: Vec<Device>,
    /// The median of their intervals.
    pub usual_interval: Option<f64>,
    /// The numbers in the newest readings of a sample of them.
    pub fields: Vec<Field>,
}

impl Roster {
    /// The device with this serial.
    pub fn device(&self, serial: &str) -> Option<&Device> {
        self.devices.binary_search_by(|it| it.serial.as_str().cmp(serial)).ok().map(|at| &self.devices[at])
    }

    /// What is amiss with a device at the time `now`.
    pub fn state(&self, device: &Device, now: Timestamp) -> State {
        let mut expected = [self.usual_interval, device.declared_interval].into_iter().flatten();
        let chatty =
            device.interval.is_some_and(|own| expected.any(|expected| own * CHATTY_FACTOR < expected));
        let interval = device.interval.or(device.declared_interval).or(self.usual_interval);
        let patience =
            (interval.unwrap_or(GUESSED_INTERVAL_SECONDS) * MISSED_REPORTS).max(LEAST_SILENCE_SECONDS);
        let silent = device.last_seen.is_none_or(|seen| now.duration_since(seen).as_secs_f64() > patience);
        State { chatty, silent }
    }

    /// The fleet's figures at the time `now`.
    pub fn counts(&self, now: Timestamp) -> Counts {
        self.devices.iter().map(|device| self.state(device, now)).fold(Counts::default(), |all, state| {
            Counts {
                devices: all.devices + 1,
                chatty: all.chatty + usize::from(state.chatty),
                silent: all.silent + usize::from(state.silent),
            }
        })
    }

    /// When a device was last seen, passing over those whose clocks are ahead of `now` if there are others.
    pub fn newest(&self, now: Timestamp) -> Option<Timestamp> {
        let times = || self.devices.iter().filter_map(|device| device.last_seen);
        times().filter(|time| *time <= now).max().or_else(|| times().max())
    }

    /// The devices that pass a filter at the time `now`, in order of serial.
    pub fn matching(&self, Filter { search, state: wanted }: Filter<'_>, now: Timestamp) -> Vec<&Device> {
        let has_search = |text: &String| {
            search.is_empty()
                || text
                    .as_bytes()
                    .windows(search.len())
                    .any(|part| part.eq_ignore_ascii_case(search.as_bytes()))
        };
        let passes = |device: &&Device| {
            let state = self.state(device, now);
            (state.chatty || !wanted.chatty)
                && (state.silent || !wanted.silent)
                && std::iter::once(&device.serial).chain(&device.site).chain(&device.firmware).any(has_search)
        };
        self.devices.iter().filter(passes).collect()
    }
}

impl Order {
    /// Keeps `count` of the devices, after the first `skipped` in this order or its reverse.
    pub fn page(
        self,
        mut devices: Vec<&Device>,
        descending: bool,
        skipped: usize,
        count: usize,
    ) -> Vec<&Device> {
        let compare = |a: &&Device, b: &&Device| {
            let order = self.compare(a, b);
            if descending { order.reverse() } else { order }.then_with(|| a.serial.cmp(&b.serial))
        };
        let end = skipped.saturating_add(count);
        if end < devices.len() {
            devices.select_nth_unstable_by(end, compare);
            devices.truncate(end);
        }
        devices.sort_unstable_by(compare);
        devices.split_off(skipped.min(devices.len()))
    }

    fn compare(self, a: &Device, b: &Device) -> Ordering {
        match self {
            Self::Serial => a.serial.cmp(&b.serial),
            Self::LastSeen => a.last_seen.cmp(&b.last_seen),
            Self::Interval => a.interval.unwrap_or(0.0).total_cmp(&b.interval.unwrap_or(0.0)),
            Self::Site => a.site.cmp(&b.site),
            Self::Firmware => a.firmware.cmp(&b.firmware),
        }
    }
}
