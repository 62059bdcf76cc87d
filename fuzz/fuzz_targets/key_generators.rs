//! Three lines: a key expression, a field to ignore and a document.

#![no_main]

use settee::is_json;
use settee::transfer::fuzzing::{key, without};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(input) = str::from_utf8(input) else { return };
    let [expression, field, json] = input.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let json = if is_json(json.as_bytes()) { json.as_bytes() } else { b"{}" };
    for columns in [None, Some(&[field.to_owned()][..])] {
        let key = key(expression, columns, json);
        if !expression.is_empty() && !expression.contains(['%', '#']) {
            assert_eq!(key.unwrap(), expression.as_bytes());
        }
    }
    assert!(without(field, json).iter().all(|rest| is_json(rest)));
});
