//! One workload's page.

use std::ops::Range;

use plimsoll_common::{clock, internal};
use plimsoll_engine::assessment::Assessment;
use plimsoll_engine::inventory::{Inventory, Resource, Workload};
use plimsoll_engine::sizing::Horizon;
use plimsoll_engine::time::{SLOTS_PER_HOUR, Slot, overlap, slot_at};
use plimsoll_engine::usage::WorkloadUsage;
use plimsoll_engine::{backtest, patch, spread};
use plimsoll_model::{
    AppError, AppResult, Backtest, Basis, ContainerDetail, ContainerRole, Fact, Moment, Prices, Term, TimeRange,
    WorkloadDetail, WorkloadId, format,
};
use plimsoll_store::Store;
use plimsoll_usage::{Instance, Results};

use super::charts::Plot;
use super::hpa_detail;
use super::past::Past;
use plimsoll_engine::hpa::Scaled;

pub async fn of(
    instance: &Instance,
    results: &Results,
    id: &WorkloadId,
    basis: Basis,
    range: &TimeRange,
    prices: Prices,
) -> AppResult<WorkloadDetail> {
    let found = results.inventory.workloads.get(id).zip(results.assessment(id));
    let (workload, assessment) = found.ok_or_else(|| AppError::NotFound(format!("There is no {id}.")))?;
    let horizon = results.horizon(&id.namespace);
    let window = horizon.window(Term::Long);
    let usage = instance.store.usage(id, &window).await.map_err(internal)?;
    let past = &Past::of(instance, &results.inventory, workload).await.map_err(internal)?;
    let (zoom, assessment) = (zoom(range, &window)?, &assessment);
    Ok(Subject { inventory: &results.inventory, workload, assessment, usage: &usage, horizon: &horizon, past, zoom }
        .detail(basis, prices))
}

/// The part of `window` that `range` asks for, if it asks for one.
fn zoom(range: &TimeRange, window: &Range<Slot>) -> AppResult<Option<Range<Slot>>> {
    let [from, to] = [&range.from, &range.to].map(|text| clock::parse(text).map_err(AppError::Invalid));
    let slot = |moment: Moment| slot_at(clock::seconds(&moment));
    let end = to?.map_or(window.end, |to| slot(to) + 1);
    let last_hours = range.hours.map(|hours| end - Slot::from(hours) * SLOTS_PER_HOUR);
    let Some(start) = from?.map(slot).or(last_hours) else { return Ok(None) };
    Ok(Some(overlap(&(start - 1..end), window)).filter(|slots| !slots.is_empty()))
}

/// Each long-running container's scores over the long term.
pub async fn backtest(store: &Store, results: &Results, id: &WorkloadId, basis: Basis) -> AppResult<Vec<Backtest>> {
    // One at a time, so that replays leave a core to the pages.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let workload =
        results.inventory.workloads.get(id).ok_or_else(|| AppError::NotFound(format!("There is no {id}.")))?;
    let _turn = TURN.lock().await;
    let mut usage = store.usage(id, &results.horizon(&id.namespace).window(Term::Long)).await.map_err(internal)?;
    let mut containers: Vec<_> =
        workload.containers().filter(|container| container.role != ContainerRole::Init).collect();
    containers.retain(|_| !workload.runs_to_completion());
    containers.sort_by_key(|container| container.role);
    let series: Vec<_> = containers.iter().filter_map(|container| usage.remove_entry(&container.name)).collect();
    let scored = move |(container, usage)| backtest::compare(container, &usage, basis.profile);
    let replay = move || series.into_iter().map(scored).filter(|backtest| !backtest.scores.is_empty()).collect();
    tokio::task::spawn_blocking(replay).await.map_err(internal)
}

pub struct Subject<'a> {
    pub inventory: &'a Inventory,
    pub workload: &'a Workload,
    pub assessment: &'a Assessment,
    pub usage: &'a WorkloadUsage,
    pub horizon: &'a Horizon,
    pub past: &'a Past,
    /// What the charts over time show, if not the whole term.
    pub zoom: Option<Range<Slot>>,
}

