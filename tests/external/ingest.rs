use std::sync::Arc;

use arrow_array::*;

use crate::command::Scratch;
use crate::support::parquet;

fn readings(zone: Option<&str>) -> Vec<u8> {
    let times = TimestampMillisecondArray::from(vec![1_796_083_200_000, 1_796_083_260_500]);
    let exact = Decimal128Array::from(vec![Some(12_345_678_901_234_567_890), None]);
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("ts", Arc::new(times.with_timezone_opt(zone))),
        ("level", Arc::new(Float32Array::from(vec![21.1, f32::NAN]))),
        ("exact", Arc::new(exact.with_precision_and_scale(30, 2).unwrap())),
    ];
    parquet(columns, 1)
}

#[test]
fn a_file_or_a_stream_of_parquet_is_ingested() {
    let scratch = Scratch::new();
    scratch.write("pump.snappy.parquet", readings(Some("+00:00")));
    scratch.run("ingest pump.snappy.parquet").ends(0, "Parquet");
    let expected = "{\"ts\":\"2026-12-01T00:00:00Z\",\"level\":21.1,\"exact\":123456789012345678.90}\n\
                    {\"ts\":\"2026-12-01T00:01:00.500Z\"}\n";
    assert_eq!(scratch.run("read pump").ok().text(), expected);
    let again = scratch.feed("ingest --device-id pump --json", readings(Some("+00:00"))).ok().row();
    assert_eq!(again["duplicates"], 2);
}

#[test]
fn partition_folders_add_their_fields_and_local_times_take_the_zone() {
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.path("d/serial=a%2F1")).unwrap();
    scratch.write("d/serial=a%2F1/part-0.parquet", readings(None));
    scratch.write("d/_SUCCESS", "");
    scratch.run("ingest d --tz +02:00").ok();
    assert_eq!(scratch.run("read a/1").ok().rows()[0]["ts"], "2026-11-30T22:00:00Z");
}

#[test]
fn a_cut_file_is_refused_and_a_column_named_par1_is_not_parquet() {
    let (scratch, whole) = (Scratch::new(), readings(None));
    scratch.write("cut.parquet", &whole[..whole.len() / 2]);
    scratch
        .run("ingest cut.parquet")
        .ends(1, "cut.parquet: this is not a Parquet file, or its end has been cut off");
    assert_eq!(
        scratch.feed("ingest --json", "PAR1,time\n3,2026-12-01T00:00:00Z\n").ok().row()["readings"],
        1
    );
}
