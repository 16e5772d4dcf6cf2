use plimsoll_model::{Amount, GIB, SavingKind, WorkloadId};

use super::savings::{Account, Credit, Standing};
use super::*;
use crate::slot_set::SlotSet;

const HOUR: i64 = 3600;

fn amount(cores: f64, gib: f64) -> Amount {
    Amount { cores, bytes: gib * GIB }
}

fn tenant(workload: &WorkloadId, requested: Amount, used: Option<Amount>) -> Tenant<'_> {
    Tenant { workload, team: "shop", requested, gpus: 0.0, used, is_buffer: false }
}

/// At 0.384 an hour, a core costs 0.032 and a GiB 0.004.
fn node(hourly: Option<f64>, tenants: Vec<Tenant<'_>>) -> PricedNode<'_> {
    PricedNode { pool: "main", hourly, is_estimate: false, allocatable: amount(8.0, 32.0), gpus: 0.0, tenants }
}

fn an_hour(node: PricedNode) -> Entry {
    Entry::of(&[node], Amount::default(), SlotSet::of(0..12))
}

#[test]
fn a_nodes_price_is_divided_as_by_hand() {
    let id = WorkloadId::new("a", "Deployment", "web");
    let tenants = vec![
        // It uses less CPU than it requests, and more memory.
        tenant(&id, amount(2.0, 4.0), Some(amount(0.5, 6.0))),
        tenant(&id, amount(1.0, 2.0), None),
        Tenant { is_buffer: true, ..tenant(&id, amount(1.0, 0.0), Some(Amount::default())) },
    ];
    let entry = an_hour(node(Some(0.384), tenants));
    let [used, unused, unmeasured, buffer, idle] = [0.04, 0.048, 0.04, 0.032, 0.224].map(in_units);
    let of_pods = Parts { used, unused, unmeasured, buffer, ..Parts::default() };
    assert_eq!(entry.summary.cluster().parts, Parts { idle, ..of_pods });
    assert_eq!(Vec::from_iter(entry.workloads.iter()), [("a/Deployment/web shop", of_pods)]);
    assert_eq!(Vec::from_iter(entry.summary.accounts.iter()), [("a shop", of_pods)]);
}

#[test]
fn gpus_take_what_cores_and_memory_do_not_explain() {
    let id = WorkloadId::new("a", "Deployment", "model");
    let tenants = vec![Tenant { gpus: 1.0, ..tenant(&id, amount(1.0, 0.0), None) }];
    let parts = an_hour(PricedNode { gpus: 4.0, ..node(Some(4.384), tenants) }).summary.cluster().parts;
    assert_eq!([parts.gpus, parts.unmeasured, parts.idle], [1.0, 0.032, 3.352].map(in_units));
    assert_eq!(["nvidia.com/mig-7g.80gb", "nvidia_com_gpu", "pods"].map(crate::inventory::cards_in), [1.0, 1.0, 0.0]);
}

#[test]
fn a_node_without_a_price_is_not_free_but_unpriced() {
    let id = WorkloadId::new("a", "Deployment", "web");
    let cluster = an_hour(node(None, vec![tenant(&id, amount(1.0, 1.0), None)])).summary.cluster();
    assert_eq!(
        (cluster.parts.total(), cluster.parts.unpriced_pod_seconds, cluster.unpriced_node_seconds),
        (0, HOUR, HOUR)
    );
}

#[test]
fn whatever_runs_the_parts_add_up_to_the_price_and_none_is_negative() {
    let mut random = fastrand::Rng::with_seed(21);
    let ids = ["a", "b", "c"].map(|name| WorkloadId::new(name, "Deployment", name));
    for _ in 0..500 {
        let hourly = random.f64() * 30.0;
        let tenants = (0..random.usize(..12)).map(|index| {
            let [requested, used] = [(); 2].map(|()| amount(random.f64() * 3.0, random.f64() * 12.0));
            let plain = tenant(&ids[index % 3], requested, random.bool().then_some(used));
            Tenant { gpus: random.u8(..2).into(), is_buffer: random.u8(..8) == 0, ..plain }
        });
        let tenants = tenants.collect();
        let entry = an_hour(PricedNode { gpus: random.u8(..3).into(), ..node(Some(hourly), tenants) });
        let whole = entry.summary.cluster().parts;
        let of_workloads: Parts = entry.workloads.iter().map(|(_, parts)| parts).sum();
        assert_eq!((whole.total(), of_workloads), (in_units(hourly), Parts { idle: 0, ..whole }));
        assert!(<[i64; 7]>::from(whole).iter().all(|&part| part >= 0), "{whole:?}");
    }
}

/// Two pods, and a core at 1 an hour.
struct Story {
    account: Account,
    standing: Standing,
    hour: i64,
}

impl Story {
    fn new() -> Self {
        let standing = Standing { per_pod: amount(4.0, 0.0), pods: 2, ..Standing::default() };
        Self { account: Account { per_pod: standing.per_pod, ..Account::default() }, standing, hour: 0 }
    }

    fn resize(&mut self, cores: f64) -> &mut Self {
        let freed = (self.standing.per_pod - amount(cores, 0.0)) * 2.0;
        self.account.credit(Credit::new(1, SavingKind::Resize, self.hour * HOUR, freed, 2, [1.0, 0.0]));
        (self.standing.per_pod, self.account.per_pod) = (amount(cores, 0.0), amount(cores, 0.0));
        self
    }

    fn edit(&mut self, cores: f64) -> &mut Self {
        self.standing.per_pod = amount(cores, 0.0);
        self.account.follow_edit(&self.standing);
        self
    }

    /// What the next hour realises.
    fn next_hour(&mut self) -> f64 {
        let realised = |account: &Account| account.credits.iter().map(|credit| credit.realised).sum::<f64>();
        let before = realised(&self.account);
        self.hour += 1;
        self.account.accrue(self.hour * HOUR, &self.standing);
        realised(&self.account) - before
    }
}

#[test]
fn an_undo_brings_back_what_its_change_had_cancelled() {
    for (first, second, left) in [(2.0, 3.5, 4.0), (5.0, 2.5, -2.0)] {
        let mut story = Story::new();
        story.resize(first).resize(second).account.credits[1].change = 2;
        story.account.undo(2, Credit::new(3, SavingKind::Resize, 0, Amount::default(), 2, [1.0, 0.0]));
        assert_eq!(story.next_hour(), left);
    }
}

#[test]
fn sleep_counts_only_between_two_looks_that_found_it() {
    let mut story = Story::new();
    story.account.credit(Credit::new(0, SavingKind::Sleep, 0, amount(8.0, 0.0), 0, [1.0, 0.0]));
    let hours = [8.0, 0.0, 8.0, 8.0].map(|cores| {
        story.standing.asleep = amount(cores, 0.0);
        story.next_hour()
    });
    assert_eq!(hours, [8.0, 0.0, 0.0, 8.0]);
}

#[test]
fn a_chain_of_resizes_is_worth_its_two_ends() {
    let mut story = Story::new();
    let hours = [3.0, 1.0, 2.0, 5.0, 1.0].map(|cores| story.resize(cores).next_hour());
    assert_eq!(hours, [2.0, 6.0, 4.0, -2.0, 6.0]);
}

#[test]
fn an_edit_takes_a_saving_back_and_earns_none() {
    let mut story = Story::new();
    story.resize(1.0);
    assert_eq!([2.0, 1.0, 9.0].map(|cores| story.edit(cores).next_hour()), [4.0, 4.0, 0.0]);
    assert!(story.account.credits[0].has_ended);
}

#[test]
fn more_pods_are_growth_and_fewer_take_their_saving_along() {
    let mut story = Story::new();
    story.resize(1.0);
    let hours = [10, 1, 2].map(|pods| {
        story.standing.pods = pods;
        story.next_hour()
    });
    assert_eq!(hours, [6.0, 3.0, 6.0]);
}

#[test]
fn a_shutdown_after_a_resize_counts_no_core_twice() {
    let mut story = Story::new();
    story.resize(1.0).standing.pods = 0;
    story.account.credit(Credit::new(2, SavingKind::ShutDown, 0, amount(2.0, 0.0), 2, [1.0, 0.0]));
    assert_eq!(story.next_hour(), 2.0);
    story.standing.pods = 2;
    assert_eq!(story.next_hour(), 6.0);
}
