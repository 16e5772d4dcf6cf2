//! Random names and their digests.

use sha2::{Digest, Sha256};

/// 192 random bits.
pub fn token() -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

/// For secrets that are random, and so need no slow hash.
pub fn digest(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}
