//! Values as compact bytes, from which they come back exactly: a tag, and then what that type needs.

use bytes::Bytes;
use ecow::EcoVec;
use foldhash::HashMap;

use crate::{Object, Text, Value};

const MISSING: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const INT: u8 = 4;
const FLOAT: u8 = 5;
const STRING: u8 = 6;
const ARRAY: u8 = 7;
const OBJECT: u8 = 8;
const BINARY: u8 = 9;

/// This many field names, of up to so many bytes, are written as numbers from 1. Any other follows a 0.
const MAX_NAMES: usize = 127;
const MAX_NAME_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Encoder {
    /// What [`read`] needs.
    pub names: Vec<Text>,
    numbers: HashMap<Text, u8>,
}

impl Encoder {
    pub fn write(&mut self, value: &Value, out: &mut Vec<u8>) {
        match value {
            Value::Missing => out.push(MISSING),
            Value::Null => out.push(NULL),
            Value::Bool(value) => out.push(if *value { TRUE } else { FALSE }),
            Value::Int(number) => {
                out.push(INT);
                write_count((number << 1 ^ number >> 63) as u64, out);
            }
            Value::Float(number) => {
                out.push(FLOAT);
                out.extend_from_slice(&number.to_le_bytes());
            }
            Value::String(text) => {
                out.push(STRING);
                write_bytes(text.as_bytes(), out);
            }
            Value::Binary(bytes) => {
                out.push(BINARY);
                write_bytes(bytes, out);
            }
            Value::Array(array) => {
                out.push(ARRAY);
                write_count(array.len() as u64, out);
                array.iter().for_each(|element| self.write(element, out));
            }
            Value::Object(object) => {
                out.push(OBJECT);
                write_count(object.len() as u64, out);
                for (name, value) in object.iter() {
                    self.write_name(name, out);
                    self.write(value, out);
                }
            }
        }
    }

    fn write_name(&mut self, name: &Text, out: &mut Vec<u8>) {
        if let Some(&number) = self.numbers.get(name) {
            out.push(number);
        } else if self.names.len() < MAX_NAMES && name.len() <= MAX_NAME_BYTES {
            self.names.push(name.clone());
            self.numbers.insert(name.clone(), self.names.len() as u8);
            out.push(self.names.len() as u8);
        } else {
            out.push(0);
            write_bytes(name.as_bytes(), out);
        }
    }
}

/// Takes one value from the front of `input`. None if there is no such thing there.
pub(super) fn read(input: &mut &[u8], names: &[Text]) -> Option<Value> {
    Some(match *input.split_off_first()? {
        MISSING => Value::Missing,
        NULL => Value::Null,
        tag @ (FALSE | TRUE) => Value::Bool(tag == TRUE),
        INT => read_count(input).map(|folded| Value::Int((folded >> 1) as i64 ^ -(folded as i64 & 1)))?,
        FLOAT => Value::Float(f64::from_le_bytes(input.split_off(..8)?.try_into().ok()?)),
        STRING => Value::String(read_text(input)?),
        BINARY => Bytes::copy_from_slice(read_bytes(input)?).into(),
        ARRAY => Value::Array(read_list(input, |input| read(input, names))?),
        OBJECT => Value::Object(Object::from_sorted(read_list(input, |input| {
            let name = match *input.split_off_first()? {
                0 => read_text(input)?,
                number => names.get(usize::from(number) - 1)?.clone(),
            };
            Some((name, read(input, names)?))
        })?)),
        _ => return None,
    })
}

fn read_list<T: Clone>(input: &mut &[u8], item: impl Fn(&mut &[u8]) -> Option<T>) -> Option<EcoVec<T>> {
    let count = read_count(input)? as usize;
    let mut list = EcoVec::with_capacity(count.min(input.len()));
    for _ in 0..count {
        list.push(item(input)?);
    }
    Some(list)
}

fn read_text(input: &mut &[u8]) -> Option<Text> {
    str::from_utf8(read_bytes(input)?).ok().map(Text::from)
}

pub(super) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_count(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

#[inline]
pub(super) fn read_bytes<'b>(input: &mut &'b [u8]) -> Option<&'b [u8]> {
    let length = read_count(input)? as usize;
    input.split_off(..length)
}

/// Seven bits a byte, the lowest first.
#[inline]
fn write_count(mut count: u64, out: &mut Vec<u8>) {
    while count >= 0x80 {
        out.push(count as u8 | 0x80);
        count >>= 7;
    }
    out.push(count as u8);
}

#[inline]
fn read_count(input: &mut &[u8]) -> Option<u64> {
    let mut count = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *input.split_off_first()?;
        count |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(count);
        }
    }
    None
}
