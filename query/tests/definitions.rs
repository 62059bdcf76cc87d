//! Keyspaces, indexes, functions, sequences, the system keyspaces and INFER.

use std::sync::{Arc, Mutex};

use serde_json::{Value as Json, json};
use settee_query::syntax::Access;
use settee_query::{Authority, Engine, Error, Privilege, Request, Scope, Text, Value, code};
use settee_storage::{MaxTtl, Store};

struct Session {
    store: Store,
    engine: Engine,
    request: Request,
}

impl Session {
    /// With the collection `b.s.c`, and its scope as the query context.
    fn new() -> Self {
        let store = Store::temp().unwrap();
        store.ensure_collection("b.s.c").unwrap();
        Self::on(store)
    }

    fn on(store: Store) -> Self {
        let request =
            Request { scope: Some(Scope { bucket: "b".into(), scope: "s".into() }), ..Request::new("") };
        Self { engine: Engine::new(store.clone()), store, request }
    }

    fn attempt(&self, statement: &str) -> Result<Json, Error> {
        let rows = self.engine.query(&Request { statement: statement.into(), ..self.request.clone() })?;
        Ok(serde_json::from_slice(&Value::from(rows).to_json()).unwrap())
    }

    #[track_caller]
    fn run(&self, statement: &str) -> Json {
        self.attempt(statement).unwrap()
    }

    #[track_caller]
    fn fails(&self, statement: &str, code: u32, part: &str) {
        let error = self.attempt(statement).unwrap_err();
        assert!(
            error.code() == code && error.message().contains(part),
            "{statement}: {} {error}",
            error.code()
        );
    }
}

#[test]
fn keyspaces_are_created_changed_and_dropped() {
    let session = Session::new();
    let max_ttl = || session.store.collection("n.t.u").unwrap().info().unwrap().settings.max_ttl;
    session.run("CREATE BUCKET n WITH {'ramQuota': 128, 'maxTTL': 60}");
    session.run("ALTER BUCKET n WITH {'ramQuota': 256}");
    assert_eq!(session.store.catalog().buckets()["n"].settings.max_ttl, 60);
    session.fails("CREATE COLLECTION n.t.u IF NOT EXISTS", code::NO_SCOPE, "Scope not found");
    session.run("CREATE SCOPE n.t");
    session.run("CREATE COLLECTION n.t.u WITH {'maxTTL': -1}");
    session.run("CREATE COLLECTION IF NOT EXISTS n.t.u");
    assert_eq!(max_ttl(), MaxTtl::Unlimited);
    session.run("ALTER COLLECTION n.t.u WITH {'maxTTL': 5}");
    assert_eq!(max_ttl(), MaxTtl::Seconds(5));
    session.fails("CREATE SCOPE n.t", 12025, "already exists");
    session.fails("CREATE COLLECTION d WITH {'maxttl': 5}", 12038, "did you mean maxTTL?");
    session.fails("DROP COLLECTION `t.u`", 10200, "dot");
    let paths = "SELECT RAW `path` FROM system:keyspaces ORDER BY `path`";
    assert_eq!(session.run(paths), json!(["default:b", "default:b.s.c", "default:n", "default:n.t.u"]));
    session.run("DROP SCOPE n.t");
    session.run("DROP COLLECTION n.t.u IF EXISTS");
    session.run("DROP BUCKET n");
    session.fails("DROP BUCKET n", code::NO_KEYSPACE, "no bucket n");
    assert_eq!(session.run(paths), json!(["default:b", "default:b.s.c"]));
}

#[test]
fn indexes_are_listed_as_the_sdks_read_them() {
    let session = Session::new();
    session.run("CREATE PRIMARY INDEX ON default:b USING GSI WITH {'defer_build': true}");
    session.run(
        "CREATE INDEX i ON c(a INCLUDE MISSING DESC, DISTINCT ARRAY FLATTEN_KEYS(v.x DESC, v.y) FOR v IN list END) \
         PARTITION BY HASH(a) WHERE a = 1 AND b = 2 WITH {'defer_build': true}",
    );
    let listed = "SELECT name, bucket_id, keyspace_id, is_primary, index_key, condition, partition FROM system:indexes ORDER BY name";
    let array = "(distinct (array flatten_keys((`v`.`x`) DESC, (`v`.`y`)) for `v` in `list` end))";
    assert_eq!(
        session.run(listed),
        json!([
            {"name": "#primary", "keyspace_id": "b", "is_primary": true, "index_key": []},
            {"name": "i", "bucket_id": "b", "keyspace_id": "c", "index_key": ["`a` INCLUDE MISSING DESC", array],
             "condition": "((`a` = 1) and (`b` = 2))", "partition": "HASH(`a`)"},
        ])
    );
    session.run(&format!("CREATE INDEX copy ON c({array})"));
    session.fails("BUILD INDEX ON c(i, nothing)", code::NO_INDEX, "not found");
    session.run("BUILD INDEX ON c((SELECT RAW name FROM system:indexes WHERE keyspace_id = 'c'))");
    let states = "SELECT RAW state FROM system:indexes ORDER BY name";
    assert_eq!(session.run(states), json!(["deferred", "online", "online"]));

    session.fails("CREATE INDEX i ON c(z)", code::INDEX_EXISTS, "The index i already exists");
    session.run("CREATE INDEX i IF NOT EXISTS ON c(z)");
    session.run("ALTER INDEX i ON c WITH {'action': 'replica_count', 'num_replica': 1}");
    session.fails("DROP PRIMARY INDEX i ON c", 12035, "not a primary index");
    session.run("DROP INDEX default:b.`#primary`");
    session.fails("DROP PRIMARY INDEX ON default:b", 12004, "not found");
    session.run("DROP COLLECTION c");
    assert_eq!(session.run(states), json!([]));
}

