//! Sets rendered manifests beside what their workloads use. docs/git.md states the rules.

use std::collections::BTreeMap;

use anyhow::Result;
use plimsoll_cluster::sizing_rules::own_rules;
use plimsoll_cluster::{Json, flags, quantities};
use plimsoll_common::internal;
use plimsoll_engine::inventory::{Resource, SizingRules, Workload};
use plimsoll_engine::quantity;
use plimsoll_engine::review::{Headroom, Resize, Room, resources_of};
use plimsoll_engine::stats::{peak, percentile};
use plimsoll_engine::usage::{Column, Usage};
use plimsoll_model::{
    Advice, AppError, AppResult, Basis, Caller, ContainerEdit, DEFAULT_WASTE_PERCENT, FindingKind, MIB, ManifestCheck,
    ManifestFinding, NoticeCode, Outcome, Resources, Role, Term, WorkloadId,
};
use plimsoll_store::Store;
use plimsoll_usage::{Instance, Results};
use serde_json::Value;

const POD_SPECS: [&str; 2] = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];
/// Less than this in a container is not worth failing a build for.
const LEAST_WASTED_CORES: f64 = 0.1;
const LEAST_WASTED_BYTES: f64 = 128.0 * MIB;
const MOST_OBJECTS: usize = 5_000;

pub fn pod_spec(object: &Value) -> Option<&Value> {
    POD_SPECS.iter().filter_map(|pointer| object.pointer(pointer)).find(|spec| spec["containers"].is_array())
}

/// The findings of each object. Workloads that the caller may not see are not looked at.
pub async fn check(
    instance: &Instance,
    caller: &Caller,
    check: &ManifestCheck,
) -> AppResult<Vec<Vec<ManifestFinding>>> {
    let percent = check.waste_percent.unwrap_or(DEFAULT_WASTE_PERCENT);
    if percent >= 100 {
        return Err(AppError::invalid("waste_percent", "It must be under 100."));
    }
    if check.objects.len() > MOST_OBJECTS {
        return Err(AppError::Invalid(format!("One check takes at most {MOST_OBJECTS} workloads.")));
    }
    let results = instance.results()?;
    let basis = Basis { term: check.term, profile: check.profile };
    let mut gate = Gate::new(&results, &instance.store, caller, basis, f64::from(percent) / 100.0);
    let mut findings = Vec::new();
    for object in &check.objects {
        findings.push(match pod_spec(object) {
            Some(spec) => gate.judge(object, spec).await.map_err(internal)?,
            None => Vec::new(),
        });
    }
    Ok(findings)
}

struct Gate<'a> {
    caller: &'a Caller,
    results: &'a Results,
    store: &'a Store,
    basis: Basis,
    /// The share of a request that may be beyond the advice.
    tolerated_waste: f64,
    /// By the kind and name of the object that holds the template.
    workloads: BTreeMap<(String, String), Vec<&'a Workload>>,
    room: Room<'a>,
    headroom: Headroom,
}

impl<'a> Gate<'a> {
    fn new(results: &'a Results, store: &'a Store, caller: &'a Caller, basis: Basis, tolerated_waste: f64) -> Self {
        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        let is_seen = |id: &WorkloadId| results.has(id) && caller.can(Role::Viewer, &id.namespace);
        for workload in results.inventory.workloads.values().filter(|one| is_seen(&one.id)) {
            let holder = workload.template.as_ref().map_or(&workload.id, |template| &template.holder);
            workloads.entry((holder.kind.clone(), holder.name.clone())).or_default().push(workload);
        }
        let room = Room::new(&results.inventory);
        Self { caller, results, store, basis, tolerated_waste, workloads, room, headroom: Headroom::default() }
    }

