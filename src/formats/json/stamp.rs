//! Gives a JSON reading its `ts` in RFC 3339 UTC, and changes nothing else.

use std::borrow::Cow;

use settee_storage::push_string;

use super::members::{Member, for_each_member, scalar_text};
use crate::formats::error::{BadRow, utf8};
use crate::formats::rows::{RAW_TS, free_name, start_reading};
use crate::formats::time::{TimeReader, Utc};

/// What an object already holds that bears on its `ts`.
#[derive(Default)]
pub(super) struct OwnTs<'a> {
    member: Option<Member<'a>>,
    is_repeated: bool,
    has_raw: bool,
}

impl<'a> OwnTs<'a> {
    #[inline]
    pub fn notice(&mut self, member: Member<'a>) {
        if member.is_named("ts") {
            self.is_repeated |= self.member.replace(member).is_some();
        }
        self.has_raw |= member.is_named(RAW_TS);
    }

    /// Returns `object` if its `ts` is right already, and otherwise builds the reading in `json`.
    pub fn stamp<'b>(&self, object: &'b [u8], ts: &Utc, json: &'b mut Vec<u8>) -> Result<&'b [u8], BadRow> {
        if self.is_repeated {
            return Err(BadRow::new("the object has more than one \"ts\""));
        }
        let Some(own) = self.member else {
            start_reading(json, ts);
            json.push(b',');
            json.extend_from_slice(&object[1..]);
            return Ok(json);
        };
        if matches!(own.value, [b'"', text @ .., b'"'] if text == ts.as_bytes()) {
            return Ok(object);
        }
        json.clear();
        json.extend_from_slice(&object[..own.value_at]);
        json.push(b'"');
        json.extend_from_slice(ts.as_bytes());
        json.extend_from_slice(b"\",");
        if self.has_raw {
            let mut keys = foldhash::HashSet::default();
            for_each_member(object, |member| keys.extend(scalar_text(member.key)));
            push_string(json, &free_name(RAW_TS, |name| keys.contains(name)));
        } else {
            push_string(json, RAW_TS);
        }
        json.push(b':');
        json.extend_from_slice(&object[own.value_at..]);
        Ok(json)
    }
}

/// Returns a reading with its `ts` in RFC 3339 UTC. A `ts` in another form, such as an epoch or a
/// time with an offset, moves to `tsRaw`. The rest of the JSON is not validated.
pub fn with_utc_ts(json: &[u8]) -> Result<Cow<'_, [u8]>, BadRow> {
    let object = json.trim_ascii();
    let mut own = OwnTs::default();
    for_each_member(object, |member| own.notice(member)).ok_or_else(|| not_an_object(object))?;
    let time = own.member.and_then(|ts| scalar_text(ts.value)).ok_or_else(|| BadRow::lacks("time", "ts"))?;
    let ts = TimeReader::default().read(time.trim_ascii().as_bytes(), 0)?;
    let mut stamped = Vec::new();
    own.stamp(object, &ts, &mut stamped)?;
    Ok(if stamped.is_empty() { json.into() } else { stamped.into() })
}

/// What a full parser finds wrong with `text`, if anything.
pub(super) fn syntax_error(text: &[u8]) -> Option<BadRow> {
    let parsed = utf8(text).map(serde_json::from_str::<serde::de::IgnoredAny>);
    parsed.map_or_else(Some, |parsed| {
        parsed.err().map(|error| BadRow::new(format!("not JSON: {error} of the object")))
    })
}

pub(super) fn not_an_object(text: &[u8]) -> BadRow {
    syntax_error(text).unwrap_or(BadRow::new("not a JSON object"))
}
