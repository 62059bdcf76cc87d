//! Any rows as one Parquet file.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use bytes::{Buf, BufMut};
use foldhash::HashMap;
use itertools::Itertools;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;
use settee_storage::columns::Texts;
use settee_storage::push_string;

use super::{Cells, Encoder, MAX_ROWS, MAX_TEXT_BYTES, column, schema};
use crate::query::{Text, Value};

/// The column of rows that are not objects.
const WHOLE_ROW: Text = Text::inline("value");
const MAX_COLUMNS: usize = 10_000;
const GROUPS_AT_ONCE: usize = 2;

/// Writes rows as Parquet, with a column for each top-level field.
///
/// A column's type depends on all of its values, so the rows wait in a temporary file until [`Self::finish`]. Nested
/// values, and fields whose type varies, are JSON text with Parquet's `JSON` annotation.
pub struct ParquetWriter {
    spool: BufWriter<File>,
    /// How many rows and columns each row group in the spool has.
    groups: Vec<(usize, usize)>,
    columns: Vec<Column>,
    places: HashMap<Text, usize>,
    /// The rows and bytes that are not in the spool yet.
    rows: usize,
    bytes: usize,
}

struct Column {
    name: Text,
    kind: Kind,
    /// For each value its row, its kind and eight bytes. For a text those are its length, and it comes next.
    cells: Vec<u8>,
}

/// The narrowest type that holds some values exactly.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Null,
    Boolean,
    /// Whole numbers that a double holds too.
    SmallInteger,
    Integer,
    Double,
    Text,
    Json,
}

impl Kind {
    const ALL: [Self; 7] =
        [Self::Null, Self::Boolean, Self::SmallInteger, Self::Integer, Self::Double, Self::Text, Self::Json];

    fn with(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Null, kind) | (kind, Self::Null) => kind,
            (Self::SmallInteger, kind @ (Self::Integer | Self::Double))
            | (kind @ (Self::Integer | Self::Double), Self::SmallInteger) => kind,
            _ => Self::Json,
        }
    }

    fn parquet_type(self) -> (Physical, Option<LogicalType>) {
        match self {
            Self::Boolean => (Physical::BOOLEAN, None),
            Self::SmallInteger | Self::Integer => (Physical::INT64, None),
            Self::Double => (Physical::DOUBLE, None),
            Self::Null | Self::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Self::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        }
    }
}

impl Column {
    fn push(&mut self, row: usize, value: &Value) {
        let json;
        let (kind, bits, text) = match value {
            Value::Missing | Value::Null => return,
            Value::Bool(truth) => (Kind::Boolean, u64::from(*truth), &[][..]),
            _ if let Some(whole) =
                value.as_i64().filter(|it| it.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS) =>
            {
                (Kind::SmallInteger, whole.cast_unsigned(), &[][..])
            }
            Value::Int(whole) => (Kind::Integer, whole.cast_unsigned(), &[][..]),
            Value::Float(number) if number.is_finite() => (Kind::Double, number.to_bits(), &[][..]),
            Value::String(text) => (Kind::Text, text.len() as u64, text.as_bytes()),
            _ => {
                json = value.to_json();
                (Kind::Json, json.len() as u64, &json[..])
            }
        };
        self.kind = self.kind.with(kind);
        self.cells.put_u16_le(row as u16);
        self.cells.put_u8(kind as u8);
        self.cells.put_u64_le(bits);
        self.cells.put_slice(text);
    }

