//! The kinds of change that create, edit or delete whole objects in order. They differ only in their rules.

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_cluster::reconciler;
use plimsoll_common::internal;
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{AppResult, CheckKind, Delivery, ItemState, Outcome, Review};
use plimsoll_usage::Results;
use serde_json::Value;

use crate::action::{Action, ObjectWrite};
use crate::context::ChangeContext;
use crate::executor::{IN_FORCE, Pass};
use crate::item::Item;
use crate::record::Change;
use crate::{ChangeKind, IsDue, KindRules, objects};

/// What a kind's own check is made against.
pub struct Reviewed<'a> {
    pub context: &'a ChangeContext,
    /// Each item's chief object.
    pub live: &'a [Option<Value>],
    pub inventory: &'a Inventory,
    pub results: &'a Results,
}

#[async_trait]
pub trait ObjectRules: Send + Sync {
    fn rules(&self) -> KindRules {
        KindRules::default()
    }

    /// The action that takes this one back, given the same one with its writes reversed.
    fn opposite(&self, action: Action) -> Action {
        action
    }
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
    fn rules(&self) -> KindRules {
        self.0.rules()
    }

    fn reverse(&self, item: &Item, live: &[Option<Value>], _: u64) -> Result<Item, String> {
        let reversed = objects::reversed(item, live)?;
        Ok(Item { action: self.0.opposite(reversed.action), ..reversed })
    }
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
        let mut all_objects = Vec::new();
        for index in 0..pass.change.items.len() {
            let Some(objects) = pass.look_at_all(index).await? else { return Ok(()) };
            live.push(objects[pass.change.items[index].chief_target()].clone());
            all_objects.push(objects);
        }
        let reviewed =
            Reviewed { context: pass.context, live: &live, inventory: &pass.context.instance.inventory(), results };
        // On a copy, since the stored checks stay as the approver saw them.
        let reviews = self.0.review(&reviewed, &mut pass.change.clone()).await?;
        pass.begin_objects(all_objects, reviews).await;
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

/// Replaces each item's checks with its dry run and who else manages it. Returns each item's chief object.
async fn try_objects(context: &ChangeContext, change: &mut Change) -> AppResult<Vec<Option<Value>>> {
    let mut objects = Vec::new();
    for item in &mut change.items {
        let writes = item.writes().to_vec();
        objects.push(try_writes(context, item, &writes).await?);
    }
    Ok(objects)
}

/// The gravest of the dry runs stands for them all.
pub async fn try_writes(context: &ChangeContext, item: &mut Item, writes: &[ObjectWrite]) -> AppResult<Option<Value>> {
    let mut objects = Vec::new();
    let mut dry_runs = Vec::new();
    for write in writes {
        let (live, dry_run) = context.try_write(item, &write.target, &write.operation).await?;
        objects.push(live);
        dry_runs.push(dry_run);
        if item.state == ItemState::Stale {
            break;
        }
    }
    item.checks = dry_runs.into_iter().max_by_key(|review| review.outcome).into_iter().collect();
    if let Some(name) = objects.iter().flatten().find_map(|live| reconciler(live, None)) {
        let (outcome, effect) = match item.delivery {
            Delivery::Export | Delivery::PullRequest => (Outcome::Pass, ", so the values go through its source"),
            Delivery::Apply => (Outcome::Warn, " and is likely to put the old values back"),
        };
        item.checks.push(Review::new(CheckKind::Manager, outcome, format!("{name} manages this object{effect}.")));
    }
    item.disruption.summary = "Plimsoll restarts no pod.".into();
    Ok(objects.into_iter().nth(item.chief_target()).flatten())
}
