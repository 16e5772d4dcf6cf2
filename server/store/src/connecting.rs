//! Opening a database. Only a process that owns it migrates it.

use std::fs::{self, OpenOptions, Permissions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sqlx::Executor;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::Migrator;
use sqlx::sqlite::SqliteConnectOptions;
use tempfile::TempDir;

use crate::{Damage, Store};

/// Big pages waste little room around blocks of a few KiB. The size applies only to a new file.
const SQLITE_SETUP: &str = "PRAGMA page_size = 32768; PRAGMA journal_mode = WAL; PRAGMA busy_timeout = 30000";
/// How long a page waits for a PostgreSQL that is down.
const PATIENCE: Duration = Duration::from_secs(5);

static SQLITE: Migrator = sqlx::migrate!("../../migrations/sqlite");
static POSTGRES: Migrator = sqlx::migrate!("../../migrations/postgres");

fn newest_schema() -> i64 {
    SQLITE.iter().map(|migration| migration.version).max().unwrap_or(0)
}

/// A newer release has migrated the database.
#[derive(Debug, thiserror::Error)]
#[error("the database was written by a newer Plimsoll (schema {0}) and is left untouched")]
pub struct NewerSchema(i64);

pub(crate) async fn ensure_known_schema(connection: &mut sqlx::AnyConnection) -> Result<()> {
    let version = sqlx::query_scalar("SELECT MAX(version) FROM _sqlx_migrations").fetch_one(connection).await?;
    ensure!(version <= newest_schema(), NewerSchema(version));
    Ok(())
}

impl Store {
    /// Fails with [`NewerSchema`] once a newer release has migrated the database.
    pub async fn ensure_known_schema(&self) -> Result<()> {
        ensure_known_schema(&mut *self.reader.acquire().await?).await
    }

    pub async fn open(url: &str, cluster: &str) -> Result<Self> {
        Self::connect(url, cluster).await?.0.migrated().await
    }

    /// For a command that reads. An older release may still be serving from the database, so that one is copied.
    pub async fn open_to_read(url: &str, cluster: &str) -> Result<Self> {
        let (store, schema) = Self::connect(url, cluster).await?;
        if schema.is_none_or(|schema| schema == newest_schema()) {
            return store.migrated().await;
        }
        tracing::warn!("the database is from an older release, so a temporary copy is read; `serve` migrates it");
        let copy = Self::scratch(cluster).await?;
        let folder = TempDir::with_prefix("plimsoll-")?;
        let file = folder.path().join("copy");
        store.back_up(&file, String::new()).await?;
        copy.restore(&file, false, |_: &str, _, _: &str| Ok(None), Default::default()).await?;
        Ok(copy)
    }

    /// At whatever schema it has, which is good for a backup only.
    pub async fn open_as_it_is(url: &str) -> Result<Self> {
        let (store, schema) = Self::connect(url, "").await?;
        ensure!(schema.is_some(), "there is no database of Plimsoll's there");
        Ok(store)
    }

    /// A database that is deleted with its last handle.
    pub async fn scratch(cluster: &str) -> Result<Self> {
        let folder = TempDir::with_prefix("plimsoll-").context("cannot create a temporary folder")?;
        let store = Self::open(&format!("sqlite://{}", folder.path().join("scratch.db").display()), cluster).await?;
        Ok(Self { scratch: Some(Arc::new(folder)), ..store })
    }

    async fn migrated(self) -> Result<Self> {
        let migrator = if self.is_shared() { &POSTGRES } else { &SQLITE };
        migrator.run(&self.writer).await.context("cannot migrate the database")?;
        Ok(self)
    }

    /// With the schema's version. An empty database has none.
    async fn connect(url: &str, cluster: &str) -> Result<(Self, Option<i64>)> {
        sqlx::any::install_default_drivers();
        let (reader, writer, tables) = match (sqlite_path(url), url.split_once(':')) {
            (Some(path), _) => {
                if path.is_empty() || path == ":memory:" {
                    bail!("--database needs a file, such as sqlite://plimsoll.db");
                }
                let url = format!("sqlite://{path}?mode=rwc");
                if let Err(error) = keep_private(url.parse::<SqliteConnectOptions>()?.get_filename()) {
                    tracing::warn!("other users may be able to read {path}: {error}");
                }
                let pool = |size| {
                    let setup = AnyPoolOptions::new().max_connections(size).after_connect(|connection, _| {
                        Box::pin(async move { connection.execute(SQLITE_SETUP).await.map(drop) })
                    });
                    setup.connect(&url)
                };
                let writer = pool(1).await.with_context(|| format!("cannot open or create the SQLite file {path}"))?;
                (pool(4).await?, writer, "SELECT COUNT(*) FROM sqlite_master WHERE name = '_sqlx_migrations'")
            }
            (_, Some(("postgres" | "postgresql", _))) => {
                super::postgres::probe(url).await?;
                let pool = AnyPoolOptions::new().max_connections(8).acquire_timeout(PATIENCE).connect(url).await?;
                (pool.clone(), pool, "SELECT COUNT(to_regclass('_sqlx_migrations'))")
            }
            _ => bail!("--database must start with sqlite:// or postgres://"),
        };
        let newest = "SELECT version FROM _sqlx_migrations ORDER BY version DESC LIMIT 1";
        let schema = match sqlx::query_scalar::<_, i64>(tables).fetch_one(&writer).await? {
            0 => None,
            _ => sqlx::query_scalar::<_, i64>(newest).fetch_optional(&writer).await?,
        };
        if let Some(version) = schema.filter(|&version| version > newest_schema()) {
            bail!(NewerSchema(version));
        }
        Ok((Self { reader, writer, cluster: cluster.to_owned(), damage: Damage::default(), scratch: None }, schema))
    }
}

/// The file holds password hashes and destinations' secrets. SQLite gives a new WAL and SHM the mode of the file.
fn keep_private(path: &Path) -> std::io::Result<()> {
    // Never opens a file that exists: closing it would drop this process's locks. SQLite reports what else goes wrong.
    _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let Ok(path) = path.canonicalize() else { return Ok(()) };
    // The standard library has no `geteuid`.
    let user = tokio::net::UnixStream::pair()?.0.peer_cred()?.uid();
    for suffix in ["", "-wal", "-shm"] {
        let mut file = path.clone().into_os_string();
        file.push(suffix);
        let Ok(found) = fs::symlink_metadata(&file) else { continue };
        if found.is_file() && found.uid() == user && found.mode() & 0o077 != 0 {
            fs::set_permissions(&file, Permissions::from_mode(found.mode() & 0o600))?;
        }
    }
    Ok(())
}

pub fn sqlite_path(url: &str) -> Option<&str> {
    let location = url.strip_prefix("sqlite:")?;
    location.strip_prefix("//").unwrap_or(location).split('?').next()
}
