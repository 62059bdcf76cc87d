//! Zones: the least and greatest of each of a segment's columns, by which a scan can pass the segment over.

use super::column::Column;
use crate::codec::{Reader, put_signed, put_varint};
use crate::row::tag::{self, POWERS_OF_TEN};

/// A segment with more columns has zones only for the first.
const MAX_ZONES: usize = 256;

/// The range of some cells. Nulls do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Zone {
    /// No number is outside these.
    pub numbers: Option<(f64, f64)>,
    /// The first and last Unix seconds in which times fall.
    pub seconds: Option<(i64, i64)>,
    /// Whether there is anything else.
    pub has_others: bool,
}

impl Zone {
    pub(super) fn merge(&mut self, other: Self) {
        if let Some((least, most)) = other.numbers {
            self.numbers =
                Some(self.numbers.map_or((least, most), |own| (own.0.min(least), own.1.max(most))));
        }
        if let Some((first, last)) = other.seconds {
            self.seconds =
                Some(self.seconds.map_or((first, last), |own| (own.0.min(first), own.1.max(last))));
        }
        self.has_others |= other.has_others;
    }

    fn of(tag: u8, least: i64, most: i64) -> Self {
        match (tag::time_digits(tag), tag & tag::KIND) {
            (Some(digits), _) => Self {
                seconds: Some((tag::split_time(least, digits).0, tag::split_time(most, digits).0)),
                ..Self::default()
            },
            (None, scale @ ..=tag::MAX_SCALE) => {
                let number = |digits: i64| digits as f64 / POWERS_OF_TEN[usize::from(scale)] as f64;
                // Many digits are rounded twice.
                let (least, most) = (number(least).next_down().next_down(), number(most).next_up().next_up());
                Self { numbers: Some((least, most)), ..Self::default() }
            }
            (None, kind) => Self { has_others: kind != tag::NULL, ..Self::default() },
        }
    }
}

/// A column's zone so far: what is settled, and the range of the latest cells, which have one tag.
#[derive(Clone, Copy)]
struct Growing {
    settled: Zone,
    tag: u8,
    least: i64,
    most: i64,
}

impl Growing {
    const EMPTY: Self = Self {
        settled: Zone { numbers: None, seconds: None, has_others: false },
        tag: tag::NULL,
        least: 0,
        most: 0,
    };

    #[inline(always)]
    fn add(&mut self, tag: u8, least: i64, most: i64) {
        *self = match tag == self.tag {
            true => Self { least: self.least.min(least), most: self.most.max(most), ..*self },
            false => Self { settled: self.zone(), tag, least, most },
        };
    }

    fn zone(mut self) -> Zone {
        self.settled.merge(Zone::of(self.tag, self.least, self.most));
        self.settled
    }
}

/// The zones of one level of a segment's rows, as they are written.
#[derive(Default)]
pub(super) struct ZoneWriter {
    columns: Vec<Growing>,
    /// Whether some row is text that was not split, and so may hold anything anywhere.
    pub has_unsplit: bool,
}

impl ZoneWriter {
    /// Takes in a column that has just been written, so that its holes are filled.
    #[inline(always)]
    pub fn add(&mut self, number: usize, column: &Column, rows: usize) {
        if number >= self.columns.len() {
            self.columns.resize((number + 1).min(MAX_ZONES), Growing::EMPTY);
        }
        let Some(zone) = self.columns.get_mut(number) else { return };
        if column.has_one_tag(rows) {
            let first = column.values[0];
            let values =
                column.values.iter().enumerate().map(|(at, &value)| if at < rows { value } else { first });
            let (least, most) =
                values.fold((first, first), |(least, most), value| (least.min(value), most.max(value)));
            zone.add(column.tags[0], least, most);
        } else {
            (0..rows).for_each(|at| zone.add(column.tags[at], column.values[at], column.values[at]));
        }
    }

    pub fn encode(&self, columns: usize, out: &mut Vec<u8>) {
        let known = if self.has_unsplit { 0 } else { columns.min(MAX_ZONES) };
        put_varint(out, known as u64);
        for number in 0..known {
            let zone = self.columns.get(number).map(|column| column.zone()).unwrap_or_default();
            out.push(
                u8::from(zone.numbers.is_some())
                    | u8::from(zone.seconds.is_some()) << 1
                    | u8::from(zone.has_others) << 2,
            );
            zone.numbers
                .into_iter()
                .flat_map(<[f64; 2]>::from)
                .for_each(|number| out.extend_from_slice(&number.to_le_bytes()));
            zone.seconds.into_iter().flat_map(<[i64; 2]>::from).for_each(|second| put_signed(out, second));
        }
    }
}

/// The zones of one level's first columns.
pub(super) fn decode(reader: &mut Reader<'_>) -> Option<Vec<Zone>> {
    let count = reader.count().filter(|&count| count <= MAX_ZONES)?;
    let mut zone = || {
        let flags = reader.byte()?;
        let numbers = if flags & 1 == 0 {
            None
        } else {
            Some((f64::from_bits(reader.u64()?), f64::from_bits(reader.u64()?)))
        };
        let seconds = if flags & 2 == 0 { None } else { Some((reader.signed()?, reader.signed()?)) };
        Some(Zone { numbers, seconds, has_others: flags & 4 != 0 })
    };
    (0..count).map(|_| zone()).collect()
}
