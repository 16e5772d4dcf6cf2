//! What one container should request, and why. docs/recommendations.md states the rules.

pub mod admission;
mod constraints;
mod cpu;
mod draft;
mod evidence;
mod findings;
mod forecast;
mod horizon;
mod memory;
mod memory_limit;
mod readiness;
mod team_rules;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;

use draft::{Draft, Pair, Setting};
pub use draft::{round_up, whole};
pub use evidence::THROTTLED_PERIODS;
use evidence::{History, TermEvidence};
pub use horizon::{Fidelity, Horizon};
pub use memory_limit::NEAR_LIMIT;
use plimsoll_model::{Advice, Basis, MemoryLimits, Notice, NoticeCode, Profile, Replay, Resources, Term, format};
use readiness::Readiness;

use crate::inventory::{Container, Inventory, PodShape, Resource, Workload};
use crate::stats::share_above;
use crate::time::SLOTS_PER_DAY;
use crate::usage::{Column, Usage};

/// A container and everything that bears on its size.
pub struct Subject<'a> {
    pub inventory: &'a Inventory,
    pub workload: &'a Workload,
    pub container: &'a Container,
    /// Covers the long term's window.
    pub usage: &'a Usage,
    pub horizon: &'a Horizon,
}

impl Subject<'_> {
    fn is_sized_by_run(&self) -> bool {
        self.workload.runs_to_completion() || self.container.role == plimsoll_model::ContainerRole::Init
    }

    /// The pod that the container is in.
    fn pod(&self) -> Option<&PodShape> {
        self.workload.shapes().find(|shape| shape.container(&self.container.name).is_some())
    }

    pub fn memory_limits(&self) -> MemoryLimits {
        self.workload.rules.memory_limits().map_or(self.horizon.memory_limits, |(policy, _)| policy)
    }

    fn is_guaranteed(&self) -> bool {
        self.pod().is_some_and(PodShape::is_guaranteed)
    }
}

struct Margins {
    cpu_percentile: usize,
    cpu: f64,
    memory_request: f64,
    memory_limit: f64,
}

impl Margins {
    fn of(profile: Profile) -> Self {
        match profile {
            Profile::Cost => Self { cpu_percentile: 95, cpu: 0.0, memory_request: 0.08, memory_limit: 0.5 },
            Profile::Performance => Self { cpu_percentile: 99, cpu: 0.20, memory_request: 0.25, memory_limit: 1.0 },
        }
    }
}

/// What steering needs beside the advice. Its models will move again, so their CPU may lean on the last day.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Guidance {
    /// The `steady` model's CPU request and its reason, where that is not the advice's.
    pub steady_cpu: BTreeMap<Basis, (f64, String)>,
    /// The `follow` model's.
    pub coming_hour: Option<(f64, String)>,
    /// By term.
    pub memory_peaks: [Option<f64>; 3],
    /// By profile: the memory limit for where there must be one.
    pub compulsory_limits: [Option<f64>; 2],
    /// The highest burst of a pod that had just started.
    pub startup_cpu: Option<f64>,
}

/// A container's usage, read once for all the advice that is asked of it.
pub struct Sizer<'a> {
    subject: &'a Subject<'a>,
    history: History<'a>,
    findings: Vec<Notice>,
}

impl<'a> Sizer<'a> {
    pub fn new(subject: &'a Subject<'a>) -> Self {
        let history = History::of(subject);
        let mut findings = findings::all(subject, &history);
        findings.extend(team_rules::notices(subject));
        Self { subject, findings, history }
    }

    /// Each public method takes what was asked for, and puts the workload's own term and profile in its place.
    fn ruled(&self, asked: Basis) -> Basis {
        self.subject.workload.rules.basis(asked)
    }

    /// The advice to apply once, before the rest of the pod has its say.
    pub fn advise(&self, basis: Basis) -> Advice {
        let basis = self.ruled(basis);
        self.advise_with(basis, cpu::lasting(self.subject, &self.history, basis))
    }

    /// The same with the `steady` model's CPU.
    pub fn advise_steadily(&self, basis: Basis) -> Advice {
        let basis = self.ruled(basis);
        self.advise_with(basis, cpu::steady(self.subject, &self.history, basis))
    }

    fn advise_with(&self, basis: Basis, cpu_request: Option<Setting>) -> Advice {
        let mut notices = self.findings.clone();
        let draft = self.draft(basis, cpu_request, &mut notices);
        Advice {
            recommended: draft.as_ref().map(Draft::resources),
            reasons: draft.map(Draft::into_reasons),
            coverage: self.history.term(basis.term).coverage,
            replay: None,
            runtime: None,
            notices,
        }
    }

    /// Adds what can be said only once no rule moves the values any more.
    pub fn conclude(&self, basis: Basis, advice: &mut Advice) {
        advice.replay = advice.recommended.and_then(|resources| self.replay(&resources));
        // A bound on CPU must not hide one on memory.
        let is_named = |notice: &Notice| {
            notice.code == NoticeCode::HeldByBound && notice.message.contains(Resource::Memory.label())
        };
        if !advice.notices.iter().any(is_named) {
            let shortfall = self.shortfall(self.ruled(basis).term, advice);
            advice.notices.extend(shortfall);
        }
        advice.notices.sort_by_key(Notice::rank);
    }

