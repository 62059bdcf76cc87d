//! When an item expires, and what is left of it then.

use std::sync::Arc;
use std::time::Duration;

use crate::catalog::{Catalog, CollectionId};
use crate::clock::unix_seconds;
use crate::eviction::EVICTED;
use crate::item::{Content, Traits};
use crate::{Error, Meta, Removal, Result};

/// The largest expiry on the wire that counts from now: 30 days.
const MAX_RELATIVE_SECONDS: u32 = 30 * 24 * 60 * 60;

/// When an item is to expire. A collection's maxTTL may bring that forward.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expiry {
    /// Not at all.
    #[default]
    Never,
    /// This long after the start of the current second, rounded up to whole seconds. As in the SDKs,
    /// zero means never.
    After(Duration),
    /// At this Unix time. As in [`Meta::expiry`], 0 means never.
    At(u64),
}

impl Expiry {
    /// Reads the protocol's one number: 0 is never, up to 30 days is seconds from now, and more is a
    /// Unix time.
    pub fn from_wire(expiry: u32) -> Self {
        match expiry {
            0 => Self::Never,
            1..=MAX_RELATIVE_SECONDS => Self::After(Duration::from_secs(expiry.into())),
            _ => Self::At(expiry.into()),
        }
    }

    /// The Unix time to store, or 0, for a write to collection `id` at `now`.
    pub(crate) fn resolve(self, catalog: &Catalog, id: CollectionId, now: u64) -> Result<u32> {
        let now = unix_seconds(now);
        let asked = match self {
            Self::Never | Self::After(Duration::ZERO) => 0,
            Self::After(wait) => {
                wait.as_secs().saturating_add(u64::from(now) + u64::from(wait.subsec_nanos() > 0))
            }
            // That second marks an eviction. The next is as long ago.
            Self::At(time) if time == u64::from(EVICTED) => time + 1,
            Self::At(time) => time,
        };
        let asked = u32::try_from(asked).map_err(|_| Error::ExpiryTooLate)?;
        Ok(match catalog.max_ttl(id)?.map(|max_ttl| now.saturating_add(max_ttl)) {
            Some(latest) if asked == 0 || asked > latest => latest,
            _ => asked,
        })
    }
}

impl From<Duration> for Expiry {
    fn from(wait: Duration) -> Self {
        Self::After(wait)
    }
}

/// What a removal leaves of an item.
pub(super) fn tombstone_traits(traits: &Traits, removal: Removal) -> Traits {
    let xattrs = traits.xattrs.system_only();
    Traits { content: Content::Tombstone(removal), flags: traits.flags, xattrs, array_end: None }
}

/// A stored version as it appears at `now`: once it has expired, as its tombstone.
pub(crate) fn as_of(meta: Meta, now: u64) -> Meta {
    if meta.removal().is_some() || meta.is_live(now) {
        return meta;
    }
    let removal = if meta.expiry == EVICTED { Removal::Eviction } else { Removal::Expiry };
    Meta { size: 0, traits: Arc::new(tombstone_traits(&meta.traits, removal)), ..meta }
}
