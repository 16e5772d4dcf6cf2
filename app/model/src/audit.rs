use crate::{Moment, records};

records! {
    #[derive(Default)]
    pub struct AuditEntry {
        pub at: Moment,
        pub actor: String,
        /// Such as `change.approved` or `workload.written`.
        pub action: String,
        /// Empty for accounts, tokens and settings.
        pub namespace: String,
        pub subject: String,
        pub change: Option<u64>,
        pub before: String,
        pub after: String,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct AuditQuery {
        /// Only this team's.
        pub team: String,
        /// Words that must all appear.
        pub q: String,
        pub namespace: String,
        /// A date or a time.
        pub since: String,
        /// A time, or a date whose whole day counts.
        pub until: String,
        pub page: Option<usize>,
    }
}
