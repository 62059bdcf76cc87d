//! Oversized frames, slow clients and floods, none of which may harm another client.

use crate::support::*;

#[test]
fn the_largest_value_passes_and_one_byte_more_does_not() {
    let fixture = Fixture::new();
    let (mut client, value) = (fixture.client(), vec![b'x'; 20 * MIB]);
    let replies =
        client.pipeline([set("k", &value), set("k", vec![b'y'; 20 * MIB + 1]), get("k"), get("missing")]);
    assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.status)), [0, 3, 0, 1]);
    assert!(replies[1].text().contains("20 MiB") && replies[2].value == value);
}

#[test]
fn an_oversized_frame_is_refused_before_its_body_and_then_passed_over() {
    let fixture = Fixture::new();
    let (mut client, frame) = (fixture.client(), set("k", vec![0x80; 23 * MIB]).encode());
    client.send(&frame[..100]);
    assert_eq!(client.receive().status, 0x03);
    client.send(&frame[100..]);
    client.expect(0x01, get("k"));

    let mut stranger = fixture.stranger();
    stranger.send(&command(0x1f, "", [0; 5000]).encode()[..24]);
    assert!(stranger.receive().status == 0x03 && stranger.is_ended());
}

#[test]
fn another_protocol_ends_the_connection_and_a_malformed_request_does_not() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    let mut frame = get("k").encode();
    frame[3] = 200;
    client.send(&frame);
    assert_eq!(client.receive().status, 0x04);
    client.send(&[&set("k", "1").encode()[..], b"GET /"].concat());
    assert!(client.receive().status == 0 && client.is_ended());
}

#[test]
fn requests_may_be_cut_anywhere() {
    let fixture = Fixture::new();
    let (mut client, mut other) = (fixture.client(), fixture.client());
    for byte in [set("k", "12").framing(&[0x11, 1]).encode(), get("k").encode()].concat() {
        client.send(&[byte]);
        other.ok(set("other", "1"));
    }
    assert_eq!((client.receive().status, client.receive().text()), (0, "12"));
}

#[test]
fn a_client_that_never_reads_holds_up_neither_others_nor_the_stop() {
    let fixture = Fixture::new();
    let (mut deaf, mut other) = (fixture.client(), fixture.client());
    other.ok(set("big", vec![b'x'; MIB]));
    // These replies would come to 2 GB, and each of the writes takes the store's writer.
    let requests = [item(0x1d, "big").words(&[0]).encode().repeat(2000), set("last", "1").encode()];
    deaf.send(&requests.concat());
    deaf.receive();
    for _ in 0..100 {
        other.ok(set("k", "1"));
    }
    other.expect(0x01, get("last"));
    let store = fixture.server.store();
    fixture.server.stop();
    assert!(other.is_ended() && store.seq() < 500);
}

#[test]
fn a_flood_of_strangers_ends_only_the_oldest_of_them() {
    let fixture = Fixture::new();
    let mut regular = fixture.client();
    let stranger = |_| {
        let mut stranger = fixture.stranger();
        stranger.ok(command(0x0a, "", ""));
        stranger
    };
    let mut flood = Vec::from_iter((0..270).map(stranger));
    assert!(flood[0].is_ended());
    regular.ok(set("k", "1"));
    fixture.client().ok(get("k"));
}

#[test]
fn a_long_run_of_costly_edits_lets_other_writers_in() {
    let fixture = Fixture::new();
    let (mut busy, mut other) = (fixture.client(), fixture.client());
    busy.ok(set("big", format!("[{}0]", "[],".repeat(MIB / 8))));
    // The get's reply is sent at once, and so shows that the run is starting.
    let edits = mutate("big", &[(0xc9, 0, "[999999]", "")]).encode().repeat(60);
    busy.send(&[get("big").encode(), edits, set("last", "1").encode()].concat());
    busy.receive();
    std::thread::sleep(std::time::Duration::from_millis(5));
    let between = other.ok(set("k", "1")).cas;
    assert!((0..60).all(|_| busy.receive().status == 0xcc));
    assert!(between < busy.receive().cas);
}
