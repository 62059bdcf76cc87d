//! Rules: bulk changes of expiry and bulk evictions, which are applied to older versions as they are read.
//!
//! A rule is logged as an item of [`CollectionId::RULES`], which gives it a sequence number and a CAS. When
//! that is sealed the rule moves to the manifest, and it is dropped once it is folded into every segment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::CollectionId;
use crate::clock::NANOS_PER_SECOND;
use crate::eviction::Reach;
use crate::segment::SegmentInfo;
use crate::{Cas, Meta, Xattrs};

/// A touch of every item that was alive under a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub collection: CollectionId,
    pub prefix: Vec<u8>,
    pub only_unset: bool,
    pub expiry: u32,
    /// The Unix time at which it was made.
    pub second: u32,
    pub seq: u64,
    pub cas: u64,
    /// Whether it also takes away xattrs, even those of tombstones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erases: bool,
    /// For an eviction: which versions it is confined to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evicts: Option<Arc<Reach>>,
}

impl Rule {
    fn changes(&self, collection: CollectionId, key: &[u8], meta: &Meta) -> bool {
        meta.seq < self.seq
            && collection == self.collection
            && (meta.expiry == 0 || !self.only_unset)
            && (meta.is_live(u64::from(self.second) * NANOS_PER_SECOND)
                || self.erases && !meta.xattrs().is_empty())
            && key.starts_with(&self.prefix)
            && self.evicts.as_ref().is_none_or(|reach| reach.includes(key, meta.seq))
    }

    /// Whether the segment may hold versions that this has yet to be folded into.
    pub fn is_pending_in(&self, segment: &SegmentInfo) -> bool {
        segment.collection == self.collection
            && segment.rules_seq < self.seq
            && self.evicts.as_ref().is_none_or(|reach| reach.touches(segment.partition))
    }
}

/// The rules in force, oldest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    list: Vec<Rule>,
    /// The newest one's CAS, or 0.
    last_cas: u64,
}

impl FromIterator<Rule> for Rules {
    fn from_iter<I: IntoIterator<Item = Rule>>(rules: I) -> Self {
        let list = Vec::from_iter(rules);
        Self { last_cas: list.last().map_or(0, |rule| rule.cas), list }
    }
}

impl Rules {
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.list.iter()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Whether a rule was made after the version with this CAS.
    #[inline]
    pub fn any_after(&self, cas: Cas) -> bool {
        self.last_cas > cas.0
    }

    /// Brings a key's newest version up to date with the rules up to `seq`. Returns whether it changed.
    #[inline]
    pub fn apply(&self, collection: CollectionId, key: &[u8], seq: u64, meta: &mut Meta) -> bool {
        let stored_seq = meta.seq;
        for rule in self.iter().take_while(|rule| rule.seq <= seq) {
            if rule.changes(collection, key, meta) {
                (meta.cas, meta.seq, meta.expiry) = (Cas(rule.cas), rule.seq, rule.expiry);
                meta.rev += 1;
                if rule.erases && !meta.xattrs().is_empty() {
                    Arc::make_mut(&mut meta.traits).xattrs = Xattrs::default();
                }
            }
        }
        meta.seq != stored_seq
    }

    /// Whether a change that names `base` can apply to `stored`. It names the CAS that its writer saw.
    #[inline]
    pub fn is_base(&self, base: Cas, stored: &Meta) -> bool {
        base == stored.cas || base > stored.cas && self.iter().any(|rule| rule.cas == base.0)
    }
}
