//! What can be wrong with the way to PostgreSQL: a pooler's settings, and encryption.

use anyhow::{Result, anyhow};
use plimsoll_model::{Check, CheckArea, Verdict};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{Connection, PgConnection};

/// A pool keeps retrying a refused connection, where one direct attempt names the cause at once. It takes two
/// connections
/// to show a pooler that hands both the same session.
pub(super) async fn probe(url: &str) -> Result<()> {
    let mut connections = Vec::new();
    for _ in 0..2 {
        let mut connection = PgConnection::connect(url).await.map_err(explained)?;
        sqlx::query("SELECT 1").execute(&mut connection).await.map_err(explained)?;
        connections.push(connection);
    }
    for connection in connections {
        connection.close().await?;
    }
    Ok(())
}

fn explained(error: sqlx::Error) -> anyhow::Error {
    let message = error.as_database_error().map(|cause| cause.message()).unwrap_or_default();
    let setting = if message.contains("extra_float_digits") {
        "ignore_startup_parameters = extra_float_digits"
    } else if message.contains("prepared statement") {
        "pool_mode = session"
    } else {
        return anyhow!(error).context("cannot connect to PostgreSQL");
    };
    anyhow!("cannot use PostgreSQL through PgBouncer ({message}): set `{setting}` in pgbouncer.ini")
}

/// `None` where the database is no PostgreSQL across a network.
pub async fn encryption_check(url: &str) -> Option<Check> {
    let options: PgConnectOptions = url.starts_with("postgres").then(|| url.parse().ok())??;
    if options.get_socket().is_some() || options.get_host().starts_with('/') {
        return None;
    }
    let is_encrypted = match options.get_ssl_mode() {
        PgSslMode::Disable | PgSslMode::Allow => false,
        PgSslMode::Prefer => PgConnection::connect_with(&options.clone().ssl_mode(PgSslMode::Require)).await.is_ok(),
        _ => true,
    };
    let check = |verdict, finding| Check::new(CheckArea::Usage, "Database connection", verdict, finding);
    let finding = match options.get_ssl_mode() {
        PgSslMode::VerifyFull => return Some(check(Verdict::Ok, "It is encrypted, and the server is verified.")),
        PgSslMode::VerifyCa => "The connection to PostgreSQL is encrypted, but the server's name is unverified.",
        _ if is_encrypted => "The connection to PostgreSQL is encrypted, but the server is unverified.",
        _ => "The connection to PostgreSQL is unencrypted.",
    };
    Some(check(Verdict::Degraded, finding).with_remedy(
        "Whoever is on the network between them can read or alter accounts, tokens and approvals.",
        "Add sslmode=verify-full to --database, with sslrootcert=FILE for a private authority.",
    ))
}
