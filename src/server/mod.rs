//! Serves a store over Couchbase's protocols. This holds wire formats only: each item rule is storage's.
//!
//! ```
//! use settee::server::{Config, Server};
//!
//! let server = Server::start(settee::Store::temp()?, Config::on_free_ports())?;
//! assert!(server.connection_string().starts_with("couchbase://127.0.0.1:"));
//! server.stop();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! One thread accepts on every port, and each connection then has a thread of its own. MQTT's share one.

pub mod access;
mod bucket;
mod config;
mod connections;
mod console;
mod controls;
mod http;
mod kv;
mod listeners;
mod mqtt;
pub mod profile;
mod query;
mod tls;
pub mod topology;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use access::{Access, AccessError};
pub use config::{Address, Config, Endpoint, Ports, Service};
use connections::{Connection, Connections};
use controls::Controls;
#[cfg(unix)]
pub use http::remote::{CommandHandler, Remote, ServerUrl};
use listeners::{Acceptor, Listeners};
pub use mqtt::{BadBrokerUrl, Broker, BrokerUrl};
use parking_lot::Mutex;
use profile::Profile;
use tls::Tls;
pub use tls::{Certificate, TlsError};
use topology::Topology;

use crate::intake::Intake;
use crate::{DEFAULT_NAME, Store};

