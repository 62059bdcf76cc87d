//! A socket, with or without TLS. It blocks for the login, and then does not.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::PATIENCE;
use super::packet::Header;
use super::reason::Reason;

/// The longest first packet, which comes before any login.
const MAX_FIRST_PACKET_BYTES: usize = 8 << 10;

pub struct Wire {
    pub socket: mio::net::TcpStream,
    tls: Option<Box<rustls::Connection>>,
}

impl Wire {
    pub fn new(socket: &TcpStream, tls: Option<rustls::Connection>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        crate::server::connections::limit_waits(socket, PATIENCE, 20 * PATIENCE)?;
        Ok(Self { socket: mio::net::TcpStream::from_std(socket.try_clone()?), tls: tls.map(Box::new) })
    }

    /// Whether a read that does not fill its buffer has taken all that there is.
    pub fn reads_all_at_once(&self) -> bool {
        self.tls.is_none() && cfg!(unix)
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return uninterrupted(|| self.socket.read(buffer)) };
        loop {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                done => return done,
            }
            flush(tls, &mut self.socket)?;
            uninterrupted(|| tls.read_tls(&mut self.socket))?;
            if let Err(problem) = tls.process_new_packets() {
                // The alert says why.
                let _ = flush(tls, &mut self.socket);
                return Err(io::Error::other(problem));
            }
        }
    }

    /// Returns how much it took, which is less than all only if the socket is full.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut taken = 0;
        loop {
            let more = match &mut self.tls {
                Some(tls) => match flush(tls, &mut self.socket)? && taken < bytes.len() {
                    true => tls.writer().write(&bytes[taken..])?,
                    false => 0,
                },
                None if taken == bytes.len() => 0,
                None => unless_full(uninterrupted(|| self.socket.write(&bytes[taken..])))?,
            };
            if more == 0 {
                return Ok(taken);
            }
            taken += more;
        }
    }

    /// Says that no more will be sent.
    pub fn close(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            let _ = flush(tls, &mut self.socket);
        }
    }

    /// Waits for the peer's first packet. Returns its header, and all that has been read.
    pub fn first_packet(&mut self) -> io::Result<(Result<Header, Reason>, Vec<u8>)> {
        let (mut bytes, mut buffer, start) = (Vec::new(), [0; 1024], Instant::now());
        loop {
            match Header::read(&bytes) {
                Ok(Some(header)) if header.packet_len <= bytes.len() => return Ok((Ok(header), bytes)),
                // The version is near the start, and the refusal must be in that.
                Ok(Some(header)) if header.packet_len > MAX_FIRST_PACKET_BYTES && bytes.len() >= 16 => {
                    return Ok((Err(Reason::TOO_LARGE), bytes));
                }
                Err(reason) => return Ok((Err(reason), bytes)),
                _ if start.elapsed() > PATIENCE + Duration::from_secs(1) => {
                    return Err(ErrorKind::TimedOut.into());
                }
                _ => {}
            }
            match self.read(&mut buffer)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                len => bytes.extend_from_slice(&buffer[..len]),
            }
        }
    }
}

/// Returns whether everything has been written.
fn flush(tls: &mut rustls::Connection, socket: &mut mio::net::TcpStream) -> io::Result<bool> {
    while tls.wants_write() {
        if unless_full(uninterrupted(|| tls.write_tls(socket)))? == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}

fn unless_full(written: io::Result<usize>) -> io::Result<usize> {
    written.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}

fn uninterrupted(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            done => return done,
        }
    }
}
