//! The protocol with one device or broker, once it has logged in. There is no I/O here.

use std::sync::mpsc::Sender;
use std::time::Duration;

use super::MAX_PACKET_BYTES;
use super::broker::Event;
use super::login::Terms;
use super::outbox::{Outbox, PUBACK, PUBCOMP, PUBREC};
use super::packet::{Header, Packet, Publish, Version, Will};
use super::reason::Reason;
use super::round::Round;
use crate::intake::{Count, Session};
use crate::server::access::Login;

/// This much of a message that is too large is waited for, which takes in the longest topic.
const OVERSIZE_START_BYTES: usize = 80 << 10;

pub enum Role {
    Device(Login),
    /// A broker that this server has subscribed to, and whoever dials it again.
    Broker(Sender<Event>),
}

/// Why a connection is over.
pub enum End {
    /// The peer said goodbye.
    Left(Option<String>),
    /// The socket failed or was closed.
    Lost(String),
    /// This side ends it.
    Told(Reason),
}

pub struct Peer {
    pub role: Role,
    pub outbox: Outbox,
    pub session: Session,
    pub session_expiry: u32,
    pub keep_alive: Option<Duration>,
    pub will: Option<Box<Will>>,
    pub end: Option<End>,
    /// How much of the outbox is from earlier rounds, and may be sent whatever comes of this one.
    pub settled: usize,
    /// Whether the rest of it holds an acknowledgement, which must wait for a sync.
    pub awaits_sync: bool,
    /// Whether that is the `CONNACK`.
    is_new: bool,
    /// How many messages it has in this round.
    pub messages: u32,
    oversize: Option<Box<Oversize>>,
}

/// A message whose payload is being passed over.
struct Oversize {
    left: usize,
    qos: u8,
    id: u16,
    problem: Option<Reason>,
}

impl Peer {
    /// Resumes or starts the session, and says which.
    pub fn new(terms: Terms, round: &Round) -> Self {
        let Terms { role, mut outbox, session_key, assigned_id, is_clean, session_expiry, keep_alive, will } =
            terms;
        let mut session = Session::load(&round.intake.store, session_key);
        let is_device = matches!(role, Role::Device(_));
        // A broker knows for itself whether there is a session.
        let is_resumed = !is_clean && (!is_device || session.is_present(round.unix_now()));
        if !is_resumed {
            session.start_afresh();
        }
        session.end_at(if session_expiry > 0 { Session::FOREVER } else { 0 });
        if is_device {
            outbox.welcome(is_resumed, assigned_id.as_deref());
        }
        Self {
            awaits_sync: session.has_changed(),
            is_new: true,
            role,
            outbox,
            session,
            session_expiry,
            keep_alive,
            will,
            end: None,
            settled: 0,
            messages: 0,
            oversize: None,
        }
    }

    /// Ends the connection when the round does, unless something else has.
    pub fn stop(&mut self, end: End) {
        self.end.get_or_insert(end);
    }

    /// The round is stored.
    pub fn settle(&mut self) {
        self.session.saved();
        (self.settled, self.awaits_sync, self.is_new, self.messages) =
            (self.outbox.bytes.len(), false, false, 0);
    }

    /// The round is not stored, so its acknowledgements are withdrawn. A client sends again only when it connects again.
    pub fn refuse(&mut self, reason: Reason) {
        self.outbox.bytes.truncate(self.settled);
        (self.end, self.will, self.awaits_sync) = (Some(End::Told(reason)), None, false);
        self.session.abandon();
    }

    /// Adds the last packet, if there is one to send.
    pub fn say_goodbye(&mut self) {
        match (&self.end, &self.role) {
            (Some(End::Told(_)), Role::Broker(_)) => self.outbox.leave(),
            (Some(End::Told(reason)), _) if self.is_new && self.outbox.bytes.is_empty() => {
                self.outbox.turn_away(reason)
            }
            (Some(End::Told(reason)), _) => self.outbox.disconnect(reason),
            _ => {}
        }
    }

    pub fn is_within_packet(&self) -> bool {
        self.oversize.is_some()
    }

