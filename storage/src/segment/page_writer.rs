//! Builds a page: up to 32 versions in key order, with everything needed to read them but the schema.

use std::sync::Arc;

use super::frame::FrameWriter;
use super::ints::{self, FRAME, Ints};
use super::schema::Schema;
use super::texts::TextsWriter;
use super::{HEAD_COLUMNS, HeadColumn, IN_TIME_ORDER, MAX_KEY_DIGITS};
use crate::codec::{common_prefix_len, put_sized, put_varint};
use crate::item::{CAS_COUNTER_BITS, Traits};
use crate::row::Row;
use crate::version::{Form, Head};

/// A page ends after the version that takes it past either, which bounds what one get decodes.
const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_ROWS: usize = 1024;
/// Neighbouring rows of one series are alike and those of two are not, so a page or a frame that has
/// this much ends where the series does. One with less would be mostly header.
const MIN_PAGE_ENTRIES: usize = 16;
const MIN_PAGE_ROWS: usize = 64;
const MIN_FRAME_ROWS: usize = 8;

#[derive(Default)]
pub(super) struct PageWriter {
    entries: usize,
    keys: Vec<u8>,
    key_lens: Ints,
    heads: [Ints; HEAD_COLUMNS],
    traits: TextsWriter,
    last_traits: Option<(Arc<Traits>, i64)>,
    texts: TextsWriter,
    envelopes: FrameWriter,
    elements: FrameWriter,
    rows: usize,
    /// The time of the current version's last element, while its elements are in order.
    last_time: Option<(i64, u32)>,
    frame_count: usize,
    frame_list: Vec<u8>,
    frames: Vec<u8>,
    scratch: Vec<u8>,
}

impl PageWriter {
    pub fn is_empty(&self) -> bool {
        self.entries == 0
    }

    /// Adds the zones of all the pages that it has written, for a schema with this many columns.
    pub fn encode_zones(&self, columns: usize, out: &mut Vec<u8>) {
        [&self.envelopes, &self.elements].iter().for_each(|frames| frames.zones.encode(columns, out));
    }

    /// Whether the next version belongs in a new page.
    pub fn is_full(&self, new_series: bool) -> bool {
        self.entries == FRAME
            || self.rows >= MAX_ROWS
            || self.texts.len() + self.traits.len() >= MAX_TEXT_BYTES
            || new_series && (self.entries >= MIN_PAGE_ENTRIES || self.rows >= MIN_PAGE_ROWS)
    }

    /// Starts a version. Its envelope must follow, and then its elements.
    pub fn begin(&mut self, key: &[u8], Head { meta, form, base }: &Head, new_series: bool) {
        if new_series && self.elements.rows() >= MIN_FRAME_ROWS {
            self.end_frame();
        }
        let traits = self.traits_number(&meta.traits);
        let at = self.entries;
        self.entries += 1;
        self.keys.extend_from_slice(key);
        self.key_lens[at] = key.len() as i64;
        self.last_time = (*form == Form::Array).then_some((i64::MIN, 0));
        for (column, value) in [
            (HeadColumn::Seq, meta.seq as i64),
            (HeadColumn::CasLessSeq, meta.cas.0.wrapping_sub(meta.seq).rotate_right(CAS_COUNTER_BITS) as i64),
            (HeadColumn::Rev, meta.rev as i64),
            (HeadColumn::Size, meta.size.into()),
            (HeadColumn::Expiry, meta.expiry.into()),
            (HeadColumn::Traits, traits),
            (HeadColumn::Form, *form as i64 | if self.last_time.is_some() { IN_TIME_ORDER } else { 0 }),
            (HeadColumn::Base, base.0 as i64),
            (HeadColumn::Elements, 0),
        ] {
            self.heads[column as usize][at] = value;
        }
    }

    pub fn envelope(&mut self, row: Row<'_>, schema: &mut Schema) {
        self.envelopes.push(row, schema, &mut self.texts);
    }

