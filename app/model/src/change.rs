//! A reviewed change to the cluster, as the API shows it. `server/changes` has the stored form.

use std::collections::BTreeMap;

use crate::{
    Amount, AutomationGrant, Basis, Chart, Cost, DataOrigin, FlagEdit, GitSource, HpaEdit, Moment, OperationView,
    Paged, Prices, RequestLink, WorkloadId, keyed_enum, records,
};

keyed_enum! {
    ChangeState {
        Draft = ("draft", "Draft"),
        Proposed = ("proposed", "Awaiting review"),
        Approved = ("approved", "Approved"),
        Applying = ("applying", "Applying"),
        AwaitingGit = ("awaiting-git", "Awaiting Git"),
        /// Written, but no pod has shown it yet.
        Applied = ("applied", "Applied, awaiting pods"),
        Verified = ("verified", "Verified"),
        Stopped = ("stopped", "Stopped"),
        Stale = ("stale", "Stale"),
        Drifted = ("drifted", "Drifted"),
        Superseded = ("superseded", "Superseded"),
        Rejected = ("rejected", "Rejected"),
        Withdrawn = ("withdrawn", "Withdrawn"),
    }
}

keyed_enum! {
    ItemState {
        Pending = ("pending", "Not started"),
        /// The intent to write is recorded; the write may or may not have happened.
        Writing = ("writing", "Writing"),
        Rolling = ("rolling", "Rolling out"),
        AwaitingGit = ("awaiting-git", "Awaiting Git"),
        Dormant = ("dormant", "Awaiting pods"),
        Verified = ("verified", "Verified"),
        Stuck = ("stuck", "Stuck"),
        Failed = ("failed", "Failed"),
        Stale = ("stale", "Stale"),
        Skipped = ("skipped", "Not written"),
        Drifted = ("drifted", "Drifted"),
        Superseded = ("superseded", "Superseded"),
    }
}

keyed_enum! {
    /// What an item does.
    #[derive(Default)]
    ActionName {
        #[default]
        Resize = ("resize", "Resize"),
        Automate = ("automate", "Turn automation on"),
        SetQuota = ("set-quota", "Set a quota"),
        SetNodePool = ("set-node-pool", "Set up a NodePool"),
        SetBuffer = ("set-buffer", "Set up a buffer"),
        SetScaler = ("set-scaler", "Set up a Scaler"),
        ShutDown = ("shut-down", "Shut down"),
        Wake = ("wake", "Wake"),
        Drain = ("drain", "Drain"),
        Uncordon = ("uncordon", "Uncordon"),
        SwapGpu = ("swap-gpu", "Swap the GPU"),
        Repartition = ("repartition", "Repartition"),
        Sleep = ("sleep", "Start a sleep schedule"),
    }
}

keyed_enum! {
    Delivery {
        Apply = ("apply", "Write to the cluster"),
        Export = ("export", "Export for Git"),
        PullRequest = ("pull-request", "Pull request"),
    }
}

impl Delivery {
    /// For an object that a controller would put back.
    pub fn through_git(self) -> Self {
        if self == Self::Apply { Self::Export } else { self }
    }
}

keyed_enum! {
    Outcome {
        Pass = ("pass", "Passed"),
        NotRun = ("not-run", "Not run"),
        Warn = ("warn", "Warning"),
        Block = ("block", "Blocks"),
    }
}

keyed_enum! {
    CheckKind {
        Vpa = ("vpa", "VPA"),
        Containers = ("containers", "Containers"),
        Replicas = ("replicas", "Running pods"),
        Values = ("values", "Values"),
        DryRun = ("dry-run", "Server-side dry run"),
        Quota = ("quota", "Quota"),
        LimitRange = ("limit-range", "LimitRange"),
        NodeFit = ("node-fit", "Node fit"),
        Budget = ("disruption-budget", "Disruption budget"),
        Qos = ("qos", "QoS class"),
        Hpa = ("hpa", "HPA"),
        Runtime = ("runtime", "Runtime"),
        Manager = ("manager", "Other managers"),
        Source = ("source", "Repository"),
        Eviction = ("eviction", "Eviction"),
        Drift = ("drift", "Node replacement"),
        Gpu = ("gpu", "GPU"),
        Idle = ("idle", "Idleness"),
        Hooks = ("hooks", "Hooks"),
        Sleep = ("sleep", "Sleep"),
    }
}

