//! A row's cells, for a reader that would rather not parse its text.

use std::cell::Cell;

use super::{Printer, Row, tag};

/// The value of one of a row's cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar<'a> {
    /// A number.
    Decimal(Scaled),
    /// A string that spells a time in UTC, as seconds from 1970.
    Time(Scaled),
    /// What stands between a string's quotes.
    String(&'a [u8]),
    /// Anything else. [`Row::spell`] gives its text.
    Other,
}

/// A number with a fraction, and how that is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scaled {
    /// The number, times ten to the power of `places`.
    pub digits: i64,
    /// At most 17.
    pub places: u8,
    /// Zeros at the fraction's end are left out, down to this many places.
    pub least_places: u8,
}

impl<'a> Row<'a> {
    /// Its text with a NUL in place of each cell. A row that is not split has one cell for all of its text.
    #[inline]
    pub fn template(&self) -> &'a [u8] {
        self.shape.template()
    }

    /// The cell at the template's NUL with this number, which must exist.
    #[inline]
    pub fn scalar(&self, slot: usize) -> Scalar<'a> {
        let (tag, digits) = (self.tags[slot], self.values[slot]);
        let scaled = |places| Scaled { digits, places, least_places: tag::kept_digits(tag, places) };
        match tag & tag::KIND {
            places @ ..tag::TIME => Scalar::Decimal(scaled(places)),
            kind @ ..tag::STRING => Scalar::Time(scaled(kind - tag::TIME)),
            tag::STRING => Scalar::String(self.text(digits)),
            _ => Scalar::Other,
        }
    }

    /// Adds that cell's JSON text to `out`.
    pub fn spell(&self, slot: usize, out: &mut Vec<u8>) {
        thread_local!(static PRINTER: Cell<Printer> = Cell::default());
        let mut printer = PRINTER.take();
        printer.clear();
        printer.cell(self.tags[slot], self.values[slot], self.texts);
        out.extend_from_slice(printer.text());
        PRINTER.set(printer);
    }
}
