//! Setting a namespace's quota and LimitRange, as a kind of change.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{ResourceQuotaSpec, ResourceQuotaStatus};
use plimsoll_changes::executor::IN_FORCE;
use plimsoll_changes::{Change, Item, KindRules, ObjectRules, Operation, Pass, Reviewed, objects};
use plimsoll_cluster::resources::numbers;
use plimsoll_cluster::{Address, Json, Kind};
use plimsoll_engine::inventory::{Inventory, Measure, Workload};
use plimsoll_engine::quota::Namespace;
use plimsoll_model::{CheckKind, ItemState, Outcome, Review};
use serde_json::Value;

pub struct QuotaRules;

#[async_trait]
impl ObjectRules for QuotaRules {
    fn rules(&self) -> KindRules {
        // What a namespace may use is not for its own people to approve.
        KindRules { needs_cluster_approver: true, ..KindRules::default() }
    }
    async fn review(&self, reviewed: &Reviewed<'_>, change: &mut Change) -> anyhow::Result<Vec<Option<Review>>> {
        let is_undo = change.summary.undoes.is_some();
        Ok(change.items.iter().map(|item| review(reviewed, item, is_undo)).collect())
    }

    fn uptake(&self, _: &mut Pass<'_>, _: usize, object: &Value) -> (ItemState, String) {
        if hard_limits(object) == numbers(&object.status::<ResourceQuotaStatus>().hard.unwrap_or_default()) {
            (ItemState::Verified, IN_FORCE.into())
        } else {
            (ItemState::Dormant, "The quota controller has not counted it yet.".into())
        }
    }
}

fn hard_limits(quota: &Value) -> plimsoll_engine::inventory::Counts {
    numbers(&quota.spec::<ResourceQuotaSpec>().hard.unwrap_or_default())
}

fn review(reviewed: &Reviewed, item: &Item, is_undo: bool) -> Option<Review> {
    let id = &item.target.id;
    let write = item.writes().get(item.chief_target())?;
    if Address::from(&item.target).kind == Kind::QUOTA {
        let [_, after] = objects::sides(write);
        let namespace = Namespace { inventory: reviewed.inventory, ..reviewed.results.namespace(&id.namespace) };
        return Some(namespace.review(&id.name, &hard_limits(&after?), is_undo));
    }
    let Operation::Delete { .. } = write.operation else { return None };
    let message = reliance_on_defaults(reviewed.inventory, &id.namespace)?;
    Some(Review::new(CheckKind::LimitRange, Outcome::Block, message))
}

/// A quota on requests refuses a pod that has none.
fn reliance_on_defaults(inventory: &Inventory, namespace: &str) -> Option<String> {
    let mut entries =
        inventory.quotas_in(namespace).flat_map(|quota| quota.hard.keys().map(move |entry| (quota, entry)));
    entries.find_map(|(quota, entry)| {
        let Measure::Requests(resource) = Measure::named(entry)? else { return None };
        let relies = |workload: &&Workload| {
            workload.template.as_ref().is_some_and(|template| resource.of(template.defaulted) > 0.0)
        };
        let workload = &inventory.workloads.in_namespace(namespace).find(relies)?.id;
        Some(format!("{workload} relies on its defaults. Without them, quota {} would refuse the pods.", quota.name))
    })
}
