//! A server with an MQTT port, and what it has stored.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use settee::server::{Config, Server, Service};
use settee::{Series, Store};

pub const PATIENCE: Duration = Duration::from_secs(120);
pub const SCOPE: &str = "default._default";

pub struct Gateway {
    pub server: Server,
    pub store: Store,
    pub mqtt: SocketAddr,
}

pub fn gateway() -> Gateway {
    gateway_with(|_| {})
}

pub fn gateway_with(change: impl FnOnce(&mut Config)) -> Gateway {
    Gateway::of(Store::temp().unwrap(), change)
}

/// A reading of its device at this second of one hour.
pub fn reading(device: &str, second: u32) -> String {
    format!(
        r#"{{"serial":"{device}","ts":"2026-12-01T08:{:02}:{:02}Z","v":{second}}}"#,
        second / 60,
        second % 60
    )
}

#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "it never came to be");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Each reading, after its device and a space.
pub fn stored_in(store: &Store, scope: &str) -> Vec<String> {
    let Ok(series) = Series::existing(store, scope) else { return Vec::new() };
    let mut all = Vec::new();
    for device in series.devices().unwrap() {
        for reading in series.read(&device, ..).unwrap() {
            all.push(format!("{device} {}", str::from_utf8(reading.unwrap().json()).unwrap()));
        }
    }
    all
}

impl Gateway {
    pub fn of(store: Store, change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::on_free_ports();
        config.ports.insert(Service::Mqtt.plain(), 0);
        change(&mut config);
        let server = Server::start(store.clone(), config).unwrap();
        Self { mqtt: server.address(Service::Mqtt.plain()).unwrap(), server, store }
    }

    pub fn stored(&self) -> Vec<String> {
        stored_in(&self.store, SCOPE)
    }

    /// As [`Self::stored`], with `NOW` for each time within ten minutes of this moment.
    pub fn stored_lately(&self) -> Vec<String> {
        let mask = |line: String| {
            let ts = line.split(r#""ts":"#).nth(1).unwrap().split('"').nth(1).unwrap();
            let age = jiff::Timestamp::now().duration_since(ts.parse().unwrap());
            if age.as_mins().abs() < 10 { line.replace(ts, "NOW") } else { line }
        };
        self.stored().into_iter().map(mask).collect()
    }

    pub fn rejected(&self) -> Vec<Value> {
        let rows =
            self.store.query("SELECT RAW r FROM default._default.rejected r ORDER BY META(r).id").unwrap();
        rows.iter().map(|row| serde_json::from_slice(row.to_json().as_ref()).unwrap()).collect()
    }

    pub fn counts(&self) -> Value {
        self.request("GET /settee/ingest", &basic("Administrator:password"), b"").json()
    }

    /// As the administrator.
    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.request(&format!("POST {path}"), &basic("Administrator:password"), body.as_ref())
    }

    pub fn add_user(&self, name: &str, roles: &str) {
        let (line, form) =
            (format!("PUT /settings/rbac/users/local/{name}"), format!("password=secret1&roles={roles}"));
        self.request(&line, &basic("Administrator:password"), form.as_bytes()).is(200, "");
    }

    /// Each of the headers ends in a line end.
    pub fn request(&self, line: &str, headers: &str, body: &[u8]) -> Reply {
        let mut stream = TcpStream::connect(self.server.address(Service::Mgmt.plain()).unwrap()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let length = if headers.contains("Length") {
            String::new()
        } else {
            format!("Content-Length: {}\r\n", body.len())
        };
        let head =
            format!("{line} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{length}{headers}\r\n");
        let mut reply = Vec::new();
        // A server that refuses a request need not read all of it.
        let _ = stream.write_all(&[head.as_bytes(), body].concat());
        let _ = stream.read_to_end(&mut reply);
        Reply(String::from_utf8(reply).unwrap())
    }
}

pub fn basic(login: &str) -> String {
    format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login))
}

pub struct Reply(pub String);

impl Reply {
    pub fn status(&self) -> u16 {
        self.0[9..12].parse().unwrap()
    }

    #[track_caller]
    pub fn is(self, status: u16, words: &str) -> Self {
        assert!(self.status() == status && self.0.contains(words), "{}", self.0);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(self.is(200, "").0.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}
