//! JSON text to values, building only the parts that are needed.

use std::borrow::Cow;

use ecow::EcoVec;
use settee_storage::subdoc::{container_end, scan_string};

use super::{MAX_DEPTH, Needs, Object, Text, Value};
use crate::{Error, Result};

/// Whole numbers of up to this many digits are floats exactly.
const EXACT_DIGITS: usize = 15;
pub(crate) const EXACT: u64 = 10_u64.pow(EXACT_DIGITS as u32);
pub(crate) const POWERS_OF_TEN: [f64; 19] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18];

impl Value {
    /// Reads JSON text.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        let json = json.as_ref();
        if settee_storage::is_json(json) {
            return Self::from_valid_json(json, &Needs::ALL);
        }
        let cause = serde_json::from_slice::<serde_json::Value>(json).err();
        Err(Error::evaluation(cause.map_or("not JSON".into(), |cause| format!("not JSON: {cause}"))))
    }

    /// Reads the needed parts of text that is known to be JSON, such as a stored document's.
    pub(crate) fn from_valid_json(json: &[u8], needs: &Needs) -> Result<Self> {
        Reader { json, at: 0 }
            .value(needs, MAX_DEPTH)
            .ok_or_else(|| Error::evaluation(format!("a JSON value is nested more than {MAX_DEPTH} deep")))
    }

    /// Reads a JSON number. A whole one that fits keeps all of its digits.
    pub(crate) fn from_number(text: &[u8]) -> Option<Self> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let (mut whole, mut scale, mut is_plain) = (0_i64, None, digits.len() <= EXACT_DIGITS);
        for (at, &byte) in digits.iter().enumerate().take(EXACT_DIGITS) {
            match byte {
                b'0'..=b'9' => whole = whole * 10 + i64::from(byte - b'0'),
                b'.' => scale = Some(digits.len() - at - 1),
                _ => is_plain = false,
            }
        }
        let whole = if digits.len() < text.len() { -whole } else { whole };
        match scale {
            None if is_plain => Some(Self::Int(whole)),
            Some(scale) if is_plain => Some(Self::from_decimal(whole, scale)),
            _ => {
                let text = str::from_utf8(text).ok()?;
                text.parse().map(Self::Int).or_else(|_| text.parse().map(Self::from_float)).ok()
            }
        }
    }

    /// `digits` with the last `scale` of them after the point. Unless that is 0, they must be below [`EXACT`].
    #[inline]
    pub(crate) fn from_decimal(digits: i64, scale: usize) -> Self {
        // Both are exact, so their quotient is rounded once, as reading the text would be.
        if scale == 0 { Self::Int(digits) } else { Self::from_float(digits as f64 / POWERS_OF_TEN[scale]) }
    }

    /// So that `5.0` behaves as `5` does, however it was stored.
    #[inline]
    pub(crate) fn from_float(number: f64) -> Self {
        let whole = number as i64;
        if whole as f64 == number && whole.unsigned_abs() < EXACT {
            Self::Int(whole)
        } else {
            Self::Float(number)
        }
    }
}

/// The string that JSON spells with `text` between quotes. Half of a surrogate pair becomes U+FFFD.
#[inline]
pub(crate) fn unescape(text: &[u8]) -> Cow<'_, str> {
    if !text.contains(&b'\\') {
        return str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::Borrowed);
    }
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<String, E> {
            // Half a pair comes as three bad bytes, of which only the first is 0xed.
            let chunks = bytes.utf8_chunks();
            Ok(chunks
                .flat_map(|chunk| [chunk.valid(), if chunk.invalid() == [0xed] { "\u{fffd}" } else { "" }])
                .collect())
        }
    }
    let quoted = [b"\"", text, b"\""].concat();
    let mut reader = serde_json::Deserializer::from_slice(&quoted);
    serde::Deserializer::deserialize_bytes(&mut reader, Lossy).unwrap_or_default().into()
}

