//! Hours that have left the store.

use std::fs;

use settee::lake::archive::{Archive, ArchiveOptions, Reason};
use settee::query::{Request, Value};
use settee::series::Forwarding;
use settee::{Error, KeyRange, MutateSpec};

use crate::support::{Gateway, Lake, key, reading, time};

/// Two devices with a reading in each of 30 hours, of which the first 24 are evicted.
fn evicted() -> (Gateway, Lake) {
    let (gateway, lake) = (Gateway::at(30), Lake::new());
    for hour in 0..30 {
        gateway.add("a", hour, [hour as u32]);
        gateway.add("b", hour, [100 + hour as u32]);
    }
    assert_eq!(gateway.evict(&lake, 24).evicted_hours, 24);
    (gateway, lake)
}

#[track_caller]
fn assert_names<T>(result: Result<T, impl std::fmt::Display>, lake: &Lake) {
    let error = result.err().expect("it should have failed").to_string();
    assert!(error.contains(&lake.location().to_string()), "{error}");
}

#[test]
fn a_read_of_an_evicted_hour_fails_by_the_archives_name_even_if_a_late_reading_is_there() {
    let (gateway, lake) = evicted();
    gateway.add("a", 3, [50]);
    let readings = gateway.readings();
    for key in [key("a", 3), key("b", 3)] {
        assert_names(readings.get(&key), &lake);
        assert_names(readings.exists(&key), &lake);
        assert_names(readings.lookup_in(&key, &[settee::LookupSpec::get("readings")]), &lake);
        assert_names(readings.get_and_touch(&key, settee::Expiry::Never), &lake);
        assert_names(readings.get_and_lock(&key, std::time::Duration::ZERO), &lake);
        assert_names(gateway.store.snapshot().unwrap().get(&readings, &key), &lake);
    }
    assert_names(readings.scan(KeyRange::all()), &lake);
    assert_names(readings.keys(KeyRange::prefix("reading::a::")), &lake);
    assert_names(gateway.series.read("a", time(23)..), &lake);

    assert!(readings.get(key("a", 24)).is_ok());
    assert!(matches!(readings.get(key("a", 40)), Err(Error::NotFound)));
    assert_eq!(gateway.series.read("a", time(24)..).unwrap().count(), 6);
    assert_eq!(gateway.try_read("a", time(3)..time(4)).unwrap(), [reading(3, 3), reading(3, 50)]);
}

