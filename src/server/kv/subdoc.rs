//! Sub-document requests: of many paths, as the SDKs send them, or of one.

use super::frame::{Fields, Request};
use super::items::Target;
use super::opcode::*;
use super::reply::Replies;
use super::status::{Result, Status, require};
use crate::limits::MAX_PATHS;
use crate::server::access::{Permission, Resource};
use crate::{
    Error, LookupOptions, LookupSpec, MutateOptions, MutateSpec, Mutation, Reads, StoreSemantics, Writes,
};

// The flags of a path.
const CREATE_PARENTS: u8 = 0x01;
const XATTR: u8 = 0x04;
const EXPAND_MACROS: u8 = 0x10;
const BINARY: u8 = 0x20;

// The flags of the document.
const UPSERT: u8 = 0x01;
const INSERT: u8 = 0x02;
const ACCESS_DELETED: u8 = 0x04;
const CREATE_AS_DELETED: u8 = 0x08;
const REVIVE: u8 = 0x10;
const REPLICA_READ: u8 = 0x20;

/// One path of a request.
struct Spec<'a> {
    opcode: u8,
    flags: u8,
    path: &'a str,
    value: &'a [u8],
}

/// What a request asks.
struct Call<'a> {
    specs: Vec<Spec<'a>>,
    is_multiple: bool,
    expiry: u32,
    item_flags: Option<u32>,
    flags: u8,
}

impl<'a> Call<'a> {
    fn parse(request: Request<'a>) -> Result<Self> {
        let (opcode, mut extras, mut body) =
            (request.header.opcode(), Fields(request.extras), Fields(request.value));
        let (mut specs, is_multiple) = (Vec::new(), matches!(opcode, LOOKUP_IN | MUTATE_IN));
        let mut add = |opcode, flags, path, value| {
            let path = str::from_utf8(path).map_err(|_| Status::Invalid.because("a path must be UTF-8"))?;
            specs.push(Spec { opcode, flags, path, value });
            // The store refuses the same, but only once all have been read.
            let too_many =
                || Status::InvalidCombination.because(format!("a call takes at most {MAX_PATHS} paths"));
            (specs.len() <= MAX_PATHS).then_some(()).ok_or_else(too_many)
        };
        if !is_multiple {
            let (path, flags) = (body.bytes(extras.u16()?.into())?, extras.u8()?);
            add(opcode, flags, path, std::mem::take(&mut body.0))?;
        }
        while !body.0.is_empty() {
            let (operation, flags, path_len) = (body.u8()?, body.u8()?, body.u16()?);
            let value_len = if opcode == MUTATE_IN { body.u32()? } else { 0 };
            add(operation, flags, body.bytes(path_len.into())?, body.bytes(value_len as usize)?)?;
        }
        // Each is optional, and the length tells which are there.
        let mut next_word = || (extras.0.len() >= 4).then(|| extras.u32()).transpose();
        let (expiry, item_flags) = (next_word()?.unwrap_or(0), next_word()?);
        let flags = if extras.0.is_empty() { 0 } else { extras.u8()? };
        extras.end()?;
        Ok(Self { specs, is_multiple, expiry, item_flags, flags })
    }

    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    fn mutate_options(&self, request: Request<'_>, target: &Target<'_>) -> Result<MutateOptions> {
        let known = UPSERT | INSERT | ACCESS_DELETED | CREATE_AS_DELETED | REVIVE;
        require(self.flags & !known == 0, "a mutation has a document flag that does not apply")?;
        require(!(self.has(UPSERT) && self.has(INSERT)), "upsert and insert semantics exclude each other")?;
        let semantics = match self.flags & (UPSERT | INSERT) {
            UPSERT => StoreSemantics::Upsert,
            INSERT => StoreSemantics::Insert,
            _ => StoreSemantics::Replace,
        };
        Ok(MutateOptions {
            semantics,
            cas: request.header.cas(),
            expiry: target.expiry(self.expiry),
            preserve_expiry: request.preserve_expiry,
            flags: self.item_flags,
            access_deleted: self.has(ACCESS_DELETED),
            create_as_deleted: self.has(CREATE_AS_DELETED),
            revive: self.has(REVIVE),
        })
    }
}

