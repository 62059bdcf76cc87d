//! The calls that a model makes, apart from whatever answers them.

use std::rc::Rc;
use std::time::Duration;

use settee_storage::{Bytes, Cas, MutateSpec};

use super::Result;
use super::engine::Footprint;

/// The sizes in Couchbase's binary protocol of a packet's header, a collection's id in a key, a write's flags
/// and expiry, the flags in a get's reply, and what precedes each path.
const HEADER_BYTES: usize = 24;
const COLLECTION_ID_BYTES: usize = 1;
const WRITE_EXTRAS_BYTES: usize = 8;
const FLAGS_BYTES: usize = 4;
const SPEC_HEADER_BYTES: usize = 8;

/// A collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Devices,
    Readings,
    Daily,
}

/// An item's collection and key.
#[derive(Clone, Debug)]
pub struct Address {
    pub space: Space,
    pub key: Rc<str>,
}

/// A document, which lacks the first `omitted` bytes of its readings if it comes from an abridged target.
#[derive(Clone, Debug)]
pub struct Document {
    pub text: Bytes,
    pub omitted: usize,
}

pub struct Call {
    pub address: Address,
    pub action: Action,
}

pub enum Action {
    Get,
    Insert(String),
    Replace(Document, Cas),
    MutateIn(Vec<MutateSpec>),
}

pub enum Reply {
    Found(Document, Cas),
    /// With the item's new size.
    Written(usize),
    CasMismatch,
    TooLarge,
}

/// What answers calls.
pub trait Target {
    /// The reply, and how long it took unless the call was not made at its full size.
    fn call(&mut self, call: &Call) -> Result<(Reply, Option<Duration>)>;
}

/// A target that is one trial's own.
pub trait Ground: Target {
    fn close(self) -> Result<Footprint>;
}

impl Address {
    pub fn call(&self, action: Action) -> Call {
        Call { address: self.clone(), action }
    }
}

impl Document {
    pub fn whole(text: impl Into<Bytes>) -> Self {
        Self { text: text.into(), omitted: 0 }
    }

    pub fn size(&self) -> usize {
        self.text.len() + self.omitted
    }
}

impl Call {
    pub fn wire_bytes(&self) -> usize {
        let body = match &self.action {
            Action::Get => 0,
            Action::Insert(text) => WRITE_EXTRAS_BYTES + text.len(),
            Action::Replace(document, _) => WRITE_EXTRAS_BYTES + document.size(),
            Action::MutateIn(specs) => {
                specs.iter().map(|spec| SPEC_HEADER_BYTES + spec.path().len() + spec.value().len()).sum()
            }
        };
        HEADER_BYTES + COLLECTION_ID_BYTES + self.address.key.len() + body
    }
}

impl Reply {
    pub fn wire_bytes(&self) -> usize {
        match self {
            Self::Found(document, _) => HEADER_BYTES + FLAGS_BYTES + document.size(),
            _ => HEADER_BYTES,
        }
    }
}
