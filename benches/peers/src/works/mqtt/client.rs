//! Publishers in MQTT 3.1.1. Settee and mosquitto get the very same bytes.

use std::collections::{HashMap, VecDeque};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::workload::Reading;

const ACK_BYTES: usize = 4;

pub struct Client {
    stream: TcpStream,
    /// The ids of the last message sent, and of the last acknowledged.
    sent: u16,
    acknowledged: u16,
    packets: Vec<u8>,
}

/// Writes a packet whose body has these parts.
fn packet(out: &mut Vec<u8>, first: u8, parts: &[&[u8]]) {
    let mut len: usize = parts.iter().map(|part| part.len()).sum();
    out.push(first);
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    out.push(len as u8);
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

fn next_id(id: &mut u16) -> [u8; 2] {
    *id = id.checked_add(1).unwrap_or(1);
    id.to_be_bytes()
}

pub fn connect_packet(name: &str, is_clean: bool) -> Vec<u8> {
    let (flags, login) = (0xc0 | u8::from(is_clean) << 1, b"\0\x0dAdministrator\0\x08password");
    let mut bytes = Vec::new();
    packet(
        &mut bytes,
        0x10,
        &[b"\0\x04MQTT\x04", &[flags, 0, 0, 0, name.len() as u8], name.as_bytes(), login],
    );
    bytes
}

impl Client {
    pub fn connect(port: u16, name: &str, is_clean: bool) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let mut client = Self { stream, sent: 0, acknowledged: 0, packets: Vec::new() };
        client.call(&connect_packet(name, is_clean), [0x20, 2, 0, 0]).map(|()| client)
    }

    /// Subscribes to everything at QoS 1 and leaves, so that a broker keeps each message.
    pub fn subscribe_and_leave(mut self) -> Result<()> {
        self.call(b"\x82\x06\0\x01\0\x01#\x01", [0x90, 3, 0, 1, 1])?;
        Ok(self.stream.write_all(&[0xe0, 0])?)
    }

    fn call<const N: usize>(&mut self, request: &[u8], expected: [u8; N]) -> Result<()> {
        let mut reply = [0; N];
        self.stream.write_all(request)?;
        self.stream.read_exact(&mut reply)?;
        ensure!(reply == expected, "the reply is {reply:02x?}, not {expected:02x?}");
        Ok(())
    }

    /// Sends the readings at QoS 1, in one write. Returns their number.
    fn publish<'a>(&mut self, readings: impl Iterator<Item = &'a Reading>) -> Result<usize> {
        self.packets.clear();
        let mut count = 0;
        for Reading { device, json, .. } in readings {
            let (topic_len, id) = (("fleet/".len() + device.len()) as u16, next_id(&mut self.sent));
            let parts = [&topic_len.to_be_bytes()[..], b"fleet/", device.as_bytes(), &id, json.as_bytes()];
            packet(&mut self.packets, 0x32, &parts);
            count += 1;
        }
        self.stream.write_all(&self.packets)?;
        Ok(count)
    }

    /// Waits for at least one acknowledgement, and takes up to `most`. Each must be of the next message.
    fn receive(&mut self, most: usize) -> Result<usize> {
        let buffer = &mut [0; 64 * ACK_BYTES][..most * ACK_BYTES];
        let len = self.stream.read(buffer)?;
        let whole = len.max(1).next_multiple_of(ACK_BYTES);
        self.stream.read_exact(&mut buffer[len..whole])?;
        for reply in buffer[..whole].chunks(ACK_BYTES) {
            let [high, low] = next_id(&mut self.acknowledged);
            ensure!(reply == [0x40, 2, high, low], "{reply:02x?} is not the next acknowledgement");
        }
        Ok(whole / ACK_BYTES)
    }
}

/// Numbers the devices as they first appear.
fn numbered(readings: &[Reading]) -> impl Iterator<Item = (usize, &Reading)> {
    let mut numbers = HashMap::new();
    readings.iter().map(move |reading| {
        let next = numbers.len();
        (*numbers.entry(reading.device).or_insert(next), reading)
    })
}

/// Deals the devices out to publishers.
pub fn shares(readings: &[Reading], publishers: usize) -> Vec<Vec<&Reading>> {
    let mut shares = vec![Vec::new(); publishers];
    numbered(readings).for_each(|(device, reading)| shares[device % publishers].push(reading));
    shares
}

/// Keeps `in_flight` messages waiting on a connection for each share, until the time is up or one share has run out.
/// Returns how many were acknowledged, and in how many seconds.
pub fn keep_busy(
    port: u16,
    shares: &[Vec<&Reading>],
    in_flight: usize,
    time: Duration,
) -> Result<(usize, f64)> {
    let mut publishers = Vec::new();
    for (number, share) in shares.iter().enumerate() {
        publishers.push((Client::connect(port, &format!("p{number}"), true)?, share.iter().copied()));
    }
    let (start, mut answered, mut has_more) = (Instant::now(), 0, true);
    for (client, share) in &mut publishers {
        ensure!(client.publish(share.take(in_flight))? == in_flight, "the fleet is too small");
    }
    while has_more && start.elapsed() < time {
        for (client, share) in &mut publishers {
            let replies = client.receive(in_flight)?;
            has_more &= client.publish(share.take(replies))? == replies;
            answered += replies;
        }
    }
    Ok((answered, start.elapsed().as_secs_f64()))
}

/// Sends all the readings in their order, each on its device's own connection, with `in_flight` waiting in all.
pub fn replay(port: u16, readings: &[Reading], in_flight: usize) -> Result<()> {
    let (mut clients, mut waiting) = (Vec::<Client>::new(), VecDeque::<usize>::new());
    for (device, reading) in numbered(readings) {
        if device == clients.len() {
            clients.push(Client::connect(port, reading.device, true)?);
        }
        if waiting.len() == in_flight
            && let Some(oldest) = waiting.pop_front()
        {
            clients[oldest].receive(1)?;
        }
        clients[device].publish([reading].into_iter())?;
        waiting.push_back(device);
    }
    waiting.into_iter().try_for_each(|device| clients[device].receive(1).map(drop))
}