    /// Acts on the whole packets at the start of `bytes`, and returns their length. `own` is its number in the round.
    pub fn receive(&mut self, bytes: &[u8], own: usize, round: &mut Round) -> usize {
        let mut at = 0;
        while self.end.is_none() && at < bytes.len() {
            match self.receive_one(&bytes[at..], own, round) {
                Ok(0) => break,
                Ok(len) => at += len,
                Err(reason) => self.stop(End::Told(reason)),
            }
        }
        at
    }

    #[inline]
    fn receive_one(&mut self, bytes: &[u8], own: usize, round: &mut Round) -> Result<usize, Reason> {
        if let Some(oversize) = &mut self.oversize {
            let len = bytes.len().min(oversize.left);
            oversize.left -= len;
            if let Some(done) = self.oversize.take_if(|oversize| oversize.left == 0) {
                self.acknowledge(done.qos, done.id, done.problem);
            }
            return Ok(len);
        }
        let Some(header) = Header::read(bytes)? else { return Ok(0) };
        let len = match header.packet_len {
            len @ ..=MAX_PACKET_BYTES => len,
            _ if header.is_publish() => OVERSIZE_START_BYTES,
            _ => return Err(Reason::TOO_LARGE),
        };
        let Some(body) = bytes.get(header.len..len) else { return Ok(0) };
        match Packet::read(header, body, self.outbox.version)? {
            Packet::Publish(message) => {
                round.count(Count::Payloads, 1);
                self.messages += 1;
                if len == header.packet_len {
                    self.take(&message, own, round);
                } else {
                    let Publish { qos, id, topic, payload, .. } = message;
                    let problem = round.refuse_size(own, topic, payload, header.packet_len);
                    self.oversize = Some(Oversize { left: header.packet_len - len, qos, id, problem }.into());
                }
            }
            packet => self.answer(packet)?,
        }
        Ok(len)
    }

    #[inline]
    fn take(&mut self, message: &Publish, own: usize, round: &mut Round) {
        let Publish { qos, id, is_retained, topic, payload } = *message;
        if qos == 2 && self.session.has_had(id, topic, payload) {
            round.count(Count::Duplicates, 1);
            return self.acknowledge(qos, id, None);
        }
        let taken = round.take(own, topic, payload, is_retained && matches!(self.role, Role::Broker(_)));
        if qos == 2 && taken.needs_receipt {
            self.session.note(id, topic, payload);
        }
        self.acknowledge(qos, id, taken.problem);
    }

    #[inline]
    fn acknowledge(&mut self, qos: u8, id: u16, problem: Option<Reason>) {
        if qos > 0 {
            // A broker can do nothing about a bad payload.
            let problem = problem.filter(|_| matches!(self.role, Role::Device(_)));
            self.outbox.acknowledge(if qos == 1 { PUBACK } else { PUBREC }, id, problem.as_ref());
            self.awaits_sync = true;
        }
    }

    fn answer(&mut self, packet: Packet) -> Result<(), Reason> {
        match (packet, &self.role) {
            (Packet::Release(id), _) => {
                // After this the id may stand for a new message, so the receipt must be gone for good.
                self.session.release(id);
                self.awaits_sync |= self.session.has_changed();
                self.outbox.acknowledge(PUBCOMP, id, None);
            }
            (Packet::Ping, Role::Device(_)) => self.outbox.pong(),
            (Packet::Subscribe { id, filters }, Role::Device(_)) => {
                self.outbox.refuse_subscription(id, filters)
            }
            (Packet::Unsubscribe { id, filters }, Role::Device(_)) => {
                self.outbox.confirm_unsubscription(id, filters)
            }
            (Packet::Disconnect { code, properties }, Role::Device(_)) => {
                match properties.session_expiry {
                    Some(1..) if self.session_expiry == 0 => return Err(Reason::UNEXPECTED),
                    expiry => self.session_expiry = expiry.unwrap_or(self.session_expiry),
                }
                self.will.take_if(|_| code == 0);
                self.stop(End::Left(None));
            }
            (Packet::Pong, Role::Broker(_)) => {}
            (Packet::SubAck { codes }, Role::Broker(dialer)) => {
                _ = dialer.send(Event::Subscribed(codes.into()))
            }
            (Packet::Disconnect { code, properties }, Role::Broker(_))
                if self.outbox.version == Version::V5 =>
            {
                self.stop(End::Left(Some(super::broker::in_words(code, properties.reason))));
            }
            _ => return Err(Reason::UNEXPECTED),
        }
        Ok(())
    }
}