    /// A row group's cells, which have come back from the spool, in the kind that all of the column has.
    fn converted(&self, mut rest: &[u8], rows: usize) -> (Cells, Texts) {
        let (mut cells, mut texts, mut json) = (Cells::default(), Texts::default(), Vec::new());
        cells.start(rows);
        while rest.has_remaining() {
            let (row, kind, bits) =
                (rest.get_u16_le(), Kind::ALL[usize::from(rest.get_u8())], rest.get_u64_le());
            let text;
            (text, rest) =
                rest.split_at(if matches!(kind, Kind::Text | Kind::Json) { bits as usize } else { 0 });
            let cell = match (kind, self.kind) {
                (Kind::Text, Kind::Text) | (Kind::Json, _) => texts.add(text).into(),
                (_, Kind::Json) => {
                    json.clear();
                    match kind {
                        Kind::Boolean => Value::from(bits == 1).write_json(&mut json),
                        Kind::Double => Value::Float(f64::from_bits(bits)).write_json(&mut json),
                        Kind::Text => push_string(&mut json, &String::from_utf8_lossy(text)),
                        _ => Value::Int(bits.cast_signed()).write_json(&mut json),
                    }
                    texts.add(&json).into()
                }
                (Kind::SmallInteger, Kind::Double) => (bits.cast_signed() as f64).to_bits(),
                _ => bits,
            };
            cells.set(row.into(), cell);
        }
        (cells, texts)
    }
}

impl ParquetWriter {
    /// A writer with no rows.
    pub fn new() -> io::Result<Self> {
        let (groups, columns, places, rows, bytes) = Default::default();
        Ok(Self { spool: BufWriter::new(tempfile::tempfile()?), groups, columns, places, rows, bytes })
    }

    /// Adds a row. One that is not an object goes in a column named `value`.
    pub fn push(&mut self, row: &Value) -> io::Result<()> {
        match row.as_object() {
            Some(object) => object
                .iter()
                .enumerate()
                .try_for_each(|(place, (name, value))| self.set(name, place, value))?,
            None => self.set(&WHOLE_ROW, 0, row)?,
        }
        self.rows += 1;
        if self.rows == MAX_ROWS || self.bytes >= MAX_TEXT_BYTES { self.end_group() } else { Ok(()) }
    }

    /// The field is most likely in the column at `guess`.
    fn set(&mut self, name: &Text, guess: usize, value: &Value) -> io::Result<()> {
        let is_there = self.columns.get(guess).is_some_and(|column| column.name == *name);
        let place = if is_there { guess } else { self.place(name)? };
        let column = &mut self.columns[place];
        let before = column.cells.len();
        column.push(self.rows, value);
        self.bytes += column.cells.len() - before;
        Ok(())
    }

    /// Adds the column if it is new.
    fn place(&mut self, name: &Text) -> io::Result<usize> {
        if let Some(&place) = self.places.get(name) {
            return Ok(place);
        } else if self.columns.len() == MAX_COLUMNS {
            let reason = format!("the rows have over {MAX_COLUMNS} different fields");
            return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        }
        self.places.insert(name.clone(), self.columns.len());
        self.columns.push(Column { name: name.clone(), kind: Kind::Null, cells: Vec::new() });
        Ok(self.columns.len() - 1)
    }

    fn end_group(&mut self) -> io::Result<()> {
        for column in &mut self.columns {
            let cells = std::mem::take(&mut column.cells);
            self.spool.write_all(&cells.len().to_le_bytes())?;
            self.spool.write_all(&cells)?;
        }
        self.groups.push((self.rows, self.columns.len()));
        (self.rows, self.bytes) = (0, 0);
        Ok(())
    }

