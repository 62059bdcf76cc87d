//! What becomes of archived readings when the store's change.

use std::time::Duration;

use crate::support::{Gateway, Lake, key, reading};

/// Two devices with two hours each, archived.
fn archived() -> (Gateway, Lake) {
    let (gateway, lake) = (Gateway::at(5), Lake::new());
    for (device, hour, ids) in [("a", 0, [1, 2]), ("a", 1, [3, 4]), ("b", 0, [5, 6]), ("b", 1, [7, 8])] {
        gateway.add(device, hour, ids);
    }
    gateway.archive(&lake);
    (gateway, lake)
}

#[test]
fn corrections_and_deletes_reach_the_archive() {
    let (gateway, lake) = archived();
    gateway.put("a", 0, &[reading(0, 61)]);
    gateway.readings().remove(key("b", 0)).unwrap();
    assert_eq!(gateway.archive(&lake).readings, -3);
    assert_eq!(lake.ids(), [3, 4, 7, 8, 61]);
}

#[test]
fn deleting_whole_hours_makes_room_and_the_archive_keeps_them() {
    let (gateway, lake) = archived();
    gateway.store.query("DELETE FROM default._default.readings WHERE bucketStart < '2026-12-01T01'").unwrap();
    gateway.archive(&lake);
    gateway.add("a", 0, [1, 9]);
    gateway.archive(&lake);
    assert_eq!(lake.ids(), Vec::from_iter(1..=9));
}

#[test]
fn a_bucket_that_expired_and_came_back_only_adds() {
    for runs_before_expiry in 0..2 {
        let (gateway, lake) = archived();
        gateway.readings().expire(Duration::from_secs(60)).unwrap();
        (0..runs_before_expiry).for_each(|_| _ = gateway.archive(&lake));
        gateway.pass(1);
        gateway.add("a", 0, [1, 9]);
        gateway.add("b", 0, [5]);
        gateway.archive(&lake);
        assert_eq!(lake.ids(), Vec::from_iter(1..=9));
    }
}

#[test]
fn a_collection_that_is_dropped_and_filled_again_is_not_repeated() {
    let (mut gateway, lake) = archived();
    gateway.store.drop_collection("default._default.readings").unwrap();
    gateway.series = settee::Series::open(&gateway.store, crate::support::SCOPE).unwrap();
    gateway.add("a", 0, [2, 9]);
    gateway.archive(&lake);
    assert_eq!(lake.ids(), Vec::from_iter(1..=9));
}

#[test]
fn two_copies_of_a_store_do_not_overwrite_each_other() {
    let (gateway, lake) = archived();
    let copy = gateway.copy();
    for round in 0..3 {
        for (gateway, id) in [(&gateway, 10 + round), (&copy, 20 + round)] {
            gateway.add("a", 0, [id]);
            gateway.add("a", 5 + i64::from(round), [id + 100]);
            gateway.pass(1);
            gateway.archive(&lake);
        }
    }
    let added = [10, 11, 12, 20, 21, 22, 110, 111, 112, 120, 121, 122];
    assert_eq!(lake.ids(), Vec::from_iter((1..=8).chain(added)));
}
