//! Wall clocks that are wrong: at 1970, set back, or far ahead.

use std::sync::Arc;

use settee_storage::*;

use crate::feed::drain;
use crate::items_support::{Fixture, START, assert_fails, expiring, seconds};
use crate::support::{DAY, ITEMS, copy_of};

const YEARS_AHEAD: u32 = START + 3650 * DAY;

#[test]
fn time_runs_on_while_the_clock_says_1970() {
    let items = Fixture::new();
    let first = items.upsert("k", "1").unwrap().cas;
    items.clock.set(seconds(0));
    let items = items.reopen();
    assert!(items.upsert_with("short", "1", expiring(seconds(5))).unwrap().cas > first);
    items.upsert_with("long", "1", expiring(seconds(100))).unwrap();
    items.wait(4);
    assert!(items.exists("short").unwrap());
    items.wait(1);
    assert!(!items.exists("short").unwrap());
    items.clock.set(seconds(START + 50));
    assert_eq!((items.text("long").as_str(), items.expiry("long")), ("1", START + 100));
}

#[test]
fn what_was_seen_to_expire_stays_expired_after_a_crash() {
    let looks: [fn(&Collection) -> bool; 4] = [
        |items| items.get("k").is_ok(),
        |items| items.exists("k").unwrap(),
        |items| items.keys(KeyRange::all()).unwrap().count() > 0,
        |items| items.scan(KeyRange::all()).unwrap().count() > 0,
    ];
    for is_there in looks {
        let items = Fixture::new();
        items.upsert_with("k", "1", expiring(seconds(5))).unwrap();
        items.store.flush().unwrap();
        items.wait(5);
        assert!(!is_there(&items));
        let crashed = copy_of(items.store.dir());
        let options = Options { clock: Arc::new(ManualClock::default()), ..Options::default() };
        assert!(!is_there(&Store::open_with(crashed.path(), options).unwrap().collection(ITEMS).unwrap()));
    }
}

/// A store whose clock has just leapt past the expiry of `k`.
fn after_a_leap() -> Fixture {
    let items = Fixture::new();
    items.upsert_with("k", vec![7; 100_000], expiring(seconds(10 * DAY))).unwrap();
    items.clock.set(seconds(YEARS_AHEAD));
    assert_fails!(items.get("k"), Error::NotFound);
    items
}

#[test]
fn a_leap_that_returns_has_cost_nothing() {
    let (items, mut cursor) = (after_a_leap(), Cursor::default());
    // Enough seals for a compaction.
    for round in 0..8 {
        items.upsert("deleted", vec![round; 100_000]).unwrap();
        items.store.flush().unwrap();
    }
    items.remove("deleted").unwrap();
    items.wait(DAY - 1);
    assert_eq!(drain(&items, &mut cursor), [("deleted".into(), Some(Removal::Delete)), ("k".into(), None)]);
    let items = items.reopen();
    items.clock.set(seconds(START + DAY));

    assert_eq!(items.get("k").unwrap().value.len(), 100_000);
    assert_eq!(items.upsert("new", "1").unwrap().cas.0 / 1_000_000_000, u64::from(START + DAY));
    items.wait(9 * DAY);
    assert_eq!(drain(&items, &mut cursor), [("k".into(), Some(Removal::Expiry)), ("new".into(), None)]);
    items.store.compact().unwrap();
    assert_fails!(items.get_meta("deleted"), Error::NotFound);
}

#[test]
fn a_leap_is_trusted_after_a_day_of_running_in_all() {
    let mut items = after_a_leap();
    for _ in 0..2 {
        items.wait(DAY / 2);
        items = items.reopen();
    }
    items.clock.set(seconds(START + DAY));
    assert_fails!(items.get("k"), Error::NotFound);
    assert_eq!(items.store.now() / 1_000_000_000, u64::from(YEARS_AHEAD + DAY));
}

#[test]
fn compact_trusts_a_leap_but_keeps_the_tombstones_made_under_it() {
    let items = after_a_leap();
    items.upsert("deleted", "1").unwrap();
    items.remove("deleted").unwrap();
    items.store.compact().unwrap();
    assert_fails!(items.get_meta("k"), Error::NotFound);
    assert!(items.get_meta("deleted").is_ok());
    items.wait(3 * DAY);
    items.store.compact().unwrap();
    assert_fails!(items.get_meta("deleted"), Error::NotFound);
}
