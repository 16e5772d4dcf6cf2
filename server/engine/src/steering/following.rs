//! The `follow` model's moves: CPU alone, at most hourly, and only where a resize in place will work.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::Step;
use serde::{Deserialize, Serialize};

use super::wish::{Move, Need};
use super::{Brief, Commons, HOUR, SteeringState};
use crate::inventory::Pod;
use crate::inventory::Resource::Cpu;
use crate::sizing::whole;

pub const RAISE_THRESHOLD: f64 = 0.03;
const REDUCTION_THRESHOLD: f64 = 0.04;
/// Each move is paid off in this time, which makes a little under six a day.
const SECONDS_A_MOVE: i64 = 4 * HOUR + 600;
/// How many moves may be unpaid. A reduction leaves some for the raises that undo it.
const MOST_OWED_BY_A_RAISE: f64 = 18.0;
const MOST_OWED_BY_A_REDUCTION: f64 = 13.0;
/// For each unpaid move, a reduction has to be larger and a request gets more headroom, so that moves grow rarer.
const THRESHOLD_PER_OWED: f64 = 0.035;
const HEADROOM_PER_OWED: f64 = 0.003;
/// The updater gives up on a resize, and evicts, within this time.
const FALLBACK_SECONDS: i64 = HOUR + 600;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Following {
    looked_at: i64,
    paid_off_at: i64,
    resizing: Option<Resizing>,
    /// The pod whose eviction ended it.
    evicted: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Resizing {
    since: i64,
    /// A rollout or a new replica count also ends pods, and both raise this.
    generation: Option<i64>,
    /// With the time of their creation, since a StatefulSet's names come back.
    pods: BTreeSet<(String, i64)>,
}

impl Brief<'_> {
    fn present_pods(&self) -> impl Iterator<Item = &Pod> {
        self.workload.active_pods().filter(|pod| !pod.terminating && pod.node.is_some())
    }

    fn resizing(&self) -> Resizing {
        Resizing {
            since: self.now,
            generation: self.workload.template.as_ref().map(|template| template.generation),
            pods: self.present_pods().map(|pod| (pod.name.clone(), pod.created)).collect(),
        }
    }
}

impl Following {
    pub fn try_again(&mut self) {
        self.evicted = None;
    }

    pub(super) fn forget_resize(&mut self) {
        self.resizing = None;
    }

    /// Memory's moves count too.
    pub(super) fn note_move(&mut self, brief: &Brief) {
        self.paid_off_at = self.paid_off_at.max(brief.now) + SECONDS_A_MOVE;
        self.resizing = Some(brief.resizing());
    }

    pub(super) fn notice_eviction(&mut self, brief: &Brief) -> Option<(Step, String)> {
        self.resizing.as_ref()?;
        let now = brief.resizing();
        self.resizing.take_if(|then| then.generation != now.generation || now.since - then.since > FALLBACK_SECONDS);
        let (pod, _) = self.resizing.as_ref()?.pods.difference(&now.pods).next()?.clone();
        let reason = format!("Pod {pod} was evicted instead of resized, so the model drops from follow to steady.");
        self.resizing = None;
        self.evicted = Some(pod);
        Some((Step::Reverted, reason))
    }
}

impl SteeringState {
    pub(super) fn obstacle_to_following(&self, brief: &Brief) -> Option<String> {
        match &self.following.evicted {
            Some(pod) => Some(format!("pod {pod} was evicted instead of resized. Edit the experiment to try again.")),
            None if !brief.resizes_in_place => Some("this VPA does not resize in place.".into()),
            None if brief.rules.keys().any(|name| brief.workload.has_whole_cores(name)) => {
                Some("its whole cores may be pinned, and those are not resized in place.".into())
            }
            None if brief
                .rules
                .keys()
                .any(|name| brief.workload.active_pods().any(|pod| pod.restarts_for(name, Cpu))) =>
            {
                Some("its resizePolicy restarts a container at each change of CPU.".into())
            }
            None if brief.disrupted() == 0 => Some("VPA resizes no single replica and no Job.".into()),
            None => (brief.inventory.nodes.is_none() || !brief.sees_all_pods)
                .then(|| "the nodes' free room is unknown, as nodes or some namespaces are not read.".into()),
        }
    }

