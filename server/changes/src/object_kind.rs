//! The kinds of change that create, edit or delete whole objects in order. They differ only in their rules.

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_common::internal;
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{AppResult, CheckKind, Delivery, ItemState, Outcome, Review};
use plimsoll_usage::Results;
use serde_json::Value;

use crate::context::ChangeContext;
use crate::executor::{IN_FORCE, Pass};
use crate::reconcilers::reconciler;
use crate::record::Change;
use crate::{ChangeKind, IsDue};

/// What a kind's own check is made against.
pub struct Reviewed<'a> {
    pub context: &'a ChangeContext,
    /// Each item's object.
    pub live: &'a [Option<Value>],
    pub inventory: &'a Inventory,
    pub results: &'a Results,
}

#[async_trait]
pub trait ObjectRules: Send + Sync {
    /// For each item, the check that its kind calls for beyond the dry run. It runs again before the first write.
    async fn review(&self, _reviewed: &Reviewed<'_>, change: &mut Change) -> Result<Vec<Option<Review>>> {
        Ok(vec![None; change.items.len()])
    }

    /// How far an item has come whose object has the values. The object is null if it was deleted.
    fn uptake(&self, _pass: &mut Pass<'_>, _index: usize, _object: &Value) -> (ItemState, String) {
        (ItemState::Verified, IN_FORCE.into())
    }
}

/// For objects that need only the dry run.
pub struct NoRules;

impl ObjectRules for NoRules {}

pub struct ObjectKind<R>(pub R);

#[async_trait]
impl<R: ObjectRules> ChangeKind for ObjectKind<R> {
    async fn check(&self, context: &ChangeContext, change: &mut Change, _: IsDue<'_>) -> AppResult<()> {
        let results = context.instance.results()?;
        let live = try_objects(context, change).await?;
        let reviewed = Reviewed { context, live: &live, inventory: &context.instance.inventory(), results: &results };
        let reviews = self.0.review(&reviewed, change).await.map_err(internal)?;
        for (item, review) in change.items.iter_mut().zip(reviews) {
            item.checks.extend(review);
        }
        Ok(())
    }

    async fn begin(&self, pass: &mut Pass<'_>, results: &Results) -> Result<()> {
        let mut live = Vec::new();
        for index in 0..pass.change.items.len() {
            let Some(object) = pass.look(index).await? else { return Ok(()) };
            live.push(object);
        }
        let reviewed =
            Reviewed { context: pass.context, live: &live, inventory: &pass.context.instance.inventory(), results };
        // On a copy, since the stored checks stay as the approver saw them.
        let reviews = self.0.review(&reviewed, &mut pass.change.clone()).await?;
        pass.begin_objects(live, reviews).await;
        Ok(())
    }

    async fn step(&self, pass: &mut Pass<'_>) -> Result<()> {
        pass.write_objects().await
    }

    async fn verify(&self, pass: &mut Pass<'_>) -> Result<()> {
        for (index, object) in pass.follow_objects().await? {
            let (state, note) = self.0.uptake(pass, index, &object);
            pass.set(index, state, note).await;
        }
        Ok(())
    }
}

/// Replaces each item's checks with its dry run and who else manages it. Returns the objects.
pub async fn try_objects(context: &ChangeContext, change: &mut Change) -> AppResult<Vec<Option<Value>>> {
    let mut objects = Vec::new();
    for item in &mut change.items {
        let operation = item.operation.clone().expect("it is of a kind that writes objects");
        let (live, dry_run) = context.try_out(item, &operation).await?;
        item.checks = vec![dry_run];
        if let Some(name) = live.as_ref().and_then(|live| reconciler(live, None)) {
            let (outcome, message) = match item.delivery {
                Delivery::Export => {
                    (Outcome::Pass, format!("{name} manages this object, so the values go through its source."))
                }
                Delivery::Apply => {
                    (Outcome::Warn, format!("{name} manages this object and is likely to put the old values back."))
                }
            };
            item.checks.push(Review::new(CheckKind::Manager, outcome, message));
        }
        item.disruption.summary = "Plimsoll restarts no pod.".into();
        objects.push(live);
    }
    Ok(objects)
}
