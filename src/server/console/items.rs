//! `/settee/items` and `/settee/item`: listing, reading and changing items.

use axum::body::Bytes;
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{archived, open};
use crate::browse::{self, Edit, Listed};
use crate::limits::MAX_VALUE_BYTES;
use crate::server::access::{Permission, Resource};
use crate::server::http::{Call, Form, Refusal, Result};
use crate::{Cas, Collection, Datatype, Error, Expiry, Item, KeyRange};

pub const ITEM: &str = "/settee/item";
const DEFAULT_ITEMS: usize = 100;
const MAX_ITEMS: usize = 1000;
/// The fields that name an item.
const NAME: [&str; 3] = ["collection", "key", "key_base64"];

pub fn routes() -> Router {
    Router::new()
        .route("/settee/items", get(list))
        .route(ITEM, get(describe).put(put).patch(patch).delete(delete))
        .route("/settee/item/body", get(body))
}

fn refusal(error: Error) -> Refusal {
    let status = match error {
        Error::NotFound => StatusCode::NOT_FOUND,
        Error::Archived { .. } => StatusCode::GONE,
        Error::DiskLimit { .. } => StatusCode::INSUFFICIENT_STORAGE,
        Error::CasMismatch | Error::Exists => StatusCode::CONFLICT,
        Error::Locked => StatusCode::LOCKED,
        Error::ValueTooLarge { .. } | Error::SystemXattrsTooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
        Error::KeyLength { .. }
        | Error::ExpiryTooLate
        | Error::InvalidXattrName { .. }
        | Error::ReadOnlyXattr(_)
        | Error::PathTooLong { .. }
        | Error::Path { .. } => StatusCode::BAD_REQUEST,
        _ => return error.into(),
    };
    Refusal::new(status, error.to_string())
}

fn collection(call: &Call, form: &Form, permission: Permission) -> Result<Collection> {
    let name = form.required("collection")?.parse();
    open(
        call,
        &name.map_err(|cause: Error| Refusal::invalid("collection", cause.to_string()))?,
        &[permission],
    )
}

/// A key that is given as text, or else in base64.
fn key_in(form: &Form, text: &'static str, base64: &'static str) -> Result<Option<Vec<u8>>> {
    match (form.text(text), form.text(base64)) {
        (Some(_), Some(_)) => Err(Refusal::invalid(base64, format!("Give {text} or {base64}, and not both"))),
        (None, Some(encoded)) => {
            let rule = |_| Refusal::invalid(base64, format!("{base64} must be base64"));
            BASE64_STANDARD.decode(encoded).map(Some).map_err(rule)
        }
        (text, None) => Ok(text.map(Vec::from)),
    }
}

/// The collection and the key of a call that takes these other fields.
fn target(
    call: &Call,
    form: &Form,
    permission: Permission,
    others: &[&str],
) -> Result<(Collection, Vec<u8>)> {
    form.allow_only(&[&NAME, others].concat())?;
    let collection = collection(call, form, permission)?;
    let key = key_in(form, "key", "key_base64")?;
    Ok((collection, key.ok_or_else(|| Refusal::invalid("key", "The value must be supplied"))?))
}

fn cas(form: &Form) -> Result<Option<Cas>> {
    Ok(form.number("cas", 1..=u64::MAX)?.map(Cas))
}

fn required_cas(form: &Form) -> Result<Cas> {
    cas(form)?.ok_or_else(|| Refusal::invalid("cas", "The CAS of the version to change must be supplied"))
}

fn written(cas: crate::Result<Cas>) -> Result<Json<Value>> {
    Ok(Json(json!({"cas": cas.map_err(refusal)?.to_string()})))
}

/// A key as text, and also in base64 if that loses some of it.
fn show_key(key: &[u8]) -> (String, Option<String>) {
    (String::from_utf8_lossy(key).into(), str::from_utf8(key).is_err().then(|| BASE64_STANDARD.encode(key)))
}

