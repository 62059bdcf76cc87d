//! A query's transactions beside those that an SDK runs over KV, whose steps are made here by hand.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use settee_query::{Engine, Request, Result, Text, Value, code};
use settee_storage::{
    Cas, Collection, ManualClock, MutateOptions, MutateSpec, Options, Store, StoreSemantics,
};

const RECORD: &str = "_txn:atr-1-#a";
const ALL: &str = "SELECT RAW META().id || TO_STRING(n) FROM b WHERE n IS VALUED ORDER BY META().id";

struct Bank {
    clock: Arc<ManualClock>,
    items: Collection,
    engine: Engine,
}

fn address(key: &str) -> serde_json::Value {
    json!({"bkt": "b", "scp": "_default", "coll": "_default", "id": key})
}

fn value(json: serde_json::Value) -> Value {
    Value::from_json(json.to_string()).unwrap()
}

impl Bank {
    /// With `a` at 1 and `b` at 2, where the attempt `sdk` has staged `a` at 10, the removal of `b` and `c` at 30.
    /// Also returns the `txdata` that hands those over.
    fn new() -> (Self, Value) {
        let clock = Arc::new(ManualClock::at(Duration::from_secs(1_796_083_200)));
        let store = Store::temp_with(Options { clock: clock.clone(), ..Options::default() }).unwrap();
        let items = store.ensure_collection("b._default._default").unwrap();
        let bank = Self { clock, items, engine: Engine::new(store) };
        bank.run(&None, r#"INSERT INTO b VALUES ("a", {"n": 1}), ("b", {"n": 2})"#).unwrap();
        bank.record(&[
            MutateSpec::upsert("attempts.sdk", r#"{"st":"PENDING","exp":15000}"#).xattr(),
            MutateSpec::upsert("attempts.sdk.tst", r#""${Mutation.CAS}""#).xattr().expand_macros(),
        ]);
        let mutations =
            [("a", "replace", 10), ("b", "remove", 0), ("c", "insert", 30)].map(|(key, kind, n)| {
                let mut mutation = address(key);
                mutation["cas"] = bank.stage(key, kind, n).0.to_string().into();
                mutation
            });
        (bank, value(json!({"id": {"atmpt": "sdk"}, "atr": address(RECORD), "mutations": mutations})))
    }

    fn record(&self, specs: &[MutateSpec]) {
        let options = MutateOptions { semantics: StoreSemantics::Upsert, ..MutateOptions::default() };
        self.items.mutate_in_with(RECORD, specs, options).unwrap();
    }

    fn stage(&self, key: &str, kind: &str, n: i32) -> Cas {
        let link =
            json!({"id": {"atmpt": "sdk"}, "atr": address(RECORD), "op": {"type": kind, "stgd": {"n": n}}});
        let create_as_deleted = kind == "insert";
        let options =
            MutateOptions { semantics: StoreSemantics::Upsert, create_as_deleted, ..Default::default() };
        self.items
            .mutate_in_with(key, &[MutateSpec::upsert("txn", link.to_string()).xattr()], options)
            .unwrap()
            .cas
    }

    fn commit_without_unstaging(&self) {
        let listed = |key| json!([{"bkt": "b", "scp": "_default", "col": "_default", "id": key}]);
        let fields =
            [("st", json!("COMMITTED")), ("rep", listed("a")), ("rem", listed("b")), ("ins", listed("c"))];
        self.record(
            &fields
                .map(|(name, it)| MutateSpec::upsert(format!("attempts.sdk.{name}"), it.to_string()).xattr()),
        );
    }

    fn run(&self, transaction: &Option<Text>, statement: &str) -> Result<String> {
        let rows =
            self.engine.query(&Request { transaction: transaction.clone(), ..Request::new(statement) })?;
        Ok(Vec::from_iter(rows.iter().filter_map(Value::as_str)).join(" "))
    }

    fn begin(&self, transaction_data: Value) -> Result<Option<Text>> {
        let rows = self.engine.query(&Request { transaction_data, ..Request::new("BEGIN WORK") })?;
        Ok(rows[0].field("txid").as_str().map(Text::from))
    }

    /// Whether a transaction of one statement commits. If not, it may be tried again.
    fn commits(&self, statement: &str) -> bool {
        let transaction = self.begin(Value::Missing).unwrap();
        self.run(&transaction, statement).unwrap();
        let refusal = self.run(&transaction, "COMMIT").err();
        refusal
            .inspect(|error| assert!(error.reason().unwrap().field("retry").is_true(), "{error}"))
            .is_none()
    }

    fn xattr(&self, key: &str, name: &str) -> Option<Value> {
        self.items.get_meta(key).unwrap().xattrs().get(name).map(|json| Value::from_json(json).unwrap())
    }

    #[track_caller]
    fn assert_nothing_is_staged(&self) {
        assert_eq!(["a", "b", "c"].map(|key| self.xattr(key, "txn")), [None, None, None]);
        assert_eq!(self.xattr(RECORD, "attempts"), Some(value(json!({}))));
    }
}

#[test]
fn what_an_sdk_has_staged_is_committed_with_the_queries() {
    let (bank, staged) = Bank::new();
    let transaction = bank.begin(staged).unwrap();
    assert_eq!(transaction.as_deref(), Some("sdk"));
    bank.run(&transaction, "UPDATE b SET n = n + 1 WHERE n = 30").unwrap();
    assert_eq!([&transaction, &None].map(|within| bank.run(within, ALL).unwrap()), ["a10 c31", "a1 b2"]);
    bank.run(&transaction, "COMMIT").unwrap();
    assert_eq!(bank.run(&None, ALL).unwrap(), "a10 c31");
    bank.assert_nothing_is_staged();
}

#[test]
fn what_an_sdk_has_staged_is_dropped_by_a_rollback_or_a_conflict() {
    for ending in ["ROLLBACK", "COMMIT"] {
        let (bank, staged) = Bank::new();
        let transaction = bank.begin(staged).unwrap();
        for within in [&transaction, &None] {
            bank.run(within, r#"INSERT INTO b VALUES ("d", {"n": 4})"#).unwrap();
        }
        assert_eq!(bank.run(&transaction, ending).is_ok(), ending == "ROLLBACK");
        assert_eq!(bank.run(&None, ALL).unwrap(), "a1 b2 d4");
        bank.assert_nothing_is_staged();
    }
}

#[test]
fn a_handover_needs_its_documents_and_its_entry_unchanged() {
    let (bank, staged) = Bank::new();
    let transaction = bank.begin(staged.clone()).unwrap();
    bank.record(&[MutateSpec::upsert("attempts.sdk.st", r#""ABORTED""#).xattr()]);
    assert_eq!(bank.run(&transaction, "COMMIT").unwrap_err().code(), code::COMMIT);
    assert_eq!(bank.run(&None, ALL).unwrap(), "a1 b2");
    let (bank, staged) = Bank::new();
    bank.stage("a", "replace", 11);
    assert_eq!(bank.begin(staged).unwrap_err().code(), code::BEGIN);
}

const RIVALS: [&str; 3] = [
    r#"UPDATE b USE KEYS "a" SET n = n + 1"#,
    r#"UPSERT INTO b VALUES ("b", {"n": 5})"#,
    r#"UPSERT INTO b VALUES ("c", {"n": 6})"#,
];

#[test]
fn a_pending_attempt_is_unseen_and_holds_its_documents_until_it_expires() {
    let (bank, _) = Bank::new();
    assert_eq!(bank.run(&bank.begin(Value::Missing).unwrap(), ALL).unwrap(), "a1 b2");
    assert_eq!(RIVALS.map(|statement| bank.commits(statement)), [false; 3]);
    bank.clock.advance(Duration::from_secs(16));
    assert_eq!(RIVALS.map(|statement| bank.commits(statement)), [true; 3]);
    assert_eq!(bank.run(&None, ALL).unwrap(), "a2 b5 c6");
    assert_eq!(bank.xattr(RECORD, "attempts").unwrap().field("sdk").field("st").as_str(), Some("ABORTED"));
}

#[test]
fn a_committed_attempt_is_seen_and_is_finished_if_its_sdk_is_lost() {
    let (bank, _) = Bank::new();
    bank.commit_without_unstaging();
    for statement in [ALL.to_owned(), ALL.replace("WHERE", r#"USE KEYS ["a", "b", "c"] WHERE"#)] {
        assert_eq!(bank.run(&bank.begin(Value::Missing).unwrap(), &statement).unwrap(), "a10 c30");
    }
    assert_eq!(RIVALS.map(|statement| bank.commits(statement)), [false; 3]);
    assert_eq!(bank.run(&None, ALL).unwrap(), "a1 b2");
    bank.clock.advance(Duration::from_secs(16));
    assert_eq!(RIVALS.map(|statement| bank.commits(statement)), [false; 3]);
    assert_eq!(bank.run(&None, ALL).unwrap(), "a10 c30");
    assert_eq!(RIVALS.map(|statement| bank.commits(statement)), [true; 3]);
    assert_eq!(bank.run(&None, ALL).unwrap(), "a11 b5 c6");
}

#[test]
fn kv_operations_check_the_cas_that_was_read() {
    let (bank, staged) = Bank::new();
    let transaction = bank.begin(staged).unwrap();
    let execute = |name: &str, key: &str, scas: &Value| {
        bank.engine.query(&Request {
            positional: vec!["default:`b`.`_default`.`_default`".into(), key.into(), value(json!({"n": 7}))],
            transaction: transaction.clone(),
            transaction_data: Value::object([("scas", scas.clone())]),
            ..Request::new(format!("EXECUTE __{name}"))
        })
    };
    let (any, a) = (Value::Missing, execute("get", "a", &Value::Missing).unwrap().remove(0));
    assert_eq!(a.field("doc"), &value(json!({"n": 10})));
    assert_eq!(execute("get", "b", &any).unwrap(), []);
    assert_eq!(execute("insert", "c", &any).unwrap_err().code(), code::KEY_EXISTS);
    assert_eq!(execute("update", "b", a.field("scas")).unwrap_err().code(), code::KEY_NOT_FOUND);
    assert_eq!(execute("delete", "c", a.field("scas")).unwrap_err().code(), code::TRANSACTION_CAS_MISMATCH);
    execute("update", "a", a.field("scas")).unwrap();
    execute("insert", "b", &any).unwrap();
    execute("delete", "c", &any).unwrap();
    bank.run(&transaction, "COMMIT").unwrap();
    assert_eq!(bank.run(&None, ALL).unwrap(), "a7 b7");
    bank.assert_nothing_is_staged();
}

#[test]
fn only_the_writes_that_a_transaction_still_holds_count_against_its_memory() {
    let (bank, _) = Bank::new();
    let transaction = bank.begin(Value::Missing).unwrap();
    let write = |key: i32| {
        let statement = format!("UPSERT INTO b VALUES ('{key}', REPEAT('x', 300000))");
        bank.engine.query(&Request {
            transaction: transaction.clone(),
            memory_limit: 1 << 20,
            ..Request::new(statement)
        })
    };
    for key in [1, 1, 1, 1, 1, 2, 3] {
        write(key).unwrap();
    }
    assert_eq!(write(4).unwrap_err().code(), code::TRANSACTION_MEMORY);
}
