//! Numbers as tables write them, respelled as JSON with their digits unchanged.

use super::options::DecimalMark;

/// Separators of thousands other than the point and the comma.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

impl DecimalMark {
    pub(super) fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

/// Whether `text` is a JSON number with no exponent and, if so, whether it has a fraction.
#[inline]
pub(super) fn plain_number(text: &[u8]) -> Option<bool> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if whole == 0 || (whole > 1 && digits[0] == b'0') {
        return None;
    }
    match &digits[whole..] {
        [] => Some(false),
        [b'.', fraction @ ..] if !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit) => {
            Some(true)
        }
        _ => None,
    }
}

/// Appends `text` as a JSON number. If it is no number with that mark, appends nothing.
pub(super) fn push_number(json: &mut Vec<u8>, text: &str, mark: DecimalMark) -> bool {
    let start = json.len();
    let is_number = try_push(json, text, mark).is_some();
    if !is_number {
        json.truncate(start);
    }
    is_number
}

fn try_push(json: &mut Vec<u8>, text: &str, mark: DecimalMark) -> Option<()> {
    let (decimal, group) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let unsigned = text.strip_prefix(['-', '\u{2212}']).inspect(|_| json.push(b'-'));
    let (mut whole, mut rest) = split_digits(unsigned.or(text.strip_prefix('+')).unwrap_or(text));
    let has_whole = !whole.is_empty();
    let separator = rest.chars().next().filter(|&next| next == group || GROUP_MARKS.contains(&next));
    if let Some(separator) = separator {
        if !(1..=3).contains(&whole.len()) || whole.starts_with('0') {
            return None;
        }
        while let Some(grouped) = rest.strip_prefix(separator) {
            json.extend_from_slice(whole.as_bytes());
            (whole, rest) = Some(split_digits(grouped)).filter(|(digits, _)| digits.len() == 3)?;
        }
    } else {
        whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    }
    json.extend_from_slice(whole.as_bytes());
    let (fraction, rest) = rest.strip_prefix(decimal).map_or(("", rest), split_digits);
    if !fraction.is_empty() {
        json.push(b'.');
        json.extend_from_slice(fraction.as_bytes());
    } else if !has_whole {
        return None;
    }
    if !rest.is_empty() {
        let exponent = rest.strip_prefix(['e', 'E']).filter(|_| separator.is_none())?;
        // Past 10^308 a reader would see infinity, so this is likelier a hexadecimal id.
        exponent.parse().ok().filter(|exponent: &i16| (-400..=308).contains(exponent))?;
        json.extend_from_slice(rest.as_bytes());
    }
    Some(())
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
