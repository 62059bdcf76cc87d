//! A cell's tag says how to spell its 64-bit value.
//!
//! | Low five bits | Value |
//! |---|---|
//! | 0 to 17 | A decimal with that many fraction digits, as a scaled integer |
//! | 18 to 27 | A UTC time with 0 to 9 fraction digits, counted from 1970 in that unit |
//! | 28 | The span of a string's text, without its quotes |
//! | 29 | The span of text that is printed as it is |
//! | 30, 31 | `null`; `false` (0) or `true` (1) |
//!
//! A trim bit on a decimal or a time drops the fraction's trailing zeros, which lets `20.5` and `20.53`
//! share one tag in a column.

use std::ops::Range;

pub(crate) const MAX_SCALE: u8 = 17;
pub(crate) const TIME: u8 = 18;
pub(crate) const STRING: u8 = 28;
pub(crate) const VERBATIM: u8 = 29;
pub(crate) const NULL: u8 = 30;
pub(crate) const BOOL: u8 = 31;

pub(crate) const KIND: u8 = 0x1f;
/// Drops trailing zeros but keeps one fraction digit, as Python prints floats.
pub(crate) const TRIM_TO_ONE: u8 = 0x20;
/// Drops all trailing zeros, as JavaScript prints them.
pub(crate) const TRIM_ALL: u8 = 0x40;

/// Never stored: the value is up to eight bytes of text, and the rest of the tag is their number.
pub(crate) const SPELLED: u8 = 0x80;

pub(crate) const POWERS_OF_TEN: [i64; 19] = {
    let mut powers = [1; 19];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

pub(crate) const fn decimal(scale: usize) -> u8 {
    scale as u8
}

#[inline]
pub(crate) fn time_digits(tag: u8) -> Option<usize> {
    (TIME..STRING).contains(&(tag & KIND)).then(|| usize::from((tag & KIND) - TIME))
}

#[inline]
pub(crate) fn is_text(tag: u8) -> bool {
    tag & (KIND - 1) == STRING
}

/// How many of `digits` fraction digits are printed even if they are zeros.
#[inline]
pub(crate) fn kept_digits(tag: u8, digits: u8) -> u8 {
    match tag & !KIND {
        0 => digits,
        TRIM_TO_ONE => digits.min(1),
        _ => 0,
    }
}

/// A time cell's value as whole seconds and a fraction of `digits` digits.
#[inline]
pub(crate) fn split_time(value: i64, digits: usize) -> (i64, u32) {
    let split = |unit: i64| (value.div_euclid(unit), value.rem_euclid(unit) as u32);
    // Constant divisors for the usual precisions compile to multiplications.
    match digits {
        0 => (value, 0),
        3 => split(1_000),
        6 => split(1_000_000),
        9 => split(1_000_000_000),
        _ => split(POWERS_OF_TEN[digits]),
    }
}

#[inline]
pub(crate) fn span(start: usize, len: usize) -> i64 {
    ((start as u64) << 32 | len as u64) as i64
}

#[inline]
pub(crate) fn span_range(span: i64) -> Range<usize> {
    let start = (span as u64 >> 32) as usize;
    start..start + span as u32 as usize
}
