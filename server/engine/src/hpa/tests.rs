use std::f64::consts::TAU;

use plimsoll_model::{
    Basis, ContainerRole, HpaAdvice, HpaHold, HpaPlan, HpaSituation, MIB, NoticeCode, Profile, Resources, Term,
    WorkloadId,
};
use proptest::prelude::*;

use super::controller::Controller;
use super::harm::harm;
use super::{Scenario, Signal};
use crate::assessment::Assessment;
use crate::inventory::{
    Autoscaler, Behavior, Container, Inventory, Pod, PodShape, Quota, Resource, Template, UtilizationTarget, Workload,
};
use crate::sizing::Horizon;
use crate::sizing::tests::seeded;
use crate::stats::mean;
use crate::time::{SLOTS_PER_DAY, Slot, slot_start};
use crate::usage::{Column, Usage, WorkloadUsage};

const END: Slot = 20_000 * SLOTS_PER_DAY;
const DAYS: u32 = 8;

/// From a third of `peak` at night to all of it by day.
fn daily(peak: f64) -> impl Fn(usize) -> f64 {
    move |minute| peak * (2.0 + (minute as f64 / 1440.0 * TAU).sin()) / 3.0
}

/// A Deployment whose containers each request one core, under an HPA at 50%, and the usage that this came to.
struct Case {
    inventory: Inventory,
    workload: Workload,
    usage: WorkloadUsage,
}

impl Case {
    fn new(bounds: (u32, u32), demand: impl Fn(usize) -> f64) -> Self {
        Self::of(bounds, &[("app", 1.0)], demand)
    }

    /// Each container has its share of the demand.
    fn of((min_replicas, max_replicas): (u32, u32), shares: &[(&str, f64)], demand: impl Fn(usize) -> f64) -> Self {
        let id = WorkloadId::new("shop", "Deployment", "web");
        let utilization = vec![UtilizationTarget { resource: Resource::Cpu, container: None, percent: 50 }];
        let autoscaler =
            Autoscaler { target: id.clone(), min_replicas, max_replicas, utilization, ..Autoscaler::default() };
        let window = Self::horizon().window(Term::Long);
        let values: Vec<_> = (0..window.clone().count() * 5).map(demand).collect();
        let cpu = vec![Signal { key: "*".into(), values: values.clone(), limit: None }];
        let requests = shares.iter().map(|(name, _)| (name.to_string(), 1.0)).collect();
        let ran =
            Scenario { cpu, startup_seconds: 120, ..Scenario::default() }.pods_under(&autoscaler.settings(), &requests);
        let usage_of = |share: f64| {
            let mut usage = Usage::unknown(window.clone());
            for ((slot, minutes), pods) in window.clone().zip(values.as_chunks::<5>().0).zip(ran.chunks(5)) {
                let pods = mean(pods).unwrap();
                let each = mean(minutes).unwrap() * share / pods;
                usage.add_demand(slot, minutes.map(|cores| cores * share), pods);
                let memory = [Column::MemoryMean, Column::MemoryMax].map(|column| (column, 200.0 * MIB));
                for (column, value) in
                    [(Column::Pods, pods), (Column::CpuMean, each), (Column::CpuMax, each)].into_iter().chain(memory)
                {
                    usage.raise(column, &(slot..slot + 1), value);
                }
            }
            usage
        };
        let resources =
            Resources { cpu_request_cores: Some(1.0), memory_request_bytes: Some(1 << 30), ..Resources::default() };
        let containers = shares.iter().map(|(name, _)| Container::new(name, ContainerRole::App, resources)).collect();
        let shape = PodShape { containers, ..PodShape::default() };
        let pods = vec![Pod { shape: shape.clone(), ..Pod::default() }; ran[ran.len() - 1] as usize];
        Self {
            inventory: Inventory { autoscalers: Some(vec![autoscaler].into()), ..Inventory::default() },
            workload: Workload {
                id,
                pods,
                template: Some(Template { shape, ..Template::default() }),
                ..Workload::default()
            },
            usage: shares.iter().map(|&(name, share)| (name.to_owned(), usage_of(share))).collect(),
        }
    }

