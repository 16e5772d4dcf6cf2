//! Inventory and usage types, and the arithmetic on them. Nothing here does I/O or reads a clock.

pub mod assessment;
pub mod backtest;
pub mod buffer;
pub mod idle;
pub mod inventory;
pub mod kruize;
pub mod mig;
pub mod nodes;
pub mod packing;
pub mod patch;
pub mod peak_use;
pub mod placement;
pub mod pushed;
pub mod quantity;
pub mod quota;
pub mod review;
pub mod scrapes;
pub mod sizing;
pub mod slot_set;
pub mod spread;
pub mod stats;
pub mod steering;
pub mod time;
pub mod typed;
pub mod usage;
