use plimsoll_model::Outcome::{Block, NotRun, Pass, Warn};
use plimsoll_model::{ContainerRole, GIB, WorkloadId};

use super::verification::{Progress, progress};
use super::*;
use crate::inventory::*;

/// Reads `request/limit` for CPU and then for memory, as in `1/- 1Gi/2Gi`.
fn quantities(text: &str) -> Quantities {
    let values = Field::ALL.iter().copied().zip(text.split([' ', '/']));
    values.filter(|(_, value)| *value != "-").map(|(field, value)| (field, value.to_owned())).collect()
}

fn shape(text: &str) -> PodShape {
    let resources = resources_of(&quantities(text));
    let container = Container {
        name: "app".into(),
        role: ContainerRole::App,
        resources,
        memory_settings: Vec::new(),
        literals: Vec::new(),
    };
    PodShape { containers: vec![container], ..PodShape::default() }
}

fn rolling(surge: Portion, unavailable: Portion) -> Strategy {
    Strategy::Rolling { surge, unavailable }
}

/// A Deployment with the default strategy, on one node of 16 cores and 64 GiB.
struct Case {
    inventory: Inventory,
    workload: Workload,
    before: &'static str,
}

impl Case {
    fn new(replicas: usize, before: &'static str) -> Self {
        let id = WorkloadId::new("shop", "Deployment", "web");
        let pod = |index| Pod {
            name: format!("web-{index}"),
            node: Some("a".into()),
            ready: true,
            shape: shape(before),
            ..Pod::default()
        };
        let strategy = rolling(Portion::Percent(25), Portion::Percent(25));
        let workload = Workload {
            template: Some(Template { holder: id.clone(), shape: shape(before), ..Template::default() }),
            id,
            pods: (0..replicas).map(pod).collect(),
            rollout: Rollout { strategy, replicas: Some(replicas), ..Rollout::default() },
            ..Workload::default()
        };
        let node = Node { allocatable: Amount { cores: 16.0, bytes: 64.0 * GIB }, ..Node::default() };
        let inventory = Inventory {
            nodes: Some([("a".into(), node)].into()),
            workloads: [(workload.id.clone(), workload.clone())].into(),
            autoscalers: Some(Default::default()),
            limit_ranges: Some(Default::default()),
            budgets: Some(Default::default()),
            ..Inventory::default()
        };
        Self { inventory, workload, before }
    }

    fn with_quota(mut self, entry: &str, used: f64, hard: f64) -> Self {
        let [used, hard] = [used, hard].map(|amount| [(entry.to_owned(), amount)].into());
        self.inventory.quotas =
            Some(vec![Quota { namespace: "shop".into(), name: "q".into(), hard, used, scopes: vec![] }].into());
        self
    }

    fn review_with(&self, after: &str, check: CheckKind, headroom: &mut Headroom) -> Review {
        let edits = [ContainerEdit {
            container: "app".into(),
            init: false,
            before: quantities(self.before),
            after: quantities(after),
            recommended: Some(quantities("500m/- 512Mi/1Gi")),
            evidence: Vec::new(),
            memory_peak: Some(0.4 * GIB),
            flags: Vec::new(),
        }];
        let checks = Resize::new(&self.inventory, &self.workload, &edits).checks(&Room::new(&self.inventory), headroom);
        checks.into_iter().find(|review| review.check == check).unwrap()
    }

    #[track_caller]
    fn expect(&self, after: &str, check: CheckKind, outcome: Outcome, words: &str) {
        let review = self.review_with(after, check, &mut Headroom::default());
        assert!(review.outcome == outcome && review.message.contains(words), "{review:?}");
    }
}

#[test]
fn a_full_quota_stalls_even_a_rollout_that_shrinks() {
    let full = |replicas| Case::new(replicas, "1/- 1Gi/-").with_quota("requests.cpu", replicas as f64, replicas as f64);
    full(2).expect("500m/- 1Gi/-", CheckKind::Quota, Block, "500m is needed for the surge pod");
    // With four replicas one may be unavailable, which makes room.
    full(4).expect("500m/- 1Gi/-", CheckKind::Quota, Warn, "to surge by 1 pod");
    let mut recreated = full(2);
    recreated.workload.rollout.strategy = Strategy::Recreate;
    recreated.expect("500m/- 1Gi/-", CheckKind::Quota, Pass, "has room");
    recreated.expect("500m/- 1Gi/-", CheckKind::Budget, Warn, "No pod is running");
}

