//! Random histories on a disk that fails and loses power, against a model that looks at the readings after each step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use settee::series::Derived;
use settee::{
    BucketSettings, ExpireOptions, Expiry, KeyRange, ManualClock, MutateOptions, MutateSpec, Options, Series,
    Store, StoreSemantics, WriteOptions,
};

use crate::disk::{Disk, Fault, Mounted};
use crate::support::SCOPE;

const READINGS: &str = "default._default.readings";
const FIELDS: [&str; 2] = ["v", "m.w"];
const HOURS: [(&str, usize); 3] = [("2026-12-01", 8), ("2026-12-01", 23), ("2026-12-02", 0)];

type Outcome = Result<(), Box<dyn std::error::Error>>;
/// Hundredths and counts, by device, day, hour and field.
type Sums = BTreeMap<(String, String, usize, String), (i64, u64)>;
/// The bucket's key, the document, and which of its repeats in the bucket it is.
type Anomalies = BTreeSet<(String, String, usize)>;

#[derive(Default)]
struct Model {
    settings: Derived,
    live: BTreeMap<String, Value>,
    ended_sums: Sums,
    ended_anomalies: Anomalies,
}

impl Model {
    fn matches(&self, reading: &Value) -> bool {
        let limit = self.settings.anomaly.as_ref().map(|text| text[4..].parse::<f64>().unwrap());
        limit.zip(reading["v"].as_f64()).is_some_and(|(limit, v)| v > limit)
    }

    fn count(&self, (key, bucket): (&String, &Value), sums: &mut Sums, anomalies: &mut Anomalies) {
        let [serial, start] = ["serial", "bucketStart"].map(|name| bucket[name].as_str().unwrap());
        let readings = bucket["readings"].as_array().unwrap();
        for (index, reading) in readings.iter().enumerate() {
            for field in &self.settings.rollups {
                if let Some(number) = field.split('.').fold(reading, |at, name| &at[name]).as_f64() {
                    let place =
                        (serial.into(), start[..10].into(), start[11..13].parse().unwrap(), field.clone());
                    let (sum, count) = sums.entry(place).or_default();
                    (*sum, *count) = (*sum + (number * 100.0).round() as i64, *count + 1);
                }
            }
            if self.matches(reading) {
                let repeat = readings[..index].iter().filter(|other| *other == reading).count();
                anomalies.insert((key.clone(), brief(serial, reading), repeat));
            }
        }
    }

    /// Looks at the store, without touching what it derives. Buckets that are gone were deleted, unless `they_ended`.
    fn observe(&mut self, store: &Store, they_ended: bool) {
        let items = store.collection(READINGS).unwrap().scan(KeyRange::all()).unwrap().map(Result::unwrap);
        let live =
            items.map(|item| (text(&item.key), serde_json::from_slice(&item.value).unwrap())).collect();
        let before = std::mem::replace(&mut self.live, live);
        let (mut sums, mut anomalies) = (self.ended_sums.clone(), self.ended_anomalies.clone());
        for bucket in before.iter().filter(|(key, _)| they_ended && !self.live.contains_key(*key)) {
            self.count(bucket, &mut sums, &mut anomalies);
        }
        self.settings = store.derived(SCOPE).unwrap();
        sums.retain(|(.., field), _| self.settings.rollups.contains(field));
        anomalies.retain(|(_, document, _)| self.matches(&serde_json::from_str(document).unwrap()));
        (self.ended_sums, self.ended_anomalies) = (sums, anomalies);
    }

    fn check(&self, store: &Store, context: &str) {
        let (mut sums, mut anomalies) = (self.ended_sums.clone(), self.ended_anomalies.clone());
        self.live.iter().for_each(|bucket| self.count(bucket, &mut sums, &mut anomalies));
        let documents = |name: &str, exists: bool| {
            let collection = store.collection(&format!("{SCOPE}.{name}"));
            let items =
                exists.then(|| collection.unwrap().scan(KeyRange::all()).unwrap()).into_iter().flatten();
            Vec::from_iter(items.map(|item| serde_json::from_slice::<Value>(&item.unwrap().value).unwrap()))
        };
        let mut found = BTreeMap::new();
        for day in documents("daily", !self.settings.rollups.is_empty()) {
            let before = found.len();
            for hour in 0..24 {
                let cell = &day["hours"][hour];
                assert_eq!(
                    cell["count"].as_object().unwrap().len(),
                    self.settings.rollups.len(),
                    "{context}"
                );
                for field in &self.settings.rollups {
                    let figures =
                        (cell["sum"][field].as_f64().unwrap(), cell["count"][field].as_u64().unwrap());
                    let [serial, day] = ["serial", "day"].map(|name| day[name].as_str().unwrap().to_owned());
                    found
                        .extend((figures != (0.0, 0)).then(|| ((serial, day, hour, field.clone()), figures)));
                }
            }
            assert!(found.len() > before, "{context}: {day} is empty");
        }
        let sums = sums.into_iter().map(|(place, (sum, count))| (place, (sum as f64 / 100.0, count)));
        assert_eq!(found, sums.collect(), "{context}");
        let found = documents("anomalies", self.settings.anomaly.is_some());
        let mut found = Vec::from_iter(found.iter().map(|it| brief(it["serial"].as_str().unwrap(), it)));
        let mut expected = Vec::from_iter(anomalies.into_iter().map(|(_, document, _)| document));
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{context}");
    }
}

fn brief(serial: &str, reading: &Value) -> String {
    json!({"serial": serial, "ts": reading["ts"], "v": reading["v"], "m": reading["m"]}).to_string()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.into()).unwrap()
}

