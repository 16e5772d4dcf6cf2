//! Keeps a write that was made from an old view from undoing a newer one.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hasher};

use crate::{AppError, AppResult, Reason};

/// What a write takes the stored thing to be. The service checks it in the same swap as the write.
#[derive(Debug, Clone, PartialEq)]
pub enum Expected {
    Anything,
    Absent,
    Version(String),
}

impl Expected {
    /// For a form that edits what is always there.
    pub fn unchanged(version: Option<String>) -> Self {
        version.map_or(Self::Anything, Self::Version)
    }

    /// For a form that adds without a version, and edits with one.
    pub fn absent_or_unchanged(version: Option<String>) -> Self {
        version.map_or(Self::Absent, Self::Version)
    }

    /// `current` is as the form would show it now.
    pub fn require(&self, current: Option<&impl Debug>, what: &str) -> AppResult<()> {
        match (self, current) {
            (Self::Anything, _) | (Self::Absent, None) => Ok(()),
            (Self::Absent, Some(_)) => Err(AppError::invalid("name", format!("{what} exists already. Edit it below."))),
            (Self::Version(_), None) => Err(Reason::Outdated.refuses(format!("{what} has been deleted."))),
            (Self::Version(version), Some(current)) => require_version(Some(version), &version_of(current), what),
        }
    }
}

/// A digest of what a form shows. The browser and the server get the same one.
pub fn version_of(shown: &impl Debug) -> String {
    let mut digest = DefaultHasher::new();
    digest.write(format!("{shown:?}").as_bytes());
    format!("v{:016x}", digest.finish())
}

/// A write that names no version goes ahead.
pub fn require_version(given: Option<&str>, current: &str, what: &str) -> AppResult<()> {
    match given {
        Some(given) if !given.is_empty() && given != current => Err(Reason::Outdated.refuses(format!(
            "{what} changed after you opened it, so nothing was saved. Check what it is now, and try again."
        ))),
        _ => Ok(()),
    }
}
