//! The owner's side: when it listens, whom it lets in, and how it leaves.

use std::fs::File;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use settee::{Durability, Store};

use super::session::{self, Origin};
use super::socket::{self, SocketFile};
use crate::cli::{Messages, Output, Result, signals};

/// A command that is quicker than this makes no socket, and others simply wait for it.
const DELAY: Duration = Duration::from_millis(250);
/// A guest that has run for less than this is expected to end soon.
const MOMENT: Duration = Duration::from_secs(1);

/// Serves other commands for as long as this process has a store open.
pub struct Host(Arc<House>);

pub(super) struct House {
    pub store: Store,
    durability: Durability,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    phase: Phase,
    socket: Option<SocketFile>,
    guests: Vec<Guest>,
    visits: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Starting,
    Serving,
    /// The owner's own command has ended.
    Finishing,
    Closed,
}

struct Guest {
    visit: u64,
    since: Instant,
    process: Option<u32>,
}

impl Host {
    pub fn start(store: &Store, durability: Durability) -> Self {
        socket::remove_stale(store.dir());
        let house =
            House { store: store.clone(), durability, state: Mutex::default(), changed: Condvar::new() };
        let house = Arc::new(house);
        let host = Self(house.clone());
        // Without a thread or a socket the command still works, and others wait for it.
        let _ = thread::Builder::new().name("settee-host".into()).spawn(move || {
            if let Some(listener) = house.listen_when_due() {
                house.accept_all(&listener);
            }
        });
        host
    }

    /// For a command that is sure to run long.
    pub fn serve_now(&self) {
        self.0.state.lock().phase = Phase::Serving;
        self.0.changed.notify_all();
    }

    /// What serves the guests that come by way of a server.
    #[cfg(feature = "server")]
    pub fn remote_handler(&self) -> settee::server::CommandHandler {
        let house = self.0.clone();
        Arc::new(move |stream| session::serve(&house, stream, Origin::Remote))
    }

    /// Waits for the guests to finish, and lets no more in.
    pub fn see_guests_off(&self, stdout: &mut Output, stderr: &Messages) -> Result<()> {
        let House { state, changed, .. } = &*self.0;
        let has_guests = |state: &mut State| !state.guests.is_empty();
        let mut state = state.lock();
        let mut ended = Ok(());
        if has_guests(&mut state) {
            ended = parking_lot::MutexGuard::unlocked(&mut state, || end_streams(stdout));
            state.phase = Phase::Finishing;
            changed.wait_while_for(&mut state, has_guests, MOMENT);
        }
        let processes: Vec<_> =
            state.guests.iter().filter_map(|guest| Some(guest.process?.to_string())).collect();
        if !processes.is_empty() {
            let processes = processes.join(", ");
            parking_lot::MutexGuard::unlocked(&mut state, || {
                stderr.say(format_args!(
                    "Done. Waiting for process {processes}, which uses the store by way of this one; Ctrl-C stops both"
                ));
            });
        }
        changed.wait_while(&mut state, has_guests);
        state.phase = Phase::Closed;
        changed.notify_all();
        ended
    }
}

/// The socket outlasts the store, to tell newcomers that a slow close is worth waiting for.
impl Drop for Host {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.phase = Phase::Closed;
        state.socket.take().inspect(SocketFile::remove);
    }
}

/// A guest may be at the other end of a pipe from this process, and would otherwise wait for it forever.
fn end_streams(stdout: &mut Output) -> Result<()> {
    let flushed = std::io::Write::flush(stdout);
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)
        .and(rustix::stdio::dup2_stdout(&nothing))
        .map_err(std::io::Error::from)?;
    Ok(flushed?)
}

impl House {
    fn listen_when_due(&self) -> Option<UnixListener> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| state.phase == Phase::Starting, DELAY);
        if state.phase == Phase::Closed {
            return None;
        }
        let (listener, file) = socket::listen(self.store.dir()).ok()?;
        state.socket = Some(file.clone());
        signals::before_dying(move || file.remove());
        Some(listener)
    }

    fn accept_all(self: &Arc<Self>, listener: &UnixListener) {
        for stream in listener.incoming() {
            let house = self.clone();
            let thread = thread::Builder::new().name("settee-guest".into());
            // With no file or thread to spare, a guest gets no welcome and tries again.
            if stream
                .and_then(|stream| thread.spawn(move || session::serve(&house, &stream, Origin::Local)))
                .is_err()
            {
                thread::sleep(DELAY);
            }
        }
    }

    /// Keeps the store open until the result is dropped. `None` if it is about to be free.
    pub fn admit(&self) -> Option<Visit<'_>> {
        let mut state = self.state.lock();
        let is_open = match state.phase {
            Phase::Starting | Phase::Serving => true,
            // A run of short commands must not keep the owner forever.
            Phase::Finishing => state.guests.iter().any(|guest| guest.since.elapsed() > MOMENT),
            Phase::Closed => false,
        };
        is_open.then(|| {
            state.visits += 1;
            let visit = state.visits;
            state.guests.push(Guest { visit, since: Instant::now(), process: None });
            Visit { house: self, visit }
        })
    }

    /// Makes a guest's writes as durable as it could have asked, whatever the owner's own `--sync` is.
    pub fn sync(&self) -> settee::Result<()> {
        if self.durability == Durability::Always { Ok(()) } else { self.store.sync() }
    }
}

pub(super) struct Visit<'a> {
    house: &'a House,
    visit: u64,
}

impl Visit<'_> {
    pub fn is_by(&self, process: u32) {
        let mut state = self.house.state.lock();
        state
            .guests
            .iter_mut()
            .filter(|guest| guest.visit == self.visit)
            .for_each(|guest| guest.process = Some(process));
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.house.state.lock().guests.retain(|guest| guest.visit != self.visit);
        self.house.changed.notify_all();
    }
}
