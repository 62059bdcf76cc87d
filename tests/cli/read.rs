//! `read`, and the forms that rows take.

use jiff::{Timestamp, ToSpan};
use serde_json::json;

use crate::support::Scratch;

fn with_readings(lines: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", lines.join("\n"));
    scratch.run("ingest in.jsonl").ok();
    scratch
}

#[test]
fn readings_come_byte_for_byte_by_device_then_time() {
    let lines = [
        r#"{"serial": "a",  "ts":"2024-01-31T10:00:00Z", "v":1.50, "s":"\u00e9"}"#,
        r#"{"serial":"a","ts":"2024-01-31T11:00:00.250Z","v":1e3}"#,
        r#"{"serial":"b","ts":"2024-01-30T10:00:00Z"}"#,
    ];
    let scratch = with_readings(&[lines[2], lines[1], lines[0]]);
    assert_eq!(scratch.run("read").ok().text(), lines.join("\n") + "\n");
    assert_eq!(scratch.run("read b a b").ok().text(), lines.join("\n") + "\n");
}

#[test]
fn a_reading_with_line_ends_is_still_one_line() {
    let scratch = with_readings(&[r#"{"serial":"a","ts":"2024-01-31T10:00:00Z","v":1}"#]);
    let pretty = "{\r\n \"ts\": \"2024-01-31T10:30:00Z\",\n \"v\": \"x\\ny\"\n}";
    scratch.run_words(&["mutate", "readings", "reading::a::2024013110", "--append", "readings", pretty]).ok();
    assert_eq!(scratch.run("read").ok().column("v"), json!([1, "x\ny"]));
}

#[test]
fn from_is_included_and_to_is_not_however_they_are_typed() {
    let lines =
        [0, 1, 2].map(|hour| format!(r#"{{"serial":"a","ts":"2024-02-01T0{hour}:00:00Z","v":{hour}}}"#));
    let scratch = with_readings(&lines.each_ref().map(String::as_str));
    let values = |words: &[&str]| scratch.run_words(&[&["read"], words].concat()).ok().column("v");
    for one in [
        "2024-02-01T01:00:00Z",
        "2024-02-01 01:00",
        "2024-02-01T03:00+02:00",
        "1706749200",
        "1 Feb 2024 1:00 AM",
    ] {
        assert_eq!(values(&["--from", one]), json!([1, 2]), "{one}");
        assert_eq!(values(&["--to", one]), json!([0]), "{one}");
    }
    assert_eq!(values(&["--from", "2024-02", "--to", "2024-02-02"]), json!([0, 1, 2]));
    assert_eq!(values(&["--from", "2024-02-01 03:00", "--tz", "+01:00"]), json!([2]));
    scratch.run("read --to 2024-02-01").ends(0, "No readings up to 2024-02-01T00:00:00Z");
}

#[test]
fn last_counts_back_from_now() {
    let now = Timestamp::now();
    let lines = [-100, -3, -1, 100]
        .map(|hours| format!(r#"{{"serial":"a","ts":"{}","v":{hours}}}"#, now + hours.hours()));
    let scratch = with_readings(&lines.each_ref().map(String::as_str));
    assert_eq!(scratch.run("read --last 90m").ok().column("v"), json!([-1]));
    assert_eq!(scratch.run("read --last 1d").ok().column("v"), json!([-3, -1]));
    assert_eq!(scratch.run("read --from yesterday --to now").ok().column("v"), json!([-3, -1]));
    assert_eq!(scratch.run_words(&["read", "--from", "2h ago"]).ok().column("v"), json!([-1, 100]));
}

#[test]
fn a_device_or_site_with_no_readings_is_named() {
    let scratch = Scratch::with_example();
    assert_eq!(
        scratch.run("read SN-001 SN-01").ends(1, r#"device "SN-01" has no readings"#).rows().len(),
        12
    );
    scratch.run("read --site moon").ends(1, r#"no device is at site "moon""#);
    assert_eq!(scratch.run("read --site cold-room").ok().stdout, scratch.run("read SN-002").stdout);
    assert_eq!(scratch.run("read SN-001 SN-002 --site cold-room").ok().rows().len(), 12);
}

#[test]
fn csv_has_every_field_of_every_row() {
    let scratch = with_readings(&[
        r#"{"ts":"2024-01-31T10:00:00Z","serial":"a","v":1.50,"note":"x, \"y\"\nz"}"#,
        r#"{"ts":"2024-01-31T11:00:00Z","serial":"b","at":{"lat":1,"none":{}},"at.lat":2,"list":[1,2],"v":null}"#,
    ]);
    assert_eq!(
        scratch.run("read --csv").ok().text(),
        "serial,ts,v,note,at.lat,at.none,at.lat_2,list\n\
         a,2024-01-31T10:00:00Z,1.50,\"x, \"\"y\"\"\nz\",,,,\n\
         b,2024-01-31T11:00:00Z,,,1,{},2,\"[1,2]\"\n"
    );
}

#[test]
fn csv_keeps_formulas_as_text_and_numbers_as_numbers() {
    let scratch = with_readings(&[
        r#"{"serial":"a","ts":"2024-01-31T10:00:00Z","=h":"=1+1","b":"@x","c":"-2+3","d":-2}"#,
    ]);
    assert_eq!(
        scratch.run("read --csv").ok().text(),
        "serial,ts,'=h,b,c,d\na,2024-01-31T10:00:00Z,'=1+1,'@x,'-2+3,-2\n"
    );
}

#[test]
fn csv_names_devices_that_the_readings_do_not() {
    let scratch = Scratch::new();
    scratch.write("roof.jsonl", r#"{"ts":"2024-01-31T10:00:00Z","v":1}"#);
    scratch.write("yard.jsonl", r#"{"ts":"2024-01-31T10:00:00Z","v":2}"#);
    scratch.run("ingest roof.jsonl yard.jsonl").ok();
    assert_eq!(
        scratch.run("read --csv").text(),
        "device,ts,v\nroof,2024-01-31T10:00:00Z,1\nyard,2024-01-31T10:00:00Z,2\n"
    );
    assert_eq!(scratch.run("read roof --csv").text(), "ts,v\n2024-01-31T10:00:00Z,1\n");
}

#[test]
fn rows_that_nearly_share_an_outline_keep_their_own_columns() {
    let scratch = Scratch::new();
    let values = [
        "1",
        "{\"x\":2}",
        "{}",
        "\"a\\\",}\"",
        "[3,{\"y\":\"]\"}]",
        "null",
        "4,\"v\":5",
        "{\"x\":\"-6\"}",
        "7",
    ];
    let line =
        |(second, value)| format!("{{\"ts\":\"2026-01-01T00:00:0{second}Z\",\"v\":{value},\"w\":0}}\n");
    scratch.feed("ingest", values.iter().enumerate().map(line).collect::<String>()).ok();
    let ran = scratch.run("read --csv").ok();
    let after_time: Vec<_> = ran.text().lines().map(|line| line.split_once(',').unwrap().1).collect();
    let quoted = ["\"a\"\",}\",0,,", "\"[3,{\"\"y\"\":\"\"]\"\"}]\",0,,"];
    let expected = [
        "v,w,v.x,v_2",
        "1,0,,",
        ",0,2,",
        "{},0,,",
        quoted[0],
        quoted[1],
        ",0,,",
        "4,0,,5",
        ",0,'-6,",
        "7,0,,",
    ];
    assert_eq!(after_time, expected);
}
