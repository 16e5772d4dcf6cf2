//! What the pages and the API show of GPUs.

use std::collections::BTreeSet;

use async_trait::async_trait;
use plimsoll_common::{input, internal};
use plimsoll_engine::mig::sizing::{COMPUTE, MEMORY};
use plimsoll_engine::stats::box_stats;
use plimsoll_engine::usage::Subject;
use plimsoll_model::services::Gpus;
use plimsoll_model::{
    AppError, AppResult, Caller, Cost, GIB, GpuDetail, GpuFleet, GpuGroup, GpuNode, GpuOverview, GpuPlan, GpuProposal,
    LayoutChange, NodeQuery, Paged, Role, Term, WorkloadId, format,
};
use plimsoll_usage::instance::why_no_plan;

use super::board::Piece;
use super::groups::Group;
use super::survey::Survey;
use super::{GpuService, mig_config};
use crate::charting::{Level, Unit, labelled_box_plot};

impl GpuService {
    fn card_price(&self, survey: &Survey, node: &str) -> Cost {
        let whole = self.nodes.catalogue().cost(node, survey.node(node));
        Cost { monthly: whole.monthly / survey.boards[node].cards.len().max(1) as f64, ..whole }
    }

    fn nodes(&self, survey: &Survey, page: Option<usize>) -> GpuFleet {
        let idle: BTreeSet<_> =
            survey.sized.iter().filter(|sized| sized.row.idle).map(|sized| Some(sized.row.id())).collect();
        let cost = |is_counted: &dyn Fn(&[Piece]) -> bool| {
            let cards =
                survey.boards.iter().flat_map(|(name, board)| board.cards.iter().map(move |pieces| (name, pieces)));
            cards.filter(|(_, card)| is_counted(card)).map(|(name, _)| self.card_price(survey, name)).sum()
        };
        let is_unused = |pieces: &[Piece]| pieces.iter().all(|piece| piece.holders.is_empty());
        let node = |name: &String| GpuNode {
            node_pool: survey.node_pool_for(name).map(String::from),
            ..survey.boards[name].drawn(name)
        };
        GpuFleet {
            cards: cost(&|_| true),
            unused: cost(&is_unused),
            idle: cost(&|pieces| {
                !is_unused(pieces)
                    && pieces.iter().flat_map(|piece| &piece.holders).all(|(_, holder)| idle.contains(holder))
            }),
            nodes: Paged::of(survey.boards.keys(), page).map(node),
        }
    }

    fn group(
        &self,
        survey: &Survey,
        Group { name, nodes, cards_before, cards_after, disturbed, layouts_by_node, swaps, notes }: Group,
    ) -> GpuGroup {
        let prices: Option<Vec<_>> =
            nodes.iter().map(|node| Some(self.card_price(survey, node)).filter(|cost| cost.unpriced == 0)).collect();
        let cheapest = prices.and_then(|all| all.iter().map(|cost| cost.monthly).reduce(f64::min));
        let layout_change = |(name, shapes): (&String, Vec<_>)| LayoutChange {
            before: survey.boards[name].drawn(name),
            after: survey.boards[name].repartitioned(&shapes).drawn(name),
        };
        GpuGroup {
            monthly_saving: cheapest.map(|price| price * (cards_before as f64 - cards_after as f64)),
            nodes: layouts_by_node.into_iter().map(layout_change).collect(),
            workloads: swaps.into_iter().map(|sized| sized.row.clone()).collect(),
            name,
            cards_before,
            cards_after,
            disturbed,
            notes,
        }
    }
}

#[async_trait]
impl Gpus for GpuService {
    async fn overview(&self, caller: &Caller, query: &NodeQuery) -> AppResult<GpuOverview> {
        let survey = self.planner.survey(query.basis()).await?;
        let team = self.instance.team_filter(&query.team);
        let mut rows: Vec<_> = survey
            .sized
            .iter()
            .map(|sized| &sized.row)
            .filter(|gpu_workload| caller.can(Role::Viewer, &gpu_workload.namespace) && team.has(&gpu_workload.id()))
            .collect();
        rows.sort_by_key(|gpu_workload| (!gpu_workload.changes, !gpu_workload.idle));
        let sees_all = caller.can_everywhere(Role::Viewer) && !self.instance.is_partial;
        let slicer = survey.slicer.map(|name| {
            format!("{name} is installed. It cuts a slice for each pod, so Plimsoll only changes what pods ask for.")
        });
        let exporter =
            self.instance.checks().into_iter().find(|check| check.name == "dcgm-exporter" && check.fix.is_some());
        Ok(GpuOverview {
            notes: slicer.into_iter().chain(exporter.map(|check| check.finding)).collect(),
            workloads: Paged::of(rows.into_iter(), query.page).map(Clone::clone),
            fleet: sees_all.then(|| self.nodes(&survey, query.page)),
            currency: self.nodes.catalogue().currency.clone(),
        })
    }

