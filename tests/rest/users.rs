//! Users, groups and what their roles allow.

use settee::Store;
use settee::server::access::{
    Access, AccessError, Administrator, Domain, Grant, Group, Permission, Resource, User,
};
use settee::server::{Config, Server};

use crate::support::*;

const ANN: &str = "/settings/rbac/users/local/ann";

#[test]
fn roles_are_enforced_and_follow_groups() {
    let server = serve();
    server.store().ensure_collection("b.s.c").unwrap();
    let (admin, ann) = (admin(&server), user(&server, "ann:secret"));
    admin.put("/settings/rbac/groups/g", "roles=scope_admin[b]").ok();
    admin.put(ANN, "password=secret&roles=data_reader[b:s]&groups=g").ok();
    assert_eq!(ann.get("/whoami").json()["roles"][1]["origins"][0]["name"], "g");
    assert_eq!(ann.get(BUCKETS).json().as_array().unwrap().len(), 1);
    ann.post(&format!("{BUCKETS}/b/scopes"), "name=one").ok();
    for path in ["/metrics", ANN, "/settee/command", "/pools/default/b/default"] {
        ann.get(path).is(403, "Forbidden");
    }
    ann.delete(&format!("{BUCKETS}/b")).is(403, "");
    ann.put(ANN, "roles=admin").is(403, "");
    admin.delete("/settings/rbac/groups/g").ok();
    admin.put("/settings/rbac/groups/g", "roles=admin").ok();
    ann.post(&format!("{BUCKETS}/b/scopes"), "name=two").is(403, "");
    admin.delete(ANN).ok();
    ann.get("/whoami").is(401, "");
}

#[test]
fn only_a_full_administrator_makes_another() {
    let server = serve();
    admin(&server).put(ANN, "password=secret&roles=user_admin_local,cluster_admin").ok();
    admin(&server).put("/settings/rbac/groups/bosses", "roles=admin").ok();
    admin(&server).put("/settings/rbac/users/local/boss", "password=secret&groups=bosses").ok();
    let (ann, bob) = (user(&server, "ann:secret"), "/settings/rbac/users/local/bob");
    ann.put(bob, "password=secret&roles=data_reader[*]").ok();
    ann.put(bob, "roles=admin").is(403, "");
    ann.put(bob, "groups=bosses").is(403, "");
    ann.send("PATCH", "/settings/rbac/users/local/boss", "password=stolen").is(403, "");
    ann.send("PATCH", "/settings/rbac/users/local/Administrator", "password=stolen").is(404, "");
    ann.post("/settings/web", "username=Administrator&password=stolen").is(403, "");
}

#[test]
fn a_wrong_user_is_refused() {
    let server = serve();
    let roles = [
        "nothing",
        "data_reader",
        "admin[*]",
        "data_reader[no]",
        "data_reader[*:s]",
        "bucket_admin[default:_default]",
    ];
    for role in roles {
        admin(&server).put(ANN, &format!("password=secret&roles={role}")).is(400, role);
    }
    for (form, field) in
        [("", "password"), ("password=short", "password"), ("password=secret&groups=no", "groups")]
    {
        admin(&server).put(ANN, form).is(400, field);
    }
    admin(&server).put("/settings/rbac/users/local/a%3Ab", "password=secret").is(400, "username");
    admin(&server).get(ANN).is(404, "User was not found");
}

#[test]
fn a_changed_password_outlasts_the_server_and_is_not_in_its_files() {
    let dir = tempfile::tempdir().unwrap();
    let start = || Server::start(Store::open(&dir).unwrap(), Config::on_free_ports()).unwrap();
    let server = start();
    admin(&server).put(ANN, "password=first-secret").ok();
    user(&server, "ann:first-secret").post("/controller/changePassword", "password=second-secret").ok();
    admin(&server).put(ANN, "name=Ann").ok();
    server.stop();
    for file in dir.path().read_dir().unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("-secret"));
    }
    let server = start();
    for _ in 0..2 {
        user(&server, "ann:first-secret").get("/whoami").is(401, "");
        user(&server, "ann:second-secret").get("/whoami").is(200, "Ann");
    }
}

