//! Who else sets what a change edits.

use plimsoll_changes::Item;
use plimsoll_cluster::{ClusterError, ClusterResult, FIELD_MANAGER, Json, autoscalers, reconciler};
use plimsoll_engine::inventory::{Resource, Workload};
use plimsoll_model::{CheckKind, Delivery, Outcome, Review};
use serde_json::Value;

use crate::vpa::Vpa;

/// Why the VPAs are not known. Where their kind is not installed there are none.
pub fn unlisted(error: &ClusterError) -> Option<String> {
    (!matches!(error, ClusterError::Missing(_)))
        .then(|| format!("VPAs cannot be listed, so one may set these pods' requests: {error}."))
}

pub fn review(object: &Value, workload: Option<&Workload>, vpas: &ClusterResult<Vec<Vpa>>, item: &Item) -> Review {
    let known = review_known(object, workload, vpas.as_deref().unwrap_or_default(), item);
    match vpas.as_ref().err().and_then(unlisted) {
        None => known,
        Some(why) if known.outcome == Outcome::Pass => Review::new(CheckKind::Manager, Outcome::NotRun, why),
        Some(why) => Review::new(CheckKind::Manager, known.outcome, format!("{} {why}", known.message)),
    }
}

fn review_known(object: &Value, workload: Option<&Workload>, vpas: &[Vpa], item: &Item) -> Review {
    let is_overruled = |vpa: &Vpa| {
        item.edits().any(|edit| {
            let controlled = vpa.rule(&edit.container).map(|rule| rule.resources).unwrap_or_default();
            edit.touched()
                .any(|field| controlled.contains(&if field.is_cpu() { Resource::Cpu } else { Resource::Memory }))
        })
    };
    // Beside an HPA, a VPA usually has only the memory.
    if let Some(vpa) =
        vpas.iter().find(|vpa| vpa.competes_for(&item.workload) && (item.hpa().is_none() || is_overruled(vpa)))
    {
        let message = format!("VPA {} sets these pods' requests, whatever the template says.", vpa.name());
        return Review::new(CheckKind::Manager, Outcome::Warn, message);
    }
    review_managers(
        object,
        reconciler(object, workload),
        field_managers(object, |fields| owns_an_edit(fields, item)),
        item,
    )
}

/// A controller that would put an HPA's or a ScaledObject's settings back.
pub fn manager_of_autoscaler(object: &Value) -> Option<String> {
    let owner = object.metadata().owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
    reconciler(object, None).or(owner.map(|owner| format!("{} {}", owner.kind, owner.name)))
}

pub fn review_autoscaler(object: &Value, item: &Item) -> Review {
    let owns_a_setting = |fields: &Value| {
        autoscalers::spec_fields(object).iter().any(|name| fields["f:spec"].get(format!("f:{name}")).is_some())
    };
    let review = review_managers(object, manager_of_autoscaler(object), field_managers(object, owns_a_setting), item);
    Review { message: format!("{} {}: {}", object.kind(), object.name(), review.message), ..review }
}

fn review_managers(object: &Value, reconciler: Option<String>, field_managers: Vec<String>, item: &Item) -> Review {
    let release = object.annotation("meta.helm.sh/release-name");
    let others = field_managers.join(" and ");
    let (outcome, message) = match (reconciler, release) {
        (Some(name), _) if item.delivery != Delivery::Apply => {
            (Outcome::Pass, format!("{name} manages this object, so the values go through its source."))
        }
        _ if item.delivery != Delivery::Apply => (Outcome::Pass, "Plimsoll writes nothing to it.".into()),
        (Some(name), _) => {
            (Outcome::Warn, format!("{name} manages this object and is likely to put the old values back."))
        }
        (None, Some(name)) => {
            (Outcome::Warn, format!("The next upgrade of Helm release {name} may put the old values back."))
        }
        _ if !others.is_empty() => (
            Outcome::Warn,
            format!("These fields were set by {others}. Update that manifest too, or its next apply undoes this."),
        ),
        _ => (Outcome::Pass, "Nothing else is known to manage these fields.".into()),
    };
    Review::new(CheckKind::Manager, outcome, message)
}

fn owns_an_edit(fields: &Value, item: &Item) -> bool {
    let spec = item.target.path.iter().fold(fields, |value, field| &value[format!("f:{field}")]);
    item.edits().any(|edit| {
        let list = &spec[format!("f:{}", edit.list())];
        let container = &list[format!("k:{{\"name\":\"{}\"}}", edit.container)];
        let owns =
            |(section, name)| container["f:resources"][format!("f:{section}")].get(format!("f:{name}")).is_some();
        let owns_flags = ["f:command", "f:args", "f:env"].iter().any(|field| container.get(field).is_some());
        // A custom resource's list may be owned whole.
        list.as_object().is_some_and(|members| members.is_empty())
            || edit.touched().map(|field| field.path()).any(owns)
            || (owns_flags && !edit.flags.is_empty())
    })
}

/// The managers whose fields `owns_a_field` picks, but for Plimsoll and one-off kubectl commands.
fn field_managers(object: &Value, owns_a_field: impl Fn(&Value) -> bool) -> Vec<String> {
    let is_one_off = |name: &str| name == FIELD_MANAGER || (name.starts_with("kubectl-") && !name.ends_with("-apply"));
    let entries = object.metadata().managed_fields.into_iter().flatten();
    let owners = entries.filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| owns_a_field(&fields.0)));
    owners.filter_map(|entry| entry.manager).filter(|name| !is_one_off(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vpas_that_cannot_be_listed_are_no_pass() {
        let item =
            Item::new(plimsoll_changes::Action::Resize(Default::default()), Default::default(), Default::default());
        let outcome = |error| review(&Value::Null, None, &Err(error), &item).outcome;
        assert_eq!(outcome(ClusterError::Refused("forbidden".into())), Outcome::NotRun);
        assert_eq!(outcome(ClusterError::Missing("no such kind".into())), Outcome::Pass);
    }
}
