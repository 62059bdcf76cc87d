//! A relay on loopback that stands for the uplink, and can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Condition {
    #[default]
    Up,
    /// Connections are closed.
    Down,
    /// Requests arrive and replies do not, so that writes land without being acknowledged.
    Deaf,
}

#[derive(Default)]
struct State {
    target: Option<u16>,
    condition: Condition,
    streams: Vec<TcpStream>,
}

/// Its port stays the same, whatever it leads to.
pub struct Link {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Link {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = link.state.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|near| _ = relay(near, &state)));
        link
    }

    /// To be given `None` before that port is freed.
    pub fn lead_to(&self, port: Option<u16>) {
        self.state.lock().target = port;
    }

    pub fn set(&self, condition: Condition) {
        let mut state = self.state.lock();
        // A stream that has lost bytes cannot go on.
        if condition == Condition::Down || state.condition == Condition::Deaf {
            state.streams.drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        }
        state.condition = condition;
    }
}

fn relay(near: TcpStream, shared: &Arc<Mutex<State>>) -> Option<()> {
    let mut state = shared.lock();
    let port = state.target.filter(|_| state.condition != Condition::Down)?;
    let far = TcpStream::connect(("127.0.0.1", port)).ok()?;
    for (from, to, is_reply) in [(&near, &far, false), (&far, &near, true)] {
        let (mut from, mut to, shared) = (from.try_clone().ok()?, to.try_clone().ok()?, shared.clone());
        to.set_nodelay(true).ok()?;
        thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(len @ 1..) = from.read(&mut buffer) {
                let is_lost = is_reply && shared.lock().condition == Condition::Deaf;
                if !is_lost && to.write_all(&buffer[..len]).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
    state.streams.extend([near, far]);
    Some(())
}
