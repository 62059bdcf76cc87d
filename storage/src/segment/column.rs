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
    pub fn spell(&mut self) {
        let common = self.tags[0];
        if common & tag::KIND < tag::TIME && common < tag::SPELLED && self.has_one_tag(FRAME) {
            spell_decimals(common, &mut self.tags, &mut self.values);
        }
    }

    #[inline(always)]
    fn has_one_tag(&self, rows: usize) -> bool {
        self.tags[..rows].iter().fold(0, |differs, tag| differs | tag ^ self.tags[0]) == 0
    }

    /// The rows whose tag passes `test`.
    #[inline(always)]
    fn rows_where(&self, test: impl Fn(u8) -> bool) -> u32 {
        self.tags.iter().rev().fold(0, |mask, &tag| mask << 1 | u32::from(test(tag))) & self.present
    }

    /// Brings the decimals, or the times, to one scale and one trimming rule, if that spells them all.
    /// They then share a tag, and their values are close to each other.
    fn unify_spelling(&mut self, whole: u8, most_digits: usize) {
        let digits_of = |tag: u8| usize::from((tag & tag::KIND).wrapping_sub(whole));
        let rows = self.rows_where(|tag| digits_of(tag) <= most_digits);
        let (mut scale, mut fewest_kept) = (0, usize::MAX);
        for at in set_bits(rows) {
            let digits = digits_of(self.tags[at]);
            scale = scale.max(digits);
            fewest_kept = fewest_kept.min(tag::kept_digits(self.tags[at], digits));
        }
        if fewest_kept >= scale {
            return;
        }
        let (trim, kept) = if fewest_kept == 0 { (tag::TRIM_ALL, 0) } else { (tag::TRIM_TO_ONE, 1) };
        let mut scaled = self.values;
        let mut spells_all = true;
        for at in set_bits(rows) {
            let (value, digits) = (self.values[at], digits_of(self.tags[at]));
            let own_kept = tag::kept_digits(self.tags[at], digits);
            // A cell that keeps more digits than the rule does must not end in a zero.
            spells_all &= (own_kept == kept) | (value % 10 != 0);
            let (product, overflowed) = value.overflowing_mul(POWERS_OF_TEN[scale - digits]);
            spells_all &= !overflowed;
            scaled[at] = product;
        }
        if spells_all {
            self.values = scaled;
            set_bits(rows).for_each(|at| self.tags[at] = (whole + scale as u8) | trim);
        }
    }

    /// Nobody reads a missing cell or a null's value, so they repeat a neighbour, which packs best.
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
