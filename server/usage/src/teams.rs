//! Which team a workload or a namespace belongs to.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_cluster::{Json, Kind};
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::services::Teams;
use plimsoll_model::{Caller, Grant, WorkloadId};

use crate::Instance;

/// Lets through what is one team's, or everything where no team was asked for.
pub struct TeamFilter {
    inventory: Arc<Inventory>,
    team: String,
    /// Those that are labelled as its own, or hold one of its workloads.
    namespaces: Option<BTreeSet<String>>,
}

impl TeamFilter {
    /// What is no workload, or no longer one, goes by its namespace.
    pub fn has(&self, id: &WorkloadId) -> bool {
        self.has_namespace(&id.namespace)
            && self.inventory.workloads.get(id).is_none_or(|workload| workload.is_of_team(&self.team))
    }

    pub fn has_namespace(&self, name: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|own| own.contains(name))
    }

    pub fn touches(&self, namespaces: &[String]) -> bool {
        self.namespaces.is_none() || namespaces.iter().any(|name| self.has_namespace(name))
    }
}

impl Instance {
    /// Only these give a team's role its reach. Anyone who deploys can label a workload.
    pub fn namespaces_labelled(&self, team: &str) -> Vec<String> {
        let sections = self.cache.read().clone();
        let is_own = |label: &str| label.eq_ignore_ascii_case(team);
        let all = sections.objects(&Kind::NAMESPACE).into_iter().flatten();
        all.filter(|namespace| namespace.label(&self.team_label).is_some_and(is_own))
            .map(|namespace| namespace.name().to_owned())
            .collect()
    }

    pub fn team_filter(&self, team: &str) -> TeamFilter {
        let team = team.trim();
        if team.is_empty() {
            return TeamFilter { inventory: Arc::default(), team: String::new(), namespaces: None };
        }
        let inventory = self.inventory();
        let own = inventory.workloads.values().filter(|workload| workload.is_of_team(team));
        let namespaces =
            own.map(|workload| workload.id.namespace.clone()).chain(self.namespaces_labelled(team)).collect();
        TeamFilter { inventory, team: team.into(), namespaces: Some(namespaces) }
    }
}

impl Teams for Instance {
    fn narrow(&self, caller: &Caller, team: &str) -> Caller {
        let Some(namespaces) = self.team_filter(team).namespaces else { return caller.clone() };
        let narrow = |grant: &Grant| {
            let covered = namespaces.iter().filter(|name| grant.covers(name));
            Grant { namespaces: covered.cloned().collect(), ..grant.clone() }
        };
        Caller { grants: caller.grants.iter().map(narrow).collect(), ..caller.clone() }
    }
}
