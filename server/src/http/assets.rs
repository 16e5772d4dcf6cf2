//! The files that `build.rs` embedded.

use axum::Router;
use axum::extract::Path;
use axum::http::header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use plimsoll_app::shell::Site;

use super::responses::media_type;

/// It changes with the files' content, so that they may be cached for good.
const PREFIX: &str = concat!("/assets/", env!("PLIMSOLL_ASSET_VERSION"));
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

pub fn site(base: &str) -> Site {
    Site { base: base.into(), assets: format!("{base}{PREFIX}"), has_wasm: file("app_bg.wasm").is_some() }
}

pub fn asset_text(name: &str) -> &'static str {
    file(name).and_then(|bytes| str::from_utf8(bytes).ok()).expect("the build embeds it")
}

fn file(name: &str) -> Option<&'static [u8]> {
    FILES.iter().find(|file| file.0 == name).map(|file| file.1)
}

pub fn router() -> Router {
    let serve = async |Path(name): Path<String>, request: HeaderMap| {
        let headers = [
            (CONTENT_TYPE, media_type(&name)),
            (CACHE_CONTROL, "public, max-age=31536000, immutable"),
            (VARY, "accept-encoding"),
        ];
        let accepted = request.get(ACCEPT_ENCODING).and_then(|own| own.to_str().ok()).unwrap_or_default();
        let packed = file(&format!("{name}.br")).filter(|_| accepted.split(',').any(|own| own.trim() == "br"));
        let encoding = packed.map(|_| [(CONTENT_ENCODING, "br")]);
        packed.or(file(&name)).map(|bytes| (headers, encoding, bytes)).ok_or(StatusCode::NOT_FOUND)
    };
    Router::new().route(&format!("{PREFIX}/{{name}}"), get(serve))
}
