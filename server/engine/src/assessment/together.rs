//! What holds only together with a change to the HPA or to a runtime's flag. A container's own `recommended` never
//! counts on either, since VPA and scripts apply it alone.

use plimsoll_model::{
    Advice, Amount, Basis, HeldBack, HpaAdvice, HpaSituation, Notice, NoticeCode, Profile, Resources,
};

use super::Assessment;
use crate::hpa::{DailyCycle, HpaAssessment, MEMORY_FOLLOWING_LOAD, MaySearch, Scaled, distorted, finding};
use crate::inventory::Resource::{Cpu, Memory};
use crate::inventory::{Container, Inventory, Workload};
use crate::sizing::{Sizer, round_up};
use crate::stats::mean;
use crate::usage::{Column, WorkloadUsage};

/// The busiest pod over the average one, from which a total says too little of it.
const UNEVEN: f64 = 1.75;

impl Assessment {
    pub fn hpa_advice(&self, profile: Profile) -> Option<&HpaAdvice> {
        self.hpa.as_ref().map(|hpa| hpa.on(self.rules.profile(profile)))
    }

    /// Pods under the advice, for each one today.
    pub fn pod_share(&self, profile: Profile) -> f64 {
        self.hpa_advice(profile).map_or(1.0, HpaAdvice::pod_share)
    }

    /// A container's values once the HPA and its flags have been changed too.
    pub fn sized(&self, basis: Basis, container: &Container) -> Resources {
        self.together(basis, container, self.advice_of(basis, &container.name), true)
    }

    /// The same from any of its advice, and with or without the runtime's flags.
    pub fn together(
        &self,
        basis: Basis,
        container: &Container,
        advice: Option<&Advice>,
        with_flags: bool,
    ) -> Resources {
        let Some(alone) = advice.and_then(|advice| advice.recommended) else { return container.resources };
        let tuned = advice.and_then(|advice| advice.runtime.as_ref()?.resources_by_change()).filter(|_| with_flags);
        let mut resources =
            tuned.map_or(alone, |tuned| Memory.set(alone, tuned.memory_request(), tuned.memory_limit()));
        let Some(plan) = self.hpa_advice(basis.profile).and_then(|advice| advice.recommended.as_ref()) else {
            return resources;
        };
        // Fewer pods are each busier than those that were measured.
        let busier = (1.0 / self.pod_share(basis.profile)).max(1.0);
        let most = |request: f64| self.rules.most(Cpu).max(request).min(Cpu.limit(&alone).unwrap_or(f64::MAX));
        let grown = |request: f64| round_up(Cpu, request * busier).min(most(request));
        resources.cpu_request_cores =
            plan.cpu_requests.get(&container.name).copied().or(alone.cpu_request_cores.map(grown));
        if let Some((advised, current)) = alone.memory_request().zip(container.resources.memory_request())
            && tuned.is_none()
            && advised < current
        {
            let request = round_up(Memory, advised * (1.0 + MEMORY_FOLLOWING_LOAD * (busier - 1.0))).min(current);
            let request = request.min(self.rules.most(Memory).max(advised));
            resources = Memory.set(resources, Some(request), alone.memory_limit().map(|limit| limit.max(request)));
        }
        resources
    }

    pub(super) fn assess_hpa(&mut self, scaled: &Scaled, earlier: Option<&Self>, may_search: MaySearch) {
        let doubt = scaled.measured().find_map(|container| self.doubt_about(scaled, container)).map(distorted);
        let hpa = HpaAssessment::new(scaled, doubt, earlier.and_then(|earlier| earlier.hpa.as_deref()), may_search);
        let advice = hpa.on(Profile::Cost);
        let pinned = advice.today.filter(|_| advice.situation == Some(HpaSituation::AtMaximum));
        let first = scaled.measured().min_by_key(|container| container.role);
        if let Some((today, container)) = pinned.zip(first) {
            let message = format!("{}: {}", advice.autoscaler, finding(&today, &advice.current));
            for basis in Basis::all() {
                self.add_notice(basis, &container.name, Notice::warning(NoticeCode::HpaAtMaximum, &message));
            }
        }
        self.hpa = Some(Box::new(hpa));
    }

