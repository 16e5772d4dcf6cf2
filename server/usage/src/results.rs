use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use plimsoll_engine::assessment::{Assessment, add_usage};
use plimsoll_engine::inventory::{BUFFER_LABEL, Inventory, Workload};
use plimsoll_engine::quota::{Deleted, Namespace};
use plimsoll_engine::sizing::Horizon;
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::stats::box_stats;
use plimsoll_engine::time::{Slot, days_before, slot_at};
use plimsoll_engine::usage::Subject;
use plimsoll_model::{Basis, BoxStats, MemoryLimits, Term, WorkloadId, WorkloadRow};
use plimsoll_store::{Span, Store, StoredBlock};

use crate::snoozes::{self, Snoozes};

/// Workloads whose history is in memory at once.
const IN_FLIGHT: usize = 8;

/// One generation of advice, with the inventory that it was computed from.
pub struct Results {
    pub generation: u64,
    pub now: i64,
    pub long_term_days: u32,
    pub inventory: Arc<Inventory>,

    pub assessments: BTreeMap<WorkloadId, Assessment>,
    /// The CPU and memory of all pods in each namespace, for each term that has usage.
    pub namespace_usage: BTreeMap<String, [Vec<(Term, BoxStats)>; 2]>,
    /// How far the namespace that lags most has been read.
    pub collected_until: Option<Slot>,
    /// The revision of the snoozes that the rows follow.
    pub(crate) snoozes_revision: i64,
    /// By namespace.
    deleted: BTreeMap<String, Deleted>,
    spans: BTreeMap<String, Span>,
    accepted_holes: SlotSet,
    memory_limits: MemoryLimits,
    rows: BTreeMap<Basis, OnceLock<Vec<WorkloadRow>>>,
}

/// What results are computed from, beside the stored usage.
pub(crate) struct Inputs {
    pub generation: u64,
    pub now: i64,
    pub long_term_days: u32,
    pub inventory: Arc<Inventory>,
    pub accepted_holes: SlotSet,
    pub memory_limits: MemoryLimits,
    pub earlier: Option<Arc<Results>>,
}

impl Results {
    /// `wall_time` differs from the inputs' for a snapshot.
    pub(crate) async fn compute(store: &Store, inputs: Inputs, wall_time: i64) -> Result<Self> {
        let Inputs { generation, now, long_term_days, inventory, accepted_holes, memory_limits, earlier } = inputs;
        let mut results = Self {
            generation,
            now,
            long_term_days,
            inventory,
            assessments: BTreeMap::new(),
            namespace_usage: BTreeMap::new(),
            collected_until: None,
            snoozes_revision: store.revision::<Snoozes>("").await?,
            deleted: BTreeMap::new(),
            spans: store.spans().await?,
            accepted_holes,
            memory_limits,
            rows: Basis::all().map(|basis| (basis, OnceLock::new())).collect(),
        };
        let assess = |id: WorkloadId| {
            let inventory = results.inventory.clone();
            let earlier = earlier.clone();
            let horizon = results.horizon(&id.namespace);
            async move {
                let window = horizon.window(Term::Long);
                let blocks = store.blocks(&Subject::Workload(id.clone()), &window).await?;
                let store = store.clone();
                let assessed = tokio::task::spawn_blocking(move || {
                    let usage = store.join(&blocks, &window);
                    let earlier = earlier.as_ref().and_then(|earlier| earlier.assessments.get(&id));
                    let assessment =
                        Assessment::after(earlier, &inventory, &inventory.workloads[&id], &usage, &horizon);
                    anyhow::Ok((id, assessment, usage, window))
                });
                assessed.await?
            }
        };
        let workloads: Vec<_> = results
            .inventory
            .workloads
            .values()
            .filter(|workload| !workload.labels.contains_key(BUFFER_LABEL))
            .map(|workload| workload.id.clone())
            .collect();
        let mut assessments = BTreeMap::new();
        let mut totals = BTreeMap::<String, [Vec<f64>; 2]>::new();
        let mut assessed = futures::stream::iter(workloads).map(assess).buffer_unordered(IN_FLIGHT);
        while let Some((id, assessment, usage, window)) = assessed.try_next().await? {
            add_usage(totals.entry(id.namespace.clone()).or_default(), &usage, &window);
            assessments.insert(id, assessment);
        }
        drop(assessed);
        for (id, assessment) in &assessments {
            let pods = &results.inventory.workloads[id].pods;
            // One that stays as it is stays shared.
            if pods.iter().any(|pod| pod.peak_use != assessment.peak_use.by(pod))
                && let Some(workload) = Arc::make_mut(&mut results.inventory).workloads.get_mut(id)
            {
                add_peak_use(workload, assessment);
            }
        }
        for snooze in store.get_or_rebuild::<Snoozes>("").await?.unwrap_or_default().current(wall_time) {
            if let Some(assessment) = assessments.get_mut(&snooze.workload) {
                snoozes::apply(&snooze, assessment);
            }
        }
        results.assessments = assessments;
        results.collected_until = totals.keys().filter_map(|name| Some(results.spans.get(name)?.slots.end)).min();
        for (namespace, totals) in totals {
            let boxed = |values: &[f64], term: Term| {
                let slots = results.horizon(&namespace).window(term).count();
                Some((term, box_stats(&values[values.len().saturating_sub(slots)..])?))
            };
            let boxes = totals.map(|values| Term::ALL.iter().filter_map(|&term| boxed(&values, term)).collect());
            results.namespace_usage.insert(namespace, boxes);
        }
        results.deleted = results.deleted_workloads(store).await?;
        Ok(results)
    }

