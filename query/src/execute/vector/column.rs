//! A vector: a small code for each row of a block, and the value that each code stands for.

use std::borrow::Cow;
use std::ops::{Bound, Range};
use std::sync::Arc;

use settee_storage::columns::{Kind, prefetch};

use super::arrays::Arrays;
use super::ranks::{self, Spelling};
use crate::Value;
use crate::value::{EXACT, POWERS_OF_TEN};

/// A list of more values than this does not stay in a core's cache.
const MANY_LISTED: usize = 4_096;
/// Working on this many rows takes as long as a value takes to come from memory.
const ROWS_AHEAD: usize = 16;

#[derive(Clone)]
pub(super) struct Column {
    pub codes: Arc<Codes>,
    pub domain: Arc<Domain>,
}

pub(super) enum Codes {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    U64(Vec<u64>),
}

/// One of the widths of code.
pub(super) trait Code: Copy + Ord + std::hash::Hash + Default + Into<u64> {
    /// The low bits.
    fn of(code: u64) -> Self;
    fn minus(self, other: Self) -> Self;
}

macro_rules! codes {
    ($($width:ty),*) => {$(
        impl Code for $width {
            #[inline(always)]
            fn of(code: u64) -> Self {
                code as Self
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}
codes!(u8, u16, u32, u64);

/// Compiles `$body` for each width of code, with `$slice` as the codes.
macro_rules! with_codes {
    ($column:expr, |$slice:ident| $body:expr) => {
        match &*$column.codes {
            $crate::execute::vector::column::Codes::U8($slice) => $body,
            $crate::execute::vector::column::Codes::U16($slice) => $body,
            $crate::execute::vector::column::Codes::U32($slice) => $body,
            $crate::execute::vector::column::Codes::U64($slice) => $body,
        }
    };
}
pub(super) use with_codes;

impl Codes {
    /// In the narrowest width that has room for `count` different codes.
    pub fn collect(count: u64, codes: impl Iterator<Item = u64>) -> Self {
        match count {
            ..=0x100 => Self::U8(codes.map(Code::of).collect()),
            0x101..=0x1_0000 => Self::U16(codes.map(Code::of).collect()),
            0x1_0001..=0x1_0000_0000 => Self::U32(codes.map(Code::of).collect()),
            _ => Self::U64(codes.collect()),
        }
    }
}

/// The values of codes from 0 on: some that are listed, evenly spaced ones that need no list, and more that are listed.
#[derive(Clone, Default)]
pub(super) struct Domain {
    pub low: Vec<Value>,
    pub run: Option<Run>,
    /// In place of a run: numbers that have been worked out.
    pub floats: Vec<f64>,
    /// In place of either: arrays that are put together when they are asked for.
    pub arrays: Option<Arc<Arrays>>,
    pub high: Vec<Value>,
    /// The run's values, if they are slow to make and few.
    pub spelled: Vec<Value>,
    /// Whether the values rise with their codes, so that comparing codes compares them.
    pub is_ordered: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Run {
    pub unit: Unit,
    pub first: i64,
    pub step: i64,
    pub count: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    /// The digits of numbers with this many places.
    Decimal(u32),
    /// Times in seconds with this many places, which are all spelled.
    Time(u8),
    /// The [ranks] of times with up to this many places.
    Ranked(u8),
}

impl Run {
    #[inline]
    pub fn at(&self, index: u64) -> i64 {
        self.first.wrapping_add((index as i64).wrapping_mul(self.step))
    }
}

impl Unit {
    #[inline]
    pub fn value(self, stored: i64) -> Value {
        match self {
            Self::Decimal(scale) => Value::from_decimal(stored, scale as usize),
            Self::Time(places) => Kind::time(places)
                .spell(stored, |json| str::from_utf8(&json[1..json.len() - 1]).unwrap_or_default().into()),
            Self::Ranked(most) => {
                let time = Spelling::with_rank(stored, most);
                Self::Time(time.places).value(time.count())
            }
        }
    }

    /// For times, how many of it there are in a second.
    pub fn per_second(self) -> Option<i64> {
        match self {
            Self::Decimal(_) => None,
            Self::Time(places) => Some(10_i64.pow(places.into())),
            Self::Ranked(most) => Some(ranks::per_second(most)),
        }
    }
}

impl Domain {
    pub fn listed(values: Vec<Value>) -> Self {
        Self { low: values, ..Self::default() }
    }

    pub fn len(&self) -> u64 {
        self.run_codes().end + self.high.len() as u64
    }

    #[inline]
    pub fn run_codes(&self) -> Range<u64> {
        let first = self.low.len() as u64;
        let count = match (&self.run, &self.arrays) {
            (Some(run), _) => run.count,
            (None, Some(arrays)) => arrays.len() as u64,
            (None, None) => self.floats.len() as u64,
        };
        first..first + count
    }

    #[inline(always)]
    pub fn value(&self, code: u64) -> Cow<'_, Value> {
        if let Some(value) = self.low.get(code as usize) {
            return Cow::Borrowed(value);
        }
        let codes = self.run_codes();
        match &self.run {
            Some(_) if let Some(value) = self.spelled.get((code - codes.start) as usize) => {
                Cow::Borrowed(value)
            }
            Some(run) if code < codes.end => Cow::Owned(run.unit.value(run.at(code - codes.start))),
            None if code < codes.end => Cow::Owned(match &self.arrays {
                Some(arrays) => arrays.value((code - codes.start) as usize),
                None => Value::from_float(self.floats[(code - codes.start) as usize]),
            }),
            _ => Cow::Borrowed(&self.high[(code - codes.end) as usize]),
        }
    }

    /// Whether it seems to be a domain of numbers.
    pub fn has_numbers(&self) -> bool {
        match self.run {
            Some(run) => matches!(run.unit, Unit::Decimal(_)),
            None => {
                !self.floats.is_empty()
                    || self.low.get(self.low.len() / 2).is_some_and(|it| it.as_f64().is_some())
            }
        }
    }

    /// NaN for a value that is no number.
    #[inline(always)]
    pub fn number(&self, code: u64) -> f64 {
        let index = code.wrapping_sub(self.low.len() as u64);
        match &self.run {
            Some(run @ Run { unit: Unit::Decimal(scale), .. }) if index < run.count => {
                run.at(index) as f64 / POWERS_OF_TEN[*scale as usize]
            }
            None if let Some(number) = self.floats.get(index as usize) => *number,
            _ => self.value(code).as_f64().unwrap_or(f64::NAN),
        }
    }

    /// As [`Self::number`], for as many codes as `out` has room for.
    pub fn numbers<C: Code>(&self, codes: &[C], out: &mut [f64]) {
        let pairs = out.iter_mut().zip(codes.iter().map(|&code| to_u64(code)));
        match self.run {
            // All of this is exact but the division, so it can be done in floats, several at a time.
            Some(run @ Run { unit: Unit::Decimal(scale), .. })
                if self.len() == run.count
                    && run.count < 1 << 31
                    && [run.first, run.at(run.count - 1)].iter().all(|end| end.unsigned_abs() < EXACT) =>
            {
                let (first, step, divisor) =
                    (run.first as f64, run.step as f64, POWERS_OF_TEN[scale as usize]);
                pairs.for_each(|(out, code)| *out = (first + f64::from(code as i32) * step) / divisor);
            }
            _ => pairs.for_each(|(out, code)| *out = self.number(code)),
        }
    }

    /// In an ordered domain, the first code that is neither MISSING nor NULL.
    pub fn first_valued(&self) -> u64 {
        self.low.iter().take_while(|value| !value.is_valued()).count() as u64
    }

    /// In an ordered domain, the codes of the values within some bounds.
    pub fn within(&self, low: Bound<&Value>, high: Bound<&Value>) -> Range<u64> {
        let end_of = |bound: Bound<&Value>, is_high: bool| match bound {
            Bound::Unbounded => {
                if is_high {
                    self.len()
                } else {
                    0
                }
            }
            Bound::Included(limit) | Bound::Excluded(limit) => {
                let takes_equal = matches!(bound, Bound::Included(_)) == is_high;
                self.count_while(|value| if takes_equal { value <= limit } else { value < limit })
            }
        };
        end_of(low, false)..end_of(high, true)
    }

    fn count_while(&self, holds: impl Fn(&Value) -> bool) -> u64 {
        let holds = |code: u64| holds(&self.value(code));
        let (mut low, mut high) = (0, self.len());
        // A whole block is mostly on one side of a bound.
        match high.checked_sub(1) {
            Some(last) if holds(last) => return high,
            Some(_) if holds(0) => {}
            _ => return 0,
        }
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            if holds(middle) { low = middle } else { high = middle }
        }
        high
    }
}

impl Column {
    pub fn new(codes: Codes, domain: Domain) -> Self {
        Self { codes: Arc::new(codes), domain: Arc::new(domain) }
    }

    #[inline]
    pub fn code(&self, row: u32) -> u64 {
        with_codes!(self, |codes| to_u64(codes[row as usize]))
    }

    #[inline(always)]
    pub fn value(&self, row: u32) -> Cow<'_, Value> {
        self.domain.value(self.code(row))
    }

    /// Asks for a later row's value, since rows in order jump about in a sorted list.
    #[inline]
    pub fn look_past(&self, row: usize) {
        let low = &self.domain.low;
        if low.len() > MANY_LISTED
            && let Some(code) = with_codes!(self, |codes| codes.get(row + ROWS_AHEAD).copied().map(to_u64))
        {
            prefetch(low.get(code as usize..=code as usize).unwrap_or_default());
        }
    }

    /// Reads a row's code, and asks for its string if it has a listed one.
    #[inline]
    pub fn prefetch(&self, row: u32) {
        if let Some(Value::String(text)) = self.domain.low.get(std::hint::black_box(self.code(row)) as usize)
        {
            prefetch(text.as_bytes().get(..1).unwrap_or_default());
        }
    }

    /// As [`Self::value`], but straight into a variable.
    #[inline]
    pub fn put(&self, row: u32, variable: &mut Value) {
        let code = self.code(row);
        let index = code.wrapping_sub(self.domain.low.len() as u64);
        match &self.domain.run {
            Some(run) if index < run.count && self.domain.spelled.is_empty() => {
                *variable = run.unit.value(run.at(index))
            }
            _ => variable.clone_from(&self.domain.value(code)),
        }
    }
}

#[inline(always)]
pub(super) fn to_u64(code: impl Code) -> u64 {
    code.into()
}