    async fn workload(&self, caller: &Caller, id: &WorkloadId, query: &NodeQuery) -> AppResult<Vec<GpuDetail>> {
        input::require(caller, Role::Viewer, &id.namespace)?;
        let survey = self.planner.survey(query.basis()).await?;
        let horizon = survey.results.horizon(&id.namespace);
        let usage = self
            .instance
            .store
            .series(&Subject::WorkloadGpus(id.clone()), &horizon.window(Term::Long))
            .await
            .map_err(internal)?;
        let details = survey.sized.iter().filter(|sized| sized.row.id() == *id).map(|sized| {
            let profiles = sized.node.as_ref().map(|name| survey.boards[name].hardware.profiles()).unwrap_or_default();
            let plot = |column| {
                let boxed = |&term: &Term| {
                    Some((term, box_stats(usage.get(&sized.row.container)?.within(column, &horizon.window(term)))?))
                };
                let level = |name, shape: Option<usize>, colour| {
                    let whole = profiles.last()?;
                    let profile = profiles.get(shape?).or(profiles.last())?;
                    let value = if column == MEMORY {
                        profile.usable_gib? * GIB
                    } else {
                        f64::from(profile.compute_slices) / f64::from(whole.compute_slices)
                    };
                    Some(Level { name, value, colour, is_limit: false })
                };
                let levels = [
                    level("Current", Some(sized.current), "var(--current)"),
                    level("Recommended", sized.advised.filter(|_| sized.row.changes), "var(--recommended)"),
                ];
                let (terms, levels): (Vec<_>, Vec<_>) =
                    (Term::ALL.iter().filter_map(boxed).collect(), levels.into_iter().flatten().collect());
                let (label, describe, unit): (_, fn(f64) -> String, _) = match column {
                    MEMORY => ("GPU memory", format::bytes, Unit("GiB", GIB)),
                    _ => ("GPU compute", format::percent, Unit("%", 0.01)),
                };
                (!terms.is_empty())
                    .then(|| labelled_box_plot(label, &describe, horizon.long_term_days, &terms, &levels, unit))
            };
            GpuDetail { container: sized.row.clone(), charts: [COMPUTE, MEMORY].into_iter().filter_map(plot).collect() }
        });
        Some(details.collect::<Vec<_>>())
            .filter(|all| !all.is_empty())
            .ok_or_else(|| AppError::NotFound(format!("There is no {id} with a GPU.")))
    }

    async fn plan(&self, caller: &Caller, query: &NodeQuery) -> AppResult<GpuPlan> {
        input::require_everywhere(caller, Role::Viewer)?;
        let instance = &self.instance;
        let survey = self.planner.survey(query.basis()).await?;
        let unknown = why_no_plan(instance, &survey.results.inventory);
        let groups = if unknown.is_none() { tokio::task::block_in_place(|| survey.groups()) } else { Vec::new() };
        let has_no_strategy = survey
            .boards
            .values()
            .any(|board| board.hardware.card.is_some() && !board.hardware.is_single && !board.hardware.is_mixed);
        let notes = [
            unknown,
            mig_config::policy(&instance.cache.read()).err().filter(|_| !survey.boards.is_empty()),
            has_no_strategy
                .then(|| "Nodes without a MIG strategy are left out. Set mig.strategy in the ClusterPolicy.".into()),
        ];
        Ok(GpuPlan {
            groups: groups.into_iter().map(|group| self.group(&survey, group)).collect(),
            notes: notes.into_iter().flatten().collect(),
            currency: self.nodes.catalogue().currency.clone(),
        })
    }

    async fn propose(&self, caller: &Caller, proposal: GpuProposal) -> AppResult<u64> {
        self.draft(caller, proposal).await
    }
}
