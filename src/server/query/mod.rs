//! The query and analytics services: SQL++ over HTTP.
//!
//! `parameters` reads a request, `active` gives it its turn and watches its client, `authority` holds it to the
//! user's roles, and `reply` sends its rows as they are found. All of that is on the connection's own thread.

mod active;
mod analytics;
mod authority;
mod errors;
mod layout;
mod parameters;
mod reply;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::sync::oneshot;

pub(super) use self::active::Active;
use self::authority::Caller;
use self::parameters::{Order, Parameters};
use self::reply::Reply;
use super::Service;
use super::access::{Permission, Resource};
use super::http::{Anyone, Call, Refusal, Result, Visit, Wire};
use crate::query::{self, Outcome, Value};

/// Runs the statements that are sent to one path.
pub(super) fn route(path: &str) -> Router {
    Router::new().route(path, get(answer).post(answer))
}

pub(super) fn routes(service: Service) -> Router {
    let routes = route("/query/service");
    if service == Service::Analytics {
        return routes.route("/analytics/service", get(answer).post(answer));
    }
    routes
        .route("/query", get(answer).post(answer))
        .route("/admin/active_requests", get(list_requests))
        .route("/admin/active_requests/{id}", get(show_request).delete(stop_request))
}

async fn answer(Anyone(visit): Anyone, head: Parts, body: Bytes) -> Result<Response> {
    let arrived = Instant::now();
    let parameters = Parameters::read(&head, &body);
    let is_get = head.method != Method::POST;
    // Another site's page can make a browser send a GET that does not say where it comes from.
    let call = log_in(visit, parameters.as_ref().ok().filter(|_| !is_get))?;
    let order = parameters.and_then(|parameters| parameters.order(call.endpoint.service));
    let (respond, response) = oneshot::channel();
    Visit::clone(&call).leave(Box::new(move |wire| {
        wire.connection.trust();
        serve(call, order, is_get, arrived, respond, wire);
    }));
    response.await.map_err(|_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "The statement gave no reply"))
}

#[cfg(fuzzing)]
impl super::Server {
    /// Reads the body of a request to the query service, and returns its arguments as a pretty reply would show them.
    pub fn read_query(content_type: &'static str, body: &[u8]) -> Option<(Value, Vec<u8>)> {
        let (head, ()) =
            axum::http::Request::post("/").header("Content-Type", content_type).body(()).ok()?.into_parts();
        let parameters = Parameters::read(&head, body).ok().inspect(|all| _ = all.credentials())?;
        let arguments = Value::from(parameters.order(Service::Analytics).ok()?.request.positional);
        let pretty = layout::Layout::default().apply(&arguments.to_json());
        Some((arguments, pretty))
    }
}

fn log_in(mut visit: Visit, parameters: Option<&Parameters>) -> Result<Call> {
    if let (None, Some((user, password))) = (&visit.login, parameters.and_then(Parameters::credentials)) {
        visit.login = visit.shared.access.log_in(&user, &password);
    }
    Call::of(visit)
}

fn serve(
    call: Call,
    order: query::Result<Order>,
    is_get: bool,
    arrived: Instant,
    respond: oneshot::Sender<Response>,
    wire: &mut Wire,
) {
    let (shared, service) = (call.shared.clone(), call.endpoint.service);
    let (mut order, refusal) = match order {
        Ok(order) => (order, None),
        Err(error) => (Order::new(), Some(error)),
    };
    let request = &mut order.request;
    request.read_only |=
        is_get || service == Service::Analytics && !analytics::is_about_files(&request.statement);
    if !call.login.may(Permission::Administer, Resource::Store) {
        request.memory_limit = request.memory_limit.min(query::Request::new("").memory_limit);
    }
    request.authority = Some(Arc::new(Caller(call)));
    let turn = refusal.map_or_else(|| Active::enter(&shared, &order, arrived, wire), Err);
    let mut reply = Reply::new(&order, service, &shared.statements, arrived, respond, wire);
    let outcome = match turn {
        Ok(_turn) => {
            let store = shared.store();
            let revision = store.catalog().revision();
            let mut outcome = store.query_engine().run(&order.request, &mut reply);
            if store.catalog().revision() != revision
                && let Err(cause) = shared.access.forget_dropped()
            {
                outcome.errors.push(query::Error::new(query::code::INTERNAL, cause.to_string()));
            }
            outcome
        }
        Err(error) => Outcome { errors: vec![error], ..Outcome::default() },
    };
    reply.finish(outcome);
}

fn json(value: &Value) -> Response {
    (reply::JSON, value.to_json()).into_response()
}

fn no_request(id: &str) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("There is no active request {id}"))
}

async fn list_requests(call: Call) -> Response {
    json(&call.shared.statements.describe(&call.login).into_iter().map(|(_, request)| request).collect())
}

async fn show_request(call: Call, Path(id): Path<String>) -> Result<Response> {
    let found = call.shared.statements.describe(&call.login).into_iter().find(|(other, _)| *other == id);
    found.map(|(_, request)| json(&request)).ok_or_else(|| no_request(&id))
}

async fn stop_request(call: Call, Path(id): Path<String>) -> Result<Response> {
    call.shared.statements.stop(&call.login, &id).then(|| json(&true.into())).ok_or_else(|| no_request(&id))
}
