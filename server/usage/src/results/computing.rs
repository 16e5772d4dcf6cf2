//! Works out the advice that is due, from the stored usage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use plimsoll_engine::assessment::{Assessment, Kept, add_usage};
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::quota::Deleted;
use plimsoll_engine::sizing::Horizon;
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::stats::box_stats;
use plimsoll_engine::usage::Subject;
use plimsoll_model::{BoxStats, MemoryLimits, Snooze, Term, WorkloadId};
use plimsoll_store::{Store, StoredBlock};

use super::allowance::Allowance;
use super::due::{Due, Reading};
use super::{NamespaceResults, Results, Spans};
use crate::snoozes::Snoozes;

/// Workloads whose history is in memory at once.
const IN_FLIGHT: usize = 8;
/// Another process may collect too, and says nothing of its writes.
const SPANS_KEPT_SECONDS: i64 = 30;
const SPANS_A_SECOND: i64 = 20;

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
    /// The namespaces whose objects may have changed since `earlier`. Without it everything is worked out, now.
    pub touched: Option<BTreeSet<String>>,
    /// Those in which automation acts on the advice.
    pub steered: BTreeSet<String>,
    /// How many writes the store has had.
    pub writes: u64,
}

impl Results {
    /// `wall_time` differs from the inputs' for a snapshot.
    pub(crate) async fn compute(store: &Store, inputs: Inputs, wall_time: i64) -> Result<Self> {
        let Inputs { generation, now, earlier, writes, touched, inventory, .. } = inputs;
        let base = earlier.as_deref().filter(|_| touched.is_some());
        let is_current = |spans: &&Arc<Spans>| {
            // A restore changes them unannounced, so a few are read every time.
            let kept_seconds = SPANS_KEPT_SECONDS.min(spans.by_namespace.len() as i64 / SPANS_A_SECOND);
            spans.writes == writes && (0..kept_seconds).contains(&(now - spans.read_at))
        };
        let spans = match base.map(|base| &base.spans).filter(is_current) {
            Some(spans) => spans.clone(),
            None => Arc::new(Spans { by_namespace: store.spans().await?, read_at: now, writes }),
        };
        let workloads = inventory.workloads.len();
        let mut results = Self {
            generation,
            now,
            long_term_days: inputs.long_term_days,
            inventory,
            namespaces: base.map(|base| base.namespaces.clone()).unwrap_or_default(),
            collected_until: None,
            snoozes_revision: store.revision::<Snoozes>("").await?,
            revision: inputs.revision,
            is_behind: false,
            has_caught_up_some: false,
            allowance: base.map_or_else(|| Allowance::after(workloads), |base| base.allowance.refilled(workloads)),
            spans,
            accepted_holes: inputs.accepted_holes,
            memory_limits: inputs.memory_limits,
        };
        let due = match base.zip(touched.as_ref()) {
            Some((base, touched)) => Due::since(base, &results, touched, &inputs.steered),
            None => Due::everything(&results.inventory, touched.is_some()),
        };
        for (name, is_outdated) in &due.touched {
            if let Some(namespace) = results.namespaces.get_mut(name) {
                namespace.reading.is_outdated |= is_outdated;
            }
        }
        let searches = results.assess(store, &due, earlier.clone()).await?;
        if base.is_some() {
            results.allowance.workloads -= due.refreshed as f64;
            results.allowance.searches = (results.allowance.searches - searches as f64).max(0.0);
        } else {
            results.allowance = Allowance::after(workloads);
        }
        results.snooze(store.get_or_rebuild::<Snoozes>("").await?.unwrap_or_default().current(wall_time));

        let awaits_search = results.namespaces.values().any(|namespace| namespace.awaiting_search().next().is_some());
        results.is_behind = due.has_more || awaits_search;
        results.has_caught_up_some = due.refreshed + searches > 0;
        let spans = results.namespaces.names().filter_map(|name| results.spans.by_namespace.get(name));
        results.collected_until = spans.map(|span| span.slots.end).min();
        Ok(results)
    }

