//! A fleet's time, which moves in ticks: the longest step on which every report falls.

use std::f64::consts::TAU;
use std::fmt::{self, Display};

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::Fleet;

const MINUTES_A_DAY: u64 = 24 * 60;
/// How long after its tick a unit may report.
const MAX_DELAY_MILLIS: u64 = 4000;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The time of the first tick.
    pub start: Timestamp,
    /// A divisor of a minute.
    pub tick_seconds: u64,
    /// How many ticks the fleet runs for.
    pub ticks: u64,
}

/// What all the readings of one tick share.
pub struct Tick {
    start: Timestamp,
    civil: DateTime,
    /// How far the time of day moves every temperature.
    pub warmth: f64,
    /// Readings are due within so many milliseconds.
    pub delays: u32,
}

/// A moment soon after a tick, displayed in RFC 3339.
pub struct Instant<'a> {
    pub tick: &'a Tick,
    pub millis: u32,
}

impl Clock {
    pub fn new(interval_seconds: u64, days: f64) -> Self {
        let divides_both = |step: &u64| 60u64.is_multiple_of(*step) && interval_seconds.is_multiple_of(*step);
        let tick_seconds = (1..=60).rev().find(divides_both).unwrap_or(1);
        let ticks = (days * (MINUTES_A_DAY * 60 / tick_seconds) as f64).round() as u64;
        let calendar = Timestamp::MAX.duration_since(Fleet::START).as_secs() as u64 - 60;
        Self { start: Fleet::START, tick_seconds, ticks: ticks.min(calendar / tick_seconds) }
    }

    pub fn tick(&self, number: u64) -> Tick {
        let seconds = number * self.tick_seconds;
        let start = self.start + SignedDuration::from_secs(seconds as i64);
        Tick {
            start,
            civil: Offset::UTC.to_datetime(start),
            warmth: 5.0 * (TAU * (seconds / 60 % MINUTES_A_DAY) as f64 / MINUTES_A_DAY as f64).sin(),
            delays: MAX_DELAY_MILLIS.min(self.tick_seconds * 1000) as u32,
        }
    }
}

impl Instant<'_> {
    pub fn timestamp(&self) -> Timestamp {
        self.tick.start + SignedDuration::from_millis(self.millis.into())
    }

    pub fn write_to(&self, out: &mut impl fmt::Write) -> fmt::Result {
        let civil = self.tick.civil;
        let mut text = *b"0000-00-00T00:00:00.000Z";
        let second = civil.second() as u32 + self.millis / 1000;
        let parts = [
            (0..4, civil.year() as u32),
            (5..7, civil.month() as u32),
            (8..10, civil.day() as u32),
            (11..13, civil.hour() as u32),
            (14..16, civil.minute() as u32),
            (17..19, second),
            (20..23, self.millis % 1000),
        ];
        for (place, mut value) in parts {
            for digit in text[place].iter_mut().rev() {
                (*digit, value) = (b'0' + (value % 10) as u8, value / 10);
            }
        }
        out.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

impl Display for Instant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write_to(f)
    }
}
