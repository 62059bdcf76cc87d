//! The console's own files, which are compiled in. They hold no data, so they need no login.

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use xxhash_rust::xxh3::xxh3_64;

use crate::server::http::{Refusal, Result};

/// Where the console is.
pub const ROOT: &str = "/ui/";

/// The page may load its own files and call its own server. It cannot turn text into markup, script or style.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "index.html" "icon.svg" "style/theme.css" "style/parts.css" "style/pages.css" "main.js" "login.js"
    "lib/api.js" "lib/dom.js" "lib/format.js" "lib/json.js" "lib/route.js" "lib/widgets.js"
    "plot/plot.js" "plot/draw.js" "plot/ticks.js"
    "fleet/page.js" "fleet/devices.js" "fleet/trends.js" "fleet/device.js"
    "items/page.js" "items/item.js" "items/body.js" "items/bytes.js" "items/metadata.js"
    "query/page.js" "query/editor.js" "query/results.js" "query/plan.js"
    "store/page.js" "store/forwarding.js"
};

pub fn routes() -> Router {
    let to_root = get(async || Redirect::temporary(ROOT));
    Router::new()
        .route("/", to_root.clone())
        .route("/ui", to_root)
        .route(ROOT, get(async |headers: HeaderMap| file("index.html", &headers)))
        .route("/ui/{*name}", get(async |Path(name): Path<String>, headers: HeaderMap| file(&name, &headers)))
}

fn file(name: &str, request: &HeaderMap) -> Result<Response> {
    let found = FILES.iter().find(|(own, _)| *own == name);
    let (_, text) =
        found.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "The console has no such file"))?;
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let version = format!("\"{:016x}\"", xxh3_64(text.as_bytes()));
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &version),
    ];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == version) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    Ok((headers, *text).into_response())
}
