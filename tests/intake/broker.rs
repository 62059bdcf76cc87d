//! Subscribing, with the test in the broker's place.

use std::net::TcpListener;
use std::thread;

use settee::server::{Broker, BrokerUrl};

use crate::client::*;
use crate::support::*;

/// Takes the next connection, and answers its `CONNECT`, which it returns.
fn answer(listener: &TcpListener, is_present: bool, code: u8) -> (Client, Vec<u8>) {
    let mut link = Client::on(listener.accept().unwrap().0, 4);
    let (_, connect) = link.next().unwrap();
    let version = connect[6];
    link.send(&packet(0x20, &[&[is_present.into(), code], &[0][..usize::from(version == 5 && code != 1)]]));
    (Client::on(link.stream, version), connect)
}

/// Grants the subscription, and returns it.
fn grant(link: &mut Client, codes: &[u8]) -> Vec<u8> {
    let (first, body) = link.next().unwrap();
    assert_eq!(first, 0x82);
    link.send(&packet(0x90, &[&body[..2], codes]));
    body
}

fn subscribed(listener: &TcpListener, topics: &[&str]) -> Gateway {
    gateway_with(|config| {
        let url = format!("mqtt://{}", listener.local_addr().unwrap()).parse().unwrap();
        config.broker = Some(Broker { url, user: None, password: None, client_id: None, trusted: None });
        config.intake.topics = topics.iter().map(|topic| topic.parse().unwrap()).collect();
    })
}

#[test]
fn the_session_is_resumed_after_a_cut_and_nothing_is_stored_twice() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    thread::scope(|scope| {
        let starting = scope.spawn(|| subscribed(&listener, &["s/{device}/{field}", "s/+/door", "other/#"]));
        let (mut link, first_connect) = answer(&listener, false, 0);
        let filters = [&[0, 1, 0], &*text("s/+/+"), &[0x12], &text("other/#"), &[0x12]].concat();
        assert_eq!((grant(&mut link, &[0, 2, 2]), first_connect[7] & 2), (filters, 0));
        let gateway = starting.join().unwrap();

        // What a broker has retained is of use only if it says when it is from.
        link.post(1, 0, "s/a/v", "1");
        link.post(1, 0, "other", reading("b", 0));
        link.post(4, 5, "s/a/v", "2");
        link.acknowledged(PUBREC, 5);
        assert_eq!(link.publish("other", "{bad"), 0);
        drop(link);

        let (mut link, second_connect) = answer(&listener, true, 0);
        grant(&mut link, &[0, 2, 0x87]);
        link.post(4 | RETRY, 5, "s/a/v", "2");
        link.acknowledged(PUBREC, 5);
        link.release(5);
        assert_eq!(first_connect, second_connect);
        assert_eq!(
            gateway.stored_lately(),
            [r#"a {"ts":"NOW","v":2}"#.into(), format!("b {}", reading("b", 0))]
        );
        eventually(|| {
            gateway.counts()["broker"]["error"].to_string().contains("refuses a subscription to other/#")
        });
    });
}

#[test]
fn a_refusal_is_shown_and_an_older_broker_is_spoken_to_in_its_version() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    thread::scope(|scope| {
        let starting = scope.spawn(|| subscribed(&listener, &[]));
        let _refused = answer(&listener, false, 0x86);
        let gateway = starting.join().unwrap();
        eventually(|| gateway.counts()["broker"]["error"].to_string().contains("it refuses the login"));
        let _too_new = answer(&listener, false, 1);
        let (mut link, connect) = answer(&listener, false, 0);
        assert_eq!((connect[6], grant(&mut link, &[1])), (4, b"\0\x01\0\x01#\x02".into()));
        link.publish("t", reading("a", 0));
        eventually(|| gateway.counts()["broker"]["subscribed"] == true);
        assert_eq!(gateway.stored().len(), 1);
    });
}

#[test]
fn a_url_is_a_scheme_a_host_and_a_port() {
    let read = |text: &str| text.parse::<BrokerUrl>().map(|url| url.to_string()).ok();
    assert_eq!(read("mqtts://[::1]").unwrap(), "mqtts://[::1]:8883");
    assert_eq!(read("localhost:1884").unwrap(), "mqtt://localhost:1884");
    for bad in ["", "http://a", "mqtt://a:b@c", "mqtt://a/topic", "mqtt://a:99999"] {
        assert_eq!(read(bad), None, "{bad}");
    }
}
