//! Any JSON rows as one Parquet file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use foldhash::HashMap;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{Type, TypePtr};
use settee_storage::is_json;
use settee_storage::subdoc::members;

/// The column of rows that are not objects.
const WHOLE_ROW: &str = "value";
const MAX_COLUMNS: usize = 10_000;
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 64 << 20;
pub(super) const ZSTD_LEVEL: i32 = 3;

/// Writes JSON rows as Parquet, with a column for each top-level field.
///
/// A column's type depends on all of its values, so the rows wait in a temporary file until [`Self::finish`]. Nested
/// values, and fields whose type varies, are JSON text with Parquet's `JSON` annotation.
pub struct ParquetWriter {
    spool: BufWriter<File>,
    columns: Vec<(String, Kind)>,
    places: HashMap<String, usize>,
    rows: u64,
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
    fn of(value: &str) -> Self {
        match value.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'"') if unquoted(value).is_some() => Self::Text,
            Some(b'"' | b'[' | b'{') => Self::Json,
            _ => match value.parse::<i64>() {
                Ok(integer) if integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => Self::SmallInteger,
                Ok(_) => Self::Integer,
                Err(_) if value.contains(['.', 'e', 'E']) && value.parse().is_ok_and(f64::is_finite) => {
                    Self::Double
                }
                Err(_) => Self::Json,
            },
        }
    }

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

impl ParquetWriter {
    /// A writer with no rows.
    pub fn new() -> io::Result<Self> {
        let spool = BufWriter::new(tempfile::tempfile()?);
        Ok(Self { spool, columns: Vec::new(), places: HashMap::default(), rows: 0 })
    }

    /// Adds a row. One that is not an object goes in a column named `value`.
    pub fn push(&mut self, json: &[u8]) -> io::Result<()> {
        let row = str::from_utf8(json).ok().filter(|_| is_json(json));
        let row = row.ok_or_else(|| invalid(format!("row {} is not JSON", self.rows + 1)))?;
        for (name, value) in fields(row) {
            let place = match self.places.get(&*name) {
                Some(&place) => place,
                None if self.columns.len() == MAX_COLUMNS => {
                    return Err(invalid(format!("the rows have over {MAX_COLUMNS} different fields")));
                }
                None => {
                    self.columns.push((name.to_string(), Kind::Null));
                    *self.places.entry(name.into_owned()).or_insert(self.columns.len() - 1)
                }
            };
            let kind = &mut self.columns[place].1;
            *kind = kind.with(Kind::of(value));
        }
        self.rows += 1;
        self.spool.write_all(&json.len().to_le_bytes())?;
        self.spool.write_all(json)
    }

    /// Gives a file that has no rows these columns.
    pub fn name_columns_if_empty(&mut self, names: &[&str]) {
        if self.rows == 0 {
            self.columns = names.iter().map(|&name| (name.into(), Kind::Null)).collect();
        }
    }

    /// Writes the file, and returns the number of its rows.
    pub fn finish(mut self, out: impl Write + Send) -> io::Result<u64> {
        if self.columns.is_empty() {
            // Parquet has no files without columns.
            self.columns.push((WHOLE_ROW.into(), Kind::Null));
        }
        let mut spool = BufReader::new(self.spool.into_inner()?);
        spool.rewind()?;
        let columns = self.columns.iter().map(|(name, kind)| column(name, kind.parquet_type()));
        let properties = WriterProperties::builder().set_compression(zstd()?).build();
        let mut file = SerializedFileWriter::new(out, schema(columns)?, properties.into())?;
        let (mut left, mut text, mut ends) = (self.rows, Vec::new(), Vec::new());
        while left > 0 {
            text.clear();
            ends.clear();
            while left > 0 && ends.len() < GROUP_ROWS && text.len() < GROUP_BYTES {
                let mut len = [0; size_of::<usize>()];
                spool.read_exact(&mut len)?;
                spool.by_ref().take(usize::from_le_bytes(len) as u64).read_to_end(&mut text)?;
                ends.push(text.len());
                left -= 1;
            }
            let text = str::from_utf8(&text).map_err(io::Error::other)?;
            let mut cells = vec![Vec::<(usize, &str)>::new(); self.columns.len()];
            let mut start = 0;
            for (row, &end) in ends.iter().enumerate() {
                for (name, value) in fields(&text[start..end]) {
                    let cells = &mut cells[self.places[&*name]];
                    // Of two fields with one name, the later counts.
                    cells.pop_if(|(other, _)| *other == row);
                    cells.extend((value != "null").then_some((row, value)));
                }
                start = end;
            }
            let mut group = file.next_row_group()?;
            for (cells, (_, kind)) in cells.iter().zip(&self.columns) {
                let Some(writer) = group.next_column()? else { break };
                write_column(writer, *kind, cells, ends.len())?;
            }
            group.close()?;
        }
        file.into_inner()?.flush()?;
        Ok(self.rows)
    }
}