    /// The objects that are judged in turn share their quotas.
    async fn judge(&mut self, object: &Value, spec: &Value) -> Result<Vec<ManifestFinding>> {
        let id = WorkloadId::new(object.namespace(), object.kind(), object.name());
        let finding = |container: &str, (verdict, message)| ManifestFinding {
            workload: id.clone(),
            container: container.into(),
            verdict,
            message,
        };
        let rules = own_rules(object);
        let typo = self.typo_in(object).or(rules.faults.first().cloned());
        let workload = match typo.map_or_else(|| self.live(&id), |typo| Err((FindingKind::Unclear, typo))) {
            Ok(workload) => workload,
            Err(why) => return Ok(vec![finding("", why)]),
        };
        let inventory = &self.results.inventory;
        let assessment = self.results.assessment(&workload.id).unwrap_or_default();
        let namespace = &workload.id.namespace;
        let usage = self.store.usage(&workload.id, &self.results.horizon(namespace).window(Term::Long)).await?;

        let mut findings = Vec::new();
        let mut edits = Vec::new();
        for container in spec["initContainers"].items().iter().chain(spec["containers"].items()) {
            let name = container["name"].text();
            let after = quantities(&container["resources"]);
            if let Some(error) = after.values().find_map(|spelled| quantity::parse(spelled).err()) {
                findings.push(finding(name, (FindingKind::Unclear, format!("{error}."))));
                continue;
            }
            let advice = assessment.advice_of(rules.basis(self.basis), name);
            let evidence = Evidence { manifest: container, usage: usage.get(name), advice, rules: &rules };
            let resources = inventory.admitted(namespace, resources_of(&after));
            findings.extend(evidence.judge(resources, self.tolerated_waste).into_iter().map(|one| finding(name, one)));
            let declared = workload.template.as_ref().and_then(|template| template.shape.container(name));
            let before = declared.map(|declared| declared.resources).unwrap_or_default();
            if before != resources {
                let before = before.quantities();
                edits.push(ContainerEdit { container: name.into(), before, after, ..ContainerEdit::default() });
            }
        }
        if assessment.rows.get(&self.basis).is_some_and(|row| row.snoozed.is_some()) {
            findings.retain(|found| found.verdict != FindingKind::Waste);
        }
        if !edits.is_empty() {
            let mut resize = Resize::new(inventory, workload, &edits);
            resize.is_imminent = false;
            let reviews = resize.checks(&self.room, &mut self.headroom).into_iter();
            let blocks = reviews.filter(|review| review.outcome == Outcome::Block);
            findings.extend(blocks.map(|review| finding("", (FindingKind::Risk, review.message))));
        }
        Ok(findings)
    }

    /// Such an object would otherwise pass as a new one.
    fn typo_in(&self, object: &Value) -> Option<String> {
        let kind = object.kind();
        let is_miscased = |(known, _): &(String, String)| known != kind && known.eq_ignore_ascii_case(kind);
        let name = object["metadata"]["generateName"].as_str().unwrap_or(object.name());
        let is_in_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if !kind.chars().all(|c| c.is_ascii_alphanumeric()) || self.workloads.keys().any(is_miscased) {
            Some(format!("{kind:?} is not how a kind is spelled."))
        } else if name.is_empty() || !name.chars().chain(object.namespace().chars()).all(is_in_name) {
            Some("Kubernetes would refuse its name or namespace.".into())
        } else {
            None
        }
    }

    fn live(&self, id: &WorkloadId) -> Result<&'a Workload, (FindingKind, String)> {
        let namesakes = self.workloads.get(&(id.kind.clone(), id.name.clone())).into_iter().flatten();
        let found: Vec<_> =
            namesakes.filter(|one| id.namespace.is_empty() || one.id.namespace == id.namespace).collect();
        match found[..] {
            // It would pass for new, and so could never fail.
            [] if !id.namespace.is_empty() && !self.caller.can(Role::Viewer, &id.namespace) => {
                Err((FindingKind::Unclear, format!("The token has no role in namespace {}.", id.namespace)))
            }
            [] => Err((FindingKind::NoData, "It is new: the cluster has no such workload.".into())),
            [only] => Ok(only),
            _ => {
                let places = Vec::from_iter(found.iter().map(|one| one.id.namespace.as_str())).join(" and ");
                Err((FindingKind::Unclear, format!("It names no namespace, and runs in {places}. Pass --namespace.")))
            }
        }
    }
}

