//! From a stored item to the API's.

use plimsoll_model::{ActionName, ItemView, OperationView, Trail};

use crate::action::{Action, Operation, RolloutProgress};
use crate::item::Item;

impl From<Operation> for OperationView {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Create { object } => Self::Create { object },
            Operation::Edit { fields } => Self::Edit { fields },
            Operation::Delete { object } => Self::Delete { object },
        }
    }
}

fn trail_of(RolloutProgress { generation, ready_pods, progressed_at, all_ready_at }: RolloutProgress) -> Trail {
    Trail { generation, ready_pods, progressed_at, all_ready_at, ..Trail::default() }
}

pub fn view(item: Item) -> ItemView {
    let operation = item.writes().get(item.chief_target()).map(|write| write.operation.clone().into());
    let Item { action, workload, target, delivery, checks, freed, disruption, state, note, written_at, .. } = item;
    let mut view = ItemView {
        action: ActionName::default(),
        workload,
        target,
        containers: Vec::new(),
        hpa: None,
        containers_only: None,
        delivery,
        source: item.source,
        request: item.request,
        checks,
        freed,
        disruption,
        state,
        note,
        trail: Trail::default(),
        mandate: None,
        operation,
        manifest: String::new(),
    };
    view.action = match action {
        Action::Resize(resize) => {
            view.containers_only = resize.is_containers_only();
            view.containers = resize.containers;
            view.hpa = resize.hpa.map(|edit| *edit);
            view.trail = trail_of(resize.rollout);
            ActionName::Resize
        }
        Action::Automate(automate) => {
            view.mandate = Some(automate.grant);
            view.manifest = automate.manifest;
            ActionName::Automate
        }
        Action::Drain(drain) => {
            view.operation = Some(OperationView::Drain);
            view.trail.progressed_at = drain.progressed_at;
            view.trail.evicted = drain.evicted;
            ActionName::Drain
        }
        Action::SwapGpu(swap) => {
            view.manifest = swap.server_flag;
            view.trail = trail_of(swap.rollout);
            ActionName::SwapGpu
        }
        Action::Repartition(repartition) => {
            let progress = repartition.progress;
            view.operation = Some(OperationView::Partition { before: repartition.before, after: repartition.after });
            view.trail.generation = progress.is_relabelled.into();
            view.trail.progressed_at = progress.progressed_at;
            view.trail.evicted = progress.awaiting_swap.into_iter().map(|key| (key, 0)).collect();
            view.trail.stage = progress.stage;
            ActionName::Repartition
        }
        Action::SetQuota(_) => ActionName::SetQuota,
        Action::SetNodePool(_) => ActionName::SetNodePool,
        Action::SetBuffer(_) => ActionName::SetBuffer,
        Action::SetScaler(_) => ActionName::SetScaler,
        Action::ShutDown(_) => ActionName::ShutDown,
        Action::Sleep(_) => ActionName::Sleep,
        Action::Wake(_) => ActionName::Wake,
        Action::Uncordon(_) => ActionName::Uncordon,
    };
    view.trail.written_at = written_at;
    view
}
