//! `/settee/session`: logging in and out, and what the user may look at.

use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::server::access::{Login, Permission, Resource};
use crate::server::http::{Anyone, Call, Form, Result};
use crate::server::{Endpoint, Service, Shared};

pub fn routes() -> Router {
    Router::new().route("/settee/session", get(describe).post(start).delete(end))
}

fn token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("session").then(|| token.trim())
}

/// The user whose session the request names. Only the console's port takes sessions.
pub fn resume(shared: &Shared, endpoint: Endpoint, head: &Parts) -> Option<Login> {
    shared.access.resume_session(token(&head.headers).filter(|_| endpoint.service == Service::Mgmt)?)
}

async fn start(Anyone(visit): Anyone, form: Form) -> Result<Json<Value>> {
    match visit.shared.access.start_session(form.required("user")?, form.required("password")?) {
        Some(token) => Ok(Json(json!({"token": token}))),
        None => Err(visit.unauthorized()),
    }
}

async fn end(call: Call, headers: HeaderMap) -> Json<Value> {
    token(&headers).inspect(|token| call.shared.access.end_session(token));
    Json(json!({}))
}

async fn describe(call: Call) -> Json<Value> {
    let store = call.shared.store();
    let catalog = store.catalog();
    let collections = catalog.collections().iter().filter_map(|info| {
        let may = |permission| call.login.may(permission, Resource::Collection(info));
        may(Permission::See).then(|| {
            json!({
                "scope": format!("{}.{}", info.name.bucket, info.name.scope),
                "name": info.name.collection,
                "read": may(Permission::Read),
                "write": may(Permission::Write),
                "select": may(Permission::Select),
            })
        })
    });
    Json(json!({
        "user": call.login.name(),
        "version": env!("CARGO_PKG_VERSION"),
        "temporary": store.is_temporary(),
        "collections": Vec::from_iter(collections),
    }))
}
