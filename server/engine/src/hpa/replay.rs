//! Runs the controller over a history of demand, with pods that take time to start.

use std::collections::{BTreeMap, VecDeque};

use plimsoll_model::{HpaOutcome, HpaPlan, HpaSettings, WHOLE_POD};

use super::controller::{Controller, Pods, SYNC_SECONDS, Utilization};
use crate::inventory::Behavior;

pub const MINUTES_PER_DAY: usize = 1440;
pub const MINUTES_PER_WEEK: usize = 7 * MINUTES_PER_DAY;
/// After a longer gap the replay starts again, from the count that fits the demand.
const LONGEST_GAP_MINUTES: usize = 5;

/// Cores, by container.
pub type CpuRequests = BTreeMap<String, f64>;

/// What one of the HPA's metrics measures.
#[derive(Debug, Clone)]
pub struct Signal {
    /// A container's name, or [`WHOLE_POD`].
    pub key: String,
    /// For each minute: all pods' cores, or one pod's memory as a share of its request. NaN is left out.
    pub values: Vec<f64>,
    /// The most CPU that one pod can show.
    pub limit: Option<f64>,
}

/// A workload's past, and all else that a replay needs.
#[derive(Debug, Clone, Default)]
pub struct Scenario {
    pub cpu: Vec<Signal>,
    /// With their targets, which advice leaves as they are.
    pub memory: Vec<(Signal, u32)>,
    pub settings: HpaSettings,
    /// Of the containers that the HPA measures.
    pub requests: CpuRequests,
    /// The CPU that a pod requests beside those.
    pub other_cores: f64,
    pub behavior: Option<Behavior>,
    pub startup_seconds: i64,
}

/// What a caller may vary and see beyond the settings.
#[derive(Default)]
pub struct Trace<'a> {
    /// A minimum for each hour, repeated, in place of the settings' own.
    pub hourly_minimum: &'a [u32],
    /// Filled with the pods of each minute, if it is there. NaN where the minute is left out.
    pub pods: Option<Vec<f64>>,
    /// In how many minutes memory asked for more pods than CPU and the minimum did.
    pub memory_minutes: usize,
}

/// One pod's request, as the metric with this key counts it.
pub fn request_under(key: &str, requests: &CpuRequests) -> f64 {
    if key == WHOLE_POD { requests.values().sum() } else { requests.get(key).copied().unwrap_or(0.0) }
}

/// The pods that the controller has asked for.
struct Fleet {
    ready: u32,
    /// When they will be ready, and how many.
    starting: VecDeque<(i64, u32)>,
    starts: u64,
}

impl Fleet {
    fn advance(&mut self, now: i64) {
        while let Some(&(_, count)) = self.starting.front().filter(|&&(ready_at, _)| ready_at <= now) {
            self.ready += count;
            self.starting.pop_front();
        }
    }

    /// A ReplicaSet deletes the pods that are not ready first.
    fn scale(&mut self, from: u32, to: u32, ready_at: i64) {
        if to > from {
            self.starting.push_back((ready_at, to - from));
            self.starts += u64::from(to - from);
        }
        let mut surplus = from.saturating_sub(to);
        while surplus > 0
            && let Some((at, count)) = self.starting.pop_back()
        {
            self.starting.extend((count > surplus).then(|| (at, count - surplus)));
            surplus = surplus.saturating_sub(count);
        }
        self.ready -= surplus;
    }
}

/// A CPU metric under one candidate's values.
struct Metric<'a> {
    signal: &'a Signal,
    request: f64,
    target_percent: u32,
}

impl Scenario {
    pub fn minutes(&self) -> usize {
        self.cpu.first().map_or(0, |signal| signal.values.len())
    }

    fn is_known(&self, minute: usize) -> bool {
        self.cpu.iter().all(|signal| !signal.values[minute].is_nan())
    }

    pub fn known_minutes(&self) -> usize {
        (0..self.minutes()).filter(|&minute| self.is_known(minute)).count()
    }

    /// Whether every weekday has had its chance, give or take the hours at the ends.
    pub fn has_a_week(&self) -> bool {
        let first = (0..self.minutes()).find(|&minute| self.is_known(minute)).unwrap_or(usize::MAX);
        self.minutes().saturating_sub(first) >= MINUTES_PER_WEEK - 120
            && self.known_minutes() >= MINUTES_PER_WEEK * 9 / 10
    }

    pub fn plan(&self, settings: HpaSettings, cpu_requests: CpuRequests) -> HpaPlan {
        let replay = self.replay(&settings, &cpu_requests, &mut Trace::default());
        HpaPlan { settings, cpu_requests, replay }
    }

    pub fn today(&self) -> HpaPlan {
        self.plan(self.settings.clone(), self.requests.clone())
    }

    /// The pods of each minute.
    pub fn pods_under(&self, settings: &HpaSettings, requests: &CpuRequests) -> Vec<f64> {
        let mut trace = Trace { pods: Some(Vec::new()), ..Trace::default() };
        self.replay(settings, requests, &mut trace);
        trace.pods.unwrap_or_default()
    }

