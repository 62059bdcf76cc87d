//! What a test's faults do to requests.
//!
//! A client that has agreed to unordered execution goes on being served while a delayed request waits aside.
//! Any other must get its replies in order, so its connection waits.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::Session;
use super::batch::Batch;
use super::frame::{Header, Request};
use super::opcode::{self, *};
use super::reply::Replies;
use super::status::Status;
use crate::Keyspace;
use crate::server::controls::faults::{Effect, Subject};

/// While more than this waits aside, the connection takes no new requests.
const MAX_DELAYED_BYTES: usize = 32 << 20;

/// A connection's requests that wait aside.
#[derive(Default)]
pub struct Delayed {
    /// By when they are due, and then in the order that they came.
    waiting: BTreeMap<(Instant, u64), Waiting>,
    count: u64,
    bytes: usize,
    /// When the last barrier is due. No later request may pass it.
    barrier: Option<Instant>,
    is_answering: bool,
}

struct Waiting {
    frame: Vec<u8>,
    setting: Setting,
}

/// The number of restores and the bucket's UUID, with which a request means what its client meant.
type Setting = (u64, Option<u64>);

impl Delayed {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether the connection must wait for the next one, and read no more.
    #[inline]
    pub fn blocks(&self, is_unordered: bool) -> bool {
        !self.is_answering && !self.is_empty() && (!is_unordered || self.bytes > MAX_DELAYED_BYTES)
    }

    /// How long until the next one is due.
    pub fn time_left(&self) -> Option<Duration> {
        let left = self.waiting.keys().next()?.0.saturating_duration_since(Instant::now());
        // A socket takes no timeout of zero.
        Some(left.max(Duration::from_micros(1)))
    }
}

fn operation(code: u8) -> &'static str {
    match code {
        GET => "get",
        GET_REPLICA => "get_replica",
        GET_META => "exists",
        SET => "upsert",
        ADD => "insert",
        REPLACE => "replace",
        DELETE => "remove",
        INCREMENT => "increment",
        DECREMENT => "decrement",
        APPEND => "append",
        PREPEND => "prepend",
        TOUCH => "touch",
        GET_AND_TOUCH => "get_and_touch",
        GET_AND_LOCK => "get_and_lock",
        UNLOCK => "unlock",
        _ if opcode::kind(code) == Kind::Read => "lookup_in",
        _ => "mutate_in",
    }
}

impl Session<'_> {
    /// Whether each request must go past [`Self::meet_fault`].
    #[inline]
    pub fn has_faults(&self) -> bool {
        self.shared.controls.faults.any_live() || !self.delayed.is_empty()
    }

    /// The fault that befalls a request, whose key has lost the collection's id. After latency or a disconnect
    /// there is nothing left to do for it.
    #[cold]
    pub fn meet_fault(
        &mut self,
        request: Request<'_>,
        frame: &[u8],
        collection: &Keyspace,
    ) -> Option<Effect> {
        let (code, was_delayed) = (request.header.opcode(), self.delayed.is_answering);
        let (setting, now) = (self.setting(), Instant::now());
        let delayed = &mut self.delayed;
        let last = delayed.waiting.keys().next_back().map(|(due, _)| *due).filter(|_| !was_delayed);
        let turn = last.and_then(|last| if request.is_barrier { Some(last) } else { delayed.barrier });
        let subject = Subject {
            operation: operation(code),
            collection,
            key: request.key,
            checks_cas: request.header.cas().is_some() && code != UNLOCK,
            was_delayed,
        };
        let effect = if turn.is_some() { None } else { self.shared.controls.faults.strike(&subject) };
        let due = match (turn, effect) {
            (Some(turn), _) => turn,
            (None, Some(Effect::Latency(delay))) => now + delay,
            (None, effect) => {
                self.is_ending |= effect == Some(Effect::Disconnect);
                return effect;
            }
        };
        (delayed.count, delayed.bytes) = (delayed.count + 1, delayed.bytes + frame.len());
        delayed.barrier = if request.is_barrier { Some(due) } else { turn };
        delayed.waiting.insert((due, delayed.count), Waiting { frame: frame.into(), setting });
        Some(Effect::Latency(due.saturating_duration_since(now)))
    }

    /// Answers the delayed requests that are due, and the whole ones in `rest` that they held up. Returns how
    /// many of those bytes are left.
    #[cold]
    pub fn answer_delayed(
        &mut self,
        mut rest: &[u8],
        replies: &mut Replies,
        stream: &mut dyn Write,
    ) -> io::Result<usize> {
        loop {
            self.answer_due(replies, stream)?;
            match Batch::answer(self, rest, replies, stream)? {
                left if left == rest.len() => return Ok(left),
                left => rest = &rest[rest.len() - left..],
            }
        }
    }

    /// It waits for those that block the connection.
    fn answer_due(&mut self, replies: &mut Replies, stream: &mut dyn Write) -> io::Result<()> {
        while let Some(&place @ (due, _)) = self.delayed.waiting.keys().next().filter(|_| !self.is_ending) {
            if self.delayed.blocks(self.features.unordered) {
                self.shared.controls.faults.wait_until(due);
            } else if due > Instant::now() {
                break;
            }
            let Some(Waiting { frame, setting }) = self.delayed.waiting.remove(&place) else { break };
            self.delayed.bytes -= frame.len();
            self.delayed.barrier.take_if(|barrier| *barrier <= due);
            if setting == self.setting() {
                self.delayed.is_answering = true;
                Batch::answer(self, &frame, replies, stream)?;
                self.delayed.is_answering = false;
            } else if let Some(header) = Header::of(&frame) {
                // A write from one test must not land in the next, so this is no status that an SDK retries.
                let reason =
                    "the store was restored, or the bucket changed, while a fault delayed the request";
                replies.refuse(header, &Status::Internal.because(reason), String::new);
                replies.send(stream)?;
            }
        }
        Ok(())
    }

    fn setting(&self) -> Setting {
        (self.shared.store().restores(), self.bucket.as_ref().map(|bucket| bucket.uuid))
    }
}
