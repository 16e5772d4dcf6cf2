use plimsoll_model::{
    Advice, ContainerRole, Field, GIB, MIB, Notice, NoticeCode, Reasons, Resources, Settings, WorkloadId,
};
use proptest::prelude::*;

use super::*;
use crate::inventory::{Autoscaler, Bounds, Container, LimitRange, Node, PodShape, Quota, Template, UtilizationTarget};
use crate::sizing::Guidance;
use crate::sizing::tests::seeded;
use crate::time::slot_at;
use crate::usage::{PodReadings, Reading, Usage};

const DAY: i64 = 24 * HOUR;

fn resources(cores: f64, mib: u64, limit_mib: Option<u64>) -> Resources {
    Resources {
        cpu_request_cores: Some(cores),
        cpu_limit_cores: None,
        memory_request_bytes: Some(mib << 20),
        memory_limit_bytes: limit_mib.map(|mib| mib << 20),
    }
}

/// Two pods that request 1 core and 1000 MiB, with a limit of 2000 MiB.
struct Case {
    inventory: Inventory,
    workload: Workload,
    settings: Settings,
    steering: SteeringState,
    others: Vec<SteeringState>,
    advice: Advice,
    /// The CPU for the coming hour, where it is followed.
    hourly: Option<f64>,
    peak_mib: Option<f64>,
    usage: WorkloadUsage,
    now: i64,
    is_paused: bool,
    updater: Updater,
}

impl Case {
    fn advised(cores: f64, mib: u64) -> Self {
        let container = Container {
            name: "app".into(),
            role: ContainerRole::App,
            resources: resources(1.0, 1000, Some(2000)),
            memory_settings: Vec::new(),
            literals: Vec::new(),
        };
        let shape = PodShape { containers: vec![container], ..PodShape::default() };
        let pod = Pod { name: "web-1".into(), ready: true, shape: shape.clone(), ..Pod::default() };
        let workload = Workload {
            id: WorkloadId::new("shop", "Deployment", "web"),
            template: Some(Template { shape, ..Template::default() }),
            pods: vec![pod; 2],
            ..Workload::default()
        };
        let inventory = Inventory { autoscalers: Some(Default::default()), ..Inventory::default() };
        let (settings, steering, others, advice, usage, updater) = Default::default();
        let mut case = Self {
            inventory,
            workload,
            settings,
            steering,
            others,
            advice,
            hourly: None,
            peak_mib: None,
            usage,
            now: 100 * DAY,
            is_paused: false,
            updater,
        };
        case.advise(cores, mib);
        case
    }

    fn advise(&mut self, cores: f64, mib: u64) {
        self.advice = Advice {
            recommended: Some(resources(cores, mib, Some(mib * 5 / 4))),
            reasons: Some(Reasons::default()),
            ..Advice::default()
        };
    }

    fn with_brief<T>(&mut self, decide: impl FnOnce(&Brief, &mut SteeringState, &mut Commons) -> T) -> T {
        let container = self.workload.containers().next().unwrap().clone();
        let containers = vec![(container, [(Basis::default(), self.advice.clone())].into())];
        let coming_hour = self.hourly.map(|cores| (cores, String::new()));
        let memory_peaks = [self.peak_mib.map(|mib| mib * MIB); 3];
        let guidance = [("app".into(), Guidance { coming_hour, memory_peaks, ..Guidance::default() })].into();
        let assessment = Assessment { containers, guidance, ..Assessment::default() };
        let brief = Brief {
            inventory: &self.inventory,
            workload: &self.workload,
            assessment: Some(&assessment),
            usage: &self.usage,
            basis: Basis::default(),
            wants_to_follow: self.hourly.is_some(),
            resizes_in_place: true,
            sees_all_pods: true,
            rules: &rules_of(&self.inventory, &self.workload, &self.settings),
            threshold: 0.1,
            bounds_are_hard: false,
            pace: Pace::USUAL,
            updater: self.updater,
            now: self.now,
            data_time: self.now,
            source_fault: None,
            is_paused: self.is_paused,
        };
        let mut commons = Commons::new(&self.inventory, 0.05, self.others.iter().chain([&self.steering]), self.now);
        decide(&brief, &mut self.steering, &mut commons)
    }

    fn after(&mut self, seconds: i64) -> Turn {
        self.now += seconds;
        self.with_brief(|brief, steering, commons| steering.steer(brief, commons))
    }

