//! Reading Parquet: the footer first, and then only the column chunks that are needed.

mod lines;
mod rows;
pub(super) mod scalars;
mod schema;
mod source;
mod statistics;
mod values;

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, SchemaRef, TimeUnit};
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

pub(crate) use self::lines::JsonLines;
pub(super) use self::rows::Columns;
pub(super) use self::schema::{Meaning, Node};
pub use self::source::Reading;
pub(super) use self::source::Source;
pub(super) use self::values::Converter;
use super::{Entry, Error, Location, Result};
use crate::query::external::Counted;

const MAGIC: &[u8] = b"PAR1";
/// The footer's length, and the magic number.
const TAIL_BYTES: usize = 8;
const MAX_FOOTER_BYTES: u64 = 256 << 20;
const MAX_BATCH_ROWS: u64 = 64 << 10;
/// About what a batch may take once it is decoded.
const BATCH_BYTES: u64 = 8 << 20;

/// A Parquet file whose footer has been read. Clones share that.
#[derive(Clone)]
pub struct ParquetFile(Arc<Opened>);

struct Opened {
    source: Source,
    plain: ArrowReaderMetadata,
    /// Gives strings that have a dictionary as their positions in it.
    coded: ArrowReaderMetadata,
    root: Node,
}

impl ParquetFile {
    /// Reads a file's footer.
    pub fn open(location: &Location, entry: &Entry) -> Result<Self> {
        Self::open_with(location, entry, Reading::default())
    }

    /// [`Self::open`] with a cache and counts.
    pub fn open_with(location: &Location, entry: &Entry, reading: Reading) -> Result<Self> {
        let source = Source { location: location.clone(), entry: entry.clone(), reading };
        let footer = footer(&source)?;
        let (plain, coded) = guarded(&source, || {
            // The types in Parquet's own schema are fewer than those that a writer may ask Arrow for.
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let plain = ArrowReaderMetadata::try_new(
                Arc::new(ParquetMetaDataReader::decode_metadata(&footer)?),
                options,
            )?;
            Ok::<_, ParquetError>((plain.clone(), coded(&plain).unwrap_or(plain)))
        })?;
        let columns = plain.parquet_schema().columns();
        let meaning =
            |leaf: usize, _: &_| columns.get(leaf).map(|column| Meaning::of(column)).unwrap_or_default();
        let root = Node::root(plain.schema().fields(), &meaning);
        let groups = plain.metadata().row_groups();
        if root.leaves.end != columns.len()
            || groups.iter().any(|it| it.num_rows() < 0 || it.num_columns() != columns.len())
        {
            return Err(damaged(&source, "its row groups do not fit its schema"));
        }
        Ok(Self(Arc::new(Opened { source, plain, coded, root })))
    }

    /// What the footer says.
    pub fn metadata(&self) -> &ParquetMetaData {
        self.0.plain.metadata()
    }

    /// The types of [`Self::batches`].
    pub fn schema(&self) -> &SchemaRef {
        self.0.plain.schema()
    }

    /// The value that the footer has under a key.
    pub fn note(&self, key: &str) -> Option<&str> {
        let mut notes = self.metadata().file_metadata().key_value_metadata()?.iter();
        notes.find(|note| note.key == key)?.value.as_deref()
    }

    /// A row group's rows: the top-level columns that are named, or all.
    pub fn batches(
        &self,
        group: usize,
        columns: Option<&[&str]>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let named = self
            .0
            .root
            .children
            .iter()
            .filter(|node| columns.is_none_or(|names| names.contains(&node.name())));
        self.read(&self.0.plain, group, &Vec::from_iter(named.flat_map(|node| node.leaves.clone())))
    }

    /// `leaves` are the numbers of columns, in order.
    fn read(
        &self,
        types: &ArrowReaderMetadata,
        group: usize,
        leaves: &[usize],
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let (source, metadata) = (&self.0.source, self.metadata().row_group(group));
        let chunks = || leaves.iter().map(|&leaf| metadata.column(leaf));
        let range = |chunk: &parquet::file::metadata::ColumnChunkMetaData| {
            let start =
                u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
            Some(start..start.checked_add(chunk.compressed_size().try_into().ok()?)?)
                .filter(|_| chunk.file_path().is_none())
        };
        let ranges = chunks().map(range).collect::<Option<Vec<_>>>();
        let ranges = ranges.ok_or_else(|| damaged(source, "a column chunk is not within it"))?;
        let mut left = metadata.num_rows() as u64;
        let parts = if left == 0 { Vec::new() } else { source.parts(&ranges, false)? };
        let fetched = Fetched(ranges.iter().map(|range| range.start).zip(parts).collect());
        source.reading.tally.add(Counted::ColumnChunksRead, leaves.len());
        source.reading.tally.add(Counted::ColumnChunksSkipped, metadata.num_columns() - leaves.len());

        let row_bytes = chunks().map(|chunk| 8 + chunk.uncompressed_size().unsigned_abs() / left.max(1));
        let rows = (BATCH_BYTES / row_bytes.fold(1, u64::saturating_add)).clamp(16, MAX_BATCH_ROWS);
        let mut reader = guarded(source, || {
            ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, types.clone())
                .with_row_groups(vec![group])
                .with_projection(ProjectionMask::leaves(types.parquet_schema(), leaves.iter().copied()))
                .with_batch_size(left.div_ceil(left.div_ceil(rows).max(1)).max(1) as usize)
                .build()
        })?;
        let file = self.clone();
        Ok(std::iter::from_fn(move || {
            let wanted = Some(std::mem::take(&mut left)).filter(|&left| left > 0)?;
            Some(guarded(&file.0.source, || reader.next().transpose()).and_then(|batch| {
                let batch = batch.filter(|batch| batch.num_rows() as u64 <= wanted);
                let batch = batch
                    .ok_or_else(|| damaged(&file.0.source, "a row group does not have its number of rows"))?;
                left = wanted - batch.num_rows() as u64;
                Ok(batch)
            }))
        }))
    }
}

