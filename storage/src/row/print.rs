//! Turns rows back into their text.
//!
//! Each piece is written with a fixed-size copy that may run past its end; the next piece overwrites the
//! excess. That avoids a call and a branch on the length for each piece.

use jiff::SignedDuration;

use super::Row;
use super::parse::EPOCH;
use super::shape::{LITERAL_HEAD, Literal, Shape};
use super::tag::{self, POWERS_OF_TEN};

/// Room for any cell but a long text, with its overrun.
const CELL_ROOM: usize = 48;
pub(super) const SECONDS_PER_DAY: i64 = 86_400;
const ASCII_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

type Window = [u8; CELL_ROOM];

/// A growing text buffer.
pub(crate) struct Printer {
    /// Initialised to its full length; the first `len` bytes are the text.
    buffer: Vec<u8>,
    len: usize,
    date: LastDate,
}

/// The text of the last time's date, since neighbouring times mostly share it.
struct LastDate {
    midnight: i64,
    text: [u8; 16],
}

impl Default for Printer {
    fn default() -> Self {
        Self { buffer: Vec::new(), len: 0, date: LastDate { midnight: 0, text: *b"\"1970-01-01T    " } }
    }
}

impl Printer {
    #[inline]
    pub fn text(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn into_text(mut self) -> Vec<u8> {
        self.buffer.truncate(self.len);
        self.buffer
    }

    pub fn reserve(&mut self, len: usize) {
        reserve(&mut self.buffer, len);
    }

    /// Makes room for `len` more bytes and no more. Growing step by step would copy a large text many times.
    #[cold]
    pub fn reserve_exactly(&mut self, len: usize) {
        let wanted = self.buffer.len().max(self.len + len);
        self.buffer.reserve_exact(wanted - self.buffer.len());
        self.buffer.resize(wanted, 0);
    }

    pub fn capacity(&self) -> usize {
        self.buffer.len()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        reserve(&mut self.buffer, self.len + bytes.len());
        self.buffer[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// At least `len` bytes after the text, to be written and then made part of it with `advance`.
    #[inline(always)]
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        reserve(&mut self.buffer, self.len + len);
        &mut self.buffer[self.len..]
    }

    #[inline(always)]
    pub fn advance(&mut self, len: usize) {
        self.len += len;
    }

    pub fn cell(&mut self, tag: u8, value: i64, texts: &[u8]) {
        self.row(Row {
            shape: Shape::unsplit(),
            tags: &[tag],
            values: &[value],
            texts,
            has_lasting_spans: false,
        });
    }

    /// Moves the last `count` bytes into `tail`, so that text can go in before them.
    #[inline]
    pub fn split_tail(&mut self, count: usize, tail: &mut Vec<u8>) {
        let start = self.len.saturating_sub(count);
        tail.clear();
        tail.extend_from_slice(&self.buffer[start..self.len]);
        self.len = start;
    }

    pub fn row(&mut self, row: Row<'_>) {
        self.cells(row.shape, row.texts, |slot| (row.tags[slot], row.values[slot]));
    }

    /// Prints a row that is given as its shape, its cells' texts, and the tag and value at each slot.
    #[inline(always)]
    pub fn cells(&mut self, shape: &Shape, texts: &[u8], cell: impl Fn(usize) -> (u8, i64)) {
        let room = shape.template().len() + (shape.slots() + 2) * CELL_ROOM;
        reserve(&mut self.buffer, self.len + room);
        let mut out = &mut self.buffer[..];
        let mut at = self.len;
        let Some((last_literal, literals)) = shape.literals.split_last() else { return };
        for (slot, literal) in literals.iter().enumerate() {
            let (tag, value) = cell(slot);
            let len = literal.len as usize;
            let window = if len <= LITERAL_HEAD {
                let near = &mut out[at as u32 as usize..at as u32 as usize + LITERAL_HEAD + CELL_ROOM];
                put(near, &literal.head);
                near[len..].first_chunk_mut::<CELL_ROOM>()
            } else {
                put_literal(&mut out[at..], shape, literal);
                out[at + len..].first_chunk_mut()
            };
            let Some(window) = window else { break };
            at += len;
            if tag >= tag::SPELLED {
                put(window, &value.to_le_bytes());
                at += usize::from(tag) % 16;
            } else if tag::is_text(tag) {
                let (quote, span) = (usize::from(tag == tag::STRING), tag::span_range(value));
                window[0] = b'"';
                if let Some(short) =
                    texts.get(span.start..span.start + 32).filter(|short| span.len() <= short.len())
                {
                    put(&mut window[quote..], short);
                    window[quote + span.len()] = b'"';
                    at += span.len() + 2 * quote;
                } else {
                    at += long_text(&mut self.buffer, at + quote, room, texts.get(span).unwrap_or_default())
                        + 2 * quote;
                    out = &mut self.buffer[..];
                }
            } else {
                at += match tag & tag::KIND {
                    ..tag::TIME => decimal(window, tag, value),
                    tag::TIME..tag::STRING => self.date.time(window, tag, value),
                    tag::NULL => put(window, b"null"),
                    _ if value == 0 => put(window, b"false"),
                    _ => put(window, b"true"),
                };
            }
        }
        self.len = at + put_literal(&mut out[at..], shape, last_literal);
    }
}

/// Writes `text` and a quote at `at`, leaving `room` after them.
#[inline(never)]
fn long_text(buffer: &mut Vec<u8>, at: usize, room: usize, text: &[u8]) -> usize {
    reserve(buffer, at + text.len() + room);
    buffer[at + text.len()] = b'"';
    put(&mut buffer[at..], text)
}

/// Spells, in place, those of a column's decimals that fit eight bytes. All have the tag `common`.
/// The loop has no branches, so that it runs on vectors.
#[inline(always)]
pub(crate) fn spell_decimals<const N: usize>(common: u8, tags: &mut [u8; N], values: &mut [i64; N]) {
    let scale = u64::from(common & tag::KIND);
    if scale > 6 {
        return;
    }
    let kept = u64::from(tag::kept_digits(common, scale as u8));
    let mut wide_tags = [0; N];
    for (tag, value) in wide_tags.iter_mut().zip(values) {
        let (magnitude, sign) = (value.unsigned_abs(), (*value as u64) >> 63);
        let (word, len) = short_decimal(magnitude & 0xff_ffff, scale, kept);
        let fits = (magnitude < 10_000_000) & (len + sign <= 8);
        *tag = if fits { u64::from(tag::SPELLED) + len + sign } else { common.into() };
        *value = if fits { (word << (8 * sign) | (u64::from(b'-') * sign)) as i64 } else { *value };
    }
    *tags = wide_tags.map(|tag| tag as u8);
}

/// The text and its length for a magnitude below 10⁷ and a scale below 7.
#[inline(always)]
fn short_decimal(magnitude: u64, scale: u64, kept: u64) -> (u64, u64) {
    let digits = eight_digits(magnitude as u32);
    // Counted from the top, since vectors have no instruction to count trailing zeros.
    let zeros_before = |word: u64| u64::from(word.leading_zeros()) / 8;
    let (leading_zeros, trailing_zeros) = (zeros_before(digits.swap_bytes()), zeros_before(digits));
    // The first of the eight digits is a zero, so the whole part can move down and make room for the point.
    let (text, point) = (digits | ASCII_ZEROS, 8 * (7 - scale));
    let text = (text >> 8) & ((1 << point) - 1) | u64::from(b'.') << point | text & (!0xff << point);
    let skipped = leading_zeros.min(7 - scale).wrapping_sub(1) % 8;
    let fraction = scale.saturating_sub(trailing_zeros).max(kept);
    (text >> (8 * skipped), (7 - scale).saturating_sub(skipped) + fraction + u64::from(fraction > 0))
}

#[inline(always)]
fn reserve(buffer: &mut Vec<u8>, len: usize) {
    #[cold]
    fn grow(buffer: &mut Vec<u8>, len: usize) {
        buffer.resize(len + len / 4 + 1024, 0);
    }
    if buffer.len() < len {
        grow(buffer, len);
    }
}

#[inline(always)]
fn put(out: &mut [u8], bytes: &[u8]) -> usize {
    out[..bytes.len()].copy_from_slice(bytes);
    bytes.len()
}

#[inline(always)]
fn put_literal(out: &mut [u8], shape: &Shape, literal: &Literal) -> usize {
    if literal.len as usize <= LITERAL_HEAD {
        put(out, &literal.head);
    } else {
        put(out, shape.literal_text(literal));
    }
    literal.len as usize
}

/// The eight decimal digits of `value`, one in each byte, the most significant in the lowest.
#[inline(always)]
fn eight_digits(value: u32) -> u64 {
    let fours = u64::from(value / 10_000) | u64::from(value % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let twos = hundreds | (fours - hundreds * 100) << 16;
    let tens = (twos * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (twos - tens * 10) << 8
}

/// `value`, which is less than 10⁸, as eight ASCII digits in little-endian order.
#[inline(always)]
pub(crate) fn eight_digits_text(value: u32) -> u64 {
    eight_digits(value) | ASCII_ZEROS
}

#[inline(always)]
fn decimal(out: &mut Window, tag: u8, value: i64) -> usize {
    let scale = usize::from(tag & tag::KIND);
    let magnitude = value.unsigned_abs();
    out[0] = b'-';
    let sign = usize::from(value < 0);
    let kept = usize::from(tag::kept_digits(tag, scale as u8));
    if magnitude >= 10_000_000 || scale > 6 {
        return sign + long_decimal(&mut out[sign..], magnitude, scale, kept);
    }
    let (word, len) = short_decimal(magnitude, scale as u64, kept as u64);
    put(&mut out[sign..], &word.to_le_bytes());
    sign + len as usize
}

#[inline(never)]
fn long_decimal(out: &mut [u8], magnitude: u64, scale: usize, kept: usize) -> usize {
    let mut digits = [0; 24];
    let parts = [magnitude / 10_u64.pow(16), magnitude / 100_000_000 % 100_000_000, magnitude % 100_000_000];
    for (place, part) in digits.chunks_exact_mut(8).zip(parts) {
        put(place, &eight_digits_text(part as u32).to_le_bytes());
    }
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let first = whole.iter().position(|&digit| digit != b'0').unwrap_or(whole.len() - 1);
    let point = put(out, &whole[first..]);
    out[point] = b'.';
    point + fraction_len(&mut out[point..], fraction, kept)
}

/// Writes `digits` after the point at the start of `out`; returns the length with trailing zeros trimmed.
fn fraction_len(out: &mut [u8], digits: &[u8], kept: usize) -> usize {
    put(&mut out[1..], digits);
    let count = digits.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1).max(kept);
    count + usize::from(count > 0)
}

/// A second of the day as `hh:mm:ss`, in little-endian order.
#[inline(always)]
pub(super) fn clock_text(second: u32) -> u64 {
    let parts = u64::from(second / 3600) | u64::from(second / 60 % 60) << 24 | u64::from(second % 60) << 48;
    let tens = (parts * 103) >> 10 & 0x000f_0000_0f00_000f;
    tens | (parts - tens * 10) << 8 | u64::from_le_bytes(*b"00:00:00")
}

impl LastDate {
    #[inline(always)]
    fn time(&mut self, out: &mut Window, tag: u8, value: i64) -> usize {
        let digits = usize::from((tag & tag::KIND) - tag::TIME);
        let (seconds, fraction) = tag::split_time(value, digits);
        if seconds.wrapping_sub(self.midnight) as u64 >= SECONDS_PER_DAY as u64 {
            self.move_to(seconds);
        }
        put(out, &self.text);
        put(&mut out[12..], &clock_text(seconds.wrapping_sub(self.midnight) as u32).to_le_bytes());

        let nanos = fraction * POWERS_OF_TEN[9 - digits] as u32;
        let first_eight = eight_digits(nanos / 10);
        out[20] = b'.';
        put(&mut out[21..], &(first_eight | ASCII_ZEROS).to_le_bytes());
        out[29] = b'0' + (nanos % 10) as u8;
        let needed = if nanos.is_multiple_of(10) { 8 - first_eight.leading_zeros() as usize / 8 } else { 9 };
        let count = needed.max(tag::kept_digits(tag, digits as u8).into());
        let end = 20 + count + usize::from(count > 0);
        end + put(&mut out[end..], b"Z\"")
    }

    #[inline(never)]
    fn move_to(&mut self, seconds: i64) {
        self.midnight = seconds.wrapping_sub(seconds.rem_euclid(SECONDS_PER_DAY));
        let date = EPOCH.saturating_add(SignedDuration::from_secs(self.midnight));
        let number =
            u32::from(date.year().unsigned_abs()) * 10_000 + date.month() as u32 * 100 + date.day() as u32;
        let digits = eight_digits_text(number).to_le_bytes();
        put(&mut self.text[1..], &digits[..4]);
        put(&mut self.text[6..], &digits[4..6]);
        put(&mut self.text[9..], &digits[6..]);
    }
}
