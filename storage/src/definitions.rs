//! Small named texts that are kept in the catalog for the layers above: users, indexes, functions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Catalog, CollectionId, Error, Result, Store};

/// What a definition belongs to, and is dropped with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Owner {
    /// The whole store.
    Store,
    /// The bucket with this name.
    Bucket(String),
    /// A bucket's scope.
    Scope(String, String),
    /// A collection.
    Collection(CollectionId),
}

/// A text that storage keeps and does not read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// The sort of thing, such as `user`.
    pub kind: String,
    /// What it belongs to.
    pub owner: Owner,
    /// Its name among its owner's definitions of that kind.
    pub name: String,
    /// The text.
    pub body: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) side_table: Option<CollectionId>,
}

impl Catalog {
    /// The definitions of one kind, by owner and then name.
    pub fn definitions<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Definition> {
        self.definitions.iter().filter(move |definition| definition.kind == kind)
    }

    /// The text of one definition.
    pub fn definition(&self, kind: &str, owner: &Owner, name: &str) -> Option<&str> {
        Some(&self.definitions[self.place_of(kind, owner, name).ok()?].body)
    }

    pub(crate) fn place_of(
        &self,
        kind: &str,
        owner: &Owner,
        name: &str,
    ) -> std::result::Result<usize, usize> {
        self.definitions
            .binary_search_by(|other| (&*other.kind, &other.owner, &*other.name).cmp(&(kind, owner, name)))
    }

    fn check_owner(&self, owner: &Owner) -> Result<()> {
        let bucket =
            |name: &String| self.buckets().get(name).ok_or_else(|| Error::BucketNotFound(name.clone()));
        match owner {
            Owner::Store => Ok(()),
            Owner::Bucket(name) => bucket(name).map(drop),
            Owner::Scope(name, scope) if bucket(name)?.scopes.contains(scope) => Ok(()),
            Owner::Scope(name, scope) => Err(Error::ScopeNotFound(format!("{name}.{scope}"))),
            Owner::Collection(id) => self.collection(*id).map(drop),
        }
    }

    pub(crate) fn drop_orphaned_definitions(&mut self) {
        let mut definitions = std::mem::take(&mut self.definitions);
        definitions.retain(|definition| self.check_owner(&definition.owner).is_ok());
        self.definitions = definitions;
        let mut archived = std::mem::take(&mut self.archived);
        archived.retain(|archived| self.collection(archived.collection).is_ok());
        self.archived = archived;
    }
}

impl Store {
    /// Sets or removes a definition, durably. `change` is given the present text, with no other change of the
    /// catalog under way, and returns the new one. It must not use the store.
    pub fn define<E: From<Error>>(
        &self,
        kind: &str,
        owner: Owner,
        name: &str,
        change: impl FnOnce(Option<&str>) -> std::result::Result<Option<String>, E>,
    ) -> std::result::Result<(), E> {
        let mut refusal = None;
        let changed = self.change_catalog(|catalog| {
            catalog.check_owner(&owner)?;
            let body = change(catalog.definition(kind, &owner, name)).map_err(|error| {
                refusal = Some(error);
                Error::InvalidArgument("the change was refused")
            })?;
            let place = catalog.place_of(kind, &owner, name);
            let side_table = place.ok().and_then(|old| catalog.definitions[old].side_table);
            let place = place.inspect(|&old| drop(catalog.definitions.remove(old))).unwrap_or_else(|new| new);
            if let Some(body) = body {
                let definition =
                    Definition { kind: kind.into(), owner, name: name.into(), body: body.into(), side_table };
                catalog.definitions.insert(place, definition);
            }
            Ok(())
        });
        refusal.map_or(changed.map_err(E::from), Err)
    }
}
