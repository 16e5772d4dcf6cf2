//! Reading the audit log. Entries are written in the same transaction as what they record.

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_common::clock::{self, Clock, DAY_SECONDS};
use plimsoll_common::spreadsheet::to_csv;
use plimsoll_common::{input, internal};
use plimsoll_model::services::{Audit, Teams};
use plimsoll_model::{AppError, AppResult, AuditEntry, AuditQuery, Caller, Paged, Role, format};
use plimsoll_store::{AuditFilter, Batch, Store, audit};

const MOST_EXPORTED: usize = 200_000;

pub struct AuditLog {
    store: Store,
    clock: Clock,
    teams: Arc<dyn Teams>,
}

impl AuditLog {
    pub fn new(store: Store, clock: Clock, teams: Arc<dyn Teams>) -> Self {
        Self { store, clock, teams }
    }
}

fn filter(caller: &Caller, query: &AuditQuery) -> AppResult<AuditFilter> {
    let own_entries = caller.can_everywhere(Role::Admin).then(String::new);
    let time = |text| clock::parse(text).map_err(AppError::Invalid);
    let rest = if query.until.contains(':') { 1 } else { DAY_SECONDS };
    Ok(AuditFilter {
        scope: caller.scope(Role::Viewer).cloned().chain(own_entries).collect(),
        namespace: Some(query.namespace.trim().to_lowercase()).filter(|namespace| !namespace.is_empty()),
        words: input::text("search", &query.q, 200)?.split_whitespace().map(str::to_owned).collect(),
        since: time(&query.since)?,
        before: time(&query.until)?.map(|until| clock::moment(clock::seconds(&until) + rest)),
    })
}

#[async_trait]
impl Audit for AuditLog {
    async fn search(&self, caller: &Caller, query: &AuditQuery) -> AppResult<Paged<AuditEntry>> {
        let filter = filter(&self.teams.narrow(caller, &query.team), query)?;
        let page = Paged::<AuditEntry>::empty(self.store.count_audit(&filter).await.map_err(internal)?, query.page);
        let items = self.store.audit(&filter, page.offset(), Paged::<AuditEntry>::SIZE).await.map_err(internal)?;
        Ok(Paged { items, ..page })
    }

    async fn export(&self, caller: &Caller, query: &AuditQuery) -> AppResult<Vec<AuditEntry>> {
        let filter = filter(&self.teams.narrow(caller, &query.team), query)?;
        if self.store.count_audit(&filter).await.map_err(internal)? > MOST_EXPORTED {
            return Err(AppError::Invalid(format!("More than {MOST_EXPORTED} entries match. Narrow the dates.")));
        }
        let entries = self.store.audit(&filter, 0, MOST_EXPORTED).await.map_err(internal)?;
        let after = format::count(entries.len(), "record");
        let entry = AuditEntry { after, ..audit::entry(&self.clock, caller, "audit.exported", "Audit log") };
        self.store.commit(Batch::default().audit(entry)).await.map_err(internal)?;
        Ok(entries)
    }
}

pub fn csv(entries: Vec<AuditEntry>) -> String {
    let header = ["at", "actor", "action", "namespace", "subject", "change", "before", "after"];
    let rows =
        entries.into_iter().map(|AuditEntry { at, actor, action, namespace, subject, change, before, after }| {
            vec![
                at.0,
                actor,
                action,
                namespace,
                subject,
                change.map(|id| id.to_string()).unwrap_or_default(),
                before,
                after,
            ]
        });
    to_csv(header.map(String::from).into(), rows)
}
