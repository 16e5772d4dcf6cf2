//! Pushed intervals, in chunks that are appended and later joined, and the recommendations that clients had computed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use anyhow::Result;
use plimsoll_engine::pushed::{Interval, decode, encode};
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::{ROWS, Store, placeholders};

/// A chunk of this many intervals is left alone.
const FULL: i64 = 64;
/// After so many pushes the smaller ones are joined. With fewer, lone intervals would be joined more than once.
const MOST_SMALL: i64 = FULL;

/// The experiment, last end, first end and count, and the encoded intervals.
type Chunk = ([i64; 4], Vec<u8>);

impl Store {
    /// Stores each experiment's intervals in one transaction, and says of each whether it was new. One that ends when
    /// a stored one does is not. Intervals more than `retention` ms older than an experiment's newest then go.
    pub async fn push(&self, batches: Vec<(i64, Vec<Interval>)>, retention: i64) -> Result<Vec<Vec<bool>>> {
        let mut transaction = self.writer.begin().await?;
        // This takes the rows' locks, in one order, so that two pushes cannot both find an interval new.
        let experiments: BTreeSet<_> = batches.iter().map(|(experiment, _)| *experiment).collect();
        let mut heads = BTreeMap::new();
        for some in experiments.into_iter().collect::<Vec<_>>().chunks(ROWS) {
            let sql = format!(
                "INSERT INTO pushed_heads (experiment, newest, small) VALUES {} ON CONFLICT (experiment)
                 DO UPDATE SET small = pushed_heads.small + 1 RETURNING experiment, newest, small",
                placeholders(some.len(), 3, 0)
            );
            let query = some
                .iter()
                .fold(sqlx::query_as(AssertSqlSafe(sql)), |query, id| query.bind(id).bind(0_i64).bind(1_i64));
            let rows: Vec<(i64, i64, i64)> = query.fetch_all(&mut *transaction).await?;
            heads.extend(rows.into_iter().map(|(experiment, newest, small)| (experiment, (newest, small))));
        }
        let mut verdicts = Vec::new();
        let mut chunks = Vec::new();
        for (experiment, intervals) in batches {
            let ends = || intervals.iter().map(|interval| interval.end);
            let first = ends().min().unwrap_or(0);
            let last = ends().max().unwrap_or(0);
            let (newest, _) = heads.entry(experiment).or_default();
            let old =
                if *newest < first { Vec::new() } else { read(&mut transaction, experiment, first..=last).await? };
            let mut known: BTreeSet<_> = old.iter().map(|interval| interval.end).collect();
            *newest = last.max(*newest);
            let is_new: Vec<_> = ends().map(|end| known.insert(end)).collect();
            let new = intervals.into_iter().zip(&is_new).filter(|(_, is_new)| **is_new).map(|(interval, _)| interval);
            chunks.extend(chunked(experiment, new.collect()));
            verdicts.push(is_new);
        }
        insert(&mut transaction, &chunks).await?;
        for some in heads.iter().collect::<Vec<_>>().chunks(ROWS) {
            let sql = format!(
                "INSERT INTO pushed_heads (experiment, newest, small) VALUES {} ON CONFLICT (experiment)
                 DO UPDATE SET newest = excluded.newest, small = excluded.small",
                placeholders(some.len(), 3, 0)
            );
            let rows =
                some.iter().map(|&(id, &(newest, small))| [*id, newest, if small < MOST_SMALL { small } else { 0 }]);
            rows.flatten()
                .fold(sqlx::query(AssertSqlSafe(sql)), |query, value| query.bind(value))
                .execute(&mut *transaction)
                .await?;
        }
        for (experiment, (newest, _)) in heads.into_iter().filter(|(_, (_, small))| *small >= MOST_SMALL) {
            tidy(&mut transaction, experiment, newest - retention).await?;
        }
        transaction.commit().await?;
        Ok(verdicts)
    }

    /// Those that end within `ends`, in that order.
    pub async fn intervals(&self, experiment: i64, ends: RangeInclusive<i64>) -> Result<Vec<Interval>> {
        read(&mut *self.reader.acquire().await?, experiment, ends).await
    }

