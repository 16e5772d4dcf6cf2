//! The database: SQLite or PostgreSQL behind one set of queries.

mod audit;
mod backup;
mod documents;
mod pushed;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
pub use audit::AuditFilter;
pub use documents::{Batch, Document, Stored};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::MigrateError;
use sqlx::{AnyPool, Executor};
use tempfile::TempDir;
pub use usage::{Span, StoredBlock};

/// Big pages waste little room around blocks of a few KiB. The size applies only to a new file.
const SQLITE_SETUP: &str = "PRAGMA page_size = 32768; PRAGMA journal_mode = WAL; PRAGMA busy_timeout = 30000";

/// How long a page waits for a PostgreSQL that is down.
const PATIENCE: Duration = Duration::from_secs(5);

/// One cluster's part of the database.
#[derive(Clone)]
pub struct Store {
    reader: AnyPool,
    /// A single connection on SQLite, which allows one writer.
    writer: AnyPool,
    cluster: String,
    _scratch: Option<Arc<TempDir>>,
}

impl Store {
    pub async fn open(url: &str, cluster: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let (reader, writer, migrator) = match (sqlite_path(url), url.split_once(':')) {
            (Some(path), _) => {
                if path.is_empty() || path == ":memory:" {
                    bail!("--database needs a file, such as sqlite://plimsoll.db");
                }
                let url = format!("sqlite://{path}?mode=rwc");
                let pool = |size| {
                    let setup = AnyPoolOptions::new().max_connections(size).after_connect(|connection, _| {
                        Box::pin(async move { connection.execute(SQLITE_SETUP).await.map(drop) })
                    });
                    setup.connect(&url)
                };
                let writer = pool(1).await.with_context(|| format!("cannot open or create the SQLite file {path}"))?;
                (pool(4).await?, writer, sqlx::migrate!("../migrations/sqlite"))
            }
            (_, Some(("postgres" | "postgresql", _))) => {
                // A pool keeps retrying a refused connection; one direct attempt names the cause at once.
                <sqlx::AnyConnection as sqlx::Connection>::connect(url)
                    .await
                    .context("cannot connect to PostgreSQL")?;
                let pool = AnyPoolOptions::new().max_connections(8).acquire_timeout(PATIENCE).connect(url).await?;
                (pool.clone(), pool, sqlx::migrate!("../migrations/postgres"))
            }
            _ => bail!("--database must start with sqlite:// or postgres://"),
        };
        match migrator.run(&writer).await {
            Err(MigrateError::VersionMissing(version)) => {
                bail!("the database was written by a newer Plimsoll (schema {version}) and is left untouched")
            }
            migrated => migrated.context("cannot migrate the database")?,
        }
        Ok(Self { reader, writer, cluster: cluster.to_owned(), _scratch: None })
    }

    /// Whether it is PostgreSQL, which several replicas can use.
    pub fn is_shared(&self) -> bool {
        self.writer.connect_options().database_url.scheme() != "sqlite"
    }

    /// For work that reads before it writes, which SQLite would fail if another process wrote in between.
    async fn begin_writing(&self) -> Result<sqlx::Transaction<'static, sqlx::Any>> {
        Ok(self.writer.begin_with(if self.is_shared() { "BEGIN" } else { "BEGIN IMMEDIATE" }).await?)
    }

    /// A database that is deleted with its last handle.
    pub async fn scratch(cluster: &str) -> Result<Self> {
        let folder = TempDir::with_prefix("plimsoll-").context("cannot create a temporary folder")?;
        let store = Self::open(&format!("sqlite://{}", folder.path().join("scratch.db").display()), cluster).await?;
        Ok(Self { _scratch: Some(Arc::new(folder)), ..store })
    }
}

pub fn sqlite_path(url: &str) -> Option<&str> {
    let location = url.strip_prefix("sqlite:")?;
    location.strip_prefix("//").unwrap_or(location).split('?').next()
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
