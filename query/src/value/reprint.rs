//! Printing a changed value so that what has not changed keeps its text.

use std::cell::Cell;

use settee_storage::push_string;
use settee_storage::subdoc::{elements, members};

use super::Value;
use super::parse::unescape;
use super::print::write_list;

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
                let (fields, is_kept) = (new.iter().as_slice(), vec![Cell::new(false); new.len()]);
                let kept = members(text).filter_map(|(name, value)| {
                    let index = new.position(&unescape(name)).ok()?;
                    // Of repeated names the first is the one that was read.
                    (!is_kept[index].replace(true)).then(|| (&fields[index], Some(&text[value])))
                });
                let added = fields.iter().zip(&is_kept).filter(|(_, is_kept)| !is_kept.get());
                let all = kept.chain(added.map(|(field, _)| (field, None)));
                write_list(*b"{}", all, out, |((name, value), text), out| {
                    push_string(out, name);
                    out.push(b':');
                    match text {
                        Some(text) => value.write_like(old.field(name), text, out),
                        None => value.write_json(out),
                    }
                });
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
