//! Accounts, changes, reports and the like, as JSON under a name. A batch of writes and its audit entries commit
//! together or not at all.

use std::collections::BTreeMap;

use anyhow::Result;
use plimsoll_model::AuditEntry;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::Store;

pub trait Document: Serialize + DeserializeOwned {
    const COLLECTION: &'static str;

    fn name(&self) -> String;

    /// When it may be deleted, in Unix seconds.
    fn expires_at(&self) -> i64 {
        i64::MAX
    }
}

/// A document, and the revision that a later write must still find.
pub struct Stored<T> {
    pub value: T,
    pub revision: i64,
}

enum Operation {
    Put,
    /// Revision 0 stands for a document that does not exist yet.
    Swap(i64),
    Delete,
}

struct Write {
    operation: Operation,
    collection: &'static str,
    name: String,
    expires_at: i64,
    body: String,
}

#[derive(Default)]
pub struct Batch {
    writes: Vec<Write>,
    audit: Vec<AuditEntry>,
}

impl Batch {
    pub fn put(&mut self, document: &impl Document) -> &mut Self {
        self.write(Operation::Put, document)
    }

    /// Fails the batch if the name is taken.
    pub fn insert(&mut self, document: &impl Document) -> &mut Self {
        self.swap(document, 0)
    }

    /// Fails the batch unless the stored document is still at `revision`.
    pub fn swap(&mut self, document: &impl Document, revision: i64) -> &mut Self {
        self.write(Operation::Swap(revision), document)
    }

    pub fn delete<T: Document>(&mut self, name: &str) -> &mut Self {
        let (collection, name) = (T::COLLECTION, name.to_owned());
        self.writes.push(Write { operation: Operation::Delete, collection, name, expires_at: 0, body: String::new() });
        self
    }

    pub fn audit(&mut self, entry: AuditEntry) -> &mut Self {
        self.audit.push(entry);
        self
    }

    fn write<T: Document>(&mut self, operation: Operation, document: &T) -> &mut Self {
        let body = serde_json::to_string(document).expect("documents are plain data");
        let (name, expires_at) = (document.name(), document.expires_at());
        self.writes.push(Write { operation, collection: T::COLLECTION, name, expires_at, body });
        self
    }
}

impl Store {
    /// False, with nothing written, if an insert or a swap found another revision.
    pub async fn commit(&self, batch: &Batch) -> Result<bool> {
        let mut transaction = self.writer.begin().await?;
        for write in &batch.writes {
            let sql = match write.operation {
                Operation::Delete => "DELETE FROM documents WHERE cluster = $1 AND collection = $2 AND name = $3",
                Operation::Put => {
                    "INSERT INTO documents VALUES ($1, $2, $3, 1, $4, $5) ON CONFLICT (cluster, collection, name)
                     DO UPDATE SET revision = documents.revision + 1, expires_at = $4, body = $5"
                }
                Operation::Swap(0) => "INSERT INTO documents VALUES ($1, $2, $3, 1, $4, $5) ON CONFLICT DO NOTHING",
                Operation::Swap(_) => {
                    "UPDATE documents SET revision = revision + 1, expires_at = $4, body = $5
                     WHERE cluster = $1 AND collection = $2 AND name = $3 AND revision = $6"
                }
            };
            let query = sqlx::query(sql).bind(&self.cluster).bind(write.collection).bind(&write.name);
            let query = match write.operation {
                Operation::Delete => query,
                Operation::Put | Operation::Swap(0) => query.bind(write.expires_at).bind(&write.body),
                Operation::Swap(revision) => query.bind(write.expires_at).bind(&write.body).bind(revision),
            };
            let written = query.execute(&mut *transaction).await?.rows_affected();
            if written == 0 && matches!(write.operation, Operation::Swap(_)) {
                return Ok(false);
            }
        }
        for entry in &batch.audit {
            self.append_audit(&mut transaction, entry).await?;
        }
        transaction.commit().await?;
        batch.writes.iter().for_each(|write| self.damage.clear_row(write.collection, &write.name));
        Ok(true)
    }

