//! One experiment's page.

use plimsoll_common::clock::{self, DAY_SECONDS};
use plimsoll_common::internal;
use plimsoll_engine::inventory::Resource;
use plimsoll_engine::pushed::{AsCollected, as_collected};
use plimsoll_engine::steering::{Targets, totals_under};
use plimsoll_engine::time::{SLOTS_PER_DAY, slot_at};
use plimsoll_model::{
    AppResult, Caller, Evidence, Experiment, ExperimentDetail, Summary, TimeRange, UsageSource, WorkloadRow,
};

use super::ExperimentService;
use crate::automation::recommender::record::{Logbook, Observation, VpaState};
use crate::sizing::{View, detail, timeline};

const SECONDS_PER_MONTH: f64 = 730.0 * 3600.0;

impl ExperimentService {
    pub(super) async fn detail(&self, caller: &Caller, experiment: Experiment) -> AppResult<ExperimentDetail> {
        let store = &self.instance.store;
        let key = experiment.id.to_string();
        let prices = self.pricing.prices();
        let vpa_state = store.get::<VpaState>(&key).await.map_err(internal)?;
        let logbook: Logbook = store.get(&key).await.map_err(internal)?.unwrap_or_default();
        let mut evidence = match experiment.source {
            UsageSource::Pushed => self.pushed_evidence(&experiment).await?,
            UsageSource::Collected => self.collected_evidence(caller, &experiment, &logbook).await?,
        };
        if let Some(workload) = &mut evidence.workload {
            workload.containers.retain(|container| experiment.settings.covers(&container.name));
        }
        let limit_change = vpa_state.as_ref().and_then(|vpa_state| vpa_state.limit_change.as_ref()).map(|(id, _)| *id);
        Ok(ExperimentDetail {
            freed: vpa_state.as_ref().map(|vpa_state| vpa_state.observed.freed).unwrap_or_default(),
            realised: prices.per_month(logbook.freed_until(self.instance.clock.now())) / SECONDS_PER_MONTH,
            reverts_to: self.reverts_to(&experiment),
            open_changes: self
                .changes
                .still_open(experiment.change.into_iter().chain(limit_change).collect::<Vec<_>>())
                .await?,
            timeline: logbook.entries.into_iter().rev().collect(),
            form_version: experiment.form_version(),
            row: super::row(experiment, vpa_state.as_ref()),
            prices,
            evidence,
        })
    }

    async fn pushed_evidence(&self, experiment: &Experiment) -> AppResult<Evidence> {
        let store = &self.instance.store;
        let days = self.instance.long_term_days;
        let Some(until) = store.pushed_until(experiment.id).await.map_err(internal)? else {
            return Ok(Evidence::default());
        };
        let intervals = store
            .intervals(experiment.id, until - i64::from(days) * DAY_SECONDS * 1000..=until)
            .await
            .map_err(internal)?;
        let workload = as_collected(&experiment.subject, &intervals, days).map(
            |AsCollected { inventory, workload, usage, horizon, assessment }| {
                let subject = detail::Subject {
                    inventory: &inventory,
                    workload: &workload,
                    assessment: &assessment,
                    usage: &usage,
                    horizon: &horizon,
                    past: &Default::default(),
                    zoom: None,
                };
                Box::new(subject.detail(experiment.settings.basis(), self.pricing.prices()))
            },
        );
        Ok(Evidence { workload, pushed_until: Some(clock::moment(until / 1000)), ..Evidence::default() })
    }

    async fn collected_evidence(
        &self,
        caller: &Caller,
        experiment: &Experiment,
        logbook: &Logbook,
    ) -> AppResult<Evidence> {
        let results = self.instance.results()?;
        let id = &experiment.subject;
        let basis = experiment.settings.basis();
        let within_settings = |row: &WorkloadRow| {
            let workload = results.inventory.workloads.get(&row.id);
            let totals = workload.zip(results.assessment(&row.id)).map_or(row.totals, |(workload, assessment)| {
                totals_under(&results.inventory, workload, &assessment, &experiment.settings)
            });
            WorkloadRow { totals, ..row.clone() }
        };
        if experiment.is_of_namespace() {
            let view = View { results: &results, prices: self.pricing.prices(), caller };
            let rows = view.rows(basis).filter(|row| row.id.namespace == id.namespace);
            let rows: Vec<_> = rows.map(within_settings).collect();
            return Ok(Evidence { namespace: Some(Summary::of(&Vec::from_iter(&rows))), ..Evidence::default() });
        }
        if !results.has(id) {
            return Ok(Evidence::default());
        }
        let range = TimeRange::default();
        let mut shown = detail::of(&self.instance, &results, id, basis, &range, self.pricing.prices()).await?;
        shown.row = within_settings(&shown.row);
        let workload = Some(Box::new(shown));
        let Some((first, _)) = logbook.observations.first() else {
            return Ok(Evidence { workload, ..Evidence::default() });
        };

        // A snapshot's usage ends at its own time, so the decisions are drawn as if they had followed on from there.
        let now = self.instance.clock.now();
        let shift = if self.instance.is_live() { 0 } else { self.instance.now() - first };
        let end = slot_at(now + shift) + 1;
        let slots = (slot_at(first + shift) - SLOTS_PER_DAY).max(end - 35 * SLOTS_PER_DAY)..end;
        let usage = self.instance.store.usage(id, &slots).await.map_err(internal)?;
        let mut names: Vec<_> =
            logbook.observations.iter().flat_map(|(_, observation)| observation.running.keys()).collect();
        names.sort();
        names.dedup();
        let charts = names.into_iter().flat_map(|name| Resource::BOTH.map(|resource| (name, resource))).map(
            |(name, resource)| {
                let steps = |side: fn(&Observation) -> &Targets| {
                    logbook
                        .observations
                        .iter()
                        .map(|(at, observation)| {
                            (at + shift, side(observation).get(name).and_then(|requests| requests.get(resource)))
                        })
                        .collect()
                };
                let chart = timeline(
                    resource,
                    usage.get(name),
                    &slots,
                    steps(|observation| &observation.recommended),
                    steps(|observation| &observation.running),
                );
                (format!("{name}: {}", resource.label()), chart)
            },
        );
        Ok(Evidence { charts: charts.collect(), workload, ..Evidence::default() })
    }
}
