//! `settee query`.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::support::{Ran, Scratch};

fn query(scratch: &Scratch, statement: &str) -> Ran {
    scratch.run_words(&["query", statement])
}

fn with_things() -> Scratch {
    let scratch = Scratch::new();
    let setup = "CREATE COLLECTION things; INSERT INTO things VALUES ('a', {'n': 1}), ('b', {'n': 2, 'z': {'x': '=1'}})";
    query(&scratch, setup).ends(0, "2 documents changed");
    scratch
}

#[test]
fn only_create_makes_a_store() {
    let scratch = Scratch::new();
    assert_eq!(query(&scratch, "SELECT 1 + 1 AS two").ok().text(), "{\"two\":2}\n");
    query(&scratch, "SELECT * FROM things").ends(1, "there is no store");
    query(&scratch, "INSERT INTO things VALUES ('a', 1)").ends(1, "there is no store");
    query(&scratch, "CREATE COLECTION things").ends(1, "did you mean COLLECTION?");
    scratch.run_words(&["query", "--read-only", "CREATE COLLECTION things"]).ends(1, "read-only");
    query(&scratch, " ; ").ends(2, "empty");
    assert!(scratch.is_empty());
    query(&scratch, "CREATE COLLECTION things").ok();
    assert!(scratch.run("collection list").ok().text().contains("things"));
}

#[test]
fn columns_come_in_the_order_of_the_projection() {
    let scratch = with_things();
    let statement = "SELECT z, n, META().id FROM things ORDER BY n";
    assert_eq!(
        query(&scratch, statement).ok().text(),
        "{\"n\":1,\"id\":\"a\"}\n{\"z\":{\"x\":\"=1\"},\"n\":2,\"id\":\"b\"}\n"
    );
    let csv = scratch.run_words(&["query", "--csv", statement]).ok();
    assert_eq!(Vec::from_iter(csv.text().lines()), ["z.x,n,id", ",1,a", "'=1,2,b"]);
}

#[test]
fn a_short_name_is_a_collection_of_the_scope_or_a_bucket() {
    let scratch = with_things();
    query(&scratch, "CREATE BUCKET shop; UPSERT INTO shop VALUES ('k', {'n': 7})").ok();
    assert_eq!(query(&scratch, "SELECT RAW s.n + t.n FROM shop s, things t USE KEYS 'b'").ok().row(), 9);
    scratch
        .run_words(&["query", "--scope", "shop._default", "SELECT * FROM things"])
        .ends(1, "default._default.things");
}

#[test]
fn parameters_are_values() {
    let scratch = Scratch::new();
    let words =
        ["query", "SELECT RAW [?, $2, $s]", "--arg", "-1", "--arg", "[true]", "--param", r#"s="'; --""#];
    assert_eq!(scratch.run_words(&words).ok().row(), json!([-1, [true], "'; --"]));
    scratch.run_words(&["query", "SELECT $s", "--param", "s=north"]).ends(2, "a string needs its quotes");
}

#[test]
fn a_script_stops_at_its_first_error_and_shows_the_place() {
    let scratch = with_things();
    scratch.write("job.sql", "\u{feff}DELETE FROM things USE KEYS 'a';\r\n-- b;\r\nSELECT 1; SELECT (1 + );\r\nDELETE FROM things;");
    let ran = scratch.run("query --file job.sql").ends(1, "job.sql, line 3: syntax error");
    assert!(
        ran.stderr.ends_with("  SELECT 1; SELECT (1 + );\n                        ^\n"),
        "{}",
        ran.stderr
    );
    assert_eq!(scratch.feed("query", "SELECT RAW META().id FROM things").ok().row(), "b");
    scratch.feed("query", b"SELECT 1;\nSELECT '\xe9'").ends(1, "line 2: this is not UTF-8");
}

#[test]
fn a_transaction_spans_statements_and_must_be_committed() {
    let scratch = with_things();
    let count = || query(&scratch, "SELECT RAW COUNT(*) FROM things").ok().row();
    let open = query(&scratch, "BEGIN WORK; DELETE FROM things; SELECT RAW COUNT(*) FROM things");
    assert_eq!(open.ends(1, "rolled back").row(), 0);
    query(&scratch, "BEGIN WORK; DELETE FROM things; SELECT no_such(); COMMIT").ends(1, "rolled back");
    query(&scratch, "BEGIN WORK; DELETE FROM things; ROLLBACK").ok();
    assert_eq!(count(), 2);
    query(&scratch, "BEGIN WORK; DELETE FROM things WHERE n = 1; COMMIT").ok();
    assert_eq!(count(), 1);
}

#[test]
fn a_sequence_goes_on_from_one_command_to_the_next() {
    let scratch = Scratch::new();
    assert_eq!(query(&scratch, "CREATE SEQUENCE ids; SELECT RAW NEXTVAL FOR ids").ok().row(), 0);
    assert_eq!(query(&scratch, "SELECT RAW NEXTVAL FOR ids").ok().row(), 1);
}

const ENDLESS: &str =
    "WITH n AS (ARRAY_RANGE(0, 9999)) SELECT COUNT(*) FROM n a, n b, n c WHERE a + b + c < 0";

#[test]
fn limits_end_a_statement() {
    let scratch = Scratch::new();
    scratch.run_words(&["query", "--timeout", "50ms", ENDLESS]).ends(1, "Timeout");
    let hungry = "WITH n AS (ARRAY_RANGE(0, 999)) SELECT ARRAY_AGG([a, b]) FROM n a, n b";
    scratch.run_words(&["query", "--memory", "1MiB", hungry]).ends(1, "memory");
}

#[cfg(unix)]
#[test]
fn an_owner_runs_it_and_ctrl_c_stops_it() {
    let scratch = with_things();
    let mut owner = scratch.spawn("query");
    let script = format!("SELECT RAW 1; {ENDLESS}; DELETE FROM things");
    owner.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let mut output = BufReader::new(owner.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();

    scratch
        .write("job.sql", "BEGIN WORK; UPDATE things SET n = n * 10; COMMIT; SELECT RAW SUM(n) FROM things");
    assert_eq!(scratch.run("query --file job.sql").ok().row(), 30);
    scratch.feed("query", "SELECT 1;\nSELEC").ends(1, "standard input, line 2");

    assert!(
        std::process::Command::new("kill")
            .args(["-INT", &owner.id().to_string()])
            .status()
            .unwrap()
            .success()
    );
    Ran::wait(owner).ends(1, "stopped");
    assert_eq!(query(&scratch, "SELECT RAW SUM(n) FROM things").ok().row(), 30);
}
