//! One stored version of an item, and how versions in several layers add up to its value.

use crate::codec::Reader;
use crate::delta::Delta;
use crate::row::{Printer, Row, Shape};
use crate::rules::Rules;
use crate::{Cas, Meta};

/// How a version holds its value. Every form has an *envelope* row; two also have *element* rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// The envelope is the value.
    Whole,
    /// The envelope is the value with one array emptied; the elements go at the traits' `array_end`.
    Array,
    /// The elements are appended to the base version's array. The envelope is empty.
    Fragment,
    /// The envelope is a [`Delta`] against the base version.
    Patch,
}

impl Form {
    /// A form's code is its position here.
    pub const ALL: [Self; 4] = [Self::Whole, Self::Array, Self::Fragment, Self::Patch];

    #[inline]
    pub fn needs_base(self) -> bool {
        matches!(self, Self::Fragment | Self::Patch)
    }
}

/// A version's metadata and form.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub meta: Meta,
    pub form: Form,
    /// The CAS of the version that this one changes, if its form needs one; otherwise 0.
    pub base: Cas,
}

/// Takes a version's rows: the envelope, and then each element.
pub(crate) trait RowSink {
    fn envelope(&mut self, row: Row<'_>);
    fn element(&mut self, row: Row<'_>);
}

/// Prints versions' rows as text, one after another.
#[derive(Default)]
pub(crate) struct TextSink {
    pub printer: Printer,
    /// Where the value in hand starts.
    start: usize,
    tail_len: usize,
    tail: Vec<u8>,
    comma: bool,
    /// For each element printed, where it starts and ends in its value.
    pub bounds: Vec<u8>,
}

impl TextSink {
    /// Prints the rows that `visit` gives: a value, a fragment's text or an encoded delta.
    #[inline]
    pub fn print(
        &mut self,
        form: Form,
        tail: usize,
        visit: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<&[u8]> {
        self.start = self.printer.len();
        self.tail_len = if form == Form::Array { tail } else { 0 };
        self.comma = form == Form::Fragment;
        visit(self)?;
        self.printer.push(&self.tail);
        self.printer.text().get(self.start..)
    }

    #[inline]
    pub fn clear(&mut self) {
        self.printer.clear();
        self.bounds.clear();
    }
}

impl TextSink {
    /// Call before printing a row. Returns where it will start.
    #[inline(always)]
    pub fn start_row(&mut self, is_element: bool) -> usize {
        if is_element && std::mem::replace(&mut self.comma, true) {
            self.printer.push(b",");
        }
        self.printer.len()
    }

    #[inline(always)]
    pub fn end_envelope(&mut self) {
        self.printer.split_tail(self.tail_len.min(self.printer.len() - self.start), &mut self.tail);
    }

    #[inline(always)]
    pub fn end_element(&mut self, shape: &Shape, start: usize) {
        let start = start - self.start + shape.margins[0];
        let end = self.printer.len() - self.start - shape.margins[1];
        self.bounds.extend_from_slice(&((end as u64) << 32 | start as u64).to_le_bytes());
    }
}

impl RowSink for TextSink {
    fn envelope(&mut self, row: Row<'_>) {
        self.printer.row(row);
        self.end_envelope();
    }

    fn element(&mut self, row: Row<'_>) {
        let start = self.start_row(true);
        self.printer.row(row);
        self.end_element(row.shape, start);
    }
}

/// Gathers an item's versions, newest first, until one of them is a whole value.
#[derive(Default)]
pub(crate) struct Assembly {
    deltas: Vec<Delta>,
    /// The version that the deltas so far apply to.
    wanted: Option<Cas>,
}

impl Assembly {
    /// Takes a fragment or a patch as [`TextSink::print`] gave it; `None` if it is not the one wanted.
    pub fn add_change(&mut self, head: &Head, text: &[u8], rules: &Rules) -> Option<()> {
        self.expect(&head.meta, rules)?;
        self.wanted = Some(head.base);
        self.deltas.push(match head.form {
            Form::Fragment => Delta::before_tail(head.meta.size as usize, head.meta.traits.tail(), text)?,
            _ => Delta::decode(&mut Reader::new(text))?,
        });
        Some(())
    }

    /// The newest value, given the whole version under the changes.
    pub fn finish(self, base: &Meta, value: &[u8], rules: &Rules) -> Option<Vec<u8>> {
        self.expect(base, rules)?;
        self.into_delta()?.apply(value)
    }

    /// The changes as one.
    pub fn into_delta(mut self) -> Option<Delta> {
        self.deltas.reverse();
        Delta::chain(&mut self.deltas)
    }

    fn expect(&self, meta: &Meta, rules: &Rules) -> Option<()> {
        self.wanted.is_none_or(|wanted| rules.is_base(wanted, meta)).then_some(())
    }
}
