//! The node plans for one generation of results.

use std::sync::Arc;

use plimsoll_cluster::{Kind, why_unread};
use plimsoll_engine::inventory::{Inventory, Node, Pod, Workload};
use plimsoll_engine::nodes::catalogue::Catalogue;
use plimsoll_engine::nodes::idle::{Occupancy, occupancies, occupancies_of};
use plimsoll_engine::placement::consolidation::{Plan, plan};
use plimsoll_engine::placement::{Policy, Simulator, as_they_are};
use plimsoll_engine::rescaled::{as_recommended, rescaled};
use plimsoll_model::{Amount, AppError, AppResult, Basis, Fact, Prices};
use plimsoll_usage::instance::why_no_plan;
use plimsoll_usage::{Instance, Results};

use super::views::{KeptViews, Occupancies};

const MOST_EXPLAINED: usize = 50;
pub(super) const UNDER_WAY: &str = "The node plan is being worked out.";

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
        self.results.recent_use(&workload.id, &pod.name)
    }
}

impl Survey {
    /// What can be shown while the plans are worked out.
    pub(super) fn without_plans(site: Site) -> Self {
        Self { site, plans: Err(UNDER_WAY.into()), pending: Vec::new(), views: KeptViews::default() }
    }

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
        let worth = |name: &str| catalogue.price(name, &nodes[name]).unwrap_or(by_size(&nodes[name])).max(1e-6);
        let plans = why_no_plan(&site.instance, inventory).map_or(Ok(()), Err).map(|()| {
            let today = plan(inventory, &mut Simulator::counting_use(inventory, &as_they_are), worth);
            let rescaled = rescaled(inventory, site.results.with_hpa_plans(), basis.profile);
            let mut sized =
                Simulator::counting_use(&rescaled, &as_recommended(|id| site.results.assessment(id), basis));
            sized.relieve();
            let mut plans = [today, plan(&rescaled, &mut sized, worth)];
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
        Ok(Self { site, plans, pending, views: KeptViews::default() }.with_views())
    }
}
