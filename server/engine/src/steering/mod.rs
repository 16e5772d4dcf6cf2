//! What to publish to a VPA, and when. docs/autoscaling.md states the rules.

mod capping;
mod following;
mod harm;
mod misses;
mod rules;
pub mod startup;
#[cfg(test)]
mod tests;
mod wish;

use std::collections::BTreeMap;

use following::Following;
use misses::Misses;
use plimsoll_model::{Basis, Resources, Situation, Standing, Step, format};
pub use rules::*;
use serde::{Deserialize, Serialize};
use wish::{Move, Need};

use crate::assessment::Assessment;
use crate::inventory::{Inventory, Pod, Resource, Workload};
use crate::review::{Headroom, Room};
use crate::usage::WorkloadUsage;

const HOUR: i64 = 3600;
const HOLD_DAYS: i64 = 7;
const STOPPED: &str = "Replacement pods keep missing the target, so no more are evicted or resized. Look for a \
    LimitRange \
    or another webhook that changes requests, then edit the experiment, or your own VPA, to try again.";

/// By container.
pub type Targets = BTreeMap<String, Requests>;

#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// The largest share that one reduction takes off.
    pub step: f64,
    /// How long a reduction is watched, and so the least time between two.
    pub cool_down_seconds: i64,
}

impl Pace {
    pub const USUAL: Self = Self { step: 0.2, cool_down_seconds: 24 * HOUR };
}

/// What VPA's updater will do with a recommendation.
#[derive(Debug, Clone, Copy)]
pub struct Updater {
    /// It leaves a workload with fewer pods alone.
    pub least_replicas: usize,
    /// Whether the VPA is `Off`, so that no pod ever gets the values.
    pub is_advisory: bool,
    pub is_down: bool,
}

impl Default for Updater {
    fn default() -> Self {
        Self { least_replicas: 2, is_advisory: false, is_down: false }
    }
}

/// All that a decision looks at.
pub struct Brief<'a> {
    pub inventory: &'a Inventory,
    pub workload: &'a Workload,
    pub assessment: Option<&'a Assessment>,
    /// Since a day before the reduction that is being watched, if one is.
    pub usage: &'a WorkloadUsage,
    pub basis: Basis,
    pub wants_to_follow: bool,
    pub resizes_in_place: bool,
    /// Whether every pod on the nodes is in the inventory.
    pub sees_all_pods: bool,
    pub rules: &'a Rules,
    /// A share of the present value.
    pub threshold: f64,
    /// Whether VPA enforces the rules' bounds itself, so that they cannot be approached in steps.
    pub bounds_are_hard: bool,
    pub pace: Pace,
    pub updater: Updater,
    pub now: i64,
    /// The time that the usage is judged at, which for a snapshot is its own.
    pub data_time: i64,
    pub source_fault: Option<String>,
    pub is_paused: bool,
}

/// What is remembered between decisions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SteeringState {
    pub targets: Targets,
    pub moved_at: Option<i64>,
    pub watch: Option<Watch>,
    /// Until when nothing is lowered, and the harm that caused it.
    hold: Option<(i64, String)>,
    /// How many pods the last move disrupted, and until when they count against the budget.
    charge: Option<(usize, i64)>,
    pub following: Following,
    /// Whether the values from before the harm have yet to reach every pod.
    is_restoring: bool,
    misses: Misses,
    /// Whether replacement pods kept missing the targets, so that the updater must be kept from the pods.
    pub is_stopped: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub since: i64,
    /// The values from before the reduction.
    good: Targets,
    in_force_at: Option<i64>,
    /// A reduced pod that is not ready, and since when.
    unready: Option<(String, i64)>,
    /// When each pod that was resized in place was first seen so.
    #[serde(default)]
    resized: BTreeMap<String, i64>,
}

/// What all workloads share.
pub struct Commons<'a> {
    room: Room<'a>,
    headroom: Headroom,
    /// The CPU that `follow` has promised on each node, and that its pods do not have yet.
    promised: BTreeMap<String, f64>,
    /// Pods an hour.
    allowance: usize,
    spent: usize,
}

impl<'a> Commons<'a> {
    pub fn new<'c>(
        inventory: &'a Inventory,
        share: f64,
        courses: impl Iterator<Item = &'c SteeringState>,
        now: i64,
    ) -> Self {
        let pods: usize = inventory.workloads.values().map(|workload| workload.active_pods().count()).sum();
        let spent = courses
            .filter_map(|steering| steering.charge)
            .filter(|&(_, until)| until > now)
            .map(|(pods, _)| pods)
            .sum();
        Self {
            room: Room::new(inventory),
            headroom: Headroom::default(),
            promised: BTreeMap::new(),
            allowance: ((pods as f64 * share) as usize).max(1),
            spent,
        }
    }

    /// The updater takes all of a workload's pods, so one that is larger than the allowance goes alone, and then
    /// counts for as many hours as it used up.
    fn admits(&self, pods: usize) -> bool {
        pods == 0 || self.spent == 0 || self.spent + pods <= self.allowance
    }

    fn charge(&mut self, pods: usize, now: i64) -> (usize, i64) {
        self.spent += pods;
        (pods, now + HOUR * pods.div_ceil(self.allowance).max(1) as i64)
    }
}

