//! Items in format 0, as 0.1.0 stored them in changes and reports. They name no action, and share one set of fields.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::{
    Amount, AutomationGrant, ContainerEdit, Delivery, Disruption, FieldEdit, ItemState, Moment, NodeLayout,
    RepartitionStage, Review, Target, WorkloadId,
};
use serde::Deserialize;
use serde_json::Value;

use crate::action::{
    Action, Automate, Drain, GpuSwap, ObjectWrite, Operation, Repartition, RepartitionProgress, Resize,
    RolloutProgress, Writes,
};
use crate::item::Item;

const SHUT_DOWN_FROM: &str = "plimsoll.io/shut-down-from";

#[derive(Deserialize)]
pub struct ItemV0 {
    workload: WorkloadId,
    target: Target,
    containers: Vec<ContainerEdit>,
    delivery: Delivery,
    checks: Vec<Review>,
    freed: Amount,
    disruption: Disruption,
    state: ItemState,
    note: String,
    trail: TrailV0,
    mandate: Option<AutomationGrant>,
    operation: Option<OperationV0>,
    #[serde(default)]
    manifest: String,
}

#[derive(Deserialize)]
struct TrailV0 {
    /// From before the write while `writing`, and then the one with the values. For a repartition, 1 once relabelled.
    generation: i64,
    written_at: Option<Moment>,
    ready_pods: usize,
    progressed_at: Option<Moment>,
    all_ready_at: Option<Moment>,
    #[serde(default)]
    evicted: BTreeMap<String, usize>,
    stage: Option<RepartitionStage>,
}

#[derive(Deserialize)]
#[serde(tag = "verb", rename_all = "kebab-case")]
enum OperationV0 {
    Create { object: Value },
    Edit { fields: Vec<FieldEdit> },
    Delete { object: Value },
    Drain,
    Partition { before: NodeLayout, after: NodeLayout },
}

pub fn items(old: Vec<ItemV0>) -> Vec<Item> {
    let awaited: BTreeSet<_> = old.iter().flat_map(|item| item.trail.evicted.keys().cloned()).collect();
    let upgrade = |old| {
        let mut item = item(old);
        item.is_owed = matches!(item.action, Action::SwapGpu(_)) && awaited.contains(&item.workload.key());
        item
    };
    old.into_iter().map(upgrade).collect()
}

pub fn item(old: ItemV0) -> Item {
    let TrailV0 { generation, written_at, ready_pods, progressed_at, all_ready_at, evicted, stage } = old.trail;
    let rollout = RolloutProgress { generation, ready_pods, progressed_at: progressed_at.clone(), all_ready_at };
    let writing = |operation: Operation, server_flag, rollout| {
        let action = action_of(&old.target, &operation);
        let list = vec![ObjectWrite { target: old.target.clone(), operation }];
        let writes = Writes { list, made: written_at.iter().len() };
        if old.target.path.is_empty() {
            action(writes)
        } else {
            Action::SwapGpu(GpuSwap { writes, server_flag, rollout })
        }
    };
    let action = match (old.mandate, old.operation) {
        (Some(grant), _) => Action::Automate(Automate { grant, manifest: old.manifest }),
        (_, None) => Action::Resize(Resize {
            containers: old.containers,
            generation_before: generation,
            writing_since: progressed_at,
            rollout,
            ..Resize::default()
        }),
        (_, Some(OperationV0::Drain)) => Action::Drain(Drain { progressed_at, evicted }),
        (_, Some(OperationV0::Partition { before, after })) => {
            let awaiting_swap = evicted.into_keys().collect();
            let progress = RepartitionProgress { stage, progressed_at, is_relabelled: generation != 0, awaiting_swap };
            Action::Repartition(Repartition { before, after, progress })
        }
        (_, Some(OperationV0::Create { object })) => writing(Operation::Create { object }, old.manifest, rollout),
        (_, Some(OperationV0::Edit { fields })) => writing(Operation::Edit { fields }, old.manifest, rollout),
        (_, Some(OperationV0::Delete { object })) => writing(Operation::Delete { object }, old.manifest, rollout),
    };
    let ItemV0 { workload, target, delivery, checks, freed, disruption, state, note, .. } = old;
    Item { delivery, checks, freed, disruption, state, note, written_at, ..Item::new(action, workload, target) }
}

fn action_of(target: &Target, operation: &Operation) -> fn(Writes) -> Action {
    let shutdown_mark = match operation {
        Operation::Edit { fields } => {
            fields.iter().find(|field| field.path.last().is_some_and(|name| name == SHUT_DOWN_FROM))
        }
        _ => None,
    };
    match (shutdown_mark, target.id.kind.as_str()) {
        (Some(mark), _) if mark.after.is_null() => Action::Wake,
        (Some(_), _) => Action::ShutDown,
        (_, "Node") => Action::Uncordon,
        (_, "NodePool") => Action::SetNodePool,
        (_, "ResourceQuota" | "LimitRange") => Action::SetQuota,
        (_, "CapacityBuffer" | "PodTemplate") => Action::SetBuffer,
        _ => Action::SetScaler,
    }
}
