//! Filters, sorts, pages and adds up the results.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use plimsoll_model::{
    Basis, Caller, NamespaceList, Overview, Paged, Prices, QuotaConcern, Role, Show, Sort, Summary, WorkloadList,
    WorkloadQuery, WorkloadRow,
};
use plimsoll_usage::Results;

const TOP: usize = 6;

/// The results as one caller may see them.
pub struct View<'a> {
    pub caller: &'a Caller,
    pub results: &'a Results,
    pub prices: Prices,
}

impl View<'_> {
    pub fn rows(&self, basis: Basis) -> impl Iterator<Item = &WorkloadRow> {
        let sees_all = self.caller.can_everywhere(Role::Viewer);
        self.results.rows(basis).iter().filter(move |row| sees_all || self.caller.can(Role::Viewer, &row.id.namespace))
    }

    fn saving(&self, row: &WorkloadRow) -> f64 {
        self.prices.per_month(row.totals.freed())
    }

    fn shows(&self, show: Show, row: &WorkloadRow) -> bool {
        match show {
            Show::All => true,
            Show::Savings => self.saving(row) >= 0.005,
            Show::Risks => row.risk.is_some(),
            Show::Waiting => row.declined.is_some(),
            Show::Held => row.held_back.is_some(),
            Show::Snoozed => row.snoozed.is_some(),
        }
    }

    pub fn matching(&self, query: &WorkloadQuery) -> Vec<&WorkloadRow> {
        let search = query.q.to_lowercase();
        let is = |wanted: &str, actual: &str| wanted.trim().is_empty() || wanted.trim().eq_ignore_ascii_case(actual);
        let matches = |row: &&WorkloadRow| {
            let has_word = |word: &str| row.id.to_string().to_lowercase().contains(word);
            self.shows(query.show, row)
                && is(&query.namespace, &row.id.namespace)
                && is(&query.kind, &row.id.kind)
                && search.split_whitespace().all(has_word)
        };
        let mut rows: Vec<_> = self.rows(query.basis()).filter(matches).collect();
        rows.sort_by(|a, b| self.compare(query.sort, a, b));
        if query.reverse {
            rows.reverse();
        }
        rows
    }

    /// Each order starts with what most deserves a look.
    fn compare(&self, sort: Sort, a: &WorkloadRow, b: &WorkloadRow) -> Ordering {
        let largest_first = |size: &dyn Fn(&WorkloadRow) -> f64| size(b).total_cmp(&size(a));
        let gravity =
            |row: &WorkloadRow| (row.risk.is_none(), row.risk.as_ref().map(|risk| risk.rank()), row.declined.is_none());
        match sort {
            Sort::Name => a.id.name.cmp(&b.id.name),
            Sort::Saving => largest_first(&|row| self.saving(row)),
            Sort::Risk => gravity(a).cmp(&gravity(b)).then(self.saving(a).total_cmp(&self.saving(b))),
            Sort::Pods => b.pods.cmp(&a.pods),
            Sort::Cpu => largest_first(&|row| row.totals.requested.cores),
            Sort::Memory => largest_first(&|row| row.totals.requested.bytes),
        }
    }

    pub fn overview_of(&self, rows: &[&WorkloadRow]) -> Overview {
        let top = |show, sort| {
            let mut shown: Vec<_> = rows.iter().copied().filter(|row| self.shows(show, row)).collect();
            shown.sort_by(|a, b| self.compare(sort, a, b));
            shown.into_iter().take(TOP).cloned().collect()
        };
        let nodes = self.results.inventory.nodes.as_ref().filter(|_| self.caller.can_everywhere(Role::Viewer));
        Overview {
            summary: Summary::of(rows),
            nodes: nodes.map(|nodes| (nodes.len(), nodes.values().map(|node| node.allocatable).sum())),
            bill: None,
            top_savings: top(Show::Savings, Sort::Saving),
            top_risks: top(Show::Risks, Sort::Risk),
            prices: self.prices.clone(),
            long_term_days: self.results.long_term_days,
        }
    }

    pub fn workloads(&self, query: &WorkloadQuery) -> WorkloadList {
        let distinct = |part: fn(&WorkloadRow) -> &String| {
            let mut parts: Vec<_> = self.rows(query.basis()).map(part).collect();
            parts.dedup();
            BTreeSet::from_iter(parts).into_iter().cloned().collect()
        };
        WorkloadList {
            rows: Paged::of(self.matching(query).into_iter(), query.page).map(WorkloadRow::clone),
            unfiltered: self.rows(query.basis()).count(),
            namespaces: distinct(|row| &row.id.namespace),
            kinds: distinct(|row| &row.id.kind),
            prices: self.prices.clone(),
        }
    }

    pub fn namespaces(&self, query: &WorkloadQuery) -> NamespaceList {
        let summaries = self.by_namespace(&self.rows(query.basis()).collect::<Vec<_>>());
        let rows = Paged::of(summaries.into_iter(), query.page);
        let with_quota = rows
            .items
            .iter()
            .map(|(name, _)| name)
            .filter(|name| self.results.inventory.quotas_in(name).next().is_some());
        let quotas = with_quota.map(|name| {
            let warnings = self.results.namespace(name).advise(query.basis()).warnings;
            (name.clone(), warnings.into_iter().find(|warning| warning.concern != QuotaConcern::LeftOut))
        });
        NamespaceList { quotas: quotas.collect(), rows, prices: self.prices.clone() }
    }

    pub fn by_namespace(&self, rows: &[&WorkloadRow]) -> Vec<(String, Summary)> {
        let mut rows = rows.to_vec();
        rows.sort_by_key(|row| &row.id);
        let groups = rows.chunk_by(|a, b| a.id.namespace == b.id.namespace);
        let mut summaries: Vec<_> = groups.map(|group| (group[0].id.namespace.clone(), Summary::of(group))).collect();
        let saving = |summary: &Summary| self.prices.per_month(summary.totals.freed());
        summaries.sort_by(|a, b| saving(&b.1).total_cmp(&saving(&a.1)));
        summaries
    }
}
