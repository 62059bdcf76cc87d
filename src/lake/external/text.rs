//! A JSON or CSV file as pieces. One thread at a time cuts it into blocks of rows, and any thread parses those.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::SomePieces;
use super::options::{Format, ReadOptions};
use super::parquet::Chunks;
use super::threads::lazily;
use crate::formats::{DocumentReader, PlainTable, TableOptions};
use crate::lake::Error;
use crate::lake::read::Source;
use crate::query::external::{Chunk, Counted, Field, FieldType, Piece, Vector, Wanted};
use crate::query::{self, Object, Value};

const BLOCK_BYTES: usize = 1 << 20;
const BLOCK_ROWS: usize = 16 << 10;
/// A file that is more than this part of all is shared among the threads. Smaller ones go to one thread each.
const SHARE_OF_LARGE_FILE: u64 = 16;

pub struct File {
    pub source: Source,
    pub given: Object,
    pub format: Format,
    pub options: ReadOptions,
}

/// `total` is the size of all the files that are read.
pub fn pieces(file: File, wanted: &Wanted, total: u64) -> SomePieces {
    let size = file.source.entry.size;
    let is_large = size > BLOCK_BYTES as u64 && size > total / SHARE_OF_LARGE_FILE;
    let wanted = wanted.clone();
    let blocks = lazily(move || Blocks::open(file, wanted));
    if is_large {
        let piece = |block: Block| -> Piece { Box::new(std::iter::once_with(move || block.parse())) };
        Box::new(blocks.map(move |block| block.map(piece)))
    } else {
        let piece: Piece = Box::new(blocks.map(|block| block?.parse()));
        Box::new([Ok(piece)].into_iter())
    }
}

struct Blocks {
    /// None once it has ended or failed.
    reader: Option<DocumentReader>,
    parser: Arc<Parser>,
}

struct Block {
    text: Vec<u8>,
    /// Each row's line, and where it is in `text`.
    rows: Vec<(u64, Range<usize>)>,
    parser: Arc<Parser>,
}

struct Parser {
    chunks: Chunks,
    wanted: Wanted,
    table: Option<Table>,
}

struct Table {
    plain: PlainTable,
    /// The columns that are used, each with what is declared of it.
    columns: Vec<(usize, Option<Field>)>,
    nulls: Vec<String>,
}

/// The reader passes on the errors of the file's location.
fn unreadable(url: &str, error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::content(url, error))
}

impl Blocks {
    fn open(File { source, given, format, options }: File, wanted: Wanted) -> query::Result<Self> {
        let chunks = Chunks { name: source.url().into(), given, tally: source.reading.tally.clone() };
        chunks.tally.add(Counted::FilesRead, 1);
        let (bytes, url) = (Box::new(source.reader()), &chunks.name);
        let (reader, plain) = if format.is_table() {
            let delimiter = options.table.delimiter.or((format == Format::Tsv).then_some(b'\t'));
            DocumentReader::open_table(bytes, &TableOptions { delimiter, ..options.table.clone() })
        } else {
            DocumentReader::open_json(bytes, format == Format::Json).map(|reader| (reader, None))
        }
        .map_err(|error| unreadable(url, error))?;
        let table = plain.map(|plain| Table::new(plain, options, &wanted));
        let table = table.transpose().map_err(|reason| Error::content(url, reason))?;
        let reader = (table.is_some() || !format.is_table()).then_some(reader);
        Ok(Self { reader, parser: Arc::new(Parser { chunks, wanted, table }) })
    }

    fn read(&mut self, mut reader: DocumentReader) -> query::Result<Block> {
        let mut block = Block { text: Vec::new(), rows: Vec::new(), parser: self.parser.clone() };
        while block.text.len() < BLOCK_BYTES && block.rows.len() < BLOCK_ROWS {
            let record = reader.next().map_err(|error| unreadable(&self.parser.chunks.name, error))?;
            let Some(record) = record else { return Ok(block) };
            let start = block.text.len();
            block.text.extend_from_slice(record.json.map_err(|bad| self.parser.bad_row(record.line, bad))?);
            block.rows.push((record.line, start..block.text.len()));
        }
        self.reader = Some(reader);
        Ok(block)
    }
}

impl Iterator for Blocks {
    type Item = query::Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        self.reader.take().map(|reader| self.read(reader))
    }
}

impl Block {
    fn parse(&self) -> query::Result<Chunk> {
        let rows = self.rows.iter().map(|(line, range)| (*line, &self.text[range.clone()]));
        match &self.parser.table {
            Some(table) => self.parser.table_rows(table, rows),
            None => self.parser.json_rows(rows),
        }
    }
}

