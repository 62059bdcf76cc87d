//! Range, prefix and sampling scans. Each holds a snapshot, so their number and their idle time are bounded.
//!
//! A client scans every vBucket in turn. The first gives all the keys, so that the range is read only once.

use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Deserialize;

use super::Session;
use super::batch::find_collection;
use super::frame::{Fields, Request};
use super::items::allow;
use super::reply::{Replies, datatype_of};
use super::status::{Refusal, Result, Status, require};
use crate::server::access::Permission;
use crate::{Catalog, CollectionId, Items, KeyRange, Keys, Store};

const MAX_SCANS: usize = 1024;
const MAX_SCANS_OF_A_CONNECTION: usize = 64;
const MAX_IDLE: Duration = Duration::from_secs(180);
/// The most that one request gets, whatever limits it names. The client then asks for more.
const MAX_STEP_BYTES: usize = 1 << 20;

type Id = [u8; 16];

/// A server's open scans. A client with several connections may go on with a scan on any of them.
#[derive(Default)]
pub struct Scans(Mutex<HashMap<Id, Arc<Mutex<Scan>>>>);

/// The scans that one connection opened, which end with it.
pub struct Opened<'a> {
    all: &'a Scans,
    ids: Vec<Id>,
}

struct Scan {
    user: String,
    collection: CollectionId,
    source: Source,
    sample: Option<Sample>,
    used: Instant,
}

enum Source {
    Keys(Keys),
    Items(Items),
}

/// Picks `wanted` of the `left` items as they go by, each with the same chance.
struct Sample {
    wanted: u64,
    left: u64,
    random: fastrand::Rng,
}

#[derive(Deserialize)]
struct Wish {
    collection: Option<String>,
    #[serde(default)]
    key_only: bool,
    #[serde(default)]
    include_xattrs: bool,
    range: Option<Range>,
    sampling: Option<Sampling>,
    snapshot_requirements: Option<Requirements>,
}

#[derive(Deserialize)]
struct Range {
    start: Option<String>,
    excl_start: Option<String>,
    end: Option<String>,
    excl_end: Option<String>,
}

#[derive(Deserialize)]
struct Sampling {
    samples: u64,
    #[serde(default)]
    seed: u64,
}

#[derive(Deserialize)]
struct Requirements {
    vb_uuid: String,
    seqno: u64,
}

impl Scans {
    pub(super) fn for_connection(&self) -> Opened<'_> {
        Opened { all: self, ids: Vec::new() }
    }
}

impl Opened<'_> {
    #[inline]
    pub fn end_abandoned(&mut self) {
        if !self.ids.is_empty() {
            let mut all = self.all.0.lock();
            let is_in_use =
                |scan: &Arc<Mutex<Scan>>| scan.try_lock().is_none_or(|scan| scan.used.elapsed() < MAX_IDLE);
            self.ids.retain(|id| all.get(id).is_some_and(is_in_use) || all.remove(id).is_some_and(|_| false));
        }
    }

    fn add(&mut self, scan: Scan) -> Result<Id> {
        self.end_abandoned();
        let (id, mut all) = (uuid::Uuid::new_v4().into_bytes(), self.all.0.lock());
        if self.ids.len() >= MAX_SCANS_OF_A_CONNECTION || all.len() >= MAX_SCANS {
            let limits = format!("{MAX_SCANS_OF_A_CONNECTION} for a connection, and {MAX_SCANS} in all");
            return Err(Status::Busy.because(format!("too many scans are open; the limit is {limits}")));
        }
        all.insert(id, Arc::new(Mutex::new(scan)));
        self.ids.push(id);
        Ok(id)
    }

    fn find(&self, id: Id, user: &str) -> Result<Arc<Mutex<Scan>>> {
        let scan = self.all.0.lock().get(&id).cloned();
        scan.filter(|scan| scan.lock().user == user)
            .ok_or_else(|| Status::NotFound.because("no scan has that id"))
    }

    fn end(&self, id: Id) {
        self.all.0.lock().remove(&id);
    }
}

impl Drop for Opened<'_> {
    fn drop(&mut self) {
        self.ids.iter().for_each(|&id| self.end(id));
    }
}

pub fn create(
    session: &mut Session<'_>,
    store: &Store,
    request: Request<'_>,
    replies: &mut Replies,
) -> Result<()> {
    let (login, bucket) = session.in_bucket()?;
    let wish: Wish = serde_json::from_slice(request.value).map_err(invalid)?;
    if wish.include_xattrs {
        return Err(Status::NotSupported.because("a scan cannot include xattrs"));
    }
    let uid =
        wish.collection.as_deref().map_or(Ok(0), |hex| u32::from_str_radix(hex, 16)).map_err(invalid)?;
    let catalog = store.catalog();
    let info = find_collection(&catalog, &bucket.name, uid)?;
    allow(login, Permission::Read, info)?;
    let collection = store.collection_of(info);
    let snapshot = collection.snapshot()?;
    if let Some(Requirements { vb_uuid, seqno }) = &wish.snapshot_requirements {
        if vb_uuid.parse() != Ok(bucket.uuid) {
            return Err(Status::WrongVbucketUuid.because("the mutation token is of another bucket"));
        }
        require(*seqno <= snapshot.seq(), "the mutation token names a change that the store does not have")?;
    }
    let range = match (&wish.range, &wish.sampling) {
        (Some(range), None) => {
            KeyRange::new((bound(&range.start, &range.excl_start)?, bound(&range.end, &range.excl_end)?))
        }
        (None, Some(Sampling { samples: 1.., .. })) => KeyRange::all(),
        _ => return Err(Status::Invalid.because("a scan needs either a range or a sample of at least 1")),
    };
    if request.header.vbucket() != [0, 0] {
        return Err(Status::NotFound.because(""));
    }
    let (mut keys, mut count) = (snapshot.keys(&collection, range.clone())?, 0);
    while (count == 0 || wish.sampling.is_some()) && keys.next_key()?.is_some() {
        count += 1;
    }
    if count == 0 {
        return Err(Status::NotFound.because("the range is empty"));
    }
    let source = match wish.key_only {
        true => Source::Keys(snapshot.keys(&collection, range)?),
        false => Source::Items(snapshot.scan(&collection, range)?),
    };
    let sample = wish.sampling.map(|Sampling { samples, seed }| Sample {
        wanted: samples,
        left: count,
        random: fastrand::Rng::with_seed(seed),
    });
    let scan = Scan { user: login.name().into(), collection: info.id, source, sample, used: Instant::now() };
    let id = session.scans.add(scan)?;
    replies.success(request.header).value(&id);
    Ok(())
}

