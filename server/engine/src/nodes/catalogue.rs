//! What a node costs.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use plimsoll_model::{Amount, Cost, HOURS_PER_MONTH, InstanceType, Prices};
use serde::{Deserialize, Serialize};

use crate::inventory::Node;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Catalogue {
    pub source: String,
    pub currency: String,
    /// Sorted by name, whatever its letter case, and then by region.
    types: Vec<InstanceType>,
    /// What OpenCost says an hour of each node costs, by the node's name.
    #[serde(skip)]
    pub measured: BTreeMap<String, f64>,
}

fn by_name(a: &str, b: &str) -> Ordering {
    a.bytes().map(|byte| byte.to_ascii_lowercase()).cmp(b.bytes().map(|byte| byte.to_ascii_lowercase()))
}

impl Catalogue {
    pub fn new(source: String, currency: String, mut types: Vec<InstanceType>) -> Self {
        types.sort_by(|a, b| by_name(&a.name, &b.name).then_with(|| a.region.cmp(&b.region)));
        Self { source, currency, types, measured: BTreeMap::new() }
    }

    pub fn types(&self) -> &[InstanceType] {
        &self.types
    }

    pub fn discounted(mut self, percent: f64) -> Self {
        for row in &mut self.types {
            for price in [&mut row.on_demand, &mut row.spot, &mut row.committed].into_iter().flatten() {
                *price *= 1.0 - percent / 100.0;
            }
        }
        self
    }

    /// The row for that region, or else the one for all.
    pub fn find(&self, name: &str, region: Option<&str>) -> Option<&InstanceType> {
        let first = self.types.partition_point(|row| by_name(&row.name, name).is_lt());
        let rows = self.types[first..].iter().take_while(|row| row.name.eq_ignore_ascii_case(name));
        rows.filter(|row| {
            row.region.is_empty() || region.is_some_and(|region| region.eq_ignore_ascii_case(&row.region))
        })
        .last()
    }

    pub fn in_region(&self, region: Option<&str>) -> impl Iterator<Item = &InstanceType> {
        self.types.chunk_by(|a, b| a.name == b.name).filter_map(move |rows| self.find(&rows[0].name, region))
    }

    pub fn type_of(&self, node: &Node) -> Option<&InstanceType> {
        self.find(node.instance_type()?, node.region())
    }

    /// For an hour, by its type alone. A spot node without a spot price costs the on-demand one.
    pub fn list_price(&self, node: &Node) -> Option<f64> {
        let instance_type = self.type_of(node)?;
        if node.is_spot() { instance_type.spot.or(instance_type.on_demand) } else { steady_price(instance_type) }
    }

    /// For an hour.
    pub fn price(&self, name: &str, node: &Node) -> Option<f64> {
        self.measured.get(name).copied().or_else(|| self.list_price(node))
    }

    pub fn is_estimate(&self, name: &str, node: &Node) -> bool {
        !self.measured.contains_key(name) && self.type_of(node).is_some_and(|row| is_estimate(row, node.is_spot()))
    }

    pub fn cost(&self, name: &str, node: &Node) -> Cost {
        Cost { estimated: self.is_estimate(name, node).into(), ..Cost::hourly(self.price(name, node)) }
    }

    /// The prices at which what the nodes can give is worth what they cost. A core and a GiB keep their usual ratio.
    /// Nodes with GPUs are left out, since most of their price is for those.
    pub fn unit_prices<'a>(&self, nodes: impl Iterator<Item = (&'a String, &'a Node)>) -> Option<[f64; 2]> {
        let priced = nodes.filter(|(_, node)| node.gpus() == 0.0 && !node.is_virtual());
        let priced = priced.filter_map(|(name, node)| Some((self.price(name, node)?, node.allocatable)));
        let (price, allocatable) = priced.fold((0.0, Amount::default()), |sum, node| (sum.0 + node.0, sum.1 + node.1));
        let usual = Prices::default();
        let factor = price * HOURS_PER_MONTH / usual.per_month(allocatable);
        (factor.is_finite() && factor > 0.0)
            .then(|| [usual.core_hour, usual.gib_hour].map(|each| rounded(each * factor)))
    }
}

/// To three digits, so that every figure on every page does not move with each node.
fn rounded(price: f64) -> f64 {
    format!("{price:.2e}").parse().unwrap_or(price)
}

/// Whether the price is another region's, or the on-demand one in place of spot.
pub fn is_estimate(row: &InstanceType, is_spot: bool) -> bool {
    match (is_spot, row.spot) {
        (true, None) => row.on_demand.is_some(),
        (true, Some(_)) => row.spot_borrowed_from.is_some(),
        (false, _) => row.borrowed_from.is_some(),
    }
}

pub fn steady_price(instance: &InstanceType) -> Option<f64> {
    instance.committed.or(instance.on_demand)
}
