//! Nodes: what they cost, how idle they are, which can go, and what could replace them. docs/nodes.md has the rules.

mod autoscalers;
pub mod drain;
pub mod history;
mod memo;
mod migration;
pub mod node_pool;
pub mod node_pool_kind;
mod survey;
mod views;
mod what_if;

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_changes::ChangeService;
use plimsoll_common::input::{require_everywhere, require_somewhere};
use plimsoll_engine::nodes::catalogue::Catalogue;
use plimsoll_engine::usage::Subject;
use plimsoll_model::services::{Nodes, Pricing};
use plimsoll_model::{
    AppError, AppResult, Autoscalers, Basis, Bill, Caller, Capacity, CataloguePage, Discount, DrainProposal, Expected,
    NodeDetail, NodeOverview, NodePoolProposal, NodeQuery, NodeReport, NodeRow, PlanPage, PoolRow, Role, WhatIf,
    WhatIfQuery,
};
use plimsoll_usage::Instance;
pub use survey::Survey;
use survey::{Site, UNDER_WAY};

use self::memo::Memo;
use crate::costs::CatalogueSource;

/// With more nodes than this, a page does not wait for a plan.
const MOST_AWAITED: usize = 500;

/// Reads nodes, and writes nothing to the cluster.
pub struct NodePlanner {
    instance: Arc<Instance>,
    catalogue: Arc<CatalogueSource>,
    surveys: Memo<Basis, Survey>,
    /// Without plans.
    glances: Memo<(), Survey>,
    what_ifs: Memo<WhatIfQuery, what_if::Answer>,
}

impl NodePlanner {
    pub fn new(instance: Arc<Instance>, catalogue: Arc<CatalogueSource>) -> Self {
        Self { instance, catalogue, surveys: Memo::default(), glances: Memo::default(), what_ifs: Memo::default() }
    }

    pub fn catalogue(&self) -> Arc<Catalogue> {
        self.catalogue.current()
    }

    /// Nodes hold every namespace's pods, so only those who may see all namespaces see nodes.
    pub async fn survey(&self, caller: &Caller, basis: Basis) -> AppResult<Arc<Survey>> {
        require_everywhere(caller, Role::Viewer)?;
        self.surveys.get(self, basis, |site, &basis| Survey::new(site, basis)).await
    }

    /// The cluster, each pool and each node, with no plan. `None` for a caller or a view that lacks some namespace.
    pub fn capacities(&self, caller: &Caller) -> Option<(Capacity, Vec<PoolRow>, Vec<NodeRow>)> {
        let site = self.site().ok().filter(|site| site.inventory.nodes.is_some())?;
        let survey = Survey::without_plans(site);
        (caller.can_everywhere(Role::Viewer) && !self.instance.is_partial).then(|| survey.capacities().clone())
    }

    /// The last survey, or failing that one without plans.
    async fn glance(&self, basis: Basis) -> AppResult<Arc<Survey>> {
        let glance = |site, _: &()| Ok(Survey::without_plans(site).with_views());
        match self.last_survey(basis)? {
            Some(survey) => Ok(survey),
            None => match self.glances.last(self, (), glance)? {
                Some(survey) => Ok(survey),
                None => self.glances.get(self, (), glance).await,
            },
        }
    }

    fn last_survey(&self, basis: Basis) -> AppResult<Option<Arc<Survey>>> {
        self.surveys.last(self, basis, |site, &basis| Survey::new(site, basis))
    }

    fn forget_old_answers(&self) {
        let generation = self.instance.results().map_or(0, |results| results.generation);
        self.surveys.forget_old(generation);
        self.glances.forget_old(generation);
        self.what_ifs.forget_old(generation);
    }

    fn site(&self) -> AppResult<Site> {
        let results = self.instance.results()?;
        let reserved = self.instance.reserved.borrow().clone();
        let mut inventory = results.inventory.clone();
        if !reserved.is_empty() {
            Arc::make_mut(&mut inventory)
                .workloads
                .extend(reserved.iter().map(|workload| (workload.id.clone(), workload.clone())));
        }
        Ok(Site { instance: self.instance.clone(), results, inventory, catalogue: self.catalogue.current() })
    }

    async fn what_if(&self, caller: &Caller, query: &WhatIfQuery) -> AppResult<Arc<what_if::Answer>> {
        require_everywhere(caller, Role::Viewer)?;
        self.what_ifs.get(self, query.clone(), what_if::answer).await
    }
}

#[derive(Clone)]
pub struct NodeService {
    is_for_pages: bool,
    instance: Arc<Instance>,
    changes: Arc<ChangeService>,
    pricing: Arc<dyn Pricing>,
    planner: Arc<NodePlanner>,
}

impl NodeService {
    pub fn new(
        instance: Arc<Instance>,
        changes: Arc<ChangeService>,
        pricing: Arc<dyn Pricing>,
        planner: Arc<NodePlanner>,
    ) -> Self {
        Self { is_for_pages: false, instance, changes, pricing, planner }
    }

    /// The same service, which in a large cluster answers with what it has and works the rest out meanwhile.
    pub fn for_pages(&self) -> Self {
        Self { is_for_pages: true, ..self.clone() }
    }

    fn is_hurried(&self, caller: &Caller) -> AppResult<bool> {
        require_everywhere(caller, Role::Viewer)?;
        let nodes = self.instance.results()?.inventory.nodes.as_ref().map_or(0, |nodes| nodes.len());
        Ok(self.is_for_pages && nodes > MOST_AWAITED)
    }

