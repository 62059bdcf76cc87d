//! Time zones, as options and headers name them.

use jiff::tz::{Offset, TimeZone};

use super::written::number;
use super::{BadRow, quoted};

/// Abbreviations with one common meaning, and their hours east.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i8); 29] = [
    ("UTC", 0), ("GMT", 0), ("Z", 0), ("WET", 0), ("WEST", 1), ("CET", 1), ("CEST", 2),
    ("MEZ", 1), ("MESZ", 2), ("EET", 2), ("EEST", 3), ("JST", 9), ("AEST", 10), ("AEDT", 11),
    ("AWST", 8), ("NZST", 12), ("NZDT", 13), ("KST", 9), ("SGT", 8), ("HKT", 8), ("MSK", 3),
    ("SAST", 2), ("EST", -5), ("EDT", -4), ("CDT", -5), ("MST", -7), ("MDT", -6), ("PST", -8),
    ("PDT", -7),
];

/// Abbreviations that stand for several zones, or for one whose offset changes.
const VAGUE_ABBREVIATIONS: [&str; 11] =
    ["CST", "IST", "BST", "AST", "ADT", "GST", "SST", "ET", "CT", "MT", "PT"];

pub(super) fn abbreviation(word: &[u8]) -> Option<Offset> {
    let (_, hours) = ABBREVIATIONS.iter().find(|(name, _)| name.as_bytes() == word)?;
    Offset::from_hours(*hours).ok()
}

/// Reads `+2`, `-05`, `+0530` or `+05:30` from the start of `text`, and returns the rest too.
pub(super) fn leading_offset(text: &[u8]) -> Option<(Offset, &[u8])> {
    let (sign, text) = match text {
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => (-1, text.strip_prefix("\u{2212}".as_bytes())?),
    };
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (hours, minutes, rest) = match (digits.len(), rest) {
        (4, _) => (number(&digits[..2])?, number(&digits[2..])?, rest),
        (1 | 2, [b':', tens, ones, rest @ ..]) => (number(digits)?, number(&[*tens, *ones])?, rest),
        (1 | 2, [b'.', b'5', rest @ ..]) => (number(digits)?, 30, rest),
        (1 | 2, _) => (number(digits)?, 0, rest),
        _ => return None,
    };
    let seconds = (hours < 24 && minutes < 60).then(|| sign * (hours * 3600 + minutes * 60) as i32)?;
    Some((Offset::from_seconds(seconds).ok()?, rest))
}

/// The zone of times that carry no offset.
#[derive(Clone, Debug)]
pub(crate) struct Zone {
    pub rules: TimeZone,
    pub name: String,
}

impl Zone {
    pub fn fixed(offset: Offset) -> Self {
        let (sign, minutes) = (if offset.is_negative() { '-' } else { '+' }, offset.seconds().abs() / 60);
        let name = match minutes {
            0 => "UTC".to_owned(),
            _ => format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60),
        };
        Self { rules: TimeZone::fixed(offset), name }
    }

    /// Reads an IANA name, an offset, or `UTC` or `GMT` with an offset.
    pub fn parse(text: &str) -> Option<Self> {
        let upper = text.trim().to_ascii_uppercase();
        let offset = upper.strip_prefix("UTC").or(upper.strip_prefix("GMT")).unwrap_or(&upper);
        match leading_offset(offset.as_bytes()) {
            Some((offset, [])) => Some(Self::fixed(offset)),
            _ => Self::named(text.trim()).or_else(|| abbreviation(upper.as_bytes()).map(Self::fixed)),
        }
    }

    fn named(name: &str) -> Option<Self> {
        let rules = TimeZone::get(name).ok().filter(|rules| !rules.is_unknown())?;
        Some(Self { name: rules.iana_name().unwrap_or(name).to_owned(), rules })
    }

    /// Finds a zone in a column's name or a title, as in `Date Time, GMT+02:00`. An error if the text
    /// names a zone but not one offset, as `CST` and `CET/CEST` do.
    pub fn stated_in(text: &str) -> Option<Result<Self, BadRow>> {
        let iana = text.split(|letter: char| !(letter.is_ascii_alphabetic() || "/_-".contains(letter)));
        if let Some(zone) = iana.filter(|word| word.contains('/')).find_map(Self::named) {
            return Some(Ok(zone));
        }
        let packed = text.to_ascii_uppercase().replace([' ', '_'], "").replace("UTCOFFSET", "ZONE");
        let starts = ["UTC", "GMT", "(", "[", "ZONE:", "ZONE=", "ZONE,"];
        let offset = starts.iter().flat_map(|start| packed.match_indices(start)).find_map(|(at, start)| {
            leading_offset(&packed.as_bytes()[at + start.len()..]).map(|(offset, _)| offset)
        });
        if let Some(offset) = offset {
            return Some(Ok(Self::fixed(offset)));
        }
        let words = text.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| word.len() > 1);
        let mut named = words.filter_map(|word| match word {
            "UTC" | "Utc" | "utc" => packed.contains("UTC").then_some(Some(Offset::UTC)),
            _ if VAGUE_ABBREVIATIONS.contains(&word) => Some(None),
            _ => abbreviation(word.as_bytes()).map(Some),
        });
        let first = named.next()?;
        Some(first.filter(|_| named.all(|other| other == first)).map(Self::fixed).ok_or_else(|| {
            let text = quoted(text.as_bytes());
            BadRow::new(format!(
                "the zone in {text} is not one known offset; pass --tz with a name such as America/Chicago"
            ))
        }))
    }

    pub fn has_clock_changes(&self) -> bool {
        self.rules.following(jiff::Timestamp::UNIX_EPOCH).next().is_some()
    }
}
