//! From a workload and its stored usage to a scenario that can be replayed.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_model::{ContainerRole, HpaHold, Resources, Term, WHOLE_POD, format};

use super::replay::{CpuRequests, Scenario, Signal};
use super::search::{LEAST_SHARE_OF_REQUEST, Latitude};
use crate::inventory::{Autoscaler, Container, Inventory, Measure, Quota, Resource, Workload};
use crate::sizing::{Horizon, NEAR_LIMIT};
use crate::stats::{Sorted, known, peak};
use crate::time::{SLOTS_PER_HOUR, Slot};
use crate::usage::{Column, Usage, WorkloadUsage};

pub const USUAL_STARTUP_SECONDS: i64 = 120;
/// A pod that became ready later than this has more likely lost and regained its readiness.
const LONGEST_STARTUP_SECONDS: i64 = 1800;
const HIGHEST_TARGET: u32 = 90;
/// This many restarts within half an hour either way are a crash loop.
const CRASH_LOOP_RESTARTS: f64 = 3.0;
const CRASH_LOOP_SLOTS: Slot = 6;
/// Retries and cold caches follow an outage.
const RECOVERY_SLOTS: Slot = 3;
/// How much of a pod's memory is taken to grow with its load. Usage under an HPA cannot show it.
pub const MEMORY_FOLLOWING_LOAD: f64 = 0.5;

pub type Hold = (HpaHold, String);

/// A workload that an HPA scales on CPU.
#[derive(Clone, Copy)]
pub struct Scaled<'a> {
    pub inventory: &'a Inventory,
    pub workload: &'a Workload,
    pub autoscaler: &'a Autoscaler,
    pub usage: &'a WorkloadUsage,
    pub horizon: &'a Horizon,
}

pub struct Evidence {
    pub slots: Range<Slot>,
    pub scenario: Scenario,
    pub latitude: Latitude,
    /// The pods that really ran in each slot.
    pub replicas: Vec<f64>,
    pub is_startup_measured: bool,
}

/// All pods' cores in each minute of `slots`.
pub fn demand(usage: &Usage, slots: &Range<Slot>) -> Vec<f64> {
    let minutes = |slot| Column::MINUTES.map(|column| usage.at(column, slot).unwrap_or(f64::NAN));
    slots.clone().flat_map(minutes).collect()
}

/// Unknown wherever one of them is.
pub fn sum<'a>(mut series: impl Iterator<Item = &'a Vec<f64>>) -> Vec<f64> {
    let mut totals = series.next().cloned().unwrap_or_default();
    for values in series {
        for (total, value) in totals.iter_mut().zip(values) {
            *total += value;
        }
    }
    totals
}

impl<'a> Scaled<'a> {
    pub fn of(
        inventory: &'a Inventory,
        workload: &'a Workload,
        usage: &'a WorkloadUsage,
        horizon: &'a Horizon,
    ) -> Option<Self> {
        let autoscaler = inventory.cpu_scaler_of(workload)?;
        Some(Self { inventory, workload, autoscaler, usage, horizon })
    }

    fn running(&self) -> impl Iterator<Item = &'a Container> + use<'a> {
        let containers = self.workload.shape().into_iter().flat_map(|shape| &shape.containers);
        containers.filter(|container| container.role != ContainerRole::Init)
    }

