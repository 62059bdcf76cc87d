//! `/settee/fleet`: a scope's devices, one device, and a plot of one of its fields.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{archived, open};
use crate::series::overview::{Column, Device, Field, Filter, Order, Roster, State};
use crate::series::{Derived, MAX_DEVICE_BYTES, SeriesError};
use crate::server::access::Permission;
use crate::server::http::{Call, Form, Refusal, Result};
use crate::{Collection, Keyspace, Series, query};

const DEFAULT_DEVICES: usize = 50;
const MAX_DEVICES: usize = 1000;
const DEFAULT_COLUMNS: u32 = 1000;
const MAX_COLUMNS: u32 = 10_000;
const MAX_AGE_SECONDS: u64 = 3600;
const SHOWN_READINGS: usize = 20;
const MAX_SHOWN_READING_BYTES: usize = 64 << 10;
const STATES: [(&str, State); 2] =
    [("chatty", State { chatty: true, silent: false }), ("silent", State { chatty: false, silent: true })];
const ORDERS: [(&str, Order); 5] = [
    ("serial", Order::Serial),
    ("last_seen", Order::LastSeen),
    ("interval", Order::Interval),
    ("site", Order::Site),
    ("firmware", Order::Firmware),
];

pub fn routes() -> Router {
    Router::new()
        .route("/settee/fleet", get(fleet))
        .route("/settee/fleet/device", get(device))
        .route("/settee/fleet/plot", get(plot))
}

fn refusal(error: SeriesError) -> Refusal {
    match error {
        SeriesError::Store(error) => error.into(),
        SeriesError::Setting { .. } => Refusal::invalid("field", error.to_string()),
        _ => Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

/// The scope that is asked for and its readings, if the caller may read those and these other collections.
fn scope<'a>(call: &Call, form: &'a Form, others: &[&str]) -> Result<(&'a str, Collection)> {
    let scope = form.text("scope").unwrap_or("default._default");
    let name = |collection: &str| {
        let name = format!("{scope}.{collection}").parse::<Keyspace>();
        name.map_err(|_| Refusal::invalid("scope", "scope must be BUCKET.SCOPE"))
    };
    let readable = |name: &Keyspace| open(call, name, &[Permission::Read, Permission::Select]);
    let readings = readable(&name("readings")?)?;
    for other in others {
        let name = name(other)?;
        if call.shared.store().catalog().find(&name).is_ok() {
            readable(&name)?;
        }
    }
    Ok((scope, readings))
}

fn roster(call: &Call, form: &Form, scope: &str) -> Result<Arc<Roster>> {
    let max_age = Duration::from_secs(form.number("max_age", 0..=MAX_AGE_SECONDS)?.unwrap_or(0));
    call.shared.surveyor.roster(&call.shared.store(), scope, max_age).map_err(refusal)
}

fn serial(form: &Form) -> Result<&str> {
    let rule = || Refusal::invalid("device", format!("A device's name has at most {MAX_DEVICE_BYTES} bytes"));
    Some(form.required("device")?).filter(|name| name.len() <= MAX_DEVICE_BYTES).ok_or_else(rule)
}

fn time(form: &Form, field: &'static str) -> Result<Option<Timestamp>> {
    let rule = |_| Refusal::invalid(field, format!("{field} must be a time such as 2026-12-01T08:00:00Z"));
    form.text(field).map(|text| text.parse().map_err(rule)).transpose()
}

#[derive(Serialize)]
struct Judged<'a> {
    #[serde(flatten)]
    device: &'a Device,
    #[serde(flatten)]
    state: State,
}

