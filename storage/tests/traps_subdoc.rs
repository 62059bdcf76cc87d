//! The sub-document rules that stand-ins for Couchbase most often get wrong, one test each.

mod items_support;

use items_support::*;
use serde_json::{Value, json};
use settee_storage::*;

#[test]
fn an_xattr_name_has_15_bytes_ends_at_a_dot_or_bracket_and_is_read_only_with_a_dollar() {
    let items = Fixture::with("{}");
    let specs = [
        set_xattr("fifteen_letters.a", "1"),
        set_xattr("a`b.c`d`", "2"),
        set_xattr("list]", "[3]"),
        MutateSpec::replace("list][0]", "4").xattr(),
    ];
    items.mutate_in("k", &specs).unwrap();
    assert_eq!(items.xattr_names(), ["fifteen_letters", "a`b", "list]"]);
    assert_eq!(items.xattr("a`b").unwrap(), r#"{"cd":2}"#);
    assert_eq!(items.xattr("list][0]").unwrap(), "4");
    for name in ["sixteen__letters", "`a.b`", "", ".a", "_", "$", "#a", "\ta"] {
        assert_fails!(items.mutate_in("k", &[set_xattr(name, "1")]), Error::InvalidXattrName { .. });
    }
    assert_fails!(items.mutate_in("k", &[set_xattr("$document.flags", "1")]), Error::ReadOnlyXattr(_));
    assert_eq!(items.xattr("$other"), Err(PathError::UnknownVirtualXattr));
}

#[test]
fn xattr_specs_come_before_body_specs_and_macros_need_the_xattr_flag() {
    let items = Fixture::with("{}");
    assert_fails!(
        items.mutate_in("k", &[MutateSpec::upsert("a", "1"), set_xattr("b", "1")]),
        Error::XattrOrder
    );
    assert_fails!(
        items.lookup_in("k", &[LookupSpec::body(), LookupSpec::get("b").xattr()]),
        Error::XattrOrder
    );
    let in_body = MutateSpec::upsert("a", r#""${Mutation.CAS}""#).expand_macros();
    assert_fails!(items.mutate_in("k", &[in_body]), Error::MacroOutsideXattr);
}

#[test]
fn only_the_cas_macro_is_byte_swapped_and_document_describes_the_body_alone() {
    let items = Fixture::with("{}");
    let expand = |path, name| set_xattr(path, format!("\"${{Mutation.{name}}}\"")).expand_macros();
    let specs = [
        expand("m.cas", "CAS"),
        expand("m.seq", "seqno"),
        expand("m.crc", "value_crc32c"),
        MutateSpec::set_body("123456789"),
    ];
    let options = MutateOptions { expiry: seconds(60).into(), flags: Some(9), ..Default::default() };
    let made = items.mutate_in_with("k", &specs, options).unwrap();
    let read = |name| serde_json::from_str::<Value>(&items.xattr(name).unwrap()).unwrap();
    let hex = |number: u64| format!("0x{number:016x}");
    // The published check value of CRC-32C.
    let crc = "0xe3069283";
    assert_eq!(read("m"), json!({"cas": hex(made.cas.0.swap_bytes()), "seq": hex(made.seq), "crc": crc}));
    let expected = json!({
        "CAS": hex(made.cas.0), "seqno": hex(made.seq), "revid": "2", "last_modified": START.to_string(),
        "exptime": START + 60, "flags": 9, "value_bytes": 9, "value_crc32c": crc,
        "datatype": ["json", "xattr"], "deleted": false,
        "vbucket_uuid": hex(items.store().catalog().buckets()["default"].uuid),
    });
    assert_eq!(read("$document"), expected);
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(items.xattr(&format!("$document.{field}")).unwrap(), value.to_string());
    }
}

#[test]
fn a_call_has_16_paths_of_32_levels_and_1024_bytes() {
    let items = Fixture::with("{}");
    items.mutate_in("k", &vec![MutateSpec::counter("n", 1); 16]).unwrap();
    assert_fails!(
        items.mutate_in("k", &vec![MutateSpec::counter("n", 1); 17]),
        Error::PathCount { limit: 16, .. }
    );
    assert_fails!(items.lookup_in("k", &vec![LookupSpec::get("n"); 17]), Error::PathCount { count: 17, .. });
    assert_fails!(items.lookup_in("k", &[]), Error::PathCount { count: 0, .. });

    items.edit(MutateSpec::upsert("p".repeat(1024), "1")).unwrap();
    assert_fails!(
        items.lookup_in("k", &[LookupSpec::get("p".repeat(1025))]),
        Error::PathTooLong { limit: 1024, .. }
    );

    let path = |levels| vec!["a"; levels].join(".");
    items.edit(MutateSpec::upsert(path(32), "1").create_parents()).unwrap();
    assert_eq!(items.look(LookupSpec::get(path(32))).unwrap(), "1");
    assert_eq!(items.look(LookupSpec::get(path(33))), Err(PathError::TooDeep));
    assert_eq!(items.edit(MutateSpec::upsert(path(32), "[]")), Err(PathError::ValueTooDeep));
    items.upsert("k", format!(r#"{{"deep":{}{},"b":1}}"#, "[".repeat(32), "]".repeat(32))).unwrap();
    assert_eq!(items.look(LookupSpec::get("b")), Err(PathError::DocumentTooDeep));
}

#[test]
fn lookups_answer_each_path_and_mutations_are_all_or_nothing() {
    let items = Fixture::with(r#"{"a":1}"#);
    let found = items.lookup_in("k", &["b", "a", "a.b"].map(LookupSpec::get)).unwrap();
    assert_eq!(found.values, [Err(PathError::NotFound), Ok("1".into()), Err(PathError::Mismatch)]);

    let specs = [
        set_xattr("x", "1"),
        MutateSpec::counter("a", 1),
        MutateSpec::insert("a", "1"),
        MutateSpec::remove("["),
    ];
    assert_fails!(items.mutate_in("k", &specs), Error::Path { index: 2, cause: PathError::Exists, .. });
    assert_eq!((items.text("k"), items.get_meta("k").unwrap().cas), (r#"{"a":1}"#.to_owned(), found.cas));
    assert!(items.xattr_names().is_empty());
    assert_eq!(items.mutate_in("k", &specs[..2]).unwrap().counters, [None, Some(2)]);
}

#[test]
fn subdoc_counters_are_signed_and_never_wrap() {
    let items = Fixture::with(r#"{"max":9223372036854775807,"huge":9223372036854775808,"f":1.0,"s":"1"}"#);
    let count = |path, delta| items.edit(MutateSpec::counter(path, delta));
    assert_fails!(count("max", 1), PathError::CannotInsert(_));
    assert_eq!(count("max", 0), Err(PathError::ZeroDelta));
    assert_eq!(count("huge", -1), Err(PathError::NumberTooLarge));
    assert_eq!(count("f", 1), Err(PathError::Mismatch));
    assert_eq!(count("s", 1), Err(PathError::Mismatch));
    assert_eq!(count("no.parent", 1), Err(PathError::NotFound));
    assert!(count("new", i64::MIN).unwrap().ends_with(r#","new":-9223372036854775808}"#));
    assert_fails!(count("new", -1), PathError::CannotInsert(_));
}

#[test]
fn add_unique_compares_text_and_takes_only_primitives() {
    let items = Fixture::with(r#"{"a":[1, "x"],"b":[1,{}]}"#);
    let add = |path, value| items.edit(MutateSpec::array_add_unique(path, value));
    assert_eq!(add("a", "1"), Err(PathError::Exists));
    assert_eq!(add("a", r#" "x" "#), Err(PathError::Exists));
    assert_eq!(add("a", "1.0").unwrap(), r#"{"a":[1, "x",1.0],"b":[1,{}]}"#);
    assert_fails!(add("a", "[2]"), PathError::CannotInsert(_));
    assert_fails!(add("a", "2,3"), PathError::CannotInsert(_));
    assert_eq!(add("b", "2"), Err(PathError::Mismatch));
}

#[test]
fn array_insert_allows_the_length_pushes_take_lists_and_parents_are_never_slots() {
    let items = Fixture::with(r#"{"a":[]}"#);
    assert_eq!(items.edit(MutateSpec::array_insert("a[0]", "3")).unwrap(), r#"{"a":[3]}"#);
    assert_eq!(items.edit(MutateSpec::array_insert("a[1]", "4")).unwrap(), r#"{"a":[3,4]}"#);
    assert_eq!(items.edit(MutateSpec::array_insert("a[3]", "0")), Err(PathError::NotFound));
    assert_fails!(items.edit(MutateSpec::array_insert("a[-1]", "0")), PathError::Invalid(_));
    assert_eq!(items.edit(MutateSpec::array_prepend("a", "1,2")).unwrap(), r#"{"a":[1,2,3,4]}"#);
    assert_eq!(items.edit(MutateSpec::array_append("a", "5,[6]")).unwrap(), r#"{"a":[1,2,3,4,5,[6]]}"#);
    for path in ["a[9].b", "new[0].b"] {
        assert_eq!(items.edit(MutateSpec::upsert(path, "1").create_parents()), Err(PathError::NotFound));
    }
}

#[test]
fn creating_the_document_creates_parents_and_takes_its_root_from_the_first_path() {
    let items = Fixture::new();
    let (upsert, insert) = (semantics(StoreSemantics::Upsert), semantics(StoreSemantics::Insert));
    let nested = [MutateSpec::upsert("a.b", "1")];
    assert_fails!(items.mutate_in("object", &nested), Error::NotFound);
    let cas = items.mutate_in_with("object", &nested, insert).unwrap().cas;
    assert_fails!(items.mutate_in_with("object", &nested, insert), Error::Exists);
    items.mutate_in_with("object", &[MutateSpec::array_append("c.d", "2")], upsert).unwrap();
    assert_eq!(items.text("object"), r#"{"a":{"b":1},"c":{"d":[2]}}"#);

    items.mutate_in_with("array", &[MutateSpec::array_append("", "1")], upsert).unwrap();
    items.mutate_in_with("bare", &[set_xattr("x", "1")], upsert).unwrap();
    assert_eq!([items.text("array"), items.text("bare")], ["[1]", "{}"]);
    let insert_with_cas = MutateOptions { cas: Some(cas), ..insert };
    assert_fails!(items.mutate_in_with("other", &nested, insert_with_cas), Error::InvalidArgument(_));
}

#[test]
fn values_are_bytes_and_paths_match_the_escaped_text() {
    let body = " { \"z\" : 1.50e+1 ,\n\"a\\\"b\": [ 1 , 2 ] , \"\\u0063\":\"\\/\" } ";
    let items = Fixture::with(body);
    assert_eq!(items.text("k"), body);
    assert_eq!(items.look(LookupSpec::get("z")).unwrap(), "1.50e+1");
    assert_eq!(items.look(LookupSpec::get(r#"a\"b"#)).unwrap(), "[ 1 , 2 ]");
    assert_eq!(items.look(LookupSpec::get("c")), Err(PathError::NotFound));
    assert_eq!(items.look(LookupSpec::get(r"\u0063")).unwrap(), r#""\/""#);
    assert_eq!(items.edit(MutateSpec::replace(r#"a\"b[1]"#, "2.00")).unwrap(), body.replace(" 2 ", " 2.00 "));
}
