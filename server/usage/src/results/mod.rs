mod due;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use plimsoll_engine::assessment::{Assessment, add_usage};
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::quota::{Assessments, Deleted, Namespace};
use plimsoll_engine::sizing::Horizon;
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::stats::box_stats;
use plimsoll_engine::time::{Slot, days_before, slot_at};
use plimsoll_engine::usage::Subject;
use plimsoll_model::{Basis, BoxStats, MemoryLimits, Term, WorkloadId, WorkloadRow};
use plimsoll_store::{Span, Store, StoredBlock};

pub(crate) use self::due::MAX_AGE_SECONDS;
use self::due::{Due, ReadAt};
use crate::snoozes::{self, Snoozes};

/// Workloads whose history is in memory at once.
const IN_FLIGHT: usize = 8;

/// One generation of advice, with the inventory that it was computed from.
pub struct Results {
    pub generation: u64,
    pub now: i64,
    pub long_term_days: u32,
    pub inventory: Arc<Inventory>,

    pub assessments: Assessments,
    /// The CPU and memory of all pods in each namespace, for each term that has usage.
    pub namespace_usage: BTreeMap<String, [Vec<(Term, BoxStats)>; 2]>,
    /// How far the namespace that lags most has been read.
    pub collected_until: Option<Slot>,
    /// The revision of the snoozes that the rows follow.
    pub(crate) snoozes_revision: i64,
    /// The revision of the cluster's objects that the inventory shows.
    pub(crate) revision: u64,
    /// Whether some namespaces have newer usage than their advice rests on.
    pub(crate) is_behind: bool,
    snoozed: BTreeSet<WorkloadId>,
    /// By namespace.
    deleted: BTreeMap<String, Arc<Deleted>>,
    read_at: BTreeMap<String, ReadAt>,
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
    pub revision: u64,
    /// The namespaces whose objects have changed since `earlier`. Without it everything is worked out again.
    pub touched: Option<BTreeSet<String>>,
    /// How many writes the store has had.
    pub writes: u64,
}

impl Results {
    /// `wall_time` differs from the inputs' for a snapshot.
    pub(crate) async fn compute(store: &Store, inputs: Inputs, wall_time: i64) -> Result<Self> {
        let Inputs { generation, now, earlier, writes, .. } = inputs;
        let mut results = Self {
            generation,
            now,
            long_term_days: inputs.long_term_days,
            inventory: inputs.inventory,
            assessments: BTreeMap::new(),
            namespace_usage: BTreeMap::new(),
            collected_until: None,
            snoozes_revision: store.revision::<Snoozes>("").await?,
            revision: inputs.revision,
            is_behind: false,
            snoozed: BTreeSet::new(),
            deleted: BTreeMap::new(),
            read_at: BTreeMap::new(),
            spans: store.spans().await?,
            accepted_holes: inputs.accepted_holes,
            memory_limits: inputs.memory_limits,
            rows: Basis::all().map(|basis| (basis, OnceLock::new())).collect(),
        };
        let read_at = ReadAt { time: now, generation, writes };
        let due = match earlier.as_ref().zip(inputs.touched) {
            Some((earlier, touched)) => {
                let due = Due::since(earlier, &touched, &results, read_at);
                results.take_over(earlier, &due);
                due
            }
            None => Due::everything(&results.inventory),
        };
        results.is_behind = due.has_more;
        results.assess(store, due, earlier, read_at).await?;
        for snooze in store.get_or_rebuild::<Snoozes>("").await?.unwrap_or_default().current(wall_time) {
            if let Some(assessment) = results.assessments.get_mut(&snooze.workload) {
                snoozes::apply(&snooze, Arc::make_mut(assessment));
                results.snoozed.insert(snooze.workload.clone());
            }
        }
        let ends = results.read_at.keys().filter_map(|name| Some(results.spans.get(name)?.slots.end));
        results.collected_until = ends.min();
        Ok(results)
    }