#[test]
fn an_index_depends_only_on_the_document() {
    let session = Session::new();
    for (keys, code, why) in [
        ("1 + 1", 3280, "constant"),
        ("a + RANDOM()", 3280, "may change"),
        ("MAX(a)", 3280, "aggregate"),
        ("a + $1", 3280, "not the document's"),
        ("(SELECT a)", 3280, "subquery"),
        ("META().flags", 3280, "id, cas"),
        ("lowr(a)", 3280, "did you mean LOWER?"),
        ("ALL a, DISTINCT b", 3280, "only one"),
        ("a, b INCLUDE MISSING", 3281, "leading key"),
        ("ALL ARRAY FLATTEN_KEYS(v.a) FOR v IN a END DESC", 3282, "arguments"),
    ] {
        session.fails(&format!("CREATE INDEX i ON c({keys})"), code, why);
    }
    session.run("CREATE INDEX i ON c(META().expiration, LOWER(a), ALL ARRAY (ALL v.w) FOR v IN a END)");
}

#[test]
fn a_scope_s_function_hides_the_global_one() {
    let session = Session::new();
    session.run("CREATE FUNCTION default:f(x) { x + 1 }");
    assert_eq!(session.run("SELECT RAW f(1)"), json!([2]));
    session.run("CREATE FUNCTION f(...) LANGUAGE INLINE AS args");
    assert_eq!(session.run("SELECT RAW [f(1, 2), default:f(1)]"), json!([[[1, 2], 2]]));
    session.fails("CREATE FUNCTION f() { 0 }", 10102, "already exists");
    session.run("CREATE OR REPLACE FUNCTION f() { (SELECT RAW COUNT(*) FROM c)[0] }");
    assert_eq!(session.run("EXECUTE FUNCTION b.s.f()"), json!([0]));
    assert_eq!(session.run("EXPLAIN FUNCTION f")[0]["plans"].as_array().unwrap().len(), 1);
    session.fails("CREATE FUNCTION upper(x) { x }", 10105, "built-in");
    session.fails("CREATE FUNCTION g(x, x) { x }", code::SEMANTICS, "twice");
    session.run("DROP FUNCTION f");
    session.fails("DROP FUNCTION f", code::NO_FUNCTION, "not found");
    let listed = session.run("SELECT identity.type, definition.text FROM system:functions");
    assert_eq!(listed, json!([{"type": "global", "text": "x + 1"}]));
}

#[test]
fn a_sequence_steps_cycles_and_ends() {
    let session = Session::new();
    let take = |name: &str, count: usize| {
        session.run(&format!("SELECT RAW NEXTVAL FOR {name} FROM ARRAY_RANGE(0, {count}) n"))
    };
    session.run("CREATE SEQUENCE down START WITH 5 INCREMENT BY -2 MINVALUE 0 MAXVALUE 6 CYCLE CACHE 2");
    session.fails("SELECT PREVVAL FOR down", 19118, "before next");
    assert_eq!(take("down", 8), json!([5, 3, 1, 6, 4, 2, 0, 6]));
    assert_eq!(session.run("SELECT RAW PREV VALUE FOR down"), json!([6]));
    session.run("ALTER SEQUENCE down RESTART INCREMENT BY 1");
    assert_eq!(take("down", 3), json!([5, 6, 0]));
    session.run("CREATE SEQUENCE top WITH {'start': 9223372036854775806}");
    assert_eq!(take("top", 2), json!([i64::MAX - 1, i64::MAX]));
    session.fails("SELECT NEXTVAL FOR top", 19111, "limit");
    session.run("DROP SEQUENCE top");
    session.fails("SELECT NEXTVAL FOR top", 19106, "not found");
    session.run("CREATE SEQUENCE top");
    assert_eq!(take("top", 1), json!([0]));
    session.fails("CREATE SEQUENCE bad START WITH 9 MAXVALUE 5", 19104, "does not hold 9");
    session.fails("CREATE SEQUENCE bad INCREMENT BY 0", 12039, "increment");
}

