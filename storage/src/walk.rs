//! Going through a collection's newest versions, and their rows as they are stored.

use crate::engine::Versions;
use crate::partition::Partition;
use crate::version::RowSink;
use crate::{Collection, Meta, Partitioning, Result, Row, Snapshot};

/// The newest version of each key, in key order, whether it is live or not.
pub struct Walk {
    versions: Versions,
    partitioning: Partitioning,
}

impl Snapshot {
    /// Goes through all that the store holds of a collection, or at least the keys of some [partitions](Walk::partition).
    pub fn walk(&self, collection: &Collection, partitions: Option<&[Partition]>) -> Result<Walk> {
        let id = self.id_of(collection)?;
        let is_wanted = |partition| partitions.is_none_or(|wanted| wanted.contains(&partition));
        let versions = self.view.clone().versions_in(id, is_wanted)?;
        Ok(Walk { versions, partitioning: self.catalog().partitioning(id).unwrap_or_default() })
    }
}

impl Walk {
    /// Moves to the next key, and gives it.
    #[inline]
    pub fn next_key(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.versions.advance()?.then(|| self.versions.key()))
    }

    /// The key in hand.
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.versions.key()
    }

    /// The number of the group of keys that it is stored with.
    #[inline]
    pub fn partition(&self) -> Partition {
        self.partitioning.of(self.key())
    }

    /// Its metadata. [`Meta::removal`] says whether it is gone.
    #[inline]
    pub fn meta(&mut self) -> Result<Meta> {
        Ok(crate::items::as_of(self.versions.meta()?, self.versions.view().now()))
    }

    /// Calls `each` with the elements of the item's array at `path`, if those are stored as rows in one place.
    /// Otherwise returns false, and the item has to be got by its key: to print it here would spoil its page's rows.
    #[inline]
    pub fn elements(&mut self, path: &str, each: impl FnMut(Row<'_>)) -> Result<bool> {
        struct Elements<F>(F);
        impl<F: FnMut(Row<'_>)> RowSink for Elements<F> {
            fn envelope(&mut self, _: Row<'_>) {}

            #[inline]
            fn element(&mut self, row: Row<'_>) {
                self.0(row);
            }
        }
        self.versions.visit_array(path, &mut Elements(each))
    }
}
