use settee::ingest::{IngestOptions, ZoneUsed};

use crate::support::*;

fn table(times: &[&str]) -> String {
    times.iter().fold("time;v\n".to_owned(), |text, time| text + time + ";1\n")
}

#[test]
fn usual_forms_need_no_option() {
    let cases = [
        ("2024-01-31T14:05:06Z", "2024-01-31T14:05:06Z"),
        ("2024-01-31t14:05:06.123456789z", "2024-01-31T14:05:06.123456789Z"),
        ("2024-01-31 14:05:06,50", "2024-01-31T14:05:06.50Z"),
        ("2024-01-31T14:05:06+05:30", "2024-01-31T08:35:06Z"),
        ("2024-01-31 23:05:06 -0100", "2024-02-01T00:05:06Z"),
        ("2024-01-31 14:05:06+02", "2024-01-31T12:05:06Z"),
        ("2024-01-31T14:05+01:00[Europe/Paris]", "2024-01-31T13:05:00Z"),
        ("2024-01-31 14:05:06 CET", "2024-01-31T13:05:06Z"),
        ("2024-01-31 24:00", "2024-02-01T00:00:00Z"),
        ("2024/1/31", "2024-01-31T00:00:00Z"),
        ("31.01.2024 14.05.06", "2024-01-31T14:05:06Z"),
        ("1/31/24 12:05 AM", "2024-01-31T00:05:00Z"),
        ("Jan 3, 2024, 2:05:06\u{202f}PM", "2024-01-03T14:05:06Z"),
        ("Wed, 03 Jan 2024 14:05:06 GMT", "2024-01-03T14:05:06Z"),
        ("20240131T140506Z", "2024-01-31T14:05:06Z"),
        ("20240131140506", "2024-01-31T14:05:06Z"),
        ("1706709906", "2024-01-31T14:05:06Z"),
        ("1706709906.1", "2024-01-31T14:05:06.100Z"),
        ("1.706709906123e12", "2024-01-31T14:05:06.123Z"),
        ("1706709906123456", "2024-01-31T14:05:06.123456Z"),
        ("1706709906123456789", "2024-01-31T14:05:06.123456789Z"),
    ];
    for (written, expected) in cases {
        assert_eq!(read(table(&[written])).times(), [expected], "{written}");
    }
}

#[test]
fn other_forms_are_refused_until_a_format_is_given() {
    let cases = [
        ("45322.5", "excel", "2024-01-31T12:00:00Z"),
        ("1500", "ms", "1970-01-01T00:00:01.500Z"),
        ("21.04.08 23:00:00", "ymd", "2021-04-08T23:00:00Z"),
        ("21.04.08 23:00:00", "%y.%m.%d %H:%M:%S", "2021-04-08T23:00:00Z"),
        ("01/02/2024", "mdy", "2024-01-02T00:00:00Z"),
        ("2024-031 14h +0100", "%Y-%j %Hh %z", "2024-01-31T13:00:00Z"),
        ("2024013114", "%Y%m%d%H", "2024-01-31T14:00:00Z"),
    ];
    for (written, format, expected) in cases {
        let text = table(&[written; 4]);
        assert_refused(&text, &defaults(), "--time-format");
        assert_eq!(read_with(&text, &time_format(format)).times(), [expected; 4], "{written}");
    }
    assert_refused(table(&["1.7E+12"]), &defaults(), "--time-format");
    assert_refused(table(&["2024-01-31"]), &time_format("%d/%m/%Y"), "does not fit --time-format");
    assert_refused(table(&["2024-01-31"]), &time_format("DD/MM/YYYY"), "strftime");
}

#[test]
fn date_order_is_settled_from_the_whole_file() {
    let doubtful = table(&["01/02/2024 10:00"; 30_000]);
    assert_refused(
        &doubtful,
        &defaults(),
        "--time-format dmy for 1 February 2024, or --time-format mdy for 2 January",
    );
    assert_eq!(read(format!("{doubtful}13/02/2024 10:00;1\n")).times()[0], "2024-02-01T10:00:00Z");
    assert_eq!(read(format!("{doubtful}02/13/2024 10:00;1\n")).times()[0], "2024-01-02T10:00:00Z");
    assert_eq!(read(table(&["01/01/2024"])).times(), ["2024-01-01T00:00:00Z"]);
}

#[test]
fn one_slip_does_not_set_the_date_order() {
    assert_refused(table(&["13/01/2024", "01/14/2024"]), &defaults(), "more than one order");
    let outcome = read(table(&[&["13/01/2024"][..], &["01/02/2024"; 30_000], &["01/14/2024"; 20]].concat()));
    assert_eq!((&*outcome.times()[0], outcome.rejected_lines()), ("2024-01-02T00:00:00Z", vec![2]));
}

