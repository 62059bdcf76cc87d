//! The one-node cluster as clients see it: cluster and bucket configs, and collection manifests.
//!
//! A bucket's vBuckets share one UUID and the store's one run of sequence numbers.

use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::bucket::{BucketProperties, keeps_history};
use super::{Address, Ports, Service};
use crate::{BucketInfo, Catalog, CollectionId, CollectionInfo, DEFAULT_NAME, MaxTtl};

/// Clients put the address that they dialled in its place.
pub const DIALLED_HOST: &str = "$HOST";
/// Couchbase keeps the scope and collection ids below this for itself.
const FIRST_ID: u32 = 8;
const BUCKET_CAPABILITIES: [&str; 15] = [
    "collections",
    "durableWrite",
    "tombstonedUserXAttrs",
    "subdoc.ReplaceBodyWithXattr",
    "subdoc.DocumentMacroSupport",
    "subdoc.ReviveDocument",
    "subdoc.ReplicaRead",
    "subdoc.BinaryXattr",
    "preserveExpiry",
    "rangeScan",
    "cbhello",
    "touch",
    "cccp",
    "nodesExt",
    "xattr",
];

/// The node's names and ports.
pub struct Topology {
    listening: Ports,
    /// The second at which the server started, so that its configs outrank those from before a restart.
    epoch: u64,
    state: Mutex<State>,
}

struct State {
    main: Address,
    alternate: Option<Address>,
    rev: u64,
    /// The catalog's revision when `rev` was last given out.
    revision: u64,
}

impl Topology {
    pub(super) fn new(listening: Ports, advertise: Address) -> Self {
        let epoch = SystemTime::now().duration_since(UNIX_EPOCH).map_or(1, |since| since.as_secs());
        let main = Address { ports: overlaid(&listening, &advertise.ports), host: advertise.host };
        Self { listening, epoch, state: Mutex::new(State { main, alternate: None, rev: 1, revision: 0 }) }
    }

    /// The ports that are listened on.
    pub fn ports(&self) -> &Ports {
        &self.listening
    }

    /// The node's name, if it has one, and all its ports, as clients are told them.
    pub fn address(&self) -> Address {
        self.state.lock().main.clone()
    }

    /// The node's address on the network called `external`.
    pub fn alternate(&self) -> Option<Address> {
        self.state.lock().alternate.clone()
    }

    /// Gives the node a name.
    pub fn rename(&self, host: String) {
        let mut state = self.state.lock();
        state.main.host = Some(host);
        state.rev += 1;
    }

    /// Sets or removes the address on the network called `external`. Ports that it leaves out are the usual.
    pub fn set_alternate(&self, alternate: Option<Address>) {
        let mut state = self.state.lock();
        state.alternate = alternate
            .map(|Address { host, ports }| Address { host, ports: overlaid(&state.main.ports, &ports) });
        state.rev += 1;
    }

    /// The config of a connection that has no bucket. `dialled` stands for a node that has no name: it is the
    /// host that an HTTP client asked for, or [`DIALLED_HOST`].
    pub fn cluster_config(&self, catalog: &Catalog, dialled: &str) -> Value {
        let mut state = self.state.lock();
        // Its own count, which rises even if the store is put back to an earlier state.
        state.rev +=
            u64::from(std::mem::replace(&mut state.revision, catalog.revision()) != catalog.revision());
        let host = |address: &Address| address.host.clone().unwrap_or_else(|| dialled.into());
        let mut node = json!({"thisNode": true, "services": by_name(&state.main.ports)});
        // Without a name every SDK keeps the host that it dialled. The Rust SDK would look up `$HOST` itself.
        if let Some(name) = &state.main.host {
            node["hostname"] = json!(name);
        }
        if let Some(alternate) = &state.alternate {
            node["alternateAddresses"] =
                json!({"external": {"hostname": host(alternate), "ports": by_name(&alternate.ports)}});
        }
        json!({
            "rev": state.rev,
            "revEpoch": self.epoch,
            "clusterCapabilitiesVer": [1, 0],
            "clusterCapabilities": {"n1ql": ["enhancedPreparedStatements", "readFromReplica"]},
            "nodesExt": [node],
        })
    }

