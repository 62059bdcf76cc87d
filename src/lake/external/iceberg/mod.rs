//! An Iceberg table, read without a catalog. The iceberg crate says which files may matter.

mod data;
mod predicate;
mod storage;

use std::error::Error as _;
use std::sync::Arc;

use futures_util::TryStreamExt;
use iceberg::scan::FileScanTask;
use iceberg::spec::{SchemaRef, SnapshotRef, TableMetadata};
use iceberg::{Runtime, TableIdent};
use itertools::Itertools;

use self::data::DataFiles;
use self::predicate::Translator;
use self::storage::Files;
use super::options::ReadOptions;
use super::reach::Reach;
use super::{SomePieces, threads};
use crate::lake::location::runtime::{runtime, wait};
use crate::lake::{Error, Location, Reading, Result};
use crate::query::external::{Counted, Filter, Scan};

const METADATA_FOLDER: &str = "metadata";

pub struct Table {
    url: String,
    files: Arc<Files>,
    table: iceberg::table::Table,
    /// None if nothing has been written yet.
    snapshot: Option<SnapshotRef>,
    schema: SchemaRef,
}

/// Runs some of the crate's work, which is about `url`.
fn run<T: Send + 'static>(
    url: &str,
    work: impl Future<Output = iceberg::Result<T>> + Send + 'static,
) -> Result<T> {
    wait(work)
        .map_err(|_| Error::content(url, "it cannot be read as Iceberg: it is damaged"))?
        .map_err(failure(url))
}

fn failure(url: &str) -> impl Fn(iceberg::Error) -> Error {
    move |error| {
        let causes = || std::iter::successors(error.source(), |&cause| cause.source());
        causes().find_map(|cause| cause.downcast_ref::<Error>()).cloned().unwrap_or_else(|| {
            let cause = causes().last().map(|cause| format!(": {cause}")).unwrap_or_default();
            Error::content(url, format!("it cannot be read as Iceberg: {}{cause}", error.message()))
        })
    }
}

impl Table {
    /// `location` is the table's folder, or one of its metadata files.
    pub fn open(location: &Location, reach: &Reach, options: &ReadOptions, reading: Reading) -> Result<Self> {
        let url = metadata_file(location)?;
        let (io, path) = (Files::new(reach.clone(), reading.clone(), None).io(), url.clone());
        let metadata = run(&url, async move { TableMetadata::read_from(&io, path).await })?;
        let (snapshot, schema) = match options.snapshot {
            None => (metadata.current_snapshot().cloned(), metadata.current_schema().clone()),
            Some(id) => {
                let snapshot = metadata.snapshot_by_id(id);
                let snapshot =
                    snapshot.ok_or_else(|| Error::content(&url, format!("it has no snapshot {id}")))?;
                (Some(snapshot.clone()), snapshot.schema(&metadata).map_err(failure(&url))?)
            }
        };
        // Metadata names files in full, but those of a table that was copied here are here too.
        let written = metadata.location().trim_end_matches('/');
        let is_whole =
            |it: &SnapshotRef| it.manifest_list().starts_with(&format!("{written}/{METADATA_FOLDER}/"));
        let here = url.rsplit_once('/').and_then(|(folder, _)| folder.strip_suffix("/metadata"));
        let here = here.filter(|_| snapshot.as_ref().is_some_and(is_whole));
        let files = Files::new(reach.clone(), reading, here.map(|here| (written.into(), here.into())));
        let table = iceberg::table::Table::builder()
            .identifier(TableIdent::from_strs(["external", "collection"]).map_err(failure(&url))?)
            .metadata(metadata)
            .file_io(files.io())
            .runtime(Runtime::new(runtime()?))
            .readonly(true)
            .disable_cache()
            .build()
            .map_err(failure(&url))?;
        Ok(Self { url, files, table, snapshot, schema })
    }

    pub fn pieces(self, Scan { wanted, filter, tally, .. }: Scan, is_distant: bool) -> Result<SomePieces> {
        let tasks = self.tasks(&filter)?;
        let summary = self.snapshot.as_ref().map(|snapshot| &snapshot.summary().additional_properties);
        let all = summary.and_then(|summary| summary.get("total-data-files")?.parse::<usize>().ok());
        tally.add(Counted::FilesSkipped, all.unwrap_or(0).saturating_sub(tasks.len()));
        let data = DataFiles::new(self.files, self.table.reader_builder(), self.schema, wanted, filter);
        Ok(threads::opened(tasks, is_distant, move |task| data.pieces(task)))
    }

    /// The data files that may matter, oldest first.
    fn tasks(&self, filter: &Filter) -> Result<Vec<FileScanTask>> {
        let (Some(snapshot), metadata) = (&self.snapshot, self.table.metadata()) else {
            return Ok(Vec::new());
        };
        let written = snapshot.schema(metadata).map_err(failure(&self.url))?;
        let predicate = Translator { metadata, schema: &self.schema, written: &written }.predicate(filter);
        let scan = self.table.scan().snapshot_id(snapshot.snapshot_id()).with_filter(predicate).build();
        let mut tasks: Vec<_> = run(&self.url, async move { scan?.plan_files().await?.try_collect().await })?;
        tasks.sort_by_cached_key(|task: &FileScanTask| {
            (task.data_sequence_number(), task.data_file_path().to_owned())
        });
        Ok(tasks)
    }
}

/// The number in `00012-UUID.metadata.json` or `v12.metadata.json`.
fn version(path: &str) -> Option<u64> {
    let name = path.rsplit('/').next().filter(|name| is_metadata(name))?;
    name.trim_start_matches('v').split(['-', '.']).next()?.parse().ok()
}

fn is_metadata(name: &str) -> bool {
    name.trim_end_matches(".gz").ends_with(".metadata.json")
}

fn metadata_file(location: &Location) -> Result<String> {
    if is_metadata(&location.to_string()) {
        return Ok(location.to_string());
    }
    let files = location.children(METADATA_FOLDER)?.files;
    let numbered = files.iter().filter_map(|file| Some((version(&file.path)?, &file.path)));
    let reason = match numbered.max_set_by_key(|(version, _)| *version)[..] {
        [(_, path)] => return Ok(location.url_of(path)),
        [] => "this is no Iceberg table: it has no numbered metadata/*.metadata.json".into(),
        [(_, one), (_, other), ..] => {
            format!(
                "{one} and {other} have one version; after ON, name the file that the table's catalog names"
            )
        }
    };
    Err(Error::content(location, reason))
}
