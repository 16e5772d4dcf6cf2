//! A stand-in OpenID provider that signs whatever claims a test gives it, to play the providers that cannot be run
//! here.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::HeaderMap;
use axum::routing::{get, post};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::process::{Background, Process, run};

pub struct OpenIdProvider {
    pub url: String,
    next_token: Arc<Mutex<String>>,
    folder: Process,
    _running: Background,
}

impl OpenIdProvider {
    pub fn start() -> Self {
        let folder = Process::prepare("openid");
        run(&folder.path(""), &["openssl", "genrsa", "-out", "key", "2048"], "").unwrap();
        let printed = run(&folder.path(""), &["openssl", "rsa", "-in", "key", "-noout", "-modulus"], "").unwrap();
        let digits = printed.trim().trim_start_matches("Modulus=");
        let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).expect("openssl prints hexadecimal");
        let modulus = BASE64_URL_SAFE_NO_PAD.encode(Vec::from_iter((0..digits.len()).step_by(2).map(byte)));
        let keys = json!({"keys": [{"kty": "RSA", "use": "sig", "alg": "RS256", "n": modulus, "e": "AQAB"}]});

        let configuration = async |headers: HeaderMap| {
            let url = format!("http://{}", headers["host"].to_str().expect("it is a host"));
            Json(json!({
                "issuer": url, "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "jwks_uri": format!("{url}/keys"), "response_types_supported": ["code"],
                "subject_types_supported": ["public"], "id_token_signing_alg_values_supported": ["RS256"],
            }))
        };
        let next_token = Arc::<Mutex<String>>::default();
        let issued = next_token.clone();
        let token = async move || {
            Json(json!({"access_token": "unused", "token_type": "Bearer", "id_token": *issued.lock().unwrap()}))
        };
        let routes = axum::Router::new()
            .route("/.well-known/openid-configuration", get(configuration))
            .route("/keys", get(async move || Json(keys)))
            .route("/token", post(token));
        let (url, running) = Background::serve(routes);
        Self { url, next_token, folder, _running: running }
    }

    /// The ID token that the next code is exchanged for. The issuer and the times are added.
    pub fn will_issue(&self, mut claims: Value) {
        let now = jiff::Timestamp::now().as_second();
        claims["iss"] = json!(self.url);
        claims["iat"] = json!(now);
        claims["exp"] = json!(now + 300);
        let [header, payload] =
            [json!({"alg": "RS256"}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = format!("{header}.{payload}");
        run(&self.folder.path(""), &["openssl", "dgst", "-sha256", "-sign", "key", "-out", "signature"], &signed)
            .unwrap();
        let signature = std::fs::read(self.folder.path("signature")).expect("openssl wrote it");
        *self.next_token.lock().unwrap() = format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature));
    }
}
