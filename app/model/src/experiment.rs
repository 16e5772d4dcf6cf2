//! A standing interest in a workload or a namespace, and whether its advice is applied.

use crate::{Basis, Moment, Profile, Term, WorkloadId, keyed_enum, records};

keyed_enum! {
    #[derive(Default)]
    Mode {
        #[default]
        Monitor = ("monitor", "Monitor"),
        Auto = ("auto", "Auto"),
        Recreate = ("recreate", "Recreate"),
    }
}

keyed_enum! {
    #[derive(Default)]
    UsageSource {
        #[default]
        Collected = ("collected", "Collected from the cluster"),
        Pushed = ("pushed", "Pushed by a client"),
    }
}

keyed_enum! {
    #[derive(Default)]
    Controlled {
        #[default]
        Both = ("cpu-and-memory", "CPU and memory"),
        Cpu = ("cpu", "CPU only"),
        Memory = ("memory", "Memory only"),
    }
}

keyed_enum! {
    #[derive(Default)]
    ControlledValues {
        /// Requests only, but limits too where the pod is Guaranteed.
        #[default]
        ByQos = ("by-qos", "Requests, and limits if Guaranteed"),
        RequestsOnly = ("requests-only", "Requests only"),
        RequestsAndLimits = ("requests-and-limits", "Requests and limits"),
    }
}

keyed_enum! {
    #[derive(Default)]
    SizingModel {
        #[default]
        Steady = ("steady", "Steady: at most once a day"),
        Follow = ("follow", "Follow: CPU by the hour (Auto only)"),
    }
}

records! {
    /// Bounds on each container's requests, as quantities.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Allowed {
        pub cpu: Option<crate::Typed>,
        pub memory: Option<crate::Typed>,
    }

    #[serde(default, deny_unknown_fields)]
    pub struct Settings {
        /// None means all.
        pub containers: Vec<String>,
        pub term: Term,
        pub profile: Profile,
        /// `follow` counts only in `auto`, and only where VPA resizes in place.
        pub model: SizingModel,
        /// The recommendation moves only when it is off by more than this.
        pub threshold_percent: f64,
        pub min: Allowed,
        pub max: Allowed,
        pub resources: Controlled,
        pub values: ControlledValues,
        /// Takes over a VPA of Kruize's on the same workload.
        pub adopt: bool,
        /// Also follows the advice for the HPA and the CPU requests that it measures, by editing both.
        pub hpa: bool,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct NewExperiment {
        pub name: String,
        pub namespace: String,
        /// With `workload`. Without both, the experiment is of the whole namespace.
        #[serde(default)]
        pub kind: String,
        #[serde(default)]
        pub workload: String,
        #[serde(default)]
        pub source: UsageSource,
        /// `auto` and `recreate` are proposed as a change; until that is approved the mode is `monitor`.
        #[serde(default)]
        pub mode: Mode,
        #[serde(default)]
        pub settings: Settings,
        /// Lets it name a workload or a namespace that is not in the cluster yet.
        #[serde(default)]
        pub before_workload: bool,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct ExperimentEdit {
        pub mode: Option<Mode>,
        /// Replaces all settings. Outside `monitor` that needs approval.
        pub settings: Option<Settings>,
        /// The experiment's `form_version` as it was read. The edit is refused if it has another now.
        pub form_version: Option<String>,
    }

    pub struct Experiment {
        /// Tells it from an earlier experiment of the same name.
        pub id: i64,
        pub name: String,
        /// For a whole namespace, the kind and the name are empty.
        pub subject: WorkloadId,
        pub source: UsageSource,
        pub mode: Mode,
        pub settings: Settings,
        /// Rises with each edit. An approval holds for one version.
        pub version: u64,
        /// The change that was last proposed for it.
        pub change: Option<u64>,
        pub author: String,
        pub created_at: Moment,
        pub updated_at: Moment,
    }

    pub struct EditedExperiment {
        #[serde(flatten)]
        pub experiment: Experiment,
        /// The change that must be approved before this takes effect.
        pub proposed: Option<u64>,
        /// What happens next, such as what the pods revert to.
        pub message: String,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ExperimentQuery {
        /// Only this team's.
        pub team: String,
        /// Words in the name or the subject.
        pub q: String,
        /// A mode, or `attention` for those that are held or blocked.
        pub show: String,
        pub page: Option<usize>,
    }

    /// One interval of a container's usage, over all its pods. For a namespace, its totals.
    #[serde(deny_unknown_fields)]
    pub struct Sample {
        #[serde(default)]
        pub container: String,
        pub start: String,
        pub end: String,
        /// The busiest pod.
        pub cpu_cores: f64,
        /// The highest of any pod.
        pub memory_bytes: f64,
        pub pods: Option<f64>,
        pub cpu_request_cores: Option<f64>,
        pub cpu_limit_cores: Option<f64>,
        pub memory_request_bytes: Option<f64>,
        pub memory_limit_bytes: Option<f64>,
    }

    pub struct Pushed {
        pub stored: usize,
        /// Intervals that were there already, and are left as they were.
        pub duplicates: usize,
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            containers: Vec::new(),
            term: Term::default(),
            profile: Profile::default(),
            model: SizingModel::default(),
            threshold_percent: 10.0,
            min: Allowed::default(),
            max: Allowed::default(),
            resources: Controlled::default(),
            values: ControlledValues::default(),
            adopt: false,
            hpa: false,
        }
    }
}

impl Settings {
    pub fn basis(&self) -> Basis {
        Basis { term: self.term, profile: self.profile }
    }

    pub fn covers(&self, container: &str) -> bool {
        self.containers.is_empty() || self.containers.iter().any(|name| name == container)
    }

    pub fn describe(&self) -> String {
        let bounds = [("at least", &self.min), ("at most", &self.max)].into_iter().flat_map(|(side, allowed)| {
            let values = [("CPU", &allowed.cpu), ("memory", &allowed.memory)].into_iter();
            values.filter_map(move |(name, value)| Some(format!(", {name} {side} {}", value.as_ref()?)))
        });
        let containers = if self.containers.is_empty() { "all containers".into() } else { self.containers.join(", ") };
        format!(
            "{containers}: {} model, {} term, {} profile, threshold {}%, {}, {}{}{}",
            self.model.key(),
            self.term.key(),
            self.profile.key(),
            self.threshold_percent,
            self.resources.key(),
            self.values.key(),
            bounds.collect::<String>(),
            if self.hpa { ", and edits the HPA with the template's CPU requests" } else { "" },
        )
    }
}

impl Experiment {
    /// Differs once its mode, its settings or the change that was last proposed for it do.
    pub fn form_version(&self) -> String {
        crate::version_of(&(self.id, self.version, self.mode, self.change))
    }
    pub fn is_of_namespace(&self) -> bool {
        self.subject.name.is_empty()
    }

    pub fn describe_subject(&self) -> String {
        if self.is_of_namespace() { format!("Namespace {}", self.subject.namespace) } else { self.subject.to_string() }
    }
}
