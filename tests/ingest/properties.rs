use std::io::{self, Cursor, Read};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use settee::ingest::{IngestOptions, Input, Plan};

use crate::support::*;

/// A heading, and a row to repeat under it.
const SEEDS: [(&str, &str); 6] = [
    ("Title\ndevice,time,v,note\n", "é,2024-01-31 10:00:00.5 +01:00,1.5,\"a,\"\"b\"\"\nc\"\n"),
    ("Date;Time (Europe/Paris);v\n", "31 Jan 2024;2:05 PM;1.234,5\r\n"),
    ("", "{\"serial\":\"a\\n\",\"ts\":1706695200.5,\"o\":{\"v\":[1,{}]}}\n"),
    ("[\n", " {\n  \"id\": \"a\",\n  \"ts\": \"2024-01-31T10:00:00Z\",\n  \"w\": [\n   {}\n  ]\n },\n"),
    ("[", "{\"id\":\"a\",\"ts\":\"2024-01-31T10:00:00Z\"},"),
    ("", "m,id=a\\ b v=1i,s=\"x\\\"\" 1706695200\n"),
];

type Edit = (Index, usize, &'static [u8]);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let pieces: Vec<&[u8]> = b"\"\\{}[],;:=.-+e09 #\n\r\0\xff"
        .chunks(1)
        .chain([&b""[..], "é".as_bytes(), b"99999999999"])
        .collect();
    prop::collection::vec((any::<Index>(), 0..4_usize, select(pieces)), 1..8)
}

fn damaged(text: String, edits: Vec<Edit>) -> Vec<u8> {
    let mut bytes = text.into_bytes();
    for (at, len, piece) in edits {
        let at = at.index(bytes.len());
        bytes.splice(at..bytes.len().min(at + len), piece.iter().copied());
    }
    bytes
}

/// Gives a few bytes at a time, slowly enough for chunks to be cut between them.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        std::thread::sleep(Duration::from_micros(50));
        let len = self.1.min(buffer.len());
        self.0.read(&mut buffer[..len])
    }
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn damaged_input_gives_valid_readings_or_an_error(
        (heading, row) in select(&SEEDS[..]),
        rows in 1..5_usize,
        edits in edits(),
        missing in prop::option::of(Just("1".to_owned())),
    ) {
        let options = IngestOptions { missing: missing.into_iter().collect(), ..defaults() };
        if let Ok(outcome) = try_file("a", damaged(heading.to_owned() + &row.repeat(rows), edits), &options) {
            prop_assert!(outcome.times().iter().all(|ts| ts.parse::<jiff::Timestamp>().is_ok()));
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn readings_do_not_depend_on_where_chunks_are_cut(
        (heading, row) in select(&SEEDS[..]),
        edits in edits(),
        step in 1..60_usize,
    ) {
        // A long first stretch of blank lines ends the examination before the damage arrives.
        let start = heading.to_owned() + &row.repeat(30) + &(" ".repeat(1023) + "\n").repeat(200);
        let rest = damaged(row.repeat(6), edits);
        let run = |step| {
            let reader = Cursor::new(start.clone()).chain(Trickle(Cursor::new(rest.clone()), step));
            let (memory, folder) = (Memory::default(), tempfile::tempdir().unwrap());
            let plan = Plan::examine([Input::stdin(Box::new(reader))], &defaults(), None).unwrap();
            let summary = plan.run(&memory, folder.path(), |_, _| {}).unwrap();
            (memory.0.into_inner().split_off(30), summary.first_rejects.first().map(|reject| reject.line))
        };
        prop_assert_eq!(run(step), run(usize::MAX), "{:?}", String::from_utf8_lossy(&rest));
    }
}
