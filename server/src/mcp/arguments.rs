//! The tools' arguments. Their schemas are derived from these types, and a field's comment is its description.
//!
//! Each refuses unknown fields: a misspelt filter must not widen a call.

use plimsoll_model::{CostGroup, FleetList, Profile, Show, Term, WorkloadId};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
// Some clients refuse an object schema without `properties`.
#[schemars(extend("properties" = {}))]
pub struct Nothing {}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Page {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Only this team.
    pub team: String,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Recommendations {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Only this team.
    pub team: String,
    /// Only this namespace.
    pub namespace: String,
    /// Words in the name.
    pub q: String,
    /// all, savings, risks or waiting.
    #[schemars(with = "String")]
    pub show: Show,
    /// short, medium or long.
    #[schemars(with = "String")]
    pub term: Term,
    /// cost or performance.
    #[schemars(with = "String")]
    pub profile: Profile,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fleet {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Only this team.
    pub team: String,
    /// workloads, changes, notifications, reports or audit.
    #[schemars(with = "String")]
    pub list: FleetList,
    /// Words that must all occur.
    pub q: String,
    /// For workloads: all, savings, risks or waiting.
    #[schemars(with = "String")]
    pub show: Show,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IdleWorkloads {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Only this team.
    pub team: String,
    /// Only this namespace.
    pub namespace: String,
    /// Idle for at least this many days.
    pub min_days: Option<f64>,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quotas {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Only this team.
    pub team: String,
    /// Only this namespace.
    pub namespace: String,
    /// short, medium or long.
    #[schemars(with = "String")]
    pub term: Term,
    /// cost or performance.
    #[schemars(with = "String")]
    pub profile: Profile,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Nodes {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Plan with the recommended requests.
    pub sized: bool,
    /// short, medium or long.
    #[schemars(with = "String")]
    pub term: Term,
    /// cost or performance.
    #[schemars(with = "String")]
    pub profile: Profile,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gpus {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Only this team.
    pub team: String,
    /// short, medium or long.
    #[schemars(with = "String")]
    pub term: Term,
    /// cost or performance.
    #[schemars(with = "String")]
    pub profile: Profile,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Notifications {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Only this team.
    pub team: String,
    /// Only this namespace.
    pub namespace: String,
    /// Also those of the last 30 days.
    pub include_resolved: bool,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Changes {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Only this team.
    pub team: String,
    /// Words in the title, the author or a namespace.
    pub q: String,
    /// Such as open, proposed or verified.
    pub state: String,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Clusters {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Costs {
    /// A table of the chief fields, at a fraction of the size.
    pub compact: bool,
    /// Only this team.
    pub team: String,
    /// team, namespace, workload, pool or day.
    #[schemars(with = "String")]
    pub by: CostGroup,
    /// A month (2026-11), the last months (3m) or a day (2026-11-05). The default is this month.
    pub period: String,
    /// Only this namespace.
    pub namespace: String,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// Its number.
    pub id: u64,
    /// Counted from 1, with 25 items to a page.
    pub page: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shutdown {
    /// Only this team.
    #[serde(default)]
    pub team: String,
    /// Only this namespace.
    #[serde(default)]
    pub namespace: String,
    /// Idle for at least this many days.
    pub min_days: f64,
    /// Only these.
    pub workloads: Option<Vec<Workload>>,
    /// Also suspend the namespace's CronJobs.
    #[serde(default)]
    pub suspend_cron_jobs: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Workload {
    pub namespace: String,
    /// Such as Deployment.
    pub kind: String,
    pub name: String,
}

impl From<Workload> for WorkloadId {
    fn from(Workload { namespace, kind, name }: Workload) -> Self {
        Self { namespace, kind, name }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RightSizing {
    /// The workloads' namespace.
    pub namespace: String,
    /// Words in the name.
    #[serde(default)]
    pub q: String,
    /// short, medium or long.
    #[serde(default)]
    #[schemars(with = "String")]
    pub term: Term,
    /// cost or performance.
    #[serde(default)]
    #[schemars(with = "String")]
    pub profile: Profile,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KruizeContainer {
    /// The exact name.
    pub container_name: String,
    /// Only this namespace.
    #[serde(default)]
    pub namespace: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KruizeIdle {
    /// Adds the cost recommendations.
    #[serde(default)]
    pub include_recommendations: bool,
}
