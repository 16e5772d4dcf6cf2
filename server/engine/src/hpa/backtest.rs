//! Learns on a series' first week, and is scored on the rest, beside other products' rules.

use plimsoll_model::{HpaOutcome, HpaPlan, HpaSettings, Profile, WHOLE_POD};
use serde::Serialize;

use super::evidence::USUAL_STARTUP_SECONDS;
use super::fixed::daily_swing;
use super::replay::{MINUTES_PER_WEEK, Scenario, Signal, Trace};
use super::search::{Appetite, Latitude, search};
use crate::stats::{mean, peak, percentile};

const CONTAINER: &str = "app";

/// The values that every series starts from.
#[derive(Debug, Clone, Copy)]
pub struct Start {
    pub request: f64,
    pub target: u32,
    pub min: u32,
    pub max: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Today,
    Plimsoll,
    /// Plimsoll's choice among minimums for each hour of the week. It is only scored, and is no advice.
    HourlyMinimum,
    Tortoise,
    Crane,
}

impl Rule {
    pub const ALL: [Self; 5] = [Self::Today, Self::Plimsoll, Self::HourlyMinimum, Self::Tortoise, Self::Crane];

    pub fn label(self) -> &'static str {
        match self {
            Self::Today => "Unchanged",
            Self::Plimsoll => "Plimsoll",
            Self::HourlyMinimum => "A minimum for each hour",
            Self::Tortoise => "Tortoise's rules",
            Self::Crane => "Crane's rules",
        }
    }
}

/// Each is the mean over the series.
#[derive(Debug, Clone, Serialize)]
pub struct Score {
    pub rule: Rule,
    pub series: usize,
    /// Cores reserved, as a share of those under the starting values.
    pub cores_ratio: f64,
    pub over_percent: f64,
    /// `over_percent`, less that under the starting values.
    pub more_points: f64,
    /// The same for the worst series.
    pub most_points: f64,
}

/// A plan, and a minimum for each hour of the week where it has them.
type Choice = (HpaPlan, Vec<u32>);

impl Start {
    fn scenario(&self, minutes: &[f64]) -> Scenario {
        Scenario {
            cpu: vec![Signal { key: WHOLE_POD.into(), values: minutes.into(), limit: None }],
            settings: self.at(self.target),
            requests: [(CONTAINER.to_owned(), self.request)].into(),
            startup_seconds: USUAL_STARTUP_SECONDS,
            ..Scenario::default()
        }
    }

    fn at(&self, target: u32) -> HpaSettings {
        HpaSettings {
            min_replicas: self.min,
            max_replicas: self.max,
            cpu_targets: [(WHOLE_POD.to_owned(), target)].into(),
        }
    }

    /// The advice from all of `minutes`, which may be to change nothing. `None` if they hold less than a week.
    pub fn advise(&self, minutes: &[f64], profile: Profile) -> Option<HpaPlan> {
        let scenario = Some(self.scenario(minutes)).filter(Scenario::has_a_week)?;
        let resizable = [(CONTAINER.to_owned(), (minutes.to_vec(), 0.0))].into();
        let mut plans = search(&scenario, &Latitude { resizable, ..Latitude::default() }).plans;
        Some(plans[profile as usize].take().unwrap_or_else(|| scenario.today()))
    }

    /// The advice from the first week, and what each of [`Rule::ALL`] came to afterwards.
    pub fn run(&self, minutes: &[f64], profile: Profile) -> Option<(HpaPlan, [HpaOutcome; 5])> {
        let (week, rest) = minutes.split_at_checked(MINUTES_PER_WEEK)?;
        let later = Some(self.scenario(rest)).filter(|later| later.known_minutes() > 0)?;
        let advice = self.advise(week, profile)?;
        let learnt = self.scenario(week);
        let outcomes = Rule::ALL.map(|rule| {
            let (plan, hourly_minimum) = match rule {
                Rule::Today => (learnt.today(), Vec::new()),
                Rule::Plimsoll => (advice.clone(), Vec::new()),
                Rule::HourlyMinimum => self.hourly(&learnt, profile),
                Rule::Tortoise => self.tortoise(&learnt),
                Rule::Crane => (self.crane(&learnt), Vec::new()),
            };
            later.replay(
                &plan.settings,
                &plan.cpu_requests,
                &mut Trace { hourly_minimum: &hourly_minimum, ..Trace::default() },
            )
        });
        Some((advice, outcomes))
    }