    fn under(&self, key: &str) -> Vec<&'a Container> {
        self.running().filter(|container| key == WHOLE_POD || container.name == key).collect()
    }

    /// The containers whose CPU the HPA measures.
    pub fn measured(&self) -> impl Iterator<Item = &'a Container> + use<'a> {
        let Self { inventory, workload, .. } = *self;
        self.running().filter(move |container| inventory.scaler_of(workload, &container.name, Resource::Cpu).is_some())
    }

    pub fn requests(&self) -> CpuRequests {
        let request = |container: &Container| Some((container.name.clone(), container.resources.cpu_request_cores?));
        self.measured().filter_map(request).collect()
    }

    /// How many pods with these requests fit, and the quota and entry that say so.
    pub(super) fn tightest_quota(&self, requests: &CpuRequests) -> Option<(u32, &'a Quota, &'a String)> {
        let Self { inventory, workload, .. } = *self;
        let pod = workload.shape()?.resized(|container| {
            let cpu_request_cores = requests.get(&container.name).copied().or(container.resources.cpu_request_cores);
            Resources { cpu_request_cores, ..container.resources }
        });
        let quotas = inventory.quotas_in(&workload.id.namespace).filter(|quota| quota.counts(&pod));
        let entries = quotas.flat_map(|quota| quota.hard.keys().map(move |entry| (quota, entry)));
        let rooms = entries.filter_map(|(quota, entry)| {
            Some((quota.room_for(workload, &pod, entry, Measure::named(entry)?)?, quota, entry))
        });
        rooms.min_by_key(|room| room.0)
    }

    fn why_unsupported(&self) -> Option<String> {
        let Self { inventory, workload, autoscaler, .. } = *self;
        let lacks_request =
            |container: &&Container| container.resources.cpu_request_cores.is_none_or(|cores| cores <= 0.0);
        let targets = || autoscaler.targets_on(Resource::Cpu);
        let why = if autoscaler.is_scaled_object {
            "KEDA has no HPA for it just now, as when it is paused.".into()
        } else if inventory.autoscalers_of(workload).count() > 1 {
            "Several autoscalers scale it.".into()
        } else if !workload.owners.is_empty() || workload.template.is_none() {
            "Its pods are described by an object that Plimsoll does not edit.".into()
        } else if workload.shape().is_some_and(|shape| shape.pod_level != Default::default()) {
            "The pod sets resources of its own.".into()
        } else if let Some(container) = self.measured().find(lacks_request) {
            format!("{} requests no CPU, so the HPA cannot work out its utilisation.", container.name)
        } else if let Some(target) = targets().find(|target| self.under(target.key()).is_empty()) {
            format!("It measures a container {}, which the pods do not have.", target.key())
        } else if targets().count() > autoscaler.settings().cpu_targets.len() {
            "It has two targets for one metric.".into()
        } else if targets().any(|target| !(1..=HIGHEST_TARGET).contains(&target.percent)) {
            format!("A target above {HIGHEST_TARGET}% means that pods are meant to run over their requests.")
        } else if autoscaler.min_replicas == 0 || autoscaler.min_replicas >= autoscaler.max_replicas {
            "Its minimum is nought, or equals its maximum.".into()
        } else {
            return None;
        };
        Some(why)
    }

    /// Whole hours, so that the evidence, and with it the search, stays the same from one slot to the next.
    fn slots(&self) -> Range<Slot> {
        let window = self.horizon.window(Term::Long);
        let hour = |slot: Slot| slot.div_euclid(SLOTS_PER_HOUR) * SLOTS_PER_HOUR;
        hour(window.start) + SLOTS_PER_HOUR..hour(window.end)
    }

    /// Whether a slot's demand is that of a crash loop, or of the recovery from an outage.
    fn is_spoilt(usage: &Usage, slot: Slot) -> bool {
        let around = slot - CRASH_LOOP_SLOTS..slot + CRASH_LOOP_SLOTS + 1;
        let restarts: f64 = known(usage.within(Column::Restarts, &around)).sum();
        let pods = usage.at(Column::Pods, slot).unwrap_or(0.0);
        // Among many pods a few restarts change little.
        let is_looping = restarts >= CRASH_LOOP_RESTARTS.max(pods / 4.0);
        is_looping || usage.within(Column::Pods, &(slot - RECOVERY_SLOTS..slot)).iter().any(|pods| pods.is_nan())
    }

    /// The median of its pods, from their creation until they were ready.
    fn startup_seconds(&self) -> Option<i64> {
        let first_runs = self.workload.active_pods().filter(|pod| pod.restarted_at.is_none());
        let seconds = first_runs.filter_map(|pod| Some(pod.ready_since? - pod.created));
        let plausible = seconds.filter(|seconds| (0..=LONGEST_STARTUP_SECONDS).contains(seconds));
        let median = Sorted::new(plausible.map(|seconds| seconds as f64)).percentile(50)?;
        // Its first metric comes half a minute later.
        Some((median / 30.0).ceil() as i64 * 30 + 30)
    }

    pub fn evidence(&self) -> Result<Evidence, Hold> {
        if let Some(why) = self.why_unsupported() {
            return Err((HpaHold::Unsupported, why));
        }
        let slots = self.slots();
        let unknown = Usage::unknown(slots.clone());
        let usage_of = |container: &Container| self.usage.get(&container.name).unwrap_or(&unknown);
        if self.measured().any(|container| usage_of(container).column(Column::Replicas).is_empty()) {
            return Err((HpaHold::TooLittleData, too_little(0)));
        }
        let mut demands = BTreeMap::new();
        for container in self.measured() {
            let usage = usage_of(container);
            let mut minutes = demand(usage, &slots);
            for (slot, minutes) in slots.clone().zip(minutes.chunks_mut(Column::MINUTES.len())) {
                if Self::is_spoilt(usage, slot) {
                    minutes.fill(f64::NAN);
                }
            }
            demands.insert(container.name.clone(), minutes);
        }

        let cpu = self.autoscaler.targets_on(Resource::Cpu).map(|target| {
            let containers = self.under(target.key());
            let values = sum(containers.iter().map(|container| &demands[&container.name]));
            let limit = containers.iter().map(|container| container.resources.cpu_limit_cores).sum();
            Signal { key: target.key().into(), values, limit }
        });
        let memory = self.autoscaler.targets_on(Resource::Memory).map(|target| {
            let containers = self.under(target.key());
            let request: Option<f64> = containers.iter().map(|container| container.resources.memory_request()).sum();
            let share = |slot| {
                let used: Option<f64> =
                    containers.iter().map(|container| usage_of(container).at(Column::MemoryMean, slot)).sum();
                used.zip(request).map_or(f64::NAN, |(used, request)| used / request)
            };
            let values = slots.clone().flat_map(|slot| [share(slot); Column::MINUTES.len()]).collect();
            (Signal { key: target.key().into(), values, limit: None }, target.percent)
        });
        let requests = self.requests();
        let all_cores: f64 = self.running().map(|container| container.resources.requests().cores).sum();
        let startup_seconds = self.startup_seconds();
        let scenario = Scenario {
            cpu: cpu.collect(),
            memory: memory.collect(),
            settings: self.autoscaler.settings(),
            other_cores: (all_cores - requests.values().sum::<f64>()).max(0.0),
            requests,
            behavior: self.autoscaler.behavior.clone(),
            startup_seconds: startup_seconds.unwrap_or(USUAL_STARTUP_SECONDS),
        };
        if !scenario.has_a_week() {
            return Err((HpaHold::TooLittleData, too_little(scenario.known_minutes())));
        }
        let counted = self.measured().next().map_or(&unknown, usage_of);
        Ok(Evidence {
            replicas: slots.clone().map(|slot| counted.at(Column::Replicas, slot).unwrap_or(f64::NAN)).collect(),
            latitude: self.latitude(demands),
            is_startup_measured: startup_seconds.is_some(),
            scenario,
            slots,
        })
    }

    fn latitude(&self, mut demands: BTreeMap<String, Vec<f64>>) -> Latitude {
        let Self { inventory, workload, .. } = *self;
        let namespace = &workload.id.namespace;
        // A Guaranteed pod's limit would have to fall with its request.
        let is_fixed = workload.is_declared_guaranteed() || inventory.pod_limit_ranges_in(namespace).next().is_some();
        let own = self.measured().filter(|container| !is_fixed && !workload.is_injected(&container.name));
        let least_by_rule = workload.rules.least(Resource::Cpu);
        let resizable = own.filter_map(|container| {
            let floors = inventory.limit_ranges_in(namespace).flat_map(|range| {
                let by_ratio = container.resources.cpu_limit_cores.zip(range.cpu.max_ratio);
                range.cpu.min.into_iter().chain(by_ratio.map(|(limit, ratio)| limit / ratio))
            });
            Some((container.name.clone(), (demands.remove(&container.name)?, floors.fold(least_by_rule, f64::max))))
        });
        let least_share = |container: &Container| {
            let peak = peak(self.usage.get(&container.name)?.column(Column::MemoryMax))?;
            let room = (container.resources.memory_limit()? * NEAR_LIMIT / peak - 1.0).max(0.0);
            Some(1.0 / (1.0 + room / MEMORY_FOLLOWING_LOAD))
        };
        let smallest = self.requests().into_iter().map(|(name, cores)| (name, cores * LEAST_SHARE_OF_REQUEST));
        let maximum = self.autoscaler.max_replicas;
        let is_limiting = |pods: &u32| *pods > maximum && f64::from(*pods) * LEAST_SHARE_OF_REQUEST < maximum.into();
        Latitude {
            room: self.tightest_quota(&smallest.collect()).map(|(pods, ..)| pods).filter(is_limiting),
            resizable: resizable.collect(),
            // KEDA may be scaling it to nought by those.
            keeps_minimum: self.autoscaler.has_other_metrics,
            least_pod_share: (self.running().filter_map(least_share).fold(0.0, f64::max) * 50.0).floor() / 50.0,
        }
    }
}

fn too_little(known_minutes: usize) -> String {
    let seen = if known_minutes == 0 {
        "none is".into()
    } else {
        format!("{} are", format::duration(known_minutes as i64 * 60))
    };
    format!(
        "A replay needs a week of demand by the minute, outside crash loops and outages, and {seen} stored. It is read \
         from a Prometheus that scrapes at least once a minute, for as long as the HPA has been seen."
    )
}
