//! Statements that are short to write, but that a careless planner would take too much time, memory or stack for.

use settee_query::{Engine, Request, Value};
use settee_storage::Store;

fn rows(statement: String) -> Vec<Value> {
    let store = Store::temp().unwrap();
    let body = r#"{"id":"a","f":{"x":1},"list":[{"n":1},{"n":2}]}"#;
    store.ensure_collection("t._default._default").unwrap().upsert("a", body).unwrap();
    Engine::new(store).query(&Request { min_items_for_vectors: 0, ..Request::new(statement) }).unwrap()
}

#[test]
fn a_long_chain_of_deep_lets_is_used_after_grouping() {
    let lets: String = (1..100).map(|n| format!(", a{n} = a{}{}", n - 1, "+1".repeat(150))).collect();
    assert_eq!(
        rows(format!("SELECT RAW a99 FROM [1] d LET a0 = d{lets} GROUP BY d")),
        [Value::from(1 + 99 * 150)]
    );
}

#[test]
fn each_of_many_terms_reads_the_one_before() {
    let terms: String = (1..40).map(|n| format!(", a{}.f a{n}", n - 1)).collect();
    assert_eq!(rows(format!("SELECT RAW COUNT(a39.x) FROM t a0{terms}")), [Value::from(0)]);
}

#[test]
fn deep_comprehensions_that_columns_cannot_serve() {
    let nested = (0..30)
        .fold("META(b).cas".into(), |inner: String, n| format!("ARRAY {inner} FOR x{n} IN b.list END"));
    assert_eq!(rows(format!("EXPLAIN SELECT COUNT({nested}) FROM t b")).len(), 1);
}

#[test]
fn like_subqueries_are_used_for_different_fields() {
    let own = "(SELECT RAW d FROM t d USE KEYS b.id)[0]";
    assert_eq!(
        rows(format!("SELECT RAW COUNT(*) FROM t b LET s = {own}, u = {own} WHERE s.id = 'a' AND u.f.x = 1")),
        [Value::from(1)]
    );
}
