//! Where a cluster is, and how to log in to it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use couchbase::authenticator::PasswordAuthenticator;
use couchbase::options::cluster_options::{ClusterOptions, TlsOptions};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{ClusterError, Result};

const EXAMPLE: &str = "write couchbase://HOST/BUCKET.SCOPE, or couchbases:// for TLS";

/// An SDK's connection string, with a keyspace as its path: `couchbases://host/bucket.scope?network=external`.
///
/// It is shown without its options, and never holds a login.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    is_secure: bool,
    hosts: String,
    options: String,
    /// A bucket, then perhaps a scope, then perhaps a collection.
    pub(super) path: Vec<String>,
}

impl FromStr for Address {
    type Err = ClusterError;

    fn from_str(url: &str) -> Result<Self> {
        Self::parse(url.trim()).map_err(ClusterError::Address)
    }
}

impl Address {
    fn parse(url: &str) -> Result<Self, &'static str> {
        if url.contains('@') {
            return Err("it cannot hold a login, which would be shown and stored; give that by itself");
        }
        let (scheme, rest) = url.split_once("://").ok_or(EXAMPLE)?;
        let is_secure = match &*scheme.to_ascii_lowercase() {
            "couchbase" => false,
            "couchbases" => true,
            _ => return Err(EXAMPLE),
        };
        let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        hosts.split([',', ';']).try_for_each(check_host)?;
        let (hosts, path) =
            (hosts.to_ascii_lowercase().replace(';', ","), names(path.trim_end_matches('/'))?);
        Ok(Self { is_secure, hosts, options: options.into(), path })
    }

    /// The same cluster's bucket and scope. `default` is for when the path names neither.
    pub(super) fn of_scope(&self, default: (&str, &str)) -> Result<Self> {
        let (bucket, scope) = match &self.path[..] {
            [] => default,
            [bucket] => (&**bucket, settee_storage::DEFAULT_NAME),
            [bucket, scope] => (&**bucket, &**scope),
            _ => {
                return Err(ClusterError::Address(
                    "its path must name a bucket or a scope, and not a collection",
                ));
            }
        };
        Ok(Self { path: vec![bucket.into(), scope.into()], ..self.clone() })
    }

    /// The cluster alone.
    pub(super) fn cluster(&self) -> String {
        format!("couchbase{}://{}", if self.is_secure { "s" } else { "" }, self.hosts)
    }

    pub(super) fn connection_string(&self) -> String {
        format!("{}?{}", self.cluster(), self.options)
    }
}

fn check_host(host: &str) -> Result<(), &'static str> {
    let (name, port) = host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, "1"));
    let is_name = match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => is_word(name, "-._"),
    };
    match port.parse::<u16>() {
        _ if !is_name => Err("a host is a name or an address, with brackets around one of IPv6"),
        Ok(8091 | 18091) => Err("the port is that for items, 11210 or with TLS 11207, and can be left out"),
        Ok(1..) => Ok(()),
        _ => Err("a port is a number from 1 to 65535"),
    }
}

fn names(path: &str) -> Result<Vec<String>, &'static str> {
    let names: Vec<_> = match path.strip_prefix('`').and_then(|path| path.split_once('`')) {
        Some((bucket, "")) => vec![bucket],
        Some((bucket, rest)) => {
            [bucket].into_iter().chain(rest.strip_prefix('.').unwrap_or("").split('.')).collect()
        }
        None if path.is_empty() => Vec::new(),
        None => path.split('.').collect(),
    };
    match names.len() <= 3 && names.iter().all(|name| is_word(name, "-._%")) {
        true => Ok(names.into_iter().map(String::from).collect()),
        false => {
            Err("its path is a keyspace, such as /prod.iot, with backticks around a bucket that has a dot")
        }
    }
}

fn is_word(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cluster())?;
        self.path.iter().enumerate().try_for_each(|(place, name)| {
            let quote = if name.contains('.') { "`" } else { "" };
            write!(f, "{}{quote}{name}{quote}", if place == 0 { '/' } else { '.' })
        })
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A cluster, and what it takes to use it.
#[derive(Clone)]
pub struct Upstream {
    pub(super) address: Address,
    pub(super) user: String,
    password: String,
    certificates: Vec<CertificateDer<'static>>,
    pub(super) patience: Duration,
}

impl Upstream {
    /// With TLS, it trusts the public authorities and Capella's.
    pub fn new(address: Address, user: impl Into<String>, password: impl Into<String>) -> Self {
        let (user, password) = (user.into(), password.into());
        Self { address, user, password, certificates: Vec::new(), patience: Duration::from_secs(5) }
    }

    /// Trusts these PEM certificates in their place.
    pub fn trusting(self, pem: &[u8]) -> Result<Self> {
        let refusal = |cause: &str| ClusterError::Certificates(cause.into());
        if !self.address.is_secure {
            return Err(refusal("couchbase:// does not use TLS; write couchbases://"));
        }
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        let certificates = Result::<Vec<_>, _>::from_iter(CertificateDer::pem_slice_iter(pem));
        match certificates.map_err(|cause| refusal(&format!("they are not PEM: {cause}")))? {
            none if none.is_empty() => Err(refusal("there is no PEM certificate among them")),
            certificates => Ok(Self { certificates, ..self }),
        }
    }

    /// How long a small request may go unanswered before it is made again; five seconds by default.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Where it is.
    pub fn address(&self) -> &Address {
        &self.address
    }

    pub(super) fn login(&self) -> ClusterOptions {
        let options = ClusterOptions::new(PasswordAuthenticator::new(&self.user, &self.password).into());
        match self.certificates.is_empty() {
            true => options,
            false => options.tls_options(TlsOptions::new().add_ca_certificates(self.certificates.clone())),
        }
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream")
            .field("address", &self.address)
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_one_way_and_without_its_options() {
        for (typed, shown) in [
            ("couchbase://db", "couchbase://db"),
            (
                " Couchbases://A.example.com;b:11207/prod.iot/?password=x\n",
                "couchbases://a.example.com,b:11207/prod.iot",
            ),
            ("couchbase://[::1],[::2]:7/`a.b`.c.d", "couchbase://[::1],[::2]:7/`a.b`.c.d"),
        ] {
            assert_eq!(typed.parse::<Address>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_quoted() {
        let hosts = ["", "ann:s3cret@db", "ann:s3cret", "db:0", "db:8091", "::1", "db,", "d b"];
        let paths = ["db/a..b", "db/a.b.c.d", "db/`a", "db/`a`b", "db/a/b", "db/s3cret`; DROP"];
        let urls = hosts.iter().chain(&paths).map(|rest| format!("couchbase://{rest}"));
        for url in urls.chain(["db", "http://db", "couchbase2://db"].map(String::from)) {
            assert!(!url.parse::<Address>().expect_err(&url).to_string().contains("s3cret"));
        }
    }

    #[test]
    fn the_password_is_not_in_the_debugging_form() {
        let upstream = Upstream::new("couchbase://db?password=s3cret".parse().unwrap(), "ann", "s3cret");
        assert!(!format!("{upstream:?}").contains("s3cret"));
    }
}
