//! Where Karpenter's consolidation would come to rest. It deletes nodes, or swaps them for one that is cheaper, and
//! tries
//! only single nodes and prefixes of one order.

use plimsoll_model::PinKind;

use super::node_pool::Consolidation;
use super::offers::Offer;
use super::what_if::{Planned, Question};
use crate::placement::consolidation::pins;
use crate::placement::{NodeId, Policy, Simulator, Standing};

const LONGEST_PREFIX: usize = 100;

pub struct Consolidator<'s, 'a> {
    pub simulator: &'s mut Simulator<'a>,
    /// Those that the NodePool allows.
    pub offers: &'s [Offer<'a>],
    pub consolidation: Consolidation,
    pub nodes: Vec<(NodeId, Planned<'a>)>,
}

impl<'a> Consolidator<'_, 'a> {
    pub fn settle(mut self, question: &Question) -> Vec<Planned<'a>> {
        // Bare pods, local storage and running Jobs protect nothing from Karpenter.
        let holds = |kind| {
            matches!(kind, PinKind::DoNotDisrupt | PinKind::Budget | PinKind::ControlPlane | PinKind::Unmodelled)
        };
        let is_held = |&mut (node, _): &mut (NodeId, _)| {
            let is_spared = match self.consolidation {
                Consolidation::Underutilized => false,
                Consolidation::Empty => !self.simulator.movers(node).is_empty(),
                Consolidation::Never => true,
            };
            is_spared || pins(question.inventory, self.simulator, node).iter().any(|pin| holds(pin.kind))
        };
        let held: Vec<_> = self.nodes.extract_if(.., is_held).collect();
        loop {
            while self.disrupt_longest_prefix() {}
            let singles = self.in_order();
            if singles.into_iter().filter(|&node| self.disrupt(&[node], true)).count() == 0 {
                return self.nodes.into_iter().chain(held).map(|(_, node)| node).collect();
            }
        }
    }

    /// The most price for each pod that is disturbed first.
    fn in_order(&mut self) -> Vec<NodeId> {
        let gain =
            |(id, node): &(NodeId, Planned)| node.price.unwrap_or(0.0) / (1 + self.simulator.movers(*id).len()) as f64;
        self.nodes.sort_by_cached_key(|entry| std::cmp::Reverse(gain(entry).to_bits()));
        self.nodes.iter().map(|(id, _)| *id).collect()
    }

    fn disrupt_longest_prefix(&mut self) -> bool {
        let order = self.in_order();
        let mut works = 1;
        let mut fails = order.len().min(LONGEST_PREFIX) + 1;
        while works + 1 < fails {
            let middle = (works + fails) / 2;
            *(if self.disrupt(&order[..middle], false) { &mut works } else { &mut fails }) = middle;
        }
        works > 1 && self.disrupt(&order[..works], true)
    }

    /// Whether the nodes can go for at most one cheaper node. With `is_real` they then do.
    fn disrupt(&mut self, ids: &[NodeId], is_real: bool) -> bool {
        let simulator = &mut *self.simulator;
        let mut pods: Vec<_> =
            ids.iter().flat_map(|&id| simulator.movers(id).into_iter().map(move |pod| (pod, id))).collect();
        pods.sort_by_cached_key(|&(pod, _)| std::cmp::Reverse(simulator.bulk(pod)));
        let standings: Vec<_> = ids.iter().map(|&id| simulator.set_standing(id, Standing::Gone)).collect();
        for &(pod, _) in pods.iter() {
            simulator.lift(pod);
        }
        let homeless: Vec<_> =
            pods.iter().map(|(pod, ..)| *pod).filter(|&pod| simulator.place(pod, Policy::First).is_none()).collect();

        let old = || self.nodes.iter().filter(|(id, _)| ids.contains(id)).map(|(_, node)| node);
        let price = old().map(|node| node.price).sum::<Option<f64>>().unwrap_or(0.0);
        // Swapping spot for spot is behind a feature gate that is off.
        let mut cheaper = self
            .offers
            .iter()
            .take_while(|offer| offer.price < price && !homeless.is_empty() && !old().all(|node| node.is_spot));
        let replacement =
            cheaper.find(|offer| offer.holds(simulator, &homeless)).map(|offer| (offer.launch(simulator), offer));
        let works = homeless.iter().all(|&pod| {
            replacement.is_some_and(|(id, _)| simulator.place_among(pod, id..id + 1, Policy::First).is_some())
        });

        if works && is_real {
            self.nodes.retain(|(id, _)| !ids.contains(id));
            self.nodes.extend(replacement.map(|(id, offer)| (id, Planned::new(offer))));
        } else {
            for &(pod, id) in pods.iter() {
                simulator.put(pod, id);
            }
            for (&id, was) in ids.iter().zip(standings) {
                simulator.set_standing(id, was);
            }
            replacement.inspect(|_| simulator.remove_last());
        }
        works
    }
}
