//! Where each request should move next, before cool-downs and budgets are asked.

use plimsoll_model::{
    Advice, CheckKind, ContainerEdit, Field, NoticeCode, Outcome, Quantities, Resources, Severity, format,
};

use super::{Brief, Targets};
use crate::inventory::{Resource, Strategy, Workload};
use crate::review::{Headroom, Resize, Room};
use crate::sizing::{Guidance, whole};
use crate::time::slot_start;

const SILENT_SECONDS: i64 = 3600;
const UNTRUSTED: [NoticeCode; 4] =
    [NoticeCode::StaleData, NoticeCode::HistoryIncomplete, NoticeCode::HistoryDamaged, NoticeCode::ImplausibleUsage];

/// One request that should move.
#[derive(Clone)]
pub struct Move {
    pub container: String,
    pub resource: Resource,
    /// `None` where the pod has no such request.
    pub from: Option<f64>,
    pub to: f64,
    pub reason: String,
    pub need: Need,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Need {
    /// Within the threshold: it goes along if the pods are replaced anyway.
    Slight,
    Due,
    /// It does not wait for the last move to cool down.
    Urgent,
}

impl Move {
    pub fn is_reduction(&self) -> bool {
        Some(self.to) < self.from
    }

    pub fn describe(&self) -> String {
        let from = self.from.map_or("not set".into(), |request| self.resource.describe(request));
        format!(
            "{} {} {from} → {}. {}",
            self.container,
            self.resource.label(),
            self.resource.describe(self.to),
            self.reason
        )
    }
}

fn signs_of_pressure(resource: Resource) -> &'static [NoticeCode] {
    match resource {
        Resource::Cpu => &[NoticeCode::CpuThrottled],
        Resource::Memory => &[NoticeCode::OomKilled, NoticeCode::MemoryNearLimit],
    }
}

