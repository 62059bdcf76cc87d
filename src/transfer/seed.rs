//! A folder of JSON files as the documents that a store starts with.

use std::io;
use std::path::{Path, PathBuf};

use settee_storage::{Commit, DEFAULT_NAME, Error, Keyspace, Store, StoreSemantics, WriteOptions, is_json};
use walkdir::{DirEntry, WalkDir};

use crate::series::JSON_FLAGS;

/// The files of a folder: `KEY.json` for the bucket `default`, `BUCKET/KEY.json`, and
/// `BUCKET/SCOPE/COLLECTION/KEY.json`, where dots may stand for the slashes between the three.
pub struct Seed {
    documents: Vec<(Keyspace, String, PathBuf)>,
    /// The files that are not `.json`, apart from hidden ones.
    pub skipped: Vec<PathBuf>,
}

/// Why a file or folder of a [`Seed`] cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct SeedError {
    path: PathBuf,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

impl SeedError {
    fn new(path: &Path, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }
}

/// The collection that `BUCKET` or `BUCKET.SCOPE.COLLECTION` names.
pub fn bucket_or_collection(name: &str) -> Keyspace {
    name.parse().unwrap_or_else(|_| default_collection(name))
}

fn default_collection(bucket: &str) -> Keyspace {
    Keyspace { bucket: bucket.into(), scope: DEFAULT_NAME.into(), collection: DEFAULT_NAME.into() }
}

impl Seed {
    /// Lists the folder.
    pub fn find(dir: &Path) -> Result<Self, SeedError> {
        dir.read_dir().map_err(|cause| SeedError::new(dir, cause))?;
        let mut seed = Self { documents: Vec::new(), skipped: Vec::new() };
        let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(dir)
            .min_depth(1)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_shown)
        {
            let entry = entry.map_err(|cause| SeedError::new(dir, io::Error::from(cause)))?;
            let path = entry.path();
            if entry.file_type().is_file() && path.extension().is_some_and(|extension| extension == "json") {
                let names: Option<Vec<_>> =
                    path.iter().rev().take(entry.depth()).map(|name| name.to_str()).collect();
                let keyspace = match &names.ok_or_else(|| SeedError::new(path, "its name is not UTF-8"))?[1..]
                {
                    [] => default_collection("default"),
                    [name] => bucket_or_collection(name),
                    [collection, scope, bucket] => {
                        bucket_or_collection(&format!("{bucket}.{scope}.{collection}"))
                    }
                    _ => {
                        return Err(SeedError::new(
                            path,
                            "it must be in BUCKET/ or in BUCKET/SCOPE/COLLECTION/",
                        ));
                    }
                };
                let key = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                seed.documents.push((keyspace, key, entry.into_path()));
            } else if !entry.file_type().is_dir() {
                seed.skipped.push(entry.into_path());
            }
        }
        Ok(seed)
    }

    /// Stores each document whose key is free, so that a store keeps its own changes from one start to the
    /// next. They last once the store has been synced. Returns how many were stored.
    pub fn plant(&self, store: &Store) -> Result<u64, SeedError> {
        let plant = |(keyspace, key, path): &(Keyspace, String, PathBuf)| {
            let value = std::fs::read(path).map_err(|cause| SeedError::new(path, cause))?;
            let value = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&value).trim_ascii();
            if !is_json(value) {
                let cause = serde_json::from_slice::<serde_json::Value>(value).err();
                return Err(SeedError::new(
                    path,
                    format!("it is not JSON: {}", cause.map_or(String::new(), |cause| cause.to_string())),
                ));
            }
            let options = WriteOptions { flags: JSON_FLAGS, ..WriteOptions::default() };
            let stored = store.ensure_collection(&keyspace.to_string()).and_then(|collection| {
                collection.write_each(Commit::Deferred, |writes| {
                    writes.store(key.as_bytes(), StoreSemantics::Insert, value, options)
                })?
            });
            match stored {
                Ok(_) => Ok(1),
                Err(Error::Exists) => Ok(0),
                Err(cause) => Err(SeedError::new(path, cause)),
            }
        };
        self.documents.iter().map(plant).sum()
    }
}
