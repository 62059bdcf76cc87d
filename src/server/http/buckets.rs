//! Buckets: `/pools/default/buckets`, and their configs.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Call, Form, Refusal, Result, bucket_form, node};
use crate::query::MAX_BUCKETS;
use crate::server::access::{Permission, Resource};
use crate::server::bucket::{self, BucketProperties};
use crate::{BucketSettings, Catalog, CollectionInfo, Error, Stats};

/// Counting reads every item's metadata, and SDKs get a bucket often. A larger store counts only if asked to.
const MAX_BYTES_COUNTED_UNASKED: u64 = 64 << 20;

pub fn routes() -> Router {
    Router::new()
        .route("/pools/default/buckets", get(list).post(create))
        .route("/pools/default/buckets/{bucket}", get(show).post(update).delete(remove))
        .route("/pools/default/buckets/{bucket}/controller/doFlush", post(flush))
        .route("/pools/default/b/{bucket}", get(config))
}

async fn list(call: Call, form: Form) -> Result<Json<Vec<Value>>> {
    let (catalog, stats) = (call.shared.store().catalog(), stats(&call, &form)?);
    let names = catalog.buckets().keys().filter(|name| call.login.may_open(name));
    names.map(|name| describe(&call, &catalog, name, stats.as_ref())).collect::<Result<_>>().map(Json)
}

async fn show(call: Call, Path(name): Path<String>, form: Form) -> Result<Json<Value>> {
    let catalog = call.catalog_with(&name)?;
    describe(&call, &catalog, &name, stats(&call, &form)?.as_ref()).map(Json)
}

async fn config(call: Call, Path(name): Path<String>) -> Result<Json<Value>> {
    config_of(&call, &*call.catalog_with(&name)?, &name).map(Json)
}

async fn create(call: Call, form: Form) -> Result<StatusCode> {
    call.require(Permission::ManageCluster, Resource::Store)?;
    let name =
        form.text("name").ok_or_else(|| Refusal::invalid("name", "Bucket name needs to be specified"))?;
    let properties = bucket_form::create(&form)?;
    let settings = bucket_form::settings(&form, BucketSettings::default())?;
    let _managing = call.shared.managing.lock();
    let store = call.shared.store();
    if store.catalog().buckets().len() >= MAX_BUCKETS {
        return Err(Refusal::invalid("name", format!("Cannot create more than {MAX_BUCKETS} buckets")));
    }
    call.shared.access.forget_dropped()?;
    store.create_bucket(name, settings)?;
    properties.save(&store, name)?;
    for info in collections_of(&store.catalog(), name) {
        bucket::set_history(&store, info.id, properties.has_history() && properties.history_default)?;
    }
    Ok(StatusCode::ACCEPTED)
}

async fn update(call: Call, Path(name): Path<String>, form: Form) -> Result<()> {
    call.require(Permission::ManageBucket, Resource::Bucket(&name))?;
    let _managing = call.shared.managing.lock();
    let (store, catalog) = (call.shared.store(), call.catalog_with(&name)?);
    let properties = bucket_form::update(&form, properties_of(&call, &catalog, &name))?;
    store.set_bucket(&name, bucket_form::settings(&form, catalog.buckets()[&name].settings)?)?;
    Ok(properties.save(&store, &name)?)
}

async fn remove(call: Call, Path(name): Path<String>) -> Result<()> {
    call.require(Permission::ManageBucket, Resource::Bucket(&name))?;
    let _managing = call.shared.managing.lock();
    call.shared.store().drop_bucket(&name)?;
    Ok(call.shared.access.forget_dropped()?)
}

async fn flush(call: Call, Path(name): Path<String>) -> Result<()> {
    call.require(Permission::ManageBucket, Resource::Bucket(&name))?;
    let _managing = call.shared.managing.lock();
    let (store, catalog) = (call.shared.store(), call.catalog_with(&name)?);
    if !properties_of(&call, &catalog, &name).flush_enabled {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "Flush is disabled for the bucket"));
    }
    // Oldest first, so that what is derived from a collection is cleared after it.
    for info in collections_of(&catalog, &name) {
        store.collection(&info.name.to_string())?.clear()?;
    }
    Ok(())
}

/// A temporary store is for tests, which flush the buckets that it starts with.
fn properties_of(call: &Call, catalog: &Catalog, name: &str) -> BucketProperties {
    let usual =
        || BucketProperties { flush_enabled: call.shared.store().is_temporary(), ..Default::default() };
    BucketProperties::saved(catalog, name).unwrap_or_else(usual)
}

fn collections_of<'a>(catalog: &'a Catalog, bucket: &str) -> impl Iterator<Item = &'a CollectionInfo> {
    catalog.collections().iter().filter(move |info| info.name.bucket == bucket)
}

fn stats(call: &Call, form: &Form) -> Result<Option<Stats>> {
    let store = call.shared.store();
    Ok(match form.flag("basic_stats")? {
        Some(true) => Some(store.stats()?),
        // Damage must not keep a client from the bucket's settings.
        None if store.disk_bytes() <= MAX_BYTES_COUNTED_UNASKED => store.stats().ok(),
        _ => None,
    })
}

fn config_of(call: &Call, catalog: &Catalog, name: &str) -> Result<Value> {
    let config = call.shared.topology.bucket_config(catalog, name, &call.host);
    Ok(config.ok_or_else(|| Error::BucketNotFound(name.into()))?)
}

fn describe(call: &Call, catalog: &Catalog, name: &str, stats: Option<&Stats>) -> Result<Value> {
    let mut bucket = config_of(call, catalog, name)?;
    let properties = properties_of(call, catalog, name);
    bucket_form::show(&properties, catalog.buckets()[name].settings, &mut bucket);
    let uri = format!("/pools/default/buckets/{}", name.replace('%', "%25"));
    bucket["controllers"] = json!({});
    if properties.flush_enabled {
        bucket["controllers"]["flush"] = format!("{uri}/controller/doFlush").into();
    }
    bucket["uri"] = uri.into();
    bucket["nodes"] = json!([node::describe(call)]);
    if let Some(stats) = stats {
        let own = || stats.collections.iter().filter(|collection| collection.name.bucket == name);
        bucket["basicStats"] = json!({
            "itemCount": own().map(|collection| collection.items).sum::<u64>(),
            "dataUsed": own().map(|collection| collection.value_bytes).sum::<u64>(),
            "diskUsed": own().map(|collection| collection.segment_bytes).sum::<u64>(),
        });
    }
    Ok(bucket)
}