    /// The controller sees the minute before, as it does through metrics-server.
    pub fn replay(&self, settings: &HpaSettings, requests: &CpuRequests, trace: &mut Trace) -> HpaOutcome {
        let metrics = self.cpu.iter().map(|signal| Metric {
            signal,
            request: request_under(&signal.key, requests),
            target_percent: settings.cpu_targets[&signal.key],
        });
        let metrics: Vec<_> = metrics.collect();
        let bounds = (settings.min_replicas.max(1), settings.max_replicas.max(settings.min_replicas).max(1));
        let mut controller = Controller::new(0, 0, bounds, None);
        let mut fleet = Fleet { ready: 0, starting: VecDeque::new(), starts: 0 };
        let mut sums = HpaOutcome::default();
        let mut replayed = 0;
        let mut previous = None;
        if let Some(pods) = &mut trace.pods {
            *pods = vec![f64::NAN; self.minutes()];
        }
        for minute in (0..self.minutes()).filter(|&minute| self.is_known(minute)) {
            let start = minute as i64 * 60;
            let seen = previous.replace(minute).filter(|before| minute - before <= LONGEST_GAP_MINUTES);
            if seen.is_none() {
                let fitting = |metric: &Metric| {
                    (metric.signal.values[minute] / metric.request * 100.0 / f64::from(metric.target_percent)).ceil()
                        as u32
                };
                let replicas = metrics.iter().map(fitting).max().unwrap_or(0).clamp(bounds.0, bounds.1);
                controller = Controller::new(start, replicas, bounds, self.behavior.as_ref());
                fleet = Fleet { ready: replicas, starting: VecDeque::new(), starts: fleet.starts };
            }
            if !trace.hourly_minimum.is_empty() {
                let hour = minute / 60 % trace.hourly_minimum.len();
                controller.min_replicas = trace.hourly_minimum[hour].clamp(bounds.0, bounds.1);
            }

            let mut pods = 0.0;
            let mut fewest_ready = u32::MAX;
            let mut asked = None;
            let mut wishes = Wishes::default();
            for now in (start..start + 60).step_by(SYNC_SECONDS as usize) {
                fleet.advance(now);
                fewest_ready = fewest_ready.min(fleet.ready);
                let replicas = controller.replicas;
                // Within a minute the wishes move only when the pods do.
                if asked.replace((fleet.ready, replicas)) != Some((fleet.ready, replicas)) {
                    wishes = self.wishes(&controller, &metrics, fleet.ready, seen.unwrap_or(minute));
                }
                controller.sync(now, wishes.all);
                fleet.scale(replicas, controller.replicas, now + self.startup_seconds);
                pods += f64::from(controller.replicas) * SYNC_SECONDS as f64 / 60.0;
            }

            let is_over = |metric: &Metric| metric.signal.values[minute] > metric.request * f64::from(fewest_ready);
            replayed += 1;
            sums.pods += pods;
            sums.most_pods = sums.most_pods.max(controller.replicas);
            sums.over_share += f64::from(metrics.iter().any(is_over));
            sums.at_minimum_share += f64::from(controller.replicas == controller.min_replicas);
            sums.at_maximum_share += f64::from(controller.replicas == bounds.1 && wishes.all > Some(bounds.1));
            trace.memory_minutes += usize::from(wishes.all > wishes.cpu.max(Some(bounds.0)));
            if let Some(all) = &mut trace.pods {
                all[minute] = pods;
            }
        }
        let minutes = f64::from(replayed.max(1));
        HpaOutcome {
            cores: sums.pods / minutes * (requests.values().sum::<f64>() + self.other_cores),
            pods: sums.pods / minutes,
            most_pods: sums.most_pods,
            over_share: sums.over_share / minutes,
            at_minimum_share: sums.at_minimum_share / minutes,
            at_maximum_share: sums.at_maximum_share / minutes,
            starts_per_day: fleet.starts as f64 / minutes * MINUTES_PER_DAY as f64,
        }
    }

    fn wishes(&self, controller: &Controller, metrics: &[Metric], ready: u32, minute: usize) -> Wishes {
        let pods = Pods { measured: ready, unready: controller.replicas - ready, unmeasured: 0 };
        let of_cpu = metrics.iter().map(|&Metric { signal, request, target_percent }| {
            let most = signal.limit.map_or(f64::MAX, |limit| limit * f64::from(ready));
            controller.wish(Utilization { usage: signal.values[minute].min(most), request, target_percent }, pods)
        });
        let cpu = controller.combine(of_cpu);
        // More pods share the CPU, and each has its own memory.
        let of_memory = self.memory.iter().map(|&(ref signal, target_percent)| {
            let share = Some(signal.values[minute]).filter(|share| !share.is_nan())?;
            controller.wish(Utilization { usage: share * f64::from(ready), request: 1.0, target_percent }, pods)
        });
        Wishes { cpu, all: controller.combine(of_memory.chain([cpu])) }
    }
}

#[derive(Default)]
struct Wishes {
    cpu: Option<u32>,
    all: Option<u32>,
}
