mod drain;
mod properties;
mod real_room;
mod rules;
mod validator;

use plimsoll_model::{Amount, ContainerRole, MIB, Resources, WorkloadId};

use super::consolidation::{Plan, plan};
use super::{Simulator, as_they_are};
use crate::inventory::*;

/// A cluster of one namespace, `shop`, whose nodes take turns at three zones.
#[derive(Default)]
pub struct World(pub Inventory);

pub fn node_name(index: usize) -> String {
    format!("node-{index:02}")
}

pub fn selector(app: &str) -> Selector {
    Labels::from([("app".into(), app.into())]).into()
}

pub fn apart(app: &str, key: &str) -> PodTerm {
    PodTerm { label_selector: Some(selector(app)), topology_key: key.into(), ..PodTerm::default() }
}

pub fn spread(app: &str, key: &str) -> Spread {
    Spread { max_skew: 1, label_selector: Some(selector(app)), topology_key: key.into(), ..Spread::default() }
}

impl World {
    /// Nodes by their millicores and MiB.
    pub fn of(sizes: &[(u32, u32)]) -> Self {
        let node = |(index, &(millicores, mib)): (usize, &(u32, u32))| {
            let labels = [(HOSTNAME.into(), node_name(index)), (ZONE.into(), format!("zone-{}", index % 3))].into();
            let allocatable = Amount { cores: f64::from(millicores) / 1000.0, bytes: f64::from(mib) * MIB };
            (
                node_name(index),
                Node { labels, allocatable, extended: [("pods".into(), 110.0)].into(), ..Node::default() },
            )
        };
        Self(Inventory {
            nodes: Some(sizes.iter().enumerate().map(node).collect()),
            budgets: Some(Default::default()),
            ..Inventory::default()
        })
    }

    pub fn node(&mut self, index: usize) -> &mut Node {
        self.0.nodes.as_mut().unwrap().get_mut(&node_name(index)).unwrap()
    }

    /// A Deployment with a pod on each of `nodes`.
    pub fn add(&mut self, name: &str, millicores: u32, mib: u32, nodes: &[usize]) -> &mut Workload {
        let resources = Resources {
            cpu_request_cores: Some(f64::from(millicores) / 1000.0),
            memory_request_bytes: Some(u64::from(mib) << 20),
            ..Resources::default()
        };
        let containers = vec![Container {
            name: "app".into(),
            role: ContainerRole::App,
            resources,
            memory_settings: Vec::new(),
            literals: Vec::new(),
        }];
        let pod = |(index, &node)| Pod {
            name: format!("{name}-{index}"),
            labels: [("app".into(), name.into())].into(),
            node: Some(node_name(node)),
            shape: PodShape { containers: containers.clone(), ..PodShape::default() },
            ..Pod::default()
        };
        let id = WorkloadId::new("shop", "Deployment", name);
        let workload =
            Workload { id: id.clone(), pods: nodes.iter().enumerate().map(pod).collect(), ..Workload::default() };
        if !self.0.workloads.contains_key(&id) {
            self.0.workloads.insert(id.clone(), workload);
        }
        self.0.workloads.get_mut(&id).unwrap()
    }

    pub fn add_with(&mut self, name: &str, millicores: u32, nodes: &[usize], edit: impl Fn(&mut Placement)) {
        for pod in self.add(name, millicores, 64, nodes).pods.iter_mut() {
            edit(&mut pod.shape.placement);
        }
    }

    pub fn budget(&mut self, app: &str, allowed: u32) {
        let budget = DisruptionBudget {
            namespace: "shop".into(),
            name: app.into(),
            selector: selector(app),
            disruptions_allowed: Some(allowed),
        };
        self.0.budgets = Some(self.0.budgets.iter().flatten().cloned().chain([budget]).collect());
    }

    pub fn plan(&self) -> Plan {
        plan(&self.0, &mut Simulator::counting_use(&self.0, &as_they_are), |_| 1.0)
    }
}
