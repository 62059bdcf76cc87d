//! `ANALYZE`: a random sample of a collection, on which the planner tries a statement's conditions.
//!
//! Only the keys are stored, so that nothing of a document outlives it.

use std::sync::Arc;

use parking_lot::Mutex;
use settee_storage::{Collection, KeyRange, Owner, SideRows, SideTable};

use super::infer::sample_keys;
use super::options::Options;
use crate::context::Context;
use crate::document::Version;
use crate::syntax::{Expr, Name};
use crate::value::Needs;
use crate::{Privilege, Result, Value};

const KIND: &str = "statistics";
/// `sample_size`, and then what Couchbase takes about histograms, of which there are none.
const OPTIONS: &[&str] = &["sample_size", "resolution", "update_statistics_timeout", "batch_size"];
const DEFAULT_SIZE: i64 = 500;
const MAX_SIZE: i64 = 5_000;
/// Of the documents' text.
const MAX_BYTES: usize = 2 << 20;

/// Each document, and its `META()`.
pub(crate) type Sample = Vec<[Value; 2]>;

/// The samples that an engine has read.
#[derive(Default)]
pub(super) struct Samples(Mutex<Vec<(SideTable, Arc<Sample>)>>);

pub(super) fn analyze(context: &Context, keyspace: &Name, delete: bool, with: Option<&Expr>) -> Result<()> {
    let collection =
        context.collection(keyspace, context.request.scope.as_ref(), Privilege::ManageIndexes)?;
    let (store, owner) = (context.store(), Owner::Collection(collection.id()));
    let size = Options::read(context, with, OPTIONS)?.integer("sample_size", 0..=i64::MAX)?;
    if delete {
        return store.define(KIND, owner, "", |_| Ok(None));
    }
    let size = size.filter(|&size| size > 0).unwrap_or(DEFAULT_SIZE).min(MAX_SIZE) as usize;
    let (keys, items) = sample_keys(context, &collection, size, &mut context.facts.budget.reservation())?;
    let mut rows = SideRows::default();
    keys.iter().for_each(|key| rows.put(&[key], &[], 0));
    let about = Value::object([("items", items.into()), ("sampled", keys.len().into())]).to_string();
    store.define(KIND, owner.clone(), "", |_| Ok::<_, crate::Error>(Some(about)))?;
    let old = store.catalog().side_table(KIND, &owner, "");
    if let Some(table) = store.renew_side_table(KIND, &owner, "", old)? {
        table.write(&context.snapshot, &rows)?;
    }
    Ok(store.sync()?)
}

/// None if the collection has not been analysed, or if most of the documents that were picked are gone.
pub(crate) fn sample(context: &Context, collection: &Collection) -> Option<Arc<Sample>> {
    let table = context.catalog().side_table(KIND, &Owner::Collection(collection.id()), "")?;
    let samples = &context.engine.definitions.samples.0;
    let known = samples.lock().iter().find(|(of, _)| *of == table).map(|(_, sample)| sample.clone());
    let sample = known.or_else(|| {
        let sample = Arc::new(read(context, collection, table).ok()??);
        let mut samples = samples.lock();
        let is_kept = |table| context.catalog().definitions(KIND).any(|it| it.side_table() == Some(table));
        samples.retain(|(other, _)| *other != table && is_kept(*other));
        samples.push((table, sample.clone()));
        Some(sample)
    });
    sample.filter(|sample| !sample.is_empty())
}

/// None if the keys have yet to be written.
fn read(context: &Context, collection: &Collection, table: SideTable) -> Result<Option<Sample>> {
    let mut keys: Vec<_> = table.keys(&context.snapshot, KeyRange::all())?.collect::<Result<_, _>>()?;
    fastrand::Rng::with_seed(0).shuffle(&mut keys);
    let (mut sample, mut bytes, mut tried) = (Sample::new(), 0, 0);
    for key in &keys {
        tried += 1;
        let Ok(item) = context.snapshot.get(collection, key) else { continue };
        bytes += item.value.len();
        if bytes > MAX_BYTES {
            break;
        }
        let version = Version::from(item);
        let document = version.document();
        sample.extend(document.body(&Needs::ALL).map(|body| [body, document.meta(&Needs::ALL, false)]));
    }
    if sample.len() * 2 < tried {
        sample.clear();
    }
    Ok(Some(sample).filter(|_| !keys.is_empty()))
}
