//! An Iceberg table's data files as pieces.
//!
//! Most are read as any Parquet is. One with deleted rows, or whose columns have since been renamed, added or widened,
//! goes through the iceberg crate's reader.

use std::sync::Arc;

use arrow_schema::Field;
use futures_util::TryStreamExt;
use iceberg::arrow::{ArrowReader, ArrowReaderBuilder, arrow_schema_to_schema};
use iceberg::scan::{ArrowRecordBatchStream, FileScanTask};
use iceberg::spec::{DataFileFormat, NestedFieldRef, PrimitiveType, SchemaRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::storage::Files;
use super::{failure, run};
use crate::lake::external::SomePieces;
use crate::lake::external::parquet::Chunks;
use crate::lake::external::threads::lazily;
use crate::lake::read::{Columns, Converter, Meaning, Node};
use crate::lake::{Error, ParquetFile, Result};
use crate::query::external::{Counted, Filter, Wanted};
use crate::query::{self, Object, Value};

const BATCH_ROWS: usize = 16 << 10;
/// The crate would fetch half a MiB of every file's end.
const FOOTER_GUESS_BYTES: usize = 16 << 10;

pub struct DataFiles {
    files: Arc<Files>,
    reader: ArrowReader,
    schema: SchemaRef,
    /// The top-level fields that are used.
    fields: Vec<NestedFieldRef>,
    wanted: Wanted,
    filter: Filter,
}

impl DataFiles {
    pub fn new(
        files: Arc<Files>,
        reader: ArrowReaderBuilder,
        schema: SchemaRef,
        wanted: Wanted,
        filter: Filter,
    ) -> Self {
        // Column chunks are fetched one by one, so that the cache has each whatever is read beside it.
        let reader = reader.with_batch_size(BATCH_ROWS).with_metadata_size_hint(FOOTER_GUESS_BYTES);
        let reader = reader.with_range_coalesce_bytes(0).with_data_file_concurrency_limit(1).build();
        let fields =
            schema.as_struct().fields().iter().filter(|field| wanted.uses(&[&field.name])).cloned().collect();
        Self { files, reader, schema, fields, wanted, filter }
    }

    pub fn pieces(&self, task: FileScanTask) -> query::Result<SomePieces> {
        let source = self.files.source(task.data_file_path())?;
        if task.data_file_format() != DataFileFormat::Parquet {
            return Err(
                Error::content(source.url(), "of a table's data files, Settee reads only Parquet").into()
            );
        }
        let chunks =
            Chunks { name: source.url().into(), given: Object::new(), tally: source.reading.tally.clone() };
        let file = ParquetFile::open_with(&source.location, &source.entry, source.reading)?;
        let own = arrow_schema_to_schema(file.schema()).ok();
        let is_as_written = |field: &&NestedFieldRef| {
            let other = own.as_ref().and_then(|own| own.as_struct().field_by_name(&field.name));
            other.is_some_and(|other| other.id == field.id && other.field_type == field.field_type)
        };
        let changed = self.fields.iter().filter(|field| !is_as_written(field));
        let changed: Object = changed.map(|field| (field.name.as_str().into(), Value::Null)).collect();
        let groups = file.row_groups(&self.filter, &changed);
        if changed.is_empty() && task.deletes().is_empty() {
            let names = Vec::from_iter(self.fields.iter().map(|field| &*field.name));
            let mut columns = file.schema().fields().iter().map(|field| &**field.name());
            let has_dropped = columns.any(|name| self.wanted.uses(&[name]) && !names.contains(&name));
            let wanted = if has_dropped { Wanted::fields(&names) } else { self.wanted.clone() };
            return Ok(chunks.of_groups(file, groups, wanted));
        }
        // With no field at all, the crate would read every one.
        let fields = self
            .fields
            .iter()
            .chain(self.schema.as_struct().fields().first().filter(|_| self.fields.is_empty()));
        let ids = Vec::from_iter(fields.map(|field| field.id));
        let adapted =
            Arc::new(Adapted { reader: self.reader.clone(), schema: self.schema.clone(), file, task, ids });
        Ok(chunks.pieces(&adapted.file.clone(), groups, move |chunks, group| {
            let adapted = adapted.clone();
            lazily(move || {
                let mut stream = Some(adapted.start(group, &chunks)?);
                Ok(std::iter::from_fn(move || {
                    let next = adapted.next(stream.take()?, &chunks.name).transpose()?;
                    Some(next.map_err(Into::into).map(|(columns, rest)| {
                        stream = Some(rest);
                        chunks.of(columns)
                    }))
                }))
            })
        }))
    }
}

/// A file that the crate brings to the table's present form.
struct Adapted {
    reader: ArrowReader,
    schema: SchemaRef,
    file: ParquetFile,
    task: FileScanTask,
    ids: Vec<i32>,
}

impl Adapted {
    fn start(&self, group: usize, chunks: &Chunks) -> Result<ArrowRecordBatchStream> {
        let (task, groups) = (&self.task, self.file.metadata().row_groups());
        let columns = groups[group].schema_descr();
        let is_read = |&leaf: &usize| {
            let root = columns.get_column_root(leaf).get_basic_info();
            !root.has_id() || self.ids.contains(&root.id())
        };
        let read = (0..columns.num_columns()).filter(is_read).count();
        chunks.tally.add(Counted::ColumnChunksRead, read);
        chunks.tally.add(Counted::ColumnChunksSkipped, columns.num_columns() - read);

        // The crate takes the row groups to lie end to end after the magic number, and reads those in the range.
        let sizes = groups.iter().map(|group| group.compressed_size().unsigned_abs());
        let task = FileScanTask::builder()
            .with_start(sizes.take(group).fold(4, u64::saturating_add))
            .with_length(groups[group].compressed_size().unsigned_abs())
            .with_schema(self.schema.clone())
            .with_project_field_ids(self.ids.clone())
            .with_case_sensitive(true)
            .with_data_file_path(task.data_file_path().into())
            .with_data_file_format(task.data_file_format())
            .with_file_size_in_bytes(task.file_size_in_bytes())
            .with_deletes(task.deletes().to_vec())
            .with_partition(task.partition().cloned())
            .with_partition_spec(task.partition_spec().cloned())
            .with_name_mapping(task.name_mapping().cloned())
            .build();
        let read = self.reader.clone().read(Box::pin(futures_util::stream::iter([task])));
        Ok(read.map_err(failure(&chunks.name))?.stream())
    }

    fn next(
        &self,
        mut stream: ArrowRecordBatchStream,
        url: &str,
    ) -> Result<Option<(Columns, ArrowRecordBatchStream)>> {
        let (batch, stream) = run(url, async move { Ok((stream.try_next().await?, stream)) })?;
        let Some(batch) = batch else { return Ok(None) };
        let root = Node::root(batch.schema_ref().fields(), &|_, field| self.meaning(field));
        let fields = Converter::default().batch(&batch, &root).map_err(|cause| Error::content(url, cause))?;
        Ok(Some(((batch.num_rows(), fields), stream)))
    }

    fn meaning(&self, field: &Field) -> Meaning {
        let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
        let kind = id.and_then(|id| self.schema.field_by_id(id)?.field_type.as_primitive_type());
        if kind == Some(&PrimitiveType::Uuid) { Meaning::Uuid } else { Meaning::Plain }
    }
}
