//! The rules for whole items that stand-ins for Couchbase most often get wrong, one test each.

mod items_support;

use items_support::*;
use settee_storage::limits::{MAX_SYSTEM_XATTR_BYTES, MAX_VALUE_BYTES};
use settee_storage::*;

#[test]
fn wire_expiry_is_relative_up_to_30_days_then_a_unix_time_and_0_is_never() {
    let items = Fixture::new();
    for (wire, stored) in [(0, 0), (1, START + 1), (2_592_000, START + 2_592_000), (START + 9, START + 9)] {
        items.upsert_with("k", "1", expiring(Expiry::from_wire(wire))).unwrap();
        assert_eq!(items.expiry("k"), stored);
    }
    items.wait(8);
    assert!(items.exists("k").unwrap());
    items.wait(1);
    assert_fails!(items.get("k"), Error::NotFound);

    items.upsert_with("k", "1", expiring(Expiry::from_wire(2_592_001))).unwrap();
    assert_fails!(items.get("k"), Error::NotFound);
}

#[test]
fn max_ttl_is_default_and_cap_is_inherited_and_is_not_retroactive() {
    let items = Fixture::with("1");
    items.store.set_bucket("default", BucketSettings { max_ttl: 100 }).unwrap();
    assert_eq!(items.expiry("k"), 0);
    items.append("k", "0").unwrap();
    assert_eq!(items.expiry("k"), 0);

    for (max_ttl, by_default, for_200_seconds) in [
        (MaxTtl::Inherit, START + 100, START + 100),
        (MaxTtl::Seconds(300), START + 300, START + 200),
        (MaxTtl::Unlimited, 0, START + 200),
    ] {
        items.set(CollectionSettings { max_ttl, ..Default::default() }).unwrap();
        items.upsert("k", "{}").unwrap();
        assert_eq!(items.expiry("k"), by_default);
        items.touch("k", seconds(200)).unwrap();
        assert_eq!(items.expiry("k"), for_200_seconds);
        items.edit(MutateSpec::upsert("a", "1")).unwrap();
        assert_eq!(items.expiry("k"), by_default);
    }
}

#[test]
fn upsert_replace_and_mutate_in_reset_expiry_unless_it_is_preserved() {
    let items = Fixture::new();
    for (preserve_expiry, expected) in [(false, 0), (true, START + 60)] {
        let write = WriteOptions { preserve_expiry, ..Default::default() };
        let mutate = MutateOptions { preserve_expiry, ..Default::default() };
        let writes: [&dyn Fn() -> Result<Cas>; 3] = [
            &|| Ok(items.upsert_with("k", "{}", write)?.cas),
            &|| Ok(items.replace_with("k", "{}", write)?.cas),
            &|| Ok(items.mutate_in_with("k", &[MutateSpec::upsert("a", "1")], mutate)?.cas),
        ];
        for write in writes {
            items.upsert_with("k", "{}", expiring(seconds(60))).unwrap();
            write().unwrap();
            assert_eq!(items.expiry("k"), expected);
        }
    }
    items.upsert_with("new", "1", WriteOptions { preserve_expiry: true, ..expiring(seconds(5)) }).unwrap();
    assert_eq!(items.expiry("new"), START + 5);
}

#[test]
fn append_prepend_and_counters_keep_expiry_flags_and_xattrs() {
    let items = Fixture::new();
    items.upsert_with("k", "2", WriteOptions { flags: 7, ..expiring(seconds(60)) }).unwrap();
    items.add_xattrs();
    let counter = CounterOptions { initial: Some(0), expiry: seconds(5).into(), cas: None };
    items.append("k", "3").unwrap();
    items.prepend("k", "1").unwrap();
    items.increment_with("k", 10, counter).unwrap();
    items.decrement_with("k", 1, counter).unwrap();
    let item = items.get("k").unwrap();
    assert_eq!((&item.value[..], item.meta.expiry, item.meta.flags()), (&b"132"[..], START + 60, 7));
    assert_eq!(items.xattr_names(), ["user", "_system"]);

    items.increment_with("new", 1, counter).unwrap();
    assert_eq!(items.expiry("new"), START + 5);
}

#[test]
fn counters_are_unsigned_wrap_upwards_stop_at_0_and_start_without_the_delta() {
    let items = Fixture::new();
    assert_fails!(items.increment("k", 1), Error::NotFound);
    let create = CounterOptions { initial: Some(u64::MAX - 1), ..Default::default() };
    assert_eq!(items.increment_with("k", 50, create).unwrap().value, u64::MAX - 1);
    assert_eq!(items.text("k"), "18446744073709551614");
    assert_eq!(items.increment("k", 5).unwrap().value, 3);
    assert_eq!(items.decrement("k", 4).unwrap().value, 0);
    assert_eq!(items.get("k").unwrap().meta.datatype(), Datatype::Json);
    for value in ["", "-1", "1.0", "\"1\"", "18446744073709551616"] {
        items.upsert("k", value).unwrap();
        assert_fails!(items.increment("k", 1), Error::NotACounter);
    }
}

