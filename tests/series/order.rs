//! Time order, and the bounds of a read.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use settee::{MutateSpec, Timestamp};

use crate::support::{BUCKET, Fixture, at, reading};

const TIMES: [&str; 14] = [
    "0000-01-01T00:00:00Z",
    "1500-06-01T10:00:00.000000001Z",
    "1969-12-31T22:59:59.999999999Z",
    "1969-12-31T23:00:00Z",
    "1969-12-31T23:59:59.5Z",
    "1969-12-31T23:59:59.9999999Z",
    "1970-01-01T00:00:00Z",
    "2026-12-01T23:00:00Z",
    "2026-12-01T23:00:00.000000001Z",
    "2026-12-01T23:00:00.25Z",
    "2026-12-01T23:59:59.999999999Z",
    "2026-12-02T00:00:00Z",
    "2026-12-02T00:00:00.10Z",
    "9999-12-30T21:59:59.999999999Z",
];

#[test]
fn every_kind_of_bound_gives_the_readings_within_it_in_time_order() {
    let time = |text: &str| text.parse::<Timestamp>().unwrap();
    let edges = TIMES.map(time).into_iter().chain([Timestamp::MIN, Timestamp::MAX]);
    let bounds: Vec<_> = edges.flat_map(|edge| [Included(edge), Excluded(edge)]).chain([Unbounded]).collect();
    // Each stride is coprime with the count, so it visits every time.
    for stride in [1, 5, 13] {
        let fixture = Fixture::new();
        for index in 0..TIMES.len() {
            fixture.add(&[at(TIMES[index * stride % TIMES.len()])]);
        }
        for _ in 0..2 {
            for range in bounds.iter().flat_map(|&start| bounds.iter().map(move |&end| (start, end))) {
                let expected = TIMES.into_iter().filter(|text| range.contains(&time(text))).map(at);
                assert_eq!(fixture.read("d", range), expected.collect::<Vec<_>>(), "{range:?}");
            }
            fixture.store.compact().unwrap();
        }
        for text in TIMES {
            let key = format!("reading::d::{}", text[..13].replace(['-', 'T'], ""));
            assert!(fixture.collection("readings").exists(&key).unwrap(), "{key}");
        }
    }
}

#[test]
fn readings_that_an_application_appended_are_read_in_order_too() {
    let fixture = Fixture::new();
    fixture.add(&[reading(10, 1), reading(30, 1)]);
    let theirs = [r#"{"ts":"2026-12-01T09:20:00+01:00"}"#, r#"{"note":"no time"}"#];
    let append = MutateSpec::array_append("readings", theirs.join(" , "));
    fixture.collection("readings").mutate_in(BUCKET, &[append]).unwrap();
    for _ in 0..2 {
        assert_eq!(fixture.read("d", ..), [theirs[1], &reading(10, 1), theirs[0], &reading(30, 1)]);
        fixture.store.compact().unwrap();
    }
}
