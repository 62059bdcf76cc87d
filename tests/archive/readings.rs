//! The files: their names, columns and order.

use std::fs::{self, File};

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use settee::lake::archive::{ArchiveError, ArchiveOptions};

use crate::support::{Gateway, Lake, key, time};

fn names(lake: &Lake) -> Vec<String> {
    lake.files().iter().map(|path| path.strip_prefix(lake.path()).unwrap().display().to_string()).collect()
}

#[test]
fn each_run_adds_files_for_the_hours_that_have_closed() {
    let (gateway, lake) = (Gateway::at(26), Lake::new());
    for hour in [3, 25, 26, 99] {
        gateway.add("d", hour, [hour as u32]);
    }
    let named =
        |name| gateway.run(&lake, &ArchiveOptions { gateway: Some(name), ..ArchiveOptions::default() });
    assert!(matches!(named("../x"), Err(ArchiveError::BadGateway(_))));
    let summary = named("north").unwrap();
    assert_eq!((summary.readings, summary.files, summary.open_hours), (2, 2, 2));
    let before = Vec::from_iter(lake.files().into_iter().map(|path| (fs::read(&path).unwrap(), path)));

    gateway.pass(1);
    assert!(matches!(named("south"), Err(ArchiveError::OtherGateway(_))));
    assert_eq!(gateway.archive(&lake).readings, 1);
    assert!(before.iter().all(|(bytes, path)| fs::read(path).unwrap() == *bytes));
    assert_eq!(
        names(&lake),
        [
            "day=2026-12-01/north-00-23.parquet",
            "day=2026-12-02/north-00-01.parquet",
            "day=2026-12-02/north-02-02.parquet"
        ]
    );

    fs::remove_file(&before[0].1).unwrap();
    assert_eq!(gateway.archive(&lake).files, 1);
    assert_eq!(lake.ids(), [3, 25, 26]);
}

#[test]
fn a_run_clears_away_its_own_half_written_files_and_no_others() {
    let (gateway, lake) = (Gateway::at(1), Lake::new());
    gateway.add("d", 0, [1]);
    let day = lake.path().join("day=2026-12-01");
    let drafts =
        [".north-00-23.parquet.Ab12cd.tmp", ".north-1-00-23.parquet.Ab12cd.tmp"].map(|it| day.join(it));
    fs::create_dir(day).unwrap();
    drafts.iter().for_each(|draft| fs::write(draft, "PAR1").unwrap());
    gateway.run(&lake, &ArchiveOptions { gateway: Some("north"), ..ArchiveOptions::default() }).unwrap();
    assert_eq!(drafts.map(|draft| draft.exists()), [false, true]);
}

#[test]
fn a_name_keeps_the_type_that_any_gateway_first_gave_it() {
    let (first, second, lake) = (Gateway::at(1), Gateway::at(1), Lake::new());
    let ts = r#""ts":"2026-12-01T00:00:00Z""#;
    first.series.append("a", format!(r#"{{{ts},"serial":"a","v":1,"on":true}}"#)).unwrap();
    first.archive(&lake);
    second
        .series
        .append("b", format!(r#"{{{ts},"serial":7,"v":"x","V":2.5,"day":"Tue","on":{{"n": [1]}}}}"#))
        .unwrap();
    second.archive(&lake);

    let mut rows = lake.rows();
    rows.sort_by_key(|row| row["serial"].to_string());
    let shown = |row: &std::collections::BTreeMap<String, Field>| {
        let fields = row.iter().filter(|(name, _)| *name != "ts" && *name != "_form");
        Vec::from_iter(fields.map(|(name, field)| format!("{name}={field}"))).join(" ")
    };
    assert_eq!(shown(&rows[0]), r#"on=true serial="a" v=1.0"#);
    assert_eq!(
        shown(&rows[1]),
        r#"V__number=2.5 day__text="Tue" on__json="{"n": [1]}" serial="b" serial__number=7.0 v__text="x""#
    );
}

#[test]
fn rows_are_sorted_in_groups_with_statistics() {
    let (gateway, lake) = (Gateway::at(2), Lake::new());
    let readings = |device: usize| {
        (0..7_000).rev().map(move |n| {
            let ts = time(0) + jiff::SignedDuration::from_millis(n * 1_001);
            format!(
                r#"{{"ts":"{ts}","n":{},"few":{},"rare":{}}}"#,
                n as f64 / 8.0,
                n % 300,
                if n % 9 == device as i64 { "true" } else { "null" }
            )
        })
    };
    for device in 0..11 {
        gateway.series.append_all(readings(device).map(|json| (format!("d{device}"), json))).unwrap();
    }
    gateway.series.finish().unwrap();
    assert_eq!(gateway.evict(&lake, 2).evicted_hours, 2);

    let file = SerializedFileReader::new(File::open(&lake.files()[0]).unwrap()).unwrap();
    let ends = |group: usize| {
        let statistics = file.metadata().row_group(group).column(0).statistics().unwrap().clone();
        [statistics.min_bytes_opt(), statistics.max_bytes_opt()]
            .map(|end| String::from_utf8(end.unwrap().into()).unwrap())
    };
    assert_eq!(
        (file.num_row_groups(), ends(0), ends(1)),
        (2, ["d0".into(), "d4".into()], ["d4".into(), "d9".into()])
    );
    assert_eq!(gateway.read("d4"), Vec::from_iter(readings(4).rev()));
}

#[test]
fn what_an_application_put_in_a_bucket_comes_back_too() {
    let (gateway, lake) = (Gateway::at(3), Lake::new());
    let wide = Vec::from_iter((0..5_000).map(|n| format!(r#""k{n}":{n}"#))).join(",");
    let odd = [
        "7".into(),
        r#"["x", {}]"#.into(),
        r#"{"v":1}"#.into(),
        r#"{"ts":1796086900}"#.into(),
        r#"{"ts":"2026-12-01T03:30:00+02:00"}"#.into(),
        r#"{"ts":"1969-12-31T23:59:59.999999999Z"}"#.into(),
        r#"{"ts":"9999-12-31T23:59:59Z"}"#.into(),
        r#"{"ts":"2026-12-01T01:59:60Z","ts":"2026-12-01T01:00:00Z"}"#.into(),
        format!(r#"{{"ts":"2026-12-01T01:10:00.10Z",{wide}}}"#),
        r#"{"v":1}"#.into(),
    ];
    for device in ["sealed", "unsealed"] {
        gateway.put(device, 1, &odd);
        if device == "sealed" {
            gateway.series.finish().unwrap();
        }
    }
    let expected = gateway.read("sealed");
    assert_eq!(expected.len(), odd.len());
    assert_eq!(gateway.evict(&lake, 3).evicted_hours, 1);
    assert_eq!((gateway.read("sealed"), gateway.read("unsealed")), (expected.clone(), expected));
    assert!(lake.rows().iter().all(|row| row.len() <= 1_005));
}

#[test]
fn an_item_that_is_no_bucket_is_named_and_keeps_its_hour() {
    let (gateway, lake) = (Gateway::at(3), Lake::new());
    gateway.add("a", 0, [1]);
    gateway.add("a", 1, [2]);
    gateway.readings().upsert(key("b", 1), b"\xff").unwrap();
    let summary = gateway.evict(&lake, 3);
    assert_eq!((summary.first_left_out, summary.evicted_hours), (vec![key("b", 1)], 1));
    assert_eq!(summary.kept[0].key, key("b", 1));
    assert_eq!(lake.ids(), [1, 2]);
}
