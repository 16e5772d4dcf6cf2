use anyhow::Result;
use plimsoll_common::clock::Clock;
use plimsoll_model::{AuditEntry, Caller, Moment};
use sqlx::{AnyConnection, AssertSqlSafe};

use crate::{Store, without_nul};

#[derive(Default)]
pub struct AuditFilter {
    /// Namespaces, and prefixes that end in `*`, of which one must match. The empty name is the cluster's own entries.
    pub scope: Vec<String>,
    pub namespace: Option<String>,
    pub words: Vec<String>,
    pub since: Option<Moment>,
    pub before: Option<Moment>,
}

/// What a search of the log looks through.
pub(super) fn words(entry: &AuditEntry) -> String {
    let AuditEntry { actor, action, namespace, subject, change, before, after, .. } = entry;
    let change = change.map(|id| format!("#{id}")).unwrap_or_default();
    without_nul(&format!("{actor} {action} {namespace} {subject} {change} {before} {after}").to_lowercase())
}

impl Store {
    pub(super) async fn append_audit(&self, connection: &mut AnyConnection, entry: &AuditEntry) -> Result<()> {
        sqlx::query("INSERT INTO audit_log (cluster, at, namespace, words, body) VALUES ($1, $2, $3, $4, $5)")
            .bind(&self.cluster)
            .bind(&entry.at.0)
            .bind(&entry.namespace)
            .bind(words(entry))
            .bind(serde_json::to_string(entry)?)
            .execute(connection)
            .await?;
        Ok(())
    }

    pub async fn count_audit(&self, filter: &AuditFilter) -> Result<usize> {
        let (condition, values) = self.condition(filter);
        let query =
            sqlx::query_scalar::<_, i64>(AssertSqlSafe(format!("SELECT COUNT(*) FROM audit_log WHERE {condition}")));
        Ok(values
            .into_iter()
            .fold(query, |query, value| query.bind(value))
            .fetch_one(&self.reader)
            .await?
            .try_into()?)
    }

    /// Newest first.
    pub async fn audit(&self, filter: &AuditFilter, offset: usize, limit: usize) -> Result<Vec<AuditEntry>> {
        let (condition, values) = self.condition(filter);
        let sql =
            format!("SELECT body FROM audit_log WHERE {condition} ORDER BY id DESC LIMIT {limit} OFFSET {offset}");
        let query = sqlx::query_scalar::<_, String>(AssertSqlSafe(sql));
        let rows = values.into_iter().fold(query, |query, value| query.bind(value)).fetch_all(&self.reader).await?;
        let entry = |body: &String| {
            let noted =
                |error: serde_json::Error| self.damage.note_row::<()>("audit log", "an entry", Err(error.into()));
            serde_json::from_str(body).map_err(noted).ok()
        };
        Ok(rows.iter().filter_map(entry).collect())
    }

    /// SQL that holds only placeholders, and their values.
    fn condition(&self, filter: &AuditFilter) -> (String, Vec<String>) {
        let mut values = Vec::new();
        let mut test = |comparison: &str, value: &str| {
            values.push(without_nul(value));
            format!("{comparison} ${}", values.len())
        };
        let mut all = vec![test("cluster =", &self.cluster)];
        let mut any = vec!["1 = 0".to_owned()];
        for pattern in &filter.scope {
            any.push(match pattern.strip_suffix('*') {
                Some(prefix) => format!("namespace <> '' AND {}", test("namespace LIKE", &format!("{prefix}%"))),
                None => test("namespace =", pattern),
            });
        }
        all.push(format!("({})", any.join(" OR ")));
        all.extend(filter.namespace.iter().map(|namespace| test("namespace =", namespace)));
        all.extend(filter.since.iter().map(|since| test("at >=", &since.0)));
        all.extend(filter.before.iter().map(|before| test("at <", &before.0)));
        for word in &filter.words {
            let literal = word.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_");
            all.push(format!("{} ESCAPE '!'", test("words LIKE", &format!("%{literal}%"))));
        }
        (all.join(" AND "), values)
    }
}

/// An entry that belongs to no namespace, until one is set.
pub fn entry(clock: &Clock, caller: &Caller, action: &str, subject: impl Into<String>) -> AuditEntry {
    let actor = match &caller.token {
        Some(token) => format!("{} (token {token})", caller.name),
        None => caller.name.clone(),
    };
    AuditEntry { at: clock.moment(), actor, action: action.into(), subject: subject.into(), ..AuditEntry::default() }
}
