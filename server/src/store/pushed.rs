//! Pushed intervals, in chunks that are appended and later joined, and the recommendations that clients had computed.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::Result;
use plimsoll_engine::pushed::{Interval, decode, encode};
use sqlx::AnyConnection;

use super::Store;

/// A chunk of this many intervals is left alone.
const FULL: i64 = 64;
/// So many smaller ones are joined.
const MOST_SMALL: usize = 16;

/// A chunk's first end, last end and count.
type Extent = (i64, i64, i64);

impl Store {
    /// Stores each experiment's intervals in one transaction, and says of each whether it was new. One that ends when
    /// a stored one does is not. Intervals more than `retention` ms older than an experiment's newest then go.
    pub async fn push(&self, batches: Vec<(i64, Vec<Interval>)>, retention: i64) -> Result<Vec<Vec<bool>>> {
        let mut transaction = self.writer.begin().await?;
        let mut verdicts = Vec::new();
        for (experiment, intervals) in batches {
            let ends = || intervals.iter().map(|interval| interval.end);
            let (first, last) = (ends().min().unwrap_or(0), ends().max().unwrap_or(0));
            // It takes the row's lock, so that two pushes cannot both find an interval new.
            let sql =
                "UPDATE pushed_heads SET newest = CASE WHEN newest > $2 THEN newest ELSE $2 END, small = small + 1
                       WHERE experiment = $1 AND newest < $3 RETURNING small";
            let appended: Option<i64> = sqlx::query_scalar(sql)
                .bind(experiment)
                .bind(last)
                .bind(first)
                .fetch_optional(&mut *transaction)
                .await?;
            let (mut known, small) = match appended {
                Some(small) => (BTreeSet::new(), small),
                None => {
                    let sql = "INSERT INTO pushed_heads VALUES ($1, $2, 1) ON CONFLICT (experiment) DO UPDATE SET small = pushed_heads.small + 1,
                               newest = CASE WHEN pushed_heads.newest > $2 THEN pushed_heads.newest ELSE $2 END RETURNING small";
                    let small =
                        sqlx::query_scalar(sql).bind(experiment).bind(last).fetch_one(&mut *transaction).await?;
                    (
                        read(&mut transaction, experiment, first..=last)
                            .await?
                            .iter()
                            .map(|interval| interval.end)
                            .collect(),
                        small,
                    )
                }
            };
            let is_new: Vec<_> = ends().map(|end| known.insert(end)).collect();
            let new = intervals.into_iter().zip(&is_new).filter(|(_, is_new)| **is_new).map(|(interval, _)| interval);
            insert(&mut transaction, experiment, new.collect()).await?;
            if small as usize >= MOST_SMALL {
                tidy(&mut transaction, experiment, retention).await?;
            }
            verdicts.push(is_new);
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
        let sql = "SELECT answer FROM answers WHERE experiment = $1 AND interval_end BETWEEN $2 AND $3 ORDER BY interval_end DESC LIMIT $4";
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

async fn insert(connection: &mut AnyConnection, experiment: i64, mut intervals: Vec<Interval>) -> Result<()> {
    intervals.sort_by_key(|interval| interval.end);
    for part in intervals.chunks(FULL as usize * 4) {
        let (first, last, count): Extent = (part[0].end, part[part.len() - 1].end, part.len() as i64);
        let query = sqlx::query("INSERT INTO pushed_chunks VALUES ($1, $2, $3, $4, $5)")
            .bind(experiment)
            .bind(last)
            .bind(first);
        query.bind(count).bind(encode(part)).execute(&mut *connection).await?;
    }
    Ok(())
}

async fn tidy(connection: &mut AnyConnection, experiment: i64, retention: i64) -> Result<()> {
    let sql = "UPDATE pushed_heads SET small = 0 WHERE experiment = $1 RETURNING newest";
    let newest: i64 = sqlx::query_scalar(sql).bind(experiment).fetch_one(&mut *connection).await?;
    let sql = "DELETE FROM pushed_chunks WHERE experiment = $1 AND intervals < $2 RETURNING chunk";
    let small = sqlx::query_scalar(sql).bind(experiment).bind(FULL).fetch_all(&mut *connection).await?;
    insert(connection, experiment, joined(small)?).await?;
    for sql in [
        "DELETE FROM pushed_chunks WHERE experiment = $1 AND last_end < $2",
        "DELETE FROM answers WHERE experiment = $1 AND interval_end < $2",
    ] {
        sqlx::query(sql).bind(experiment).bind(newest - retention).execute(&mut *connection).await?;
    }
    Ok(())
}
