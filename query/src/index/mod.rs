//! Secondary indexes: each document's values, in their order, in a side table of its collection.
//!
//! No write waits for an index. [`follow`] brings one up to date when a statement wants it, and a [`Reading`] then
//! shows it exactly as the statement's snapshot has the documents. `docs/format.md` describes what is stored.

mod background;
mod entries;
mod follow;
mod reading;
mod spans;

use std::sync::atomic::AtomicBool;

pub(crate) use background::Background;
pub(crate) use entries::{Entries, Entry};
pub(crate) use follow::fill;
use parking_lot::Mutex;
pub(crate) use reading::Reading;
use settee_storage::{Cas, Collection};
pub(crate) use spans::{Comparison, Intervals, Ranges, Span, Test};

use crate::context::Context;
use crate::plan::{Expr, Join, Layout, Operator, Reads, Source};
use crate::syntax::{self, ComprehensionKind, Indexed};
use crate::{Result, Text, bind};

/// A definition with its names resolved.
pub(crate) struct Index {
    pub name: Text,
    pub collection: Collection,
    layout: Layout,
    /// Has the slots of the document and of its `META()`.
    pub join: Join,
    pub reads: Reads,
    /// Those of a partial index.
    pub conditions: Vec<Expr>,
    pub keys: Vec<Key>,
    /// For each of an entry's values, whether it sorts downwards.
    pub descending: Vec<bool>,
    /// Whether it has the documents whose first value is MISSING.
    pub has_missing: bool,
    /// Stands for all that entries depend on besides their documents.
    fingerprint: u64,
    /// A checkpoint's CAS with the store's count of restores, and a later change up to which the collection is known
    /// not to have been written.
    quiet: Mutex<Option<((Cas, u64), u64)>>,
    /// Since its follower last looked.
    has_been_read: AtomicBool,
}

pub(crate) struct Key {
    /// For an array key, comprehensions around an array that holds one element's values.
    pub value: Expr,
    /// How many comprehensions that is.
    pub depth: usize,
    /// The position of its first value in an entry.
    pub component: usize,
}

impl Index {
    pub fn new(definition: &syntax::Index, collection: Collection, context: &Context) -> Result<Self> {
        let (mut values, mut places, mut attributes) = (Vec::new(), Vec::new(), Vec::new());
        for key in &definition.keys {
            let (value, depth, flattened) = expression(&key.value);
            values.push(value);
            places.push((depth, attributes.len()));
            attributes.extend(flattened.unwrap_or(std::slice::from_ref(key)));
        }
        values.extend(definition.condition.clone());
        let (layout, join, mut values) = bind::of_documents(&values, collection.clone(), context)?;

        let mut text: String = values.iter().map(|value| layout.show(value) + ";").collect();
        let mut has_calls = false;
        for value in &mut values {
            value.walk(&mut |expr| {
                has_calls |= matches!(expr, Expr::Operation(Operator::Call(_), _));
                true
            });
        }
        // Date functions read a time that names no zone as a local one.
        if has_calls {
            text += &local_zone();
        }
        let descending: Vec<_> = attributes.iter().map(|key| key.descending).collect();
        let id = join.meta.map(|meta| Expr::Variable(meta).field("id"));
        let has_missing =
            attributes.first().is_some_and(|key| key.include_missing) || values.first() == id.as_ref();
        text += &format!("{descending:?}{has_missing}");

        let mut conditions = Vec::new();
        values.drain(places.len()..).for_each(|condition| condition.split_into(&mut conditions));
        let keys = values.into_iter().zip(places);
        Ok(Self {
            name: definition.name.clone(),
            collection,
            layout,
            reads: if let Source::Collection(scan) = &join.source {
                scan.reads.clone()
            } else {
                Reads::default()
            },
            join,
            conditions,
            keys: keys.map(|(value, (depth, component))| Key { value, depth, component }).collect(),
            descending,
            has_missing,
            fingerprint: xxhash_rust::xxh3::xxh3_64(text.as_bytes()),
            quiet: Mutex::default(),
            has_been_read: AtomicBool::default(),
        })
    }

    /// The key whose elements are indexed, so that a document may have many entries.
    pub fn array(&self) -> Option<&Key> {
        self.keys.iter().find(|key| key.depth > 0)
    }

    /// The keys that have one value for each document.
    pub fn scalars(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(|key| key.depth == 0)
    }

    /// Whether it has values that some users may not see.
    pub fn has_system_xattrs(&self) -> bool {
        let xattrs = self.reads.meta.as_ref().and_then(|meta| meta.of_field("xattrs"));
        xattrs.is_some_and(|xattrs| xattrs.all || xattrs.fields.iter().any(|(name, _)| name.starts_with('_')))
    }

    /// What one of an entry's values is, as EXPLAIN shows it.
    pub fn show(&self, component: usize) -> String {
        let Some(key) = self.keys.iter().rfind(|key| key.component <= component) else {
            return String::new();
        };
        let mut value = &key.value;
        for _ in 0..key.depth {
            if let Expr::Comprehension(it) = value {
                value = &it.results[0];
            }
        }
        match value {
            Expr::Operation(_, values) if key.depth > 0 => value = &values[component - key.component],
            _ => {}
        }
        let text = self.layout.show(value);
        text.strip_prefix('(')
            .and_then(|it| it.strip_suffix(')'))
            .unwrap_or(&text)
            .replace(&format!("{}.", self.layout.names[self.join.slot]), "")
    }
}

/// A key as an expression, with its [`Key::depth`] and the arguments of any `FLATTEN_KEYS`.
fn expression(indexed: &Indexed) -> (syntax::Expr, usize, Option<&[syntax::IndexKey]>) {
    let array = |bindings, condition, result| {
        let (kind, results) = (ComprehensionKind::Array, vec![result]);
        syntax::Expr::Comprehension(Box::new(syntax::Comprehension { kind, bindings, condition, results }))
    };
    match indexed {
        Indexed::Value(value) => (value.clone(), 0, None),
        Indexed::Flattened(keys) => {
            (syntax::Expr::Array(keys.iter().map(|key| expression(&key.value).0).collect()), 0, Some(keys))
        }
        Indexed::Elements { array: source, .. } => {
            let name = Text::from("element");
            let binding = syntax::Binding {
                position: None,
                variable: name.clone(),
                within: false,
                source: source.clone(),
            };
            let element = syntax::Identifier { name, ignore_case: false, place: Default::default() };
            (
                array(vec![binding], None, syntax::Expr::Array(vec![syntax::Expr::Identifier(element)])),
                1,
                None,
            )
        }
        Indexed::Mapped { each, bindings, condition, .. } => {
            let (result, depth, flattened) = expression(each);
            let result =
                if matches!(**each, Indexed::Value(_)) { syntax::Expr::Array(vec![result]) } else { result };
            (array(bindings.clone(), condition.clone(), result), depth + 1, flattened)
        }
    }
}

fn local_zone() -> String {
    let zone = jiff::tz::TimeZone::system();
    format!("{:?}{}", zone.iana_name(), zone.to_offset(jiff::Timestamp::UNIX_EPOCH))
}
