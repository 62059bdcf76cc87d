//! `import` and `export`.

use std::fs;
use std::io::Write;

use serde_json::json;

use crate::support::Scratch;

fn keys(scratch: &Scratch, collection: &str) -> Vec<String> {
    scratch.run(&format!("keys {collection}")).ok().text().lines().map(str::to_owned).collect()
}

fn body(scratch: &Scratch, key: &str) -> String {
    scratch.run(&format!("get _default {key}")).ok().text().to_owned()
}

fn file(scratch: &Scratch, name: &str) -> String {
    fs::read_to_string(scratch.path(name)).unwrap()
}

#[test]
fn a_cbimport_script_runs_and_bodies_keep_their_bytes() {
    let scratch = Scratch::new();
    let alice = r#"{ "name" : "alice", "n":1.50 ,"big":12345678901234567890123}"#;
    scratch.write("in.json", format!("\u{feff}{alice}\r\n\r\n{{\"name\":\"b\\u00f6b\"}}"));
    let ran = scratch
        .run(
            "import json -c couchbase://me:s3cret@db.example -u me -p -s3cret -b travel -d file://in.json \
             -f lines -g k::%name%::#MONO_INCR# -t 4 --no-ssl-verify -v",
        )
        .ends(0, "--cluster is ignored");
    assert_eq!(ran.row(), json!({"documents": 2, "rejected": 0}));
    assert!(!ran.stderr.contains("s3cret"));
    assert_eq!(keys(&scratch, "travel._default._default"), ["k::alice::1", "k::böb::2"]);
    assert_eq!(scratch.run("get travel._default._default k::alice::1").text(), alice);
    let meta = scratch.meta("travel._default._default k::alice::1");
    assert_eq!((&meta["flags"], &meta["type"]), (&json!(0x0200_0000), &json!("json")));
    assert!(
        !scratch.run("import json -p s3cret -p s3cret --nope").ends(2, "--nope").stderr.contains("s3cret")
    );
}

#[test]
fn key_generators() {
    let document = r#"{"a":{"b":7},"a.b":true,"gr\u00f6\u00dfe":"x","p%":-1.0}"#;
    for (flags, key) in [
        ("-g %a.b%-%`a.b`%", "7-true"),
        ("-g 100%%##%größe%%`p%`%", "100%#x-1.0"),
        ("-g #MONO_INCR[100]#/#MONO_INCR#", "100/1"),
        ("-g %#£a.b£?MONO_INCR? --field-delimiter £ --generator-delimiter ?", "%#71"),
    ] {
        let scratch = Scratch::new();
        scratch.feed(&format!("import json -f lines -d - {flags}"), document).ok();
        assert_eq!(keys(&scratch, "_default"), [key]);
    }
    let scratch = Scratch::new();
    for (expression, message) in [("%a", "not closed"), ("#NOW#", "none of"), ("%a[0]%", "not a field")] {
        scratch.feed(&format!("import json -f lines -d - -g {expression}"), document).ends(2, message);
    }
    assert!(scratch.is_empty());
    scratch.feed("import json -f lines -d - -g #UUID#", "1\n".repeat(10_000)).ok();
    let uuids = keys(&scratch, "_default");
    assert!(uuids.len() == 10_000 && uuids.iter().all(|key| key.len() == 36 && &key[14..15] == "4"));
}

