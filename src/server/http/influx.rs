//! InfluxDB's write endpoints, of versions 1 and 2, and what its clients ask before they write.

use axum::body::Bytes;
use axum::extract::RawQuery;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Call, Form, Refusal, Result, ingest};
use crate::formats::message::Precision;
use crate::intake::Body;
use crate::server::Shared;
use crate::server::access::Login;

/// The release that has both versions' write endpoints. Clients go by its numbers.
const VERSION: &str = "1.8.10";
const ABOUT: [(&str, &str); 2] = [("x-influxdb-version", VERSION), ("x-influxdb-build", "Settee")];
const WRITES: [&str; 2] = ["/write", "/api/v2/write"];
const QUERY: &str = "/query";

pub fn routes() -> Router {
    let routes = Router::new()
        .route("/ping", get(ping))
        .route("/api/v2/ping", get(ping))
        .route("/ready", get(async || (ABOUT, Json(json!({"status": "ready"})))))
        .route(QUERY, get(query).post(query));
    WRITES.into_iter().fold(routes, |routes, path| routes.route(path, post(write)))
}

pub fn is_write(path: &str) -> bool {
    WRITES.contains(&path)
}

/// The user whom a token, `USER:PASSWORD`, or version 1's parameters prove.
pub fn log_in(shared: &Shared, head: &Parts) -> Option<Login> {
    if !ingest::takes_readings(head.uri.path()) && head.uri.path() != QUERY {
        return None;
    }
    let authorization =
        head.headers.get(header::AUTHORIZATION).and_then(|it| str::from_utf8(it.as_bytes()).ok());
    match authorization.and_then(|it| it.split_once(' ')) {
        Some((scheme, token))
            if scheme.eq_ignore_ascii_case("token") || scheme.eq_ignore_ascii_case("bearer") =>
        {
            token
                .trim_start()
                .split_once(':')
                .and_then(|(user, password)| shared.access.log_in(user, password))
        }
        _ if head.uri.path() == QUERY || is_write(head.uri.path()) => {
            shared.access.log_in(&parameter(head.uri.query(), "u")?, &parameter(head.uri.query(), "p")?)
        }
        _ => None,
    }
}

/// The answer to a write without a login. It comes before the body: an agent that heard "too large" would drop its points.
pub fn ask_for_login(path: &str) -> Result<Response> {
    let message = "The username or password is missing or wrong. A token is USER:PASSWORD";
    let refusal = Refusal::new(StatusCode::UNAUTHORIZED, message);
    if is_write(path) { Ok(in_influx_words(refusal)) } else { Err(refusal) }
}

fn parameter(query: Option<&str>, wanted: &str) -> Option<String> {
    let mut parameters = form_urlencoded::parse(query?.as_bytes());
    parameters.find(|(name, value)| name == wanted && !value.is_empty()).map(|(_, value)| value.into())
}

/// With the fields of both versions' errors.
fn in_influx_words(Refusal { status, message, .. }: Refusal) -> Response {
    let code = match status {
        StatusCode::UNAUTHORIZED => "unauthorized",
        StatusCode::FORBIDDEN => "forbidden",
        StatusCode::NOT_FOUND => "not found",
        StatusCode::UNSUPPORTED_MEDIA_TYPE => "unsupported media type",
        StatusCode::SERVICE_UNAVAILABLE => "unavailable",
        _ => "invalid",
    };
    let challenge = (status == StatusCode::UNAUTHORIZED)
        .then_some([(header::WWW_AUTHENTICATE, r#"Basic realm="Settee""#)]);
    let body = Json(json!({"code": code, "message": message, "error": message}));
    ingest::with_retry((status, ABOUT, challenge, body).into_response())
}

async fn ping(RawQuery(query): RawQuery) -> Response {
    match parameter(query.as_deref(), "verbose").as_deref() {
        None | Some("0" | "false") => (StatusCode::NO_CONTENT, ABOUT).into_response(),
        Some(_) => (ABOUT, Json(json!({"version": VERSION}))).into_response(),
    }
}

async fn write(call: Call, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    store(&call, &uri, &headers, &body)
        .map_or_else(in_influx_words, |()| (StatusCode::NO_CONTENT, ABOUT).into_response())
}

fn store(call: &Call, uri: &Uri, headers: &HeaderMap, body: &Bytes) -> Result<()> {
    let unknown = || Refusal::invalid("precision", "The precision must be ns, us, ms, s, m or h");
    let precision =
        parameter(uri.query(), "precision").map(|name| Precision::named(&name).ok_or_else(unknown));
    // A database that is named as one of the store's scopes is that scope. Any other is the server's own.
    let database =
        parameter(uri.query(), "db").or_else(|| parameter(uri.query(), "bucket")).unwrap_or_default();
    let database = database.split('/').next().unwrap_or_default();
    let catalog = call.shared.store().catalog();
    let is_scope =
        database.rsplit_once('.').is_some_and(|(bucket, _)| catalog.buckets().contains_key(bucket));
    let scope = if is_scope { database } else { &call.shared.intake.options.scope };
    let done =
        ingest::store(call, (scope, uri.path()), &Body::Points(precision.transpose()?), headers, body)?;
    // Telegraf knows by these words that the rest is stored, and that sending it again would not help.
    done.errors.first().map_or(Ok(()), |first| {
        let (line, reason, dropped) = (first.line, &first.reason, done.rejected);
        Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            format!("partial write: unable to parse line {line}: {reason} dropped={dropped}"),
        ))
    })
}

async fn query(call: Result<Call>, form: Form) -> Response {
    let results = call.and_then(|call| {
        let statements = form.required("q")?.split(';').filter(|statement| !statement.trim().is_empty());
        statements
            .enumerate()
            .map(|(id, statement)| answer(&call, &form, id, statement))
            .collect::<Result<Vec<_>>>()
    });
    results.map_or_else(in_influx_words, |results| (ABOUT, Json(json!({"results": results}))).into_response())
}

/// Every database is there to be written to, so creating one has nothing to do.
fn answer(call: &Call, form: &Form, id: usize, statement: &str) -> Result<Value> {
    let upper = statement.to_ascii_uppercase();
    let series = match Vec::from_iter(upper.split_whitespace().take(3))[..] {
        ["CREATE", "DATABASE", _] => return Ok(json!({"statement_id": id})),
        ["SHOW", "DATABASES"] => {
            let (own, catalog) = (&call.shared.intake.options.scope, call.shared.store().catalog());
            let scopes = catalog
                .buckets()
                .iter()
                .flat_map(|(name, bucket)| bucket.scopes.iter().map(move |scope| format!("{name}.{scope}")));
            let mut names = std::collections::BTreeSet::from_iter(scopes.chain([own.clone()]));
            names.retain(|scope| call.login.may_append(&catalog, scope));
            names.extend(form.text("db").filter(|name| !name.is_empty()).map(String::from));
            json!({"name": "databases", "columns": ["name"], "values": Vec::from_iter(names.iter().map(|name| [name]))})
        }
        ["SHOW", "RETENTION", "POLICIES"] => json!({
            "columns": ["name", "duration", "shardGroupDuration", "replicaN", "default"],
            "values": [["autogen", "0s", "168h0m0s", 1, true]],
        }),
        _ => {
            let message =
                "Settee takes InfluxDB's writes, but not its queries; read with SQL++ or `settee read`";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
        }
    };
    Ok(json!({"statement_id": id, "series": [series]}))
}