#[test]
fn a_query_runs_only_if_its_conditions_rule_the_evicted_hours_out() {
    let (gateway, lake) = evicted();
    gateway.add("a", 3, [50]);
    let count = |from: &str, min_items_for_vectors| {
        let statement = format!(
            "WITH since AS ('2026-12-02') SELECT RAW COUNT(*) FROM {}",
            from.replace("READINGS", "default._default.readings")
                .replace("DEVICES", "default._default.devices")
        );
        gateway.store.query_with(&Request { min_items_for_vectors, ..Request::new(statement) })
    };
    let millis =
        format!("READINGS b UNNEST b.readings r WHERE STR_TO_MILLIS(r.ts) >= {}", time(24).as_millisecond());
    let recent = [
        ("READINGS WHERE bucketStart >= '2026-12-02'", 12),
        ("READINGS WHERE bucketStart > '2026-12-01T23:00:00Z' AND serial = 'a'", 6),
        ("READINGS WHERE bucketStart < '2026-12-01T00:00:00Z'", 0),
        ("READINGS b UNNEST b.readings r WHERE since <= r.ts", 12),
        ("READINGS b UNNEST b.readings r WHERE r.ts BETWEEN '2026-12-02T01' AND '2026-12-02T02'", 2),
        ("READINGS b UNNEST b.readings r WHERE r.ts LIKE '2026-12-02T%'", 12),
        ("READINGS b UNNEST b.readings r WHERE SUBSTR(r.ts, 0, 10) = '2026-12-02'", 12),
        (&millis, 12),
        ("READINGS b WHERE ANY r IN b.readings SATISFIES r.ts >= since END", 12),
        ("READINGS WHERE META().id BETWEEN 'reading::a::2026120200' AND 'reading::a::2026120223'", 6),
        ("READINGS USE KEYS 'reading::a::2026120200'", 1),
        ("DEVICES d JOIN READINGS b ON b.serial = d.serial WHERE b.bucketStart >= since", 12),
        ("DEVICES d JOIN READINGS b ON META(b).id LIKE 'reading::' || d.serial || '::20261202%'", 12),
    ];
    let old = [
        "READINGS",
        "READINGS WHERE serial = 'a'",
        "READINGS WHERE bucketStart >= '2026-12-01T23:00:00Z'",
        "READINGS WHERE bucketStart >= since OR serial = 'a'",
        "READINGS WHERE NOT bucketStart >= since",
        "READINGS b UNNEST b.readings r WHERE r.ts > '2026-12-01T23:59:59.9Z'",
        "READINGS b UNNEST b.readings r WHERE r.ts < '2026-12-01T00:00:00Z'",
        "READINGS b UNNEST b.readings r WHERE r.ts LIKE '2026-12-0%'",
        "READINGS b LEFT JOIN DEVICES d ON b.bucketStart >= since",
        "READINGS b WHERE EVERY r IN b.readings SATISFIES r.ts >= since END",
        "READINGS WHERE META().id LIKE 'reading::a::%'",
        "READINGS WHERE META().id = 'reading::a::2026120103'",
        "READINGS USE KEYS 'reading::b::2026120103'",
        "DEVICES d JOIN READINGS b ON b.serial = d.serial",
        "DEVICES d WHERE EXISTS (SELECT 1 FROM READINGS b WHERE b.serial = d.serial)",
        "READINGS b JOIN READINGS c ON b.serial = c.serial WHERE b.bucketStart >= since",
    ];
    for has_index in [false, true] {
        if has_index {
            gateway
                .store
                .query("CREATE INDEX by_device ON default._default.readings(serial, bucketStart)")
                .unwrap();
            let ordered =
                "SELECT serial FROM default._default.readings WHERE serial > '' ORDER BY serial LIMIT 1";
            assert_names(gateway.store.query(ordered), &lake);
        }
        for vectors in [0, usize::MAX] {
            for (from, expected) in recent {
                assert_eq!(
                    count(from, vectors).map_err(|error| error.to_string()),
                    Ok(vec![Value::from(expected)]),
                    "{from}"
                );
            }
            for from in old {
                println!("{from}");
                assert_names(count(from, vectors), &lake);
            }
        }
    }
    assert_names(gateway.store.query("UPDATE default._default.readings SET seen = true"), &lake);
}

#[test]
fn a_reading_outside_its_hour_keeps_times_from_ruling_anything_out() {
    let (gateway, lake) = (Gateway::at(30), Lake::new());
    gateway.put("a", 0, &[reading(29, 1)]);
    gateway.evict(&lake, 24);
    let query = |condition| {
        gateway.store.query(&format!(
            "SELECT r.id FROM default._default.readings b UNNEST b.readings r WHERE {condition}"
        ))
    };
    assert_names(query("r.ts >= '2026-12-02'"), &lake);
    assert!(query("b.bucketStart >= '2026-12-02'").unwrap().is_empty());
}

#[test]
fn an_hour_stays_while_the_archive_cannot_stand_in_for_it() {
    let (gateway, lake, other) = (Gateway::at(3), Lake::new(), Lake::new());
    gateway.archive(&other);
    (0..3).for_each(|hour| gateway.add("a", hour, [hour as u32]));
    let kept = || Vec::from_iter(gateway.evict(&lake, 3).kept.iter().map(|kept| (kept.reason, kept.hours)));
    assert_eq!(kept(), [(Reason::OtherArchive, 3)]);
    Archive::open(&gateway.series, other.location()).unwrap().forget().unwrap();

    Forwarding::start(&gateway.readings(), "couchbase://upstream/fleet.north").unwrap();
    assert_eq!(kept(), [(Reason::Unforwarded, 3)]);
    gateway.readings().mutate_in(key("a", 0), &[MutateSpec::upsert("note", "1")]).unwrap();
    Forwarding::of(&gateway.readings()).unwrap().unwrap().skip_backlog().unwrap();
    gateway.add("b", 1, [9]);
    assert_eq!(kept(), [(Reason::MoreThanReadings, 1), (Reason::Unforwarded, 1)]);
    assert!(gateway.readings().get(key("a", 1)).is_ok());
    assert_names(gateway.readings().get(key("a", 2)), &lake);
}

