//! What one container should request, and why. docs/recommendations.md states the rules.

mod constraints;
mod cpu;
mod draft;
mod evidence;
mod findings;
mod forecast;
mod memory;
mod readiness;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

pub use draft::round_up;
use draft::{Draft, Pair, Setting};
pub use evidence::THROTTLED_PERIODS;
use evidence::{History, TermEvidence};
use plimsoll_model::{Advice, Basis, Notice, Profile, Replay, Resources, Term};
use readiness::Readiness;

use crate::inventory::{Container, Inventory, Workload};
use crate::stats::share_above;
use crate::time::{SLOTS_PER_DAY, Slot, days_before, slot_at};
use crate::usage::{Column, Usage};

/// What is known about the usage of a namespace as a whole.
#[derive(Debug, Clone)]
pub struct Horizon {
    /// Unix seconds.
    pub now: i64,
    pub long_term_days: u32,
    /// The slots that have been read whole, whether or not they held any usage.
    pub collected: Option<Range<Slot>>,
    pub fidelity: Fidelity,
}

/// How much of the truth the source of usage can tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fidelity {
    #[default]
    Full,
    /// Without owner metrics, a pod that was gone before collection began belongs to no workload.
    LivePodsOnly,
    /// Sampling the metrics API misses peaks.
    Sampled,
}

impl Horizon {
    /// A term ends where collection has reached, so advice freezes while the source is down.
    pub fn window(&self, term: Term) -> Range<Slot> {
        let end = self.collected.as_ref().map_or_else(|| slot_at(self.now), |collected| collected.end);
        days_before(end, term.days(self.long_term_days))
    }
}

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
}

struct Margins {
    cpu_percentile: usize,
    cpu: f64,
    /// How far the memory request lies from the last day's peak towards the term's.
    memory_reach: f64,
    memory_request: f64,
    memory_limit: f64,
}

impl Margins {
    fn of(profile: Profile) -> Self {
        match profile {
            Profile::Cost => {
                Self { cpu_percentile: 90, cpu: 0.0, memory_reach: 0.5, memory_request: 0.08, memory_limit: 0.08 }
            }
            Profile::Performance => {
                Self { cpu_percentile: 99, cpu: 0.20, memory_reach: 1.0, memory_request: 0.25, memory_limit: 0.50 }
            }
        }
    }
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
        Self { subject, findings: findings::all(subject, &history), history }
    }

    /// The `steady` model's advice, without its replay.
    pub fn advise(&self, basis: Basis) -> Advice {
        let (evidence, mut notices) = (self.history.term(basis.term), self.findings.clone());
        let margins = Margins::of(basis.profile);
        let cpu = cpu::steady(self.subject, &self.history, evidence, &margins);
        let draft = draft(self.subject, &self.history, evidence, &margins, cpu, &mut notices);
        notices.sort_by_key(Notice::rank);
        let recommended = draft.as_ref().map(Draft::resources);
        Advice {
            recommended,
            reasons: draft.map(Draft::into_reasons),
            coverage: evidence.coverage,
            replay: None,
            notices,
        }
    }

    pub fn advise_on_every_basis(&self) -> BTreeMap<Basis, Advice> {
        let replayed = |advice: Advice| Advice {
            replay: advice.recommended.and_then(|resources| replay(self.subject, &self.history, &resources)),
            ..advice
        };
        Basis::all().map(|basis| (basis, replayed(self.advise(basis)))).collect()
    }

    /// The `follow` model's CPU request and its reason, under the same rules as any other.
    pub fn coming_hour(&self) -> Option<(f64, String)> {
        let (request, margins) = (forecast::coming_hour(self.subject)?, Margins::of(Profile::Cost));
        let draft =
            draft(self.subject, &self.history, self.history.term(Term::Long), &margins, Some(request), &mut Vec::new());
        let Setting { value, reason } = draft?.cpu.request;
        Some((value?, reason))
    }
}

fn draft(
    subject: &Subject,
    history: &History,
    evidence: &TermEvidence,
    margins: &Margins,
    cpu_request: Option<Setting>,
    notices: &mut Vec<Notice>,
) -> Option<Draft> {
    let mut draft = match readiness::of(subject, evidence) {
        Readiness::Ready => Draft {
            cpu: cpu::guarded(subject, history, cpu_request?),
            memory: memory::size(subject, history, evidence, margins)?,
        },
        // A pod that keeps being killed yields little usage, and must not wait for more.
        Readiness::TooLittle(notice) if history.was_killed_recently() => {
            notices.push(notice);
            Draft {
                cpu: Pair::unchanged_cpu(&subject.container.resources, "there is too little usage to size it"),
                memory: memory::size(subject, history, evidence, margins)?,
            }
        }
        Readiness::TooLittle(notice) | Readiness::Unread(notice) => {
            notices.push(notice);
            return None;
        }
    };
    notices.extend(readiness::caveats(subject, history, evidence));
    constraints::apply(subject, history, &mut draft, notices);
    Some(draft)
}

fn replay(subject: &Subject, history: &History, resources: &Resources) -> Option<Replay> {
    let TermEvidence { cpu, memory_peak, .. } = history.term(Term::Long);
    let intervals_over = |bound: Option<f64>| match bound {
        Some(bound) if Some(bound) < *memory_peak => {
            subject.usage.column(Column::MemoryMax).iter().filter(|&&peak| peak > bound).count()
        }
        _ => 0,
    };
    Some(Replay {
        days: (history.observed_span? as u64).div_ceil(SLOTS_PER_DAY as u64) as u32,
        cpu_over_request_share: share_above(cpu, resources.cpu_request_cores?),
        memory_over_request_intervals: intervals_over(resources.memory_request()) as u32,
        memory_over_limit_intervals: intervals_over(resources.memory_limit()) as u32,
        memory_was_capped: history.kills.is_some(),
    })
}