keyed_enum! {
    /// How far a node's repartitioning has come.
    RepartitionStage {
        Waiting = ("waiting", "Cordoned"),
        Evicting = ("evicting", "Evicting"),
        Repartitioning = ("cutting", "Repartitioning"),
        Restoring = ("restoring", "Restoring"),
        /// It is over, and the node is kept from its autoscaler until the change is too.
        Guarded = ("guarded", "Guarded"),
        /// It has not begun, and the node is cordoned so that a workload that moves does not land on it.
        Fenced = ("fenced", "Cordoned ahead"),
    }
}

keyed_enum! {
    ChangeAction {
        Submit = ("submit", "Submit for review"),
        Approve = ("approve", "Approve"),
        Schedule = ("schedule", "Set window"),
        Reject = ("reject", "Reject"),
        Undo = ("undo", "Undo"),
        Stop = ("stop", "Stop"),
        Withdraw = ("withdraw", "Withdraw"),
        Comment = ("comment", "Comment"),
    }
}

keyed_enum! {
    /// One of a container's four settings.
    Field {
        CpuRequest = ("requests.cpu", "CPU request"),
        CpuLimit = ("limits.cpu", "CPU limit"),
        MemoryRequest = ("requests.memory", "Memory request"),
        MemoryLimit = ("limits.memory", "Memory limit"),
    }
}

impl Field {
    /// Where it is under `resources`.
    pub fn path(self) -> (&'static str, &'static str) {
        self.key().split_once('.').expect("every key has a dot")
    }

    pub fn is_cpu(self) -> bool {
        matches!(self, Self::CpuRequest | Self::CpuLimit)
    }
}

/// Settings as a manifest spells them. One that is not set is absent.
pub type Quantities = BTreeMap<Field, String>;