pub fn proceed(
    session: &Session<'_>,
    catalog: &Catalog,
    request: Request<'_>,
    replies: &mut Replies,
) -> Result<()> {
    let (login, _) = session.in_bucket()?;
    let mut extras = Fields(request.extras);
    // A step is short in any case, so its time limit is not used.
    let (id, max_items, _, max_bytes) = (extras.array()?, extras.u32()?, extras.u32()?, extras.u32()?);
    extras.end()?;
    let scan = session.scans.find(id, login.name())?;
    let mut scan = scan.lock();
    let or_unlimited = |limit: u32| if limit == 0 { usize::MAX } else { limit as usize };
    let mut body = Vec::new();
    let has_more = catalog.collection(scan.collection).map_err(Refusal::from).and_then(|info| {
        allow(login, Permission::Read, info)?;
        scan.step(or_unlimited(max_items), or_unlimited(max_bytes).min(MAX_STEP_BYTES), &mut body)
    });
    let has_items = u32::from(matches!(scan.source, Source::Items(_)));
    drop(scan);
    if !matches!(has_more, Ok(true)) {
        session.scans.end(id);
    }
    let status = if has_more? { Status::ScanMore } else { Status::ScanComplete };
    replies.start(request.header, status).extras(&has_items.to_be_bytes()).shared_value(&body.into());
    Ok(())
}

pub fn cancel(session: &Session<'_>, request: Request<'_>, replies: &mut Replies) -> Result<()> {
    let id = Fields(request.extras).array()?;
    session.scans.find(id, session.in_bucket()?.0.name())?;
    session.scans.end(id);
    replies.success(request.header);
    Ok(())
}

impl Scan {
    /// Adds keys or items to `body` until a limit is reached. Returns whether there may be more.
    fn step(&mut self, max_items: usize, max_bytes: usize, body: &mut Vec<u8>) -> Result<bool> {
        self.used = Instant::now();
        let (mut count, mut slot) = (0, None);
        while count < max_items && body.len() < max_bytes {
            if self.sample.as_ref().is_some_and(|sample| sample.wanted == 0 || sample.left == 0) {
                return Ok(false);
            }
            let is_picked = self.sample.as_mut().is_none_or(Sample::picks_next);
            match &mut self.source {
                Source::Keys(keys) => match keys.next_key()? {
                    Some(key) if is_picked => put_sized(body, key),
                    Some(_) => {}
                    None => return Ok(false),
                },
                Source::Items(items) => match items.next_into(&mut slot).map(|()| &slot)? {
                    Some(item) if is_picked => {
                        let meta = item.meta();
                        body.extend([meta.flags(), meta.expiry].map(u32::to_be_bytes).as_flattened());
                        body.extend([meta.seq, meta.cas.0].map(u64::to_be_bytes).as_flattened());
                        body.push(datatype_of(meta));
                        put_sized(body, item.key());
                        put_sized(body, item.value());
                    }
                    Some(_) => {}
                    None => return Ok(false),
                },
            }
            count += usize::from(is_picked);
        }
        Ok(true)
    }
}

impl Sample {
    fn picks_next(&mut self) -> bool {
        let is_picked = self.random.u64(..self.left) < self.wanted;
        self.left -= 1;
        self.wanted -= u64::from(is_picked);
        is_picked
    }
}

fn bound(included: &Option<String>, excluded: &Option<String>) -> Result<Bound<Vec<u8>>> {
    match (included, excluded) {
        (Some(key), None) => BASE64_STANDARD.decode(key).map(Bound::Included).map_err(invalid),
        (None, Some(key)) => BASE64_STANDARD.decode(key).map(Bound::Excluded).map_err(invalid),
        _ => Err(Status::Invalid.because("a range needs one start and one end")),
    }
}

fn invalid(cause: impl std::fmt::Display) -> Refusal {
    Status::Invalid.because(format!("the scan is not well described: {:.200}", cause.to_string()))
}

/// Its length in LEB128, and then the bytes.
fn put_sized(body: &mut Vec<u8>, bytes: &[u8]) {
    let mut len = bytes.len();
    while len >= 0x80 {
        body.push(len as u8 | 0x80);
        len >>= 7;
    }
    body.push(len as u8);
    body.extend_from_slice(bytes);
}
