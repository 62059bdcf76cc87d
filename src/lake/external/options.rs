//! The object after `WITH`.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::bad_argument;
use super::pattern::Segment;
use crate::formats::{DecimalMark, TableOptions};
use crate::query;
use crate::query::external::{External, Field};

/// An option whose name has one of these in it would put keys in the store, or send the owner's elsewhere.
const WORDS_OF_ACCESS: [&str; 7] = ["key", "secret", "token", "password", "credential", "endpoint", "region"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Parquet,
    /// An array, or lines.
    Json,
    JsonLines,
    Csv,
    Tsv,
    Iceberg,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Format {
    fn named(name: &str) -> Option<Self> {
        Some(match &*name.to_ascii_lowercase() {
            "parquet" => Self::Parquet,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "iceberg" => Self::Iceberg,
            _ => return None,
        })
    }

    fn chosen(name: Option<String>) -> query::Result<Option<Self>> {
        let unknown = || unusable("the format is one of parquet, jsonl, json, csv, tsv and iceberg");
        name.map(|name| Self::named(&name).ok_or_else(unknown)).transpose()
    }

    /// What the end of a file's name says.
    pub fn of_file(path: &str) -> (Option<Self>, Compression) {
        let path = path.to_ascii_lowercase();
        let (path, compression) = match path.rsplit_once('.') {
            Some((rest, "gz" | "gzip")) => (rest, Compression::Gzip),
            Some((rest, "zst" | "zstd")) => (rest, Compression::Zstd),
            _ => (&*path, Compression::None),
        };
        let format = path.rsplit_once('.').and_then(|(_, extension)| Self::named(extension));
        (format.filter(|&format| format != Self::Iceberg), compression)
    }

    pub fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }
}

/// How a collection's files are read.
#[derive(Clone)]
pub struct ReadOptions {
    pub format: Option<Format>,
    include: Vec<Segment>,
    exclude: Vec<Segment>,
    pub table: TableOptions,
    /// Besides an empty cell.
    pub nulls: Vec<String>,
    pub fields: Vec<Field>,
    pub snapshot: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct GivenToRead {
    format: Option<String>,
    include: Texts,
    exclude: Texts,
    header: Option<bool>,
    delimiter: Option<char>,
    decimal: Option<char>,
    null: Texts,
    snapshot_id: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(untagged, expecting = "include, exclude and null each take a string, or an array of strings")]
enum Texts {
    #[default]
    None,
    One(String),
    Many(Vec<String>),
}

impl Texts {
    fn all(self) -> Vec<String> {
        match self {
            Self::None => Vec::new(),
            Self::One(text) => vec![text],
            Self::Many(texts) => texts,
        }
    }

