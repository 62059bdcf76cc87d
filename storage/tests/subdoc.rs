//! Paths, each sub-document operation, and the calls that transactions make.

mod items_support;

use items_support::*;
use settee_storage::subdoc::{Path, elements, members};
use settee_storage::*;

#[test]
fn paths_reach_keys_indexes_and_quoted_names() {
    let json = br#"{"a4":[0,{"c2":[[5,6]]}],"dot.ted[0]":1,"back`tick":2,"s":"]}\"\\","\\":3}"#;
    let get = |path: &str| Path::parse(path)?.get(json).map(|value| str::from_utf8(value).unwrap());
    assert_eq!(get("a4[1].c2"), Ok("[[5,6]]"));
    assert_eq!(get("a4[-1].c2[0][-1]"), Ok("6"));
    assert_eq!(get("`dot.ted[0]`"), Ok("1"));
    assert_eq!(get("`back``tick`"), Ok("2"));
    assert_eq!(get(r"\\"), Ok("3"));
    assert_eq!(get("").unwrap().as_bytes(), json);
    assert_eq!(get("a4[2]"), Err(PathError::NotFound));
    for path in ["a4.c2", "[0]", "s.x", "s[0]"] {
        assert_eq!(get(path), Err(PathError::Mismatch), "{path}");
    }
    for path in
        [".a", "a.", "a..b", "a[", "a[]", "a[-2]", "a[+1]", "a[0]b", "a]", "`a", "``", "a\"", "a\\", "a\n"]
    {
        assert_fails!(get(path), PathError::Invalid(_));
    }
}

