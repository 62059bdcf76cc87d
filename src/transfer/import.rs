//! From a file of documents to stored items.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{panic, thread};

use settee_storage::{DEFAULT_NAME, Store};

use super::batch::{Batch, Filler, Recipe};
use super::field::Field;
use super::generator::{Generator, Marks};
use super::{DocumentFormat, NAMED, Result, TransferError};
use crate::formats::{DocumentReader, Reader};

/// How many batches may wait for the store. This bounds the memory in use.
const WAITING_BATCHES: usize = 2;

/// What to import, and where to.
#[derive(Clone, Debug)]
pub struct ImportOptions {
    /// The kind of file.
    pub format: DocumentFormat,
    /// Makes each key, such as `user::%name%::#MONO_INCR#`.
    pub key: String,
    /// The mark on each side of a field in an expression; `%` by default.
    pub field_delimiter: char,
    /// The mark on each side of a generator; `#` by default.
    pub generator_delimiter: char,
    /// The fields that are left out of the stored body, such as `a` or `b.c`.
    pub ignored_fields: Vec<String>,
    /// The bucket; `default` by default.
    pub bucket: String,
    /// The scope of a collection that names none; `_default` by default.
    pub scope: String,
    /// Makes `SCOPE.COLLECTION` or `COLLECTION` for each document; `_default` by default.
    pub collection: String,
    /// How many documents at the start, good or bad, are passed over.
    pub skip: u64,
    /// How many documents after those, good or bad, are read at most.
    pub limit: Option<u64>,
}

impl ImportOptions {
    /// The whole file, into the default collection.
    pub fn new(format: DocumentFormat, key: impl Into<String>) -> Self {
        Self {
            format,
            key: key.into(),
            field_delimiter: '%',
            generator_delimiter: '#',
            ignored_fields: Vec::new(),
            bucket: "default".into(),
            scope: DEFAULT_NAME.into(),
            collection: DEFAULT_NAME.into(),
            skip: 0,
            limit: None,
        }
    }

    /// Finds the mistakes that show without a file.
    pub fn check(&self) -> Result<()> {
        // A column may have a name that is no path, so a table's expressions wait for its header.
        if let DocumentFormat::Json(_) = self.format { self.recipe(None).map(drop) } else { Ok(()) }
    }

    fn recipe(&self, columns: Option<&[String]>) -> Result<Recipe> {
        let marks = Marks { field: self.field_delimiter, generator: self.generator_delimiter };
        if marks.field == marks.generator || [marks.field, marks.generator].contains(&'`') {
            let reason = "it and --generator-delimiter must differ, and neither can be a backtick";
            return Err(TransferError::option("--field-delimiter")(reason.into()));
        }
        let generator =
            |flag, text| Generator::parse(text, marks, columns).map_err(TransferError::option(flag));
        let ignored = self.ignored_fields.iter().map(|field| Field::parse(field, columns));
        Ok(Recipe {
            key: generator("--generate-key", &self.key)?,
            ignored: ignored.collect::<Result<_, _>>().map_err(TransferError::option("--ignore-fields"))?,
            bucket: self.bucket.clone(),
            scope: self.scope.clone(),
            collection: generator("--scope-collection-exp", &self.collection)?,
        })
    }
}

/// What an import did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Imported {
    /// How many documents were written. Of two with one key, the later replaces the earlier.
    pub documents: u64,
    /// How many were bad, or got no key.
    pub rejected: u64,
    /// The first few of those.
    pub first_rejected: Vec<Rejected>,
    /// Why the file was not read to its end. What came before is stored.
    pub fault: Option<io::Error>,
}

/// A document that was not stored.
#[derive(Debug)]
pub struct Rejected {
    /// The line that it starts on, from 1.
    pub line: u64,
    /// Why.
    pub reason: String,
}

/// A file whose start has been read, and suits the options.
pub struct Import {
    reader: DocumentReader,
    recipe: Recipe,
    skip: u64,
    limit: u64,
}

