//! A path on the first line, and any bytes to look it up in.

#![no_main]

use settee::subdoc::{Path, elements, members};
use settee::{LookupSpec, is_json};
use settee_storage::fuzzing::lookup;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let (Some(Ok(path)), Some(body)) = (parts.next().map(str::from_utf8), parts.next()) else { return };
    let is_valid = is_json(body);
    let found = Path::parse(path).and_then(|path| path.get(body));
    let children = elements(body).chain(members(body).map(|(_, value)| value)).map(|range| &body[range]);
    children.chain(found).for_each(|value| assert!(is_json(value) || !is_valid));

    let specs = [LookupSpec::get(path), LookupSpec::count(path), LookupSpec::exists(path)];
    if let Ok(result) = lookup(body, &specs)
        && let Ok(value) = &result.values[0]
    {
        assert_eq!(found.ok(), Some(&value[..]));
    }
    if let Ok(result) = lookup(body, &specs.map(LookupSpec::xattr)) {
        assert!(result.values[0].iter().all(|value| is_json(value)));
    }
});
