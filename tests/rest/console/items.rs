use serde_json::{Value, json};
use settee::limits::MAX_VALUE_BYTES;
use settee::server::Server;
use settee::{Collection, Expiry, MutateSpec, WriteOptions};

use crate::support::{admin, serve};

const LIST: &str = "/settee/items?collection=default._default._default";
const ITEM: &str = "/settee/item?collection=default._default._default&key=k";

fn items(server: &Server) -> Collection {
    server.store().collection("default._default._default").unwrap()
}

fn keys(reply: &Value) -> Vec<&str> {
    reply["items"].as_array().unwrap().iter().map(|item| item["key"].as_str().unwrap()).collect()
}

#[test]
fn items_are_listed_by_prefix_in_pages_or_by_size() {
    let server = serve();
    let (client, items) = (admin(&server), items(&server));
    for (key, size) in [(&b"a"[..], 90), (b"b1", 5), (b"b2", 30), (b"b3", 30), (b"b\xff", 40), (b"c", 1)] {
        items.upsert(key, "7".repeat(size)).unwrap();
    }
    items.mutate_in("b1", &[MutateSpec::upsert("note", "7".repeat(60)).xattr()]).unwrap();
    items.remove("c").unwrap();
    let list = |fields: &str| client.get(&format!("{LIST}&{fields}")).json();

    let page = list("prefix=b&limit=2");
    assert_eq!((keys(&page), &page["more"]), (vec!["b1", "b2"], &json!(true)));
    let page = list("prefix=b&limit=2&after=b2");
    assert_eq!((keys(&page), &page["more"]), (vec!["b3", "b\u{fffd}"], &json!(false)));
    assert_eq!(page["items"][1]["key_base64"], "Yv8=");
    assert_eq!(list("after_base64=Yv8%3D")["items"], json!([]));
    assert_eq!(keys(&list("prefix=b&after=0&limit=1")), ["b1"]);
    assert_eq!(keys(&list("largest=true&limit=4")), ["a", "b1", "b\u{fffd}", "b2"]);
    assert_eq!(keys(&list("largest=true&prefix=b&limit=1")), ["b1"]);
    client.get(&format!("{LIST}&limit=0")).is(400, "between 1 and 1000");
    client.get(&format!("{LIST}&prefx=b")).is(400, "no field prefx");
    client.get("/settee/items?collection=default._default.none").is(404, "no collection");
}

#[test]
fn a_change_needs_the_cas_and_keeps_the_rest_of_the_item() {
    let server = serve();
    let (client, items) = (admin(&server), items(&server));
    items.upsert_with("k", "{}", WriteOptions { flags: 77, ..WriteOptions::default() }).unwrap();
    let stale = items.mutate_in("k", &[MutateSpec::upsert("a", "1").xattr()]).unwrap().cas;
    items.touch("k", Expiry::At(4_000_000_000)).unwrap();
    let state = || {
        let item = client.get(ITEM).json();
        let body = String::from_utf8(items.get("k").unwrap().value.into()).unwrap();
        json!([body, item["flags"], item["expiration"], item["xattrs"]])
    };
    let a = json!({"name": "a", "text": "1"});
    let b = json!({"name": "b", "text": "[1.0]"});
    let body = " {\"n\": 18446744073709551615}\n";
    for (method, sent, after) in [
        ("PUT", body, json!([body, 77, 4_000_000_000_u32, [a]])),
        ("PATCH", "xattr=b&value=[1.0]", json!([body, 77, 4_000_000_000_u32, [a, b]])),
        ("PATCH", "xattr=a", json!([body, 77, 4_000_000_000_u32, [b]])),
        ("PUT", "not JSON", json!(["not JSON", 77, 4_000_000_000_u32, [b]])),
        ("PATCH", "expiration=0", json!(["not JSON", 77, 0, [b]])),
    ] {
        let (before, cas) = (state(), items.get("k").unwrap().meta.cas);
        client.send(method, &format!("{ITEM}&cas={stale}"), sent).is(409, "");
        client.send(method, ITEM, sent).is(if method == "PUT" { 409 } else { 400 }, "");
        assert_eq!(state(), before);
        let reply = client.send(method, &format!("{ITEM}&cas={cas}"), sent).json();
        assert_eq!(state(), after);
        assert_eq!(reply["cas"], items.get("k").unwrap().meta.cas.to_string());
    }
    let current = format!("{ITEM}&cas={}", items.get("k").unwrap().meta.cas);
    client.send("PATCH", &current, "xattr=b&value={").is(400, "JSON");
    client.send("PATCH", &current, "xattr=$document&value=1").is(400, "");
    client.delete(&format!("{ITEM}&cas={stale}")).is(409, "");
    client.delete(&current).ok();
    client.get(ITEM).is(404, "");
    client.put(&current, "{}").is(404, "");
}

#[test]
fn a_locked_item_is_shown_and_not_changed() {
    let server = serve();
    let (client, items) = (admin(&server), items(&server));
    let cas = items.upsert("k", "{}").unwrap().cas;
    items.get_and_lock("k", std::time::Duration::from_secs(30)).unwrap();
    let shown = client.get(ITEM).json();
    assert_eq!(shown["locked"], true);
    for cas in [&cas.to_string(), shown["cas"].as_str().unwrap()] {
        client.put(&format!("{ITEM}&cas={cas}"), "1").is(423, "");
        client.send("PATCH", &format!("{ITEM}&cas={cas}"), "expiration=0").is(423, "");
    }
}

#[test]
fn an_item_may_be_as_large_as_the_limit() {
    let server = serve();
    let client = admin(&server);
    let too_long = client.with(&format!("Content-Length: {}", MAX_VALUE_BYTES + 1));
    too_long.send_unframed("PUT", ITEM, "").is(413, "");
    client.put(ITEM, &"x".repeat(MAX_VALUE_BYTES)).ok();
    let item = client.get(&format!("{ITEM}&max_bytes=3")).json();
    assert_eq!((&item["body_base64"], &item["type"]), (&json!("eHh4"), &json!("binary")));
    assert_eq!(item["size"], item["size_limit"]);
    let form = format!("cas={}&xattr=a&value=1", item["cas"].as_str().unwrap());
    client.send("PATCH", ITEM, &form).is(413, "");
}
