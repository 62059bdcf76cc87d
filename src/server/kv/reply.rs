//! The replies that wait to be sent together.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::frame::{DATATYPE_JSON, HEADER_BYTES, Header};
use super::status::{Refusal, Status};
use crate::{Bytes, Cas};

const MAGIC: u8 = 0x81;
/// Once this much waits it is sent, so a client that does not read holds little.
pub const FULL_BYTES: usize = 256 << 10;
/// A value of this size is sent from where it is.
const UNCOPIED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Replies {
    bytes: Vec<u8>,
    /// Large values, each with its place among `bytes`.
    uncopied: Vec<(usize, Bytes)>,
    uncopied_len: usize,
    /// The datatype of JSON, which is 0 unless the client has asked to be told.
    pub json: u8,
}

/// How much waited at some moment.
#[derive(Clone, Copy)]
pub struct Mark {
    bytes: usize,
    uncopied: usize,
    uncopied_len: usize,
}

/// A reply that is being written: first any extras, and then any value. Its header is kept right throughout.
pub struct Reply<'a> {
    replies: &'a mut Replies,
    start: usize,
    body_len: usize,
}

impl Replies {
    #[inline]
    pub fn start(&mut self, request: Header<'_>, status: Status) -> Reply<'_> {
        let mut header = [0; HEADER_BYTES];
        (header[0], header[1], header[7]) = (MAGIC, request.opcode(), status as u8);
        header[12..16].copy_from_slice(&request.opaque());
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&header);
        Reply { replies: self, start, body_len: 0 }
    }

    #[inline]
    pub fn success(&mut self, request: Header<'_>) -> Reply<'_> {
        self.start(request, Status::Success)
    }

    /// `manifest_uid` tells a client whether its idea of the collections is older than the server's.
    pub fn refuse(&mut self, request: Header<'_>, refusal: &Refusal, manifest_uid: impl FnOnce() -> String) {
        let reply = self.start(request, refusal.status);
        if !refusal.reason.is_empty() {
            let mut body = json!({"error": {"context": refusal.reason}});
            if matches!(refusal.status, Status::UnknownCollection | Status::UnknownScope) {
                body["manifest_uid"] = manifest_uid().into();
            }
            reply.json(&body);
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes.len() + self.uncopied_len >= FULL_BYTES
    }

    pub fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len(), uncopied: self.uncopied.len(), uncopied_len: self.uncopied_len }
    }

    /// Takes back the replies since `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        self.bytes.truncate(mark.bytes);
        self.uncopied.truncate(mark.uncopied);
        self.uncopied_len = mark.uncopied_len;
    }

    pub fn send(&mut self, stream: &mut dyn Write) -> io::Result<()> {
        let mut sent = 0;
        for (place, value) in self.uncopied.drain(..) {
            stream.write_all(&self.bytes[sent..place])?;
            stream.write_all(&value)?;
            sent = place;
        }
        stream.write_all(&self.bytes[sent..])?;
        self.bytes.clear();
        self.uncopied_len = 0;
        stream.flush()
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
    }
}

impl Reply<'_> {
    #[inline]
    pub fn cas(mut self, cas: Cas) -> Self {
        self.header()[16..].copy_from_slice(&cas.0.to_be_bytes());
        self
    }

    #[inline]
    pub fn marked_json(mut self, is_json: bool) -> Self {
        self.header()[5] = if is_json { self.replies.json } else { 0 };
        self
    }

    #[inline]
    pub fn extras(mut self, bytes: &[u8]) -> Self {
        self.header()[4] += bytes.len() as u8;
        self.value(bytes)
    }

    #[inline]
    pub fn value(self, bytes: &[u8]) -> Self {
        self.replies.bytes.extend_from_slice(bytes);
        self.lengthen(bytes.len())
    }

    /// [`Self::value`] for bytes that may be many.
    #[inline]
    pub fn shared_value(self, bytes: &Bytes) -> Self {
        if bytes.len() < UNCOPIED_BYTES {
            return self.value(bytes);
        }
        self.replies.uncopied.push((self.replies.bytes.len(), bytes.clone()));
        self.replies.uncopied_len += bytes.len();
        self.lengthen(bytes.len())
    }

    pub fn json(self, value: &Value) {
        self.marked_json(true).value(value.to_string().as_bytes());
    }

    #[inline]
    fn lengthen(mut self, by: usize) -> Self {
        self.body_len += by;
        let body_len = self.body_len as u32;
        self.header()[8..12].copy_from_slice(&body_len.to_be_bytes());
        self
    }

    #[inline]
    fn header(&mut self) -> &mut [u8] {
        &mut self.replies.bytes[self.start..][..HEADER_BYTES]
    }
}

/// The datatype that a client is told, where that is a field of its own.
pub fn datatype_of(meta: &crate::Meta) -> u8 {
    if meta.datatype() == crate::Datatype::Json { DATATYPE_JSON } else { 0 }
}
