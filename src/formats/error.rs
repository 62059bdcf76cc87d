//! Why a row or a whole input cannot be read.

use std::borrow::Cow;
use std::io;

use super::MAX_RECORD_BYTES;

pub(super) const NO_TIMESTAMP: &str = "the line has no timestamp";

/// Why one row cannot become a reading.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadRow(Cow<'static, str>);

impl BadRow {
    pub(crate) fn new(reason: impl Into<Cow<'static, str>>) -> Self {
        Self(reason.into())
    }

    pub(super) fn lacks(role: &str, field: &str) -> Self {
        Self::new(format!("the row has no {role} in {}", quoted(field.as_bytes())))
    }

    /// Whether the row's only fault is that it has no time.
    #[cfg(feature = "server")]
    pub(super) fn is_for_lack_of_time(&self) -> bool {
        self.0 == NO_TIMESTAMP || self.0.starts_with("the row has no time in ")
    }

    pub(super) fn too_long() -> Self {
        Self::new(format!("a row is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20))
    }
}

/// Checks that a row is UTF-8.
pub(super) fn utf8(row: &[u8]) -> Result<&str, BadRow> {
    str::from_utf8(row).map_err(|error| {
        let byte = row[error.valid_up_to()];
        BadRow::new(format!("the text is not UTF-8 (byte 0x{byte:02X}); save or convert the file as UTF-8"))
    })
}

/// Why an input cannot be read at all. Each message names the option that would help.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// The input cannot be opened, read or decompressed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The input is binary, or text in an encoding that it does not declare.
    #[error(
        "this is not CSV, JSON or line protocol in UTF-8 (or UTF-16 with a byte-order mark); \
         unpack an archive first, and save a workbook as CSV"
    )]
    NotText,
    /// No field holds the readings' times.
    #[error("found no time field{hint}; name it with --time FIELD, and an unusual form with --time-format")]
    NoTimeField {
        /// The fields that there are, or what is wrong with the likeliest.
        hint: String,
    },
    /// An option names a field that the input lacks.
    #[error("{flag} names {field}, but the fields are {fields}")]
    NoSuchField {
        /// The option.
        flag: &'static str,
        /// What it names.
        field: String,
        /// The input's fields.
        fields: String,
    },
    /// The input can be read in more than one way, and its contents do not settle which.
    #[error("{0}")]
    Ambiguous(BadRow),
    /// The header, or every one of the first rows, is unreadable.
    #[error("{0}")]
    Unreadable(BadRow),
}

/// An option's value means nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OptionError {
    /// The zone is unknown.
    #[error("--tz {0:?} is neither a known zone, such as Europe/Berlin, nor an offset, such as +02:00")]
    Zone(String),
    /// The time format is neither a keyword nor a pattern.
    #[error(
        "--time-format {0:?} is neither a strftime pattern, such as '%d/%m/%Y %H:%M', \
         nor one of dmy, mdy, ymd, s, ms, us, ns and excel"
    )]
    TimeFormat(String),
}

/// The start of a value, in quotes and safe to print.
pub(super) fn quoted(value: &[u8]) -> String {
    const MAX_CHARS: usize = 60;
    let text = String::from_utf8_lossy(&value[..value.len().min(4 * (MAX_CHARS + 1))]);
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
