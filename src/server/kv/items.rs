//! The requests about one item.

use std::time::Duration;

use super::frame::{Fields, Header, Request};
use super::opcode::*;
use super::reply::{Replies, Reply, datatype_of};
use super::status::{Result, Status, require};
use crate::server::access::{Login, Permission, Resource};
use crate::server::topology;
use crate::{
    Catalog, CollectionInfo, CounterOptions, Datatype, Delta, End, Expiry, Item, Mutation, Reads,
    StoreSemantics, WriteOptions, Writes,
};

/// As a counter's expiry, this says not to create it.
const DO_NOT_CREATE: u32 = u32::MAX;
/// The version of `GET_META` whose reply has the datatype.
const META_WITH_DATATYPE: u8 = 2;
const DATATYPE_XATTR: u8 = 0x04;

/// The collection that a run of requests is about, and who asks.
pub struct Target<'a> {
    pub catalog: &'a Catalog,
    pub info: &'a CollectionInfo,
    pub login: &'a Login,
    /// The bucket's UUID, if the client wants mutation tokens.
    pub tokens: Option<u64>,
    /// The seconds by which a test has put the store's clock ahead of the client's.
    pub clock_ahead: u64,
}

/// The run's way into the store.
pub enum Handle<'h, 'a, 'w> {
    Reads(&'h Reads<'a>),
    Writes(&'h mut Writes<'a, 'w>),
}

impl Handle<'_, '_, '_> {
    pub fn foresee(&self, keys: &[&[u8]]) {
        match self {
            Self::Reads(reads) => reads.foresee(keys),
            Self::Writes(writes) => writes.foresee(keys),
        }
    }

    /// Whether the run should end here, for the sake of other clients.
    #[inline]
    pub fn is_tired(&self) -> bool {
        matches!(self, Self::Writes(writes) if writes.is_long())
    }
}

