//! Each tool, as a thin caller of the services. A tool's comment is its description.

use std::sync::Arc;

use plimsoll_common::input;
use plimsoll_features::kruize::tools::{self as kruize, Question};
use plimsoll_model::services::{Clusters, Services};
use plimsoll_model::{
    AppError, Basis, Caller, ChangeQuery, CostQuery, CostReport, FleetQuery, IdleQuery, NodeQuery, NotificationQuery,
    Profile, Proposal, Role, ShutdownProposal, WorkloadQuery, WorkloadRow,
};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock, IntoContents};
use rmcp::{tool, tool_router};
use serde::Serialize;
use serde_json::json;

use super::arguments;
use super::compact::{self, Form};
use crate::dashboard::Dashboard;

pub struct Refusal(pub AppError);

impl From<AppError> for Refusal {
    fn from(error: AppError) -> Self {
        Self(error)
    }
}

impl IntoContents for Refusal {
    fn into_contents(self) -> Vec<ContentBlock> {
        vec![ContentBlock::text(self.0.to_string())]
    }
}

type Answer = Result<CallToolResult, Refusal>;

fn answer(value: impl Serialize) -> Answer {
    let value = json!(value);
    // Kruize's clients read a list from the text, and structured content must be an object.
    let mut result = CallToolResult::success(vec![ContentBlock::text(value.to_string())]);
    result.structured_content = Some(if value.is_array() { json!({"items": value}) } else { value });
    Ok(result)
}

fn list(value: impl Serialize, is_compact: bool, form: Form) -> Answer {
    if is_compact { answer(form.of(&json!(value))) } else { answer(value) }
}

/// The tools, for one caller.
pub struct Toolbox {
    dashboard: Arc<Dashboard>,
    caller: Caller,
    clusters: Option<Arc<dyn Clusters>>,
}

impl Toolbox {
    /// Whatever its token may do, a tool is never an approver.
    pub fn new(dashboard: Arc<Dashboard>, mut caller: Caller, clusters: Option<Arc<dyn Clusters>>) -> Self {
        for grant in &mut caller.grants {
            grant.role = grant.role.min(Role::Proposer);
        }
        Self { dashboard, caller, clusters }
    }

    fn clusters(&self) -> Result<&dyn Clusters, AppError> {
        self.clusters.as_deref().ok_or_else(|| AppError::Invalid("Only a dashboard has clusters. Pass --url.".into()))
    }

    fn services(&self) -> &Services {
        &self.dashboard.services
    }

    fn in_team(&self, team: &str) -> Caller {
        self.services().teams.narrow(&self.caller, team)
    }

    async fn change(&self, id: u64, page: Option<usize>) -> Answer {
        let mut detail = json!(self.services().changes.get(&self.caller, id, page).await?);
        detail["review_url"] = format!("{}/changes/{id}", self.dashboard.access.base_url()).into();
        answer(detail)
    }

    async fn kruize(&self, question: Question) -> Answer {
        answer(kruize::answer(&self.dashboard.kruize, &self.caller, &question).await?)
    }

    async fn kruize_container(&self, given: arguments::KruizeContainer, profile: Profile) -> Answer {
        self.kruize(Question::Container { name: given.container_name, namespace: given.namespace, profile }).await
    }
}

