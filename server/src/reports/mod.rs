//! Frozen views behind unguessable links.

mod content;
mod redacting;
pub mod routes;
mod subjects;

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_app::services::Reports;
use plimsoll_app::{AppError, AppResult};
use plimsoll_model::{AuditEntry, Caller, Report, ReportRequest, Role};
pub use redacting::redact_stored;
use serde::{Deserialize, Serialize};
pub use subjects::Subjects;

use crate::access::{Gatekeeper, secrets};
use crate::changes::ChangeDesk;
use crate::recommendations::Advisor;
use crate::store::{Batch, Document, Store};
use crate::{audit, clock, http, input, internal};

const MOST_EACH: usize = 200;

pub struct ReportShelf {
    pub advisor: Arc<Advisor>,
    pub changes: Arc<ChangeDesk>,
    pub gatekeeper: Arc<Gatekeeper>,
    pub subjects: Subjects,
}

impl Document for Report {
    const COLLECTION: &str = "reports";

    fn name(&self) -> String {
        self.id.clone()
    }

    fn expires_at(&self) -> i64 {
        clock::seconds(&self.expires_at)
    }
}

/// Rendered once, so that neither the cluster nor a later release can alter it.
#[derive(Serialize, Deserialize)]
struct Files {
    id: String,
    expires_at: i64,
    css: String,
    body: String,
    csv: String,
    json: String,
}

impl Document for Files {
    const COLLECTION: &str = "report-files";

    fn name(&self) -> String {
        self.id.clone()
    }

    fn expires_at(&self) -> i64 {
        self.expires_at
    }
}

fn gone() -> AppError {
    AppError::NotFound("There is no such report. It may have expired or been revoked.".into())
}

impl ReportShelf {
    fn store(&self) -> &Store {
        &self.advisor.instance.store
    }

    fn is_current(&self, report: &Report) -> bool {
        report.expires_at > self.advisor.instance.clock.moment()
    }

    async fn find(&self, id: &str) -> AppResult<Report> {
        self.store().get(id).await.map_err(internal)?.filter(|report| self.is_current(report)).ok_or_else(gone)
    }

    /// The link follows today's base path and public URL.
    fn linked(&self, report: Report) -> Report {
        Report {
            url: format!("{}{}/r/{}", self.gatekeeper.options.origin(), self.gatekeeper.base, report.id),
            ..report
        }
    }

    async fn open(&self, caller: Option<&Caller>, id: &str) -> AppResult<(Report, Files)> {
        let report = self.find(id).await?;
        let is_public = report.public && self.gatekeeper.policy().await?.public_reports;
        match caller {
            _ if is_public => {}
            Some(caller) if caller.can_in_all(Role::Viewer, &report.namespaces) => {}
            Some(_) => return Err(AppError::Forbidden("This report shows namespaces that you may not view.".into())),
            None => return Err(AppError::Unauthenticated("Sign in to open this report.".into())),
        }
        Ok((report, self.store().get(id).await.map_err(internal)?.ok_or_else(gone)?))
    }

    fn entry(&self, caller: &Caller, action: &str, report: &Report) -> AuditEntry {
        let reach = if report.public { "opens without an account" } else { "needs an account" };
        let after = format!("{reach}, until {}", report.expires_at);
        AuditEntry { after, ..audit::entry(&self.advisor.instance.clock, caller, action, &report.title) }
    }
}

/// Its author keeps the link only while they may still view what it shows.
fn may_manage(caller: &Caller, report: &Report) -> bool {
    caller.can_in_all(if report.author == caller.name { Role::Viewer } else { Role::Admin }, &report.namespaces)
}

#[async_trait]
impl Reports for ReportShelf {
    async fn list(&self, caller: &Caller) -> AppResult<Vec<Report>> {
        let mut reports = self.store().all::<Report>().await.map_err(internal)?;
        reports.retain(|report| self.is_current(report) && may_manage(caller, report));
        reports.sort_by(|a, b| b.created_at.cmp(&a.created_at));
        Ok(reports.into_iter().map(|report| self.linked(report)).collect())
    }

    async fn create(&self, caller: &Caller, request: ReportRequest) -> AppResult<Report> {
        input::require_somewhere(caller, Role::Viewer)?;
        if request.public && !self.gatekeeper.policy().await?.public_reports {
            return Err(AppError::Forbidden("An admin has not allowed reports that open without an account.".into()));
        }
        if self.list(caller).await?.iter().filter(|report| report.author == caller.name).count() >= MOST_EACH {
            return Err(AppError::Conflict(format!("You have {MOST_EACH} reports. Revoke one first.")));
        }
        let (instance, lifetime) = (&self.advisor.instance, input::lifetime(request.days.unwrap_or(30))?);
        let frozen = self.freeze(caller, &input::text("view", &request.view, 1_000)?).await?;
        let report = Report {
            id: secrets::random(),
            url: String::new(),
            title: input::title(request.title.as_deref())?.unwrap_or(frozen.title),
            author: caller.name.clone(),
            created_at: instance.clock.moment(),
            expires_at: instance.clock.after(lifetime),
            public: request.public,
            namespaces: frozen.namespaces,
        };
        let files = Files {
            id: report.id.clone(),
            expires_at: Document::expires_at(&report),
            css: http::asset_text("plimsoll.css").into(),
            body: plimsoll_app::report::render(&report, frozen.facts, frozen.content),
            csv: frozen.csv,
            json: frozen.json,
        };
        let entry = self.entry(caller, "report.created", &report);
        self.store().commit(Batch::default().put(&report).put(&files).audit(entry)).await.map_err(internal)?;
        Ok(self.linked(report))
    }

    async fn revoke(&self, caller: &Caller, id: &str) -> AppResult<()> {
        let report = Some(self.find(id).await?).filter(|report| may_manage(caller, report)).ok_or_else(gone)?;
        let mut batch = Batch::default();
        batch.delete::<Report>(id).delete::<Files>(id).audit(self.entry(caller, "report.revoked", &report));
        self.store().commit(&batch).await.map(drop).map_err(internal)
    }
}
