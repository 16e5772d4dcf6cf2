//! The files of `plimsoll-assets`.

use axum::Router;
use axum::extract::Path;
use axum::http::header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use plimsoll_app::shell::Site;
use plimsoll_assets::file;

use super::responses::media_type;

/// It changes with the files' content, so that they may be cached for good.
fn prefix() -> String {
    format!("/assets/{}", plimsoll_assets::VERSION)
}

pub fn site(base: &str) -> Site {
    let assets = format!("{base}{}", prefix());
    Site { base: base.into(), cluster: String::new(), assets, has_wasm: file("app_bg.wasm").is_some() }
}

pub fn router() -> Router {
    let serve = async |Path(name): Path<String>, request: HeaderMap| {
        let headers = [
            (CONTENT_TYPE, media_type(&name)),
            (CACHE_CONTROL, if cfg!(debug_assertions) { "no-cache" } else { "public, max-age=31536000, immutable" }),
            (VARY, "accept-encoding"),
        ];
        let accepted = request.get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let packed =
            file(&format!("{name}.br")).filter(|_| accepted.split(',').any(|encoding| encoding.trim() == "br"));
        let encoding = packed.as_ref().map(|_| [(CONTENT_ENCODING, "br")]);
        packed.or(file(&name)).map(|bytes| (headers, encoding, bytes)).ok_or(StatusCode::NOT_FOUND)
    };
    Router::new().route(&format!("{}/{{name}}", prefix()), get(serve))
}
