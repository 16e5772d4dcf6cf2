//! Whether a VPA sets the requests that a change edits.

use plimsoll_changes::Item;
use plimsoll_cluster::{ClusterError, ClusterResult, FIELD_MANAGER, Json, reconciler};
use plimsoll_engine::inventory::Workload;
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
    if let Some(vpa) = vpas.iter().find(|vpa| vpa.competes_for(&item.workload)) {
        let message = format!("VPA {} sets these pods' requests, whatever the template says.", vpa.name());
        return Review::new(CheckKind::Manager, Outcome::Warn, message);
    }
    let release = object.annotation("meta.helm.sh/release-name");
    let others = field_managers(object, item).join(" and ");
    let (outcome, message) = match (reconciler(object, workload), release) {
        (Some(name), _) if item.delivery == Delivery::Export => {
            (Outcome::Pass, format!("{name} manages this object, so the values go through its source."))
        }
        _ if item.delivery == Delivery::Export => (Outcome::Pass, "Plimsoll writes nothing to it.".into()),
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

/// The field managers of the touched settings, but for Plimsoll and one-off kubectl commands.
fn field_managers(object: &Value, item: &Item) -> Vec<String> {
    let owns_a_field = |fields: &Value| {
        let spec = item.target.path.iter().fold(fields, |value, field| &value[format!("f:{field}")]);
        item.edits().any(|edit| {
            let list = &spec[format!("f:{}", edit.list())];
            let resources = &list[format!("k:{{\"name\":\"{}\"}}", edit.container)]["f:resources"];
            let owns = |(section, name)| resources[format!("f:{section}")].get(format!("f:{name}")).is_some();
            // A custom resource's list may be owned whole.
            list.as_object().is_some_and(|members| members.is_empty())
                || edit.touched().map(|field| field.path()).any(owns)
        })
    };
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
