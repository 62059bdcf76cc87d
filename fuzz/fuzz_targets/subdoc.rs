//! A document on the first line, and then an edit on each: a byte for its kind, a path, a space and a value.

#![no_main]

use serde_json::{Value, json};
use settee::{MutateSpec, is_json};
use settee_storage::fuzzing::mutate;

const KINDS: u8 = 9;
const DELTA: i64 = 7;

struct Edit<'a> {
    code: u8,
    path: &'a str,
    value: &'a str,
}

impl<'a> Edit<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let (&code, rest) = line.split_first()?;
        let (path, value) = str::from_utf8(rest).ok()?.split_once(' ')?;
        Some(Self { code, path, value })
    }

    fn kind(&self) -> u8 {
        (self.code & 15) % KINDS
    }

    fn is_xattr(&self) -> bool {
        self.code & 128 != 0
    }

    fn spec(&self) -> MutateSpec {
        let Self { path, value, code } = *self;
        let spec = match self.kind() {
            0 => MutateSpec::insert(path, value),
            1 => MutateSpec::upsert(path, value),
            2 => MutateSpec::replace(path, value),
            3 => MutateSpec::remove(path),
            4 => MutateSpec::array_append(path, value),
            5 => MutateSpec::array_add_unique(path, value),
            6 => MutateSpec::array_prepend(path, value),
            7 => MutateSpec::array_insert(path, value),
            _ => MutateSpec::counter(path, DELTA),
        };
        let spec = if code & 16 != 0 { spec.create_parents() } else { spec };
        let spec = if self.is_xattr() && code & 64 != 0 { spec.expand_macros() } else { spec };
        if self.is_xattr() { spec.xattr() } else { spec }
    }

    /// What the edit, which was accepted, makes of a tree. `None` if a tree cannot tell.
    fn model(&self, body: &[u8]) -> Option<Value> {
        let mut root = tree(body).filter(|_| !self.path.contains(['`', '\\']) && !self.is_xattr())?;
        let values = || tree(format!("[{}]", self.value).as_bytes())?.as_array().cloned();
        let mut steps: Vec<_> = self.path.split(['.', '[']).filter(|step| !step.is_empty()).collect();
        let last = if matches!(self.kind(), 3 | 7) { steps.pop()? } else { "" };
        let target = steps.into_iter().fold(&mut root, |value, step| match index(value, step) {
            Some(index) => &mut value[index],
            None => &mut value[step],
        });
        match (self.kind(), index(target, last)) {
            (0..=2, _) => *target = tree(self.value.as_bytes())?,
            (3, Some(index)) => _ = target.as_array_mut().unwrap().remove(index),
            (3, None) => _ = target.as_object_mut().unwrap().remove(last).unwrap(),
            (kind @ 4..=7, index) => {
                let mut array = target.as_array().cloned().unwrap_or_default();
                let at = index.unwrap_or(if kind == 6 { 0 } else { array.len() });
                array.splice(at..at, values()?);
                *target = array.into();
            }
            _ if target.is_null() => *target = json!(DELTA),
            _ => *target = json!(target.as_i64()? + DELTA),
        }
        Some(root)
    }
}

fn index(array: &Value, step: &str) -> Option<usize> {
    step.strip_suffix(']').map(|index| index.parse().unwrap_or_else(|_| array.as_array().unwrap().len() - 1))
}

/// `None` if the text has escapes or repeats a name, both of which a tree loses.
fn tree(json: &[u8]) -> Option<Value> {
    let colons = |text: &[u8]| text.iter().filter(|&&byte| byte == b':').count();
    let tree: Value = serde_json::from_slice(json).ok()?;
    (!json.contains(&b'\\') && colons(json) == colons(tree.to_string().as_bytes())).then_some(tree)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|&byte| byte == b'\n');
    let first = lines.next().unwrap_or_default();
    let edits: Vec<_> = lines.filter_map(Edit::parse).collect();
    let (mut body, mut all_accepted) = (first.to_vec(), true);
    for edit in &edits {
        let Ok(edited) = mutate(&body, &[edit.spec()]) else {
            all_accepted = false;
            continue;
        };
        assert!(is_json(&edited) || edit.is_xattr());
        if let Some(expected) = edit.model(&body) {
            assert_eq!(serde_json::from_slice::<Value>(&edited).unwrap(), expected);
        }
        body = edited;
    }
    let together = mutate(first, &edits.iter().map(Edit::spec).collect::<Vec<_>>());
    if let (true, Ok(together)) = (all_accepted, together) {
        assert_eq!(together, body);
    }
});
