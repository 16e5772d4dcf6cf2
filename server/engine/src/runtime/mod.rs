//! A runtime's heap setting, and the memory that goes with it. docs/runtimes.md states the rules.

mod heap;
#[cfg(test)]
mod tests;

use heap::{Heap, heap_metric, recognise};
use plimsoll_model::RuntimeFlag::{GoMaxProcs, GoMemLimit, MaxOldSpaceSize, MaxRamPercentage, Xmx};
use plimsoll_model::{
    Advice, FlagAdvice, MIB, MemoryLimits, Notice, NoticeCode, Profile, Resources, Runtime, RuntimeAdvice, RuntimeFlag,
    Severity, format,
};

use crate::inventory::MemorySetting;
use crate::inventory::Resource::Memory;
use crate::sizing::{Subject, round_up};

const LEAST_HEAP: f64 = 128.0 * MIB;
/// From either of these on, the heap is too small.
const FULL_SHARE: f64 = 0.7;
const MOST_COLLECTING: f64 = 0.1;
const SELDOM_COLLECTING: f64 = 0.01;
/// A smaller gain is not worth a restart with another heap.
const LEAST_GAIN: f64 = 0.1;
/// Under this limit, or with one processor, HotSpot picks the serial collector.
const SERVER_CLASS_BYTES: f64 = 1792.0 * MIB;

/// The heap as a multiple of the live heap, and the share of time that may go to collecting.
fn margins(profile: Profile) -> (f64, f64) {
    match profile {
        Profile::Cost => (2.5, 0.03),
        Profile::Performance => (3.5, 0.015),
    }
}

/// A container whose runtime is known.
pub struct Tuner<'a> {
    subject: &'a Subject<'a>,
    runtime: Runtime,
    heap: Option<Heap>,
}

impl<'a> Tuner<'a> {
    pub fn new(subject: &'a Subject<'a>) -> Option<Self> {
        let runtime = recognise(subject.container, subject.usage)?;
        Some(Self { subject, runtime, heap: Heap::of(runtime, subject.usage) })
    }

    /// Adds the runtime's part to advice that is otherwise complete.
    pub fn tune(&self, profile: Profile, advice: &mut Advice) {
        let mut tuned =
            RuntimeAdvice { runtime: self.runtime, flags: Vec::new(), resources: None, reason: String::new() };
        tuned.reason = match &self.heap {
            Some(heap) => {
                let seen = heap.describe(self.size(heap));
                if self.is_pressed(heap) {
                    advice
                        .notices
                        .push(Notice::warning(NoticeCode::HeapPressure, format!("{seen} The heap is too small.")));
                }
                match self.size_heap(heap, profile, advice) {
                    Ok((flag, resources)) => {
                        tuned.flags.push(flag);
                        tuned.resources = Some(resources);
                        seen
                    }
                    Err(why) => format!("{seen} {why}").trim_end().to_owned(),
                }
            }
            None => format!(
                "Prometheus has no {} with this pod's namespace and pod labels, so memory is sized from the \
                 working set.",
                heap_metric(self.runtime)
            ),
        };
        if let Some(resources) = tuned.resources.or(advice.recommended) {
            tuned.flags.extend(self.missing_go_limit(&resources));
            tuned.flags.extend(self.go_processors(&resources, advice));
            advice.notices.extend(self.other_collector(&resources));
        }
        advice.notices.sort_by_key(Notice::rank);
        advice.runtime = Some(Box::new(tuned));
    }

    fn settings(&self) -> impl Iterator<Item = MemorySetting> {
        self.subject.container.memory_settings.iter().copied()
    }

    /// What the pod's spec makes the heap.
    fn declared_size(&self) -> Option<f64> {
        self.settings().find_map(|setting| match setting {
            MemorySetting::JvmPercent(percent) => {
                Some(self.subject.container.resources.memory_limit()? * percent / 100.0)
            }
            _ => setting.fixed_bytes(),
        })
    }

    fn size(&self, heap: &Heap) -> Option<f64> {
        heap.reported_size.or(self.declared_size())
    }

    fn is_pressed(&self, heap: &Heap) -> bool {
        // A heap that is seldom collected looks full of what is only garbage. Go collects every two minutes.
        let is_collected = self.runtime == Runtime::Go || heap.collecting > Some(SELDOM_COLLECTING);
        let is_full = |size| is_collected && heap.live > size * FULL_SHARE;
        self.size(heap).is_some_and(|size| is_full(size) || heap.collecting > Some(MOST_COLLECTING))
    }

