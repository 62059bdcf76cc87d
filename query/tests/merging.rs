//! A subquery that is merged into its user keeps its guards, and the plan keeps its size.

use settee_query::{Engine, Request};
use settee_storage::Store;

fn engine() -> Engine {
    let store = Store::temp().unwrap();
    let collection = store.ensure_collection("default._default._default").unwrap();
    for (id, pattern) in ["a", "(", "b"].into_iter().enumerate() {
        let document = format!(r#"{{"id": {id}, "pattern": "{pattern}", "ok": {}}}"#, pattern != "(");
        collection.upsert(id.to_string(), document).unwrap();
    }
    Engine::new(store)
}

fn first(engine: &Engine, statement: &str) -> String {
    engine.query(&Request::new(statement)).unwrap_or_else(|error| panic!("{statement}: {error}"))[0]
        .to_string()
}

#[test]
fn a_plain_subquery_or_with_is_merged() {
    let (engine, inner) = (engine(), "(SELECT d.*, d.id + 1 AS next FROM default d WHERE d.ok)");
    let outer = "SELECT RAW SUM(t.next + t.id) FROM";
    for statement in [format!("{outer} {inner} t WHERE t.id < 9"), format!("WITH t AS {inner} {outer} t")] {
        assert_eq!(first(&engine, &statement), "6");
        let plan = first(&engine, &format!("EXPLAIN {statement}"));
        assert!(!plan.contains(r#""Subquery""#) && !plan.contains(r#""With""#), "{plan}");
    }
}

#[test]
fn a_condition_that_can_fail_sees_only_the_subquerys_rows() {
    let engine = engine();
    for source in [
        "(SELECT d.pattern FROM default d JOIN [0, 2] n ON d.id = n) t WHERE",
        "(SELECT d.pattern FROM default d LET ok = d.ok WHERE ok) t WHERE",
        "(SELECT d.pattern, d.ok AND true AS good FROM default d) t WHERE t.good AND",
    ] {
        assert_eq!(
            first(&engine, &format!("SELECT RAW COUNT(*) FROM {source} REGEXP_LIKE('a', t.pattern)")),
            "1"
        );
    }
}

#[test]
fn a_volatile_subquery_stays_correlated() {
    let statement = "SELECT RAW COUNT(DISTINCT (SELECT RAW UUID() WHERE t.never IS MISSING)[0]) \
        FROM (SELECT d.id FROM default d) t";
    assert_eq!(first(&engine(), statement), "3");
}

#[test]
fn a_long_chain_gives_a_plan_of_about_its_own_size() {
    let engine = engine();
    for terms in ["t.*, t.a".to_owned(), format!("t.id, t{} AS a", ".a".repeat(100))] {
        let chain =
            (1..100).map(|n| format!(", c{n} AS (SELECT {terms} FROM c{} t)", n - 1)).collect::<String>();
        let statement = format!(
            "WITH c0 AS (SELECT d.id, d.id AS a FROM default d){chain} SELECT RAW SUM(t.id) + COUNT(t.a.a) FROM c99 t"
        );
        assert_eq!(first(&engine, &statement), "3");
        assert!(first(&engine, &format!("EXPLAIN {statement}")).len() < 50 * statement.len());
    }
}

#[test]
fn each_branch_of_a_union_filters_groups_and_limits_on_vectors() {
    let engine = engine();
    let union = "(SELECT d.id AS n FROM default d UNION ALL SELECT d.id * 10 AS n FROM default d)";
    for (outer, expected, stage) in [
        ("SELECT RAW SUM(t.n) FROM t", "33", "Group"),
        ("SELECT RAW t.n FROM t WHERE t.n > 10", "20", "Filter"),
        ("SELECT RAW t.n FROM t ORDER BY t.n DESC LIMIT 1 OFFSET 1", "10", "Order"),
    ] {
        for statement in
            [outer.replace("FROM t", &format!("FROM {union} t")), format!("WITH t AS {union} {outer}")]
        {
            assert_eq!(first(&engine, &statement), expected);
            let plan = first(&engine, &format!("EXPLAIN {statement}"));
            assert_eq!(plan.matches(&format!(r#""on_vectors":["Scan","{stage}"]"#)).count(), 2, "{plan}");
        }
    }
}

#[test]
fn nested_unions_give_a_plan_of_about_their_own_size() {
    let engine = engine();
    let nest =
        |inner, _| format!("SELECT t.id FROM ({inner} UNION ALL SELECT 1 AS id) t WHERE t.id + t.id < 9");
    let nested = (0..20).fold("SELECT d.id FROM default d".to_owned(), nest);
    let statement = format!("SELECT RAW SUM(t.id) FROM ({nested}) t");
    assert_eq!(first(&engine, &statement), "23");
    assert!(first(&engine, &format!("EXPLAIN {statement}")).len() < 50 * statement.len());
}