    fn shortfall(&self, term: Term, advice: &Advice) -> Option<Notice> {
        let (request, peak) = advice.recommended?.memory_request().zip(self.history.term(term).memory_peak)?;
        let why = &advice.reasons.as_ref()?.memory_request;
        (request < peak).then(|| {
            let [request, peak] = [request, peak].map(format::bytes);
            let message = format!("The memory request of {request} is below the peak of {peak}. {why}");
            Notice::warning(NoticeCode::HeldByBound, message)
        })
    }

    pub fn guidance(&self) -> Guidance {
        let is_steered = |_: &Basis| !self.subject.is_sized_by_run();
        let steady = |asked| {
            let basis = self.ruled(asked);
            Some((asked, self.cpu_request(basis, cpu::steady(self.subject, &self.history, basis)?)?))
        };
        Guidance {
            steady_cpu: Basis::all().filter(is_steered).filter_map(steady).collect(),
            coming_hour: self.coming_hour(),
            startup_cpu: self.history.startup_cpu,
            memory_peaks: [Term::Short, Term::Medium, Term::Long].map(|term| self.memory_peak(term)),
            compulsory_limits: [Profile::Cost, Profile::Performance].map(|profile| self.compulsory_limit(profile)),
        }
    }

    /// How far usage alone would lower a request that an autoscaler scales on.
    pub fn held_by_autoscaler(&self, basis: Basis, resource: Resource) -> Option<f64> {
        let Self { subject, history, .. } = self;
        subject.inventory.scaler_of(subject.workload, &subject.container.name, resource)?;
        let basis = self.ruled(basis);
        let by_usage = match resource {
            Resource::Cpu => self.guarded_cpu(cpu::lasting(subject, history, basis)?),
            Resource::Memory => {
                memory::size(subject, history, history.term(basis.term), &Margins::of(basis.profile), &mut Vec::new())?
            }
        };
        let wanted = by_usage.request.value?.max(subject.workload.rules.least(resource));
        Some((resource.request(&subject.container.resources)? - wanted).max(0.0))
    }

    fn guarded_cpu(&self, request: Setting) -> Pair {
        cpu::guarded(self.subject, &self.history, team_rules::with_headroom(self.subject, Resource::Cpu, request))
    }

    pub fn memory_peak(&self, term: Term) -> Option<f64> {
        self.history.term(self.subject.workload.rules.term(term)).memory_peak
    }

    /// The `follow` model's CPU request and its reason.
    pub fn coming_hour(&self) -> Option<(f64, String)> {
        self.cpu_request(self.ruled(Basis::default()), forecast::coming_hour(self.subject)?)
    }

    /// The memory limit for where there must be one.
    pub fn compulsory_limit(&self, profile: Profile) -> Option<f64> {
        let margins = Margins::of(self.subject.workload.rules.profile(profile));
        let sized = memory_limit::advise(self.subject, &self.history, &margins, MemoryLimits::Size, &mut Vec::new())?;
        sized.value.or(memory_limit::safe(self.subject, &self.history, &margins)?.value)
    }

    /// A model's wish, under the same rules as any other.
    fn cpu_request(&self, basis: Basis, wish: Setting) -> Option<(f64, String)> {
        let Setting { value, reason } = self.draft(basis, Some(wish), &mut Vec::new())?.cpu.request;
        Some((value?, reason))
    }

    fn draft(&self, basis: Basis, cpu_request: Option<Setting>, notices: &mut Vec<Notice>) -> Option<Draft> {
        let subject = self.subject;
        let history = &self.history;
        let evidence = history.term(basis.term);
        let cpu = match readiness::of(subject, history, evidence) {
            Readiness::Ready => self.guarded_cpu(cpu_request?),
            // A pod that keeps being killed yields little usage, and must not wait for more.
            Readiness::TooLittle(notice) if history.was_killed_recently() => {
                notices.push(notice);
                Pair::unchanged_cpu(&subject.container.resources, "there is too little usage to size it")
            }
            Readiness::TooLittle(notice) | Readiness::Untrusted(notice) => {
                notices.push(notice);
                return None;
            }
        };
        let memory = memory::size(subject, history, evidence, &Margins::of(basis.profile), notices)?;
        let mut draft = Draft { cpu, memory };
        notices.extend(readiness::caveats(subject, history, evidence));
        team_rules::apply(subject, &mut draft, notices);
        constraints::apply(subject, history, &mut draft, notices);
        if let Some(refusal) = constraints::refusal(subject, history, &draft) {
            notices.push(refusal);
            return None;
        }
        Some(draft)
    }

    fn replay(&self, resources: &Resources) -> Option<Replay> {
        let TermEvidence { cpu, memory_peak, .. } = self.history.term(Term::Long);
        let intervals_over = |bound: Option<f64>| match bound {
            Some(bound) if Some(bound) < *memory_peak => {
                self.subject.usage.column(Column::MemoryMax).iter().filter(|&&peak| peak > bound).count()
            }
            _ => 0,
        };
        Some(Replay {
            days: (self.history.observed_span? as u64).div_ceil(SLOTS_PER_DAY as u64) as u32,
            cpu_over_request_share: share_above(cpu, resources.cpu_request_cores?),
            memory_over_request_intervals: intervals_over(resources.memory_request()) as u32,
            memory_over_limit_intervals: intervals_over(resources.memory_limit()) as u32,
            memory_was_capped: self.history.kills.is_some(),
        })
    }
}
