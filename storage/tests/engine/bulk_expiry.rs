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

#[test]
fn clearing_leaves_no_item_and_no_xattr() {
    for (seal_first, compact_after) in [(false, false), (true, false), (false, true), (true, true)] {
        let items = Fixture::with("{}");
        items.add_xattrs();
        items.upsert("gone", "{}").unwrap();
        items.mutate_in("gone", &[MutateSpec::upsert("_sync", "1").xattr()]).unwrap();
        items.remove("gone").unwrap();
        if seal_first {
            items.store.flush().unwrap();
        }
        items.clear().unwrap();
        items.upsert("later", "1").unwrap();
        if compact_after {
            items.store.compact().unwrap();
        }
        assert_eq!(items.keys(KeyRange::all()).unwrap().count(), 1);
        for key in ["k", "gone"] {
            assert!(items.get_meta(key).ok().is_none_or(|meta| meta.xattrs().is_empty()));
            items.insert(key, "{}").unwrap();
            assert!(items.get(key).unwrap().meta.xattrs().is_empty());
        }
        items.store.compact().unwrap();
        assert!(items.store.check().unwrap().damage.is_empty());
    }
}
