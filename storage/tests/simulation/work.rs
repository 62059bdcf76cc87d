//! Random writes, and what each does to the model and to the store.

use std::rc::Rc;

use fastrand::Rng;
use settee_storage::*;

use crate::model::{Document, Place, State};

const KEYS: [&str; 6] =
    ["a", "k::a::2026120100", "k::a::2026120101", "k::a::2026120200", "k::b::2026120100", "z"];

#[derive(Debug)]
enum Action {
    /// A field's value, the length of some padding, and an expiry.
    Upsert(u32, usize, u32),
    Remove,
    Touch(u32),
    Patch(u32),
    Append(u32),
}

#[derive(Debug)]
pub struct Write {
    pub place: Place,
    action: Action,
}

fn random_expiry(rng: &mut Rng, now: u32) -> u32 {
    [0, 0, now + 1, now + 20][rng.usize(..4)]
}

fn text(number: u32, padding: usize) -> String {
    format!(r#"{{"n":{number},"pad":"{}","list":[{{"v":0}}]}}"#, "x".repeat(padding))
}

fn element(number: u32) -> String {
    format!(r#"{{"v":{number}}}"#)
}

impl Write {
    /// A write to a collection that `state` allows, which is then made to `state`.
    pub fn random(rng: &mut Rng, collection: usize, state: &mut State, now: u32) -> Self {
        let (place, number) = ((collection, KEYS[rng.usize(..KEYS.len())]), rng.u32(..1_000_000));
        let old = state.live(now).find(|(at, _)| **at == place).map(|(_, old)| old.clone());
        let action = match (rng.u8(..10), &old) {
            (0..2, _) | (_, None) => {
                // Some span sectors or pages, and a few are logged with two calls.
                let padding = match rng.u16(..500) {
                    0 => 70_000,
                    1..40 => rng.usize(..6000),
                    _ => 0,
                };
                Action::Upsert(number, padding, random_expiry(rng, now))
            }
            (2..4, _) => Action::Remove,
            (4, _) => Action::Touch(random_expiry(rng, now)),
            (5..7, _) => Action::Patch(number),
            _ => Action::Append(number),
        };
        let (old, expiry) =
            old.as_ref().map_or(("", 0), |old| (str::from_utf8(&old.text).unwrap(), old.expiry));
        let new = match action {
            Action::Upsert(number, padding, expiry) => Some((text(number, padding), expiry)),
            Action::Remove => None,
            Action::Touch(expiry) => Some((old.into(), expiry)),
            Action::Patch(number) => {
                Some((format!(r#"{{"n":{number},{}"#, old.split_once(',').unwrap().1), expiry))
            }
            Action::Append(number) => {
                Some((format!("{},{}]}}", &old[..old.len() - 2], element(number)), expiry))
            }
        };
        match new {
            Some((text, expiry)) => {
                state.documents.insert(place, Rc::new(Document { text: text.into(), expiry, cas: None }))
            }
            None => state.documents.remove(&place),
        };
        Self { place, action }
    }

    pub fn add_to(&self, batch: &mut Batch, collection: &Collection) {
        let (key, (spec, options)) = (self.place.1, self.as_mutation());
        match self.action {
            Action::Upsert(number, padding, _) => {
                let options = WriteOptions { expiry: options.expiry, ..Default::default() };
                batch.upsert_with(collection, key, text(number, padding), options)
            }
            Action::Remove => batch.remove(collection, key),
            Action::Touch(_) => batch.touch(collection, key, options.expiry),
            Action::Patch(_) | Action::Append(_) => batch.mutate_in_with(collection, key, &[spec], options),
        };
    }

    pub fn make_in(&self, transaction: &mut Transaction<'_, '_>, collection: &Collection) -> Result<Cas> {
        let (spec, options) = self.as_mutation();
        Ok(transaction.mutate_in(collection, self.place.1.as_bytes(), &[spec], options)?.cas)
    }

    fn as_mutation(&self) -> (MutateSpec, MutateOptions) {
        let keeping = MutateOptions { preserve_expiry: true, ..Default::default() };
        let expiring =
            |expiry: u32| MutateOptions { expiry: Expiry::At(expiry.into()), ..Default::default() };
        match self.action {
            Action::Upsert(number, padding, expiry) => (
                MutateSpec::set_body(text(number, padding)),
                MutateOptions { semantics: StoreSemantics::Upsert, ..expiring(expiry) },
            ),
            Action::Remove => (MutateSpec::delete_document(), MutateOptions::default()),
            Action::Touch(expiry) => (MutateSpec::replace("list[0].v", "0"), expiring(expiry)),
            Action::Patch(number) => (MutateSpec::replace("n", number.to_string()), keeping),
            Action::Append(number) => (MutateSpec::array_append("list", element(number)), keeping),
        }
    }
}

#[derive(Debug)]
pub struct BulkExpiry {
    options: ExpireOptions<'static>,
    expiry: u32,
}

impl BulkExpiry {
    /// A bulk expiry of a collection, which is then made to `state`, and the items that it changes.
    pub fn random(rng: &mut Rng, collection: usize, state: &mut State, now: u32) -> (Self, Vec<Place>) {
        let (prefix, only_unset) = (["", "k::", "k::a"][rng.usize(..3)], rng.bool());
        let expiry = random_expiry(rng, now);
        let changed = state.live(now).filter(|(place, document)| {
            place.0 == collection && place.1.starts_with(prefix) && (document.expiry == 0 || !only_unset)
        });
        let changed: Vec<_> = changed.map(|(&place, _)| place).collect();
        for place in &changed {
            let document = Rc::make_mut(state.documents.get_mut(place).unwrap());
            (document.expiry, document.cas) = (expiry, None);
        }
        (Self { options: ExpireOptions { prefix: prefix.as_bytes(), only_unset }, expiry }, changed)
    }

    pub fn make_in(&self, collection: &Collection) -> Result<Cas> {
        Ok(collection.expire_with(Expiry::At(self.expiry.into()), self.options)?.cas)
    }
}

pub fn key_named(key: &[u8]) -> &'static str {
    KEYS.into_iter().find(|known| known.as_bytes() == key).unwrap_or("a key that was never written")
}
