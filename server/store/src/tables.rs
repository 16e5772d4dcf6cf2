//! The tables that changes, experiments, notifications and jobs are found by, so that no timer reads a whole
//! collection.
//!
//! A row is written with its document. One that came from an older release or a backup has none yet, and every query
//! reads such documents whole until [`Store::reindex`] has caught up.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use plimsoll_model::WorkloadId;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Row};

use crate::{Columns, Document, ROWS, Store, Stored, Table, placeholders, without_nul};

#[derive(Clone)]
pub struct Filter {
    states: Vec<&'static str>,
    times: Range<i64>,
    due_by: Option<i64>,
}

impl Filter {
    pub fn states(states: impl IntoIterator<Item = &'static str>) -> Self {
        Self { states: states.into_iter().collect(), times: -i64::MAX..i64::MAX, due_by: None }
    }

    pub fn since(self, time: i64) -> Self {
        Self { times: time..self.times.end, ..self }
    }

    pub fn before(self, time: i64) -> Self {
        Self { times: self.times.start..time, ..self }
    }

    pub fn due_by(self, time: i64) -> Self {
        Self { due_by: Some(time), ..self }
    }

    fn admits(&self, columns: &Columns) -> bool {
        self.states.contains(&columns.state)
            && self.times.contains(&columns.at)
            && self.due_by.is_none_or(|time| columns.next_run_at <= time)
    }

    /// On the row `t`. States are the program's own words, and the rest are numbers.
    fn sql(&self) -> String {
        let states = self.states.join("', '");
        let Range { start, end } = &self.times;
        match self.due_by {
            // `+ 0` and `|| ''` keep the planner on the index by next run, in which little is due.
            Some(time) => format!(
                "t.next_run_at <= {time} AND t.state || '' IN ('{states}') AND t.at + 0 >= {start} AND t.at + 0 < {end}"
            ),
            None => format!("t.state IN ('{states}') AND t.at >= {start} AND t.at < {end}"),
        }
    }
}

/// What a query finds of one document.
enum Found<T> {
    Row(AnyRow),
    /// It has no row that can be trusted.
    Whole(Stored<T>),
}

type Decode<S> = fn(String) -> Option<S>;

fn summary_of<T: Document, S>(stored: Stored<T>, decode: Decode<S>) -> Option<Stored<S>> {
    Some(Stored { revision: stored.revision, value: decode(stored.value.columns()?.summary)? })
}

fn table_of<T: Document>() -> Table {
    T::TABLE.expect("only documents that have a table are queried by one")
}

/// The rows `t` that are true of their documents `d`.
fn trusted_rows<T: Document>() -> String {
    format!(
        "FROM {} t CROSS JOIN documents d
         WHERE t.cluster = $1 AND t.collection = $2 AND d.cluster = $1 AND d.collection = $2 AND d.name = t.name
         AND d.indexed_revision = d.revision",
        table_of::<T>().name()
    )
}

const NOT_INDEXED: &str = "FROM documents WHERE cluster = $1 AND collection = $2 AND indexed_revision <> revision";

