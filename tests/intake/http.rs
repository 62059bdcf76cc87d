//! `/settee/ingest` and InfluxDB's write endpoints.

use std::io::Write;

use settee::ingest::{IngestOptions, Plan};
use settee::{Series, Store};

use crate::support::*;

const INGEST: &str = "/settee/ingest";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn each_format_gives_what_ingest_makes_of_the_file() {
    let (table, lines) = (include_str!("../../examples/readings.csv"), [reading("a", 0), reading("b", 1)]);
    let utf16 = "\u{feff}Logger 7\r\nStation;Date;Time;T\r\nä;31.01.2024;10:00;21,50\r\n".encode_utf16();
    let many = String::from_iter((0..12_000).map(|at| reading(&format!("d{}", at % 7), at / 7) + "\n"));
    let files: [Vec<u8>; 9] = [
        table.into(),
        table.replace(',', "\t").into(),
        utf16.flat_map(u16::to_le_bytes).collect(),
        lines.join("\n").into(),
        lines[0].replace(',', ",\n  ").into(),
        format!("[\n{}\n]", lines.join(",\n")).into(),
        "air,host=a\\ b v=2i,s=\"x\" 1706695200000\nair,host=c v=1 1706695201000\n".into(),
        gzip(table),
        zstd::encode_all(many.as_bytes(), 1).unwrap(),
    ];
    for (number, bytes) in files.iter().enumerate() {
        let (gateway, store, dir) = (gateway(), Store::temp().unwrap(), tempfile::tempdir().unwrap());
        let path = dir.path().join("http");
        std::fs::write(&path, bytes).unwrap();
        let plan = Plan::examine([path], &IngestOptions::default(), None).unwrap();
        let summary = plan.run(&Series::open(&store, SCOPE).unwrap(), dir.path(), |_, _| {}).unwrap();
        let reply = gateway.post(INGEST, bytes).json();
        assert!(
            summary.readings > 0 && gateway.stored() == stored_in(&store, SCOPE),
            "file {number}: {reply}"
        );
        assert_eq!([&reply["readings"], &reply["rejected"]], [summary.readings, 0]);
        assert_eq!(gateway.post(INGEST, bytes).json()["duplicates"], summary.readings);
    }
}

