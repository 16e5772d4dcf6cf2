//! The demo's past: today's cluster, with some made-up events wound back. The arithmetic is the real one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::ledger::savings::{Credit, Standing};
use plimsoll_engine::ledger::{Entry, PricedNode, Tenant, weight};
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{slot_at, slots_of};
use plimsoll_model::{Amount, HOURS_PER_MONTH, SavingKind};
use plimsoll_store::Batch;
use plimsoll_usage::Results;

use super::Ledger;
use super::budgets::Budgets;
use super::realising::{Mark, Savings};

const DAYS: i64 = 92;
/// Above the number of any change that a visitor makes.
const FIRST_CHANGE: u64 = 1_000_000;
const POOL: &str = "general";
/// What every pod requests and uses has grown by this share each day.
const GROWTH: f64 = 0.0008;
/// So many days ago, prices fell by this factor.
const PRICE_CUT: (i64, f64) = (40, 1.03);
/// How many days ago a namespace was right-sized, what it requested before as a factor, and when that was undone.
const RESIZES: [(i64, &str, f64, Option<i64>); 5] = [
    (78, "storefront", 1.5, None),
    (61, "analytics", 1.4, None),
    (47, "checkout", 0.7, Some(43)),
    (33, "fulfilment", 1.6, None),
    (16, "payments", 1.35, None),
];
/// How many days ago, and how many nodes.
const DRAINS: [(i64, usize); 4] = [(74, 4), (57, 3), (30, 3), (12, 2)];

/// What a namespace requested on a day, as a factor of today's.
fn factor(namespace: &str, days_ago: i64) -> f64 {
    let applies = |&&(made, name, _, undone): &&(i64, &str, f64, Option<i64>)| {
        name == namespace && undone.map_or(days_ago > made, |undone| days_ago <= made && days_ago > undone)
    };
    RESIZES.iter().find(applies).map_or(1.0, |resize| resize.2)
}

fn is_resized(workload: &Workload) -> bool {
    workload.id.kind == "Deployment"
}

fn as_it_was<'a>(today: &[PricedNode<'a>], days_ago: i64, is_weekend: bool) -> Vec<PricedNode<'a>> {
    let mut nodes = today.to_vec();
    let drained = DRAINS.iter().filter(|(day, _)| days_ago > *day).map(|(_, count)| count).sum();
    let model =
        today.iter().find(|node| node.pool == POOL).map(|node| PricedNode { tenants: Vec::new(), ..node.clone() });
    nodes.extend(model.into_iter().cycle().take(drained));
    let size = 1.0 - GROWTH * days_ago as f64;
    let load = size * if is_weekend { 0.75 } else { 1.0 + 0.04 * (days_ago as f64 * 1.7).sin() };
    let mut pooled = Vec::new();
    for node in &mut nodes {
        node.hourly = node.hourly.map(|hourly| hourly * if days_ago > PRICE_CUT.0 { PRICE_CUT.1 } else { 1.0 });
        for Tenant { workload, requested, used, .. } in &mut node.tenants {
            let before = if workload.kind == "Deployment" { factor(&workload.namespace, days_ago) } else { 1.0 };
            *requested = *requested * (size * before);
            *used = used.map(|used| Amount { cores: used.cores * load, bytes: used.bytes * size });
        }
        if node.pool == POOL {
            pooled.append(&mut node.tenants);
        }
    }
    let mut homes: Vec<_> = nodes.iter_mut().filter(|node| node.pool == POOL).map(|node| (0.0, node)).collect();
    for tenant in pooled {
        if let Some((taken, node)) = homes.iter_mut().min_by(|a, b| f64::total_cmp(&a.0, &b.0)) {
            *taken += weight(tenant.requested);
            node.tenants.push(tenant);
        }
    }
    nodes
}

fn mark(title: String, kind: SavingKind, at: i64, namespace: &str, nodes_monthly: f64) -> Mark {
    let (namespaces, seen) = (vec![namespace.into()], BTreeSet::new());
    Mark { title, kind, at, namespaces, seen, nodes_monthly, is_undo: false, has_page: false }
}

fn savings(inventory: &Inventory, now: i64, prices: [f64; 2], node_hourly: f64) -> Savings {
    let mut savings = Savings::default();
    let start_of = |days_ago: i64| (now.div_euclid(DAY_SECONDS) - days_ago) * DAY_SECONDS;
    let mut ids = FIRST_CHANGE..;
    for ((made, namespace, factor, undone), id) in RESIZES.into_iter().zip(&mut ids) {
        let title = format!("Right-size namespace {namespace}");
        savings.changes.insert(id, mark(title, SavingKind::Resize, start_of(made), namespace, 0.0));
        for workload in inventory.workloads.in_namespace(namespace).filter(|workload| is_resized(workload)) {
            let standing = Standing::of(inventory, workload);
            let requested: Amount = workload.active_pods().map(|pod| pod.shape.requests()).sum();
            let account = savings.accounts.entry(workload.id.key()).or_default();
            (account.team, account.per_pod) = (workload.team.clone().unwrap_or_default(), standing.per_pod);
            let freed = requested * (factor - 1.0).abs();
            account.credit(Credit::new(id, SavingKind::Resize, start_of(made), freed, standing.pods, prices));
            account.accrue(undone.map_or(now, start_of), &standing);
            account.end(|_| undone.is_some());
        }
    }
    for ((made, count), id) in DRAINS.into_iter().zip(ids) {
        let monthly = count as f64 * node_hourly * HOURS_PER_MONTH;
        savings
            .changes
            .insert(id, mark(format!("Drain {count} nodes"), SavingKind::Drain, start_of(made), "*", monthly));
    }
    savings
}

impl Ledger {
    pub(super) async fn make_demo_history(&self, results: &Results) -> Result<()> {
        let (instance, prices, catalogue) = (&self.instance, self.pricing.prices(), self.catalogue.current());
        let (now, today) = (instance.now(), self.today());
        if instance.store.revision::<Savings>(&prices.currency).await? > 0 {
            return Ok(());
        }
        let nodes = PricedNode::all(&results.inventory, &catalogue, &instance.team_label, |workload, pod| {
            results.recent_use(&workload.id, &pod.name)
        });
        let entries = (today - DAYS..=today).map(|day| {
            // The epoch was a Thursday.
            let then = as_it_was(&nodes, today - day, matches!(day % 7, 2 | 3));
            let slots = slots_of(day).start..slots_of(day).end.min(slot_at(now) + 1);
            (day, Entry::of(&then, Amount::default(), SlotSet::of(slots)))
        });
        let entries: BTreeMap<_, _> = tokio::task::block_in_place(|| entries.collect());
        self.books.add(&catalogue.currency, entries, (instance.clock.now() - now).max(0)).await?;

        let node_hourly = nodes.iter().find(|node| node.pool == POOL).and_then(|node| node.hourly).unwrap_or_default();
        let savings = savings(&results.inventory, now, [prices.core_hour, prices.gib_hour], node_hourly);
        let monthly = [("shop".into(), 5000.0), ("data".into(), 14000.0)].into();
        let mut batch = Batch::default();
        batch.put(&Savings { currency: prices.currency, ..savings });
        batch.put(&Budgets { currency: catalogue.currency.clone(), monthly });
        instance.store.commit(&batch).await
    }
}
