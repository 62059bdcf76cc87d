//! INFER. A random sample gives the counts and the values; the store's schemas tell which fields the sample missed,
//! and a document with each of those is added to it.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use settee_storage::{Bytes, Collection, Item, KeyRange};

use super::options::Options;
use super::schema::{Flavor, Limits};
use crate::budget::Reservation;
use crate::context::Context;
use crate::syntax::{Expr, Name};
use crate::{Error, Privilege, Result, Text, Value, code};

const OPTIONS: &[&str] = &[
    "sample_size",
    "array_sample_size",
    "num_sample_values",
    "similarity_metric",
    "max_nesting_depth",
    "dictionary_threshold",
    "flags",
];
const FLAGS: &[&str] = &["allow_dups", "include_xattrs", "include_key"];
const NO_DOCUMENTS: u32 = 7014;
/// The most documents that are added for their rare fields. More are needed only where names are data.
const MAX_RARE: usize = 1000;
/// How many keys or documents are passed between looks at the clock.
const STRIDE: usize = 256;

struct Survey<'a> {
    flavors: Vec<Flavor>,
    limits: Limits,
    similarity: f64,
    with_key: bool,
    with_xattrs: bool,
    /// The names of fields that have been met, at any depth.
    names: BTreeSet<Text>,
    memory: Reservation<'a>,
}

pub(super) fn infer(context: &Context, keyspace: &Name, with: Option<&Expr>) -> Result<Value> {
    let collection = context.collection(keyspace, context.request.scope.as_ref(), Privilege::Select)?;
    let options = Options::read(context, with, OPTIONS)?;
    let count = |name, least| {
        Ok::<_, Error>(
            options.integer(name, least..=i32::MAX.into())?.and_then(|count| usize::try_from(count).ok()),
        )
    };
    let known_flags = |flags: &&crate::Array| {
        flags.iter().all(|flag| flag.as_str().is_some_and(|flag| FLAGS.contains(&flag)))
    };
    let flags = options
        .get("flags", &format!("an array of {FLAGS:?}"), |flags| flags.as_array().filter(known_flags))?;
    let share = |value: &Value| value.as_f64().filter(|share| (0.0..=1.0).contains(share));
    let mut survey = Survey {
        flavors: Vec::new(),
        limits: Limits {
            samples: count("num_sample_values", 0)?.unwrap_or(5),
            elements: count("array_sample_size", -1)?,
            depth: count("max_nesting_depth", -1)?.unwrap_or(usize::MAX),
            dictionary: count("dictionary_threshold", 0)?.unwrap_or(10),
        },
        similarity: options.get("similarity_metric", "a number from 0 to 1", share)?.unwrap_or(0.6),
        with_key: flags.is_none_or(|flags| flags.contains(&"include_key".into())),
        with_xattrs: flags.is_some_and(|flags| flags.contains(&"include_xattrs".into())),
        names: BTreeSet::new(),
        memory: context.facts.budget.reservation(),
    };
    let (keys, total) =
        sample_keys(context, &collection, count("sample_size", 1)?.unwrap_or(1000), &mut survey.memory)?;
    for key in &keys {
        context.facts.budget.check_time()?;
        let item = context.snapshot.get(&collection, key)?;
        if let Ok(document) = Value::from_json(&item.value) {
            survey.note_names(&document);
            survey.add(&item, document)?;
        }
    }
    if total > keys.len() {
        add_rare(context, &collection, &mut survey)?;
    }
    if survey.flavors.is_empty() {
        return Err(Error::new(NO_DOCUMENTS, "No JSON documents found, unable to infer schema"));
    }
    survey.flavors.sort_by_key(|flavor| std::cmp::Reverse(flavor.documents()));
    Ok(survey.flavors.into_iter().map(|flavor| flavor.describe(&survey.limits)).collect())
}