#[test]
fn append_to_a_missing_key_is_not_stored_and_the_datatype_is_worked_out_again() {
    let items = Fixture::new();
    assert_fails!(items.append("k", "x"), Error::NotStored);
    assert_fails!(items.prepend("k", "x"), Error::NotStored);
    items.upsert("k", "[1").unwrap();
    assert_eq!(items.get_meta("k").unwrap().datatype(), Datatype::Binary);
    items.append("k", "]").unwrap();
    assert_eq!(items.get_meta("k").unwrap().datatype(), Datatype::Json);
    assert_eq!(items.xattr("$document.datatype").unwrap(), r#"["json"]"#);
    assert_eq!(items.edit(MutateSpec::array_append("", "2")).unwrap(), "[1,2]");
    items.prepend("k", "x").unwrap();
    assert_eq!(items.get("k").unwrap().meta.datatype(), Datatype::Binary);
    assert_eq!(items.edit(MutateSpec::array_append("", "3")), Err(PathError::NotJson));
}

#[test]
fn a_lock_time_of_0_or_over_30_seconds_is_15_and_locking_issues_a_new_cas() {
    let items = Fixture::new();
    for (asked, lasts) in [(0, 15), (31, 15), (30, 30), (1, 1)] {
        let written = items.upsert("k", "1").unwrap();
        assert!(items.get_and_lock("k", seconds(asked)).unwrap().meta.cas > written.cas);
        items.wait(lasts - 1);
        assert_fails!(items.upsert("k", "2"), Error::Locked);
        items.wait(1);
        items.upsert("k", "2").unwrap();
    }
}

#[test]
fn a_locked_item_can_be_read_with_a_cas_of_all_ones() {
    let items = Fixture::with("[1]");
    items.get_and_lock("k", seconds(10)).unwrap();
    assert_eq!(items.text("k"), "[1]");
    assert_eq!(items.get("k").unwrap().meta.cas, Cas(u64::MAX));
    assert_eq!(items.get_meta("k").unwrap().cas, Cas::LOCKED);
    assert_eq!(items.lookup_in("k", &[LookupSpec::get("[0]")]).unwrap().cas, Cas::LOCKED);
}

#[test]
fn a_write_to_a_locked_item_without_the_locks_cas_is_locked_not_a_mismatch() {
    let items = Fixture::new();
    let before = items.upsert("k", "1").unwrap().cas;
    let lock = items.get_and_lock("k", seconds(10)).unwrap().meta.cas;
    for cas in [None, Some(before), Some(Cas::LOCKED)] {
        let write = WriteOptions { cas, ..Default::default() };
        assert_fails!(items.upsert_with("k", "2", write), Error::Locked);
        assert_fails!(items.replace_with("k", "2", write), Error::Locked);
        assert_fails!(items.remove_with("k", cas), Error::Locked);
        assert_fails!(items.evict_with("k", cas), Error::Locked);
        assert_fails!(items.append_with("k", "2", cas), Error::Locked);
        assert_fails!(
            items.increment_with("k", 1, CounterOptions { cas, ..Default::default() }),
            Error::Locked
        );
        let mutate = MutateOptions { cas, ..Default::default() };
        assert_fails!(items.mutate_in_with("k", &[set_xattr("a", "1")], mutate), Error::Locked);
    }
    assert_fails!(items.touch("k", seconds(5)), Error::Locked);
    assert_fails!(items.get_and_touch("k", seconds(5)), Error::Locked);
    assert_fails!(items.get_and_lock("k", seconds(5)), Error::Locked);
    // An insert could not succeed after the lock either, so it is not told to wait.
    assert_fails!(items.insert("k", "2"), Error::Exists);

    items.replace_with("k", "2", with_cas(lock)).unwrap();
    items.upsert("k", "3").unwrap();
}

#[test]
fn unlock_with_a_wrong_cas_is_locked_and_without_a_lock_is_not_locked() {
    let items = Fixture::new();
    let before = items.upsert("k", "1").unwrap().cas;
    assert_fails!(items.unlock("k", before), Error::NotLocked);
    assert_fails!(items.unlock("missing", before), Error::NotFound);
    let lock = items.get_and_lock("k", seconds(10)).unwrap().meta.cas;
    assert_fails!(items.unlock("k", before), Error::Locked);
    items.unlock("k", lock).unwrap();
    assert_fails!(items.unlock("k", lock), Error::NotLocked);
    assert_eq!(items.get("k").unwrap().meta.cas, before);
}

#[test]
fn a_cas_write_to_a_deleted_or_missing_key_is_not_found_and_insert_passes_over_a_tombstone() {
    let items = Fixture::with("1");
    let cas = items.remove("k").unwrap().cas;
    for key in ["k", "missing"] {
        assert_fails!(items.upsert_with(key, "2", with_cas(cas)), Error::NotFound);
        assert_fails!(items.replace_with(key, "2", with_cas(cas)), Error::NotFound);
        assert_fails!(items.remove_with(key, Some(cas)), Error::NotFound);
        let options = MutateOptions { cas: Some(cas), ..semantics(StoreSemantics::Upsert) };
        assert_fails!(items.mutate_in_with(key, &[MutateSpec::upsert("a", "1")], options), Error::NotFound);
    }
    items.insert("k", "2").unwrap();
    assert_eq!(items.get_meta("k").unwrap().rev, 3);
    assert_fails!(items.replace_with("k", "3", with_cas(cas)), Error::CasMismatch);
}

#[test]
fn get_meta_succeeds_on_a_tombstone_and_says_so() {
    let items = Fixture::with("1");
    assert_eq!(items.get_meta("k").unwrap().removal(), None);
    let removed = items.remove("k").unwrap();
    let meta = items.get_meta("k").unwrap();
    assert_eq!((meta.removal(), meta.cas, meta.seq), (Some(Removal::Delete), removed.cas, removed.seq));
    assert!(!items.exists("k").unwrap());
    assert_fails!(items.get_meta("missing"), Error::NotFound);
}

#[test]
fn upsert_and_replace_keep_all_xattrs() {
    let items = Fixture::with("{}");
    items.add_xattrs();
    items.upsert("k", "not JSON").unwrap();
    items.replace("k", "[]").unwrap();
    assert_eq!(items.xattr_names(), ["user", "_system"]);
}

#[test]
fn delete_drops_user_xattrs_and_keeps_system_ones() {
    let items = Fixture::with("{}");
    items.add_xattrs();
    items.remove("k").unwrap();
    assert_eq!(items.xattr("_system").unwrap(), "2");
    assert_eq!(items.xattr("user"), Err(PathError::NotFound));

    items.insert("k", "{}").unwrap();
    assert!(items.xattr_names().is_empty());
    let specs = [set_xattr("user", "1"), set_xattr("_last", "2"), MutateSpec::delete_document()];
    assert!(items.mutate_in("k", &specs).unwrap().deleted);
    assert_eq!(items.xattr_names(), ["_last"]);
}

#[test]
fn body_and_user_xattrs_share_20_mib_and_system_xattrs_have_1_mib() {
    let items = Fixture::with(vec![0; MAX_VALUE_BYTES - 4]);
    assert_fails!(items.mutate_in("k", &[set_xattr("u", "1234")]), Error::ValueTooLarge { .. });
    items.mutate_in("k", &[set_xattr("u", "123")]).unwrap();
    assert_fails!(items.append("k", "x"), Error::ValueTooLarge { .. });
    assert_fails!(items.upsert("k", vec![0; MAX_VALUE_BYTES - 3]), Error::ValueTooLarge { .. });

    items.mutate_in("k", &[set_xattr("_s", json_string(MAX_SYSTEM_XATTR_BYTES - 2))]).unwrap();
    assert_fails!(items.mutate_in("k", &[set_xattr("_t", "1")]), Error::SystemXattrsTooLarge { .. });
}

#[test]
fn keys_are_250_bytes_in_the_default_collection_and_246_in_others() {
    let items = Fixture::new();
    let default = items.store.ensure_collection("default._default._default").unwrap();
    for (collection, limit) in [(&default, 250), (&*items, 246)] {
        collection.upsert(vec![0xff; limit], "1").unwrap();
        assert_eq!(collection.get(vec![0xff; limit]).unwrap().value, "1");
        let error = collection.upsert(vec![0xff; limit + 1], "1").unwrap_err();
        assert!(matches!(error, Error::KeyLength { .. }) && error.to_string().contains(&limit.to_string()));
        assert_fails!(collection.upsert("", "1"), Error::KeyLength { length: 0, .. });
        assert_fails!(collection.get(""), Error::KeyLength { .. });
    }
}

#[test]
fn scope_and_collection_names_are_1_to_251_plain_characters_not_starting_with_underscore_or_percent() {
    let store = Store::temp().unwrap();
    for name in ["a", "-A_z%9", &"n".repeat(251)] {
        store.ensure_collection(&format!("default.{name}.{name}")).unwrap();
    }
    for name in ["", "_a", "%a", "a b", "é", &"n".repeat(252)] {
        assert_fails!(store.create_scope("default", name), Error::InvalidName { .. });
        assert_fails!(store.ensure_collection(&format!("default.a.{name}")), Error::InvalidName { .. });
    }
}
