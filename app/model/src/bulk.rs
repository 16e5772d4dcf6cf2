//! Making experiments for many workloads at once.

use std::collections::BTreeMap;

use crate::{Mode, Moment, Paged, Settings, WorkloadId, keyed_enum, records};

keyed_enum! {
    Enrolment {
        New = ("new", "To be created"),
        Created = ("created", "Created"),
        Exists = ("exists", "Exists already"),
        OptedOut = ("opted-out", "Opted out"),
        /// It was created in `monitor`, and cannot have the mode that was asked for.
        Blocked = ("blocked", "Monitor only"),
        Failed = ("failed", "Failed"),
    }
}

keyed_enum! {
    Callback {
        Pending = ("pending", "Not sent yet"),
        Delivered = ("delivered", "Delivered"),
        Failed = ("failed", "Failed"),
    }
}

/// Values by key. Several values of one key are joined by commas, which no label's value holds.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct LabelFilter(BTreeMap<String, String>);

impl LabelFilter {
    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }
}

impl FromIterator<(String, String)> for LabelFilter {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let mut labels = BTreeMap::<String, String>::new();
        for (key, value) in pairs {
            labels.entry(key).and_modify(|values| *values = format!("{values},{value}")).or_insert(value);
        }
        Self(labels)
    }
}

records! {
    /// Names are regular expressions that must match whole, and any one of a list is enough.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Selection {
        #[serde(alias = "namespace")]
        pub namespaces: Vec<String>,
        #[serde(alias = "workload")]
        pub workloads: Vec<String>,
        pub containers: Vec<String>,
        /// Of the workload or its pods. To be included it needs all of them; any one excludes it. A value such as
        /// `web,api` means either.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
        pub labels: LabelFilter,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct BulkRequest {
        pub include: Selection,
        pub exclude: Selection,
        pub mode: Mode,
        pub settings: Settings,
        /// Keeps the filter as a policy that enrols new workloads.
        pub standing: bool,
        /// Gets a POST with the job when it ends.
        pub webhook: Option<String>,
    }

    pub struct JobItem {
        pub experiment: String,
        pub workload: WorkloadId,
        /// None means all.
        pub containers: Vec<String>,
        pub result: Enrolment,
        pub message: String,
    }

    pub struct Preview {
        #[serde(flatten)]
        pub items: Paged<JobItem>,
        pub containers: usize,
        pub new: usize,
    }

    pub struct Job {
        pub id: String,
        pub author: String,
        pub request: BulkRequest,
        /// The namespaces and prefixes that it may reach.
        pub namespaces: Vec<String>,
        pub started_at: Moment,
        pub ended_at: Option<Moment>,
        pub total: usize,
        pub done: usize,
        /// How many workloads have each result.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, usize>))]
        pub results: BTreeMap<Enrolment, usize>,
        /// The changes that turn the mode on.
        pub changes: Vec<u64>,
        pub webhook: Option<Callback>,
        /// The mode that new workloads get, while it stands as a policy.
        pub policy: Option<Mode>,
    }

    pub struct JobDetail {
        #[serde(flatten)]
        pub job: Job,
        pub items: Paged<JobItem>,
    }
}

impl BulkRequest {
    pub fn describe(&self) -> String {
        let parts = |word: &'static str, Selection { namespaces, workloads, containers, labels }: &Selection| {
            let labels = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            let lists =
                [("namespaces", namespaces), ("workloads", workloads), ("containers", containers), ("labels", &labels)];
            let given = lists.into_iter().filter(|(_, list)| !list.is_empty());
            given.map(|(name, list)| format!("{word}{name} {}", list.join(", "))).collect::<Vec<_>>()
        };
        match [parts("", &self.include), parts("not ", &self.exclude)].concat().join("; ") {
            nothing if nothing.is_empty() => "every workload".into(),
            filter => filter,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_key_keeps_each_value() {
        let labels: LabelFilter = ["web", "api"].into_iter().map(|app| ("app".to_owned(), app.to_owned())).collect();
        assert_eq!(serde_json::json!(labels), serde_json::json!({"app": "web,api"}));
    }
}
