//! A document's array of readings, and the document without them.

use std::ops::Range;

use settee_storage::subdoc::{elements, members};
use settee_storage::{Datatype, SharedItem, Timeline};

use crate::series::bucket::field;

/// Why a document has no array of readings.
pub(super) enum Lack {
    NotJson,
    NoField,
    NotAnArray,
}

pub(super) struct Array<'a> {
    pub document: &'a [u8],
    /// From bracket to bracket.
    at: Range<usize>,
    timeline: Option<Timeline<'a>>,
}

/// The elements that stay in an array, with commas between.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Kept {
    text: Vec<u8>,
    pub count: u64,
}

impl Kept {
    pub fn push(&mut self, element: &[u8]) {
        self.text.extend((self.count > 0).then_some(b','));
        self.text.extend_from_slice(element);
        self.count += 1;
    }
}

impl<'a> Array<'a> {
    pub fn of(item: &'a SharedItem, path: &str) -> Result<Self, Lack> {
        if item.meta().datatype() != Datatype::Json {
            return Err(Lack::NotJson);
        }
        let (document, timeline) = (item.value(), item.timeline(path));
        let known = timeline.and_then(|timeline| {
            let (first, last) = (timeline.element(0), timeline.element(timeline.count() - 1));
            let open = memchr::memrchr(b'[', &document[..first.start])?;
            Some(open..last.end + memchr::memchr(b']', &document[last.end..])? + 1)
        });
        let at = known.or_else(|| Self::place(document, path)).ok_or(Lack::NoField)?;
        match &document[at.clone()] {
            [b'[', ..] => Ok(Self { document, at, timeline }),
            b"null" => Err(Lack::NoField),
            _ => Err(Lack::NotAnArray),
        }
    }

    /// Where the value at a dotted path is.
    pub fn place(document: &[u8], path: &str) -> Option<Range<usize>> {
        path.split('.').try_fold(0..document.len(), |object, name| {
            field(&document[object.clone()], name).map(|at| object.start + at.start..object.start + at.end)
        })
    }

    /// Where each element is in the document, without the space around it.
    pub fn places(&self) -> Box<dyn Iterator<Item = Range<usize>> + 'a> {
        let start = self.at.start;
        match self.timeline {
            Some(known) => Box::new((0..known.count()).map(move |index| known.element(index))),
            None => Box::new(
                elements(&self.document[self.at.clone()]).map(move |at| start + at.start..start + at.end),
            ),
        }
    }

    /// The document with only `kept` in the array.
    pub fn with_only(&self, kept: &Kept) -> Vec<u8> {
        [&self.document[..=self.at.start], &kept.text, &self.document[self.at.end - 1..]].concat()
    }
}

/// The document without the field at a dotted path, and one of the commas beside it.
pub(super) fn without_field(document: &[u8], path: &str) -> Option<Vec<u8>> {
    let (parent, name) = match path.rsplit_once('.') {
        Some((parent, name)) => (Array::place(document, parent)?, name),
        None => (0..document.len(), path),
    };
    let object = &document[parent.clone()];
    let next_quote = |from: usize| Some(from + memchr::memchr(b'"', &object[from..])?);
    let (mut all, mut previous_end) = (members(object), None);
    let value = loop {
        match all.next()? {
            (key, value) if key == name.as_bytes() => break value,
            (_, value) => previous_end = Some(value.end),
        }
    };
    let cut = match previous_end {
        Some(end) => end..value.end,
        None => next_quote(0)?..next_quote(value.end).unwrap_or(value.end),
    };
    Some([&document[..parent.start + cut.start], &document[parent.start + cut.end..]].concat())
}