    /// Returns how many HPAs' values it searched for.
    async fn assess(&mut self, store: &Store, due: &Due, earlier: Option<Arc<Self>>) -> Result<usize> {
        let (searches, most_searches) = (Arc::new(AtomicUsize::new(0)), due.most_searches);
        let assess = |id: WorkloadId| {
            let (store, inventory, searches) = (store.clone(), self.inventory.clone(), searches.clone());
            let kept = earlier.as_ref().and_then(|earlier| earlier.namespaces.get(&id.namespace)?.kept.get(&id));
            let (kept, horizon) = (kept.cloned(), self.horizon(&id.namespace));
            async move {
                let window = horizon.window(Term::Long);
                let blocks = store.blocks(&Subject::Workload(id.clone()), &window).await?;
                let assessed = tokio::task::spawn_blocking(move || {
                    let usage = store.join(&blocks, &window);
                    let earlier = kept.and_then(|kept| kept.open_to_build_on(&id));
                    let may_search = || searches.fetch_add(1, Ordering::Relaxed) < most_searches;
                    let workload = &inventory.workloads[&id];
                    let assessment =
                        Assessment::after(earlier.as_ref(), &may_search, &inventory, workload, &usage, &horizon);
                    anyhow::Ok((id, Kept::from(assessment), usage, window))
                });
                assessed.await?
            }
        };
        let mut assessments = Vec::new();
        let mut boxes = BTreeMap::new();
        // In order, so that only one namespace's totals are held at a time.
        let mut assessed = futures::stream::iter(due.workloads.clone()).map(assess).buffered(IN_FLIGHT);
        let mut totals = <[Vec<f64>; 2]>::default();
        while let Some((id, kept, usage, window)) = assessed.try_next().await? {
            if due.namespaces.contains(&id.namespace) {
                add_usage(&mut totals, &usage, &window);
                if due.workloads.get(assessments.len() + 1).is_none_or(|next| next.namespace != id.namespace) {
                    let totals = std::mem::take(&mut totals);
                    boxes.insert(id.namespace.clone(), boxes_of(&self.horizon(&id.namespace), totals));
                }
            }
            assessments.push((id, Arc::new(kept)));
        }
        drop(assessed);

        for name in &due.namespaces {
            self.namespaces.remove(name);
        }
        let gone = self.namespaces.names().filter(|name| self.inventory.workloads.in_namespace(name).next().is_none());
        for name in Vec::from_iter(gone.map(str::to_owned)) {
            self.namespaces.remove(&name);
        }
        for (name, usage) in boxes {
            let deleted = self.deleted_workloads(store, &name).await?.map(Arc::new);
            let reading = Reading::of(self, &self.horizon(&name));
            let (kept, snoozes, views) = Default::default();
            self.namespaces.insert(&name, NamespaceResults { usage, kept, deleted, reading, snoozes, views });
        }
        for (id, kept) in assessments {
            self.keep(id, kept);
        }
        Ok(searches.load(Ordering::Relaxed).min(most_searches))
    }

    fn keep(&mut self, id: WorkloadId, kept: Arc<Kept>) {
        // A workload that stays as it is stays shared.
        if self.inventory.workloads[&id].pods.iter().any(|pod| pod.peak_use != kept.peak_use.by(pod))
            && let Some(workload) = Arc::make_mut(&mut self.inventory).workloads.get_mut(&id)
        {
            workload.pods.iter_mut().for_each(|pod| pod.peak_use = kept.peak_use.by(pod));
        }
        if let Some(namespace) = self.namespaces.get_mut(&id.namespace) {
            namespace.kept.insert(id, kept);
        }
    }

    fn snooze(&mut self, snoozes: Vec<Snooze>) {
        let snoozed = self.namespaces.iter().filter(|(_, namespace)| !namespace.snoozes.is_empty());
        let mut by_namespace: BTreeMap<_, _> = snoozed.map(|(name, _)| (name.to_owned(), Vec::new())).collect();
        for snooze in snoozes {
            by_namespace.entry(snooze.workload.namespace.clone()).or_default().push(snooze);
        }
        for (name, snoozes) in by_namespace {
            if self.namespaces.get(&name).is_some_and(|namespace| namespace.snoozes != snoozes)
                && let Some(namespace) = self.namespaces.get_mut(&name)
            {
                namespace.snoozes = snoozes;
            }
        }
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
        Ok(deleted.map(Deleted::only_peaks))
    }
}

fn boxes_of(horizon: &Horizon, totals: [Vec<f64>; 2]) -> [Vec<(Term, BoxStats)>; 2] {
    let boxed = |values: &[f64], term: Term| {
        let slots = horizon.window(term).count();
        Some((term, box_stats(&values[values.len().saturating_sub(slots)..])?))
    };
    totals.map(|values| Term::ALL.iter().filter_map(|&term| boxed(&values, term)).collect())
}
