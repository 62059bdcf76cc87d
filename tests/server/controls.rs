//! The clock and the checkpoints under `/settee/`.

use settee::server::{Config, Server, Service};
use settee::{Series, Store};

use crate::rest::{BUCKETS, admin, stranger, user};
use crate::support::*;

const DAY: u32 = 86_400;
const USER: &str = "/settings/rbac/users/local";

#[test]
fn the_controls_are_for_full_administrators_of_temporary_stores() {
    let fixture = Fixture::new();
    let rest = admin(&fixture.server);
    rest.put(&format!("{USER}/ops"), "password=secret1&roles=cluster_admin").ok();
    let dir = tempfile::tempdir().unwrap();
    let lasting = Server::start(Store::open(dir.path()).unwrap(), Config::on_free_ports()).unwrap();
    for entry in rest.get("/settee/").json()["calls"].as_array().unwrap() {
        let (method, path) = entry["call"].as_str().unwrap().split_once(' ').unwrap();
        stranger(&fixture.server).send(method, path, "").is(401, "");
        user(&fixture.server, "ops:secret1").send(method, path, "").is(403, "Administer");
        let (status, words) = if path.ends_with("profile") { (200, "[]") } else { (403, "serve --temp") };
        admin(&lasting).send(method, path, "").is(status, words);
    }
}

#[test]
fn an_advance_ends_items_and_locks_and_long_lives_still_count_from_now() {
    let fixture = Fixture::new();
    let (rest, mut client) = (admin(&fixture.server), fixture.client());
    client.ok(set("brief", "1").words(&[0, 60]));
    client.ok(set("locked", "1"));
    client.ok(item(0x94, "locked").words(&[30]));
    rest.post("/settee/clock", "advance=30.5").ok();
    client.ok(set("locked", "2"));
    client.ok(get("brief"));
    fixture.advance(30);
    client.expect(0x01, get("brief"));

    let clock = rest.post(&format!("/settee/clock?advance={}", 100 * DAY), "").json();
    assert_eq!((&clock["unix"], &clock["advanced"]), (&(START + 60 + 100 * DAY).into(), &8_640_030.5.into()));
    assert_eq!(rest.get("/settee/clock").json(), clock);
    // The client's own clock has run for only 30 seconds.
    client.ok(set("long", "1").words(&[0, START + 30 + 45 * DAY]));
    assert_eq!(client.expiry("long"), Some((60 + 145 * DAY).into()));

    for wrong in ["", "advance=-1", "advance=NaN", "advance=1d", "advance=1e15", "advance=1&by=2"] {
        rest.post("/settee/clock", wrong).is(400, "advance");
    }
    assert_eq!(rest.get("/settee/clock").json(), clock);
}

#[test]
fn a_restore_brings_back_items_keyspaces_and_users_under_open_connections() {
    let fixture = Fixture::prepared(|store| drop(store.ensure_collection("default.app.things").unwrap()));
    let (rest, mut client) = (admin(&fixture.server), fixture.client());
    let id_of = |client: &mut Client, name| client.ok(command(0xbb, "", name)).extras;
    let things = [id_of(&mut client, "app.things")[11]];
    rest.put(&format!("{USER}/old"), "password=secret1&roles=data_reader[default]").ok();
    let mut old = fixture.stranger().open("old", "secret1");
    let first = client.ok(set("key", "1").words(&[0, 60]).collection(&things));
    rest.post("/settee/checkpoint", "name=one").ok();

    for _ in 0..2 {
        rest.post("/settee/clock", "advance=61").ok();
        let later = client.ok(set("later", "2"));
        rest.delete(&format!("{BUCKETS}/default/scopes/app")).ok();
        rest.delete(&format!("{USER}/old")).ok();
        rest.put(&format!("{USER}/new"), "password=secret2&roles=data_reader[default]").ok();
        let mut new = fixture.stranger().open("new", "secret2");
        let revisions = |client: &mut Client| {
            (
                client.ok(command(0xb5, "", "")).json()["rev"].as_u64(),
                number(&id_of(client, "_default._default")[..8]),
            )
        };
        let before = revisions(&mut client);

        rest.post("/settee/restore", "name=one").ok();
        assert_eq!(old.ok(get("key").collection(&things)).cas, first.cas);
        client.expect(0x01, get("later"));
        new.expect(0x24, get("later"));
        user(&fixture.server, "new:secret2").get(BUCKETS).is(401, "");
        let (after, next) = (revisions(&mut client), client.ok(set("later", "3")));
        assert!(
            after.0 > before.0 && after.1 > before.1 && next.cas > later.cas && next.extras > later.extras
        );
    }
}

#[test]
fn a_reset_goes_back_to_the_ready_state_and_checkpoints_are_bounded() {
    let fixture = Fixture::prepared(|store| {
        store.ensure_collection("default._default._default").unwrap().upsert("seeded", "1").unwrap();
    });
    let (rest, mut client) = (admin(&fixture.server), fixture.client());
    client.ok(set("seeded", "2"));
    (0..32).for_each(|number| _ = rest.post("/settee/checkpoint", &format!("name=n{number}")).ok());
    rest.post("/settee/checkpoint", "").is(400, "delete one");
    rest.post("/settee/checkpoint", "name=n0").ok();
    rest.post("/settee/checkpoint", "name=a/b").is(400, "name must");
    rest.delete("/settee/checkpoints/n0").ok();
    rest.post("/settee/restore", "name=n0").is(404, "no checkpoint named n0");

    rest.post("/settee/faults", "kind=temporary_failure").ok();
    rest.post("/settee/reset", "").ok();
    assert_eq!(client.ok(get("seeded")).text(), "1");
    rest.post("/settee/restore", "name=n1").ok();
    assert_eq!(client.ok(get("seeded")).text(), "2");
    assert_eq!(rest.get("/settee/checkpoints").json().as_array().unwrap().len(), 31);
}

#[test]
fn a_scan_by_column_sees_the_restored_items() {
    let fixture = Fixture::prepared(|store| {
        let items = store.ensure_collection("default._default._default").unwrap();
        (0..5000).for_each(|number| _ = items.upsert(number.to_string(), r#"{"n":1}"#).unwrap());
    });
    let rest = admin(&fixture.server);
    let run =
        |statement| rest.on(Service::Query).post("/query/service", &format!("statement={statement}")).json();
    let sum = || run("SELECT SUM(n) AS total FROM default")["results"][0]["total"].clone();
    for _ in 0..2 {
        assert_eq!(sum(), 5000);
        run("UPDATE default SET n = 2 LIMIT 100");
        assert_eq!(sum(), 5100);
        rest.post("/settee/reset", "").ok();
    }
}

#[test]
fn derived_devices_catch_up_again_after_a_restore() {
    let store = Store::temp().unwrap();
    let series = Series::open(&store, "default._default").unwrap();
    let append =
        |minute: u32| series.append("pump", format!(r#"{{"ts":"2020-01-01T00:{minute}:00Z"}}"#).as_bytes());
    let device = || store.collection("default._default.devices").unwrap().get("device::pump").unwrap().value;
    append(10).unwrap();
    let checkpoint = store.checkpoint().unwrap();
    let first = device();
    for _ in 0..2 {
        append(20).unwrap();
        assert_ne!(device(), first);
        store.restore(&checkpoint).unwrap();
        assert_eq!((device(), series.read("pump", ..).unwrap().count()), (first.clone(), 1));
    }
}
