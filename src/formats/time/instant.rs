//! An instant, its RFC 3339 spelling, and epochs.

use jiff::Timestamp;
use jiff::tz::Offset;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// An instant, and how many fraction digits its source had.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Instant {
    pub at: Timestamp,
    pub digits: u8,
}

/// An instant in RFC 3339 UTC.
pub(crate) struct Utc {
    text: [u8; 30],
    len: usize,
}

impl Utc {
    pub fn as_bytes(&self) -> &[u8] {
        &self.text[..self.len]
    }
}

impl Instant {
    /// Keeps the fewest of 0, 3, 6 or 9 fraction digits that are exact.
    pub fn exact(at: Timestamp) -> Self {
        let digits = match at.subsec_nanosecond() {
            0 => 0,
            nanos if nanos % 1_000_000 == 0 => 3,
            nanos if nanos % 1_000 == 0 => 6,
            _ => 9,
        };
        Self { at, digits }
    }

    /// `None` before the year 0, which RFC 3339 cannot spell.
    pub fn to_utc(self) -> Option<Utc> {
        let civil = Offset::UTC.to_datetime(self.at);
        let mut text = *b"0000-00-00T00:00:00.000000000Z";
        put_digits(&mut text[0..4], u32::try_from(civil.year()).ok()?);
        let parts = [civil.month(), civil.day(), civil.hour(), civil.minute(), civil.second()];
        for (at, part) in [5, 8, 11, 14, 17].into_iter().zip(parts) {
            put_digits(&mut text[at..at + 2], part as u32);
        }
        let mut zone_at = 19;
        if self.digits > 0 {
            put_digits(&mut text[20..29], civil.subsec_nanosecond() as u32);
            zone_at = 20 + usize::from(self.digits);
        }
        text[zone_at] = b'Z';
        Some(Utc { text, len: zone_at + 1 })
    }
}

#[inline]
fn put_digits(digits: &mut [u8], mut value: u32) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
}

/// A decimal number without a sign: its whole part, and the first nine digits of its fraction.
#[derive(Clone, Copy)]
pub(super) struct Count {
    whole: u64,
    billionths: u32,
}

impl Count {
    /// Parses `123`, `123.5`, `123,5` or `1.235e2` without passing through a float.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if (1..=19).contains(&text.len()) && text.iter().all(u8::is_ascii_digit) {
            let whole = text.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
            return Some(Self { whole, billionths: 0 });
        }
        let (mantissa, exponent) = split_at_either(text, b'e', b'E');
        let exponent: u8 = exponent.map_or(Some(0), |text| str::from_utf8(text).ok()?.parse().ok())?;
        let (whole, fraction) = split_at_either(mantissa, b'.', b',');
        let fraction = fraction.unwrap_or_default();
        if whole.is_empty() || !whole.iter().chain(fraction).all(u8::is_ascii_digit) {
            return None;
        }
        // A spreadsheet shows 1700000123456 as 1.7E+12, and the lost digits cannot be recovered.
        if exponent > 0 && whole.len() + fraction.len() < 7 {
            return None;
        }
        let mut digits = whole.iter().chain(fraction).map(|digit| digit - b'0').chain(std::iter::repeat(0));
        let whole = (digits.by_ref().take(whole.len() + usize::from(exponent)))
            .try_fold(0_u64, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
        Some(Self { whole, billionths: digits.take(9).fold(0, |sum, digit| sum * 10 + u32::from(digit)) })
    }

    /// The instant this many units after 1970, where a second has `per_second` units.
    pub fn since_1970(self, per_second: u32) -> Option<Instant> {
        let nanos_per_unit = 1_000_000_000 / per_second;
        let second = i64::try_from(self.whole / u64::from(per_second)).ok()?;
        let units = (self.whole % u64::from(per_second)) as u32;
        let nanos = units * nanos_per_unit + self.billionths / per_second;
        Timestamp::new(second, nanos as i32).ok().map(Instant::exact)
    }

    /// Reads the count in the one unit that puts it between 1973 and 2286.
    pub fn as_epoch(self) -> Option<Instant> {
        match self.whole.checked_ilog10()? {
            8..=9 => self.since_1970(1),
            11..=12 => self.since_1970(1_000),
            14..=15 => self.since_1970(1_000_000),
            17..=18 => self.since_1970(1_000_000_000),
            _ => None,
        }
    }

    /// Reads the count as a spreadsheet's days since 1899-12-30, to the nearest millisecond.
    pub fn as_spreadsheet_days(self) -> Option<jiff::civil::DateTime> {
        const DAYS_TO_1970: i128 = 25_569;
        let billionths =
            (i128::from(self.whole) - DAYS_TO_1970) * NANOS_PER_SECOND + i128::from(self.billionths);
        let millis = (billionths * 86_400 + 500_000).div_euclid(1_000_000);
        Some(Offset::UTC.to_datetime(Timestamp::from_millisecond(millis.try_into().ok()?).ok()?))
    }
}

fn split_at_either(text: &[u8], one: u8, other: u8) -> (&[u8], Option<&[u8]>) {
    match text.iter().position(|&byte| byte == one || byte == other) {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}
