//! The fields of `k8s-openapi`'s pod that are asked for most, without its layers of options.

use k8s_openapi::api::core::v1::Pod;

pub trait PodFields {
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn phase(&self) -> &str;
    fn ip(&self) -> Option<&str>;
    fn node_name(&self) -> Option<&str>;
    fn is_terminating(&self) -> bool;
    fn has_finished(&self) -> bool;
    /// And not terminating.
    fn is_ready(&self) -> bool;
    /// In Unix seconds.
    fn created_at(&self) -> Option<i64>;
}

impl PodFields for Pod {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    fn phase(&self) -> &str {
        self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
    }

    fn ip(&self) -> Option<&str> {
        self.status.as_ref()?.pod_ip.as_deref()
    }

    fn node_name(&self) -> Option<&str> {
        self.spec.as_ref()?.node_name.as_deref()
    }

    fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn has_finished(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    fn is_ready(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        !self.is_terminating() && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    fn created_at(&self) -> Option<i64> {
        Some(self.metadata.creation_timestamp.as_ref()?.0.as_second())
    }
}
