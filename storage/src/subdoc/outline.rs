//! What a `mutate_in` remembers of a document, so that the next one need not read it.
//!
//! A large document is mostly one growing array. With that cut out, the rest is short, and enough for any edit
//! elsewhere. Appends change only the size of the cut.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::Path;
use super::locate::{find, locate};
use crate::Cas;
use crate::item::Splice;
use crate::limits::MAX_DEPTH;

const MAX_TEXT_BYTES: usize = 16 << 10;
/// When the outlines come to this much memory, all are forgotten.
const MAX_TOTAL_BYTES: usize = 8 << 20;
/// What an outline takes beside its text.
const OVERHEAD_BYTES: usize = 256;

/// A JSON document, whole or with the inside of one array cut out.
#[derive(Clone)]
pub(crate) struct Outline {
    text: Bytes,
    cut: Option<Cut>,
}

#[derive(Clone)]
struct Cut {
    array: Arc<Path>,
    /// Where in the outline the two brackets meet.
    at: usize,
    len: usize,
}

impl Outline {
    /// Cuts out `array`, whose closing bracket starts the last so many bytes. `None` if too much is left.
    pub(super) fn of(json: &[u8], array: Option<(&Path, usize)>) -> Option<Self> {
        let Some((array, tail)) = array else {
            return (json.len() <= MAX_TEXT_BYTES).then(|| Self { text: json.to_vec().into(), cut: None });
        };
        // Only the text that may stay is searched, so a document with no outline pays little.
        let head = &json[..json.len().min(MAX_TEXT_BYTES.checked_sub(tail)?)];
        locate(head, &array.0, MAX_DEPTH).ok()?;
        // This crosses the array, which an edit behind it would have to: it must not nest too deeply.
        let found = find(json, &array.0, MAX_DEPTH).ok()?;
        let (at, end) = (found.start + 1, found.end - 1);
        let cut = Cut { array: array.clone().into(), at, len: end.checked_sub(at)? };
        Some(Self { text: [&json[..at], &json[end..]].concat().into(), cut: Some(cut) })
    }

    /// The text on which to work out an edit of `path`, unless that needs the array.
    pub(super) fn text_for(&self, path: &Path) -> Option<&Bytes> {
        self.cut.as_ref().is_none_or(|cut| !cut.array.overlaps(path)).then_some(&self.text)
    }

    /// Moves a splice that was worked out on [`Self::text_for`] to its place in the document.
    pub(super) fn place(&self, splice: &mut Splice) {
        if let Some(cut) = self.cut.as_ref().filter(|cut| splice.range.start > cut.at) {
            splice.range = splice.range.start + cut.len..splice.range.end + cut.len;
        }
    }

    /// The outline after a splice to the document, if it still has one.
    pub(super) fn after(mut self, Splice { range, text }: &Splice) -> Option<Self> {
        let mut range = range.clone();
        match &mut self.cut {
            None => {}
            Some(cut) if range.start >= cut.at && range.end <= cut.at + cut.len => {
                cut.len = cut.len + text.len() - range.len();
                return Some(self);
            }
            Some(cut) if range.end < cut.at => cut.at = cut.at + text.len() - range.len(),
            Some(cut) if range.start > cut.at + cut.len => range = range.start - cut.len..range.end - cut.len,
            Some(_) => return None,
        }
        let parts = [&self.text[..range.start], text, &self.text[range.end..]];
        let fits = self.text.len() + text.len() - range.len() <= MAX_TEXT_BYTES;
        fits.then(|| Self { text: parts.concat().into(), cut: self.cut.clone() })
    }

    /// Whether an append leaves its text as it is.
    pub(super) fn has_cut(&self) -> bool {
        self.cut.is_some()
    }

    fn weight(&self) -> usize {
        self.text.len() + OVERHEAD_BYTES
    }
}

/// Outlines by the CAS of their version. No CAS is issued twice, so one can be out of use but never wrong.
#[derive(Default)]
pub(crate) struct Outlines {
    by_cas: HashMap<u64, Outline>,
    bytes: usize,
}

impl Outlines {
    #[inline]
    pub fn get(&self, version: Cas) -> Option<Outline> {
        self.by_cas.get(&version.0).cloned()
    }

    #[inline]
    pub fn remove(&mut self, version: Cas) {
        self.bytes -= self.by_cas.remove(&version.0).map_or(0, |outline| outline.weight());
    }

    pub fn insert(&mut self, version: Cas, outline: Outline) {
        if self.bytes > MAX_TOTAL_BYTES {
            *self = Self::default();
        }
        self.bytes += outline.weight();
        self.by_cas.insert(version.0, outline);
    }
}