async fn fleet(call: Call, form: Form) -> Result<Json<Value>> {
    form.allow_only(&["scope", "search", "state", "sort", "descending", "offset", "limit", "max_age"])?;
    let (scope, held) = scope(&call, &form, &["devices"])?;
    let filter = Filter {
        search: form.text("search").unwrap_or_default(),
        state: form.choice("state", &STATES)?.unwrap_or_default(),
    };
    let order = form.choice("sort", &ORDERS)?.unwrap_or_default();
    let descending = form.flag("descending")?.unwrap_or(false);
    let offset = form.number("offset", 0..=u32::MAX as usize)?.unwrap_or(0);
    let limit = form.number("limit", 0..=MAX_DEVICES)?.unwrap_or(DEFAULT_DEVICES);
    let (roster, store) = (roster(&call, &form, scope)?, call.shared.store());
    let Derived { rollups, anomaly } = store.derived(scope).map_err(refusal)?;
    let now = store.time();
    let matching = roster.matching(filter, now);
    let matched = matching.len();
    let page = order.page(matching, descending, offset, limit).into_iter();
    Ok(Json(json!({
        "now": now,
        "newest": roster.newest(now),
        "counts": roster.counts(now),
        "usual_interval": roster.usual_interval,
        "fields": roster.fields,
        "rollups": Vec::from_iter(rollups.iter().filter_map(|field| Derived::rollup_name(field).ok())),
        "anomaly": anomaly,
        "archived": archived(&held),
        "matched": matched,
        "devices": Vec::from_iter(page.map(|device| Judged { device, state: roster.state(device, now) })),
    })))
}

async fn device(call: Call, form: Form) -> Result<Json<Value>> {
    form.allow_only(&["scope", "device", "to", "max_age"])?;
    let (scope, held) = scope(&call, &form, &["devices"])?;
    let (serial, to) = (serial(&form)?, time(&form, "to")?);
    let (roster, store) = (roster(&call, &form, scope)?, call.shared.store());
    let series = Series::held(&store, scope).map_err(refusal)?;
    let (span, known) = (series.span(serial).map_err(refusal)?, roster.device(serial));
    if span.is_none() && known.is_none() {
        return Err(Refusal::new(StatusCode::NOT_FOUND, format!("There is no device {serial} in {scope}")));
    }
    let last = span.map_or(Timestamp::MIN, |(_, last)| last);
    let latest = series.latest(serial, to.unwrap_or(last).min(last), SHOWN_READINGS).map_err(refusal)?;
    let readings = latest.iter().map(|reading| {
        let json = Some(reading.json()).filter(|json| json.len() <= MAX_SHOWN_READING_BYTES);
        json!({"time": reading.time(), "size": reading.json().len(), "text": json.map(String::from_utf8_lossy)})
    });
    let now = store.time();
    Ok(Json(json!({
        "now": now,
        "device": known.map(|device| Judged { device, state: roster.state(device, now) }),
        "usual_interval": roster.usual_interval,
        "first": span.map(|(first, _)| first),
        "last": span.map(|(_, last)| last),
        "archived": archived(&held),
        "fields": Field::all_in(&latest),
        "readings": Vec::from_iter(readings),
    })))
}

async fn plot(call: Call, form: Form) -> Result<Json<Value>> {
    form.allow_only(&["scope", "device", "field", "from", "to", "columns"])?;
    let ((scope, _), serial) = (scope(&call, &form, &[])?, serial(&form)?);
    let required =
        |field| time(&form, field)?.ok_or_else(|| Refusal::invalid(field, "The value must be supplied"));
    let (field, from, to) = (form.required("field")?, required("from")?, required("to")?);
    if to < from {
        return Err(Refusal::invalid("to", "to must not be before from"));
    }
    let slices = form.number("columns", 1..=MAX_COLUMNS)?.unwrap_or(DEFAULT_COLUMNS);
    let series = Series::held(&call.shared.store(), scope).map_err(refusal)?;
    let columns = series.outline(serial, field, from..=to, slices).map_err(refusal)?;
    let each = |part: fn(&Column) -> Value| Vec::from_iter(columns.iter().map(part));
    Ok(Json(json!({
        "first": each(|column| column.first.as_millisecond().into()),
        "last": each(|column| column.last.as_millisecond().into()),
        "count": each(|column| column.count.into()),
        "min": each(|column| number(&column.min)),
        "max": each(|column| number(&column.max)),
        "mean": each(|column| column.mean.into()),
    })))
}

fn number(value: &query::Value) -> Value {
    if let query::Value::Int(whole) = *value { whole.into() } else { value.as_f64().into() }
}
