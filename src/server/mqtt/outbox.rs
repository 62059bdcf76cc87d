//! Writes packets.

use super::packet::Version;
use super::reason::Reason;
use super::{MAX_PACKET_BYTES, RECEIVE_MAXIMUM};

/// How many messages a broker may have in flight. A restarted mosquitto remembers how far only this many had
/// got, and publishes the others anew, even at QoS 2.
const BROKER_WINDOW: u16 = 20;

pub const PUBACK: u8 = 0x40;
pub const PUBREC: u8 = 0x50;
pub const PUBCOMP: u8 = 0x70;
const MAX_REASON_BYTES: usize = 400;

/// The packets that wait to be sent to one peer.
pub struct Outbox {
    pub bytes: Vec<u8>,
    pub version: Version,
    /// The largest packet that the peer takes.
    pub max_packet_bytes: usize,
    /// Whether acknowledgements may say why in words.
    pub explains: bool,
}

/// What a subscriber says first.
pub struct Hello<'a> {
    pub client_id: &'a str,
    pub user: Option<&'a str>,
    pub password: Option<&'a str>,
    pub keep_alive: u16,
    pub session_expiry: u32,
}

impl Outbox {
    pub fn new(version: Version) -> Self {
        Self { bytes: Vec::new(), version, max_packet_bytes: usize::MAX, explains: true }
    }

    #[inline]
    pub fn acknowledge(&mut self, kind: u8, id: u16, problem: Option<&Reason>) {
        let [high, low] = id.to_be_bytes();
        match problem.filter(|_| self.version == Version::V5) {
            None => self.bytes.extend_from_slice(&[kind, 2, high, low]),
            Some(reason) => {
                self.packet(kind, &[&[high, low, reason.code], &self.words(reason, self.explains, 0)])
            }
        }
    }

    pub fn welcome(&mut self, is_present: bool, assigned_id: Option<&str>) {
        let mut properties = [&[0x21][..], &RECEIVE_MAXIMUM.to_be_bytes()].concat();
        properties.push(0x27);
        properties.extend((MAX_PACKET_BYTES as u32).to_be_bytes());
        properties.extend(assigned_id.into_iter().flat_map(|id| [vec![0x12], text(id)].concat()));
        let is_present = is_present && self.version != Version::V3_1;
        self.packet(0x20, &[&[is_present.into(), 0], &self.properties(&properties)]);
    }

    pub fn turn_away(&mut self, reason: &Reason) {
        match (self.version, reason.old_code()) {
            (Version::V5, _) => self.packet(0x20, &[&[0, reason.code], &self.words(reason, true, 0)]),
            (_, Some(code)) => self.packet(0x20, &[&[0, code]]),
            (_, None) => {}
        }
    }

    /// The older versions have no way for a server to say why.
    pub fn disconnect(&mut self, reason: &Reason) {
        if self.version == Version::V5 {
            self.packet(0xe0, &[&[reason.code], &self.words(reason, true, 0)]);
        }
    }

    pub fn refuse_subscription(&mut self, id: u16, filters: usize) {
        let code = match self.version {
            // It has no code for a refusal.
            Version::V3_1 => 0,
            Version::V3_1_1 => 0x80,
            Version::V5 => Reason::NO_SUBSCRIPTIONS.code,
        };
        let words = self.words(&Reason::NO_SUBSCRIPTIONS, self.explains, filters);
        self.packet(0x90, &[&id.to_be_bytes(), &words, &vec![code; filters]]);
    }

    pub fn confirm_unsubscription(&mut self, id: u16, filters: usize) {
        const NO_SUCH_SUBSCRIPTION: u8 = 0x11;
        let codes = vec![NO_SUCH_SUBSCRIPTION; if self.version == Version::V5 { filters } else { 0 }];
        self.packet(0xb0, &[&id.to_be_bytes(), &self.properties(&[]), &codes]);
    }

    pub fn pong(&mut self) {
        self.packet(0xd0, &[]);
    }

    pub fn ping(&mut self) {
        self.packet(0xc0, &[]);
    }

    /// A subscriber's `DISCONNECT`, which keeps its session.
    pub fn leave(&mut self) {
        self.packet(0xe0, &[]);
    }

    /// It asks for no limit on packets, since a broker would drop a larger one without a word.
    pub fn connect(&mut self, hello: &Hello) {
        let flags = u8::from(hello.user.is_some()) << 7 | u8::from(hello.password.is_some()) << 6;
        let (expiry, window) = (hello.session_expiry.to_be_bytes(), BROKER_WINDOW.to_be_bytes());
        let properties = self.properties(&[&[0x11][..], &expiry, &[0x21], &window].concat());
        let names = [Some(hello.client_id), hello.user, hello.password].into_iter().flatten().flat_map(text);
        let start =
            [&text("MQTT")[..], &[self.version as u8, flags], &hello.keep_alive.to_be_bytes()].concat();
        self.packet(0x10, &[&start, &properties, &Vec::from_iter(names)]);
    }

    /// At QoS 2, so that each message comes at the QoS that it was published with.
    pub fn subscribe(&mut self, filters: &[String]) {
        const RETAINED_ONLY_AT_FIRST: u8 = 0x10;
        let options = 2 | if self.version == Version::V5 { RETAINED_ONLY_AT_FIRST } else { 0 };
        let filters = filters.iter().flat_map(|filter| [text(filter), vec![options]].concat());
        self.packet(0x82, &[&[0, 1], &self.properties(&[]), &Vec::from_iter(filters)]);
    }

    fn packet(&mut self, first: u8, parts: &[&[u8]]) {
        self.bytes.push(first);
        push_varint(&mut self.bytes, parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
    }

    fn properties(&self, list: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        if self.version == Version::V5 {
            push_varint(&mut bytes, list.len());
            bytes.extend_from_slice(list);
        }
        bytes
    }

    /// Properties with the reason's text, if that is wanted and fits beside `other_bytes`.
    fn words(&self, reason: &Reason, is_wanted: bool, other_bytes: usize) -> Vec<u8> {
        // Clients may take a control character for a malformed packet.
        let words =
            reason.text[..reason.text.floor_char_boundary(MAX_REASON_BYTES)].replace(char::is_control, " ");
        let fits = words.len() + other_bytes + 16 <= self.max_packet_bytes;
        self.properties(&if is_wanted && fits { [vec![0x1f], text(&words)].concat() } else { Vec::new() })
    }
}

fn text(text: &str) -> Vec<u8> {
    let text = &text[..text.floor_char_boundary(u16::MAX.into())];
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn push_varint(bytes: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}
