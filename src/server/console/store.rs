//! `/settee/store`: what the store holds, and the room that it takes.

use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::limits::MAX_VALUE_BYTES;
use crate::series::Bounds;
use crate::server::access::{Permission, Resource};
use crate::server::http::{Call, Result};
use crate::{CollectionStats, Stats};

pub fn routes() -> Router {
    Router::new().route("/settee/store", get(summary)).route("/settee/store/collections", get(collections))
}

/// This reads no value, so it can be asked for often.
async fn summary(call: Call) -> Result<Json<Value>> {
    call.require(Permission::ReadMetrics, Resource::Store)?;
    let store = call.shared.store();
    let mut bounds = Bounds::of(&store)?;
    // These name keys, which a role for metrics does not let one read.
    if !call.login.may(Permission::Administer, Resource::Store) {
        bounds.scopes.iter_mut().flat_map(|scope| &mut scope.forwarding).for_each(|it| it.refusals.clear());
    }
    Ok(Json(json!({
        "now": store.time(),
        "writable": store.takes_writes(),
        "damaged_parts": store.known_damage().len(),
        "changes": store.last_seq(),
        "bounds": bounds,
        "connections": call.shared.connections.count(),
    })))
}

async fn collections(call: Call) -> Result<Json<Value>> {
    call.require(Permission::ReadMetrics, Resource::Store)?;
    let Stats { log_bytes, segment_bytes, collections, .. } = call.shared.store().stats()?;
    let collections = collections.iter().map(|stats| {
        let CollectionStats { items, expiring, tombstones, value_bytes, segments, segment_bytes, .. } =
            *stats;
        json!({
            "collection": stats.name.to_string(),
            "items": items,
            "expiring": expiring,
            "tombstones": tombstones,
            "value_bytes": value_bytes,
            "largest_bytes": stats.largest.as_ref().map(|(_, size)| size),
            "segments": segments,
            "segment_bytes": segment_bytes,
        })
    });
    Ok(Json(json!({
        "log_bytes": log_bytes,
        "segment_bytes": segment_bytes,
        "size_limit": MAX_VALUE_BYTES,
        "collections": Vec::from_iter(collections),
    })))
}