/// Does one thing, and notes whether the buckets that it takes away have ended.
fn step(store: &Store, clock: &ManualClock, rng: &mut Rng, they_ended: &mut bool) -> Outcome {
    let device = rng.choice(["a".into(), "a::2026120108".into(), "é".repeat(108)]).unwrap();
    let (day, hour) = rng.choice(HOURS).unwrap();
    let part = if rng.u8(..5) == 0 { "::2" } else { "" };
    let key = format!("reading::{device}::{}{hour:02}{part}", day.replace('-', ""));
    let reading = |rng: &mut Rng| {
        let v = rng.choice(["0.1", "0.2", "-7.35", "99.99", "1234.56", "3", "null"]).unwrap();
        let m = rng.choice(["", r#","m":{"w":987654.32}"#, r#","m":{"w":"off"}"#]).unwrap();
        format!(r#"{{"ts":"{day}T{hour:02}:0{}:00Z","v":{v}{m}}}"#, rng.u8(..2))
    };
    let bucket = |readings: &str| {
        format!(r#"{{"serial":"{device}","bucketStart":"{day}T{hour:02}:00:00Z","readings":[{readings}]}}"#)
    };
    let expiry =
        rng.choice([0, 0, 5, 5, 100]).map(|seconds| Expiry::After(Duration::from_secs(seconds))).unwrap();
    let readings = store.collection(READINGS)?;
    match rng.u8(..40) {
        0..10 => _ = Series::existing(store, SCOPE)?.append(&device, reading(rng))?,
        10..15 => {
            let all = Vec::from_iter((0..rng.u8(..4)).map(|_| reading(rng))).join(",");
            readings.upsert_with(&key, bucket(&all), WriteOptions { expiry, ..WriteOptions::default() })?;
        }
        15..18 => {
            let options = MutateOptions { expiry, semantics: StoreSemantics::Replace, ..Default::default() };
            readings.mutate_in_with(&key, &[MutateSpec::array_append("readings", reading(rng))], options)?;
        }
        18..21 => _ = readings.remove(&key)?,
        21..23 => _ = readings.touch(&key, expiry)?,
        23..26 => {
            *they_ended = true;
            if rng.bool() { readings.evict(&key) } else { readings.touch(&key, Expiry::At(1000)) }?;
        }
        26..28 => {
            let prefix = rng.choice(["", "reading::a::"]).unwrap().as_bytes();
            readings.expire_with(expiry, ExpireOptions { prefix, only_unset: rng.bool() })?;
        }
        28..34 => {
            *they_ended = true;
            clock.advance(Duration::from_secs(rng.choice([1, 5, 5, 100, 4 * 86_400]).unwrap()));
        }
        34 => store.set_bucket("default", BucketSettings { max_ttl: rng.choice([0, 5]).unwrap() })?,
        35 => if rng.bool() { store.compact() } else { store.flush() }?,
        36 => {
            let rollups = Vec::from_iter(FIELDS.into_iter().filter(|_| rng.u8(..5) > 0).map(String::from));
            let anomaly =
                rng.choice([None, Some("v > 0"), Some("v > 0"), Some("v > 50")]).unwrap().map(String::from);
            store.change_derived(SCOPE, |derived| *derived = Derived { rollups, anomaly })?;
        }
        _ => _ = store.snapshot()?,
    }
    Ok(())
}

fn run(seed: u64, risk: f32) -> usize {
    let (mut rng, disk) = (Rng::with_seed(seed), Arc::new(Mutex::new(Disk::new(seed))));
    let clock = Arc::new(ManualClock::at(Duration::from_secs(1_796_126_400)));
    let options = Options {
        file_system: Arc::new(Mounted(disk.clone())),
        clock: clock.clone(),
        memtable_bytes: rng.choice([1 << 10, 8 << 10, 1 << 20]).unwrap(),
        background_threads: false,
        ..Options::default()
    };
    let open = || Store::open_with("/store", options.clone()).unwrap();
    let (mut store, mut model, mut crashes) = (open(), Model::default(), 0);
    let all = Derived { rollups: FIELDS.map(String::from).into(), anomaly: Some("v > 0".into()) };
    store.change_derived(SCOPE, |derived| *derived = all).unwrap();
    model.observe(&store, false);
    disk.lock().faults = vec![Fault::Kill, Fault::PowerCut, Fault::PowerCut];
    for number in 0..150 {
        let mut they_ended = false;
        disk.lock().risk = risk;
        // Many steps are refused for want of their bucket. The model goes by what is stored.
        let _ = step(&store, &clock, &mut rng, &mut they_ended);
        disk.lock().risk = 0.0;
        if risk > 0.0 && rng.u8(..20) == 0 {
            disk.lock().death.get_or_insert(Fault::PowerCut);
        }
        if disk.lock().death.is_some() {
            drop(store);
            disk.lock().restart();
            (store, crashes) = (open(), crashes + 1);
            // What a killed process wrote may not have been synced, and the model is about to rely on it.
            store.sync().unwrap();
        } else if rng.u8(..15) == 0 {
            drop(store);
            // Storage alone compacts with the follower as far behind as it is.
            settee_storage::Store::open_with("/store", options.clone()).unwrap().compact().unwrap();
            store = open();
        }
        model.observe(&store, they_ended);
        if rng.u8(..25) == 0 || number == 149 {
            model.check(&store, &format!("seed {seed}, step {number}"));
        }
    }
    crashes
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SETTEE_SEEDS").map_or(12, |count| count.parse().unwrap())
}

#[test]
fn any_history_gives_what_the_model_does() {
    seeds().for_each(|seed| _ = run(seed, 0.0));
}

#[test]
fn so_it_does_through_kills_and_power_cuts() {
    assert!(seeds().map(|seed| run(1 << 32 | seed, 0.02)).sum::<usize>() > 20);
}