impl Import {
    /// `dataset` may be in gzip or zstd. This touches no store.
    pub fn open(dataset: Reader, options: &ImportOptions) -> Result<Self> {
        let reader = DocumentReader::open(dataset, options.format).map_err(TransferError::Input)?;
        let recipe = options.recipe(reader.header().map(|(_, columns)| columns))?;
        Ok(Self { reader, recipe, skip: options.skip, limit: options.limit.unwrap_or(u64::MAX) })
    }

    /// Whether every document gets the same key, and so replaces the one before.
    pub fn has_constant_key(&self) -> bool {
        self.recipe.key.is_constant()
    }

    /// Upserts the documents in order, creating their collections. They are durable when this returns.
    ///
    /// `errors_log` gets each rejected one on a line, or for a table its header and the rejected rows.
    /// `progress` gets the number stored so far.
    pub fn run(
        self,
        store: &Store,
        errors_log: Option<&mut dyn Write>,
        mut progress: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Imported> {
        let header = self.reader.header().map(|(text, _)| text.to_vec());
        let mut ledger = Ledger { imported: Imported::default(), errors_log, header };
        let (written, read) = thread::scope(|scope| {
            let (send_full, full) = mpsc::sync_channel(WAITING_BATCHES);
            let (send_spare, spare) = mpsc::channel();
            let reading = scope.spawn(move || self.read(store, &send_full, &spare));
            let written = full.into_iter().try_for_each(|mut batch: Batch| {
                ledger.imported.documents += batch.store(store)?;
                ledger.reject(&batch).map_err(TransferError::ErrorsLog)?;
                // The reader may have finished.
                send_spare.send(batch).ok();
                progress(ledger.imported.documents).continue_value().ok_or(TransferError::Stopped)
            });
            (written, reading.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
        });
        // Whatever went wrong, what has been stored should not be lost as well.
        let flushed = store.flush();
        written?;
        let fault = read?;
        flushed?;
        Ok(Imported { fault, ..ledger.imported })
    }

    /// Sends batches until the file ends or nobody takes them, and returns why it ended early.
    fn read(
        mut self,
        store: &Store,
        full: &SyncSender<Batch>,
        spare: &Receiver<Batch>,
    ) -> Result<Option<io::Error>> {
        let (mut filler, mut batch, mut fault) = (Filler::new(&self.recipe, store), Batch::default(), None);
        for position in 0..self.skip.saturating_add(self.limit) {
            match self.reader.next() {
                Ok(Some(_)) if position < self.skip => {}
                Ok(Some(record)) => filler.add(record, &mut batch)?,
                end => {
                    fault = end.err();
                    break;
                }
            }
            if batch.is_full() {
                if full.send(batch).is_err() {
                    return Ok(None);
                }
                batch = spare.try_recv().unwrap_or_default();
                batch.clear();
            }
        }
        // A writer that has gone reports its own failure.
        full.send(batch).ok();
        Ok(fault)
    }
}

struct Ledger<'a> {
    imported: Imported,
    errors_log: Option<&'a mut dyn Write>,
    header: Option<Vec<u8>>,
}

impl Ledger<'_> {
    fn reject(&mut self, batch: &Batch) -> io::Result<()> {
        for (line, text, reason) in batch.rejected() {
            self.imported.rejected += 1;
            if self.imported.first_rejected.len() < NAMED {
                self.imported.first_rejected.push(Rejected { line, reason: reason.into() });
            }
            let Some(log) = &mut self.errors_log else { continue };
            if let Some(header) = &self.header {
                if self.imported.rejected == 1 {
                    log.write_all(header)?;
                }
                log.write_all(text.strip_suffix(b"\n").unwrap_or(text))?;
            } else {
                text.split(|byte| matches!(byte, b'\n' | b'\r')).try_for_each(|part| log.write_all(part))?;
            }
            log.write_all(b"\n")?;
        }
        Ok(())
    }
}