#[test]
fn the_time_is_found_in_one_column_or_two() {
    let fields = |text: &str| read(text).description().time_fields.clone();
    assert_eq!(fields("_start,_time\n2020-01-01T00:00:00Z,2024-01-31T10:00:00Z\n"), ["_time"]);
    assert_eq!(fields("counter,logged\n1706709906,2024-01-31 10:00\n"), ["logged"]);
    assert_eq!(fields("date,firmware\n2024-01-31,2.3.9\n"), ["date"]);
    for text in ["Time,v,Date\n14:05,1,31/01/2024\n", "Date,Time\n2024-01-31 00:00:00,2:05 PM\n"] {
        assert_eq!(read(text).times(), ["2024-01-31T14:05:00Z"]);
    }
    assert_refused("a,b\n1,2\n", &defaults(), "found no time field among \"a\", \"b\"; name it with --time");
    assert_refused("from,to\n2024-01-31 10:00,2024-01-31 11:00\n", &defaults(), "choose one with --time");
    assert_refused("date,hour\n2024-01-31,14\n", &defaults(), "--time 'date,hour'");
}

#[test]
fn a_format_for_the_date_alone_keeps_the_time_of_day() {
    for (date, format) in [("01/02/2024", "%d/%m/%Y"), ("45323", "excel")] {
        for text in [format!("Date,Time,v\n{date},14:05,1\n"), format!("Date,v\n{date} 14:05,1\n")] {
            assert_refused(&text, &defaults(), &format!("\"{date}"));
            assert_eq!(read_with(&text, &time_format(format)).times(), ["2024-02-01T14:05:00Z"]);
        }
    }
}

#[test]
fn named_time_fields_may_hold_commas() {
    let text = "\"day, local\",\"clock, local\",\"sent, UTC\"\n2024-01-31,14:05,2024-02-01 09:00\n";
    let time =
        |names: &str| read_with(text, &IngestOptions { time: Some(names.into()), ..defaults() }).times();
    assert_eq!(time("day, local,clock, local"), ["2024-01-31T14:05:00Z"]);
    assert_eq!(time("sent, UTC"), ["2024-02-01T09:00:00Z"]);
}

#[test]
fn the_zone_comes_from_the_row_the_option_or_the_header() {
    let headings = [
        "\"Date Time, GMT+02:00\",v",
        "Time (UTC+2),v",
        "Time (Europe/Berlin),v",
        "Time zone: +02:00\ntime,v",
        "Roof logger (GMT+2)\ntime,v",
        "utc_offset_seconds,timezone\n7200,Europe/Berlin\n\ntime,v",
        "time,v\nCEST,°C",
    ];
    for heading in headings {
        let text = format!("{heading}\n2024-07-01 12:00,1\n2024-07-01T12:00Z,2\n");
        let outcome = read(&text);
        assert_eq!(outcome.times(), ["2024-07-01T10:00:00Z", "2024-07-01T12:00:00Z"], "{heading}");
        assert!(matches!(outcome.description().zone, ZoneUsed::InHeader(_)));
        assert_eq!(
            read_with(&text, &zone("-05:00")).times(),
            ["2024-07-01T17:00:00Z", "2024-07-01T12:00:00Z"]
        );
    }
    assert_eq!(read(table(&["2024-07-01 12:00"])).description().zone, ZoneUsed::AssumedUtc);
    assert_eq!(read(table(&["1706709906"])).description().zone, ZoneUsed::InEachRow);
    assert_refused("Time (CST),v\n2024-07-01 12:00,1\n", &defaults(), "--tz");
    assert_refused("Time (CET/CEST),v\n2024-07-01 12:00,1\n", &defaults(), "--tz");
    assert_refused(table(&["2024-07-01"]), &zone("Mars/Olympus"), "--tz");
}

/// The UTC clock times and rejected lines of rows on the night that Berlin's clocks went back.
fn autumn_night(clocks: &str) -> (String, Vec<u64>) {
    let rows: String = clocks.split(' ').map(|clock| format!("2024-10-27 {clock},1\n")).collect();
    let outcome = read_with(format!("time,v\n{rows}"), &zone("Europe/Berlin"));
    let times: Vec<_> = outcome.times().iter().map(|ts| ts[11..16].to_owned()).collect();
    (times.join(" "), outcome.rejected_lines())
}

#[test]
fn a_repeated_hour_is_told_apart_by_row_order_or_rejected() {
    assert_eq!(autumn_night("01:30 02:00 02:30 02:00 02:30 03:00").0, "23:30 00:00 00:30 01:00 01:30 02:00");
    assert_eq!(autumn_night("03:00 02:30 02:00 02:30 02:00 01:30").0, "02:00 01:30 01:00 00:30 00:00 23:30");
    assert_eq!(autumn_night("01:00 02:00 02:00 03:00").0, "23:00 00:00 01:00 02:00");
    assert_eq!(autumn_night("01:30 02:30 03:30"), ("23:30 02:30".to_owned(), vec![3]));
    assert_eq!(autumn_night("01:00 01:00 02:00 02:00 03:00").1, [4, 5]);
}

#[test]
fn a_skipped_hour_is_rejected() {
    let outcome = read_with(table(&["2024-03-31 02:30", "2024-03-31 03:30"]), &zone("Europe/Berlin"));
    assert_eq!(outcome.times(), ["2024-03-31T01:30:00Z"]);
    assert!(outcome.reason(0).contains("clocks went forward"));
}
