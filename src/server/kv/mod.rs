//! Couchbase's binary protocol for items.
//!
//! [`converse`] reads what has arrived, and a [`batch::Batch`] answers all the whole requests in it: a run of
//! reads shares one view of the store, a run of writes one turn at the writer and one log record, and the whole
//! batch one sync and one write to the socket. No write is acknowledged before that sync.
//!
//! Every request about an item passes `items::Target::answer`.

mod batch;
mod bootstrap;
mod faults;
mod frame;
mod items;
mod opcode;
mod reply;
mod sasl;
mod scan;
mod status;
mod subdoc;

use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use self::batch::Batch;
use self::frame::{HEADER_BYTES, Header};
use self::reply::Replies;
pub(super) use self::scan::Scans;
use self::status::Status;
use super::access::Login;
use super::bucket::{BucketProperties, MinDurability};
use super::{Connection, Shared};
use crate::Catalog;
use crate::limits::{MAX_SYSTEM_XATTR_BYTES, MAX_VALUE_BYTES};

/// The largest item, with room to spare for its key and paths.
const MAX_BODY_BYTES: usize = MAX_VALUE_BYTES + MAX_SYSTEM_XATTR_BYTES + (64 << 10);
/// The same before a login.
const MAX_STRANGER_BODY_BYTES: usize = 4 << 10;
/// How long a client may pause within a request, or leave its replies unread.
const PATIENCE: Duration = Duration::from_secs(30);
/// The input buffer starts small, and doubles up to a batch's size each time that it is filled.
const FIRST_BUFFER_BYTES: usize = 4 << 10;
const BATCH_BYTES: usize = 256 << 10;

/// What a client has set up on its connection.
struct Session<'a> {
    shared: &'a Shared,
    on_login: &'a dyn Fn(),
    features: bootstrap::Features,
    exchange: Option<sasl::Exchange>,
    failed_logins: u8,
    login: Option<Login>,
    bucket: Option<Bucket>,
    scans: scan::Opened<'a>,
    delayed: faults::Delayed,
    is_ending: bool,
}

/// The bucket that a client has selected.
struct Bucket {
    name: String,
    uuid: u64,
    /// Whether its least durability level asks for the disk, as of this revision of the catalog.
    always_persists: bool,
    revision: u64,
}

impl Bucket {
    fn find(catalog: &Catalog, name: &str) -> Option<Self> {
        let uuid = catalog.buckets().get(name)?.uuid;
        let always_persists = BucketProperties::of(catalog, name).durability > MinDurability::Majority;
        Some(Self { name: name.into(), uuid, always_persists, revision: catalog.revision() })
    }
}

/// Answers a client until it goes, or breaks a limit.
pub(super) fn converse(shared: &Shared, connection: &Connection) -> io::Result<()> {
    let (socket, trust) = (connection.stream(), &|| connection.trust());
    super::connections::limit_waits(socket, PATIENCE, 2 * PATIENCE)?;
    let wait = &|time| socket.set_read_timeout(Some(time));
    match shared.tls.as_ref().filter(|_| connection.endpoint.tls) {
        Some(tls) => {
            let session = rustls::ServerConnection::new(tls.config.clone()).map_err(io::Error::other)?;
            converse_over(rustls::StreamOwned::new(session, socket), shared, trust, wait)
        }
        None => converse_over(socket, shared, trust, wait),
    }
}

#[cfg(fuzzing)]
impl super::Server {
    /// Answers a KV client that has no socket.
    pub fn converse_with(&self, client: impl Read + Write) -> io::Result<()> {
        converse_over(client, &self.shared, &|| {}, &|_| Ok(()))
    }
}