    /// What the updater does.
    fn update_pods(&mut self) {
        let target = self.steering.targets["app"];
        for pod in &mut self.workload.pods {
            let resources = &mut pod.shape.containers[0].resources;
            resources.cpu_request_cores = target.cpu;
            resources.memory_request_bytes = target.memory.map(|bytes| bytes as u64);
        }
    }

    fn target(&self) -> (f64, f64) {
        let target = self.steering.targets["app"];
        (target.cpu.unwrap(), target.memory.unwrap() / MIB)
    }

    fn reduced() -> Self {
        let mut case = Self::advised(0.1, 500);
        case.after(0);
        case.update_pods();
        assert_eq!((case.after(60).situation.standing, case.target()), (Standing::Watching, (0.8, 800.0)));
        case
    }
}

#[test]
fn a_reduction_takes_a_fifth_a_day_and_only_once_the_pods_have_the_last_one() {
    let mut case = Case::advised(0.5, 1000);
    assert_eq!((case.after(0).step.unwrap().0, case.target()), (Step::Lowered, (0.8, 1000.0)));
    assert_eq!((case.after(9 * DAY).situation.standing, case.target().0), (Standing::Resizing, 0.8));
    let mut targets = Vec::new();
    for _ in 0..4 {
        case.update_pods();
        assert!(case.after(60).step.is_none() && case.after(DAY - 1).step.is_none());
        case.after(1);
        targets.push(case.target().0);
    }
    assert_eq!(targets, [0.64, 0.512, 0.512, 0.512]);
}

#[test]
fn nothing_moves_within_the_threshold_and_only_an_urgent_raise_skips_the_day() {
    let mut case = Case::advised(1.1, 900);
    assert_eq!((case.after(0).step.unwrap().0, case.target()), (Step::Published, (1.0, 1000.0)));
    let mut case = Case::reduced();
    case.advise(3.0, 500);
    assert!(case.after(60).step.is_none());
    case.advice.notices = vec![Notice::warning(NoticeCode::CpuThrottled, "")];
    assert_eq!((case.after(60).step.unwrap().0, case.target()), (Step::Raised, (3.0, 800.0)));
}

#[test]
fn each_kind_of_harm_restores_the_last_good_values_and_holds() {
    let throttle = |case: &mut Case| {
        let slots = slot_at(case.now) + 1..slot_at(case.now) + 4;
        let readings =
            slots.clone().map(|slot| (slot, Reading { throttled: Some(0.5), ..Reading::default() })).collect();
        case.usage.insert("app".into(), Usage::from_pods(slots, &[PodReadings { readings, ..PodReadings::default() }]));
    };
    type Harm = fn(&mut Case);
    let harms: [(Harm, &str); 4] = [
        (|case| case.workload.pods[0].oom_kills = vec![("app".into(), case.now)], "OOM-killed"),
        (|case| case.workload.pods[0].restarted_at = Some(case.now + 300), "restarted"),
        (|case| case.workload.pods[0].ready = false, "not been ready"),
        (throttle, "throttled 100%"),
    ];
    for (harm, words) in harms {
        let mut case = Case::reduced();
        harm(&mut case);
        case.after(1);
        let Situation { standing, reason } = case.after(600).situation;
        assert!(standing == Standing::Held && reason.contains(words), "{reason}");
        assert!(case.after(6 * DAY).step.is_none() && case.target() == (1.0, 1000.0));
        assert_eq!(case.after(DAY).step.unwrap().0, Step::Lowered);
    }
}

#[test]
fn stale_usage_a_pause_and_a_spent_budget_each_stop_a_reduction() {
    let mut case = Case::advised(1.0, 1000);
    case.after(0);
    case.advise(0.1, 500);
    case.advice.notices = vec![Notice::warning(NoticeCode::StaleData, "")];
    assert_eq!(case.after(DAY).situation.standing, Standing::Frozen);
    case.advice.notices = Vec::new();
    case.is_paused = true;
    assert_eq!(case.after(DAY).situation.standing, Standing::Paused);
    // Two pods against an allowance of one count for two hours.
    (case.is_paused, case.others) =
        (false, vec![SteeringState { charge: Some((2, case.now + 2 * HOUR)), ..SteeringState::default() }]);
    assert!(case.after(HOUR).situation.reason.contains("budget is 1 pod an hour") && case.target() == (1.0, 1000.0));
    case.after(HOUR);
    assert_eq!(case.steering.charge, Some((2, case.now + 2 * HOUR)));
}

