//! Advice for the language runtime inside a container.

use serde::{Deserialize, Serialize};

use crate::{Resources, keyed_enum, records};

keyed_enum! {
    Runtime {
        Jvm = ("jvm", "JVM"),
        Go = ("go", "Go"),
        NodeJs = ("nodejs", "Node.js"),
    }
}

keyed_enum! {
    /// The label is what stands before the value.
    RuntimeFlag {
        Xmx = ("xmx", "-Xmx"),
        MaxRamPercentage = ("max-ram-percentage", "-XX:MaxRAMPercentage="),
        GoMemLimit = ("gomemlimit", "GOMEMLIMIT="),
        GoMaxProcs = ("gomaxprocs", "GOMAXPROCS="),
        MaxOldSpaceSize = ("max-old-space-size", "--max-old-space-size="),
    }
}

impl RuntimeFlag {
    pub fn name(self) -> &'static str {
        self.label().trim_end_matches('=')
    }

    pub fn spelled(self, value: &str) -> String {
        format!("{}{value}", self.label())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FlagAdvice {
    pub flag: RuntimeFlag,
    /// As it is spelled, where it is a literal in the pod template.
    pub current: Option<String>,
    pub recommended: String,
    /// Whether a change can edit it. Otherwise a person has to set it.
    pub is_editable: bool,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RuntimeAdvice {
    pub runtime: Runtime,
    pub flags: Vec<FlagAdvice>,
    /// The container's values once it has the flags. They are not safe without them.
    pub resources: Option<Resources>,
    /// What the heap's metrics show, or why they do not help.
    pub reason: String,
}

impl RuntimeAdvice {
    /// The values that a change can give it, along with their flags.
    pub fn resources_by_change(&self) -> Option<Resources> {
        let mut heap_flags = self.flags.iter().filter(|advice| advice.flag != RuntimeFlag::GoMaxProcs);
        self.resources.filter(|_| heap_flags.all(|advice| advice.is_editable))
    }
}

records! {
    /// Only the flag's value is kept, and none of the text around it.
    pub struct FlagEdit {
        pub flag: RuntimeFlag,
        pub before: String,
        pub after: String,
        /// The lowest memory limit that goes with `after`, in bytes.
        pub least_limit: Option<f64>,
    }
}
