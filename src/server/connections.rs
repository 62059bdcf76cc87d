//! The open connections: how many there may be, and who gives way in a flood.
//!
//! A connection is a *stranger* until it has logged in. Strangers have a few seconds to do so, and the oldest
//! makes room for a newcomer, so a flood of them neither ends nor keeps out a real client.

use std::collections::BTreeMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Endpoint;

const MAX_CONNECTIONS: usize = 4096;
const MAX_STRANGERS: usize = 256;
const TIME_TO_LOG_IN: Duration = Duration::from_secs(10);
/// How long a stopping server lets replies in hand be written.
const TIME_TO_FINISH: Duration = Duration::from_secs(1);

pub struct Connections {
    register: Arc<Register>,
    most: usize,
}

impl Default for Connections {
    fn default() -> Self {
        // A connection may take two of the process's files, and the store must still be able to open its own.
        #[cfg(unix)]
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        #[cfg(not(unix))]
        let files: Option<u64> = None;
        let most = files.map_or(MAX_CONNECTIONS, |files| (files / 3).min(MAX_CONNECTIONS as u64) as usize);
        Self { register: Arc::default(), most }
    }
}

#[derive(Default)]
struct Register {
    open: Mutex<Open>,
    one_ended: Condvar,
}

/// By number, and so by age.
#[derive(Default)]
struct Open {
    streams: BTreeMap<u64, Arc<TcpStream>>,
    strangers: BTreeMap<u64, Instant>,
    last_number: u64,
}

/// A client's blocking socket. Dropping it closes it.
pub struct Connection {
    pub endpoint: Endpoint,
    stream: Arc<TcpStream>,
    number: u64,
    register: Arc<Register>,
}

impl Connections {
    /// `None` if there is no room.
    pub(super) fn admit(&self, stream: TcpStream, endpoint: Endpoint) -> Option<Connection> {
        stream.set_nonblocking(false).and_then(|()| stream.set_nodelay(true)).ok()?;
        let mut open = self.register.open.lock();
        let is_full = open.streams.len() >= self.most || open.strangers.len() >= MAX_STRANGERS;
        // A stranger that has been ended keeps its thread until that notices.
        let is_overrun = open.streams.len() >= self.most + self.most / 8;
        if is_overrun || is_full && !open.end_oldest_stranger() {
            return None;
        }
        open.last_number += 1;
        let (number, stream) = (open.last_number, Arc::new(stream));
        open.streams.insert(number, stream.clone());
        open.strangers.insert(number, Instant::now());
        Some(Connection { endpoint, stream, number, register: self.register.clone() })
    }

    /// The number that are open.
    pub fn count(&self) -> usize {
        self.register.open.lock().streams.len()
    }

    /// Returns whether there was a stranger to end.
    pub(super) fn make_room(&self) -> bool {
        self.register.open.lock().end_oldest_stranger()
    }

    /// Returns whether any strangers are left.
    pub(super) fn end_late_strangers(&self) -> bool {
        let mut open = self.register.open.lock();
        while open.strangers.values().next().is_some_and(|since| since.elapsed() > TIME_TO_LOG_IN) {
            open.end_oldest_stranger();
        }
        !open.strangers.is_empty()
    }

    /// Returns when every connection has been dropped.
    pub(super) fn end_all(&self) {
        let Register { open, one_ended } = &*self.register;
        let (mut open, has_some) = (open.lock(), |open: &mut Open| !open.streams.is_empty());
        open.streams.values().for_each(|stream| _ = stream.shutdown(Shutdown::Read));
        one_ended.wait_while_for(&mut open, has_some, TIME_TO_FINISH);
        open.streams.values().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        one_ended.wait_while(&mut open, has_some);
    }
}

impl Open {
    fn end_oldest_stranger(&mut self) -> bool {
        let stream = self.strangers.pop_first().and_then(|(number, _)| self.streams.get(&number));
        stream.map(|stream| stream.shutdown(Shutdown::Both)).is_some()
    }
}

impl Connection {
    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }

    /// The socket, for another thread to watch.
    pub fn shared_stream(&self) -> Arc<TcpStream> {
        self.stream.clone()
    }

    /// Notes that the client has logged in. Until then, it may be ended at any time.
    pub fn trust(&self) {
        self.register.open.lock().strangers.remove(&self.number);
    }
}

/// Bounds each read and write by `patience`, and probes a peer that has been `idle` for long.
#[cfg_attr(not(unix), allow(unused_variables))]
pub(super) fn limit_waits(socket: &TcpStream, patience: Duration, idle: Duration) -> std::io::Result<()> {
    socket.set_read_timeout(Some(patience))?;
    socket.set_write_timeout(Some(patience))?;
    // That timeout starts again whenever the kernel finds a little more room.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(socket).set_tcp_user_timeout(Some(patience))?;
    // An idle client whose machine has gone must not keep its place.
    #[cfg(unix)]
    socket2::SockRef::from(socket).set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(idle))?;
    Ok(())
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut open = self.register.open.lock();
        open.streams.remove(&self.number);
        open.strangers.remove(&self.number);
        self.register.one_ended.notify_all();
    }
}
