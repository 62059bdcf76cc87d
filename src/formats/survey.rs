//! Settles what the first rows may leave open: date order, decimal mark and repeated hours.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::chunks::{Chunk, Chunker};
use super::csv::MarkSurvey;
use super::error::{BadRow, FormatError};
use super::examine::PAUSE;
use super::options::Settings;
use super::rows::Rows;
use super::syntax::{Found, Layout, Syntax, ZoneUsed};
use super::text::Text;
use super::time::{FoldSurvey, OrderSurvey, TimeFormat, TimeReader, Utc, is_date_and_hour};

/// A stream cannot be read twice, so this much of it may be held back to settle a doubt.
const MAX_HELD_BYTES: usize = 8 << 20;
/// The form of the times is judged by this many.
const SAMPLE_TIMES: usize = 100;

pub(super) fn settle(
    found: Found,
    has_cr_line_ends: bool,
    text: &mut Text,
    settings: &Settings,
    reopen: Option<&dyn Fn() -> io::Result<Text>>,
) -> Result<Layout, FormatError> {
    let Found { syntax, description, zone } = found;
    let times = TimeReader { format: settings.time_format.clone(), ..TimeReader::default() };
    let mut layout = Layout { syntax: Arc::new(syntax), has_cr_line_ends, times, description };
    let mut doubts = Doubts::of(text.replay(), &layout, settings);
    if doubts.wants_more() && !text.has_ended() {
        let rest = match reopen {
            Some(reopen) => reopen()?,
            None => hold_back(text),
        };
        doubts = Doubts::of(rest, &layout, settings);
    }
    if let Some(order) = &doubts.order {
        layout.times.format = TimeFormat::Usual(order.verdict().map_err(FormatError::Ambiguous)?);
    }
    if let (Some(marks), Syntax::Table(table)) = (&doubts.marks, Arc::make_mut(&mut layout.syntax)) {
        table.mark = marks.verdict().map_err(FormatError::Ambiguous)?;
    }
    if !has_local_times(&doubts.first_times, &layout.times.format)? {
        // Later rows may still lack an offset.
        layout.times.zone = settings.zone.clone().or(zone.and_then(Result::ok)).unwrap_or(layout.times.zone);
        return Ok(layout);
    }
    (layout.description.zone, layout.times.zone) = match (settings.zone.clone(), zone) {
        (Some(zone), _) => (ZoneUsed::Given(zone.name.clone()), zone),
        (None, Some(Err(doubt))) => return Err(FormatError::Ambiguous(doubt)),
        (None, Some(Ok(zone))) => (ZoneUsed::InHeader(zone.name.clone()), zone),
        (None, None) => (ZoneUsed::AssumedUtc, layout.times.zone),
    };
    if layout.times.zone.has_clock_changes() {
        let mut survey = RepeatedHours { times: &layout.times, position: 0, folds: FoldSurvey::default() };
        for_each_chunk(reopen.map_or_else(|| Ok(text.replay()), |reopen| reopen())?, &layout, |chunk| {
            survey.position = chunk.position();
            chunk.decode(&mut survey);
            true
        });
        layout.times.folds = survey.folds.finish();
    }
    Ok(layout)
}

/// Reads ahead in a stream for a moment, and returns a copy of all that has come.
fn hold_back(stream: &mut Text) -> Text {
    let deadline = Instant::now() + 3 * PAUSE;
    while stream.ahead().len() < MAX_HELD_BYTES && Instant::now() < deadline && stream.look_further(PAUSE) {}
    stream.replay()
}

/// Whether any of the times needs a zone; an error if none of them can be read.
fn has_local_times(times: &[Vec<u8>], format: &TimeFormat) -> Result<bool, FormatError> {
    if matches!(format, TimeFormat::Usual(_))
        && times.len() >= 4
        && times.iter().all(|time| is_date_and_hour(time))
    {
        return Err(FormatError::Ambiguous(BadRow::new(
            "the times could be epochs or yyyyMMddHH; pass --time-format s or --time-format %Y%m%d%H",
        )));
    }
    let outcomes: Vec<_> = times.iter().map(|time| format.is_local(time)).collect();
    match outcomes.first() {
        Some(Err(problem)) if outcomes.iter().all(Result::is_err) => {
            Err(FormatError::Unreadable(problem.clone()))
        }
        _ => Ok(outcomes.into_iter().flatten().any(|is_local| is_local)),
    }
}

/// Calls `visit` until it returns false. A fault in the text is left for the real pass to report.
fn for_each_chunk(text: Text, layout: &Layout, mut visit: impl FnMut(&Chunk) -> bool) {
    let (mut chunker, mut chunk) = (Chunker::new(text, layout, super::Stop::default()), Chunk::default());
    while chunker.next(&mut chunk) && visit(&chunk) {}
}

/// The evidence on whatever the options leave open.
struct Doubts {
    order: Option<OrderSurvey>,
    marks: Option<MarkSurvey>,
    first_times: Vec<Vec<u8>>,
}

impl Doubts {
    fn of(text: Text, layout: &Layout, settings: &Settings) -> Self {
        let mut doubts = Self {
            order: matches!(settings.time_format, TimeFormat::Usual(None)).then(OrderSurvey::default),
            marks: match &*layout.syntax {
                Syntax::Table(table) if settings.decimal.is_none() => Some(table.mark_survey()),
                _ => None,
            },
            first_times: Vec::new(),
        };
        for_each_chunk(text, layout, |chunk| {
            chunk.decode(&mut doubts);
            doubts.wants_more() || doubts.first_times.is_empty()
        });
        doubts
    }

    fn wants_more(&self) -> bool {
        self.order.as_ref().is_some_and(OrderSurvey::wants_more)
            || self.marks.as_ref().is_some_and(MarkSurvey::wants_more)
    }
}

impl Rows for Doubts {
    fn time(&mut self, _: usize, _: &str, text: &[u8]) -> Result<Option<Utc>, BadRow> {
        if self.first_times.len() < SAMPLE_TIMES {
            self.first_times.push(text.to_vec());
        }
        if let Some(order) = &mut self.order {
            order.add(text);
        }
        Ok(None)
    }

    fn possible_number(&mut self, cell: &str) {
        if let Some(marks) = self.marks.as_mut().filter(|marks| !marks.is_settled()) {
            marks.add(cell);
        }
    }
}

struct RepeatedHours<'a> {
    times: &'a TimeReader,
    position: u64,
    folds: FoldSurvey,
}

impl Rows for RepeatedHours<'_> {
    fn time(&mut self, offset: usize, device: &str, text: &[u8]) -> Result<Option<Utc>, BadRow> {
        self.folds.add(self.times, self.position + offset as u64, device, text);
        Ok(None)
    }
}
