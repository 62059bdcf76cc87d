//! Values to JSON text.

use std::cell::Cell;
use std::fmt;
use std::io::Write;

use settee_storage::push_string;

use super::{Text, Value};

impl Value {
    /// Adds the value to `out` as JSON, with fields in order of name. JSON has no MISSING, which becomes `null`,
    /// and as in Couchbase bytes and numbers that are not finite become strings.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Missing | Self::Null => out.extend_from_slice(b"null"),
            Self::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
            Self::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
            Self::Float(number) => write_float(*number, out),
            Self::String(text) => push_string(out, text),
            Self::Array(array) => write_list(*b"[]", array, out, |value, out| value.write_json(out)),
            Self::Object(object) => write_fields(object.iter().map(|(name, value)| (name, value)), out),
            Self::Binary(bytes) => push_string(out, &format!("<binary ({} b)>", bytes.len())),
        }
    }

    /// As [`Self::write_json`], but an object's fields that `first` names come first, in that order.
    pub fn write_json_with(&self, first: &[Text], out: &mut Vec<u8>) {
        let Self::Object(object) = self else { return self.write_json(out) };
        let found = Cell::new(0);
        let named = first.iter().filter_map(|name| Some((name, object.get(name)?)));
        let named = named.inspect(|_| found.set(found.get() + 1));
        let others =
            object.iter().take_while(|_| found.get() < object.len()).map(|(name, value)| (name, value));
        let others = others.filter(|(name, _)| !first.contains(name));
        write_fields(named.chain(others), out);
    }

    /// The value as JSON.
    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::new();
        self.write_json(&mut json);
        json
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.to_json()))
    }
}

fn write_fields<'a>(fields: impl Iterator<Item = (&'a Text, &'a Value)>, out: &mut Vec<u8>) {
    write_list(*b"{}", fields, out, |(name, value), out| {
        push_string(out, name);
        out.push(b':');
        value.write_json(out);
    });
}

#[inline]
pub(super) fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}

/// The shortest decimal that reads back as the same number, with no exponent.
fn write_float(number: f64, out: &mut Vec<u8>) {
    let _ = match number {
        f64::INFINITY => out.write_all(b"\"+Infinity\""),
        f64::NEG_INFINITY => out.write_all(b"\"-Infinity\""),
        _ if number.is_nan() => out.write_all(b"\"NaN\""),
        0.0 => out.write_all(b"0"),
        // In this range serde_json prints the same, and sooner.
        _ if number.fract() != 0.0 && (1e-4..1e15).contains(&number.abs()) => {
            serde_json::to_writer(out, &number).map_err(Into::into)
        }
        _ => write!(out, "{number}"),
    };
}