#[test]
fn a_raise_respects_quota_and_node_size_and_leaves_a_reduction_alone() {
    let mut case = Case::advised(3.0, 500);
    let [hard, used] = [5.0, 2.0].map(|cores| [("requests.cpu".to_owned(), cores)].into());
    case.inventory.quotas = Some(vec![Quota { namespace: "shop".into(), hard, used, ..Quota::default() }].into());
    assert_eq!((case.after(0).situation.standing, case.target()), (Standing::Blocked, (1.0, 800.0)));
    let node = Node { allocatable: plimsoll_model::Amount { cores: 2.0, bytes: 8.0 * GIB }, ..Node::default() };
    case.inventory.quotas = None;
    case.inventory.nodes = Some([("a".into(), node)].into());
    assert!(case.after(DAY).situation.reason.contains("fits no node"));
}

#[test]
fn an_hpas_resource_is_left_alone_and_limits_bound_the_request() {
    let mut case = Case::advised(0.1, 4000);
    let utilization = vec![UtilizationTarget { resource: Resource::Cpu, container: None, percent: 80 }];
    case.inventory.autoscalers =
        Some(vec![Autoscaler { target: case.workload.id.clone(), utilization, ..Autoscaler::default() }].into());
    case.after(0);
    assert_eq!(case.steering.targets["app"], Requests { cpu: None, memory: Some(2000.0 * MIB) });
    assert_eq!(
        case.with_brief(|brief, _, _| brief.limits_to_raise()),
        [("app".into(), Field::MemoryLimit, "5000Mi".into())]
    );

    // The limit is twice the request, and must stay at 1700 MiB.
    let mut case = Case::advised(1.0, 400);
    case.settings.values = plimsoll_model::ControlledValues::RequestsAndLimits;
    case.advice.recommended = Some(resources(1.0, 400, Some(1700)));
    case.after(0);
    assert_eq!(case.target(), (1.0, 850.0));
}

#[test]
fn the_restart_of_a_resize_is_no_harm_and_a_watch_outlasts_stale_usage() {
    let mut case = Case::reduced();
    case.workload.pods[0].restarted_at = Some(case.now);
    assert_eq!(case.after(600).situation.standing, Standing::Watching);
    case.advice.notices = vec![Notice::warning(NoticeCode::StaleData, "")];
    case.after(2 * DAY);
    assert!(case.steering.watch.is_some());
}

#[test]
fn a_reduction_keeps_its_share_of_the_budget_while_the_updater_is_down() {
    let mut case = Case::advised(0.1, 500);
    case.updater.is_down = true;
    case.after(0);
    case.after(DAY);
    assert!(case.steering.charge.is_some_and(|(pods, until)| pods == 2 && until > case.now));
}

#[test]
fn a_vpa_that_is_off_gets_the_whole_advice_at_once() {
    let mut case = Case::advised(0.1, 500);
    case.updater = Updater { least_replicas: usize::MAX, is_advisory: true, is_down: false };
    case.after(0);
    assert_eq!((case.target(), &case.steering.watch), ((0.1, 500.0), &None));
}

#[test]
fn evening_out_pods_that_differ_needs_the_budget() {
    let mut case = Case::advised(1.0, 1000);
    case.workload.pods[0].shape.containers[0].resources.cpu_request_cores = Some(0.5);
    case.others = vec![SteeringState { charge: Some((2, case.now + HOUR)), ..SteeringState::default() }];
    assert!(case.after(0).step.is_none() && case.steering.targets.is_empty());
    assert!(case.after(HOUR).step.unwrap().1.contains("all get the largest") && case.steering.charge.is_some());
}

#[test]
fn a_lowered_limit_blocks_no_raise_and_pods_that_vpa_made_guaranteed_keep_their_limits() {
    let mut case = Case::advised(1.0, 1000);
    case.after(0);
    case.workload.template.as_mut().unwrap().shape.containers[0].resources.cpu_request_cores = Some(0.4);
    case.workload.template.as_mut().unwrap().shape.containers[0].resources.cpu_limit_cores = Some(0.4);
    case.advise(0.3, 1500);
    case.after(DAY);
    assert_eq!(case.target(), (0.8, 1500.0));
    let guaranteed = Resources { cpu_limit_cores: Some(0.4), ..resources(0.4, 2000, Some(2000)) };
    for pod in case.workload.pods.iter_mut() {
        pod.shape.containers[0].resources = guaranteed;
    }
    assert!(!Rule::of(&case.settings, &case.workload).scales_limits);
}

