//! Changes as 0.1.0 stored them, whose items name no action.

use plimsoll_model::{Action, Item, Operation};

const SHUT_DOWN_FROM: &str = "plimsoll.io/shut-down-from";

pub fn action_of(item: &Item) -> Action {
    let operation = match &item.operation {
        _ if item.mandate.is_some() => return Action::Automate,
        None => return Action::Resize,
        Some(operation) => operation,
    };
    let shutdown_mark = match operation {
        Operation::Edit { fields } => {
            fields.iter().find(|field| field.path.last().is_some_and(|name| name == SHUT_DOWN_FROM))
        }
        _ => None,
    };
    match (operation, shutdown_mark, item.target.id.kind.as_str()) {
        (Operation::Drain, ..) => Action::Drain,
        (Operation::Partition { .. }, ..) => Action::Repartition,
        _ if !item.target.path.is_empty() => Action::SwapGpu,
        (_, Some(mark), _) if mark.after.is_null() => Action::Wake,
        (_, Some(_), _) => Action::ShutDown,
        (.., "Node") => Action::Uncordon,
        (.., "NodePool") => Action::SetNodePool,
        (.., "ResourceQuota" | "LimitRange") => Action::SetQuota,
        (.., "CapacityBuffer" | "PodTemplate") => Action::SetBuffer,
        _ => Action::SetScaler,
    }
}
