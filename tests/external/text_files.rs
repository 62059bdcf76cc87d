use serde_json::{Value, json};

use crate::support::Place;

#[track_caller]
fn read(name: &str, content: impl AsRef<[u8]>, fields: &str, options: &str) -> Result<Value, String> {
    let place = Place::new();
    place.write(name, content);
    place.define(&format!("{fields} ON '{name}' WITH {{{options}}}"));
    place.run("SELECT RAW c FROM c").map_err(|error| error.to_string())
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let expected =
        json!([{"serial": "007", "level": 21.5, "on": true}, {"serial": "12", "level": 1200, "on": null}]);
    let plain = "serial,level,on\n007,21.5,true\n12,1200,\n";
    let utf16 = Vec::from_iter(format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes));
    for content in [
        plain.as_bytes(),
        &utf16,
        &zstd::encode_all(plain.as_bytes(), 1).unwrap(),
        b"serial;level;on\r\n007;21,5;TRUE\r\n12;1.200;\r\n;;\r\n",
        b"Export of January\n\nserial, level, on\n\"007\", 21.5, true\nserial, level, on\n12,\"1,200\",",
        b"sep=|\nserial|level|on|\n007|21.5|true|\n12|1200||\n",
        b"serial\tlevel\ton\r007\t21.5\ttrue\r12\t1200\t\r",
    ] {
        assert_eq!(
            read("a.csv", content, "", ""),
            Ok(expected.clone()),
            "{}",
            String::from_utf8_lossy(content)
        );
    }
    assert_eq!(read("a.csv", "a,b\n", "", ""), Ok(json!([])));
    let with_units = "time,level,price\nUTC,m,-\n2026-12-01 08:00,2,$5\n";
    assert_eq!(
        read("a.csv", with_units, "", ""),
        Ok(json!([{"time": "2026-12-01 08:00", "level": 2, "price": "$5"}]))
    );
}

#[test]
fn declared_fields_have_their_types() {
    let fields = "(code STRING NOT UNKNOWN, n INT)";
    let read = |content, options| read("a.csv", content, fields, options);
    assert_eq!(read("n,code,x\n007,1.50,2\n", ""), Ok(json!([{"code": "1.50", "n": 7, "x": 2}])));
    let options = r#""header": false, "null": "NA", "delimiter": ":""#;
    assert_eq!(read("\" a \":NA\n", options), Ok(json!([{"code": " a ", "n": null}])));
    assert!(read("code,n\na,1\nb,1.5\n", "").unwrap_err().contains(r#"line 3: in "n", "1.5" is no INT"#));
    assert!(read("code,n\n,1\n", "").unwrap_err().contains("NOT UNKNOWN"));
    assert!(read("code,m\na,1\n", "").unwrap_err().contains(r#""n" is declared"#));
}

#[test]
fn what_cannot_be_read_without_a_guess_is_an_error() {
    let fails = |name, content: &str, message| {
        let error = read(name, content, "", "").unwrap_err();
        assert!(error.contains(name) && error.contains(message), "{error}");
    };
    fails("a.csv", "a;b\nx;1,234\n", r#"give "decimal""#);
    fails("a.csv", "a,b\n1,2\n3\n4,5\n", "line 3: the table has 2 columns");
    fails("a.csv", "a,b\n1,2\n1,\"2\n3,4\n", "line 3: a quote is not closed");
    fails("a.csv", "a,b\nx,1\ny,2\nz,(3)\n", r#"line 4: in "b", "(3)" is text among numbers"#);
    fails("a.csv", "a,b\nx,1-\n", "text among numbers");
    fails("a.csv", "1,2\n3,4\n", "found no header");
    fails("a.csv", "a,a\n3,4\n", "two columns");
    fails("a.jsonl", "{}\n\n{\"a\": }\n", "line 3: not JSON");
    fails("a.json", "[{}, {}", "cut short");
    assert_eq!(read("a.csv", "a;b\nx;1,234\n", "", r#""decimal": ",""#), Ok(json!([{"a": "x", "b": 1.234}])));
}

#[test]
fn json_is_lines_an_array_or_objects_over_several_lines() {
    for content in
        ["{\"a\":1}\r\n\n{\"a\":[2]}", "[{\"a\":1},{\"a\":[2]}]", "{\n \"a\": 1\n}\n{\n \"a\": [2]\n}\n"]
    {
        assert_eq!(read("a.json", content, "", ""), Ok(json!([{"a": 1}, {"a": [2]}])));
    }
    assert_eq!(read("a.jsonl", "[1,2]\n3\n", "", ""), Ok(json!([[1, 2], 3])));
    assert_eq!(read("a.log", "{}", "", r#""format": "jsonl""#), Ok(json!([{}])));
}

#[test]
fn a_large_file_keeps_its_order_across_threads() {
    let (place, count) = (Place::new(), 40_000);
    place.write(
        "a.jsonl",
        String::from_iter((0..count).map(|n| format!("{{\"n\":{n},\"pad\":\"{n:030}\"}}\n"))),
    );
    place.write(
        "a.csv",
        String::from_iter(
            ["n,pad\n".into()].into_iter().chain((0..count).map(|n| format!("{n},\"x\n{n:x<30}\"\n"))),
        ),
    );
    for name in ["a.jsonl", "a.csv"] {
        place.define(&format!("ON '{name}'"));
        assert_eq!(place.rows("SELECT RAW n FROM c"), Value::from_iter(0..count));
        assert_eq!(place.rows("SELECT RAW SUM(n) FROM c"), json!([count * (count - 1) / 2]));
    }
}
