//! What is worth a notification right now.

use plimsoll_changes::{in_states, summaries};
use plimsoll_cluster::{Json, Kind};
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_common::{SYSTEM_NAME, internal};
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::Severity::{self, Critical, Info, Warning};
use plimsoll_model::{
    AppResult, Basis, Caller, ChangeState, IdleQuery, NoticeCode, Notification, QuotaLine, Standing, Topic, Verdict,
    WorkloadId, format,
};
use plimsoll_store::{Filter, Stored};
use plimsoll_usage::Results;

use super::NotificationService;
use crate::automation::recommender::Appliers;
use crate::automation::recommender::record::VpaState;
use crate::sizing::HpaWatch;

/// Each opens at the first share and stays open down to the second, so that hovering at one does not repeat it.
const FULL_QUOTA: [f64; 2] = [0.9, 0.8];
const SPARE_REQUESTS: [f64; 2] = [0.5, 0.4];
const LEAST_MONTHLY_SAVING: [f64; 2] = [20.0, 15.0];
/// The largest savings. The list of workloads has them all.
const MOST_OVER_PROVISIONED: usize = 1000;

pub type IsOpen<'a> = &'a (dyn Fn(Topic, &str) -> bool + Sync);

/// One that is yet to be opened.
fn finding(
    topic: Topic,
    severity: Severity,
    namespaces: Vec<String>,
    subject: String,
    message: String,
    path: String,
) -> Notification {
    Notification { path, ..Notification::finding(topic, severity, namespaces, subject, message) }
}

/// That of the workload that it is about, or else the one team that its namespaces hold.
fn team_of(inventory: &Inventory, notification: &Notification) -> Option<String> {
    let named = notification.subject.split_once(' ').and_then(|(kind, rest)| {
        let (namespace, name) = rest.split_once('/')?;
        inventory.workloads.get(&WorkloadId::new(namespace, kind, name))
    });
    if let Some(workload) = named {
        return workload.team.clone();
    }
    let workloads = notification.namespaces.iter().flat_map(|name| inventory.workloads.in_namespace(name));
    let mut teams = workloads.filter_map(|workload| workload.team.as_ref());
    teams.next().filter(|first| teams.all(|other| other == *first)).cloned()
}

fn about(id: &WorkloadId, topic: Topic, severity: Severity, message: String, path: String) -> Notification {
    finding(topic, severity, vec![id.namespace.clone()], id.to_string(), message, path)
}

fn topic_of(code: NoticeCode) -> Topic {
    match code {
        NoticeCode::OomKilled => Topic::OomKill,
        NoticeCode::CpuThrottled => Topic::Throttling,
        _ => Topic::UnderProvisioned,
    }
}

impl NotificationService {
    fn of_workloads(&self, results: &Results, is_open: IsOpen) -> Vec<Notification> {
        let mut found = Vec::new();
        let prices = self.pricing.prices();
        let mut spare = Vec::new();
        for row in results.rows(Basis::default()) {
            let id = &row.id;
            let assessment = row.risk.as_ref().and_then(|_| results.assessment(id)).unwrap_or_default();
            for (container, advice) in assessment.on(Basis::default()) {
                let risks = advice.notices.iter().filter(|notice| notice.code.is_risk() && notice.severity > Info);
                found.extend(risks.map(|notice| {
                    about(
                        id,
                        topic_of(notice.code),
                        notice.severity,
                        format!("{}: {}", container.name, notice.message),
                        format!("/workloads/{}", id.key()),
                    )
                }));
            }
            let saving = prices.per_month(row.totals.freed());
            let cost = prices.per_month(row.totals.requested);
            let is_worth_it =
                |level: usize| saving >= LEAST_MONTHLY_SAVING[level] && saving >= cost * SPARE_REQUESTS[level];
            let stays_open = is_worth_it(1) && is_open(Topic::OverProvisioned, &id.to_string());
            if stays_open || is_worth_it(0) {
                spare.push((stays_open, saving, row));
            }
        }
        spare.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        found.extend(spare.into_iter().take(MOST_OVER_PROVISIONED).map(|(.., row)| {
            let message = format!("Right-sizing would free {} a month.", prices.monthly(row.totals.freed()));
            about(&row.id, Topic::OverProvisioned, Info, message, format!("/workloads/{}", row.id.key()))
        }));
        for quota in results.inventory.quotas.iter().flatten() {
            let id = WorkloadId::new(&quota.namespace, "ResourceQuota", &quota.name);
            let share = FULL_QUOTA[usize::from(is_open(Topic::QuotaNearlyFull, &id.to_string()))];
            let mut entries = quota.hard.iter().filter_map(|(name, &hard)| Some((name, hard, *quota.used.get(name)?)));
            if let Some((name, hard, used)) = entries.find(|&(_, hard, used)| hard > 0.0 && used >= hard * share) {
                let message =
                    format!("{name} is at {} of {}.", QuotaLine::describe(name, used), QuotaLine::describe(name, hard));
                found.push(about(
                    &id,
                    Topic::QuotaNearlyFull,
                    Warning,
                    message,
                    format!("/namespaces/{}", quota.namespace),
                ));
            }
        }
        found
    }

