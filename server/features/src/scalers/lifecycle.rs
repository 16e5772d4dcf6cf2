//! What a Scaler carries beside its operation: its owner, and the finalizer that lets its hooks finish.

use plimsoll_cluster::{Address, Cluster, ClusterResult, Json, Write, conditional};
use serde_json::{Value, json};

use crate::ownership::Owner;

const FINALIZER: &str = "plimsoll.io/finish-hooks";

pub fn owner(scaler: &Value) -> Option<Owner> {
    scaler.status::<super::Status>().owner
}

/// A patch of the status.
pub fn owned_by(scaler: &Value, owner: Option<&Owner>) -> json_patch::Patch {
    let mut status = scaler.status::<Value>();
    status["owner"] = json!(owner);
    conditional(scaler, [("/status", status)])
}

/// Returns whether it had to write.
pub async fn set_finalizer(cluster: &dyn Cluster, scaler: &Value, is_wanted: bool) -> ClusterResult<bool> {
    let mut finalizers = scaler.metadata().finalizers.unwrap_or_default();
    let is_there = finalizers.iter().any(|name| name == FINALIZER);
    if is_there == is_wanted || (is_wanted && scaler.is_being_deleted()) {
        return Ok(false);
    }
    finalizers.retain(|name| name != FINALIZER);
    finalizers.extend(is_wanted.then(|| FINALIZER.into()));
    let patch = conditional(scaler, [("/metadata/finalizers", json!(finalizers))]);
    cluster.patch(&Address::of(scaler), patch, Write::Real).await.map(|_| true)
}
