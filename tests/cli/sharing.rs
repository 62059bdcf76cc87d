//! Commands that find the store open in another process.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{EXAMPLE, Ran, Scratch};

const SOCKET: &str = "settee-data/.owner.sock";

#[track_caller]
fn wait_until(mut is_done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_done() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn reading(device: &str, second: u32) -> String {
    let time = jiff::Timestamp::from_second(1_780_000_000 + i64::from(second)).unwrap();
    format!("{{\"serial\":\"{device}\",\"ts\":\"{time}\",\"v\":{second}}}\n")
}

fn send(child: &mut Child, text: &str) {
    child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
}

pub fn signal(child: &Child, name: &str) {
    assert!(
        Command::new("sh").arg("-c").arg(format!("kill -{name} {}", child.id())).status().unwrap().success()
    );
}

fn wait_for_readings(scratch: &Scratch, device: &str, count: usize) {
    wait_until(|| scratch.run(&format!("read {device}")).rows().len() == count);
}

/// A streaming ingest that has the store, with one reading of the device `live`.
fn owner(scratch: &Scratch, flags: &str) -> Child {
    let mut child = scratch.spawn(&format!("ingest {flags}"));
    send(&mut child, &reading("live", 0));
    wait_until(|| scratch.path(SOCKET).exists());
    wait_for_readings(scratch, "live", 1);
    child
}

/// A store with more to print than pipes and sockets hold.
fn with_large_item() -> Scratch {
    let scratch = Scratch::new();
    scratch.feed("put c large", vec![b'x'; 4 << 20]).ok();
    scratch
}

/// A `get` that has started to print, and whose output nobody reads.
fn stalled(scratch: &Scratch) -> Child {
    let mut child = scratch.spawn("get c large");
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

#[test]
fn commands_do_the_same_by_way_of_an_owner() {
    let (alone, shared) = (Scratch::new(), Scratch::new());
    alone.feed("ingest", reading("live", 0)).ok();
    let child = owner(&shared, "--sync 1s");
    assert_eq!(fs::metadata(shared.path(SOCKET)).unwrap().permissions().mode() & 0o777, 0o600);
    for scratch in [&alone, &shared] {
        fs::create_dir(scratch.path("sub")).unwrap();
        fs::copy(EXAMPLE, scratch.path("sub/in.csv")).unwrap();
        scratch.write("sub/docs.json", "{\"id\":1}\nbad\n");
    }
    let both = [reading("live", 0), reading("live", 1)].concat();
    for (line, input) in [
        ("ingest in.csv", ""),
        ("ingest", &*both),
        ("read --csv", ""),
        ("read live nobody", ""),
        ("get c missing", ""),
        ("import json -f lines -d docs.json -g %id% -e bad.json", ""),
        ("import csv -d - -g %id%", "id,v\n2,x\n"),
        ("import csv -d /dev/fd/0 -g %id%", "id,v\n3,y\n"),
        ("import csv -d missing.csv -g %id%", ""),
        ("export json -f lines -o out.json --include-data _default._default", ""),
        ("keys _default", ""),
        ("keys a.b", ""),
        ("lookup devices device::SN-001 site nope", ""),
    ] {
        let [first, second] = [&alone, &shared].map(|scratch| {
            let mut command = scratch.command(line);
            command.current_dir(scratch.path("sub")).env("SETTEE_DATA", "../settee-data");
            let mut child = command.spawn().unwrap();
            send(&mut child, input);
            let Ran { status, stdout, stderr } = Ran::wait(child);
            (status, String::from_utf8(stdout).unwrap(), stderr)
        });
        assert_eq!(first, second, "{line}");
    }
    assert_eq!(fs::read_to_string(shared.path("sub/out.json")).unwrap().lines().count(), 3);
    assert_eq!(fs::read_to_string(shared.path("sub/bad.json")).unwrap(), "bad\n");
    let value: Vec<u8> = (0..1_000_000_u32).map(|number| (number % 251) as u8).collect();
    shared.feed("put c k", &value).ok();
    assert!(shared.run("get c k").ok().stdout == value);
    shared.run("compact").ok();
    shared.run("backup copy").ok();
    assert_eq!(shared.run("read --data copy").ok().text(), alone.run("read").text());
    assert_eq!(Ran::wait(child).ok().row()["readings"], 1);
    assert!(!shared.path(SOCKET).exists());
}

#[test]
fn a_stream_ends_cleanly_on_a_signal() {
    for name in ["INT", "TERM"] {
        let scratch = Scratch::new();
        let mut child = owner(&scratch, "");
        send(&mut child, &reading("live", 1));
        let _still_open = child.stdin.take();
        signal(&child, name);
        Ran::wait(child).ends(0, "Stored 2 readings");
        assert!(!scratch.path(SOCKET).exists());
    }
    let scratch = Scratch::new();
    let mut child = scratch.spawn("ingest");
    send(&mut child, "ts,v\n2026-01-01T00:00:00Z,10\n2026-01-01T00:00:01Z,1");
    wait_for_readings(&scratch, "stdin", 1);
    let _still_open = child.stdin.take();
    signal(&child, "TERM");
    assert_eq!(Ran::wait(child).ends(1, "middle of a line").row()["readings"], 1);
}

#[test]
fn a_second_stream_takes_over_when_the_owner_ends_or_is_killed() {
    for is_killed in [false, true] {
        let scratch = Scratch::new();
        let mut first = owner(&scratch, "");
        let mut second = scratch.spawn("ingest");
        for number in 1..4 {
            send(&mut second, &reading("live", 2 * number - 1));
            wait_for_readings(&scratch, "live", 2 * number as usize);
            // Each must see what the other has appended to their bucket.
            send(&mut first, &(reading("live", 2 * number - 1) + &reading("live", 2 * number)));
            wait_for_readings(&scratch, "live", 2 * number as usize + 1);
        }
        if is_killed {
            first.kill().unwrap();
        }
        assert_eq!(Ran::wait(first).status, (!is_killed).then_some(0));
        assert_eq!(scratch.path(SOCKET).exists(), is_killed);
        send(&mut second, &reading("live", 7));
        wait_until(|| UnixStream::connect(scratch.path(SOCKET)).is_ok());
        wait_for_readings(&scratch, "live", 8);
        assert_eq!(Ran::wait(second).ok().row()["readings"], 4);
        assert_eq!(scratch.run("read").column("v"), json!([0, 1, 2, 3, 4, 5, 6, 7]));
    }
}

#[test]
fn an_owner_waits_for_its_guest_and_says_so() {
    let scratch = with_large_item();
    let mut child = owner(&scratch, "");
    let guest = stalled(&scratch);
    drop(child.stdin.take());
    // Its output ends at once, in case a guest is reading it.
    child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
    let mut messages = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(messages.any(|line| line.unwrap().contains(&format!("Waiting for process {}", guest.id()))));
    scratch.run("put c k 1").ok();
    assert_eq!(Ran::wait(guest).ok().stdout.len(), (4 << 20) - 1);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_guest_may_be_killed_or_lose_its_reader() {
    let scratch = with_large_item();
    let child = owner(&scratch, "");
    let (mut killed, mut unread) = (stalled(&scratch), stalled(&scratch));
    killed.kill().unwrap();
    killed.wait().unwrap();
    drop(unread.stdout.take());
    assert_eq!(Ran::wait(unread).ok().stderr, "");
    assert!(!Ran::wait(child).ok().stderr.contains("error"));
}

#[test]
fn an_owner_may_feed_its_guest() {
    let scratch = Scratch::new();
    let documents = format!("\"{}\"\n", "x".repeat(999)).repeat(1000);
    scratch.feed("import json -f lines -d - -g #MONO_INCR#", documents).ok();
    let (reader, writer) = std::io::pipe().unwrap();
    let export =
        scratch.command("export json -f lines -o -").stdout(writer.try_clone().unwrap()).spawn().unwrap();
    wait_until(|| scratch.path(SOCKET).exists());
    let import =
        scratch.command("import json -f lines -d - -g #UUID# -b copy").stdin(reader).spawn().unwrap();
    // A wrapper such as `sudo` holds the pipe like this until its command ends.
    Ran::wait(export).ok();
    drop(writer);
    assert_eq!(Ran::wait(import).ok().row()["documents"], 1000);
}

#[test]
fn a_reader_serves_and_a_guest_hears_of_its_death() {
    let scratch = with_large_item();
    let mut reader = stalled(&scratch);
    scratch.run("put c k 1").ok();
    let guest = stalled(&scratch);
    signal(&reader, "TERM");
    assert_eq!(reader.wait().unwrap().signal(), Some(15));
    assert!(!scratch.path(SOCKET).exists());
    Ran::wait(guest).ends(1, "ended while it ran this command");
    assert_eq!(scratch.run("get c k").ok().text(), "1");
}

#[test]
fn a_read_shows_one_moment() {
    let scratch = Scratch::new();
    let padding = format!(",\"note\":\"{}\"}}", "x".repeat(1000));
    let many: String = (0..1000).map(|second| reading("a", second).replace('}', &padding)).collect();
    scratch.feed("ingest", many + &reading("z", 0)).ok();
    let before = scratch.run("read --csv").ok().stdout;
    let mut reader = scratch.spawn("read --csv");
    reader.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    scratch.feed("ingest", reading("z", 1).replace("\"v\"", "\"new\"")).ok();
    assert!(Ran::wait(reader).ok().stdout == before[1..]);
    wait_for_readings(&scratch, "z", 2);
}

#[test]
fn a_deep_folder_is_served_too() {
    let (scratch, deep) = (Scratch::new(), "d".repeat(200));
    let mut child = scratch.spawn(&format!("ingest --data {deep}"));
    send(&mut child, &reading("live", 0));
    wait_until(|| scratch.path(&deep).join(".owner.sock").exists());
    wait_for_readings(&scratch, &format!("--data {deep}"), 1);
    Ran::wait(child).ok();
}

#[test]
fn an_owner_hangs_up_on_nonsense() {
    let scratch = Scratch::new();
    let child = owner(&scratch, "");
    for frame in [&b"\x02\xff\xff\xff\xff"[..], b"\x02\x01\0\0\0{", b"\xee\0\0\0\0"] {
        let mut stream = UnixStream::connect(scratch.path(SOCKET)).unwrap();
        stream.write_all(frame).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(3))).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    scratch.run("stats").ok();
    Ran::wait(child).ok();
}

#[test]
fn an_owner_of_another_version_is_named() {
    let scratch = Scratch::new();
    let _store = settee::Store::open(scratch.path("settee-data")).unwrap();
    let listener = UnixListener::bind(scratch.path(SOCKET)).unwrap();
    std::thread::spawn(move || {
        listener.incoming().for_each(|stream| _ = stream.unwrap().write_all(b"\0\x03\0\0\09.9"))
    });
    scratch.run("stats").ends(1, "open in Settee 9.9");
}