#[tool_router(vis = "pub")]
impl Toolbox {
    /// The cluster in brief: its cost, what could be and has been saved, the largest savings and risks, and what waits.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn get_summary(&self, _: Parameters<arguments::Nothing>) -> Answer {
        let (services, caller) = (self.services(), &self.caller);
        let overview = services.recommendations.overview(caller, Basis::default())?;
        let costs = services.costs.costs(caller, &CostQuery::default()).await?;
        let savings = services.costs.savings(caller, &CostQuery::default()).await?;
        let proposed = ChangeQuery { state: "proposed".into(), ..ChangeQuery::default() };
        let saving = |row: &WorkloadRow| json!([row.id.key(), overview.prices.per_month(row.totals.freed()).round()]);
        let risk = |row: &WorkloadRow| json!([row.id.key(), row.risk.as_ref().map(|risk| risk.code)]);
        answer(json!({
            "cluster": self.dashboard.instance.cluster,
            "problem": services.health.status(caller).problem,
            "workloads": overview.summary.workloads,
            "at_risk": overview.summary.at_risk,
            "without_advice": overview.summary.declined,
            "cost_this_month": (costs.known_hours > 0.0).then(|| compact::COSTS.of(&json!(costs))),
            "savings": {
                "currency": savings.currency,
                "possible_monthly": savings.possible_monthly.round(),
                "kept_monthly": savings.kept_monthly.round(),
                "realised": savings.realised.round(),
            },
            "top_monthly_savings": Vec::from_iter(overview.top_savings.iter().map(saving)),
            "top_risks": Vec::from_iter(overview.top_risks.iter().map(risk)),
            "changes_awaiting_review": services.changes.list(caller, &proposed).await?.changes.total,
        }))
    }

    /// What each team has cost, or each namespace, workload, pool or day. The dearest comes first.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_costs(&self, Parameters(given): Parameters<arguments::Costs>) -> Answer {
        let arguments::Costs { compact, team, by, period, namespace, page } = given;
        let report =
            self.services().costs.costs(&self.caller, &CostQuery { by, period, team, namespace, page }).await?;
        list(CostReport { chart: None, periods: Vec::new(), ..report }, compact, compact::COSTS)
    }

    /// What each container should request, with reasons. The largest saving comes first.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_recommendations(&self, Parameters(given): Parameters<arguments::Recommendations>) -> Answer {
        let arguments::Recommendations { compact, team, namespace, q, show, term, profile, page } = given;
        let query = WorkloadQuery { team, namespace, q, show, term, profile, page, ..WorkloadQuery::default() };
        list(self.dashboard.sizing.export_page(&self.caller, &query)?, compact, compact::RECOMMENDATIONS)
    }

    /// Each cluster's cost, waste and risks. The other tools are about this one; another's are at its path and /mcp.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_clusters(&self, Parameters(given): Parameters<arguments::Clusters>) -> Answer {
        list(self.clusters()?.list(&self.caller, Basis::default()).await, given.compact, compact::CLUSTERS)
    }

    /// The largest savings, or the newest changes, notifications, reports or audit entries, of all clusters together.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn search_clusters(&self, Parameters(given): Parameters<arguments::Fleet>) -> Answer {
        let query =
            FleetQuery { team: given.team, list: given.list, q: given.q, show: given.show, ..FleetQuery::default() };
        list(self.clusters()?.entries(&self.caller, &query).await, given.compact, compact::FLEET)
    }

    /// Workloads with no CPU, GPU or network activity, with evidence and cost, and those that are shut down.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_idle_workloads(&self, Parameters(given): Parameters<arguments::IdleWorkloads>) -> Answer {
        let arguments::IdleWorkloads { compact, team, namespace, min_days, page } = given;
        let query = IdleQuery { team, namespace, min_days, page };
        list(self.services().idle.list(&self.caller, &query).await?, compact, compact::IDLE)
    }

    /// Each namespace's quotas, and what they should be.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_quotas(&self, Parameters(given): Parameters<arguments::Quotas>) -> Answer {
        let basis = Basis { term: given.term, profile: given.profile };
        let page =
            self.dashboard.quotas.advice_page(&self.in_team(&given.team), &given.namespace, basis, given.page)?;
        list(page, given.compact, compact::QUOTAS)
    }

    /// Each node's cost and idleness, and whether it can go.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_nodes(&self, Parameters(given): Parameters<arguments::Nodes>) -> Answer {
        let arguments::Nodes { compact, sized, term, profile, page } = given;
        let query = NodeQuery { sized, term, profile, page, ..NodeQuery::default() };
        list(self.dashboard.nodes.plan_page(&self.caller, &query).await?, compact, compact::NODES)
    }

    /// Capacity buffers, and how many of their chunks have room.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_buffers(&self, Parameters(given): Parameters<arguments::Page>) -> Answer {
        list(self.services().buffers.list(&self.in_team(&given.team), given.page), given.compact, compact::BUFFERS)
    }

    /// Each GPU container's recommended MIG profile, and each node's cards.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_gpus(&self, Parameters(given): Parameters<arguments::Gpus>) -> Answer {
        let arguments::Gpus { compact, team, term, profile, page } = given;
        let query = NodeQuery { team, term, profile, page, ..NodeQuery::default() };
        list(self.services().gpus.overview(&self.caller, &query).await?, compact, compact::GPUS)
    }

    /// What needs attention.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_notifications(&self, Parameters(given): Parameters<arguments::Notifications>) -> Answer {
        let arguments::Notifications { compact, team, namespace, include_resolved, page } = given;
        let query = NotificationQuery { team, namespace, include_resolved, page, ..NotificationQuery::default() };
        list(self.services().notifications.list(&self.caller, &query).await?, compact, compact::NOTIFICATIONS)
    }

    /// Changes, the newest first.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_changes(&self, Parameters(given): Parameters<arguments::Changes>) -> Answer {
        let query = ChangeQuery { team: given.team, q: given.q, state: given.state, page: given.page };
        list(self.services().changes.list(&self.caller, &query).await?, given.compact, compact::CHANGES)
    }

    /// A change's state, diff and checks. Call it again to follow the change.
    #[tool(annotations(read_only_hint = true, destructive_hint = false))]
    async fn get_change(&self, Parameters(given): Parameters<arguments::Change>) -> Answer {
        self.change(given.id, given.page).await
    }

    /// Proposes to scale idle workloads to zero. Nothing happens until a person approves.
    #[tool(annotations(read_only_hint = false, destructive_hint = false))]
    async fn propose_shutdown(&self, Parameters(given): Parameters<arguments::Shutdown>) -> Answer {
        let proposal = ShutdownProposal {
            team: given.team,
            namespace: given.namespace,
            min_days: Some(given.min_days),
            workloads: given.workloads.map(|workloads| workloads.into_iter().map(Into::into).collect()),
            suspend_cron_jobs: given.suspend_cron_jobs,
        };
        let id = self.services().idle.propose_shutdown(&self.caller, proposal).await?;
        self.change(id, None).await
    }

    /// Proposes to bring back a workload that was shut down. A person approves.
    #[tool(annotations(read_only_hint = false, destructive_hint = false))]
    async fn propose_wake(&self, Parameters(given): Parameters<arguments::Workload>) -> Answer {
        let id = self.services().idle.wake(&self.caller, &given.into()).await?;
        self.change(id, None).await
    }

    /// Proposes the recommended requests for a namespace's workloads. A person approves.
    #[tool(annotations(read_only_hint = false, destructive_hint = false))]
    async fn propose_right_sizing(&self, Parameters(given): Parameters<arguments::RightSizing>) -> Answer {
        let arguments::RightSizing { namespace, q, term, profile } = given;
        input::require(&self.caller, Role::Proposer, &namespace)?;
        let filter = WorkloadQuery { namespace, q, term, profile, ..WorkloadQuery::default() };
        let proposal = Proposal { term, profile, filter: Some(filter), drop_blocked: true, ..Proposal::default() };
        let id = self.services().resizing.propose(&self.caller, proposal).await?;
        self.change(id, None).await
    }

    /// As in Kruize: the local experiments.
    #[tool(name = "listAllExperiments", annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_all_experiments(&self, _: Parameters<arguments::Nothing>) -> Answer {
        self.kruize(Question::Experiments).await
    }

    /// As in Kruize: the local experiments' recommendations.
    #[tool(name = "listAllRecommendations", annotations(read_only_hint = true, destructive_hint = false))]
    async fn list_all_recommendations(&self, _: Parameters<arguments::Nothing>) -> Answer {
        self.kruize(Question::Recommendations).await
    }

    /// As in Kruize: a container's cost recommendations.
    #[tool(name = "getCostOptimizedRecommendations", annotations(read_only_hint = true, destructive_hint = false))]
    async fn get_cost_optimized_recommendations(
        &self,
        Parameters(given): Parameters<arguments::KruizeContainer>,
    ) -> Answer {
        self.kruize_container(given, Profile::Cost).await
    }

    /// As in Kruize: a container's performance recommendations.
    #[tool(
        name = "getPerformanceOptimizedRecommendations",
        annotations(read_only_hint = true, destructive_hint = false)
    )]
    async fn get_performance_optimized_recommendations(
        &self,
        Parameters(given): Parameters<arguments::KruizeContainer>,
    ) -> Answer {
        self.kruize_container(given, Profile::Performance).await
    }

    /// The same as getPerformanceOptimizedRecommendations.
    #[tool(name = "getPerformanceRecommendations", annotations(read_only_hint = true, destructive_hint = false))]
    async fn get_performance_recommendations(
        &self,
        Parameters(given): Parameters<arguments::KruizeContainer>,
    ) -> Answer {
        self.kruize_container(given, Profile::Performance).await
    }

    /// As in Kruize: experiments' containers under a millicore. list_idle_workloads says for how long.
    #[tool(name = "getIdleWorkloads", annotations(read_only_hint = true, destructive_hint = false))]
    async fn get_idle_workloads(&self, Parameters(given): Parameters<arguments::KruizeIdle>) -> Answer {
        self.kruize(Question::Idle { with_recommendations: given.include_recommendations }).await
    }
}
