//! The first step: a document's readings go into their buckets.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem::Finder;
use settee_storage::{Cas, SharedItem};

use super::MigrateOptions;
use super::array::{Array, Kept};
use super::run::Fault;
use crate::formats::{BadRow, Device, IngestOptions, Objects, OptionError, Settings, on_one_line};
use crate::series::bucket::field;
use crate::series::key::Time;
use crate::series::known::fingerprint;
use crate::series::{Prepared, Tally};

/// Small enough to stay in a core's cache, and to keep other writers waiting only briefly.
const BATCH_BYTES: usize = 256 << 10;
const TS: &str = "ts";

/// How readings' times are read.
pub(super) struct Dating {
    asked: Settings,
    /// The same with `ts` as the time field, if the options name none.
    by_ts: Option<Settings>,
    /// Whether a `ts` in RFC 3339 UTC is taken as it stands.
    takes_verbatim: bool,
}

impl Dating {
    pub fn new(options: &MigrateOptions) -> Result<Self, OptionError> {
        let settings = |time: Option<&str>| {
            Settings::new(&IngestOptions {
                // The key names the device, so none is looked for.
                device: Some(Device::Id("device".into())),
                time: time.map(Into::into),
                time_format: options.time_format.clone(),
                zone: options.zone.clone(),
                ..IngestOptions::default()
            })
        };
        let time = options.time.as_deref();
        Ok(Self {
            asked: settings(time)?,
            by_ts: time.is_none_or(|time| time == TS).then(|| settings(Some(TS))).transpose()?,
            takes_verbatim: options.time_format.is_none() && time.is_none_or(|time| time == TS),
        })
    }
}

/// What a glance at an element tells.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    NoObject,
    NoTs,
    /// Its `ts` ends as a time in UTC does.
    UtcTs,
    OtherTs,
}

impl Kind {
    fn of(element: &[u8]) -> Self {
        static TS_KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""ts""#));
        if !element.starts_with(b"{") {
            return Self::NoObject;
        }
        match TS_KEY.find(element).and_then(|_| field(element, TS)) {
            None => Self::NoTs,
            Some(ts) if element[..ts.end].ends_with(b"Z\"") => Self::UtcTs,
            Some(_) => Self::OtherTs,
        }
    }
}

/// A document whose readings have been appended, and all that is needed to verify and remove them.
pub(super) struct Copied {
    pub key: Bytes,
    pub device: String,
    pub cas: Cas,
    pub has_expiry: bool,
    /// The fingerprints of the readings as they are stored.
    pub stored: Vec<u128>,
    /// Those of the elements whose text was changed to make a reading.
    pub converted: Vec<u128>,
    pub span: Option<(Time, Time)>,
    /// The elements that cannot be stored, and what is wrong with the first.
    pub kept: Kept,
    pub reason: Option<String>,
    /// The document with only those in its array.
    pub rest: Vec<u8>,
}

impl Copied {
    pub fn memory(&self) -> usize {
        let fingerprints = self.stored.capacity() + self.converted.capacity();
        size_of::<Self>() + 2 * (self.key.len() + self.rest.len()) + size_of::<u128>() * fingerprints
    }

    fn keep(&mut self, element: &[u8], reason: impl FnOnce() -> String) {
        self.kept.push(element);
        self.reason.get_or_insert_with(reason);
    }
}

/// One thread's buffers and counts.
#[derive(Default)]
pub(super) struct Copier {
    batch: Prepared,
    compact: Vec<u8>,
    pub tally: Tally,
    pub time_fields: BTreeSet<String>,
}

/// Takes a batch of readings.
pub(super) type Sink<'a> = &'a mut dyn FnMut(&Prepared) -> Result<(), Fault>;

