//! Range and sampling scans.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::*;

fn with_letters() -> (Client, Fixture) {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    client.pipeline(('a'..='z').map(|letter| set(&letter.to_string(), "[1]").words(&[7, START + 9])));
    (client, fixture)
}

fn create(wish: Value) -> Request {
    command(0xda, "", wish.to_string())
}

fn keys(start: (&str, &str), end: (&str, &str)) -> Value {
    json!({"key_only": true, "range": {start.0: BASE64_STANDARD.encode(start.1), end.0: BASE64_STANDARD.encode(end.1)}})
}

fn proceed(id: &[u8], items: u8, bytes: u8) -> Request {
    command(0xdb, "", "").extras(&[id, &[0, 0, 0, items, 0, 0, 0, 0, 0, 0, 0, bytes]].concat())
}

fn letters(reply: &Reply) -> String {
    reply.text().replace('\x01', "")
}

#[test]
fn a_scan_goes_through_a_snapshot_in_steps_on_any_connection() {
    let (mut client, fixture) = with_letters();
    let id = client.ok(create(keys(("excl_start", "a"), ("end", "g")))).value;
    client.pipeline([item(0x04, "c"), set("cc", "1")]);
    assert_eq!(letters(&client.expect(0xa6, proceed(&id, 3, 0))), "bcd");
    assert_eq!(letters(&fixture.client().expect(0xa6, proceed(&id, 0, 1))), "e");
    assert_eq!(letters(&client.expect(0xa7, proceed(&id, 0, 0))), "fg");
    client.expect(0x01, proceed(&id, 0, 0));
    client.expect(0x01, create(keys(("start", "c"), ("excl_end", "cc"))));
    client.expect(0x01, create(keys(("start", "z"), ("end", "a"))));
    client.expect(0x04, create(json!({"range": {"start": "YQ=="}})));

    let mut of_another_vbucket = create(keys(("start", "a"), ("end", "z"))).encode();
    of_another_vbucket[7] = 1;
    client.send(&of_another_vbucket);
    assert_eq!(client.receive().status, 0x01);
}

#[test]
fn a_scan_of_items_has_their_metadata() {
    let (mut client, _server) = with_letters();
    let cas = client.ok(get("b")).cas;
    let id = client.ok(create(json!({"range": {"start": "Yg==", "end": "Yg=="}}))).value;
    let reply = client.expect(0xa7, proceed(&id, 0, 0));
    let (expiry, seq) = ((START + 9).to_be_bytes(), 2_u64.to_be_bytes());
    assert_eq!(
        reply.value,
        [&[0, 0, 0, 7][..], &expiry, &seq, &cas.to_be_bytes(), b"\x01\x01b\x03[1]"].concat()
    );
    assert_eq!(reply.extras, [0, 0, 0, 1]);
}

#[test]
fn a_sample_has_the_size_asked_for_and_follows_its_seed() {
    let (mut client, _server) = with_letters();
    let mut sample = |samples: u64, seed: u64| {
        let id = client
            .ok(create(json!({"key_only": true, "sampling": {"samples": samples, "seed": seed}})))
            .value;
        letters(&client.expect(0xa7, proceed(&id, 0, 0)))
    };
    let first = sample(10, 1);
    assert_eq!((first.len(), sample(100, 1).len()), (10, 26));
    assert!(first == sample(10, 1) && first != sample(10, 2));
}

#[test]
fn a_scan_checks_the_mutation_token() {
    let (mut client, _server) = with_letters();
    let token = client.ok(set("a", "1")).extras;
    let (uuid, seq) = (number(&token[..8]), number(&token[8..]));
    for (uuid, seq, status) in [(uuid, seq, 0), (uuid + 1, seq, 0xa8), (uuid, seq + 1, 0x04)] {
        let requirements = json!({"vb_uuid": uuid.to_string(), "seqno": seq});
        client.expect(
            status,
            create(json!({"sampling": {"samples": 1}, "snapshot_requirements": requirements})),
        );
    }
}

#[test]
fn abandoned_scans_are_bounded_and_end_with_their_connection() {
    let (mut client, fixture) = with_letters();
    let all = create(keys(("start", "a"), ("end", "z")));
    let opened = client.pipeline(vec![all.clone(); 65]);
    assert_eq!((opened[63].status, opened[64].status), (0, 0x85));
    let mut other = fixture.client();
    other.ok(all.clone());
    client.ok(command(0xdc, "", "").extras(&opened[0].value));
    client.ok(all);
    client.ok(command(0x07, "", ""));
    assert!(client.is_ended());
    other.expect(0x01, proceed(&opened[1].value, 0, 0));
}