impl Subject<'_> {
    pub fn detail(self, basis: Basis, prices: Prices) -> WorkloadDetail {
        let Self { inventory, workload, assessment, usage, horizon, past, zoom } = self;
        let scaled = Scaled::of(inventory, workload, usage, horizon).zip(assessment.hpa.as_ref());
        let profile = workload.rules.profile(basis.profile);
        let hpa = scaled.map(|(scaled, hpa)| hpa_detail::of(&scaled, hpa, profile, zoom.clone()));
        let window = zoom.unwrap_or_else(|| horizon.window(basis.term));
        let containers = assessment.on(basis).map(|(container, advice)| {
            let usage = usage.get(&container.name);
            let charts = |resource| {
                let current = container.resources;
                let recommended = advice.recommended.unwrap_or_default();
                let window = window.clone();
                let container = &container.name;
                Plot { resource, container, usage: usage?, horizon, window, past, current, recommended }.charts()
            };
            let since = horizon.window(basis.term).start;
            ContainerDetail {
                name: container.name.clone(),
                role: container.role,
                injected: workload.is_injected(&container.name),
                current: container.resources,
                advice: advice.clone(),
                cpu: charts(Resource::Cpu),
                memory: charts(Resource::Memory),
                spread: usage.map(|usage| spread::by_pool(inventory, usage, since)).unwrap_or_default(),
            }
        });
        let mut containers: Vec<_> = containers.collect();
        containers.sort_by_key(|container| (container.role, container.injected));
        WorkloadDetail {
            row: assessment.rows[&basis].clone(),
            facts: facts(inventory, workload),
            containers,
            hpa,
            patch: patch::for_workload(workload, assessment, basis),
            prices,
            long_term_days: horizon.long_term_days,
        }
    }
}

fn facts(inventory: &Inventory, workload: &Workload) -> Vec<Fact> {
    let namespace = &workload.id.namespace;
    let fact = |name: &str, is_known: bool, items: Vec<String>| Fact {
        name: name.into(),
        value: match items.join("; ") {
            _ if !is_known => "Unknown: cannot be read".into(),
            none if none.is_empty() => "None".into(),
            listed => listed,
        },
    };
    let reserved = workload.shape().map(|shape| shape.requests());
    let autoscalers = inventory
        .autoscalers_of(workload)
        .map(|hpa| format!("{hpa}, {} to {} replicas", hpa.min_replicas, hpa.max_replicas));
    let budgets = inventory.budgets_of(workload).map(|budget| match budget.disruptions_allowed {
        Some(allowed) => format!("{}, {} allowed now", budget.name, format::count(allowed as usize, "disruption")),
        None => budget.name.clone(),
    });
    let quotas = inventory.quotas_in(namespace).map(|quota| {
        let shares = quota.hard.iter().filter_map(|(name, hard)| Some((name, quota.used.get(name)? / hard)));
        match shares.filter(|(_, share)| share.is_finite()).max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((name, share)) => format!("{}, {} of {name} used", quota.name, format::percent(share)),
            None => quota.name.clone(),
        }
    });
    let mut rules = workload.rules.describe();
    rules.extend(inventory.lacks_namespaces.then(|| "Those of the namespace cannot be read".to_owned()));
    vec![
        fact(
            "Each pod reserves",
            true,
            reserved.iter().map(|pod| format!("{} and {}", format::cpu(pod.cores), format::bytes(pod.bytes))).collect(),
        ),
        fact("Rules", true, rules),
        fact("Owner", true, workload.owners.iter().map(|owner| format!("{} {}", owner.kind, owner.name)).collect()),
        fact("Autoscaler", inventory.autoscalers.is_some(), autoscalers.collect()),
        fact("Disruption budget", inventory.budgets.is_some(), budgets.collect()),
        fact("Quota", inventory.quotas.is_some(), quotas.collect()),
        fact(
            "LimitRange",
            inventory.limit_ranges.is_some(),
            inventory.limit_ranges_in(namespace).map(|range| range.name.clone()).collect(),
        ),
    ]
}