impl Store {
    fn query_of<T: Document>(&self, sql: String) -> Query<'static, Any, AnyArguments> {
        sqlx::query(AssertSqlSafe(sql)).bind(self.cluster.clone()).bind(T::COLLECTION)
    }

    /// Each row has the name, the revision, the format and `text`.
    async fn find<T: Document>(&self, text: &str, filter: &Filter) -> Result<Vec<Found<T>>> {
        // One statement, so that a document that is being indexed is in exactly one half.
        let sql = format!(
            "SELECT d.name, d.revision, d.format, {text}, 1 {} AND {}
             UNION ALL SELECT name, revision, format, body, 0 {NOT_INDEXED}",
            trusted_rows::<T>(),
            filter.sql()
        );
        let mut found = Vec::new();
        for row in self.query_of::<T>(sql).fetch_all(&self.reader).await? {
            if row.try_get::<i32, _>(4)? == 1 {
                found.push(Found::Row(row));
            } else if let Ok(stored) = self.decode::<T>(&row)
                && stored.value.columns().is_some_and(|columns| filter.admits(&columns))
            {
                found.push(Found::Whole(stored));
            }
        }
        Ok(found)
    }

    /// By name. Leaves out the damaged ones, which `damage` then names.
    pub async fn select<T: Document>(&self, filter: &Filter) -> Result<Vec<Stored<T>>> {
        let decode = |found| match found {
            Found::Row(row) => self.decode(&row).ok(),
            Found::Whole(stored) => Some(stored),
        };
        let mut selected: Vec<Stored<T>> = self.find("d.body", filter).await?.into_iter().filter_map(decode).collect();
        selected.sort_by_cached_key(|stored| stored.value.name());
        Ok(selected)
    }

    /// [`Columns::summary`] of each change. Where that is damaged, it is made again from the document.
    pub async fn summaries<T: Document, S>(&self, filter: &Filter, decode: Decode<S>) -> Result<Vec<Stored<S>>> {
        let mut summaries = Vec::new();
        for found in self.find::<T>("t.summary", filter).await? {
            summaries.extend(match found {
                Found::Whole(stored) => summary_of(stored, decode),
                Found::Row(row) => match decode(row.try_get(3)?) {
                    Some(value) => Some(Stored { revision: row.try_get(1)?, value }),
                    None => self.summary::<T, S>(row.try_get(0)?, decode).await.ok().flatten(),
                },
            });
        }
        Ok(summaries)
    }

    /// [`Columns::summary`] of one change.
    pub async fn summary<T: Document, S>(&self, name: &str, decode: Decode<S>) -> Result<Option<Stored<S>>> {
        let sql = format!("SELECT d.revision, t.summary {} AND t.name = $3", trusted_rows::<T>());
        if let Some(row) = self.query_of::<T>(sql).bind(without_nul(name)).fetch_optional(&self.reader).await?
            && let Some(value) = decode(row.try_get(1)?)
        {
            return Ok(Some(Stored { revision: row.try_get(0)?, value }));
        }
        Ok(self.stored::<T>(name).await?.and_then(|stored| summary_of(stored, decode)))
    }

    /// The name of the change and the workload, for each item in one of `namespaces`. Only indexed changes are found.
    pub async fn items_in<T: Document>(
        &self,
        namespaces: &[&str],
        filter: &Filter,
    ) -> Result<Vec<(String, WorkloadId)>> {
        let mut items = Vec::new();
        for namespaces in namespaces.chunks(ROWS) {
            let sql = format!(
                "SELECT i.name, i.workload FROM change_items i CROSS JOIN changes t
                 WHERE i.cluster = $1 AND i.collection = $2 AND i.namespace IN {}
                 AND t.cluster = $1 AND t.collection = $2 AND t.name = i.name AND {}",
                placeholders(1, namespaces.len(), 2),
                filter.sql()
            );
            let query = namespaces.iter().fold(self.query_of::<T>(sql), |query, name| query.bind(without_nul(name)));
            for row in query.fetch_all(&self.reader).await? {
                items.push((row.try_get(0)?, WorkloadId::from_key(&row.try_get::<String, _>(1)?)));
            }
        }
        Ok(items)
    }

    /// A queue's jobs, unless one of them is not due yet. Only indexed jobs are found.
    pub async fn due_in_queue<T: Document>(&self, queue: &str, now: i64) -> Result<Vec<T>> {
        let sql = format!(
            "SELECT d.name, d.revision, d.format, d.body {} AND t.queue = $3 AND NOT EXISTS
             (SELECT 1 FROM jobs WHERE cluster = $1 AND collection = $2 AND queue = $3 AND next_run_at > $4)",
            trusted_rows::<T>()
        );
        let rows = self.query_of::<T>(sql).bind(queue).bind(now).fetch_all(&self.reader).await?;
        Ok(rows.iter().filter_map(|row| self.decode(row).ok()).map(|stored| stored.value).collect())
    }

    pub async fn count_by_state<T: Document>(&self) -> Result<BTreeMap<String, i64>> {
        let sql = format!("SELECT t.state, COUNT(*) {} GROUP BY t.state", trusted_rows::<T>());
        let mut counts = BTreeMap::new();
        for row in self.query_of::<T>(sql).fetch_all(&self.reader).await? {
            counts.insert(row.try_get(0)?, row.try_get(1)?);
        }
        for columns in self.not_indexed::<T>().await?.iter().filter_map(|stored| stored.value.columns()) {
            *counts.entry(columns.state.to_owned()).or_default() += 1;
        }
        Ok(counts)
    }

    /// Writes the rows that are missing. Returns whether there were any.
    pub async fn reindex<T: Document>(&self) -> Result<bool> {
        let trust = "UPDATE documents SET indexed_revision = revision
                     WHERE cluster = $1 AND collection = $2 AND name = $3 AND revision = $4";
        let all = self.not_indexed::<T>().await?;
        for documents in all.chunks(ROWS) {
            let mut transaction = self.begin_writing().await?;
            for Stored { value, revision } in documents {
                let name = value.name();
                let update = self.query_of::<T>(trust.into()).bind(name.clone()).bind(*revision);
                let is_current = update.execute(&mut *transaction).await?.rows_affected() == 1;
                if let Some(columns) = value.columns().filter(|_| is_current) {
                    self.put_row(&mut transaction, table_of::<T>(), (T::COLLECTION, &name), &columns).await?;
                }
            }
            transaction.commit().await?;
        }
        Ok(!all.is_empty())
    }

    async fn not_indexed<T: Document>(&self) -> Result<Vec<Stored<T>>> {
        let query = self.query_of::<T>(format!("SELECT name, revision, format, body {NOT_INDEXED}"));
        Ok(query.fetch_all(&self.reader).await?.iter().filter_map(|row| self.decode(row).ok()).collect())
    }

    /// Deletes the summaries that 0.1.0 kept as documents, of the changes that have their row.
    pub async fn drop_summary_documents(&self) -> Result<()> {
        let sql = "DELETE FROM documents WHERE cluster = $1 AND collection = 'change-summaries'
                   AND name IN (SELECT name FROM changes WHERE cluster = $1)";
        sqlx::query(sql).bind(&self.cluster).execute(&self.writer).await?;
        Ok(())
    }

    /// `key` is the document's collection and name.
    pub(crate) async fn put_row(
        &self,
        connection: &mut AnyConnection,
        table: Table,
        key: (&str, &str),
        columns: &Columns,
    ) -> Result<()> {
        let keyed = |sql: String| sqlx::query(AssertSqlSafe(sql)).bind(&self.cluster).bind(key.0).bind(key.1);
        let delete_from =
            |table: &str| format!("DELETE FROM {table} WHERE cluster = $1 AND collection = $2 AND name = $3");
        let last_column = match table {
            Table::Changes => Some(&columns.summary),
            Table::Jobs => Some(&columns.queue),
            Table::Experiments | Table::Notifications => None,
        };
        let values = placeholders(1, 7 + usize::from(last_column.is_some()), 0);
        let mut insert = keyed(format!("INSERT INTO {} VALUES {values}", table.name()));
        insert = insert.bind(columns.state).bind(&columns.namespace).bind(columns.at).bind(columns.next_run_at);
        if let Some(text) = last_column {
            insert = insert.bind(text);
        }
        keyed(delete_from(table.name())).execute(&mut *connection).await?;
        insert.execute(&mut *connection).await?;
        if table != Table::Changes {
            return Ok(());
        }

        keyed(delete_from("change_items")).execute(&mut *connection).await?;
        let mut places = 0_i64..;
        for items in columns.items.chunks(ROWS) {
            let sql = format!("INSERT INTO change_items VALUES {}", placeholders(items.len(), 7, 0));
            let mut insert = sqlx::query(AssertSqlSafe(sql));
            for (item, place) in items.iter().zip(places.by_ref()) {
                insert = insert.bind(&self.cluster).bind(key.0).bind(key.1).bind(place).bind(item.state);
                insert = insert.bind(without_nul(&item.workload.namespace)).bind(without_nul(&item.workload.key()));
            }
            insert.execute(&mut *connection).await?;
        }
        Ok(())
    }
}
