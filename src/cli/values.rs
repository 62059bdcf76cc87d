//! Parsers for the values of options.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use settee::{Durability, Expiry, MaxTtl};

/// A `bucket.scope`.
#[derive(Clone)]
pub struct Scope(String);

impl Scope {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The bucket's name and the scope's.
    pub fn names(&self) -> (&str, &str) {
        self.0.rsplit_once('.').unwrap_or_default()
    }
}

impl FromStr for Scope {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.rsplit_once('.') {
            Some((bucket, scope)) if !bucket.is_empty() && !scope.is_empty() => Ok(Self(name.to_owned())),
            _ => Err("write it as BUCKET.SCOPE, such as fleet._default"),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Reads `90s`, `15m`, `1h30m` or `30d`. A day is 24 hours.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let signed = signed.map_err(|_| "write a duration as 90s, 15m, 24h, 30d or 2w")?;
    signed.try_into().map_err(|_| "a duration cannot be negative")
}

pub fn durability(text: &str) -> Result<Durability, &'static str> {
    match duration(text) {
        Ok(Duration::ZERO) => Ok(Durability::Always),
        Ok(interval) => Ok(Durability::Interval(interval)),
        Err(_) if text == "always" => Ok(Durability::Always),
        Err(_) => Err("write always, or an interval such as 1s or 200ms"),
    }
}

/// As in the SDKs, a bare number is seconds, and zero is never.
pub fn ttl(text: &str) -> Result<Expiry, &'static str> {
    match text {
        "never" => Ok(Expiry::Never),
        _ => lifetime(text).map(Expiry::After),
    }
}

pub fn max_ttl(text: &str) -> Result<MaxTtl, &'static str> {
    match text {
        "inherit" => Ok(MaxTtl::Inherit),
        "never" => Ok(MaxTtl::Unlimited),
        // The store refuses what is past its limit, and names it.
        _ => Ok(MaxTtl::Seconds(
            lifetime(text)?.as_nanos().div_ceil(1_000_000_000).try_into().unwrap_or(u32::MAX),
        )),
    }
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    text.parse().map(Duration::from_secs).or_else(|_| duration(text))
}

/// Reads `500MB`, `1.5GB` or `4GiB`. As in `du`, a bare `K`, `M`, `G` or `T` counts in 1,024s.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = text[number.len()..].to_ascii_uppercase();
    let scale =
        (1..).zip(["K", "M", "G", "T"]).find_map(|(power, prefix)| match unit.strip_prefix(prefix)? {
            "B" => Some(1000_f64.powi(power)),
            "" | "IB" => Some(1024_f64.powi(power)),
            _ => None,
        });
    let bytes = scale.zip(number.trim().parse::<f64>().ok()).map(|(scale, number)| (scale * number).round());
    let bytes = bytes.filter(|bytes| (1.0..1e18).contains(bytes));
    bytes.map(|bytes| bytes as u64).ok_or("write a size with its unit, as in 500MB, 1.5GB or 4GiB")
}

pub fn flags(text: &str) -> Result<u32, ParseIntError> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 16))
}