    /// Shares all of the namespaces that are not due, with the span that their advice rests on.
    fn take_over(&mut self, earlier: &Self, due: &Due) {
        fn kept<K: Ord + Clone, V: Clone>(map: &BTreeMap<K, V>, is_kept: impl Fn(&K) -> bool) -> BTreeMap<K, V> {
            map.iter().filter(|(key, _)| is_kept(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
        }
        let has_workloads = |name: &str| self.inventory.workloads.in_namespace(name).next().is_some();
        self.read_at = kept(&earlier.read_at, |name| !due.namespaces.contains(name) && has_workloads(name));
        let is_kept = |name: &String| self.read_at.contains_key(name);
        self.assessments = kept(&earlier.assessments, |id| is_kept(&id.namespace));
        self.namespace_usage = kept(&earlier.namespace_usage, is_kept);
        self.deleted = kept(&earlier.deleted, is_kept);
        self.spans.retain(|name, _| !is_kept(name));
        self.spans.extend(kept(&earlier.spans, is_kept));
    }

    async fn assess(&mut self, store: &Store, due: Due, earlier: Option<Arc<Self>>, read_at: ReadAt) -> Result<()> {
        let assess = |id: WorkloadId| {
            let (store, inventory, earlier) = (store.clone(), self.inventory.clone(), earlier.clone());
            let horizon = self.horizon(&id.namespace);
            async move {
                let window = horizon.window(Term::Long);
                let blocks = store.blocks(&Subject::Workload(id.clone()), &window).await?;
                let assessed = tokio::task::spawn_blocking(move || {
                    let usage = store.join(&blocks, &window);
                    let earlier = earlier.as_ref().and_then(|earlier| earlier.assessment(&id));
                    let assessment =
                        Assessment::after(earlier, &inventory, &inventory.workloads[&id], &usage, &horizon);
                    anyhow::Ok((id, assessment, usage, window))
                });
                assessed.await?
            }
        };
        let mut assessments = Vec::new();
        let mut boxes = BTreeMap::new();
        // In order, so that only one namespace's totals are held at a time.
        let mut assessed = futures::stream::iter(due.workloads.iter().cloned()).map(assess).buffered(IN_FLIGHT);
        let mut totals = <[Vec<f64>; 2]>::default();
        while let Some((id, assessment, usage, window)) = assessed.try_next().await? {
            if due.namespaces.contains(&id.namespace) {
                add_usage(&mut totals, &usage, &window);
                if due.workloads.get(assessments.len() + 1).is_none_or(|next| next.namespace != id.namespace) {
                    boxes.insert(id.namespace.clone(), self.boxes_of(&id.namespace, std::mem::take(&mut totals)));
                }
            }
            assessments.push((id, Arc::new(assessment)));
        }
        drop(assessed);
        for (id, assessment) in assessments {
            let pods = &self.inventory.workloads[&id].pods;
            // One that stays as it is stays shared.
            if pods.iter().any(|pod| pod.peak_use != assessment.peak_use.by(pod))
                && let Some(workload) = Arc::make_mut(&mut self.inventory).workloads.get_mut(&id)
            {
                add_peak_use(workload, &assessment);
            }
            self.assessments.insert(id, assessment);
        }
        for (namespace, boxes) in boxes {
            if let Some(deleted) = self.deleted_workloads(store, &namespace).await? {
                self.deleted.insert(namespace.clone(), Arc::new(deleted));
            }
            self.read_at.insert(namespace.clone(), read_at);
            self.namespace_usage.insert(namespace, boxes);
        }
        Ok(())
    }

    fn boxes_of(&self, namespace: &str, totals: [Vec<f64>; 2]) -> [Vec<(Term, BoxStats)>; 2] {
        let horizon = self.horizon(namespace);
        let boxed = |values: &[f64], term: Term| {
            let slots = horizon.window(term).count();
            Some((term, box_stats(&values[values.len().saturating_sub(slots)..])?))
        };
        totals.map(|values| Term::ALL.iter().filter_map(|&term| boxed(&values, term)).collect())
    }

    /// Those that are gone and have usage, if there are any.
    async fn deleted_workloads(&self, store: &Store, namespace: &str) -> Result<Option<Deleted>> {
        let mut deleted = None::<Deleted>;
        for subject in store.subjects_in(namespace).await? {
            let Subject::Workload(id) = &subject else { continue };
            if self.inventory.workloads.contains_key(id) {
                continue;
            }
            let window = self.horizon(namespace).window(Term::Long);
            // Not `Store::usage`, which would report damage that no advice rests on.
            let usage = StoredBlock::join(&store.blocks(&subject, &window).await?, &window);
            deleted.get_or_insert_default().add(id, &usage, &window);
        }
        Ok(deleted)
    }

    pub fn assessment(&self, id: &WorkloadId) -> Option<&Assessment> {
        self.assessments.get(id).map(Arc::as_ref)
    }

    /// Every workload's row. Lists walk them all for each reader, which is far faster when they lie side by side.
    pub fn rows(&self, basis: Basis) -> &[WorkloadRow] {
        self.rows[&basis]
            .get_or_init(|| self.assessments.values().map(|assessment| assessment.rows[&basis].clone()).collect())
    }

    pub fn namespace<'a>(&'a self, name: &'a str) -> Namespace<'a> {
        let deleted = self.deleted.get(name).map(Arc::as_ref);
        Namespace { inventory: &self.inventory, assessments: &self.assessments, deleted, name }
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
