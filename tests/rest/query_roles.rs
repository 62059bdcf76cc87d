//! Roles hold for SQL++, and SQL++ gives and takes them.

use serde_json::json;
use settee::server::Service;

use crate::support::*;

fn run(client: &Client, script: &str) {
    script.split(';').for_each(|statement| _ = client.query(statement).rows());
}

#[test]
fn a_role_reaches_only_its_keyspace_and_its_kind_of_statement() {
    let server = serve();
    let (admin, ann, select) = (admin(&server), user(&server, "ann:secret"), "SELECT RAW c FROM default.s.c");
    run(
        &admin,
        "CREATE SCOPE default.s; CREATE COLLECTION default.s.c; INSERT INTO default.s.c VALUES ('k', 1)",
    );
    run(&admin, "CREATE USER ann PASSWORD 'secret'");
    ann.query(select).fails(401, 13014);
    run(&admin, "GRANT SELECT ON default.s.c TO ann");
    assert_eq!(ann.query(select).rows(), json!([1]));
    for statement in [
        "SELECT (SELECT * FROM default d) FROM default.s.c",
        "DELETE FROM default.s.c",
        "CREATE INDEX i ON default.s.c(n)",
        "DROP SCOPE default.s",
        "CREATE FUNCTION f() { 1 }",
        "CREATE SEQUENCE default.s.q",
        "GRANT admin TO ann",
        "ALTER USER ann PASSWORD 'another'",
    ] {
        ann.query(statement).fails(401, 13014);
    }
    let mut within = ann.query("BEGIN WORK").rows()[0].take();
    within["args"] = json!(["default:`default`.`s`.`c`", "k"]);
    ann.query_with("EXECUTE __delete", within).fails(401, 13014);
    run(&admin, "REVOKE SELECT ON default.s.c FROM ann; GRANT analytics_reader TO ann");
    ann.query(select).fails(401, 13014);
    assert_eq!(
        ann.on(Service::Analytics).post_json("/analytics/service", &json!({"statement": select})).rows(),
        json!([1])
    );
}

#[test]
fn a_group_gives_its_roles_until_their_scope_is_dropped() {
    let server = serve();
    let (admin, bob) = (admin(&server), user(&server, "bob:secret"));
    let create = "CREATE SCOPE default.s; CREATE COLLECTION default.s.c";
    run(&admin, create);
    run(
        &admin,
        "CREATE GROUP readers ROLES select ON default.s; CREATE USER bob PASSWORD 'secret' GROUP readers",
    );
    bob.query("SELECT * FROM default.s.c").rows();
    run(&admin, &format!("DROP SCOPE default.s; {create}"));
    bob.query("SELECT * FROM default.s.c").fails(401, 13014);
    admin.query("CREATE USER bob PASSWORD 'secret'").fails(500, 5211);
    admin.query("GRANT wizard TO bob").fails(500, 5250);
    admin.query("GRANT ro_admin TO bob, nobody").fails(500, 5210);
    assert_eq!(admin.get("/settings/rbac/users/local/bob").json()["roles"], json!([]));
    run(&admin, "DROP GROUP readers; DROP USER bob; DROP USER IF EXISTS bob");
    bob.query("SELECT 1").fails(401, 13014);
}

#[test]
fn a_user_admin_cannot_make_an_administrator() {
    let server = serve();
    run(
        &admin(&server),
        "CREATE USER cy PASSWORD 'secret'; GRANT user_admin_local TO cy; CREATE GROUP top ROLES admin",
    );
    let cy = user(&server, "cy:secret");
    run(&cy, "CREATE USER di PASSWORD 'secret'; GRANT SELECT ON default TO di");
    for statement in
        ["GRANT admin TO di", "ALTER USER di GROUP top", "CREATE GROUP g ROLES admin", "DROP GROUP top"]
    {
        cy.query(statement).fails(401, 13014);
    }
}

#[test]
fn a_prepared_statement_keeps_its_chosen_name_and_its_password_to_itself() {
    let server = serve();
    let (admin, ann) = (admin(&server), user(&server, "ann:secret"));
    run(&admin, "CREATE USER ann PASSWORD 'secret'; PREPARE CREATE USER bob PASSWORD 'hidden'");
    run(&ann, "PREPARE report AS SELECT RAW 1");
    admin.query("EXECUTE report").fails(404, 4040);
    run(&admin, "PREPARE report AS SELECT RAW 2");
    assert_eq!([&ann, &admin].map(|client| client.query("EXECUTE report").rows()), [json!([1]), json!([2])]);
    assert!(!admin.query("SELECT * FROM system:prepareds").is(200, "USER bob").body.contains("hidden"));
}

#[test]
fn a_role_that_only_writes_reads_nothing_from_errors() {
    let server = serve();
    let (admin, ann) = (admin(&server), user(&server, "ann:secret"));
    run(&admin, "INSERT INTO default VALUES ('k', {'a': 'hidden'}); CREATE USER ann PASSWORD 'secret'");
    run(&admin, "GRANT UPDATE, DELETE ON default TO ann");
    for statement in
        ["DELETE FROM default d WHERE ABORT(ENCODE_JSON(d))", "UPDATE default d SET META(d).expiration = d"]
    {
        admin.query(statement).is(200, "hidden");
        assert!(!ann.query(statement).is(200, "with Select").body.contains("hidden"));
    }
    ann.query("MERGE INTO default d USING [1] s ON KEY 'k' WHEN MATCHED THEN DELETE").fails(401, 13014);
}