/// What is known of one container.
struct Evidence<'a> {
    manifest: &'a Value,
    usage: Option<&'a Usage>,
    advice: Option<&'a Advice>,
    /// The manifest's own, which the cluster may not have yet.
    rules: &'a SizingRules,
}

impl Evidence<'_> {
    fn judge(&self, resources: Resources, tolerated_waste: f64) -> Vec<(FindingKind, String)> {
        let mut findings = Vec::new();
        let advised = self.advice.and_then(|advice| advice.recommended);
        for resource in Resource::BOTH {
            let (word, column, least_waste) = match resource {
                Resource::Cpu => ("CPU", Column::CpuMax, LEAST_WASTED_CORES),
                Resource::Memory => ("memory", Column::MemoryMax, LEAST_WASTED_BYTES),
            };
            let (used, steady) = match self.with_new_heap().filter(|_| resource == Resource::Memory) {
                Some(needed) => (needed.memory_request(), None),
                None => {
                    let samples = self.usage.map_or(&[][..], |usage| usage.column(column));
                    (peak(samples), percentile(samples, 50))
                }
            };
            let spell = |amount| resource.describe(amount);
            let killed_at = self.usage.and_then(|usage| peak(usage.column(Column::MemoryLimit)));
            let killed_at =
                killed_at.filter(|_| resource == Resource::Memory && self.has_notice(NoticeCode::OomKilled));
            let cause = resource.limit(&resources).and_then(|limit| match (used, killed_at) {
                (_, Some(killed_at)) if limit <= killed_at => {
                    Some((limit, format!("was killed at {}", spell(killed_at))))
                }
                (Some(used), _) if limit < used => Some((limit, format!("has needed {}", spell(used)))),
                _ => None,
            });
            findings.extend(cause.map(|(limit, cause)| {
                (FindingKind::Risk, format!("Its {word} limit is {}, and it {cause}.", spell(limit)))
            }));

            let Some(advised) = advised.and_then(|advised| resource.request(&advised)) else { continue };
            let advised = advised.max(self.rules.least(resource));
            let request = resource.request(&resources).unwrap_or(0.0);
            let asks = format!("It requests {} of {word}", spell(request));
            if let Some(steady) = steady.filter(|&steady| request < steady && request < advised) {
                findings
                    .push((FindingKind::Risk, format!("{asks}, and uses {} or more half of the time.", spell(steady))));
            } else if request - advised > (request * tolerated_waste).max(least_waste) {
                findings.push((FindingKind::Waste, format!("{asks}, where {} would do.", spell(advised))));
            }
        }
        findings.extend(advised.is_none().then(|| self.why_no_number()));
        findings
    }

    fn has_notice(&self, code: NoticeCode) -> bool {
        self.advice.is_some_and(|advice| advice.notices.iter().any(|notice| notice.code == code))
    }

    /// What it needs where the manifest has the advised heap, since past usage mirrors the old one.
    fn with_new_heap(&self) -> Option<Resources> {
        let runtime = self.advice?.runtime.as_ref()?;
        let heap = runtime.flags.first()?;
        runtime.resources.filter(|_| flags::value(self.manifest, heap.flag).as_ref() == Some(&heap.recommended))
    }

    fn why_no_number(&self) -> (FindingKind, String) {
        use NoticeCode::{HistoryDamaged, HistoryIncomplete, ImplausibleUsage};
        let mut notices = self.advice.iter().flat_map(|advice| &advice.notices);
        match notices.find(|notice| notice.code.is_decline()) {
            Some(notice) if [HistoryDamaged, HistoryIncomplete, ImplausibleUsage].contains(&notice.code) => {
                (FindingKind::Unclear, notice.message.clone())
            }
            Some(notice) => (FindingKind::NoData, notice.message.clone()),
            None => (FindingKind::NoData, "It is new: no pod has had this container.".into()),
        }
    }
}
