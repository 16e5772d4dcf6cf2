//! A change's way through Git.

use crate::{WorkloadId, keyed_enum, records};

keyed_enum! {
    RequestStage {
        Open = ("open", "Open"),
        Merged = ("merged", "Merged"),
        /// The branch had the values already.
        NotNeeded = ("not-needed", "Not needed"),
    }
}

records! {
    /// Where a workload's manifests are.
    #[derive(Default)]
    pub struct GitSource {
        /// Its address, as it is connected.
        pub repository: String,
        /// Empty for the repository's default branch.
        pub branch: String,
        /// The folder in which files are edited. Empty for the root.
        pub path: String,
        /// A chart's values files, in Helm's order.
        pub values: Vec<String>,
        /// Such as `Argo CD application shop`.
        pub found_by: String,
        /// A team has one open request in a repository.
        pub team: String,
    }

    pub struct RequestLink {
        pub stage: RequestStage,
        /// Empty where no request was needed.
        pub url: String,
    }

    /// What a change would do to one branch of a repository.
    pub struct RequestPreview {
        pub repository: String,
        pub branch: String,
        /// The lines that change, without those around them.
        pub diff: String,
        pub workloads: Vec<EditPreview>,
        /// Why the edits could not be tried.
        pub failure: Option<String>,
    }

    pub struct EditPreview {
        pub workload: WorkloadId,
        /// Empty where it is declined, or the files have the values already.
        pub files: Vec<String>,
        pub declined: Option<String>,
    }
}

impl GitSource {
    pub fn describe(&self) -> String {
        let folder = if self.path.is_empty() { "the root" } else { &self.path };
        let branch = if self.branch.is_empty() { String::new() } else { format!(", on branch {}", self.branch) };
        format!("{folder} of {}{branch}", self.repository)
    }
}
