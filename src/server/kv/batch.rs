//! Answers the requests that arrived together.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::frame::{Fields, Frame, Frames, Request};
use super::items::{Handle, Target};
use super::opcode::{self, Kind};
use super::reply::{Mark, Replies};
use super::status::{Refusal, Result, Status, require};
use super::{Session, scan};
use crate::server::controls::faults::Effect;
use crate::server::topology;
use crate::{Catalog, Commit, FORESEEN_KEYS, Store};

/// A run of writes keeps every other client from the store, so it gives way after this long.
const MAX_RUN_TIME: Duration = Duration::from_millis(1);

pub struct Batch<'a, 's> {
    session: &'a mut Session<'s>,
    store: Store,
    catalog: Arc<Catalog>,
    frames: Frames<'a>,
    replies: &'a mut Replies,
    /// The first request whose reply must wait for a sync.
    unsettled: Option<Place<'a>>,
    /// Whether a durability level asks for a sync that the store might leave for later.
    must_persist: bool,
}

/// A point between two requests, and between their replies.
#[derive(Clone)]
struct Place<'a> {
    frames: Frames<'a>,
    replies: Mark,
}

impl<'a, 's> Batch<'a, 's> {
    /// Answers the whole requests at the start of `bytes`, and returns how many bytes are left.
    pub fn answer(
        session: &'a mut Session<'s>,
        bytes: &'a [u8],
        replies: &'a mut Replies,
        stream: &mut dyn Write,
    ) -> io::Result<usize> {
        if Frames(bytes).next().is_none() {
            return Ok(bytes.len());
        }
        let store = session.shared.store();
        let catalog = store.catalog();
        session.shared.access.follow(&catalog);
        session.follow(&catalog);
        let frames = Frames(bytes);
        let mut batch =
            Self { session, store, catalog, frames, replies, unsettled: None, must_persist: false };
        while !batch.session.is_ending && batch.answer_next() {
            if batch.session.delayed.blocks(batch.session.features.unordered) {
                break;
            }
            if batch.replies.is_full() {
                batch.settle();
                batch.replies.send(stream)?;
            }
        }
        batch.settle();
        batch.replies.send(stream)?;
        Ok(batch.frames.0.len())
    }

    /// Answers one request, or a run of them. Returns false if there are none.
    fn answer_next(&mut self) -> bool {
        let Some(frame) = self.frames.clone().next() else { return false };
        let kind = opcode::kind(frame.header.opcode());
        if kind == Kind::Other {
            self.settle();
        }
        let start = self.place();
        self.frames.next();
        let answered = frame.parse().and_then(|request| match kind {
            Kind::Other => self.answer_other(request),
            _ => self.answer_run(request, kind, &start),
        });
        if let Err(refusal) = answered {
            self.refuse_since(start, &refusal);
        }
        true
    }

