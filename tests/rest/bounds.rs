//! What keeps other sites' pages, oversized requests and slow clients from doing harm.

use std::io::Write;

use settee::Store;
use settee::server::{Address, Config, Server, Service};

use crate::support::*;

#[test]
fn only_ping_and_health_need_no_login() {
    let server = serve();
    for client in [stranger(&server), user(&server, "Administrator:wrong!"), user(&server, "nobody:password")]
    {
        for path in ["/pools/default", BUCKETS, "/metrics", "/pools/default/nodeServices", "/settee/command"]
        {
            client.get(path).is(401, "password");
        }
        client.post("/settings/web", "username=x&password=secret").is(401, "");
        client.post("/node/controller/rename", "hostname=elsewhere").is(401, "");
    }
    assert_eq!(stranger(&server).get("/health").json()["status"], "ok");
    stranger(&server).on(Service::Query).get("/admin/ping").ok();
}

#[test]
fn a_name_that_another_site_could_own_is_refused() {
    let advertise = Address { host: Some("db.example.com".into()), ..Address::default() };
    let server =
        Server::start(Store::temp().unwrap(), Config { advertise, ..Config::on_free_ports() }).unwrap();
    for host in ["localhost:1", "LOCALHOST.", "[::1]:8091", "db.example.com:38091"] {
        admin(&server).naming(host).get("/pools/default").ok();
    }
    for host in [
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example:8091",
        "0.0.0.0:8093",
        "[::]",
        "[::ffff:7f00:1]",
    ] {
        admin(&server).naming(host).get("/pools/default").is(403, "--advertise");
        admin(&server).naming(host).on(Service::Query).get("/admin/ping").is(403, "");
    }
    for host in ["", "other.example@localhost", "localhost\r\nHost: other.example"] {
        admin(&server).naming(host).get("/pools/default").is(400, "Host");
    }
}

#[test]
fn a_page_from_another_origin_changes_nothing() {
    let server = serve();
    let origins = ["http://other.example", "null", "http://127.0.0.1:3000", "https://127.0.0.1"];
    for header in
        origins.map(|origin| format!("Origin: {origin}")).iter().chain([&"Sec-Fetch-Site: cross-site".into()])
    {
        admin(&server).with(header).post(BUCKETS, "name=b&ramQuota=100").is(403, "other sites");
    }
    admin(&server).with("Origin: http://127.0.0.1").post(BUCKETS, "name=b&ramQuota=100").is(202, "");
}

#[test]
fn an_oversized_request_is_refused_before_it_is_read() {
    let server = serve();
    admin(&server).with("Content-Length: 99999999999").send_unframed("POST", BUCKETS, "").is(413, "limit");
    stranger(&server).with("Content-Length: 20000").send_unframed("POST", BUCKETS, "").is(413, "limit");
    let chunk = format!("5000\r\n{}\r\n", "x".repeat(0x5000));
    stranger(&server).with("Transfer-Encoding: chunked").send_unframed("POST", BUCKETS, &chunk).is(413, "");
    admin(&server).with(&format!("Padding: {}", "x".repeat(100_000))).get("/pools").is(431, "");
}

#[test]
fn slow_clients_keep_out_nobody_and_do_not_hold_up_a_stop() {
    let server = serve();
    let slow = Vec::from_iter((0..40).map(|_| stranger(&server).connect()));
    slow.iter().for_each(|mut stream| stream.write_all(b"GET /pools HTTP/1.1\r\nHo").unwrap());
    let metrics = admin(&server).get("/metrics").is(200, "# TYPE settee_connections gauge").body;
    assert!(metrics.contains("\nsettee_connections 41\n"), "{metrics}");
    server.stop();
}

#[test]
fn what_is_lacking_is_named() {
    let server = serve();
    admin(&server).get("/pools/default/buckets/default/ddocs").is(400, "no views");
    admin(&server).get("/_p/event/api/v1/functions").is(400, "no eventing");
    admin(&server).get("/nothing").is(404, "GET /nothing");
    admin(&server).put("/pools", "").is(405, "PUT");
}

/// The C++ SDK core aborts its process if a query's `errors` is not a list.
#[test]
fn a_refusal_on_the_query_port_has_that_services_form() {
    let server = serve();
    let refusal = admin(&server).on(Service::Query).naming("other.example").post("/query/service", "");
    let body: serde_json::Value = serde_json::from_str(&refusal.is(403, "--advertise").body).unwrap();
    assert_eq!(body["errors"][0]["code"], 13014);
}