#[test]
fn a_sequence_never_repeats() {
    let first = Session::new();
    first.run("CREATE SEQUENCE ids CACHE 10");
    let next = |session: &Session| session.run("SELECT RAW NEXTVAL FOR ids")[0].clone();
    assert_eq!(next(&first), 0);
    // What the catalog holds while an engine is at work is what a crash would leave.
    let second = Session::on(first.store.clone());
    assert_eq!([next(&second), next(&first)], [10, 1]);
    let third = Session::on(first.store.clone());
    drop(second);
    drop(first);
    assert_eq!(next(&third), 11);
}

#[test]
fn infer_finds_a_field_that_the_sample_misses() {
    let session = Session::new();
    let collection = session.store.collection("b.s.c").unwrap();
    session.fails("INFER c", 7014, "No JSON documents");
    for n in 0..600 {
        let rare = match n {
            100 => r#","sealed":true"#,
            500 => r#","fresh":null"#,
            _ => "",
        };
        collection
            .upsert(
                format!("k{n}"),
                format!(r#"{{"type":"t","n":{n},"list":[{{"x":1}},{{"x":"a"}}]{rare}}}"#),
            )
            .unwrap();
        if n == 300 {
            session.store.flush().unwrap();
        }
    }
    collection.upsert("other", r#"{"alone":1}"#).unwrap();
    let inferred = session.run("INFER c WITH {'sample_size': 8, 'num_sample_values': 2}");
    let [main, other] = &inferred[0].as_array().unwrap()[..] else { panic!("{inferred}") };
    assert_eq!(
        (&main["#docs"], &main["Flavor"], &other["Flavor"]),
        (&json!(10), &json!("`type` = \"t\""), &json!("`alone` = 1"))
    );
    let fields = &main["properties"];
    assert_eq!(
        fields["sealed"],
        json!({"#docs": 1, "%docs": 10, "nestingDepth": 0, "samples": [true], "type": "boolean"})
    );
    assert_eq!(fields["fresh"]["type"], "null");
    assert_eq!(fields["n"]["samples"].as_array().unwrap().len(), 2);
    assert_eq!(fields["list"]["items"]["properties"]["x"]["type"], json!(["number", "string"]));
    assert_eq!(fields["~meta"]["properties"]["id"]["type"], "string");

    let shallow = &session.run("INFER c WITH {'flags': [], 'max_nesting_depth': 1}")[0][0];
    assert_eq!(shallow["#docs"], 600);
    assert_eq!(shallow["properties"]["list"]["items"]["properties"], json!({}));
    assert_eq!(shallow["properties"]["~meta"], Json::Null);
}

/// May select from `b.s.c`, and do nothing else.
#[derive(Default)]
struct Reader(Mutex<Vec<Access>>);

impl Authority for Reader {
    fn user(&self) -> Text {
        "reader".into()
    }

    fn allows(&self, privilege: Privilege, path: &[&str]) -> bool {
        privilege == Privilege::Select && path == ["b", "s", "c"]
    }

    fn administer(&self, access: &Access) -> Result<(), Error> {
        self.0.lock().unwrap().push(access.clone());
        Ok(())
    }
}

#[test]
fn a_user_sees_and_changes_only_what_is_allowed() {
    let mut session = Session::new();
    for statement in [
        "CREATE BUCKET secret",
        "CREATE INDEX i ON default:secret(a)",
        "CREATE FUNCTION f() { 1 }",
        "CREATE SEQUENCE n",
    ] {
        session.run(statement);
    }
    session.fails("GRANT select ON c TO ann", code::NOT_SUPPORTED, "settee serve");
    let reader = Arc::new(Reader::default());
    session.request.authority = Some(reader.clone());
    for (keyspace, count) in [
        ("buckets", 1),
        ("all_scopes", 1),
        ("keyspaces", 1),
        ("indexes", 0),
        ("functions", 0),
        ("sequences", 0),
    ] {
        assert_eq!(
            session.run(&format!("SELECT RAW COUNT(*) FROM system:{keyspace}")),
            json!([count]),
            "{keyspace}"
        );
    }
    for statement in [
        "DROP BUCKET b",
        "DROP SCOPE b.s",
        "DROP COLLECTION c",
        "CREATE INDEX j ON c(a)",
        "DROP FUNCTION f",
        "SELECT f()",
        "DROP SEQUENCE n",
        "SELECT NEXTVAL FOR n",
        "INFER default:secret",
    ] {
        session.fails(statement, code::FORBIDDEN, "credentials");
    }
    session.run("GRANT select ON c TO ann");
    let [Access::Roles { roles, .. }] = &reader.0.lock().unwrap()[..] else { panic!("no grant came") };
    assert_eq!(
        (&*roles[0].name, roles[0].on.as_ref().unwrap().parts.join(".")),
        ("query_select", "b.s.c".into())
    );
}