    /// Answers `first`, and those after it of the same kind and collection. An error is the answer to them all.
    fn answer_run(&mut self, first: Request<'a>, kind: Kind, start: &Place<'a>) -> Result<()> {
        let (_, bucket) = self.session.in_bucket()?;
        let mut key = Fields(first.key);
        let uid = if self.session.features.collections { key.leb128()? } else { 0 };
        let id_prefix = &first.key[..first.key.len() - key.0.len()];
        let info = find_collection(&self.catalog, &bucket.name, uid)?;
        let (has_faults, mut is_unanswered) = (self.session.has_faults(), false);
        if has_faults {
            let frame = &start.frames.0[..start.frames.0.len() - self.frames.0.len()];
            match self.session.meet_fault(Request { key: key.0, ..first }, frame, &info.name) {
                Some(Effect::TemporaryFailure) => return Err(Status::Temporary.because("a test's fault")),
                Some(Effect::CasConflict) => return Err(crate::Error::CasMismatch.into()),
                Some(Effect::Latency(_) | Effect::Disconnect) => return Ok(()),
                Some(Effect::LostAck) => is_unanswered = true,
                None => {}
            }
        }
        let (login, bucket) = self.session.in_bucket()?;
        let collection = self.store.collection_of(info);
        let tokens = self.session.features.mutation_tokens.then_some(bucket.uuid);
        let clock_ahead = self.store.clock_ahead().as_secs();
        let target = Target { catalog: &self.catalog, info, login, tokens, clock_ahead };
        let mut answer_all = |mut handle: Handle<'_, '_, '_>| {
            let (mut request, started) = (Request { key: key.0, ..first }, Instant::now());
            for count in 0.. {
                if count % FORESEEN_KEYS == 1 {
                    let ahead = self.frames.clone().map_while(|frame| next_in_run(frame, kind, id_prefix));
                    let mut keys = [request.key; FORESEEN_KEYS];
                    let more = keys[1..].iter_mut().zip(ahead).map(|(key, next)| *key = next.key).count();
                    handle.foresee(&keys[..=more]);
                }
                self.must_persist |= request.must_persist;
                target.answer(request, &mut handle, self.replies);
                // A get or a set is too quick to read the clock after each, but an edit may parse 20 MiB.
                let is_quick = matches!(request.header.opcode(), opcode::GET | opcode::SET);
                if (!is_quick || count % FORESEEN_KEYS == 2) && started.elapsed() > MAX_RUN_TIME {
                    return;
                }
                let mut after = self.frames.clone();
                match after.next().and_then(|frame| next_in_run(frame, kind, id_prefix)) {
                    Some(next) if !has_faults && !self.replies.is_full() && !handle.is_tired() => {
                        (request, self.frames) = (next, after)
                    }
                    _ => return,
                }
            }
        };
        if kind == Kind::Read {
            answer_all(Handle::Reads(&collection.reads()?));
        } else {
            collection.write_each(Commit::Unsettled, |writes| answer_all(Handle::Writes(writes)))?;
            self.must_persist |= bucket.always_persists;
            self.unsettled.get_or_insert_with(|| start.clone());
        }
        if is_unanswered {
            self.replies.rewind(start.replies);
        }
        Ok(())
    }

    fn answer_other(&mut self, request: Request<'_>) -> Result<()> {
        let Self { session, store, replies, .. } = self;
        match request.header.opcode() {
            opcode::NOOP => _ = replies.success(request.header),
            opcode::VERSION => {
                _ = replies.success(request.header).value(env!("CARGO_PKG_VERSION").as_bytes())
            }
            opcode::QUIT => {
                session.is_ending = true;
                replies.success(request.header);
            }
            opcode::HELLO => session.hello(request, replies)?,
            opcode::GET_ERROR_MAP => super::bootstrap::error_map(request, replies)?,
            opcode::SASL_LIST => {
                _ = replies.success(request.header).value(super::sasl::MECHANISMS.as_bytes())
            }
            opcode::SASL_AUTH | opcode::SASL_STEP => session.log_in(request, replies)?,
            opcode::SELECT_BUCKET => session.select_bucket(request, &self.catalog, replies)?,
            opcode::GET_CLUSTER_CONFIG => session.config(request, &store.catalog(), replies)?,
            opcode::GET_MANIFEST => session.manifest(request, &self.catalog, replies)?,
            opcode::GET_COLLECTION_ID | opcode::GET_SCOPE_ID => {
                session.id_of(request, &self.catalog, replies)?
            }
            opcode::OBSERVE_SEQNO => observe(session, store, request, replies)?,
            opcode::SCAN_CREATE => scan::create(session, store, request, replies)?,
            opcode::SCAN_CONTINUE => scan::proceed(session, &self.catalog, request, replies)?,
            opcode::SCAN_CANCEL => scan::cancel(session, request, replies)?,
            other => {
                return Err(
                    Status::UnknownCommand.because(format!("Settee does not serve command {other:#04x}"))
                );
            }
        }
        Ok(())
    }

    /// Waits until the writes so far last. If they may not, their replies say so.
    fn settle(&mut self) {
        let must_persist = std::mem::take(&mut self.must_persist);
        if let Some(start) = self.unsettled.take()
            && let Err(error) = if must_persist { self.store.sync() } else { self.store.settle() }
        {
            // Never as a temporary failure, which would have an SDK repeat a write that was made.
            self.refuse_since(start, &Status::Internal.because(error.to_string()));
        }
    }

    fn place(&self) -> Place<'a> {
        Place { frames: self.frames.clone(), replies: self.replies.mark() }
    }

    fn refuse_since(&mut self, start: Place<'a>, refusal: &Refusal) {
        self.replies.rewind(start.replies);
        for frame in Frames(&start.frames.0[..start.frames.0.len() - self.frames.0.len()]) {
            self.replies.refuse(frame.header, refusal, || topology::manifest_uid(&self.catalog));
        }
    }
}

/// The request, without the collection's id in its key, if it belongs to the run.
#[inline]
fn next_in_run<'a>(frame: Frame<'a>, kind: Kind, id_prefix: &[u8]) -> Option<Request<'a>> {
    let request = (opcode::kind(frame.header.opcode()) == kind).then(|| frame.parse())?.ok()?;
    let (prefix, key) = request.key.split_at_checked(id_prefix.len())?;
    // It is a byte or so, for which a call of `memcmp` costs more.
    prefix.iter().eq(id_prefix).then_some(Request { key, ..request })
}

pub fn find_collection<'a>(
    catalog: &'a Catalog,
    bucket: &str,
    uid: u32,
) -> Result<&'a crate::CollectionInfo> {
    topology::find_collection(catalog, bucket, uid).ok_or_else(|| {
        Status::UnknownCollection.because(format!("{bucket} has no collection with id {uid:#x}"))
    })
}

/// Says how far the store has got. It syncs first, so that a client that waits for the disk need not ask twice.
fn observe(session: &Session<'_>, store: &Store, request: Request<'_>, replies: &mut Replies) -> Result<()> {
    let (_, bucket) = session.in_bucket()?;
    require(request.value.len() == 8, "the value must be a vBucket's UUID")?;
    if request.value != bucket.uuid.to_be_bytes() {
        return Err(Status::NotFound.because("the mutation token is of another bucket"));
    }
    let seq = store.seq().to_be_bytes();
    store.sync()?;
    replies
        .success(request.header)
        .value(&[0])
        .value(&request.header.vbucket())
        .value(request.value)
        .value(&seq)
        .value(&seq);
    Ok(())
}
