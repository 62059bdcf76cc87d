//! Collections whose items are derived from others, and are brought up to date before anyone uses them.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::catalog::{Catalog, CollectionId};
use crate::clock::unix_seconds;
use crate::{Collection, Damage, Error, Loss, Result, Store};

type CatchUp = Box<dyn FnMut(&Store) -> Result<bool> + Send>;

struct Derivation {
    catch_up: CatchUp,
    /// The last change and the second that `catch_up` has seen. Items expire with no change.
    seen: Option<(u64, u32)>,
}

type List = Vec<(CollectionId, Arc<Mutex<Derivation>>)>;

#[derive(Default)]
pub(crate) struct Derivations(RwLock<List>);

/// The derivations at one moment.
pub(crate) struct Attached(List);

impl Derivations {
    pub fn attached(&self) -> Attached {
        Attached(self.0.read().clone())
    }

    /// Keeps those of the collections in `catalog`, and brings back the ones that they lack.
    pub fn restore(&self, Attached(saved): &Attached, catalog: &Catalog) {
        let mut all = self.0.write();
        all.retain(|(id, _)| catalog.collection(*id).is_ok());
        let lacking = Vec::from_iter(saved.iter().filter(|(id, _)| all.iter().all(|(other, _)| other != id)));
        all.extend(lacking.into_iter().cloned());
    }

    /// Runs `f` while none is catching up.
    pub fn while_idle<T>(&self, f: impl FnOnce() -> T) -> T {
        loop {
            let Attached(all) = self.attached();
            // One may be waiting for another, so this waits for none while it holds any.
            let idle = Vec::from_iter(all.iter().map_while(|(_, derivation)| derivation.try_lock()));
            let Some((_, busy)) = all.get(idle.len()) else { return f() };
            drop(idle);
            drop(busy.lock());
        }
    }
}

impl Collection {
    /// Has `catch_up` called before any read or write of this collection, if anything may have changed
    /// since its last call, or if that returned false to say that it left work undone. It lasts until the
    /// store closes, and replaces any earlier one.
    ///
    /// `catch_up` reads through a [`Follower`](crate::Follower) and writes through a
    /// [`Transaction`](crate::Transaction): any other use of this collection would wait for it forever.
    /// It is given the store because a handle of its own would keep the store open.
    pub fn derive_with(&self, catch_up: impl FnMut(&Store) -> Result<bool> + Send + 'static) {
        let mut all = self.store().0.derivations.0.write();
        all.retain(|(id, _)| *id != self.id());
        all.push((self.id(), Arc::new(Mutex::new(Derivation { catch_up: Box::new(catch_up), seen: None }))));
    }
}

impl Store {
    /// The collections that have been given to [`Collection::derive_with`].
    pub fn derived_collections(&self) -> Vec<CollectionId> {
        self.0.derivations.0.read().iter().map(|(id, _)| *id).collect()
    }

    /// As [`Self::refresh`], but goes on where damage keeps a collection behind, and says where it did.
    #[inline]
    pub(crate) fn refresh_past_damage(
        &self,
        wanted: impl Fn(CollectionId) -> bool,
    ) -> Result<Vec<(CollectionId, Damage)>> {
        let due: Vec<_> =
            self.0.derivations.0.read().iter().map(|(id, _)| *id).filter(|&id| wanted(id)).collect();
        let mut behind = Vec::new();
        for id in due {
            match self.refresh(|other| other == id) {
                Err(Error::Damaged { path, detail }) => {
                    let file = path.file_name().unwrap_or_default().to_string_lossy();
                    behind.push((id, Damage::new(file, detail, Loss::Unchecked)));
                }
                refreshed => refreshed?,
            }
        }
        Ok(behind)
    }

    /// Brings the derived collections that are `wanted` up to date.
    #[inline]
    pub(crate) fn refresh(&self, wanted: impl Fn(CollectionId) -> bool) -> Result<()> {
        let due: Vec<_> = self.0.derivations.0.read().iter().filter(|(id, _)| wanted(*id)).cloned().collect();
        due.iter().try_for_each(|(_, derivation)| {
            let mut derivation = derivation.lock();
            let present = Some((self.engine().visible_seq(), unix_seconds(self.now())));
            if derivation.seen != present && (derivation.catch_up)(self)? {
                derivation.seen = present;
            }
            Ok(())
        })
    }
}