    #[inline]
    pub fn element(&mut self, row: Row<'_>, schema: &mut Schema) {
        let at = (self.entries - 1) % FRAME;
        if let Some(last) = self.last_time {
            self.last_time = row.time().filter(|&time| time >= last);
            if self.last_time.is_none() {
                self.heads[HeadColumn::Form as usize][at] &= !IN_TIME_ORDER;
            }
        }
        self.heads[HeadColumn::Elements as usize][at] += 1;
        self.rows += 1;
        self.elements.push(row, schema, &mut self.texts);
        if self.elements.rows() == FRAME {
            self.end_frame();
        }
    }

    /// Writes the page, which must not be empty, and starts the next.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> std::io::Result<()> {
        self.end_frame();
        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        out.push(self.entries as u8);
        self.put_keys(out);
        self.heads.iter().for_each(|column| ints::encode(out, &column[..self.entries]));
        self.traits.finish(out)?;
        self.texts.finish(out)?;
        self.scratch.clear();
        self.envelopes.finish(&mut self.scratch);
        put_sized(out, &self.scratch);
        put_varint(out, self.frame_count as u64);
        out.append(&mut self.frame_list);
        out.append(&mut self.frames);
        let checksum = crc32fast::hash(&out[start + 4..]);
        out[start..start + 4].copy_from_slice(&checksum.to_le_bytes());

        self.keys.clear();
        self.last_traits = None;
        (self.entries, self.rows, self.frame_count) = (0, 0, 0);
        Ok(())
    }

    fn put_keys(&mut self, out: &mut Vec<u8>) {
        let lens = &mut self.key_lens[..self.entries];
        let (first, last) =
            (&self.keys[..lens[0] as usize], &self.keys[self.keys.len() - lens[lens.len() - 1] as usize..]);
        // Keys that come from a malformed page may be out of order.
        let shared =
            lens.iter().fold(common_prefix_len(first, last), |shared, &len| shared.min(len as usize));
        put_sized(out, &first[..shared]);
        lens.iter_mut().for_each(|len| *len -= shared as i64);
        let mut rest = &self.keys[..];
        let suffixes = lens.iter().map(move |&len| {
            let suffix;
            (suffix, rest) = rest[shared..].split_at(len as usize);
            suffix
        });
        let digits = lens[0] as usize;
        let is_number = |suffix: &[u8]| suffix.len() == digits && suffix.iter().all(u8::is_ascii_digit);
        if (1..=MAX_KEY_DIGITS).contains(&digits) && suffixes.clone().all(is_number) {
            let mut numbers = [0; FRAME];
            for (number, suffix) in numbers.iter_mut().zip(suffixes) {
                *number = suffix.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'));
            }
            out.push(digits as u8);
            ints::encode(out, &numbers[..lens.len()]);
        } else {
            out.push(0);
            ints::encode(out, lens);
            suffixes.for_each(|suffix| out.extend_from_slice(suffix));
        }
    }

    fn traits_number(&mut self, traits: &Arc<Traits>) -> i64 {
        match &self.last_traits {
            Some((last, number)) if last == traits => *number,
            _ => {
                self.scratch.clear();
                traits.encode(&mut self.scratch);
                self.last_traits.insert((traits.clone(), self.traits.number(&self.scratch, 0))).1
            }
        }
    }

    fn end_frame(&mut self) {
        if self.elements.rows() > 0 {
            self.frame_count += 1;
            self.frame_list.push(self.elements.rows() as u8);
            let start = self.frames.len();
            self.elements.finish(&mut self.frames);
            put_varint(&mut self.frame_list, (self.frames.len() - start) as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_out_of_order_may_be_shorter_than_what_its_neighbours_share() {
        let mut page = PageWriter { entries: 3, keys: b"ab1ab2".into(), ..PageWriter::default() };
        page.key_lens[..3].copy_from_slice(&[3, 0, 3]);
        let mut out = Vec::new();
        page.put_keys(&mut out);
        assert!(out.ends_with(b"ab1ab2"));
    }
}
