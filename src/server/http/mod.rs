//! The HTTP ports: management REST, ping, health and metrics.
//!
//! `connection` bounds what a client may send, and `guard` keeps other sites' pages out. A request then goes
//! to its service's router, below. A handler takes a [`Call`] to get at the server, which makes it need a login.
//! It runs on its connection's own thread, so it may block.

mod bounds;
mod bucket_form;
mod buckets;
mod call;
mod collections;
mod connection;
mod controls;
mod form;
mod guard;
mod health;
mod influx;
mod ingest;
mod node;
mod refusal;
#[cfg(unix)]
pub mod remote;
mod setup;
mod task;
pub(super) mod users;

use std::sync::OnceLock;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;

pub(super) use self::bounds::RecentBounds;
pub(super) use self::call::{Anyone, Call, Visit};
pub(super) use self::connection::converse;
pub(super) use self::form::Form;
pub(super) use self::health::Responses;
pub(super) use self::refusal::{Refusal, Result};
pub(super) use self::task::Wire;
use super::Service;

/// Parts of Couchbase that Settee lacks, by a part of their paths.
const LACKING: [(&str, &str); 14] = [
    ("/analytics/link", "analytics links"),
    ("/analytics/node/", "analytics datasets"),
    ("/_design/", "views"),
    ("/ddocs", "views"),
    ("/_p/fts/", "search service"),
    ("/api/index", "search service"),
    ("/api/bucket/", "search service"),
    ("/_p/event/", "eventing service"),
    ("/api/v1/functions", "eventing service"),
    ("/_p/backup/", "backup service"),
    ("/remoteClusters", "replication between clusters"),
    ("/controller/createReplication", "replication between clusters"),
    ("/controller/addNode", "second node"),
    ("/sampleBuckets", "sample buckets"),
];

/// A service's routes, which are put together when it is first called.
fn router(service: Service) -> &'static Router {
    static ROUTERS: [OnceLock<Router>; Service::ALL.len()] = [const { OnceLock::new() }; Service::ALL.len()];
    ROUTERS[service as usize].get_or_init(|| {
        let routes = match service {
            Service::Mgmt => management(),
            Service::Query | Service::Analytics => {
                super::query::routes(service).route("/admin/ping", get(health::ping))
            }
            Service::Kv | Service::Search | Service::Index | Service::Mqtt => {
                // The Rust SDK doubles the slash.
                let paths = ["/api/ping", "//api/ping", "/admin/ping"];
                paths.into_iter().fold(Router::new(), |routes, path| routes.route(path, get(health::ping)))
            }
        };
        // `connection` has bounded the body already.
        routes.fallback(unknown).method_not_allowed_fallback(wrong_method).layer(DefaultBodyLimit::disable())
    })
}

fn management() -> Router {
    let routes = Router::new()
        .merge(buckets::routes())
        .merge(collections::routes())
        .merge(super::console::routes())
        .merge(controls::routes())
        .merge(health::routes())
        .merge(ingest::routes())
        .merge(node::routes())
        .merge(setup::routes())
        .merge(users::routes());
    #[cfg(unix)]
    let routes = routes.merge(remote::routes());
    routes
}

/// SDKs try again after many statuses, but not after 400 or 404.
async fn unknown(Anyone(visit): Anyone, method: Method, uri: Uri) -> Refusal {
    let by_path = LACKING.iter().find(|(part, _)| uri.path().contains(part)).map(|(_, lacking)| *lacking);
    let lacking = match visit.endpoint.service {
        Service::Search => Some("search service"),
        Service::Index => Some("index service apart from its query service"),
        _ => by_path,
    };
    match lacking {
        Some(lacking) => Refusal::new(StatusCode::BAD_REQUEST, format!("Settee has no {lacking}")),
        None => Refusal::new(StatusCode::NOT_FOUND, format!("Settee does not serve {method} {}", uri.path())),
    }
}

async fn wrong_method(method: Method, uri: Uri) -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
}
