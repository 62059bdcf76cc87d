//! What clients of a server can reach.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use settee::lake::Allowed;
use settee::server::{Config, Server, Service};

use crate::command::Scratch;
use crate::rest::{admin, user};
use crate::support::Place;

const REFUSAL: &str = "not within a location that the server's owner has allowed";

fn served() -> (Place, Server) {
    let place = Place::new();
    for name in ["open/a.csv", "open-too/a.csv", "closed/a.csv", "out/a.csv"] {
        place.write(name, "n\n1\n");
    }
    let server = Server::start(place.store.clone(), Config::on_free_ports()).unwrap();
    (place, server)
}

fn allow(place: &Place, read: &str, write: &str) {
    let [read, write] = [read, write].map(|name| {
        let mut allowed = Allowed::default();
        allowed.allow(place.path(name).to_str().unwrap()).unwrap();
        allowed
    });
    place.store.lake().allow_remote(read, write);
}

#[test]
fn both_ports_reach_only_what_is_allowed() {
    let (place, server) = served();
    symlink(place.path("closed"), place.path("out/link")).unwrap();
    place.define("ON 'closed'");
    place.rows("CREATE FUNCTION peek() { (SELECT RAW n FROM default._default.c) }");
    let at = |name: &str| json!(place.path(name));
    let create = |name| format!("CREATE EXTERNAL COLLECTION own ON {}", at(name));
    let copy = |name| format!("COPY (SELECT 2 AS n) TO {}", at(name));
    admin(&server).query(&copy("out/b.csv")).is(401, REFUSAL);
    allow(&place, "open", "out");
    for service in [Service::Query, Service::Analytics] {
        let ask = |statement: &str| {
            let order = json!({"statement": statement, "query_context": "default:default._default"});
            admin(&server).on(service).post_json("/query/service", &order)
        };
        let refused = |statement: &str| {
            let reply = ask(statement);
            assert!(reply.body.contains(REFUSAL), "{statement}: {}", reply.body);
        };
        ["closed", "absent", "open-too", "open/../closed", ""].map(create).iter().for_each(|it| refused(it));
        ["open/b.csv", "out/link/b.csv", "out/../b.csv"].map(copy).iter().for_each(|it| refused(it));
        refused("SELECT * FROM c");
        refused("SELECT peek()");
        refused(&format!("COPY c TO {}", at("out/b.csv")));
        assert!(ask("CREATE EXTERNAL COLLECTION own ON 'open'").body.contains("full path"));

        ask(&create("open")).rows();
        assert_eq!(ask("SELECT RAW n FROM own").rows(), json!([1]));
        symlink(place.path("closed/a.csv"), place.path("open/link.csv")).unwrap();
        refused("SELECT RAW n FROM own");
        std::fs::remove_file(place.path("open/link.csv")).unwrap();
        ask("DROP EXTERNAL COLLECTION own").rows();
        ask(&copy("out/b.csv")).rows();
        assert_eq!(place.read("out/b.csv"), "n\n2\n");
        std::fs::remove_file(place.path("out/b.csv")).unwrap();
    }
    assert_eq!(place.path("closed").read_dir().unwrap().count(), 1);
}

#[test]
fn roles_apply_and_the_store_stays_out_of_reach() {
    let (place, server) = served();
    let around_store = place.store.dir().parent().unwrap().to_str().unwrap();
    allow(&place, around_store, "out");
    let inside = format!("CREATE EXTERNAL COLLECTION default._default.x ON {}", json!(place.store.dir()));
    admin(&server).query(&inside).is(401, REFUSAL);

    place.define("ON 'open'");
    let copy = format!("COPY default._default.c TO {}", json!(place.path("out/b.csv")));
    for (roles, may_copy) in [
        ("query_select[default]", false),
        ("query_external_access", false),
        ("query_select[default],query_external_access", true),
    ] {
        admin(&server)
            .put("/settings/rbac/users/local/ann", &format!("password=secret12&roles={roles}"))
            .is(200, "");
        assert_eq!(user(&server, "ann:secret12").query(&copy).status == 200, may_copy, "{roles}");
        assert_eq!(place.path("out/b.csv").exists(), may_copy);
    }
}

#[test]
fn a_command_by_way_of_server_is_remote_and_one_by_way_of_the_folder_is_not() {
    let (home, client) = (Scratch::new(), Scratch::new());
    home.run("serve --allow-read absent").ends(2, "--allow-read: absent");
    std::fs::create_dir(home.path("out")).unwrap();
    client.write("a.csv", "n\n1\n");
    let mut server = home.spawn("serve --port 0 --json --stop-on-stdin --allow-write out");
    let mut line = String::new();
    BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let url = format!("http://127.0.0.1:{}", serde_json::from_str::<Value>(&line).unwrap()["mgmt"]);
    let data = home.path("settee-data");
    let local = |statement: &str| client.run_words(&["--data", data.to_str().unwrap(), "query", statement]);
    let remote = |statement: &str| client.run_words(&["--server", &url, "query", statement]);

    assert_eq!(local("CREATE EXTERNAL COLLECTION c ON 'a.csv'; SELECT RAW n FROM c").ok().row(), 1);
    remote("SELECT RAW n FROM c").ends(1, REFUSAL);
    remote(&format!("COPY (SELECT 1) TO {}", json!(home.path("b.csv")))).ends(1, REFUSAL);
    let file = json!(home.path("out/b.parquet"));
    remote(&format!("COPY (SELECT 2 AS n) TO {file}; CREATE EXTERNAL COLLECTION d ON {file}")).ok();
    assert_eq!(remote("SELECT RAW n FROM d").ok().row(), 2);
    drop(server.stdin.take());
    assert!(server.wait().unwrap().success());
}
