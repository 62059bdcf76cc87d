//! Nanoseconds to and from text such as `1h2m3.5s`.

use super::iso::{fraction, write_fraction, write_short_fraction};
use crate::functions::{Args, OrNull, Outcome, named};

const SECOND: u64 = 1_000_000_000;
const UNITS: &[(&str, u64)] = &[
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("µs", 1000),
    ("μs", 1000),
    ("us", 1000),
    ("ns", 1),
];

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `1m30s`.
    Legacy,
    /// `0:01:30.000`.
    Interval,
    /// `90.000`.
    Seconds,
    /// `90.000s`.
    Compatible,
}

const STYLES: &[(&str, Style)] = &[
    ("legacy", Style::Legacy),
    ("interval", Style::Interval),
    ("seconds", Style::Seconds),
    ("compatible", Style::Compatible),
];

fn style(args: Args) -> Outcome<Option<Style>> {
    args.optional(1, |args, index| named(STYLES, args.str(index)?).or_null())
}

pub fn write(args: Args) -> Outcome {
    let signed = args[0].as_i64().unwrap_or(args.number(0)? as i64);
    let (style, nanoseconds) = (style(args)?.unwrap_or(Style::Legacy), signed.unsigned_abs());
    let (seconds, rest) = (nanoseconds / SECOND, (nanoseconds % SECOND) as i32);
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    let (whole, rest, unit) = match style {
        Style::Interval => (format!("{hours}:{minutes:02}:{:02}", seconds % 60), rest, ""),
        Style::Seconds => (seconds.to_string(), rest, ""),
        Style::Compatible => (seconds.to_string(), rest, "s"),
        Style::Legacy if hours > 0 => (format!("{hours}h{minutes}m{}", seconds % 60), rest, "s"),
        Style::Legacy if minutes > 0 => (format!("{minutes}m{}", seconds % 60), rest, "s"),
        Style::Legacy => {
            let &(name, unit) = UNITS.iter().find(|unit| unit.1 <= nanoseconds).unwrap_or(&("s", SECOND));
            ((nanoseconds / unit).to_string(), (nanoseconds % unit * (SECOND / unit)) as i32, name)
        }
    };
    let mut digits = Vec::new();
    if style == Style::Legacy {
        write_short_fraction(b'.', rest, 9, &mut digits);
    } else {
        digits.push(b'.');
        write_fraction(
            rest,
            if rest % 1000 != 0 {
                9
            } else if rest % 1_000_000 != 0 {
                6
            } else {
                3
            },
            &mut digits,
        );
    }
    Ok(format!("{}{whole}{}{unit}", if signed < 0 { "-" } else { "" }, String::from_utf8_lossy(&digits))
        .into())
}

pub fn read(args: Args) -> Outcome {
    let text = args.str(0)?;
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let nanoseconds = match style(args)? {
        Some(Style::Legacy | Style::Compatible) => with_units(unsigned),
        Some(Style::Seconds) => amount(unsigned, SECOND),
        Some(Style::Interval) => interval(unsigned),
        None => interval(unsigned).or_else(|| with_units(unsigned)),
    };
    let nanoseconds = i64::try_from(nanoseconds.or_null()?).or_null()?;
    Ok(if text.starts_with('-') { -nanoseconds } else { nanoseconds }.into())
}

/// A decimal number of units.
fn amount(text: &str, unit: u64) -> Option<u64> {
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    if !whole.bytes().chain(decimals.bytes()).all(|digit| digit.is_ascii_digit())
        || whole.len() + decimals.len() == 0
    {
        return None;
    }
    let billionths = fraction(&decimals.as_bytes()[..decimals.len().min(9)]).map_or(0, |found| found.0);
    let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    whole.checked_mul(unit)?.checked_add((billionths as u128 * u128::from(unit) / u128::from(SECOND)) as u64)
}

fn interval(text: &str) -> Option<u64> {
    let mut fields = text.rsplitn(3, ':').zip([SECOND, 60 * SECOND, 3600 * SECOND]);
    fields.try_fold(0_u64, |sum, (field, unit)| sum.checked_add(amount(field, unit)?))
}

fn with_units(mut text: &str) -> Option<u64> {
    let mut sum = 0_u64;
    while text != "0" || sum > 0 {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic)?);
        text = rest.trim_start_matches(char::is_alphabetic);
        let unit = UNITS.iter().find(|unit| unit.0 == &rest[..rest.len() - text.len()])?;
        sum = sum.checked_add(amount(number, unit.1)?)?;
        if text.is_empty() {
            break;
        }
    }
    Some(sum)
}
