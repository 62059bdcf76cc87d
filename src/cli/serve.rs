//! `settee serve`.

use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use settee::server::access::{AccessError, Administrator, DEFAULT_PASSWORD, DEFAULT_USER};
use settee::server::{Address, Config, Endpoint, Ports, Server, ServerError, Service};
use settee::{DEFAULT_NAME, Error, Store};

use super::arguments::Global;
use super::{Context, Failure, Result, Status};

#[derive(Args)]
#[command(after_help = "Examples:
  settee serve --temp --bucket travel.inventory.hotels
  settee serve --temp --port 0 --json
  settee serve --data /var/lib/settee --advertise db.example.com,kv=31210,mgmt=38091")]
pub struct Serve {
    /// Serve an empty store that never syncs and is removed at the end, in place of --data
    #[arg(long)]
    temp: bool,
    /// Create this bucket or collection if it is missing. May be repeated; `default` always exists
    #[arg(long, value_name = "BUCKET[.SCOPE.COLLECTION]")]
    bucket: Vec<String>,
    /// 0 picks free ports for all services. Otherwise the KV port, or SERVICE=PORT for kv, mgmt, query, kvSSL…
    /// [default: Couchbase's ports]
    #[arg(long, value_name = "0|PORT|SERVICE=PORT,…", value_delimiter = ',', value_parser = port)]
    port: Vec<(Option<Endpoint>, u16)>,
    /// The address to listen on
    #[arg(long, visible_alias = "bind", value_name = "IP", default_value = "127.0.0.1")]
    listen: IpAddr,
    /// The host and ports that clients are sent to, where a container or a tunnel maps them
    #[arg(long, value_name = "[HOST][,SERVICE=PORT…]", value_parser = address)]
    advertise: Option<Address>,
    /// The administrator's name [default: Administrator]
    #[arg(long, value_name = "NAME", env = "CB_USERNAME")]
    user: Option<String>,
    /// The administrator's password, which any address but loopback needs [default: password]
    #[arg(long, env = "CB_PASSWORD", hide_env_values = true)]
    password: Option<String>,
}

fn port(text: &str) -> Result<(Option<Endpoint>, u16), String> {
    let (name, number) = text.split_once('=').map_or((None, text), |(name, number)| (Some(name), number));
    let number = number.parse().map_err(|_| format!("{number:?} is not a port from 0 to 65535"))?;
    Ok((name.map(str::parse).transpose()?, number))
}

fn address(text: &str) -> Result<Address, String> {
    let mut address = Address::default();
    for part in text.split(',') {
        let host = part.trim_start_matches('[').trim_end_matches(']');
        let is_name =
            |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        match part.contains('=').then(|| port(part)).transpose()? {
            Some((Some(endpoint), number @ 1..)) => _ = address.ports.insert(endpoint, number),
            None if address.host.is_none()
                && !host.is_empty()
                && (is_name(host) || host.parse::<IpAddr>().is_ok()) =>
            {
                address.host = Some(host.into());
            }
            _ => {
                return Err("write a host, mapped ports, or both, as in localhost,kv=31210,mgmt=38091".into());
            }
        }
    }
    Ok(address)
}

/// What `--json` prints once every port answers.
#[derive(Serialize)]
struct Ready {
    connection_string: String,
    kv: Option<u16>,
    mgmt: Option<u16>,
    query: Option<u16>,
    mqtt: Option<u16>,
    analytics: Option<u16>,
    /// What other commands take as `--data`.
    data: PathBuf,
}

impl From<ServerError> for Failure {
    fn from(cause: ServerError) -> Self {
        match cause {
            ServerError::Store(cause) => cause.into(),
            ServerError::Access(AccessError::WellKnownPassword) => {
                Self::WrongUsage(format!("{cause}; set CB_PASSWORD or --password"))
            }
            ServerError::Access(AccessError::Invalid { .. }) => Self::WrongUsage(cause.to_string()),
            ServerError::Listen { .. } => Self::Failed(format!("{cause}; --port 0 picks free ports")),
            _ => Self::Failed(cause.to_string()),
        }
    }
}

impl Serve {
    pub fn run(self, global: &Global, context: &mut Context) -> Result<Status> {
        let in_use = Error::InUse(context.store.dir().to_owned());
        if context.guest.is_some() {
            return Err(in_use.into());
        }
        let interrupt = context.catch_interrupt();
        let bound = Server::bind(self.config())?;
        let opened = if self.temp { context.store.open_temp() } else { context.store.open_or_create() };
        // A server cannot work by way of another process.
        drop(context.store.take_owner());
        let store = opened?;
        context.store.host().inspect(|host| host.serve_now());
        self.bucket.iter().try_for_each(|name| ensure_keyspace(&store, name))?;
        let server = bound.serve(store)?;
        announce(&server, global, context)?;
        interrupt.wait();
        server.stop();
        Ok(Status::Done)
    }

    fn config(&self) -> Config {
        let named =
            |&(endpoint, port): &(Option<Endpoint>, u16)| (endpoint.unwrap_or(Service::Kv.plain()), port);
        let administrator = match (self.user.as_deref(), self.password.as_deref()) {
            (None, None) => Administrator::Stored,
            (user, password) => Administrator::Given {
                user: user.unwrap_or(DEFAULT_USER).into(),
                password: password.unwrap_or(DEFAULT_PASSWORD).into(),
            },
        };
        Config {
            administrator,
            listen: self.listen,
            ports: Ports::from_iter(self.port.iter().filter(|port| **port != (None, 0)).map(named)),
            free_ports: self.port.contains(&(None, 0)),
            advertise: self.advertise.clone().unwrap_or_default(),
            ..Config::default()
        }
    }
}

/// Creates `BUCKET` or `BUCKET.SCOPE.COLLECTION` if it is missing.
fn ensure_keyspace(store: &Store, name: &str) -> settee::Result<()> {
    match name.matches('.').count() {
        0 | 1 if store.catalog().buckets().contains_key(name) => Ok(()),
        0 | 1 => store.ensure_collection(&format!("{name}.{DEFAULT_NAME}.{DEFAULT_NAME}")).map(drop),
        _ => store.ensure_collection(name).map(drop),
    }
}

fn announce(server: &Server, global: &Global, context: &mut Context) -> Result<()> {
    let port = |service: Service| server.ports().get(&service.plain()).copied();
    let ready = Ready {
        connection_string: server.connection_string(),
        kv: port(Service::Kv),
        mgmt: port(Service::Mgmt),
        query: port(Service::Query),
        mqtt: None,
        analytics: port(Service::Analytics),
        data: context.store.dir().to_string_lossy().into_owned().into(),
    };
    if global.json {
        serde_json::to_writer(&mut context.stdout, &ready).map_err(std::io::Error::from)?;
        writeln!(context.stdout)?;
    } else {
        let ports = server.ports().iter().map(|(endpoint, port)| format!("{} {port}", endpoint.name()));
        let ports = Vec::from_iter(ports).join(", ");
        context.stderr.say(format_args!("Serving {} on {ports}. Ctrl-C stops it", ready.data.display()));
        writeln!(context.stdout, "Ready at {}", ready.connection_string)?;
    }
    Ok(context.stdout.flush()?)
}
