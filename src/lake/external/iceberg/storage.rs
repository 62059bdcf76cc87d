//! The iceberg crate's way to files, so that they too are held to what is allowed, cached and counted.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::stream::BoxStream;
use iceberg::io::{
    FileIO, FileIOBuilder, FileMetadata, FileRead, FileWrite, InputFile, OutputFile, Storage, StorageConfig,
    StorageFactory,
};
use iceberg::{ErrorKind, Result as IcebergResult};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::lake::external::reach::Reach;
use crate::lake::location::split_scheme;
use crate::lake::read::Source;
use crate::lake::{Error, Reading, Result};

/// The files of one statement's table.
pub struct Files {
    reach: Reach,
    reading: Reading,
    /// Where a table that has been moved was written, and where it is.
    moved: Option<(String, String)>,
    known: Mutex<HashMap<String, Source>>,
}

impl Files {
    pub fn new(reach: Reach, reading: Reading, moved: Option<(String, String)>) -> Arc<Self> {
        Arc::new(Self { reach, reading, moved, known: Mutex::default() })
    }

    pub fn io(self: &Arc<Self>) -> FileIO {
        FileIOBuilder::new(Arc::new(Access { files: Some(self.clone()) })).build()
    }

    /// The file that the table's metadata names so.
    pub fn source(&self, named: &str) -> Result<Source> {
        if let Some(source) = self.known.lock().get(named) {
            return Ok(source.clone());
        }
        let moved = self.moved.as_ref().and_then(|(from, to)| {
            named.strip_prefix(from).filter(|rest| rest.starts_with('/')).map(|rest| format!("{to}{rest}"))
        });
        let url = moved.as_deref().unwrap_or(named);
        // Iceberg puts a path after `file://` as it is, with no escapes.
        let url = split_scheme(url).filter(|(scheme, _)| scheme == "file").map_or(url, |(_, path)| path);
        let absent = || Error::NotFound { url: url.into() };
        let (location, name) = self.reach.open(url)?.split().ok_or_else(absent)?;
        let entry = location.head(&name)?.ok_or_else(absent)?;
        let source = Source { location, entry, reading: self.reading.clone() };
        self.known.lock().insert(named.into(), source.clone());
        Ok(source)
    }
}

/// The crate wants a storage that can be sent to other machines. This one never is.
#[derive(Clone, Serialize, Deserialize)]
struct Access {
    #[serde(skip)]
    files: Option<Arc<Files>>,
}

impl std::fmt::Debug for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Access")
    }
}

impl Access {
    async fn source(&self, path: &str) -> IcebergResult<Source> {
        let (files, path) = (self.files.clone().ok_or_else(unsupported)?, path.to_owned());
        blocking(move || files.source(&path)).await
    }
}

/// A location's calls wait for the runtime's own threads, so they must not run on one.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> IcebergResult<T> {
    let failure = || iceberg::Error::new(ErrorKind::Unexpected, "a file cannot be read");
    let done = tokio::task::spawn_blocking(work).await.map_err(|cause| failure().with_source(cause))?;
    done.map_err(|cause| failure().with_source(cause))
}

fn unsupported() -> iceberg::Error {
    iceberg::Error::new(ErrorKind::FeatureUnsupported, "Settee only reads Iceberg tables")
}

#[typetag::serde(name = "settee")]
impl StorageFactory for Access {
    fn build(&self, _: &StorageConfig) -> IcebergResult<Arc<dyn Storage>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
#[typetag::serde(name = "settee")]
impl Storage for Access {
    async fn exists(&self, _: &str) -> IcebergResult<bool> {
        Err(unsupported())
    }

    async fn metadata(&self, path: &str) -> IcebergResult<FileMetadata> {
        Ok(FileMetadata { size: self.source(path).await?.entry.size })
    }

    async fn read(&self, path: &str) -> IcebergResult<Bytes> {
        let source = self.source(path).await?;
        blocking(move || source.part(0..source.entry.size, true)).await
    }

    async fn reader(&self, path: &str) -> IcebergResult<Box<dyn FileRead>> {
        Ok(Box::new(self.source(path).await?))
    }

    async fn write(&self, _: &str, _: Bytes) -> IcebergResult<()> {
        Err(unsupported())
    }

    async fn writer(&self, _: &str) -> IcebergResult<Box<dyn FileWrite>> {
        Err(unsupported())
    }

    async fn delete(&self, _: &str) -> IcebergResult<()> {
        Err(unsupported())
    }

    async fn delete_prefix(&self, _: &str) -> IcebergResult<()> {
        Err(unsupported())
    }

    async fn delete_stream(&self, _: BoxStream<'static, String>) -> IcebergResult<()> {
        Err(unsupported())
    }

    fn new_input(&self, path: &str) -> IcebergResult<InputFile> {
        Ok(InputFile::new(Arc::new(self.clone()), path.into()))
    }

    fn new_output(&self, _: &str) -> IcebergResult<OutputFile> {
        Err(unsupported())
    }
}

#[async_trait]
impl FileRead for Source {
    async fn read(&self, range: Range<u64>) -> IcebergResult<Bytes> {
        let (source, is_footer) = (self.clone(), range.end == self.entry.size);
        blocking(move || source.part(range, is_footer)).await
    }
}
