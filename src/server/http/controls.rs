//! `/settee/`: the test controls and the traffic profile.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Call, Form, Refusal, Result};
use crate::server::Shared;
use crate::server::access::{Permission, Resource};
use crate::server::controls::ControlError;
use crate::server::controls::faults::{Armed, Effect, Fault, MAX_FAULTS, READS, WRITES};
use crate::server::profile::Pattern;

const DEFAULT_CHECKPOINT: &str = "default";
const MAX_NAME_BYTES: usize = 100;
const MAX_DELAY_MS: u64 = 600_000;
const KINDS: [(&str, Effect); 5] = [
    ("temporary_failure", Effect::TemporaryFailure),
    ("latency", Effect::Latency(Duration::ZERO)),
    ("disconnect", Effect::Disconnect),
    ("cas_conflict", Effect::CasConflict),
    ("lost_ack", Effect::LostAck),
];
const CALLS: [(&str, &str); 13] = [
    ("GET /settee/clock", "The store's time, and how far it has been advanced"),
    ("POST /settee/clock", "advance=SECONDS moves the store's clock on"),
    (
        "POST /settee/reset",
        "Puts the store and its clock back as they were when the server was ready, and clears the faults",
    ),
    ("POST /settee/checkpoint", "Keeps the whole store's state under name=NAME, or else as `default`"),
    ("POST /settee/restore", "Puts back the checkpoint name=NAME, or else `default`. Faults stay"),
    ("GET /settee/checkpoints", "The checkpoints' names"),
    ("DELETE /settee/checkpoints/NAME", "Deletes a checkpoint"),
    (
        "POST /settee/faults",
        "Adds a fault of kind=KIND. op=OPERATION,…, prefix=TEXT, collection=BUCKET.SCOPE.COLLECTION and count=N narrow it; latency takes delay_ms=N",
    ),
    ("GET /settee/faults", "The faults, and how many requests each has met"),
    ("DELETE /settee/faults", "Clears all faults"),
    ("DELETE /settee/faults/ID", "Clears one fault"),
    ("GET /settee/profile", "The writes so far, by key pattern. On any store"),
    ("DELETE /settee/profile", "Gives the profile, and starts it afresh. On any store"),
];

pub fn routes() -> Router {
    Router::new()
        .route("/settee", get(describe))
        .route("/settee/", get(describe))
        .route("/settee/clock", get(clock).post(advance))
        .route("/settee/reset", post(reset))
        .route("/settee/checkpoint", post(checkpoint))
        .route("/settee/restore", post(restore))
        .route("/settee/checkpoints", get(checkpoints))
        .route("/settee/checkpoints/{name}", delete(delete_checkpoint))
        .route("/settee/faults", get(faults).post(add_fault).delete(clear_faults))
        .route("/settee/faults/{id}", delete(clear_fault))
        .route("/settee/profile", get(profile).delete(take_profile))
}

/// A full administrator of a temporary store.
struct Tester(Arc<Shared>);

impl FromRequestParts<()> for Tester {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self> {
        let call = Call::from_request_parts(head, &()).await?;
        call.require(Permission::Administer, Resource::Store)?;
        let rule =
            "Test controls work only on a temporary store: start the server with `settee serve --temp`";
        let is_temporary = call.shared.store().is_temporary();
        is_temporary
            .then(|| Self(call.shared.clone()))
            .ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, rule))
    }
}

impl From<ControlError> for Refusal {
    fn from(error: ControlError) -> Self {
        match error {
            ControlError::NoCheckpoint(_) => Self::new(StatusCode::NOT_FOUND, error.to_string()),
            ControlError::TooManyCheckpoints => Self::invalid("name", error.to_string()),
            ControlError::Access(error) => error.into(),
            ControlError::Store(error) => error.into(),
        }
    }
}

async fn describe(call: Call) -> Result<Json<Value>> {
    call.require(Permission::Administer, Resource::Store)?;
    Ok(Json(json!({
        "about": "Test controls, for a store served with --temp. Fields go in the query string or a form-encoded body",
        "enabled": call.shared.store().is_temporary(),
        "calls": CALLS.map(|(call, does)| json!({"call": call, "does": does})),
        "fault_kinds": KINDS.map(|(name, _)| name),
        "fault_operations": {"read": READS, "write": WRITES},
    })))
}

async fn clock(Tester(shared): Tester) -> Json<Value> {
    let store = shared.store();
    let now = store.time();
    Json(json!({"now": now, "unix": now.as_second(), "advanced": store.clock_ahead().as_secs_f64()}))
}

async fn advance(tester: Tester, form: Form) -> Result<Json<Value>> {
    form.allow_only(&["advance"])?;
    let by =
        form.required("advance")?.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let rule = "advance must be a number of seconds, 0 or more; a restore or a reset takes the clock back";
    tester.0.store().advance_clock(by.ok_or_else(|| Refusal::invalid("advance", rule))?)?;
    Ok(clock(tester).await)
}

async fn reset(tester: Tester, form: Form) -> Result<Json<Value>> {
    form.allow_only(&[])?;
    tester.0.reset()?;
    Ok(Json(json!({})))
}

fn name_in(form: &Form) -> Result<&str> {
    form.allow_only(&["name"])?;
    let name = form.text("name").unwrap_or(DEFAULT_CHECKPOINT);
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len())
        && !name.starts_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    let rule = "name must be 1 to 100 of A-Z a-z 0-9 _ - . and must not start with .";
    fits.then_some(name).ok_or_else(|| Refusal::invalid("name", rule))
}