#[test]
fn a_quota_keeps_room_for_what_is_asleep() {
    let mut sleeper = Case::new(0, "1/- 1Gi/-").with_quota("requests.cpu", 0.0, 12.0);
    sleeper.workload.rollout.asleep_from = Some(10);
    sleeper.inventory.workloads = [(sleeper.workload.id.clone(), sleeper.workload.clone())].into();
    sleeper.expect("2/- 1Gi/-", CheckKind::Quota, Block, "has 2 cores of requests.cpu left, and 10 cores");
    let mut neighbour = Case::new(1, "1/- 1Gi/-").with_quota("requests.cpu", 1.0, 12.0);
    neighbour.inventory.workloads = sleeper.inventory.workloads;
    neighbour.expect("3/- 1Gi/-", CheckKind::Quota, Block, "has 1 core of requests.cpu left");
}

#[test]
fn an_overrun_quota_would_not_replace_a_stopped_pod() {
    let mut case = Case::new(6, "1/- 1Gi/-").with_quota("requests.cpu", 6.0, 4.0);
    case.workload.rollout.strategy = rolling(Portion::Pods(0), Portion::Pods(1));
    case.expect("500m/- 1Gi/-", CheckKind::Quota, Block, "would not be replaced");
}

#[test]
fn rollouts_that_shrink_take_turns_at_the_room_for_one_surge_pod() {
    let case = Case::new(2, "1/- 1Gi/-").with_quota("requests.cpu", 4.0, 4.5);
    let mut headroom = Headroom::default();
    let outcomes = [(); 2].map(|()| case.review_with("500m/- 1Gi/-", CheckKind::Quota, &mut headroom).outcome);
    assert_eq!(outcomes, [Pass, Warn]);
}

#[test]
fn surge_rounds_up_and_peaks_at_the_end_of_a_rollout_that_grows() {
    // Five pods surge by two. At the end there are five of 2 cores and two of 1: 7 more than now.
    let case = |hard| Case::new(5, "1/- 1Gi/-").with_quota("requests.cpu", 5.0, hard);
    case(12.0).expect("2/- 1Gi/-", CheckKind::Quota, Pass, "has room");
    case(11.9).expect("2/- 1Gi/-", CheckKind::Quota, Warn, "7 cores is needed to surge by 2 pods");
    case(9.9).expect("2/- 1Gi/-", CheckKind::Quota, Block, "5 cores is needed for the new values");
}

#[test]
fn the_workloads_of_a_change_share_a_quota() {
    let case = Case::new(1, "1/- 1Gi/-").with_quota("requests.cpu", 3.0, 6.0);
    let mut headroom = Headroom::default();
    let outcome = |headroom: &mut Headroom| case.review_with("2/- 1Gi/-", CheckKind::Quota, headroom).outcome;
    assert_eq!(outcome(&mut headroom), Pass);
    headroom.end_wave();
    assert_eq!([outcome(&mut headroom), outcome(&mut headroom)], [Pass, Block]);
}

#[test]
fn a_quota_needs_its_setting_and_counts_only_its_scope() {
    let mut case = Case::new(1, "1/- 1Gi/1Gi").with_quota("limits.memory", GIB, 9.0 * GIB);
    case.expect("1/- 1Gi/-", CheckKind::Quota, Block, "unless app sets limits.memory");
    case.inventory.quotas.as_mut().unwrap().first_mut().scopes = vec![Requirement::exists("CrossNamespacePodAffinity")];
    case.expect("1/- 1Gi/-", CheckKind::Quota, Pass, "No quota counts");
    Case::new(1, "1/- 1Gi/-").expect("2/- 1Gi/-", CheckKind::Quota, NotRun, "cannot be read");
}

#[test]
fn a_pod_must_fit_an_eligible_node_beside_its_daemon_sets() {
    let mut case = Case::new(2, "4/- 1Gi/-");
    let mut daemon = Case::new(1, "2/- 1Gi/-").workload;
    daemon.id.kind = "DaemonSet".into();
    case.inventory.workloads.insert(daemon.id.clone(), daemon.clone());
    let taints = vec![Taint { key: "gpu".into(), effect: "NoSchedule".into(), ..Taint::default() }];
    let large = Node { allocatable: Amount { cores: 64.0, bytes: 64.0 * GIB }, taints, ..Node::default() };
    case.inventory.nodes.as_mut().unwrap().insert("b".into(), large);

    case.expect("6/- 1Gi/-", CheckKind::NodeFit, Pass, "has room");
    case.expect("14/- 1Gi/-", CheckKind::NodeFit, Warn, "free now");
    case.expect("15/- 1Gi/-", CheckKind::NodeFit, Block, "The largest has 14 cores");
    let toleration = Toleration { operator: "Exists".into(), ..Toleration::default() };
    for pod in case.workload.pods.iter_mut() {
        pod.shape.placement.nodes.tolerations = vec![toleration.clone()];
    }
    case.expect("15/- 1Gi/-", CheckKind::NodeFit, Pass, "has room");

    case.workload = daemon;
    case.expect("8/- 1Gi/-", CheckKind::NodeFit, Pass, "Each node");
    case.expect("9/- 1Gi/-", CheckKind::NodeFit, Block, "such as a");
}