records! {
    /// The object that is written.
    #[derive(Default)]
    pub struct Target {
        pub api_version: String,
        #[serde(flatten)]
        pub id: WorkloadId,
        pub uid: String,
        /// The fields that lead to the pod spec.
        pub path: Vec<String>,
    }

    #[derive(Default)]
    pub struct ContainerEdit {
        pub container: String,
        /// Whether it is listed under `initContainers`.
        pub init: bool,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub before: Quantities,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub after: Quantities,
        /// What was recommended when the change was made, if anything was.
        #[cfg_attr(feature = "openapi", schema(value_type = Option<BTreeMap<String, String>>))]
        pub recommended: Option<Quantities>,
        pub evidence: Vec<String>,
        /// The highest memory sample of the long term, in bytes.
        pub memory_peak: Option<f64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub flags: Vec<FlagEdit>,
    }

    pub struct Review {
        pub check: CheckKind,
        pub outcome: Outcome,
        pub message: String,
    }

    /// One workload's part of a change.
    #[cfg_attr(feature = "openapi", schema(as = Item))]
    pub struct ItemView {
        #[serde(default)]
        pub action: ActionName,
        pub workload: WorkloadId,
        pub target: Target,
        pub containers: Vec<ContainerEdit>,
        #[serde(default)]
        pub hpa: Option<HpaEdit>,
        /// Null unless the advice also changes the HPA or a runtime's flag. True where the item leaves those alone.
        #[serde(default)]
        pub containers_only: Option<bool>,
        pub delivery: Delivery,
        /// Where a pull request edits it.
        #[serde(default)]
        pub source: Option<GitSource>,
        #[serde(default)]
        pub request: Option<RequestLink>,
        pub checks: Vec<Review>,
        pub freed: Amount,
        pub disruption: Disruption,
        pub state: ItemState,
        /// Why it is in that state.
        pub note: String,
        pub trail: Trail,
        /// Set where the item turns automation on, and edits no container.
        #[serde(default)]
        pub mandate: Option<AutomationGrant>,
        /// Set where the item is about a whole object or a node, and edits no container.
        #[serde(default)]
        pub operation: Option<OperationView>,
        /// For a mandate, what it sets up. For a GPU swap, the server flag that must change with it.
        #[serde(default)]
        pub manifest: String,
    }

    #[derive(Default)]
    pub struct Disruption {
        pub summary: String,
        /// How many pods restart.
        pub count: usize,
        /// The first of them.
        pub pods: Vec<String>,
    }

    /// How far the executor has come with an item.
    #[derive(Default)]
    pub struct Trail {
        /// The object's generation before the write while `writing`, and afterwards the one that holds the values.
        /// For a node that is being cut, 1 once it is relabelled.
        pub generation: i64,
        /// When the values reached the object.
        pub written_at: Option<Moment>,
        pub ready_pods: usize,
        pub progressed_at: Option<Moment>,
        pub all_ready_at: Option<Moment>,
        /// The workloads that a drain has evicted pods of, with how many were ready before. For a node that is
        /// cut, those that wait for their swap.
        #[serde(default)]
        pub evicted: BTreeMap<String, usize>,
        #[serde(default)]
        pub stage: Option<RepartitionStage>,
    }

    pub struct LeftOut {
        pub workload: WorkloadId,
        pub reason: String,
    }

    pub struct Window {
        pub start: Moment,
        /// No write starts after this.
        pub end: Option<Moment>,
    }

    pub struct Activity {
        pub at: Moment,
        pub actor: String,
        pub event: String,
        pub comment: String,
    }

    pub struct ChangeSummary {
        pub id: u64,
        pub title: String,
        pub state: ChangeState,
        pub author: String,
        pub approver: Option<String>,
        pub created_at: Moment,
        pub updated_at: Moment,
        pub namespaces: Vec<String>,
        pub workloads: usize,
        /// How many workloads have the values.
        pub written: usize,
        /// How many workloads have a check that blocks approval.
        pub blocked: usize,
        pub freed: Amount,
        pub restarts: usize,
        pub window: Option<Window>,
        pub undoes: Option<u64>,
        pub undone_by: Option<u64>,
        /// Why no more is written.
        pub halted: Option<String>,
        /// For a drain, what its nodes cost when it was proposed.
        #[serde(default)]
        pub nodes_freed: Option<NodesFreed>,
    }

    pub struct NodesFreed {
        pub cost: Cost,
        pub currency: String,
    }

    /// The changes that wait for one person, newest first.
    #[derive(Default)]
    pub struct Waiting {
        /// Those that they may approve.
        pub reviews: Vec<ChangeSummary>,
        /// Those that stopped short or drifted in the last week, and have no undo.
        pub stuck: Vec<ChangeSummary>,
    }

    /// One workload's usage against a change's old and new values.
    pub struct ItemUsage {
        pub workload: WorkloadId,
        /// Each with its caption.
        pub charts: Vec<(String, Chart)>,
        /// Once it is written: what was measured, its figure before, and its figure since.
        pub before_and_after: Vec<[String; 3]>,
    }

    pub struct ChangeList {
        #[serde(flatten)]
        pub changes: Paged<ChangeSummary>,
        pub prices: Prices,
    }

    pub struct ItemDetail {
        #[serde(flatten)]
        pub item: ItemView,
        /// A unified diff of the manifest.
        pub diff: String,
    }

    pub struct ChangeDetail {
        #[serde(flatten)]
        pub summary: ChangeSummary,
        /// Rises with every update.
        pub revision: i64,
        /// Differs once anything has changed that a decision or an edit rests on. Comments do not change it.
        #[serde(default)]
        pub version: String,
        #[serde(flatten)]
        pub basis: Basis,
        pub wave_size: usize,
        /// On a snapshot or the demo, writes go to the in-memory copy.
        pub origin: DataOrigin,
        pub items: Paged<ItemDetail>,
        pub left_out: Vec<LeftOut>,
        pub activity: Vec<Activity>,
        /// For an undo, the findings that would block any other change.
        #[serde(default)]
        pub waived: Vec<String>,
        /// What the caller may do now.
        pub actions: Vec<ChangeAction>,
        /// Why the caller may not approve a change that awaits review.
        pub cannot_approve: Option<String>,
        pub prices: Prices,
    }
}

impl ChangeSummary {
    /// What it frees in a month, and negative where it adds. `None` where it moves neither requests nor nodes.
    pub fn worth(&self, prices: &Prices) -> Option<String> {
        match &self.nodes_freed {
            Some(NodesFreed { cost, currency }) => Some(cost.describe(currency)),
            None => (self.freed != Amount::default()).then(|| prices.monthly(self.freed)),
        }
    }
}

impl ContainerEdit {
    /// The settings that change.
    pub fn touched(&self) -> impl Iterator<Item = Field> {
        Field::ALL.iter().copied().filter(|field| self.before.get(field) != self.after.get(field))
    }

    pub fn changes_anything(&self) -> bool {
        self.touched().next().is_some() || !self.flags.is_empty()
    }

    /// The field of the pod spec that lists the container.
    pub fn list(&self) -> &'static str {
        if self.init { "initContainers" } else { "containers" }
    }
}

impl ItemView {
    /// The containers that change.
    pub fn edits(&self) -> impl Iterator<Item = &ContainerEdit> {
        self.containers.iter().filter(|edit| edit.changes_anything())
    }

    pub fn blocker(&self) -> Option<&Review> {
        self.checks.iter().find(|review| review.outcome == Outcome::Block)
    }
}

impl Review {
    pub fn new(check: CheckKind, outcome: Outcome, message: impl Into<String>) -> Self {
        Self { check, outcome, message: message.into() }
    }
}
