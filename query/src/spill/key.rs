//! Values as bytes that compare as the values do. No value's bytes begin with another's, so terms can be joined.

use crate::Value;

/// From here on, a float does not hold every integer.
const LARGE: f64 = (1_u64 << 53) as f64;
/// Ends a string or an array. It is below whatever else could come next.
const END: u8 = 0;
/// Moves the tags of MISSING and NULL above all others.
const LAST: u8 = 0x80;

/// How one term sorts.
#[derive(Clone, Copy)]
pub(crate) struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

/// Adds a term that sorts in `direction`.
#[inline]
pub(crate) fn write_directed(value: &Value, direction: Direction, out: &mut Vec<u8>) {
    let start = out.len();
    write(value, out);
    if !value.is_valued() && direction.nulls_first == direction.descending {
        out[start] |= LAST;
    }
    if direction.descending {
        invert(&mut out[start..]);
    }
}

/// Adds a term that sorts in the collation's own order.
pub(crate) fn write(value: &Value, out: &mut Vec<u8>) {
    out.push(value.rank() + 1);
    match value {
        Value::Missing | Value::Null => {}
        Value::Bool(value) => out.push((*value).into()),
        Value::Int(number) => write_number(*number as f64, |near| i128::from(*number) - near as i128, out),
        Value::Float(number) => write_number(*number, |_| 0, out),
        Value::String(text) => write_text(text, out),
        Value::Array(array) => {
            array.iter().for_each(|element| write(element, out));
            out.push(END);
        }
        Value::Object(object) => {
            out.extend_from_slice(&(object.len() as u32).to_be_bytes());
            for (name, value) in object.iter() {
                let start = out.len();
                write_text(name, out);
                invert(&mut out[start..]);
                write(value, out);
            }
        }
        Value::Binary(bytes) => out.extend(bytes.iter().flat_map(|&byte| [END + 1, byte]).chain([END])),
    }
}

/// The nearest float and, where that may not be exact, how far off it is.
#[inline]
fn write_number(near: f64, remainder: impl FnOnce(f64) -> i128, out: &mut Vec<u8>) {
    // Adding zero turns -0 into 0.
    let bits = (near + 0.0).to_bits();
    let ordered = if near < 0.0 { !bits } else { bits | 1 << 63 };
    out.extend_from_slice(&if near.is_nan() { 0 } else { ordered }.to_be_bytes());
    if near.abs() >= LARGE {
        out.extend_from_slice(&((remainder(near) + 0x8000) as u16).to_be_bytes());
    }
}

/// UTF-8 has no byte 255, so each can move up to leave room for the end.
#[inline]
fn write_text(text: &str, out: &mut Vec<u8>) {
    out.extend(text.as_bytes().iter().map(|byte| byte + 1));
    out.push(END);
}

#[inline]
fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}
