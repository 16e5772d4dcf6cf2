//! How each node's capacity and price divide up.

use std::collections::BTreeMap;

use plimsoll_model::{Amount, Capacity, Cost, Idle, Prices, Split, TeamRow};

use super::catalogue::Catalogue;
use crate::inventory::{BUFFER_LABEL, Inventory, Node, Pod, Workload};

pub struct Resident<'a> {
    pub workload: &'a Workload,
    pub pod: &'a Pod,
    pub requested: Amount,
    pub used: Option<Amount>,
}

pub struct Occupancy<'a> {
    pub node: &'a Node,
    pub residents: Vec<Resident<'a>>,
    pub cost: Cost,
}

impl Resident<'_> {
    pub fn is_buffer(&self) -> bool {
        self.pod.labels.contains_key(BUFFER_LABEL)
    }

    pub fn is_daemon(&self) -> bool {
        self.workload.is_daemon() || self.pod.is_mirror
    }

    /// Room that is held on purpose, or whose use is unknown, is not idle.
    pub fn taken(&self) -> Amount {
        self.used.filter(|_| !self.is_buffer()).unwrap_or(self.requested)
    }
}

pub fn occupancies<'a>(
    inventory: &'a Inventory,
    catalogue: &Catalogue,
    used: impl Fn(&Workload, &Pod) -> Option<Amount>,
) -> BTreeMap<&'a str, Occupancy<'a>> {
    occupancies_of(inventory.nodes.iter().flatten(), inventory.workloads.values(), catalogue, used)
}

pub fn occupancies_of<'a>(
    nodes: impl IntoIterator<Item = (&'a String, &'a Node)>,
    workloads: impl Iterator<Item = &'a Workload>,
    catalogue: &Catalogue,
    used: impl Fn(&Workload, &Pod) -> Option<Amount>,
) -> BTreeMap<&'a str, Occupancy<'a>> {
    let empty = |(name, node): (&'a String, _)| {
        (name.as_str(), Occupancy { node, residents: Vec::new(), cost: Cost::hourly(catalogue.price(node)) })
    };
    let mut all: BTreeMap<_, _> = nodes.into_iter().map(empty).collect();
    for workload in workloads {
        for pod in workload.active_pods() {
            if let Some(own) = pod.node.as_deref().and_then(|name| all.get_mut(name)) {
                own.residents.push(Resident {
                    workload,
                    pod,
                    requested: pod.shape.requests(),
                    used: used(workload, pod),
                });
            }
        }
    }
    all
}

pub fn capacity<'a>(nodes: impl Iterator<Item = &'a Occupancy<'a>> + Clone) -> Capacity {
    let residents = || nodes.clone().flat_map(|own| &own.residents);
    let total = |is_counted: fn(&Resident) -> bool, of: fn(&Resident) -> Amount| -> Amount {
        residents().filter(|own| is_counted(own)).map(of).sum()
    };
    let is_ordinary = |own: &Resident| !own.is_buffer() && !own.is_daemon();
    let allocatable: Amount = nodes.clone().map(|own| own.node.allocatable).sum();
    let requested = total(|_| true, |own| own.requested);
    let taken = total(|_| true, |own| own.taken());
    let buffer = total(|own| own.is_buffer(), |own| own.requested);
    let daemons = total(|own| own.is_daemon(), |own| own.requested);
    let used = total(is_ordinary, |own| own.taken());
    let unused = (total(is_ordinary, |own| own.requested) - used).max(Amount::default());
    let unrequested = (allocatable - used - unused - buffer - daemons).max(Amount::default());
    let is_known = residents().all(Resident::is_buffer) || residents().any(|own| own.used.is_some());
    Capacity {
        allocatable,
        requested,
        used: is_known.then_some(taken - buffer),
        pods: residents().count(),
        split: Split { used, unused, buffer, daemons, unrequested },
        idle: is_known.then(|| Idle::of(allocatable, taken)),
        idle_by_requests: Idle::of(allocatable, requested),
        cost: nodes.map(|own| own.cost).sum(),
    }
}

/// The dearest first, and then what nobody requests. `prices` only weigh a core against a GiB.
pub fn teams<'a>(nodes: impl Iterator<Item = &'a Occupancy<'a>>, label: &str, prices: &Prices) -> Vec<TeamRow> {
    let blank =
        |name: &str| TeamRow { name: name.into(), pods: 0, requested: Amount::default(), monthly: 0.0, waste: None };
    let mut teams = BTreeMap::new();
    let mut rest = blank("(not requested)");
    for Occupancy { node, residents, cost } in nodes {
        let share = |amount: Amount| {
            cost.monthly * prices.per_month(amount) / prices.per_month(node.allocatable).max(f64::MIN_POSITIVE)
        };
        for own in residents {
            let name = own.pod.labels.get(label).or(own.workload.labels.get(label));
            let name = if own.is_buffer() { "(buffers)" } else { name.map_or("(no team)", String::as_str) };
            let team = teams.entry(name).or_insert_with(|| blank(name));
            (team.pods, team.requested) = (team.pods + 1, team.requested + own.requested);
            team.monthly += share(own.requested);
            if own.used.is_some() {
                *team.waste.get_or_insert(0.0) += share((own.requested - own.taken()).max(Amount::default()));
            }
        }
        rest.monthly += (cost.monthly - share(residents.iter().map(|own| own.requested).sum())).max(0.0);
    }
    let mut teams: Vec<_> = teams.into_values().collect();
    teams.sort_by(|a, b| b.monthly.total_cmp(&a.monthly));
    teams.push(TeamRow { waste: Some(rest.monthly), ..rest });
    teams
}
