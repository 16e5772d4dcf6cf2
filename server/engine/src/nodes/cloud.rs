//! What differs between the three clouds.

use plimsoll_model::{Amount, GIB, MIB};
use serde::{Deserialize, Serialize};

use crate::inventory::Node;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

/// How the labels start that only one cloud's nodes have.
const OWN_LABELS: [(&str, Cloud); 6] = [
    ("eks.amazonaws.com/", Cloud::Aws),
    ("karpenter.k8s.aws/", Cloud::Aws),
    ("cloud.google.com/", Cloud::Google),
    ("karpenter.k8s.gcp/", Cloud::Google),
    ("kubernetes.azure.com/", Cloud::Azure),
    ("karpenter.azure.com/", Cloud::Azure),
];
/// The kubelet's default threshold for evicting pods.
const EVICTION_MIB: f64 = 100.0;

/// The sum over tiers, each with its start and what one unit in it gives.
fn tiered(amount: f64, tiers: &[(f64, f64)]) -> f64 {
    let ends = tiers.iter().skip(1).map(|(start, _)| *start).chain([f64::MAX]);
    tiers.iter().zip(ends).map(|((start, each), end)| (amount.min(end) - start).max(0.0) * each).sum()
}

impl Cloud {
    pub const ALL: [Self; 3] = [Self::Aws, Self::Google, Self::Azure];

    pub fn name(self) -> &'static str {
        match self {
            Self::Aws => "AWS",
            Self::Google => "Google Cloud",
            Self::Azure => "Azure",
        }
    }

    /// By the way that it is spelled: `m6i.large`, `n2-standard-8` or `Standard_D8s_v5`.
    pub fn of_type(name: &str) -> Option<Self> {
        let second_word = name.split('-').nth(1).unwrap_or_default();
        let is_googles = ["standard", "highmem", "highcpu", "megamem", "ultramem", "hypermem", "custom"]
            .contains(&second_word)
            || second_word.ends_with("gpu");
        match name.matches('.').count() {
            0 if name.get(..9).is_some_and(|start| start.eq_ignore_ascii_case("standard_")) => Some(Self::Azure),
            0 if is_googles => Some(Self::Google),
            1 => Some(Self::Aws),
            _ => None,
        }
    }

    pub fn of_node(node: &Node) -> Option<Self> {
        let has = |start: &str| node.labels.keys().any(|key| key.starts_with(start));
        let by_labels = || OWN_LABELS.into_iter().find(|(start, _)| has(start)).map(|(_, cloud)| cloud);
        node.instance_type().and_then(Self::of_type).or_else(by_labels)
    }

    /// The group and kind of the node class of its Karpenter provider.
    pub fn node_class(self) -> (&'static str, &'static str) {
        match self {
            Self::Aws => ("karpenter.k8s.aws", "EC2NodeClass"),
            Self::Google => ("karpenter.k8s.gcp", "GCENodeClass"),
            Self::Azure => ("karpenter.azure.com", "AKSNodeClass"),
        }
    }

    /// What is left for pods on a node of EKS, GKE or AKS with default settings.
    pub fn allocatable(self, size: Amount, max_pods: u32, arch: &str) -> Amount {
        let cpu_tiers: &[_] = match self {
            Self::Aws | Self::Google => &[(0.0, 60.0), (1.0, 10.0), (2.0, 5.0), (4.0, 2.5)],
            Self::Azure => &[(0.0, 60.0), (1.0, 40.0), (2.0, 20.0), (4.0, 10.0)],
        };
        let nominal = size.bytes / MIB - if self == Self::Aws && arch == "arm64" { 64.0 } else { 0.0 };
        let google_tiers = [(0.0, 0.25), (4.0, 0.2), (8.0, 0.1), (16.0, 0.06), (128.0, 0.02)];
        let reserved_mib = match self {
            Self::Aws => 255.0 + 11.0 * f64::from(max_pods),
            Self::Google => (tiered(size.bytes / GIB, &google_tiers) * 1024.0).ceil(),
            Self::Azure => (50.0 + 20.0 * f64::from(max_pods)).min(nominal / 4.0),
        };
        // Karpenter's allowance for what the hypervisor and the kernel take.
        let mib = nominal - (nominal * 0.075).ceil() - reserved_mib - EVICTION_MIB;
        let millicores = size.cores * 1000.0 - tiered(size.cores, cpu_tiers).floor();
        Amount { cores: millicores / 1000.0, bytes: mib * MIB }.max(Amount::default())
    }
}

/// A type's name without its size: `m6i`, `n2` or `Ds_v5`.
pub fn family(name: &str) -> String {
    match Cloud::of_type(name) {
        Some(Cloud::Google) => name.split('-').next().unwrap_or_default().into(),
        Some(Cloud::Azure) => {
            let short = &name["Standard_".len()..];
            let (letters, rest) = short.split_at(short.find(|c: char| c.is_ascii_digit()).unwrap_or(short.len()));
            format!("{letters}{}", rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-'))
        }
        _ => name.split('.').next().unwrap_or_default().into(),
    }
}

/// Whether it cannot keep up its cores.
pub fn is_burstable(name: &str) -> bool {
    let family = family(name);
    match Cloud::of_type(name) {
        Some(Cloud::Google) => false,
        Some(Cloud::Azure) => family.starts_with(['B', 'b']),
        _ => {
            family.ends_with("-flex") || family.strip_prefix('t').is_some_and(|rest| rest.starts_with(char::is_numeric))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_types_name_tells_its_cloud_and_family() {
        for (name, cloud, its_family, bursts) in [
            ("m7i-flex.large", Some(Cloud::Aws), "m7i-flex", true),
            ("t2d-standard-4", Some(Cloud::Google), "t2d", false),
            ("a2-highgpu-1g", Some(Cloud::Google), "a2", false),
            ("Standard_D8s_v5", Some(Cloud::Azure), "Ds_v5", false),
            ("Standard_B2ms", Some(Cloud::Azure), "Bms", true),
            ("s-4vcpu-8gb", None, "s-4vcpu-8gb", false),
        ] {
            assert_eq!((Cloud::of_type(name), &*family(name), is_burstable(name)), (cloud, its_family, bursts));
        }
    }

    #[test]
    fn each_cloud_reserves_its_own_share_of_a_node() {
        let size = Amount { cores: 8.0, bytes: 32.0 * GIB };
        let left = Cloud::ALL.map(|cloud| cloud.allocatable(size, 110, "amd64"));
        assert_eq!(left.map(|left| left.cores), [7.91, 7.91, 7.82]);
        // Of 32768, each loses 2458 and 100, and then 1465, 3646 and 2250.
        assert_eq!(left.map(|left| left.bytes / MIB), [28745.0, 26564.0, 27960.0]);
    }
}