impl Target<'_> {
    /// Answers a request, whose key has lost the collection's id. For a write, the store's writer is held.
    #[inline]
    pub fn answer(&self, request: Request<'_>, handle: &mut Handle<'_, '_, '_>, replies: &mut Replies) {
        let answered = match handle {
            Handle::Reads(reads) => self.read(request, reads, replies),
            Handle::Writes(writes) => self.write(request, writes, replies),
        };
        if let Err(refusal) = answered {
            replies.refuse(request.header, &refusal, || topology::manifest_uid(self.catalog));
        }
    }

    #[inline]
    fn read(&self, request: Request<'_>, reads: &Reads<'_>, replies: &mut Replies) -> Result<()> {
        self.allow(Permission::Read)?;
        let Request { header, extras, key, value, .. } = request;
        match header.opcode() {
            // The one copy stands for every replica.
            GET | GET_REPLICA => {
                require(extras.is_empty() && value.is_empty(), "a get has only a key")?;
                send_item(header, &reads.get(key)?, replies);
            }
            GET_META => {
                require(
                    extras.len() <= 1 && value.is_empty(),
                    "a get of metadata has only a key and a version",
                )?;
                let meta = reads.get_meta(key)?;
                let fields =
                    [meta.removal().is_some().into(), meta.flags(), meta.expiry].map(u32::to_be_bytes);
                let reply = replies.success(header).cas(meta.cas).extras(fields.as_flattened());
                let reply = reply.extras(&meta.rev.to_be_bytes());
                if extras == [META_WITH_DATATYPE] {
                    reply.extras(&[
                        datatype_of(&meta) | if meta.xattrs().is_empty() { 0 } else { DATATYPE_XATTR }
                    ]);
                }
            }
            _ => self.lookup_in(request, reads, replies)?,
        }
        Ok(())
    }

    #[inline]
    fn write(&self, request: Request<'_>, writes: &mut Writes<'_, '_>, replies: &mut Replies) -> Result<()> {
        let Request { header, key, value, preserve_expiry, .. } = request;
        let (opcode, cas, mut extras) = (header.opcode(), header.cas(), Fields(request.extras));
        if matches!(opcode, INCREMENT | DECREMENT | GET_AND_TOUCH | GET_AND_LOCK | UNLOCK) {
            self.allow(Permission::Read)?;
        }
        if !matches!(opcode, GET_AND_LOCK | UNLOCK) {
            self.allow(Permission::Write)?;
        }
        let nothing_more =
            |extras: Fields<'_>| extras.end().and(require(value.is_empty(), "the command takes no value"));
        match opcode {
            SET | ADD | REPLACE => {
                let (flags, expiry) = (extras.u32()?, self.expiry(extras.u32()?));
                extras.end()?;
                let semantics = match opcode {
                    SET => StoreSemantics::Upsert,
                    ADD => StoreSemantics::Insert,
                    _ => StoreSemantics::Replace,
                };
                let made = writes.store(
                    key,
                    semantics,
                    value,
                    WriteOptions { cas, expiry, preserve_expiry, flags },
                )?;
                self.stamp(replies.success(header), made);
            }
            DELETE => {
                nothing_more(extras)?;
                let made = writes.remove(key, cas)?;
                self.stamp(replies.success(header), made);
            }
            INCREMENT | DECREMENT => {
                let (by, initial, expiry) = (extras.u64()?, extras.u64()?, extras.u32()?);
                nothing_more(extras)?;
                let delta = if opcode == INCREMENT { Delta::Up(by) } else { Delta::Down(by) };
                let initial = (expiry != DO_NOT_CREATE).then_some(initial);
                let made =
                    writes.count(key, delta, CounterOptions { cas, initial, expiry: self.expiry(expiry) })?;
                self.stamp(replies.success(header), Mutation { cas: made.cas, seq: made.seq })
                    .value(&made.value.to_be_bytes());
            }
            APPEND | PREPEND => {
                extras.end()?;
                let made = writes.concatenate(
                    key,
                    if opcode == APPEND { End::Back } else { End::Front },
                    value,
                    cas,
                )?;
                self.stamp(replies.success(header), made);
            }
            TOUCH | GET_AND_TOUCH => {
                let expiry = self.expiry(extras.u32()?);
                nothing_more(extras)?;
                require(cas.is_none(), "a touch takes no CAS")?;
                if opcode == TOUCH {
                    let made = writes.touch(key, expiry)?;
                    replies.success(header).cas(made.cas);
                } else {
                    send_item(header, &writes.get_and_touch(key, expiry)?, replies);
                }
            }
            GET_AND_LOCK => {
                let seconds = if extras.0.is_empty() { 0 } else { extras.u32()? };
                nothing_more(extras)?;
                send_item(header, &writes.get_and_lock(key, Duration::from_secs(seconds.into()))?, replies);
            }
            UNLOCK => {
                nothing_more(extras)?;
                writes.unlock(
                    key,
                    cas.ok_or_else(|| Status::Invalid.because("an unlock needs the lock's CAS"))?,
                )?;
                replies.success(header);
            }
            _ => self.mutate_in(request, writes, replies)?,
        }
        Ok(())
    }

    /// SDKs turn a life of over 30 days into a time by their own clock, which is moved here to the store's.
    #[inline]
    pub fn expiry(&self, wire: u32) -> Expiry {
        match Expiry::from_wire(wire) {
            Expiry::At(time) if self.clock_ahead > 0 => {
                Expiry::At((time + self.clock_ahead).min(u32::MAX.into()))
            }
            expiry => expiry,
        }
    }

    /// Says which version a write made.
    #[inline]
    pub fn stamp<'r>(&self, reply: Reply<'r>, made: Mutation) -> Reply<'r> {
        match self.tokens {
            Some(uuid) => reply.extras([uuid, made.seq].map(u64::to_be_bytes).as_flattened()),
            None => reply,
        }
        .cas(made.cas)
    }

    #[inline]
    pub fn allow(&self, permission: Permission) -> Result<()> {
        allow(self.login, permission, self.info)
    }
}

#[inline]
pub fn allow(login: &Login, permission: Permission, info: &CollectionInfo) -> Result<()> {
    if login.may(permission, Resource::Collection(info)) {
        return Ok(());
    }
    Err(Status::NoAccess.because(format!(
        "{} lacks the permission {permission:?} on {}",
        login.name(),
        info.name
    )))
}

#[inline]
fn send_item(request: Header<'_>, item: &Item, replies: &mut Replies) {
    let reply =
        replies.success(request).cas(item.meta.cas).marked_json(item.meta.datatype() == Datatype::Json);
    reply.extras(&item.meta.flags().to_be_bytes()).shared_value(&item.value);
}