impl Spec<'_> {
    fn lookup(&self) -> Result<LookupSpec> {
        require(self.value.is_empty(), "a lookup takes no value")?;
        let spec = match self.opcode {
            PATH_GET => LookupSpec::get(self.path),
            PATH_EXISTS => LookupSpec::exists(self.path),
            PATH_COUNT => LookupSpec::count(self.path),
            GET => self.without_path(LookupSpec::body())?,
            _ => return Err(Status::InvalidCombination.because("a lookup has a spec that is no lookup")),
        };
        self.flagged(spec, &[(XATTR, LookupSpec::xattr), (BINARY, LookupSpec::binary)])
    }

    fn mutation(&self) -> Result<MutateSpec> {
        let Self { path, value, .. } = *self;
        let spec = match self.opcode {
            PATH_INSERT => MutateSpec::insert(path, value),
            PATH_UPSERT => MutateSpec::upsert(path, value),
            PATH_REMOVE => MutateSpec::remove(path),
            PATH_REPLACE => MutateSpec::replace(path, value),
            PATH_APPEND => MutateSpec::array_append(path, value),
            PATH_PREPEND => MutateSpec::array_prepend(path, value),
            PATH_ARRAY_INSERT => MutateSpec::array_insert(path, value),
            PATH_ADD_UNIQUE => MutateSpec::array_add_unique(path, value),
            // A delta that is no integer fails as 0 does.
            PATH_COUNTER => MutateSpec::counter(path, serde_json::from_slice(value).unwrap_or(0)),
            BODY_FROM_XATTR if self.flags & XATTR != 0 => MutateSpec::replace_body_with_xattr(path),
            BODY_FROM_XATTR => {
                return Err(Status::Invalid.because("the body can be replaced only with an xattr"));
            }
            SET => self.without_path(MutateSpec::set_body(value))?,
            DELETE => self.without_path(MutateSpec::delete_document())?,
            _ => return Err(Status::InvalidCombination.because("a mutation has a spec that is no mutation")),
        };
        let takes_value = !matches!(self.opcode, PATH_REMOVE | BODY_FROM_XATTR | DELETE);
        require(takes_value != value.is_empty(), "a spec lacks its value, or has one that it does not take")?;
        let flags: [(u8, fn(_) -> _); 4] = [
            (CREATE_PARENTS, MutateSpec::create_parents),
            (XATTR, MutateSpec::xattr),
            (EXPAND_MACROS, MutateSpec::expand_macros),
            (BINARY, MutateSpec::binary),
        ];
        self.flagged(spec, &flags)
    }

    fn without_path<T>(&self, spec: T) -> Result<T> {
        require(self.path.is_empty(), "a spec for the whole body takes no path").map(|()| spec)
    }

    fn flagged<T>(&self, spec: T, meanings: &[(u8, Setter<T>)]) -> Result<T> {
        let unknown = meanings.iter().fold(self.flags, |flags, (flag, _)| flags & !flag);
        require(unknown == 0, "a spec has a flag that does not apply")?;
        Ok(meanings.iter().filter(|(flag, _)| self.flags & flag != 0).fold(spec, |spec, (_, set)| set(spec)))
    }

    fn is_system_xattr(&self) -> bool {
        self.flags & XATTR != 0 && self.path.starts_with('_')
    }
}

type Setter<T> = fn(T) -> T;

impl Target<'_> {
    pub fn lookup_in(&self, request: Request<'_>, reads: &Reads<'_>, replies: &mut Replies) -> Result<()> {
        let call = Call::parse(request)?;
        require(
            call.flags & !(ACCESS_DELETED | REPLICA_READ) == 0,
            "a lookup has a document flag that does not apply",
        )?;
        if call.specs.iter().any(Spec::is_system_xattr) {
            self.allow(Permission::ReadSystemXattrs)?;
        }
        let specs = call.specs.iter().map(Spec::lookup).collect::<Result<Vec<_>>>()?;
        let hide_system_xattrs =
            !self.login.may(Permission::ReadSystemXattrs, Resource::Collection(self.info));
        let options = LookupOptions { access_deleted: call.has(ACCESS_DELETED), hide_system_xattrs };
        let found = reads.lookup_in(request.key, &specs, options)?;
        let status = match (found.values.iter().find_map(|value| value.as_ref().err()), found.deleted) {
            (None, false) => Status::Success,
            (None, true) => Status::SuccessDeleted,
            (Some(&cause), _) if !call.is_multiple => {
                return Err(Status::from(cause).because(cause.to_string()));
            }
            (Some(_), false) => Status::PathFailed,
            (Some(_), true) => Status::PathFailedDeleted,
        };
        let mut reply = replies.start(request.header, status).cas(found.cas);
        for value in found.values {
            let (status, value) = (
                value.as_ref().map_or_else(|&cause| cause.into(), |_| Status::Success),
                value.unwrap_or_default(),
            );
            if call.is_multiple {
                reply =
                    reply.value(&(status as u16).to_be_bytes()).value(&(value.len() as u32).to_be_bytes());
            }
            reply = reply.shared_value(&value);
        }
        Ok(())
    }

    pub fn mutate_in(
        &self,
        request: Request<'_>,
        writes: &mut Writes<'_, '_>,
        replies: &mut Replies,
    ) -> Result<()> {
        let call = Call::parse(request)?;
        // A counter's reply shows what was there.
        if call.specs.iter().any(|spec| spec.opcode == PATH_COUNTER) {
            self.allow(Permission::Read)?;
        }
        for spec in call.specs.iter().filter(|spec| spec.is_system_xattr()) {
            self.allow(Permission::WriteSystemXattrs)?;
            if spec.opcode == BODY_FROM_XATTR {
                self.allow(Permission::ReadSystemXattrs)?;
            }
        }
        let specs = call.specs.iter().map(Spec::mutation).collect::<Result<Vec<_>>>()?;
        let made = match writes.mutate_in(request.key, &specs, call.mutate_options(request, self)?) {
            Err(Error::Path { index, cause, .. }) if call.is_multiple => {
                let cause = (Status::from(cause) as u16).to_be_bytes();
                replies.start(request.header, Status::PathFailed).value(&[index as u8]).value(&cause);
                return Ok(());
            }
            made => made?,
        };
        // The status is about the item as it was found, so deleting a live one is a plain success.
        let was_deleted = made.deleted && !call.specs.iter().any(|spec| spec.opcode == DELETE);
        let reply =
            replies.start(request.header, if was_deleted { Status::SuccessDeleted } else { Status::Success });
        let mut reply = self.stamp(reply, Mutation { cas: made.cas, seq: made.seq });
        for (index, counter) in (0..).zip(made.counters) {
            let Some(text) = counter.map(|counter| counter.to_string()) else { continue };
            if call.is_multiple {
                reply =
                    reply.value(&[index, 0, Status::Success as u8]).value(&(text.len() as u32).to_be_bytes());
            }
            reply = reply.value(text.as_bytes());
        }
        Ok(())
    }
}
