//! The options that describe a synthetic fleet.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, value_parser};
use settee::lab::Fleet;
use settee::limits::MAX_VALUE_BYTES;

use super::{Failure, Result, values};

const MAX_UNITS: i64 = 1_000_000;
const MAX_DAYS: f64 = 36_500.0;

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct FleetOptions {
    /// How many units there are
    #[arg(long, value_name = "N", default_value_t = Fleet::default().units)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_UNITS))]
    units: u32,
    /// How many of them report every minute [default: 40 in 2,100, rounded down]
    #[arg(long, value_name = "N")]
    chatty: Option<u32>,
    /// How often the others report
    #[arg(long, value_name = "D", default_value = "15m", value_parser = interval)]
    interval: Duration,
    /// How long the fleet runs, from 1 December 2026
    #[arg(long, value_name = "N", default_value_t = 60.0, value_parser = days)]
    days: f64,
    /// The bytes that each reading takes with its comma or line end, from 10 up [default: 13 fields, about 230 bytes]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new()
        .range(Fleet::MIN_SAMPLE_BYTES as u64 + 1..=MAX_VALUE_BYTES as u64))]
    sample_bytes: Option<usize>,
    /// Selects the random values
    #[arg(long, value_name = "N", default_value_t = Fleet::default().seed)]
    seed: u64,
}

impl FleetOptions {
    pub fn fleet(&self) -> Result<Fleet> {
        let Self { units, chatty, interval, days, sample_bytes, seed } = *self;
        let reference = Fleet::default();
        let chatty = chatty.unwrap_or(units * reference.chatty / reference.units);
        if chatty > units {
            return Err(Failure::WrongUsage(format!("--chatty {chatty} is more than the {units} units")));
        }
        // So that a document grows by the size that was given.
        let sample_bytes = sample_bytes.map(|bytes| bytes - 1);
        Ok(Fleet { units, chatty, interval, days, sample_bytes, seed, ..reference })
    }
}

fn interval(text: &str) -> std::result::Result<Duration, &'static str> {
    let interval = values::duration(text)?;
    let is_whole = !interval.is_zero() && interval.subsec_nanos() == 0;
    is_whole.then_some(interval).ok_or("write a whole number of seconds, such as 10s or 15m")
}

fn days(text: &str) -> std::result::Result<f64, String> {
    let days = text.parse().ok().filter(|&days| days > 0.0 && days <= MAX_DAYS);
    days.ok_or_else(|| format!("write a number above 0 and up to {MAX_DAYS}, such as 60 or 0.5"))
}
