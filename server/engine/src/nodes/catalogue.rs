//! What a node costs.

use plimsoll_model::{Amount, InstanceType, MIB};
use serde::{Deserialize, Serialize};

use crate::inventory::{INSTANCE_TYPE, Node, REGION};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Catalogue {
    pub source: String,
    pub currency: String,
    /// Sorted by name, and then by region.
    types: Vec<InstanceType>,
}

impl Catalogue {
    pub fn new(source: String, currency: String, mut types: Vec<InstanceType>) -> Self {
        types.sort_by(|a, b| (&a.name, &a.region).cmp(&(&b.name, &b.region)));
        Self { source, currency, types }
    }

    pub fn types(&self) -> &[InstanceType] {
        &self.types
    }

    /// The row for that region, or else the one for all. Another region's price is never borrowed.
    pub fn find(&self, name: &str, region: Option<&str>) -> Option<&InstanceType> {
        let name = name.to_lowercase();
        let rows = self.types[self.types.partition_point(|instance_type| instance_type.name < name)..]
            .iter()
            .take_while(|instance_type| instance_type.name == name);
        rows.filter(|instance_type| {
            instance_type.region.is_empty()
                || region.is_some_and(|region| region.eq_ignore_ascii_case(&instance_type.region))
        })
        .last()
    }

    pub fn in_region(&self, region: Option<&str>) -> impl Iterator<Item = &InstanceType> {
        self.types.chunk_by(|a, b| a.name == b.name).filter_map(move |rows| self.find(&rows[0].name, region))
    }

    pub fn type_of(&self, node: &Node) -> Option<&InstanceType> {
        self.find(node.label(INSTANCE_TYPE)?, node.label(REGION))
    }

    /// For an hour. A spot node without a spot price costs the on-demand one.
    pub fn price(&self, node: &Node) -> Option<f64> {
        let instance_type = self.type_of(node)?;
        if node.is_spot() { instance_type.spot.or(instance_type.on_demand) } else { steady_price(instance_type) }
    }
}

pub fn steady_price(instance: &InstanceType) -> Option<f64> {
    instance.committed.or(instance.on_demand)
}

/// What is left for pods on an EKS node with default settings.
pub fn estimate_allocatable(size: Amount, max_pods: u32, arch: &str) -> Amount {
    let tiers = [(0.0, 1.0, 60.0), (1.0, 1.0, 10.0), (2.0, 2.0, 5.0), (4.0, f64::MAX, 2.5)];
    let reserved: f64 =
        tiers.iter().map(|&(from, cores, each)| ((size.cores - from).clamp(0.0, cores) * each).floor()).sum();
    let nominal = size.bytes / MIB - if arch == "arm64" { 64.0 } else { 0.0 };
    let mib = nominal - (nominal * 0.075).ceil() - (255.0 + 11.0 * f64::from(max_pods)) - 100.0;
    Amount { cores: (size.cores * 1000.0 - reserved) / 1000.0, bytes: mib * MIB }.max(Amount::default())
}
