//! The one thread that reads from all the peers.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mio::{Events, Interest, Poll, Token, Waker};

use super::broker::Event;
use super::link::Link;
use super::login::Arrival;
use super::packet::Will;
use super::peer::{End, Role};
use super::reason::Reason;
use super::round::Round;
use crate::intake::{Intake, MAX_BATCH_BYTES};

const WAKE: Token = Token(usize::MAX);
/// How often keep-alives are checked, and messages at QoS 0 synced.
const TICK: Duration = Duration::from_millis(500);
const READ_BYTES: usize = 64 << 10;
/// The memory for packets that have come only in part.
const MAX_PARTIAL_BYTES: usize = 64 << 20;
/// A round stops looking for more after this long, so that a flood does not keep a slow device waiting.
const TIME_TO_GATHER: Duration = Duration::from_millis(2);

pub struct Hub {
    poll: Poll,
    events: Events,
    arrivals: Receiver<Option<Box<Arrival>>>,
    /// Whether any look has taken the waker's event since `arrivals` was last emptied.
    is_woken: bool,
    pub(super) round: Round,
    /// By token.
    pub(super) links: Vec<Option<Box<Link>>>,
    free_tokens: Vec<usize>,
    by_session: HashMap<[u8; 16], usize>,
    /// The links that may have more to read, in turn.
    readable: VecDeque<usize>,
    /// The links that have something to store, to send or to end.
    pub(super) in_round: Vec<usize>,
    /// Wills that are due unless their sessions are resumed first.
    pub(super) delayed_wills: HashMap<[u8; 16], (Instant, Box<Will>)>,
    /// Whether readings are in the log, but not yet synced.
    pub(super) owes_sync: bool,
    /// How many rounds have waited for a sync since the last tick, and in the time before it.
    pub(super) syncs: [u32; 2],
    buffer: Box<[u8]>,
    partial_bytes: usize,
    next_tick: Instant,
}

