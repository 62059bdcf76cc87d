//! Printing a changed value so that what has not changed keeps its text.

use foldhash::HashSet;
use settee_storage::subdoc::{elements, members};

use super::Value;
use super::parse::unescape;
use super::print::{write_list, write_string};

impl Value {
    /// JSON for this value, which was made from `old`, whose JSON is `text`. Parts that they share are copied, so
    /// their fields keep their order and their numbers keep digits that a float cannot hold.
    pub(crate) fn to_json_like(&self, old: &Self, text: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(text.len());
        self.write_like(old, text, &mut out);
        out
    }

    fn write_like(&self, old: &Self, text: &[u8], out: &mut Vec<u8>) {
        match (self, old) {
            _ if self.is_identical(old) => out.extend_from_slice(text),
            (Self::Object(new), Self::Object(_)) => {
                // Of repeated names the first is the one that was read.
                let mut names = HashSet::default();
                let mut fields: Vec<_> =
                    members(text).map(|(name, value)| (unescape(name), &text[value])).collect();

                fields.retain(|(name, _)| names.insert(name.clone()));
                let kept =
                    fields.iter().filter_map(|(name, text)| Some((&**name, new.get(name)?, Some(*text))));
                let added = new.iter().filter(|(name, _)| !names.contains(name.as_str()));
                write_list(
                    *b"{}",
                    kept.chain(added.map(|(name, value)| (name.as_str(), value, None))),
                    out,
                    |(name, value, text), out| {
                        write_string(name, out);
                        out.push(b':');
                        match text {
                            Some(text) => value.write_like(old.field(name), text, out),
                            None => value.write_json(out),
                        }
                    },
                );
            }
            (Self::Array(new), Self::Array(old)) => {
                let old: Vec<_> = old.iter().zip(elements(text)).collect();
                // Elements after an insertion or a removal line up from the end.
                let from_end = |index: usize| old.get((index + old.len()).checked_sub(new.len())?);
                write_list(*b"[]", new.iter().enumerate(), out, |(index, value), out| {
                    let same = [old.get(index), from_end(index)]
                        .into_iter()
                        .flatten()
                        .find(|(old, _)| value.is_identical(old));
                    match same.or(old.get(index).filter(|_| old.len() == new.len())) {
                        Some((old, range)) => value.write_like(old, &text[range.clone()], out),
                        None => value.write_json(out),
                    }
                });
            }
            _ => self.write_json(out),
        }
    }
}