    fn globs(self) -> Vec<Segment> {
        self.all().iter().map(|text| Segment::glob(text)).collect()
    }
}

impl ReadOptions {
    pub fn of(collection: &External) -> query::Result<Self> {
        let given: GivenToRead = parse(collection.options.clone())?;
        let (format, fields) = (Format::chosen(given.format)?, collection.fields.clone());
        let decimal = given.decimal.map(|mark| match mark {
            '.' => Ok(DecimalMark::Point),
            ',' => Ok(DecimalMark::Comma),
            _ => Err(unusable(r#"decimal is "." or ",""#)),
        });
        let names = Vec::from_iter(fields.iter().map(|field| field.name.clone()));
        let options = Self {
            format,
            include: given.include.globs(),
            exclude: given.exclude.globs(),
            table: TableOptions {
                delimiter: delimiter(given.delimiter)?,
                decimal: decimal.transpose()?,
                names: (given.header == Some(false)).then_some(names),
            },
            nulls: given.null.all(),
            fields,
            snapshot: given.snapshot_id,
        };
        let is_iceberg = format == Some(Format::Iceberg);
        if options.table.names.as_ref().is_some_and(Vec::is_empty) {
            Err(unusable("with no header, declare the fields, as in readings(serial STRING, value DOUBLE)"))
        } else if format.is_some_and(|format| !format.is_table()) && options.is_for_tables() {
            Err(unusable("declared fields, header, delimiter, decimal and null are for CSV and TSV"))
        } else if is_iceberg && options.include.len() + options.exclude.len() > 0 {
            Err(unusable("an Iceberg table lists its own files, and takes no include or exclude"))
        } else if !is_iceberg && options.snapshot.is_some() {
            Err(unusable("snapshot-id is for the format iceberg"))
        } else {
            Ok(options)
        }
    }

    pub fn is_for_tables(&self) -> bool {
        self.table != TableOptions::default() || !self.fields.is_empty() || !self.nulls.is_empty()
    }

    /// Whether a file, by its path within the location, is part of the collection.
    pub fn includes(&self, path: &str) -> bool {
        let fits = |globs: &[Segment]| globs.iter().any(|glob| glob.captures(path).is_some());
        (self.include.is_empty() || fits(&self.include)) && !fits(&self.exclude)
    }
}

/// How `COPY` writes its file.
pub struct WriteOptions {
    pub format: Format,
    pub compression: Compression,
    pub has_header: bool,
    pub delimiter: u8,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GivenToWrite {
    format: Option<String>,
    compression: Option<Compression>,
    header: Option<bool>,
    delimiter: Option<char>,
}

impl WriteOptions {
    pub fn of(options: &query::Object, name: &str) -> query::Result<Self> {
        let json = query::Value::from(options.clone()).to_json();
        let given: GivenToWrite = parse(serde_json::from_slice(&json).map_err(unusable)?)?;
        let (named, compression) = Format::of_file(name);
        let format = Format::chosen(given.format)?.or(named).ok_or_else(|| {
            bad_argument(format!(
                r#"the name {name:?} does not tell the format; end it in .parquet, .csv or .jsonl, or add WITH {{"format": "csv"}}"#
            ))
        })?;
        let compression = given.compression.unwrap_or(compression);
        if format == Format::Iceberg {
            Err(unusable("Iceberg tables can only be read"))
        } else if format == Format::Parquet
            && (given.compression.is_some() || compression != Compression::None)
        {
            Err(bad_argument(
                "Parquet is always compressed within, with zstd; gzip and zstd are for the other formats",
            ))
        } else if !format.is_table() && (given.header.is_some() || given.delimiter.is_some()) {
            Err(unusable("header and delimiter are for CSV and TSV"))
        } else {
            let delimiter =
                delimiter(given.delimiter)?.unwrap_or(if format == Format::Tsv { b'\t' } else { b',' });
            Ok(Self { format, compression, has_header: given.header.unwrap_or(true), delimiter })
        }
    }
}

fn parse<T: DeserializeOwned>(options: serde_json::Map<String, serde_json::Value>) -> query::Result<T> {
    let is_of_access = |name: &String| WORDS_OF_ACCESS.iter().any(|word| name.to_lowercase().contains(word));
    if options.keys().any(is_of_access) {
        return Err(unusable(
            "keys, endpoints and regions are never part of a statement; set AWS_ACCESS_KEY_ID, \
             AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL and AWS_REGION",
        ));
    }
    serde_json::from_value(options.into()).map_err(unusable)
}

fn delimiter(given: Option<char>) -> query::Result<Option<u8>> {
    let byte = |sign: char| match sign {
        '"' | '\'' | '.' | '-' | '+' => None,
        _ => (sign.is_ascii_punctuation() || matches!(sign, '\t' | ' ')).then_some(sign as u8),
    };
    let unfit = || {
        unusable("the delimiter is a tab, a space or an ASCII sign that is no quote and no part of a number")
    };
    given.map(|sign| byte(sign).ok_or_else(unfit)).transpose()
}

fn unusable(cause: impl Display) -> query::Error {
    bad_argument(format!("WITH cannot be used: {cause}"))
}