/// Up to `size` keys, in order, each as likely as any other; and how many there are in all.
pub(super) fn sample_keys(
    context: &Context,
    collection: &Collection,
    size: usize,
    memory: &mut Reservation,
) -> Result<(Vec<Bytes>, usize)> {
    // A fixed seed makes the answer the same while the data is.
    let mut random = fastrand::Rng::with_seed(0);
    let mut keys = context.snapshot.keys(collection, KeyRange::all())?;
    let (mut sample, mut total) = (Vec::new(), 0);
    while let Some(key) = keys.next_key()? {
        total += 1;
        if total % STRIDE == 0 {
            context.facts.budget.check_time()?;
        }
        if sample.len() < size {
            memory.grow(size_of::<Bytes>() + key.len())?;
            sample.push(Bytes::copy_from_slice(key));
        } else if let Some(slot) = sample.get_mut(random.usize(..total)) {
            *slot = Bytes::copy_from_slice(key);
        }
    }
    sample.sort_unstable();
    Ok((sample, total))
}

/// Scans, parsing only what mentions a name that has not been met, until each such name has been.
fn add_rare(context: &Context, collection: &Collection, survey: &mut Survey) -> Result<()> {
    let decode =
        |spelling: Vec<u8>| Some((Text::from(Value::from_json(&spelling).ok()?.as_str()?), spelling));
    let known = context.snapshot.field_names(collection)?.into_iter().filter_map(decode);
    let (names, spellings): (Vec<_>, Vec<_>) = known.filter(|(name, _)| !survey.names.contains(name)).unzip();
    if names.is_empty() {
        return Ok(());
    }
    let finder =
        AhoCorasick::new(spellings).map_err(|error| Error::new(code::INTERNAL, error.to_string()))?;
    let mut items = context.snapshot.scan(collection, KeyRange::all())?;
    let mut added = 0;
    while let Some(item) = items.next_shared()? {
        context.facts.budget.check_time()?;
        let is_wanted = |name: &Text| !survey.names.contains(name);
        if finder
            .find_overlapping_iter(item.value())
            .any(|found| is_wanted(&names[found.pattern().as_usize()]))
            && let Ok(document) = Value::from_json(item.value())
            && survey.note_names(&document)
        {
            survey.add(&item.into(), document)?;
            added += 1;
            if added == MAX_RARE || names.iter().all(|name| survey.names.contains(name)) {
                break;
            }
        }
    }
    Ok(())
}

impl Survey<'_> {
    /// Whether any of the value's names is new.
    fn note_names(&mut self, value: &Value) -> bool {
        match value {
            Value::Array(elements) => {
                elements.iter().fold(false, |new, element| self.note_names(element) | new)
            }
            Value::Object(fields) => fields.iter().fold(false, |new, (name, value)| {
                self.names.insert(name.clone()) | self.note_names(value) | new
            }),
            _ => false,
        }
    }

    fn add(&mut self, item: &Item, mut document: Value) -> Result<()> {
        let likeness = self.flavors.iter().map(|flavor| flavor.likeness(&document)).enumerate();
        let nearest =
            likeness.filter(|(_, likeness)| *likeness >= self.similarity).max_by(|a, b| a.1.total_cmp(&b.1));
        let index = nearest.map_or(self.flavors.len(), |(index, _)| index);
        if index == self.flavors.len() {
            self.flavors.push(Flavor::default());
        }
        if let Value::Object(fields) = &mut document {
            let id = self.with_key.then(|| ("id", Value::from(&*String::from_utf8_lossy(&item.key))));
            let xattrs = self.with_xattrs.then(|| {
                let user = item.meta.xattrs().iter().filter(|(name, _)| !name.starts_with('_'));
                (
                    "xattrs",
                    Value::object(
                        user.map(|(name, json)| (name, Value::from_json(json).unwrap_or_default())),
                    ),
                )
            });
            if id.is_some() || xattrs.is_some() {
                fields.set(super::schema::META, Value::object(id.into_iter().chain(xattrs)));
            }
        }
        self.flavors[index].add(&document, &self.limits, &mut self.memory)
    }
}
