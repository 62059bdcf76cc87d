//! One peer's socket and buffers.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Instant;

use super::PATIENCE;
use super::login::Arrival;
use super::peer::{End, Peer, Role};
use super::reason::Reason;
use super::round::Round;
use super::wire::Wire;
use crate::server::Connection;

/// With this many replies unsent, a peer is not read from.
const MAX_UNSENT_BYTES: usize = 64 << 10;
/// An idle link keeps no larger buffer.
const KEPT_BUFFER_BYTES: usize = 256;

pub struct Link {
    pub wire: Wire,
    pub peer: Peer,
    _connection: Option<Arc<Connection>>,
    /// The start of a packet.
    partial: Vec<u8>,
    /// Whether the socket may have more to read, and whether its end is among that.
    pub is_readable: bool,
    pub is_closing: bool,
    /// Whether it is in the hub's lists of those to read from, and of those in this round.
    pub is_queued: bool,
    pub is_in_round: bool,
    heard: Instant,
    /// When the socket last took any of the outbox.
    wrote: Instant,
}

impl Link {
    pub fn new(Arrival { wire, connection, unread, terms }: Arrival, round: &Round) -> Self {
        Self {
            wire,
            peer: Peer::new(terms, round),
            _connection: connection,
            partial: unread,
            is_readable: true,
            is_closing: false,
            is_queued: false,
            is_in_round: false,
            heard: round.now,
            wrote: round.now,
        }
    }

    pub fn wants_to_read(&self) -> bool {
        self.is_readable && self.peer.end.is_none() && self.peer.settled < MAX_UNSENT_BYTES
    }

    pub fn partial_bytes(&self) -> usize {
        self.partial.len()
    }

    /// Reads once, and returns how much came.
    pub fn read(&mut self, buffer: &mut [u8], own: usize, round: &mut Round) -> usize {
        let (len, end) = match self.wire.read(buffer) {
            Ok(0) => (0, Some("the connection was closed".into())),
            Ok(len) => (len, None),
            Err(error) if error.kind() == ErrorKind::WouldBlock => (0, None),
            Err(error) => (0, Some(error.to_string())),
        };
        // Not asking again saves a call for each message.
        self.is_readable =
            len == buffer.len() || len > 0 && (self.is_closing || !self.wire.reads_all_at_once());
        if len > 0 {
            self.heard = round.now;
        }
        if self.partial.is_empty() {
            let taken = self.peer.receive(&buffer[..len], own, round);
            self.partial.extend_from_slice(&buffer[taken..len]);
        } else {
            self.partial.extend_from_slice(&buffer[..len]);
            let taken = self.peer.receive(&self.partial, own, round);
            if taken > 0 {
                self.partial = self.partial[taken..].to_vec();
            }
        }
        end.into_iter().for_each(|cause| self.peer.stop(End::Lost(cause)));
        len
    }

    /// Sends what the socket will take. It must all be settled.
    pub fn flush(&mut self, now: Instant) {
        let outbox = &mut self.peer.outbox.bytes;
        match self.wire.write(outbox) {
            Ok(0) => {}
            Ok(len) => (_, self.wrote) = (outbox.drain(..len), now),
            // What it has sent can still be read, and its end comes after that.
            Err(_) => (_, self.is_readable, self.is_closing) = (outbox.drain(..), true, true),
        }
        if outbox.is_empty() && outbox.capacity() > KEPT_BUFFER_BYTES {
            *outbox = Vec::new();
        }
        self.peer.settled = outbox.len();
    }

    /// Keeps time. Returns whether there is now something to send or to end.
    pub fn tick(&mut self, now: Instant) -> bool {
        let (silence, since_write) = (now - self.heard, now - self.wrote);
        let is_within_packet = !self.partial.is_empty() || self.peer.is_within_packet();
        // What it has sent may only be waiting for its turn.
        if self.wants_to_read() {
            return false;
        }
        if is_within_packet && silence > PATIENCE
            || self.peer.settled > 0 && since_write.min(silence) > PATIENCE
        {
            self.peer.stop(End::Told(Reason::STALLED));
        } else if self.peer.keep_alive.is_some_and(|interval| silence > interval + interval / 2) {
            self.peer.stop(End::Told(Reason::SILENT));
        } else if matches!(self.peer.role, Role::Broker(_))
            && self.peer.keep_alive.is_some_and(|interval| since_write > interval / 2)
        {
            self.peer.outbox.ping();
        } else {
            return false;
        }
        true
    }
}
