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
        (name.as_str(), Occupancy { node, residents: Vec::new(), cost: catalogue.cost(name, node) })
    };
    let mut all: BTreeMap<_, _> = nodes.into_iter().map(empty).collect();
    for workload in workloads {
        for pod in workload.active_pods() {
            if let Some(occupancy) = pod.node.as_deref().and_then(|name| all.get_mut(name)) {
                occupancy.residents.push(Resident {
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
    let residents = || nodes.clone().flat_map(|occupancy| &occupancy.residents);
    let total = |is_counted: fn(&Resident) -> bool, of: fn(&Resident) -> Amount| -> Amount {
        residents().filter(|resident| is_counted(resident)).map(of).sum()
    };
    let is_ordinary = |resident: &Resident| !resident.is_buffer() && !resident.is_daemon();
    let allocatable: Amount = nodes.clone().map(|occupancy| occupancy.node.allocatable).sum();
    let requested = total(|_| true, |resident| resident.requested);
    let taken = total(|_| true, |resident| resident.taken());
    let buffer = total(|resident| resident.is_buffer(), |resident| resident.requested);
    let daemons = total(|resident| resident.is_daemon(), |resident| resident.requested);
    let used = total(is_ordinary, |resident| resident.taken());
    let unused = (total(is_ordinary, |resident| resident.requested) - used).max(Amount::default());
    let unrequested = (allocatable - used - unused - buffer - daemons).max(Amount::default());
    let is_known = residents().all(Resident::is_buffer) || residents().any(|resident| resident.used.is_some());
    Capacity {
        allocatable,
        requested,
        used: is_known.then_some(taken - buffer),
        pods: residents().count(),
        split: Split { used, unused, buffer, daemons, unrequested },
        idle: is_known.then(|| Idle::of(allocatable, taken)),
        idle_by_requests: Idle::of(allocatable, requested),
        cost: nodes.map(|occupancy| occupancy.cost).sum(),
    }
}

/// The dearest first, and then what nobody requests. `prices` only weigh a core against a GiB.
pub fn teams<'a>(nodes: impl Iterator<Item = &'a Occupancy<'a>>, label: &str, prices: &Prices) -> Vec<TeamRow> {
    let blank = |name: &str| TeamRow {
        name: name.into(),
        pods: 0,
        requested: Amount::default(),
        monthly: 0.0,
        waste: None,
        priced_nodes: 0,
        unpriced_nodes: 0,
    };
    let mut teams = BTreeMap::new();
    let mut rest = blank("(not requested)");
    for Occupancy { node, residents, cost } in nodes {
        let share = |amount: Amount| {
            cost.monthly * prices.per_month(amount) / prices.per_month(node.allocatable).max(f64::MIN_POSITIVE)
        };
        let count_node = |team: &mut TeamRow| {
            team.priced_nodes += cost.nodes - cost.unpriced;
            team.unpriced_nodes += cost.unpriced;
        };
        count_node(&mut rest);
        let mut counted = std::collections::BTreeSet::new();
        for resident in residents {
            let name = resident.workload.label_of(resident.pod, label);
            let name = if resident.is_buffer() { "(buffers)" } else { name.map_or("(no team)", String::as_str) };
            let team = teams.entry(name).or_insert_with(|| blank(name));
            if counted.insert(name) {
                count_node(team);
            }
            team.pods += 1;
            team.requested = team.requested + resident.requested;
            team.monthly += share(resident.requested);
            if resident.used.is_some() {
                *team.waste.get_or_insert(0.0) += share((resident.requested - resident.taken()).max(Amount::default()));
            }
        }
        rest.monthly += (cost.monthly - share(residents.iter().map(|resident| resident.requested).sum())).max(0.0);
    }
    let mut teams: Vec<_> = teams.into_values().collect();
    teams.sort_by(|a, b| b.monthly.total_cmp(&a.monthly));
    teams.push(TeamRow { waste: Some(rest.monthly), ..rest });
    teams
}
