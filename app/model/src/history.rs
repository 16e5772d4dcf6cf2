//! What is missing from stored usage, and what an admin can do about it.

use crate::{Moment, records};

records! {
    /// Over an hour inside known history in which the source has no series at all.
    pub struct Hole {
        pub start: Moment,
        pub end: Moment,
        /// Where nothing is lowered because of it.
        pub namespaces: Vec<String>,
    }

    #[serde(deny_unknown_fields)]
    pub struct HoleAcceptance {
        /// The start of the hole, as it is listed.
        pub start: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct Forgetting {
        /// A namespace, or `*` for all of them.
        pub namespace: String,
    }
}
