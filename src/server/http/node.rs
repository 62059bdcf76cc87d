//! The cluster and its one node: `/pools`.

use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::call::{Installer, Visit};
use super::{Anyone, Call, Refusal, Result};
use crate::query::SERVER_VERSION;
use crate::server::Service;
use crate::server::topology::{bucket_uuid, host_and_port};

/// The major and minor parts of [`SERVER_VERSION`], as one number.
const COMPATIBILITY: u32 = 7 << 16 | 6;

pub fn routes() -> Router {
    Router::new()
        .route("/pools", get(pools))
        .route("/pools/default", get(cluster))
        .route("/pools/nodes", get(cluster))
        .route("/pools/default/nodeServices", get(services))
        .route("/pools/default/certificate", get(certificate))
        .route("/nodes/self", get(async |call: Call| Json(describe(&call))))
}

async fn pools(Anyone(visit): Anyone) -> Json<Value> {
    let is_set_up = !visit.shared.access.awaits_setup();
    Json(json!({
        "isAdminCreds": visit.login.is_some(),
        "isEnterprise": true,
        "isDeveloperPreview": false,
        "implementationVersion": SERVER_VERSION,
        "setteeVersion": env!("CARGO_PKG_VERSION"),
        "uuid": uuid(&visit),
        "pools": Vec::from_iter(is_set_up.then(|| json!({"name": "default", "uri": "/pools/default"}))),
    }))
}

async fn cluster(call: Call) -> Json<Value> {
    let catalog = call.shared.store().catalog();
    let buckets = catalog.buckets().iter().filter(|(name, _)| call.login.may_open(name));
    let buckets = buckets.map(|(name, bucket)| json!({"bucketName": name, "uuid": bucket_uuid(bucket)}));
    Json(json!({
        "name": "default",
        "clusterName": "",
        "nodes": [describe(&call)],
        "buckets": {"uri": "/pools/default/buckets", "terseBucketsBase": "/pools/default/b/"},
        "bucketNames": Vec::from_iter(buckets),
        "balanced": true,
        "rebalanceStatus": "none",
    }))
}

/// Set-up tools ask for this before there is a login.
async fn services(call: Result<Call>, installer: Result<Installer>) -> Result<Json<Value>> {
    let visit = call.map(|call| Visit::clone(&call)).or(installer.map(|Installer(visit)| visit))?;
    Ok(Json(visit.shared.topology.cluster_config(&visit.shared.store().catalog(), &visit.host)))
}

async fn certificate(Anyone(visit): Anyone) -> Result<String> {
    let no_tls = || Refusal::new(axum::http::StatusCode::NOT_FOUND, "The server was started without --tls");
    Ok(visit.shared.tls.as_ref().ok_or_else(no_tls)?.root_pem.clone())
}

fn uuid(visit: &Visit) -> String {
    format!("{:032x}", xxh3_128(visit.shared.store().dir().as_os_str().as_encoded_bytes()))
}

/// The node, as lists of nodes show it.
pub fn describe(visit: &Visit) -> Value {
    let address = visit.shared.topology.address();
    let host = address.host.as_deref().unwrap_or(&visit.host);
    let port = |service: Service| address.ports.get(&service.plain()).copied();
    let hostname = host_and_port(host, port(Service::Mgmt).unwrap_or_default());
    let served =
        Service::ALL.into_iter().filter(|&service| service != Service::Mgmt && port(service).is_some());
    let services = served.map(|service| service.plain().name().trim_end_matches("Http"));
    json!({
        "hostname": hostname,
        "configuredHostname": hostname,
        "otpNode": format!("ns_1@{host}"),
        "nodeUUID": uuid(visit),
        "thisNode": true,
        "status": "healthy",
        "clusterMembership": "active",
        "clusterCompatibility": COMPATIBILITY,
        "version": SERVER_VERSION,
        "os": format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS),
        "services": Vec::from_iter(services),
        "ports": {"direct": port(Service::Kv)},
    })
}
