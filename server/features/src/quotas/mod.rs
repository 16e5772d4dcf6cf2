//! A namespace's usage and suggested quota, and proposing that quota.

mod kind;

use std::sync::Arc;

use async_trait::async_trait;
pub use kind::QuotaRules;
use plimsoll_changes::{Action, ChangeService};
use plimsoll_cluster::Kind;
use plimsoll_common::input;
use plimsoll_engine::inventory::{Measure, Resource};
use plimsoll_engine::quota::OWN_NAME;
use plimsoll_model::services::{Pricing, Quotas};
use plimsoll_model::{
    AppError, AppResult, Basis, Caller, Chart, NamespaceDetail, Paged, QuotaAdvice, QuotaProposal, Role, Totals,
};
use plimsoll_usage::{Instance, Results};
use serde_json::{Value, json};

use crate::charting::{Level, Unit, box_plot};

/// A quota this many times above everything else would flatten the chart.
const FAR_QUOTA: f64 = 6.0;

pub struct QuotaService {
    instance: Arc<Instance>,
    changes: Arc<ChangeService>,
    pricing: Arc<dyn Pricing>,
}

/// The namespaces that have a workload or a quota.
pub fn namespaces(results: &Results) -> std::collections::BTreeSet<&str> {
    let quotas = results.inventory.quotas.iter().flatten().map(|quota| quota.namespace.as_str());
    results.namespaces.names().chain(quotas).collect()
}

fn chart(results: &Results, name: &str, resource: Resource, totals: Totals) -> Option<(String, Chart)> {
    let terms = &results.namespaces.get(name)?.usage[resource as usize];
    let requested = resource.of(totals.requested);
    let recommended = resource.of(totals.recommended);
    let top = terms.iter().map(|(_, stats)| stats.max).reduce(f64::max)?.max(requested).max(recommended);
    let entries =
        results.inventory.quotas_in(name).filter(|quota| quota.scopes.is_empty()).flat_map(|quota| &quota.hard);
    let quota = entries
        .filter(|(entry, _)| Measure::named(entry) == Some(Measure::Requests(resource)))
        .map(|(_, hard)| *hard)
        .reduce(f64::min);
    let mut levels = vec![
        Level { name: "Requested", value: requested, colour: "var(--current)", is_limit: false },
        Level { name: "Recommended", value: recommended, colour: "var(--recommended)", is_limit: false },
    ];
    let quota = quota.filter(|&hard| hard <= top * FAR_QUOTA);
    levels.extend(quota.map(|value| Level { name: "Quota", value, colour: "var(--critical)", is_limit: true }));
    let unit = Unit::fitting(resource, top.max(quota.unwrap_or(0.0)));
    Some((format!("All pods' {}", resource.label()), box_plot(resource, results.long_term_days, terms, &levels, unit)))
}

impl QuotaService {
    /// For each namespace that the caller may see. It fails if one has none.
    pub fn all_advice(&self, caller: &Caller, basis: Basis) -> AppResult<Vec<QuotaAdvice>> {
        let results = self.instance.results()?;
        let visible = namespaces(&results).into_iter().filter(|name| caller.can(Role::Viewer, name));
        visible.map(|name| results.quota_advice(name, basis).map_err(AppError::Conflict)).collect()
    }
    /// The advice for each namespace that the caller may see, or why there is none. An empty `namespace` means all.
    pub fn advice_page(
        &self,
        caller: &Caller,
        namespace: &str,
        basis: Basis,
        page: Option<usize>,
    ) -> AppResult<Paged<serde_json::Value>> {
        let results = self.instance.results()?;
        let mut names = namespaces(&results);
        names.retain(|name| caller.can(Role::Viewer, name) && ["", name].contains(&namespace));
        let advice = |name| match results.quota_advice(name, basis) {
            Ok(advice) => serde_json::json!(advice),
            Err(why) => serde_json::json!({"namespace": name, "error": why}),
        };
        Ok(Paged::of(names.into_iter(), page).map(advice))
    }
    pub fn new(instance: Arc<Instance>, changes: Arc<ChangeService>, pricing: Arc<dyn Pricing>) -> Self {
        Self { instance, changes, pricing }
    }

    fn results(&self, caller: &Caller, role: Role, name: &str) -> AppResult<Arc<Results>> {
        input::require(caller, role, name)?;
        let results = self.instance.results()?;
        match results.namespaces.get(name).is_some() || results.inventory.quotas_in(name).next().is_some() {
            true => Ok(results),
            false => Err(AppError::NotFound(format!("Namespace {name} has no workload or quota that Plimsoll sees."))),
        }
    }
}

#[async_trait]
impl Quotas for QuotaService {
    fn namespace(&self, caller: &Caller, name: &str, basis: Basis) -> AppResult<NamespaceDetail> {
        let results = self.results(caller, Role::Viewer, name)?;
        let prices = self.pricing.prices();
        let summary = results.namespaces.get(name).map(|own| own.summary(basis)).unwrap_or_default();
        let charts =
            Resource::BOTH.into_iter().filter_map(|resource| chart(&results, name, resource, summary.totals)).collect();
        Ok(NamespaceDetail { summary, prices, charts, advice: results.quota_advice(name, basis) })
    }

    async fn propose(&self, caller: &Caller, name: &str, proposal: QuotaProposal) -> AppResult<u64> {
        let QuotaProposal { sized, limit_range, term, profile } = proposal;
        let advice = self
            .results(caller, Role::Proposer, name)?
            .quota_advice(name, Basis { term, profile })
            .map_err(AppError::Conflict)?;
        let object = |kind: Kind, text: &str, spec: Value| {
            json!({
                "apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": text, "namespace": name},
                "spec": spec
            })
        };
        let defaults = if sized { advice.default_request_after_sizing } else { advice.default_request };
        let limits = (limit_range && !defaults.is_empty()).then(|| {
            (
                object(
                    Kind::LIMIT_RANGE,
                    OWN_NAME,
                    json!({"limits": [{"type": "Container", "defaultRequest": defaults}]}),
                ),
                Vec::new(),
            )
        });
        let quotas = advice.quotas.into_iter().map(|quota| {
            let lines = if sized { quota.after_sizing } else { quota.today };
            let paths = lines.iter().map(|line| vec!["spec".into(), "hard".into(), line.entry.clone()]).collect();
            let hard: Value = lines.into_iter().map(|line| (line.entry, line.quantity)).collect();
            (object(Kind::QUOTA, &quota.name, json!({"hard": hard})), paths)
        });
        self.changes
            .propose_objects(
                caller,
                Action::SetQuota,
                format!("Set the quota of {name}"),
                limits.into_iter().chain(quotas).collect(),
            )
            .await
    }
}
