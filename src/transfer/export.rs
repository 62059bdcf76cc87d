//! From one snapshot of a bucket to a file of documents.

use std::io::Write;
use std::ops::ControlFlow;

use settee_storage::{Collection, Datatype, Error, KeyRange, Keyspace, SharedItem, Snapshot, Store};

use super::field::{Draft, Field};
use super::{JsonLayout, NAMED, Result, TransferError};
use crate::formats::DocumentWriter;

/// The scope in which Couchbase keeps its own documents.
const SYSTEM_SCOPE: &str = "_system";
/// The field that holds a body which is not an object, when fields are added.
const WRAPPER: &str = "value";
const ITEMS_BETWEEN_REPORTS: u64 = 1024;

/// Which of a bucket's collections are exported. Each name is `SCOPE` or `SCOPE.COLLECTION`.
#[derive(Clone, Debug)]
pub enum Selection {
    /// These.
    Only(Vec<String>),
    /// All but these and the scope `_system`.
    AllBut(Vec<String>),
}

/// What to export, and how.
#[derive(Clone, Debug)]
pub struct ExportOptions {
    /// The bucket.
    pub bucket: String,
    /// Its collections.
    pub selection: Selection,
    /// The form of the file.
    pub layout: JsonLayout,
    /// The name of an added field with the document's key.
    pub key_field: Option<String>,
    /// The name of an added field with its scope. Needed if several scopes have documents.
    pub scope_field: Option<String>,
    /// The name of an added field with its collection. Needed if several collections have documents.
    pub collection_field: Option<String>,
}

/// What an export did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Exported {
    /// How many documents were written.
    pub documents: u64,
    /// How many items JSON cannot hold.
    pub left_out: u64,
    /// The first few of those.
    pub first_left_out: Vec<LeftOut>,
    /// How many bodies were not objects, and were written as `{"value":…}` to take the added fields.
    pub wrapped: u64,
    /// How many documents had a field with the name of an added one.
    pub name_clashes: u64,
    /// How many documents have an expiry or xattrs, which are not exported.
    pub with_metadata: u64,
}

/// An item that was not exported.
#[derive(Debug)]
pub struct LeftOut {
    /// Its collection.
    pub collection: Keyspace,
    /// Its key.
    pub key: Vec<u8>,
    /// Why.
    pub reason: &'static str,
}

/// A bucket at one moment, ready to be written.
pub struct Export {
    snapshot: Snapshot,
    collections: Vec<(Keyspace, Collection)>,
    layout: JsonLayout,
    /// The fields for the key, the scope and the collection.
    added: [Option<Field>; 3],
}

impl Export {
    /// Takes the snapshot, and checks the options against it.
    pub fn open(store: &Store, options: &ExportOptions) -> Result<Self> {
        let snapshot = store.snapshot()?;
        let mut collections = Vec::new();
        for name in select(&snapshot, options)? {
            let collection = store.collection(&name.to_string())?;
            if snapshot.keys(&collection, KeyRange::all())?.next_key()?.is_some() {
                collections.push((name, collection));
            }
        }
        let names = [&options.key_field, &options.scope_field, &options.collection_field];
        check_added_fields(names.map(Option::as_deref), &collections)?;
        let added = names.map(|name| name.as_deref().map(Field::named));
        Ok(Self { snapshot, collections, layout: options.layout, added })
    }

