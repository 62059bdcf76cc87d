//! The file that `COPY … TO` writes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use flate2::write::GzEncoder;

use super::bad_argument;
use super::options::{Compression, Format, WriteOptions};
use crate::formats::table::{Cell, Columns, Row, csv_line};
use crate::formats::{DocumentWriter, JsonLayout};
use crate::lake::write::ZSTD_LEVEL;
use crate::lake::{Error, Location, ParquetWriter, Upload};
use crate::query::external::Export;
use crate::query::{self, Object, Sink, Text, Value};

const BUFFER_BYTES: usize = 256 << 10;

/// `to` is the location as it was typed.
pub fn start(to: &str, location: &Location, options: &Object) -> query::Result<Box<dyn Export>> {
    let file = location.split().filter(|_| !to.ends_with('/'));
    let (folder, name) =
        file.ok_or_else(|| bad_argument(format!("COPY writes one file, and {location} is a folder")))?;
    let (options, url) = (WriteOptions::of(options, &name)?, location.to_string());
    let writer = Writer::new(folder.upload(&name)?, options).map_err(|error| Error::from_io(&url, error))?;
    Ok(Box::new(Copy { writer, url, names: Vec::new(), json: Vec::new(), rows: 0 }))
}

struct Copy {
    writer: Writer,
    url: String,
    /// The fields that the statement names, which come first.
    names: Vec<Text>,
    json: Vec<u8>,
    rows: u64,
}

impl Sink for Copy {
    fn columns(&mut self, columns: query::Columns) -> query::Result<()> {
        self.names = columns.names;
        Ok(())
    }

    fn row(&mut self, row: Value) -> query::Result<()> {
        self.rows += 1;
        let pushed = self.writer.push(&row, &self.names, &mut self.json);
        Ok(pushed.map_err(|error| Error::from_io(&self.url, error))?)
    }
}

impl Export for Copy {
    fn finish(self: Box<Self>) -> query::Result<Value> {
        let bytes =
            self.writer.finish(&self.names).map_err(|error| Error::from_io(&self.url, error))?.finish()?;
        Ok(Value::object([("file", self.url.into()), ("rows", self.rows.into()), ("bytes", bytes.into())]))
    }
}

enum Writer {
    Json(DocumentWriter<BufWriter<Packed>>),
    /// The header needs the fields of all rows, so those wait in a temporary file.
    Table {
        spool: BufWriter<File>,
        columns: Box<Columns>,
        out: BufWriter<Packed>,
        options: WriteOptions,
    },
    Parquet(ParquetWriter, Box<Upload>),
}

impl Writer {
    fn new(upload: Upload, options: WriteOptions) -> io::Result<Self> {
        if options.format == Format::Parquet {
            return Ok(Self::Parquet(ParquetWriter::new()?, upload.into()));
        }
        let out = BufWriter::with_capacity(BUFFER_BYTES, Packed::new(upload.into(), options.compression)?);
        Ok(match options.format {
            Format::Json => Self::Json(DocumentWriter::new(out, JsonLayout::List)),
            Format::JsonLines => Self::Json(DocumentWriter::new(out, JsonLayout::Lines)),
            _ => {
                let spool = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?);
                Self::Table { spool, columns: Columns::new(None).into(), out, options }
            }
        })
    }

    /// `json` is room to spell the row in.
    fn push(&mut self, row: &Value, names: &[Text], json: &mut Vec<u8>) -> io::Result<()> {
        if !matches!(self, Self::Parquet(..)) {
            json.clear();
            row.write_json_with(names, json);
        }
        match self {
            Self::Json(writer) => writer.write(json),
            Self::Parquet(writer, _) => writer.push(row),
            Self::Table { spool, columns, .. } => {
                columns.notice(Row { json, device: None }).map_err(io::Error::other)?;
                spool.write_all(json).and_then(|()| spool.write_all(b"\n"))
            }
        }
    }

    fn finish(self, names: &[Text]) -> io::Result<Upload> {
        let out = match self {
            Self::Json(writer) => writer.finish()?,
            Self::Parquet(writer, mut upload) => return writer.finish(names, &mut upload).map(|()| *upload),
            Self::Table { spool, mut columns, mut out, options } => {
                let names = &Vec::from_iter(names.iter().map(Text::as_str));
                columns.settle(names);
                write_table(spool.into_inner()?, &mut columns, names, &options, &mut out).map(|()| out)?
            }
        };
        out.into_inner()?.finish().map(|upload| *upload)
    }
}

fn write_table(
    mut spool: File,
    columns: &mut Columns,
    names: &[&str],
    &WriteOptions { has_header, delimiter, .. }: &WriteOptions,
    out: &mut impl Write,
) -> io::Result<()> {
    let (mut line, mut json) = (Vec::new(), Vec::new());
    let found = Vec::from_iter(columns.all().iter().map(|column| &*column.heading));
    let headings = if columns.row_count() == 0 { names } else { &found };
    if has_header && !(headings.is_empty() && columns.row_count() == 0) {
        out.write_all(csv_line(&mut line, headings.iter().map(|it| Cell::text(it)), delimiter, None))?;
    }
    spool.rewind()?;
    let mut spool = BufReader::with_capacity(BUFFER_BYTES, spool);
    while spool.read_until(b'\n', &mut json)? > 0 {
        let cells = columns.arrange(Row { json: &json, device: None }).map_err(io::Error::other)?;
        out.write_all(csv_line(&mut line, cells, delimiter, None))?;
        json.clear();
    }
    Ok(())
}

enum Packed {
    Plain(Box<Upload>),
    Gzip(Box<GzEncoder<Box<Upload>>>),
    Zstd(zstd::Encoder<'static, Box<Upload>>),
}

impl Packed {
    fn new(upload: Box<Upload>, compression: Compression) -> io::Result<Self> {
        Ok(match compression {
            Compression::None => Self::Plain(upload),
            Compression::Gzip => Self::Gzip(GzEncoder::new(upload, flate2::Compression::default()).into()),
            Compression::Zstd => Self::Zstd(zstd::Encoder::new(upload, ZSTD_LEVEL)?),
        })
    }

    fn finish(self) -> io::Result<Box<Upload>> {
        match self {
            Self::Plain(upload) => Ok(upload),
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}

impl Write for Packed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(upload) => upload.write(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
            Self::Zstd(encoder) => encoder.write(bytes),
        }
    }

    /// Nothing is seen before the file is finished.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
