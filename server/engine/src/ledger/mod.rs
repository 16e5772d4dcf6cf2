//! Dividing the nodes' price among what runs on them, and following what changes have freed. docs/costs.md states the
//! rules.

mod allocation;
pub mod savings;
mod tally;
#[cfg(test)]
mod tests;

pub use allocation::{PricedNode, Tenant, weight};
pub use tally::{DaySummary, Entry, Lines, Money, Parts, PoolDay, in_currency, in_units, split_line};
