//! What the model leaves out of bulk expiry: maxTTL, locks, crashes and compactions under way.

use settee_storage::*;

use crate::items_support::{Fixture, START, assert_fails, expiring, seconds, with_cas};
use crate::support::{ITEMS, copy_of};

#[test]
fn the_max_ttl_caps_it() {
    let items = Fixture::with("1");
    items.set(CollectionSettings { max_ttl: MaxTtl::Seconds(60), ..Default::default() }).unwrap();
    for (asked, given) in [(0, 60), (10, 10), (100, 60)] {
        items.expire(seconds(asked)).unwrap();
        assert_eq!(items.expiry("k"), START + given);
    }
}

#[test]
fn it_ends_a_lock() {
    let items = Fixture::with("1");
    let lock = items.get_and_lock("k", seconds(10)).unwrap().meta.cas;
    let made = items.expire(seconds(5)).unwrap();
    assert_fails!(items.replace_with("k", "2", with_cas(lock)), Error::CasMismatch);
    items.replace_with("k", "2", with_cas(made.cas)).unwrap();
}

#[test]
fn it_survives_a_crash() {
    let items = Fixture::with("1");
    items.store.flush().unwrap();
    let made = items.expire(seconds(5)).unwrap();
    let crashed = copy_of(items.store.dir());
    let store =
        Store::open_with(crashed.path(), Options { clock: items.clock.clone(), ..Options::default() });
    let meta = store.unwrap().collection(ITEMS).unwrap().get_meta("k").unwrap();
    assert_eq!((meta.cas, meta.rev, meta.expiry), (made.cas, 2, START + 5));
}

#[test]
fn a_compaction_under_way_never_erases_what_it_saved() {
    let items = Fixture::new();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..40 {
                let key = format!("{round:02}");
                items.upsert_with(&key, "1", expiring(seconds(1))).unwrap();
                items.store.flush().unwrap();
                items.expire(Expiry::Never).unwrap();
                items.wait(1);
            }
        });
        while !writer.is_finished() {
            items.store.compact().unwrap();
        }
    });
    assert_eq!(items.scan(KeyRange::all()).unwrap().map(Result::unwrap).count(), 40);
}
