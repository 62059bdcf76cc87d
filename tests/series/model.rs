//! A fleet's readings, shuffled and repeated, compared with a plain list for each device.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use settee::lab::{Fleet, FleetStyle};
use settee::{Durability, Options, Series, Timestamp};

use crate::support::{Fixture, SCOPE};

fn config() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap());
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn time_of(json: &Value, field: &str) -> Timestamp {
    json[field].as_str().unwrap().parse().unwrap()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn shuffled_and_repeated_readings_come_back_once_and_in_order(
        seed: u64,
        style in select(vec![FleetStyle::Regular, FleetStyle::Irregular]),
        memtable_bytes in select(vec![3_000, 32 << 20]),
        disorder in select(vec![0, 10, 1000_usize]),
        repeats in select(vec![0.0, 0.3]),
    ) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut arrivals = Vec::new();
        for (place, reading) in (Fleet { units: 6, chatty: 1, days: 0.15, seed, style, ..Fleet::default() }).readings().enumerate() {
            if rng.f64() < repeats {
                arrivals.push((place + rng.usize(0..100), reading.clone()));
            }
            arrivals.push((place + rng.usize(0..=disorder), reading));
        }
        arrivals.sort_by_key(|(place, _)| *place);

        let mut fixture =
            Fixture::with(Options { memtable_bytes, durability: Durability::Never, ..Options::default() });
        fixture.clock.advance(Duration::from_secs(86_400));
        let mut other = Series::open(&fixture.store, SCOPE).unwrap();
        let mut model = BTreeMap::<&str, Vec<(Timestamp, &str)>>::new();
        for batch in arrivals.chunk_by(|_, _| rng.u8(0..8) > 0).collect::<Vec<_>>() {
            let mut new = 0;
            for (_, reading) in batch {
                let stored = model.entry(&reading.device).or_default();
                let timed = (time_of(&serde_json::from_str(&reading.json).unwrap(), "ts"), &*reading.json);
                if !stored.contains(&timed) {
                    stored.insert(stored.partition_point(|(time, _)| *time <= timed.0), timed);
                    new += 1;
                }
            }
            let series = if rng.bool() { &fixture.series } else { &other };
            let appended = series.append_all(batch.iter().map(|(_, one)| (&one.device, &one.json))).unwrap();
            prop_assert_eq!((appended.readings, appended.duplicates), (new, batch.len() as u64 - new));
            match rng.u8(0..20) {
                0 | 1 => fixture.store.flush().unwrap(),
                2 => fixture.store.compact().unwrap(),
                3 => {
                    fixture = fixture.reopen();
                    other = Series::open(&fixture.store, SCOPE).unwrap();
                }
                _ => {}
            }

            let device = &*batch[0].1.device;
            let stored = &model[device];
            let range = stored[rng.usize(..stored.len())].0..stored[rng.usize(..stored.len())].0;
            let within = stored.iter().filter(|(time, _)| range.contains(time)).map(|(_, json)| *json);
            prop_assert_eq!(fixture.read(device, range.clone()), within.collect::<Vec<_>>());
            if rng.bool() {
                prop_assert_eq!(time_of(&fixture.device(device), "lastSeen"), stored[stored.len() - 1].0);
            }
        }
        prop_assert!(fixture.series.devices().unwrap().iter().eq(model.keys()));
        for (device, stored) in &model {
            prop_assert_eq!(fixture.read(device, ..), stored.iter().map(|(_, json)| *json).collect::<Vec<_>>());
        }
    }
}