#[test]
fn an_open_login_loses_a_role_at_once_and_inherits_none() {
    let store = Store::temp().unwrap();
    let info = |name: &str| store.ensure_collection(name).unwrap().info().unwrap();
    let (own, other) = (info("b.s.c"), info("b.s.d"));
    let access = Access::open(&store, &Administrator::Stored, false).unwrap();
    let grants = |text| vec![Grant::parse(text, &store.catalog()).unwrap()];
    access.set_group("g", Group { grants: grants("data_writer[b]"), ..Group::default() }).unwrap();
    let ann = User { grants: grants("data_reader[b:s:c]"), groups: ["g".into()].into(), ..User::default() };
    access.set_user(Domain::Local, "ann", ann, Some("secret")).unwrap();
    let login = access.log_in("ann", "secret").unwrap();
    let rights =
        |info: &_| [Permission::Read, Permission::Write].map(|it| login.may(it, Resource::Collection(info)));
    assert_eq!((rights(&own), rights(&other)), ([true, true], [false, true]));
    access.set_group("g", Group::default()).unwrap();
    assert_eq!(rights(&own), [true, false]);
    store.drop_collection("b.s.c").unwrap();
    assert_eq!(rights(&info("b.s.c")), [false, false]);
    access.drop_user(Domain::Local, "ann").unwrap();
    assert!(!login.may_open("b"));
}

#[test]
fn the_well_known_password_is_for_loopback_only() {
    let store = Store::temp().unwrap();
    let exposed = |administrator| Access::open(&store, &administrator, true);
    let is_refused = |administrator| matches!(exposed(administrator), Err(AccessError::WellKnownPassword));
    let given = |password: &str| Administrator::Given { user: "root".into(), password: password.into() };
    assert!(is_refused(Administrator::Stored) && is_refused(given("password")));
    assert!(exposed(Administrator::AwaitSetup).unwrap().set_administrator("root", "password", true).is_err());

    let on_loopback = Access::open(&store, &Administrator::AwaitSetup, false).unwrap();
    on_loopback.set_administrator("Administrator", "password", true).unwrap();
    assert!(is_refused(Administrator::Stored) && is_refused(Administrator::AwaitSetup));
    assert!(exposed(given("my-own")).unwrap().log_in("Administrator", "password").is_none());
    on_loopback.set_password("Administrator", "my-own").unwrap();
    assert!(exposed(Administrator::Stored).unwrap().log_in("Administrator", "my-own").is_some());
}

#[test]
fn a_role_goes_with_a_bucket_or_scope_that_is_dropped_in_the_store_itself() {
    let store = Store::temp().unwrap();
    let infos =
        || ["a.s.c", "b.s.c", "b.kept.c"].map(|name| store.ensure_collection(name).unwrap().info().unwrap());
    infos();
    let open = || Access::open(&store, &Administrator::Stored, false).unwrap();
    let (running, roles) = (open(), ["data_reader[a]", "data_reader[b:s]", "data_reader[b:kept]"]);
    let grants = roles.map(|text| Grant::parse(text, &store.catalog()).unwrap()).into();
    running.set_user(Domain::Local, "ann", User { grants, ..User::default() }, Some("secret")).unwrap();
    store.drop_bucket("a").and_then(|()| store.drop_scope("b", "s")).unwrap();
    let infos = infos();
    for access in [open(), running] {
        let login = access.log_in("ann", "secret").unwrap();
        let reads = infos.each_ref().map(|info| login.may(Permission::Read, Resource::Collection(info)));
        assert_eq!(reads, [false, false, true]);
    }
}

#[test]
fn the_administrator_cannot_take_a_stored_user_s_name() {
    let store = Store::temp().unwrap();
    let access = Access::open(&store, &Administrator::Stored, false).unwrap();
    access.set_user(Domain::Local, "ops", User::default(), Some("secret")).unwrap();
    let ops = Administrator::Given { user: "ops".into(), password: "another".into() };
    assert!(matches!(Access::open(&store, &ops, false), Err(AccessError::Invalid { .. })));
}
