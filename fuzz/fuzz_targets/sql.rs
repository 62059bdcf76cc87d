//! A script of SQL++. Each query that parses must print as text that parses to the same tree.

#![no_main]

use settee_query::syntax::{Statement, parse, parse_name, split};

libfuzzer_sys::fuzz_target!(|script: &str| {
    _ = parse_name(script);
    for text in split(script).map(|piece| piece.text).chain([script]) {
        if let Ok(Statement::Select(select)) = parse(text) {
            match parse(&select.to_string()) {
                Ok(again) => assert_eq!(again, Statement::Select(select)),
                // A few forms are a level deeper when they are printed.
                Err(error) => assert!(error.message().contains("deep"), "{select}: {error}"),
            }
        }
    }
});
