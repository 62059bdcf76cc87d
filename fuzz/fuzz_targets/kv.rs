//! A byte that says how much arrives at a time and whether to log in first, and then what a KV client sends.

#![no_main]

use std::io::{self, Read, Write};

use settee::server::{Config, Server};

/// A HELLO for mutation tokens, JSON and collections, a login, and the selection of a bucket.
const PRELUDE: [(u8, &[u8], &[u8]); 3] = [
    (0x1f, b"", b"\0\x04\0\x0b\0\x12"),
    (0x21, b"PLAIN", b"\0Administrator\0password"),
    (0x89, b"default", b""),
];

struct Client<'a> {
    unsent: &'a [u8],
    at_a_time: usize,
    received: Vec<u8>,
}

impl Read for Client<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        assert!(!buffer.is_empty(), "the server would take this for the end");
        (&mut self.unsent).take(self.at_a_time as u64).read(buffer)
    }
}

impl Write for Client<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.received.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes the header of the next frame, and as much of its body as is there. Says whether that is all of it.
fn next_frame<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], bool)> {
    let header = bytes.split_off(..24)?;
    let len = u32::from_be_bytes(header[8..12].try_into().unwrap()) as usize;
    Some((header, bytes.split_off(..len.min(bytes.len()))?.len() == len))
}

thread_local! {
    static SERVER: Server = Server::start(settee::Store::temp().unwrap(), Config::on_free_ports()).unwrap();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [bits, requests @ ..] = input else { return };
    let mut sent = Vec::new();
    for (opcode, key, value) in PRELUDE.into_iter().filter(|_| bits & 1 == 0) {
        sent.extend([0x80, opcode, 0, key.len() as u8, 0, 0, 0, 0, 0, 0, 0, (key.len() + value.len()) as u8]);
        sent.extend([&[0; 12], key, value].concat());
    }
    sent.extend(requests);
    let mut client = Client { unsent: &sent, at_a_time: 1 << (bits >> 4), received: Vec::new() };
    SERVER.with(|server| server.converse_with(&mut client)).unwrap();

    // Each reply is whole, answers the next request, and blames no fault of the store's.
    let (mut requests, mut replies) = (&sent[..], &client.received[..]);
    while let Some((reply, is_whole)) = next_frame(&mut replies) {
        let (request, _) = next_frame(&mut requests).expect("a reply to nothing");
        assert!(is_whole && reply[0] == 0x81 && reply[6..8] != [0, 0x84]);
        assert_eq!((reply[1], &reply[12..16]), (request[1], &request[12..16]));
    }
    assert!(replies.is_empty());
});
