//! Repartitioning nodes and swapping workloads' devices, as a kind of change.

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::{Change, ChangeContext, ChangeKind, IsDue, Pass};
use plimsoll_model::AppResult;
use plimsoll_usage::Results;

use super::{checking, rechecking, repartitioning};

use super::items::{repartition, repartition_item};
use plimsoll_changes::action::Repartition;
use plimsoll_changes::{Action, Item, KindRules, Operation, manifest, objects, yaml};
use plimsoll_cluster::Json;
use plimsoll_engine::mig::CONFIG;
use plimsoll_engine::mig::config::entry;
use plimsoll_model::{ItemState, NodeLayout};
use serde_json::{Value, json};

pub struct GpuKind;

fn status(layout: &NodeLayout) -> Value {
    json!({"allocatable": layout.offers})
}

fn reverse_swap(item: &Item, live: &[Option<Value>]) -> Result<Item, String> {
    let mut reversed = objects::reversed(item, live)?;
    let Action::SwapGpu(swap) = &mut reversed.action else { return Ok(reversed) };
    swap.server_flag.clear();
    for write in &mut swap.writes.list {
        let Operation::Edit { fields } = &mut write.operation else { continue };
        // Under `single`, a pod with no selector could be given a slice again.
        for edit in fields.iter_mut().filter(|edit| edit.after.is_null()) {
            if let Some((whole_card, _)) = edit.before.text().split_once("-MIG-") {
                edit.after = whole_card.into();
            }
        }
    }
    Ok(reversed)
}

#[async_trait]
impl ChangeKind for GpuKind {
    fn rules(&self) -> KindRules {
        KindRules { takes_room: true, ..KindRules::default() }
    }

    fn is_evicting(&self, change: &Change) -> bool {
        let mut busy = change.items.iter().filter(|item| matches!(item.state, ItemState::Writing | ItemState::Rolling));
        busy.any(|item| repartition(item).is_some())
    }

    fn reverse(&self, item: &Item, live: &[Option<Value>], _: u64) -> Result<Item, String> {
        let Some(Repartition { before, after, .. }) = repartition(item) else { return reverse_swap(item, live) };
        let node = live[0].as_ref().filter(|node| node.label(CONFIG) == Some(&after.config));
        Ok(repartition_item(node.ok_or(objects::MOVED_ON)?, after.clone(), before.clone()))
    }

    fn render(&self, item: &Item) -> String {
        let Some(Repartition { before, after, .. }) = repartition(item) else { return manifest::diff_of_writes(item) };
        let node = |layout: &NodeLayout| {
            let metadata = json!({"name": item.target.id.name, "labels": {CONFIG: layout.config}});
            yaml(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status(layout)}))
        };
        let mut wanted = node(after);
        if !after.cards.is_empty() {
            wanted += "---\n";
            wanted += &yaml(&json!({"mig-configs": {&after.config: entry(&after.cards)}}));
        }
        manifest::diff(&node(before), &wanted)
    }

    fn describe(&self, item: &Item) -> [String; 2] {
        match repartition(item) {
            Some(Repartition { before, after, .. }) => [before, after].map(|layout| status(layout).to_string()),
            None => manifest::describe_writes(item.writes()),
        }
    }
    async fn check(&self, context: &ChangeContext, change: &mut Change, _: IsDue<'_>) -> AppResult<()> {
        checking::check_slicing(context, change, &context.instance.inventory()).await
    }

    async fn begin(&self, pass: &mut Pass<'_>, _: &Results) -> Result<()> {
        rechecking::begin_gpu_step(pass).await
    }

    async fn step(&self, pass: &mut Pass<'_>) -> Result<()> {
        repartitioning::take_gpu_step(pass).await
    }

    async fn verify(&self, pass: &mut Pass<'_>) -> Result<()> {
        for (index, _) in pass.follow_objects().await? {
            pass.follow_pods(index).await;
        }
        Ok(())
    }
}
