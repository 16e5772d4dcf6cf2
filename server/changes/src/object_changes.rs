//! Proposing changes to whole objects: quotas, NodePools, buffers and the like.

use plimsoll_cluster::{Address, Json, Write, reconciler};
use plimsoll_model::{AppError, AppResult, Basis, Caller, Delivery, FieldEdit, WorkloadId};
use plimsoll_store::Batch;
use serde_json::Value;

use crate::action::{Action, Operation};
use crate::item::Item;
use crate::objects::{self, Path, field, same};
use crate::{Change, ChangeService, ObjectWrite, Writes};

/// One of the variants of [`Action`] that hold writes alone.
pub type MakeAction = fn(Writes) -> Action;

/// An object without a namespace needs a role in all of them.
pub fn item_about(action: Action, object: &Value) -> Item {
    let target = Address::target_of(object);
    let workload = WorkloadId {
        namespace: if object.namespace().is_empty() { "*" } else { object.namespace() }.into(),
        ..target.id.clone()
    };
    Item::new(action, workload, target)
}

/// An item of one write.
pub fn item_for(action: MakeAction, object: &Value, operation: Operation) -> Item {
    item_about(action(Writes::new(vec![ObjectWrite { target: Address::target_of(object), operation }])), object)
}

impl ChangeService {
    /// Each object is created whole, or where it exists gets the values at its paths.
    pub async fn propose_objects(
        &self,
        caller: &Caller,
        action: MakeAction,
        title: String,
        wanted: Vec<(Value, Vec<Path>)>,
    ) -> AppResult<u64> {
        let mut items = Vec::new();
        for (object, paths) in wanted {
            let live = self.live(&Address::of(&object)).await?;
            let is_managed = live.as_ref().is_some_and(|live| reconciler(live, None).is_some());
            let delivery =
                if is_managed || self.context.cluster.is_read_only() { Delivery::Export } else { Delivery::Apply };
            let item = match live {
                None => Some(item_for(action, &object, Operation::Create { object: object.clone() })),
                Some(live) => self.edit_of(action, &live, &object, paths).await,
            };
            items.extend(item.map(|item| Item { delivery, ..item }));
        }
        if items.is_empty() {
            return Err(AppError::Invalid("Nothing would change.".into()));
        }
        let wave_size = items.len();
        self.propose_items(caller, title, items, wave_size).await
    }

    pub async fn propose_deletion(
        &self,
        caller: &Caller,
        action: MakeAction,
        title: String,
        live: &Value,
    ) -> AppResult<u64> {
        self.propose_items(
            caller,
            title,
            vec![item_for(action, live, Operation::Delete { object: objects::manifest(live) })],
            1,
        )
        .await
    }

    pub async fn propose_items(
        &self,
        caller: &Caller,
        title: String,
        items: Vec<Item>,
        wave_size: usize,
    ) -> AppResult<u64> {
        let change = Change { wave_size, ..self.blank(caller, Basis::default(), items, Vec::new()) };
        self.propose(caller, title, change).await
    }

    /// Checks a change that `blank` made, and stores it for review.
    pub async fn propose(&self, caller: &Caller, title: String, mut change: Change) -> AppResult<u64> {
        let mut batch = Batch::default();
        change.summary.title = title.chars().take(200).collect();
        self.check(&mut change, |_| true).await?;
        let id = self.stage(caller, &mut change, &mut batch).await?;
        self.context.instance.store.commit(&batch).await.map_err(plimsoll_common::internal)?;
        Ok(id)
    }

    /// With the values as the API server would store them, defaults included, so that the review shows those.
    async fn edit_of(&self, action: MakeAction, live: &Value, wanted: &Value, paths: Vec<Path>) -> Option<Item> {
        let edits = |from: &Value| {
            let edit = |path: &Path| FieldEdit {
                before: field(live, path).clone(),
                after: field(from, path).clone(),
                path: path.clone(),
            };
            paths.iter().map(edit).filter(|edit| !same(&edit.before, &edit.after)).collect::<Vec<_>>()
        };
        let stored =
            objects::write(&*self.context.cluster, &Operation::Edit { fields: edits(wanted) }, live, Write::DryRun)
                .await;
        let fields = edits(stored.as_ref().unwrap_or(wanted));
        (!fields.is_empty()).then(|| item_for(action, live, Operation::Edit { fields }))
    }
}
