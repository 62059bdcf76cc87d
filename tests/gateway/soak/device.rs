//! A device that publishes with MQTT 3.1.1 at QoS 1, and sends again whatever was not acknowledged.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::site::reading;

const CONNECT: u8 = 0x10;
const CONNACK: u8 = 0x20;
const PUBLISH_AT_LEAST_ONCE: u8 = 0x32;
const PUBACK: u8 = 0x40;
/// The fleet's hour moves on after this many readings.
const READINGS_AN_HOUR: u64 = 60;

/// What the devices and the test share.
#[derive(Default)]
pub struct Fleet {
    pub is_stopping: AtomicBool,
    pub acknowledged: AtomicU64,
    made: AtomicU64,
}

/// Returns the readings that were acknowledged, which is all that it made.
pub fn publish(name: &str, port: u16, fleet: &Fleet, seed: u64) -> Vec<String> {
    let (mut rng, mut waiting, mut done) = (fastrand::Rng::with_seed(seed), VecDeque::new(), Vec::new());
    let mut connection = None;
    while !(waiting.is_empty() && fleet.is_stopping.load(Relaxed)) {
        for _ in waiting.len()..rng.usize(1..8) {
            let number = fleet.made.fetch_add(1, Relaxed);
            // Some come late, for hours that the gateway has dropped.
            let lateness = if rng.u8(..30) == 0 { rng.u64(..60) } else { 0 };
            let hour = (number / READINGS_AN_HOUR).saturating_sub(lateness);
            waiting.push_back(reading(name, hour, number, rng.usize(..2000)));
        }
        let stream = connection.take().map_or_else(|| connect(name, port), Ok);
        let sent = stream.and_then(|mut stream| {
            for (id, json) in (1_u16..).zip(&waiting) {
                let body = [&sized("readings")[..], &id.to_be_bytes(), json.as_bytes()].concat();
                stream.write_all(&packet(PUBLISH_AT_LEAST_ONCE, &body))?;
            }
            for id in 1..=waiting.len() as u16 {
                expect(&mut stream, PUBACK, id)?;
                done.extend(waiting.pop_front());
                fleet.acknowledged.fetch_add(1, Relaxed);
            }
            Ok(stream)
        });
        std::thread::sleep(Duration::from_millis(if sent.is_ok() { rng.u64(..30) } else { 100 }));
        connection = sent.ok();
    }
    done
}

fn connect(name: &str, port: u16) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_nodelay(true)?;
    // Version 4; a user, a password and a clean session; no keep-alive.
    let flags = vec![4, 0xc2, 0, 0];
    let body = [sized("MQTT"), flags, sized(name), sized("Administrator"), sized("password")].concat();
    stream.write_all(&packet(CONNECT, &body))?;
    expect(&mut stream, CONNACK, 0).map(|()| stream)
}

fn expect(stream: &mut TcpStream, kind: u8, body: u16) -> io::Result<()> {
    let mut reply = [0; 4];
    stream.read_exact(&mut reply)?;
    if reply[..] == packet(kind, &body.to_be_bytes()) { Ok(()) } else { Err(io::Error::other("refused")) }
}

fn sized(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes()[..], text.as_bytes()].concat()
}

/// For bodies of less than 16 KiB.
fn packet(kind: u8, body: &[u8]) -> Vec<u8> {
    let [low, high] = [body.len() % 128, body.len() / 128].map(|part| part as u8);
    [&if high == 0 { vec![kind, low] } else { vec![kind, low | 0x80, high] }, body].concat()
}
