//! The node plans for one generation of results.

use std::sync::Arc;
use std::time::Instant;

use plimsoll_cluster::{Kind, why_unread};
use plimsoll_common::internal;
use plimsoll_engine::inventory::{Inventory, Node, Pod, Workload};
use plimsoll_engine::nodes::catalogue::Catalogue;
use plimsoll_engine::nodes::idle::{Occupancy, occupancies, occupancies_of};
use plimsoll_engine::placement::consolidation::{Plan, plan};
use plimsoll_engine::placement::{Policy, Simulator, as_they_are};
use plimsoll_engine::quota::as_recommended;
use plimsoll_engine::rescaled::rescaled;
use plimsoll_model::{Amount, AppError, AppResult, Basis, Fact, Prices};
use plimsoll_usage::instance::why_no_plan;
use plimsoll_usage::{Instance, Results};

use super::NodePlanner;
use super::views::{KeptViews, Occupancies};

const MOST_EXPLAINED: usize = 50;
/// An answer is kept for this many times as long as it took, though the cluster has moved on.
const KEPT_FOR: u32 = 20;
const MOST_KEPT: usize = 8;

/// What an answer is worked out from.
#[derive(Clone)]
pub struct Site {
    pub instance: Arc<Instance>,
    pub results: Arc<Results>,
    /// That of the results, with the chunks of native buffers.
    pub inventory: Arc<Inventory>,
    pub catalogue: Arc<Catalogue>,
}

pub struct Survey {
    pub site: Site,
    /// Today's and that for after right-sizing, or why there are none.
    pub(super) plans: Result<[Plan; 2], String>,
    pub(super) pending: Vec<Fact>,
    pub(super) views: KeptViews,
}

impl Site {
    pub fn occupancies(&self) -> Occupancies<'_> {
        occupancies(&self.inventory, &self.catalogue, |workload, pod| self.used(workload, pod))
    }

    /// One node, given the workloads that have a pod on it.
    pub(super) fn occupancy<'a>(
        &'a self,
        name: &str,
        workloads: impl Iterator<Item = &'a Workload>,
    ) -> Option<Occupancy<'a>> {
        let node = self.inventory.nodes.as_ref()?.get_key_value(name)?;
        occupancies_of([node], workloads, &self.catalogue, |workload, pod| self.used(workload, pod)).remove(name)
    }

    fn used(&self, workload: &Workload, pod: &Pod) -> Option<Amount> {
        self.results.assessments.get(&workload.id)?.recent.get(&pod.name).copied()
    }
}

impl Survey {
    pub(super) fn new(site: Site, basis: Basis) -> AppResult<Self> {
        let inventory = &*site.inventory;
        let catalogue = &site.catalogue;
        let Some(nodes) = &inventory.nodes else {
            return Err(AppError::Failed(format!(
                "Nodes cannot be read. {}",
                why_unread(&site.instance.cache.read(), &Kind::NODE)
            )));
        };
        // To weigh nodes against each other, one without a price goes by its size.
        let by_size = |node: &Node| Prices::default().per_month(node.allocatable) / plimsoll_model::HOURS_PER_MONTH;
        let worth = |name: &str| catalogue.price(&nodes[name]).unwrap_or(by_size(&nodes[name])).max(1e-6);
        let plans = why_no_plan(&site.instance, inventory).map_or(Ok(()), Err).map(|()| {
            let mut today = Simulator::counting_use(inventory, &as_they_are);
            let rescaled = rescaled(inventory, &site.results.assessments, basis.profile);
            let mut sized = Simulator::counting_use(&rescaled, &as_recommended(&site.results.assessments, basis));
            sized.relieve();
            let mut plans = [plan(inventory, &mut today, worth), plan(&rescaled, &mut sized, worth)];
            // A native buffer's chunk needs room but is no pod, and no pod's name has a space.
            for plan in plans.iter_mut() {
                plan.moves.retain(|step| !step.pod.contains(' '));
            }
            plans
        });
        // Why a pod waits is up to the scheduler, which sees only requests.
        let mut today = Simulator::of(inventory, &as_they_are);
        let pending = today.pending().into_iter().take(MOST_EXPLAINED).map(|pod| {
            let value = match (today.placed_pods[pod].unmodelled(), today.place(pod, Policy::Scheduler)) {
                (Some(rule), _) => format!("It has {rule}."),
                (None, Some(node)) => {
                    format!("By what Plimsoll sees it fits on {}, so it should be scheduled soon.", today.name(node))
                }
                (None, None) => {
                    format!(
                        "It asks for {}: {}.",
                        today.placed_pods[pod].requests.describe(),
                        today.explain(pod).reason
                    )
                }
            };
            Fact { name: today.placed_pods[pod].name(), value }
        });
        let pending = pending.collect();
        Ok(Self { site, plans, pending, views: KeptViews::default() })
    }
}

struct Kept<K, V> {
    key: K,
    generation: u64,
    reserved: Arc<Vec<Workload>>,
    catalogue: Arc<Catalogue>,
    until: Instant,
    value: Arc<V>,
}

/// Answers that are slow to work out, one at a time and off the request's thread.
pub struct Memo<K, V>(Arc<tokio::sync::Mutex<Vec<Kept<K, V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: PartialEq + Send + 'static, V: Send + Sync + 'static> Memo<K, V> {
    pub async fn get(
        &self,
        planner: &NodePlanner,
        key: K,
        work_out: fn(Site, &K) -> AppResult<V>,
    ) -> AppResult<Arc<V>> {
        let mut kept = self.0.clone().lock_owned().await;
        let reserved = planner.instance.reserved.borrow().clone();
        let generation = planner.instance.results()?.generation;
        let catalogue = planner.catalogue.current();
        let started = Instant::now();
        kept.retain(|kept| {
            Arc::ptr_eq(&kept.catalogue, &catalogue)
                && ((kept.generation == generation && Arc::ptr_eq(&kept.reserved, &reserved)) || kept.until > started)
        });
        if let Some(other_kept) = kept.iter().find(|kept| kept.key == key) {
            return Ok(other_kept.value.clone());
        }
        let site = planner.site()?;
        let answer = tokio::task::spawn_blocking(move || {
            let value = Arc::new(work_out(site, &key)?);
            kept.insert(
                0,
                Kept {
                    key,
                    generation,
                    reserved,
                    catalogue,
                    until: started + started.elapsed() * KEPT_FOR,
                    value: value.clone(),
                },
            );
            kept.truncate(MOST_KEPT);
            Ok(value)
        });
        answer.await.map_err(internal)?
    }
}
