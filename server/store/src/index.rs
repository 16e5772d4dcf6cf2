//! Finding documents by state and time, so that no timer reads a whole collection.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use sqlx::AssertSqlSafe;

use crate::{Document, ROWS, Store, Stored, placeholders};

pub const ANY_TIME: Range<i64> = i64::MIN..i64::MAX;

const OF_COLLECTION: &str = "FROM documents WHERE cluster = $1 AND collection = $2";

impl Store {
    /// By name. Leaves out the damaged ones, which `damage` then names.
    pub async fn in_states<T: Document>(&self, states: &[&str], times: Range<i64>) -> Result<Vec<Stored<T>>> {
        // One statement, so that a row that is being indexed is in exactly one half.
        let sql = format!(
            "SELECT name, revision, body {OF_COLLECTION} AND indexed_revision = revision
                 AND state IN {} AND state_at >= $3 AND state_at < $4
             UNION ALL SELECT name, revision, body {OF_COLLECTION} AND indexed_revision <> revision",
            placeholders(1, states.len(), 4)
        );
        let mut query = sqlx::query(AssertSqlSafe(sql)).bind(&self.cluster).bind(T::COLLECTION);
        query = query.bind(times.start).bind(times.end);
        for state in states {
            query = query.bind(*state);
        }
        let rows = query.fetch_all(&self.reader).await?;
        let mut found: Vec<Stored<T>> = rows.iter().filter_map(|row| self.decode(row).ok()).collect();
        found.retain(|stored| {
            let index = stored.value.index();
            states.contains(&index.state) && times.contains(&index.at)
        });
        found.sort_by_cached_key(|stored| stored.value.name());
        Ok(found)
    }

    pub async fn count_by_state<T: Document>(&self) -> Result<BTreeMap<String, i64>> {
        let sql = format!("SELECT state, COUNT(*) {OF_COLLECTION} AND indexed_revision = revision GROUP BY state");
        let query = sqlx::query_as::<_, (String, i64)>(AssertSqlSafe(sql)).bind(&self.cluster).bind(T::COLLECTION);
        let mut counts: BTreeMap<_, _> = query.fetch_all(&self.reader).await?.into_iter().collect();
        for stored in self.not_indexed::<T>().await? {
            *counts.entry(stored.value.index().state.to_owned()).or_default() += 1;
        }
        Ok(counts)
    }

    /// Indexes the rows that came from an older release or a backup. Until then they are read whole each time.
    pub async fn reindex<T: Document>(&self) -> Result<()> {
        let sql = "UPDATE documents SET state = $1, state_at = $2, indexed_revision = revision
                   WHERE cluster = $3 AND collection = $4 AND name = $5 AND revision = $6";
        for documents in self.not_indexed::<T>().await?.chunks(ROWS) {
            let mut transaction = self.begin_writing().await?;
            for Stored { value, revision } in documents {
                let index = value.index();
                let update = sqlx::query(sql).bind(index.state).bind(index.at).bind(&self.cluster).bind(T::COLLECTION);
                update.bind(value.name()).bind(revision).execute(&mut *transaction).await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }

    async fn not_indexed<T: Document>(&self) -> Result<Vec<Stored<T>>> {
        let sql = format!("SELECT name, revision, body {OF_COLLECTION} AND indexed_revision <> revision");
        let query = sqlx::query(AssertSqlSafe(sql)).bind(&self.cluster).bind(T::COLLECTION);
        let rows = query.fetch_all(&self.reader).await?;
        Ok(rows.iter().filter_map(|row| self.decode(row).ok()).collect())
    }
}