    fn horizon() -> Horizon {
        Horizon::whole(slot_start(END) + 1, DAYS, END)
    }

    fn autoscaler(&mut self) -> &mut Autoscaler {
        self.inventory.autoscalers.as_mut().unwrap().first_mut()
    }

    fn raise(&mut self, column: Column, slots: std::ops::Range<Slot>, value: f64) {
        self.usage.get_mut("app").unwrap().raise(column, &slots, value);
    }

    fn assess(&self) -> Assessment {
        self.assess_after(None, true)
    }

    fn assess_after(&self, earlier: Option<&Assessment>, may_search: bool) -> Assessment {
        let Self { inventory, workload, usage, .. } = self;
        let assessment = Assessment::after(earlier, &|| may_search, inventory, workload, usage, &Self::horizon());
        crate::assessment::after_keeping(&workload.id, assessment)
    }

    fn advice(&self) -> HpaAdvice {
        self.assess().hpa_advice(Profile::Cost).unwrap().clone()
    }

    #[track_caller]
    fn plan(&self, situation: HpaSituation) -> HpaPlan {
        let advice = self.advice();
        assert_eq!(advice.situation, Some(situation), "{advice:?}");
        advice.recommended.clone().unwrap_or_else(|| panic!("{advice:?}"))
    }
}

#[test]
fn a_wish_leaves_the_window_exactly_when_it_is_as_old_as_that() {
    for behavior in [None, Some(&Behavior::default())] {
        let mut controller = Controller::new(0, 8, (1, 20), behavior);
        let replicas = [285, 300].map(|now| {
            controller.sync(now, Some(2));
            controller.replicas
        });
        assert_eq!(replicas, [8, 2]);
    }
}

#[test]
fn pods_that_start_are_reserved_and_do_not_serve() {
    let values = [vec![1.0; 10], vec![4.0; 10]].concat();
    let case = Case::new((1, 20), |_| 1.0);
    let scenario = |startup_seconds| Scenario {
        cpu: vec![Signal { key: "*".into(), values: values.clone(), limit: None }],
        settings: case.inventory.cpu_scaler_of(&case.workload).unwrap().settings(),
        requests: [("app".into(), 1.0)].into(),
        startup_seconds,
        ..Scenario::default()
    };
    // The minute in which it is not yet seen, and those until the first new pods are ready.
    assert_eq!([60, 180].map(|seconds| (scenario(seconds).today().replay.over_share * 20.0).round()), [2.0, 4.0]);
}

#[test]
fn a_search_that_is_put_off_advises_only_what_still_holds_on_the_newer_demand() {
    let advice = |assessment: &Assessment| {
        let advice = assessment.hpa_advice(Profile::Cost).unwrap();
        let target = advice.recommended.as_ref().map(|plan| plan.settings.cpu_targets["*"]);
        (target, advice.hold, assessment.hpa.as_ref().unwrap().awaits_search)
    };
    let pending = (None, Some(HpaHold::Pending), true);
    let case = Case::new((2, 40), daily(12.0));
    assert_eq!(advice(&case.assess_after(None, false)), pending);
    let earlier = case.assess();
    let after = |case: Case| advice(&case.assess_after(Some(&earlier), false));
    assert_eq!(after(case), (Some(82), None, false));
    assert_eq!(after(Case::new((2, 40), daily(12.5))), (Some(82), None, true));
    assert_eq!(after(Case::new((3, 40), daily(12.0))), pending);
    let bursts = |minute: usize| daily(12.0)(minute) * if minute % 60 < 3 { 1.6 } else { 1.0 };
    assert_eq!(after(Case::new((2, 40), bursts)), (None, None, true));
}

#[test]
fn a_workload_that_follows_its_load_gets_a_higher_target_and_the_totals_have_it() {
    let case = Case::new((2, 40), daily(12.0));
    let assessment = case.assess();
    let [cost, performance] =
        [Profile::Cost, Profile::Performance].map(|profile| assessment.hpa_advice(profile).unwrap());
    let targets = [cost, performance].map(|advice| advice.recommended.as_ref().unwrap().settings.cpu_targets["*"]);
    assert_eq!(targets, [82, 70]);
    let row = &assessment.rows[&Basis::default()];
    assert!((row.totals.recommended.cores / row.totals.requested.cores - 0.63).abs() < 0.04, "{row:?}");
    assert_eq!(row.held_back, None);
    // VPA and scripts apply a container's own advice alone.
    assert_eq!(
        assessment.advice_of(Basis::default(), "app").unwrap().recommended.unwrap().cpu_request_cores,
        Some(1.0)
    );
}