    /// Those that have usage in a namespace which still has workloads.
    async fn deleted_workloads(&self, store: &Store) -> Result<BTreeMap<String, Deleted>> {
        let mut deleted = BTreeMap::<String, Deleted>::new();
        for subject in store.subjects().await? {
            let Subject::Workload(id) = &subject else { continue };
            if self.inventory.workloads.contains_key(id) || !self.namespace_usage.contains_key(&id.namespace) {
                continue;
            }
            let window = self.horizon(&id.namespace).window(Term::Long);
            // Not `Store::usage`, which would report damage that no advice rests on.
            let usage = StoredBlock::join(&store.blocks(&subject, &window).await?, &window);
            deleted.entry(id.namespace.clone()).or_default().add(id, &usage, &window);
        }
        Ok(deleted)
    }

    /// Every workload's row. Lists walk them all for each reader, which is far faster when they lie side by side.
    pub fn rows(&self, basis: Basis) -> &[WorkloadRow] {
        self.rows[&basis]
            .get_or_init(|| self.assessments.values().map(|assessment| assessment.rows[&basis].clone()).collect())
    }

    pub fn namespace<'a>(&'a self, name: &'a str) -> Namespace<'a> {
        Namespace { inventory: &self.inventory, assessments: &self.assessments, deleted: self.deleted.get(name), name }
    }

    pub fn horizon(&self, namespace: &str) -> Horizon {
        let span = self.spans.get(namespace);
        let end = span.map_or(slot_at(self.now), |span| span.slots.end);
        let window = days_before(end, self.long_term_days);
        Horizon {
            now: self.now,
            long_term_days: self.long_term_days,
            collected: span.map(|span| span.slots.clone()),
            holes: span.map(|span| span.holes(&window, &self.accepted_holes)).unwrap_or_default(),
            known_until: span.map_or(end, Span::known_until),
            settled: span.and_then(|span| span.settled).unwrap_or(end),
            fidelity: span.map(|span| span.fidelity).unwrap_or_default(),
            memory_limits: self.memory_limits,
        }
    }
}

/// Tells each pod what it takes when it is busy, for plans and drains. A new pod goes by its workload's past.
pub fn add_peak_use(workload: &mut Workload, assessment: &Assessment) {
    for pod in &mut workload.pods {
        pod.peak_use = assessment.peak_use.by(pod);
    }
}
