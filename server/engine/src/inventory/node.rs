use plimsoll_model::Amount;

use super::{Counts, Labels, Taint};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";

/// The label that names a node's pool, and whose it is.
const POOL_LABELS: [(&str, &str); 7] = [
    (NODE_POOL, "Karpenter"),
    ("eks.amazonaws.com/nodegroup", "EKS"),
    ("alpha.eksctl.io/nodegroup-name", "EKS"),
    ("cloud.google.com/gke-nodepool", "GKE"),
    ("kubernetes.azure.com/agentpool", "AKS"),
    ("agentpool", "AKS"),
    (INSTANCE_TYPE, "By instance type"),
];
const SPOT_LABELS: [(&str, &str); 5] = [
    (CAPACITY_TYPE, "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
];

/// The labels that say what a node costs and which pool it is in.
pub fn pricing_labels() -> impl Iterator<Item = &'static str> {
    POOL_LABELS.into_iter().chain(SPOT_LABELS).map(|(label, _)| label).chain([REGION])
}

/// How many cards one of a resource stands for. A MIG device counts by its sevenths of a card's compute.
pub fn cards_in(resource: &str) -> f64 {
    // kube-state-metrics writes every other sign as an underscore.
    let plain = resource.replace(['.', '/', '-'], "_");
    let sevenths = || plain.strip_prefix("nvidia_com_mig_")?.split_once('g')?.0.parse::<f64>().ok();
    if plain.ends_with("_com_gpu") { 1.0 } else { sevenths().unwrap_or(0.0) / 7.0 }
}

pub fn gpus_in(resources: &Counts) -> f64 {
    let devices = resources.iter().filter(|(name, _)| name.contains(".com/"));
    devices.fold(0.0, |sum, (name, count)| sum + cards_in(name) * count)
}

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub labels: Labels,
    pub allocatable: Amount,
    /// The rest of what is allocatable, `pods` included.
    pub extended: Counts,
    /// How many volumes can be attached, for each CSI driver that has a limit.
    pub attach_limits: Counts,
    pub taints: Vec<Taint>,
    pub is_cordoned: bool,
    pub is_unready: bool,
    /// The annotation that forbids removing it.
    pub protection: Option<String>,
}

impl Node {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn instance_type(&self) -> Option<&str> {
        self.label(INSTANCE_TYPE).or(self.label("beta.kubernetes.io/instance-type"))
    }

    pub fn region(&self) -> Option<&str> {
        self.label(REGION).or(self.label("failure-domain.beta.kubernetes.io/region"))
    }

    pub fn gpus(&self) -> f64 {
        gpus_in(&self.extended)
    }

    /// Who keeps the pool, and its name.
    pub fn pool(&self) -> Option<(&'static str, &str)> {
        POOL_LABELS.iter().find_map(|&(label, platform)| Some((platform, self.label(label)?)))
    }

    pub fn pool_name(&self) -> &str {
        self.pool().map_or("other", |(_, name)| name)
    }

    pub fn is_spot(&self) -> bool {
        SPOT_LABELS.iter().any(|&(key, value)| self.label(key) == Some(value))
    }

    /// Whether it stands for a service that runs pods elsewhere, so that its capacity is made up.
    pub fn is_virtual(&self) -> bool {
        matches!(self.label("type"), Some("virtual-kubelet" | "virtual-node"))
            || self.label("eks.amazonaws.com/compute-type") == Some("fargate")
            || self.label("kubernetes.io/role") == Some("virtual-node")
            || self.taints.iter().any(|taint| taint.key.starts_with("virtual-kubelet.io/"))
    }

    pub fn operating_system(&self) -> &str {
        self.label(OS).or(self.label("beta.kubernetes.io/os")).unwrap_or("linux")
    }

    pub fn architecture(&self) -> Option<&str> {
        self.label(ARCH).or(self.label("beta.kubernetes.io/arch"))
    }

    pub fn is_control_plane(&self) -> bool {
        ["control-plane", "master"]
            .iter()
            .any(|role| self.labels.contains_key(&format!("node-role.kubernetes.io/{role}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_platforms_pools_and_spot_nodes_are_recognised() {
        for (platform, pool, spot, value) in [
            ("Karpenter", "karpenter.sh/nodepool", "karpenter.sh/capacity-type", "spot"),
            ("EKS", "eks.amazonaws.com/nodegroup", "eks.amazonaws.com/capacityType", "SPOT"),
            ("GKE", "cloud.google.com/gke-nodepool", "cloud.google.com/gke-spot", "true"),
            ("AKS", "kubernetes.azure.com/agentpool", "kubernetes.azure.com/scalesetpriority", "spot"),
        ] {
            let node = |value: &str| {
                let labels = [(pool, "web"), (spot, value), (INSTANCE_TYPE, "large")];
                Node { labels: labels.map(|(key, value)| (key.into(), value.into())).into(), ..Node::default() }
            };
            assert_eq!(
                (node(value).pool(), node(value).is_spot(), node("no").is_spot()),
                (Some((platform, "web")), true, false)
            );
        }
    }
}