#[test]
fn limit_ranges_apply_with_their_defaults() {
    let mut case = Case::new(1, "1/- 1Gi/1Gi");
    let cpu = Bounds { min: Some(0.1), default_limit: Some(1.0), max_ratio: Some(4.0), ..Bounds::default() };
    let range = LimitRange { namespace: "shop".into(), name: "r".into(), cpu, memory: Bounds::default() };
    let memory = Bounds { max: Some(2.0 * GIB), ..Bounds::default() };
    case.inventory.pod_limit_ranges = vec![LimitRange { cpu: Bounds::default(), memory, ..range.clone() }].into();
    case.inventory.limit_ranges = Some(vec![range].into());
    case.expect("250m/- 1Gi/2Gi", CheckKind::LimitRange, Pass, "");
    case.expect("50m/100m 1Gi/1Gi", CheckKind::LimitRange, Block, "at least 100m");
    case.expect("200m/- 1Gi/1Gi", CheckKind::LimitRange, Block, "at most 4 times");
    case.expect("1/- 1Gi/3Gi", CheckKind::LimitRange, Block, "refuses the pod");
    case.expect("2/- 1Gi/1Gi", CheckKind::Values, Block, "above its limit of 1 core");
}

#[test]
fn side_effects_are_named() {
    let mut case = Case::new(8, "1/1 1Gi/1Gi");
    let utilization = vec![UtilizationTarget { resource: Resource::Cpu, container: None, percent: 60 }];
    case.inventory.autoscalers =
        Some(vec![Autoscaler { target: case.workload.id.clone(), utilization, ..Autoscaler::default() }].into());
    let budget = DisruptionBudget { namespace: "shop".into(), disruptions_allowed: Some(1), ..Default::default() };
    case.inventory.budgets = Some(vec![budget].into());
    case.expect("500m/1 1Gi/1Gi", CheckKind::Hpa, Warn, "at 300m a pod instead of 600m. A target of 120%");
    case.expect("1/1 2Gi/2Gi", CheckKind::Hpa, Pass, "keeps its scale point");
    case.expect("500m/1 1Gi/1Gi", CheckKind::Qos, Warn, "from Guaranteed to Burstable");
    case.expect("1/1 2Gi/2Gi", CheckKind::Budget, Warn, "may stop 2 at once");
    case.expect("1/1 256Mi/256Mi", CheckKind::Values, Warn, "has used 410 MiB");
    case.expect("100m/1 1Gi/1Gi", CheckKind::Values, Warn, "below the recommended 500m");
}

#[test]
fn only_ready_pods_with_the_values_verify_a_change() {
    let mut workload = Case::new(2, "1/- 1Gi/-").workload;
    let new = shape("500m/- 1Gi/-");
    workload.template.as_mut().unwrap().shape = new.clone();
    workload.pods[0] =
        Pod { name: "new".into(), shape: new.clone(), obstacle: Some("Unschedulable".into()), ..Pod::default() };
    let edit = ContainerEdit {
        container: "app".into(),
        after: [(Field::CpuRequest, "1".into())].into(),
        ..ContainerEdit::default()
    };
    let state = |workload: &Workload| progress(workload, &[&edit], 100);
    assert_eq!(
        state(&workload),
        Progress::Rolling { ready: 0, wanted: 2, obstacle: Some("Pod new: Unschedulable.".into()) }
    );

    workload.pods[0] = Pod { shape: new, ready: true, oom_kills: vec![("app".into(), 99)], ..Pod::default() };
    assert_eq!(state(&workload), Progress::Rolling { ready: 1, wanted: 2, obstacle: None });
    workload.rollout.partition = 1;
    assert_eq!(state(&workload), Progress::Dormant);
    workload.pods[1] = workload.pods[0].clone();
    assert_eq!(state(&workload), Progress::Done { pods: 2 });
    workload.pods[1].oom_kills[0].1 = 100;
    assert!(matches!(state(&workload), Progress::Harmed(_)));
}
