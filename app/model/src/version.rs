//! Keeps a write that was made from an old view from undoing a newer one.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hasher};

use crate::{AppError, AppResult};

/// A digest of what a form shows. The browser and the server get the same one.
pub fn version_of(shown: &impl Debug) -> String {
    let mut digest = DefaultHasher::new();
    digest.write(format!("{shown:?}").as_bytes());
    format!("v{:016x}", digest.finish())
}

/// A write that names no version goes ahead.
pub fn require_version(given: Option<&str>, current: &str, what: &str) -> AppResult<()> {
    match given {
        Some(given) if !given.is_empty() && given != current => Err(AppError::Conflict(format!(
            "{what} changed after you opened it, so nothing was saved. Check what it is now, and try again."
        ))),
        _ => Ok(()),
    }
}
