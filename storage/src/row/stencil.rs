//! Prints many rows of one shape from little more than fixed text and one word for each cell that varies.

use super::print::{Printer, SECONDS_PER_DAY, clock_text, eight_digits_text};
use super::shape::{LITERAL_HEAD, Shape};
use super::tag::{self, POWERS_OF_TEN};

/// The opening quote, the date and the `T`.
const DATE_LEN: usize = 12;
/// With its point, a fraction of this many digits fills a word.
const MAX_FRACTION_DIGITS: usize = 7;

/// A longer text is quicker to copy in one piece.
const MAX_FIXED_TEXT: usize = 128;

/// Some fixed text, and then for each row up to eight bytes of its own.
#[derive(Clone)]
struct Step<const N: usize> {
    text: [u8; LITERAL_HEAD],
    len: u8,
    lens: [u8; N],
    words: [i64; N],
}

/// How to print up to `N` rows.
pub(crate) struct Stencil<const N: usize> {
    steps: Vec<Step<N>>,
    /// Fixed text that is not in a step yet.
    pending: Printer,
}

impl<const N: usize> Default for Stencil<N> {
    fn default() -> Self {
        Self { steps: Vec::new(), pending: Printer::default() }
    }
}

impl<const N: usize> Stencil<N> {
    /// Makes the stencil for the first `rows` of these columns' tags and values, whose decimals have been
    /// spelled. `None` if a column varies in a way that a word cannot hold.
    #[inline(always)]
    pub fn cut<'a>(
        &mut self,
        shape: &Shape,
        columns: impl Iterator<Item = (&'a [u8; N], &'a [i64; N])>,
        rows: usize,
        texts: &[u8],
    ) -> Option<()> {
        self.steps.clear();
        self.pending.clear();
        for (literal, (tags, values)) in shape.literals.iter().zip(columns) {
            self.pending.push(shape.literal_text(literal));
            let has_one_tag = all::<N>(rows, |at| tags[at] == tags[0]);
            if has_one_tag && all::<N>(rows, |at| values[at] == values[0]) {
                if tag::is_text(tags[0]) && tag::span_range(values[0]).len() > MAX_FIXED_TEXT {
                    return None;
                }
                self.pending.cell(tags[0], values[0], texts);
            } else if all::<N>(rows, |at| tags[at] >= tag::SPELLED) {
                self.add_step(tags.map(|tag| (tag % 16).min(8)), *values);
            } else {
                self.add_times(Some(tags[0]).filter(|_| has_one_tag)?, values, rows)?;
            }
        }
        self.pending.push(shape.literal_text(shape.literals.last()?));
        self.add_step([0; N], [0; N]);
        Some(())
    }

    /// Times of one day and one precision: the date is fixed, and the clock and the fraction are a word each.
    #[inline(always)]
    fn add_times(&mut self, tag: u8, values: &[i64; N], rows: usize) -> Option<()> {
        let digits = tag::time_digits(tag)
            .filter(|&digits| digits <= MAX_FRACTION_DIGITS && tag == tag & tag::KIND)?;
        let day = SECONDS_PER_DAY * POWERS_OF_TEN[digits];
        let midnight = values[0].checked_sub(values[0].rem_euclid(day))?;
        let of_day = values.map(|value| value.wrapping_sub(midnight) as u64);
        if !all::<N>(rows, |at| of_day[at] < day as u64) {
            return None;
        }
        let start = self.pending.len();
        self.pending.cell(tag, midnight, &[]);
        self.pending.truncate(start + DATE_LEN);

        // Vectors cannot divide integers. Below 2⁴⁰, half a unit keeps the product well inside its second.
        let (unit, mut clocks, mut fractions) = (POWERS_OF_TEN[digits] as u64, [0; N], [0; N]);
        let per_unit = 1.0 / unit as f64;
        for at in 0..N {
            let ticks = of_day[at] % (1 << 40);
            let second = ((ticks as i64 as f64 + 0.5) * per_unit) as i64 as u64;
            clocks[at] = clock_text(second as u32 % (1 << 17)) as i64;
            let fraction = eight_digits_text(ticks.wrapping_sub(second * unit) as u32 % (1 << 24));
            fractions[at] =
                (fraction >> (8 * (MAX_FRACTION_DIGITS - digits)) & !0xff | u64::from(b'.')) as i64;
        }
        self.add_step([8; N], clocks);
        if digits > 0 {
            self.add_step([1 + digits as u8; N], fractions);
        }
        self.pending.push(b"Z\"");
        Some(())
    }

    #[inline(always)]
    fn add_step(&mut self, lens: [u8; N], words: [i64; N]) {
        let mut rest = self.pending.text();
        loop {
            let (now, mut text) = (rest.len().min(LITERAL_HEAD), [0; LITERAL_HEAD]);
            text[..now].copy_from_slice(&rest[..now]);
            rest = &rest[now..];
            self.steps.push(Step {
                text,
                len: now as u8,
                lens: if rest.is_empty() { lens } else { [0; N] },
                words,
            });
            if rest.is_empty() {
                return self.pending.clear();
            }
        }
    }

    #[inline(always)]
    pub fn print(&self, row: usize, printer: &mut Printer) {
        const STEP_BYTES: usize = LITERAL_HEAD + 8;
        /// A step's window is larger than it needs, so that a length cut to six bits is known to be inside.
        const WINDOW: usize = 64 + 8;
        let (row, mut len) = (row % N, 0_u32);
        let out = printer.room(self.steps.len() * STEP_BYTES + WINDOW);
        for step in &self.steps {
            let window = &mut out[len as usize..len as usize + WINDOW];
            window[..LITERAL_HEAD].copy_from_slice(&step.text);
            window[usize::from(step.len % 64)..][..8].copy_from_slice(&step.words[row].to_le_bytes());
            len += u32::from(step.len) + u32::from(step.lens[row]);
        }
        printer.advance(len as usize);
    }
}

/// Whether `test` holds for the first `rows`. It is asked of all `N`, so that it runs on vectors.
#[inline(always)]
fn all<const N: usize>(rows: usize, test: impl Fn(usize) -> bool) -> bool {
    let mut passed = 0_u64;
    for at in 0..N {
        passed |= u64::from(test(at)) << at;
    }
    passed.trailing_ones() as usize >= rows
}
