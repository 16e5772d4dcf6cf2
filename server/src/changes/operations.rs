//! Proposing and checking changes to whole objects: quotas, NodePools, buffers and the like.

use plimsoll_app::{AppError, AppResult};
use plimsoll_engine::inventory::{Inventory, NODE_POOL, Requirement, Workload};
use plimsoll_engine::quota::{Measure, Namespace};
use plimsoll_model::Outcome::{Block, NotRun, Pass, Warn};
use plimsoll_model::{
    Basis, Caller, CheckKind, Delivery, FieldEdit, Item, ItemState, Operation, Review, WorkloadId, format,
};
use serde_json::Value;

use super::objects::{self, Path, field, same};
use super::record::Change;
use super::{ChangeDesk, managers, unreachable};
use crate::cluster::{Address, ClusterError, Json, Kind, Write, counts};
use crate::fleet::node_pool;
use crate::recommendations::Results;
use crate::scalers;
use crate::store::Batch;

/// An object without a namespace needs a role in all of them.
pub fn item_for(object: &Value, operation: Operation) -> Item {
    let target = Address::target_of(object);
    let workload = WorkloadId {
        namespace: if object.namespace().is_empty() { "*" } else { object.namespace() }.into(),
        ..target.id.clone()
    };
    Item { operation: Some(operation), ..Item::new(workload, target, Vec::new()) }
}

impl ChangeDesk {
    pub async fn propose_node_pool(&self, caller: &Caller, pool: Value, paths: Vec<Path>) -> AppResult<u64> {
        let is_whole = !pool["spec"]["template"]["spec"]["nodeClassRef"].is_null();
        if !is_whole && self.live(&Address::of(&pool)).await?.is_none() {
            return Err(AppError::NotFound(format!("There is no NodePool {}.", pool.name())));
        }
        self.propose_objects(caller, format!("Set up NodePool {}", pool.name()), vec![(pool, paths)]).await
    }

    /// Each object is created whole, or where it exists gets the values at its paths.
    pub async fn propose_objects(
        &self,
        caller: &Caller,
        title: String,
        wanted: Vec<(Value, Vec<Path>)>,
    ) -> AppResult<u64> {
        let mut items = Vec::new();
        for (object, paths) in wanted {
            let live = self.live(&Address::of(&object)).await?;
            let is_managed = live.as_ref().is_some_and(|live| managers::reconciler(live, None).is_some());
            let delivery = if is_managed || self.cluster.is_read_only() { Delivery::Export } else { Delivery::Apply };
            let item = match live {
                None => Some(item_for(&object, Operation::Create { object: object.clone() })),
                Some(live) => self.edit_of(&live, &object, paths).await,
            };
            items.extend(item.map(|item| Item { delivery, ..item }));
        }
        if items.is_empty() {
            return Err(AppError::Invalid("Nothing would change.".into()));
        }
        let wave_size = items.len();
        self.propose_items(caller, title, items, wave_size).await
    }

    pub async fn propose_deletion(&self, caller: &Caller, title: String, live: &Value) -> AppResult<u64> {
        self.propose_items(
            caller,
            title,
            vec![item_for(live, Operation::Delete { object: objects::manifest(live) })],
            1,
        )
        .await
    }

    pub async fn propose_items(
        &self,
        caller: &Caller,
        title: String,
        items: Vec<Item>,
        wave_size: usize,
    ) -> AppResult<u64> {
        let (mut change, mut batch) =
            (Change { wave_size, ..self.blank(caller, Basis::default(), items, Vec::new()) }, Batch::default());
        change.summary.title = title.chars().take(200).collect();
        self.check(&mut change, |_| true).await?;
        let id = self.stage(caller, &mut change, &mut batch).await?;
        self.instance.store.commit(&batch).await.map_err(crate::internal)?;
        Ok(id)
    }

    /// `None` also where its kind is not installed, which the dry run then says.
    pub async fn live(&self, address: &Address) -> AppResult<Option<Value>> {
        match self.cluster.get(address).await {
            Err(ClusterError::Missing(_)) => Ok(None),
            read => read.map_err(unreachable),
        }
    }

    /// With the values as the API server would store them, defaults included, so that the review shows those.
    async fn edit_of(&self, live: &Value, wanted: &Value, paths: Vec<Path>) -> Option<Item> {
        let edits = |from: &Value| {
            let edit = |path: &Path| FieldEdit {
                before: field(live, path).clone(),
                after: field(from, path).clone(),
                path: path.clone(),
            };
            paths.iter().map(edit).filter(|own| !same(&own.before, &own.after)).collect::<Vec<_>>()
        };
        let stored =
            objects::write(&*self.cluster, &Operation::Edit { fields: edits(wanted) }, live, Write::DryRun).await;
        let fields = edits(stored.as_ref().unwrap_or(wanted));
        (!fields.is_empty()).then(|| item_for(live, Operation::Edit { fields }))
    }

    pub(super) async fn check_objects(
        &self,
        change: &mut Change,
        inventory: &Inventory,
        results: &Results,
    ) -> AppResult<()> {
        let is_undo = change.summary.undoes.is_some();
        for item in &mut change.items {
            let Some(operation) = item.operation.clone() else { continue };
            let (live, dry_run) = self.try_out(item, &operation).await?;
            let live = live.unwrap_or_default();
            item.checks = vec![dry_run];
            item.checks.extend(guard(item, &operation, &live, inventory, results, is_undo));
            if let Operation::Create { object } = &operation
                && Kind::of(object) == Kind::SCALER
                && !objects::writes_hidden(&operation)
            {
                item.checks.push(scalers::review_hooks(&*self.cluster, &self.scalers.allow_hook_host, object).await);
            }
            item.checks.extend(managers::reconciler(&live, None).map(|name| match item.delivery {
                Delivery::Export => Review::new(
                    CheckKind::Manager,
                    Pass,
                    format!("{name} manages this object, so the values go through its source."),
                ),
                Delivery::Apply => Review::new(
                    CheckKind::Manager,
                    Warn,
                    format!("{name} manages this object and is likely to put the old values back."),
                ),
            }));
            item.disruption.summary = "Plimsoll restarts no pod.".into();
        }
        let idleness = self.review_shutdowns(change, inventory, results).await.map_err(crate::internal)?;
        change.items.iter_mut().zip(idleness).for_each(|(item, review)| item.checks.extend(review));
        Ok(())
    }

