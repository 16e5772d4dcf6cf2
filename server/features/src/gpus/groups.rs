//! The plan for each group of like nodes.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::inventory::Node;
use plimsoll_engine::mig::planning::{Host, Nodes};
use plimsoll_engine::mig::{CONFIG, GPU, Shape, WHOLE, advertised, resource_for, tally};
use plimsoll_model::{NodeLayout, WorkloadId};

use super::board::{Board, Piece};
use super::checking::immovable;
use super::mig_config;
use super::survey::{Sized, Survey};

pub struct Group<'a> {
    pub name: String,
    pub nodes: Vec<&'a String>,
    pub cards_before: usize,
    pub cards_after: usize,
    pub disturbed: usize,
    pub layouts_by_node: Vec<(&'a String, Vec<Vec<Shape>>)>,
    pub swaps: Vec<&'a Sized>,
    pub notes: Vec<String>,
}

impl Survey {
    pub fn node(&self, name: &str) -> &Node {
        &self.results.inventory.nodes.as_ref().expect("boards are made from nodes")[name]
    }

    /// A node's layout now, and with these shapes on its cards.
    pub fn layouts(&self, name: &str, shapes: &[Vec<Shape>]) -> [NodeLayout; 2] {
        let node = self.node(name);
        let hardware = &self.boards[name].hardware;
        let before = NodeLayout {
            config: node.label(CONFIG).unwrap_or_default().into(),
            cards: Vec::new(),
            offers: advertised(&node.extended).into_iter().map(|(name, count)| (name, count as u32)).collect(),
            product: node.label(plimsoll_engine::mig::PRODUCT).unwrap_or_default().into(),
        };
        let names = |values: &Vec<Shape>| {
            values.iter().filter_map(|&shape| hardware.name_of(shape)).map(String::from).collect()
        };
        let (cards, mut offers): (Vec<_>, _) = (shapes.iter().map(names).collect(), BTreeMap::new());
        for &shape in shapes.iter().flatten() {
            *offers
                .entry(if hardware.is_single { GPU.into() } else { resource_for(hardware.name_of(shape)) })
                .or_default() += 1;
        }
        let product = hardware.product_with(if hardware.is_single { shapes[0][0] } else { WHOLE });
        [before, NodeLayout { config: mig_config::name_for(&cards), cards, offers, product }]
    }