#[test]
fn at_its_minimum_the_pod_shrinks_and_the_most_cpu_that_it_can_reach_stays() {
    let plan = Case::new((6, 12), daily(1.5)).plan(HpaSituation::AtMinimum);
    assert!((0.25..0.35).contains(&plan.cpu_requests["app"]), "{plan:?}");
    assert_eq!(plan.settings.min_replicas, 6);
    assert!(f64::from(plan.settings.max_replicas) * plan.cpu_requests["app"] >= 12.0);
}

#[test]
fn at_its_maximum_it_is_a_risk_and_rises_as_far_as_the_quota_allows() {
    let mut case = Case::new((2, 10), daily(12.0));
    assert_eq!(case.assess().rows[&Basis::default()].risk.as_ref().unwrap().code, NoticeCode::HpaAtMaximum);
    let plan = case.plan(HpaSituation::AtMaximum);
    assert!(plan.settings.max_replicas >= 15 && plan.replay.over_share == 0.0, "{plan:?}");

    let quota = Quota { namespace: "shop".into(), hard: [("pods".into(), 12.0)].into(), ..Quota::default() };
    case.inventory.quotas = Some(vec![quota].into());
    assert_eq!(case.plan(HpaSituation::AtMaximum).settings.max_replicas, 12);
}

#[test]
fn a_pod_shrinks_only_as_far_as_the_quota_has_room_for_the_higher_maximum() {
    let mut case = Case::new((4, 10), |_| 0.4);
    let quota =
        |pods: f64| Quota { namespace: "shop".into(), hard: [("pods".into(), pods)].into(), ..Quota::default() };
    case.inventory.quotas = Some(vec![quota(20.0)].into());
    let plan = case.plan(HpaSituation::AtMinimum);
    assert_eq!((plan.cpu_requests["app"], plan.settings.max_replicas), (0.5, 20));

    case.inventory.quotas = Some(vec![quota(10.0)].into());
    assert_eq!((case.advice().hold, case.advice().recommended), (Some(HpaHold::NoRoom), None));
    assert!(case.assess().rows[&Basis::default()].held_back.is_some());
}

#[test]
fn one_that_flaps_gets_a_higher_minimum() {
    let case = Case::new((1, 30), |minute| if minute % 30 < 10 { 5.0 } else { 2.0 });
    let plan = case.plan(HpaSituation::Flapping);
    assert!(plan.settings.min_replicas >= 5, "{plan:?}");
    assert!(plan.replay.starts_per_day < case.advice().today.unwrap().starts_per_day / 2.0, "{plan:?}");
}

#[test]
fn a_container_that_idles_beside_the_busy_one_shrinks() {
    let plan = Case::of((2, 40), &[("app", 0.9), ("logs", 0.1)], daily(12.0)).plan(HpaSituation::Scaling);
    assert_eq!([plan.cpu_requests["app"], plan.cpu_requests["logs"]], [1.0, 0.25]);
}

#[test]
fn it_holds_where_the_replicas_were_others_and_says_what_that_costs() {
    let mut case = Case::new((2, 40), daily(6.0));
    case.raise(Column::Replicas, END - SLOTS_PER_DAY * 8..END, 30.0);
    assert_eq!(case.advice().hold, Some(HpaHold::Disagrees));
    case.autoscaler().has_other_metrics = true;
    assert_eq!((case.advice().hold, case.advice().recommended), (Some(HpaHold::OtherMetric), None));
    let row = &case.assess().rows[&Basis::default()];
    assert_eq!(row.totals.freed().cores, 0.0);
    assert!(row.held_back.as_ref().unwrap().amount.cores > 0.25 * row.totals.requested.cores, "{row:?}");
}

