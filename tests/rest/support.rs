//! A server on free ports, and a client that sends exactly what it is told to.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use settee::Store;
use settee::server::{Config, Server, Service};

pub const BUCKETS: &str = "/pools/default/buckets";

pub fn serve() -> Server {
    Server::start(Store::temp().unwrap(), Config::on_free_ports()).unwrap()
}

#[derive(Clone)]
pub struct Client<'a> {
    server: &'a Server,
    service: Service,
    host: String,
    headers: String,
}

pub fn stranger(server: &Server) -> Client<'_> {
    Client { server, service: Service::Mgmt, host: "127.0.0.1".into(), headers: String::new() }
}

pub fn user<'a>(server: &'a Server, login: &str) -> Client<'a> {
    stranger(server).with(&format!("Authorization: Basic {}", BASE64_STANDARD.encode(login)))
}

pub fn admin(server: &Server) -> Client<'_> {
    user(server, "Administrator:password")
}

impl Client<'_> {
    pub fn with(&self, header: &str) -> Self {
        Self { headers: format!("{}{header}\r\n", self.headers), ..self.clone() }
    }

    pub fn naming(&self, host: &str) -> Self {
        Self { host: host.into(), ..self.clone() }
    }

    pub fn on(&self, service: Service) -> Self {
        Self { service, ..self.clone() }
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.server.address(self.service.plain()).unwrap()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        stream
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    pub fn post(&self, path: &str, form: &str) -> Reply {
        self.send("POST", path, form)
    }

    pub fn put(&self, path: &str, form: &str) -> Reply {
        self.send("PUT", path, form)
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "")
    }

    pub fn send(&self, method: &str, path: &str, form: &str) -> Reply {
        self.with(&format!("Content-Length: {}", form.len())).send_unframed(method, path, form)
    }

    pub fn send_unframed(&self, method: &str, path: &str, body: &str) -> Reply {
        let (Self { host, headers, .. }, mut stream, mut reply) = (self, self.connect(), Vec::new());
        let request =
            format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\r\n{body}");
        // A server that refuses a request need not read all of it.
        let _ = stream.write_all(request.as_bytes());
        let _ = stream.read_to_end(&mut reply);
        let reply = String::from_utf8(reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").expect("a reply");
        Reply { status: head[9..12].parse().unwrap(), body: body.into() }
    }
}

pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16, words: &str) -> Self {
        assert!(self.status == status && self.body.contains(words), "got {} {}", self.status, self.body);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.is(200, "")
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok().body).unwrap()
    }
}
