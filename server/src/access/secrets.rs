use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use plimsoll_app::{AppError, AppResult};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use crate::internal;

/// Each hash takes 19 MiB and a core.
static HASHING: Semaphore = Semaphore::const_new(2);

/// 192 random bits.
pub fn random() -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

/// For secrets that are random, and so need no slow hash.
pub fn digest(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

pub async fn hash_password(password: &str) -> AppResult<String> {
    if !(12..=256).contains(&password.chars().count()) {
        return Err(AppError::Invalid("A password needs 12 to 256 characters.".into()));
    }
    let _turn = HASHING.acquire().await;
    let hash = tokio::task::block_in_place(|| Argon2::default().hash_password(password.as_bytes()));
    Ok(hash.map_err(internal)?.to_string())
}

/// Takes as long without a hash as with one, so that timing does not tell which accounts exist.
pub async fn is_password(password: &str, hash: Option<&str>) -> bool {
    let _turn = HASHING.acquire().await;
    tokio::task::block_in_place(|| match hash.and_then(|hash| PasswordHash::new(hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        None => {
            drop(Argon2::default().hash_password(password.as_bytes()));
            false
        }
    })
}
