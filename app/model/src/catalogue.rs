//! Instance types and their prices.

use crate::{Amount, Paged, records};

records! {
    /// Prices are for an hour. One that is null is unknown.
    #[derive(Default)]
    pub struct InstanceType {
        pub name: String,
        /// Empty where the row holds for every region.
        pub region: String,
        pub arch: String,
        pub size: Amount,
        /// Before DaemonSets.
        pub allocatable: Amount,
        pub max_pods: u32,
        pub gpus: u32,
        pub gpu_name: String,
        pub on_demand: Option<f64>,
        pub spot: Option<f64>,
        pub committed: Option<f64>,
    }

    pub struct CataloguePage {
        /// Where the prices are from, and when.
        pub source: String,
        pub currency: String,
        pub imported: bool,
        /// Differs after each import.
        pub version: String,
        pub types: Paged<InstanceType>,
    }
}
