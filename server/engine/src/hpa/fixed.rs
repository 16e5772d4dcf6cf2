//! What an HPA would save a workload that has a fixed number of replicas and a strong daily cycle.

use plimsoll_model::{HpaSettings, Notice, NoticeCode, WHOLE_POD, format};

use super::evidence::{USUAL_STARTUP_SECONDS, sum};
use super::replay::{MINUTES_PER_DAY, Scenario, Signal};
use crate::inventory::{Inventory, Workload};
use crate::stats::percentile;
use crate::usage::{Column, WorkloadUsage};

const LEAST_REPLICAS: usize = 4;
const MINIMUM: u32 = 2;
/// Five-minute means hide bursts, so the target is a low one.
const TARGET: u32 = 70;
/// The busiest hour of the day over the quietest.
const STRONG_CYCLE: f64 = 2.0;
const LEAST_SAVING: f64 = 0.1;

/// How many times the busiest hour of the day is above the quietest, by their medians.
pub fn daily_swing(minutes: &[f64]) -> Option<f64> {
    let median = |hour: usize| {
        let days = minutes.chunks_exact(MINUTES_PER_DAY).flat_map(|day| day[hour * 60..][..60].iter().step_by(5));
        percentile(&days.copied().collect::<Vec<_>>(), 50)
    };
    let medians: Vec<f64> = (0..24).map(median).collect::<Option<_>>()?;
    Some(medians.iter().copied().fold(0.0, f64::max) / medians.iter().copied().fold(f64::MAX, f64::min).max(1e-3))
}

pub struct DailyCycle {
    scenario: Scenario,
    replicas: u32,
    swing: f64,
}

impl DailyCycle {
    pub fn of(inventory: &Inventory, workload: &Workload, usage: &WorkloadUsage) -> Option<Self> {
        let is_unscaled = inventory.autoscalers.is_some() && inventory.autoscalers_of(workload).next().is_none();
        // A StatefulSet's pods are seldom alike enough to come and go.
        if !is_unscaled
            || !matches!(&*workload.id.kind, "Deployment" | "Rollout")
            || workload.replicas() < LEAST_REPLICAS
        {
            return None;
        }
        let running = workload.containers().filter(|container| container.role != plimsoll_model::ContainerRole::Init);
        let totals = running.map(|container| {
            let usage = usage.get(&container.name)?;
            let slots = usage.column(Column::CpuMean).iter().zip(usage.column(Column::Pods));
            Some(slots.flat_map(|(cores, pods)| [cores * pods; Column::MINUTES.len()]).collect::<Vec<_>>())
        });
        let values = sum(totals.collect::<Option<Vec<_>>>()?.iter());
        let swing = daily_swing(&values).filter(|&swing| swing >= STRONG_CYCLE)?;
        let cpu = vec![Signal { key: WHOLE_POD.into(), values, limit: None }];
        let scenario = Scenario { cpu, startup_seconds: USUAL_STARTUP_SECONDS, ..Scenario::default() };
        scenario.has_a_week().then_some(Self { scenario, replicas: workload.replicas() as u32, swing })
    }

    /// `pod_cores` is what a pod requests once it is right-sized.
    pub fn notice(&self, pod_cores: f64) -> Option<Notice> {
        let cpu_targets = [(WHOLE_POD.to_owned(), TARGET)].into();
        let settings = HpaSettings { min_replicas: MINIMUM, max_replicas: self.replicas * 2, cpu_targets };
        let plan = self.scenario.plan(settings, [(String::new(), pod_cores)].into());
        let spared = f64::from(self.replicas) - plan.replay.pods;
        (pod_cores > 0.0 && spared >= LEAST_SAVING * f64::from(self.replicas)).then(|| {
            let message = format!(
                "Its busiest hour takes {} times the CPU of its quietest. Once it is right-sized, an HPA with {} would \
                 run {} pods on average in place of {}, and free {} more. That is replayed on five-minute means, and \
                 is in no total.",
                format::decimal(self.swing, 1),
                plan.settings.describe(),
                format::decimal(plan.replay.pods, 1),
                self.replicas,
                format::cpu(spared * pod_cores)
            );
            Notice::info(NoticeCode::HpaWouldSave, message)
        })
    }
}
