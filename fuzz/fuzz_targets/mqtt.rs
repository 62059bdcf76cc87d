//! A byte that says which version logs in first, if any, and whether as a broker, and then what an MQTT peer sends.

#![no_main]

use settee::server::{Config, Server};

const CONNECTS: [&[u8]; 4] = [
    b"",
    b"\x10\x28\0\x06MQIsdp\x03\xc2\0\0\0\x01a\0\x0dAdministrator\0\x08password",
    b"\x10\x26\0\x04MQTT\x04\xc2\0\0\0\x01a\0\x0dAdministrator\0\x08password",
    b"\x10\x27\0\x04MQTT\x05\xc2\0\0\0\0\x01a\0\x0dAdministrator\0\x08password",
];

thread_local! {
    static SERVER: Server = Server::start(settee::Store::temp().unwrap(), Config::on_free_ports()).unwrap();
}

/// The length of the first packet, which must be whole.
fn packet_len(bytes: &[u8]) -> usize {
    let digits = 1 + bytes[1..].iter().position(|&byte| byte < 0x80).expect("a whole header");
    1 + digits + bytes[1..=digits].iter().rev().fold(0, |len, byte| len << 7 | usize::from(byte & 0x7f))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [bits, packets @ ..] = input else { return };
    let connect = CONNECTS[usize::from(bits & 3)];
    let sent = [connect, packets].concat();
    let answer = |at_a_time| SERVER.with(|server| server.answer_mqtt(&sent, at_a_time, bits & 4 != 0));
    let Some(replies) = answer(usize::MAX) else { return assert!(connect.is_empty()) };

    // How the bytes are cut up changes nothing, but for a client id that the server makes up.
    assert_eq!(answer(1 << (bits >> 5)).map(|again| again.len()), Some(replies.len()));
    let mut rest = &replies[..];
    while !rest.is_empty() {
        assert!(matches!(rest[0] >> 4, 2 | 4 | 5 | 7 | 9 | 11 | 13 | 14));
        rest = &rest[packet_len(rest)..];
    }
});
