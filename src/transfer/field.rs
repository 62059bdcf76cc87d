//! Finds, removes and adds a document's fields, leaving all its other bytes as they are.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr;
use settee_storage::push_string;
use settee_storage::subdoc::{Path, members};

/// A member of an object, perhaps within others.
pub(super) struct Field {
    /// As the user wrote it.
    pub text: String,
    names: Vec<String>,
}

impl Field {
    /// The outermost object's member with just this name.
    pub fn named(name: &str) -> Self {
        Self { text: name.into(), names: vec![name.into()] }
    }

    /// Reads `a.b` or `` `a.b`.c ``. In a table it must be one of `columns`, which needs no backticks.
    pub fn parse(text: &str, columns: Option<&[String]>) -> Result<Self, String> {
        if columns.is_some_and(|columns| columns.iter().any(|column| column == text)) {
            return Ok(Self::named(text));
        }
        let path = Path::parse(text).map_err(|cause| format!("{text:?} is not a field: {cause}"))?;
        let names = path.names().filter(|names| !names.is_empty());
        let names =
            names.ok_or_else(|| format!("{text:?} is not a field's name, or names with dots between"))?;
        let names =
            names.iter().map(|name| String::from_utf8_lossy(&unescaped(name.as_bytes())).into_owned());
        Ok(Self { text: text.into(), names: names.collect() })
    }

    pub fn is_one_of(&self, columns: &[String]) -> bool {
        matches!(&self.names[..], [name] if columns.contains(name))
    }

    /// Its value in `json`, which is valid.
    pub fn get<'a>(&self, json: &'a [u8]) -> Option<&'a [u8]> {
        descend(json, &self.names).map(|range| &json[range])
    }

    /// Copies `json`, which is valid, to `rest` without the members that this names. If there are none,
    /// returns false, and `rest` is of no use.
    fn copy_without(&self, json: &[u8], rest: &mut Vec<u8>) -> bool {
        let Some((name, parents)) = self.names.split_last() else { return false };
        let Some(parent) = descend(json, parents) else { return false };
        let name_start = |from: usize| from + memchr(b'"', &json[from..]).unwrap_or(0);
        let mut from = name_start(parent.start);
        let (mut has_kept, mut has_dropped) = (false, false);
        rest.clear();
        rest.extend_from_slice(&json[..from]);
        for (found, value) in members(&json[parent.clone()]) {
            let end = parent.start + value.end;
            if *unescaped(found) == *name.as_bytes() {
                has_dropped = true;
            } else {
                // The first one that is kept needs no comma.
                rest.extend_from_slice(&json[if has_kept { from } else { name_start(from) }..end]);
                has_kept = true;
            }
            from = end;
        }
        rest.extend_from_slice(&json[from..]);
        has_dropped
    }
}

/// A document that is being changed. Reused, to keep its buffers.
#[derive(Default)]
pub(super) struct Draft {
    json: Vec<u8>,
    spare: Vec<u8>,
}

impl Draft {
    /// Starts again from `parts`, which together are valid JSON.
    pub fn reset(&mut self, parts: &[&[u8]]) {
        self.json.clear();
        parts.iter().for_each(|part| self.json.extend_from_slice(part));
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, field: &Field) -> bool {
        let was_there = field.copy_without(&self.json, &mut self.spare);
        if was_there {
            std::mem::swap(&mut self.json, &mut self.spare);
        }
        was_there
    }

    /// Adds a string as an object's last member, such that removing it gives back the same bytes.
    pub fn add(&mut self, name: &str, value: &str) {
        let (len, json) = (self.json.len(), &mut self.json);
        let end = json[..json.trim_ascii_end().len().saturating_sub(1)].trim_ascii_end().len();
        if !json[..end].ends_with(b"{") {
            json.push(b',');
        }
        push_string(json, name);
        json.push(b':');
        push_string(json, value);
        json[end..].rotate_left(len - end);
    }
}

fn descend(json: &[u8], names: &[String]) -> Option<Range<usize>> {
    names.iter().try_fold(0..json.len(), |outer, name| {
        let (_, value) =
            members(&json[outer.clone()]).find(|(found, _)| *unescaped(found) == *name.as_bytes())?;
        Some(outer.start + value.start..outer.start + value.end)
    })
}

/// The text of a JSON string, from what is between its quotes.
pub(super) fn unescaped(spelling: &[u8]) -> Cow<'_, [u8]> {
    if !spelling.contains(&b'\\') {
        return spelling.into();
    }
    // Half of a surrogate pair has no text of its own, so such a string keeps its escapes.
    serde_json::from_slice::<String>(&[b"\"", spelling, b"\""].concat())
        .map_or(spelling.into(), |text| text.into_bytes().into())
}
