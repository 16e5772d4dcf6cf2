//! Taking text out of what an older release stored, in every cluster's rows.

use anyhow::Result;
use plimsoll_model::AuditEntry;
use sqlx::{AssertSqlSafe, Executor};

use crate::audit::words;
use crate::{Document, Store};

impl Store {
    /// The documents of a collection that contain `text`, each with the store of its cluster.
    pub async fn find_everywhere<T: Document>(&self, text: &str) -> Result<Vec<(Self, String)>> {
        let sql = "SELECT cluster, name FROM documents WHERE collection = $1 AND body LIKE $2";
        let query = sqlx::query_as::<_, (String, String)>(sql).bind(T::COLLECTION).bind(format!("%{text}%"));
        let rows = query.fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(cluster, name)| (Self { cluster, ..self.clone() }, name)).collect())
    }

    /// The one exception to the audit log's being append-only. Its guard is lifted only inside the transaction. Returns
    /// whether any entry with `word` in it changed.
    pub async fn redact_audit(&self, word: &str, redact: impl Fn(&mut AuditEntry)) -> Result<bool> {
        let query = sqlx::query_as::<_, (i64, String)>("SELECT id, body FROM audit_log WHERE words LIKE $1");
        let mut redacted = Vec::new();
        for (id, body) in query.bind(format!("%{word}%")).fetch_all(&self.reader).await? {
            let Ok(old) = serde_json::from_str::<AuditEntry>(&body) else { continue };
            let mut new = old.clone();
            redact(&mut new);
            redacted.extend((new != old).then_some((id, new)));
        }
        if redacted.is_empty() {
            return Ok(false);
        }
        let mut transaction = self.begin_writing().await?;
        let (lift, restore) = if self.is_shared() {
            ("ALTER TABLE audit_log DISABLE TRIGGER USER", "ALTER TABLE audit_log ENABLE TRIGGER USER".to_owned())
        } else {
            let definition =
                sqlx::query_scalar("SELECT sql FROM sqlite_master WHERE name = 'audit_log_is_not_updated'");
            ("DROP TRIGGER audit_log_is_not_updated", definition.fetch_one(&mut *transaction).await?)
        };
        transaction.execute(lift).await?;
        for (id, entry) in redacted {
            let update = sqlx::query("UPDATE audit_log SET words = $1, body = $2 WHERE id = $3");
            update.bind(words(&entry)).bind(serde_json::to_string(&entry)?).bind(id).execute(&mut *transaction).await?;
        }
        transaction.execute(AssertSqlSafe(restore)).await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// Drops the old versions of rows from the database's files.
    pub async fn compact(&self) -> Result<()> {
        let statements = if self.is_shared() {
            ["VACUUM FULL documents", "VACUUM FULL audit_log"]
        } else {
            ["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"]
        };
        for statement in statements {
            self.writer.execute(statement).await?;
        }
        Ok(())
    }
}
