//! Any bytes in, the same bytes out of a segment.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use settee_storage::limits::MAX_VALUE_BYTES;
use settee_storage::*;
use tempfile::TempDir;

use crate::items_support::json_string;
use crate::support::{ITEMS, contents, seeded, unsynced};

/// Stores the values in three interleaved segments, and reads them at each stage of their life.
fn round_trip<V: AsRef<[u8]>>(values: &[V]) {
    let folder = TempDir::new().unwrap();
    let open = || Store::open_with(folder.path(), unsynced()).unwrap().ensure_collection(ITEMS).unwrap();
    let key = |index: usize| format!("{index:06}");
    let check = |items: &Collection, stage: &str| {
        let scanned = contents(items).unwrap();
        assert_eq!(scanned.len(), values.len());
        for (index, (value, (_, scanned))) in values.iter().zip(scanned).enumerate() {
            let (value, item) = (value.as_ref(), items.get(key(index)).unwrap());
            for found in [&item.value, &scanned] {
                let shown = |bytes: &[u8]| bytes[..bytes.len().min(4000)].escape_ascii().to_string();
                assert!(found == value, "{stage}: {} came back as {}", shown(value), shown(found));
            }
            assert_eq!(item.meta.datatype() == Datatype::Json, is_json(value));
        }
    };
    let items = open();
    for segment in 0..3 {
        for (index, value) in values.iter().enumerate().filter(|(index, _)| index / 3 % 3 == segment) {
            items.upsert(key(index), value).unwrap();
        }
        items.store().flush().unwrap();
    }
    check(&items, "flushed");
    items.store().compact().unwrap();
    drop(items);
    check(&open(), "compacted");
}

fn scalar() -> impl Strategy<Value = String> {
    prop_oneof![
        r"-?(0|[1-9][0-9]{0,2})(\.[0-9]{1,3})?",
        r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?",
        r"-?(0|9{17,19}|0\.0{1,18}1?|922337203685477580[78])",
        r#""[0-9]{4}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-6][0-9]:[0-6][0-9](\.[0-9]{1,10})?(Z|z|\+01:00)""#,
        r#""([a-z \[\]{},:é😀]|\\[n"\\/]|\\u00e9|\\ud800){0,40}""#,
        "null|true|false",
    ]
}

