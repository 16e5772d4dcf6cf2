//! What every part of the server needs.

pub mod archive;
pub mod clock;
mod errors;
pub mod input;
pub mod json_limit;
pub mod random;
pub mod spreadsheet;
pub mod supervisor;
pub mod telemetry;

pub use errors::{WriteConflict, ignore_conflict, internal, with_causes};

/// Who acts when no person does.
pub const SYSTEM_NAME: &str = "plimsoll";
