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

    /// Sends SQL++, with more parameters in a JSON object.
    pub fn query_with(&self, statement: &str, mut parameters: Value) -> Reply {
        parameters["statement"] = statement.into();
        self.on(Service::Query).post_json("/query/service", &parameters)
    }

    pub fn query(&self, statement: &str) -> Reply {
        self.query_with(statement, Value::Null)
    }

    pub fn post_json(&self, path: &str, body: &Value) -> Reply {
        self.with("Content-Type: application/json").post(path, &body.to_string())
    }

    /// Sends a form to the query service, and leaves the reply unread.
    pub fn start_query(&self, form: &str) -> TcpStream {
        let (Self { host, headers, .. }, length) = (self, form.len());
        let head = format!("POST /query/service HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}");
        let mut stream = self.on(Service::Query).connect();
        write!(stream, "{head}Content-Length: {length}\r\n\r\n{form}").unwrap();
        stream
    }

    pub fn send(&self, method: &str, path: &str, form: &str) -> Reply {
        self.with(&format!("Content-Length: {}", form.len())).send_unframed(method, path, form)
    }

    pub fn send_unframed(&self, method: &str, path: &str, body: &str) -> Reply {
        let (Self { host, headers, .. }, mut stream) = (self, self.connect());
        let request =
            format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\r\n{body}");
        // A server that refuses a request need not read all of it.
        let _ = stream.write_all(request.as_bytes());
        Reply::read(stream)
    }
}

pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut reply = Vec::new();
        let _ = stream.read_to_end(&mut reply);
        let reply = String::from_utf8(reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").expect("a reply");
        // No body in these tests has a carriage return of its own.
        let is_chunked = head.contains("Transfer-Encoding: chunked");
        let body = if is_chunked { body.split("\r\n").skip(1).step_by(2).collect() } else { body.into() };
        Self { status: head[9..12].parse().unwrap(), body }
    }

    /// The results of a query that has succeeded.
    #[track_caller]
    pub fn rows(self) -> Value {
        self.is(200, r#""status":"success""#).json()["results"].take()
    }

    /// The whole reply to a query that has failed with this status and code.
    #[track_caller]
    pub fn fails(self, status: u16, code: u32) -> Value {
        let reply: Value = serde_json::from_str(&self.is(status, "").body).unwrap();
        assert_eq!(reply["errors"][0]["code"], code, "{}", reply["errors"]);
        reply
    }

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
