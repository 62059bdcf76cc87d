//! The faults that `/settee/faults` adds.

use crate::rest::admin;
use crate::support::*;

const FAULTS: &str = "/settee/faults";
/// Longer than any test takes.
const LONG: &str = "kind=latency&prefix=slow&delay_ms=600000";

fn statuses(replies: Vec<Reply>) -> Vec<u16> {
    replies.iter().map(|reply| reply.status).collect()
}

fn unordered(fixture: &Fixture) -> Client {
    let mut client = fixture.client();
    assert_eq!(client.ok(command(0x1f, "test", [0, 0x0e, 0, 0x12])).value, [0, 0x0e, 0, 0x12]);
    client
}

/// Sends the requests at once, and gives the positions of the first `count` that are answered.
fn order(client: &mut Client, requests: Vec<Request>, count: usize) -> Vec<u32> {
    let frames = (0..).zip(requests).flat_map(|(opaque, request)| Request { opaque, ..request }.encode());
    client.send(&Vec::from_iter(frames));
    (0..count).map(|_| client.receive().opaque).collect()
}

#[test]
fn a_fault_meets_only_its_operations_keys_and_collection_and_only_so_often() {
    let fixture = Fixture::new();
    let (rest, mut client) = (admin(&fixture.server), fixture.client());
    rest.post(FAULTS, "kind=temporary_failure&collection=default._default.other").ok();
    rest.post(FAULTS, "kind=temporary_failure&op=upsert,remove&prefix=a%3A%3A&count=2").ok();
    let requests = [set("b", "1"), set("a::1", "1"), get("a::1"), set("a::2", "1"), set("a::3", "1")];
    assert_eq!(statuses(client.pipeline(requests)), [0, 0x86, 0x01, 0x86, 0]);
    let listed = rest.get(FAULTS).json();
    assert_eq!([&listed[0]["hits"], &listed[1]["hits"], &listed[1]["remaining"]], [0, 2, 0]);

    let id = rest.post(FAULTS, "kind=temporary_failure&op=read").json()["id"].clone();
    assert_eq!(statuses(client.pipeline([get("b"), set("b", "2"), get("b")])), [0x86, 0, 0x86]);
    rest.delete(&format!("{FAULTS}/{id}")).ok();
    client.ok(get("b"));
    rest.delete(&format!("{FAULTS}/{id}")).is(404, "no fault");
    rest.delete(FAULTS).ok();
    rest.get(FAULTS).is(200, "[]");
}

#[test]
fn conflicts_disconnects_and_lost_acknowledgements() {
    let fixture = Fixture::new();
    let (rest, mut client) = (admin(&fixture.server), fixture.client());
    rest.post(FAULTS, "kind=cas_conflict&count=1").ok();
    let cas = client.ok(set("key", "1")).cas;
    client.expect(0x02, store(0x03, "key", "2").cas(cas));
    client.ok(store(0x03, "key", "3").cas(cas));

    rest.post(FAULTS, "kind=lost_ack&count=1").ok();
    assert_eq!(order(&mut client, vec![set("key", "4"), set("other", "4")], 1), [1]);
    assert_eq!(client.ok(get("key")).text(), "4");

    rest.post(FAULTS, "kind=disconnect&prefix=key&count=1").ok();
    assert_eq!(order(&mut client, vec![set("other", "5"), set("key", "5")], 1), [0]);
    assert!(client.is_ended());
    assert_eq!(fixture.client().ok(get("key")).text(), "4");
}

#[test]
fn latency_holds_up_only_what_the_protocol_keeps_in_order() {
    let fixture = Fixture::new();
    admin(&fixture.server).post(FAULTS, "kind=latency&op=upsert&prefix=slow&delay_ms=300").ok();
    let started = std::time::Instant::now();
    assert_eq!(
        statuses(fixture.client().pipeline([set("slow", "1"), get("slow"), get("quick")])),
        [0, 0, 0x01]
    );
    assert!(started.elapsed().as_millis() >= 300);

    let requests = vec![set("slow", "2"), get("quick"), get("quick").framing(&[0]), get("quick")];
    assert_eq!(order(&mut unordered(&fixture), requests, 4), [1, 0, 2, 3]);
}

#[test]
fn a_delayed_write_neither_outlives_a_reset_nor_keeps_the_server_from_stopping() {
    let fixture = Fixture::new();
    let (rest, mut client) = (admin(&fixture.server), fixture.client());
    let hold = |client: &mut Client| {
        rest.post(FAULTS, LONG).ok();
        client.send(&set("slow", "1").encode());
        while rest.get(FAULTS).json()[0]["hits"] == 0 {}
    };
    hold(&mut client);
    rest.post("/settee/reset", "").ok();
    assert_eq!(client.receive().status, 0x84);
    client.expect(0x01, get("slow"));
    hold(&mut client);
    assert_eq!(order(&mut unordered(&fixture), vec![get("slow"), get("quick")], 1), [1]);
    fixture.server.stop();
}

#[test]
fn a_fault_that_could_not_do_what_was_meant_is_refused() {
    let fixture = Fixture::new();
    let rest = admin(&fixture.server);
    for (form, words) in [
        ("", "kind"),
        ("kind=fire", "temporary_failure"),
        ("kind=disconnect&prefx=a", "no field prefx"),
        ("kind=latency", "needs delay_ms"),
        ("kind=disconnect&delay_ms=5", "only for latency"),
        ("kind=lost_ack&op=get", "not for get"),
        ("kind=disconnect&count=0", "count must"),
        ("kind=disconnect&collection=things", "bucket.scope.collection"),
    ] {
        rest.post(FAULTS, form).is(400, words);
    }
    rest.get(FAULTS).is(200, "[]");
}
