//! Requests as they come off the wire: a 24-byte header, and then framing extras, extras, key and value.

use super::status::{Result, Status, require};
use crate::Cas;

pub const HEADER_BYTES: usize = 24;
pub const DATATYPE_JSON: u8 = 0x01;
const MAGIC: u8 = 0x80;
/// The magic of a request whose key length gives up a byte to the length of its framing extras.
const FRAMED_MAGIC: u8 = 0x08;

/// The start of a request.
#[derive(Clone, Copy)]
pub struct Header<'a>(&'a [u8; HEADER_BYTES]);

impl<'a> Header<'a> {
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        bytes.first_chunk().map(Self)
    }

    #[inline]
    pub fn opcode(self) -> u8 {
        self.0[1]
    }

    /// The client's own number for the request.
    #[inline]
    pub fn opaque(self) -> [u8; 4] {
        self.field(12)
    }

    pub fn vbucket(self) -> [u8; 2] {
        self.field(6)
    }

    #[inline]
    pub fn cas(self) -> Option<Cas> {
        Some(Cas(u64::from_be_bytes(self.field(16)))).filter(|cas| cas.0 != 0)
    }

    #[inline]
    pub fn body_len(self) -> usize {
        u32::from_be_bytes(self.field(8)) as usize
    }

    #[inline]
    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[at + index])
    }
}

/// Whether a request can start with these bytes. If not, the client speaks another protocol.
#[inline]
pub fn starts_well(bytes: &[u8]) -> bool {
    matches!(bytes.first(), None | Some(&(MAGIC | FRAMED_MAGIC)))
}

/// A whole request, whose body may yet be malformed.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub header: Header<'a>,
    body: &'a [u8],
}

/// The whole requests at the start of some bytes, and then what is left.
#[derive(Clone)]
pub struct Frames<'a>(pub &'a [u8]);

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    #[inline]
    fn next(&mut self) -> Option<Frame<'a>> {
        let header = Header::of(self.0).filter(|_| starts_well(self.0))?;
        let (body, rest) = self.0[HEADER_BYTES..].split_at_checked(header.body_len())?;
        self.0 = rest;
        Some(Frame { header, body })
    }
}

/// A request's parts.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub header: Header<'a>,
    pub extras: &'a [u8],
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Whether its durability level asks for the disk.
    pub must_persist: bool,
    pub preserve_expiry: bool,
    /// Whether it may neither pass another request nor be passed.
    pub is_barrier: bool,
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn parse(self) -> Result<Request<'a>> {
        let [magic, _, high, low, extras_len, datatype] = self.header.field(0);
        let (framing_len, key_len) =
            if magic == FRAMED_MAGIC { (high, low.into()) } else { (0, u16::from_be_bytes([high, low])) };
        require(datatype & !DATATYPE_JSON == 0, "a value must be sent as raw bytes or JSON, uncompressed")?;
        let mut body = Fields(self.body);
        let framing = body.bytes(framing_len.into())?;
        let (extras, key) = (body.bytes(extras_len.into())?, body.bytes(key_len.into())?);
        let mut request = Request {
            header: self.header,
            extras,
            key,
            value: body.0,
            must_persist: false,
            preserve_expiry: false,
            is_barrier: false,
        };
        if !framing.is_empty() {
            request.read_framing(Fields(framing))?;
        }
        Ok(request)
    }
}

impl Request<'_> {
    fn read_framing(&mut self, mut framing: Fields<'_>) -> Result<()> {
        const BARRIER: usize = 0;
        const DURABILITY: usize = 1;
        const TRACING: usize = 3;
        const PRESERVE_EXPIRY: usize = 5;
        while !framing.0.is_empty() {
            let nibbles = framing.u8()?;
            // A nibble of 15 goes on in a byte of its own.
            let mut widen =
                |nibble: u8| Ok(usize::from(nibble) + if nibble == 15 { framing.u8()?.into() } else { 0 });
            let (id, len): (Result<usize>, Result<usize>) = (widen(nibbles >> 4), widen(nibbles & 15));
            match (id?, framing.bytes(len?)?) {
                (BARRIER, _) => self.is_barrier = true,
                (TRACING, _) => {}
                // One node is its own majority.
                (DURABILITY, &[level @ 1..=3] | &[level @ 1..=3, _, _]) => self.must_persist = level > 1,
                (DURABILITY, _) => {
                    return Err(Status::InvalidDurability.because("a durability level is 1, 2 or 3"));
                }
                (PRESERVE_EXPIRY, _) => self.preserve_expiry = true,
                (id, _) => {
                    return Err(Status::UnknownFrameInfo.because(format!("framing extra {id} is not served")));
                }
            }
        }
        Ok(())
    }
}

/// Bytes that are read from the front. Numbers are big-endian.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0
            .split_off(..len)
            .ok_or_else(|| Status::Invalid.because("the request is too short for its fields"))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// A number in LEB128, in its shortest spelling.
    #[inline]
    pub fn leb128(&mut self) -> Result<u32> {
        let mut number = 0_u64;
        for (index, &byte) in self.0.iter().take(5).enumerate() {
            number |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 && (byte != 0 || index == 0) && number <= u32::MAX.into() {
                self.0 = &self.0[index + 1..];
                return Ok(number as u32);
            } else if byte < 0x80 {
                break;
            }
        }
        Err(Status::Invalid.because("the key must start with a collection id in canonical LEB128"))
    }

    #[inline]
    pub fn end(&self) -> Result<()> {
        require(self.0.is_empty(), "the request is too long for its fields")
    }
}
