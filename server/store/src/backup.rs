//! Every row of every cluster, in one file that either kind of database can be filled from.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use plimsoll_common::archive::{Format, base64_bytes};
use plimsoll_model::AuditEntry;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use crate::{Store, placeholders};

pub const FORMAT: Format = Format { name: "backup", version: 1, most_line_bytes: 256 << 20, most_bytes: 1 << 40 };
/// What belongs to the database that it is in, and is neither saved nor replaced.
const IS_LOCAL: &str = "collection IN ('lease', 'collection')";

pub struct Table {
    name: &'static str,
    columns: &'static str,
    /// A letter for each column: text, integer or bytes.
    types: &'static str,
    /// Which rows are saved, and in what order.
    chosen: &'static str,
    /// The schemas in which it has these columns.
    schemas: RangeInclusive<i64>,
}

const fn table(name: &'static str, columns: &'static str, types: &'static str) -> Table {
    Table { name, columns, types, chosen: "", schemas: 1..=i64::MAX }
}

const DOCUMENTS: Table = Table {
    schemas: 6..=i64::MAX,
    ..table("documents", "cluster, collection, name, revision, expires_at, format, body", "tttiiit")
};
const AUDIT_LOG: Table =
    Table { chosen: "ORDER BY id", ..table("audit_log", "cluster, at, namespace, words, body", "ttttt") };
/// The tables that documents are found by are not among them: their rows are written again from the documents.
const TABLES: [Table; 9] = [
    Table { schemas: 1..=5, ..table("documents", "cluster, collection, name, revision, expires_at, body", "tttiit") },
    DOCUMENTS,
    AUDIT_LOG,
    table("usage_blocks", "cluster, namespace, kind, workload, container, day, block", "tttttib"),
    Table {
        schemas: 1..=3,
        ..table("collected_spans", "cluster, namespace, source, fidelity, start_slot, end_slot", "ttttii")
    },
    Table {
        schemas: 4..=i64::MAX,
        ..table(
            "collected_spans",
            "cluster, namespace, source, fidelity, start_slot, end_slot, settled_slot, gaps",
            "ttttiiit",
        )
    },
    table("pushed_heads", "experiment, newest, small", "iii"),
    table("pushed_chunks", "experiment, last_end, first_end, intervals, chunk", "iiiib"),
    table("answers", "experiment, interval_end, answer", "iib"),
];

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub schema: i64,
    pub taken_at: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    Row(String, Vec<Cell>),
    End,
}

#[derive(Serialize, Deserialize)]
pub enum Cell {
    #[serde(rename = "t")]
    Text(String),
    #[serde(rename = "i")]
    Integer(i64),
    #[serde(rename = "b", with = "base64_bytes")]
    Bytes(Vec<u8>),
}

impl Cell {
    fn letter(&self) -> char {
        match self {
            Self::Text(_) => 't',
            Self::Integer(_) => 'i',
            Self::Bytes(_) => 'b',
        }
    }
}

impl Header {
    /// A saved row as this release stores it.
    pub fn row(&self, name: &str, mut cells: Vec<Cell>, revise: &impl Revise) -> Result<(Table, Vec<Cell>)> {
        // Before schema 6, every document was in format 0.
        if name == DOCUMENTS.name && self.schema < 6 && !cells.is_empty() {
            cells.insert(cells.len() - 1, Cell::Integer(0));
        }
        let fits = |table: &Table| table.name == name && table.types.chars().eq(cells.iter().map(Cell::letter));
        let table = TABLES.into_iter().find(fits).context("the backup is damaged: a row fits no table")?;
        if let [_, Cell::Text(collection), .., Cell::Integer(format), Cell::Text(body)] = &mut cells[..]
            && name == DOCUMENTS.name
            && let Some(revised) = revise(collection, *format, body)?
        {
            (*format, *body) = revised;
        }
        Ok((table, cells))
    }
}

/// Gets each document's collection, format and body, and may answer with another format and body.
pub trait Revise: Fn(&str, i64, &str) -> Result<Option<(i64, String)>> {}

impl<F: Fn(&str, i64, &str) -> Result<Option<(i64, String)>>> Revise for F {}

pub async fn schema(connection: &mut AnyConnection) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT MAX(version) FROM _sqlx_migrations").fetch_one(connection).await?)
}

fn fingerprint(cluster: &str, body: &str) -> [u8; 32] {
    Sha256::new().chain_update(cluster).chain_update(body).finalize().into()
}

