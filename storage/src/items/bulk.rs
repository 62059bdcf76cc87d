//! Changes the expiry of many items at once.

use super::{Mutation, check_key};
use crate::clock::unix_seconds;
use crate::engine::Writer;
use crate::rules::Rule;
use crate::{Collection, Expiry, KeyRange, Result};

/// Which items [`Collection::expire_with`] changes. The default is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExpireOptions<'a> {
    /// Only those whose keys start with this.
    pub prefix: &'a [u8],
    /// Only those that have no expiry.
    pub only_unset: bool,
}

impl Collection {
    /// Gives every live item this expiry, as touching each would, in one atomic write whose cost does not
    /// depend on their number. They all get the CAS that is returned, and any locks on them end.
    pub fn expire(&self, expiry: impl Into<Expiry>) -> Result<Mutation> {
        self.expire_with(expiry, ExpireOptions::default())
    }

    /// [`Self::expire`] for some of the items.
    pub fn expire_with(&self, expiry: impl Into<Expiry>, options: ExpireOptions<'_>) -> Result<Mutation> {
        self.add_rule(expiry.into(), options, false)
    }

    /// Removes every item, and the xattrs of every tombstone, in one write like that of [`Self::expire`].
    /// The collection keeps its id and its settings.
    pub fn clear(&self) -> Result<Mutation> {
        self.add_rule(Expiry::At(crate::feed::CLEARED.into()), ExpireOptions::default(), true)
    }

    fn add_rule(&self, expiry: Expiry, options: ExpireOptions<'_>, erases: bool) -> Result<Mutation> {
        let (ExpireOptions { prefix, only_unset }, collection) = (options, self.id());
        self.store().refresh(|id| id == collection)?;
        let make = |writer: &mut Writer| {
            if !prefix.is_empty() {
                check_key(writer.catalog(), collection, prefix)?;
            }
            let expiry = expiry.resolve(writer.catalog(), collection, writer.now())?;
            let ((cas, seq), second) = (writer.next_stamp(), unix_seconds(writer.now()));
            Ok(Rule {
                collection,
                prefix: prefix.into(),
                only_unset,
                expiry,
                second,
                seq,
                cas: cas.0,
                erases,
                evicts: None,
            })
        };
        self.store().engine().add_rule(make).map(Mutation::new)
    }

    /// How many items [`Self::expire_with`] would change. This reads the metadata of all under the prefix.
    pub fn count_to_expire(&self, options: ExpireOptions<'_>) -> Result<u64> {
        let mut versions = self.view()?.versions(self.id(), KeyRange::prefix(options.prefix))?;
        let mut count = 0;
        while versions.advance()? {
            let meta = versions.meta()?;
            count +=
                u64::from(meta.is_live(versions.view().now()) && (meta.expiry == 0 || !options.only_unset));
        }
        Ok(count)
    }
}