    fn why_not_lowered(&self, heap: &Heap, advice: &Advice) -> Option<&'static str> {
        use NoticeCode::{Exit137, HistoryHole, MemoryGrowth, OomKilled, RuleUnreadable};
        let is_warning = |notice: &Notice| {
            [OomKilled, Exit137, MemoryGrowth, HistoryHole, RuleUnreadable].contains(&notice.code)
                && notice.severity > Severity::Info
        };
        if !heap.has_a_week {
            Some("No heap is lowered on under a week of its metrics.")
        } else if heap.collecting.is_none() {
            Some("The time spent collecting is unknown, so the heap is not lowered.")
        } else {
            advice.notices.iter().any(is_warning).then_some("The heap is not lowered while its memory has a warning.")
        }
    }

    /// The error says why the heap stays as it is.
    fn size_heap(&self, heap: &Heap, profile: Profile, advice: &Advice) -> Result<(FlagAdvice, Resources), String> {
        let Subject { inventory, workload, container, .. } = self.subject;
        let advised = advice.recommended.ok_or("")?;
        let size = self.size(heap).ok_or("It has no heap size that Plimsoll can see.")?;
        if inventory.autoscalers.is_none() || inventory.scaler_of(workload, &container.name, Memory).is_some() {
            return Err("An autoscaler may scale on its memory, so the heap stays as it is.".into());
        }
        let is_pressed = self.is_pressed(heap);
        if let Some(why) = self.why_not_lowered(heap, advice).filter(|_| !is_pressed) {
            return Err(why.into());
        }

        // Collections come as often as the room above the live heap fills.
        let (multiple, collecting_goal) = margins(profile);
        let room = (size - heap.live).max(0.0) * heap.collecting.unwrap_or(0.0) / collecting_goal;
        let by_need = (heap.live * multiple).max(heap.live + room).max(LEAST_HEAP);
        let new_size = round_up(Memory, if is_pressed { by_need.clamp(size * 1.25, size * 2.0) } else { by_need });
        let usual_outside =
            if self.runtime == Runtime::Go { new_size / 10.0 } else { (new_size / 4.0).max(256.0 * MIB) };
        let outside = usual_outside.max(heap.outside * 1.25);
        let request = round_up(Memory, (new_size + outside) * workload.rules.headroom());
        let request = request.max(workload.rules.least(Memory));
        let least_limit = round_up(Memory, new_size + outside * 1.5).max(request);

        let is_guaranteed = workload.shape().is_some_and(|shape| shape.is_guaranteed());
        let follows_need = is_guaranteed || self.subject.memory_limits() == MemoryLimits::Size;
        let limit = advised
            .memory_limit()
            .map(|limit| if follows_need && !is_pressed { least_limit } else { limit.max(least_limit) });
        let advised_request = advised.memory_request().unwrap_or(0.0);
        let request = match limit {
            Some(limit) if is_guaranteed => limit,
            _ if is_pressed => request.max(advised_request),
            _ => request,
        };
        if !is_pressed && (new_size > size * (1.0 - LEAST_GAIN) || request > advised_request * (1.0 - LEAST_GAIN)) {
            return Err("A smaller heap would free too little.".into());
        }
        if let Some((_, credit)) = workload.rules.ceiling(Memory).filter(|(ceiling, _)| request > *ceiling) {
            return Err(format!("A heap of {} needs a higher request. {credit}", format::bytes(new_size)));
        }
        let resources = Memory.set(advised, Some(request), limit);
        let namespace = &workload.id.namespace;
        let breach = inventory.limit_ranges_in(namespace).find_map(|range| Some((range, range.breach(&resources)?)));
        if let Some((range, rule)) = breach {
            return Err(format!(
                "A heap of {} does not fit LimitRange {}: {rule}.",
                format::bytes(new_size),
                range.name
            ));
        }
        let reason = format!(
            "A heap of {}, and {} outside it: a memory request of {}{}.",
            format::bytes(new_size),
            format::bytes(outside),
            format::bytes(request),
            limit.map(|limit| format!(" and a limit of {}", format::bytes(limit))).unwrap_or_default()
        );
        Ok((self.heap_flag(heap, new_size, limit, reason), resources))
    }

    fn heap_flag(&self, heap: &Heap, size: f64, limit: Option<f64>, reason: String) -> FlagAdvice {
        let is_share = self.settings().any(|setting| matches!(setting, MemorySetting::JvmPercent(_)));
        let mebibytes = size / MIB;
        let (flag, recommended) = match (self.runtime, limit) {
            // Some releases of the JVM take only a percentage with a decimal point.
            (Runtime::Jvm, Some(limit)) if is_share => {
                (MaxRamPercentage, format!("{}.0", (size / limit * 100.0).ceil()))
            }
            (Runtime::Jvm, _) => (Xmx, format!("{mebibytes}m")),
            (Runtime::Go, _) => (GoMemLimit, format!("{mebibytes}MiB")),
            (Runtime::NodeJs, _) => (MaxOldSpaceSize, mebibytes.to_string()),
        };
        let literal = self.subject.container.literal(flag);
        let is_confirmed = heap
            .reported_size
            .zip(self.declared_size())
            .map(|(reported, declared)| (0.85..1.05).contains(&(reported / declared)));
        let obstacle = if literal.is_some_and(|literal| literal.least_heap as f64 > size) {
            Some("Lower its initial heap, such as -Xms, with it: a JVM whose initial heap is larger does not start.")
        } else if is_confirmed == Some(false) {
            Some("The runtime reports another size than the pod template gives, so something else sets it.")
        } else if is_confirmed.is_none() && self.settings().any(|setting| setting == MemorySetting::Unreadable) {
            Some("It has another memory setting, whose value Plimsoll cannot tell.")
        } else {
            None
        };
        self.flag(flag, recommended, reason, obstacle)
    }

    fn flag(&self, flag: RuntimeFlag, recommended: String, reason: String, obstacle: Option<&str>) -> FlagAdvice {
        let Subject { workload, container, .. } = self.subject;
        let declared = workload.template.as_ref().and_then(|template| template.shape.container(&container.name));
        let literal = declared.and_then(|declared| declared.literal(flag));
        let obstacle = match literal {
            Some(literal) if container.literal(flag) == Some(literal) => obstacle,
            _ => Some("It is not a single literal in the pod template, so set it yourself."),
        };
        FlagAdvice {
            flag,
            current: literal.map(|literal| literal.value.clone()),
            recommended,
            is_editable: obstacle.is_none(),
            reason: obstacle.map_or_else(|| reason.clone(), |obstacle| format!("{reason} {obstacle}")),
        }
    }

    /// Go never takes its soft limit from the cgroup.
    fn missing_go_limit(&self, resources: &Resources) -> Option<FlagAdvice> {
        let heap = self.heap.as_ref().filter(|heap| self.runtime == Runtime::Go && heap.reported_size.is_none())?;
        let soft_limit = (resources.memory_limit()? * 0.9 / MIB).floor();
        // Near its soft limit the collector may take half of the CPU.
        let is_roomy = heap.live * 2.0 <= soft_limit * MIB;
        let reason = "90% of the memory limit, so that Go collects harder before it is killed.".into();
        (is_roomy && self.settings().next().is_none())
            .then(|| self.flag(GoMemLimit, format!("{soft_limit}MiB"), reason, None))
    }

    fn go_processors(&self, resources: &Resources, advice: &Advice) -> Option<FlagAdvice> {
        let wanted = resources.cpu_limit_cores.filter(|_| self.runtime == Runtime::Go)?.ceil().max(2.0);
        let reason = match self.subject.container.literal(GoMaxProcs) {
            Some(literal) if literal.value.parse::<f64>().is_ok_and(|threads| threads > wanted) => {
                "The CPU limit, rounded up and at least 2: more threads only get it throttled."
            }
            None if advice.notices.iter().any(|notice| notice.code == NoticeCode::CpuThrottled) => {
                "The CPU limit, rounded up and at least 2. Before 1.25, Go takes the node's cores."
            }
            _ => return None,
        };
        Some(self.flag(GoMaxProcs, wanted.to_string(), reason.into(), None))
    }

    fn other_collector(&self, resources: &Resources) -> Option<Notice> {
        let is_serial = |resources: &Resources| {
            resources.cpu_limit_cores.is_some_and(|cores| cores <= 1.0)
                || resources.memory_limit().is_some_and(|bytes| bytes < SERVER_CLASS_BYTES)
        };
        let (from, to) = match (is_serial(&self.subject.container.resources), is_serial(resources)) {
            _ if self.runtime != Runtime::Jvm => return None,
            (false, true) => ("G1", "the serial collector, whose pauses are longer"),
            (true, false) => ("the serial collector", "G1"),
            _ => return None,
        };
        let message = format!(
            "With the new limits the JVM goes from {from} to {to}, unless a flag such as -XX:+UseG1GC picks one. It \
             takes G1 from two processors and 1,792 MiB."
        );
        Some(Notice::warning(NoticeCode::JvmCollector, message))
    }
}
