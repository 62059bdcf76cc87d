//! One column of a frame: the cells that up to 32 rows have at one place.
//!
//! It is stored as the cells' common tag, or [`MIXED`] and a list of tags, and then the values.

use super::ints::{self, FRAME, Ints, set_bits};
use super::texts::TextsWriter;
use crate::codec::Reader;
use crate::row::tag::{self, POWERS_OF_TEN};
use crate::row::{Row, spell_decimals};

const MIXED: u8 = 0xff;

#[derive(Clone, Default)]
pub(super) struct Column {
    pub tags: [u8; FRAME],
    pub values: Ints,
    /// While writing: a bit for each row that has a cell here.
    pub present: u32,
    /// While writing: the last text cell's span, if that is lasting, or else 0, and its number.
    last_text: (i64, i64),
}

impl Column {
    #[inline(always)]
    pub fn set(&mut self, at: usize, tag: u8, mut value: i64, row: &Row<'_>, texts: &mut TextsWriter) {
        if tag::is_text(tag) {
            if !(row.has_lasting_spans && self.last_text.0 == value && value != 0) {
                let span = if row.has_lasting_spans { value } else { 0 };
                self.last_text = (span, texts.number(row.text(value), self.last_text.1));
            }
            value = self.last_text.1;
        }
        (self.tags[at], self.values[at]) = (tag, value);
    }

    /// Writes the column, and leaves it empty.
    #[inline(always)]
    pub fn finish(&mut self, out: &mut Vec<u8>, rows: usize) {
        let all = u32::MAX >> (FRAME - rows);
        let usual = self.present == all && self.tags[0] != tag::NULL && self.has_one_tag(rows);
        if !usual {
            self.unify_spelling(0, tag::MAX_SCALE);
            self.unify_spelling(tag::TIME, 9);
            self.fill_holes(all);
        }
        if usual || self.has_one_tag(rows) {
            out.push(self.tags[0]);
        } else {
            out.push(MIXED);
            ints::encode(out, &self.tags.map(i64::from)[..rows]);
        }
        ints::encode(out, &self.values[..rows]);
        (self.present, self.last_text.0) = (0, 0);
    }

    /// Text cells come out as spans, looked up in `spans`.
    #[inline(always)]
    pub fn decode(
        &mut self,
        reader: &mut Reader<'_>,
        rows: usize,
        wanted: usize,
        spans: &[i64],
    ) -> Option<()> {
        let common = reader.byte()?;
        if common == MIXED {
            ints::decode(reader, rows, wanted, &mut self.values)?;
            self.tags = self.values.map(|tag| tag as u8);
        } else {
            self.tags = [common; FRAME];
        }
        ints::decode(reader, rows, wanted, &mut self.values)?;
        if common != MIXED && !tag::is_text(common) {
            return Some(());
        }
        let first = self.values[0];
        if common != MIXED && self.values.iter().fold(0, |differs, value| differs | value ^ first) == 0 {
            self.values = [*spans.get(first as usize)?; FRAME];
        } else {
            for (&tag, value) in self.tags.iter().zip(&mut self.values).take(wanted) {
                if tag::is_text(tag) {
                    *value = *spans.get(*value as usize)?;
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    pub fn skip(reader: &mut Reader<'_>, rows: usize) -> Option<()> {
        if reader.byte()? == MIXED {
            ints::skip(reader, rows)?;
        }
        ints::skip(reader, rows)
    }

    #[inline(always)]
    pub fn spell(&mut self) {
        let common = self.tags[0];
        if common & tag::KIND < tag::TIME && common < tag::SPELLED && self.has_one_tag(FRAME) {
            spell_decimals(common, &mut self.tags, &mut self.values);
        }
    }

    #[inline(always)]
    pub fn has_one_tag(&self, rows: usize) -> bool {
        (0..FRAME).fold(0, |differs, at| {
            differs | if (at as u8) < rows as u8 { self.tags[at] ^ self.tags[0] } else { 0 }
        }) == 0
    }

    /// The rows whose tag passes `test`.
    #[inline(always)]
    fn rows_where(&self, test: impl Fn(u8) -> bool) -> u32 {
        (0..FRAME).fold(0, |mask, at| mask | u32::from(test(self.tags[at])) << at) & self.present
    }

    /// Brings the decimals, or the times, to one scale and one trimming rule, if that spells them all.
    /// They then share a tag, and their values are close to each other.
    #[inline(always)]
    fn unify_spelling(&mut self, whole: u8, most_digits: u8) {
        // The loops go over the whole frame without a branch, so that they run on vectors.
        let digits = self.tags.map(|tag| (tag & tag::KIND).wrapping_sub(whole));
        let rows =
            (0..FRAME).fold(0, |mask, at| mask | u32::from(digits[at] <= most_digits) << at) & self.present;
        if rows == 0 {
            return;
        }
        let is_in: [bool; FRAME] = std::array::from_fn(|at| rows >> at & 1 == 1);
        let own_kept: [u8; FRAME] = std::array::from_fn(|at| tag::kept_digits(self.tags[at], digits[at]));
        let scale = (0..FRAME).fold(0, |most, at| most.max(if is_in[at] { digits[at] } else { 0 }));
        let fewest_kept =
            (0..FRAME).fold(u8::MAX, |fewest, at| fewest.min(if is_in[at] { own_kept[at] } else { u8::MAX }));
        if fewest_kept >= scale {
            return;
        }
        let (trim, kept) = if fewest_kept == 0 { (tag::TRIM_ALL, 0) } else { (tag::TRIM_TO_ONE, 1) };
        // A cell that keeps more digits than the rule does must not end in a zero.
        let is_misspelled = |at: usize| {
            is_in[at] & (own_kept[at] != kept) & self.values[at].unsigned_abs().is_multiple_of(10)
        };
        if (0..FRAME).fold(false, |any, at| any | is_misspelled(at)) {
            return;
        }
        let mut scaled = self.values;
        for at in set_bits((0..FRAME).fold(0, |mask, at| mask | u32::from(digits[at] < scale) << at) & rows) {
            let Some(product) = scaled[at].checked_mul(POWERS_OF_TEN[usize::from(scale - digits[at])]) else {
                return;
            };
            scaled[at] = product;
        }
        self.values = scaled;
        self.tags = std::array::from_fn(|at| if is_in[at] { (whole + scale) | trim } else { self.tags[at] });
    }

    /// Nobody reads a missing cell or a null's value, so they repeat a neighbour, which packs best.
    #[inline(always)]
    fn fill_holes(&mut self, all: u32) {
        let valued = self.rows_where(|tag| tag != tag::NULL);
        fill(&mut self.values, valued, all);
        fill(&mut self.tags, self.present, all);
    }
}

fn fill<T: Copy + Default>(cells: &mut [T; FRAME], known: u32, all: u32) {
    let first = cells.get(known.trailing_zeros() as usize).copied().unwrap_or_default();
    for at in set_bits(all & !known) {
        cells[at] = if at == 0 { first } else { cells[at - 1] };
    }
}