    /// Reads the object and runs the write dry. An item that is stale is marked so.
    pub(super) async fn try_out(&self, item: &mut Item, operation: &Operation) -> AppResult<(Option<Value>, Review)> {
        let mut attempts = 0..3;
        loop {
            let live = self.live(&Address::from(&item.target)).await?;
            let staleness = objects::staleness(item, operation, live.as_ref());
            (item.state, item.note) = (
                if staleness.is_some() { ItemState::Stale } else { ItemState::Pending },
                staleness.clone().unwrap_or_default(),
            );
            let (outcome, message) = match staleness {
                Some(how) => (Block, how),
                None if objects::writes_hidden(operation) => {
                    (Block, "It needs values that may be secret, which Plimsoll has not kept.".into())
                }
                None => match objects::write(
                    &*self.cluster,
                    operation,
                    live.as_ref().unwrap_or(&Value::Null),
                    Write::DryRun,
                )
                .await
                {
                    Ok(_) if matches!(operation, Operation::Delete { .. }) => {
                        (NotRun, "A deletion is not run dry.".into())
                    }
                    Ok(_) => (Pass, "The API server accepts the write.".into()),
                    Err(ClusterError::Conflict) if attempts.next().is_some() => continue,
                    Err(ClusterError::Missing(_)) => {
                        (Block, format!("This cluster does not serve the kind {}.", item.target.id.kind))
                    }
                    Err(ClusterError::Refused(cause)) => (Block, format!("The API server refuses it: {cause}")),
                    Err(error @ ClusterError::ReadOnly) if item.delivery == Delivery::Apply => {
                        (Block, format!("{error}."))
                    }
                    Err(error @ (ClusterError::ReadOnly | ClusterError::Simulated)) => {
                        (NotRun, format!("Skipped, as {error}."))
                    }
                    Err(error) => return Err(unreachable(error)),
                },
            };
            return Ok((live, Review::new(CheckKind::DryRun, outcome, message)));
        }
    }
}

/// The check that the object's kind calls for.
pub fn guard(
    item: &Item,
    operation: &Operation,
    live: &Value,
    inventory: &Inventory,
    results: &Results,
    is_undo: bool,
) -> Option<Review> {
    let (id, [_, after]) = (&item.target.id, objects::sides(item, operation));
    match (Address::from(&item.target).kind, operation) {
        (kind, _) if kind == Kind::QUOTA => {
            let namespace = Namespace { inventory, ..results.namespace(&id.namespace) };
            Some(namespace.review(&id.name, &counts(&after?["spec"]["hard"]), is_undo))
        }
        (kind, Operation::Delete { .. }) if kind == Kind::LIMIT_RANGE => {
            let mut entries =
                inventory.quotas_in(&id.namespace).flat_map(|quota| quota.hard.keys().map(move |entry| (quota, entry)));
            let message = entries.find_map(|(quota, entry)| {
                let Measure::Requests(resource) = Measure::named(entry)? else { return None };
                let relies = |own: &&Workload| {
                    own.id.namespace == id.namespace
                        && own.template.as_ref().is_some_and(|own| resource.of(own.defaulted) > 0.0)
                };
                let workload = &inventory.workloads.values().find(relies)?.id;
                Some(format!(
                    "{workload} relies on its defaults. Without them, quota {} would refuse the pods.",
                    quota.name
                ))
            })?;
            Some(Review::new(CheckKind::LimitRange, Block, message))
        }
        (kind, _) if kind == Kind::NODE_POOL => Some(replacement(&id.name, operation, live, inventory)),
        _ => None,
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
            let (after, touches) = (objects::edited(live, fields), |setting| {
                fields.iter().any(|own| own.path == node_pool::path(setting))
            });
            let requirements: Vec<Requirement> = field(&after, &node_pool::path("requirements")).read();
            let unmatched = nodes
                .iter()
                .filter(|node| touches("requirements") && !requirements.iter().all(|own| own.is_met(&node.labels)))
                .count();
            let used = counts(&live["status"]["resources"]);
            let overrun = counts(&after["spec"]["limits"])
                .into_iter()
                .find(|(name, limit)| touches("limits") && used.get(name) > Some(limit));
            match (unmatched, overrun) {
                _ if touches("expireAfter") => {
                    (Warn, format!("This replaces every node: a new expireAfter marks the pool's {all} as drifted."))
                }
                _ if fields.iter().any(|own| own.path.iter().any(|name| name == "labels")) => (
                    Warn,
                    format!(
                        "This replaces every node: a new label marks the pool's {all} as drifted, and each new one gets it."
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
                _ if touches("requirements") && after["spec"]["disruption"]["consolidationPolicy"] == "WhenEmpty" => (
                    Warn,
                    "Under WhenEmpty, Karpenter replaces no node that is in use, so this alone saves nothing. Set consolidationPolicy to WhenEmptyOrUnderutilized for that.".into(),
                ),
                _ => (Pass, "No node is marked as drifted.".into()),
            }
        }
        _ => (Pass, "The pool has no nodes yet.".into()),
    };
    Review::new(CheckKind::Drift, outcome, message)
}
