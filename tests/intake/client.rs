//! An MQTT peer that sends exactly what it is told to.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::support::PATIENCE;

pub const PUBACK: u8 = 0x40;
pub const PUBREC: u8 = 0x50;
pub const PUBREL: u8 = 0x62;
pub const PUBCOMP: u8 = 0x70;
pub const DISCONNECT: u8 = 0xe0;
pub const RETRY: u8 = 8;

pub fn packet(first: u8, parts: &[&[u8]]) -> Vec<u8> {
    let (body, mut bytes) = (parts.concat(), vec![first]);
    let mut len = body.len();
    while len >= 0x80 {
        bytes.push(len as u8 | 0x80);
        len >>= 7;
    }
    [bytes, vec![len as u8], body].concat()
}

pub fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

#[derive(Clone, Copy)]
pub struct Hello<'a> {
    pub version: u8,
    pub id: &'a str,
    pub login: Option<(&'a str, &'a str)>,
    pub keeps_session: bool,
    pub keep_alive: u8,
    pub will: Option<(&'a str, &'a str)>,
}

pub const V4: Hello = Hello {
    version: 4,
    id: "one",
    login: Some(("Administrator", "password")),
    keeps_session: false,
    keep_alive: 0,
    will: None,
};
pub const V5: Hello = Hello { version: 5, ..V4 };

impl Hello<'_> {
    pub fn bytes(self) -> Vec<u8> {
        let properties = |list: &[u8]| if self.version == 5 { list.to_vec() } else { Vec::new() };
        let pair = |(first, second)| [text(first), text(second)].concat();
        let flags =
            self.login.map_or(0, |_| 0xc0) | self.will.map_or(0, |_| 4) | u8::from(!self.keeps_session) << 1;
        packet(
            0x10,
            &[
                &text(if self.version == 3 { "MQIsdp" } else { "MQTT" }),
                &[self.version, flags, 0, self.keep_alive],
                &properties(if self.keeps_session { &[5, 0x11, 0, 1, 0, 0] } else { &[0] }),
                &text(self.id),
                &self.will.map(|will| [properties(&[0]), pair(will)].concat()).unwrap_or_default(),
                &self.login.map(pair).unwrap_or_default(),
            ],
        )
    }

    /// The client, whether its session was there, and the reply's code.
    pub fn try_at(self, address: SocketAddr) -> (Client, bool, u8) {
        let mut client = Client::on(TcpStream::connect(address).unwrap(), self.version);
        client.send(&self.bytes());
        let (first, body) = client.next().unwrap();
        assert_eq!(first, 0x20);
        (client, body[0] == 1, body[1])
    }

    #[track_caller]
    pub fn at(self, address: SocketAddr) -> Client {
        let (client, _, code) = self.try_at(address);
        assert_eq!(code, 0);
        client
    }
}

pub struct Client {
    pub stream: TcpStream,
    version: u8,
}

impl Client {
    pub fn on(stream: TcpStream, version: u8) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.set_nodelay(true)).unwrap();
        Self { stream, version }
    }

    /// The server may have hung up.
    pub fn send(&mut self, bytes: &[u8]) {
        let _ = self.stream.write_all(bytes);
    }

    /// `None` at the connection's end.
    pub fn next(&mut self) -> Option<(u8, Vec<u8>)> {
        let mut take = |len| {
            let mut bytes = vec![0; len];
            let outcome = self.stream.read_exact(&mut bytes);
            assert!(
                !outcome.as_ref().is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock),
                "no reply"
            );
            outcome.ok().map(|()| bytes)
        };
        let (first, mut len) = (take(1)?[0], 0);
        for shift in [0, 7, 14] {
            let byte = take(1)?[0];
            len |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Some((first, take(len)?))
    }

    /// `flags` are the packet's low four bits.
    pub fn message(&self, flags: u8, id: u16, topic: &str, payload: impl AsRef<[u8]>) -> Vec<u8> {
        let id = &id.to_be_bytes()[..if flags & 6 == 0 { 0 } else { 2 }];
        packet(0x30 | flags, &[&text(topic), id, &[0][..usize::from(self.version == 5)], payload.as_ref()])
    }

    pub fn post(&mut self, flags: u8, id: u16, topic: &str, payload: impl AsRef<[u8]>) {
        self.send(&self.message(flags, id, topic, payload));
    }

    /// Waits for this acknowledgement, and returns its code.
    #[track_caller]
    pub fn acknowledged(&mut self, kind: u8, id: u16) -> u8 {
        let (first, body) = self.next().expect("an acknowledgement");
        assert_eq!((first, &body[..2]), (kind, &id.to_be_bytes()[..]), "{}", body.escape_ascii());
        body.get(2).copied().unwrap_or(0)
    }

    /// At QoS 1. Returns the acknowledgement's code.
    #[track_caller]
    pub fn publish(&mut self, topic: &str, payload: impl AsRef<[u8]>) -> u8 {
        self.post(2, 1, topic, payload);
        self.acknowledged(PUBACK, 1)
    }

    #[track_caller]
    pub fn release(&mut self, id: u16) {
        self.send(&packet(PUBREL, &[&id.to_be_bytes()]));
        self.acknowledged(PUBCOMP, id);
    }

    /// The code of the MQTT 5 `DISCONNECT` that must come next, and its words.
    #[track_caller]
    pub fn ended(&mut self) -> (u8, String) {
        let (first, body) = self.next().expect("a DISCONNECT");
        assert_eq!((first, self.next()), (DISCONNECT, None));
        (body[0], String::from_utf8_lossy(&body[1..]).into())
    }
}
