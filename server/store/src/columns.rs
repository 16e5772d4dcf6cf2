//! What a document says of itself in its table.

use plimsoll_model::WorkloadId;

use crate::without_nul;

/// The next run of what has none.
pub const NEVER: i64 = i64::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    Changes,
    Experiments,
    Notifications,
    /// Work that is retried until it is done.
    Jobs,
}

impl Table {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Changes => "changes",
            Self::Experiments => "experiments",
            Self::Notifications => "notifications",
            Self::Jobs => "jobs",
        }
    }
}

/// A document's row. Times are in Unix seconds.
pub struct Columns {
    pub state: &'static str,
    /// `*` where it has several.
    pub namespace: String,
    /// When it came about, or for a change its last update.
    pub at: i64,
    pub next_run_at: i64,
    /// For a job: while one of a queue's jobs waits for its next run, so do the others.
    pub queue: String,
    /// For a change: what lists show of it, as JSON.
    pub summary: String,
    /// For a change.
    pub items: Vec<ItemColumns>,
}

pub struct ItemColumns {
    pub state: &'static str,
    pub workload: WorkloadId,
}

impl Columns {
    pub fn new(state: &'static str, namespaces: &[String], at: i64) -> Self {
        let namespace = match namespaces {
            [only] => without_nul(only),
            _ => "*".into(),
        };
        Self {
            state,
            namespace,
            at,
            next_run_at: NEVER,
            queue: String::new(),
            summary: String::new(),
            items: Vec::new(),
        }
    }
}
