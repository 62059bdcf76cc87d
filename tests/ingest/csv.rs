use settee::ingest::{DecimalMark, Device, Format, IngestOptions};

use crate::support::*;

const CLEAN: &str = "device,time,temp\na,2024-01-31 10:00,21.50\nb,2024-01-31 10:15,-3\n";

#[test]
fn a_row_keeps_its_fields_and_gains_ts() {
    let outcome = read(CLEAN);
    assert_eq!(outcome.devices, ["a", "b"]);
    assert_eq!(
        outcome.readings[0],
        r#"{"ts":"2024-01-31T10:00:00Z","device":"a","time":"2024-01-31 10:00","temp":21.50}"#
    );
    assert_eq!(outcome.description().format, Format::Csv);
    assert_eq!(outcome.description().device, Device::Field("device".into()));
    assert_eq!((outcome.summary.devices, outcome.summary.buckets), (2, 2));
}

#[test]
fn untidy_files_give_the_readings_of_a_clean_one() {
    let under_header = |rows: &str| CLEAN.replace("temp\n", &format!("temp\n{rows}\n"));
    let between_rows = |rows: &str| CLEAN.replace("\nb", &format!("\n{rows}\nb"));
    let variants = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace("21.50", "\"21,50\""),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace(",-3", ",\u{2212}3"),
        CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
        format!("\u{feff}{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Greenhouse log\n\n{CLEAN}"),
        format!("\"Greenhouse, 5\" pipe\n{CLEAN}"),
        format!("Time zone,UTC,\nStart,2024-01-01 00:00,\nEnd,2024-02-01 00:00,\n,,\n{CLEAN}"),
        format!("Logger,1234,2024-02-01 09:00\n{CLEAN}"),
        format!("Identity,,Climate\n{CLEAN}"),
        format!("# exported nightly\n# {CLEAN}# end\n"),
        format!("{CLEAN},,\n  \n\n"),
        under_header(",UTC,°C"),
        under_header("# warm-up"),
        between_rows("device,time,temp"),
        between_rows("\u{feff}device,time,temp"),
        between_rows("\n# restart\n,,"),
    ];
    for variant in variants {
        let outcome = read(&variant);
        assert_eq!((&outcome.readings, &outcome.rejects), (&read(CLEAN).readings, &vec![]), "{variant}");
    }
}

#[test]
fn a_later_header_may_change_the_columns() {
    let outcome =
        read(format!("{CLEAN}time,rh,device\n2024-01-31 11:00,40,c\n{CLEAN}time,rh\n2024-01-31 12:00,41\n"));
    assert_eq!(outcome.devices, ["a", "b", "c", "a", "b"]);
    assert_eq!(outcome.values("rh"), ["-", "-", "40", "-", "-"]);
    assert_eq!(outcome.values("temp"), ["21.50", "-3", "-", "21.50", "-3"]);
    assert_eq!(
        (outcome.rejected_lines(), outcome.reason(0)),
        (vec![10], "the row has no device in \"device\"")
    );
}

