//! What a series of usage is of.

use plimsoll_model::WorkloadId;
use serde::{Deserialize, Serialize};

/// What has series. Each says what their names are.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "WorkloadId", into = "WorkloadId")]
pub enum Subject {
    /// One for each container, whichever pods ran it.
    Workload(WorkloadId),
    /// A single one, with no name.
    Traffic(WorkloadId),
    /// One for each container that holds a GPU.
    WorkloadGpus(WorkloadId),
    /// One for each of a node's devices and holders.
    NodeGpus(String),
    /// The chunks that are `wanted` and `fitting`.
    Buffer {
        namespace: String,
        name: String,
    },
    /// These three have what is `allocatable`, `requested` and `taken`.
    Cluster,
    Pool(String),
    Node(String),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SeriesKey {
    #[serde(rename = "workload")]
    pub subject: Subject,
    #[serde(rename = "container")]
    pub name: String,
}

impl Subject {
    /// Empty for what belongs to none.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Workload(id) | Self::Traffic(id) | Self::WorkloadGpus(id) => &id.namespace,
            Self::Buffer { namespace, .. } => namespace,
            Self::NodeGpus(_) | Self::Cluster | Self::Pool(_) | Self::Node(_) => "",
        }
    }

    pub fn series(self, name: impl Into<String>) -> SeriesKey {
        SeriesKey { subject: self, name: name.into() }
    }
}

// The database and snapshots spell every subject as a namespace, a kind and a name. Only these two conversions know
// how.
const TRAFFIC_OF: &str = "Traffic of ";
const GPU_OF: &str = "GPU of ";

impl From<Subject> for WorkloadId {
    fn from(subject: Subject) -> Self {
        match subject {
            Subject::Workload(id) => id,
            Subject::Traffic(id) => Self { kind: format!("{TRAFFIC_OF}{}", id.kind), ..id },
            Subject::WorkloadGpus(id) => Self { kind: format!("{GPU_OF}{}", id.kind), ..id },
            Subject::NodeGpus(name) => Self::new("", "GPU of Node", &name),
            Subject::Buffer { namespace, name } => Self::new(&namespace, "CapacityBuffer", &name),
            Subject::Cluster => Self::new("", "Cluster", ""),
            Subject::Pool(name) => Self::new("", "Pool", &name),
            Subject::Node(name) => Self::new("", "Node", &name),
        }
    }
}

impl From<WorkloadId> for Subject {
    fn from(id: WorkloadId) -> Self {
        let of = |prefix| Some(WorkloadId::new(&id.namespace, id.kind.strip_prefix(prefix)?, &id.name));
        match (id.namespace.as_str(), id.kind.as_str()) {
            ("", "Cluster") => Self::Cluster,
            ("", "Pool") => Self::Pool(id.name),
            ("", "Node") => Self::Node(id.name),
            ("", "GPU of Node") => Self::NodeGpus(id.name),
            (_, "CapacityBuffer") => Self::Buffer { namespace: id.namespace, name: id.name },
            _ => of(TRAFFIC_OF).map(Self::Traffic).or(of(GPU_OF).map(Self::WorkloadGpus)).unwrap_or(Self::Workload(id)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subject_is_read_back_as_it_was_stored() {
        // A custom resource may well be called Cluster.
        let id = WorkloadId::new("shop", "Cluster", "db");
        let subjects = [
            Subject::Workload(id.clone()),
            Subject::Traffic(id.clone()),
            Subject::WorkloadGpus(id),
            Subject::NodeGpus("a".into()),
            Subject::Buffer { namespace: "shop".into(), name: "b".into() },
            Subject::Cluster,
            Subject::Pool("main".into()),
            Subject::Node("a".into()),
        ];
        for subject in subjects {
            assert_eq!(Subject::from(WorkloadId::from(subject.clone())), subject);
        }
    }
}
