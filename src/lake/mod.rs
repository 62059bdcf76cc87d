//! Open files beside the store: Parquet, JSON Lines and CSV, in a folder or in object storage.
//!
//! A [`Location`] is where files are. Its calls block, whatever it stands for.

pub mod archive;
mod cache;
mod error;
mod external;
mod location;
mod read;
mod write;

pub use cache::Cache;
pub use error::{Error, Result};
pub use external::{DEFAULT_CACHE_BYTES, Lake};
pub use location::{Allowed, Children, Entry, Keys, Location, S3Settings, Upload};
pub(crate) use read::JsonLines;
pub use read::{ParquetFile, Reading, is_decoding};
pub use write::ParquetWriter;
