//! Which workloads and containers a bulk request takes in.

use std::collections::BTreeSet;

use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_model::{
    AppError, AppResult, BulkRequest, Caller, ContainerRole, Enrolment, Experiment, JobItem, Role, Selection,
    UsageSource,
};
use regex::{RegexSet, RegexSetBuilder};

const MOST_PATTERNS: usize = 200;
const MOST_COMPILED_BYTES: usize = 1 << 20;

/// Namespaces, workloads and containers.
struct Patterns([RegexSet; 3]);

impl Patterns {
    fn new(selection: &Selection, fields: [&str; 3]) -> AppResult<Self> {
        let compile = |patterns: &[String], field: &str| {
            let whole = patterns
                .iter()
                .map(|pattern| pattern.trim())
                .filter(|pattern| !pattern.is_empty())
                .map(|pattern| format!("^(?:{pattern})$"));
            match patterns.iter().find(|pattern| pattern.ends_with("-*")) {
                _ if patterns.len() > MOST_PATTERNS => Err(format!("A list has at most {MOST_PATTERNS} patterns.")),
                Some(glob) => {
                    Err(format!("Filters are regular expressions: for {glob} write {}.*", glob.trim_end_matches('*')))
                }
                None => RegexSetBuilder::new(whole)
                    .size_limit(MOST_COMPILED_BYTES)
                    .build()
                    .map_err(|cause| format!("A filter cannot be read: {cause}")),
            }
            .map_err(|why| AppError::invalid(field, why))
        };
        let [namespaces, workloads, containers] = fields;
        Ok(Self([
            compile(&selection.namespaces, namespaces)?,
            compile(&selection.workloads, workloads)?,
            compile(&selection.containers, containers)?,
        ]))
    }
}

pub struct Filter<'a> {
    request: &'a BulkRequest,
    include: Patterns,
    exclude: Patterns,
}

impl<'a> Filter<'a> {
    pub fn new(request: &'a BulkRequest) -> AppResult<Self> {
        let include = Patterns::new(&request.include, ["namespaces", "workloads", "only_containers"])?;
        let exclude = Patterns::new(&request.exclude, ["not_namespaces", "not_workloads", "not_containers"])?;
        Ok(Self { request, include, exclude })
    }

    fn passes(&self, part: usize, name: &str) -> bool {
        (self.include.0[part].is_empty() || self.include.0[part].is_match(name)) && !self.exclude.0[part].is_match(name)
    }

    /// The containers that are taken in, which for a workload that is not are none.
    pub fn containers<'w>(&self, workload: &'w Workload) -> Vec<&'w str> {
        let has = |(key, values): (&String, &String)| {
            workload
                .pods
                .iter()
                .map(|pod| &pod.labels)
                .chain([&workload.labels])
                .chain(workload.template.iter().map(|template| &template.labels))
                .filter_map(|labels| labels.get(key))
                .any(|label| values.split(',').any(|value| value.trim() == label.as_str()))
        };
        let is_taken = self.passes(0, &workload.id.namespace)
            && self.passes(1, &workload.id.name)
            && self.request.include.labels.iter().all(has)
            && !self.request.exclude.labels.iter().any(has);
        let running = workload.containers().filter(|container| is_taken && container.role != ContainerRole::Init);
        running
            .map(|container| container.name.as_str())
            .filter(|name| self.passes(2, name) && self.request.settings.covers(name))
            .collect()
    }

    /// One item for each workload that is taken in and that `caller` may enrol.
    pub fn plan(&self, inventory: &Inventory, caller: &Caller, experiments: &[Experiment]) -> Vec<JobItem> {
        let collected = experiments.iter().filter(|experiment| experiment.source == UsageSource::Collected);
        let existing: std::collections::BTreeMap<_, _> =
            collected.map(|experiment| (&experiment.subject, &experiment.name)).collect();
        let workloads = inventory.workloads.values().filter(|workload| {
            caller.can(Role::Proposer, &workload.id.namespace) && !matches!(&*workload.id.kind, "Pod" | "Job")
        });
        let items = workloads.filter_map(|workload| {
            let containers = self.containers(workload);
            let id = &workload.id;
            let is_all = containers.len()
                == workload.containers().filter(|container| container.role != ContainerRole::Init).count();
            let result = match existing.get(id) {
                _ if containers.is_empty() => return None,
                _ if workload.opted_out => Enrolment::OptedOut,
                Some(_) => Enrolment::Exists,
                None => Enrolment::New,
            };
            Some(JobItem {
                experiment: existing.get(id).map_or_else(
                    || format!("{}.{}.{}", id.namespace, id.kind.to_lowercase(), id.name),
                    |name| name.to_string(),
                ),
                workload: id.clone(),
                containers: containers.into_iter().filter(|_| !is_all).map(str::to_owned).collect(),
                result,
                message: String::new(),
            })
        });
        items.collect()
    }
}

/// The namespaces and prefixes that a request can reach: those it names outright, or else all of the caller's.
pub fn reach(request: &BulkRequest, caller: &Caller) -> Vec<String> {
    let named: BTreeSet<_> = request.include.namespaces.iter().map(|name| name.trim().to_owned()).collect();
    let is_literal =
        |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    match !named.is_empty() && named.iter().all(|name| is_literal(name) && caller.can(Role::Proposer, name)) {
        true => named.into_iter().collect(),
        false => caller.scope(Role::Proposer).cloned().collect::<BTreeSet<_>>().into_iter().collect(),
    }
}
