//! MQTT's packets, sessions and logins.

use std::net::{Ipv4Addr, Shutdown, TcpStream};

use settee::Store;
use settee::server::{Config, Server, Service};

use crate::client::*;
use crate::support::*;

#[test]
fn every_version_publishes_at_every_qos_however_its_bytes_are_cut() {
    for version in [3, 4, 5] {
        let gateway = gateway();
        let mut client = Hello { version, ..V4 }.at(gateway.mqtt);
        let messages = [0, 1, 2]
            .map(|qos| client.message(qos << 1, 300 + u16::from(qos), "t", reading("a", qos.into())));
        messages.concat().chunks(usize::from(version) - 2).for_each(|part| client.send(part));
        assert_eq!([client.acknowledged(PUBACK, 301), client.acknowledged(PUBREC, 302)], [0, 0]);
        client.release(302);
        client.send(&[0xc0, 0]);
        assert_eq!(client.next(), Some((0xd0, Vec::new())));
        assert_eq!(gateway.stored(), [0, 1, 2].map(|second| format!("a {}", reading("a", second))));
    }
}

#[test]
fn a_device_may_send_everything_at_once_and_hang_up() {
    let gateway = gateway();
    let mut client = Client::on(TcpStream::connect(gateway.mqtt).unwrap(), 4);
    let messages =
        Vec::from_iter((0..2000).flat_map(|second| client.message(0, 0, "t", reading("a", second))));
    client.send(&[V4.bytes(), messages, vec![DISCONNECT, 0]].concat());
    client.stream.shutdown(Shutdown::Write).unwrap();
    while client.next().is_some() {}
    assert_eq!(gateway.stored().len(), 2000);
}

#[test]
fn many_devices_with_many_in_flight_are_each_answered_in_order() {
    let gateway = gateway();
    let names = Vec::from_iter((0..30).map(|number| format!("d{number}")));
    let mut clients = Vec::from_iter(names.iter().map(|id| Hello { id, ..V5 }.at(gateway.mqtt)));
    for (client, name) in clients.iter_mut().zip(&names) {
        (1..=200).for_each(|id| client.post(2, id, "t", reading(name, id.into())));
    }
    for client in &mut clients {
        (1..=200).for_each(|id| assert_eq!(client.acknowledged(PUBACK, id), 0));
    }
    assert_eq!(gateway.stored().len(), 6000);
    let counts = gateway.counts()["mqtt"].take();
    assert_eq!([&counts["clients"], &counts["payloads"], &counts["readings"]], [30, 6000, 6000]);
}

#[test]
fn a_retry_is_stored_once_if_it_has_a_time_or_qos_2() {
    let gateway = gateway();
    let mut client = V4.at(gateway.mqtt);
    for flags in [2, 2 | RETRY] {
        client.post(flags, 1, "t", reading("a", 0));
        client.acknowledged(PUBACK, 1);
        // It may as well be a second reading of the same value, whose first sending was lost.
        client.post(flags, 2, "b/v", "1");
        client.acknowledged(PUBACK, 2);
        client.post(flags + 2, 3, "c/v", "1");
        client.acknowledged(PUBREC, 3);
    }
    let devices = || String::from_iter(gateway.stored().iter().map(|line| &line[..1]));
    assert_eq!(devices(), "abbc");
    client.release(3);
    client.post(4, 3, "c/v", "1");
    client.acknowledged(PUBREC, 3);
    assert_eq!(devices(), "abbcc");
    assert_eq!(gateway.counts()["mqtt"]["duplicates"], 2);
}

#[test]
fn a_session_is_resumed_until_a_clean_start_and_a_new_connection_ends_the_old() {
    for hello in [V4, V5] {
        let gateway = gateway();
        let kept = Hello { keeps_session: true, ..hello };
        let (mut first, is_present, _) = kept.try_at(gateway.mqtt);
        assert!(!is_present);
        first.post(4, 7, "a/v", "1");
        first.acknowledged(PUBREC, 7);
        let (mut second, is_present, _) = kept.try_at(gateway.mqtt);
        assert!(is_present);
        assert_eq!(first.next().map(|(_, body)| body[0]), (hello.version == 5).then_some(0x8e));
        second.post(4 | RETRY, 7, "a/v", "1");
        second.acknowledged(PUBREC, 7);
        assert_eq!(gateway.stored().len(), 1);

        let (mut third, is_present, _) = hello.try_at(gateway.mqtt);
        third.post(4, 7, "a/v", "1");
        third.acknowledged(PUBREC, 7);
        assert_eq!((is_present, gateway.stored().len(), kept.try_at(gateway.mqtt).1), (false, 2, false));
    }
}