#[test]
fn follow_raises_within_the_nodes_room_and_a_rollout_is_no_eviction() {
    let mut case = Case::advised(1.0, 1000);
    for (pod, name) in case.workload.pods.iter_mut().zip(["web-1", "web-2"]) {
        pod.name = name.into();
        pod.node = Some("a".into());
    }
    let node = Node { allocatable: plimsoll_model::Amount { cores: 3.0, bytes: 8.0 * GIB }, ..Node::default() };
    case.inventory.nodes = Some([("a".into(), node)].into());
    case.inventory.workloads.insert(case.workload.id.clone(), case.workload.clone());
    case.hourly = Some(2.0);
    case.after(0);
    assert!(case.after(0).step.unwrap().1.contains("no room for more") && case.target().0 == 1.5);

    case.workload.template.as_mut().unwrap().generation += 1;
    case.workload.pods[0].name = "web-3".into();
    case.hourly = Some(0.2);
    assert!(case.after(HOUR - 1).step.is_none());
    assert_eq!((case.after(1).step.unwrap().0, case.target().0), (Step::Lowered, 0.201));
    case.workload.pods[1].name = "web-4".into();
    assert!(case.after(60).step.unwrap().1.contains("drops from follow to steady"));
    assert_eq!((case.after(HOUR).step.unwrap().0, case.target().0), (Step::Raised, 1.0));
}

#[test]
fn a_request_below_the_peak_rises_at_once_however_small_the_raise() {
    let mut case = Case::reduced();
    case.advise(0.1, 864);
    assert!(case.after(60).step.is_none());
    case.peak_mib = Some(801.0);
    let turn = case.after(60);
    assert_eq!((turn.step.unwrap().0, case.target()), (Step::Raised, (0.8, 864.0)));
    assert!(!turn.situation.reason.contains("Risk"));
}

#[test]
fn a_bound_below_the_peak_is_named_as_a_risk() {
    let mut case = Case::advised(1.0, 4608);
    case.peak_mib = Some(4096.0);
    let reason = case.after(0).situation.reason;
    assert_eq!(case.target().1, 2000.0);
    assert!(reason.contains("below its peak of 4 GiB. VPA cannot lift a request past its limit."), "{reason}");
    case.settings.max.memory = Some(plimsoll_model::Typed::Text("1Gi".into()));
    let reason = case.after(0).situation.reason;
    assert!(reason.contains("below its peak of 4 GiB. That is the bound that was set for it."), "{reason}");
}

#[test]
fn whole_cores_step_down_by_whole_cores() {
    let guaranteed = |cores| Resources { cpu_limit_cores: Some(cores), ..resources(cores, 1000, Some(1000)) };
    let mut case = Case::advised(1.0, 1000);
    case.workload.template.as_mut().unwrap().shape.containers[0].resources = guaranteed(4.0);
    case.advice.recommended = Some(guaranteed(1.0));
    let mut cores = 4.0;
    for expected in [3.0, 2.0, 1.0, 1.0] {
        for pod in case.workload.pods.iter_mut() {
            pod.shape.containers[0].resources = guaranteed(cores);
        }
        case.after(60);
        case.after(DAY);
        cores = case.target().0;
        assert_eq!(cores, expected);
    }
    case.hourly = Some(0.3);
    assert!(case.after(DAY).situation.reason.contains("whole cores") && case.target().0 == 1.0);
}

#[test]
fn a_hole_stops_a_reduction_and_not_a_raise() {
    let mut case = Case::advised(0.1, 1500);
    case.advice.notices = vec![Notice::warning(NoticeCode::HistoryHole, "")];
    assert_eq!((case.after(0).step.unwrap().0, case.target()), (Step::Raised, (1.0, 1500.0)));
}

fn at_most(mib: f64) -> Vec<LimitRange> {
    let memory = Bounds { max: Some(mib * MIB), ..Bounds::default() };
    vec![LimitRange { namespace: "shop".into(), name: "most".into(), memory, ..LimitRange::default() }]
}

#[test]
fn a_raise_stops_at_what_the_webhook_gives_and_the_rest_is_proposed() {
    for is_of_pods in [false, true] {
        let mut case = Case::advised(1.0, 1900);
        case.inventory.limit_ranges = Some(if is_of_pods { Vec::new() } else { at_most(3000.0) }.into());
        case.inventory.pod_limit_ranges = if is_of_pods { at_most(3000.0) } else { Vec::new() }.into();
        // 1000 MiB × 3000 / 2000.
        assert!(case.after(0).situation.reason.contains("LimitRange most") && case.target() == (1.0, 1500.0));
        // As an earlier release stored it.
        case.steering.targets.get_mut("app").unwrap().memory = Some(1900.0 * MIB);
        for pod in case.workload.pods.iter_mut() {
            pod.shape.containers[0].resources = resources(1.0, 1500, Some(2000));
        }
        case.after(2 * DAY);
        assert_eq!(case.target(), (1.0, 1500.0));
        let raises = case.with_brief(|brief, _, _| brief.limits_to_raise());
        assert_eq!(raises, [("app".into(), Field::MemoryRequest, "1900Mi".into())]);
    }
}

