//! A statement that asks too much ends with an error, and the server goes on.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use settee::server::Service;

use crate::support::*;

const ENDLESS: &str = "SELECT COUNT(*) FROM ARRAY_RANGE(0,9999) a, ARRAY_RANGE(0,9999) b, ARRAY_RANGE(0,9999) c \
                       WHERE a * b < c";
const FLOOD: &str = "SELECT REPEAT('x', 30000) FROM ARRAY_RANGE(0,9999) a, ARRAY_RANGE(0,9999) b";

/// Waits until the server has this many statements in hand.
#[track_caller]
fn active(client: &Client, count: usize) -> Vec<Value> {
    let start = Instant::now();
    loop {
        let requests = client.on(Service::Query).get("/admin/active_requests").json();
        if requests.as_array().unwrap().len() == count {
            return serde_json::from_value(requests).unwrap();
        }
        assert!(start.elapsed() < Duration::from_secs(30), "{requests}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn depth_recursion_time_and_memory_are_bounded() {
    let server = serve();
    let client = admin(&server);
    client.query(&format!("SELECT {}1{}", "(".repeat(100_000), ")".repeat(100_000))).fails(400, 3000);
    let deep = format!(r#"{{"statement":"SELECT 1","args":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    client
        .on(Service::Query)
        .with("Content-Type: application/json")
        .post("/query/service", &deep)
        .fails(400, 1100);
    client
        .query("WITH RECURSIVE r AS (SELECT 1 n UNION ALL SELECT r.n + 1 n FROM r) SELECT RAW 1 FROM r")
        .fails(200, 3306);
    let late = client.query_with(ENDLESS, json!({"timeout": "50ms"})).fails(200, 1080);
    assert_eq!(late["status"], "timeout");
    client.query_with(&format!("SELECT RAW ({FLOOD})"), json!({"memory_quota": 2})).fails(200, 5500);
    assert_eq!(client.query("SELECT RAW 1").rows(), json!([1]));
}

#[test]
fn a_statement_stops_when_its_client_goes() {
    let server = serve();
    let client = admin(&server);
    for statement in [ENDLESS, FLOOD] {
        let stream = client.start_query(&format!("statement={statement}"));
        assert_eq!(active(&client, 1)[0]["statement"], statement);
        drop(stream);
        active(&client, 0);
    }
}

#[test]
fn a_statement_waits_for_its_reader_but_not_past_its_timeout() {
    let server = serve();
    let client = admin(&server);
    let stream = client.start_query(&format!("statement={FLOOD}&timeout=2s"));
    stream.peek(&mut [0]).unwrap();
    active(&client, 0);
    let reply = Reply::read(stream);
    // No more was made than the sockets hold.
    assert!(reply.body.len() < 32 << 20);
    reply.fails(200, 1080);
}

#[test]
fn a_statement_is_stopped_by_its_user_or_with_the_server() {
    let server = serve();
    let (client, form) = (admin(&server).on(Service::Query), format!("statement={ENDLESS}"));
    client.query(r#"CREATE USER eve PASSWORD "secret""#).rows();
    let (eve, stream) = (user(&server, "eve:secret").on(Service::Query), client.start_query(&form));
    let path = format!("/admin/active_requests/{}", active(&client, 1)[0]["requestId"].as_str().unwrap());
    assert_eq!(client.query("SELECT RAW COUNT(*) FROM system:active_requests").rows(), json!([2]));
    assert_eq!(eve.query("SELECT RAW users FROM system:active_requests").rows(), json!(["eve"]));
    eve.delete(&path).is(404, "");
    client.delete(&path).ok();
    assert_eq!(Reply::read(stream).fails(200, 1230)["status"], "stopped");

    let mut stream = client.start_query(&form);
    active(&client, 1);
    server.stop();
    stream.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn statements_take_turns_and_stalled_readers_give_way() {
    let server = serve();
    let client = admin(&server);
    let stalled = Vec::from_iter((0..64).map(|_| client.start_query(&format!("statement={FLOOD}"))));
    active(&client, stalled.len());
    let waiting = client.start_query("statement=SELECT+RAW+1");
    assert_eq!(active(&client, 65).iter().filter(|request| request["state"] == "submitted").count(), 1);
    waiting.set_read_timeout(Some(Duration::from_secs(50))).unwrap();
    assert_eq!(Reply::read(waiting).rows(), json!([1]));
}

#[test]
fn padding_names_tokens_and_indents_are_bounded() {
    let server = serve();
    let client = admin(&server);
    client.query("INSERT INTO default VALUES ('k', {'a': []})").rows();
    let pad = "UPDATE default d SET d.a[i] = 1 FOR i IN ARRAY_RANGE(0, 10000000000, 1000000) END";
    client.query_with(pad, json!({"memory_quota": 32})).fails(200, 5500);
    client.query(&format!("PREPARE {} AS SELECT 1", "n".repeat(257))).is(400, "at most 256 bytes");
    client.query(&format!("SELECT 1{}", ";".repeat(4_000_000))).is(400, "4000000 tokens");
    let deep = format!("SELECT RAW {}1{}", "[".repeat(40), "]".repeat(40));
    let pretty = client.query_with(&deep, json!({"pretty": true})).ok().body;
    assert!(pretty.contains(&" ".repeat(64)) && !pretty.contains(&" ".repeat(65)));
}

#[test]
fn large_bodies_wait_for_room_and_small_ones_do_not() {
    let server = serve();
    let client = admin(&server).on(Service::Query);
    let announce = || {
        let mut stream = client.connect();
        let login = "Authorization: Basic QWRtaW5pc3RyYXRvcjpwYXNzd29yZA==";
        let head =
            format!("POST /query/service HTTP/1.1\r\nHost: localhost\r\n{login}\r\nExpect: 100-continue");
        write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n", 50 << 20).unwrap();
        stream
    };
    // The server says to continue once it begins to read a body.
    let admitted = [(); 2].map(|()| Some(announce()).filter(|stream| stream.peek(&mut [0]).is_ok()).unwrap());
    let third = announce();
    third.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert!(third.peek(&mut [0]).is_err());
    client.query("SELECT 1").rows();
    drop(admitted);
    third.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    assert_eq!(third.peek(&mut [0]).unwrap(), 1);
}

#[test]
fn a_bucket_statement_refuses_what_it_would_ignore_and_a_bucket_too_many() {
    let server = serve();
    let client = admin(&server);
    let refusal = |statement: &str| client.query(statement).body;
    assert!(refusal("CREATE BUCKET b WITH {'durabilityMinLevel': 'majority'}").contains("POST /pools"));
    assert!(refusal("ALTER BUCKET default WITH {'flushEnabled': 0}").contains("POST /pools"));
    (1..30).for_each(|n| _ = client.query(&format!("CREATE BUCKET b{n} WITH {{'flushEnabled': 0}}")).rows());
    assert!(refusal("CREATE BUCKET b").contains("more than 30 buckets"));
}