    pub(super) fn is_following(&self, brief: &Brief) -> bool {
        brief.wants_to_follow && self.obstacle_to_following(brief).is_none()
    }

    pub(super) fn follow(&mut self, brief: &Brief, commons: &mut Commons) -> Option<(Step, String)> {
        if !self.is_following(brief) || self.targets.is_empty() || (brief.now - self.following.looked_at).abs() < HOUR {
            return None;
        }
        self.following.looked_at = brief.now;
        let owed = (self.following.paid_off_at - brief.now).max(0) as f64 / SECONDS_A_MOVE as f64;
        let may_lower = self.hold.is_none() && owed < MOST_OWED_BY_A_REDUCTION;
        let mut pods_on = BTreeMap::<&str, f64>::new();
        for node in brief.present_pods().filter_map(|pod| pod.node.as_deref()) {
            *pods_on.entry(node).or_default() += 1.0;
        }
        let room_on = |(node, pods): (&&str, &f64)| {
            (commons.room.free(brief.inventory, node).cores - commons.promised.get(*node).unwrap_or(&0.0)) / pods
        };
        let mut room = pods_on.iter().map(room_on).reduce(f64::min)?.max(0.0);

        let mut moves = Vec::new();
        let mut taken = 0.0;
        for name in brief.rules.keys().filter(|name| brief.rules[*name].resources.contains(&Cpu)) {
            let Some((cores, reason)) = brief.guidance(name).and_then(|guidance| guidance.coming_hour.clone()) else {
                continue;
            };
            let may_lower = may_lower && !brief.is_thin(name);
            let roomy = whole(Cpu, cores * (1.0 + HEADROOM_PER_OWED * owed));
            let Some((wanted, mut reason)) = brief.wanted(name, Cpu, (roomy, reason)) else { continue };
            let from = self.targets.get(name).and_then(|target| target.cpu);
            // Harm goes back to the values from before the first of the reductions that are being watched.
            let good = self.watch.as_ref().and_then(|watch| watch.good.get(name)?.cpu).or(from);
            let floor = good.zip(from).map_or(0.0, |(good, from)| brief.floor(name, Cpu, good).min(from));
            if floor > wanted {
                reason += " A LimitRange would keep VPA from taking back a larger step.";
            }
            let wanted = wanted.max(floor);
            let requests = brief
                .present_pods()
                .map(|pod| pod.shape.container(name).and_then(|container| container.resources.cpu_request_cores));
            let least = requests.map(Option::unwrap_or_default).reduce(f64::min)?;
            let to = wanted.min(((least + room) * 1000.0 + 1e-6).floor() / 1000.0);
            if to < wanted {
                reason += " A node has no room for more.";
            }
            let now = from.unwrap_or(0.0);
            let is_raise =
                to.min(wanted - (roomy - cores)) > now * (1.0 + RAISE_THRESHOLD) && owed < MOST_OWED_BY_A_RAISE;
            if is_raise
                || (may_lower && to == wanted && to < now * (1.0 - REDUCTION_THRESHOLD - THRESHOLD_PER_OWED * owed))
            {
                room -= (to - least).max(0.0);
                taken += (to - least).max(0.0);
                moves.push(Move { container: name.clone(), resource: Cpu, from, to, reason, need: Need::Due });
            }
        }
        if moves.is_empty() || brief.refusal(&self.targets, &moves, &commons.room, &mut commons.headroom).is_some() {
            return None;
        }
        for (node, pods) in pods_on {
            *commons.promised.entry(node.into()).or_default() += taken * pods;
        }
        let before = self.targets.clone();
        self.take(&moves);
        Some(self.record(brief, &moves, before))
    }
}