impl Store {
    /// Saves the database as it is at one moment, and holds up no writer. Returns the number of rows.
    pub async fn back_up(&self, path: &Path, taken_at: String) -> Result<usize> {
        let begin = if self.is_shared() { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "BEGIN" };
        let mut transaction = self.reader.begin_with(begin).await?;
        let mut count = 0;
        let schema = schema(&mut transaction).await?;
        let mut file = FORMAT.create(path, Header { schema, taken_at })?;
        for Table { name, columns, types, chosen, .. } in
            TABLES.into_iter().filter(|table| table.schemas.contains(&schema))
        {
            let chosen = if name == DOCUMENTS.name { format!("WHERE NOT {IS_LOCAL}") } else { chosen.into() };
            let mut rows =
                sqlx::query(AssertSqlSafe(format!("SELECT {columns} FROM {name} {chosen}"))).fetch(&mut *transaction);
            while let Some(row) = rows.try_next().await? {
                let cells = types.char_indices().map(|(index, letter)| match letter {
                    't' => row.try_get(index).map(Cell::Text),
                    'i' => row.try_get(index).map(Cell::Integer),
                    _ => row.try_get(index).map(Cell::Bytes),
                });
                file.add(&Record::Row(name.into(), cells.collect::<Result<_, _>>()?))?;
                count += 1;
            }
        }
        file.finish().map(|()| count)
    }

    /// Fills the database in one transaction. The audit log only gains entries, and no change's number is used again.
    pub async fn restore(
        &self,
        path: &Path,
        may_replace: bool,
        revise: impl Revise,
        entry: AuditEntry,
    ) -> Result<usize> {
        let (header, records) = FORMAT.read::<Header, Record>(path)?;
        let mut transaction = self.begin_writing().await?;
        ensure!(
            header.schema <= schema(&mut transaction).await?,
            "the backup is from a newer release: upgrade Plimsoll"
        );
        if self.is_shared() {
            let names = TABLES.map(|table| table.name).join(", ");
            sqlx::query(AssertSqlSafe(format!("LOCK {names} IN EXCLUSIVE MODE"))).execute(&mut *transaction).await?;
        }
        for Table { name, .. } in TABLES.into_iter().filter(|table| table.name != AUDIT_LOG.name) {
            let kept =
                if name == DOCUMENTS.name { format!("{IS_LOCAL} OR collection = 'counters'") } else { "1 = 0".into() };
            let emptied = sqlx::query(AssertSqlSafe(format!("DELETE FROM {name} WHERE NOT ({kept})")))
                .execute(&mut *transaction)
                .await?;
            ensure!(
                may_replace || emptied.rows_affected() == 0,
                "the database is not empty; --replace discards what it holds"
            );
        }
        let logged =
            sqlx::query_as::<_, (String, String)>("SELECT cluster, body FROM audit_log").fetch(&mut *transaction);
        let logged: HashSet<_> = logged.map_ok(|(cluster, body)| fingerprint(&cluster, &body)).try_collect().await?;

        for (count, record) in records.enumerate() {
            let Record::Row(name, cells) = record? else {
                let entry = AuditEntry { after: format!("as it was at {}", header.taken_at), ..entry };
                let clusters =
                    sqlx::query_scalar("SELECT DISTINCT cluster FROM documents").fetch_all(&mut *transaction).await?;
                for cluster in clusters {
                    Self { cluster, ..self.clone() }.append_audit(&mut transaction, &entry).await?;
                }
                return Ok(transaction.commit().await.map(|()| count)?);
            };
            let (table, cells) = header.row(&name, cells, &revise)?;
            if let [Cell::Text(cluster), .., Cell::Text(body)] = &cells[..]
                && name == AUDIT_LOG.name
                && logged.contains(&fingerprint(cluster, body))
            {
                continue;
            }
            insert(&mut transaction, &table, cells).await?;
        }
        bail!("the backup is cut short: it has no end record")
    }
}

pub async fn insert(connection: &mut AnyConnection, table: &Table, cells: Vec<Cell>) -> Result<()> {
    let mut sql = format!("INSERT INTO {} ({}) VALUES {}", table.name, table.columns, placeholders(1, cells.len(), 0));
    if table.name == DOCUMENTS.name {
        sql += " ON CONFLICT (cluster, collection, name) DO UPDATE SET revision = excluded.revision
                 WHERE excluded.revision > documents.revision";
    }
    let query = cells.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, cell| match cell {
        Cell::Text(text) => query.bind(text),
        Cell::Integer(number) => query.bind(number),
        Cell::Bytes(bytes) => query.bind(bytes),
    });
    query.execute(connection).await?;
    Ok(())
}
