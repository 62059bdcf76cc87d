//! The schema of some values, and how INFER reports it.

use std::collections::BTreeMap;

use crate::budget::{Reservation, with_stack};
use crate::syntax::Quoted;
use crate::{Object, Result, Text, Value};

/// The field under which a document's key and xattrs are described.
pub(super) const META: &str = "~meta";
const DRAFT: &str = "http://json-schema.org/draft-06/schema";

pub(super) struct Limits {
    /// How many sample values to report for each field and type.
    pub samples: usize,
    /// How many elements of each array to look at.
    pub elements: Option<usize>,
    pub depth: usize,
    /// An object with more fields than this, all objects of one form, is a dictionary.
    pub dictionary: usize,
}

/// What has been seen at one place, by type.
#[derive(Default)]
struct Place(BTreeMap<&'static str, Seen>);

/// The values of one type at one place.
#[derive(Default)]
struct Seen {
    count: usize,
    /// Distinct. At least two are kept if there are two, to tell a constant.
    samples: Vec<Value>,
    fields: BTreeMap<Text, Place>,
    items: Place,
    lengths: Option<(usize, usize)>,
}

/// Documents that are alike.
#[derive(Default)]
pub(super) struct Flavor(Place);

impl Flavor {
    pub fn documents(&self) -> usize {
        self.0.count()
    }

    /// The share of the top-level fields of either that both have. A field that few of the flavor's documents have
    /// is not missed.
    pub fn likeness(&self, document: &Value) -> f64 {
        let Some(seen) = self.0.0.get(document.type_name()) else { return -1.0 };
        let Some(fields) = document.as_object() else { return 1.0 };
        let both = fields.iter().filter(|(name, _)| name != META && seen.fields.contains_key(name)).count();
        let is_usual = |(name, place): &(&Text, &Place)| *name != META && 2 * place.count() >= seen.count;
        let lacking = seen.fields.iter().filter(is_usual).filter(|(name, _)| fields.get(name).is_none());
        let either = fields.len() + lacking.count();
        if either == 0 { 1.0 } else { both as f64 / either as f64 }
    }

    pub fn add(&mut self, document: &Value, limits: &Limits, memory: &mut Reservation) -> Result<()> {
        self.0.add(document, 0, limits, memory)
    }

    pub fn describe(self, limits: &Limits) -> Value {
        let count = self.documents();
        let fields = self.0.0.values().flat_map(|seen| &seen.fields);
        let constants: Vec<String> = fields
            .filter_map(|(name, place)| match &place.0.values().next()?.samples[..] {
                [Value::Array(_) | Value::Object(_)] => None,
                [only] if place.0.len() == 1 && place.count() == count => {
                    Some(format!("{} = {only}", Quoted(name)))
                }
                _ => None,
            })
            .collect();
        let mut schema = self.0.describe(None, 0, limits);
        schema.set("#docs", count.into());
        schema.set("$schema", DRAFT.into());
        schema.set("Flavor", constants.join(", ").into());
        schema.into()
    }
}

impl Place {
    fn count(&self) -> usize {
        self.0.values().map(|seen| seen.count).sum()
    }

    /// `depth` is that of the value's own fields or elements.
    fn add(&mut self, value: &Value, depth: usize, limits: &Limits, memory: &mut Reservation) -> Result<()> {
        let seen = self.0.entry(value.type_name()).or_default();
        if seen.count == 0 {
            memory.grow(4 * size_of::<Seen>())?;
        }
        seen.count += 1;
        let trimmed = |elements: &[Value]| elements.len().min(limits.elements.unwrap_or(usize::MAX));
        if depth > 0 && seen.samples.len() < limits.samples.max(2) {
            let sample = value
                .as_array()
                .map_or_else(|| value.clone(), |all| all[..trimmed(all)].iter().cloned().collect());
            if let Err(position) = seen.samples.binary_search(&sample) {
                memory.hold(std::slice::from_ref(&sample))?;
                seen.samples.insert(position, sample);
            }
        }
        with_stack(|| match value {
            Value::Object(fields) if depth < limits.depth => fields.iter().try_for_each(|(name, value)| {
                seen.fields.entry(name.clone()).or_default().add(value, depth + 1, limits, memory)
            }),
            Value::Array(all) => {
                let (least, most) = seen.lengths.unwrap_or((usize::MAX, 0));
                seen.lengths = Some((least.min(all.len()), most.max(all.len())));
                all[..trimmed(all)]
                    .iter()
                    .try_for_each(|element| seen.items.add(element, depth + 1, limits, memory))
            }
            _ => Ok(()),
        })
    }

    fn merge(&mut self, other: Self) {
        for (kind, other) in other.0 {
            let seen = self.0.entry(kind).or_default();
            seen.count += other.count;
            seen.samples.extend(other.samples);
            seen.lengths =
                seen.lengths.into_iter().chain(other.lengths).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            seen.items.merge(other.items);
            other
                .fields
                .into_iter()
                .for_each(|(name, place)| seen.fields.entry(name).or_default().merge(place));
        }
    }

    /// The names of its fields, if it holds only objects.
    fn form(&self) -> Option<Vec<&Text>> {
        self.0.get("object").filter(|_| self.0.len() == 1).map(|seen| seen.fields.keys().collect())
    }

    /// Counts and samples are reported where it is known how many values the place is `among`. Several types
    /// make each of those an array.
    fn describe(self, among: Option<usize>, depth: usize, limits: &Limits) -> Object {
        let mut types: Vec<(&str, Seen)> = self.0.into_iter().collect();
        for (_, seen) in &mut types {
            seen.samples.sort();
            seen.samples.dedup();
            seen.samples.truncate(limits.samples);
        }
        let each = |value: &dyn Fn(&(&str, Seen)) -> Value| match &types[..] {
            [only] => value(only),
            all => all.iter().map(value).collect(),
        };
        let mut schema = Object::new();
        schema.set("type", each(&|(kind, _)| (*kind).into()));
        if let Some(among) = among {
            schema.set("#docs", each(&|(_, seen)| seen.count.into()));
            schema.set(
                "%docs",
                each(&|(_, seen)| ((seen.count as f64 / among as f64 * 1e4).round() / 100.0).into()),
            );
            schema.set("samples", each(&|(_, seen)| seen.samples.clone().into()));
        }
        for (kind, seen) in types {
            if let Some((least, most)) = seen.lengths {
                schema.set("minItems", least.into());
                schema.set("maxItems", most.into());
                schema.set("sampleSize", limits.elements.unwrap_or(0).into());
                let count = seen.items.count();
                if count > 0 {
                    let mut items = with_stack(|| seen.items.describe(None, depth + 1, limits));
                    items.set("#docs", count.into());
                    items.set("$schema", DRAFT.into());
                    schema.set("items", items.into());
                }
            } else if kind == "object" {
                schema.set("properties", with_stack(|| seen.properties(depth, limits)));
            }
        }
        schema
    }
}

impl Seen {
    fn properties(self, depth: usize, limits: &Limits) -> Value {
        let describe = |place: Place, among| {
            let mut schema = place.describe(Some(among), depth + 1, limits);
            schema.set("nestingDepth", depth.into());
            schema
        };
        let form = self.fields.values().next().and_then(Place::form);
        let is_dictionary = self.fields.len() > limits.dictionary
            && form.is_some()
            && self.fields.values().all(|place| place.form() == form);
        if !is_dictionary {
            return Value::object(
                self.fields.into_iter().map(|(name, place)| (name, describe(place, self.count).into())),
            );
        }
        let mut entries = Place::default();
        self.fields.into_values().for_each(|place| entries.merge(place));
        let count = entries.count();
        let mut schema = describe(entries, count);
        schema.set("isDictionary", true.into());
        Value::object([("*", schema.into())])
    }
}