fn write_column(
    mut writer: SerializedColumnWriter<'_>,
    kind: Kind,
    cells: &[(usize, &str)],
    rows: usize,
) -> ParquetResult<()> {
    fn write<T: DataType>(
        writer: &mut SerializedColumnWriter<'_>,
        levels: &[i16],
        values: impl Iterator<Item = T::T>,
    ) -> ParquetResult<usize> {
        writer.typed::<T>().write_batch(&Vec::from_iter(values), Some(levels), None)
    }
    let mut levels = vec![0; rows];
    cells.iter().for_each(|&(row, _)| levels[row] = 1);
    let (to, values) = (&mut writer, cells.iter().map(|&(_, value)| value));
    // The kind was worked out from these same values, so each of them parses.
    match kind {
        Kind::Boolean => write::<BoolType>(to, &levels, values.map(|value| value == "true")),
        Kind::SmallInteger | Kind::Integer => {
            write::<Int64Type>(to, &levels, values.flat_map(|value| value.parse::<i64>()))
        }
        Kind::Double => write::<DoubleType>(to, &levels, values.flat_map(|value| value.parse::<f64>())),
        Kind::Null | Kind::Text => {
            write::<ByteArrayType>(to, &levels, values.flat_map(unquoted).map(|text| ByteArray::from(&*text)))
        }
        Kind::Json => write::<ByteArrayType>(to, &levels, values.map(ByteArray::from)),
    }?;
    writer.close()
}

/// The names and the values' texts of a row that is valid JSON.
fn fields(row: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let whole = Some(row.trim_ascii()).filter(|row| !row.starts_with('{'));
    let named = members(row.as_bytes()).map(move |(name, value)| {
        (unescaped(name).unwrap_or_else(|| String::from_utf8_lossy(name)), &row[value])
    });
    whole.map(|row| (WHOLE_ROW.into(), row)).into_iter().chain(named)
}

fn unquoted(string: &str) -> Option<Cow<'_, str>> {
    unescaped(string.strip_prefix('"')?.strip_suffix('"')?.as_bytes())
}

/// What stands between a JSON string's quotes, as text. `None` if it has half of a surrogate pair.
pub(super) fn unescaped(spelled: &[u8]) -> Option<Cow<'_, str>> {
    match memchr::memchr(b'\\', spelled) {
        None => str::from_utf8(spelled).ok().map(Cow::Borrowed),
        Some(_) => serde_json::from_slice(&[b"\"", spelled, b"\""].concat()).ok().map(Cow::Owned),
    }
}

/// A column that may hold nulls.
pub(super) fn column(
    name: &str,
    (physical, logical): (Physical, Option<LogicalType>),
) -> ParquetResult<Type> {
    Type::primitive_type_builder(name, physical)
        .with_repetition(Repetition::OPTIONAL)
        .with_logical_type(logical)
        .build()
}

pub(super) fn schema(columns: impl Iterator<Item = ParquetResult<Type>>) -> ParquetResult<TypePtr> {
    let columns = columns.map(|column| column.map(Arc::new)).collect::<ParquetResult<_>>()?;
    Type::group_type_builder("schema").with_fields(columns).build().map(Arc::new)
}

pub(super) fn zstd() -> ParquetResult<Compression> {
    ZstdLevel::try_new(ZSTD_LEVEL).map(Compression::ZSTD)
}

fn invalid(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

#[cfg(test)]
mod tests {
    use parquet::file::reader::{FileReader, SerializedFileReader};

    use super::*;

    fn written(rows: &[&str]) -> Vec<String> {
        let (mut writer, mut out) = (ParquetWriter::new().unwrap(), Vec::new());
        rows.iter().for_each(|row| writer.push(row.as_bytes()).unwrap());
        assert_eq!(writer.finish(&mut out).unwrap(), rows.len() as u64);
        let file = SerializedFileReader::new(bytes::Bytes::from(out)).unwrap();
        file.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()).collect()
    }

    #[test]
    fn a_column_has_the_narrowest_type_that_loses_nothing() {
        let rows = [
            r#"{"n":1,"x":1,"big":9007199254740993,"mixed":1,"s":"a\u00e9"}"#,
            r#"{"n":null,"x":2.5,"big":0.5,"mixed":"1","late":[1, {}],"b":true,"b":false}"#,
        ];
        assert_eq!(
            written(&rows),
            [
                r#"{n: 1, x: 1.0, big: "9007199254740993", mixed: "1", s: "aé", late: null, b: null}"#,
                r#"{n: null, x: 2.5, big: "0.5", mixed: ""1"", s: null, late: "[1, {}]", b: false}"#,
            ]
        );
    }

    #[test]
    fn rows_need_not_be_objects_or_exist() {
        assert_eq!(written(&["1", " 2 "]), ["{value: 1}", "{value: 2}"]);
        assert_eq!(written(&["{}"]), ["{value: null}"]);
        assert!(written(&[]).is_empty());
        assert!(ParquetWriter::new().unwrap().push(b"{").is_err());
    }
}
