//! `settee pull`.

use std::cell::Cell;
use std::time::Duration;

use settee::cluster::{ClusterError, Pull, Pulled};
use settee::{Bytes, Collection, Expiry, KeyRange, MutateOptions, MutateSpec, Store, WriteOptions};

use crate::support::*;

fn pull(site: &Site, path: &str, store: &Store, overwrite: bool) -> Result<Vec<Pulled>, ClusterError> {
    Pull { upstream: site.upstream(path), overwrite }.run(store, &|| false, &|_| {})
}

/// Each item's key, value, flags, expiry and xattrs.
fn contents(collection: &Collection) -> Vec<(Bytes, Bytes, u32, u32, Vec<String>)> {
    let items = collection.scan(KeyRange::all()).unwrap().map(Result::unwrap).map(|item| {
        let xattrs =
            item.meta.xattrs().iter().map(|(name, value)| format!("{name}={}", value.escape_ascii()));
        let mut xattrs = Vec::from_iter(xattrs);
        xattrs.sort();
        (item.key, item.value, item.meta.flags(), item.meta.expiry, xattrs)
    });
    items.collect()
}

#[test]
fn items_keep_their_bytes_flags_expiry_and_xattrs() {
    let (site, store) = (Site::new(), Store::temp().unwrap());
    let source = site.server.store().ensure_collection("prod.other.my-things").unwrap();
    let expiry = Expiry::After(Duration::from_secs(90 * 24 * 60 * 60));
    source.upsert_with("binary", b"\0\xff", WriteOptions { flags: 7, expiry, ..Default::default() }).unwrap();
    source
        .upsert_with(
            "json",
            "{ \"n\" : 1.50 }",
            WriteOptions { flags: 2 << 24, expiry, ..Default::default() },
        )
        .unwrap();
    for key in ["empty", "it's \"é\" `$1`\\", "locked"] {
        source.upsert(key, "").unwrap();
    }
    for (key, name) in [("json", "mine"), ("json", "_sync"), ("json", "with-dash"), ("binary", "note")] {
        let options = MutateOptions { preserve_expiry: true, ..MutateOptions::default() };
        source.mutate_in_with(key, &[MutateSpec::upsert(name, r#"{"a":[1]}"#).xattr()], options).unwrap();
    }
    source.get_and_lock("locked", Duration::from_secs(30)).unwrap();

    let pulled = pull(&site, "prod.other", &store, false).unwrap();
    assert!(matches!(pulled[..], [Pulled { items: 5, failed: 0, resumed: false, .. }]), "{pulled:?}");
    assert_eq!(contents(&store.collection("prod.other.my-things").unwrap()), contents(&source));
}

#[test]
fn the_path_chooses_a_collection_a_scope_a_bucket_or_all() {
    let site = Site::new();
    let names = |path| {
        let pulled = pull(&site, path, &Store::temp().unwrap(), false).map_err(|error| error.to_string())?;
        Ok::<_, String>(Vec::from_iter(pulled.into_iter().map(|it| it.collection)).join(" "))
    };
    assert_eq!(names("prod.iot.devices").unwrap(), "prod.iot.devices");
    assert_eq!(names("prod.iot").unwrap(), "prod.iot.devices prod.iot.readings");
    assert_eq!(names("prod").unwrap(), "prod._default._default prod.iot.devices prod.iot.readings");
    assert!(names("").unwrap().starts_with("default._default._default prod._default._default"));
    assert!(names("prod.iot.nothing").unwrap_err().contains("no such collection"));
}

#[test]
fn a_run_that_was_stopped_goes_on_where_it_ended() {
    let (site, dir) = (Site::new(), tempfile::tempdir().unwrap());
    let source = site.collection("devices");
    (0..2500).for_each(|number| _ = source.upsert(format!("k{number:04}"), number.to_string()).unwrap());
    // The second page is never read to its end.
    site.fault("kind=latency&delay_ms=600000&prefix=k2499&op=get");
    let (pulling, copied) =
        (Pull { upstream: site.upstream("prod.iot.devices"), overwrite: false }, Cell::new(0));
    let stopped = pulling.run(&Store::open(&dir).unwrap(), &|| copied.get() > 0, &|items| copied.set(items));
    assert!(matches!(stopped, Err(ClusterError::Stopped)), "{stopped:?}");
    site.clear_faults();

    let store = Store::open(&dir).unwrap();
    let pulled = pulling.run(&store, &|| false, &|_| {}).unwrap();
    assert_eq!((pulled[0].resumed, pulled[0].items), (true, 2500 - copied.get()));
    assert_eq!(contents(&store.collection("prod.iot.devices").unwrap()), contents(&source));
}

#[test]
fn a_second_run_refreshes_what_was_pulled_and_spares_what_was_changed_here() {
    let (site, store) = (Site::new(), Store::temp().unwrap());
    let source = site.collection("devices");
    let fill = |value| ["changed", "pulled"].map(|key| source.upsert(key, value).unwrap());
    fill("{}");
    source.mutate_in("pulled", &[MutateSpec::upsert("old", "1").xattr()]).unwrap();
    pull(&site, "prod.iot.devices", &store, false).unwrap();
    let copy = store.collection("prod.iot.devices").unwrap();
    copy.upsert("changed", "mine").unwrap();
    source.remove("pulled").unwrap();
    fill("[]");
    site.fault("kind=disconnect&op=get&count=1");

    let pulled = pull(&site, "prod.iot.devices", &store, false).unwrap();
    assert_eq!((pulled[0].items, pulled[0].kept, copy.get("changed").unwrap().value), (1, 1, "mine".into()));
    pull(&site, "prod.iot.devices", &store, true).unwrap();
    assert_eq!(contents(&copy), contents(&source));
}

#[test]
fn nothing_is_pulled_into_a_scope_that_is_forwarded() {
    let (site, gateway) = (Site::new(), Gateway::new());
    gateway.forwarder(&site, LONG);
    assert!(matches!(pull(&site, "default", &gateway.store, true), Err(ClusterError::Forwarded(_))));
}

/// Settee's own query service lists keys without an index, so a stand-in refuses as Couchbase does.
#[test]
fn the_index_to_create_is_named() {
    use std::io::{Read, Write};

    use settee::server::{Config, Server, Service};

    let (queries, mut config) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Config::on_free_ports());
    config.advertise.ports.insert(Service::Query.plain(), queries.local_addr().unwrap().port());
    std::thread::spawn(move || {
        let body = r#"{"requestID":"1","errors":[{"code":4000,"msg":"No index available on keyspace"}],"status":"fatal"}"#;
        for mut stream in queries.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = write!(
                stream,
                "HTTP/1.1 404 Not Found\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
    let server = Server::start(Store::temp().unwrap(), config).unwrap();
    let upstream = settee::cluster::Upstream::new(
        server.connection_string().parse().unwrap(),
        "Administrator",
        "password",
    );
    let error =
        Pull { upstream, overwrite: false }.run(&Store::temp().unwrap(), &|| false, &|_| {}).unwrap_err();
    assert!(
        error.to_string().ends_with("CREATE PRIMARY INDEX ON `default`.`_default`.`_default`"),
        "{error}"
    );
}