    /// Writes the file. The fields that `first` names are its first columns, if a row has them or there is no row.
    pub fn finish(mut self, first: &[Text], out: impl Write + Send) -> io::Result<()> {
        if self.rows > 0 {
            self.end_group()?;
        }
        let has_rows = !self.groups.is_empty();
        let first = Vec::from_iter(first.iter().filter(|&name| !has_rows || self.places.contains_key(name)));
        let mut order = first.into_iter().map(|name| self.place(name)).collect::<io::Result<Vec<_>>>()?;
        if self.columns.is_empty() {
            // Parquet has no files without columns.
            self.place(&WHOLE_ROW)?;
        }
        order = order.into_iter().chain(0..self.columns.len()).unique().collect();
        let types = order
            .iter()
            .map(|&place| &self.columns[place])
            .map(|it| column(&it.name, it.kind.parquet_type()));
        let mut file = SerializedFileWriter::new(out, schema(types)?, Arc::default())?;
        let descriptions = file.schema_descr().columns().to_vec();
        let mut spool = BufReader::new(self.spool.into_inner()?);
        spool.rewind()?;
        // One column of long texts would keep the other cores waiting, so a few groups are encoded together.
        for groups in self.groups.chunks(GROUPS_AT_ONCE) {
            let spooled =
                groups.iter().map(|&(_, width)| (0..width).map(|_| read_cells(&mut spool)).collect());
            let spooled = spooled.collect::<io::Result<Vec<Vec<_>>>>()?;
            let encode_group = |(&(rows, _), spooled): (_, Vec<Vec<u8>>)| {
                let encode = |(&place, description): (&usize, _)| {
                    let spooled = spooled.get(place).map_or(&[][..], Vec::as_slice);
                    let (cells, texts) = self.columns[place].converted(spooled, rows);
                    Encoder::new()?.chunk(Arc::clone(description), &cells, rows, &texts)
                };
                order.par_iter().zip(&descriptions).map(encode).collect::<Result<Vec<_>, _>>()
            };
            for chunks in groups.par_iter().zip(spooled).map(encode_group).collect::<Result<Vec<_>, _>>()? {
                let mut group = file.next_row_group()?;
                chunks.into_iter().try_for_each(|(bytes, chunk)| group.append_column(&bytes, chunk))?;
                group.close()?;
            }
        }
        file.into_inner()?.flush()
    }
}

/// One column of one row group.
fn read_cells(spool: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; size_of::<usize>()];
    spool.read_exact(&mut len)?;
    let mut cells = vec![0; usize::from_le_bytes(len)];
    spool.read_exact(&mut cells).map(|()| cells)
}

#[cfg(test)]
mod tests {
    use parquet::file::reader::{FileReader, SerializedFileReader};

    use super::*;

    fn written(first: &[&str], rows: &[&str]) -> Vec<String> {
        let (mut writer, mut out) = (ParquetWriter::new().unwrap(), Vec::new());
        rows.iter().for_each(|row| writer.push(&Value::from_json(row).unwrap()).unwrap());
        writer.finish(&Vec::from_iter(first.iter().map(|&name| name.into())), &mut out).unwrap();
        let file = SerializedFileReader::new(bytes::Bytes::from(out)).unwrap();
        file.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()).collect()
    }

    #[test]
    fn a_column_has_the_narrowest_type_that_loses_nothing() {
        let rows = [
            r#"{"n":1,"x":1,"big":9007199254740993,"mixed":true,"s":"a\u00e9"}"#,
            r#"{"n":null,"x":2.5,"big":0.5,"mixed":"1","late":[1, {}],"b":false}"#,
        ];
        assert_eq!(
            written(&["n", "x", "never"], &rows),
            [
                r#"{n: 1, x: 1.0, big: "9007199254740993", mixed: "true", s: "aé", b: null, late: null}"#,
                r#"{n: null, x: 2.5, big: "0.5", mixed: ""1"", s: null, b: false, late: "[1,{}]"}"#,
            ]
        );
    }

    #[test]
    fn a_later_row_group_may_widen_a_column_or_add_one() {
        let mut rows = vec![r#"{"a":1,"b":2}"#; MAX_ROWS];
        rows.push(r#"{"a":0.5,"b":"x","c":true}"#);
        assert_eq!(
            written(&[], &rows)[MAX_ROWS - 1..],
            [r#"{a: 1.0, b: "2", c: null}"#, r#"{a: 0.5, b: ""x"", c: true}"#]
        );
    }

    #[test]
    fn rows_need_not_be_objects_or_exist() {
        assert_eq!(written(&[], &["1", " 2 "]), ["{value: 1}", "{value: 2}"]);
        assert_eq!(written(&[], &["{}"]), ["{value: null}"]);
        assert!(written(&[], &[]).is_empty());
    }
}
