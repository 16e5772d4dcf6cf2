//! Emptying nodes, as a kind of change.

mod draining;
mod proposing;
#[cfg(test)]
mod tests;

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::{Change, ChangeContext, ChangeKind, IsDue, Pass};
use plimsoll_model::AppResult;
use plimsoll_usage::Results;
pub use proposing::propose_drain;

use crate::cordon::{uncordoning, unschedulable};
use plimsoll_changes::{Action, Item, KindRules, ObjectWrite, Operation, item_for, manifest, objects};
use plimsoll_model::ItemState;
use serde_json::Value;

pub struct DrainKind;

fn cordon_of(item: &Item) -> ObjectWrite {
    ObjectWrite { target: item.target.clone(), operation: Operation::Edit { fields: vec![unschedulable()] } }
}

#[async_trait]
impl ChangeKind for DrainKind {
    fn rules(&self) -> KindRules {
        KindRules { takes_room: true, ..KindRules::default() }
    }

    fn is_evicting(&self, change: &Change) -> bool {
        change.any(&[ItemState::Writing, ItemState::Rolling])
    }

    fn reverse(&self, item: &Item, live: &[Option<Value>], change: u64) -> Result<Item, String> {
        let node = live[0].as_ref().ok_or(objects::MOVED_ON)?;
        let operation = uncordoning(Some(node), change).ok_or(objects::MOVED_ON)?;
        Ok(Item { delivery: item.delivery, ..item_for(Action::Uncordon, node, operation) })
    }

    fn render(&self, item: &Item) -> String {
        manifest::diff_of_objects(objects::sides(&cordon_of(item)))
    }

    fn describe(&self, item: &Item) -> [String; 2] {
        manifest::describe_writes(&[cordon_of(item)])
    }
    async fn check(&self, context: &ChangeContext, change: &mut Change, _: IsDue<'_>) -> AppResult<()> {
        proposing::check_drain(context, change, &context.instance.inventory()).await
    }

    async fn begin(&self, pass: &mut Pass<'_>, _: &Results) -> Result<()> {
        draining::begin_drain(pass).await
    }

    async fn step(&self, pass: &mut Pass<'_>) -> Result<()> {
        if self.is_evicting(&pass.change) { draining::drain(pass).await } else { Ok(()) }
    }

    async fn verify(&self, _: &mut Pass<'_>) -> Result<()> {
        // Each step looks at the pods itself.
        Ok(())
    }
}