    /// It may lack the plans.
    async fn survey(&self, caller: &Caller, basis: Basis) -> AppResult<Arc<Survey>> {
        match self.is_hurried(caller)? {
            true => self.planner.glance(basis).await,
            false => self.planner.survey(caller, basis).await,
        }
    }

    async fn planned(&self, caller: &Caller, basis: Basis) -> AppResult<Arc<Survey>> {
        match self.is_hurried(caller)? {
            true => self.planner.last_survey(basis)?.ok_or_else(|| AppError::Loading(UNDER_WAY.into())),
            false => self.planner.survey(caller, basis).await,
        }
    }
}

#[async_trait]
impl Nodes for NodeService {
    async fn bill(&self, caller: &Caller, basis: Basis) -> Option<Bill> {
        self.planned(caller, basis).await.ok()?.bill().ok()
    }

    async fn overview(&self, caller: &Caller, query: &NodeQuery) -> AppResult<NodeOverview> {
        let survey = self.survey(caller, query.basis()).await?;
        let label =
            Some(query.team_label.trim()).filter(|label| !label.is_empty()).unwrap_or(&self.instance.team_label);
        let subject = Some(query.pool.trim())
            .filter(|pool| !pool.is_empty())
            .map_or(Subject::Cluster, |pool| Subject::Pool(pool.into()));
        let history = history::chart(&self.planner.instance, &subject).await?;
        Ok(NodeOverview { history, ..survey.overview(query, label, &self.pricing.prices(), self.is_for_pages) })
    }

    async fn node(&self, caller: &Caller, name: &str) -> AppResult<NodeDetail> {
        let detail = self.survey(caller, Basis::default()).await?.detail(name);
        let detail = detail.ok_or_else(|| AppError::NotFound(format!("There is no node {name}.")))?;
        Ok(NodeDetail { history: history::chart(&self.planner.instance, &Subject::Node(name.into())).await?, ..detail })
    }

    async fn plan(&self, caller: &Caller, query: &NodeQuery) -> AppResult<NodeReport> {
        self.planner.survey(caller, query.basis()).await?.report(query.sized)
    }

    fn names(&self, caller: &Caller) -> Vec<String> {
        let inventory = self.instance.inventory();
        let nodes = inventory.nodes.iter().filter(|_| caller.can_everywhere(Role::Viewer));
        nodes.flat_map(|nodes| nodes.keys().cloned()).collect()
    }

    async fn plan_page(&self, caller: &Caller, query: &NodeQuery) -> AppResult<PlanPage> {
        self.planned(caller, query.basis()).await?.plan_page(query)
    }

    async fn what_if(&self, caller: &Caller, query: &WhatIfQuery) -> AppResult<WhatIf> {
        let answer = match self.is_hurried(caller)? {
            true => self.planner.what_ifs.last(&self.planner, query.clone(), what_if::answer)?,
            false => Some(self.planner.what_if(caller, query).await?),
        };
        Ok(answer.ok_or_else(|| AppError::Loading("The what-if is being worked out.".into()))?.shown.clone())
    }

    async fn migration(&self, caller: &Caller, query: &WhatIfQuery) -> AppResult<String> {
        Ok(migration::checklist(&self.planner.instance.cluster, &*self.planner.what_if(caller, query).await?))
    }

    fn autoscalers(&self, caller: &Caller, page: Option<usize>) -> AppResult<Autoscalers> {
        require_everywhere(caller, Role::Viewer)?;
        Ok(autoscalers::read(&self.planner.instance.cache.read().clone(), page))
    }

    fn catalogue(&self, caller: &Caller, query: &NodeQuery) -> AppResult<CataloguePage> {
        require_somewhere(caller, Role::Viewer)?;
        Ok(self.planner.catalogue.page(query))
    }

    async fn import_catalogue(&self, caller: &Caller, csv: Option<&str>, expected: Expected) -> AppResult<usize> {
        self.planner.catalogue.import(caller, csv, expected).await
    }

    async fn set_discount(&self, caller: &Caller, discount: Discount, expected: Expected) -> AppResult<()> {
        self.planner.catalogue.set_discount(caller, discount, expected).await
    }

    async fn propose_drain(&self, caller: &Caller, mut proposal: DrainProposal) -> AppResult<u64> {
        require_everywhere(caller, Role::Proposer)?;
        if proposal.nodes.is_empty() {
            proposal.nodes = self.planner.survey(caller, Basis::default()).await?.plan(false)?.removable;
        }
        drain::propose_drain(&self.instance, &self.changes, &self.planner.catalogue(), caller, proposal).await
    }

    async fn propose_node_pool(&self, caller: &Caller, name: &str, proposal: NodePoolProposal) -> AppResult<u64> {
        require_everywhere(caller, Role::Proposer)?;
        let (object, paths) = match proposal {
            NodePoolProposal::Settings(settings) => node_pool::with_settings(name, settings)?,
            NodePoolProposal::Generated(query) => {
                let generated = self.planner.what_if(caller, &query).await?.node_pools.get(name).cloned();
                let missing = || AppError::NotFound(format!("The what-if has no NodePool for a pool called {name}."));
                (generated.ok_or_else(missing)?, vec![node_pool::path("requirements")])
            }
        };
        node_pool_kind::propose_node_pool(&self.changes, caller, object, paths).await
    }

    fn read_settings(&self, yaml: &str) -> AppResult<NodePoolProposal> {
        plimsoll_common::input::yaml("settings", yaml).map(NodePoolProposal::Settings)
    }
}
