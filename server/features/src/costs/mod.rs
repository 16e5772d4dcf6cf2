//! What nodes, cores and memory cost. docs/prices.md has the rules.

mod catalogue;
pub mod catalogue_file;
pub mod feeds;
pub mod list_prices;
mod price_book;

pub use catalogue::{CatalogueOptions, CatalogueSource};
pub use price_book::{PriceBook, PriceOptions};
