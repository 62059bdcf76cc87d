//! Reads whatever is intact in a segment, trusting nothing else in it.

use std::ops::Range;

use super::label::Label;
use super::page_reader::PageReader;
use super::schema::Schema;
use super::{KeyHash, MAGIC, Segment};
use crate::codec::check_header;
use crate::version::{Head, TextSink};

const CHECKSUM_LEN: usize = 4;

/// What a pass over all of a segment's checksums found.
#[derive(Default)]
pub(crate) struct Survey {
    /// The intact pages.
    pages: Vec<Page>,
    schema: Schema,
    /// The first thing found wrong, if anything is.
    pub problem: Option<String>,
    pub holes: Vec<Hole>,
    /// How many versions the intact pages hold.
    pub entries: u64,
}

struct Page {
    /// Its place in the file.
    span: Range<usize>,
    last_key: Box<[u8]>,
}

/// A run of lost pages, by the intact keys on each side.
pub(crate) struct Hole {
    pub after: Option<Box<[u8]>>,
    pub before: Option<Box<[u8]>>,
}

impl Survey {
    pub(super) fn of(segment: &Segment) -> Self {
        let (info, file) = (&segment.info, &segment.file[..]);
        let offset = usize::try_from(info.offset).unwrap_or(usize::MAX).min(file.len());
        let mut survey = Self::default();
        let (spans, schema) = match segment.open() {
            Ok(opened) => {
                let pages = (0..opened.pages()).map(|page| opened.page(page).ok());
                let spans: Vec<_> =
                    pages.map(|span| span.map(|span| offset + span.start..offset + span.end)).collect();
                if Label::read(info.file, file, offset.saturating_add(opened.pages_len())).is_none() {
                    survey.problem = Some("a label fails its checksum".into());
                }
                (spans, Some(opened.stored_schema()))
            }
            Err(_) => {
                let label =
                    Label::search(info.file, file, offset).find(|label| label.info.offset == info.offset);
                let end = usize::try_from(info.offset.saturating_add(info.len)).unwrap_or(usize::MAX);
                let end = label.as_ref().map_or(end.min(file.len()), |label| label.at);
                (walk_pages(file, offset..end), label.map(|label| label.schema))
            }
        };
        survey.schema = schema.and_then(Schema::decode).unwrap_or_default();
        survey.add_pages(file, spans, info.entries);
        let header =
            check_header(segment.path(), file, MAGIC).err().map(|_| "its header fails its checksum".into());
        let unexplained = (!survey.holes.is_empty()).then(|| "a page makes no sense".into());
        survey.problem = segment.known_damage().or(survey.problem.take()).or(header).or(unexplained);
        survey
    }

    /// Whether a lost page may have had `key`.
    pub fn may_have_lost(&self, key: &[u8]) -> bool {
        self.holes.iter().any(|Hole { after, before }| {
            after.as_deref().is_none_or(|after| after < key)
                && before.as_deref().is_none_or(|before| key < before)
        })
    }

    fn add_pages(&mut self, file: &[u8], spans: Vec<Option<Range<usize>>>, expected_entries: u64) {
        let (mut reader, mut in_hole) = (PageReader::default(), false);
        for span in spans {
            let Some(span) = span.filter(|span| reader.open(&file[span.start..]).is_some()) else {
                in_hole = true;
                continue;
            };
            let key = |entry| reader.key(&file[span.start..], entry).concat().into_boxed_slice();
            if std::mem::take(&mut in_hole) {
                self.add_hole(Some(key(0)));
            }
            self.entries += reader.entries() as u64;
            self.pages.push(Page { last_key: key(reader.entries() - 1), span });
        }
        if in_hole || self.holes.is_empty() && self.entries < expected_entries {
            self.add_hole(None);
        }
    }

    fn add_hole(&mut self, before: Option<Box<[u8]>>) {
        self.holes.push(Hole { after: self.pages.last().map(|page| page.last_key.clone()), before });
    }
}

/// Finds pages without an index: each ends where the checksum that it starts with first comes out right.
/// Nothing shows where a damaged one ends, so the walk stops there.
fn walk_pages(file: &[u8], mut rest: Range<usize>) -> Vec<Option<Range<usize>>> {
    let mut spans = Vec::new();
    while let Some((stored, bytes)) = file[rest.clone()].split_first_chunk::<CHECKSUM_LEN>() {
        let mut hasher = crc32fast::Hasher::new();
        let last = bytes.iter().position(|&byte| {
            hasher.update(&[byte]);
            hasher.clone().finalize() == u32::from_le_bytes(*stored)
        });
        let Some(last) = last else { break };
        let end = rest.start + CHECKSUM_LEN + last + 1;
        spans.push(Some(rest.start..end));
        rest.start = end;
    }
    spans
}

/// A position among the versions in a segment's intact pages.
pub(crate) struct Salvager<'a> {
    segment: &'a Segment,
    /// The pages after the one in hand.
    pages: std::slice::Iter<'a, Page>,
    page: &'a [u8],
    entry: usize,
    key: Vec<u8>,
    reader: Box<PageReader>,
    text: TextSink,
}

impl<'a> Salvager<'a> {
    /// At the first intact key that is not before `start`, if there is one.
    pub fn from(segment: &'a Segment, start: &[u8]) -> Option<Self> {
        let pages = &segment.survey().pages;
        let pages = pages[pages.partition_point(|page| *page.last_key < *start)..].iter();
        let (reader, text) = Default::default();
        let mut salvager = Self { segment, pages, page: &[], entry: 0, key: Vec::new(), reader, text };
        while salvager.advance() {
            if *salvager.key >= *start {
                return Some(salvager);
            }
        }
        None
    }

    /// At the version of `key`, if the segment has an intact one.
    pub fn at(segment: &'a Segment, key: &[u8]) -> Option<Self> {
        if matches!(segment.may_hold(KeyHash::of(key)), Ok(false)) {
            return None;
        }
        Self::from(segment, key).filter(|salvager| salvager.key == key)
    }

    /// Moves to the next key, if there is one.
    pub fn advance(&mut self) -> bool {
        self.entry += 1;
        while self.entry >= self.reader.entries() {
            let Some(page) = self.pages.next() else { return false };
            (self.page, self.entry) = (&self.segment.file[page.span.start..], 0);
            self.reader.open(self.page);
        }
        self.key.clear();
        self.reader.key(self.page, self.entry).iter().for_each(|part| self.key.extend_from_slice(part));
        true
    }

    pub fn segment(&self) -> &'a Segment {
        self.segment
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The version and its text, unless it cannot be decoded.
    pub fn version(&mut self) -> Option<(Head, Vec<u8>)> {
        let head = self.reader.head(self.page, self.entry)?;
        if head.meta.removal().is_some() && !head.form.needs_base() {
            return Some((head, Vec::new()));
        }
        self.text.clear();
        let text = self.text.print(head.form, head.meta.traits.tail(), |sink| {
            self.reader.visit(self.page, self.entry, &self.segment.survey().schema, sink)
        })?;
        Some((head, text.to_vec()))
    }
}
