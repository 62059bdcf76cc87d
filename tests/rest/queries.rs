//! The parameters and replies of the query and analytics services.

use serde_json::{Value, json};
use settee::server::Service;

use crate::support::*;

#[test]
fn arguments_come_from_json_a_form_or_the_url_with_all_their_digits() {
    let server = serve();
    let (client, big) = (admin(&server).on(Service::Query), 9_007_199_254_740_993_i64);
    let parameters = json!({"args": [big], "$name": "x", "@other": null, "client_context_id": "mine"});
    let reply = client.query_with("SELECT $1 AS z, $name AS a, $other AS m", parameters);
    let reply = reply.is(200, r#""results":[{"z":9007199254740993,"a":"x","m":null}]"#).json();
    assert_eq!(json!([reply["clientContextID"], reply["metrics"]["resultCount"]]), json!(["mine", 1]));
    let form = format!("statement=SELECT+RAW+%5B%241,%24n%5D;&args=%5B{big}%5D&%24n=%22x%22&timeout=1m30s");
    assert_eq!(client.post("/query/service", &form).rows(), json!([[big, "x"]]));
    assert_eq!(client.get(&format!("/query/service?{form}")).rows(), json!([[big, "x"]]));
    let login = "creds=%5B%7B%22user%22:%22Administrator%22,%22pass%22:%22password%22%7D%5D";
    stranger(&server).on(Service::Query).post("/query/service", &format!("{form}&{login}")).rows();
    stranger(&server).on(Service::Query).get(&format!("/query/service?{form}&{login}")).fails(401, 13014);
    stranger(&server).query("SELECT 1").fails(401, 13014);
}

#[test]
fn bad_parameters_have_their_codes() {
    let server = serve();
    let client = admin(&server).on(Service::Query);
    for (parameters, code) in [
        (json!({"format": "XML"}), 1020),
        (json!({"scan_consistency": "soon"}), 1030),
        (json!({"timeout": "5"}), 1040),
        (json!({"query_context": "default:a.b.c"}), 1040),
        (json!({"memory_quota": -1}), 1040),
        (json!({"scan_consistency": "at_plus"}), 1050),
        (json!({"prepared": "p"}), 1060),
        (json!({"nonsense": 1}), 1065),
        (json!({"args": 1}), 1070),
        (json!({"client_context_id": "\""}), 1110),
    ] {
        assert_eq!(client.query_with("SELECT 1", parameters).fails(400, code)["status"], "fatal");
    }
    client.post("/query/service", "").fails(400, 1050);
    client.post("/query/service", "statement=SELECT+1&statement=SELECT+2").fails(400, 1060);
    client.with("Content-Type: application/json").post("/query/service", "{").fails(400, 1100);
    client
        .query_with("SELECT 1", json!({"max_parallelism": "4", "use_fts": true, "scan_vectors": {}}))
        .rows();
}

#[test]
fn failed_statements_have_couchbases_statuses() {
    let server = serve();
    let (client, insert) = (admin(&server), r#"INSERT INTO default VALUES ("a", 1), ("b", 2)"#);
    assert_eq!(client.query("SELECT\n 1 +").fails(400, 3000)["errors"][0]["line"], 2);
    client.query("SELECT * FROM nowhere").fails(424, 12003);
    client.query_with(insert, json!({"readonly": true})).fails(403, 1000);
    client.on(Service::Query).get("/query/service?statement=DELETE+FROM+default").fails(403, 1000);
    client.on(Service::Query).get("/query/service?statement=CREATE+SCOPE+default.s").fails(403, 1000);
    client.query(r#"INSERT INTO default VALUES ("a", 0)"#).rows();
    assert_eq!(client.query_with(insert, json!({"tximplicit": true})).fails(200, 17012)["status"], "fatal");
    let reply = client.query(insert).fails(200, 12009);
    let found =
        json!([reply["status"], reply["errors"][0]["reason"]["code"], reply["metrics"]["mutationCount"]]);
    assert_eq!(found, json!(["errors", 17012, 1]));
}

#[test]
fn a_statement_is_prepared_within_its_context() {
    let server = serve();
    let client = admin(&server).on(Service::Query);
    client.query(r#"INSERT INTO default VALUES ("a", {"n": 1}), ("b", {"n": 2})"#).rows();
    let context = "default:`default`.`_default`";
    let first = json!({"auto_execute": true, "args": [1], "query_context": context});
    let reply = client.query_with("PREPARE SELECT RAW META().id FROM _default WHERE n = $1", first).json();
    assert_eq!(reply["results"], json!(["a"]));
    let mut again = json!({"prepared": reply["prepared"], "args": [2], "query_context": context});
    assert_eq!(client.post_json("/query/service", &again).rows(), json!(["b"]));
    again["query_context"] = "default:".into();
    client.post_json("/query/service", &again).fails(404, 4040);
    let usurper = format!("PREPARE `{}` FROM DELETE FROM default", reply["prepared"].as_str().unwrap());
    client.query(&usurper).fails(400, 4060);
}

#[test]
fn the_reply_is_worded_as_asked() {
    let server = serve();
    let (client, statement) = (admin(&server), r#"SELECT 'a\\":{,' AS s, [] AS e, [{}] AS o"#);
    let bare = client.query_with(statement, json!({"metrics": false, "signature": false})).json();
    assert_eq!(bare.as_object().unwrap().len(), 3, "{bare}");
    let full = client.query_with(statement, json!({"pretty": true, "profile": "timings"}));
    let full = full.is(200, "\n            \"e\": [],\n").json();
    assert_eq!(full["results"], bare["results"]);
    assert!(full["profile"]["phaseTimes"]["run"].is_string() && full["signature"]["s"] == "string");
}

#[test]
fn an_error_after_many_rows_still_ends_the_json() {
    let server = serve();
    let statement = "SELECT RAW CASE WHEN n < 2000 THEN [n, REPEAT('x', 200)] ELSE ABORT('enough') END \
                     FROM ARRAY_RANGE(0, 3000) n";
    for pretty in [false, true] {
        let reply = admin(&server).query_with(statement, json!({"pretty": pretty})).json();
        let numbers = reply["results"].as_array().unwrap().iter().map(|row| row[0].as_u64().unwrap());
        assert!(numbers.eq(0..2000));
        assert!(reply["status"] == "fatal" && reply["errors"][0]["msg"].as_str().unwrap().contains("enough"));
    }
}

#[test]
fn a_transaction_is_its_users_alone_and_tells_why_it_failed() {
    let server = serve();
    let client = admin(&server);
    client.query(r#"INSERT INTO default VALUES ("a", {"n": 1})"#).rows();
    client.put("/settings/rbac/users/local/eve", "password=secret&roles=admin").ok();
    let begin = |options: Value| client.query_with("BEGIN WORK", options).rows()[0].take();
    let (first, second) = (begin(json!({"txtimeout": "1m"})), begin(json!({"txtimeout": "1m"})));
    for within in [&first, &second] {
        client.query_with("UPDATE default SET n = n + 1", within.clone()).rows();
    }
    client.query_with("SELECT 1", json!({"txid": first["txid"], "txstmtnum": 5})).rows();
    client.query_with("SELECT 1", json!({"txid": first["txid"], "txstmtnum": 5})).fails(200, 17005);
    client.query_with("CREATE SCOPE default.s", first.clone()).fails(200, 17002);
    user(&server, "eve:secret").query_with("COMMIT", first.clone()).fails(200, 17004);
    client.query_with("COMMIT", first).rows();
    let cause = client.query_with("COMMIT", second).fails(200, 17007)["errors"][0]["cause"].take();
    assert_eq!(json!([cause["raise"], cause["retry"], cause["rollback"]]), json!(["failed", true, false]));
    client.query_with("COMMIT", begin(json!({"txtimeout": "1ns"}))).fails(200, 17010);
    assert_eq!(client.query("SELECT RAW n FROM default").rows(), json!([2]));
}

#[test]
fn analytics_reads_the_same_collections() {
    let server = serve();
    let client = admin(&server).on(Service::Analytics);
    client.query(r#"INSERT INTO default VALUES ("a", {"n": 1})"#).rows();
    let ask = |statement: &str| {
        let order =
            json!({"statement": statement, "query_context": "default:`default`.`_default`", "priority": 1});
        client.post_json("/analytics/service", &order)
    };
    let reply = ask("SELECT VALUE n FROM _default").json();
    assert_eq!(json!([reply["results"], reply["metrics"]["processedObjects"]]), json!([[1], 1]));
    ask("SELEC 1").fails(400, 24000);
    ask("SELECT * FROM nowhere").fails(424, 24045);
    ask("DELETE FROM _default").fails(403, 23029);
    ask("CREATE DATASET d ON default").is(400, "no analytics datasets");
    ask("USE `default`.`_default`; CONNECT LINK Local").is(400, "no analytics datasets");
    client.get("/analytics/link").is(400, "no analytics links");
}