/// `wait_at_most` sets how long a read of the stream may take.
fn converse_over(
    mut stream: impl Read + Write,
    shared: &Shared,
    on_login: &dyn Fn(),
    wait_at_most: &dyn Fn(Duration) -> io::Result<()>,
) -> io::Result<()> {
    let mut session = Session {
        shared,
        on_login,
        features: Default::default(),
        exchange: None,
        failed_logins: 0,
        login: None,
        bucket: None,
        scans: shared.scans.for_connection(),
        delayed: Default::default(),
        is_ending: false,
    };
    let (mut buffer, mut filled, mut replies) = (vec![0; FIRST_BUFFER_BYTES], 0, Replies::default());
    let mut enough = BATCH_BYTES;
    while !session.is_ending {
        session.scans.end_abandoned();
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) if is_timeout(&error) && !session.delayed.is_empty() => {}
            Err(error) if is_timeout(&error) && filled == 0 => {
                buffer = vec![0; FIRST_BUFFER_BYTES];
                replies.shrink();
                continue;
            }
            Err(error) => return Err(error),
        }
        let was_filled = filled == buffer.len();
        let mut left = Batch::answer(&mut session, &buffer[..filled], &mut replies, &mut stream)?;
        if !session.delayed.is_empty() {
            left = session.answer_delayed(&buffer[filled - left..filled], &mut replies, &mut stream)?;
            wait_at_most(session.delayed.time_left().unwrap_or(PATIENCE))?;
        }
        if left < filled {
            buffer.copy_within(filled - left..filled, 0);
            filled = left;
        }
        if !frame::starts_well(&buffer[..filled]) {
            break;
        }
        let next = Header::of(&buffer[..filled]);
        if let Some(header) = next.filter(|header| header.body_len() > session.max_body_bytes()) {
            session.refuse_oversized(header, filled, &mut replies, &mut stream)?;
            filled = 0;
            continue;
        }
        // Room follows the bytes that have come, and never a length that is only claimed.
        let was_large = enough > BATCH_BYTES;
        enough = next.map_or(0, |header| HEADER_BYTES + header.body_len()).max(BATCH_BYTES);
        // One large request is often followed by another.
        if buffer.len() > enough && !was_large {
            buffer.truncate(enough);
            buffer.shrink_to_fit();
        } else if was_filled && buffer.len() < enough {
            buffer.resize(enough.min(2 * buffer.len()), 0);
        }
    }
    Ok(())
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

impl Session<'_> {
    /// Keeps up with the selected bucket. As from Couchbase, an SDK learns that it was dropped by losing its
    /// connection. But where tests restore the store, it goes on with the next bucket of that name.
    fn follow(&mut self, catalog: &Catalog) {
        if let Some(old) = self.bucket.take_if(|bucket| bucket.revision != catalog.revision()) {
            let may_open = self.login.as_ref().is_some_and(|login| login.may_open(&old.name));
            let is_heir = |new: &Bucket| new.uuid == old.uuid || may_open && self.shared.store.restores() > 0;
            self.bucket = Bucket::find(catalog, &old.name).filter(is_heir);
            self.is_ending = self.bucket.is_none();
        }
    }

    fn max_body_bytes(&self) -> usize {
        if self.login.is_some() { MAX_BODY_BYTES } else { MAX_STRANGER_BODY_BYTES }
    }

    /// Refuses at once, and then reads past the request, because an SDK has others on the same connection.
    fn refuse_oversized(
        &mut self,
        header: Header<'_>,
        received: usize,
        replies: &mut Replies,
        stream: &mut (impl Read + Write),
    ) -> io::Result<()> {
        let (len, limit) = (header.body_len(), self.max_body_bytes());
        let reason = format!("the request is {len} bytes, and the limit is {limit}");
        replies.refuse(header, &Status::TooBig.because(reason), String::new);
        replies.send(stream)?;
        self.is_ending |= self.login.is_none();
        if !self.is_ending {
            let unread = len as u64 + HEADER_BYTES as u64 - received as u64;
            io::copy(&mut stream.take(unread), &mut io::sink())?;
        }
        Ok(())
    }
}