    fn doubt_about(&self, scaled: &Scaled, container: &Container) -> Option<String> {
        let name = &container.name;
        let advice = self.advice_of(Basis::default(), name)?;
        let has = |code| advice.notices.iter().any(|notice| notice.code == code);
        let typical = |column| mean(scaled.usage.get(name)?.column(column));
        let spread = typical(Column::CpuMax).zip(typical(Column::CpuMean));
        if Basis::all().any(|basis| self.advice_of(basis, name).is_none_or(|advice| advice.recommended.is_none())) {
            Some(format!("{name} has no recommendation of its own yet."))
        } else if has(NoticeCode::CpuThrottled) {
            Some(format!("{name} is throttled, so its demand is higher than its usage shows. Raise its limit first."))
        } else if has(NoticeCode::RuleUnreadable) {
            Some("One of its rules cannot be read.".into())
        } else if has(NoticeCode::HistoryHole) {
            Some("History has a hole, in which a peak could lie.".into())
        } else if spread.is_some_and(|(busiest, average)| busiest >= UNEVEN * average && busiest - average >= 0.05) {
            Some(format!("The load of {name} is spread unevenly, so the total says too little of the busiest pod."))
        } else {
            None
        }
    }

    pub(super) fn suggest_hpa(&mut self, inventory: &Inventory, workload: &Workload, usage: &WorkloadUsage) {
        let Some(cycle) = DailyCycle::of(inventory, workload, usage) else { return };
        let Some((shape, first)) = workload.shape().zip(workload.containers().min_by_key(|container| container.role))
        else {
            return;
        };
        // Throttled usage is less than the demand.
        let is_throttled = |notice: &Notice| notice.code == NoticeCode::CpuThrottled;
        if self.on(Basis::default()).any(|(_, advice)| advice.notices.iter().any(is_throttled)) {
            return;
        }
        // A replay takes a week or more, whichever term was asked for.
        for &profile in Profile::ALL {
            let long = Basis { profile, ..Basis::default() };
            let Some(notice) = cycle.notice(shape.effective_requests(|container| self.sized(long, container)).cores)
            else {
                continue;
            };
            for basis in Basis::all().filter(|basis| basis.profile == profile) {
                self.add_notice(basis, &first.name, notice.clone());
            }
        }
    }

    fn add_notice(&mut self, basis: Basis, name: &str, notice: Notice) {
        let by_basis = self.containers.iter_mut().find(|(container, _)| container.name == name);
        if let Some(advice) = by_basis.and_then(|(_, by_basis)| by_basis.get_mut(&basis)) {
            advice.notices.push(notice);
            advice.notices.sort_by_key(Notice::rank);
        }
    }

    /// What usage would let go of in `pods` pods, and no change of Plimsoll's frees.
    pub(super) fn held_back(&self, basis: Basis, sizers: &[Sizer], pods: f64) -> Option<HeldBack> {
        let mut each = Amount::default();
        let mut reasons = Vec::new();
        let held = |resource| -> f64 {
            let advised = sizers.iter().zip(self.on(basis)).filter(|(_, (_, advice))| advice.recommended.is_some());
            advised.filter_map(|(sizer, _)| sizer.held_by_autoscaler(basis, resource)).fold(0.0, |sum, more| sum + more)
        };
        if let Some((advice, hold)) = self.hpa_advice(basis.profile).and_then(|advice| Some((advice, advice.hold?))) {
            each.cores = held(Cpu);
            reasons
                .extend((each.cores > 0.0).then(|| format!("{}: {}.", advice.autoscaler, hold.label().to_lowercase())));
        }
        each.bytes = held(Memory);
        reasons.extend((each.bytes > 0.0).then(|| "An autoscaler scales on its memory requests.".to_owned()));
        for (container, advice) in self.on(basis) {
            let Some(runtime) = advice.runtime.as_ref().filter(|runtime| runtime.resources_by_change().is_none())
            else {
                continue;
            };
            let Some((alone, tuned)) = advice.recommended.zip(runtime.resources) else { continue };
            let bytes = alone.requests().bytes - tuned.requests().bytes;
            if bytes > 0.0 {
                each.bytes += bytes;
                reasons.push(format!("The heap of {} has to be set by hand.", container.name));
            }
        }
        (!reasons.is_empty()).then(|| HeldBack { amount: each * pods, reason: reasons.join(" ") })
    }
}