    /// [`Self::cluster_config`] with a bucket's part, if there is such a bucket.
    pub fn bucket_config(&self, catalog: &Catalog, name: &str, dialled: &str) -> Option<Value> {
        let bucket = catalog.buckets().get(name)?;
        let Address { host, ports } = self.address();
        let host = host.as_deref().unwrap_or(dialled);
        let (kv, mgmt) = (ports[&Service::Kv.plain()], ports[&Service::Mgmt.plain()]);
        let history = BucketProperties::of(catalog, name).has_history().then_some("nonDedupedHistory");
        let mut config = self.cluster_config(catalog, dialled);
        config["name"] = name.into();
        config["uuid"] = bucket_uuid(bucket).into();
        config["nodeLocator"] = "vbucket".into();
        config["collectionsManifestUid"] = manifest_uid(catalog).into();
        config["nodes"] = json!([{"hostname": host_and_port(host, mgmt), "ports": {"direct": kv}}]);
        config["bucketCapabilitiesVer"] = "".into();
        config["bucketCapabilities"] = BUCKET_CAPABILITIES.into_iter().chain(history).collect();
        config["vBucketServerMap"] = json!({
            "hashAlgorithm": "CRC",
            "numReplicas": 0,
            "serverList": [host_and_port(host, kv)],
            "vBucketMap": vec![[0]; BucketProperties::of(catalog, name).vbuckets as usize],
        });
        Some(config)
    }
}

fn overlaid(ports: &Ports, changes: &Ports) -> Ports {
    ports.iter().map(|(endpoint, port)| (*endpoint, *changes.get(endpoint).unwrap_or(port))).collect()
}

fn by_name(ports: &Ports) -> Map<String, Value> {
    let of_couchbase = ports.iter().filter(|(endpoint, _)| endpoint.service != Service::Mqtt);
    of_couchbase.map(|(endpoint, &port)| (endpoint.name().into(), port.into())).collect()
}

/// `host:port`, with an IPv6 address in brackets.
pub fn host_and_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// A bucket's UUID as configs spell it.
pub fn bucket_uuid(bucket: &BucketInfo) -> String {
    format!("{:032x}", bucket.uuid)
}

/// The version of every bucket's manifest, in hexadecimal.
pub fn manifest_uid(catalog: &Catalog) -> String {
    format!("{:x}", catalog.revision())
}

/// A bucket's scopes and collections, if there is such a bucket.
pub fn manifest(catalog: &Catalog, bucket: &str) -> Option<Value> {
    let collection = |info: &CollectionInfo| {
        let max_ttl = match info.settings.max_ttl {
            MaxTtl::Inherit => 0,
            MaxTtl::Unlimited => -1,
            MaxTtl::Seconds(seconds) => i64::from(seconds),
        };
        let uid = format!("{:x}", collection_uid(info));
        json!({"name": info.name.collection, "uid": uid, "maxTTL": max_ttl, "history": keeps_history(catalog, info.id)})
    };
    let scopes = catalog.buckets().get(bucket)?.scopes.iter().map(|scope| {
        let own = catalog
            .collections()
            .iter()
            .filter(|info| info.name.bucket == bucket && info.name.scope == *scope);
        let uid = format!("{:x}", scope_uid(scope));
        json!({"name": scope, "uid": uid, "collections": Vec::from_iter(own.map(collection))})
    });
    Some(json!({"uid": manifest_uid(catalog), "scopes": Vec::from_iter(scopes)}))
}

/// A scope's id on the wire. No request names a scope by it.
pub fn scope_uid(name: &str) -> u32 {
    if name == DEFAULT_NAME { 0 } else { FIRST_ID + (xxh3_64(name.as_bytes()) >> 33) as u32 }
}

/// A collection's id on the wire.
pub fn collection_uid(info: &CollectionInfo) -> u32 {
    if info.is_default() { 0 } else { info.id.0 + (FIRST_ID - 1) }
}

/// The collection of `bucket` that has this id on the wire.
pub fn find_collection<'a>(catalog: &'a Catalog, bucket: &str, uid: u32) -> Option<&'a CollectionInfo> {
    let is_it = |info: &&CollectionInfo| collection_uid(info) == uid && info.name.bucket == bucket;
    match uid {
        0 => catalog.collections().iter().find(is_it),
        _ => catalog.collection(CollectionId(uid.checked_sub(FIRST_ID - 1)?)).ok().filter(is_it),
    }
}
