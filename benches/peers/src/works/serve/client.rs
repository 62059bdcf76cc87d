//! A client of the binary protocol that Settee and memcached share. Both get the very same gets and sets.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

const HEADER_BYTES: usize = 24;
/// Requests in one write. Two such writes are in flight, so that the server never waits for the client.
pub const DEPTH: usize = 200;

pub fn request(opcode: u8, extras: &[u8], key: &[u8], value: &[u8]) -> Vec<u8> {
    let mut header = [0; HEADER_BYTES];
    (header[0], header[1], header[4]) = (0x80, opcode, extras.len() as u8);
    header[2..4].copy_from_slice(&(key.len() as u16).to_be_bytes());
    header[8..12].copy_from_slice(&((extras.len() + key.len() + value.len()) as u32).to_be_bytes());
    [&header, extras, key, value].concat()
}

pub fn get(key: &str) -> Vec<u8> {
    request(0x00, &[], key.as_bytes(), &[])
}

pub fn set(key: &str, value: &[u8]) -> Vec<u8> {
    request(0x01, &[0; 8], key.as_bytes(), value)
}

pub fn delete(key: &str) -> Vec<u8> {
    request(0x04, &[], key.as_bytes(), &[])
}

pub struct Client {
    stream: TcpStream,
    buffer: Vec<u8>,
    filled: usize,
}

impl Client {
    pub fn connect(port: u16) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        Ok(Self { stream, buffer: vec![0; 256 << 10], filled: 0 })
    }

    /// Opens Settee's default bucket.
    pub fn log_in(mut self) -> Result<Self> {
        self.call(&request(0x21, &[], b"PLAIN", b"\0Administrator\0password"))?;
        self.call(&request(0x89, &[], b"default", &[]))?;
        Ok(self)
    }

    /// The reply's value.
    pub fn call(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        self.stream.write_all(request)?;
        let mut value = Vec::new();
        while self.receive(|reply| value = reply.to_vec())? == 0 {}
        Ok(value)
    }

    /// Reads once, and shows the value of each whole reply, which must be a success. Returns their number.
    fn receive(&mut self, mut visit: impl FnMut(&[u8])) -> Result<usize> {
        if self.filled == self.buffer.len() {
            self.buffer.resize(self.filled * 2, 0);
        }
        let count = self.stream.read(&mut self.buffer[self.filled..])?;
        ensure!(count > 0, "the server closed the connection");
        let (mut rest, mut replies) = (&self.buffer[..self.filled + count], 0);
        while let Some((header, body)) = rest.split_first_chunk::<HEADER_BYTES>()
            && let Some((body, after)) =
                body.split_at_checked(u32::from_be_bytes(header[8..12].try_into()?) as usize)
        {
            ensure!(header[6..8] == [0, 0], "status {:02x?}: {}", &header[6..8], body.escape_ascii());
            visit(&body[header[4].into()..]);
            (rest, replies) = (after, replies + 1);
        }
        let left = rest.len();
        if replies > 0 {
            self.buffer.copy_within(self.filled + count - left..self.filled + count, 0);
        }
        self.filled = left;
        Ok(replies)
    }

    /// Sends `requests` in whole passes for at least `time`. Returns the replies a second.
    pub fn pipeline(
        &mut self,
        requests: &[Vec<u8>],
        time: Duration,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<f64> {
        let writes: Vec<_> = requests.chunks(DEPTH).map(|chunk| (chunk.concat(), chunk.len())).collect();
        let (start, mut sent, mut answered) = (Instant::now(), 0, 0);
        while sent == 0 || start.elapsed() < time {
            for (write, count) in &writes {
                while sent - answered > DEPTH {
                    answered += self.receive(&mut visit)?;
                }
                self.stream.write_all(write)?;
                sent += count;
            }
        }
        while answered < sent {
            answered += self.receive(&mut visit)?;
        }
        Ok(answered as f64 / start.elapsed().as_secs_f64())
    }
}

/// Keeps `in_flight` requests waiting on each connection: every reply is followed by one more request, in a
/// write of its own. Returns the replies a second.
pub fn keep_busy(
    clients: &mut [Client],
    in_flight: usize,
    requests: &[Vec<u8>],
    time: Duration,
) -> Result<f64> {
    let mut requests = requests.iter().cycle();
    let mut send = |client: &mut Client, count| {
        requests.by_ref().take(count).try_for_each(|request| client.stream.write_all(request))
    };
    let (start, mut answered) = (Instant::now(), 0);
    clients.iter_mut().try_for_each(|client| send(client, in_flight))?;
    while start.elapsed() < time {
        for client in &mut *clients {
            let replies = client.receive(|_| {})?;
            send(client, replies)?;
            answered += replies;
        }
    }
    Ok(answered as f64 / start.elapsed().as_secs_f64())
}
