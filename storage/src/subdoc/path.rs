//! The syntax of a path.

use std::ops::Range;
use std::str::FromStr;

use super::PathError;
use super::locate::find;
use crate::json::is_json;
use crate::limits::MAX_DEPTH;

/// One step down into a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Component {
    /// A member's name as the document spells it, JSON escapes and all.
    Key(Box<str>),
    Index(usize),
    Last,
}

/// A place in a JSON document, such as `a4[1].c2`, `readings[-1]` or `` `dotted.name`.x ``.
///
/// ```
/// use settee_storage::subdoc::Path;
///
/// let path: Path = "readings[-1].t".parse()?;
/// assert_eq!(path.get(br#"{"readings": [{"t": 1}, {"t": 2.50}]}"#)?, b"2.50");
/// # Ok::<(), settee_storage::PathError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(pub(super) Vec<Component>);

impl Path {
    /// Parses a path. The empty path is the whole document.
    pub fn parse(text: &str) -> Result<Self, PathError> {
        Self::parse_after(Vec::new(), text)
    }

    /// Where in `json` the value at this path is, however deeply `json` is nested.
    ///
    /// `json` is not validated: on other text the answer is an error or some range of it.
    pub fn find(&self, json: &[u8]) -> Result<Range<usize>, PathError> {
        find(json, &self.0, usize::MAX)
    }

    /// The text of the value that [`Self::find`] finds.
    pub fn get<'a>(&self, json: &'a [u8]) -> Result<&'a [u8], PathError> {
        self.find(json).map(|range| &json[range])
    }

    /// The members' names on the path, with their JSON escapes. `None` if it has an index.
    pub fn names(&self) -> Option<Vec<&str>> {
        let names = self.0.iter().map(|component| match component {
            Component::Key(name) => Some(&**name),
            _ => None,
        });
        names.collect()
    }

    /// Parses `text` as what follows `components` in a path.
    pub(super) fn parse_after(mut components: Vec<Component>, mut text: &str) -> Result<Self, PathError> {
        while !text.is_empty() {
            if components.len() == MAX_DEPTH {
                return Err(PathError::TooDeep);
            }
            // As in Couchbase, `a.[0]` is `a[0]`.
            let dotted_index = text.strip_prefix(".[").filter(|_| !components.is_empty());
            let (component, rest) = match dotted_index.or(text.strip_prefix('[')) {
                Some(index) => parse_index(index)?,
                None if components.is_empty() => parse_key(text)?,
                None => parse_key(
                    text.strip_prefix('.').ok_or(PathError::Invalid("`.` or `[` must follow an index"))?,
                )?,
            };
            components.push(component);
            text = rest;
        }
        Ok(Self(components))
    }

    pub(super) fn has_only_keys(&self) -> bool {
        self.0.iter().all(|component| matches!(component, Component::Key(_)))
    }

    /// Whether either path leads into the other's value, or both to the same.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours == theirs)
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        Self::parse(text)
    }
}

fn parse_index(text: &str) -> Result<(Component, &str), PathError> {
    let (index, rest) = text.split_once(']').ok_or(PathError::Invalid("a `[` is not closed"))?;
    match index.parse() {
        Ok(position) if !index.starts_with('+') => Ok((Component::Index(position), rest)),
        _ if index == "-1" => Ok((Component::Last, rest)),
        _ => Err(PathError::Invalid("an index must be a whole number from 0, or -1")),
    }
}

fn parse_key(text: &str) -> Result<(Component, &str), PathError> {
    let mut quoted = false;
    let end = text.bytes().position(|byte| {
        quoted ^= byte == b'`';
        !quoted && matches!(byte, b'.' | b'[' | b']')
    });
    let (spelling, rest) = text.split_at(end.unwrap_or(text.len()));
    if quoted {
        return Err(PathError::Invalid("a backtick is not closed"));
    }
    if rest.starts_with(']') {
        return Err(PathError::Invalid("a name with `]` in it needs backticks"));
    }
    let key = if spelling.contains('`') { without_backticks(spelling) } else { spelling.to_owned() };
    if key.is_empty() {
        return Err(PathError::Invalid("a name is empty"));
    }
    // The name goes into documents as it stands, so it must be the inside of a JSON string.
    let has_specials = key.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'));
    if has_specials && !is_json(format!("\"{key}\"").as_bytes()) {
        return Err(PathError::Invalid("quotes, backslashes and control characters need JSON escapes"));
    }
    Ok((Component::Key(key.into()), rest))
}

/// Single backticks only quote; a doubled one stands for itself.
fn without_backticks(spelling: &str) -> String {
    let inner = spelling.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).unwrap_or(spelling);
    inner.split("``").map(|part| part.replace('`', "")).collect::<Vec<_>>().join("`")
}
