//! `settee serve`.

use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use settee::server::access::{AccessError, Administrator, DEFAULT_USER};
use settee::server::{Address, Certificate, Config, Endpoint, Ports, Server, ServerError, Service};
use settee::transfer::{Seed, bucket_or_collection};
use settee::{Error, Store};

use super::arguments::Global;
use super::text::counted;
use super::{Context, Failure, Messages, Result, Status};

#[derive(Args)]
#[command(after_help = "Examples:
  settee serve --temp --bucket travel.inventory.hotels
  settee serve --temp --demo
  settee serve --temp --port 0 --json
  settee serve --mqtt 1883 --mqtt-topic 'sensors/{device}/{field}'
  settee serve --mqtt-broker mqtt://localhost:1883 --mqtt-topic 'zigbee2mqtt/{device}'
  settee serve --data /var/lib/settee --advertise db.example.com,kv=31210,mgmt=38091")]
pub struct Serve {
    /// Serve an empty store that never syncs and is removed at the end, in place of --data
    #[arg(long)]
    temp: bool,
    /// With --temp: start with a generated fleet that goes on reporting, to look at in the console
    #[arg(long, requires = "temp")]
    demo: bool,
    /// Create this bucket or collection if it is missing. May be repeated; `default` always exists
    #[arg(long, value_name = "BUCKET[.SCOPE.COLLECTION]")]
    bucket: Vec<String>,
    /// First store this folder's KEY.json, BUCKET/KEY.json and BUCKET/SCOPE/COLLECTION/KEY.json, where the key is free
    #[arg(long, value_name = "DIR")]
    seed: Option<PathBuf>,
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
    /// Have no login, and take only set-up calls, until one of those sets it, as Testcontainers does
    #[arg(long)]
    await_setup: bool,
    /// Also stop when standard input has a line or ends, as a pipe does if the program that holds it dies
    #[arg(long)]
    stop_on_stdin: bool,
    #[command(flatten)]
    max_disk: super::max_disk::MaxDisk,
    /// Also serve TLS, on 11207, 18091 and so on. Clients trust the store's tls/ca.pem
    #[arg(long)]
    tls: bool,
    /// Serve TLS with this PEM certificate chain, in place of a generated one
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[cfg(feature = "lake")]
    #[command(flatten)]
    files: super::external::FileOptions,
    #[command(flatten)]
    intake: super::intake::IntakeFlags,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    forward: super::forward::ForwardOptions,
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
    console: String,
    /// What other commands take as `--data`.
    data: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<ReadyTls>,
}

#[derive(Serialize)]
struct ReadyTls {
    /// The file that clients verify the server with.
    certificate: String,
    kv: Option<u16>,
    mgmt: Option<u16>,
    query: Option<u16>,
    mqtt: Option<u16>,
    analytics: Option<u16>,
}