impl Parser {
    fn bad_row(&self, line: u64, cause: impl Display) -> query::Error {
        Error::content(&self.chunks.name, format!("line {line}: {cause}")).into()
    }

    fn json_rows<'a>(&self, rows: impl Iterator<Item = (u64, &'a [u8])>) -> query::Result<Chunk> {
        let Chunks { name, given, tally } = &self.chunks;
        let parse = |(line, json): (u64, &[u8])| {
            let mut row = self.wanted.parse(json).map_err(|error| {
                self.bad_row(line, error.message().replace(" at line 1 column ", " at column "))
            })?;
            if let Value::Object(row) = &mut row {
                given.iter().for_each(|(name, value)| _ = row.set(name.clone(), value.clone()));
            } else if !given.is_empty() && !json.starts_with(b"{") {
                return Err(
                    self.bad_row(line, "the row is not an object, so it cannot take the fields of PATH")
                );
            }
            Ok(row)
        };
        let rows = rows.map(parse).collect::<query::Result<Vec<_>>>()?;
        tally.add(Counted::RowsRead, rows.len());
        Ok(Chunk { count: rows.len(), rows: Vector::values(rows), file: name.clone() })
    }

    fn table_rows<'a>(
        &self,
        table: &Table,
        rows: impl Iterator<Item = (u64, &'a [u8])>,
    ) -> query::Result<Chunk> {
        let (mut columns, mut count) = (vec![Vec::new(); table.columns.len()], 0);
        let (mut splitter, mut json) = (table.plain.splitter(), Vec::new());
        for (line, row) in rows {
            let Some(cells) = splitter.split(row).map_err(|bad| self.bad_row(line, bad))? else { continue };
            for ((at, field), values) in table.columns.iter().zip(&mut columns) {
                let value = table.value(*at, field.as_ref(), &cells.get(*at), &mut json);
                let name = table.plain.name(*at);
                values.push(value.map_err(|cause| self.bad_row(line, format!("in {name:?}, {cause}")))?);
            }
            count += 1;
        }
        let names = table.columns.iter().map(|(at, _)| table.plain.name(*at).into());
        Ok(self.chunks.of((count, names.zip(columns.into_iter().map(Vector::values)).collect())))
    }
}

impl Table {
    fn new(plain: PlainTable, options: ReadOptions, wanted: &Wanted) -> Result<Self, String> {
        let names = Vec::from_iter((0..plain.width()).map(|at| plain.name(at)));
        if let Some(field) = options.fields.iter().find(|field| !names.contains(&&*field.name)) {
            return Err(format!("the field {:?} is declared, but the header has {names:?}", field.name));
        }
        let declared = |at: usize| options.fields.iter().find(|field| field.name == names[at]).cloned();
        let columns = (0..names.len()).filter(|&at| wanted.uses(&[names[at]])).map(|at| (at, declared(at)));
        Ok(Self { columns: columns.collect(), plain, nulls: options.nulls })
    }

    fn value(
        &self,
        at: usize,
        field: Option<&Field>,
        cell: &str,
        json: &mut Vec<u8>,
    ) -> Result<Value, String> {
        if cell.is_empty() || self.nulls.iter().any(|null| null == cell) {
            return match field {
                Some(Field { required: true, .. }) => {
                    Err("there is no value, but the field is NOT UNKNOWN".into())
                }
                _ if self.plain.is_unnamed(at) => Ok(Value::Missing),
                _ => Ok(Value::Null),
            };
        }
        let Some(&Field { kind, .. }) = field else {
            return Ok(match self.plain.literal(at, cell, json).map_err(|bad| bad.to_string())? {
                Some(literal) => Value::from_json(literal).map_err(|error| error.message().to_owned())?,
                None => cell.into(),
            });
        };
        let spelled = match kind {
            FieldType::Int | FieldType::Double => {
                self.plain.number(at, cell, json).map_err(|bad| bad.to_string())?
            }
            FieldType::Boolean | FieldType::String => Some(cell),
        };
        let unfit = || {
            format!(r#"{:?} is no {kind}; "null" after WITH lists what stands for no value"#, excerpt(cell))
        };
        spelled.and_then(|spelled| kind.parse(spelled)).ok_or_else(unfit)
    }
}

fn excerpt(cell: &str) -> &str {
    &cell[..cell.floor_char_boundary(60)]
}
