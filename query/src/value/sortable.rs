//! Values as bytes that sort as the values do. No value's bytes are the start of another's, so values can be joined.
//!
//! Indexes store these, so they are part of the file format.

use crate::{Object, Text, Value};

/// Ends a string or an array.
const END: u8 = 0;
/// Goes before one more than a byte that is this or less.
const ESCAPE: u8 = 1;

const MISSING: u8 = 2;
const NULL: u8 = 3;
const FALSE: u8 = 4;
const TRUE: u8 = 5;
const NUMBER: u8 = 6;
const STRING: u8 = 7;
const ARRAY: u8 = 8;
const OBJECT: u8 = 9;
const BINARY: u8 = 10;

/// In either direction, every value's first byte is at least this, and less than [`PAST_LAST`].
pub(crate) const FIRST: u8 = MISSING;
pub(crate) const PAST_LAST: u8 = !MISSING + 1;

/// From here up, a float does not hold every whole number, so what it is out by follows it.
const GAPS_FROM: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
const SIGN: u64 = 1 << 63;

/// Adds a value's bytes. Returns whether [`decode`] would give that very value, and not only an equal one.
pub(crate) fn encode(value: &Value, descending: bool, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    let is_exact = ascending(value, out);
    if descending {
        invert(&mut out[start..]);
    }
    is_exact
}

/// What the bytes of every string that starts with `prefix` start with.
pub(crate) fn encode_prefix(prefix: &str, descending: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(&prefix.into(), descending, &mut bytes);
    bytes.pop();
    bytes
}

#[inline]
pub(crate) fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// [`encode`] in the collation's own order.
pub(crate) fn ascending(value: &Value, out: &mut Vec<u8>) -> bool {
    let mut is_exact = true;
    match value {
        Value::Missing => out.push(MISSING),
        Value::Null => out.push(NULL),
        Value::Bool(value) => out.push(if *value { TRUE } else { FALSE }),
        &Value::Int(whole) if (whole as f64).abs() < GAPS_FROM => number(whole as f64, 0, out),
        &Value::Int(whole) => number(whole as f64, (i128::from(whole) - whole as f64 as i128) as i16, out),
        &Value::Float(float) => {
            number(float, 0, out);
            is_exact = value.as_i64().is_none();
        }
        Value::String(string) => text(STRING, string.as_bytes(), out),
        Value::Binary(bytes) => {
            text(BINARY, bytes, out);
            is_exact = false;
        }
        Value::Array(elements) => {
            out.push(ARRAY);
            elements.iter().for_each(|element| is_exact &= ascending(element, out));
            out.push(END);
        }
        Value::Object(fields) => {
            out.push(OBJECT);
            out.extend((fields.len() as u32).to_be_bytes());
            for (name, value) in fields.iter() {
                // Of two objects, the one that lacks the earlier name comes first.
                encode(&name.clone().into(), true, out);
                is_exact &= ascending(value, out);
            }
        }
    }
    is_exact
}

#[inline]
fn number(float: f64, rest: i16, out: &mut Vec<u8>) {
    // Adding zero makes -0 plain 0.
    let bits = match (float + 0.0).to_bits() {
        _ if float.is_nan() => 0,
        bits if bits & SIGN == 0 => bits | SIGN,
        bits => !bits,
    };
    out.push(NUMBER);
    out.extend(bits.to_be_bytes());
    if float.abs() >= GAPS_FROM {
        out.extend((rest ^ i16::MIN).to_be_bytes());
    }
}

#[inline]
fn text(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    if bytes.iter().fold(u8::MAX, |least, &byte| least.min(byte)) > ESCAPE {
        out.extend_from_slice(bytes);
    } else {
        for &byte in bytes {
            out.extend_from_slice(
                &[ESCAPE, byte.wrapping_add(1), byte][if byte <= ESCAPE { 0..2 } else { 2..3 }],
            );
        }
    }
    out.push(END);
}

/// The value that `bytes` start with, unless it is cut short.
pub(crate) fn decode(bytes: &[u8], descending: bool) -> Option<Value> {
    Reader::new(bytes, descending).value()
}

/// The bytes of each of an entry's values, up to the first that is cut short.
pub(crate) fn components<'b>(mut bytes: &'b [u8], descending: &[bool]) -> impl Iterator<Item = &'b [u8]> {
    descending.iter().map_while(move |&descending| {
        let mut reader = Reader::new(bytes, descending);
        reader.skip()?;
        bytes.split_off(..bytes.len() - reader.rest.len())
    })
}

struct Reader<'b> {
    rest: &'b [u8],
    /// What each byte has been XORed with.
    mask: u8,
}

