//! From files, folders and streams to stored readings.
//!
//! [`Plan::examine`] reads enough of every input to know how to read the rest, and fails before
//! anything is stored. [`Plan::run`] then stores the readings and sets bad rows aside.

mod batch;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod inputs;
pub(crate) mod parquet;
mod pipeline;
mod rejects;
mod route;
mod sorter;
mod summary;

use std::path::{Path, PathBuf};

pub use self::error::IngestError;
pub use self::inputs::Input;
use self::inputs::Origin;
use self::pipeline::Pipeline;
pub use self::summary::{InputSummary, Reject, Summary, TextAmongNumbers};
use crate::Commit;
use crate::formats::{ByteCount, Layout, Settings, examine};
pub use crate::formats::{DecimalMark, Description, Device, Format, IngestOptions, ZoneUsed};
use crate::series::{Prepared, Series, SeriesError};

/// Where readings go: usually a [`Series`].
pub trait Destination: Sync {
    /// Stores a batch and returns how many of its readings were stored already. A batch that
    /// `is_live` comes from a stream, and must be durable when this returns.
    fn append(&self, batch: &Prepared, is_live: bool) -> Result<u64, SeriesError>;

    /// Makes every batch durable.
    fn finish(&self) -> Result<(), SeriesError>;
}

impl Destination for Series {
    fn append(&self, batch: &Prepared, is_live: bool) -> Result<u64, SeriesError> {
        let commit = if is_live { Commit::Durable } else { Commit::Deferred };
        Ok(self.append_prepared(batch, commit)?.duplicates)
    }

    fn finish(&self) -> Result<(), SeriesError> {
        Series::finish(self)
    }
}

/// A file or stream that has been examined.
struct Source {
    name: PathBuf,
    /// `None` if it holds no rows.
    layout: Option<Layout>,
}

impl Source {
    fn summary(&self) -> InputSummary {
        let description = self.layout.as_ref().map(|layout| layout.description.clone());
        InputSummary { name: self.name.clone(), description, ..InputSummary::default() }
    }
}

/// Inputs that have been examined and can be stored.
pub struct Plan {
    sources: Vec<Source>,
    origins: Vec<Origin>,
    bytes_read: ByteCount,
}

impl Plan {
    /// Finds each input's format, fields and zone. For a stream, this waits for the first reading.
    ///
    /// Folders are searched for files, leaving out hidden ones and `store_folder`.
    pub fn examine(
        inputs: impl IntoIterator<Item = impl Into<Input>>,
        options: &IngestOptions,
        store_folder: Option<&Path>,
    ) -> Result<Self, IngestError> {
        let settings = Settings::new(options)?;
        let mut plan = Self { sources: Vec::new(), origins: Vec::new(), bytes_read: ByteCount::default() };
        let mut found = Vec::new();
        for input in inputs {
            found.extend(inputs::expand(input.into(), store_folder, &plan.bytes_read)?);
        }
        for (name, mut origin) in found {
            let open = || inputs::open(&name, &ByteCount::default());
            let layout = match &mut origin {
                Origin::Stream(text) => examine(text, &name, &settings, None),
                Origin::File { .. } => {
                    let (mut text, is_parquet) = open().map_err(IngestError::input(&name))?;
                    let mut layout = examine(&mut text, &name, &settings, Some(&|| Ok(open()?.0)));
                    if let (Ok(Some(layout)), true) = (&mut layout, is_parquet) {
                        layout.description.format = Format::Parquet;
                    }
                    layout
                }
            };
            plan.sources.push(Source { layout: layout.map_err(IngestError::input(&name))?, name });
            plan.origins.push(origin);
        }
        Ok(plan)
    }

    /// How each input will be read.
    pub fn inputs(&self) -> impl Iterator<Item = InputSummary> {
        self.sources.iter().map(Source::summary)
    }

    /// The size of all the inputs as they are on disk; `None` if one is a stream.
    pub fn total_bytes(&self) -> Option<u64> {
        self.origins
            .iter()
            .map(|origin| if let Origin::File { len } = origin { Some(len) } else { None })
            .sum()
    }

    /// Stores the readings, which are durable when this returns.
    ///
    /// Bad rows go to a new file in `rejects_folder`, which is created only if there are any. Readings
    /// that have to be sorted wait in nameless files beside that folder.
    /// `progress` gets the bytes read so far and [`Plan::total_bytes`].
    pub fn run(
        self,
        destination: &impl Destination,
        rejects_folder: &Path,
        progress: impl Fn(u64, Option<u64>) + Sync,
    ) -> Result<Summary, IngestError> {
        let total = self.total_bytes();
        let progress = |done| progress(done, total);
        Pipeline::new(&self.sources, self.origins, destination, rejects_folder, &self.bytes_read, &progress)
            .run()
    }
}
