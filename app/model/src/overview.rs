use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Amount, Bill, Paged, Prices, QuotaWarning, Totals, WorkloadRow};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub summary: Summary,
    /// `None` when nodes cannot be read.
    pub nodes: Option<(usize, Amount)>,
    /// `None` where no node plan can be made.
    #[serde(default)]
    pub bill: Option<Bill>,
    pub top_savings: Vec<WorkloadRow>,
    pub top_risks: Vec<WorkloadRow>,
    pub prices: Prices,
    pub long_term_days: u32,
}

/// A set of workloads, added up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub totals: Totals,
    pub workloads: usize,
    pub at_risk: usize,
    pub declined: usize,
}

impl Summary {
    pub fn of(rows: &[&WorkloadRow]) -> Self {
        Self {
            totals: rows.iter().map(|row| row.totals).sum(),
            workloads: rows.len(),
            at_risk: rows.iter().filter(|row| row.risk.is_some()).count(),
            declined: rows.iter().filter(|row| row.declined.is_some()).count(),
        }
    }

    pub fn has_advice(&self) -> bool {
        self.declined < self.workloads
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NamespaceList {
    pub rows: Paged<(String, Summary)>,
    /// The gravest warning of each namespace on this page that has a quota.
    #[serde(default)]
    pub quotas: BTreeMap<String, Option<QuotaWarning>>,
    pub prices: Prices,
}