async fn checkpoint(Tester(shared): Tester, form: Form) -> Result<Json<Value>> {
    let name = name_in(&form)?;
    shared.checkpoint(name)?;
    Ok(Json(json!({"name": name})))
}

async fn restore(Tester(shared): Tester, form: Form) -> Result<Json<Value>> {
    let name = name_in(&form)?;
    shared.restore(name)?;
    Ok(Json(json!({"name": name})))
}

async fn checkpoints(Tester(shared): Tester) -> Json<Vec<String>> {
    Json(shared.controls.checkpoint_names())
}

async fn delete_checkpoint(Tester(shared): Tester, Path(name): Path<String>) -> Result<Json<Value>> {
    shared.controls.delete_checkpoint(&name)?;
    Ok(Json(json!({"name": name})))
}

fn read_fault(form: &Form) -> Result<Fault> {
    form.allow_only(&["kind", "op", "prefix", "collection", "count", "delay_ms"])?;
    form.required("kind")?;
    let effect = match (form.choice("kind", &KINDS)?, form.number("delay_ms", 1..=MAX_DELAY_MS)?) {
        (Some(Effect::Latency(_)), Some(delay)) => Effect::Latency(Duration::from_millis(delay)),
        (Some(Effect::Latency(_)), None) => {
            return Err(Refusal::invalid("delay_ms", "latency needs delay_ms"));
        }
        (Some(effect), None) => effect,
        _ => return Err(Refusal::invalid("delay_ms", "delay_ms is only for latency")),
    };
    let collection = form.text("collection").map(str::parse).transpose();
    Ok(Fault {
        effect,
        operations: read_operations(form, effect)?,
        prefix: form.text("prefix").unwrap_or_default().into(),
        collection: collection
            .map_err(|cause: crate::Error| Refusal::invalid("collection", cause.to_string()))?,
        count: form.number("count", 1..=u32::MAX.into())?,
    })
}

/// Those that are named, or else all that the effect can befall.
fn read_operations(form: &Form, effect: Effect) -> Result<Vec<&'static str>> {
    const WITH_CAS: [&str; 8] =
        ["upsert", "replace", "remove", "increment", "decrement", "append", "prepend", "mutate_in"];
    let possible = match effect {
        Effect::CasConflict => WITH_CAS.to_vec(),
        Effect::LostAck => WRITES.to_vec(),
        _ => [&READS[..], &WRITES].concat(),
    };
    let is_named =
        |word: &str, name: &str| word == name || word == if READS.contains(&name) { "read" } else { "write" };
    let words = Vec::from_iter(form.list("op"));
    if let Some(word) = words.iter().find(|word| !possible.iter().any(|name| is_named(word, name))) {
        let rule = format!("This kind of fault is for {}, and not for {word}", possible.join(", "));
        return Err(Refusal::invalid("op", rule));
    }
    let is_wanted = |name: &&str| words.is_empty() || words.iter().any(|word| is_named(word, name));
    Ok(possible.into_iter().filter(is_wanted).collect())
}

fn show_fault(armed: &Armed) -> Value {
    let Fault { effect, operations, prefix, collection, .. } = &armed.fault;
    let kind = KINDS.iter().find(|(_, kind)| std::mem::discriminant(kind) == std::mem::discriminant(effect));
    json!({
        "id": armed.id,
        "kind": kind.map(|(name, _)| name),
        "op": operations,
        "prefix": prefix,
        "collection": collection.as_ref().map(ToString::to_string),
        "delay_ms": if let Effect::Latency(delay) = effect { Some(delay.as_millis() as u64) } else { None },
        "hits": armed.hits,
        "remaining": armed.remaining(),
    })
}

async fn add_fault(Tester(shared): Tester, form: Form) -> Result<Json<Value>> {
    let full = || Refusal::new(StatusCode::BAD_REQUEST, format!("There are {MAX_FAULTS} faults already"));
    Ok(Json(show_fault(&shared.controls.faults.add(read_fault(&form)?).ok_or_else(full)?)))
}

async fn faults(Tester(shared): Tester) -> Json<Value> {
    Json(shared.controls.faults.list().iter().map(show_fault).collect())
}

async fn clear_faults(Tester(shared): Tester, form: Form) -> Result<Json<Value>> {
    form.allow_only(&[])?;
    shared.controls.faults.clear();
    Ok(Json(json!({})))
}

async fn clear_fault(Tester(shared): Tester, Path(id): Path<String>) -> Result<Json<Value>> {
    let armed = id.parse().ok().and_then(|id| shared.controls.faults.remove(id));
    let missing = || Refusal::new(StatusCode::NOT_FOUND, format!("There is no fault {id}"));
    Ok(Json(show_fault(&armed.ok_or_else(missing)?)))
}

async fn profile(call: Call) -> Result<Json<Vec<Pattern>>> {
    call.require(Permission::Administer, Resource::Store)?;
    Ok(Json(call.shared.profile.patterns()))
}

async fn take_profile(call: Call) -> Result<Json<Vec<Pattern>>> {
    call.require(Permission::Administer, Resource::Store)?;
    Ok(Json(call.shared.profile.take()))
}