    /// When the newest interval ends.
    pub async fn pushed_until(&self, experiment: i64) -> Result<Option<i64>> {
        Ok(sqlx::query_scalar("SELECT newest FROM pushed_heads WHERE experiment = $1")
            .bind(experiment)
            .fetch_optional(&self.reader)
            .await?)
    }

    pub async fn put_answer(&self, experiment: i64, end: i64, answer: &[u8]) -> Result<()> {
        let sql =
            "INSERT INTO answers VALUES ($1, $2, $3) ON CONFLICT (experiment, interval_end) DO UPDATE SET answer = $3";
        sqlx::query(sql).bind(experiment).bind(end).bind(answer).execute(&self.writer).await?;
        Ok(())
    }

    /// The newest `limit` among those for `ends`.
    pub async fn answers(&self, experiment: i64, ends: RangeInclusive<i64>, limit: i64) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT answer FROM answers WHERE experiment = $1 AND interval_end BETWEEN $2 AND $3 ORDER BY \
            interval_end DESC LIMIT $4";
        Ok(sqlx::query_scalar(sql)
            .bind(experiment)
            .bind(ends.start())
            .bind(ends.end())
            .bind(limit)
            .fetch_all(&self.reader)
            .await?)
    }

    pub async fn forget_pushed(&self, experiment: i64) -> Result<()> {
        for sql in [
            "DELETE FROM pushed_chunks WHERE experiment = $1",
            "DELETE FROM pushed_heads WHERE experiment = $1",
            "DELETE FROM answers WHERE experiment = $1",
        ] {
            sqlx::query(sql).bind(experiment).execute(&self.writer).await?;
        }
        Ok(())
    }
}

async fn read(connection: &mut AnyConnection, experiment: i64, ends: RangeInclusive<i64>) -> Result<Vec<Interval>> {
    let sql = "SELECT chunk FROM pushed_chunks WHERE experiment = $1 AND last_end >= $2 AND first_end <= $3";
    let chunks =
        sqlx::query_scalar(sql).bind(experiment).bind(ends.start()).bind(ends.end()).fetch_all(connection).await?;
    let mut intervals = joined(chunks)?;
    intervals.retain(|interval| ends.contains(&interval.end));
    Ok(intervals)
}

fn joined(chunks: Vec<Vec<u8>>) -> Result<Vec<Interval>> {
    let mut intervals = Vec::new();
    for chunk in chunks {
        intervals.extend(decode(&chunk)?);
    }
    intervals.sort_by_key(|interval| interval.end);
    Ok(intervals)
}

fn chunked(experiment: i64, mut intervals: Vec<Interval>) -> Vec<Chunk> {
    intervals.sort_by_key(|interval| interval.end);
    let chunk =
        |part: &[Interval]| ([experiment, part[part.len() - 1].end, part[0].end, part.len() as i64], encode(part));
    intervals.chunks(FULL as usize * 4).map(chunk).collect()
}

async fn insert(connection: &mut AnyConnection, chunks: &[Chunk]) -> Result<()> {
    for some in chunks.chunks(ROWS) {
        let mut query =
            sqlx::query(AssertSqlSafe(format!("INSERT INTO pushed_chunks VALUES {}", placeholders(some.len(), 5, 0))));
        for (keys, bytes) in some {
            query = keys.iter().fold(query, |query, key| query.bind(key)).bind(bytes);
        }
        query.execute(&mut *connection).await?;
    }
    Ok(())
}

/// Joins the small chunks, and deletes what ends before `oldest`.
async fn tidy(connection: &mut AnyConnection, experiment: i64, oldest: i64) -> Result<()> {
    let sql = "DELETE FROM pushed_chunks WHERE experiment = $1 AND intervals < $2 RETURNING chunk";
    let small = sqlx::query_scalar(sql).bind(experiment).bind(FULL).fetch_all(&mut *connection).await?;
    insert(connection, &chunked(experiment, joined(small)?)).await?;
    for sql in [
        "DELETE FROM pushed_chunks WHERE experiment = $1 AND last_end < $2",
        "DELETE FROM answers WHERE experiment = $1 AND interval_end < $2",
    ] {
        sqlx::query(sql).bind(experiment).bind(oldest).execute(&mut *connection).await?;
    }
    Ok(())
}