    async fn row<T: Document>(&self, name: &str) -> Result<Option<AnyRow>> {
        let sql = "SELECT name, revision, body FROM documents WHERE cluster = $1 AND collection = $2 AND name = $3";
        let row = sqlx::query(sql).bind(&self.cluster).bind(T::COLLECTION).bind(super::without_nul(name));
        Ok(row.fetch_optional(&self.reader).await?)
    }

    pub async fn stored<T: Document>(&self, name: &str) -> Result<Option<Stored<T>>> {
        self.row::<T>(name).await?.map(|row| self.decode(&row)).transpose()
    }

    /// For what can be worked out again: a damaged one counts as none.
    pub async fn get_or_rebuild<T: Document>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.row::<T>(name).await?.and_then(|row| self.decode(&row).ok()).map(|stored| stored.value))
    }

    /// The revision and the length, which tell cheaply that a large document has changed. Noughts if there is none.
    pub async fn version<T: Document>(&self, name: &str) -> Result<(i64, i64)> {
        let sql = "SELECT revision, CAST(LENGTH(body) AS BIGINT) FROM documents WHERE cluster = $1 AND collection = $2 AND name = $3";
        let row = sqlx::query_as(sql).bind(&self.cluster).bind(T::COLLECTION).bind(name);
        Ok(row.fetch_optional(&self.reader).await?.unwrap_or_default())
    }

    /// Those of `names` that exist, by name.
    pub async fn some<T: Document>(&self, names: &[&str]) -> Result<BTreeMap<String, T>> {
        let mut found = BTreeMap::new();
        for names in names.chunks(super::ROWS) {
            let list = super::placeholders(1, names.len(), 2);
            let sql = format!(
                "SELECT name, revision, body FROM documents WHERE cluster = $1 AND collection = $2 AND name IN {list}"
            );
            let query = sqlx::query(sqlx::AssertSqlSafe(sql)).bind(&self.cluster).bind(T::COLLECTION);
            let query = names.iter().fold(query, |query, name| query.bind(super::without_nul(name)));
            for row in query.fetch_all(&self.reader).await? {
                found.extend(self.decode::<T>(&row).map(|stored| (stored.value.name(), stored.value)));
            }
        }
        Ok(found)
    }

    pub async fn get<T: Document>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.stored(name).await?.map(|stored| stored.value))
    }

    /// Leaves out the damaged ones, which `damage` then names.
    pub async fn all_stored<T: Document>(&self) -> Result<Vec<Stored<T>>> {
        let sql = "SELECT name, revision, body FROM documents WHERE cluster = $1 AND collection = $2 ORDER BY name";
        let rows = sqlx::query(sql).bind(&self.cluster).bind(T::COLLECTION).fetch_all(&self.reader).await?;
        Ok(rows.iter().filter_map(|row| self.decode(row).ok()).collect())
    }

    pub async fn all<T: Document>(&self) -> Result<Vec<T>> {
        Ok(self.all_stored().await?.into_iter().map(|stored| stored.value).collect())
    }

    /// 1, then 2, and so on, for each collection.
    pub async fn next_number<T: Document>(&self) -> Result<u64> {
        let sql = "INSERT INTO documents VALUES ($1, 'counters', $2, 1, $3, '') ON CONFLICT (cluster, collection, name)
                   DO UPDATE SET revision = documents.revision + 1 RETURNING revision";
        let query = sqlx::query_scalar::<_, i64>(sql).bind(&self.cluster).bind(T::COLLECTION).bind(i64::MAX);
        Ok(query.fetch_one(&self.writer).await?.try_into()?)
    }

    pub async fn delete_expired(&self, now: i64) -> Result<()> {
        let sql = "DELETE FROM documents WHERE cluster = $1 AND expires_at < $2";
        sqlx::query(sql).bind(&self.cluster).bind(now).execute(&self.writer).await?;
        Ok(())
    }

    fn decode<T: Document>(&self, row: &AnyRow) -> Result<Stored<T>> {
        let decoded =
            || Ok(Stored { revision: row.try_get(1)?, value: serde_json::from_str(&row.try_get::<String, _>(2)?)? });
        self.damage.note_row(T::COLLECTION, &row.try_get::<String, _>(0)?, decoded())
    }
}