#[cfg(feature = "lake")]
#[test]
fn parquet_is_taken_with_or_without_times() {
    let parquet = |row: &str| {
        let (mut writer, mut bytes) = (settee::lake::ParquetWriter::new().unwrap(), Vec::new());
        writer
            .push(&settee::query::Value::from_json(row).unwrap())
            .and_then(|()| writer.finish(&[], &mut bytes))
            .unwrap();
        bytes
    };
    let (gateway, timed) = (gateway(), parquet(&reading("a", 0)));
    gateway.post(INGEST, &timed).is(200, r#""readings":1"#);
    gateway.post(INGEST, parquet(r#"{"serial":"b","v":1}"#)).is(200, r#""readings":1"#);
    gateway.post(INGEST, &timed[..timed.len() / 2]).is(400, "Parquet");
    assert_eq!(
        gateway.stored_lately(),
        [format!("a {}", reading("a", 0)), r#"b {"ts":"NOW","serial":"b","v":1}"#.into()]
    );
}

#[test]
fn options_are_parameters_and_an_ambiguous_body_stores_nothing() {
    let (gateway, table) = (gateway(), "when,v\n01/02/2024 10:00,-200\n");
    gateway.post(INGEST, table).is(400, "time-format");
    gateway
        .post(INGEST, format!(r#"{{"data":[{},{}]}}"#, reading("a", 0), reading("a", 1)))
        .is(400, "that array");
    gateway.post("/settee/ingest?devise=a", table).is(400, "is not an option");
    gateway.post("/settee/ingest?tz=Mars", table).is(400, "Mars");
    gateway.post("/settee/ingest?scope=no.such", table).is(404, "no.such");
    assert!(gateway.stored().is_empty());
    gateway.store.ensure_collection("farm.north.notes").unwrap();
    let path =
        "/settee/ingest?scope=farm.north&device-id=roof&time=when&time-format=dmy&tz=+02:00&missing=-200";
    gateway.post(path, table).is(200, r#""readings":1"#);
    let expected = r#"roof {"ts":"2024-02-01T08:00:00Z","when":"01/02/2024 10:00"}"#;
    assert_eq!(stored_in(&gateway.store, "farm.north"), [expected]);
}

#[test]
fn rows_without_a_time_get_their_arrival_time() {
    let gateway = gateway();
    let mixed = format!("{}\n{{\"serial\":\"d\",\"v\":1}}", reading("d", 0));
    for body in [r#"{"serial":"a","v":1}"#, "station,v\nb,1\nb,1\n", "air,host=c v=1", &mixed] {
        gateway.post(INGEST, body).is(200, r#""rejected":0"#);
    }
    assert_eq!(
        gateway.stored_lately(),
        [
            r#"a {"ts":"NOW","serial":"a","v":1}"#,
            r#"b {"ts":"NOW","station":"b","v":1}"#,
            r#"b {"ts":"NOW","station":"b","v":1}"#,
            r#"c {"ts":"NOW","_measurement":"air","host":"c","v":1}"#,
            &format!("d {}", reading("d", 0)),
            r#"d {"ts":"NOW","serial":"d","v":1}"#,
        ]
        .map(String::from)
        .into_iter()
        .collect::<Vec<_>>()
    );
}

#[test]
fn bad_rows_are_named_and_kept_and_the_rest_are_stored() {
    let gateway = gateway();
    let reply = gateway.post(INGEST, format!("{}\n{{oops\n{}\n", reading("a", 0), reading("a", 1))).json();
    assert_eq!([&reply["readings"], &reply["rejected"], &reply["errors"][0]["line"]], [2, 1, 2]);
    gateway.post(INGEST, b"\x01\xfe\xff\x02").is(400, r#""rejected":1"#);
    gateway.post(INGEST, "").is(200, r#""readings":0"#);
    let table = "ts,v\n1796112000,1\n1796112001,2\n1796112002,n/a\n";
    gateway.post(INGEST, table).is(200, r#""warning":"line 4: \"n/a\" in \"v\" is not a number"#);
    assert_eq!(gateway.rejected()[0]["text"], "{oops");
    assert_eq!(gateway.counts()["http"]["rejected"], 2);
}

#[test]
fn a_body_that_cannot_be_taken_is_refused_at_once() {
    let gateway = gateway();
    for (header, status) in [
        ("Content-Length: 40000000", 413),
        ("Content-Encoding: br", 415),
        ("Content-Type: multipart/form-data; boundary=x", 415),
        ("Origin: http://elsewhere.example", 403),
    ] {
        let headers = format!("{}{header}\r\n", basic("Administrator:password"));
        gateway.request("POST /settee/ingest", &headers, reading("a", 0).as_bytes()).is(status, "");
    }
    assert!(gateway.stored().is_empty());
}

#[test]
fn each_way_to_log_in_works_and_needs_the_role() {
    let gateway = gateway();
    gateway.add_user("reader", "data_reader[default]");
    gateway.add_user("sensor", "data_writer[default:_default:readings]");
    let token = |login| format!("Authorization: Token {login}\r\n");
    for (path, headers, status) in [
        (INGEST, String::new(), 401),
        (INGEST, basic("reader:secret1"), 403),
        (INGEST, basic("sensor:secret1"), 200),
        ("/write?db=x", String::new(), 401),
        ("/write?db=x&u=sensor&p=wrong", String::new(), 401),
        ("/write?db=x&u=sensor&p=secret1", String::new(), 204),
        ("/api/v2/write?bucket=x", token("secret1"), 401),
        ("/api/v2/write?bucket=x", token("reader:secret1"), 403),
        ("/api/v2/write?bucket=x", token("sensor:secret1"), 204),
    ] {
        let before = gateway.stored().len();
        gateway.request(&format!("POST {path}"), &headers, b"air v=1").is(status, "");
        assert_eq!(gateway.stored().len() - before, usize::from(status < 300), "{path} {headers}");
    }
    gateway.request("GET /pools/default", &token("Administrator:password"), b"").is(401, "");
    gateway.request("GET /settee/ingest", &basic("sensor:secret1"), b"").is(403, "");
}

#[test]
fn influx_writes_take_each_precision_and_report_a_partial_write() {
    let gateway = gateway();
    let counts = [("h", "498920"), ("s", "1796112000"), ("ms", "1796112000000"), ("u", "1796112000000000")];
    for (precision, count) in counts {
        gateway
            .post(&format!("/write?db=x&precision={precision}"), format!("air,host=a v=1 {count}"))
            .is(204, "");
    }
    let points = "air,host=a v=1 1796112000000000000\nair v=\nlog note=\"two\nlines\" 1796112000000000001\n";
    gateway
        .post("/api/v2/write?org=o&bucket=x", gzip(points))
        .is(400, "partial write: unable to parse line 2");
    gateway.post("/write?precision=days", "air v=1 1").is(400, "precision");
    assert_eq!(
        gateway.stored(),
        [
            r#"a {"ts":"2026-12-01T08:00:00Z","_measurement":"air","host":"a","v":1}"#,
            r#"log {"ts":"2026-12-01T08:00:00.000000001Z","_measurement":"log","note":"two\nlines"}"#,
        ]
    );
    gateway.post("/write?db=default.north", "air v=1").is(404, "default.north");
    gateway.store.ensure_collection("default.north.notes").unwrap();
    gateway.post("/write?db=default.north", "air v=1").is(204, "");
    assert_eq!(stored_in(&gateway.store, "default.north").len(), 1);
}

#[test]
fn what_agents_ask_before_they_write_is_answered() {
    let gateway = gateway();
    gateway.request("GET /ping", "", b"").is(204, "X-Influxdb-Version");
    gateway.post("/query", "q=CREATE+DATABASE+%22telegraf%22").is(200, r#"{"results":[{"statement_id":0}]}"#);
    gateway.post("/query?q=SHOW+DATABASES", "").is(200, SCOPE);
    gateway.post("/query", "q=SELECT+*+FROM+air").is(400, "not its queries");
}
