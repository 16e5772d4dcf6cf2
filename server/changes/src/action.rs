//! What an item does, with all that it must remember across a restart. This is the stored form.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::{
    AutomationGrant, ContainerEdit, FieldEdit, HpaEdit, Moment, NodeLayout, RepartitionStage, SleepSchedule, Target,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Resize(Resize),
    Automate(Automate),
    SetQuota(Writes),
    SetNodePool(Writes),
    SetBuffer(Writes),
    SetScaler(Writes),
    ShutDown(Writes),
    Wake(Writes),
    Uncordon(Writes),
    Drain(Drain),
    SwapGpu(GpuSwap),
    Repartition(Repartition),
    Sleep(SleepSchedule),
}

/// New requests, limits and flags in a pod template, and the HPA's settings that go with them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resize {
    pub containers: Vec<ContainerEdit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hpa: Option<Box<HpaEdit>>,
    #[serde(default)]
    pub hpa_stage: HpaStage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alternative: Option<Alternative>,
    /// The object's, when it was last seen without the values.
    pub generation_before: i64,
    pub writing_since: Option<Moment>,
    pub rollout: RolloutProgress,
}

/// How far the writes to a resize's HPA have come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HpaStage {
    #[default]
    Untouched,
    /// It has the roomier of each old and new setting, while the pods are replaced.
    Widened,
    /// The pods are verified, so it may get the new settings. The write may or may not have happened.
    Due,
    Written,
}

/// Where advice also changes the HPA or a flag, a resize has it with those or without. This is the one not chosen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alternative {
    pub is_containers_only: bool,
    pub containers: Vec<ContainerEdit>,
    pub hpa: Option<Box<HpaEdit>>,
}

impl Resize {
    /// `None` where there is no choice.
    pub fn is_containers_only(&self) -> Option<bool> {
        self.alternative.as_ref().map(|other| !other.is_containers_only)
    }
}

/// How far a new pod template has reached the pods.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RolloutProgress {
    /// The object's generation that holds the values.
    pub generation: i64,
    pub ready_pods: usize,
    pub progressed_at: Option<Moment>,
    pub all_ready_at: Option<Moment>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Automate {
    pub grant: AutomationGrant,
    /// What it sets up, as YAML.
    pub manifest: String,
}

/// Writes to different objects, made in order, with one verification and one undo.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Writes {
    pub list: Vec<ObjectWrite>,
    /// How many of them are known to have been made.
    pub made: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ObjectWrite {
    pub target: Target,
    pub operation: Operation,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Create {
        object: Value,
    },
    Edit {
        fields: Vec<FieldEdit>,
    },
    /// Only while it still holds what `object` does.
    Delete {
        object: Value,
    },
}

/// Cordons a node and evicts its pods.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    /// `None` while it waits its turn.
    pub progressed_at: Option<Moment>,
    /// The workloads that it has evicted pods of, by key, with how many were ready before.
    pub evicted: BTreeMap<String, usize>,
}

/// Has a pod template ask for another device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GpuSwap {
    pub writes: Writes,
    /// The model server's flag that must change with it.
    pub server_flag: String,
    pub rollout: RolloutProgress,
}

/// Evicts a node's GPU pods, and has its mig-manager lay the cards out anew.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Repartition {
    pub before: NodeLayout,
    pub after: NodeLayout,
    pub progress: RepartitionProgress,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RepartitionProgress {
    pub stage: Option<RepartitionStage>,
    pub progressed_at: Option<Moment>,
    pub is_relabelled: bool,
    /// The workloads, by key, whose pods have no device until their swap.
    pub awaiting_swap: BTreeSet<String>,
}

impl Writes {
    pub fn new(list: Vec<ObjectWrite>) -> Self {
        Self { list, made: 0 }
    }
}

impl RolloutProgress {
    pub fn new(generation: i64, now: Moment) -> Self {
        Self { generation, progressed_at: Some(now), ..Self::default() }
    }
}

/// A pattern for the actions that are their writes and nothing else.
macro_rules! only_writes {
    ($writes:ident) => {
        Action::SetQuota($writes)
            | Action::SetNodePool($writes)
            | Action::SetBuffer($writes)
            | Action::SetScaler($writes)
            | Action::ShutDown($writes)
            | Action::Wake($writes)
            | Action::Uncordon($writes)
    };
}

impl Action {
    pub fn writes(&self) -> Option<&Writes> {
        match self {
            only_writes!(writes) | Self::SwapGpu(GpuSwap { writes, .. }) => Some(writes),
            Self::Resize(_) | Self::Automate(_) | Self::Drain(_) | Self::Repartition(_) | Self::Sleep(_) => None,
        }
    }

    pub fn writes_mut(&mut self) -> Option<&mut Writes> {
        match self {
            only_writes!(writes) | Self::SwapGpu(GpuSwap { writes, .. }) => Some(writes),
            Self::Resize(_) | Self::Automate(_) | Self::Drain(_) | Self::Repartition(_) | Self::Sleep(_) => None,
        }
    }

    pub fn rollout_mut(&mut self) -> Option<&mut RolloutProgress> {
        match self {
            Self::Resize(Resize { rollout, .. }) | Self::SwapGpu(GpuSwap { rollout, .. }) => Some(rollout),
            _ => None,
        }
    }
}
