//! Scopes and collections: `/pools/default/buckets/{bucket}/scopes`.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Call, Form, Refusal, Result};
use crate::server::access::{Permission, Resource};
use crate::server::bucket::{self, BucketProperties};
use crate::server::topology;
use crate::{Catalog, CollectionSettings, Error, Keyspace, MaxTtl, Store};

pub fn routes() -> Router {
    const SCOPES: &str = "/pools/default/buckets/{bucket}/scopes";
    Router::new()
        .route(SCOPES, get(manifest).post(create_scope))
        .route(&format!("{SCOPES}/{{scope}}"), delete(drop_scope))
        .route(&format!("{SCOPES}/{{scope}}/collections"), post(create))
        .route(&format!("{SCOPES}/{{scope}}/collections/{{collection}}"), delete(remove).patch(update))
}

async fn manifest(call: Call, Path(bucket): Path<String>) -> Result<Json<Option<Value>>> {
    Ok(Json(topology::manifest(&*call.catalog_with(&bucket)?, &bucket)))
}

async fn create_scope(call: Call, Path(bucket): Path<String>, form: Form) -> Result<Json<Value>> {
    change(&call, &bucket, |store, _| {
        call.shared.access.forget_dropped()?;
        Ok(store.create_scope(&bucket, form.required("name")?)?)
    })
}

async fn drop_scope(call: Call, Path((bucket, scope)): Path<(String, String)>) -> Result<Json<Value>> {
    change(&call, &bucket, |store, _| {
        store.drop_scope(&bucket, &scope)?;
        Ok(call.shared.access.forget_dropped()?)
    })
}

async fn create(
    call: Call,
    Path((bucket, scope)): Path<(String, String)>,
    form: Form,
) -> Result<Json<Value>> {
    change(&call, &bucket, |store, catalog| {
        let name = Keyspace { bucket: bucket.clone(), scope, collection: form.required("name")?.into() };
        check_scope(catalog, &name)?;
        // In a full name a dot would move the other parts.
        if name.collection.contains('.') {
            return Err(Refusal::invalid("name", "A collection's name cannot contain a dot"));
        }
        let properties = BucketProperties::of(catalog, &bucket);
        let usual = properties.has_history() && properties.history_default;
        let history = history(&form, &properties)?.unwrap_or(usual);
        let collection =
            store.create_collection(&name.to_string(), settings(&form, CollectionSettings::default())?)?;
        Ok(bucket::set_history(store, collection.id(), history)?)
    })
}

async fn update(call: Call, Path(name): Path<Keyspace>, form: Form) -> Result<Json<Value>> {
    change(&call, &name.bucket, |store, catalog| {
        check_scope(catalog, &name)?;
        let info = catalog.find(&name)?;
        let history = history(&form, &BucketProperties::of(catalog, &name.bucket))?;
        store.collection(&name.to_string())?.set(settings(&form, info.settings)?)?;
        Ok(history.map_or(Ok(()), |history| bucket::set_history(store, info.id, history))?)
    })
}

async fn remove(call: Call, Path(name): Path<Keyspace>) -> Result<Json<Value>> {
    change(&call, &name.bucket, |store, catalog| {
        check_scope(catalog, &name)?;
        store.drop_collection(&catalog.find(&name)?.name.to_string())?;
        Ok(call.shared.access.forget_dropped()?)
    })
}

/// Makes a change to a bucket's manifest, and replies with the manifest's new version.
fn change(
    call: &Call,
    bucket: &str,
    edit: impl FnOnce(&Store, &Catalog) -> Result<()>,
) -> Result<Json<Value>> {
    call.require(Permission::ManageScopes, Resource::Bucket(bucket))?;
    let _managing = call.shared.managing.lock();
    let store = call.shared.store();
    edit(&store, &*call.catalog_with(bucket)?)?;
    Ok(Json(json!({"uid": topology::manifest_uid(&store.catalog())})))
}

fn check_scope(catalog: &Catalog, name: &Keyspace) -> Result<()> {
    let scope = catalog.buckets().get(&name.bucket).and_then(|bucket| bucket.scopes.get(&name.scope));
    Ok(scope.map(drop).ok_or_else(|| Error::ScopeNotFound(name.scope.clone()))?)
}

fn settings(form: &Form, old: CollectionSettings) -> Result<CollectionSettings> {
    let max_ttl = form.number("maxTTL", -1..=i32::MAX)?.map(|seconds| match seconds {
        ..0 => MaxTtl::Unlimited,
        0 => MaxTtl::Inherit,
        1.. => MaxTtl::Seconds(seconds.unsigned_abs()),
    });
    Ok(CollectionSettings { max_ttl: max_ttl.unwrap_or(old.max_ttl), ..old })
}

fn history(form: &Form, properties: &BucketProperties) -> Result<Option<bool>> {
    match form.flag("history")? {
        Some(true) if !properties.has_history() => Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "history is not allowed on this type of bucket: it needs the storageBackend magma",
        )),
        history => Ok(history),
    }
}