fn json() -> impl Strategy<Value = String> {
    let spaced = |inner: BoxedStrategy<String>| {
        let space = || select(vec!["", "", "", " ", "\n\t", "\r "]);
        (space(), inner, space()).prop_map(|(before, text, after)| format!("{before}{text}{after}")).boxed()
    };
    let keys = ["a", "a", "b", "ts", "", "a.b", "[0]", "`", r#"\"q"#, r"\u0061", "é", "a b"];
    let key = spaced(select(keys.map(|key| format!("\"{key}\"")).to_vec()).boxed());
    spaced(scalar().boxed()).prop_recursive(5, 60, 10, move |inner| {
        let member = (key.clone(), inner.clone()).prop_map(|(key, value)| format!("{key}:{value}"));
        let container = prop_oneof![
            2 => vec(inner, 0..11).prop_map(|all| format!("[{}]", all.join(","))),
            3 => vec(member, 0..5).prop_map(|all| format!("{{{}}}", all.join(","))),
            1 => r"\[ \]|\{ \}",
        ];
        spaced(container.boxed())
    })
}

/// Runs of cells, each spelled by one rule. An empty cell is a hole.
fn column() -> impl Strategy<Value = Vec<String>> {
    let rules = [
        r"-?[1-9][0-9]?\.(0|[0-9]{0,2}[1-9])",
        r"-?[1-9][0-9]?(\.[0-9]{0,2}[1-9])?",
        r"[0-9]\.[05]{2}",
        r"[0-9](\.[05]{1,3})?",
        r"[1-9][0-9]{15,17}|0\.[0-9]{14,16}[1-9]|1",
        r#""(1969-12-31|2026-12-01|0000-01-01|9999-12-31)T23:59:5[0-9](\.[0-9]{0,8}[1-9])?Z""#,
        r#""2026-12-01T00:00:0[0-9]\.(0|[05]{0,2}5)Z""#,
        r#""2026-12-01T00:00:0[0-9](\.[05]{3}){0,3}Z""#,
        r#"null||"[ab]"|1\.50?|true|1e3"#,
        "null|",
    ];
    let run =
        prop::strategy::Union::new(rules.map(|rule| vec(prop::string::string_regex(rule).unwrap(), 1..40)));
    vec(run, 1..5).prop_map(|runs| runs.concat())
}

fn rows() -> impl Strategy<Value = Vec<String>> {
    (column(), column()).prop_map(|(first, second)| {
        let rows = first.iter().zip(second.iter().cycle()).map(|(ts, v)| {
            let cells = [("ts", ts), ("v", v)].into_iter().filter(|(_, cell)| !cell.is_empty());
            let members: Vec<_> = cells.map(|(name, cell)| format!("\"{name}\":{cell}")).collect();
            format!("{{{}}}", members.join(","))
        });
        rows.collect()
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_bytes_come_back(values in vec(vec(any::<u8>(), 0..200), 0..50)) {
        round_trip(&values);
    }

    #[test]
    fn any_json_comes_back(values in vec(json(), 1..30)) {
        round_trip(&values);
    }

    #[test]
    fn json_beside_its_near_misses_comes_back(json in json(), edits in vec(any::<(Index, u8)>(), 1..20)) {
        let mut values = vec![json.into_bytes(); edits.len() + 1];
        for (value, (at, byte)) in values.iter_mut().skip(1).zip(edits) {
            *at.get_mut(value) = byte;
        }
        round_trip(&values);
    }

    #[test]
    fn mixed_columns_come_back(rows in rows(), per_array in 1..50_usize) {
        round_trip(&rows);
        let arrays = rows.chunks(per_array).map(|rows| format!("{{\"rows\":[{}],\"n\":1}}", rows.join(",")));
        round_trip(&arrays.collect::<Vec<_>>());
    }

    #[test]
    fn appended_elements_come_back(rows in rows(), others in vec(json(), 0..5), per_seal in 1..40_usize) {
        let store = Store::temp().unwrap();
        let items = store.ensure_collection(ITEMS).unwrap();
        let mut expected = "[0]".to_owned();
        items.upsert("k", &expected).unwrap();
        for (index, element) in rows.iter().chain(&others).map(|element| element.trim()).enumerate() {
            items.mutate_in("k", &[MutateSpec::array_append("", element)]).unwrap();
            expected.insert_str(expected.len() - 1, &format!(",{element}"));
            if index % per_seal == 0 {
                prop_assert_eq!(items.get("k").unwrap().value, &expected);
                store.flush().unwrap();
            }
        }
        store.compact().unwrap();
        prop_assert_eq!(items.get("k").unwrap().value, expected);
    }
}

#[test]
fn a_repeated_key_may_hide_an_array() {
    let firsts = ["1", r#""[1,2]""#, r#"{"x":[1],"y":2}"#, "[]", "[1]"];
    round_trip(&firsts.map(|first| format!(r#"{{"a":{first},"a":[{{"b":1}},{{"b":2}},{{"b":3}}]}}"#)));
}

#[test]
fn more_shapes_than_a_schema_holds_come_back() {
    let name = "n".repeat(20_000);
    let values =
        (0..700).map(|number| format!(r#"{{"{number}{name}":{number}.50,"in":[{{"{number}":1}}]}}"#));
    round_trip(&values.collect::<Vec<_>>());
}

#[test]
fn very_wide_and_very_deep_documents_come_back() {
    let wide = |count: usize| {
        format!("{{{}}}", (0..count).map(|at| format!("\"f{at}\":{at}.5")).collect::<Vec<_>>().join(","))
    };
    let deep = |levels, open: &str, close: &str| format!("{}1{}", open.repeat(levels), close.repeat(levels));
    let mut values = [4095, 4096, 4097, 20_000].map(wide).to_vec();
    for levels in [31, 32, 33, 129, 50_000] {
        values.extend([
            deep(levels, "[", "]"),
            deep(levels, r#"{"a":"#, "}"),
            deep(levels, r#"{"a":["#, "]}"),
        ]);
    }
    values.push(format!("[{}0]", "1,".repeat(20_000)));
    round_trip(&values);
}

#[test]
fn the_smallest_and_largest_values_come_back() {
    let binary = [&b"\xff"[..], &vec![7; MAX_VALUE_BYTES - 1]].concat();
    round_trip(&[Vec::new(), json_string(MAX_VALUE_BYTES).into(), Vec::new(), binary, b" ".to_vec()]);
}