pub struct Turn {
    pub situation: Situation,
    pub step: Option<(Step, String)>,
}

/// The step that was taken, and why something that should move has not.
type Advance = (Option<(Step, String)>, Option<(Standing, String)>);

impl SteeringState {
    /// Without a VPA nothing is published, but a hold and a cool-down run on.
    pub fn set_aside(self) -> Self {
        Self { targets: Targets::new(), watch: None, is_restoring: false, ..self }
    }

    /// What outlasts `monitor`. A reduction that was still being watched cools down from when the pods had it.
    pub fn at_rest(mut self, now: i64) -> Self {
        self.moved_at = self.moved_at.max(self.watch.as_ref().map(|watch| watch.in_force_at.unwrap_or(now)));
        self.following.forget_resize();
        self.set_aside()
    }

    /// An edit may have removed whatever was in the way.
    pub fn try_again(&mut self) {
        self.following.try_again();
        self.is_stopped = false;
        self.misses = Misses::default();
    }

    fn awaits_pods(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.in_force_at.is_none())
    }

    /// The share of a target that its bounds lie from it. Pods at the target are inside them and pods at the one before
    /// are outside, so each move reaches a pod, and only once.
    pub fn band(&self, brief: &Brief) -> f64 {
        let least_move = if self.is_following(brief) { following::RAISE_THRESHOLD } else { 0.1 };
        brief.threshold.min(brief.pace.step).min(least_move) / 2.0
    }

    pub fn steer(&mut self, brief: &Brief, commons: &mut Commons) -> Turn {
        self.keep_to(brief.rules);
        self.hold.take_if(|(until, _)| *until <= brief.now);
        self.is_restoring &= self.hold.is_some();
        if !brief.is_paused {
            brief.keep_under_caps(&mut self.targets);
        }
        let reverted = self.watch_over(brief, commons).or_else(|| self.confirm_revert(brief));
        let reverted = reverted.or_else(|| {
            // The hour's CPU must not stand for a day.
            self.following.notice_eviction(brief).inspect(|_| self.moved_at = None)
        });
        let awaited = self.awaits_pods();
        // Reductions that queue up behind a dead updater would all hit when it returns.
        if let Some((_, until)) = self.charge.as_mut().filter(|_| brief.updater.is_down && awaited) {
            *until = (*until).max((brief.now / HOUR + 2) * HOUR);
        }
        let staleness = brief.staleness();
        let (step, delay) = match reverted {
            None if !brief.is_paused && !self.is_stopped && staleness.is_none() => {
                let (step, delay) = self.advance(brief, commons);
                (step.or_else(|| self.follow(brief, commons)), delay)
            }
            reverted => (reverted, None),
        };
        if !self.is_stopped {
            let mut misses = std::mem::take(&mut self.misses);
            let is_looping = misses.count(brief, &self.targets, |pod| self.is_met(brief, |name| pod.requested(name)));
            self.misses = misses;
            self.is_stopped = is_looping;
        }
        let lack = || {
            let notices = brief.rules.keys().filter_map(|name| brief.advice(name)).flat_map(|advice| &advice.notices);
            notices
                .filter(|notice| !notice.code.is_risk())
                .min_by_key(|notice| notice.code)
                .map(|notice| notice.message.clone())
        };
        let (standing, reason) = match (&self.hold, staleness, delay) {
            (hold, ..) if self.is_stopped => {
                let harm = hold.as_ref().map(|(_, harm)| format!("{harm} ")).unwrap_or_default();
                (Standing::Held, format!("{harm}{STOPPED}"))
            }
            (Some((_, harm)), ..) if self.is_restoring => {
                (Standing::Held, format!("{harm} The earlier values are published, but not every pod has them yet."))
            }
            (Some((_, harm)), ..) => (
                Standing::Held,
                format!("{harm} The earlier values are back, and nothing is lowered for {HOLD_DAYS} days."),
            ),
            _ if brief.is_paused => (Standing::Paused, "Automation is paused, so no running pod is touched.".into()),
            (_, Some(why), _) if !self.targets.is_empty() => (Standing::Frozen, why),
            (_, _, Some((Standing::Blocked, why))) => (Standing::Blocked, why),
            (_, why, _) if self.targets.is_empty() => {
                (Standing::Waiting, why.or_else(lack).unwrap_or_else(|| "There is no usage yet.".into()))
            }
            _ if !self.is_in_force(brief) && brief.disrupted() == 0 => {
                (Standing::Resizing, "Pods get the values when they are next created.".into())
            }
            _ if !self.is_in_force(brief) => (Standing::Resizing, "VPA's updater has yet to reach every pod.".into()),
            _ if self.watch.is_some() => (
                Standing::Watching,
                "The pods have the lower values, and are watched for harm before any further step.".into(),
            ),
            (_, _, Some((_, why))) => (Standing::Steady, why),
            _ => {
                (Standing::Steady, "The pods have the recommendation, and usage is within the threshold of it.".into())
            }
        };
        let reason = match self.obstacle_to_following(brief).filter(|_| brief.wants_to_follow && !brief.is_paused) {
            Some(why) => format!("{reason} CPU is steady, and does not follow the hour: {why}"),
            None => reason,
        };
        let stuck = brief.workload.active_pods().find_map(|pod| {
            let why = pod.resize_obstacle.as_ref().filter(|_| !pod.terminating && !self.targets.is_empty())?;
            Some(format!("The resize of pod {} is not in force: {why}.", pod.name))
        });
        let risk = brief.risk(&self.targets);
        let range =
            brief.range_in_the_way(&self.targets).filter(|why| !risk.iter().any(|risk| risk.contains(why.as_str())));
        let reason = [Some(reason), stuck, range, risk].into_iter().flatten().collect::<Vec<_>>().join(" ");
        Turn { situation: Situation { standing, reason }, step }
    }

    fn keep_to(&mut self, rules: &Rules) {
        self.targets.retain(|name, target| {
            for resource in Resource::BOTH {
                target
                    .slot(resource)
                    .take_if(|_| !rules.get(name).is_some_and(|rule| rule.resources.contains(&resource)));
            }
            *target != Requests::default()
        });
    }

    /// Whether containers with these resources have the targets.
    fn is_met(&self, brief: &Brief, resources_of: impl Fn(&str) -> Resources) -> bool {
        let band = self.band(brief);
        self.targets.iter().all(|(name, target)| {
            let resources = resources_of(name);
            Resource::BOTH.into_iter().all(|resource| {
                let cap = resource.limit(&resources).filter(|_| !brief.rules[name].scales_limits).unwrap_or(f64::MAX);
                let is_near = |target: f64| {
                    resource.request(&resources).is_some_and(|request| (request - target).abs() <= target * band)
                };
                target.get(resource).is_none_or(|target| is_near(target.min(cap)))
            })
        })
    }

    pub fn is_in_force(&self, brief: &Brief) -> bool {
        let has_targets =
            |pod: &Pod| self.is_met(brief, |name| pod.requested(name)) && self.is_met(brief, |name| pod.in_force(name));
        let mut present = brief.workload.active_pods().filter(|pod| !pod.terminating).peekable();
        match brief.workload.runs_to_completion() {
            true => brief.workload.pods.iter().any(|pod| pod.succeeded && has_targets(pod)),
            false => present.peek().is_some() && present.all(has_targets),
        }
    }

    fn watch_over(&mut self, brief: &Brief, commons: &mut Commons) -> Option<(Step, String)> {
        let mut watch = self.watch.take()?;
        let Some(harm) = harm::harm(brief, &mut watch) else {
            watch.in_force_at = watch.in_force_at.or(self.is_in_force(brief).then_some(brief.now));
            let is_over = watch.in_force_at.is_some_and(|at| brief.now - at >= brief.pace.cool_down_seconds);
            // Harm may still be in the usage that has yet to be read.
            self.watch = (!is_over || brief.staleness().is_some()).then_some(watch);
            return None;
        };
        for (name, target) in &mut self.targets {
            for resource in Resource::BOTH {
                let good = watch.good.get(name).and_then(|good| good.get(resource));
                *target.slot(resource) = target.get(resource).map(|now| now.max(good.unwrap_or(now)));
            }
        }
        self.moved_at = Some(brief.now);
        self.charge = Some(commons.charge(brief.disrupted(), brief.now));
        self.hold = Some((brief.now + HOLD_DAYS * 24 * HOUR, harm.clone()));
        self.is_restoring = true;
        Some((Step::Raised, format!("{harm} The last good values are published again.")))
    }

    fn confirm_revert(&mut self, brief: &Brief) -> Option<(Step, String)> {
        let (_, harm) = self.hold.as_ref().filter(|_| self.is_restoring && self.is_in_force(brief))?;
        let reason = format!("{harm} The last good values are restored.");
        self.is_restoring = false;
        Some((Step::Reverted, reason))
    }

    fn advance(&mut self, brief: &Brief, commons: &mut Commons) -> Advance {
        let mut moves = brief.moves(&self.targets, self.is_following(brief));
        let has_just_moved = self.moved_at.is_some_and(|at| brief.now - at < brief.pace.cool_down_seconds);
        let is_cooling = self.watch.is_some() || has_just_moved;
        let wait = if (self.hold.is_some() || is_cooling) && !brief.updater.is_advisory {
            Some(format!(
                "The next reduction comes {} after the last move reached the pods.",
                format::duration(brief.pace.cool_down_seconds)
            ))
        } else {
            let allowance = format::count(commons.allowance, "pod");
            (!commons.admits(brief.disrupted()))
                .then(|| format!("A reduction waits its turn: the cluster's budget is {allowance} an hour."))
        };
        let is_due = |moves: &[Move], is_reduction| {
            moves.iter().any(|step| step.need > Need::Slight && step.is_reduction() == is_reduction)
        };
        let mut delay = wait.clone().filter(|_| is_due(&moves, true)).map(|why| (Standing::Steady, why));
        if wait.is_some() {
            let is_forced = |step: &Move| {
                brief.bounds_are_hard
                    && step.from.map(|from| brief.rules[&step.container].clamp(step.resource, from)) != step.from
            };
            moves.retain(|step| !step.is_reduction() || is_forced(step));
        }
        let least_need = if has_just_moved && !brief.updater.is_advisory { Need::Urgent } else { Need::Due };
        if is_due(&moves, false) && moves.iter().all(|step| step.need < least_need) {
            let why = format!(
                "A raise waits until the last move is {} old, unless pods are killed, throttled or over their memory \
                 request.",
                format::duration(brief.pace.cool_down_seconds)
            );
            delay = Some((Standing::Steady, why));
        }
        // Neither kind of move holds up the other when the cluster has no room for it.
        let (reductions, raises) = moves.iter().cloned().partition(Move::is_reduction);
        let mut options =
            [moves, raises, reductions].into_iter().filter(|moves| moves.iter().any(|step| step.need >= least_need));
        let moves = options.find(|moves| {
            let refusal = brief.refusal(&self.targets, moves, &commons.room, &mut commons.headroom);
            refusal.map(|why| delay = Some((Standing::Blocked, why))).is_none()
        });
        let moves = moves.unwrap_or_default();

        let published = self.targets.clone();
        for (name, rule) in
            brief.rules.iter().filter(|(name, _)| brief.advice(name).is_some_and(|advice| advice.recommended.is_some()))
        {
            for &resource in &rule.resources {
                if let Some(running) = brief.running(name, resource).filter(|&request| request > 0.0) {
                    self.targets.entry(name.clone()).or_default().slot(resource).get_or_insert(running);
                }
            }
        }
        let before = self.targets.clone();
        self.take(&moves);
        if moves.is_empty() {
            let reason = match brief.disrupted() {
                _ if self.targets == published => return (None, delay),
                pods if pods == 0 || self.is_in_force(brief) => "The requests stay as the pods have them for now.",
                pods if commons.admits(pods) => {
                    self.charge = Some(commons.charge(pods, brief.now));
                    "The pods' requests differ, so all get the largest."
                }
                _ => {
                    self.targets = published;
                    return (
                        None,
                        Some((
                            Standing::Blocked,
                            "The pods' requests differ, and evening them out waits for the cluster's budget.".into(),
                        )),
                    );
                }
            };
            return (Some((Step::Published, reason.into())), delay);
        }
        self.moved_at = Some(brief.now);
        self.charge = Some(commons.charge(brief.disrupted(), brief.now));
        (Some(self.record(brief, &moves, before)), delay)
    }

    fn take(&mut self, moves: &[Move]) {
        for step in moves {
            *self.targets.entry(step.container.clone()).or_default().slot(step.resource) = Some(step.to);
        }
    }

    /// Starts to watch for harm, if `moves` lower anything.
    fn record(&mut self, brief: &Brief, moves: &[Move], before: Targets) -> (Step, String) {
        let is_reduction = moves.iter().any(Move::is_reduction);
        if self.is_following(brief) {
            self.following.note_move(brief);
        }
        if is_reduction && !brief.updater.is_advisory {
            self.watch.get_or_insert(Watch {
                since: brief.now,
                good: before,
                in_force_at: None,
                unready: None,
                resized: BTreeMap::new(),
            });
        }
        let reasons = moves.iter().map(Move::describe).collect::<Vec<_>>().join("\n");
        (if is_reduction { Step::Lowered } else { Step::Raised }, reasons)
    }
}

impl Brief<'_> {
    /// How many pods the updater would resize or evict.
    fn disrupted(&self) -> usize {
        let pods = self.workload.active_pods().count();
        if pods < self.updater.least_replicas || self.workload.runs_to_completion() { 0 } else { pods }
    }
}
