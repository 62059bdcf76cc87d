//! A role as a user is given it, such as `data_reader[b:s:c]`. The same text is also read as a `--server` URL.

#![no_main]

use std::sync::{Arc, LazyLock};

use settee::server::ServerUrl;
use settee::server::access::{Grant, Role};
use settee::{Catalog, Store};

static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
    let store = Store::temp().unwrap();
    store.ensure_collection("b.s.c").unwrap();
    store.catalog()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some(grant) = Grant::parse(text, &CATALOG) {
        assert!(grant.path.len() <= Role::named(&grant.role).unwrap().level as usize);
        assert!(grant.path.first().is_none_or(|bucket| bucket == "b"));
    }
    _ = text.parse::<ServerUrl>().map(|url| url.to_string());
});
