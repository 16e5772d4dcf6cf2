use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use plimsoll_common::internal;
use plimsoll_model::{AppError, AppResult};
use tokio::sync::Semaphore;

/// Each hash takes 19 MiB and a core.
static HASHING: Semaphore = Semaphore::const_new(2);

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
