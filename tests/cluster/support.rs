//! Gateways, and an upstream at the end of a wire.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use serde_json::value::RawValue;
use settee::cluster::{ClusterError, Forwarder, Sent, Upstream};
use settee::series::{ForwardStatus, Forwarding};
use settee::server::{Certificate, Config, Server, Service};
use settee::{Collection, KeyRange, Series, Store, Timestamp};
use tempfile::TempDir;

use crate::rest;
use crate::wire::Wire;

pub const SCOPE: &str = "default._default";
pub const BUCKET: &str = "reading::pump::2026120108";
/// For a test in which every request is answered.
pub const LONG: Duration = Duration::from_secs(60);
/// For one that waits for answers that never come.
pub const BRIEF: Duration = Duration::from_millis(150);

/// Each bucket's readings, sorted.
pub type Readings = BTreeMap<String, Vec<String>>;

/// A reading, so many seconds into the hour of [`BUCKET`].
pub fn reading(second: i64, value: impl std::fmt::Display) -> String {
    let start: Timestamp = "2026-12-01T08:00:00Z".parse().unwrap();
    format!(r#"{{"ts":"{}","v":{value}}}"#, Timestamp::from_second(start.as_second() + second).unwrap())
}

pub fn readings_of(collection: &Collection) -> Readings {
    #[derive(serde::Deserialize)]
    struct Bucket {
        readings: Vec<Box<RawValue>>,
    }
    let buckets = collection.scan(KeyRange::all()).unwrap().filter_map(|item| {
        let item = item.unwrap();
        let bucket: Bucket = serde_json::from_slice(&item.value).ok()?;
        let mut readings = Vec::from_iter(bucket.readings.iter().map(|it| it.get().to_owned()));
        readings.sort();
        Some((String::from_utf8(item.key.to_vec()).unwrap(), readings))
    });
    buckets.collect()
}

pub fn json_of(collection: &Collection, key: &str) -> Value {
    serde_json::from_slice(&collection.get(key).unwrap().value).unwrap()
}

#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(180), "it never came to be");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Upstream, which has the bucket `prod`. It is reached by TLS, since without optimisation the SDK's SCRAM is slow.
pub struct Site {
    pub server: Server,
    pub wire: Wire,
    keys: TempDir,
}

impl Site {
    /// With the collections that forwarding needs.
    pub fn new() -> Self {
        Self::on(Store::temp().unwrap(), Wire::new())
    }

    pub fn on(store: Store, wire: Wire) -> Self {
        for name in ["readings", "devices"] {
            store.ensure_collection(&format!("prod.iot.{name}")).unwrap();
        }
        let (keys, issued) =
            (TempDir::new().unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
        let [chain, key] = ["chain.pem", "key.pem"].map(|name| keys.path().join(name));
        fs::write(&chain, issued.cert.pem())
            .and(fs::write(&key, issued.signing_key.serialize_pem()))
            .unwrap();
        let mut config = Config { tls: Some(Certificate::Given { chain, key }), ..Config::on_free_ports() };
        config.advertise.ports.insert(Service::Kv.secure(), wire.port);
        let site = Self { server: Server::start(store, config).unwrap(), wire, keys };
        site.mend();
        site
    }

    pub fn mend(&self) {
        self.wire.lead_to(Some(self.server.ports()[&Service::Kv.secure()]));
    }

    pub fn url(&self, path: &str) -> String {
        format!("couchbases://127.0.0.1:{}/{path}", self.wire.port)
    }

    pub fn upstream(&self, path: &str) -> Upstream {
        self.login(path, "Administrator", "password")
    }

    pub fn login(&self, path: &str, user: &str, password: &str) -> Upstream {
        let upstream = Upstream::new(self.url(path).parse().unwrap(), user, password);
        upstream.with_patience(LONG).trusting(&fs::read(self.keys.path().join("chain.pem")).unwrap()).unwrap()
    }

    /// What names it on a command line.
    pub fn arguments(&self, path: &str) -> String {
        format!("{} --cacert {}", self.url(path), self.keys.path().join("chain.pem").display())
    }

    pub fn collection(&self, name: &str) -> Collection {
        self.server.store().collection(&format!("prod.iot.{name}")).unwrap()
    }

    pub fn readings(&self) -> Readings {
        readings_of(&self.collection("readings"))
    }

    pub fn fault(&self, form: &str) {
        rest::admin(&self.server).post("/settee/faults", form).ok();
    }

    /// Clears the faults, and returns how many requests they met.
    pub fn clear_faults(&self) -> u64 {
        let admin = rest::admin(&self.server);
        let listed = admin.get("/settee/faults").json();
        admin.delete("/settee/faults").ok();
        let faults = listed.as_array().or(listed["faults"].as_array()).unwrap();
        faults.iter().map(|fault| fault["hits"].as_u64().unwrap()).sum()
    }
}

pub struct Gateway {
    pub store: Store,
    pub series: Series,
}

impl Gateway {
    pub fn new() -> Self {
        Self::on(Store::temp().unwrap())
    }

    pub fn on(store: Store) -> Self {
        Self { series: Series::open(&store, SCOPE).unwrap(), store }
    }

    /// Stores a reading for each of these seconds.
    pub fn add(&self, device: &str, seconds: impl IntoIterator<Item = i64>) {
        self.series.append_all(seconds.into_iter().map(|second| (device, reading(second, second)))).unwrap();
    }

    pub fn collection(&self, name: &str) -> Collection {
        self.store.collection(&format!("{SCOPE}.{name}")).unwrap()
    }

    pub fn readings(&self) -> Readings {
        readings_of(&self.collection("readings"))
    }

    pub fn status(&self) -> ForwardStatus {
        Forwarding::of(&self.collection("readings")).unwrap().unwrap().status().unwrap()
    }

    pub fn forwarder(&self, site: &Site, patience: Duration) -> Forwarder {
        Forwarder::start(&self.store, SCOPE, site.upstream("prod.iot").with_patience(patience)).unwrap()
    }

    /// By a forwarder that has just started.
    #[track_caller]
    pub fn drain(&self, site: &Site) -> Sent {
        drain(&mut self.forwarder(site, LONG)).unwrap()
    }

    /// Drains as often as it takes.
    pub fn empty(&self, forwarder: &mut Forwarder) {
        wait_until(|| {
            drain(forwarder).is_ok()
                && matches!(self.status(), ForwardStatus { backlog_buckets: 0, refused: 0, .. })
        });
    }
}

pub fn drain(forwarder: &mut Forwarder) -> Result<Sent, ClusterError> {
    forwarder.drain(&|| false, &|_| {})
}
