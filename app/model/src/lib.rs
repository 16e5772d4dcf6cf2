//! The plain types that pages show. The browser and the server both compile this crate, so keep it small.

mod access;
mod advice;
mod audit;
mod automation;
mod backtest;
mod buffer;
mod bulk;
mod catalogue;
mod change;
mod clusters;
mod error;
mod experiment;
pub mod format;
mod gate;
mod gpu;
mod history;
mod hpa;
mod idle;
mod ledger;
mod listing;
mod moment;
mod nodes;
mod notification;
mod operation;
mod overview;
mod planning;
mod prices;
mod proposal;
mod pull_request;
mod quota;
mod report;
mod resources;
mod runtime;
mod scaler;
#[cfg(feature = "server")]
pub mod services;
mod sleep;
mod snooze;
mod status;
mod strict;
mod version;
mod workload;

pub use access::*;
pub use advice::*;
pub use audit::*;
pub use automation::*;
pub use backtest::*;
pub use buffer::*;
pub use bulk::*;
pub use catalogue::*;
pub use change::*;
pub use clusters::*;
pub use error::*;
pub use experiment::*;
pub use gate::*;
pub use gpu::*;
pub use history::*;
pub use hpa::*;
pub use idle::*;
pub use ledger::*;
pub use listing::*;
pub use moment::*;
pub use nodes::*;
pub use notification::*;
pub use operation::*;
pub use overview::*;
pub use planning::*;
pub use prices::*;
pub use proposal::*;
pub use pull_request::*;
pub use quota::*;
pub use report::*;
pub use resources::*;
pub use runtime::*;
pub use scaler::*;
pub use sleep::*;
pub use snooze::*;
pub use status::*;
pub use strict::Strict;
pub use version::*;
pub use workload::*;

/// Declares an enum whose variants have a stable key, for URLs, flags and JSON, and a label for people.
/// The key is a `tt`, since utoipa does not see through a `literal`.
macro_rules! keyed_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = ($key:tt, $label:literal),)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $key)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn key(self) -> &'static str {
                match self { $(Self::$variant => $key),+ }
            }

            pub fn label(self) -> &'static str {
                match self { $(Self::$variant => $label),+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let named = Self::ALL.iter().copied().find(|variant| variant.key().eq_ignore_ascii_case(text.trim()));
                named.ok_or_else(|| format!("{text:?} is not one of: {}", [$($key),+].join(", ")))
            }
        }
    };
}
use keyed_enum;

/// Declares structs that cross the wire and are described in OpenAPI.
macro_rules! records {
    ($($record:item)+) => {
        $(
            #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
            #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
            $record
        )+
    };
}
use records;
