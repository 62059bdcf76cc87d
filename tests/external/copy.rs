use serde_json::json;

use crate::support::Place;

const ROWS: &str =
    r#"SELECT r.z, r.a, r.t FROM [{"z": 1, "a": 2.5, "t": " x,\"y\"\n"}, {"z": -2, "a": null, "t": "é"}] r"#;

#[test]
fn what_is_copied_reads_back() {
    let place = Place::new();
    for name in ["a.parquet", "new/a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.jsonl.zst", "a.json"] {
        let result = place.rows(&format!("COPY ({ROWS}) TO '{name}'"));
        let bytes = place.path(name).metadata().unwrap().len();
        assert_eq!(result, json!([{"file": place.path(name), "rows": 2, "bytes": bytes}]));
        place.define(&format!("ON '{name}'"));
        assert_eq!(place.rows("SELECT RAW c FROM c"), place.rows(ROWS), "{name}");
        place.rows(&format!("COPY ({ROWS} WHERE false) TO '{name}'"));
        assert_eq!(place.rows("SELECT RAW c FROM c"), json!([]), "{name}");
    }
    assert_eq!(place.read("new/a.csv"), "z,a,t\n");
}

#[test]
fn parquet_keeps_nested_values_and_mixed_types() {
    let (place, rows) = (Place::new(), json!([{"m": 1, "n": {"a": [1, {}]}}, {"m": "1", "n": null}]));
    place.rows(&format!("COPY (SELECT RAW r FROM {rows} r) TO 'a.parquet'"));
    place.define("ON 'a.parquet'");
    assert_eq!(place.rows("SELECT RAW c FROM c"), rows);
    assert_eq!(place.rows("SELECT RAW n.a[0] FROM c WHERE m = 1"), json!([1]));
}

#[test]
fn formulas_stay_text_in_csv() {
    let place = Place::new();
    let rows =
        json!([{"=h": "=1+1", "n": -3}, {"=h": "\t@A1", "n": "-3"}, {"=h": "a;=B1", "o": {"p": "+1"}}]);
    place.rows(&format!("COPY (SELECT RAW r FROM {rows} r) TO 'a.csv'"));
    assert_eq!(place.read("a.csv"), "'=h,n,o.p\n'=1+1,-3,\n\"'\t@A1\",'-3,\n\"a;=B1\",,'+1\n");
    place.rows(r#"COPY (SELECT 1 AS a, "x|y" AS b) TO 'out' WITH {"format": "csv", "header": false, "delimiter": "|"}"#);
    assert_eq!(place.read("out"), "1|\"x|y\"\n");
}

#[test]
fn a_copy_that_fails_leaves_the_old_file() {
    let place = Place::new();
    place.write("in/bad.jsonl", "{}\n{");
    place.define("ON 'in'");
    for name in ["out/a.csv", "out/a.jsonl", "out/a.parquet"] {
        place.write(name, "old");
        place.fails(&format!("COPY c TO '{name}'"), "line 2");
        assert_eq!(place.read(name), "old");
    }
    assert_eq!(place.path("out").read_dir().unwrap().count(), 3);
    place.fails("COPY (SELECT 1) TO 'a.xlsx'", "does not tell the format");
    place.fails(r#"COPY (SELECT 1) TO 'out' WITH {"format": "csv"}"#, "folder");
    place.fails("COPY (SELECT 1) TO 'a.parquet.gz'", "always compressed");
    place.fails(
        &format!("COPY (SELECT 1) TO {}", json!(place.store.dir().join("a.csv"))),
        "store's own folder",
    );
}
