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
    /// Readings from devices. It is not one of Couchbase's, and is served only if it is given a port.
    Mqtt,
}

/// A service's port, plain or under TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    /// The service.
    pub service: Service,
    /// Whether connections start with a TLS handshake.
    pub tls: bool,
}

const MQTT: [Endpoint; 2] = [Service::Mqtt.plain(), Service::Mqtt.secure()];

/// Port numbers by endpoint.
pub type Ports = BTreeMap<Endpoint, u16>;

impl Service {
    /// Each of Couchbase's services.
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
    /// The endpoints of Couchbase's services.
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
            Service::Mqtt => [("mqtt", 1883), ("mqttSSL", 8883)],
        };
        twins[usize::from(self.tls)]
    }
}

impl FromStr for Endpoint {
    type Err = String;

    /// Reads a name as a cluster config has it. `query` and `analytics` may stand for `n1ql` and `cbas`.
    fn from_str(name: &str) -> Result<Self, String> {
        let usual = name.replace("query", "n1ql").replace("analytics", "cbas");
        Self::all().chain(MQTT).find(|endpoint| endpoint.name() == usual).ok_or_else(|| {
            format!(
                "{name:?} is not a service; write kv, mgmt, query, analytics, fts or mqtt, with SSL added for TLS"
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
    /// How readings that are sent over MQTT or HTTP are read.
    pub intake: crate::intake::IntakeOptions,
    /// An MQTT broker to take readings from.
    pub broker: Option<super::Broker>,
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
            intake: Default::default(),
            broker: None,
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

    /// Whether devices or a broker will send readings over MQTT.
    pub fn has_mqtt(&self) -> bool {
        self.broker.is_some() || MQTT.iter().any(|endpoint| self.ports.contains_key(endpoint))
    }

    /// The endpoints to listen on, each with the port to ask for.
    pub(super) fn wanted_ports(&self) -> impl Iterator<Item = (Endpoint, u16)> {
        let awaits_setup = matches!(self.administrator, Administrator::AwaitSetup);
        // A port for TLS alone opens no plain one.
        let plain_mqtt = self.ports.get(&MQTT[0]).copied();
        let mqtt = MQTT.into_iter().filter(move |own| plain_mqtt.is_some() || self.ports.contains_key(own));
        Endpoint::all()
            .chain(mqtt)
            .filter(|endpoint| self.tls.is_some() || !endpoint.tls)
            .filter(move |endpoint| awaits_setup || endpoint.service != Service::Index)
            .map(move |endpoint| {
                let is_free = self.free_ports || endpoint.service == Service::Mqtt && plain_mqtt == Some(0);
                let otherwise = if is_free { 0 } else { endpoint.standard_port() };
                (endpoint, self.ports.get(&endpoint).copied().unwrap_or(otherwise))
            })
    }
}
