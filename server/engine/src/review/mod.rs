//! What resizing a workload's template would do. docs/changes.md lists the checks.

mod limits;
mod node_fit;
mod quota;
mod side_effects;
#[cfg(test)]
mod tests;
mod together;
pub mod verification;

pub use node_fit::Room;
use plimsoll_model::{Amount, CheckKind, ContainerEdit, Disruption, Field, Outcome, Quantities, Resources, Review};
pub use quota::Headroom;

use crate::inventory::{Inventory, PodShape, Workload};
use crate::quantity;

/// The resources that a pod gets from a template's settings: a missing request takes the limit's value.
pub fn resources_of(quantities: &Quantities) -> Resources {
    let value = |field| quantities.get(&field).and_then(|spelled| quantity::parse(spelled).ok());
    let limit = |field| value(field).filter(|&limit| limit > 0.0);
    let whole = |bytes: f64| bytes.ceil() as u64;
    Resources {
        cpu_request_cores: value(Field::CpuRequest).or(limit(Field::CpuLimit)),
        cpu_limit_cores: limit(Field::CpuLimit),
        memory_request_bytes: value(Field::MemoryRequest).or(limit(Field::MemoryLimit)).map(whole),
        memory_limit_bytes: limit(Field::MemoryLimit).map(whole),
    }
}

/// A workload's pod before and after some edits, with injected sidecars, overhead and LimitRange defaults.
pub struct Resize<'a> {
    inventory: &'a Inventory,
    workload: &'a Workload,
    edits: &'a [ContainerEdit],
    before: PodShape,
    after: PodShape,
    /// False for an export, whose freed quota nothing can count on.
    pub is_imminent: bool,
}

impl<'a> Resize<'a> {
    pub fn new(inventory: &'a Inventory, workload: &'a Workload, edits: &'a [ContainerEdit]) -> Self {
        let shape = |side: fn(&ContainerEdit) -> &Quantities| {
            let mut shape = workload.shape().cloned().unwrap_or_default();
            for container in &mut shape.containers {
                let declared =
                    workload.template.as_ref().and_then(|template| template.shape.container(&container.name));
                container.resources = match edits.iter().find(|edit| edit.container == container.name) {
                    Some(edit) => inventory.admitted(&workload.id.namespace, resources_of(side(edit))),
                    None => declared.map_or(container.resources, |declared| declared.resources),
                };
            }
            // A DaemonSet's pod is pinned to its own node, which says nothing about the next one.
            if let Some(template) = workload.template.as_ref().filter(|_| workload.is_daemon()) {
                shape.placement = template.shape.placement.clone();
            }
            shape
        };
        Self {
            inventory,
            workload,
            edits,
            is_imminent: true,
            before: shape(|edit| &edit.before),
            after: shape(|edit| &edit.after),
        }
    }

    /// Takes this resize's share from `headroom`, so that later ones in the same change see less.
    pub fn checks(&self, room: &Room, headroom: &mut Headroom) -> Vec<Review> {
        vec![
            limits::values(self).review(CheckKind::Values),
            headroom.take(self).review(CheckKind::Quota),
            limits::limit_ranges(self).review(CheckKind::LimitRange),
            room.fit(self).review(CheckKind::NodeFit),
            side_effects::budgets(self).review(CheckKind::Budget),
            side_effects::qos(self).review(CheckKind::Qos),
            side_effects::autoscalers(self).review(CheckKind::Hpa),
        ]
    }

    pub fn disruption(&self) -> Disruption {
        side_effects::disruption(self)
    }

    /// The requests that each pod gives back, with `pod_share` pods in its place. Negative where more is taken.
    pub fn freed_per_pod(&self, pod_share: f64) -> Amount {
        self.before.requests() - self.after.requests() * pod_share
    }
}

struct Finding(Outcome, String);

impl Finding {
    fn pass(message: impl Into<String>) -> Self {
        Self(Outcome::Pass, message.into())
    }

    fn unknown(what: &str) -> Self {
        Self(Outcome::NotRun, format!("{what} cannot be read."))
    }

    /// The gravest outcome among `findings`, with everything that was said at that level.
    fn gravest(findings: impl IntoIterator<Item = Self>, otherwise: &str) -> Self {
        let findings: Vec<_> = findings.into_iter().collect();
        let Some(outcome) = findings.iter().map(|finding| finding.0).max() else { return Self::pass(otherwise) };
        let messages: Vec<_> = findings.into_iter().filter(|finding| finding.0 == outcome).map(|f| f.1).collect();
        Self(outcome, messages.join(" "))
    }

    fn review(self, check: CheckKind) -> Review {
        Review::new(check, self.0, self.1)
    }
}
