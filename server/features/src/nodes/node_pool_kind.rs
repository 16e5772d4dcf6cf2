//! Setting up or editing a NodePool, as a change.

use async_trait::async_trait;
use plimsoll_changes::executor::IN_FORCE;
use plimsoll_changes::objects::{self, Path, field};
use plimsoll_changes::{Action, Change, ChangeService, Item, ObjectRules, Operation, Reviewed};
use plimsoll_cluster::resources::karpenter::NodePoolSpec;
use plimsoll_cluster::resources::numbers;
use plimsoll_cluster::{Address, Json};
use plimsoll_engine::inventory::{Inventory, NODE_POOL, Requirement};
use plimsoll_model::Outcome::{Block, Pass, Warn};
use plimsoll_model::{AppError, AppResult, Caller, CheckKind, ItemState, Review, format};
use serde_json::Value;

use super::node_pool;

pub async fn propose_node_pool(
    changes: &ChangeService,
    caller: &Caller,
    pool: Value,
    paths: Vec<Path>,
) -> AppResult<u64> {
    let is_whole = pool.spec::<NodePoolSpec>().template.spec.node_class_ref.is_some();
    if !is_whole && changes.live(&Address::of(&pool)).await?.is_none() {
        return Err(AppError::NotFound(format!("There is no NodePool {}.", pool.name())));
    }
    changes
        .propose_objects(caller, Action::SetNodePool, format!("Set up NodePool {}", pool.name()), vec![(pool, paths)])
        .await
}

pub struct NodePoolRules;

#[async_trait]
impl ObjectRules for NodePoolRules {
    async fn review(&self, reviewed: &Reviewed<'_>, change: &mut Change) -> anyhow::Result<Vec<Option<Review>>> {
        let review = |(item, live): (&Item, &Option<Value>)| {
            let live = live.as_ref().unwrap_or(&Value::Null);
            Some(replacement(&item.target.id.name, &item.writes().first()?.operation, live, reviewed.inventory))
        };
        Ok(change.items.iter().zip(reviewed.live).map(review).collect())
    }

    fn uptake(&self, _: &mut plimsoll_changes::Pass<'_>, _: usize, pool: &Value) -> (ItemState, String) {
        let validation = pool.condition("ValidationSucceeded");
        let validation = validation.filter(|found| found.observed_generation == Some(pool.generation()));
        match validation.as_ref().map(|found| (found.status.as_str(), &found.message)) {
            _ if pool.is_null() => (ItemState::Verified, IN_FORCE.into()),
            Some(("True", _)) => (ItemState::Verified, "Karpenter has validated it.".into()),
            Some(("False", why)) => (ItemState::Stuck, format!("Karpenter refuses it: {why}")),
            _ => (ItemState::Dormant, "Karpenter has not validated it yet.".into()),
        }
    }
}

/// Which nodes Karpenter would replace.
fn replacement(name: &str, operation: &Operation, live: &Value, inventory: &Inventory) -> Review {
    let nodes: Vec<_> = inventory
        .nodes
        .iter()
        .flat_map(|all| all.values())
        .filter(|node| node.label(NODE_POOL) == Some(name))
        .collect();
    let all = format::count(nodes.len(), "node");
    let (outcome, message) = match operation {
        _ if inventory.nodes.is_none() => (Warn, "Nodes cannot be read, so Karpenter may replace any of them.".into()),
        Operation::Delete { .. } if !nodes.is_empty() => {
            (Block, format!("Karpenter would remove the pool's {all}. Drain them first."))
        }
        Operation::Edit { fields } if !nodes.is_empty() => {
            let after = objects::edited(live, fields);
            let touches = |setting| fields.iter().any(|edit| edit.path == node_pool::path(setting));
            let requirements: Vec<Requirement> = field(&after, &node_pool::path("requirements")).read();
            let unmatched = nodes
                .iter()
                .filter(|node| {
                    touches("requirements") && !requirements.iter().all(|requirement| requirement.is_met(&node.labels))
                })
                .count();
            let used = numbers(&live.status::<plimsoll_cluster::resources::karpenter::NodePoolStatus>().resources);
            let after: NodePoolSpec = after.spec();
            let overrun = numbers(&after.limits)
                .into_iter()
                .find(|(name, limit)| touches("limits") && used.get(name) > Some(limit));
            match (unmatched, overrun) {
                _ if touches("expireAfter") => {
                    (Warn, format!("This replaces every node: a new expireAfter marks the pool's {all} as drifted."))
                }
                _ if fields.iter().any(|edit| edit.path.iter().any(|name| name == "labels")) => (
                    Warn,
                    format!(
                        "This replaces every node: a new label marks the pool's {all} as drifted, and each new one \
                         gets it."
                    ),
                ),
                _ if unmatched == nodes.len() => {
                    (Warn, format!("This replaces every node: none of the pool's {all} meets the new requirements."))
                }
                (1.., _) => (
                    Warn,
                    format!(
                        "Karpenter replaces {unmatched} of the pool's {all}, which do not meet the new requirements."
                    ),
                ),
                (_, Some((name, _))) => (
                    Warn,
                    format!(
                        "The pool is over the new {name} limit. No node is removed, but none can be added or replaced."
                    ),
                ),
                _ if touches("requirements") && after.disruption.consolidation_policy == "WhenEmpty" => (
                    Warn,
                    "Under WhenEmpty, Karpenter replaces no node that is in use, so this alone saves nothing. Set \
                     consolidationPolicy to WhenEmptyOrUnderutilized for that."
                        .into(),
                ),
                _ => (Pass, "No node is marked as drifted.".into()),
            }
        }
        _ => (Pass, "The pool has no nodes yet.".into()),
    };
    Review::new(CheckKind::Drift, outcome, message)
}