struct Reader<'a> {
    json: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    /// Moves to the next byte that is neither white space nor a separator, and returns it.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.get(self.at)? {
                b',' | b':' | 0..=b' ' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Moves past `bracket` if it is next.
    #[inline]
    fn closes(&mut self, bracket: u8) -> Option<bool> {
        let closes = self.peek()? == bracket;
        self.at += usize::from(closes);
        Some(closes)
    }

    fn value(&mut self, needs: &Needs, depth: usize) -> Option<Value> {
        Some(match self.peek()? {
            b'"' => Value::String(self.text()?),
            b'{' => Value::Object(self.object(needs, depth.checked_sub(1)?)?),
            b'[' => {
                self.at += 1;
                let (mut array, depth) = (EcoVec::new(), depth.checked_sub(1)?);
                while !self.closes(b']')? {
                    array.push(match needs.of_elements() {
                        Some(needs) => self.value(needs, depth)?,
                        None => self.skip().map(|()| Value::Null)?,
                    });
                }
                Value::Array(array)
            }
            _ => match self.word() {
                b"null" => Value::Null,
                b"true" => Value::Bool(true),
                b"false" => Value::Bool(false),
                number => Value::from_number(number).filter(|_| !number.is_empty())?,
            },
        })
    }

    fn object(&mut self, needs: &Needs, depth: usize) -> Option<Object> {
        self.at += 1;
        let mut fields = EcoVec::with_capacity(if needs.all { 8 } else { needs.fields.len() });
        while !self.closes(b'}')? {
            let field = if needs.all {
                Some((self.text()?, needs))
            } else {
                let (spelling, is_escaped) = self.string()?;
                let unescaped = is_escaped.then(|| unescape(spelling));
                let name = unescaped.as_ref().map_or(spelling, |name| name.as_bytes());
                // Names seldom share both their length and their first letter, which saves a call to compare them.
                let is_it = |wanted: &[u8]| {
                    wanted.len() == name.len() && wanted.first() == name.first() && wanted == name
                };
                let wanted = needs.fields.iter().find(|(wanted, _)| is_it(wanted.as_bytes()));
                wanted.map(|(name, needs)| (name.clone(), needs))
            };
            let Some((name, of_field)) = field else {
                self.skip()?;
                continue;
            };
            fields.push((name, self.value(of_field, depth)?));
            // Nothing follows the outermost object, so the rest of that need not even be skipped.
            let has = |(name, _): &(Text, Needs)| fields.iter().any(|field| field.0 == *name);
            if depth == MAX_DEPTH - 1
                && !needs.all
                && fields.len() == needs.fields.len()
                && needs.fields.iter().all(has)
            {
                break;
            }
        }
        // Of repeated names the first counts, as it does for a sub-document path.
        fields.make_mut().reverse();
        Some(Object::from(fields))
    }

    /// The string that starts here.
    #[inline]
    fn text(&mut self) -> Option<Text> {
        let (spelling, is_escaped) = self.string()?;
        Some(match str::from_utf8(spelling) {
            Ok(text) if !is_escaped => text.into(),
            _ => Text::from(&*unescape(spelling)),
        })
    }

    /// What is between the quotes of the string that starts here, and whether that has an escape.
    #[inline]
    fn string(&mut self) -> Option<(&'a [u8], bool)> {
        let start = self.at + 1;
        let (end, is_escaped) = scan_string(self.json, self.at)?;
        self.at = end;
        Some((&self.json[start..end - 1], is_escaped))
    }

    #[inline]
    fn word(&mut self) -> &'a [u8] {
        let rest = &self.json[self.at..];
        let length =
            rest.iter().position(|&byte| matches!(byte, b',' | b'}' | b']' | 0..=b' ')).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    #[inline]
    fn skip(&mut self) -> Option<()> {
        match self.peek()? {
            b'"' => drop(self.string()?),
            b'{' | b'[' => self.at = container_end(self.json, self.at, usize::MAX).ok()?,
            b'}' | b']' => return None,
            _ => drop(self.word()),
        }
        Some(())
    }
}
