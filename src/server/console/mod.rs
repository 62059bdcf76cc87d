//! The console: its pages, in `web/`, and the calls that they make beyond Couchbase's own API.

mod files;
mod fleet;
mod items;
mod session;
mod store;

use axum::Router;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::map_response;
use axum::response::Response;
use serde_json::{Value, json};
use settee_storage::Archived;

pub(super) use self::files::ROOT;
pub(super) use self::session::resume;
use super::access::{Permission, Resource};
use super::http::{Call, Refusal, Result};
use crate::{Collection, Keyspace};

pub(super) fn routes() -> Router {
    let calls = [fleet::routes(), items::routes(), session::routes(), store::routes()];
    // A page may use only its own port. Couchbase's console reaches the query service by the same path.
    let calls = calls.into_iter().fold(super::query::route("/_p/query/query/service"), Router::merge);
    calls.layer(map_response(uncached)).merge(files::routes())
}

/// Whether a request's body is an item's, and so may be larger than a form.
pub(super) fn carries_item(head: &Parts) -> bool {
    head.method == Method::PUT && head.uri.path() == items::ITEM
}

async fn uncached(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// The archives that hours of a collection have moved to, and when the last of those hours ends; or else null.
fn archived(collection: &Collection) -> Value {
    let catalog = collection.store().catalog();
    let archives = catalog.archived(collection.id());
    let last = archives.clone().filter_map(|archive| archive.hours.last()).map(|hours| *hours.end()).max();
    last.map_or(Value::Null, |hour| {
        let locations = Vec::from_iter(archives.map(|archive| &archive.location));
        json!({"until": format!("{}Z", Archived::start_of(hour + 1)), "locations": locations})
    })
}

/// A collection on which the caller has any of these permissions. Others are not told whether it exists.
fn open(call: &Call, name: &Keyspace, permissions: &[Permission]) -> Result<Collection> {
    let store = call.shared.store();
    let catalog = store.catalog();
    let found = catalog.find(name).ok();
    let resource = found.map_or(Resource::Scope(&name.bucket, &name.scope), Resource::Collection);
    if !permissions.iter().any(|&permission| call.login.may(permission, resource)) {
        let message = format!("Forbidden. User needs the permission {:?} on {name}", permissions[0]);
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    let missing = || Refusal::new(StatusCode::NOT_FOUND, format!("There is no collection {name}"));
    found.map(|info| store.collection_of(info)).ok_or_else(missing)
}
