//! Reads MQTT 3.1, 3.1.1 and 5 packets in place: a message's topic and payload are never copied.

use super::reason::Reason;

type Result<T> = std::result::Result<T, Reason>;

const CUT_SHORT: Reason = Reason::malformed("a packet is shorter than its fields");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V3_1 = 3,
    V3_1_1 = 4,
    V5 = 5,
}

/// What every packet starts with.
#[derive(Clone, Copy)]
pub struct Header {
    first: u8,
    /// The header's own length, and the whole packet's.
    pub len: usize,
    pub packet_len: usize,
}

pub enum Packet<'a> {
    ConnAck { is_present: bool, code: u8, properties: Properties<'a> },
    Publish(Publish<'a>),
    Release(u16),
    Subscribe { id: u16, filters: usize },
    SubAck { codes: &'a [u8] },
    Unsubscribe { id: u16, filters: usize },
    Ping,
    Pong,
    Disconnect { code: u8, properties: Properties<'a> },
}

pub struct Connect<'a> {
    pub is_clean: bool,
    pub keep_alive: u16,
    pub client_id: &'a str,
    pub will: Option<Will>,
    pub user: Option<&'a str>,
    pub password: Option<&'a [u8]>,
    pub properties: Properties<'a>,
}

/// What a client wants published if it vanishes.
pub struct Will {
    pub topic: String,
    pub payload: Vec<u8>,
    pub delay_seconds: u32,
}

pub struct Publish<'a> {
    pub qos: u8,
    /// 0 at QoS 0.
    pub id: u16,
    pub is_retained: bool,
    pub topic: &'a str,
    pub payload: &'a [u8],
}

/// Those of MQTT 5's properties that matter here. The rest are checked and passed over.
#[derive(Clone, Copy, Default)]
pub struct Properties<'a> {
    pub session_expiry: Option<u32>,
    pub server_keep_alive: Option<u16>,
    pub wants_no_problems: bool,
    pub max_packet_bytes: Option<u32>,
    pub reason: Option<&'a str>,
    pub has_auth_method: bool,
    will_delay: u32,
    has_topic_alias: bool,
}

impl Header {
    /// `None` if more bytes are needed.
    #[inline]
    pub fn read(bytes: &[u8]) -> Result<Option<Self>> {
        let mut reader = Reader(bytes);
        match reader.byte().and_then(|first| Ok((first, reader.varint()?))) {
            Ok((first, body)) => {
                let len = bytes.len() - reader.0.len();
                Ok(Some(Self { first, len, packet_len: len + body }))
            }
            Err(_) if bytes.len() < 5 => Ok(None),
            Err(reason) => Err(reason),
        }
    }

    pub fn is_connect(self) -> bool {
        self.first == 0x10
    }

    pub fn is_publish(self) -> bool {
        self.first >> 4 == 3
    }
}

impl<'a> Packet<'a> {
    /// Reads any packet that may follow a `CONNECT`.
    #[inline]
    pub fn read(header: Header, body: &'a [u8], version: Version) -> Result<Self> {
        let mut reader = Reader(body);
        if header.is_publish() {
            return Publish::read(header.first, reader, version).map(Self::Publish);
        }
        // MQTT 3.1 marks the retries of other packets too.
        let packet = match if version == Version::V3_1 { header.first & !0x08 } else { header.first } {
            0x20 => {
                let (is_present, code) = (reader.byte()? & 1 == 1, reader.byte()?);
                Self::ConnAck { is_present, code, properties: reader.last_properties(version)? }
            }
            0x62 => {
                let id = reader.id()?;
                reader.outcome(version)?;
                Self::Release(id)
            }
            first @ (0x82 | 0xa2) => {
                let (id, _, mut filters) = (reader.id()?, reader.properties(version)?, 0);
                while filters == 0 || !reader.0.is_empty() {
                    reader.text()?;
                    reader.bytes(usize::from(first == 0x82))?;
                    filters += 1;
                }
                if first == 0x82 {
                    Self::Subscribe { id, filters }
                } else {
                    Self::Unsubscribe { id, filters }
                }
            }
            0x90 => {
                reader.id().and_then(|_| reader.properties(version))?;
                Self::SubAck { codes: std::mem::take(&mut reader.0) }
            }
            0xc0 => Self::Ping,
            0xd0 => Self::Pong,
            0xe0 => {
                reader.outcome(version).map(|(code, properties)| Self::Disconnect { code, properties })?
            }
            _ => return Err(Reason::UNEXPECTED),
        };
        reader.end().map(|()| packet)
    }
}

impl<'a> Publish<'a> {
    #[inline]
    fn read(first: u8, mut reader: Reader<'a>, version: Version) -> Result<Self> {
        let (qos, topic) = (qos(first >> 1)?, reader.text()?);
        let id = if qos > 0 { reader.id()? } else { 0 };
        if reader.properties(version)?.has_topic_alias {
            return Err(Reason::new(0x94, "topic aliases were not offered"));
        }
        check_topic(topic)?;
        Ok(Self { qos, id, is_retained: first & 1 != 0, topic, payload: reader.0 })
    }
}

