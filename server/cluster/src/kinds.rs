use std::borrow::Cow;

use kube::api::{ApiResource, GroupVersionKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Json;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
}

const fn kind(api_version: &'static str, kind: &'static str) -> Kind {
    Kind { api_version: Cow::Borrowed(api_version), kind: Cow::Borrowed(kind) }
}

impl Kind {
    pub const POD: Self = kind("v1", "Pod");
    pub const NODE: Self = kind("v1", "Node");
    pub const QUOTA: Self = kind("v1", "ResourceQuota");
    pub const LIMIT_RANGE: Self = kind("v1", "LimitRange");
    pub const HPA: Self = kind("autoscaling/v2", "HorizontalPodAutoscaler");
    pub const PDB: Self = kind("policy/v1", "PodDisruptionBudget");
    pub const LEASE: Self = kind("coordination.k8s.io/v1", "Lease");
    pub const VPA: Self = kind("autoscaling.k8s.io/v1", "VerticalPodAutoscaler");
    pub const CLAIM: Self = kind("v1", "PersistentVolumeClaim");
    pub const VOLUME: Self = kind("v1", "PersistentVolume");
    pub const CSI_NODE: Self = kind("storage.k8s.io/v1", "CSINode");
    pub const SCALED_OBJECT: Self = kind("keda.sh/v1alpha1", "ScaledObject");
    pub const NODE_POOL: Self = kind("karpenter.sh/v1", "NodePool");
    pub const NODE_CLAIM: Self = kind("karpenter.sh/v1", "NodeClaim");
    /// Only Karpenter's are watched.
    pub const EVENT: Self = kind("v1", "Event");
    /// Only Cluster Autoscaler's status is watched.
    pub const CONFIG_MAP: Self = kind("v1", "ConfigMap");
    /// The newest version first.
    pub const BUFFERS: [Self; 2] = [
        kind("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer"),
        kind("autoscaling.x-k8s.io/v1alpha1", "CapacityBuffer"),
    ];
    pub const POD_TEMPLATE: Self = kind("v1", "PodTemplate");
    pub const SCALER: Self = kind("plimsoll.io/v1alpha1", "Scaler");
    pub const SIZING_RULE: Self = kind("plimsoll.io/v1alpha1", "SizingRule");
    pub const NAMESPACE: Self = kind("v1", "Namespace");
    pub const GPU_POLICY: Self = kind("nvidia.com/v1", "ClusterPolicy");
    pub const INSTASLICES: [Self; 2] =
        [kind("inference.redhat.com/v1alpha1", "Instaslice"), kind("inference.codeflare.dev/v1alpha1", "Instaslice")];
    pub const ACCELERATOR: Self = kind("inference.redhat.com/v1alpha1", "NodeAccelerator");
    pub const SLICE_CLAIM: Self = kind("inference.redhat.com/v1alpha1", "AllocationClaim");
    /// Never watched.
    pub const SECRET: Self = kind("v1", "Secret");

    pub const NODE_OVERLAY: Self = kind("karpenter.sh/v1alpha1", "NodeOverlay");
    pub const DEPLOYMENT: Self = kind("apps/v1", "Deployment");
    pub const CRON_JOB: Self = kind("batch/v1", "CronJob");
    pub const REPLICA_SET: Self = kind("apps/v1", "ReplicaSet");
    pub const JOB: Self = kind("batch/v1", "Job");
    pub const CONTROLLERS: [Self; 6] = [
        Self::DEPLOYMENT,
        kind("apps/v1", "StatefulSet"),
        kind("apps/v1", "DaemonSet"),
        Self::REPLICA_SET,
        Self::CRON_JOB,
        Self::JOB,
    ];
    const POLICIES: [Self; 5] = [Self::NODE, Self::HPA, Self::QUOTA, Self::LIMIT_RANGE, Self::PDB];
    /// Each is read by one feature, which says itself what is missing.
    const OPTIONAL: [Self; 12] = [
        Self::CLAIM,
        Self::VOLUME,
        Self::CSI_NODE,
        Self::SCALED_OBJECT,
        Self::NODE_POOL,
        Self::NODE_CLAIM,
        Self::EVENT,
        Self::CONFIG_MAP,
        Self::POD_TEMPLATE,
        Self::SCALER,
        Self::NAMESPACE,
        Self::SIZING_RULE,
    ];

    /// The kinds that are always watched. Other owners are watched once something names them.
    pub fn built_in() -> impl Iterator<Item = Self> {
        [Self::POD]
            .into_iter()
            .chain(Self::CONTROLLERS)
            .chain(Self::POLICIES)
            .chain(Self::OPTIONAL)
            .chain(Self::BUFFERS)
            .chain(Self::slicers())
            .chain([Self::GPU_POLICY])
    }

    /// Whether it neither is a pod nor makes any.
    pub fn is_surrounding(&self) -> bool {
        Self::POLICIES.contains(self) || self.is_optional()
    }

    pub fn is_optional(&self) -> bool {
        Self::OPTIONAL.contains(self) || Self::BUFFERS.contains(self) || self.is_of_gpus()
    }

    /// The kinds of InstaSlice and DAS.
    pub fn slicers() -> impl Iterator<Item = Self> {
        Self::INSTASLICES.into_iter().chain([Self::ACCELERATOR, Self::SLICE_CLAIM])
    }

    pub fn is_of_gpus(&self) -> bool {
        *self == Self::GPU_POLICY || Self::slicers().any(|kind| kind == *self)
    }

    /// The kind of an object or of an owner reference.
    pub fn of(object: &Value) -> Self {
        Self {
            api_version: object["apiVersion"].text().to_owned().into(),
            kind: object["kind"].text().to_owned().into(),
        }
    }

    pub fn group_version_kind(&self) -> GroupVersionKind {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        GroupVersionKind::gvk(group, version, &self.kind)
    }

    /// The name that RBAC rules use, such as `deployments.apps`. For a custom kind the plural is a guess.
    pub fn resource_name(&self) -> String {
        let resource = ApiResource::from_gvk(&self.group_version_kind());
        format!("{}.{}", resource.plural, resource.group).trim_end_matches('.').to_owned()
    }
}
