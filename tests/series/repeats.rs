//! An exact repeat is counted and stored once.

use settee::{Durability, MutateSpec, Options, Series};

use crate::support::{BUCKET, Fixture, SCOPE, at, reading};

#[test]
fn a_repeat_is_found_wherever_the_first_one_is() {
    let mut fixture = Fixture::new();
    let first = [reading(1, 1), reading(2, 1), reading(2, 1), reading(1, 1)];
    assert_eq!(fixture.add(&first), (2, 2));
    let stages: [fn(Fixture) -> Fixture; 4] = [
        |fixture| fixture,
        Fixture::reopen,
        |fixture| fixture.store.flush().map(|()| fixture).unwrap(),
        |fixture| fixture.store.compact().map(|()| fixture).unwrap(),
    ];
    for (minute, stage) in (3..).zip(stages) {
        fixture = stage(fixture);
        assert_eq!(fixture.add(&[reading(minute, 1), reading(minute - 1, 1), reading(minute, 1)]), (1, 2));
        let cas = fixture.collection("readings").get(BUCKET).unwrap().meta.cas;
        assert_eq!(fixture.add(&first), (0, 4));
        assert_eq!(fixture.collection("readings").get(BUCKET).unwrap().meta.cas, cas);
    }
    assert_eq!(fixture.read("d", ..), [1, 2, 3, 4, 5, 6].map(|minute| reading(minute, 1)));
}

#[test]
fn different_readings_at_one_instant_are_kept_in_order_of_arrival() {
    let (fixture, all) = (Fixture::new(), ["2", "1", "1.0"].map(|value| reading(0, value)));
    assert_eq!(fixture.add(&all), (3, 0));
    assert_eq!(fixture.read("d", ..), all);
}

#[test]
fn a_reading_that_someone_took_out_is_stored_again_and_one_put_in_is_not() {
    let (fixture, both) = (Fixture::new(), [reading(2, 1), reading(1, 1)]);
    let buckets = fixture.collection("readings");
    fixture.add(&both);
    buckets.mutate_in(BUCKET, &[MutateSpec::remove("readings[0]")]).unwrap();
    assert_eq!(fixture.add(&both), (1, 1));
    buckets.remove(BUCKET).unwrap();
    assert_eq!(fixture.add(&both), (2, 0));
    buckets.mutate_in(BUCKET, &[MutateSpec::array_append("readings", reading(9, 1))]).unwrap();
    assert_eq!(fixture.add(&[reading(9, 1)]), (0, 1));
    for emptied in ["{}", r#"{"readings":[ ],"other":[1]}"#] {
        buckets.upsert(BUCKET, emptied).unwrap();
        assert_eq!(fixture.add(&[reading(1, 1), reading(2, 1), reading(1, 1)]), (2, 1));
        assert_eq!(fixture.read("d", ..), [reading(1, 1), reading(2, 1)]);
    }
}

#[test]
fn a_backlog_can_arrive_between_live_readings() {
    let fixture = Fixture::new();
    let at = |hour, number: usize| at(&format!("2026-12-01T{hour:02}:00:00.{number:06}Z"));
    let turns: Vec<_> = (0..5_000).flat_map(|number| [at(8, number), at(11, number)]).collect();
    for half in turns.chunks(5_000) {
        assert_eq!(fixture.add(half), (5_000, 0));
        fixture.store.flush().unwrap();
    }
    assert_eq!(fixture.add(&turns), (0, 10_000));
    assert!(fixture.read("d", ..).iter().eq(turns.iter().step_by(2).chain(turns.iter().skip(1).step_by(2))));
}

#[test]
fn readings_whose_keys_are_data_are_kept_like_any_others() {
    let fixture = Fixture::new();
    let own_key = |number| format!(r#"{{"ts":"2026-12-01T08:00:00.{number:04}Z","tag{number}":1.50}}"#);
    let all: Vec<_> = (0..4_000).map(own_key).collect();
    all.chunks(1_000).for_each(|batch| assert_eq!(fixture.add(batch), (1_000, 0)));
    fixture.store.compact().unwrap();
    assert_eq!(fixture.add(&all), (0, 4_000));
    assert!(fixture.read("d", ..) == all);
}

#[test]
fn threads_and_handles_that_append_the_same_readings_store_each_once() {
    let fixture =
        Fixture::with(Options { memtable_bytes: 8192, durability: Durability::Never, ..Options::default() });
    let other = Series::open(&fixture.store, SCOPE).unwrap();
    let all: Vec<_> = (0..600).map(|number| (format!("d{}", number % 10), reading(number / 10, 1))).collect();
    let append = |series: &Series, size| -> u64 {
        let stored = all.chunks(size).map(|batch| series.append_all(batch.iter().cloned()).unwrap().readings);
        stored.inspect(|_| assert_eq!(fixture.device("d0")["serial"], "d0")).sum()
    };
    let stored: u64 = std::thread::scope(|scope| {
        let jobs = [(&fixture.series, 1), (&fixture.series, 7), (&other, 2), (&other, 5)];
        let threads = jobs.map(|(series, size)| scope.spawn(move || append(series, size)));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(stored, 600);
    for (device, _) in &all[..10] {
        assert_eq!(fixture.read(device, ..), (0..60).map(|minute| reading(minute, 1)).collect::<Vec<_>>());
        assert_eq!(fixture.device(device)["lastSeen"], "2026-12-01T08:59:00Z");
    }
}
