//! Subscribes to a broker, and dials it again whenever the link is lost.
//!
//! The session is persistent, so the broker keeps what is published meanwhile, and whatever was not acknowledged.

use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use axum::http::Uri;
use rustls::ClientConfig;

use super::Door;
use super::login::{Arrival, Terms};
use super::outbox::{Hello, Outbox};
use super::packet::{Packet, Version};
use super::peer::Role;
use super::wire::Wire;
use crate::intake::{Intake, Session, Sessions, Status, TopicPattern};
use crate::server::{ServerError, tls};

const KEEP_ALIVE_SECONDS: u16 = 30;
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
/// A server that is starting waits this long for its first attempt, so that it misses nothing once it is ready.
const TIME_TO_START: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long a broker keeps the session of a temporary store, which may never be back.
const TEMPORARY_SESSION_SECONDS: u32 = 600;

/// A broker to subscribe to.
#[derive(Clone)]
pub struct Broker {
    /// Where it is.
    pub url: BrokerUrl,
    /// The name to log in with.
    pub user: Option<String>,
    /// That user's password.
    pub password: Option<String>,
    /// The name of the session. Without it, the store makes one up and keeps it.
    pub client_id: Option<String>,
    /// The PEM certificates to verify it with, which TLS needs.
    pub trusted: Option<PathBuf>,
}

/// `mqtt://HOST[:1883]`, or `mqtts://HOST[:8883]` for TLS.
#[derive(Clone, Debug)]
pub struct BrokerUrl {
    host: String,
    port: u16,
    /// Whether it asks for TLS.
    pub is_secure: bool,
}

