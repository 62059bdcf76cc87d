//! The listening sockets, and the thread that accepts on all of them.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};

use super::{Config, Connection, Endpoint, Ports, ServerError, Shared};

const STOP: Token = Token(usize::MAX);
/// How often late logins are looked for, and a failed accept is tried again.
const TICK: Duration = Duration::from_millis(250);
#[cfg(unix)]
const BACKLOG: i32 = 1024;
/// A flood on one port gives way to the others after this many connections.
const ACCEPTS_A_TURN: usize = 32;

/// Speaks to one client until it has gone.
pub type Converse = fn(&Arc<Shared>, &Arc<Connection>) -> io::Result<()>;

pub struct Listeners(Vec<(Endpoint, TcpListener)>);

/// The thread that accepts.
pub struct Acceptor {
    waker: Waker,
    thread: Option<JoinHandle<()>>,
}

impl Listeners {
    pub fn bind(config: &Config) -> Result<Self, ServerError> {
        let bind = |(endpoint, port)| {
            let address = SocketAddr::new(config.listen, port);
            let listener = TcpListener::bind(address);
            // With the usual 128, some of a burst of clients would wait a second to try again.
            #[cfg(unix)]
            let listener =
                listener.and_then(|own| socket2::SockRef::from(&own).listen(BACKLOG).map(|()| own));
            Ok((endpoint, listener.map_err(|cause| ServerError::Listen { endpoint, address, cause })?))
        };
        config.wanted_ports().map(bind).collect::<Result<_, _>>().map(Self)
    }

    pub fn ports(&self) -> io::Result<Ports> {
        self.0.iter().map(|(endpoint, listener)| Ok((*endpoint, listener.local_addr()?.port()))).collect()
    }

    pub fn accept(mut self, shared: Arc<Shared>, converse: Converse) -> io::Result<Acceptor> {
        let mut poll = Poll::new()?;
        for (index, (_, listener)) in self.0.iter_mut().enumerate() {
            poll.registry().register(listener, Token(index), Interest::READABLE)?;
        }
        let waker = Waker::new(poll.registry(), STOP)?;
        let thread = thread::Builder::new().name("settee-accept".into()).spawn(move || {
            let (mut events, mut timeout) = (Events::with_capacity(self.0.len() + 1), None);
            loop {
                // Only a signal fails it, and every listener is tried in any case.
                let _ = poll.poll(&mut events, timeout);
                if events.iter().any(|event| event.token() == STOP) {
                    return;
                }
                let again = self.0.iter().filter_map(|listener| take_turn(listener, &shared, converse)).min();
                let has_strangers = shared.connections.end_late_strangers();
                timeout = again.or(has_strangers.then_some(TICK));
            }
        })?;
        Ok(Acceptor { waker, thread: Some(thread) })
    }
}

/// Accepts those that wait. If some may be left, says when to come back.
fn take_turn(
    (endpoint, listener): &(Endpoint, TcpListener),
    shared: &Arc<Shared>,
    converse: Converse,
) -> Option<Duration> {
    for _ in 0..ACCEPTS_A_TURN {
        match listener.accept() {
            Ok((stream, _)) => {
                let Some(connection) = shared.connections.admit(stream.into(), *endpoint) else { continue };
                let (shared, connection) = (shared.clone(), Arc::new(connection));
                let thread = thread::Builder::new().name(format!("settee-{}", endpoint.name()));
                // Without a thread the connection is dropped, and a client that has gone cannot be told why.
                let _ = thread.spawn(move || {
                    let _ = converse(&shared, &connection);
                    // Whoever waits for the connections to end may next want the store to close.
                    drop(shared);
                    drop(connection);
                });
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::Interrupted) => {}
            // Most likely the process has no file to spare.
            Err(_) => return Some(if shared.connections.make_room() { TICK / 250 } else { TICK }),
        }
    }
    Some(Duration::ZERO)
}

impl Acceptor {
    /// Returns when the ports are free.
    pub fn stop(&mut self) {
        if let Some(thread) = self.thread.take().filter(|_| self.waker.wake().is_ok()) {
            let _ = thread.join();
        }
    }
}
