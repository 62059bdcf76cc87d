//! Buckets, scopes and collections.

use serde_json::json;
use settee::server::{Config, Server};

use crate::support::*;

const B: &str = "/pools/default/buckets/b";

#[test]
fn a_bucket_keeps_its_settings_through_an_update() {
    let server = serve();
    let admin = admin(&server);
    let form =
        "name=b&ramQuotaMB=1024&storageBackend=magma&maxTTL=60&replicaNumber=2&conflictResolutionType=lww";
    admin.post(BUCKETS, form).is(202, "");
    admin.post(BUCKETS, form).is(400, "Bucket with given name already exists");
    admin.post(B, "historyRetentionSeconds=5&durabilityMinLevel=majority").ok();
    admin.post(B, "conflictResolutionType=seqno&maxTTL=1").is(400, "not allowed");
    let bucket = admin.get(B).json();
    let fields =
        ["maxTTL", "replicaNumber", "evictionPolicy", "historyRetentionSeconds", "durabilityMinLevel"];
    assert_eq!(json!(fields.map(|field| &bucket[field])), json!([60, 2, "fullEviction", 5, "majority"]));
    let items = server.store().collection("b._default._default").unwrap();
    items.upsert("k", "1").unwrap();
    assert_ne!(items.get("k").unwrap().meta.expiry, 0);
    admin.delete(B).ok();
    admin.get(B).is(404, "not found");
}

#[test]
fn a_wrong_setting_is_named_and_creates_nothing() {
    let server = serve();
    for (form, field) in [
        ("ramQuota=100", "name"),
        ("name=b", "ramQuota"),
        ("name=a+b&ramQuota=100", "name"),
        ("name=b&ramQuota=99", "ramQuota"),
        ("name=b&ramQuota=100&maxTTL=-1", "maxTTL"),
        ("name=b&ramQuota=100&replicaNumber=4", "replicaNumber"),
        ("name=b&ramQuota=100&bucketType=memcached", "bucketType"),
        ("name=b&ramQuota=100&evictionPolicy=nruEviction", "evictionPolicy"),
        ("name=b&ramQuota=100&historyRetentionSeconds=1", "historyRetentionSeconds"),
        ("name=b&ramQuota=100&storageBackend=magma&numVBuckets=1024", "ramQuota"),
        (
            "name=b&ramQuota=100&bucketType=ephemeral&durabilityMinLevel=persistToMajority",
            "durabilityMinLevel",
        ),
    ] {
        admin(&server).post(BUCKETS, form).is(400, &format!("{field:?}:"));
    }
    assert_eq!(server.store().catalog().buckets().len(), 1);
}

#[test]
fn a_flush_empties_one_bucket_and_keeps_its_collections() {
    let server = serve();
    let (admin, store) = (admin(&server), server.store());
    let [ours, other] = ["b.s.c", "default.s.c"].map(|name| store.ensure_collection(name).unwrap());
    [&ours, &other].iter().for_each(|items| _ = items.upsert("k", "1").unwrap());
    let flush = || admin.post(&format!("{B}/controller/doFlush"), "");
    flush().ok();
    ours.insert("k", "1").unwrap();
    admin.post(B, "flushEnabled=0").ok();
    flush().is(400, "Flush is disabled");
    admin.post(B, "flushEnabled=1").ok();
    assert_eq!(admin.get(B).json()["basicStats"]["itemCount"], 1);
    let manifest = admin.get(&format!("{B}/scopes")).json();
    flush().ok();
    assert_eq!(admin.get(&format!("{B}/scopes")).json(), manifest);
    assert_eq!(admin.get(B).json()["basicStats"]["itemCount"], 0);
    assert_eq!((ours.exists("k").unwrap(), other.exists("k").unwrap()), (false, true));
    ours.insert("k", "2").unwrap();
}

#[test]
fn readings_can_be_stored_again_after_a_flush() {
    let server = serve();
    let series = settee::Series::open(&server.store(), "default._default").unwrap();
    for _ in 0..2 {
        series.append("pump", br#"{"ts":"2026-12-01T08:15:00Z","t":1}"#).unwrap();
        assert_eq!(series.read("pump", ..).unwrap().count(), 1);
        assert_eq!(admin(&server).get(BUCKETS).json()[0]["basicStats"]["itemCount"], 2);
        admin(&server).post(&format!("{BUCKETS}/default/controller/doFlush"), "").ok();
        assert_eq!(admin(&server).get(BUCKETS).json()[0]["basicStats"]["itemCount"], 0);
    }
}

#[test]
fn scopes_and_collections_are_refused_in_the_words_that_sdks_look_for() {
    let server = serve();
    let (admin, scopes) = (admin(&server), format!("{BUCKETS}/default/scopes"));
    let collections = format!("{scopes}/s/collections");
    admin.post(&collections, "name=c").is(404, "Scope with name s is not found");
    admin.post(&scopes, "name=s").is(200, "uid");
    admin.post(&scopes, "name=s").is(400, "Scope with name s already exists");
    admin.post(&collections, "name=c&history=true").is(400, "not allowed on this type of bucket");
    admin.post(&collections, "name=s.c").is(400, "dot");
    admin.post(&collections, "name=c&maxTTL=5").ok();
    admin.post(&collections, "name=c").is(400, "Collection with name c already exists");
    admin.send("PATCH", &format!("{collections}/c"), "maxTTL=-1").ok();
    admin.send("PATCH", &format!("{collections}/c"), "maxTTL=-2").is(400, "maxTTL");
    assert_eq!(admin.get(&scopes).json()["scopes"][1]["collections"][0]["maxTTL"], -1);
    admin.delete(&format!("{collections}/c")).ok();
    admin.delete(&format!("{collections}/c")).is(404, "Collection with name c is not found");
    admin.delete(&format!("{scopes}/_default")).is(400, "default scope");
    admin.delete(&format!("{scopes}/s")).ok();
}

#[test]
fn a_lasting_store_is_not_flushed_until_that_is_enabled() {
    let dir = tempfile::tempdir().unwrap();
    let server = Server::start(settee::Store::open(&dir).unwrap(), Config::on_free_ports()).unwrap();
    admin(&server).post(&format!("{BUCKETS}/default/controller/doFlush"), "").is(400, "Flush is disabled");
}
