//! What each write should do, worked out on a plain map.

use std::collections::BTreeMap;

use settee_storage::*;

use crate::support::DAY;

/// JSON that the model can edit without parsing it.
#[derive(Clone, Debug)]
pub struct Document {
    pub padding: usize,
    /// The arrays at [`ARRAY_PATHS`].
    pub arrays: [Vec<String>; 2],
    /// The values at [`FIELD_PATHS`], which lie before, between and after the arrays.
    pub fields: [String; 3],
    /// The spaces before and after it.
    pub margins: [usize; 2],
}

pub const ARRAY_PATHS: [&str; 2] = ["a", "in.b"];
pub const FIELD_PATHS: [&str; 3] = ["x", "in.y", "z"];

#[derive(Clone, Debug)]
pub enum Body {
    Bytes(Vec<u8>),
    Document(Document),
}

impl Body {
    pub fn text(&self) -> Vec<u8> {
        let Document { padding, arrays, fields: [x, y, z], margins } = match self {
            Self::Bytes(bytes) => return bytes.clone(),
            Self::Document(document) => document,
        };
        let [a, b] = arrays.each_ref().map(|array| array.join(","));
        let ([before, after], pad) = (margins.map(|count| " ".repeat(count)), "p".repeat(*padding));
        format!(r#"{before}{{"x":{x},"pad":"{pad}","a":[{a}],"in":{{"y":{y},"b":[{b}]}},"z":{z}}}{after}"#)
            .into()
    }
}

#[derive(Clone, Debug)]
pub enum Edit {
    Append(usize, Vec<String>),
    Prepend(usize, String),
    RemoveLast(usize),
    Set(usize, String),
}

impl Edit {
    pub fn spec(&self) -> MutateSpec {
        match self {
            Self::Append(array, values) => MutateSpec::array_append(ARRAY_PATHS[*array], values.join(",")),
            Self::Prepend(array, value) => MutateSpec::array_prepend(ARRAY_PATHS[*array], value),
            Self::RemoveLast(array) => MutateSpec::remove(format!("{}[-1]", ARRAY_PATHS[*array])),
            Self::Set(field, value) => MutateSpec::replace(FIELD_PATHS[*field], value),
        }
    }

    fn apply(&self, document: &mut Document) -> Option<()> {
        match self.clone() {
            Self::Append(array, values) => document.arrays[array].extend(values),
            Self::Prepend(array, value) => document.arrays[array].insert(0, value),
            Self::RemoveLast(array) => drop(document.arrays[array].pop()?),
            Self::Set(field, value) => document.fields[field] = value,
        }
        Some(())
    }
}

/// A `ttl` is in seconds, with 0 for never.
#[derive(Clone, Debug)]
pub enum Write {
    Store { body: Body, flags: u32, ttl: u32, must_be_new: bool },
    Remove(Removal),
    Touch { ttl: u32 },
    Concatenate { at_end: bool, bytes: Vec<u8> },
    Edit(Vec<Edit>),
    SetXattr(&'static str, String),
}

#[derive(Clone, Debug)]
pub struct Version {
    pub body: Body,
    pub made: Mutation,
    /// The count starts again once a tombstone is purged, which may or may not have happened.
    pub possible_revs: Vec<u64>,
    pub flags: u32,
    pub expiry: u32,
    pub xattrs: BTreeMap<String, Vec<u8>>,
    pub removal: Option<Removal>,
    pub written_at: u32,
}

impl Version {
    pub fn removal(&self, now: u32) -> Option<Removal> {
        self.removal.or((1..=now).contains(&self.expiry).then_some(Removal::Expiry))
    }

    pub fn may_be_purged(&self, now: u32) -> bool {
        self.removal(now).is_some() && self.written_at.max(self.expiry) + 3 * DAY <= now
    }

    #[track_caller]
    pub fn check_meta(&self, meta: &Meta, now: u32) {
        let removal = self.removal(now);
        assert_eq!((meta.cas, meta.seq, meta.removal()), (self.made.cas, self.made.seq, removal));
        assert_eq!((meta.flags(), meta.expiry), (self.flags, self.expiry));
        assert!(self.possible_revs.contains(&meta.rev), "rev {} of {self:?}", meta.rev);
        let mut xattrs = self.xattrs.clone();
        xattrs.retain(|name, _| removal.is_none() || name.starts_with('_'));
        assert_eq!(xattrs, meta.xattrs().iter().map(|(name, value)| (name.into(), value.into())).collect());
        if removal.is_none() {
            let text = self.body.text();
            let datatype = if is_json(&text) { Datatype::Json } else { Datatype::Binary };
            assert_eq!((meta.size as usize, meta.datatype()), (text.len(), datatype));
        }
    }

    #[track_caller]
    pub fn check(&self, item: &Item, now: u32) {
        assert_eq!(item.value, Bytes::from(self.body.text()));
        self.check_meta(&item.meta, now);
    }
}

impl Write {
    /// The version that it makes, still without its CAS, or `None` if it must be refused.
    pub fn apply(&self, old: Option<&Version>, now: u32) -> Option<Version> {
        let live = old.filter(|old| old.removal(now).is_none());
        let expiry_in = |ttl| if ttl == 0 { 0 } else { now + ttl };
        let mut new = match self.clone() {
            Self::Store { must_be_new: true, .. } if live.is_some() => return None,
            Self::Store { body, flags, ttl, .. } => {
                let mut possible_revs = old.map(|old| old.possible_revs.clone()).unwrap_or_default();
                possible_revs.extend(old.is_none_or(|old| old.may_be_purged(now)).then_some(0));
                let xattrs = live.map(|live| live.xattrs.clone()).unwrap_or_default();
                let (made, expiry) = (Mutation { cas: Cas(0), seq: 0 }, expiry_in(ttl));
                Version { body, made, possible_revs, flags, expiry, xattrs, removal: None, written_at: now }
            }
            _ => Version { written_at: now, ..live?.clone() },
        };
        new.possible_revs.iter_mut().for_each(|rev| *rev += 1);
        match (self, &mut new.body) {
            (Self::Store { .. }, _) => {}
            (Self::Remove(removal), _) => (new.removal, new.expiry) = (Some(*removal), 0),
            (Self::Touch { ttl }, _) => new.expiry = expiry_in(*ttl),
            (Self::Concatenate { at_end, bytes }, Body::Document(document)) if bytes == b" " => {
                document.margins[usize::from(*at_end)] += 1;
            }
            (Self::Concatenate { bytes, .. }, _) if bytes.is_empty() => {}
            (Self::Concatenate { at_end, bytes }, body) => {
                let mut parts = [bytes.clone(), body.text()];
                parts.rotate_left(usize::from(*at_end));
                *body = Body::Bytes(parts.concat());
            }
            (Self::Edit(edits), Body::Document(document)) => {
                edits.iter().try_for_each(|edit| edit.apply(document))?;
            }
            (Self::Edit(_), Body::Bytes(_)) => return None,
            (Self::SetXattr(name, value), _) => drop(new.xattrs.insert((*name).into(), value.clone().into())),
        }
        Some(new)
    }
}
