//! A Parquet file's rows as JSON Lines, for whatever reads those.

use std::io::{self, Read};
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Decimal256Type, UInt64Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;
use itertools::Itertools;
use rayon::prelude::*;
use settee_storage::push_string;

use super::scalars::{decimal_text, partition_value};
use super::{Converter, Meaning, Node, ParquetFile, damaged};
use crate::lake::archive::lines::StoredLines;
use crate::lake::{Error, Location, Result};
use crate::query::external::Vector;

/// How many rows of a batch one thread spells at a time.
const PART_ROWS: usize = 512;

/// Gives one object a line, with its fields in the order of the columns. Nulls are left out.
pub struct JsonLines {
    file: ParquetFile,
    /// If the file is of an archive, which knows how its rows were spelled.
    stored: Option<StoredLines>,
    next_group: usize,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    converter: Converter,
    /// The fields of the folders that the file is in, each with a comma after it.
    partition: Vec<u8>,
    lines: io::Cursor<Vec<u8>>,
    rows_read: u64,
}

/// One column of a batch.
enum Cells {
    Values(Vector),
    /// What a value would round or reorder.
    Spelled(Vec<Option<String>>),
}

impl JsonLines {
    /// Reads the footer of a file on this machine. Folders above it that are named `FIELD=VALUE` add their fields.
    pub fn open(path: &Path) -> Result<Self> {
        let absent = || Error::NotFound { url: path.display().to_string() };
        let (location, name) = Location::of_path(path)?.split().ok_or_else(absent)?;
        let entry = location.head(&name)?.ok_or_else(absent)?;
        let file = ParquetFile::open(&location, &entry)?;
        let folder = location.to_string();
        let fields = Path::new(&folder).iter().rev().map_while(|name| name.to_str()?.split_once('='));
        let mut partition = Vec::new();
        for (name, value) in
            fields.unique_by(|(name, _)| *name).filter(|(name, _)| file.0.root.child(name).is_none())
        {
            if let Some(value) = partition_value(value) {
                push_label(&mut partition, name);
                push_string(&mut partition, &value);
                partition.push(b',');
            }
        }
        let (batches, converter) = (Box::new(std::iter::empty()), Converter::for_readings());
        Ok(Self {
            stored: StoredLines::of(&file, &location, &entry)?,
            file,
            next_group: 0,
            batches,
            converter,
            partition,
            lines: io::Cursor::default(),
            rows_read: 0,
        })
    }

    /// The share of the file's bytes that the rows so far stand for.
    pub fn bytes_read(&self) -> u64 {
        let rows = self.file.metadata().file_metadata().num_rows().unsigned_abs().max(self.rows_read).max(1);
        (u128::from(self.file.0.source.entry.size) * u128::from(self.rows_read) / u128::from(rows)) as u64
    }

    /// False at the end.
    fn fill(&mut self) -> Result<bool> {
        let Some(stored) = &mut self.stored else {
            return self.next_batch()?.map_or(Ok(false), |batch| self.spell(&batch).map(|()| true));
        };
        let Some((lines, count)) = stored.block()? else { return Ok(false) };
        (self.lines, self.rows_read) = (io::Cursor::new(lines), self.rows_read + count);
        Ok(true)
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.batches.next() {
                return batch.map(Some);
            } else if self.next_group == self.file.metadata().num_row_groups() {
                return Ok(None);
            }
            let leaves = Vec::from_iter(self.file.0.root.leaves.clone());
            self.batches = Box::new(self.file.read(&self.file.0.coded, self.next_group, &leaves)?);
            self.next_group += 1;
        }
    }

    fn spell(&mut self, batch: &RecordBatch) -> Result<()> {
        let opened = &self.file.0;
        let fields =
            self.converter.batch(batch, &opened.root).map_err(|cause| damaged(&opened.source, cause))?;
        let mut columns = Vec::new();
        for (((name, vector), array), node) in
            fields.into_iter().zip(batch.columns()).zip(&opened.root.children)
        {
            let mut label = Vec::new();
            push_label(&mut label, &name);
            columns.push((label, spelled(array, node).map_or(Cells::Values(vector), Cells::Spelled)));
        }
        let (count, partition) = (batch.num_rows(), &self.partition);
        let part = |first: usize| {
            let mut lines = Vec::new();
            (first..count.min(first + PART_ROWS))
                .for_each(|row| push_line(&mut lines, &columns, row, partition));
            lines
        };
        let parts: Vec<_> = (0..count).into_par_iter().step_by(PART_ROWS).map(part).collect();
        self.lines.set_position(0);
        self.lines.get_mut().clear();
        parts.iter().for_each(|part| self.lines.get_mut().extend_from_slice(part));
        self.rows_read += batch.num_rows() as u64;
        Ok(())
    }
}

/// Each column comes with its label.
fn push_line(lines: &mut Vec<u8>, columns: &[(Vec<u8>, Cells)], row: usize, partition: &[u8]) {
    lines.push(b'{');
    for (label, cells) in columns {
        match cells {
            Cells::Values(vector) => {
                let value = vector.value(row);
                if !value.is_valued() {
                    continue;
                }
                lines.extend_from_slice(label);
                value.write_json(lines);
            }
            Cells::Spelled(texts) => {
                let Some(text) = &texts[row] else { continue };
                lines.extend_from_slice(label);
                lines.extend_from_slice(text.as_bytes());
            }
        }
        lines.push(b',');
    }
    lines.extend_from_slice(partition);
    lines.pop_if(|last| *last == b',');
    lines.extend_from_slice(b"}\n");
}

fn push_label(json: &mut Vec<u8>, name: &str) {
    push_string(json, name);
    json.push(b':');
}

/// JSON columns are valid by now, as they have been made into values.
fn spelled(array: &ArrayRef, node: &Node) -> Option<Vec<Option<String>>> {
    fn each<T>(
        values: impl IntoIterator<Item = Option<T>>,
        text: impl Fn(T) -> String,
    ) -> Vec<Option<String>> {
        values.into_iter().map(|value| value.map(&text)).collect()
    }
    let on_one_line =
        |json: &str| if json.is_empty() { "\"\"".into() } else { json.replace(['\n', '\r'], " ") };
    Some(match *array.data_type() {
        DataType::UInt64 => each(array.as_primitive::<UInt64Type>(), |it| it.to_string()),
        DataType::Decimal128(_, scale) => {
            each(array.as_primitive::<Decimal128Type>(), |it| decimal_text(&it.to_string(), scale))
        }
        DataType::Decimal256(_, scale) => {
            each(array.as_primitive::<Decimal256Type>(), |it| decimal_text(&it.to_string(), scale))
        }
        DataType::Utf8 if node.meaning == Meaning::Json => each(array.as_string::<i32>(), on_one_line),
        _ => return None,
    })
}

impl Read for JsonLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.lines.position() == self.lines.get_ref().len() as u64 {
            if !self.fill().map_err(Error::without_url)? {
                break;
            }
        }
        self.lines.read(buffer)
    }
}
