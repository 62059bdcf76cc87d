//! How much of a value is new, compared with the one that it replaces.
//!
//! JSON is compared by member and element, so that order, layout and what has only moved do not count.
//! A scalar that differs counts whole, as it would in a sub-document call.

use foldhash::HashMap;

use crate::Xattrs;
use crate::codec::{common_prefix_len, common_suffix_len};
use crate::subdoc::{elements, members};

/// Each level is a pass over the text, so deeper values are compared as bytes.
const MAX_LEVELS: usize = 6;
/// A longer string is compared as bytes.
const LONG_SCALAR: usize = 256;
/// An array or object with more children than this is compared as bytes, which takes no memory.
const MAX_CHILDREN: usize = 1 << 18;

/// The bytes of `new` that `old` does not have, and one for each member or element that is gone.
pub(crate) fn changed_bytes(old: &[u8], new: &[u8], are_json: bool) -> usize {
    if are_json { of_json(old.trim_ascii(), new.trim_ascii(), MAX_LEVELS) } else { of_bytes(old, new) }
}

pub(crate) fn changed_xattr_bytes(old: Option<&Xattrs>, new: &Xattrs) -> usize {
    let of = |(name, value): (&str, &[u8])| match old.and_then(|old| old.get(name)) {
        Some(before) => changed_bytes(before, value, true),
        None => name.len() + value.len(),
    };
    new.iter().map(of).sum()
}

/// What is left of each without the start and the end that they share.
fn middles<'a>(old: &'a [u8], new: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let start = common_prefix_len(old, new);
    let (old, new) = (&old[start..], &new[start..]);
    let end = common_suffix_len(old, new);
    (&old[..old.len() - end], &new[..new.len() - end])
}

fn of_bytes(old: &[u8], new: &[u8]) -> usize {
    let (old, new) = middles(old, new);
    old.iter().zip(new).filter(|(old, new)| old != new).count() + new.len().saturating_sub(old.len())
}

fn of_json(old: &[u8], new: &[u8], levels: usize) -> usize {
    let (gone, added) = middles(old, new);
    // An append is settled without parsing.
    if gone.is_empty() && (added.is_empty() || new.len() > LONG_SCALAR) {
        return added.len();
    }
    let by_parts = match (old.first(), new.first()) {
        (Some(b'{'), Some(b'{')) if levels > 0 => of_objects(old, new, levels - 1),
        (Some(b'['), Some(b'[')) if levels > 0 => of_arrays(old, new, levels - 1),
        _ => (new.len() <= LONG_SCALAR).then_some(new.len()),
    };
    by_parts.unwrap_or_else(|| of_bytes(old, new))
}

fn of_objects(old: &[u8], new: &[u8], levels: usize) -> Option<usize> {
    let (mut olds, mut news) = (members(old).peekable(), members(new).peekable());
    let (shared_end, mut changed) = (common_suffix_len(old, new), 0);
    // Members mostly keep their order, and those that change mostly come before the large ones.
    while let (Some((old_name, before)), Some((name, after))) = (olds.peek(), news.peek())
        && old_name == name
    {
        changed += of_json(&old[before.clone()], &new[after.clone()], levels);
        let rest = new.len() - after.end;
        if rest == old.len() - before.end && rest <= shared_end {
            return Some(changed);
        }
        olds.next();
        news.next();
    }
    let mut left = HashMap::from_iter(olds.by_ref().take(MAX_CHILDREN));
    for (name, after) in news {
        changed += match left.remove(name) {
            Some(before) => of_json(&old[before], &new[after], levels),
            None => r#","":"#.len() + name.len() + after.len(),
        };
    }
    olds.next().is_none().then_some(changed + left.len())
}

fn of_arrays(old: &[u8], new: &[u8], levels: usize) -> Option<usize> {
    let list = |array| {
        let all = Vec::from_iter(elements(array).take(MAX_CHILDREN + 1));
        (all.len() <= MAX_CHILDREN).then_some(all)
    };
    let (olds, news) = (list(old)?, list(new)?);
    let mut unmatched = HashMap::<&[u8], usize>::default();
    olds.iter().for_each(|before| *unmatched.entry(&old[before.clone()]).or_default() += 1);
    let mut claim =
        |text: &[u8]| unmatched.get_mut(text).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
    let fresh = Vec::from_iter(news.iter().enumerate().filter(|(_, after)| !claim(&new[(*after).clone()])));
    let mut changed = 0;
    for (index, after) in fresh {
        // It is an edit if the element that had its place is nowhere else.
        changed += match olds.get(index).map(|before| &old[before.clone()]).filter(|before| claim(before)) {
            Some(before) => of_json(before, &new[after.clone()], levels),
            None => after.len() + 1,
        };
    }
    Some(changed + unmatched.values().sum::<usize>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(seen: &str, readings: std::ops::Range<u32>) -> String {
        let readings = Vec::from_iter(readings.map(|n| format!(r#"{{"n":{n},"unit":"C"}}"#)));
        format!(r#"{{"seen":"{seen}","readings":[{}],"site":"north"}}"#, readings.join(","))
    }

    #[test]
    fn only_what_is_new_counts() {
        let (old, reading) = (device("09:00", 100..200), r#",{"n":200,"unit":"C"}"#.len());
        for (new, changed) in [
            (device("09:00", 100..200), 0),
            (device("09:00", 100..201), reading),
            (device("09:00", 99..200), reading - 1),
            (device("09:05", 100..200), 7),
            (device("09:05", 100..201), 7 + reading),
            (device("09:00", 101..201), reading + 1),
            (old.replace(r#""n":150,"unit":"C""#, r#""n":150,"unit":"K""#), 3),
            (old.replace(r#""seen":"09:00","#, "").replace(r#""north""#, r#""north", "seen": "09:00""#), 0),
            (old.replace(r#""site""#, r#""zone""#), r#","zone":"north""#.len() + 1),
        ] {
            assert_eq!(changed_bytes(old.as_bytes(), new.as_bytes(), true), changed, "{new:.60}");
        }
    }

    #[test]
    fn bytes_are_compared_in_place_or_around_one_insertion() {
        assert_eq!(changed_bytes(b"abcdefgh", b"aXcdefYh", false), 2);
        assert_eq!(changed_bytes(b"abcdefgh", b"abcXYZdefgh", false), 3);
        assert_eq!(changed_bytes(b"abcdefgh", b"", false), 0);
    }
}
