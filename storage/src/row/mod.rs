//! JSON as rows: a *shape*, which is the text with its scalars cut out, and one typed *cell* for each cut.
//!
//! [`Rows::push`] splits text into a row and [`Printer`] gives back the same bytes. The log, the memtable
//! and segments all hold rows, so a reading is parsed once on its way in.

mod parse;
mod print;
mod scalar;
mod shape;
mod split;
mod stencil;
mod table;
pub(crate) mod tag;

pub(crate) use print::{Printer, eight_digits_text, spell_decimals};
pub use scalar::{Scalar, Scaled};
pub use shape::Field;
pub(crate) use shape::Shape;
pub use split::Rows;
pub(crate) use stencil::Stencil;
pub(crate) use table::ShapeTable;

use std::sync::Arc;

/// One JSON value, split. A cell is a tag and a value, as the `tag` module describes.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) shape: &'a Arc<Shape>,
    pub(crate) tags: &'a [u8],
    pub(crate) values: &'a [i64],
    /// What the text cells point into.
    pub(crate) texts: &'a [u8],
    /// Whether a span has the same text in every such row that one writer is given.
    pub(crate) has_lasting_spans: bool,
}

impl<'a> Row<'a> {
    /// The top-level `ts` field as Unix seconds and nanoseconds, if it is RFC 3339 text in UTC.
    #[inline]
    pub fn time(&self) -> Option<(i64, u32)> {
        let slot = self.shape.time_slot?;
        let digits = tag::time_digits(self.tags[slot])?;
        let (seconds, fraction) = tag::split_time(self.values[slot], digits);
        Some((seconds, fraction * tag::POWERS_OF_TEN[9 - digits] as u32))
    }

    /// The text of a string field, if it has no escapes. A string that spells a time in UTC is not held as
    /// text, and gives `None`.
    #[inline]
    pub fn plain_string(&self, field: Field) -> Option<&'a [u8]> {
        let slot = self.shape.slot_of(field)?;
        let text = (self.tags[slot] == tag::STRING).then(|| self.text(self.values[slot]))?;
        memchr::memchr(b'\\', text).is_none().then_some(text)
    }

    /// The value of a field that holds a whole number of up to 18 digits.
    pub fn integer(&self, field: Field) -> Option<i64> {
        let slot = self.shape.slot_of(field)?;
        (self.tags[slot] == tag::decimal(0)).then(|| self.values[slot])
    }

    /// How many arrays and objects deep the value goes.
    #[inline]
    pub fn nesting(&self) -> usize {
        match (self.shape.nesting, self.tags) {
            (0, [tag::VERBATIM]) => crate::json::nesting(self.text(self.values[0])),
            (nesting, _) => nesting,
        }
    }

    #[inline]
    pub(crate) fn text(&self, span: i64) -> &'a [u8] {
        self.texts.get(tag::span_range(span)).unwrap_or_default()
    }

    /// Calls `f` with a row whose one cell is all of `bytes`, which need not be JSON.
    pub(crate) fn with_unsplit<T>(bytes: &[u8], f: impl FnOnce(Row<'_>) -> T) -> T {
        let values = [tag::span(0, bytes.len())];
        f(Row {
            shape: Shape::unsplit(),
            tags: &[tag::VERBATIM],
            values: &values,
            texts: bytes,
            has_lasting_spans: false,
        })
    }
}

#[cfg(test)]
pub(crate) mod tests;
