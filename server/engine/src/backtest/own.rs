//! Plimsoll's own sizing and steering, on a workload whose pods get each value at once and whose node has room.

use plimsoll_model::{Amount, Basis, ContainerRole, NoticeCode, Profile, Resources, Settings, Term};

use super::{Recommender, Sample};
use crate::assessment::{Assessment, WorkloadUsage};
use crate::inventory::{Container, Inventory, Node, Pod, PodShape, Workload};
use crate::sizing::{Fidelity, Horizon, Sizer, Subject};
use crate::steering::{Brief, Commons, Course, Pace, Rules, Updater, rules_of};
use crate::time::{SLOT_SECONDS, SLOTS_PER_DAY, Slot};
use crate::usage::{Column, Usage};

const NAME: &str = "app";
const LONG_TERM_DAYS: u32 = 15;
/// A sample stands for the time since the one before, up to this many slots.
const LONGEST_STEP: Slot = 3;

pub struct Plimsoll {
    settings: Settings,
    is_following: bool,
    inventory: Inventory,
    workload: Workload,
    rules: Rules,
    course: Course,
    usage: Usage,
    newest: Slot,
}

impl Plimsoll {
    pub fn new(profile: Profile, is_following: bool) -> Self {
        let container =
            Container { name: NAME.into(), role: ContainerRole::App, resources: Resources::default(), heap: None };
        let shape = PodShape { containers: vec![container], ..PodShape::default() };
        let pod = Pod { shape, ready: true, node: Some(NAME.into()), ..Pod::default() };
        let node = Node { allocatable: Amount { cores: 1e40, bytes: 1e40 }, ..Node::default() };
        let inventory = Inventory {
            autoscalers: Some(Vec::new()),
            nodes: Some([(NAME.into(), node)].into()),
            ..Inventory::default()
        };
        let (workload, settings) =
            (Workload { pods: vec![pod], ..Workload::default() }, Settings { profile, ..Settings::default() });
        let rules = rules_of(&inventory, &workload, &settings);
        Self {
            settings,
            is_following,
            inventory,
            workload,
            rules,
            course: Course::default(),
            usage: Usage::unknown(0..0),
            newest: Slot::MIN,
        }
    }

    fn assess(&self, now: i64) -> Assessment {
        let collected = Some(Slot::MIN / 2..now.div_euclid(SLOT_SECONDS));
        let horizon = Horizon { now, long_term_days: LONG_TERM_DAYS, collected, fidelity: Fidelity::Full };
        let mut usage = Usage::unknown(horizon.window(Term::Long));
        usage.absorb(&self.usage);
        let (container, basis): (_, Basis) = (&self.workload.containers()[0], self.settings.basis());
        let subject = Subject {
            inventory: &self.inventory,
            workload: &self.workload,
            container,
            usage: &usage,
            horizon: &horizon,
        };
        let sizer = Sizer::new(&subject);
        let coming_hour = self.is_following.then(|| sizer.coming_hour()).flatten();
        Assessment {
            containers: vec![(container.clone(), [(basis, sizer.advise(basis))].into())],
            coming_hour: coming_hour.map(|request| (NAME.into(), request)).into_iter().collect(),
            ..Assessment::default()
        }
    }

    /// Lets production's rules decide, and gives the pod what they publish.
    fn steer(&mut self, assessment: &Assessment, now: i64) {
        let brief = Brief {
            inventory: &self.inventory,
            workload: &self.workload,
            assessment: Some(assessment),
            usage: &WorkloadUsage::new(),
            basis: self.settings.basis(),
            wants_to_follow: self.is_following,
            resizes_in_place: true,
            sees_all_pods: true,
            rules: &self.rules,
            threshold: self.settings.threshold_percent / 100.0,
            bounds_are_hard: false,
            pace: Pace::USUAL,
            updater: Updater { least_replicas: 1, ..Updater::default() },
            now,
            data_time: now,
            source_fault: None,
            is_paused: false,
        };
        self.course.steer(&brief, &mut Commons::new(&self.inventory, 1.0, [].iter(), now));
        let target = self.course.targets.get(NAME).copied().unwrap_or_default();
        let resources = self.resources();
        (resources.cpu_request_cores, resources.memory_request_bytes) =
            (target.cpu, target.memory.map(|bytes| bytes as u64));
    }

    fn resources(&mut self) -> &mut Resources {
        &mut self.workload.pods[0].shape.containers[0].resources
    }
}

impl Recommender for Plimsoll {
    fn observe(&mut self, sample: &Sample) {
        let slot = sample.time.div_euclid(SLOT_SECONDS);
        if !self.usage.slots().contains(&slot) {
            let room = Usage::unknown(slot - i64::from(LONG_TERM_DAYS + 1) * SLOTS_PER_DAY..slot + SLOTS_PER_DAY);
            let older = std::mem::replace(&mut self.usage, room);
            self.usage.absorb(&older);
        }
        let first = if slot <= self.newest + LONGEST_STEP { slot.min(self.newest + 1) } else { slot };
        self.usage.raise(Column::CpuMax, &(first..slot + 1), sample.cores);
        self.usage.raise(Column::MemoryMax, &(first..slot + 1), sample.bytes);
        self.newest = slot;
    }

    /// VPA carries no limits. One is set here as a person would: with each change, and when a peak nears it.
    fn decide(&mut self, now: i64) -> Option<(Amount, f64)> {
        let is_cooling = self.course.moved_at.is_some_and(|at| now - at < Pace::USUAL.cool_down_seconds);
        if is_cooling && !self.is_following {
            return None;
        }
        let assessment = self.assess(now);
        let (_, advice) = assessment.on(self.settings.basis()).next()?;
        let limit = advice.recommended?.memory_limit_bytes;
        // Usage in a trace goes on where a real limit would have killed, so nothing here counts as urgent.
        let mut calm = assessment.clone();
        calm.containers[0].1.values_mut().for_each(|advice| advice.notices.clear());
        self.steer(&calm, now);
        self.steer(&calm, now);
        let is_near = advice.notices.iter().any(|notice| notice.code == NoticeCode::MemoryNearLimit);
        if self.course.moved_at == Some(now) || (is_near && !is_cooling) {
            self.course.moved_at = Some(now);
            let own = self.resources();
            own.memory_limit_bytes = limit.max(own.memory_request_bytes);
        }
        let own = *self.resources();
        Some((
            Amount { cores: own.cpu_request_cores?, bytes: own.memory_request()? },
            own.memory_limit().unwrap_or(f64::INFINITY),
        ))
    }
}
