use settee::formats::with_utc_ts;
use settee::ingest::{Device, Format, IngestOptions};

use crate::support::*;

const A: &str = r#"{"serial":"a","ts":"2024-01-31T10:00:00Z","v":1.50,"w":[{"x":"} {"},1e3]}"#;
const B: &str = r#"{"serial":7,"ts":"2024-01-31T10:00:01.10Z","v":"\" ,"}"#;

fn pretty(json: &str) -> String {
    let opened = json.replacen("{\"", "{\n  \"", 1).replace(",\"t", ",\n  \"t").replace("[{", "[\n    {");
    format!("{}\n}}", opened.replace("\":", "\": ").strip_suffix('}').unwrap())
}

#[test]
fn a_line_with_a_utc_ts_is_stored_byte_for_byte() {
    let spaced = r#"{ "ts" : "2024-01-31T10:00:00Z", "serial": "caf\u00e9", "v": 1.0 }"#;
    let outcome = read(format!("{A}\r\n\n{B}\n{spaced}"));
    assert_eq!(outcome.readings, [A, B, spaced]);
    assert_eq!(outcome.devices, ["a", "7", "café"]);
    assert_eq!(outcome.description().format, Format::JsonLines);
}

#[test]
fn every_layout_gives_the_same_readings() {
    let (a, b) = (pretty(A), pretty(B));
    let layouts = [
        format!("{A}{B}"),
        format!("{A} {B}\n"),
        format!("{A},\n{B},\n"),
        format!("// two readings\n{a}\n{b}\n"),
        format!("{A}\n{b}"),
        format!("[{A},{B}]"),
        format!("[{A}]\n[{B}]\n"),
        format!("[\r\n{a},\r\n{b}\r\n]\r\n"),
    ];
    for layout in layouts {
        let outcome = read(&layout);
        assert_eq!(
            (outcome.readings, outcome.rejects),
            (vec![A.to_owned(), B.to_owned()], vec![]),
            "{layout}"
        );
    }
}

#[test]
fn ts_is_added_or_converted_and_nothing_is_overwritten() {
    let cases = [
        (r#"{"time":1706695200123}"#, r#"{"ts":"2024-01-31T10:00:00.123Z","time":1706695200123}"#),
        (r#"{"v":1,"ts":1706695200}"#, r#"{"v":1,"ts":"2024-01-31T10:00:00Z","tsRaw":1706695200}"#),
        (
            r#"{"t\u0073":"2024-01-31 11:00+01","tsRaw":0}"#,
            r#"{"t\u0073":"2024-01-31T10:00:00Z","tsRaw_2":"2024-01-31 11:00+01","tsRaw":0}"#,
        ),
        (
            r#"{"ts":5,"date":"2024-01-31","time":"10:00"}"#,
            r#"{"ts":"2024-01-31T10:00:00Z","tsRaw":5,"date":"2024-01-31","time":"10:00"}"#,
        ),
    ];
    for (written, stored) in cases {
        assert_eq!(read(written).readings, [stored]);
    }
    assert_eq!(with_utc_ts(cases[1].0.as_bytes()).unwrap(), cases[1].1.as_bytes());
    assert_eq!(with_utc_ts(A.as_bytes()).unwrap(), A.as_bytes());
    assert!(with_utc_ts(br#"{"ts":"01/02/2024"}"#).unwrap_err().to_string().contains("ambiguous"));
}

#[test]
fn nested_fields_are_found_or_named() {
    let line = r#"{"ids":{"device_id":"d","a.b":"e"},"up":{"received_at":"2024-01-31T10:00:00Z","gps":{"fix":1706695201}}}"#;
    let found = read(line);
    assert_eq!((&*found.devices[0], &*found.times()[0]), ("d", "2024-01-31T10:00:00Z"));
    let options = IngestOptions {
        device: Some(Device::Field("ids.a.b".into())),
        time: Some("up.gps.fix".into()),
        ..defaults()
    };
    let named = read_with(line, &options);
    assert_eq!((&*named.devices[0], &*named.times()[0]), ("e", "2024-01-31T10:00:01Z"));
}

#[test]
fn missing_values_are_left_out_at_any_depth() {
    let options = IngestOptions { missing: vec!["-127".into(), "n/a".into()], ..defaults() };
    let whole = r#"{"ts": "2024-01-31T10:00:00Z", "v": -12}"#;
    let outcome = read_with(
        format!("{whole}\n{}", r#"{"v":-127.0,"ts":"2024-01-31T10:00:00Z","o":{"a":"n/a","b":1}}"#),
        &options,
    );
    assert_eq!(outcome.readings, [whole, r#"{"ts":"2024-01-31T10:00:00Z","o":{"b":1}}"#]);
}

#[test]
fn a_bad_line_takes_no_other_with_it() {
    let deep = format!("{},\"d\":{}{}}}", B.trim_end_matches('}'), "[".repeat(200), "]".repeat(200));
    let cases: [(&[u8], &str); 11] = [
        (br#"{"serial":"a","ts":"2024-"#, "not closed"),
        (br#"{"serial":"a","v":"#, "not JSON"),
        (br#"{"serial":"a","v":["#, "not JSON"),
        (br#"{"serial":"a","ts":"2024-01-31T10:00:00Z","v":NaN}"#, "not JSON"),
        (br#"{"serial":"a"}"#, "no time"),
        (br#"{"serial":null,"ts":"2024-01-31T10:00:00Z"}"#, "no device"),
        (br#"{"serial":"a","ts":"2024-02-30T10:00:00Z"}"#, "not a valid time"),
        (b"{\"serial\":\"a\",\"ts\":\"2024-01-31T10:00:00Z\",\"v\":\"\xb0\"}", "not UTF-8"),
        (b"[1,2]", "not a JSON object"),
        (b"rebooting", "not a JSON object"),
        (deep.as_bytes(), "nested more than 128"),
    ];
    for (bad, cause) in cases {
        let outcome = read([A.as_bytes(), bad, B.as_bytes(), A.as_bytes()].join(&b'\n'));
        assert_eq!(
            (&outcome.readings, outcome.rejected_lines()),
            (&[A, B, A].map(String::from).to_vec(), vec![2]),
            "{cause}"
        );
        assert!(outcome.reason(0).contains(cause), "{}", outcome.reason(0));
    }
}

#[test]
fn a_bad_element_takes_no_other_with_it() {
    let faults = [("\"a\"", "\"a"), ("1.50", "1 50"), ("1e3]", "1e3")];
    for (good, bad) in faults {
        let compact = format!("[{B},{},{B}]", A.replace(good, bad));
        let spread = format!("[\n{},\n{},\n{}\n]", pretty(B), pretty(A).replace(good, bad), pretty(B));
        for text in [compact, spread] {
            let outcome = read(&text);
            assert_eq!((outcome.readings, outcome.rejects.len()), (vec![B.to_owned(); 2], 1), "{text}");
        }
    }
}

#[test]
fn readings_wrapped_in_an_object_are_not_stored_as_one() {
    assert_refused(
        format!(r#"{{"created_at":"2020-01-01T00:00:00Z","feeds":[{A},{B}]}}"#),
        &defaults(),
        "jq '.feeds'",
    );
}

#[test]
fn an_array_on_one_line_may_be_longer_than_a_record() {
    let outcome = read(format!("[{}]", vec![A; 70_000].join(",")));
    assert_eq!((outcome.readings.len(), outcome.rejects.len()), (70_000, 0));
}