#[test]
fn a_will_is_stored_when_its_device_falls_silent_and_not_when_it_says_goodbye() {
    let gateway = gateway();
    let mut polite = Hello { id: "a", will: Some(("a/status", "offline")), ..V5 }.at(gateway.mqtt);
    polite.send(&[DISCONNECT, 0]);
    assert_eq!(polite.next(), None);
    let mut silent =
        Hello { id: "b", will: Some(("b/status", "offline")), keep_alive: 1, ..V5 }.at(gateway.mqtt);
    assert_eq!(silent.ended().0, 0x8d);
    assert_eq!(gateway.stored_lately(), [r#"b {"ts":"NOW","status":"offline"}"#]);
}

#[test]
fn a_login_is_needed_with_a_role_that_is_checked_for_each_message() {
    let gateway = gateway();
    gateway.add_user("reader", "data_reader[default]");
    gateway.add_user("sensor", "data_writer[default:_default:readings]");
    let code = |hello: Hello, login| Hello { login, ..hello }.try_at(gateway.mqtt).2;
    for login in [None, Some(("Administrator", "wrong")), Some(("nobody", "password"))] {
        assert_eq!([code(V4, login), code(V5, login)], [4, 0x86]);
    }
    assert_eq!([V4, V5].map(|hello| code(hello, Some(("reader", "secret1")))), [5, 0x87]);

    // The same id under another name is another client.
    let mut administrator = V5.at(gateway.mqtt);
    let mut sensor = Hello { login: Some(("sensor", "secret1")), ..V5 }.at(gateway.mqtt);
    assert_eq!([sensor.publish("t", reading("a", 0)), administrator.publish("t", reading("a", 1))], [0, 0]);
    gateway.add_user("sensor", "data_reader[default]");
    sensor.post(2, 1, "t", reading("a", 2));
    assert_eq!(sensor.next().map(|(first, body)| (first, body[0])), Some((DISCONNECT, 0x87)));
    assert_eq!(gateway.stored().len(), 2);
}

#[test]
fn a_device_is_let_in_while_the_last_one_leaves() {
    let gateway = gateway();
    for _ in 0..200 {
        let mut client = Hello { id: "", ..V4 }.at(gateway.mqtt);
        client.post(0, 0, "a/v", "1");
    }
    eventually(|| gateway.stored().len() == 200);
}

#[test]
fn the_port_is_open_only_when_asked_for_and_only_on_loopback() {
    assert_eq!(gateway().mqtt.ip(), Ipv4Addr::LOCALHOST);
    let server = Server::start(Store::temp().unwrap(), Config::on_free_ports()).unwrap();
    assert_eq!(server.address(Service::Mqtt.plain()), None);
}

#[test]
fn a_subscription_is_refused_and_the_connection_goes_on() {
    let gateway = gateway();
    let mut client = V4.at(gateway.mqtt);
    client.send(&packet(0x82, &[&[0, 9], &text("a/#"), &[1], &text("b"), &[0]]));
    assert_eq!(client.next(), Some((0x90, vec![0, 9, 0x80, 0x80])));
    assert_eq!(client.publish("t", reading("a", 0)), 0);
}

#[test]
fn a_malformed_packet_ends_its_connection_after_the_good_ones_are_acknowledged() {
    let gateway = gateway();
    let cases: [(&[u8], u8); 8] = [
        (b"\x36\x06\0\x01t\0\x01\0", 0x81),
        (b"\x32\x06\0\x01t\0\0\0", 0x81),
        (b"\x30\x04\0\x01\xff\0", 0x81),
        (b"\x30\x02\0\x09", 0x81),
        (b"\x30\xff\xff\xff\xff\x01", 0x81),
        (b"\x30\x04\0\x01#\0", 0x90),
        (b"\x82\xff\xff\xff\x7f", 0x95),
        (&V5.bytes(), 0x82),
    ];
    for (second, (bad, code)) in (0..).zip(cases) {
        let mut client = V5.at(gateway.mqtt);
        client.send(&[&client.message(2, 1, "t", reading("a", second)), bad].concat());
        assert_eq!((client.acknowledged(PUBACK, 1), client.ended().0), (0, code), "{}", bad.escape_ascii());
    }
    assert_eq!(gateway.stored().len(), cases.len());
    assert_eq!(Hello { version: 6, ..V4 }.try_at(gateway.mqtt).2, 1);
    assert_eq!(Hello { id: "", keeps_session: true, ..V4 }.try_at(gateway.mqtt).2, 2);
}

#[test]
fn damaged_conversations_disturb_no_other_device() {
    let gateway = gateway();
    let (mut steady, mut random) = (V5.at(gateway.mqtt), fastrand::Rng::with_seed(8));
    let payloads =
        [&*reading("x", 0), "21,5 °C", "air,id=x v=1i,s=\"a\" 1798790400", "id;v\nx;1", r#"[{"a":{"t":1}}]"#]
            .map(String::from);
    for second in 0..300 {
        let hello = Hello { id: "damaged", version: random.u8(3..=5), will: Some(("w", "1")), ..V4 };
        let mut client = Client::on(TcpStream::connect(gateway.mqtt).unwrap(), hello.version);
        let mut bytes = hello.bytes();
        payloads
            .iter()
            .for_each(|payload| bytes.extend(client.message(random.u8(..3) << 1, 1, "a/b", payload)));
        bytes.extend(packet(PUBREL, &[&[0, 1]]));
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }
        client.send(&bytes);
        let _ = client.stream.shutdown(Shutdown::Write);
        while client.next().is_some() {}
        assert_eq!(steady.publish("t", reading("steady", second)), 0);
    }
    assert_eq!(gateway.stored().iter().filter(|line| line.starts_with("steady ")).count(), 300);
}
