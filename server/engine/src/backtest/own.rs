//! Plimsoll's own sizing and steering, on a workload whose pods get each value at once and whose node has room.

use plimsoll_model::{Amount, ContainerRole, Profile, Resources, Settings, Term};

use super::{Recommender, Sample};
use crate::assessment::Assessment;
use crate::inventory::{Container, Inventory, Node, Pod, PodShape, Workload};
use crate::sizing::{Guidance, Horizon, NEAR_LIMIT, Sizer, Subject};
use crate::steering::{Brief, Commons, Pace, Rules, SteeringState, Updater, rules_of};
use crate::time::{SLOT_SECONDS, SLOTS_PER_DAY, Slot};
use crate::usage::{Column, Usage, WorkloadUsage};

const NAME: &str = "app";
const LONG_TERM_DAYS: u32 = 15;
/// A sample stands for the time since the one before, unless that is this many times the step before it.
const GAP_FACTOR: Slot = 3;

pub struct Plimsoll {
    settings: Settings,
    is_following: bool,
    inventory: Inventory,
    workload: Workload,
    rules: Rules,
    steering: SteeringState,
    usage: Usage,
    /// The newest sample's slot, and how far it lay from the one before.
    newest: Option<(Slot, Option<Slot>)>,
}

impl Plimsoll {
    pub fn new(profile: Profile, is_following: bool) -> Self {
        let container = Container::new(NAME, ContainerRole::App, Resources::default());
        let shape = PodShape { containers: vec![container], ..PodShape::default() };
        let pod = Pod { shape, ready: true, node: Some(NAME.into()), ..Pod::default() };
        let node = Node { allocatable: Amount { cores: 1e40, bytes: 1e40 }, ..Node::default() };
        let inventory = Inventory {
            autoscalers: Some(Default::default()),
            nodes: Some([(NAME.into(), node)].into()),
            ..Inventory::default()
        };
        let workload = Workload { pods: vec![pod], ..Workload::default() };
        let settings = Settings { profile, ..Settings::default() };
        let rules = rules_of(&inventory, &workload, &settings);
        Self {
            settings,
            is_following,
            inventory,
            workload,
            rules,
            steering: SteeringState::default(),
            usage: Usage::unknown(0..0),
            newest: None,
        }
    }

    fn with_sizer<T>(&self, now: i64, ask: impl FnOnce(&Sizer) -> T) -> T {
        let horizon = Horizon::whole(now, LONG_TERM_DAYS, now.div_euclid(SLOT_SECONDS));
        let mut usage = Usage::unknown(horizon.window(Term::Long));
        usage.absorb(&self.usage);
        let inventory = &self.inventory;
        let workload = &self.workload;
        let container = &workload.pods[0].shape.containers[0];
        ask(&Sizer::new(&Subject { inventory, workload, container, usage: &usage, horizon: &horizon }))
    }

    /// Only what the model in use reads. Usage in a trace goes on where a real limit would have killed, so the notices
    /// that would make a raise urgent are left out.
    fn assess(&self, sizer: &Sizer) -> Assessment {
        let basis = self.settings.basis();
        let mut advice = sizer.advise_steadily(basis);
        advice.notices.clear();
        let mut guidance = Guidance::default();
        guidance.memory_peaks[basis.term as usize] = sizer.memory_peak(basis.term);
        if self.is_following {
            // Samples may lie too far apart for there to be a last hour.
            let steady = advice
                .recommended
                .and_then(|resources| resources.cpu_request_cores)
                .map(|cores| (cores, String::new()));
            guidance.coming_hour = sizer.coming_hour().or(steady);
        }
        Assessment {
            containers: vec![(self.workload.pods[0].shape.containers[0].clone(), [(basis, advice)].into())],
            guidance: [(NAME.into(), guidance)].into(),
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
        self.steering.steer(&brief, &mut Commons::new(&self.inventory, 1.0, [].iter(), now));
        let target = self.steering.targets.get(NAME).copied().unwrap_or_default();
        let resources = self.resources();
        resources.cpu_request_cores = target.cpu;
        resources.memory_request_bytes = target.memory.map(|bytes| bytes as u64);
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
        let step = self.newest.map(|(newest, _)| slot - newest);
        let usual = self.newest.and_then(|(_, step)| step);
        let covered = step.filter(|&step| usual.is_none_or(|usual| step <= usual.max(1) * GAP_FACTOR));
        let first = slot + 1 - covered.unwrap_or(1).clamp(1, SLOTS_PER_DAY);
        self.usage.raise(Column::CpuMax, &(first..slot + 1), sample.cores);
        self.usage.raise(Column::MemoryMax, &(first..slot + 1), sample.bytes);
        self.newest = Some((slot, step));
    }

    /// The limit is the one for where it is compulsory. It is set with each change, and when a peak nears it.
    fn decide(&mut self, now: i64) -> Option<(Amount, f64)> {
        let is_cooling = self.steering.moved_at.is_some_and(|at| now - at < Pace::USUAL.cool_down_seconds);
        if is_cooling && !self.is_following {
            return None;
        }
        let (assessment, limit, peak) = self.with_sizer(now, |sizer| {
            (self.assess(sizer), sizer.compulsory_limit(self.settings.profile), sizer.memory_peak(Term::Long))
        });
        let before = *self.resources();
        // The first turn publishes, and the second sees that the pod has the values.
        self.steer(&assessment, now);
        self.steer(&assessment, now);
        let resources = self.resources();
        let requests = Amount { cores: resources.cpu_request_cores?, bytes: resources.memory_request()? };
        let is_near = resources.memory_limit().is_none_or(|limit| peak >= Some(limit * NEAR_LIMIT));
        if *resources != before || is_near {
            resources.memory_limit_bytes = Some(limit?.max(requests.bytes) as u64);
            if !self.is_following {
                self.steering.moved_at = Some(now);
            }
        }
        Some((requests, self.resources().memory_limit()?))
    }

    fn decide_once(&mut self, now: i64) -> Option<(Amount, f64)> {
        self.with_sizer(now, |sizer| {
            let requests = sizer.advise(self.settings.basis()).recommended?.requests();
            Some((requests, sizer.compulsory_limit(self.settings.profile)?))
        })
    }
}