impl<'b> Reader<'b> {
    fn new(rest: &'b [u8], descending: bool) -> Self {
        Self { rest, mask: if descending { u8::MAX } else { 0 } }
    }

    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk::<N>()?;
        self.rest = rest;
        Some(bytes.map(|byte| byte ^ self.mask))
    }

    fn escaped(&mut self) -> Option<&'b [u8]> {
        let (text, rest) = self.rest.split_at(memchr::memchr(END ^ self.mask, self.rest)?);
        self.rest = &rest[1..];
        Some(text)
    }

    fn skip(&mut self) -> Option<()> {
        if self.rest.first()? ^ self.mask == STRING {
            self.escaped().map(drop)
        } else {
            self.value().map(drop)
        }
    }

    fn text(&mut self) -> Option<Vec<u8>> {
        let mask = self.mask;
        let mut bytes = self.escaped()?.iter().map(|byte| byte ^ mask);
        let mut text = Vec::with_capacity(bytes.len());
        while let Some(byte) = bytes.next() {
            text.push(if byte == ESCAPE { bytes.next()?.wrapping_sub(1) } else { byte });
        }
        Some(text)
    }

    fn number(&mut self) -> Option<Value> {
        let bits = u64::from_be_bytes(self.bytes()?);
        let float = f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN });
        let rest = if float.abs() >= GAPS_FROM { i16::from_be_bytes(self.bytes()?) ^ i16::MIN } else { 0 };
        let whole = i64::try_from((float as i128).saturating_add(rest.into())).ok();
        Some(whole.filter(|_| float.fract() == 0.0).map_or(Value::Float(float), Value::Int))
    }

    fn value(&mut self) -> Option<Value> {
        let [tag] = self.bytes()?;
        Some(match tag {
            MISSING => Value::Missing,
            NULL => Value::Null,
            FALSE | TRUE => Value::Bool(tag == TRUE),
            NUMBER => self.number()?,
            STRING => str::from_utf8(&self.text()?).ok()?.into(),
            BINARY => bytes::Bytes::from(self.text()?).into(),
            ARRAY => {
                let mut elements = Vec::new();
                while self.rest.first()? ^ self.mask != END {
                    elements.push(self.value()?);
                }
                self.rest = &self.rest[1..];
                elements.into()
            }
            OBJECT => {
                let count = u32::from_be_bytes(self.bytes()?);
                (0..count).map(|_| self.field()).collect::<Option<Object>>()?.into()
            }
            _ => return None,
        })
    }

    fn field(&mut self) -> Option<(Text, Value)> {
        self.mask = !self.mask;
        let name = self.value();
        self.mask = !self.mask;
        Some((name?.as_str()?.into(), self.value()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_sort_as_values_do_and_give_them_back() {
        let json = r#"[null, false, true, 0, -1, 1.5, -1.5, 1e300, -1e300, 1e-300, 9007199254740991, 9007199254740992,
            9007199254740993, -9007199254740993, 9223372036854775807, -9223372036854775808, 9223372036854775808, 1e18,
            1000000000000000000, "", "a", "a\u0000", "a\u0001", "a\u0000b", "a\u0002", "ab", "é", [], [null], [[]], [1],
            [1, 2], [1, "a"], ["a"], ["a", ""], {}, {"a": 1}, {"a": 2}, {"b": 1}, {"ab": 0}, {"": []}, {"a": 1, "b": {"c": 1}}]"#;
        let mut values = Value::from_json(json).unwrap().as_array().unwrap().to_vec();
        values.extend([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1.0].map(Value::Float));
        values.extend([
            Value::Missing,
            vec![Value::Missing].into(),
            bytes::Bytes::from_static(b"\0\xff").into(),
        ]);
        for descending in [false, true] {
            let bytes_of = |value| {
                let mut bytes = Vec::new();
                (encode(value, descending, &mut bytes), bytes)
            };
            for a in &values {
                let (is_exact, bytes) = bytes_of(a);
                let decoded = decode(&bytes, descending).unwrap();
                assert_eq!(decoded, *a);
                assert!(!is_exact || format!("{decoded:?}") == format!("{a:?}"), "{a:?}");
                assert!((FIRST..PAST_LAST).contains(&bytes[0]));
                assert_eq!(components(&bytes[..bytes.len() - 1], &[descending]).count(), 0);
                assert!(components(&bytes.repeat(2), &[descending; 2]).eq([&bytes[..]; 2]));
                for b in &values {
                    let expected = if descending { b.cmp(a) } else { a.cmp(b) };
                    assert_eq!(bytes.cmp(&bytes_of(b).1), expected, "{a:?} and {b:?}");
                }
            }
        }
    }
}
