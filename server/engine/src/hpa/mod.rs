//! The request, target, minimum and maximum of a workload that an HPA scales on CPU, chosen by replaying the
//! controller on the workload's own demand. docs/hpa.md states the rules.

mod agreement;
pub mod backtest;
pub mod controller;
mod evidence;
mod fixed;
pub mod harm;
mod replay;
mod search;
#[cfg(test)]
mod tests;

use std::hash::{DefaultHasher, Hasher};

use agreement::Agreement;
use evidence::Hold;
pub use evidence::{Evidence, MEMORY_FOLLOWING_LOAD, Scaled};
pub use fixed::DailyCycle;
use plimsoll_model::{HpaAdvice, HpaHold, HpaOutcome, HpaPlan, HpaSettings, HpaSituation, Profile, format};
pub use replay::{CpuRequests, Scenario, Signal};
use search::{Search, search, situation};
use serde::{Deserialize, Serialize};

/// Asked just before a search, which replays dozens of candidates. A server puts off those that it has no time for.
pub type MaySearch<'a> = &'a dyn Fn() -> bool;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HpaAssessment {
    /// By profile.
    advice: [HpaAdvice; 2],
    /// With what it was made from. It is taken over for as long as that stays the same.
    search: Option<(Digest, Search)>,
    pub awaits_search: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Digest {
    demand: u64,
    /// Of everything else.
    setup: u64,
}

impl HpaAssessment {
    /// `doubt` is what the containers' own advice says against trusting their usage.
    pub fn new(scaled: &Scaled, doubt: Option<Hold>, earlier: Option<&Self>, may_search: MaySearch) -> Self {
        let mut advice = HpaAdvice {
            autoscaler: match &scaled.autoscaler.owner {
                Some(name) => format!("ScaledObject {name}"),
                None => scaled.autoscaler.to_string(),
            },
            current: scaled.autoscaler.settings(),
            today: None,
            situation: None,
            recommended: None,
            hold: None,
            reason: String::new(),
        };
        let held = |advice: HpaAdvice, (hold, reason): Hold| {
            let advice = HpaAdvice { hold: Some(hold), reason, ..advice };
            Self { advice: [advice.clone(), advice], search: None, awaits_search: hold == HpaHold::Pending }
        };
        let evidence = match scaled.evidence() {
            Ok(evidence) => evidence,
            Err(hold) => return held(advice, hold),
        };
        let agreement = Agreement::of(&evidence, scaled.autoscaler);
        advice.today = Some(agreement.today);
        if let Some(hold) = agreement.hold {
            return held(advice, hold);
        }
        advice.situation = Some(situation(&agreement.today));
        if let Some(hold) = doubt {
            return held(advice, hold);
        }

        let digest = digest(&evidence);
        let Evidence { scenario, latitude, .. } = &evidence;
        let (made_from, found) = match earlier.and_then(|earlier| earlier.search.clone()) {
            Some((made_from, found)) if made_from == digest => (digest, found),
            _ if may_search() => (digest, search(scenario, latitude)),
            Some((made_from, found)) if made_from.setup == digest.setup => {
                (made_from, found.rechecked(scenario, latitude))
            }
            _ => {
                return held(
                    advice,
                    (HpaHold::Pending, "Other values are yet to be replayed; it waits its turn.".into()),
                );
            }
        };
        let advise = |plan: &Option<HpaPlan>| {
            let mut sentences = vec![finding(&agreement.today, &advice.current)];
            let best = plan.clone().map(|plan| within_quotas(scaled, &evidence.scenario, plan, &mut sentences));
            let hold = matches!(best, Some(None)).then_some(HpaHold::NoRoom);
            let plan = best.flatten();
            sentences.push(match &plan {
                Some(plan) => promise(&plan.replay, &agreement.today),
                None if hold.is_some() => "So nothing changes.".into(),
                None if evidence.latitude.least_pod_share > 0.9 => {
                    "Fewer, busier pods might bring their memory near its limit, so nothing changes.".into()
                }
                None => "No other values are enough better to be worth a change.".into(),
            });
            sentences.push(method(&evidence, agreement.share));
            HpaAdvice { recommended: plan, hold, reason: sentences.join(" "), ..advice.clone() }
        };
        let advice = found.plans.each_ref().map(advise);
        Self { advice, search: Some((made_from, found)), awaits_search: made_from != digest }
    }

    pub(crate) fn has_search(&self) -> bool {
        self.search.is_some()
    }

    pub fn on(&self, profile: Profile) -> &HpaAdvice {
        &self.advice[profile as usize]
    }

    /// What the best candidates came to, by rising cores.
    pub fn curve(&self) -> &[HpaOutcome] {
        self.search.as_ref().map_or(&[], |(_, search)| &search.curve)
    }
}

pub fn distorted(why: impl Into<String>) -> Hold {
    (HpaHold::Distorted, why.into())
}

fn digest(Evidence { scenario, latitude, .. }: &Evidence) -> Digest {
    let mut hasher = DefaultHasher::new();
    let signals = scenario.cpu.iter().chain(scenario.memory.iter().map(|(signal, _)| signal));
    for value in signals.flat_map(|signal| &signal.values) {
        hasher.write_u64(value.to_bits());
    }
    let demand = std::mem::take(&mut hasher).finish();
    let limits: Vec<_> = scenario.cpu.iter().map(|signal| signal.limit).collect();
    let memory_targets: Vec<_> = scenario.memory.iter().map(|(_, percent)| percent).collect();
    let floors: Vec<_> = latitude.resizable.iter().map(|(name, (_, least))| (name, least)).collect();
    let Scenario { settings, requests, other_cores, behavior, startup_seconds, .. } = scenario;
    let rest = (settings, requests, other_cores, behavior, startup_seconds, limits, memory_targets, floors);
    hasher
        .write(format!("{rest:?} {:?}", (latitude.keeps_minimum, latitude.least_pod_share, latitude.room)).as_bytes());
    Digest { demand, setup: hasher.finish() }
}

/// A maximum rises no further than the quotas have room for. `None` if nothing is left of the plan.
fn within_quotas(scaled: &Scaled, scenario: &Scenario, plan: HpaPlan, sentences: &mut Vec<String>) -> Option<HpaPlan> {
    let today = &scenario.settings;
    let tightest = scaled.tightest_quota(&plan.cpu_requests);
    let bound = tightest.filter(|room| plan.settings.max_replicas > room.0.max(today.max_replicas));
    let Some((pods, quota, entry)) = bound else { return Some(plan) };
    sentences.push(format!(
        "It should have a maximum of {}, but quota {} has {entry} for only {}.",
        plan.settings.max_replicas,
        quota.name,
        format::count(pods as usize, "pod")
    ));
    let max_replicas = pods.max(today.max_replicas);
    // Smaller or busier pods are safe only with the room that they were replayed with.
    if plan.cpu_requests == scenario.requests && plan.replay.most_pods <= max_replicas {
        return Some(HpaPlan { settings: HpaSettings { max_replicas, ..plan.settings }, ..plan });
    }
    let is_pinned = situation(&scenario.today().replay) == HpaSituation::AtMaximum;
    let only_maximum = HpaSettings { max_replicas, ..today.clone() };
    (is_pinned && only_maximum != *today).then(|| scenario.plan(only_maximum, scenario.requests.clone()))
}

pub fn finding(today: &HpaOutcome, settings: &HpaSettings) -> String {
    match situation(today) {
        HpaSituation::AtMaximum => format!(
            "It wants more than its maximum of {} pods {} of the time.",
            settings.max_replicas,
            format::percent(today.at_maximum_share)
        ),
        HpaSituation::AtMinimum => format!(
            "It sits at its minimum of {} {} of the time.",
            format::count(settings.min_replicas as usize, "pod"),
            format::percent(today.at_minimum_share)
        ),
        HpaSituation::Flapping => format!(
            "It flaps: it starts {} pods a day to run {} on average.",
            format::decimal(today.starts_per_day, 0),
            format::decimal(today.pods, 1)
        ),
        HpaSituation::Scaling => format!("It follows its load, with up to {} pods.", today.most_pods),
    }
}

pub fn promise(planned: &HpaOutcome, today: &HpaOutcome) -> String {
    format!(
        "The new values reserve {} on average in place of {}, and demand passes the requests for {} minutes a day in \
         place of {}.",
        format::cpu(planned.cores),
        format::cpu(today.cores),
        planned.minutes_over_a_day(),
        today.minutes_over_a_day()
    )
}

fn method(evidence: &Evidence, agreement: f64) -> String {
    format!(
        "Replayed over {}, with pods that {} {} seconds to start. The replay of today's settings matches the replicas \
         that ran {} of the time.",
        format::duration(evidence.scenario.known_minutes() as i64 * 60),
        if evidence.is_startup_measured { "take" } else { "are assumed to take" },
        evidence.scenario.startup_seconds,
        format::percent(agreement)
    )
}

impl Scenario {
    /// The way to `goal` that takes at most the share `step` off the cores. `least` is a container's lowest request.
    pub fn step_towards(&self, goal: &HpaPlan, step: f64, least: impl Fn(&str) -> f64) -> HpaPlan {
        let mut settings = goal.settings.clone();
        for (key, percent) in &mut settings.cpu_targets {
            let furthest = f64::from(self.settings.cpu_targets[key]) / (1.0 - step);
            *percent = (*percent).min(furthest as u32);
        }
        let mut requests = goal.cpu_requests.clone();
        for (name, request) in &mut requests {
            let today = self.requests[name];
            let furthest = crate::sizing::whole(crate::inventory::Resource::Cpu, today * (1.0 - step));
            *request = request.max(furthest).max(least(name)).min(today);
        }
        self.plan(settings, requests)
    }
}
