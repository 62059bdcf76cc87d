//! Who is asking: the login, and the checks that keep a page on another site from using a browser to get in.

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Refusal, Result};
use crate::server::access::Login;
use crate::server::{Endpoint, Shared};

/// Nobody can register a name under these, so no other site can point one at this server.
const PRIVATE_SUFFIXES: [&str; 5] = [".internal", ".local", ".localdomain", ".home.arpa", ".svc"];

/// The host that the client dialled, without brackets or a port, if the request may go on.
pub fn admit(shared: &Shared, endpoint: Endpoint, head: &Parts) -> Result<String> {
    let mut hosts = head.headers.get_all(header::HOST).iter();
    let authority = hosts.next().and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let Some(authority) = authority.filter(|host| hosts.next().is_none() && !host.as_str().contains('@'))
    else {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "The request needs one valid Host header"));
    };
    let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
    // Under TLS the browser has checked the name against the certificate.
    if !endpoint.tls && !is_own_name(shared, host.strip_suffix('.').unwrap_or(&host)) {
        let message = format!("This server does not answer to {host}; start it with --advertise {host}");
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    let own_origin = format!("{}://{authority}", if endpoint.tls { "https" } else { "http" });
    let mut origins = head.headers.get_all(header::ORIGIN).iter();
    let site = head.headers.get("sec-fetch-site");
    if origins.any(|origin| !origin.as_bytes().eq_ignore_ascii_case(own_origin.as_bytes()))
        || site.is_some_and(|site| site != "same-origin" && site != "none")
    {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "Pages from other sites may not use this server"));
    }
    Ok(host)
}

fn is_own_name(shared: &Shared, host: &str) -> bool {
    let given =
        [Some(shared.config.advertise.clone()), Some(shared.topology.address()), shared.topology.alternate()];
    // These are how containers find each other.
    let is_private = || !host.contains('.') || PRIVATE_SUFFIXES.iter().any(|suffix| host.ends_with(suffix));
    // These reach loopback too, but a browser does not tell them which site is asking.
    let is_disguise = |ip: IpAddr| ip.is_unspecified() || ip.to_canonical() != ip;
    host.parse().is_ok_and(|ip| !(shared.config.listen.is_loopback() && is_disguise(ip)))
        || host == "localhost"
        || host.ends_with(".localhost")
        || host == "host.docker.internal"
        || given.into_iter().filter_map(|address| address?.host).any(|name| name.eq_ignore_ascii_case(host))
        || !shared.config.listen.is_loopback() && is_private()
}

/// The user whom the request's basic authentication proves.
pub fn log_in(shared: &Shared, head: &Parts) -> Option<Login> {
    let (scheme, encoded) = head.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded =
        scheme.eq_ignore_ascii_case("basic").then(|| BASE64_STANDARD.decode(encoded.trim()))?.ok()?;
    let (name, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
    shared.access.log_in(name, password)
}
