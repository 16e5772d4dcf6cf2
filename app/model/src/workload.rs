use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Advice, Amount, HpaDetail, Notice, Prices, Resources, Snoozed, Term, keyed_enum};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WorkloadId {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl WorkloadId {
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), kind: kind.into(), name: name.into() }
    }

    /// `namespace/kind/name`, as forms and stored keys name a workload.
    pub fn key(&self) -> String {
        format!("{}/{}/{}", self.namespace, self.kind, self.name)
    }

    pub fn from_key(key: &str) -> Self {
        let mut parts = key.splitn(3, '/');
        let mut part = || parts.next().unwrap_or_default().to_owned();
        Self { namespace: part(), kind: part(), name: part() }
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace.as_str() {
            "*" => write!(formatter, "{} {}", self.kind, self.name),
            namespace => write!(formatter, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

keyed_enum! {
    ContainerRole {
        App = ("app", "Container"),
        Sidecar = ("sidecar", "Native sidecar"),
        Init = ("init", "Init container"),
    }
}

/// What a workload, a namespace or the cluster reserves and uses, over all its pods.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub requested: Amount,
    /// The mean over the term. `None` when nothing was measured.
    pub used: Option<Amount>,
    /// A container with no recommendation counts at its current request.
    pub recommended: Amount,
}

impl Totals {
    /// Negative where more is needed.
    pub fn freed(&self) -> Amount {
        self.requested - self.recommended
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        totals.fold(Self::default(), |sum, next| Self {
            requested: sum.requested + next.requested,
            used: sum.used.into_iter().chain(next.used).reduce(|a, b| a + b),
            recommended: sum.recommended + next.recommended,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkloadRow {
    pub id: WorkloadId,
    pub pods: u32,
    pub totals: Totals,
    /// The gravest sign of under-provisioning.
    pub risk: Option<Notice>,
    /// Why no container has a recommendation, if none has.
    pub declined: Option<Notice>,
    #[serde(default)]
    pub held_back: Option<HeldBack>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snoozed: Option<Box<Snoozed>>,
}

/// What usage alone would free, and the advice does not. It is not in the totals.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HeldBack {
    pub amount: Amount,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkloadDetail {
    pub row: WorkloadRow,
    pub facts: Vec<Fact>,
    pub containers: Vec<ContainerDetail>,
    #[serde(default)]
    pub hpa: Option<HpaDetail>,
    pub patch: Option<PatchText>,
    pub prices: Prices,
    pub long_term_days: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Fact {
    pub name: String,
    pub value: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PatchText {
    /// Where the YAML belongs, in a sentence.
    pub destination: String,
    pub yaml: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ContainerDetail {
    pub name: String,
    pub role: ContainerRole,
    pub injected: bool,
    pub current: Resources,
    pub advice: Advice,
    pub cpu: Option<UsageCharts>,
    pub memory: Option<UsageCharts>,
    pub spread: Vec<SpreadGroup>,
}

/// The times that charts show, as a page's query string spells them. Without any, they show the whole term.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TimeRange {
    pub from: String,
    pub to: String,
    /// The last hours, where there is no `from`.
    pub hours: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UsageCharts {
    pub terms: Vec<(Term, BoxStats)>,
    pub box_plot: Chart,
    pub over_time: Option<Chart>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Chart {
    /// An ECharts option, as JSON.
    pub option: String,
    /// What the chart shows, for people who cannot see it.
    pub description: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BoxStats {
    pub min: f64,
    pub q1: f64,
    pub median: f64,
    pub q3: f64,
    pub max: f64,
}

/// The pods of one node pool, largest memory peak first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SpreadGroup {
    pub pool: Option<String>,
    pub pod_count: usize,
    pub cpu_peaks: Option<BoxStats>,
    pub memory_peaks: BoxStats,
    pub largest: Vec<PodPeak>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PodPeak {
    pub pod: String,
    pub cpu_cores: Option<f64>,
    pub memory_bytes: f64,
}
