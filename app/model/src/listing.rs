use serde::{Deserialize, Serialize};

use crate::{Basis, Prices, Profile, Term, WorkloadRow, keyed_enum};

keyed_enum! {
    #[derive(Default)]
    Show {
        #[default]
        All = ("all", "All workloads"),
        Savings = ("savings", "Over-provisioned"),
        Risks = ("risks", "At risk"),
        Waiting = ("waiting", "No recommendation"),
        Held = ("held", "Held back"),
        Snoozed = ("snoozed", "Snoozed"),
    }
}

keyed_enum! {
    #[derive(Default)]
    Sort {
        #[default]
        Saving = ("saving", "Can free / month"),
        Risk = ("risk", "Status"),
        Name = ("name", "Workload"),
        Pods = ("pods", "Pods"),
        Cpu = ("cpu", "CPU"),
        Memory = ("memory", "Memory"),
    }
}

/// What a view shows, as its URL's query string spells it. Defaults are left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema, utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct WorkloadQuery {
    #[serde(skip_serializing_if = "is_default")]
    pub q: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(skip_serializing_if = "is_default")]
    pub team: String,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub show: Show,
    #[serde(skip_serializing_if = "is_default")]
    pub sort: Sort,
    #[serde(skip_serializing_if = "is_default")]
    pub reverse: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub page: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub term: Term,
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Profile,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl WorkloadQuery {
    pub fn on(basis: Basis) -> Self {
        Self { term: basis.term, profile: basis.profile, ..Self::default() }
    }

    pub fn basis(&self) -> Basis {
        Basis { term: self.term, profile: self.profile }
    }
}

/// One page of a longer list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Paged<T> {
    pub items: Vec<T>,
    /// Counted from 1.
    pub page: usize,
    pub pages: usize,
    pub total: usize,
}

impl<T> Paged<T> {
    pub const SIZE: usize = 25;

    /// A page past either end gives the nearest one.
    pub fn of(all: impl ExactSizeIterator<Item = T>, page: Option<usize>) -> Self {
        let empty = Self::empty(all.len(), page);
        Self { items: all.skip(empty.offset()).take(Self::SIZE).collect(), ..empty }
    }

    /// The page of `total` items, before its own are filled in.
    pub fn empty(total: usize, page: Option<usize>) -> Self {
        let pages = total.div_ceil(Self::SIZE).max(1);
        Self { items: Vec::new(), page: page.unwrap_or(1).clamp(1, pages), pages, total }
    }

    pub fn offset(&self) -> usize {
        (self.page - 1) * Self::SIZE
    }

    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Paged<U> {
        Paged {
            items: self.items.into_iter().map(change).collect(),
            page: self.page,
            pages: self.pages,
            total: self.total,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkloadList {
    pub rows: Paged<WorkloadRow>,
    /// How many workloads there are before any filter.
    pub unfiltered: usize,
    pub namespaces: Vec<String>,
    pub kinds: Vec<String>,
    pub prices: Prices,
}
