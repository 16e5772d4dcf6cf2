//! New requests and limits in pod templates, as a kind of change.

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::fields;
use plimsoll_changes::{Change, ChangeContext, ChangeKind, IsDue, Pass};
use plimsoll_cluster::Json;
use plimsoll_model::AppResult;
use plimsoll_model::{ContainerEdit, Item, ItemState};
use plimsoll_usage::Results;
use serde_json::Value;

use super::{checking, verifying, writing};

pub struct ResizeKind;

#[async_trait]
impl ChangeKind for ResizeKind {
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

    fn reverse(&self, item: &Item, live: Option<&Value>, change: u64) -> Result<Item, String> {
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
            after.extend(edit.before.get(&field).map(|value| (field, value.clone())));
        }
        let evidence = vec![format!("These are the values from before change {undone}.")];
        ContainerEdit { before, recommended: Some(after.clone()), after, evidence, ..edit.clone() }
    };
    let mut reversed = Item {
        containers: item.edits().map(container).collect(),
        checks: Vec::new(),
        state: ItemState::Pending,
        trail: Default::default(),
        ..item.clone()
    };
    reversed.target.uid = object["metadata"]["uid"].text().into();
    reversed
}
