//! `/settee/ingest`: a file's worth of readings in one request, and the counts of what has come in.

use std::sync::atomic::Ordering;

use axum::body::Bytes;
use axum::extract::RawQuery;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Map, Value, json};

use super::{Call, Refusal, Result};
use crate::ingest::{DecimalMark, Device, IngestOptions};
use crate::intake::{Body, Count, Source, UploadError, Uploaded};
use crate::server::access::{Permission, Resource};

const PATH: &str = "/settee/ingest";
/// The largest body of readings, as it is sent.
pub const MAX_BODY_BYTES: usize = 32 << 20;
const SECONDS_TO_RETRY: &str = "5";

pub fn routes() -> Router {
    Router::new().route(PATH, post(ingest).get(status)).merge(super::influx::routes())
}

pub fn takes_readings(path: &str) -> bool {
    path == PATH || super::influx::is_write(path)
}

async fn ingest(call: Call, RawQuery(query): RawQuery, headers: HeaderMap, body: Bytes) -> Result<Response> {
    let (mut options, mut ignores_times) = (IngestOptions::default(), false);
    let mut scope = call.shared.intake.options.scope.clone();
    for (name, value) in form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
        match (&*name.replace('_', "-"), &*value) {
            ("scope", _) => scope = value.into(),
            ("device" | "device-id", _) if options.device.is_some() || value.is_empty() => {
                return Err(Refusal::invalid("device", "Give one of device and device-id, with a value"));
            }
            ("device", _) => options.device = Some(Device::Field(value.into())),
            ("device-id", _) => options.device = Some(Device::Id(value.into())),
            ("time", _) => options.time = Some(value.into()),
            ("time-format", _) => options.time_format = Some(value.into()),
            // The plus of an offset that was not escaped has become a space.
            ("tz", _) => options.zone = Some(value.replace(' ', "+")),
            ("missing", _) => options.missing.push(value.into()),
            ("decimal", "point") => options.decimal = Some(DecimalMark::Point),
            ("decimal", "comma") => options.decimal = Some(DecimalMark::Comma),
            ("arrival-time", "" | "true" | "false") => ignores_times = value != "false",
            _ => {
                let known = "scope, device, device-id, time, time-format, tz, missing, decimal=point|comma and arrival-time";
                let message = format!("{name:.60}={value:.60} is not an option; the options are {known}");
                return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
            }
        }
    }
    Ok(match store(&call, (&scope, PATH), &Body::File(options, ignores_times), &headers, &body) {
        // A sender must not take a few bad rows as a reason to send the good ones again.
        Ok(done) if done.rejected == 0 || done.readings + done.duplicates > 0 => Json(done).into_response(),
        Ok(done) => (StatusCode::BAD_REQUEST, Json(done)).into_response(),
        Err(refusal) => with_retry(refusal.into_response()),
    })
}

/// The readings are durable when this returns.
pub(super) fn store(
    call: &Call,
    (scope, path): (&str, &str),
    kind: &Body,
    headers: &HeaderMap,
    body: &Bytes,
) -> Result<Uploaded> {
    let (intake, catalog) = (&call.shared.intake, call.shared.store().catalog());
    if !call.login.may_append(&catalog, scope) {
        return Err(Refusal::forbidden(Permission::Write));
    }
    let exists = |(bucket, scope): (&str, &str)| {
        catalog.buckets().get(bucket).is_some_and(|it| it.scopes.contains(scope))
    };
    if scope != intake.options.scope && !scope.rsplit_once('.').is_some_and(exists) {
        return Err(Refusal::new(
            StatusCode::NOT_FOUND,
            format!("There is no BUCKET.SCOPE named {scope:.200}"),
        ));
    }
    let text = |name| {
        headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase()
    };
    // Compression is found from the first bytes, as in a file.
    if !matches!(&*text(header::CONTENT_ENCODING), "" | "identity" | "gzip" | "x-gzip" | "zstd") {
        return Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Send the body plain, or in gzip or zstd",
        ));
    }
    if text(header::CONTENT_TYPE).starts_with("multipart/") {
        let message = "Send the file itself as the body, as curl --data-binary @FILE does, and not a form";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    intake.upload(scope, &format!("{path} by {}", call.login.name()), kind, body).map_err(|error| match error
    {
        UploadError::Option(_) => Refusal::new(StatusCode::BAD_REQUEST, error.to_string()),
        UploadError::Refused(reason) => Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason),
    })
}

/// Agents keep their readings and try again after a 503.
pub(super) fn with_retry(response: Response) -> Response {
    let is_passing = response.status() == StatusCode::SERVICE_UNAVAILABLE;
    (is_passing.then_some([(header::RETRY_AFTER, SECONDS_TO_RETRY)]), response).into_response()
}

async fn status(call: Call) -> Result<Json<Value>> {
    call.require(Permission::ReadMetrics, Resource::Store)?;
    let status = &call.shared.intake.status;
    let mut page = json!({"scope": call.shared.intake.options.scope, "refusing": status.refusal()});
    for (source, source_name) in Source::ALL {
        let counts = Count::ALL.map(|(count, name, _)| (name.into(), status.get(source, count).into()));
        page[source_name] = Map::from_iter(counts).into();
    }
    page["mqtt"]["clients"] = status.mqtt_clients.load(Ordering::Relaxed).into();
    page["broker"] = json!(call.shared.config.broker.as_ref().map(|broker| json!({
        "url": broker.url.to_string(),
        "subscribed": status.is_subscribed.load(Ordering::Relaxed),
        "error": *status.broker_error.lock(),
    })));
    Ok(Json(page))
}