#[test]
fn bad_documents_are_counted_and_logged() {
    let scratch = Scratch::new();
    let long = format!(r#"{{"id":"{}"}}"#, "x".repeat(251));
    let bad = [r#"{"id":2,"#, r#"{"other":3}"#, r#"{"id":null}"#, r#"{"id":""}"#, &long].join("\n");
    scratch.write("in.json", format!("{{\"id\":1}}\n{bad}\n{{\"id\":9}}\n"));
    let ran = scratch
        .run("import json -f lines -d in.json -g %id% -e bad.json")
        .ends(1, "line 3: the document has no");
    assert_eq!(ran.row(), json!({"documents": 2, "rejected": 5}));
    assert_eq!(file(&scratch, "bad.json"), bad + "\n");
    assert_eq!(keys(&scratch, "_default"), ["1", "9"]);
    scratch.run("import json -f lines -d in.json -g %id% -e ./in.json").ends(2, "replace the dataset");
}

#[test]
fn lists_hold_any_values_and_must_be_whole() {
    let scratch = Scratch::new();
    let import = "import json -f list -d - -g #MONO_INCR#";
    scratch.feed(import, "[{\n \"a\": 1\n}, [{\"b\":2}] ,\"x,]\", 4 ]\n").ok();
    assert_eq!(
        ["1", "2", "3", "4"].map(|key| body(&scratch, key)),
        ["{\n \"a\": 1\n}", r#"[{"b":2}]"#, r#""x,]""#, "4"]
    );
    assert_eq!(scratch.feed(import, r#"[{"a":1},{"a":2}"#).ends(1, "not closed").row()["documents"], 2);
    let ran = scratch.feed(import, "[\n{\"a\":1},\n{\"a\":\"2,\"b\":3},\n{\"a\":3}\n]").ends(1, "line 3");
    assert_eq!(ran.row(), json!({"documents": 2, "rejected": 1}));
    scratch.feed("import json -f lines -d - -g #UUID#", "[\n1,\n2\n]").ends(1, "--format list");
    scratch.feed(import, "{}\n{}\n").ends(1, "--format lines");
}

#[test]
fn fields_are_ignored_and_choose_the_collection() {
    let scratch = Scratch::new();
    let lines = r#"{"id":0}
{"id":1, "t":"uk", "x":{"y":1, "z":2}, "t":"again"}
{"t":"fr","id":2,"x":"y"}
{"id":3,"t":"a b"}
{"id":4,"t":"uk"}"#;
    let line = "import json -f lines -d - -g %id% --ignore-fields t,x.y,id --scope-collection-exp %t%.towns";
    scratch.feed(&format!("{line} --skip-docs 1 --limit-docs 3"), lines).ends(1, "line 4");
    assert_eq!(keys(&scratch, "default.uk.towns"), ["1"]);
    assert_eq!(scratch.run("get default.uk.towns 1").text(), r#"{"x":{"z":2}}"#);
    assert_eq!(scratch.run("get default.fr.towns 2").text(), r#"{"x":"y"}"#);
}

#[test]
fn csv_rows_become_documents() {
    let scratch = Scratch::new();
    let header = "id.n,note,zip,v,ok\r\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    write!(gzip, "{header}1,\" \"\"a\"\"\"\",\n2024-01-31,b\",01234,-1.50,TRUE\r\n2,\"x,1,2,3\r\n3, y ,,7,no\r\n4,5\r\n").unwrap();
    scratch.write("in.csv.gz", gzip.finish().unwrap());
    scratch.run("import csv -d in.csv.gz -g %id.n% -e bad.csv").ends(1, "line 6: the header has 5 cells");
    assert_eq!(file(&scratch, "bad.csv"), format!("{header}2,\"x,1,2,3\r\n4,5\r\n"));
    assert_eq!(body(&scratch, "3"), r#"{"id.n":"3","note":" y ","zip":"","v":"7","ok":"no"}"#);
    scratch.run("import csv -d in.csv.gz -g %id.n% --infer-types --omit-empty").ends(1, "");
    assert_eq!(
        body(&scratch, "1"),
        r#"{"id.n":1,"note":" \"a\"\",\n2024-01-31,b","zip":"01234","v":-1.50,"ok":true}"#
    );
    assert_eq!(body(&scratch, "3"), r#"{"id.n":3,"note":" y ","v":7,"ok":"no"}"#);

    scratch.feed("import csv -d - -g #UUID#", "a;b\n1;2\n").ends(1, "--field-separator ';'");
    scratch.feed("import csv -d - -g %c%", "a,b\n1,2\n").ends(2, "no column \"c\"");
    scratch.feed("import csv -d - -g %a%", "a,a\n1,2\n").ends(1, "two columns");
    scratch.feed("import csv -d - -g t%a% --field-separator \\t --skip-rows 1", "a\tb\n1\t2\n3\t\n").ok();
    assert_eq!(body(&scratch, "t3"), r#"{"a":"3","b":""}"#);
}

#[test]
fn an_export_comes_back_byte_for_byte() {
    let scratch = Scratch::with_example();
    let large = format!(r#"{{"text":"{}"}}"#, "x".repeat(5 << 20));
    let odd = [("a\"\\é", "{ }"), ("spaced", "{ \"n\" : 1.0 }"), ("large", &large)];
    for (key, value) in odd {
        scratch.feed(&format!("put default.other.odd {key}"), value).ok();
    }
    scratch.run("export json -f lines -o out").ends(2, "--collection-field");
    assert!(!scratch.path("out").exists());
    for format in ["lines", "list"] {
        let export = format!("export json -f {format} --include-key k --scope-field s --collection-field c");
        assert_eq!(
            scratch.run(&format!("{export} -o out")).ok().row(),
            json!({"documents": 15, "left_out": 0})
        );
        let import = "-d out -g %k% --scope-collection-exp %s%.%c% --ignore-fields k,s,c";
        scratch.run(&format!("--data {format} import json -f {format} {import}")).ok();
        assert!(scratch.run(&format!("--data {format} {export} -o -")).ok().text() == file(&scratch, "out"));
        assert_eq!(scratch.run(&format!("--data {format} read")).ok().text(), scratch.run("read").text());
        for (key, value) in odd {
            assert!(scratch.run(&format!("--data {format} get default.other.odd {key}")).text() == value);
        }
    }
}

#[test]
fn an_export_names_what_it_cannot_keep() {
    let scratch = Scratch::new();
    for line in ["put c a {\"k\":1,\"v\":2}", "put c b 7 --ttl 1h", "put c photo JFIF", "put d other {}"] {
        scratch.run(line).ok();
    }
    #[cfg(unix)]
    {
        let key: std::ffi::OsString = std::os::unix::ffi::OsStringExt::from_vec(b"\xff".to_vec());
        assert!(scratch.command("put c").arg(key).arg("{}").output().unwrap().status.success());
    }
    let ran = scratch.run("export json -f lines -o out --include-key k --exclude-data _default.d");
    let ran = ran.ends(1, "photo in default._default.c: its value is not JSON").ends(1, "wrapped");
    assert_eq!(ran.ends(1, "expiry").ends(1, "only one of").stderr.contains("key is not UTF-8"), cfg!(unix));
    assert_eq!(file(&scratch, "out"), "{\"v\":2,\"k\":\"a\"}\n{\"value\":7,\"k\":\"b\"}\n");
    scratch.run("export json -f list -o out --include-data _default.nope").ends(1, "no collection");
    assert_eq!(scratch.run("export json -f list -o - --include-data _default.d").ok().text(), "[\n{}\n]\n");
}