#[test]
fn elements_and_members_give_ranges_without_space() {
    let array = r#" [ 1 ,"a,]" , {"b":[2]},null ] "#;
    let found: Vec<_> = elements(array.as_bytes()).map(|range| &array[range]).collect();
    assert_eq!(found, ["1", r#""a,]""#, r#"{"b":[2]}"#, "null"]);
    assert_eq!(members(br#"{"a" : 1, "":[]}"#).collect::<Vec<_>>(), [(&b"a"[..], 7..8), (b"", 13..15)]);
    assert_eq!(elements(b"{}").count() + elements(b"[ ]").count() + members(b"[1]").count(), 0);
}

#[test]
fn scanning_stays_in_bounds_on_every_short_text() {
    let alphabet = b"[]{}\",:\\a ";
    let paths = ["", "a", "[0]", "[-1].a", "a[1]"].map(|path| Path::parse(path).unwrap());
    let mut text = Vec::new();
    for mut number in 0..200_000 {
        text.clear();
        while number > 0 {
            number -= 1;
            text.push(alphabet[number % alphabet.len()]);
            number /= alphabet.len();
        }
        let found = paths.iter().filter_map(|path| path.find(&text).ok());
        for range in found.chain(elements(&text)).chain(members(&text).map(|(_, range)| range)) {
            assert!(text.get(range).is_some());
        }
    }
}

#[test]
fn deep_nesting_needs_no_stack() {
    let json = format!("[{}{},7]", "[".repeat(1_000_000), "]".repeat(1_000_000));
    assert_eq!(Path::parse("[1]").unwrap().get(json.as_bytes()).unwrap(), b"7");
}

#[test]
fn exists_count_and_body() {
    let items = Fixture::with(r#"{"a":[1,[2,3]],"b":{},"c":1}"#);
    assert_eq!(items.look(LookupSpec::exists("a[1][1]")).unwrap(), "");
    assert_eq!(items.look(LookupSpec::exists("d")), Err(PathError::NotFound));
    assert_eq!(["", "a", "b"].map(|path| items.look(LookupSpec::count(path)).unwrap()), ["3", "2", "0"]);
    assert_eq!(items.look(LookupSpec::count("c")), Err(PathError::Mismatch));
    assert_fails!(items.lookup_in("k", &[LookupSpec::get("")]), Error::InvalidArgument(_));

    items.upsert("k", "plain").unwrap();
    items.add_xattrs();
    assert_eq!(items.look(LookupSpec::body()).unwrap(), "plain");
    assert_eq!(items.look(LookupSpec::get("a")), Err(PathError::NotJson));
    assert_eq!(items.xattr("$XTOC").unwrap(), r#"["user","_system"]"#);
    assert_eq!(items.xattr("$vbucket").unwrap(), format!(r#"{{"HLC":{{"mode":"real","now":"{START}"}}}}"#));
}

#[test]
fn remove_takes_one_comma_and_leaves_the_rest() {
    let items = Fixture::with(r#"{ "a" : [1, 2, 3] , "b":2, "c":3 }"#);
    let remove = |path| items.edit(MutateSpec::remove(path));
    assert_eq!(remove("a[1]").unwrap(), r#"{ "a" : [1, 3] , "b":2, "c":3 }"#);
    assert_eq!(remove("a").unwrap(), r#"{ "b":2, "c":3 }"#);
    assert_eq!(remove("c").unwrap(), r#"{ "b":2 }"#);
    assert_eq!(remove("b").unwrap(), "{  }");
    assert_eq!(remove("b"), Err(PathError::NotFound));
}

#[test]
fn a_value_that_is_not_json_is_refused() {
    let items = Fixture::with(r#"{"a":[0]}"#);
    items.edit(MutateSpec::array_append("a", "1")).unwrap();
    for value in ["", " ", "x", "1,", ",1", "1 2", "1]", "[1}", "1],\"b\":[2", "\"open", "01"] {
        assert_fails!(items.edit(MutateSpec::array_append("a", value)), PathError::CannotInsert(_));
        assert_fails!(items.edit(MutateSpec::upsert("b", value)), PathError::CannotInsert(_));
    }
    assert_fails!(items.edit(MutateSpec::upsert("b", "1,2")), PathError::CannotInsert(_));
    assert_fails!(items.edit(MutateSpec::upsert("a[0]", "1")), PathError::Invalid(_));
    assert_eq!(items.text("k"), r#"{"a":[0,1]}"#);
}

#[test]
fn appends_land_in_their_array_as_the_text_around_it_changes() {
    let items = Fixture::with(r#"{"before":1,"a":[1],"after":1}"#);
    let append = |value| items.edit(MutateSpec::array_append("a", value)).unwrap();
    append("2");
    items.edit(MutateSpec::replace("after", "[1000]")).unwrap();
    append("3");
    items.edit(MutateSpec::remove("before")).unwrap();
    assert_eq!(append(" 4 , 5"), r#"{"a":[1,2,3, 4 , 5],"after":[1000]}"#);
    items.edit(MutateSpec::replace("a", "[7]")).unwrap();
    append("8");
    items.mutate_in("k", &[MutateSpec::remove("a[0]"), MutateSpec::remove("a[0]")]).unwrap();
    assert_eq!(append("9"), r#"{"a":[9],"after":[1000]}"#);
}

#[test]
fn xattrs_take_every_edit() {
    let items = Fixture::with("{}");
    let specs = [
        MutateSpec::counter("n", 5),
        MutateSpec::array_append("list", "1,2").create_parents(),
        MutateSpec::remove("list[0]"),
        MutateSpec::insert("gone", "null"),
        MutateSpec::remove("gone"),
    ];
    items.mutate_in("k", &specs.map(MutateSpec::xattr)).unwrap();
    let meta = items.get_meta("k").unwrap();
    assert_eq!(meta.xattrs().iter().collect::<Vec<_>>(), [("n", &b"5"[..]), ("list", b"[2]")]);
    assert_eq!(items.edit(MutateSpec::insert("n", "1").xattr()), Err(PathError::Exists));
    assert_eq!(items.edit(MutateSpec::upsert("no.parent", "1").xattr()), Err(PathError::NotFound));
    assert_eq!(items.text("k"), "{}");
}

#[test]
fn document_macros_describe_the_version_before() {
    let items = Fixture::with("[1]");
    let expand = |name: &str| set_xattr("m", format!("\"${{{name}}}\"")).expand_macros();
    items.mutate_in("k", &[expand("$document.value_bytes"), MutateSpec::array_append("", "2")]).unwrap();
    assert_eq!(items.xattr("m").unwrap(), "3");
    items.edit(expand("$document")).unwrap();
    assert_eq!(items.xattr("m.revid").unwrap(), r#""2""#);
    assert_eq!(items.edit(expand("$document.other")), Err(PathError::UnknownVirtualMacro));
    assert_fails!(items.mutate_in("k", &[expand("Mutation.other")]), Error::UnknownMacro(_));
}

#[test]
fn an_insert_can_be_staged_on_a_tombstone_and_revived() {
    let items = Fixture::new();
    let stage = [set_xattr("txn.staged", r#"{"a": 1}"#)];
    let hidden = MutateOptions { create_as_deleted: true, ..semantics(StoreSemantics::Insert) };
    let staged = items.mutate_in_with("k", &stage, hidden).unwrap();
    assert!(staged.deleted && !items.exists("k").unwrap());
    assert_fails!(items.mutate_in_with("k", &stage, hidden), Error::Exists);
    assert_fails!(items.lookup_in("k", &[LookupSpec::get("txn").xattr()]), Error::NotFound);

    let items = items.reopen();
    assert_eq!(items.xattr("txn.staged.a").unwrap(), "1");
    assert_eq!(items.xattr("$document.deleted").unwrap(), "true");
    let commit = [MutateSpec::replace_body_with_xattr("txn.staged"), MutateSpec::remove("txn").xattr()];
    let access = MutateOptions { access_deleted: true, cas: Some(staged.cas), ..Default::default() };
    assert_fails!(items.mutate_in("k", &commit), Error::NotFound);
    assert_fails!(items.mutate_in_with("k", &commit, access), Error::TombstoneWithValue);
    let revive = MutateOptions { revive: true, ..access };
    assert!(!items.mutate_in_with("k", &commit, revive).unwrap().deleted);
    assert_eq!(items.text("k"), r#"{"a": 1}"#);
    assert!(items.xattr_names().is_empty());
    assert_fails!(
        items.mutate_in_with("k", &stage, MutateOptions { cas: None, ..revive }),
        Error::NotDeleted
    );
}

#[test]
fn contradictory_calls_are_refused() {
    let items = Fixture::with("{}");
    let (xattr, body) = ([set_xattr("x", "1")], [MutateSpec::upsert("a", "1")]);
    let hidden = MutateOptions { create_as_deleted: true, ..semantics(StoreSemantics::Upsert) };
    for (specs, options) in [
        (&body, hidden),
        (&xattr, MutateOptions { revive: true, access_deleted: true, ..hidden }),
        (&xattr, MutateOptions { revive: true, ..Default::default() }),
        (&[MutateSpec::set_body("1").xattr()], MutateOptions::default()),
    ] {
        assert_fails!(items.mutate_in_with("k", specs, options), Error::InvalidArgument(_));
    }
    let specs = [MutateSpec::upsert("a", "1"), MutateSpec::delete_document()];
    assert_fails!(items.mutate_in("k", &specs), Error::DeleteNotAlone);
}

#[test]
fn an_append_after_sealing_finds_the_array_that_the_path_names() {
    let rows = r#"[{"ts":"2027-01-01T00:00:00Z","v":1},{"ts":"2027-01-01T00:01:00Z","v":2}]"#;
    let bodies = [
        r#"{"a":ROWS}"#,
        r#"{"a":[0],"a":ROWS}"#,
        r#"{"a":1,"a":ROWS}"#,
        r#"{"a":{},"a":{"b":ROWS}}"#,
        r#"{"a":{"b":[0]},"a.b":ROWS}"#,
        r#"{"a":[0],"`a`":ROWS}"#,
        r#"{"a":[[0]],"a[0]":ROWS}"#,
        r#"{"a":[ROWS]}"#,
        r#"{"a":[{"b":ROWS}]}"#,
        r#"{"a":[0],"\u0061":ROWS}"#,
        r#"{"":ROWS}"#,
        r#"{"":{"a":ROWS}}"#,
        "[ROWS]",
        " ROWS\n",
    ];
    let (fresh, sealed) = (Fixture::new(), Fixture::new());
    let cases = || bodies.iter().flat_map(|body| ["", "a", "a.b", "a[0]"].map(|path| (body, path)));
    for (body, path) in cases() {
        for items in [&fresh, &sealed] {
            items.upsert(format!("{body} {path}"), body.replace("ROWS", rows)).unwrap();
        }
    }
    sealed.store.flush().unwrap();
    for (body, path) in cases() {
        let key = format!("{body} {path}");
        let append = |items: &Fixture| {
            (items.mutate_in(&key, &[MutateSpec::array_append(path, "9")]).is_ok(), items.text(&key))
        };
        assert_eq!(append(&sealed), append(&fresh), "{key}");
    }
}

#[test]
fn edits_on_both_sides_of_a_growing_array_land_in_place() {
    let items = Fixture::with(r#"{"before":0,"list":[0],"after":{"gone":1}}"#);
    let mut list = String::from("0");
    for round in 1..400 {
        let (element, value) = (format!("\"{round:0100}\""), "7".repeat(round % 5 + 1));
        list = format!("{list},{element}");
        items.mutate_in("k", &[MutateSpec::array_append("list", element)]).unwrap();
        let gone = if round % 2 == 1 {
            MutateSpec::remove("after.gone")
        } else {
            MutateSpec::insert("after.gone", "1")
        };
        let specs = [MutateSpec::upsert("before", &value), MutateSpec::upsert("after.n", &value), gone];
        let refused = [specs[0].clone(), MutateSpec::remove("absent")];
        assert!(items.mutate_in("k", &refused).is_err());
        let size = items.mutate_in("k", &specs).unwrap().size;
        let gone = if round % 2 == 1 { "" } else { r#","gone":1"# };
        let expected = format!(r#"{{"before":{value},"list":[{list}],"after":{{"n":{value}{gone}}}}}"#);
        assert_eq!((size, items.text("k")), (expected.len(), expected));
        if round % 150 == 0 {
            items.store.flush().unwrap();
        }
    }
}

#[test]
fn items_that_a_bulk_expiry_gave_one_cas_are_edited_apart() {
    let items = Fixture::with(r#"{"a":1}"#);
    items.upsert("other", r#"{"long":"text","a":1}"#).unwrap();
    for value in ["2", "3"] {
        for key in ["k", "other"] {
            items.mutate_in(key, &[MutateSpec::upsert("a", value)]).unwrap();
        }
        items.expire(std::time::Duration::from_secs(60)).unwrap();
    }
    assert_eq!([items.text("k"), items.text("other")], [r#"{"a":3}"#, r#"{"long":"text","a":3}"#]);
}
