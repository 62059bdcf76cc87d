//! Whole items, and the rules about them that are easy to get wrong, as they look on the wire.

use settee::{BucketSettings, CollectionSettings, MaxTtl};

use crate::support::*;

const PRESERVE_EXPIRY: [u8; 1] = [0x50];

fn counter(opcode: u8, key: &str, delta: u64, initial: u64, expiry: u32) -> Request {
    item(opcode, key)
        .extras(&[&delta.to_be_bytes()[..], &initial.to_be_bytes(), &expiry.to_be_bytes()].concat())
}

#[test]
fn values_and_flags_come_back_as_stored() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    for (value, datatype) in [(&br#"{ "b":1.50, "a":1e3 }"#[..], 1), (b"\xff\0", 0), (b"", 0)] {
        let stored = client.ok(set("k", value).words(&[0x0200_0001, 0]));
        for read in [get("k"), item(0x83, "k")] {
            let found = client.ok(read);
            assert_eq!((&found.value[..], found.datatype, found.cas), (value, datatype, stored.cas));
            assert_eq!(found.extras, [2, 0, 0, 1]);
        }
    }
}

#[test]
fn a_mutation_token_agrees_with_the_document_and_with_observe() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    let (first, second) = (client.ok(set("k", "1")).extras, client.ok(set("k", "2")).extras);
    assert!(first[..8] == second[..8] && first[8..] < second[8..]);
    let found = client.ok(lookup("k", &[(0xc5, 4, "$document.vbucket_uuid"), (0xc5, 4, "$document.seqno")]));
    let hex = |bytes| format!("\"{:#018x}\"", number(bytes));
    assert_eq!(found.paths(), [(0, &*hex(&second[..8])), (0, &*hex(&second[8..]))]);
    assert_eq!(
        client.ok(command(0x91, "", &first[..8])).value,
        [&[0; 3], &second[..], &second[8..]].concat()
    );
    client.expect(0x01, command(0x91, "", [9; 8]));
}

#[test]
fn a_pipeline_runs_in_order_and_each_request_fails_alone() {
    let fixture = Fixture::new();
    let replies = fixture.client().pipeline([
        set("k", "1"),
        store(0x02, "k", "2"),
        item(0x01, "no extras"),
        item(0x0e, "k").value("0"),
        get("k"),
        get("k").collection(&[0x63]),
        command(0x0a, "", ""),
        item(0x04, "k"),
        get("k"),
    ]);
    assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.status)), [0, 2, 4, 0, 0, 0x88, 0, 0, 1]);
    assert_eq!(replies[4].text(), "10");
}

#[test]
fn an_expiry_is_relative_up_to_thirty_days() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    for (sent, expiry) in [(0, None), (2_592_000, Some(2_592_000)), (START + 5, Some(5))] {
        client.ok(set("k", "1").words(&[0, sent]));
        assert_eq!(client.expiry("k"), expiry);
    }
    assert_eq!(client.ok(item(0x1d, "k").words(&[7])).text(), "1");
    fixture.advance(6);
    client.ok(item(0x1c, "k").words(&[2]));
    fixture.advance(2);
    client.expect(0x01, get("k"));
    client.ok(set("k", "1").words(&[0, 2_592_001]));
    client.expect(0x01, get("k"));
}

#[test]
fn max_ttl_is_default_and_cap() {
    let fixture = Fixture::new();
    let (mut client, store) = (fixture.client(), fixture.server.store());
    client.ok(set("old", "1"));
    store.set_bucket("default", BucketSettings { max_ttl: 100 }).unwrap();
    for (sent, expiry) in [(0, 100), (500, 100), (50, 50)] {
        client.ok(set("k", "1").words(&[0, sent]));
        assert_eq!(client.expiry("k"), Some(expiry));
    }
    assert_eq!(client.expiry("old"), None);
    let unlimited = CollectionSettings { max_ttl: MaxTtl::Unlimited, ..Default::default() };
    store.collection("default._default._default").unwrap().set(unlimited).unwrap();
    client.ok(set("k", "1"));
    assert_eq!(client.expiry("k"), None);
}

#[test]
fn writes_reset_the_expiry_unless_it_is_preserved() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    for write in [set("k", "{}"), store(0x03, "k", "{}"), mutate("k", &[(0xc8, 0, "a", "1")])] {
        client.ok(set("k", "{}").words(&[0, 60]));
        client.ok(write.clone().framing(&PRESERVE_EXPIRY));
        assert_eq!(client.expiry("k"), Some(60));
        client.ok(write);
        assert_eq!(client.expiry("k"), None);
    }
}