/// The bucket that a served store always starts with.
pub const DEFAULT_BUCKET: &str = "default";

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// A port cannot be had.
    #[error("cannot listen on {address} for {}: {cause}", endpoint.name())]
    Listen {
        /// What the port was for.
        endpoint: Endpoint,
        /// The address and port.
        address: SocketAddr,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The login is unsafe or breaks a rule, or the stored users cannot be read.
    #[error(transparent)]
    Access(#[from] AccessError),
    /// An option for reading messages means nothing.
    #[error(transparent)]
    Option(#[from] crate::formats::OptionError),
    /// The certificate or its key is of no use.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// The operating system has no thread or file to spare.
    #[error("cannot start the server: {0}")]
    Io(#[from] io::Error),
    /// The store refused a read or a write.
    #[error(transparent)]
    Store(#[from] crate::Error),
}

/// What all of a server's connections share.
pub(crate) struct Shared {
    store: Store,
    pub config: Config,
    pub access: Access,
    pub topology: Topology,
    pub connections: Connections,
    pub tls: Option<Tls>,
    /// Held by a management request from its checks to its last change.
    pub managing: Mutex<()>,
    pub responses: http::Responses,
    pub bounds: http::RecentBounds,
    scans: kv::Scans,
    surveyor: crate::series::overview::Surveyor,
    pub controls: Controls,
    pub profile: Arc<Profile>,
    statements: query::Active,
    pub intake: Arc<Intake>,
    mqtt: Option<mqtt::Door>,
}

impl Shared {
    /// The store that is being served. Ask for it for each request, or batch of requests, and do not keep it.
    pub fn store(&self) -> Store {
        self.store.clone()
    }
}

/// A running server. Dropping it stops it.
pub struct Server {
    shared: Arc<Shared>,
    acceptor: Acceptor,
    mqtt: Option<mqtt::Mqtt>,
}

/// A server that has its ports, and awaits its store. Clients that connect meanwhile are kept waiting.
pub struct Bound {
    config: Config,
    listeners: Listeners,
}

impl Bound {
    /// Lets full administrators run commands from other machines, by way of [`Remote::connect`].
    #[cfg(unix)]
    pub fn set_commands(&mut self, handler: CommandHandler) {
        self.config.commands = Some(handler);
    }

    /// Starts to serve. The bucket `default` is created if it is missing.
    pub fn serve(self, store: Store) -> Result<Server, ServerError> {
        let Self { config, listeners } = self;
        let access = Access::open(&store, &config.administrator, !config.listen.is_loopback())?;
        if !store.catalog().buckets().contains_key(DEFAULT_BUCKET) {
            store.ensure_collection(&format!("{DEFAULT_BUCKET}.{DEFAULT_NAME}.{DEFAULT_NAME}"))?;
        }
        let topology = Topology::new(listeners.ports()?, config.advertise.clone());
        let tls = config.tls.as_ref().map(|source| Tls::new(source, store.dir(), &config)).transpose()?;
        let intake = Arc::new(Intake::new(store.clone(), config.intake.clone())?);
        let mqtt = mqtt::Mqtt::start(&config, &intake)?;
        let (connections, managing, responses, scans) = Default::default();
        let shared = Arc::new(Shared {
            controls: Controls::new(&store, &access)?,
            profile: Profile::start(&store),
            store,
            config,
            access,
            topology,
            connections,
            tls,
            managing,
            responses,
            bounds: Default::default(),
            scans,
            surveyor: Default::default(),
            statements: Default::default(),
            intake,
            mqtt: mqtt.as_ref().map(|mqtt| mqtt.door.clone()),
        });
        Ok(Server { acceptor: listeners.accept(shared.clone(), converse)?, shared, mqtt })
    }
}

/// Speaks a connection's protocol, on its own thread, until either side ends it.
fn converse(shared: &Arc<Shared>, connection: &Arc<Connection>) -> io::Result<()> {
    match connection.endpoint.service {
        Service::Kv => kv::converse(shared, connection),
        Service::Mqtt => mqtt::converse(shared, connection),
        _ => http::converse(shared, connection),
    }
}

impl Server {
    /// Listens and serves. When it returns, every port answers.
    pub fn start(store: Store, config: Config) -> Result<Self, ServerError> {
        Self::bind(config)?.serve(store)
    }

    /// The first half of [`Self::start`], which finds wrong settings and taken ports before a store is opened.
    pub fn bind(config: Config) -> Result<Bound, ServerError> {
        config.intake.check()?;
        Ok(Bound { listeners: Listeners::bind(&config)?, config })
    }

    /// The ports that it listens on.
    pub fn ports(&self) -> &Ports {
        self.shared.topology.ports()
    }

    /// Where a client on this machine finds an endpoint, if that is served.
    pub fn address(&self, endpoint: Endpoint) -> Option<SocketAddr> {
        let ip = match self.shared.config.listen {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        Some(SocketAddr::new(ip, *self.ports().get(&endpoint)?))
    }

    /// The file of certificates that a client can verify the TLS ports with.
    pub fn certificate(&self) -> Option<&Path> {
        self.shared.tls.as_ref().map(|tls| &*tls.certificate)
    }

    /// What to give an SDK. It asks for TLS if that is served.
    pub fn connection_string(&self) -> String {
        let kv = Endpoint { service: Service::Kv, tls: self.shared.tls.is_some() };
        let scheme = if kv.tls { "couchbases" } else { "couchbase" };
        format!("{scheme}://{}", self.advertised(kv))
    }

    /// Where a browser finds the console. It asks for TLS only with a certificate that a browser may know.
    pub fn console_url(&self) -> String {
        let tls = matches!(self.shared.config.tls, Some(Certificate::Given { .. }));
        let (scheme, mgmt) = (if tls { "https" } else { "http" }, Endpoint { service: Service::Mgmt, tls });
        format!("{scheme}://{}{}", self.advertised(mgmt), console::ROOT)
    }

    /// The host and port at which clients are told to find an endpoint that is served.
    fn advertised(&self, endpoint: Endpoint) -> String {
        let advertise = &self.shared.config.advertise;
        let local = self.address(endpoint).expect("the endpoint is served");
        let host = advertise.host.clone().unwrap_or_else(|| local.ip().to_string());
        topology::host_and_port(&host, advertise.ports.get(&endpoint).copied().unwrap_or(local.port()))
    }

    /// The store that is being served.
    pub fn store(&self) -> Store {
        self.shared.store()
    }

    /// Frees the ports, lets the requests in hand finish, and ends every connection. The store stays open.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        self.acceptor.stop();
        self.mqtt = None;
        self.shared.controls.faults.clear();
        self.shared.connections.end_all();
        self.shared.store.set_observer(None);
    }
}
