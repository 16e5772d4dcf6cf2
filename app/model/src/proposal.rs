//! What people ask of changes.

use std::collections::BTreeMap;

use crate::{Delivery, Field, LeftOut, Profile, Term, WorkloadId, WorkloadQuery, keyed_enum, records};

keyed_enum! {
    #[derive(Default)]
    ExportFormat {
        #[default]
        Kustomize = ("kustomize", "Kustomize"),
        KustomizeByNamespace = ("kustomize-by-namespace", "Kustomize, by namespace"),
        Helm = ("helm", "Helm values"),
        Yaml = ("yaml", "Plain YAML"),
    }
}

/// A quantity as it was typed: `"500m"` or `0.5`. Empty text removes the setting.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Typed {
    Text(String),
    Number(f64),
}

impl std::fmt::Display for Typed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(formatter),
            Self::Number(number) => number.fmt(formatter),
        }
    }
}

records! {
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Proposal {
        pub title: Option<String>,
        /// Takes in every workload that it matches. Its own term and profile are not used.
        #[serde(deserialize_with = "crate::strict::optional")]
        pub filter: Option<WorkloadQuery>,
        pub workloads: Vec<WorkloadEdit>,
        pub term: Term,
        pub profile: Profile,
        /// How many workloads are written before their pods are waited for. The default is 5.
        pub wave_size: Option<usize>,
        /// Leaves out the workloads that a check blocks.
        pub drop_blocked: bool,
        /// Keeps it editable until it is submitted.
        pub draft: bool,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct DraftEdit {
        pub title: Option<String>,
        pub workloads: Vec<WorkloadEdit>,
        pub wave_size: Option<usize>,
        pub drop_blocked: bool,
        /// The change's `version` as it was read. The edit is refused if it has another now.
        pub version: Option<String>,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct WorkloadEdit {
        #[serde(deserialize_with = "crate::strict::one")]
        pub workload: WorkloadId,
        /// Settings by container, then by `requests.cpu`, `limits.cpu`, `requests.memory` or `limits.memory`.
        /// The others follow the recommendation.
        #[serde(default)]
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, BTreeMap<String, Typed>>))]
        pub values: BTreeMap<String, BTreeMap<Field, Typed>>,
        pub delivery: Option<Delivery>,
        /// Leaves the HPA and the runtimes' flags as they are, and takes the advice that holds without them. The
        /// default is true where `values` are given.
        pub containers_only: Option<bool>,
        #[serde(default)]
        pub remove: bool,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Decision {
        pub comment: String,
        /// For `approve` and `schedule`. Without an offset, a time is in UTC.
        pub window_start: String,
        pub window_end: String,
        /// The change's `version` as it was read. It is not submitted, decided or scheduled if it has another now.
        pub version: Option<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct ChangeQuery {
        /// Only this team's.
        pub team: String,
        /// Words in the title, the author or a namespace.
        pub q: String,
        /// A state, or `open` for those that still need a person or the executor.
        pub state: String,
        pub page: Option<usize>,
    }

    pub struct GitExport {
        /// Content by path.
        pub files: BTreeMap<String, String>,
        pub left_out: Vec<LeftOut>,
    }
}