#[test]
fn no_column_overwrites_another() {
    let outcome = read("ts,v,v,,v_2,tsRaw\n1706695200,1,2,3,4,x\n");
    let expected =
        r#"{"ts":"2024-01-31T10:00:00Z","tsRaw_2":1706695200,"v":1,"v_3":2,"column4":3,"v_2":4,"tsRaw":"x"}"#;
    assert_eq!(outcome.readings, [expected]);
    assert_eq!(
        read("ts,v\n2024-01-31T10:00:00.50Z,1\n").readings,
        [r#"{"ts":"2024-01-31T10:00:00.50Z","v":1}"#]
    );
}

#[test]
fn a_table_without_a_header_loses_no_row() {
    let outcome =
        read("2024-01-31 10:00,1,2\n2024-01-31 10:01,3,4\nsensor,has,failed\n2024-01-31 10:02,5,6\n");
    assert_eq!(outcome.values("column2"), ["1", "3", "5"]);
    assert_eq!(outcome.rejected_lines(), [3]);
}

/// The stored values of one column of cells.
#[track_caller]
fn stored(name: &str, cells: &[&str]) -> Vec<String> {
    let rows: String = cells.iter().map(|cell| format!("2024-01-31;{cell}\n")).collect();
    read(format!("date;{name}\n{rows}")).values(name)
}

#[test]
fn numbers_become_json_with_their_digits() {
    assert_eq!(
        stored("v", &["1.50", "+2", ".5", "5.", "05.2", "1e5", "-1.5E-3", ""]),
        ["1.50", "2", "0.5", "5", "5.2", "1e5", "-1.5E-3", "-"]
    );
    assert_eq!(
        stored("v", &["1,234", "1,234.5", "1'000", "2,000,000"]),
        ["1234", "1234.5", "1000", "2000000"]
    );
    assert_eq!(
        stored("v", &["1.234", "1.234,5", "1\u{a0}000,25", "0,125"]),
        ["1234", "1234.5", "1000.25", "0.125"]
    );
    assert_eq!(stored("v", &["1.234", "2.345"]), ["1.234", "2.345"]);
}

#[test]
fn true_and_false_are_booleans() {
    assert_eq!(stored("v", &["true", "FALSE", "on"]), ["true", "false", r#""on""#]);
}

#[test]
fn identifiers_stay_text_in_the_whole_column() {
    assert_eq!(stored("v", &["120", "007"]), [r#""120""#, r#""007""#]);
    assert_eq!(stored("v", &["1e5", "1f3", "123"]), [r#""1e5""#, r#""1f3""#, r#""123""#]);
    assert_eq!(stored("v", &["2.3.9", "2.4"]), [r#""2.3.9""#, r#""2.4""#]);
    assert_eq!(stored("v", &["192.168.100.200"]), [r#""192.168.100.200""#]);
    assert_eq!(stored("firmware", &["2.10"]), [r#""2.10""#]);
    assert_eq!(stored("sensor_id", &["42"]), [r#""42""#]);
}

#[test]
fn a_doubtful_comma_is_settled_from_the_whole_file_or_asked_about() {
    let doubtful = format!("time;v\n{}", "2024-01-31 10:00;1,234\n".repeat(30_000));
    assert_refused(&doubtful, &defaults(), "--decimal");
    assert_eq!(read(format!("{doubtful}2024-01-31 11:00;0,5\n")).values("v")[0], "1.234");
    assert_eq!(
        read("time;v;note\n2024-01-31;1.234;ok\n2024-02-01;2.345;1,2\n").values("v"),
        ["1.234", "2.345"]
    );
    let options = IngestOptions { decimal: Some(DecimalMark::Point), ..defaults() };
    assert_eq!(read_with("time;v\n2024-01-31;1,234\n", &options).values("v"), ["1234"]);
}

#[test]
fn text_among_numbers_is_kept_and_reported() {
    let text = "time;v\n2024-01-31;1,5\n2024-02-01;n/a\n2024-02-02;-200,0\n2024-02-03;-200\n";
    let outcome = read(text);
    assert_eq!(outcome.values("v"), ["1.5", r#""n/a""#, "-200.0", "-200"]);
    let note = outcome.summary.inputs[0].text_among_numbers.as_ref().unwrap();
    assert_eq!((note.count, note.line, &*note.column, &*note.text), (1, 3, "v", "n/a"));
    assert!(read("time,rh\n2024-01-31,43.5 %\n").summary.inputs[0].text_among_numbers.is_some());
    let options = IngestOptions { missing: vec!["n/a".into(), "-200".into()], ..defaults() };
    assert_eq!(read_with(text, &options).values("v"), ["1.5", "-", "-", "-"]);
}

#[test]
fn quoted_cells_hold_delimiters_quotes_and_lines() {
    let outcome = read("time,note,size\n2024-01-31,\"a, \"\"b\"\"\nc\",5\" pipe\nsoon,,\n");
    assert_eq!(outcome.values("note"), [r#""a, \"b\"\nc""#]);
    assert_eq!(outcome.values("size"), [r#""5\" pipe""#]);
    assert_eq!(outcome.rejected_lines(), [4]);
}

#[test]
fn a_broken_quote_spoils_only_its_line() {
    for last in ["d", "d\"", "\"d\""] {
        let outcome =
            read(format!("time,note\n2024-01-01,a\n2024-01-02,\"b\n2024-01-03,c\n2024-01-04,{last}\n"));
        assert_eq!((outcome.readings.len(), outcome.rejected_lines()), (3, vec![3]), "{last}");
        assert_eq!(outcome.rejects[0]["text"], "2024-01-02,\"b");
    }
}

#[test]
fn bad_rows_are_set_aside_with_their_causes() {
    let mut text = CLEAN.replace("temp\n", "temp\na,never,off\n").into_bytes();
    text.extend(
        b",2024-01-31,1\na,,1\na,2024-01-31\na,2024-01-31,1,2\n#7,2024-02-30,1\na,2024-01-31,\xb0C\n",
    );
    let outcome = read(text);
    assert_eq!((outcome.readings.len(), outcome.rejected_lines()), (2, vec![2, 5, 6, 7, 8, 9, 10]));
    let causes =
        ["not a valid time", "no device", "no time", "row has 2", "row has 4", "2024-02-30", "not UTF-8"];
    for (index, cause) in causes.iter().enumerate() {
        assert!(outcome.reason(index).contains(cause), "{}", outcome.reason(index));
    }
    assert_eq!(outcome.rejects[6]["hex"], "612c323032342d30312d33312cb043");
    assert!(!outcome.summary.is_complete());
    assert_refused(b"time,\xb0C\n2024-01-31,1\n", &defaults(), "in the header, the text is not UTF-8");
}

#[test]
fn the_device_is_found_from_names_and_values() {
    let device = |header: &str, first: &str, second: &str| {
        read(format!("time,{header}\n2024-01-31,{first}\n2024-02-01,{second}\n")).devices.remove(0)
    };
    assert_eq!(device("id,Serial Number", "x,007", "y,008"), "007");
    assert_eq!(device("id", "7", "7"), "7");
    assert_eq!(device("id", "1", "2"), "probe");
    assert_eq!(device("sensor", "21.5", "21.6"), "probe");
    let named = |name: &str| IngestOptions { device: Some(Device::Field(name.into())), ..defaults() };
    assert_eq!(read_with(CLEAN, &named("Temp")).devices, ["21.50", "-3"]);
    assert_refused(
        CLEAN,
        &named("unit"),
        "--device names \"unit\", but the fields are \"device\", \"time\", \"temp\"",
    );
    let fixed = IngestOptions { device: Some(Device::Id("roof".into())), ..defaults() };
    assert_eq!(read_with(CLEAN, &fixed).devices, ["roof", "roof"]);
}

#[test]
fn a_broken_quote_over_two_lines_beside_the_time_title_spoils_one_row() {
    let outcome = read(format!("{CLEAN}time,\"x\ny\"z\nc,2024-01-31 10:30,1\n"));
    assert_eq!(outcome.devices, ["a", "b", "c"]);
    assert_eq!(outcome.rejected_lines(), [4, 5]);
}
