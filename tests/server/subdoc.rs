//! Sub-document requests and xattrs, as they look on the wire.

use crate::support::*;

const GET: u8 = 0xc5;
const INSERT: u8 = 0xc7;
const UPSERT: u8 = 0xc8;
const APPEND: u8 = 0xcb;
const ARRAY_INSERT: u8 = 0xcd;
const ADD_UNIQUE: u8 = 0xce;
const COUNTER: u8 = 0xcf;
const XATTR: u8 = 0x04;
const MACRO: u8 = 0x14;
const BINARY: u8 = 0x24;
const ACCESS_DELETED: [u8; 1] = [0x04];

fn with(document: &str) -> (Client, Fixture) {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    client.ok(set("k", document));
    (client, fixture)
}

#[test]
fn a_lookup_answers_each_path_and_a_mutation_only_its_first_failure() {
    let (mut client, _server) = with(r#"{"a": 1.50 ,"\u0062":[1,2]}"#);
    let specs =
        [(GET, 0, "a"), (GET, 0, "b"), (0xd2, 0, r"\u0062"), (0xc6, 0, "a"), (GET, 0, "a["), (GET, 0, "a.b")];
    let found = client.expect(0xcc, lookup("k", &specs));
    assert_eq!(found.paths(), [(0, "1.50"), (0xc0, ""), (0, "2"), (0, ""), (0xc2, ""), (0xc1, "")]);
    let failed =
        client.expect(0xcc, mutate("k", &[(UPSERT, 0, "c", "1"), (INSERT, 0, "a", "1"), (0xc9, 0, "z", "")]));
    assert_eq!(failed.value, [1, 0, 0xc9]);
    let made = client.ok(mutate("k", &[(INSERT, 0, "c", "1"), (COUNTER, 0, "n", "-12")]));
    assert_eq!(made.value, b"\x01\0\0\0\0\0\x03-12");
    assert_eq!(client.ok(get("k")).text(), r#"{"a": 1.50 ,"\u0062":[1,2],"c":1,"n":-12}"#);
}

#[test]
fn counters_and_arrays_fail_with_their_own_statuses() {
    let (mut client, _server) =
        with(r#"{"max":9223372036854775807,"big":9223372036854775808,"f":1.5,"a":[1],"o":[{}]}"#);
    for (spec, status) in [
        ((COUNTER, 0, "max", "1"), 0xc5),
        ((COUNTER, 0, "max", "0"), 0xc8),
        ((COUNTER, 0, "max", "1.5"), 0xc8),
        ((COUNTER, 0, "big", "1"), 0xc7),
        ((COUNTER, 0, "f", "1"), 0xc1),
        ((ADD_UNIQUE, 0, "a", "1"), 0xc9),
        ((ADD_UNIQUE, 0, "a", "[]"), 0xc5),
        ((ADD_UNIQUE, 0, "o", "1"), 0xc1),
        ((ARRAY_INSERT, 0, "a[-1]", "1"), 0xc2),
        ((ARRAY_INSERT, 0, "a[2]", "1"), 0xc0),
        ((UPSERT, 1, "new[0].x", "1"), 0xc0),
    ] {
        assert_eq!(client.expect(0xcc, mutate("k", &[spec])).value, [0, 0, status], "{spec:?}");
    }
    client.ok(mutate(
        "k",
        &[(ADD_UNIQUE, 0, "a", "1.0"), (ARRAY_INSERT, 0, "a.[2]", "2"), (APPEND, 0, "a", "3,4")],
    ));
    assert_eq!(client.ok(lookup("k", &[(GET, 0, "a")])).paths(), [(0, "[1,1.0,2,3,4]")]);
}

#[test]
fn a_call_that_breaks_a_rule_is_refused_whole() {
    let (mut client, _server) = with("{}");
    let (long, deep) = ("p".repeat(1025), ["p"; 33].join("."));
    client.expect(0xcc, lookup("k", &[(GET, 0, "a"); 16]));
    assert_eq!(client.call(lookup("k", &[(GET, 0, &deep)])).paths(), [(0xc3, "")]);
    for (status, request) in [
        (0xcb, lookup("k", &[(GET, 0, "a"); 17])),
        (0xcb, lookup("k", &[])),
        (0xcb, lookup("k", &[(UPSERT, 0, "a")])),
        (0x04, lookup("k", &[(GET, 0, &long)])),
        (0x04, item(0xd0, "k").value([GET, 0, 0, 9, b'a'])),
        (0xd4, lookup("k", &[(GET, 0, "a"), (GET, XATTR, "x")])),
        (0x87, mutate("k", &[(UPSERT, XATTR, "sixteen_bytes_xx", "1")])),
        (0xd2, mutate("k", &[(UPSERT, XATTR, "$document", "1")])),
        (0xce, mutate("k", &[(UPSERT, 0x10, "a", r#""${Mutation.CAS}""#)])),
        (0xce, mutate("k", &[(UPSERT, 0x20, "a", "1")])),
        (0x04, mutate("k", &[(ADD_UNIQUE, MACRO, "x", r#""${Mutation.CAS}""#)])),
        (0xd0, mutate("k", &[(UPSERT, MACRO, "x", r#""${nothing}""#)])),
        (0x04, mutate("k", &[(UPSERT, 0, "a", "1")]).extras(&[3])),
        (0x04, mutate("k", &[(UPSERT, 0, "a", "1")]).extras(&[2]).cas(1)),
        (0x02, mutate("k", &[(UPSERT, 0, "a", "1")]).extras(&[2])),
        (0xd6, mutate("k", &[(UPSERT, XATTR, "x", "1")]).extras(&[0x14])),
    ] {
        client.expect(status, request);
    }
}

#[test]
fn a_new_document_takes_its_kind_from_the_first_path() {
    let (mut client, _server) = with("{}");
    for (key, spec, flags, text) in
        [("o", (UPSERT, 0, "a.b", "1"), 1, r#"{"a":{"b":1}}"#), ("a", (APPEND, 0, "", "1"), 2, "[1]")]
    {
        client.expect(0x01, mutate(key, &[spec]));
        client.ok(mutate(key, &[spec]).extras(&[flags]));
        assert_eq!(client.ok(get(key)).text(), text);
    }
}

#[test]
fn xattrs_outlive_a_set_and_system_ones_a_delete() {
    let (mut client, _server) = with("{}");
    client.ok(mutate("k", &[(UPSERT, XATTR, "user", "1"), (UPSERT, XATTR, "_system", "2")]));
    client.ok(set("k", "[]"));
    let names = lookup("k", &[(GET, XATTR, "$XTOC")]);
    assert_eq!(client.ok(names.clone()).paths(), [(0, r#"["user","_system"]"#)]);
    client.ok(item(0x04, "k"));
    client.expect(0x01, names.clone());
    assert_eq!(client.expect(0xcd, names.extras(&ACCESS_DELETED)).paths(), [(0, r#"["_system"]"#)]);
    client.expect(0xd3, lookup("k", &[(GET, XATTR, "user")]).extras(&ACCESS_DELETED));
}

#[test]
fn user_xattrs_share_the_size_limit_and_system_ones_do_not() {
    let (mut client, _server) = with(&"x".repeat(20 * MIB - 2));
    client.ok(mutate("k", &[(UPSERT, XATTR, "u", "1"), (UPSERT, XATTR, "_s", "12345")]));
    client.expect(0x03, mutate("k", &[(UPSERT, XATTR, "u", "12")]));
    client.expect(0x03, mutate("k", &[(UPSERT, XATTR, "_s", &"1".repeat(MIB))]));
}

#[test]
fn only_the_cas_macro_is_byte_swapped() {
    let (mut client, _server) = with("123456789");
    let macros =
        [(UPSERT, MACRO, "c", r#""${Mutation.CAS}""#), (UPSERT, MACRO, "s", r#""${Mutation.seqno}""#)];
    let made = client.ok(mutate("k", &macros).words(&[60]));
    let found =
        client.ok(lookup("k", &["c", "s", "$document", "$vbucket.HLC.now"].map(|path| (GET, XATTR, path))));
    let [cas, seq, document, now] =
        [0, 1, 2, 3].map(|index| serde_json::from_str::<serde_json::Value>(found.paths()[index].1).unwrap());
    assert_eq!(cas, format!("{:#018x}", made.cas.swap_bytes()));
    assert_eq!(seq, format!("{:#018x}", number(&made.extras[8..])));
    assert_eq!(document["CAS"], format!("{:#018x}", made.cas));
    assert_eq!((&document["exptime"], &document["value_bytes"]), (&(START + 60).into(), &9.into()));
    assert_eq!([&document["revid"], &document["value_crc32c"]], ["2", "0xe3069283"]);
    assert_eq!([&document["last_modified"], &now], [&START.to_string(); 2]);
}

#[test]
fn a_transaction_stages_bytes_on_a_tombstone_and_revives_it() {
    let (mut client, _server) = with("{}");
    let staged =
        client.expect(0xcd, mutate("new", &[(UPSERT, BINARY, "txn.bin", "a\0\"")]).extras(&[0x0e])).cas;
    client.expect(0x01, get("new"));
    let specs = [(GET, BINARY, "txn.bin"), (GET, XATTR, "txn.bin"), (GET, BINARY, "txn")];
    let found = client.expect(0xd3, lookup("new", &specs).extras(&ACCESS_DELETED));
    assert_eq!(found.paths(), [(0, "a\0\""), (0, "\"cb-content-base64-encoded:YQAi\""), (0xd8, "")]);
    let commit = mutate("new", &[(0xd3, BINARY, "txn.bin", ""), (0xc9, XATTR, "txn", "")]).cas(staged);
    client.expect(0xd7, commit.clone().extras(&ACCESS_DELETED));
    client.ok(commit.extras(&[0x14]));
    assert_eq!(client.ok(get("new")).text(), "a\0\"");
    client.ok(mutate("new", &[(0x04, 0, "", "")]));
    client.expect(0x01, get("new"));
}

#[test]
fn a_request_may_have_one_path_in_its_extras() {
    let (mut client, _server) = with("{}");
    assert_eq!(client.ok(item(COUNTER, "k").extras(&[0, 1, 0, 0, 0, 0, 9]).value("n5")).text(), "5");
    assert_eq!(client.expiry("k"), Some(9));
    assert_eq!(client.ok(item(GET, "k").extras(&[0, 1, 0]).value("n")).text(), "5");
    client.expect(0xc0, item(GET, "k").extras(&[0, 1, 0]).value("m"));
    client.expect(0xc9, item(INSERT, "k").extras(&[0, 1, 0]).value("n1"));
}
