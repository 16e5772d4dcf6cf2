//! Fills the time that was not recorded from Prometheus, the newest day first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::FutureExt;
use plimsoll_common::supervisor::{Controller, Next, Supervisor};
use plimsoll_engine::inventory::{BUFFER_LABEL, Inventory, Node};
use plimsoll_engine::ledger::{Entry, PricedNode, Tenant};
use plimsoll_engine::nodes::catalogue::Catalogue;
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{Day, SLOTS_PER_HOUR};
use plimsoll_model::Amount;
use plimsoll_usage::Source;
use plimsoll_usage::collector::{Hour, Past, PastPod};

use super::Ledger;
use super::period::KEPT_DAYS;

const HOURS_PER_DAY: i64 = 24;
/// Prometheus is asked which hours it has for this many days at a time, until it has none.
const DAYS_AT_ONCE: i64 = 30;
/// Advice comes first.
const FIRST_AFTER: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_secs(6 * 3600);

fn slots_of(hour: Hour) -> SlotSet {
    SlotSet::of(hour * SLOTS_PER_HOUR..(hour + 1) * SLOTS_PER_HOUR)
}

impl Ledger {
    pub(super) fn keep_filling(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let filling = Controller::new("cost-history", "the ledger's past stays unknown", FIRST_AFTER);
        supervisor.repeat(filling, (self.clone(), Instant::now()), |(ledger, started)| {
            let pass = async {
                let is_reading = ledger.instance.progress.borrow().reading.is_some();
                if started.elapsed() < FIRST_AFTER || is_reading || !ledger.can_record() {
                    return Ok(Next::AfterPause);
                }
                ledger.fill_in(true).await.map(|()| Next::After(LOOK_EVERY))
            };
            pass.boxed()
        });
    }

    /// With `rests`, it leaves Prometheus alone for four times as long as each day took.
    pub async fn fill_in(&self, rests: bool) -> Result<()> {
        let Source::Live { collector, .. } = &self.instance.source else { return Ok(()) };
        let this_hour = self.instance.now().div_euclid(3600);
        let oldest = this_hour - KEPT_DAYS * HOURS_PER_DAY;
        let mut end = this_hour;
        while end > oldest {
            let start = ((end.div_euclid(HOURS_PER_DAY) - DAYS_AT_ONCE) * HOURS_PER_DAY).max(oldest);
            let hours = collector.hours_with_nodes(&(start..end)).await?;
            if hours.is_empty() {
                break;
            }
            let days: BTreeSet<_> = hours.iter().map(|hour| hour.div_euclid(HOURS_PER_DAY)).collect();
            for day in days.into_iter().rev() {
                let began = Instant::now();
                self.fill_day(day, &hours).await?;
                if rests {
                    tokio::time::sleep(began.elapsed() * 4).await;
                }
            }
            end = start;
        }
        Ok(())
    }

    async fn fill_day(&self, day: Day, available: &BTreeSet<Hour>) -> Result<()> {
        let Source::Live { collector, .. } = &self.instance.source else { return Ok(()) };
        let known = self.books.days(&self.currency(), &(day..day + 1)).await?.known(day);
        let hours = available.range(day * HOURS_PER_DAY..(day + 1) * HOURS_PER_DAY);
        let missing = hours.map(|&hour| (hour, slots_of(hour).without(&known)));
        let missing: Vec<_> = missing.filter(|(_, slots)| !slots.is_empty()).collect();
        let Some(((first, _), (last, _))) = missing.first().zip(missing.last()) else { return Ok(()) };
        let inventory = self.instance.inventory();
        let past = collector.past(&(*first..last + 1), &inventory).await?;

        // Where kube-state-metrics exports no labels, a node that still exists has its own.
        let nodes = past.nodes.iter().map(|(name, then)| {
            let today = inventory.nodes.as_ref().and_then(|nodes| nodes.get(name)).map(|node| node.labels.clone());
            let mut labels = today.unwrap_or_default();
            labels.extend(then.labels.clone());
            (name.as_str(), Node { labels, ..Node::default() })
        });
        let nodes: BTreeMap<_, _> = nodes.collect();
        let catalogue = self.catalogue.for_nodes(nodes.values());
        let scene = Scene {
            past: &past,
            nodes: &nodes,
            catalogue: &catalogue,
            inventory: &inventory,
            team_label: &self.instance.team_label,
            trusts_opencost: !self.catalogue.is_given(),
        };
        let mut entry = Entry::default();
        tokio::task::block_in_place(|| {
            for (hour, slots) in missing {
                let nodes = scene.at(hour);
                if !nodes.is_empty() {
                    entry.add(Entry::of(&nodes, Amount::default(), slots));
                }
            }
        });
        if entry.summary.known.is_empty() {
            return Ok(());
        }
        self.books.add(&catalogue.currency, [(day, entry)].into(), 0).await
    }
}

struct Scene<'a> {
    past: &'a Past,
    nodes: &'a BTreeMap<&'a str, Node>,
    catalogue: &'a Catalogue,
    inventory: &'a Inventory,
    team_label: &'a str,
    trusts_opencost: bool,
}

impl<'a> Scene<'a> {
    /// Teams are today's: the workload's, or for one that is gone its namespace's.
    fn tenant(&self, pod: &'a PastPod, hour: Hour) -> Option<Tenant<'a>> {
        let (_, then) = pod.hours.iter().find(|(known, _)| *known == hour)?;
        let workloads = &self.inventory.workloads;
        let workload = workloads.get(&pod.workload);
        let team = match workload {
            Some(workload) => workload.team.as_ref(),
            None => workloads
                .in_namespace(&pod.workload.namespace)
                .find_map(|other| other.namespace_labels.get(self.team_label)),
        };
        let template = workload.and_then(|workload| workload.template.as_ref());
        Some(Tenant {
            workload: &pod.workload,
            team: team.map_or("", String::as_str),
            requested: then.requested,
            gpus: then.gpus,
            used: then.used_cores.zip(then.used_bytes).map(|(cores, bytes)| Amount { cores, bytes }),
            is_buffer: template.is_some_and(|template| template.labels.contains_key(BUFFER_LABEL)),
        })
    }

    fn at(&self, hour: Hour) -> Vec<PricedNode<'a>> {
        let nodes = self.past.nodes.iter().filter_map(|(name, past)| {
            let (then, node) = (past.hours.get(&hour)?, &self.nodes[name.as_str()]);
            let measured = then.measured_price.filter(|_| self.trusts_opencost);
            let priced = PricedNode {
                pool: node.pool_name(),
                hourly: measured.or_else(|| self.catalogue.list_price(node)),
                is_estimate: measured.is_none() && self.catalogue.is_estimate("", node),
                allocatable: then.allocatable,
                gpus: then.gpus,
                tenants: Vec::new(),
            };
            Some((name, priced))
        });
        let mut nodes: BTreeMap<_, _> = nodes.collect();
        for pod in &self.past.pods {
            if let Some(node) = nodes.get_mut(&pod.node) {
                node.tenants.extend(self.tenant(pod, hour));
            }
        }
        nodes.into_values().collect()
    }
}