    /// Each hour's minimum requests some share of that hour's 90th percentile.
    fn hourly(&self, learnt: &Scenario, profile: Profile) -> Choice {
        let appetite = Appetite::of(profile);
        let today = learnt.today();
        let hours: Vec<_> = learnt.cpu[0].values.chunks(60).map(|hour| percentile(hour, 90).unwrap_or(0.0)).collect();
        let mut best = (today.clone(), Vec::new());
        for target in [self.target, 70, 78, 82, 86].into_iter().filter(|&target| target <= appetite.highest_target + 4)
        {
            for share in [0.0, 0.6, 0.8, 1.0, 1.1] {
                let minimums: Vec<_> = hours.iter().map(|cores| (cores * share / self.request).ceil() as u32).collect();
                let settings = self.at(target);
                let replay = learnt.replay(
                    &settings,
                    &learnt.requests,
                    &mut Trace { hourly_minimum: &minimums, ..Trace::default() },
                );
                let is_better = appetite.score(&replay, &today.replay) < appetite.score(&best.0.replay, &today.replay);
                if is_better && appetite.accepts(&replay, &today.replay) {
                    best = (HpaPlan { settings, replay, ..today.clone() }, minimums);
                }
            }
        }
        best
    }

    /// A percentile of one pod's usage under the starting values, plus 15%, in percent of its request.
    fn upper_usage(&self, learnt: &Scenario, pods: &[f64], percent: usize) -> u32 {
        let each: Vec<_> = learnt.cpu[0].values.iter().zip(pods).map(|(cores, pods)| cores / pods).collect();
        (percentile(&each, percent).unwrap_or(0.0) * 1.15 / self.request * 100.0).ceil() as u32
    }

    /// The target leaves room for how far VPA's estimate lies above it. An hour's minimum is half of its most pods.
    fn tortoise(&self, learnt: &Scenario) -> Choice {
        let pods = learnt.pods_under(&learnt.settings, &learnt.requests);
        let target = match self.upper_usage(learnt, &pods, 90).checked_sub(self.target) {
            Some(overshoot) => 100_u32.saturating_sub(overshoot).clamp(65, 90),
            None => self.target,
        };
        let minimums = pods.chunks(60).map(|hour| (peak(hour).unwrap_or(0.0) / 2.0).ceil() as u32).collect();
        (learnt.plan(self.at(target), learnt.requests.clone()), minimums)
    }

    fn crane(&self, learnt: &Scenario) -> HpaPlan {
        let demand = &learnt.cpu[0].values;
        if mean(demand) < Some(1.0) || daily_swing(demand) < Some(1.5) {
            return learnt.today();
        }
        let pods = learnt.pods_under(&learnt.settings, &learnt.requests);
        learnt.plan(self.at(self.upper_usage(learnt, &pods, 99).clamp(30, 75)), learnt.requests.clone())
    }
}

/// `outcomes` has those of [`Start::run`] for each series.
pub fn scores(outcomes: &[[HpaOutcome; 5]]) -> Vec<Score> {
    let score = |(index, rule): (usize, Rule)| {
        let each = |figure: fn(&HpaOutcome, &HpaOutcome) -> f64| -> Vec<f64> {
            outcomes.iter().map(|series| figure(&series[index], &series[0])).collect()
        };
        let points = each(|outcome, today| (outcome.over_share - today.over_share) * 100.0);
        Some(Score {
            rule,
            series: outcomes.len(),
            cores_ratio: mean(&each(|outcome, today| outcome.cores / today.cores))?,
            over_percent: mean(&each(|outcome, _| outcome.over_share * 100.0))?,
            more_points: mean(&points)?,
            most_points: peak(&points)?,
        })
    };
    Rule::ALL.into_iter().enumerate().filter_map(score).collect()
}
