//! A server that awaits its set-up.

use serde_json::json;
use settee::Store;
use settee::server::access::Administrator;
use settee::server::{Config, Server, Service};

use crate::support::*;

fn awaiting(store: Store) -> Server {
    Server::start(store, Config { administrator: Administrator::AwaitSetup, ..Config::on_free_ports() })
        .unwrap()
}

/// The calls of Testcontainers for Java, in its order.
#[test]
fn testcontainers_sets_it_up() {
    let server = awaiting(Store::temp().unwrap());
    let (stranger, admin) = (stranger(&server), user(&server, "Administrator:my-own"));
    assert_eq!(stranger.get("/pools").json()["isEnterprise"], true);
    assert!(stranger.get("/pools/default/nodeServices").json()["nodesExt"][0]["services"]["mgmt"].is_u64());
    stranger.post("/node/controller/rename", "hostname=127.0.0.2").ok();
    stranger.post("/node/controller/setupServices", "services=kv%2Cn1ql%2Cfts%2Cindex").ok();
    stranger.post("/pools/default", "memoryQuota=256&ftsMemoryQuota=256&indexMemoryQuota=256").ok();
    stranger.post("/settings/web", "username=Administrator&password=my-own&port=8091").ok();
    let external = "hostname=localhost&mgmt=1&mgmtSSL=2&kv=3&kvSSL=4&capi=5&capiSSL=6&n1ql=7&fts=8";
    admin.put("/node/controller/setupAlternateAddresses/external", external).ok();
    admin.post("/settings/indexes", "storageMode=memory_optimized").ok();
    assert_eq!(admin.get("/pools/default").json()["nodes"][0]["status"], "healthy");
    admin.on(Service::Query).get("/admin/ping").ok();
    admin.post(BUCKETS, "name=b&ramQuotaMB=100&flushEnabled=1&replicaNumber=0").is(202, "");

    let node = admin.get("/pools/default/b/b").json()["nodesExt"][0].take();
    let services = node["services"].as_object().unwrap();
    for service in ["kv", "n1ql", "fts", "index"] {
        assert!(services.keys().any(|name| name.starts_with(service)), "{service}");
    }
    let external = &node["alternateAddresses"]["external"];
    let found = json!([node["hostname"], external["hostname"], external["ports"]["kv"]]);
    assert_eq!(found, json!(["127.0.0.2", "localhost", 3]));
    let ask = |statement: &str| {
        admin.on(Service::Query).post("/query/service", &format!("statement={statement}")).rows()
    };
    let is_present = "SELECT+COUNT(*)+%3E+0+as+present+FROM+system%3Akeyspaces+WHERE+name+%3D+%22b%22";
    assert_eq!(ask(is_present), json!([{"present": true}]));
    let is_online = "SELECT+count(*)+%3E+0+AS+online+FROM+system%3Aindexes+where+keyspace_id+%3D+%22b%22\
                     +and+is_primary+%3D+true+and+state+%3D+%22online%22";
    assert_eq!(ask(is_online), json!([{"online": false}]));
    ask("CREATE+PRIMARY+INDEX+on+%60b%60");
    assert_eq!(ask(is_online), json!([{"online": true}]));
    admin.on(Service::Search).get("/api/ping").ok();
    admin.on(Service::Search).post("/api/index/i/query", "{}").is(400, "no search service");
    admin.on(Service::Index).get("/getIndexStatus").is(400, "no index service");
}

#[test]
fn it_takes_only_set_up_calls_and_those_only_once() {
    let store = Store::temp().unwrap();
    let server = awaiting(store.clone());
    admin(&server).get(BUCKETS).is(401, "awaits its set-up");
    stranger(&server).get("/health").is(503, "awaiting-setup");
    stranger(&server).post("/node/controller/setupServices", "services=kv,eventing").is(400, "no eventing");
    stranger(&server).post("/settings/web", "username=root&password=short").is(400, "password");
    stranger(&server).post("/settings/web", "username=root&password=my-own").ok();
    for server in [server, awaiting(store)] {
        stranger(&server).post("/settings/web", "username=late&password=too-late").is(401, "");
        admin(&server).get(BUCKETS).is(401, "wrong");
        user(&server, "root:my-own").get(BUCKETS).ok();
    }
}
