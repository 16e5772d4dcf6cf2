use plimsoll_model::{Amount, ContainerRole, Resources, RuntimeFlag};
use serde::{Deserialize, Serialize};

use super::{Counts, Labels, Literal, MemorySetting, Placement, Resource};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub labels: Labels,
    pub node: Option<String>,
    pub created: i64,
    /// Succeeded or Failed: it reserves nothing.
    pub finished: bool,
    pub succeeded: bool,
    pub ready: bool,
    pub ready_since: Option<i64>,
    pub terminating: bool,
    /// Why it is not running, such as `Unschedulable` or `CrashLoopBackOff`.
    pub obstacle: Option<String>,
    /// When a container last ended and was started again.
    pub restarted_at: Option<i64>,
    pub shape: PodShape,
    /// The last OOM kill of each container, as the pod's status reports it.
    pub oom_kills: Vec<(String, i64)>,
    /// The same for an exit with code 137 and another reason.
    pub sigkills: Vec<(String, i64)>,
    /// What it takes when it is busy, where that is known.
    pub peak_use: Option<Amount>,
    /// The annotation that forbids evicting it.
    pub protection: Option<String>,
    /// A volume whose data would go with the pod, and that no annotation gives up.
    pub local_volume: Option<String>,
    /// The copy of a pod that a kubelet runs from a file.
    pub is_mirror: bool,
    /// Whether VPA's webhook sized it, and so will size its replacement.
    pub is_sized_by_vpa: bool,
    /// The containers that VPA's webhook gave more CPU for their start.
    pub boosted: Vec<String>,
    /// What the kubelet says a container runs with, where that is not what the spec asks for.
    pub unresized: Vec<(String, Resources)>,
    /// Why the kubelet does not carry out a resize, such as `Deferred` or `Infeasible`.
    pub resize_obstacle: Option<String>,
    /// The containers and resources whose `resizePolicy` is `RestartContainer`.
    pub resize_restarts: Vec<(String, Resource)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodShape {
    /// Init containers and native sidecars in their start order, then the others.
    pub containers: Vec<Container>,
    pub overhead: Amount,
    /// What the pod requests of anything but CPU and memory, such as `nvidia.com/gpu`.
    pub extended: Counts,
    pub gpus: Vec<GpuClaim>,
    /// `spec.resources`, which overrides the containers' sum.
    pub pod_level: Resources,
    pub runs_to_completion: bool,
    /// Whether it has `activeDeadlineSeconds`, which quotas call terminating.
    pub has_deadline: bool,
    pub priority_class: Option<String>,
    /// How long it may take to stop, where the spec says.
    pub grace_seconds: Option<u32>,
    /// Whether it has an `emptyDir` in memory, whose files count as its own memory.
    pub has_memory_volume: bool,
    pub placement: Placement,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Qos {
    BestEffort,
    Burstable,
    Guaranteed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub name: String,
    pub role: ContainerRole,
    pub resources: Resources,
    pub memory_settings: Vec<MemorySetting>,
    pub literals: Vec<Literal>,
}

impl Container {
    pub fn literal(&self, flag: RuntimeFlag) -> Option<&Literal> {
        self.literals.iter().find(|literal| literal.flag == flag)
    }
    pub fn new(name: &str, role: ContainerRole, resources: Resources) -> Self {
        Self { name: name.into(), role, resources, memory_settings: Vec::new(), literals: Vec::new() }
    }
}

impl Pod {
    pub fn requested(&self, container: &str) -> Resources {
        self.shape.container(container).map(|container| container.resources).unwrap_or_default()
    }

    pub fn in_force(&self, container: &str) -> Resources {
        let reported = self.unresized.iter().find(|(name, _)| name == container);
        reported.map_or_else(|| self.requested(container), |(_, resources)| *resources)
    }

    pub fn restarts_for(&self, container: &str, resource: Resource) -> bool {
        self.resize_restarts.iter().any(|(name, other)| name == container && *other == resource)
    }

    pub fn has_crashed_since(&self, time: i64) -> bool {
        self.restarted_at >= Some(time)
            || (self.finished && !self.succeeded && self.shape.runs_to_completion && self.created >= time)
    }
}

impl PodShape {
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    pub fn is_guaranteed(&self) -> bool {
        self.containers.iter().all(|container| container.resources.is_guaranteed())
    }

    pub fn qos(&self) -> Qos {
        let deciding: Vec<_> = match self.pod_level == Resources::default() {
            true => self.containers.iter().map(|container| container.resources).collect(),
            false => vec![self.pod_level],
        };
        if deciding.iter().all(Resources::is_guaranteed) {
            Qos::Guaranteed
        } else if deciding.iter().all(|resources| resources.requests() + resources.limits() == Amount::default()) {
            Qos::BestEffort
        } else {
            Qos::Burstable
        }
    }

    /// The same pod, with each container given `resources_of` it.
    pub fn resized(&self, resources_of: impl Fn(&Container) -> Resources) -> Self {
        let containers = self
            .containers
            .iter()
            .map(|container| Container { resources: resources_of(container), ..container.clone() });
        Self { containers: containers.collect(), ..self.clone() }
    }

    pub fn requests(&self) -> Amount {
        self.effective_requests(|container| container.resources)
    }

    /// The pod's requests and limits as a LimitRange counts them, which is without overhead.
    pub fn totals(&self) -> Resources {
        let [requests, limits] = [self.requests(), self.limits()].map(|amount| amount - self.overhead);
        let set = |amount: f64| Some(amount).filter(|&amount| amount > 1e-9);
        Resources {
            cpu_request_cores: set(requests.cores),
            cpu_limit_cores: set(limits.cores),
            memory_request_bytes: set(requests.bytes).map(|bytes| bytes as u64),
            memory_limit_bytes: set(limits.bytes).map(|bytes| bytes as u64),
        }
    }

    /// The pod's limits as a quota counts them.
    pub fn limits(&self) -> Amount {
        let containers = self.containers_total(|container| container.resources.limits());
        self.whole(containers, self.pod_level.cpu_limit_cores, self.pod_level.memory_limit())
    }

    /// What the scheduler reserves for the pod when each container has `resources_of` it.
    pub fn effective_requests(&self, resources_of: impl Fn(&Container) -> Resources) -> Amount {
        let containers = self.containers_total(|container| resources_of(container).requests());
        self.whole(containers, self.pod_level.cpu_request_cores, self.pod_level.memory_request())
    }

    /// The most that the containers need at any one time.
    pub fn containers_total(&self, amount_of: impl Fn(&Container) -> Amount) -> Amount {
        let mut running = Amount::default();
        let mut starting = Amount::default();
        for container in &self.containers {
            match container.role {
                // An init container runs beside the sidecars that were declared before it.
                ContainerRole::Init => starting = starting.max(running + amount_of(container)),
                ContainerRole::Sidecar | ContainerRole::App => running = running + amount_of(container),
            }
        }
        running.max(starting)
    }

    fn whole(&self, containers: Amount, own_cores: Option<f64>, own_bytes: Option<f64>) -> Amount {
        self.overhead
            + Amount { cores: own_cores.unwrap_or(containers.cores), bytes: own_bytes.unwrap_or(containers.bytes) }
    }
}

/// A pod with this label only holds room for others.
pub const BUFFER_LABEL: &str = "plimsoll.io/buffer";

/// A server that takes most of its device's memory whatever it needs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Server {
    /// With the size of its cache, where a flag fixes that.
    Vllm(Option<f64>),
    TensorFlow,
    Jax,
}