#[test]
fn nothing_is_evicted_on_the_word_of_a_damaged_or_older_file() {
    let (gateway, lake) = (Gateway::at(1), Lake::new());
    gateway.add("a", 0, 0..40);
    gateway.archive(&lake);
    let (path, older) = (&lake.files()[0], fs::read(&lake.files()[0]).unwrap());
    gateway.add("a", 0, [40]);
    gateway.archive(&lake);

    let whole = fs::read(path).unwrap();
    let footer =
        whole.len() - 8 - u32::from_le_bytes(whole[whole.len() - 8..][..4].try_into().unwrap()) as usize;
    let mut damaged = whole;
    damaged[footer - 6] ^= 1;
    fs::write(path, damaged).unwrap();
    assert_names(
        gateway.run(&lake, &ArchiveOptions { evict_before: Some(time(1)), ..Default::default() }),
        &lake,
    );
    assert!(gateway.readings().get(key("a", 0)).is_ok());

    fs::write(path, older).unwrap();
    assert_eq!(gateway.evict(&lake, 1).evicted_hours, 1);
    assert_eq!(lake.ids(), Vec::from_iter(0..=40));
}

#[test]
fn an_archive_that_has_gone_is_missed_until_it_is_found_or_forgotten() {
    let (gateway, lake) = evicted();
    let moved = Lake::new();
    let found = || Archive::open(&gateway.series, moved.location())?.moved_from(&lake.location().to_string());
    assert_names(found(), &moved);
    fs::rename(lake.path(), moved.path()).unwrap();
    gateway.add("a", 3, [50]);
    assert_names(gateway.try_read("a", ..), &lake);
    assert_names(gateway.run(&lake, &ArchiveOptions::default()), &lake);
    assert_eq!(gateway.try_read("a", time(24)..).unwrap().len(), 6);

    found().unwrap();
    assert_eq!(gateway.read("a").len(), 31);
    assert_eq!(gateway.archive(&moved).readings, 1);

    Archive::open(&gateway.series, moved.location()).unwrap().forget().unwrap();
    assert_eq!(gateway.series.read("b", ..).unwrap().count(), 6);
}

#[test]
fn a_disk_limit_drops_only_the_hours_that_have_been_read_back() {
    let (gateway, lake) = (Gateway::at(0), Lake::new());
    gateway.store.set_max_disk(Some(1_000_000), false).unwrap();
    let mut all = Vec::new();
    // Returns the first hour for which there is no room.
    let mut fill = |hours: std::ops::Range<i64>| {
        hours.into_iter().find(|&hour| {
            let mut random = fastrand::Rng::with_seed(hour as u64);
            let noise = String::from_iter((0..20_000).map(|_| random.alphanumeric()));
            let json = format!(r#"{{"ts":"{}","id":{hour},"noise":"{noise}"}}"#, time(hour));
            if let Err(error) = gateway.series.append("a", &json) {
                assert!(error.is_disk_limit(), "{error}");
                return true;
            }
            all.push(json);
            gateway.pass(1);
            if hour == 5 {
                gateway.readings().mutate_in(key("a", 5), &[MutateSpec::upsert("note", "1")]).unwrap();
            }
            if hour % 4 == 3 {
                gateway.archive(&lake);
            }
            false
        })
    };
    let refused = fill(0..200).expect("the bucket with a note should have held back the later hours");
    let kept = gateway.archive(&lake).kept;
    assert_eq!((kept[0].reason, &kept[0].key), (Reason::MoreThanReadings, &key("a", 5)));
    assert!(gateway.readings().get(key("a", 4)).is_err() && gateway.readings().get(key("a", 5)).is_ok());

    gateway.store.set_max_disk(Some(1_200_000), false).unwrap();
    gateway.readings().mutate_in(key("a", 5), &[MutateSpec::remove("note")]).unwrap();
    assert!(gateway.archive(&lake).kept.is_empty());
    assert_eq!(fill(refused..120), None);
    assert_eq!(lake.ids(), Vec::from_iter(0..120));
    assert_names(gateway.readings().get(key("a", 5)), &lake);
    assert!(gateway.read("a") == all);
}
