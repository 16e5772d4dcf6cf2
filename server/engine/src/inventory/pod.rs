use plimsoll_model::{Amount, ContainerRole, Resources};

use super::Labels;

#[derive(Debug, Clone, Default)]
pub struct Pod {
    pub name: String,
    pub labels: Labels,
    pub node: Option<String>,
    pub created: i64,
    /// Succeeded or Failed: it reserves nothing.
    pub finished: bool,
    pub shape: PodShape,
    /// The last OOM kill of each container, as the pod's status reports it.
    pub oom_kills: Vec<(String, i64)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodShape {
    /// Init containers and native sidecars in their start order, then the others.
    pub containers: Vec<Container>,
    pub overhead: Amount,
    /// `spec.resources`, which overrides the containers' sum.
    pub pod_level: Resources,
    pub runs_to_completion: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Container {
    pub name: String,
    pub role: ContainerRole,
    pub resources: Resources,
    pub heap: Option<Heap>,
}

/// A JVM's maximum heap, where the container's arguments or environment show it.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Heap {
    Bytes(u64),
    Percent(f64),
}

impl PodShape {
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    pub fn is_guaranteed(&self) -> bool {
        self.containers.iter().all(|container| container.resources.is_guaranteed())
    }

    /// What the scheduler reserves for the pod when each container has `resources_of` it.
    pub fn effective_requests(&self, resources_of: impl Fn(&Container) -> Resources) -> Amount {
        let (mut running, mut starting) = (Amount::default(), Amount::default());
        for container in &self.containers {
            let requests = resources_of(container).requests();
            match container.role {
                // An init container runs beside the sidecars that were declared before it.
                ContainerRole::Init => starting = starting.max(running + requests),
                ContainerRole::Sidecar | ContainerRole::App => running = running + requests,
            }
        }
        let containers = running.max(starting);
        self.overhead
            + Amount {
                cores: self.pod_level.cpu_request_cores.unwrap_or(containers.cores),
                bytes: self.pod_level.memory_request().unwrap_or(containers.bytes),
            }
    }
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
            heap: None,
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