impl Brief<'_> {
    /// A quota does not cut it down: a move that has no room is refused, and says so.
    pub(super) fn advice(&self, container: &str) -> Option<&Advice> {
        self.assessment?.needed(self.basis, container)
    }

    pub(super) fn guidance(&self, container: &str) -> Option<&Guidance> {
        self.assessment?.guidance.get(container)
    }

    fn memory_peak(&self, container: &str) -> Option<f64> {
        self.guidance(container)?.memory_peaks[self.basis.term as usize]
    }

    fn is_pinned(&self, container: &str, resource: Resource) -> bool {
        resource == Resource::Cpu && self.workload.has_whole_cores(container)
    }

    /// Whether usage is too thin, or has too large a hole, to back a reduction.
    pub(super) fn is_thin(&self, container: &str) -> bool {
        let mut notices = self.advice(container).into_iter().flat_map(|advice| &advice.notices);
        notices.any(|notice| matches!(notice.code, NoticeCode::InsufficientData | NoticeCode::HistoryHole))
    }

    /// Names a memory target that a bound keeps below the peak.
    pub(super) fn risk(&self, targets: &Targets) -> Option<String> {
        targets.iter().find_map(|(name, target)| {
            let peak = self.memory_peak(name)?;
            let advice = self.steady(name, Resource::Memory)?;
            let (most, why) = self.wanted(name, Resource::Memory, advice)?;
            let [target, shown] = [target.memory?, peak].map(format::bytes);
            (most < peak).then(|| format!("Risk: {name} gets {target} of memory, below its peak of {shown}. {why}"))
        })
    }

    /// The `steady` model's request and its reason, before any bound.
    pub(super) fn steady(&self, container: &str, resource: Resource) -> Option<(f64, String)> {
        let advice = self.advice(container)?;
        let request = resource.request(&advice.recommended?)?;
        let reasons = advice.reasons.as_ref()?;
        Some(match resource {
            Resource::Cpu => {
                let steady = self.guidance(container).and_then(|guidance| guidance.steady_cpu.get(&self.basis));
                steady.cloned().unwrap_or((request, reasons.cpu_request.clone()))
            }
            Resource::Memory => (request, reasons.memory_request.clone()),
        })
    }

    /// The lowest that one reduction may go.
    fn one_step_below(&self, container: &str, resource: Resource, from: f64) -> f64 {
        let floor = whole(resource, from * (1.0 - self.pace.step));
        let reversible = self.floor(container, resource, from);
        match self.is_pinned(container, resource) {
            true => floor.ceil().min(from.ceil() - 1.0).max(reversible.ceil()),
            false => floor.max(reversible),
        }
    }

    pub fn declared(&self, container: &str) -> Resources {
        let template = self.workload.template.as_ref().and_then(|template| template.shape.container(container));
        template.map(|container| container.resources).unwrap_or_default()
    }

    /// The largest request among the pods, so that a step down is measured from the top.
    pub fn running(&self, container: &str, resource: Resource) -> Option<f64> {
        let requests =
            self.workload.active_pods().filter_map(|pod| resource.request(&pod.shape.container(container)?.resources));
        requests.reduce(f64::max).or(resource.request(&self.declared(container)))
    }

    /// Why the usage cannot be trusted now, if it cannot.
    pub(super) fn staleness(&self) -> Option<String> {
        let doubt = |name: &String| {
            let notices = &self.advice(name)?.notices;
            let stale = notices.iter().find(|notice| UNTRUSTED.contains(&notice.code));
            let newest = self.assessment?.newest.get(name).map(|&slot| slot_start(slot + 1));
            let is_running = !self.workload.runs_to_completion() && self.workload.active_pods().next().is_some();
            let is_silent = is_running && newest.is_some_and(|newest| self.data_time - newest > SILENT_SECONDS);
            let silence = is_silent.then(|| format!("{name} runs, but no usage has arrived for it for over an hour."));
            stale.map(|notice| notice.message.clone()).or(silence)
        };
        self.source_fault.clone().or_else(|| self.rules.keys().find_map(doubt))
    }

    /// Every request that the `steady` model would move.
    pub(super) fn moves(&self, targets: &Targets, is_following: bool) -> Vec<Move> {
        let pairs = self
            .rules
            .iter()
            .flat_map(|(name, rule)| rule.resources.iter().map(move |&resource| (name, rule, resource)));
        let moves = pairs.filter(|&(.., resource)| !(is_following && resource == Resource::Cpu)).filter_map(
            |(name, rule, resource)| {
                let advice = self.advice(name)?;
                let (wanted, reason) = self.wanted(name, resource, self.steady(name, resource)?)?;
                let from = targets.get(name).and_then(|target| target.get(resource)).or(self.running(name, resource));
                let peak = self.memory_peak(name).filter(|_| resource == Resource::Memory);
                let (to, reason) = match from {
                    Some(from) if self.bounds_are_hard && rule.clamp(resource, from) != from => {
                        (self.bounded(name, resource, from), "The VPA's own policy bounds it.".to_owned())
                    }
                    Some(from) if wanted < from && (self.is_thin(name) || self.cannot_lower(name, resource, from)) => {
                        return None;
                    }
                    Some(from) if !self.updater.is_advisory => match self.one_step_below(name, resource, from) {
                        floor if floor > wanted => {
                            (floor.min(from), format!("One step towards {}. {reason}", resource.describe(wanted)))
                        }
                        _ => (wanted, reason),
                    },
                    _ => (wanted, reason),
                };
                let is_pressed = advice.notices.iter().any(|notice| {
                    notice.severity > Severity::Info && signs_of_pressure(resource).contains(&notice.code)
                });
                let need = match from {
                    Some(from) if rule.clamp(resource, from) != from => Need::Urgent,
                    Some(from) if Some(from) < peak && wanted > from => Need::Urgent,
                    Some(from) if (wanted - from).abs() <= from * self.threshold + 1e-9 => Need::Slight,
                    Some(_) if !is_pressed => Need::Due,
                    _ => Need::Urgent,
                };
                (Some(to) != from).then(|| Move { container: name.clone(), resource, from, to, reason, need })
            },
        );
        moves.collect()
    }

    /// Within the rule's bounds, and in whole cores where those may be pinned and the bounds hold any.
    fn bounded(&self, name: &str, resource: Resource, value: f64) -> f64 {
        let rule = &self.rules[name];
        let value = rule.clamp(resource, value);
        let mut whole_cores = [value.ceil(), value.floor()].into_iter().filter(|_| self.is_pinned(name, resource));
        whole_cores.find(|&cores| cores > 0.0 && rule.clamp(resource, cores) == cores).unwrap_or(value)
    }

    /// The advised request and its reason, within the container's bounds and limit.
    pub(super) fn wanted(&self, name: &str, resource: Resource, mut wanted: (f64, String)) -> Option<(f64, String)> {
        let rule = &self.rules[name];
        let recommended = self.advice(name)?.recommended?;
        let declared = self.declared(name);
        let mut value = wanted.0;
        let mut bound = |value: f64, reason: &str| {
            if value != wanted.0 {
                wanted = (value, reason.to_owned());
            }
            value
        };
        let limits = resource.limit(&declared).zip(resource.request(&declared));
        // The advice keeps a Burstable pod's limit, but here the user has asked for it to move.
        let is_asked = resource == Resource::Memory && !self.workload.is_declared_guaranteed();
        let compulsory =
            self.guidance(name).and_then(|guidance| guidance.compulsory_limits[self.basis.profile as usize]);
        let needed = compulsory.filter(|_| is_asked).or(resource.limit(&recommended));
        if let Some(((limit, request), needed)) = limits.zip(needed).filter(|_| rule.scales_limits) {
            value = bound(
                value.max(whole(resource, needed * request / limit)),
                "Any less would take the limit, which moves with it, too low.",
            );
        }
        value = bound(self.bounded(name, resource, value), "That is the bound that was set for it.");
        if let Some(limit) = resource.limit(&declared).filter(|_| !rule.scales_limits) {
            value = bound(value.min(limit), "VPA cannot lift a request past its limit.");
        }
        if let Some((most, why)) = self.ceiling(name, resource) {
            let most = if self.is_pinned(name, resource) { most.floor() } else { most };
            bound(value.min(most), &why);
        }
        Some(wanted)
    }

    /// What a new pod's container gets from VPA at `request`.
    fn admitted(&self, name: &str, request_of: impl Fn(Resource) -> Option<f64>) -> Quantities {
        let declared = self.declared(name);
        let scales = self.rules[name].scales_limits;
        let [cpu, memory] = Resource::BOTH.map(|resource| {
            let old = resource.request(&declared);
            let limit = resource.limit(&declared);
            let request = request_of(resource).or(old);
            let ratio = request.zip(old).filter(|&(_, old)| scales && old > 0.0).map_or(1.0, |(new, old)| new / old);
            let limit = limit.map(|limit| limit * ratio);
            (request.map(|request| request.min(limit.unwrap_or(request))), limit)
        });
        let bytes = |request: Option<f64>| request.map(|request| request.round() as u64);
        Resources {
            cpu_request_cores: cpu.0,
            cpu_limit_cores: cpu.1,
            memory_request_bytes: bytes(memory.0),
            memory_limit_bytes: bytes(memory.1),
        }
        .quantities()
    }

    /// Why the cluster could not run the pods after `moves`. VPA itself looks at neither quotas nor nodes.
    pub(super) fn refusal(
        &self,
        targets: &Targets,
        moves: &[Move],
        room: &Room,
        headroom: &mut Headroom,
    ) -> Option<String> {
        let edits = self.rules.keys().map(|name| {
            let before =
                |resource| targets.get(name).and_then(|target| target.get(resource)).or(self.running(name, resource));
            let moved = |resource| {
                moves.iter().find(|step| step.container == *name && step.resource == resource).map(|step| step.to)
            };
            let (before, after) =
                (self.admitted(name, before), self.admitted(name, |resource| moved(resource).or(before(resource))));
            ContainerEdit {
                container: name.clone(),
                init: false,
                before,
                after,
                recommended: None,
                evidence: Vec::new(),
                memory_peak: None,
                flags: Vec::new(),
            }
        });
        // An evicted pod goes before its replacement comes, so there is no surge.
        let mut evicted: Workload = self.workload.clone();
        evicted.rollout.strategy = Strategy::Recreate;
        let edits = edits.collect::<Vec<_>>();
        let mut trial = headroom.clone();
        let reviews = Resize::new(self.inventory, &evicted, &edits).checks(room, &mut trial);
        let refusal = reviews.into_iter().find(|review| {
            review.outcome == Outcome::Block || (review.check, review.outcome) == (CheckKind::NodeFit, Outcome::Warn)
        });
        if refusal.is_none() {
            *headroom = trial;
        }
        refusal.map(|review| review.message)
    }

    /// The limits and requests that have to rise and that VPA cannot raise, by container.
    pub fn limits_to_raise(&self) -> Vec<(String, Field, String)> {
        let fixed = self.rules.iter().filter(|(_, rule)| !rule.scales_limits && self.staleness().is_none());
        let raises = fixed.flat_map(|(name, rule)| {
            rule.resources.iter().filter_map(move |&resource| {
                let advice = self.advice(name)?;
                let limit = resource.limit(&self.declared(name))?;
                let recommended = advice.recommended?;
                let field = if resource == Resource::Cpu { Field::CpuLimit } else { Field::MemoryLimit };
                let is_pressed = resource.request(&recommended)? > limit
                    || advice.notices.iter().any(|notice| signs_of_pressure(resource).contains(&notice.code));
                (is_pressed && resource.limit(&recommended)? > limit)
                    .then(|| (name.clone(), field, recommended.quantities()[&field].clone()))
            })
        });
        raises.chain(self.requests_to_raise()).collect()
    }
}