fn footer(source: &Source) -> Result<Bytes> {
    let size = source.entry.size;
    let no_parquet =
        || Error::content(source.url(), "this is not a Parquet file, or its end has been cut off");
    if size < (MAGIC.len() + TAIL_BYTES) as u64 {
        return Err(no_parquet());
    }
    // A second request takes time, but a wide guess would fetch much of every file that is then passed over.
    let guess = (size / 256).clamp(1 << 10, 64 << 10).min(size);
    let mut end = source.part(size - guess..size, true)?;
    let mut tail = end.split_off(end.len() - TAIL_BYTES);
    let length = u64::from(tail.get_u32_le());
    match &tail[..] {
        b"PARE" => Err(Error::content(source.url(), "Settee cannot read encrypted Parquet")),
        magic if magic != MAGIC => Err(no_parquet()),
        _ if length > MAX_FOOTER_BYTES.min(size - TAIL_BYTES as u64) => {
            Err(damaged(source, "its footer is longer than the file, or than the limit of 256 MiB"))
        }
        _ if length <= end.len() as u64 => Ok(end.split_off(end.len() - length as usize)),
        _ => Ok([source.part(size - TAIL_BYTES as u64 - length..size - guess, true)?, end].concat().into()),
    }
}

fn coded(plain: &ArrowReaderMetadata) -> Option<ArrowReaderMetadata> {
    let root = Node::root(plain.schema().fields(), &|_, _| Meaning::Plain);
    let field = |node: &Node| {
        let chunks =
            plain.metadata().row_groups().iter().filter_map(|group| group.columns().get(node.leaves.start));
        let has_dictionaries = chunks.clone().all(|chunk| chunk.dictionary_page_offset().is_some());
        // The decoder has dictionaries only for strings, and not for JSON.
        let is_string =
            chunks.clone().all(|chunk| chunk.column_descr().converted_type() == ConvertedType::UTF8);
        let kind = match node.field.data_type() {
            DataType::Utf8 if has_dictionaries && is_string => {
                DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
            }
            // Spark's old form. It is in UTC, and nanoseconds would not reach its first and last years.
            DataType::Timestamp(..) if chunks.clone().any(|chunk| chunk.column_type() == Physical::INT96) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            other => other.clone(),
        };
        node.field.as_ref().clone().with_data_type(kind)
    };
    let schema = Schema::new(Vec::from_iter(root.children.iter().map(field)));
    ArrowReaderMetadata::try_new(
        plain.metadata().clone(),
        ArrowReaderOptions::new().with_schema(schema.into()),
    )
    .ok()
}

fn damaged(source: &Source, cause: impl Display) -> Error {
    Error::content(source.url(), format!("the file cannot be read as Parquet: {cause}"))
}

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread would become the error of a damaged file, so that a panic hook need not print it.
pub fn is_decoding() -> bool {
    IS_DECODING.get()
}

/// The decoder checks most of what it reads, and panics at some of the rest.
fn guarded<T, E: Display>(source: &Source, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    IS_DECODING.set(true);
    let decoded = catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    decoded.map_err(|_| damaged(source, "it is damaged"))?.map_err(|cause| damaged(source, cause))
}

/// Column chunks, each with where it starts in its file.
struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    /// From `start` to the end of its chunk.
    fn from(&self, start: u64) -> Result<Bytes, ParquetError> {
        let found =
            self.0.iter().find(|(first, bytes)| (*first..first + bytes.len() as u64).contains(&start));
        let (first, bytes) =
            found.ok_or_else(|| ParquetError::EOF("a page is not within its column".into()))?;
        Ok(bytes.slice((start - first) as usize..))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.iter().map(|(start, bytes)| start + bytes.len() as u64).max().unwrap_or(0)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.from(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length == 0 { Ok(Bytes::new()) } else { self.from(start)?.get_bytes(0, length) }
    }
}