#[test]
fn no_reduction_goes_further_than_the_updater_can_take_back() {
    // 1000 MiB × 2000 / 2400 is 833.3.
    for (max, expected) in [(4000.0, 800.0), (2400.0, 834.0), (2000.0, 1000.0)] {
        let mut case = Case::advised(1.0, 500);
        case.inventory.limit_ranges = Some(at_most(max).into());
        let reason = case.after(0).situation.reason;
        assert_eq!((case.target().1, reason.contains("could not raise it again")), (expected, max == 2000.0));
    }
}

#[test]
fn replacements_that_keep_missing_the_target_stop_it_until_an_edit() {
    let mut case = Case::advised(2.0, 1000);
    case.after(0);
    // The first to go is no replacement, so the fourth ends the third round.
    for (created, expected) in (1..).zip([Standing::Resizing, Standing::Resizing, Standing::Resizing, Standing::Held]) {
        case.workload.pods[0].created = created;
        assert_eq!(case.after(60).situation.standing, expected);
    }
    case.advise(3.0, 1000);
    assert!(case.after(9 * DAY).step.is_none() && case.steering.is_stopped);
    case.steering.try_again();
    assert_eq!(case.after(60).step.unwrap().0, Step::Raised);
}

#[test]
fn a_resize_is_in_force_only_when_the_kubelet_says_so() {
    let mut case = Case::advised(2.0, 1000);
    case.after(0);
    case.update_pods();
    case.workload.pods[0].unresized = vec![("app".into(), resources(1.0, 1000, Some(2000)))];
    case.workload.pods[0].resize_obstacle = Some("Deferred".into());
    let Situation { standing, reason } = case.after(60).situation;
    assert!(standing == Standing::Resizing && reason.contains("not in force: Deferred"), "{reason}");
    case.workload.pods[0].unresized.clear();
    assert_eq!(case.after(60).situation.standing, Standing::Steady);
}

#[test]
fn a_revert_is_reported_once_the_pods_have_it() {
    let mut case = Case::reduced();
    case.workload.pods[0].oom_kills = vec![("app".into(), case.now)];
    let turn = case.after(60);
    assert!(turn.step.unwrap().0 == Step::Raised && turn.situation.reason.contains("not every pod has them"));
    case.update_pods();
    let turn = case.after(60);
    assert!(turn.step.unwrap().0 == Step::Reverted && turn.situation.reason.contains("are back"));
    assert!(case.after(60).step.is_none());
}

#[test]
fn a_cool_down_outlasts_a_rest() {
    let mut case = Case::reduced();
    case.steering = case.steering.clone().at_rest(case.now);
    case.after(DAY - 1);
    assert_eq!(case.target(), (0.8, 800.0));
    case.after(1);
    assert_eq!(case.target(), (0.64, 640.0));
}

#[test]
fn a_container_that_a_resize_restarts_does_not_follow_the_hour() {
    let mut case = Case::advised(1.0, 1000);
    case.hourly = Some(2.0);
    case.workload.pods[0].resize_restarts = vec![("app".into(), Resource::Cpu)];
    assert!(case.after(0).situation.reason.contains("resizePolicy"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_day_takes_more_than_a_fifth_and_pods_at_the_target_are_in_force(
        advice in prop::collection::vec((10u32..4000, 32u64..1900), 60)
    ) {
        let mut case = Case::advised(1.0, 1000);
        let mut seen = vec![(1.0, 1000.0)];
        for (millicores, mib) in advice {
            case.advise(f64::from(millicores) / 1000.0, mib);
            case.after(6 * HOUR);
            case.update_pods();
            prop_assert!(case.with_brief(|brief, steering, _| steering.is_in_force(brief)));
            let (cpu, memory) = case.target();
            prop_assert!(seen.iter().rev().take(4).all(|then| cpu >= then.0 * 0.8 - 1e-9 && memory >= then.1 * 0.8));
            seen.push((cpu, memory));
        }
    }
}
