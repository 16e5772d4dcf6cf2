//! A token or a GitHub App's key. Each is read from its file when it is used, so it can be replaced at any time.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::json;

pub enum Credentials {
    TokenFile(PathBuf),
    App { id: String, key_file: PathBuf },
}

fn read(file: &Path) -> Result<String> {
    std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

impl Credentials {
    /// The token, or for an App the JSON Web Token with which it asks for one.
    pub fn secret(&self) -> Result<String> {
        match self {
            Self::TokenFile(file) => {
                let token = read(file)?.trim_start_matches('\u{feff}').trim().to_owned();
                let is_one_word = !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic());
                ensure!(is_one_word, "{} must hold the token and nothing else", file.display());
                Ok(token)
            }
            Self::App { id, key_file } => {
                web_token(id, &read(key_file)?).with_context(|| format!("cannot sign with {}", key_file.display()))
            }
        }
    }
}

fn web_token(app: &str, pem: &str) -> Result<String> {
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()),
        _ => bail!("it has no RSA key in PEM"),
    };
    let key = key.map_err(|cause| anyhow!("its key is refused: {cause}"))?;
    let now = jiff::Timestamp::now().as_second();
    // GitHub takes ten minutes at most, by a clock that may differ from this one.
    let parts = [json!({"alg": "RS256", "typ": "JWT"}), json!({"iss": app, "iat": now - 60, "exp": now + 480})];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| anyhow!("signing failed"))?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
