//! The change feed, and how long tombstones wait for its followers.

use settee_storage::*;

use crate::items_support::{Fixture, assert_fails, expiring, seconds};
use crate::support::DAY;

/// The changes since `cursor`, which moves past them.
pub fn drain(items: &Collection, cursor: &mut Cursor) -> Vec<(String, Option<Removal>)> {
    let (mut changes, mut all) = (items.changes(cursor.clone()).unwrap(), Vec::new());
    while let Some(change) = changes.next_change().unwrap() {
        all.push((String::from_utf8(change.key.into()).unwrap(), change.meta.removal()));
    }
    *cursor = changes.cursor();
    all
}

#[test]
fn each_change_comes_once_and_says_why() {
    for is_compacted in [false, true] {
        let (items, mut cursor) = (Fixture::new(), Cursor::default());
        for key in ["deleted", "evicted", "kept", "written"] {
            items.upsert(key, "1").unwrap();
        }
        items.upsert_with("expired", "1", expiring(seconds(5))).unwrap();
        assert_eq!(drain(&items, &mut cursor).len(), 5);
        items.remove("deleted").unwrap();
        items.evict("evicted").unwrap();
        items.upsert("written", "2").unwrap();
        items.upsert("written", "3").unwrap();
        items.wait(5);
        if is_compacted {
            items.store.compact().unwrap();
        }
        let expected = [
            ("deleted", Some(Removal::Delete)),
            ("evicted", Some(Removal::Eviction)),
            ("expired", Some(Removal::Expiry)),
            ("written", None),
        ];
        assert_eq!(drain(&items, &mut cursor), expected.map(|(key, why)| (key.to_owned(), why)));
        items.wait(5);
        assert_eq!(drain(&items, &mut cursor), []);
    }
}

#[test]
fn an_expiry_that_was_put_off_is_not_reported() {
    let (items, mut cursor) = (Fixture::new(), Cursor::default());
    items.upsert_with("k", "1", expiring(seconds(5))).unwrap();
    items.store.flush().unwrap();
    items.touch("k", Expiry::Never).unwrap();
    items.store.flush().unwrap();
    assert_eq!(drain(&items, &mut cursor), [("k".into(), None)]);
    items.wait(10);
    assert_eq!(drain(&items, &mut cursor), []);
}

#[test]
fn an_expiry_is_reported_after_the_clock_has_been_set_back() {
    let (items, mut cursor) = (Fixture::new(), Cursor::default());
    let before = std::time::Duration::from_nanos(items.clock.now());
    items.upsert_with("old", "1", expiring(seconds(100))).unwrap();
    items.wait(DAY);
    assert_eq!(drain(&items, &mut cursor), [("old".into(), Some(Removal::Expiry))]);
    items.clock.set(before);
    items.upsert_with("k", "1", expiring(seconds(5))).unwrap();
    assert!(!items.exists("old").unwrap());
    assert_eq!(drain(&items, &mut cursor), [("k".into(), None)]);
    items.wait(5);
    assert_eq!(drain(&items, &mut cursor), [("k".into(), Some(Removal::Expiry))]);
}

#[test]
fn a_tombstone_stays_three_days_and_until_every_follower_has_passed_it() {
    let items = Fixture::with("1");
    items.remove("k").unwrap();
    items.wait(3 * DAY - 1);
    items.store.compact().unwrap();
    assert!(items.get_meta("k").is_ok());

    for name in ["quick", "slow"] {
        items.follower(name).unwrap().save(&Cursor::default()).unwrap();
    }
    let items = items.reopen();
    items.wait(30 * DAY);
    items.store.compact().unwrap();
    let quick = items.follower("quick").unwrap();
    let mut cursor = quick.checkpoint().unwrap().unwrap();
    assert_eq!(drain(&items, &mut cursor), [("k".into(), Some(Removal::Delete))]);
    quick.save(&cursor).unwrap();
    items.store.compact().unwrap();
    assert!(items.get_meta("k").is_ok());

    items.follower("slow").unwrap().remove().unwrap();
    items.store.compact().unwrap();
    assert_fails!(items.get_meta("k"), Error::NotFound);
}
