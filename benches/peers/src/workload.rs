//! A fleet in memory, with everything that a peer needs worked out before any timing starts.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

const HOUR_SECONDS: i64 = 3600;
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// The text is borrowed from the fleet's file, which stays in memory until the program ends.
pub struct Reading {
    pub device: &'static str,
    /// The key of the reading's hourly bucket.
    pub key: String,
    pub json: &'static str,
}

pub struct Bucket {
    pub key: String,
    device: &'static str,
    start: Timestamp,
    /// In arrival order.
    pub readings: Vec<&'static str>,
}

/// Twenty-four whole hours of one device, as times and as keys.
pub struct Day {
    pub device: String,
    pub times: Range<Timestamp>,
    pub keys: Range<String>,
}

pub struct Workload {
    /// In arrival order.
    pub readings: Vec<Reading>,
    /// In key order.
    pub buckets: Vec<Bucket>,
    times: Range<Timestamp>,
}

#[derive(Deserialize)]
struct Identity<'a> {
    #[serde(alias = "deviceId")]
    serial: &'a str,
    ts: Timestamp,
}

impl Workload {
    pub fn read(file: &Path) -> Result<Self> {
        let text: &'static str = fs::read_to_string(file)?.leak();
        let mut readings = Vec::new();
        let mut hours = BTreeMap::<_, Bucket>::new();
        for (index, json) in text.lines().enumerate() {
            let Identity { serial: device, ts } =
                serde_json::from_str(json).with_context(|| format!("line {}", index + 1))?;
            let start = Timestamp::from_second(ts.as_second().div_euclid(HOUR_SECONDS) * HOUR_SECONDS)?;
            let bucket = hours.entry((start, device)).or_insert_with(|| Bucket {
                key: bucket_key(device, start),
                device,
                start,
                readings: Vec::new(),
            });
            bucket.readings.push(json);
            readings.push(Reading { device, key: bucket.key.clone(), json });
        }
        let mut buckets: Vec<Bucket> = hours.into_values().collect();
        ensure!(!buckets.is_empty(), "there are no readings");
        let times =
            buckets[0].start..buckets[buckets.len() - 1].start + SignedDuration::from_secs(HOUR_SECONDS);
        buckets.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(Self { readings, buckets, times })
    }

    /// The buckets in an order that `seed` settles, drawn with replacement.
    pub fn random_buckets(&self, seed: u64) -> impl Iterator<Item = &Bucket> {
        let mut rng = fastrand::Rng::with_seed(seed);
        std::iter::repeat_with(move || &self.buckets[rng.usize(..self.buckets.len())])
    }

    /// Days of random devices that start at a random hour, and end within the fleet if it is long enough.
    pub fn random_days(&self, seed: u64) -> impl Iterator<Item = Day> {
        let last_start = (self.times.end - DAY).max(self.times.start);
        self.random_buckets(seed).filter(move |bucket| bucket.start <= last_start).map(Day::starting_with)
    }

    /// Days that between them cover every bucket.
    pub fn all_days(&self) -> Vec<Day> {
        let mut days: Vec<Day> = Vec::new();
        for bucket in &self.buckets {
            if days.last().is_none_or(|day| !day.keys.contains(&bucket.key)) {
                days.push(Day::starting_with(bucket));
            }
        }
        days
    }

    /// The length of a key without its hour, judged by the first key.
    pub fn device_prefix_bytes(&self) -> usize {
        self.buckets[0].key.len() - "yyyyMMddHH".len()
    }

    /// The index of the first bucket whose key is not before `key`.
    pub fn position(&self, key: &str) -> usize {
        self.buckets.partition_point(|bucket| bucket.key.as_str() < key)
    }
}

impl Day {
    fn starting_with(bucket: &Bucket) -> Self {
        let end = bucket.start + DAY;
        Self {
            device: bucket.device.to_owned(),
            times: bucket.start..end,
            keys: bucket.key.clone()..bucket_key(bucket.device, end),
        }
    }
}

fn bucket_key(device: &str, hour: Timestamp) -> String {
    format!("reading::{device}::{}", hour.strftime("%Y%m%d%H"))
}
