//! New requests and limits in pod templates, as a kind of change.

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::action::Resize;
use plimsoll_changes::{Action, Change, ChangeContext, ChangeKind, IsDue, Item, KindRules, Pass, fields, manifest};
use plimsoll_cluster::Json;
use plimsoll_model::{AppResult, ContainerEdit, Target};
use plimsoll_usage::Results;
use serde_json::Value;

use super::{checking, verifying, writing};

pub struct ResizeKind;

#[async_trait]
impl ChangeKind for ResizeKind {
    fn rules(&self) -> KindRules {
        KindRules { has_independent_items: true, resizes_workloads: true, ..KindRules::default() }
    }

    fn render(&self, item: &Item) -> String {
        let before = manifest::object(item, |edit| manifest::whole(&edit.before));
        let after = manifest::object(item, |edit| manifest::whole(&edit.after));
        manifest::diff_of_objects([Some(before), Some(after)])
    }

    fn describe(&self, item: &Item) -> [String; 2] {
        [fields::describe(item, |edit| &edit.before), fields::describe(item, |edit| &edit.after)]
    }
    async fn check(&self, context: &ChangeContext, change: &mut Change, is_due: IsDue<'_>) -> AppResult<()> {
        checking::check(context, change, is_due).await
    }

    async fn begin(&self, pass: &mut Pass<'_>, results: &Results) -> Result<()> {
        writing::begin_wave(pass, results).await
    }

    async fn step(&self, pass: &mut Pass<'_>) -> Result<()> {
        writing::write_wave(pass).await
    }

    async fn verify(&self, pass: &mut Pass<'_>) -> Result<()> {
        verifying::follow(pass).await
    }

    fn reverse(&self, item: &Item, live: &[Option<Value>], change: u64) -> Result<Item, String> {
        let live = live[0].as_ref();
        match (fields::shortfall(live, item), live) {
            (None, Some(object)) => Ok(reversed(item, object, change)),
            (how, _) => Err(how.unwrap_or_default()),
        }
    }
}

/// Puts back the touched fields only: the others may have been changed since, by someone else.
fn reversed(item: &Item, object: &Value, undone: u64) -> Item {
    let container = |edit: &ContainerEdit| {
        let before = fields::live(object, &item.target, edit).unwrap_or_default();
        let mut after = before.clone();
        for field in edit.touched() {
            after.remove(&field);
            after.extend(edit.before.get(&field).map(|quantity| (field, quantity.clone())));
        }
        let evidence = vec![format!("These are the values from before change {undone}.")];
        ContainerEdit { before, recommended: Some(after.clone()), after, evidence, ..edit.clone() }
    };
    let resize = Resize { containers: item.edits().map(container).collect(), ..Resize::default() };
    let target = Target { uid: object.uid().into(), ..item.target.clone() };
    Item { delivery: item.delivery, ..Item::new(Action::Resize(resize), item.workload.clone(), target) }
}
