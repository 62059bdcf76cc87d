//! A server on a clock of its own, and a client that spells out the protocol.

use std::io::{BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use settee::server::{Config, Server, Service};
use settee::{ManualClock, Options, Store};

pub const START: u32 = 1_800_000_000;
pub const MIB: usize = 1 << 20;

pub struct Fixture {
    pub server: Server,
    clock: Arc<ManualClock>,
}

impl Fixture {
    pub fn new() -> Self {
        Self::prepared(|_| {})
    }

    pub fn prepared(prepare: impl FnOnce(&Store)) -> Self {
        let clock = Arc::new(ManualClock::at(Duration::from_secs(START.into())));
        let store = Store::temp_with(Options { clock: clock.clone(), ..Options::default() }).unwrap();
        prepare(&store);
        Self { server: Server::start(store, Config::on_free_ports()).unwrap(), clock }
    }

    pub fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    pub fn stranger(&self) -> Client {
        Client::connect(kv_address(&self.server))
    }

    pub fn client(&self) -> Client {
        self.stranger().open("Administrator", "password")
    }
}

pub fn kv_address(server: &Server) -> SocketAddr {
    server.address(Service::Kv.plain()).unwrap()
}

#[derive(Clone, Default)]
pub struct Request {
    pub opcode: u8,
    pub framing: Vec<u8>,
    pub extras: Vec<u8>,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub cas: u64,
    pub opaque: u32,
}

pub fn command(opcode: u8, key: &str, value: impl AsRef<[u8]>) -> Request {
    Request { opcode, key: key.into(), value: value.as_ref().into(), ..Request::default() }
}

/// A request about a key of the default collection.
pub fn item(opcode: u8, key: &str) -> Request {
    command(opcode, &format!("\0{key}"), "")
}

pub fn get(key: &str) -> Request {
    item(0x00, key)
}

pub fn store(opcode: u8, key: &str, value: impl AsRef<[u8]>) -> Request {
    item(opcode, key).words(&[0, 0]).value(value)
}

pub fn set(key: &str, value: impl AsRef<[u8]>) -> Request {
    store(0x01, key, value)
}

/// A spec's opcode, flags, path and value.
pub type Spec<'a> = (u8, u8, &'a str, &'a str);

pub fn mutate(key: &str, specs: &[Spec<'_>]) -> Request {
    let encode = |&(opcode, flags, path, value): &Spec<'_>| {
        let (path_len, value_len) = ((path.len() as u16).to_be_bytes(), (value.len() as u32).to_be_bytes());
        [&[opcode, flags][..], &path_len, &value_len, path.as_bytes(), value.as_bytes()].concat()
    };
    item(0xd1, key).value(Vec::from_iter(specs.iter().flat_map(encode)))
}

pub fn lookup(key: &str, specs: &[(u8, u8, &str)]) -> Request {
    let encode = |&(opcode, flags, path): &(u8, u8, &str)| {
        [&[opcode, flags][..], &(path.len() as u16).to_be_bytes(), path.as_bytes()].concat()
    };
    item(0xd0, key).value(Vec::from_iter(specs.iter().flat_map(encode)))
}

impl Request {
    pub fn value(self, value: impl AsRef<[u8]>) -> Self {
        Self { value: value.as_ref().into(), ..self }
    }

    pub fn extras(self, extras: &[u8]) -> Self {
        Self { extras: extras.into(), ..self }
    }

    pub fn words(self, words: &[u32]) -> Self {
        Self { extras: words.iter().flat_map(|word| word.to_be_bytes()).collect(), ..self }
    }

    pub fn cas(self, cas: u64) -> Self {
        Self { cas, ..self }
    }

    pub fn framing(self, framing: &[u8]) -> Self {
        Self { framing: framing.into(), ..self }
    }

    pub fn collection(mut self, leb128: &[u8]) -> Self {
        self.key.splice(..1, leb128.iter().copied());
        self
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = [&self.framing[..], &self.extras, &self.key, &self.value].concat();
        let [high, low] = (self.key.len() as u16).to_be_bytes();
        let (magic, high) =
            if self.framing.is_empty() { (0x80, high) } else { (0x08, self.framing.len() as u8) };
        let start = [magic, self.opcode, high, low, self.extras.len() as u8, 0, 0, 0];
        [
            &start[..],
            &(body.len() as u32).to_be_bytes(),
            &self.opaque.to_be_bytes(),
            &self.cas.to_be_bytes(),
            &body,
        ]
        .concat()
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub datatype: u8,
    pub opaque: u32,
    pub cas: u64,
    pub extras: Vec<u8>,
    pub value: Vec<u8>,
}

pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Reply {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.value).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.value).unwrap()
    }

    /// The status and value of each path of a lookup.
    pub fn paths(&self) -> Vec<(u64, &str)> {
        let mut rest = &self.value[..];
        std::iter::from_fn(|| {
            let head = rest.split_off(..6)?;
            Some((
                number(&head[..2]),
                str::from_utf8(rest.split_off(..number(&head[2..]) as usize)?).unwrap(),
            ))
        })
        .collect()
    }
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        Self(BufReader::new(stream))
    }

    /// Asks for mutation tokens, JSON and collections, logs in, and selects `default`.
    pub fn open(mut self, user: &str, password: &str) -> Self {
        self.ok(command(0x1f, "test", [0, 0x04, 0, 0x0b, 0, 0x12]));
        self.ok(command(0x21, "PLAIN", format!("\0{user}\0{password}")));
        self.ok(command(0x89, "default", ""));
        self
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    pub fn receive(&mut self) -> Reply {
        let mut header = [0; 24];
        self.0.read_exact(&mut header).unwrap();
        assert_eq!(header[0], 0x81);
        let (mut extras, mut value) =
            (vec![0; header[4].into()], vec![0; number(&header[8..12]) as usize - usize::from(header[4])]);
        self.0.read_exact(&mut extras).and_then(|()| self.0.read_exact(&mut value)).unwrap();
        let (status, opaque) = (number(&header[6..8]) as u16, number(&header[12..16]) as u32);
        Reply { status, datatype: header[5], opaque, cas: number(&header[16..]), extras, value }
    }

    /// Sends the requests in one write, and checks that their replies come in order.
    pub fn pipeline(&mut self, requests: impl IntoIterator<Item = Request>) -> Vec<Reply> {
        let frames = Vec::from_iter(
            (0..).zip(requests).map(|(opaque, request)| Request { opaque, ..request }.encode()),
        );
        self.send(&frames.concat());
        let replies = Vec::from_iter(frames.iter().map(|_| self.receive()));
        assert!(replies.iter().map(|reply| reply.opaque).eq(0..frames.len() as u32));
        replies
    }

    pub fn call(&mut self, request: Request) -> Reply {
        self.send(&request.encode());
        self.receive()
    }

    #[track_caller]
    pub fn expect(&mut self, status: u16, request: Request) -> Reply {
        let reply = self.call(request);
        assert!(
            reply.status == status,
            "{:#x}, not {status:#x}: {:.200}",
            reply.status,
            reply.value.escape_ascii().to_string()
        );
        reply
    }

    #[track_caller]
    pub fn ok(&mut self, request: Request) -> Reply {
        self.expect(0, request)
    }

    /// The expiry that `GET_META` shows, as seconds after the start, or `None` for never.
    #[track_caller]
    pub fn expiry(&mut self, key: &str) -> Option<u64> {
        number(&self.ok(item(0xa0, key)).extras[8..12]).checked_sub(START.into())
    }

    /// Whether the server has ended the connection. It waits for that.
    pub fn is_ended(&mut self) -> bool {
        self.0
            .read(&mut [0])
            .map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |count| count == 0)
    }
}
