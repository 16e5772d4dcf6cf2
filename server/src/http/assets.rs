//! The files that `build.rs` embedded.

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;

/// It changes with the files' content, so that they may be cached for good.
pub const PREFIX: &str = concat!("/assets/", env!("PLIMSOLL_ASSET_VERSION"));
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

pub fn has_wasm() -> bool {
    file("app_bg.wasm").is_some()
}

pub fn file(name: &str) -> Option<&'static [u8]> {
    FILES.iter().find(|file| file.0 == name).map(|file| file.1)
}

pub fn router() -> Router {
    let serve = async |Path(name): Path<String>| {
        let media_type = match name.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            Some("wasm") => "application/wasm",
            _ => "application/octet-stream",
        };
        let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "public, max-age=31536000, immutable")];
        file(&name).map(|bytes| (headers, bytes)).ok_or(StatusCode::NOT_FOUND)
    };
    Router::new().route(&format!("{PREFIX}/{{name}}"), get(serve))
}
