//! Open files beside the store: Parquet, JSON Lines and CSV, in a folder or in object storage.
//!
//! A [`Location`] is where files are. Its calls block, whatever it stands for.

mod cache;
mod error;
mod location;
mod read;
mod write;

pub use cache::Cache;
pub use error::{Error, Result};
pub use location::{Allowed, Children, Entry, Keys, Location, S3Settings, Upload};
pub use read::{ParquetFile, Reading};
pub use write::ParquetWriter;
