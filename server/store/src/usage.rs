//! Usage blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use plimsoll_engine::time::{Day, Slot, day_of, days_touched, slots_of};
use plimsoll_engine::usage::{SeriesKey, Subject, Usage, WorkloadUsage};
use plimsoll_model::{AuditEntry, WorkloadId};
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use crate::{ROWS, Span, Store, placeholders};

const KEY_COLUMNS: &str = "namespace, kind, workload, container, day";

type Query = sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments>;

fn bind_key(query: Query, id: &SeriesKey, day: Day) -> Query {
    let WorkloadId { namespace, kind, name } = id.subject.clone().into();
    query.bind(namespace).bind(kind).bind(name).bind(id.name.clone()).bind(day)
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoredBlock {
    pub id: SeriesKey,
    pub day: Day,
    pub bytes: Vec<u8>,
}

impl StoredBlock {
    /// `None` if it is damaged.
    pub fn decode(&self) -> Option<Usage> {
        let mut usage = Usage::decode(self.day, &self.bytes).ok()?;
        self.upgrade(&mut usage);
        Some(usage)
    }

    fn upgrade(&self, usage: &mut Usage) {
        if let Subject::Traffic(_) = self.id.subject {
            usage.upgrade_traffic();
        }
    }

    /// Joins one workload's blocks into each container's usage during `window`. A damaged block marks its container.
    pub fn join(blocks: &[Self], window: &Range<Slot>) -> WorkloadUsage {
        let mut usage = WorkloadUsage::new();
        for block in blocks {
            let joined = usage.entry(block.id.name.clone()).or_insert_with(|| Usage::unknown(window.clone()));
            joined.is_damaged |= joined.absorb_block(block.day, &block.bytes).is_err();
            block.upgrade(joined);
        }
        usage
    }
}

impl Store {
    /// Of each of the workload's containers.
    pub async fn usage(&self, workload: &WorkloadId, window: &Range<Slot>) -> Result<WorkloadUsage> {
        self.series(&Subject::Workload(workload.clone()), window).await
    }

    /// By name.
    pub async fn series(&self, subject: &Subject, window: &Range<Slot>) -> Result<WorkloadUsage> {
        Ok(self.join(&self.blocks(subject, window).await?, window))
    }

    /// Joins `blocks`, and notes the damaged ones for collection to read again.
    pub fn join(&self, blocks: &[StoredBlock], window: &Range<Slot>) -> WorkloadUsage {
        let usage = StoredBlock::join(blocks, window);
        for block in blocks.iter().filter(|block| usage[&block.id.name].is_damaged) {
            self.damage.note_block(&block.id, block.day, block.decode().is_none());
        }
        usage
    }

    /// Everything that has a block.
    pub async fn subjects(&self) -> Result<BTreeSet<Subject>> {
        let query = sqlx::query_as("SELECT DISTINCT namespace, kind, workload FROM usage_blocks WHERE cluster = $1");
        let rows = query.bind(&self.cluster).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(namespace, kind, name)| WorkloadId { namespace, kind, name }.into()).collect())
    }

    pub async fn subjects_in(&self, namespace: &str) -> Result<Vec<Subject>> {
        let query = sqlx::query_as(
            "SELECT DISTINCT kind, workload FROM usage_blocks WHERE cluster = $1 AND namespace = $2
             ORDER BY kind, workload",
        );
        let rows: Vec<(String, String)> = query.bind(&self.cluster).bind(namespace).fetch_all(&self.reader).await?;
        Ok(rows.iter().map(|(kind, name)| WorkloadId::new(namespace, kind, name).into()).collect())
    }

    pub async fn blocks(&self, subject: &Subject, window: &Range<Slot>) -> Result<Vec<StoredBlock>> {
        let workload = WorkloadId::from(subject.clone());
        let days = days_touched(window);
        // `+ 0` keeps SQLite off the index by day, which it would prefer and which spans every workload.
        let rows = sqlx::query(
            "SELECT container, day, block FROM usage_blocks
             WHERE cluster = $1 AND namespace = $2 AND kind = $3 AND workload = $4 AND day + 0 >= $5 AND day + 0 < $6
             ORDER BY container, day",
        )
        .bind(&self.cluster)
        .bind(&workload.namespace)
        .bind(&workload.kind)
        .bind(&workload.name)
        .bind(days.start)
        .bind(days.end)
        .fetch_all(&self.reader)
        .await?;
        let block = |row: sqlx::any::AnyRow| {
            let id = subject.clone().series(row.try_get::<String, _>(0)?);
            // SQLite lets a column hold any type. No bytes are a damaged block too.
            Ok(StoredBlock { id, day: row.try_get(1)?, bytes: row.try_get(2).unwrap_or_default() })
        };
        rows.into_iter().map(block).collect()
    }

    /// Merges new usage in and sets the namespaces' span, together or not at all.
    pub async fn record(&self, usage: &BTreeMap<SeriesKey, Usage>, namespaces: &[String], span: &Span) -> Result<()> {
        self.write(usage, namespaces, span, false).await.map(drop)
    }

    /// The same for a span that builds on the stored one. False, with nothing written, if that was forgotten meanwhile.
    pub async fn extend(&self, usage: &BTreeMap<SeriesKey, Usage>, namespaces: &[String], span: &Span) -> Result<bool> {
        self.write(usage, namespaces, span, true).await
    }

    async fn write(
        &self,
        usage: &BTreeMap<SeriesKey, Usage>,
        namespaces: &[String],
        span: &Span,
        must_exist: bool,
    ) -> Result<bool> {
        let mut transaction = self.begin_writing().await?;
        if !self.put_spans(&mut transaction, namespaces, span, must_exist).await? {
            return Ok(false);
        }
        self.absorb(&mut transaction, usage).await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// Merges in what belongs to no namespace.
    pub async fn merge(&self, usage: &BTreeMap<SeriesKey, Usage>) -> Result<()> {
        let mut transaction = self.begin_writing().await?;
        self.absorb(&mut transaction, usage).await?;
        Ok(transaction.commit().await?)
    }

    /// A damaged block stays, as the sign that its day has to be read again. What belongs to no namespace cannot be.
    async fn absorb(&self, connection: &mut AnyConnection, usage: &BTreeMap<SeriesKey, Usage>) -> Result<()> {
        let days = usage.iter().flat_map(|(id, new)| days_touched(&new.slots()).map(move |day| (id, day)));
        for keys in Vec::from_iter(days).chunks(ROWS) {
            let mut stored = self.blocks_at(connection, keys).await?;
            let mut merged = Vec::new();
            for &(id, day) in keys {
                let mut whole = match stored.remove(&(id.clone(), day)).map(|block| block.decode()) {
                    Some(Some(stored)) => stored,
                    Some(None) if !id.subject.namespace().is_empty() => {
                        self.damage.note_block(id, day, true);
                        continue;
                    }
                    _ => Usage::unknown(slots_of(day)),
                };
                whole.absorb(&usage[id]);
                merged.push(StoredBlock { id: id.clone(), day, bytes: whole.encode(day) });
            }
            self.replace_blocks(connection, &merged).await?;
        }
        Ok(())
    }

    /// Stores whole blocks, replacing any that are there.
    pub async fn put_blocks(&self, blocks: &[StoredBlock]) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        self.replace_blocks(&mut transaction, blocks).await?;
        for block in blocks {
            self.damage.note_block(&block.id, block.day, false);
        }
        Ok(transaction.commit().await?)
    }

    /// Deletes the days that end before `oldest`, or for a namespace in `lagging` before its own bound.
    pub async fn prune(&self, oldest: Slot, lagging: &BTreeMap<String, Slot>) -> Result<()> {
        let others = match lagging.len() {
            0 => String::new(),
            count => format!("AND namespace NOT IN {}", placeholders(1, count, 2)),
        };
        let singly = lagging.iter().map(|(name, &oldest)| (oldest, "AND namespace = $3", vec![name]));
        let mut transaction = self.writer.begin().await?;
        for (oldest, scope, names) in [(oldest, others.as_str(), lagging.keys().collect())].into_iter().chain(singly) {
            let day = day_of(oldest);
            let start = slots_of(day_of(oldest)).start;
            for (statement, bound) in [
                ("DELETE FROM usage_blocks WHERE cluster = $1 AND day < $2", day),
                ("DELETE FROM collected_spans WHERE cluster = $1 AND end_slot <= $2", start),
                ("UPDATE collected_spans SET start_slot = $2 WHERE cluster = $1 AND start_slot < $2", start),
            ] {
                let query = sqlx::query(AssertSqlSafe(format!("{statement} {scope}"))).bind(&self.cluster).bind(bound);
                names.iter().fold(query, |query, name| query.bind(name.as_str())).execute(&mut *transaction).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    /// Deletes a namespace's usage, or everyone's, with the records of activity that were made from it. False if there
    /// was none. What belongs to no namespace stays, since it cannot be read again.
    pub async fn forget_usage(&self, namespace: Option<&str>, entry: AuditEntry) -> Result<bool> {
        let mut transaction = self.begin_writing().await?;
        let mut deleted = 0;
        // Spans first: their locks keep a collection that is under way from writing in between.
        for statement in [
            "DELETE FROM collected_spans WHERE cluster = $1 AND ($2 = '' OR namespace = $2)",
            "DELETE FROM usage_blocks WHERE cluster = $1 AND namespace <> '' AND ($2 = '' OR namespace = $2)",
            "DELETE FROM documents WHERE cluster = $1 AND collection = 'activity'
             AND ($2 = '' OR SUBSTR(name, 1, LENGTH($2) + 1) = $2 || '/')",
        ] {
            let query = sqlx::query(statement).bind(&self.cluster).bind(namespace.unwrap_or_default());
            deleted += query.execute(&mut *transaction).await?.rows_affected();
        }
        if deleted > 0 {
            self.append_audit(&mut transaction, &entry).await?;
            transaction.commit().await?;
            let mut damaged = self.damage.blocks();
            damaged.retain(|(id, _)| namespace.is_some_and(|name| id.subject.namespace() != name));
            self.damage.set_blocks(damaged);
        }
        Ok(deleted > 0)
    }

    async fn blocks_at(
        &self,
        connection: &mut AnyConnection,
        keys: &[(&SeriesKey, Day)],
    ) -> Result<BTreeMap<(SeriesKey, Day), StoredBlock>> {
        // To SQLite a cross join says which side is looked up in the other.
        let sql = format!(
            "WITH wanted ({KEY_COLUMNS}) AS (VALUES {})
             SELECT b.namespace, b.kind, b.workload, b.container, b.day, b.block
             FROM wanted w CROSS JOIN usage_blocks b
             WHERE b.cluster = $1 AND b.namespace = w.namespace AND b.kind = w.kind AND b.workload = w.workload
                 AND b.container = w.container AND b.day = w.day",
            placeholders(keys.len(), 5, 1)
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(self.cluster.clone());
        let query = keys.iter().fold(query, |query, &(id, day)| bind_key(query, id, day));
        let block = |row: sqlx::any::AnyRow| {
            let workload = WorkloadId { namespace: row.try_get(0)?, kind: row.try_get(1)?, name: row.try_get(2)? };
            let (id, day) = (Subject::from(workload).series(row.try_get::<String, _>(3)?), row.try_get(4)?);
            Ok(((id.clone(), day), StoredBlock { id, day, bytes: row.try_get(5).unwrap_or_default() }))
        };
        query.fetch_all(connection).await?.into_iter().map(block).collect()
    }

    /// Of two with one key, the later stays.
    async fn replace_blocks(&self, connection: &mut AnyConnection, blocks: &[StoredBlock]) -> Result<()> {
        let by_key: BTreeMap<_, _> = blocks.iter().map(|block| ((&block.id, block.day), block)).collect();
        for blocks in Vec::from_iter(by_key.into_values()).chunks(ROWS) {
            let sql = format!(
                "INSERT INTO usage_blocks ({KEY_COLUMNS}, cluster, block) VALUES {}
                 ON CONFLICT (cluster, {KEY_COLUMNS}) DO UPDATE SET block = excluded.block",
                placeholders(blocks.len(), 7, 0)
            );
            let bind = |query, block: &&StoredBlock| {
                bind_key(query, &block.id, block.day).bind(self.cluster.clone()).bind(block.bytes.clone())
            };
            blocks.iter().fold(sqlx::query(AssertSqlSafe(sql)), bind).execute(&mut *connection).await?;
        }
        Ok(())
    }
}