/// The rule that a text breaks as a [`BrokerUrl`].
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadBrokerUrl(&'static str);

impl FromStr for BrokerUrl {
    type Err = BadBrokerUrl;

    fn from_str(text: &str) -> Result<Self, BadBrokerUrl> {
        const FORM: BadBrokerUrl =
            BadBrokerUrl("write the broker as mqtt://HOST[:PORT] or mqtts://HOST[:PORT]");
        if text.contains('@') {
            return Err(BadBrokerUrl("the broker's login does not go in its URL"));
        }
        let uri: Uri = text.parse().map_err(|_| FORM)?;
        let is_secure = match uri.scheme_str() {
            None | Some("mqtt" | "tcp") => false,
            Some("mqtts" | "ssl" | "tls") => true,
            _ => return Err(FORM),
        };
        let authority = uri.authority().filter(|_| matches!(uri.path(), "" | "/") && uri.query().is_none());
        let authority = authority.filter(|it| !it.host().is_empty()).ok_or(FORM)?;
        let port = match authority.port_u16() {
            None if authority.as_str() == authority.host() => [1883, 8883][usize::from(is_secure)],
            port => port.ok_or(FORM)?,
        };
        Ok(Self { host: authority.host().trim_matches(['[', ']']).into(), port, is_secure })
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.is_secure { "mqtts" } else { "mqtt" };
        write!(formatter, "{scheme}://{}", crate::server::topology::host_and_port(&self.host, self.port))
    }
}

/// What the dialer is told.
pub enum Event {
    /// The broker's code for each filter.
    Subscribed(Vec<u8>),
    Ended(String),
    Stop,
}

/// Dropping it stops the dialer, which is not waited for: it may be in the middle of a call.
pub struct Subscriber(Sender<Event>);

struct Dialer {
    broker: Broker,
    client_id: String,
    scope: String,
    session_expiry: u32,
    filters: Vec<String>,
    tls: Option<Arc<ClientConfig>>,
    door: Door,
    status: Arc<Status>,
    events: (Sender<Event>, Receiver<Event>),
    /// Dropped when the first attempt has come to something.
    starting: Option<Sender<()>>,
}

impl Subscriber {
    pub fn start(broker: Broker, intake: &Intake, door: Door) -> Result<Self, ServerError> {
        let trusted = match (&broker.trusted, broker.url.is_secure) {
            (None, true) => {
                return Err(io::Error::other("a broker under TLS needs a certificate to trust").into());
            }
            (trusted, is_secure) => trusted.as_deref().filter(|_| is_secure),
        };
        let (starting, started) = mpsc::channel();
        let dialer = Dialer {
            client_id: broker.client_id.clone().map_or_else(|| Sessions::client_id(&intake.store), Ok)?,
            scope: intake.options.scope.clone(),
            session_expiry: if intake.store.is_temporary() {
                TEMPORARY_SESSION_SECONDS
            } else {
                Session::FOREVER
            },
            filters: TopicPattern::filters(&intake.options.topics),
            tls: trusted.map(tls::client_config).transpose()?.map(Arc::new),
            broker,
            door,
            status: intake.status.clone(),
            events: mpsc::channel(),
            starting: Some(starting),
        };
        let subscriber = Self(dialer.events.0.clone());
        thread::Builder::new().name("settee-broker".into()).spawn(|| dialer.run())?;
        let _ = started.recv_timeout(TIME_TO_START);
        Ok(subscriber)
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        let _ = self.0.send(Event::Stop);
    }
}

impl Dialer {
    fn run(mut self) {
        let (mut pause, mut last_said) = (FIRST_PAUSE, String::new());
        loop {
            let start = Instant::now();
            let cause = match self.dial().and_then(|arrival| self.door.send(Some(arrival))) {
                Err(error) => error.to_string(),
                Ok(()) => match self.watch(pause == FIRST_PAUSE || self.status.refusal().is_none()) {
                    Some(cause) => cause,
                    None => return,
                },
            };
            if start.elapsed() > 2 * LONGEST_PAUSE {
                (pause, last_said) = (FIRST_PAUSE, String::new());
            }
            self.status.is_subscribed.store(false, Ordering::Relaxed);
            *self.status.broker_error.lock() = Some(cause.clone());
            if cause != last_said {
                self.status
                    .say(format_args!("error: no link to {}, and trying again: {cause}", self.broker.url));
            }
            (self.starting, last_said) = (None, cause);
            if self.events.1.recv_timeout(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).err()
                != Some(RecvTimeoutError::Timeout)
            {
                return;
            }
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    /// Waits for the link's end, and returns its cause; `None` if the server is stopping.
    fn watch(&mut self, is_news: bool) -> Option<String> {
        loop {
            let codes = match self.events.1.recv().ok()? {
                Event::Subscribed(codes) => codes,
                Event::Ended(cause) => return Some(cause),
                Event::Stop => return None,
            };
            let with = |wanted: fn(u8) -> bool| {
                let filters = self.filters.iter().zip(&codes).filter(|(_, code)| wanted(**code));
                Some(Vec::from_iter(filters.map(|(filter, _)| filter.as_str())).join(", "))
                    .filter(|it| !it.is_empty())
            };
            let (url, granted) = (&self.broker.url, with(|code| code < 0x80));
            let refused =
                with(|code| code >= 0x80).map(|filters| format!("{url} refuses a subscription to {filters}"));
            let notes = [
                granted.as_ref().map(|filters| format!("Subscribed to {filters} at {url}")),
                with(|code| code == 0)
                    .map(|it| format!("warning: {url} sends {it} only at QoS 0, which can lose readings")),
                refused.as_ref().map(|refused| format!("error: {refused}")),
            ];
            notes.iter().flatten().filter(|_| is_news).for_each(|note| self.status.say(note));
            self.status.is_subscribed.store(granted.is_some(), Ordering::Relaxed);
            (*self.status.broker_error.lock(), self.starting) = (refused, None);
        }
    }

    /// An older broker says that it lacks MQTT 5, or just hangs up.
    fn dial(&self) -> io::Result<Arrival> {
        self.dial_in(Version::V5).or_else(|error| match error.kind() {
            ErrorKind::Unsupported | ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                self.dial_in(Version::V3_1_1)
            }
            _ => Err(error),
        })
    }

    fn dial_in(&self, version: Version) -> io::Result<Arrival> {
        let Broker { url, user, password, .. } = &self.broker;
        let mut socket = Err(ErrorKind::NotFound.into());
        for address in (url.host.as_str(), url.port).to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, TIME_TO_CONNECT));
        }
        let tls = self.tls.clone().map(|config| {
            let name = url.host.clone().try_into().map_err(io::Error::other)?;
            rustls::ClientConnection::new(config, name).map(Into::into).map_err(io::Error::other)
        });
        let socket = socket?;
        let (mut wire, mut outbox) = (Wire::new(&socket, tls.transpose()?)?, Outbox::new(version));
        outbox.connect(&Hello {
            client_id: &self.client_id,
            user: user.as_deref(),
            password: password.as_deref(),
            keep_alive: KEEP_ALIVE_SECONDS,
            session_expiry: self.session_expiry,
        });
        wire.write(&std::mem::take(&mut outbox.bytes))?;
        let (header, bytes) = wire.first_packet()?;
        let answer = header.and_then(|header| {
            Ok((Packet::read(header, &bytes[header.len..header.packet_len], version)?, header.packet_len))
        });
        let Ok((Packet::ConnAck { is_present, code, properties }, len)) = answer else {
            return Err(io::Error::other("the answer is not that of an MQTT broker"));
        };
        if code != 0 {
            let kind = if matches!(code, 1 | 0x84) { ErrorKind::Unsupported } else { ErrorKind::Other };
            return Err(io::Error::new(kind, in_words(code, properties.reason)));
        }
        socket.set_nonblocking(true)?;
        outbox.subscribe(&self.filters);
        let keep_alive =
            properties.server_keep_alive.filter(|&seconds| seconds > 0).unwrap_or(KEEP_ALIVE_SECONDS);
        let terms = Terms {
            role: Role::Broker(self.events.0.clone()),
            outbox,
            session_key: Some(Session::key_of(&["broker", &self.scope, &self.client_id])),
            assigned_id: None,
            is_clean: !is_present,
            session_expiry: Session::FOREVER,
            keep_alive: Some(Duration::from_secs(keep_alive.max(2).into())),
            will: None,
        };
        Ok(Arrival { wire, connection: None, unread: bytes[len..].into(), terms })
    }
}

/// A broker's reason for turning this server away, in either version's code.
pub fn in_words(code: u8, own_words: Option<&str>) -> String {
    let meaning = match code {
        1 | 0x84 => "it does not speak MQTT 3.1.1 or 5",
        2 | 0x85 => "it refuses the client id",
        3 | 0x88 | 0x89 => "it is unavailable",
        4 | 5 | 0x86 | 0x87 => "it refuses the login",
        0x8b => "it is stopping",
        0x8e => "another client has the same id",
        _ => "it ended the connection",
    };
    let own_words = own_words.map(|words| format!(": {words:.200}")).unwrap_or_default();
    format!("{meaning} (code {code:#04x}{own_words})")
}
