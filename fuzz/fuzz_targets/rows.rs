//! Texts with `0xff` between them, split by one `Rows`, so that later ones meet the shapes of earlier ones.

#![no_main]

use settee::{Rows, is_json};
use settee_storage::fuzzing::print;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut rows, mut accepted) = (Rows::default(), Vec::new());
    for text in input.split(|&byte| byte == 0xff) {
        let row = rows.push(text);
        assert_eq!(row.is_some(), is_json(text));
        std::hint::black_box(row.map(|row| (row.time(), row.nesting())));
        accepted.extend(row.map(|_| text));
    }
    for (index, text) in accepted.into_iter().enumerate() {
        assert_eq!(print(rows.row(index)), text);
        assert_eq!(rows.json(index), text);
    }
});