#[test]
fn appends_and_counters_keep_expiry_flags_and_xattrs() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    client.expect(0x05, item(0x0e, "k").value("1"));
    client
        .ok(mutate("k", &[(0xc8, 4, "x", "true"), (0x01, 0, "", "2")]).extras(&[0, 0, 0, 60, 0, 0, 0, 7, 1]));
    client.ok(item(0x0e, "k").value("3"));
    client.ok(item(0x0f, "k").value("1"));
    client.ok(counter(0x05, "k", 1, 0, 5));
    let found = client.ok(get("k"));
    assert_eq!((found.text(), number(&found.extras), found.datatype), ("124", 7, 1));
    assert_eq!(client.expiry("k"), Some(60));
    assert_eq!(client.ok(lookup("k", &[(0xc5, 4, "x")])).paths(), [(0, "true")]);
    client.ok(item(0x0e, "k").value("x"));
    assert_eq!(client.ok(get("k")).datatype, 0);
    client.expect(0x06, counter(0x05, "k", 1, 0, 0));
}

#[test]
fn counters_are_unsigned() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    client.expect(0x01, counter(0x05, "n", 1, 0, u32::MAX));
    for (opcode, delta, value) in [(0x05, 9, u64::MAX), (0x05, 3, 2), (0x06, 5, 0)] {
        assert_eq!(client.ok(counter(opcode, "n", delta, u64::MAX, 30)).value, value.to_be_bytes());
        assert_eq!(client.ok(get("n")).text(), value.to_string());
    }
    assert_eq!(client.expiry("n"), Some(30));
}

#[test]
fn a_lock_hides_the_cas_and_bars_writes() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    let stored = client.ok(set("k", "1")).cas;
    client.expect(0x0e, item(0x95, "k").cas(stored));
    let lock = client.ok(item(0x94, "k").words(&[5])).cas;
    assert_ne!(lock, stored);
    assert_eq!([client.ok(get("k")).cas, client.ok(item(0xa0, "k")).cas], [u64::MAX; 2]);
    for barred in [
        set("k", "2"),
        set("k", "2").cas(stored),
        item(0x04, "k"),
        item(0x1c, "k").words(&[1]),
        item(0x95, "k").cas(stored),
    ] {
        client.expect(0x09, barred);
    }
    client.ok(item(0x95, "k").cas(lock));
    for seconds in [0, 31] {
        client.ok(item(0x94, "k").words(&[seconds]));
        fixture.advance(14);
        client.expect(0x09, set("k", "2"));
        fixture.advance(1);
    }
    let lock = client.ok(item(0x94, "k")).cas;
    client.ok(set("k", "2").cas(lock));
    client.expect(0x02, set("k", "3").cas(lock));
}

#[test]
fn a_tombstone_shows_only_in_metadata() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    client.expect(0x01, set("k", "1").cas(1));
    client.expect(0x01, item(0xa0, "k"));
    client.ok(set("k", "1"));
    let removed = client.ok(item(0x04, "k")).cas;
    client.expect(0x01, set("k", "1").cas(removed));
    let meta = client.ok(item(0xa0, "k").extras(&[2]));
    assert_eq!((meta.extras.len(), number(&meta.extras[..4]), number(&meta.extras[12..20])), (21, 1, 2));
    client.ok(store(0x02, "k", "1"));
}

#[test]
fn keys_are_shorter_outside_the_default_collection() {
    let fixture = Fixture::prepared(|store| drop(store.ensure_collection("default.s.c").unwrap()));
    let mut client = fixture.client();
    let id = client.ok(command(0xbb, "", "s.c")).extras[11];
    for (id, longest) in [(0, 250), (id, 246)] {
        client.ok(set(&"k".repeat(longest), "1").collection(&[id]));
        client.expect(0x04, set(&"k".repeat(longest + 1), "1").collection(&[id]));
        client.expect(0x04, get("").collection(&[id]));
    }
    for id in [&[0x80, 0][..], &[0xff; 6], &[0xff, 0xff, 0xff, 0xff, 0x7f]] {
        client.expect(0x04, get("k").collection(id));
    }
}
