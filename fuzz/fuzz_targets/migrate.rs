//! A device's document, to migrate: no element may be lost, and no other field may change.

#![no_main]

use std::ops::ControlFlow;

use serde_json::Value;
use settee::series::{MigrateOptions, Migration};
use settee::{Series, Store};

const SCOPE: &str = "default._default";

libfuzzer_sys::fuzz_target!(|document: &[u8]| {
    let store = Store::temp().unwrap();
    let source = store.ensure_collection("default._default.old").unwrap();
    source.upsert("device::d", document).unwrap();
    // The text's first byte also chooses whether the document is read from a segment.
    if document.starts_with(b"{") {
        store.flush().unwrap();
    }
    let migration = Migration::new(MigrateOptions::default()).unwrap();
    let migrated = migration.run(&source, SCOPE, |_, _| ControlFlow::Continue(())).unwrap();
    let stored = Series::open(&store, SCOPE).unwrap().read("d", ..).unwrap().count();
    assert_eq!(stored as u64, migrated.readings);

    let rest = source.get("device::d").unwrap().value;
    assert!(migrated.documents == 1 || rest == document);
    assert_eq!(settee::is_json(&rest), settee::is_json(document));
    // With a repeated or escaped key, a full parser may take another field for the array.
    let is_plain =
        document.windows(8).filter(|word| word == b"readings").count() == 1 && !document.contains(&b'\\');
    if let (true, Ok(Value::Object(mut before))) = (is_plain, serde_json::from_slice(document))
        && let Some(Value::Array(elements)) = before.remove("readings")
    {
        let mut after: serde_json::Map<String, Value> = serde_json::from_slice(&rest).unwrap();
        let left = after.remove("readings").map_or(0, |array| array.as_array().unwrap().len());
        assert_eq!((migrated.skipped, migrated.left), (0, left as u64));
        assert_eq!(migrated.readings + migrated.duplicates + migrated.left, elements.len() as u64);
        assert_eq!(after, before);
    }
});
