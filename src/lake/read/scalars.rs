//! Parquet's scalar types as JSON values.

use std::borrow::Cow;

use arrow_schema::TimeUnit;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, date};

use crate::query::Value;
use crate::query::external::Vector;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

pub(in crate::lake) fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

fn duration(count: i64, unit: TimeUnit) -> SignedDuration {
    let unit = per_second(unit);
    SignedDuration::new(count / unit, (count % unit * (1_000_000_000 / unit)) as i32)
}

/// The fewest of 0, 3, 6 or 9 that are exact, as in stored readings.
fn places(nanos: i32) -> usize {
    [1_000_000_000, 1_000_000, 1_000].into_iter().take_while(|unit| nanos % unit != 0).count() * 3
}

fn civil(since_1970: SignedDuration) -> Option<DateTime> {
    EPOCH.checked_add(since_1970).ok().filter(|civil| civil.year() >= 0)
}

/// RFC 3339, ending in `zone`. Outside the years that it can spell, the count stays a number.
pub fn timestamp(count: i64, unit: TimeUnit, zone: &str) -> Value {
    let spell = |civil: DateTime| format!("{civil:.*}{zone}", places(civil.subsec_nanosecond())).into();
    civil(duration(count, unit)).map_or(count.into(), spell)
}

pub(in crate::lake) fn day(days: i32) -> Value {
    civil(SignedDuration::from_hours(24 * i64::from(days)))
        .map_or(days.into(), |civil| civil.date().to_string().into())
}

pub fn time_of_day(count: i64, unit: TimeUnit) -> Value {
    let spell = |time: Time| format!("{time:.*}", places(time.subsec_nanosecond())).into();
    Time::MIN.checked_add(duration(count, unit)).map_or(count.into(), spell)
}

/// The float with the same shortest spelling, so that 21.1 does not become 21.100000381469727.
pub fn single(float: f32) -> f64 {
    // Up to six digits always survive, which covers most readings without any text.
    let power = match float.abs() {
        1e-3..1e1 => 1e5,
        1e1..1e3 => 1e3,
        1e3..1e5 => 1e1,
        _ => 0.0,
    };
    match (f64::from(float) * power).round() / power {
        short if short as f32 == float => short,
        _ => float.to_string().parse().unwrap_or(f64::NAN),
    }
}

/// `digits` is a whole number's text, of which the last `scale` digits come after the point.
pub fn decimal_text(digits: &str, scale: i8) -> String {
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let Ok(scale @ 1..) = usize::try_from(scale) else {
        return if scale == 0 {
            format!("{sign}{digits}")
        } else {
            format!("{sign}{digits}e{}", scale.unsigned_abs())
        };
    };
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{sign}{whole}.{fraction}")
}

pub fn decimal(digits: impl ToString, scale: i8) -> Value {
    Value::from_json(decimal_text(&digits.to_string(), scale)).unwrap_or(Value::Null)
}

pub fn float(float: impl Into<f64>) -> Value {
    Vector::number(float.into())
}

/// Older writers do not mark their strings as such.
pub fn bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| STANDARD.encode(bytes).into(), Value::from)
}

/// What follows `=` in a folder's name, as Hive and Spark spell it. `None` stands for null.
pub fn partition_value(spelled: &str) -> Option<Cow<'_, str>> {
    let text = percent_encoding::percent_decode_str(spelled).decode_utf8().unwrap_or(spelled.into());
    (spelled != "__HIVE_DEFAULT_PARTITION__").then_some(text)
}
