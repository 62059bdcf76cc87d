use std::fs;
use std::path::Path;

use serde_json::json;
use settee::server::{Server, Service};
use settee::{MutateSpec, Series};

use super::holder;
use crate::support::{Client, admin, serve, stranger};

const PLOT: &str = "/settee/fleet/plot?device=a&field=t&from=2026-12-01T00:00:00Z&to=2026-12-02T00:00:00Z";
const ITEM: &str = "/settee/item?collection=default._default.notes&key=k";
const READS: [&str; 6] = [
    "/settee/fleet",
    "/settee/fleet/device?device=a",
    PLOT,
    "/settee/items?collection=default._default.notes",
    ITEM,
    "/settee/item/body?collection=default._default.notes&key=k",
];
const FIGURES: [&str; 2] = ["/settee/store", "/settee/store/collections"];
const SELECT: &str = "/_p/query/query/service?statement=SELECT+RAW+n+FROM+default._default.notes";

fn filled() -> Server {
    let server = serve();
    let series = Series::open(&server.store(), "default._default").unwrap();
    series.append("a", r#"{"ts":"2026-12-01T08:00:00Z","t":1}"#).unwrap();
    server.store().ensure_collection("default._default.notes").unwrap().upsert("k", r#"{"n":7}"#).unwrap();
    server
}

fn session<'a>(server: &'a Server, form: &str) -> Client<'a> {
    let reply = stranger(server).post("/settee/session", form).json();
    stranger(server).with(&format!("Authorization: Session {}", reply["token"].as_str().unwrap()))
}

#[test]
fn every_source_file_of_the_pages_is_in_the_binary() {
    let (server, root) = (serve(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src/server/console/web"));
    let (mut paths, mut files) = (vec![root.clone()], 0);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
        let served = stranger(&server).get(&format!("/ui/{name}")).ok().body;
        assert!(served == fs::read_to_string(path).unwrap(), "{name}");
        files += 1;
    }
    assert!(files > 20);
    stranger(&server).get("/").is(307, "");
    stranger(&server).get("/ui/").is(200, "<title>Settee</title>");
    stranger(&server).get("/ui/../mod.rs").is(404, "");
}

#[test]
fn each_call_needs_a_login_and_refuses_other_sites() {
    let server = filled();
    let own = session(&server, "user=Administrator&password=password");
    for path in READS.into_iter().chain(FIGURES).chain([SELECT, "/settee/session"]) {
        own.get(path).ok();
        admin(&server).get(path).ok();
        stranger(&server).get(path).is(401, "");
        stranger(&server).with("Authorization: Session made-up").get(path).is(401, "");
        own.with("Origin: http://elsewhere.example").get(path).is(403, "other sites");
        own.with("Sec-Fetch-Site: same-site").get(path).is(403, "other sites");
        own.naming("elsewhere.example").get(path).is(403, "does not answer");
    }
    for method in ["PUT", "PATCH", "DELETE"] {
        stranger(&server).send(method, ITEM, "").is(401, "");
    }
    let elsewhere = stranger(&server).with("Origin: http://elsewhere.example");
    elsewhere.post("/settee/session", "user=Administrator&password=password").is(403, "other sites");
}

#[test]
fn a_session_ends_with_a_logout_a_new_password_or_its_user() {
    let server = filled();
    holder(&server, "ann", "data_reader[default]");
    stranger(&server).post("/settee/session", "user=ann&password=wrong").is(401, "wrong");
    let [first, second] = [(); 2].map(|()| session(&server, "user=ann&password=a-secret"));
    first.on(Service::Query).get("/query/service?statement=SELECT+1").is(401, "");
    first.delete("/settee/session").ok();
    first.get(ITEM).is(401, "");
    second.get(ITEM).ok();

    let ann = "/settings/rbac/users/local/ann";
    admin(&server).put(ann, "roles=ro_admin").ok();
    second.get(ITEM).is(403, "Read");
    admin(&server).send("PATCH", ann, "password=another").ok();
    second.get("/settee/session").is(401, "");

    let third = session(&server, "user=ann&password=another");
    admin(&server).delete(ann).ok();
    admin(&server).put(ann, "password=another&roles=admin").ok();
    third.get("/settee/session").is(401, "");
}

#[test]
fn roles_decide_what_each_call_gives() {
    let server = filled();
    admin(&server).post("/pools/default/buckets", "name=other&ramQuota=100").is(202, "");
    let reader = holder(&server, "reader", "data_reader[default]");
    let watcher = holder(&server, "watcher", "ro_admin");
    let outsider = holder(&server, "outsider", "bucket_full_access[other]");
    for path in READS {
        reader.get(path).ok();
        watcher.get(path).is(403, "Forbidden");
        outsider.get(path).is(403, "Forbidden");
    }
    for path in FIGURES {
        watcher.get(path).ok();
        reader.get(path).is(403, "Forbidden");
    }
    assert!(reader.get(SELECT).body.contains("13014"));
    assert_eq!(holder(&server, "asker", "query_select[default]").get(SELECT).rows(), json!([7]));
    for method in ["PUT", "PATCH", "DELETE"] {
        reader.send(method, &format!("{ITEM}&cas=1"), "").is(403, "Write");
    }
    outsider.get("/settee/items?collection=default._default.missing").is(403, "Forbidden");
    assert_eq!(
        outsider.get("/settee/session").json()["collections"],
        json!([{"scope": "other._default", "name": "_default", "read": true, "write": true, "select": true}])
    );

    let partial = holder(&server, "partial", "data_reader[default:_default:readings]");
    partial.get(PLOT).ok();
    partial.get("/settee/fleet").is(403, "devices");
}

#[test]
fn system_xattrs_need_their_own_permission() {
    let server = filled();
    let notes = server.store().collection("default._default.notes").unwrap();
    let specs = ["_sync", "own"].map(|name| MutateSpec::upsert(name, "1").xattr());
    let cas = notes.mutate_in("k", &specs).unwrap().cas;
    let editor = holder(&server, "editor", "data_reader[default],data_writer[default]");
    assert_eq!(editor.get(ITEM).json()["xattrs"], json!([{"name": "own", "text": "1"}]));
    assert_eq!(admin(&server).get(ITEM).json()["xattrs"].as_array().unwrap().len(), 2);
    let change = format!("cas={cas}&xattr=_sync&value=2");
    editor.send("PATCH", ITEM, &change).is(403, "WriteSystemXattrs");
    admin(&server).send("PATCH", ITEM, &change).ok();
}