impl<'a> Connect<'a> {
    /// The version to answer in, even if the rest cannot be read.
    pub fn read(body: &'a [u8]) -> (Version, Result<Self>) {
        let mut reader = Reader(body);
        // Mosquitto's bridges set the level's top bit.
        let version = match (reader.text(), reader.byte().map(|level| level & 0x7f)) {
            (Ok("MQIsdp"), Ok(3)) => Version::V3_1,
            (Ok("MQTT"), Ok(4)) => Version::V3_1_1,
            (Ok("MQTT"), Ok(5)) => Version::V5,
            _ => return (Version::V3_1_1, Err(Reason::UNKNOWN_VERSION)),
        };
        (version, Self::read_rest(reader, version))
    }

    fn read_rest(mut reader: Reader<'a>, version: Version) -> Result<Self> {
        let flags = reader.byte()?;
        let has = |bit: u8| flags & 1 << bit != 0;
        if has(0) || !has(2) && flags & 0x38 != 0 {
            return Err(Reason::malformed("the flags of CONNECT contradict each other"));
        }
        qos(flags >> 3)?;
        let (keep_alive, properties, client_id) =
            (reader.u16()?, reader.properties(version)?, reader.text()?);
        let will = has(2).then(|| {
            let (delay_seconds, topic) = (reader.properties(version)?.will_delay, reader.text()?);
            check_topic(topic)?;
            Ok(Will { topic: topic.into(), payload: reader.binary()?.into(), delay_seconds })
        });
        let (will, user) = (will.transpose()?, has(7).then(|| reader.text()).transpose()?);
        let password = has(6).then(|| reader.binary()).transpose()?;
        reader.end()?;
        Ok(Self { is_clean: has(1), keep_alive, client_id, will, user, password, properties })
    }
}

fn qos(bits: u8) -> Result<u8> {
    Some(bits & 3).filter(|&qos| qos < 3).ok_or(Reason::malformed("there is no QoS 3"))
}

#[inline]
fn check_topic(topic: &str) -> Result<()> {
    match topic.is_empty() || topic.bytes().any(|byte| matches!(byte, b'+' | b'#')) {
        true => Err(Reason::new(0x90, "a topic must not be empty, or hold + or #")),
        false => Ok(()),
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or(CUT_SHORT)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| CUT_SHORT)
    }

    fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    fn id(&mut self) -> Result<u16> {
        Some(self.u16()?).filter(|&id| id != 0).ok_or(Reason::malformed("a packet's id is 0"))
    }

    #[inline]
    fn varint(&mut self) -> Result<usize> {
        let mut value = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.byte()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Reason::malformed("a length takes more than four bytes"))
    }

    fn binary(&mut self) -> Result<&'a [u8]> {
        self.u16().and_then(|len| self.bytes(len.into()))
    }

    #[inline]
    fn text(&mut self) -> Result<&'a str> {
        let text = str::from_utf8(self.binary()?).ok().filter(|text| !text.as_bytes().contains(&0));
        text.ok_or(Reason::malformed("a topic or a name is not UTF-8"))
    }

    fn end(&self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Reason::malformed("a packet is longer than its fields")) }
    }

    /// A reason code and properties, either of which a packet may end without.
    fn outcome(&mut self, version: Version) -> Result<(u8, Properties<'a>)> {
        let code = if version == Version::V5 && !self.0.is_empty() { self.byte()? } else { 0 };
        Ok((code, self.last_properties(version)?))
    }

    fn last_properties(&mut self, version: Version) -> Result<Properties<'a>> {
        if self.0.is_empty() { Ok(Properties::default()) } else { self.properties(version) }
    }

    #[inline]
    fn properties(&mut self, version: Version) -> Result<Properties<'a>> {
        let len = if version == Version::V5 { self.varint()? } else { 0 };
        let (mut reader, mut found, mut seen) = (Self(self.bytes(len)?), Properties::default(), 0_u64);
        while let Ok(id) = reader.byte() {
            match id {
                0x11 => found.session_expiry = Some(reader.u32()?),
                0x13 => found.server_keep_alive = Some(reader.u16()?),
                0x15 => found.has_auth_method = reader.text().map(|_| true)?,
                0x17 => found.wants_no_problems = reader.byte()? == 0,
                0x18 => found.will_delay = reader.u32()?,
                0x1f => found.reason = Some(reader.text()?),
                0x23 => found.has_topic_alias = reader.u16().map(|_| true)?,
                0x27 => found.max_packet_bytes = Some(reader.u32()?),
                0x01 | 0x19 | 0x24 | 0x25 | 0x28..=0x2a => _ = reader.byte()?,
                0x21 | 0x22 => _ = reader.u16()?,
                0x02 => _ = reader.u32()?,
                0x0b => _ = reader.varint()?,
                0x03 | 0x08 | 0x12 | 0x1a | 0x1c => _ = reader.text()?,
                0x09 | 0x16 => _ = reader.binary()?,
                0x26 => _ = (reader.text()?, reader.text()?),
                _ => return Err(Reason::malformed("a property is unknown")),
            }
            if seen & 1 << id != 0 && !matches!(id, 0x0b | 0x26) {
                return Err(Reason::new(0x82, "a property comes twice"));
            }
            seen |= 1 << id;
        }
        Ok(found)
    }
}
