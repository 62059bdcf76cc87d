//! What a server listens on, and what it tells its clients.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use super::Certificate;
use super::access::Administrator;

/// One of a Couchbase node's services.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    /// Items, over the binary protocol.
    Kv,
    /// Management, over REST.
    Mgmt,
    /// SQL++.
    Query,
    /// SQL++ under the analytics service's paths.
    Analytics,
    /// Answers ping and refuses the rest. Without it the Rust SDK would wait for a search node forever.
    Search,
    /// Only answers ping, for set-up tools that wait for it.
    Index,
}

/// A service's port, plain or under TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    /// The service.
    pub service: Service,
    /// Whether connections start with a TLS handshake.
    pub tls: bool,
}

/// Port numbers by endpoint.
pub type Ports = BTreeMap<Endpoint, u16>;

impl Service {
    /// Every service.
    pub const ALL: [Self; 6] =
        [Self::Kv, Self::Mgmt, Self::Query, Self::Analytics, Self::Search, Self::Index];

    /// Its endpoint without TLS.
    pub const fn plain(self) -> Endpoint {
        Endpoint { service: self, tls: false }
    }

    /// Its endpoint under TLS.
    pub const fn secure(self) -> Endpoint {
        Endpoint { service: self, tls: true }
    }
}

impl Endpoint {
    /// Every endpoint.
    pub fn all() -> impl Iterator<Item = Self> {
        Service::ALL.into_iter().flat_map(|service| [service.plain(), service.secure()])
    }

    /// Its name in a cluster config, such as `kvSSL`.
    pub fn name(self) -> &'static str {
        self.convention().0
    }

    /// The port that Couchbase gives it.
    pub fn standard_port(self) -> u16 {
        self.convention().1
    }

    fn convention(self) -> (&'static str, u16) {
        let twins = match self.service {
            Service::Kv => [("kv", 11210), ("kvSSL", 11207)],
            Service::Mgmt => [("mgmt", 8091), ("mgmtSSL", 18091)],
            Service::Query => [("n1ql", 8093), ("n1qlSSL", 18093)],
            Service::Analytics => [("cbas", 8095), ("cbasSSL", 18095)],
            Service::Search => [("fts", 8094), ("ftsSSL", 18094)],
            Service::Index => [("indexHttp", 9102), ("indexHttps", 19102)],
        };
        twins[usize::from(self.tls)]
    }
}

impl FromStr for Endpoint {
    type Err = String;

    /// Reads a name as a cluster config has it. `query` and `analytics` may stand for `n1ql` and `cbas`.
    fn from_str(name: &str) -> Result<Self, String> {
        let usual = name.replace("query", "n1ql").replace("analytics", "cbas");
        Self::all().find(|endpoint| endpoint.name() == usual).ok_or_else(|| {
            format!(
                "{name:?} is not a service; write kv, mgmt, query, analytics or fts, with SSL added for TLS"
            )
        })
    }
}

/// Where clients find the server, when that is not where it listens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address without brackets. If there is none, each client keeps the one that it dialled.
    pub host: Option<String>,
    /// The ports that differ.
    pub ports: Ports,
}

/// The settings of [`Server::start`](super::Server::start).
#[derive(Clone)]
pub struct Config {
    /// The address to listen on; 127.0.0.1 by default.
    pub listen: IpAddr,
    /// The ports to listen on, of which 0 is any free one.
    pub ports: Ports,
    /// Whether the endpoints that `ports` leaves out get free ports, and not Couchbase's.
    pub free_ports: bool,
    /// What cluster configs say in place of the address and ports that are listened on.
    pub advertise: Address,
    /// With a certificate, each service also gets a TLS port.
    pub tls: Option<Certificate>,
    /// How the built-in administrator logs in.
    pub administrator: Administrator,
    /// What serves the commands of [`Remote`](super::Remote) clients. Without it they are refused.
    #[cfg(unix)]
    pub commands: Option<super::CommandHandler>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: Ipv4Addr::LOCALHOST.into(),
            ports: Ports::new(),
            free_ports: false,
            advertise: Address::default(),
            tls: None,
            #[cfg(unix)]
            commands: None,
            administrator: Administrator::default(),
        }
    }
}

impl Config {
    /// The defaults, on free ports, as a test wants.
    pub fn on_free_ports() -> Self {
        Self { free_ports: true, ..Self::default() }
    }

    /// The endpoints to listen on, each with the port to ask for.
    pub(super) fn wanted_ports(&self) -> impl Iterator<Item = (Endpoint, u16)> {
        let awaits_setup = matches!(self.administrator, Administrator::AwaitSetup);
        Endpoint::all()
            .filter(|endpoint| self.tls.is_some() || !endpoint.tls)
            .filter(move |endpoint| awaits_setup || endpoint.service != Service::Index)
            .map(|endpoint| {
                let otherwise = if self.free_ports { 0 } else { endpoint.standard_port() };
                (endpoint, self.ports.get(&endpoint).copied().unwrap_or(otherwise))
            })
    }
}