#[test]
fn it_holds_without_a_week_of_minutes_and_where_memory_leads_or_cpu_is_throttled() {
    let mut case = Case::new((2, 40), daily(12.0));
    let mut recent = Usage::unknown(END - 5 * SLOTS_PER_DAY..END);
    recent.absorb(&case.usage["app"]);
    let whole = case.usage.insert("app".into(), recent).unwrap();
    assert_eq!(case.advice().hold, Some(HpaHold::TooLittleData));

    case.usage.insert("app".into(), whole);
    case.autoscaler().utilization.push(UtilizationTarget { resource: Resource::Memory, container: None, percent: 10 });
    assert_eq!(case.advice().hold, Some(HpaHold::OtherMetric));

    case.autoscaler().utilization.pop();
    case.workload.pods.iter_mut().for_each(|pod| pod.shape.containers[0].resources.cpu_limit_cores = Some(2.0));
    case.raise(Column::Throttled, END - SLOTS_PER_DAY * 8..END, 0.6);
    assert_eq!(case.advice().hold, Some(HpaHold::Distorted));
}

#[test]
fn a_crash_loop_does_not_drive_the_maximum_up() {
    let mut case = Case::new((2, 30), daily(12.0));
    let slots = END - 3 * SLOTS_PER_DAY..END - 3 * SLOTS_PER_DAY + 48;
    for column in Column::MINUTES {
        case.raise(column, slots.clone(), 60.0);
    }
    assert_eq!(case.advice().situation, Some(HpaSituation::AtMaximum));
    case.raise(Column::Restarts, slots, 10.0);
    assert_eq!(case.plan(HpaSituation::Scaling).settings.max_replicas, 30);
}

#[test]
fn fixed_replicas_with_a_daily_cycle_hear_what_an_hpa_would_save() {
    let hears = |demand: &dyn Fn(usize) -> f64| {
        let mut case = Case::new((10, 10), demand);
        case.inventory.autoscalers = Some(Default::default());
        let assessment = case.assess();
        assessment
            .on(Basis::default())
            .flat_map(|(_, advice)| &advice.notices)
            .any(|notice| notice.code == NoticeCode::HpaWouldSave)
    };
    assert!(hears(&|minute| daily(1.0)(minute).powi(3) * 6.0));
    assert!(!hears(&|_| 4.0));
}

#[test]
fn being_pinned_or_over_the_requests_for_longer_than_promised_is_harm() {
    let plan = Case::new((2, 40), daily(12.0)).plan(HpaSituation::Scaling);
    let after = |slots: Slot, cores: f64, replicas: f64| {
        let mut usage = Usage::unknown(0..slots);
        (0..slots).for_each(|slot| usage.add_demand(slot, [cores; 5], replicas));
        harm(&plan, &[("app".into(), usage)].into(), &(0..slots))
    };
    assert_eq!(after(100, 8.0, 10.0), None);
    assert_eq!(after(3, 12.0, 10.0), None);
    assert!(after(8, 12.0, 10.0).unwrap().contains("over the requests for 40 minutes"));
    assert!(after(8, 38.0, 40.0).unwrap().contains("maximum of 40 pods"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, ..seeded() })]

    #[test]
    fn no_plan_lowers_the_minimum_passes_90_or_saves_by_more_pods(
        minimum in 1u32..10, peak in 0.2..20.0, period in 20usize..400, burst in 1.0..3.0,
    ) {
        let spike = |minute| if minute % period < 3 { burst } else { 1.0 };
        let case = Case::new((minimum, 200), |minute| daily(peak)(minute) * spike(minute));
        let assessment = case.assess();
        for advice in Profile::ALL.iter().map(|&profile| assessment.hpa_advice(profile).unwrap()) {
            prop_assert_eq!(advice.hold, None);
            let Some((plan, today)) = advice.recommended.as_ref().zip(advice.today) else { continue };
            prop_assert!(plan.settings.min_replicas >= minimum && plan.settings.max_replicas >= 200);
            prop_assert!(plan.settings.cpu_targets["*"] <= 90 && plan.cpu_requests["app"] <= 1.0);
            prop_assert!(plan.replay.pods <= today.pods * 1.01 && plan.replay.over_share <= today.over_share + 0.005);
        }
    }
}