async fn list(call: Call, form: Form) -> Result<Json<Value>> {
    form.allow_only(&["collection", "prefix", "after", "after_base64", "limit", "largest"])?;
    let collection = collection(&call, &form, Permission::Read)?;
    let range = KeyRange::prefix(form.text("prefix").unwrap_or_default());
    let range = key_in(&form, "after", "after_base64")?.into_iter().fold(range, KeyRange::after);
    let limit = form.number("limit", 1..=MAX_ITEMS)?.unwrap_or(DEFAULT_ITEMS);
    let find = if form.flag("largest")? == Some(true) { browse::largest } else { browse::first };
    let found = find(&collection, range, limit + 1)?;
    let items = found.iter().take(limit).map(|Listed { key, size, expiry }| {
        let (key, key_base64) = show_key(key);
        json!({"key": key, "key_base64": key_base64, "size": size, "expiration": expiry})
    });
    Ok(Json(json!({
        "items": Vec::from_iter(items),
        "more": found.len() > limit,
        "size_limit": MAX_VALUE_BYTES,
        "archived": archived(&collection),
    })))
}

async fn describe(call: Call, form: Form) -> Result<Json<Value>> {
    let (collection, key) = target(&call, &form, Permission::Read, &["max_bytes"])?;
    let most = form.number("max_bytes", 0..=MAX_VALUE_BYTES)?.unwrap_or(MAX_VALUE_BYTES);
    let Item { value, meta, .. } = collection.get(&key).map_err(refusal)?;
    let sees_all = call.login.may(Permission::ReadSystemXattrs, Resource::Collection(&collection.info()?));
    let xattrs = meta.xattrs().iter().filter(|(name, _)| sees_all || !name.starts_with('_'));
    let xattrs = xattrs.map(|(name, json)| json!({"name": name, "text": String::from_utf8_lossy(json)}));
    let (key, key_base64) = show_key(&key);
    Ok(Json(json!({
        "key": key,
        "key_base64": key_base64,
        "cas": meta.cas.to_string(),
        "locked": meta.cas == Cas::LOCKED,
        "rev": meta.rev,
        "expiration": meta.expiry,
        "flags": meta.flags(),
        "type": if meta.datatype() == Datatype::Json { "json" } else { "binary" },
        "size": browse::counted_size(&meta),
        "size_limit": MAX_VALUE_BYTES,
        "xattrs": Vec::from_iter(xattrs),
        "body_bytes": value.len(),
        "body_base64": BASE64_STANDARD.encode(&value[..value.len().min(most)]),
    })))
}

async fn body(call: Call, form: Form) -> Result<impl IntoResponse> {
    let (collection, key) = target(&call, &form, Permission::Read, &[])?;
    // No browser is to take it for a page of this site.
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_DISPOSITION, "attachment")];
    Ok((headers, collection.get(key).map_err(refusal)?.value))
}

async fn put(call: Call, uri: Uri, body: Bytes) -> Result<Json<Value>> {
    let form = Form::of_query(&uri);
    let (collection, key) = target(&call, &form, Permission::Write, &["cas"])?;
    written(match cas(&form)? {
        Some(cas) => Edit::Body(&body).apply(&collection, &key, cas),
        None => browse::create(&collection, &key, &body),
    })
}

async fn patch(call: Call, form: Form) -> Result<Json<Value>> {
    let (collection, key) =
        target(&call, &form, Permission::Write, &["cas", "expiration", "xattr", "value"])?;
    let edit = match (form.number("expiration", 0..=u64::MAX)?, form.text("xattr"), form.text("value")) {
        (Some(time), None, None) => Edit::Expiry(Expiry::At(time)),
        (None, Some(path), value) => {
            if path.starts_with('_') {
                call.require(Permission::WriteSystemXattrs, Resource::Collection(&collection.info()?))?;
            }
            Edit::Xattr(path, value)
        }
        _ => {
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                "Give either expiration, or xattr and its value",
            ));
        }
    };
    written(edit.apply(&collection, &key, required_cas(&form)?))
}

async fn delete(call: Call, form: Form) -> Result<Json<Value>> {
    let (collection, key) = target(&call, &form, Permission::Write, &["cas"])?;
    written(collection.remove_with(key, Some(required_cas(&form)?)).map(|removed| removed.cas))
}