    async fn of_records(&self) -> anyhow::Result<Vec<Notification>> {
        let instance = &self.instance;
        let mut found = Vec::new();
        let mut changes = summaries(&instance.store, &in_states(&[ChangeState::Proposed])).await?;
        let last_day = in_states(ChangeState::ALL).since(instance.clock.now() - DAY_SECONDS);
        let recent = summaries(&instance.store, &last_day).await?;
        changes.extend(recent.into_iter().filter(|change| change.state != ChangeState::Proposed));
        for summary in changes {
            let is_revert = summary.undoes.is_some()
                && summary.author.starts_with("experiment ")
                && instance.clock.since(&summary.created_at) < DAY_SECONDS;
            let topic = if summary.state == ChangeState::Proposed {
                Some(Topic::AwaitingReview)
            } else {
                is_revert.then_some(Topic::Reverted)
            };
            let subject = format!("Change {}", summary.id);
            let message = format!("{}, by {}.", summary.title, summary.author);
            let path = format!("/changes/{}", summary.id);
            found.extend(topic.map(|topic| finding(topic, Warning, summary.namespaces, subject, message, path)));
        }
        let held = instance.store.select::<VpaState>(&Filter::states([Standing::Held.key()])).await?;
        found.extend(held.into_iter().map(|Stored { value: vpa_state, .. }| {
            about(
                &vpa_state.target,
                Topic::Reverted,
                Warning,
                vpa_state.situation.reason,
                "/experiments?show=attention".into(),
            )
        }));
        for HpaWatch { workload, change, harm, .. } in instance.store.all::<HpaWatch>().await? {
            found.extend(harm.map(|harm| {
                let message = format!("{harm} Undo change {change} to go back.");
                about(&workload, Topic::HpaStrained, Warning, message, format!("/changes/{change}"))
            }));
        }
        found.extend(
            self.sources
                .sleep
                .oversleeping()
                .await?
                .into_iter()
                .map(|left| about(&left.workload, Topic::NotWoken, Critical, left.reason, "/sleep".into())),
        );
        // A damaged ledger is reported in Diagnostics, and holds up no other notification.
        found.extend(self.sources.ledger.alerts().await.unwrap_or_default());
        let outage = self.sources.appliers.borrow().as_ref().and_then(Appliers::outage);
        found.extend(outage.map(|outage| {
            finding(Topic::VpaDown, Warning, vec!["*".into()], "VPA".into(), outage, "/diagnostics".into())
        }));
        let failing = instance.checks().into_iter().filter(|check| check.verdict == Verdict::Failed);
        found.extend(failing.map(|check| {
            finding(
                Topic::CollectionFailing,
                Critical,
                vec!["*".into()],
                check.name,
                check.finding,
                "/diagnostics".into(),
            )
        }));
        Ok(found)
    }

    /// And whether the cluster is known, without which nothing about it is resolved.
    pub(super) async fn findings(&self, is_open: IsOpen<'_>) -> AppResult<(Vec<Notification>, bool)> {
        let instance = &self.instance;
        let mut found = self.of_records().await.map_err(internal)?;
        let Ok(results) = instance.results() else { return Ok((found, false)) };
        let is_current = instance.is_inventory_current()
            && found.iter().all(|notification| notification.topic != Topic::CollectionFailing);
        found.extend(self.of_workloads(&results, is_open));
        let query =
            IdleQuery { min_days: Some(self.sources.idle.settings().await?.notify_days.into()), ..Default::default() };
        let (idle, _) = self.sources.idle.rows(&Caller::admin(SYSTEM_NAME), &query).await?;
        found.extend(idle.into_iter().map(|idle_row| {
            about(
                &idle_row.id,
                Topic::Idle,
                Info,
                idle_row.evidence,
                format!("/idle?namespace={}", idle_row.id.namespace),
            )
        }));
        for buffer_row in self.sources.buffers.rows().into_iter().filter(|buffer_row| {
            buffer_row.chunk.is_none() || buffer_row.fitting.is_some_and(|count| count < buffer_row.wanted)
        }) {
            let message = format!(
                "There is room for {} of {}. {}",
                buffer_row.fitting.unwrap_or(0),
                format::count(buffer_row.wanted, "chunk"),
                buffer_row.reasons.join(" ")
            );
            let path = format!("/buffers/named/{}/{}", buffer_row.namespace, buffer_row.name);
            found.push(about(
                &WorkloadId::new(&buffer_row.namespace, "CapacityBuffer", &buffer_row.name),
                Topic::BufferShort,
                Warning,
                message,
                path,
            ));
        }
        for scaler in instance.cache.read().objects(&Kind::SCALER).into_iter().flatten() {
            let id = WorkloadId::new(scaler.namespace(), "Scaler", scaler.name());
            let failure = scaler.status::<crate::scalers::Status>().failure.map(|failure| failure.message);
            found.extend(failure.map(|message| about(&id, Topic::HookFailed, Warning, message, "/scalers".into())));
        }
        for notification in found.iter_mut().filter(|notification| notification.team.is_none()) {
            notification.team = team_of(&results.inventory, notification);
        }
        Ok((found, is_current && self.sources.idle.has_read_all()))
    }
}
