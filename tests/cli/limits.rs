//! Input that is too deep, too long or packed too tightly is refused at a stated limit.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::{Ran, Scratch};

const INGEST: &str = "ingest data";
const LINES: &str = "import json -g #UUID# -f lines -d data";
const LIST: &str = "import json -g #UUID# -f list -d data";
const TABLE: &str = "import csv -g #UUID# -d data";

#[track_caller]
fn assert_refused(data: impl AsRef<[u8]>, lines: &[&str], message: &str) {
    let scratch = Scratch::new();
    scratch.write("data", data);
    for line in lines {
        scratch.run(line).ends(1, message);
    }
}

/// About 8 GiB of `text`, in zstd.
fn bomb(text: &[u8]) -> Vec<u8> {
    zstd::encode_all(&text.repeat((8 << 20) / text.len())[..], 1).unwrap().repeat(1024)
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let deep = format!(r#"{{"ts":"2027-01-01T00:00:00Z","a":{}}}"#, nested(100_000));
    assert_refused(&deep, &[INGEST, LINES], "nested more than 128 deep");
    assert_refused(format!("[{deep}]"), &[INGEST, LIST], "nested more than 128 deep");
    assert_refused(nested(129), &[LINES], "nested more than 128 deep");

    let scratch = Scratch::new();
    scratch.write("data", nested(128));
    assert_eq!(scratch.run(LINES).ok().row()["documents"], 1);
}

#[test]
fn a_bomb_of_one_line_is_refused() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&vec![b'a'; 1 << 20]).unwrap();
    assert_refused(gzip.finish().unwrap().repeat(1024), &[INGEST], "limit of 4 MiB");
    assert_refused(bomb(b"a"), &[INGEST], "limit of 4 MiB");
    assert_refused(bomb(b"a"), &[LINES, TABLE], "limit of 1000 times its size");
}

#[test]
fn an_endless_document_is_refused() {
    assert_refused(vec![b'a'; 33 << 20], &[LINES], "a document has no end within the limit of 32 MiB");
}

#[test]
fn endless_white_space_is_refused() {
    assert_refused(b" \n".repeat(17 << 20), &[LINES], "white space has no end within the limit of 32 MiB");
}

#[test]
fn a_bomb_of_many_lines_is_refused() {
    let line = [&[b'a'; (1 << 20) - 1][..], b"\n"].concat();
    assert_refused(bomb(&line), &[LINES], "limit of 1000 times its size");
}

#[test]
fn a_zstd_window_over_128_mib_is_refused() {
    // The magic number, a window of 2^28 bytes, and a last block that is empty.
    let frame = [0x28, 0xb5, 0x2f, 0xfd, 0, (28 - 10) << 3, 1, 0, 0];
    assert_refused(frame, &[INGEST, LINES], "too much memory");
}

#[test]
fn put_refuses_endless_input() {
    let scratch = Scratch::new();
    let mut put = scratch.spawn("put c k");
    let written = io::copy(&mut io::repeat(b'a').take(1 << 30), &mut put.stdin.take().unwrap());
    assert_eq!(written.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    Ran::wait(put).ends(1, "20 MiB");
}
