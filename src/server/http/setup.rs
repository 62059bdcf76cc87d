//! The calls that set up a new Couchbase node, as Testcontainers and `couchbase-cli cluster-init` make them.

use std::net::IpAddr;

use axum::routing::{post, put};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::call::Installer;
use super::{Form, Refusal, Result};
use crate::server::access::{Permission, Resource};
use crate::server::{Address, Endpoint, Ports};

const SERVICES: [&str; 5] = ["kv", "n1ql", "index", "fts", "cbas"];

pub fn routes() -> Router {
    let alternate = put(set_alternate).delete(drop_alternate);
    Router::new()
        .route("/node/controller/rename", post(rename))
        .route("/node/controller/setupServices", post(check_services))
        .route("/node/controller/setupAlternateAddresses/external", alternate)
        .route("/settings/web", post(set_login))
        .route("/clusterInit", post(initialize))
        .route("/pools/default", post(ignore))
        .route("/settings/indexes", post(ignore))
        .route("/settings/stats", post(ignore))
}

async fn rename(Installer(visit): Installer, form: Form) -> Result<()> {
    let host = hostname(&form)?;
    // A name on the command line is the user's own choice, and a tool's is a guess.
    if visit.shared.config.advertise.host.is_none() {
        visit.shared.topology.rename(host);
    }
    Ok(())
}

async fn check_services(_: Installer, form: Form) -> Result<()> {
    form.required("services")?;
    refuse_lacking_services(&form)
}

async fn set_alternate(Installer(visit): Installer, form: Form) -> Result<()> {
    let mut ports = Ports::new();
    for endpoint in Endpoint::all() {
        ports.extend(form.number(endpoint.name(), 1..=u16::MAX)?.map(|port| (endpoint, port)));
    }
    visit.shared.topology.set_alternate(Some(Address { host: Some(hostname(&form)?), ports }));
    Ok(())
}

async fn drop_alternate(Installer(visit): Installer) {
    visit.shared.topology.set_alternate(None);
}

async fn set_login(Installer(visit): Installer, form: Form) -> Result<Json<Value>> {
    if visit.login.as_ref().is_some_and(|login| !login.may(Permission::Administer, Resource::Store)) {
        return Err(Refusal::forbidden(Permission::Administer));
    }
    let (name, password) = (form.required("username")?, form.required("password")?);
    visit.shared.access.set_administrator(name, password, visit.login.is_none())?;
    Ok(Json(json!({"newBaseUri": "/"})))
}

async fn initialize(installer: Installer, form: Form) -> Result<Json<Value>> {
    refuse_lacking_services(&form)?;
    set_login(installer, form).await
}

/// Memory quotas, the indexes' storage mode and the sending of statistics mean nothing here.
async fn ignore(_: Installer) -> Json<Value> {
    Json(json!({}))
}

fn refuse_lacking_services(form: &Form) -> Result<()> {
    match form.list("services").find(|service| !SERVICES.contains(service)) {
        Some(service) => Err(Refusal::invalid("services", format!("Settee has no {service} service"))),
        None => Ok(()),
    }
}

fn hostname(form: &Form) -> Result<String> {
    let host = form.required("hostname")?.trim_matches(['[', ']']);
    let is_name = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    if (1..=253).contains(&host.len()) && (is_name || host.parse::<IpAddr>().is_ok()) {
        return Ok(host.into());
    }
    Err(Refusal::invalid("hostname", "The value must be a host's name or an IP address"))
}
