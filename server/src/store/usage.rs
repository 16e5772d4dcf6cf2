//! Usage blocks, and the record of which time has been collected.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, Result};
use plimsoll_engine::assessment::WorkloadUsage;
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::{Day, Slot, day_of, days_touched, slots_of};
use plimsoll_engine::usage::{ContainerId, Usage};
use plimsoll_model::WorkloadId;
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use super::Store;

/// The unbroken time for which a namespace has been read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub slots: Range<Slot>,
    /// Where it was read from. Another source has to read it all again.
    pub source: String,
    pub fidelity: Fidelity,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoredBlock {
    pub id: ContainerId,
    pub day: Day,
    pub bytes: Vec<u8>,
}

impl StoredBlock {
    pub fn decode(&self) -> Result<Usage> {
        let mut usage = Usage::unknown(slots_of(self.day));
        self.add_to(&mut usage).map(|()| usage)
    }

    fn add_to(&self, usage: &mut Usage) -> Result<()> {
        usage
            .absorb_block(self.day, &self.bytes)
            .with_context(|| format!("{}, container {}", self.id.workload, self.id.container))
    }

    /// Joins one workload's blocks into each container's usage during `window`.
    pub fn join(blocks: &[Self], window: &Range<Slot>) -> Result<WorkloadUsage> {
        let mut usage = WorkloadUsage::new();
        for block in blocks {
            let joined = usage.entry(block.id.container.clone()).or_insert_with(|| Usage::unknown(window.clone()));
            block.add_to(joined)?;
        }
        Ok(usage)
    }
}

impl Store {
    pub async fn usage(&self, subject: &WorkloadId, window: &Range<Slot>) -> Result<WorkloadUsage> {
        StoredBlock::join(&self.blocks(subject, window).await?, window)
    }

    pub async fn spans(&self) -> Result<BTreeMap<String, Span>> {
        let rows: Vec<(String, String, String, Slot, Slot)> = sqlx::query_as(
            "SELECT namespace, source, fidelity, start_slot, end_slot FROM collected_spans WHERE cluster = $1",
        )
        .bind(&self.cluster)
        .fetch_all(&self.reader)
        .await?;
        let span = |(namespace, source, fidelity, start, end): (String, String, String, Slot, Slot)| {
            Ok((namespace, Span { slots: start..end, source, fidelity: serde_json::from_str(&fidelity)? }))
        };
        rows.into_iter().map(span).collect()
    }

    /// Everything that has a block.
    pub async fn subjects(&self) -> Result<BTreeSet<WorkloadId>> {
        let query = sqlx::query_as("SELECT DISTINCT namespace, kind, workload FROM usage_blocks WHERE cluster = $1");
        let rows = query.bind(&self.cluster).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(namespace, kind, name)| WorkloadId { namespace, kind, name }).collect())
    }

    pub async fn blocks(&self, workload: &WorkloadId, window: &Range<Slot>) -> Result<Vec<StoredBlock>> {
        let days = days_touched(window);
        // `+ 0` keeps SQLite off the index by day, which it would prefer and which spans every workload.
        let rows: Vec<(String, Day, Vec<u8>)> = sqlx::query_as(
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
        let block = |(container, day, bytes)| StoredBlock {
            id: ContainerId { workload: workload.clone(), container },
            day,
            bytes,
        };
        Ok(rows.into_iter().map(block).collect())
    }

    /// Merges new usage in and moves the namespaces' span, together or not at all.
    pub async fn record(&self, usage: &BTreeMap<ContainerId, Usage>, namespaces: &[String], span: &Span) -> Result<()> {
        let mut transaction = self.begin_writing().await?;
        self.absorb(&mut transaction, usage).await?;
        for namespace in namespaces {
            sqlx::query(
                "INSERT INTO collected_spans (cluster, namespace, source, fidelity, start_slot, end_slot)
                 VALUES ($1, $2, $3, $4, $5, $6)
                 ON CONFLICT (cluster, namespace) DO UPDATE SET source = excluded.source,
                     fidelity = excluded.fidelity, start_slot = excluded.start_slot, end_slot = excluded.end_slot",
            )
            .bind(&self.cluster)
            .bind(namespace)
            .bind(&span.source)
            .bind(serde_json::to_string(&span.fidelity)?)
            .bind(span.slots.start)
            .bind(span.slots.end)
            .execute(&mut *transaction)
            .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Merges in what belongs to no namespace.
    pub async fn merge(&self, usage: &BTreeMap<ContainerId, Usage>) -> Result<()> {
        let mut transaction = self.begin_writing().await?;
        self.absorb(&mut transaction, usage).await?;
        Ok(transaction.commit().await?)
    }

    async fn absorb(&self, connection: &mut AnyConnection, usage: &BTreeMap<ContainerId, Usage>) -> Result<()> {
        for (id, new) in usage {
            for day in days_touched(&new.slots()) {
                let mut merged = match self.block(connection, id, day).await? {
                    Some(stored) => stored.decode()?,
                    None => Usage::unknown(slots_of(day)),
                };
                merged.absorb(new);
                self.put_block(connection, &StoredBlock { id: id.clone(), day, bytes: merged.encode(day) }).await?;
            }
        }
        Ok(())
    }

    /// Stores whole blocks, replacing any that are there.
    pub async fn put_blocks(&self, blocks: &[StoredBlock]) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        for block in blocks {
            self.put_block(&mut transaction, block).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Deletes the days that end before `oldest`.
    pub async fn prune(&self, oldest: Slot) -> Result<()> {
        let day = day_of(oldest);
        let mut transaction = self.writer.begin().await?;
        for (statement, bound) in [
            ("DELETE FROM usage_blocks WHERE cluster = $1 AND day < $2", day),
            ("DELETE FROM collected_spans WHERE cluster = $1 AND end_slot <= $2", slots_of(day).start),
            ("UPDATE collected_spans SET start_slot = $2 WHERE cluster = $1 AND start_slot < $2", slots_of(day).start),
        ] {
            sqlx::query(statement).bind(&self.cluster).bind(bound).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn block(&self, connection: &mut AnyConnection, id: &ContainerId, day: Day) -> Result<Option<StoredBlock>> {
        let query = "SELECT block FROM usage_blocks
             WHERE cluster = $1 AND namespace = $2 AND kind = $3 AND workload = $4 AND container = $5 AND day = $6";
        let row = self.keyed(query, id, day).fetch_optional(connection).await?;
        row.map(|row| Ok(StoredBlock { id: id.clone(), day, bytes: sqlx::Row::try_get(&row, 0)? })).transpose()
    }

    async fn put_block(&self, connection: &mut AnyConnection, block: &StoredBlock) -> Result<()> {
        let query = "INSERT INTO usage_blocks (cluster, namespace, kind, workload, container, day, block)
             VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (cluster, namespace, kind, workload, container, day) DO UPDATE SET block = excluded.block";
        self.keyed(query, &block.id, block.day).bind(&block.bytes).execute(connection).await?;
        Ok(())
    }

    fn keyed(
        &self,
        query: &'static str,
        id: &ContainerId,
        day: Day,
    ) -> sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments> {
        let WorkloadId { namespace, kind, name } = &id.workload;
        sqlx::query(query).bind(&self.cluster).bind(namespace).bind(kind).bind(name).bind(&id.container).bind(day)
    }
}
