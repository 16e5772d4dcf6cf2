//! New requests and limits in pod templates, as a kind of change.

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::action::Resize;
use plimsoll_changes::{
    Action, Change, ChangeContext, ChangeKind, IsDue, Item, KindRules, Pass, fields, hpa, manifest,
};
use plimsoll_cluster::Json;
use plimsoll_model::{AppResult, ContainerEdit, FlagEdit, HpaEdit, Target};
use plimsoll_usage::Results;
use serde_json::Value;

use super::{checking, hpa_writes, verifying, writing};

pub struct ResizeKind;

#[async_trait]
impl ChangeKind for ResizeKind {
    fn rules(&self) -> KindRules {
        KindRules { has_independent_items: true, resizes_workloads: true, ..KindRules::default() }
    }

    fn render(&self, item: &Item) -> String {
        let before = manifest::object(item, |edit| manifest::whole(&edit.before));
        let after = manifest::object(item, |edit| manifest::whole(&edit.after));
        let mut template = manifest::diff_of_objects([Some(before), Some(after)]);
        for (edit, flag) in item.edits().flat_map(|edit| edit.flags.iter().map(move |flag| (edit, flag))) {
            let [before, after] = [&flag.before, &flag.after].map(|value| flag.flag.spelled(value));
            template += &format!(" # In the arguments or environment of {}\n-{before}\n+{after}\n", edit.container);
        }
        let parts = (!item.edits_only_hpa()).then_some(template).into_iter().chain(item.hpa().map(hpa::diff));
        parts.collect::<Vec<_>>().join(" ---\n")
    }

    fn describe(&self, item: &Item) -> [String; 2] {
        fields::describe(item)
    }
    async fn check(&self, context: &ChangeContext, change: &mut Change, is_due: IsDue<'_>) -> AppResult<()> {
        checking::check(context, change, is_due).await
    }

    async fn begin(&self, pass: &mut Pass<'_>, results: &Results) -> Result<()> {
        writing::begin_wave(pass, results).await
    }

    async fn step(&self, pass: &mut Pass<'_>) -> Result<()> {
        hpa_writes::finish(pass).await;
        writing::write_wave(pass).await
    }

    async fn verify(&self, pass: &mut Pass<'_>) -> Result<()> {
        verifying::follow(pass).await
    }

    fn reverse(&self, item: &Item, live: &[Option<Value>], change: u64) -> Result<Item, String> {
        let hpa = item.hpa().map(|edit| reversed_hpa(edit, live[1].as_ref(), change)).transpose()?.flatten();
        let template = live[0].as_ref();
        let containers = match (fields::shortfall(template, item), template) {
            (None, Some(object)) => reversed(item, object, change),
            // Only the HPA was written.
            _ if hpa.is_some() && fields::staleness(template, item).is_none() => Vec::new(),
            (how, _) => return Err(how.unwrap_or_default()),
        };
        if containers.is_empty() && hpa.is_none() {
            return Err("It has the old values already.".into());
        }
        let resize = Resize { containers, hpa: hpa.map(Box::new), ..Resize::default() };
        let target = Target { uid: template.map_or("", Json::uid).into(), ..item.target.clone() };
        Ok(Item { delivery: item.delivery, ..Item::new(Action::Resize(resize), item.workload.clone(), target) })
    }
}

/// `None` where the HPA still has its old settings.
fn reversed_hpa(edit: &HpaEdit, object: Option<&Value>, undone: u64) -> Result<Option<HpaEdit>, String> {
    if let Some(how) = hpa::difference(object, edit, &[&edit.after, &edit.widened(), &edit.before]) {
        return Err(how);
    }
    Ok(object.filter(|object| hpa::live(object) != edit.before || edit.before == edit.after).map(|object| HpaEdit {
        target: Target { uid: object.uid().into(), ..edit.target.clone() },
        before: hpa::live(object),
        after: edit.before.clone(),
        plan: None,
        pod_share: 1.0 / edit.pod_share,
        evidence: format!("These are the settings from before change {undone}."),
    }))
}

/// Puts back the touched fields only: the others may have been changed since, by someone else.
fn reversed(item: &Item, object: &Value, undone: u64) -> Vec<ContainerEdit> {
    let container = |edit: &ContainerEdit| {
        let before = fields::live(object, &item.target, edit).unwrap_or_default();
        let mut after = before.clone();
        for field in edit.touched() {
            after.remove(&field);
            after.extend(edit.before.get(&field).map(|quantity| (field, quantity.clone())));
        }
        let evidence = vec![format!("These are the values from before change {undone}.")];
        let back = |flag: &FlagEdit| FlagEdit {
            flag: flag.flag,
            before: flag.after.clone(),
            after: flag.before.clone(),
            least_limit: None,
        };
        let flags = edit.flags.iter().map(back).collect();
        ContainerEdit { before, recommended: Some(after.clone()), after, evidence, flags, ..edit.clone() }
    };
    item.edits().map(container).collect()
}
