//! Stores the body of one request, a batch at a time.

use std::io::{self, Read};

use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;

use super::batch::{Batch, Filling};
use super::{Count, Intake, MAX_BATCH_BYTES, Refusal, Source};
use crate::Commit;
use crate::formats::message::{Envelope, Messages, Precision, Sink};
use crate::formats::{BadRow, IngestOptions, OptionError, Reader, Settings};
use crate::ingest::{TextAmongNumbers, parquet};
use crate::series::Tally;

/// Text that is read whole, rather than chunk by chunk, may come to this much.
const MAX_TEXT_BYTES: usize = 64 << 20;
/// The text that a Parquet body may give.
const MAX_CONVERTED_BYTES: u64 = 2 << 30;
/// The device of rows that name none.
const DEFAULT_DEVICE: &str = "http";
/// How many bad rows a reply lists.
const SHOWN: usize = 5;

pub(crate) enum Body {
    /// Anything that `ingest` takes, and whether every row is to get its arrival time.
    File(IngestOptions, bool),
    /// Line protocol, read by the server's options.
    Points(Option<Precision>),
}

/// What `ingest --json` prints, and the first bad rows.
#[derive(Default, Serialize)]
pub(crate) struct Uploaded {
    pub readings: u64,
    pub duplicates: u64,
    pub rejected: u64,
    devices: u64,
    buckets: u64,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Problem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Problem {
    pub line: u64,
    pub reason: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum UploadError {
    #[error(transparent)]
    Option(#[from] OptionError),
    /// The store's reason. The first part of a long body may have been stored.
    #[error("{0}")]
    Refused(String),
}

struct Upload<'a> {
    filling: Filling<'a>,
    intake: &'a Intake,
    scope: &'a str,
    done: Uploaded,
    tally: Tally,
    texts: Option<TextAmongNumbers>,
    refusal: Option<String>,
}

impl Intake {
    /// The readings and the bad rows are durable when this returns. `origin` is noted with the bad rows.
    pub fn upload(
        &self,
        scope: &str,
        origin: &str,
        kind: &Body,
        body: &Bytes,
    ) -> Result<Uploaded, UploadError> {
        let mut reader = match kind {
            Body::File(options, ignores_times) => Messages::new(Settings::new(options)?, *ignores_times),
            Body::Points(_) => self.reader(),
        };
        self.status.add(Source::Http, Count::Payloads, 1);
        let mut batch = Batch::default();
        let filling = batch.fill(self, 0, origin);
        let (done, tally, texts, refusal) = Default::default();
        let mut upload = Upload { filling, intake: self, scope, done, tally, texts, refusal };
        let envelope = Envelope { default_device: Some(DEFAULT_DEVICE), ..Envelope::default() };
        let outcome = match kind {
            Body::File(..) => reader.read_body((body, convert), (&envelope, MAX_TEXT_BYTES), &mut upload),
            Body::Points(precision) => reader.read_write(body, (*precision, MAX_TEXT_BYTES), &mut upload),
        };
        if let Err(problem) = outcome {
            upload.reject(1, body, BadRow::new(problem.to_string()));
        }
        // A body without rows creates nothing.
        if !upload.filling.batch.is_empty() {
            upload.store();
        }
        let Upload { done, tally, texts, refusal, .. } = upload;
        if let Some(reason) = refusal {
            self.status.add(Source::Http, Count::Refused, 1);
            return Err(UploadError::Refused(reason));
        }
        Ok(Uploaded {
            devices: tally.devices(),
            buckets: tally.buckets(),
            first: tally.first(),
            last: tally.last(),
            warning: texts.map(|texts| texts.to_string()),
            ..done
        })
    }
}

fn convert(body: Reader) -> io::Result<Reader> {
    Ok(Box::new(Limited(parquet::of_stream(body)?.take(MAX_CONVERTED_BYTES))))
}

/// Fails at its limit, where `Take` would seem to end.
struct Limited(io::Take<Reader>);

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.limit() {
            0 => {
                Err(io::Error::other(format!("it unpacks to the limit of {} GiB", MAX_CONVERTED_BYTES >> 30)))
            }
            _ => self.0.read(buffer),
        }
    }
}

impl Upload<'_> {
    fn store(&mut self) {
        let batch = &mut *self.filling.batch;
        if self.refusal.is_none() {
            match self.intake.store((self.scope, Source::Http), batch, Commit::Durable, |_| Ok(())) {
                Ok(appended) => {
                    self.tally.add(&batch.readings);
                    self.done.readings += appended.readings;
                    self.done.duplicates += appended.duplicates;
                    self.done.rejected += batch.rejects.count;
                    let shown = batch.rejects.kept.iter().take(SHOWN - self.done.errors.len());
                    self.done
                        .errors
                        .extend(shown.map(|it| Problem { line: it.line, reason: it.reason.clone() }));
                }
                Err(Refusal::Locked(_, reason)) => self.refusal = Some(reason),
                Err(Refusal::Store(error)) => self.refusal = Some(error.to_string()),
            }
        }
        batch.clear();
    }

    #[inline]
    fn make_room(&mut self) {
        if self.filling.batch.bytes() >= MAX_BATCH_BYTES {
            self.store();
        }
    }
}

impl Sink for Upload<'_> {
    fn reading(&mut self, device: &str, json: &[u8]) -> Result<(), BadRow> {
        self.make_room();
        self.filling.reading(device, json)
    }

    fn verbatim(&mut self, device_path: &str, json: &[u8]) -> bool {
        self.make_room();
        self.filling.verbatim(device_path, json)
    }

    fn reject(&mut self, line: u64, text: &[u8], reason: BadRow) {
        self.filling.reject(line, text, reason);
    }

    fn text_among_numbers(&mut self, line: &dyn Fn() -> u64, column: &str, cell: &str) {
        self.texts.get_or_insert_with(|| TextAmongNumbers::new(line(), column, cell)).count += 1;
    }

    fn arrival(&mut self) -> Option<Timestamp> {
        self.filling.arrival()
    }

    fn now(&self) -> Timestamp {
        self.filling.now()
    }

    fn is_stopped(&self) -> bool {
        self.refusal.is_some()
    }
}
