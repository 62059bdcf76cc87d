//! Readings and documents in files: JSON, CSV and InfluxDB line protocol. Nothing here touches a store.
//!
//! An input's bytes become `Text`, decompressed and decoded. `examine` looks at its first rows, and
//! further if they leave a doubt, and returns a `Layout`. A `Chunker` then cuts the text into chunks
//! of whole rows, and any thread can decode a chunk into its own `Rows`.

mod bounds;
mod chunks;
mod count;
mod csv;
mod documents;
mod error;
mod examine;
mod fields;
mod json;
mod line_protocol;
#[cfg(feature = "server")]
pub(crate) mod message;
mod number;
mod options;
mod rows;
mod stop;
mod survey;
mod syntax;
pub mod table;
mod text;
mod time;

pub(crate) use chunks::{Chunk, Chunker};
pub use count::ByteCount;
#[cfg(feature = "lake")]
pub(crate) use csv::plain::{PlainTable, TableOptions};
pub use documents::{CsvOptions, DocumentFormat, JsonLayout, MAX_DOCUMENT_TEXT_BYTES};
pub(crate) use documents::{DocumentReader, DocumentWriter, Record};
pub use error::{BadRow, FormatError, OptionError};
pub(crate) use examine::examine;
pub use json::with_utc_ts;
pub(crate) use json::{Objects, on_one_line};
pub(crate) use options::Settings;
pub use options::{DecimalMark, Device, IngestOptions};
pub(crate) use rows::Rows;
pub use stop::{Blocks, Stop};
pub(crate) use syntax::Layout;
pub use syntax::{Description, Format, ZoneUsed};
pub(crate) use text::Text;
pub use text::{Reader, pump};
pub use time::TypedTimes;
pub(crate) use time::{TimeReader, Utc};

/// How deeply a JSON record or document may be nested. The limit on a reading is lower.
pub(crate) const MAX_DEPTH: usize = 128;
pub(crate) const TOO_DEEP: &str = "the JSON is nested more than 128 deep";

/// The longest row or JSON record that is read.
pub const MAX_RECORD_BYTES: usize = 4 << 20;
