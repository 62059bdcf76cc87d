//! The link to upstream's KV port. It counts what it carries, can be cut, and keeps its port when upstream restarts.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

#[derive(Clone)]
pub struct Wire {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Without one, each connection is closed at once.
    pub target: Option<u16>,
    pub bytes_up: usize,
    pub bytes_down: usize,
    pub calls: Vec<Instant>,
    /// After this many more bytes in either direction, every connection is cut.
    pub fuse: Option<usize>,
    /// After this many more bytes upstream, nothing more is carried.
    pub allowance: Option<usize>,
    open: Vec<TcpStream>,
}

impl State {
    pub fn cut(&mut self) {
        self.open.drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }
}

impl Wire {
    pub fn new() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let wire = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let own = wire.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| own.connect(client)));
        wire
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn lead_to(&self, port: Option<u16>) {
        let mut state = self.state();
        state.cut();
        (state.target, state.allowance) = (port, None);
    }

    fn connect(&self, client: TcpStream) {
        let mut state = self.state();
        state.calls.push(Instant::now());
        let Some(Ok(server)) = state.target.map(|port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)))
        else {
            return;
        };
        for (from, to, is_up) in [(&client, &server, true), (&server, &client, false)] {
            let (wire, from, to) = (self.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
            let _ = to.set_nodelay(true);
            thread::spawn(move || wire.carry(from, to, is_up));
        }
        state.open.extend([client, server]);
    }

    fn carry(&self, mut from: TcpStream, mut to: TcpStream, is_up: bool) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(mut count @ 1..) = from.read(&mut buffer) {
            let mut state = self.state();
            *(if is_up { &mut state.bytes_up } else { &mut state.bytes_down }) += count;
            if let Some(allowance) = state.allowance.as_mut().filter(|_| is_up) {
                count = count.min(*allowance);
                *allowance -= count;
            }
            let last = state.fuse.take_if(|fuse| *fuse <= count);
            state.fuse.iter_mut().for_each(|fuse| *fuse -= count);
            drop(state);
            if to.write_all(&buffer[..last.unwrap_or(count)]).is_err() {
                break;
            }
            if last.is_some() {
                self.state().cut();
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}
