//! Ping, `/health`, and `/metrics` in Prometheus's text format.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use serde_json::{Value, json};

use super::bounds::{self, Summary};
use super::{Anyone, Call, Result};
use crate::server::Shared;
use crate::server::access::{Permission, Resource};

/// The number of responses, by the first digit of their status.
#[derive(Default)]
pub struct Responses([AtomicU64; 5]);

impl Responses {
    pub(super) fn count(&self, status: StatusCode) {
        self.0.get(usize::from(status.as_u16() / 100 - 1)).map(|count| count.fetch_add(1, Ordering::Relaxed));
    }
}

pub fn routes() -> Router {
    Router::new().route("/health", get(health)).route("/metrics", get(metrics))
}

pub async fn ping() -> Json<Value> {
    Json(json!({"status": "OK"}))
}

#[derive(Serialize)]
struct Health {
    status: &'static str,
    #[serde(flatten)]
    summary: Option<Summary>,
}

async fn health(Anyone(visit): Anyone) -> (StatusCode, Json<Health>) {
    let store = visit.shared.store();
    let (code, status) = if !store.takes_writes() {
        (StatusCode::SERVICE_UNAVAILABLE, "failed")
    } else if visit.shared.access.awaits_setup() {
        (StatusCode::SERVICE_UNAVAILABLE, "awaiting-setup")
    } else if store.disk_room().is_some_and(|room| room.is_full) {
        (StatusCode::SERVICE_UNAVAILABLE, "full")
    } else {
        // A restart would not mend damage, and the rest of the store works.
        (StatusCode::OK, if store.known_damage().is_empty() { "ok" } else { "damaged" })
    };
    let is_trusted = visit.login.as_ref().is_some_and(|it| it.may(Permission::ReadMetrics, Resource::Store));
    let summary = visit.shared.bounds.get(&store).map(|bounds| Summary::of(&bounds, is_trusted));
    (code, Json(Health { status, summary }))
}

async fn metrics(call: Call) -> Result<impl IntoResponse> {
    call.require(Permission::ReadMetrics, Resource::Store)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], measure(&call.shared).0))
}

fn measure(shared: &Shared) -> Page {
    let (mut page, store) = (Page::default(), shared.store());
    let catalog = store.catalog();
    page.family("build_info", "The version of Settee", "version", [(env!("CARGO_PKG_VERSION"), 1)]);
    page.single("writable", "Whether the store takes writes", store.takes_writes().into());
    page.single("changes_total", "Changes to items since the store was made", store.last_seq());
    page.single("disk_bytes", "Bytes of segments and log", store.disk_bytes());
    page.single(
        "damaged_parts",
        "Damaged parts of files that have been met",
        store.known_damage().len() as u64,
    );
    shared.bounds.get(&store).inspect(|bounds| bounds::measure(&mut page, bounds));
    page.single("buckets", "Buckets", catalog.buckets().len() as u64);
    page.single("collections", "Collections", catalog.collections().len() as u64);
    page.single("connections", "Open connections on all ports", shared.connections.count() as u64);
    let responses = (1..)
        .zip(&shared.responses.0)
        .map(|(class, count)| (format!("{class}xx"), count.load(Ordering::Relaxed)));
    page.family("http_responses_total", "HTTP responses by status", "status", responses);
    measure_intake(&mut page, shared);
    page
}

fn measure_intake(page: &mut Page, shared: &Shared) {
    let status = &shared.intake.status;
    for (count, name, help) in crate::intake::Count::ALL {
        let counts = crate::intake::Source::ALL.map(|(source, word)| (word, status.get(source, count)));
        page.family(&format!("intake_{name}_total"), help, "source", counts);
    }
    page.single(
        "intake_refusing",
        "Whether the store refused the last readings",
        status.refusal().is_some().into(),
    );
    page.single("mqtt_clients", "Devices connected over MQTT", status.mqtt_clients.load(Ordering::Relaxed));
    if shared.config.broker.is_some() {
        let is_subscribed = status.is_subscribed.load(Ordering::Relaxed);
        page.single(
            "mqtt_subscribed",
            "Whether the subscription at the broker is live",
            is_subscribed.into(),
        );
    }
}

#[derive(Default)]
pub(super) struct Page(String);

impl Page {
    pub fn single(&mut self, name: &str, help: &str, value: u64) {
        self.head(name, help);
        let _ = writeln!(self.0, "settee_{name} {value}");
    }

    pub fn family(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (impl Display, u64)>,
    ) {
        self.head(name, help);
        for (word, value) in values {
            self.sample(name, &[(label, &word.to_string())], value);
        }
    }

    pub fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: u64) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels =
            Vec::from_iter(labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escaped(text))));
        let _ = writeln!(self.0, "settee_{name}{{{}}} {value}", labels.join(","));
    }

    pub fn head(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP settee_{name} {help}\n# TYPE settee_{name} {kind}");
    }
}
