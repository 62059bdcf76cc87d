use std::io::{self, Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use settee::ingest::{Input, Plan};

use crate::support::*;

/// Waits for `count` readings. The limit is generous: a fault here waits for input, so forever.
#[track_caller]
fn await_readings(memory: &Memory, count: usize) {
    let deadline = Instant::now() + Duration::from_secs(10);
    while memory.0.lock().len() < count {
        assert!(Instant::now() < deadline, "reading {count} was not stored");
        thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn each_reading_is_stored_while_the_pipe_is_quiet() {
    let scripts = [
        ["{\"ts\":1706695200}\n", "{\"ts\":\n{\"ts\":1706695201}\n{\"t", "s\":1706695202}"],
        ["[\n {\n  \"ts\": 1706695200\n }", ",\n {\"ts\": 1706695201}", ",{\"ts\": 1706695202}"],
        ["Log\ntime,v\n1706695200,1\n", "1706695209,\"x\n1706695201,2\n17066", "95202,3\n"],
        ["m v=1 1706695200\n", "m v=2 1706695201\nm v=3 170669520", "2\n"],
    ];
    for script in scripts {
        let (memory, folder) = (Memory::default(), tempfile::tempdir().unwrap());
        thread::scope(|scope| {
            let (reader, mut writer) = io::pipe().unwrap();
            scope.spawn(|| {
                let plan = Plan::examine([Input::stdin(Box::new(reader))], &defaults(), None).unwrap();
                plan.run(&memory, folder.path(), |_, total| assert_eq!(total, None)).unwrap()
            });
            for (index, piece) in script.iter().enumerate() {
                writer.write_all(piece.as_bytes()).unwrap();
                await_readings(&memory, index + 1);
            }
        });
        let stored = memory.0.into_inner();
        assert_eq!((stored.len(), &*stored[2].0), (3, "stdin"));
        assert!(stored[2].1.contains("2024-01-31T10:00:02Z"), "{stored:?}");
    }
}

#[test]
fn a_quiet_stream_does_not_hold_up_another() {
    let (memory, folder) = (Memory::default(), tempfile::tempdir().unwrap());
    thread::scope(|scope| {
        let (readers, mut writers): (Vec<_>, Vec<_>) = (0..2).map(|_| io::pipe().unwrap()).unzip();
        scope.spawn(|| {
            let inputs = readers.into_iter().map(|reader| Input::stdin(Box::new(reader)));
            Plan::examine(inputs, &defaults(), None).unwrap().run(&memory, folder.path(), |_, _| {}).unwrap()
        });
        writers.iter_mut().for_each(|writer| writer.write_all(b"m v=1 1706695200\n").unwrap());
        await_readings(&memory, 2);
    });
}

#[test]
fn a_date_order_is_never_guessed() {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"time,v\n01/02/2024 10:00,1\n").unwrap();
    let error = ingest(vec![Input::stdin(Box::new(reader))], &defaults(), None).unwrap_err().to_string();
    assert!(error.starts_with("stdin: the date order") && error.contains("--time-format"), "{error}");

    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"time,v\n01/01/2024 23:00,1\n").unwrap();
    let plan = Plan::examine([Input::stdin(Box::new(reader))], &defaults(), None).unwrap();
    writer.write_all(b"01/02/2024 00:00,1\n").unwrap();
    drop(writer);
    let folder = tempfile::tempdir().unwrap();
    let summary = plan.run(&Memory::default(), folder.path(), |_, _| {}).unwrap();
    assert_eq!((summary.readings, summary.rejected), (1, 1));
}

#[test]
fn an_endless_line_is_refused() {
    let endless =
        |start: &'static str| vec![Input::stdin(Box::new(start.as_bytes().chain(io::repeat(b'x'))))];
    for start in ["", "{\"a\":\""] {
        let error = ingest(endless(start), &defaults(), None).unwrap_err().to_string();
        assert!(error.contains("limit of 4 MiB"), "{error}");
    }
    let outcome = ingest(endless("time,v\n2024-01-31,1\n"), &defaults(), None).unwrap();
    assert_eq!((outcome.readings.len(), outcome.rejected_lines()), (1, vec![3]));
    assert_eq!(outcome.summary.inputs[0].fault.as_deref(), Some("a line has no end within 64 MiB"));
}