    /// Writes the documents by collection, then key. `progress` gets the number written so far.
    pub fn run(
        self,
        output: impl Write,
        mut progress: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Exported> {
        let mut writer = DocumentWriter::new(output, self.layout);
        let (mut exported, mut draft) = (Exported::default(), Draft::default());
        for (name, collection) in &self.collections {
            let mut items = self.snapshot.scan(collection, KeyRange::all())?;
            while let Some(item) = items.next_shared()? {
                match self.document(name, &item, &mut draft, &mut exported) {
                    Ok(json) => {
                        writer.write(json).map_err(TransferError::Output)?;
                        exported.documents += 1;
                    }
                    Err(reason) => {
                        exported.left_out += 1;
                        if exported.first_left_out.len() < NAMED {
                            let (collection, key) = (name.clone(), item.key().to_vec());
                            exported.first_left_out.push(LeftOut { collection, key, reason });
                        }
                    }
                }
                if (exported.documents + exported.left_out).is_multiple_of(ITEMS_BETWEEN_REPORTS) {
                    progress(exported.documents).continue_value().ok_or(TransferError::Stopped)?;
                }
            }
        }
        writer.finish().map_err(TransferError::Output)?;
        Ok(exported)
    }

    fn document<'a>(
        &self,
        name: &Keyspace,
        item: &'a SharedItem,
        draft: &'a mut Draft,
        exported: &mut Exported,
    ) -> Result<&'a [u8], &'static str> {
        let (body, meta) = (item.value(), item.meta());
        if meta.datatype() != Datatype::Json {
            return Err("its value is not JSON");
        }
        let key = match self.added[0] {
            Some(_) => str::from_utf8(item.key()).map_err(|_| "its key is not UTF-8")?,
            None => "",
        };
        exported.with_metadata += u64::from(meta.expiry != 0 || !meta.xattrs().is_empty());
        if self.added.iter().all(Option::is_none) {
            return Ok(body);
        }
        let is_wrapped = !body.trim_ascii_start().starts_with(b"{");
        if is_wrapped {
            draft.reset(&[b"{\"", WRAPPER.as_bytes(), b"\":", body, b"}"]);
        } else {
            draft.reset(&[body]);
        }
        let mut has_clash = false;
        for (field, value) in self.added.iter().zip([key, &name.scope, &name.collection]) {
            match field {
                None => {}
                Some(field) if is_wrapped && field.text == WRAPPER => has_clash = true,
                Some(field) => {
                    has_clash |= draft.remove(field);
                    draft.add(&field.text, value);
                }
            }
        }
        exported.wrapped += u64::from(is_wrapped);
        exported.name_clashes += u64::from(has_clash);
        Ok(draft.json())
    }
}

fn select(
    snapshot: &Snapshot,
    ExportOptions { bucket, selection, .. }: &ExportOptions,
) -> Result<Vec<Keyspace>> {
    let catalog = snapshot.catalog();
    let scopes = &catalog.buckets().get(bucket).ok_or_else(|| Error::BucketNotFound(bucket.clone()))?.scopes;
    let (Selection::Only(listed) | Selection::AllBut(listed)) = selection;
    for entry in listed {
        if entry.contains('.') {
            catalog.find(&format!("{bucket}.{entry}").parse()?)?;
        } else if !scopes.contains(entry) && entry != SYSTEM_SCOPE {
            return Err(Error::ScopeNotFound(format!("{bucket}.{entry}")).into());
        }
    }
    let is_wanted = |name: &&Keyspace| {
        let is_named = |entry: &String| {
            *entry == name.scope || entry.split_once('.') == Some((&name.scope, &name.collection))
        };
        match selection {
            Selection::Only(_) => listed.iter().any(is_named),
            Selection::AllBut(_) => !listed.iter().any(is_named) && name.scope != SYSTEM_SCOPE,
        }
    };
    let all = catalog.collections().iter().map(|info| &info.name).filter(|name| name.bucket == *bucket);
    let mut names: Vec<_> = all.filter(is_wanted).cloned().collect();
    names.sort();
    Ok(names)
}

/// Without their fields, the documents of different collections could not be told apart.
fn check_added_fields(names: [Option<&str>; 3], collections: &[(Keyspace, Collection)]) -> Result<()> {
    let [key, scope, collection] = names;
    let refuse = |flag, reason: String| Err(TransferError::Option { flag, reason });
    if scope.is_some() && scope == key {
        return refuse("--scope-field", "each added field needs a name of its own".into());
    }
    if collection.is_some() && [key, scope].contains(&collection) {
        return refuse("--collection-field", "each added field needs a name of its own".into());
    }
    for ((first, _), (second, _)) in collections.iter().zip(collections.iter().skip(1)) {
        let flag = match (scope, collection) {
            (None, _) if first.scope != second.scope => "--scope-field",
            (_, None) if first.collection != second.collection => "--collection-field",
            _ => continue,
        };
        let reason = format!(
            "needed to tell {first} from {second}; or choose one with --include-data SCOPE.COLLECTION"
        );
        return refuse(flag, reason);
    }
    Ok(())
}