#[derive(Debug, Clone, PartialEq)]
pub struct GpuClaim {
    pub container: String,
    pub resource: String,
    pub count: usize,
    pub server: Option<Server>,
}

#[cfg(test)]
mod tests {
    use ContainerRole::*;

    use super::*;

    fn shape(containers: &[(ContainerRole, f64, u64)]) -> PodShape {
        let containers = containers.iter().map(|&(role, cores, bytes)| Container {
            name: String::new(),
            role,
            resources: Resources {
                cpu_request_cores: Some(cores),
                memory_request_bytes: Some(bytes),
                ..Default::default()
            },
            memory_settings: Vec::new(),
            literals: Vec::new(),
        });
        PodShape { containers: containers.collect(), ..Default::default() }
    }

    #[test]
    fn init_containers_count_with_the_sidecars_before_them_and_overhead_is_added() {
        let mut pod = shape(&[(Sidecar, 1.0, 10), (Init, 5.0, 20), (Sidecar, 0.5, 30), (App, 2.0, 40)]);
        pod.overhead = Amount { cores: 0.25, bytes: 1.0 };
        assert_eq!(pod.effective_requests(|c| c.resources), Amount { cores: 6.25, bytes: 81.0 });
    }

    #[test]
    fn a_pod_level_request_overrides_only_its_own_resource() {
        let mut pod = shape(&[(App, 1.0, 10), (App, 1.0, 10)]);
        pod.pod_level.cpu_request_cores = Some(3.0);
        assert_eq!(pod.effective_requests(|c| c.resources), Amount { cores: 3.0, bytes: 20.0 });
    }
}
