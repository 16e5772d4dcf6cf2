//! The database: SQLite or PostgreSQL behind one set of queries.

mod adding;
pub mod audit;
mod backup;
mod columns;
mod connecting;
mod damage;
mod documents;

mod postgres;
mod pushed;
pub mod records;
mod rewriting;
mod spans;
mod tables;
mod usage;

use std::sync::Arc;

use anyhow::Result;
pub use audit::AuditFilter;
pub use columns::{Columns, ItemColumns, NEVER, Table};
pub use connecting::{NewerSchema, sqlite_path};
pub use damage::Damage;
pub use documents::{Batch, Document, Stored};
pub use postgres::encryption_check;
pub use records::{ENDED_JOB, RUNNING_JOB, job_expiry};
pub use spans::{LATE_SLOTS, Span};
use sqlx::AnyPool;
pub use tables::Filter;
use tempfile::TempDir;
pub use usage::StoredBlock;

/// One cluster's part of the database.
#[derive(Clone)]
pub struct Store {
    reader: AnyPool,
    /// A single connection on SQLite, which allows one writer.
    writer: AnyPool,
    cluster: String,
    pub damage: Damage,
    scratch: Option<Arc<TempDir>>,
}

impl Store {
    pub fn cluster(&self) -> &str {
        &self.cluster
    }

    /// Another cluster's part, through the same connections. What belongs to the whole install has the empty name.
    pub fn for_cluster(&self, cluster: &str) -> Self {
        Self { cluster: cluster.into(), damage: Damage::default(), ..self.clone() }
    }

    /// The parts that have a document of `collection`, or with the empty name any document.
    pub async fn clusters_with(&self, collection: &str) -> Result<Vec<Self>> {
        let sql = "SELECT DISTINCT cluster FROM documents WHERE $1 = '' OR collection = $1 ORDER BY cluster";
        let names = sqlx::query_scalar::<_, String>(sql).bind(collection).fetch_all(&self.reader).await?;
        Ok(names.iter().map(|name| self.for_cluster(name)).collect())
    }

    pub fn is_scratch(&self) -> bool {
        self.scratch.is_some()
    }

    /// Whether it is PostgreSQL, which several replicas can use.
    pub fn is_shared(&self) -> bool {
        self.writer.connect_options().database_url.scheme() != "sqlite"
    }

    /// For work that reads before it writes, which SQLite would fail if another process wrote in between.
    async fn begin_writing(&self) -> Result<sqlx::Transaction<'static, sqlx::Any>> {
        Ok(self.writer.begin_with(if self.is_shared() { "BEGIN" } else { "BEGIN IMMEDIATE" }).await?)
    }
}

/// The most rows in one statement.
const ROWS: usize = 100;

/// `($1, $2), ($3, $4)`, numbered from after `taken`.
fn placeholders(rows: usize, columns: usize, taken: usize) -> String {
    let row =
        |row| (1..=columns).map(|column| format!("${}", taken + row * columns + column)).collect::<Vec<_>>().join(", ");
    (0..rows).map(|index| format!("({})", row(index))).collect::<Vec<_>>().join(", ")
}

/// PostgreSQL refuses text with a NUL in it.
fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
