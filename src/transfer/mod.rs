//! Documents between files and a store, as `cbimport` and `cbexport` move them: keys and bodies only.
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! use settee::transfer::{DocumentFormat, Import, ImportOptions, JsonLayout};
//!
//! let store = settee::Store::temp()?;
//! let options = ImportOptions::new(DocumentFormat::Json(JsonLayout::Lines), "user::%name%");
//! let import = Import::open(Box::new(&br#"{"name":"alice"}"#[..]), &options)?;
//! assert_eq!(import.run(&store, None, |_| ControlFlow::Continue(()))?.documents, 1);
//! assert!(store.collection("default._default._default")?.exists("user::alice")?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod export;
mod field;
#[cfg(fuzzing)]
pub mod fuzzing;
mod generator;
mod import;
mod output;
mod seed;

use std::io;

pub use self::export::{Export, ExportOptions, Exported, LeftOut, Selection};
pub use self::import::{Import, ImportOptions, Imported, Rejected};
pub use self::output::OutputFile;
pub use self::seed::{Seed, SeedError, bucket_or_collection};
pub use crate::formats::{CsvOptions, DocumentFormat, JsonLayout};

/// How many bad documents a summary names.
const NAMED: usize = 10;

/// Why an import or export stopped. A bad document is no error: the summary counts it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransferError {
    /// An option's value is wrong.
    #[error("{flag}: {reason}")]
    Option {
        /// The option, as the command line spells it.
        flag: &'static str,
        /// What is wrong.
        reason: String,
    },
    /// The dataset cannot be read at all. Nothing has been stored.
    #[error("cannot read the dataset: {0}")]
    Input(io::Error),
    /// The export cannot be written.
    #[error("cannot write the export: {0}")]
    Output(io::Error),
    /// A rejected document cannot be saved.
    #[error("cannot write the errors log: {0}")]
    ErrorsLog(io::Error),
    /// The caller's `progress` asked to stop.
    #[error("stopped before the end")]
    Stopped,
    /// The store refused a read or a write.
    #[error(transparent)]
    Store(#[from] settee_storage::Error),
}

impl TransferError {
    /// For `map_err`.
    fn option(flag: &'static str) -> impl Fn(String) -> Self {
        move |reason| Self::Option { flag, reason }
    }
}

type Result<T, E = TransferError> = std::result::Result<T, E>;
