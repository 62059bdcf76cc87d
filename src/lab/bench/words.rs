//! Figures as people write them.

use std::time::Duration;

use indicatif::HumanCount;

/// To three digits, in powers of 1,000: `1.33 MB`.
pub fn bytes(bytes: f64) -> String {
    const UNITS: [&str; 7] = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];
    let (mut value, mut power) = (bytes, 0);
    while value >= 999.5 && power + 1 < UNITS.len() {
        (value, power) = (value / 1000.0, power + 1);
    }
    format!("{} {}", number(if power == 0 { value.round() } else { value }), UNITS[power])
}

/// To three digits, or whole if it has more: `0.25`, `12.5`, `11,904`.
pub fn number(value: f64) -> String {
    if value >= 99.95 {
        return count(value.round() as u64);
    }
    let text = format!("{value:.*}", if value < 9.995 { 2 } else { 1 });
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// With commas between the thousands.
pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// `1 unit`, `2,100 units`, `0.5 days`.
pub fn counted(amount: f64, noun: &str) -> String {
    let amount = number(amount);
    format!("{amount} {noun}{}", if amount == "1" { "" } else { "s" })
}

/// In the largest unit that it is a whole number of, as options take it: `15m`, `1d`, `2ms`.
pub fn span(span: Duration) -> String {
    let units =
        [("d", 86_400_000_000), ("h", 3_600_000_000), ("m", 60_000_000), ("s", 1_000_000), ("ms", 1000)];
    let micros = span.as_micros();
    let fitting = units.into_iter().find(|&(_, size)| micros >= size && micros.is_multiple_of(size));
    let (name, size) = fitting.unwrap_or((if micros == 0 { "ms" } else { "us" }, 1));
    format!("{}{name}", micros / size)
}

/// `850 µs`, `2.5 ms`, `3.01 s`.
pub fn micros(micros: f64) -> String {
    match micros {
        ..999.5 => format!("{} µs", number(micros)),
        ..999_500.0 => format!("{} ms", number(micros / 1e3)),
        _ => format!("{} s", number(micros / 1e6)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!(
            [0.0, 999.0, 999.7, 1_334_000.0, 2e13].map(bytes),
            ["0 B", "999 B", "1 kB", "1.33 MB", "20 TB"]
        );
        assert_eq!([0.25, 10.0, 99.99, 11_904.4].map(number), ["0.25", "10", "100", "11,904"]);
        assert_eq!([0, 90, 900, 86_400].map(Duration::from_secs).map(span), ["0ms", "90s", "15m", "1d"]);
    }
}