impl Copier {
    pub fn copy(
        &mut self,
        (item, array): (&SharedItem, &Array<'_>),
        device: &str,
        dating: &Dating,
        sink: Sink<'_>,
    ) -> Result<Copied, Fault> {
        let (document, mut places) = (array.document, array.places().peekable());
        let mut copied = Copied {
            key: Bytes::copy_from_slice(item.key()),
            device: device.into(),
            cas: item.meta().cas,
            has_expiry: item.meta().expiry != 0,
            stored: Vec::with_capacity(places.size_hint().0),
            converted: Vec::new(),
            span: None,
            kept: Kept::default(),
            reason: None,
            rest: Vec::new(),
        };
        self.batch.clear();
        // Examining an array takes as long as copying thousands of readings, and most need none of it.
        while places
            .next_if(|at| dating.takes_verbatim && self.push(&document[at.clone()], &mut copied))
            .is_some()
        {
            self.send_if_full(&mut copied, sink)?;
        }
        let has_had_ts = !(copied.stored.is_empty() && self.batch.is_empty());
        if has_had_ts && !self.time_fields.contains(TS) {
            self.time_fields.insert(TS.into());
        }
        // A document may have millions of tiny elements, so these are kept small.
        let rest = Vec::from_iter(places.map(|at| (at.start as u32, at.end as u32, Kind::of(&document[at]))));
        if !rest.is_empty() {
            let rest = rest.iter().map(|&(start, end, kind)| (&document[start as usize..end as usize], kind));
            self.convert(rest, has_had_ts, dating, &mut copied, sink)?;
        }
        self.send(&mut copied, sink)?;
        copied.rest = array.with_only(&copied.kept);
        Ok(copied)
    }

    /// Takes an element that is a reading as it stands.
    #[inline]
    fn push(&mut self, element: &[u8], copied: &mut Copied) -> bool {
        let line = on_one_line(element, &mut self.compact);
        let is_taken = self.batch.push(&copied.device, line).is_ok();
        if is_taken && line.len() != element.len() {
            copied.converted.push(fingerprint(element));
        }
        is_taken
    }

    /// Reads `elements` as an ingest would read a file of them.
    fn convert<'a>(
        &mut self,
        elements: impl Iterator<Item = (&'a [u8], Kind)> + Clone,
        has_had_ts: bool,
        dating: &Dating,
        copied: &mut Copied,
        sink: Sink<'_>,
    ) -> Result<(), Fault> {
        // Else a second run would date the elements that the first has left by some other field.
        let has_ts =
            has_had_ts || elements.clone().any(|(_, kind)| matches!(kind, Kind::UtcTs | Kind::OtherTs));
        let by_ts = dating.by_ts.as_ref().filter(|_| has_ts);
        let flaw = |kind| match kind {
            Kind::NoObject => Some("it is not a JSON object"),
            Kind::NoTs if by_ts.is_some() => Some("the reading has no \"ts\""),
            _ => None,
        };
        let mut lines = Vec::new();
        for (element, _) in elements.clone().filter(|&(_, kind)| flaw(kind).is_none()) {
            lines.extend_from_slice(on_one_line(element, &mut self.compact));
            lines.push(b'\n');
        }
        let mut objects = Objects::examine(lines, by_ts.unwrap_or(&dating.asked));
        self.time_fields.extend(objects.iter().map(|objects| objects.time_fields().join(",")));
        for (element, kind) in elements {
            if let Some(flaw) = flaw(kind) {
                copied.keep(element, || flaw.into());
                continue;
            }
            let line = objects.as_mut().map(Objects::advance).unwrap_or_default();
            match &objects {
                _ if kind == Kind::UtcTs && dating.takes_verbatim && self.push(element, copied) => {}
                Err(cause) => copied.keep(element, || cause.to_string()),
                Ok(objects) => {
                    let take = |json: &[u8]| {
                        self.batch.push(&copied.device, json).map_err(|cause| BadRow::new(cause.to_string()))
                    };
                    match objects.convert(line, take) {
                        Ok(()) => copied.converted.push(fingerprint(element)),
                        Err(cause) => copied.keep(element, || cause.to_string()),
                    }
                }
            }
            self.send_if_full(copied, sink)?;
        }
        Ok(())
    }

    #[inline]
    fn send_if_full(&mut self, copied: &mut Copied, sink: Sink<'_>) -> Result<(), Fault> {
        if self.batch.rows().text_len() >= BATCH_BYTES { self.send(copied, sink) } else { Ok(()) }
    }

    fn send(&mut self, copied: &mut Copied, sink: Sink<'_>) -> Result<(), Fault> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let rows = self.batch.rows();
        copied.stored.extend((0..rows.len()).map(|index| fingerprint(rows.json(index))));
        for (_, time) in self.batch.labels() {
            let (first, last) = copied.span.unwrap_or((time, time));
            copied.span = Some((first.min(time), last.max(time)));
        }
        sink(&self.batch)?;
        self.tally.add(&self.batch);
        self.batch.clear();
        Ok(())
    }
}
