//! Kubernetes Events about what Plimsoll did.

use plimsoll_common::random::digest;
use plimsoll_model::{Moment, Target};
use serde_json::json;

use crate::{Cluster, ClusterError, FIELD_MANAGER, Write};

pub struct Event<'a> {
    pub about: &'a Target,
    pub reason: &'a str,
    pub message: String,
    pub is_warning: bool,
    pub at: &'a Moment,
    /// The same for a second attempt at the same Event, so that a restart cannot repeat it.
    pub occasion: String,
}

impl Event<'_> {
    /// Failing to leave one stops nothing.
    pub async fn leave(self, cluster: &dyn Cluster) {
        let Target { api_version, id, uid, .. } = self.about;
        let name = format!("plimsoll.{}", &digest(&format!("{id} {} {}", self.reason, self.occasion))[..24]);
        let home = if id.namespace.is_empty() { "default" } else { &id.namespace };
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": name, "namespace": home},
            "involvedObject": {
                "apiVersion": api_version, "kind": id.kind, "namespace": id.namespace, "name": id.name, "uid": uid
            },
            "type": if self.is_warning { "Warning" } else { "Normal" }, "reason": self.reason, "count": 1,
            "message": self.message.chars().take(1000).collect::<String>(), "source": {"component": FIELD_MANAGER},
            "firstTimestamp": self.at, "lastTimestamp": self.at,
        });
        if let Err(error @ (ClusterError::Refused(_) | ClusterError::Unreachable(_))) =
            cluster.create(event, Write::Real).await
        {
            tracing::warn!("no Event was left on {id}: {error}");
        }
    }
}