impl Hub {
    pub fn new(intake: Arc<Intake>, arrivals: Receiver<Option<Box<Arrival>>>) -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), WAKE)?;
        let hub = Self {
            poll,
            events: Events::with_capacity(1024),
            arrivals,
            is_woken: false,
            round: Round::new(intake),
            links: Vec::new(),
            free_tokens: Vec::new(),
            by_session: HashMap::default(),
            readable: VecDeque::new(),
            in_round: Vec::new(),
            delayed_wills: HashMap::default(),
            owes_sync: false,
            syncs: [0; 2],
            buffer: vec![0; READ_BYTES].into(),
            partial_bytes: 0,
            next_tick: Instant::now(),
        };
        Ok((hub, waker))
    }

    pub fn run(mut self) {
        loop {
            let is_idle = self.free_tokens.len() == self.links.len()
                && self.delayed_wills.is_empty()
                && !self.owes_sync;
            let wait = (!is_idle).then(|| self.next_tick.saturating_duration_since(Instant::now()));
            let has_work = self.is_woken || !self.readable.is_empty() || !self.in_round.is_empty();
            self.look(if has_work { Some(Duration::ZERO) } else { wait });
            self.is_woken = false;
            while let Ok(arrival) = self.arrivals.try_recv() {
                let Some(arrival) = arrival else { return self.stop() };
                self.admit(*arrival);
            }
            if self.round.now >= self.next_tick {
                self.tick();
            }
            self.gather();
            self.finish_round();
        }
    }

    /// Notes which sockets are ready.
    fn look(&mut self, wait: Option<Duration>) {
        // Only a signal fails it.
        let _ = self.poll.poll(&mut self.events, wait);
        self.round.now = Instant::now();
        for event in &self.events {
            self.is_woken |= event.token() == WAKE;
            let token = event.token().0;
            let Some(Some(link)) = self.links.get_mut(token) else { continue };
            link.is_closing |= event.is_read_closed() || event.is_error();
            link.is_readable |= event.is_readable() || link.is_closing;
            if link.is_readable && !std::mem::replace(&mut link.is_queued, true) {
                self.readable.push_back(token);
            }
            if event.is_writable() && !std::mem::replace(&mut link.is_in_round, true) {
                self.in_round.push(token);
            }
        }
    }

    /// Reads until nothing more has arrived. The replies to the last round's acknowledgements come while it does.
    fn gather(&mut self) {
        let (start, mut read_bytes) = (self.round.now, 0);
        while !self.readable.is_empty() && self.round.now - start < TIME_TO_GATHER {
            let catalog = self.round.intake.store.catalog();
            for _ in 0..self.readable.len() {
                if read_bytes.max(self.round.batch.bytes()) >= MAX_BATCH_BYTES {
                    return;
                }
                let Some(token) = self.readable.pop_front() else { break };
                let Some(link) = &mut self.links[token] else { continue };
                link.is_queued = false;
                read_bytes += self.read(token, &catalog);
            }
            self.look(Some(Duration::ZERO));
        }
    }

    fn read(&mut self, token: usize, catalog: &crate::Catalog) -> usize {
        let Some(link) = self.links[token].as_mut().filter(|link| link.wants_to_read()) else { return 0 };
        let mut len = 0;
        match &link.peer.role {
            Role::Device(login) if !login.may_append(catalog, &self.round.intake.options.scope) => {
                link.peer.will = None;
                link.peer.stop(End::Told(Reason::FORBIDDEN));
            }
            _ => {
                self.partial_bytes -= link.partial_bytes();
                len = link.read(&mut self.buffer, token, &mut self.round);
                self.partial_bytes += link.partial_bytes();
                if self.partial_bytes > MAX_PARTIAL_BYTES && link.partial_bytes() > READ_BYTES {
                    link.peer.stop(End::Told(Reason::BUSY));
                }
            }
        }
        self.enlist(token);
        len
    }

    /// Puts a link into this round, and among those to read from if it has more.
    fn enlist(&mut self, token: usize) {
        let Some(link) = &mut self.links[token] else { return };
        if !std::mem::replace(&mut link.is_in_round, true) {
            self.in_round.push(token);
        }
        self.queue(token);
    }

    pub(super) fn queue(&mut self, token: usize) {
        let Some(link) = self.links[token].as_mut().filter(|link| link.wants_to_read()) else { return };
        if !std::mem::replace(&mut link.is_queued, true) {
            self.readable.push_back(token);
        }
    }

    fn admit(&mut self, mut arrival: Arrival) {
        if let Some(&old) = arrival.terms.session_key.and_then(|key| self.by_session.get(&key)) {
            self.end_after_reading(old, Reason::TAKEN_OVER);
            // The new connection takes up the session from the store.
            self.finish_round();
        }
        let will = arrival.terms.session_key.and_then(|key| self.delayed_wills.remove(&key));
        if let Some((_, will)) = will.filter(|_| arrival.terms.is_clean) {
            self.publish_will(&will);
        }
        let token = self.free_tokens.last().copied().unwrap_or(self.links.len());
        let interest = Interest::READABLE | Interest::WRITABLE;
        if let Err(cause) = self.poll.registry().register(&mut arrival.wire.socket, Token(token), interest) {
            if let Role::Broker(dialer) = &arrival.terms.role {
                let _ = dialer.send(Event::Ended(cause.to_string()));
            }
            return;
        }
        if self.free_tokens.pop().is_none() {
            self.links.push(None);
        }
        let link = Link::new(arrival, &self.round);
        self.by_session.extend(link.peer.session.key().map(|key| (key, token)));
        self.partial_bytes += link.partial_bytes();
        self.count_client(&link, 1);
        self.links[token] = Some(link.into());
        self.enlist(token);
    }

    /// A device may publish at QoS 0, hang up and be back before this has read a byte.
    fn end_after_reading(&mut self, token: usize, reason: Reason) {
        let catalog = self.round.intake.store.catalog();
        if let Some(link) = &mut self.links[token] {
            (link.is_readable, link.is_closing) = (true, true);
        }
        while self.read(token, &catalog) > 0
            && self.round.batch.bytes() < MAX_BATCH_BYTES
            && self.round.now.elapsed() < TICK
        {}
        self.links[token].iter_mut().for_each(|link| link.peer.stop(End::Told(reason.clone())));
        self.enlist(token);
    }

    pub(super) fn remove(&mut self, token: usize) {
        let Some(mut link) = self.links[token].take() else { return };
        link.wire.close();
        let _ = self.poll.registry().deregister(&mut link.wire.socket);
        self.free_tokens.push(token);
        link.peer.session.key().and_then(|key| self.by_session.remove(&key));
        self.partial_bytes -= link.partial_bytes();
        self.count_client(&link, -1);
        if let Role::Broker(dialer) = &link.peer.role {
            let _ = dialer.send(Event::Ended(match link.peer.end.take() {
                Some(End::Left(Some(cause)) | End::Lost(cause)) => cause,
                Some(End::Told(reason)) => reason.text.into(),
                _ => String::new(),
            }));
        }
    }

    fn count_client(&self, link: &Link, change: i64) {
        if matches!(link.peer.role, Role::Device(_)) {
            self.round.intake.status.mqtt_clients.fetch_add(change as u64, Ordering::Relaxed);
        }
    }

    fn tick(&mut self) {
        let now = self.round.now;
        (self.next_tick, self.syncs) = (now + TICK, [0, self.syncs[0]]);
        for token in 0..self.links.len() {
            if self.links[token].as_mut().is_some_and(|link| link.tick(now)) {
                self.enlist(token);
            }
        }
        for (_, (_, will)) in Vec::from_iter(self.delayed_wills.extract_if(|_, (due, _)| *due <= now)) {
            self.publish_will(&will);
        }
        self.pay_sync();
    }

    /// The devices have not vanished, so their wills are not published.
    fn stop(mut self) {
        self.look(Some(Duration::ZERO));
        self.gather();
        for token in 0..self.links.len() {
            if let Some(link) = self.links[token].as_mut().filter(|link| link.peer.end.is_none()) {
                link.peer.will = None;
                link.peer.stop(End::Told(Reason::STOPPING));
                self.enlist(token);
            }
        }
        self.finish_round();
        self.pay_sync();
    }
}