impl From<ServerError> for Failure {
    fn from(cause: ServerError) -> Self {
        match cause {
            ServerError::Store(cause) => cause.into(),
            ServerError::Access(AccessError::WellKnownPassword) => {
                Self::WrongUsage(format!("{cause}; set CB_PASSWORD, --password or --password-file"))
            }
            ServerError::Access(AccessError::Invalid { .. }) => Self::WrongUsage(cause.to_string()),
            ServerError::Option(_) => Self::WrongUsage(cause.to_string()),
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
        let seed = self
            .seed
            .as_deref()
            .map(Seed::find)
            .transpose()
            .map_err(|cause| Failure::about("--seed", cause))?;
        #[cfg(feature = "cluster")]
        let upstream = self.forward.upstream(global, context)?;
        #[cfg(feature = "cluster")]
        if upstream.is_some() {
            context.store.be_frugal();
        }
        #[cfg(feature = "lake")]
        let allow_locations = self.files.checked()?;
        #[cfg(unix)]
        allow_more_files();
        let interrupt = context.catch_interrupt();
        if self.stop_on_stdin {
            interrupt.raise_on_input(std::mem::replace(&mut context.stdin, Box::new(std::io::empty())));
        }
        let config = self.intake.add_to(self.config(global)?, global, &context.stderr)?;
        if config.has_mqtt() {
            context.store.be_frugal();
        }
        let mut bound = Server::bind(config)?;
        let opened = if self.temp { context.store.open_temp() } else { context.store.open_or_create() };
        // A server cannot work by way of another process.
        drop(context.store.take_owner());
        let store = opened?;
        #[cfg(feature = "lake")]
        allow_locations(&store)?;
        self.max_disk.apply(&store, &context.stderr)?;
        if let Some(host) = context.store.host() {
            host.serve_now();
            #[cfg(unix)]
            bound.set_commands(host.remote_handler());
        }
        for name in &self.bucket {
            store.ensure_collection(&bucket_or_collection(name).to_string())?;
        }
        seed.map_or(Ok(()), |seed| plant(&seed, &store, &context.stderr))?;
        let _demo = self.demo.then(|| start_demo(&store, global, &context.stderr)).transpose()?;
        #[cfg(feature = "cluster")]
        let _forwarder =
            super::forward::ForwardOptions::start(upstream, &store, global.scope.as_str(), &context.stderr)?;
        let server = bound.serve(store)?;
        announce(&server, global, context)?;
        interrupt.wait();
        server.stop();
        Ok(Status::Done)
    }

    fn config(&self, global: &Global) -> Result<Config> {
        let named =
            |&(endpoint, port): &(Option<Endpoint>, u16)| (endpoint.unwrap_or(Service::Kv.plain()), port);
        let administrator = match (global.user.as_deref(), global.read_password()?.as_deref()) {
            (None, None) if self.await_setup => Administrator::AwaitSetup,
            _ if self.await_setup => {
                return Err(Failure::WrongUsage(
                    "with --await-setup a set-up call sets the login, so give no user or password".into(),
                ));
            }
            (None | Some(DEFAULT_USER), None) => Administrator::Stored,
            (Some(user), None) => {
                return Err(Failure::WrongUsage(format!(
                    "the user {user} needs a password; set CB_PASSWORD, --password or --password-file"
                )));
            }
            (user, Some(password)) => {
                Administrator::Given { user: user.unwrap_or(DEFAULT_USER).into(), password: password.into() }
            }
        };
        let given = self.tls_cert.clone().zip(self.tls_key.clone());
        let given = given.map(|(chain, key)| Certificate::Given { chain, key });
        Ok(Config {
            administrator,
            tls: given.or(self.tls.then_some(Certificate::Generated)),
            listen: self.listen,
            ports: Ports::from_iter(self.port.iter().filter(|port| **port != (None, 0)).map(named)),
            free_ports: self.port.contains(&(None, 0)),
            advertise: self.advertise.clone().unwrap_or_default(),
            ..Config::default()
        })
    }
}

/// The usual soft limit on open files would allow only a few hundred connections.
#[cfg(unix)]
fn allow_more_files() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    const ENOUGH: u64 = 16 << 10;
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.map(|now| now.max(ENOUGH).min(limit.maximum.unwrap_or(u64::MAX)));
    // The server keeps within whatever limit it has.
    let _ = setrlimit(Resource::Nofile, limit);
}

fn start_demo(store: &Store, global: &Global, stderr: &Messages) -> Result<settee::lab::Demo> {
    let stderr = stderr.clone();
    let failed = move |cause| stderr.say(format_args!("warning: the demo's fleet has stopped: {cause}"));
    Ok(settee::lab::Demo::start(store, global.scope.as_str(), failed)?)
}

fn plant(seed: &Seed, store: &Store, stderr: &Messages) -> Result<()> {
    if let Some(first) = seed.skipped.first() {
        let files = counted(seed.skipped.len() as u64, "file");
        stderr.say(format_args!(
            "warning: --seed reads only KEY.json files, so it skipped {files}, such as {}; see `settee import`",
            first.display()
        ));
    }
    seed.plant(store).map_err(|cause| Failure::about("--seed", cause))?;
    Ok(store.sync()?)
}

fn announce(server: &Server, global: &Global, context: &mut Context) -> Result<()> {
    let port = |service: Service| server.ports().get(&service.plain()).copied();
    let secure = |service: Service| server.ports().get(&service.secure()).copied();
    let tls = server.certificate().map(|certificate| ReadyTls {
        certificate: certificate.to_string_lossy().into(),
        kv: secure(Service::Kv),
        mgmt: secure(Service::Mgmt),
        query: secure(Service::Query),
        mqtt: secure(Service::Mqtt),
        analytics: secure(Service::Analytics),
    });
    let ready = Ready {
        tls,
        connection_string: server.connection_string(),
        kv: port(Service::Kv),
        mgmt: port(Service::Mgmt),
        query: port(Service::Query),
        mqtt: port(Service::Mqtt),
        analytics: port(Service::Analytics),
        console: server.console_url(),
        data: context.store.dir().to_string_lossy().into_owned().into(),
    };
    if global.json {
        serde_json::to_writer(&mut context.stdout, &ready).map_err(std::io::Error::from)?;
        writeln!(context.stdout)?;
    } else {
        let ports = server.ports().iter().map(|(endpoint, port)| format!("{} {port}", endpoint.name()));
        let ports = Vec::from_iter(ports).join(", ");
        context.stderr.say(format_args!("Serving {} on {ports}. Ctrl-C stops it", ready.data.display()));
        if let Some(ReadyTls { certificate, .. }) = &ready.tls {
            context.stderr.say(format_args!("TLS clients verify it with {certificate}"));
        }
        context.stderr.say(format_args!("The console is at {}", ready.console));
        writeln!(context.stdout, "Ready at {}", ready.connection_string)?;
    }
    Ok(context.stdout.flush()?)
}