    fn why_fixed(&self, name: &str, board: &Board) -> Option<String> {
        let node = self.node(name);
        let inventory = &self.results.inventory;
        let mut holders = board
            .cards
            .iter()
            .flatten()
            .flat_map(|piece| &piece.holders)
            .filter_map(|(_, holder)| inventory.workloads.get(holder.as_ref()?));
        match () {
            () if node.is_cordoned || node.is_unready => Some("It is cordoned or not ready.".into()),
            () if node.label(CONFIG).is_none() => Some("No mig-manager looks after it.".into()),
            () if board.cards.len() < board.hardware.cards.max(1) || board.cards.iter().any(Vec::is_empty) => {
                Some("It advertises fewer cards than it has.".into())
            }
            () if holders.any(|workload| {
                workload
                    .active_pods()
                    .any(|pod| pod.shape.gpus.iter().map(|gpu_claim| gpu_claim.count).sum::<usize>() > 1)
            }) =>
            {
                Some("A pod holds several of its GPUs.".into())
            }
            () => immovable(inventory, name),
        }
    }

    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut groups = BTreeMap::<String, Vec<&String>>::new();
        for (name, Board { hardware, .. }) in self.boards.iter().filter(|_| self.slicer.is_none()) {
            if hardware.card.is_some()
                && !hardware.is_shared
                && hardware.tally().is_some()
                && (hardware.is_single || hardware.is_mixed)
            {
                let strategy = if hardware.is_single { "single" } else { "mixed" };
                let group =
                    format!("{} in {}, {strategy}", hardware.product.replace('-', " "), self.node(name).pool_name());
                groups.entry(group).or_default().push(name);
            }
        }
        groups.into_iter().map(|(name, nodes)| self.group(name, nodes)).collect()
    }

    fn group<'a>(&'a self, name: String, nodes: Vec<&'a String>) -> Group<'a> {
        let workloads = &self.results.inventory.workloads;
        let members = nodes.iter().copied().collect::<BTreeSet<_>>();
        let hardware = &self.boards[nodes[0]].hardware;
        let mut notes = Vec::new();
        let residents: Vec<_> =
            self.sized.iter().filter(|sized| sized.node.as_ref().is_some_and(|node| members.contains(node))).collect();
        let is_swappable = |sized: &&Sized| {
            let workload = &workloads[&sized.row.id()];
            let is_within =
                workload.active_pods().filter_map(|pod| pod.node.as_ref()).all(|node| members.contains(node));
            sized.row.changes
                && is_within
                && workload.template.is_some()
                && !matches!(&*sized.row.kind, "Job" | "DaemonSet")
        };
        let swaps: Vec<_> = residents.iter().copied().filter(is_swappable).collect();
        let targets: BTreeMap<WorkloadId, Shape> =
            swaps.iter().filter_map(|sized| Some((sized.row.id(), sized.advised?))).collect();
        let fixed: Vec<_> = nodes.iter().map(|&name| self.why_fixed(name, &self.boards[name])).collect();
        notes.extend(
            nodes
                .iter()
                .zip(&fixed)
                .filter_map(|(name, why)| Some(format!("{name} stays as it is. {}", why.as_ref()?))),
        );

        let plan = |targets: &BTreeMap<WorkloadId, Shape>, is_frozen: bool| {
            let target = |piece: &Piece| {
                Some(
                    piece
                        .holders
                        .first()?
                        .1
                        .as_ref()
                        .and_then(|id| targets.get(id))
                        .map_or(piece.shape, |&shape| shape),
                )
            };
            let host = |(name, why): (&&String, &Option<String>)| {
                let cards = &self.boards[*name].cards;
                let is_closed = self.node(name).is_cordoned || self.node(name).is_unready;
                let card = |pieces: &Vec<Piece>| {
                    let held = tally(
                        pieces.iter().filter(|piece| target(piece) == Some(piece.shape)).map(|piece| piece.shape),
                    );
                    (if is_closed { held } else { tally(pieces.iter().map(|piece| piece.shape)) }, held)
                };
                Host {
                    cards: cards.iter().map(card).collect(),
                    pods: cards.iter().flatten().filter_map(target).count(),
                    is_fixed: is_frozen || why.is_some(),
                }
            };
            // A CronJob between runs, or a workload at nought, needs a device for its next pod.
            let to_come = residents.iter().flat_map(|sized| {
                let pods = || workloads[&sized.row.id()].active_pods();
                let count = pods().filter(|pod| pod.node.is_none()).count() + usize::from(pods().next().is_none());
                vec![targets.get(&sized.row.id()).map_or(sized.current, |&shape| shape); count]
            });
            let running = nodes.iter().flat_map(|&name| self.boards[name].cards.iter().flatten()).filter_map(target);
            let hosts: Vec<_> = nodes.iter().zip(&fixed).map(host).collect();
            Nodes {
                card: hardware.card?,
                hosts: &hosts,
                demand: tally(running.chain(to_come)),
                is_single: hardware.is_single,
            }
            .plan()
        };
        let held = nodes
            .iter()
            .flat_map(|&name| &self.boards[name].cards)
            .filter(|pieces| pieces.iter().any(|piece| !piece.holders.is_empty()));
        let cards_before = plan(&BTreeMap::new(), true).map_or(held.count(), |plan| plan.cards);
        let Some(plan) = plan(&targets, false) else {
            notes.push("These nodes cannot hold what is recommended. Add one.".into());
            return Group {
                name,
                nodes,
                cards_before,
                cards_after: cards_before,
                disturbed: 0,
                layouts_by_node: Vec::new(),
                swaps: Vec::new(),
                notes,
            };
        };
        let layouts_by_node =
            nodes.iter().zip(plan.layouts).filter_map(|(&name, layout)| Some((name, layout?))).collect();
        Group {
            name,
            nodes,
            cards_before,
            cards_after: plan.cards,
            disturbed: plan.disturbed,
            layouts_by_node,
            swaps,
            notes,
        }
    }
}
