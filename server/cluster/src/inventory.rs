//! Groups cached objects into workloads.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::inventory::{Autoscaler, Inventory, Owners, Template, Workload};
use plimsoll_model::{Amount, WorkloadId};
use serde_json::Value;

use crate::sizing_rules::{WiderRules, own_rules};
use crate::sleep_mark::SleepMark;
use crate::{Address, Json, Kind, SectionState, Sections, autoscalers, pods, policies, queues, rollouts, scheduling};

const TEMPLATE_PATHS: [&[&str]; 2] =
    [&["spec", "template", "spec"], &["spec", "jobTemplate", "spec", "template", "spec"]];

/// What is needed of an object that makes pods, once its JSON is gone.
#[derive(Default)]
struct Controller {
    /// What the object says of itself; the rest is filled in later.
    declared: Workload,
    template: Option<Template>,
    /// An Argo Rollout may borrow a Deployment's template.
    template_from: Option<WorkloadId>,
}

pub(crate) fn read_nodes(sections: &Sections, inventory: &mut Inventory) {
    inventory.nodes = scheduling::nodes(sections).map(Into::into);
    let nodes = inventory.nodes.iter().flatten().map(|(_, node)| node);
    inventory.largest_node = nodes.map(|node| node.allocatable).reduce(Amount::max);
    inventory.lacks_attach_limits = sections.objects(&Kind::CSI_NODE).is_none()
        && matches!(sections.state(&Kind::CSI_NODE), Some(SectionState::Forbidden | SectionState::Failed(_)));
}

pub(crate) fn read_volumes(sections: &Sections, inventory: &mut Inventory) {
    inventory.volumes = scheduling::volumes(sections).into();
    inventory.drivers = scheduling::drivers(sections).into();
}

/// All that rests only on the objects of its own namespace.
pub(crate) fn build_namespaces(sections: &Sections) -> Inventory {
    // An HPA that drives a Scaler scales that Scaler's target.
    let past_scaler = |mut hpa: Autoscaler| {
        let WorkloadId { namespace, kind, name } = hpa.target.clone();
        let scaler = (kind == "Scaler").then(|| sections.object(&Address { kind: Kind::SCALER, namespace, name }));
        if let Some(scaler) = scaler.flatten() {
            let target = &scaler["spec"]["targetRef"];
            hpa.target = WorkloadId::new(scaler.namespace(), target["kind"].text(), target["name"].text());
        }
        hpa
    };
    let limit_ranges = |subject| {
        Some(sections.objects(&Kind::LIMIT_RANGE)?.flat_map(|range| policies::limit_ranges(&range, subject)).collect())
    };
    let mut inventory = Inventory {
        autoscalers: autoscalers::autoscalers(sections).map(|all| all.into_iter().map(past_scaler).collect()),
        limit_ranges: limit_ranges("Container"),
        pod_limit_ranges: limit_ranges("Pod").unwrap_or_default(),
        quotas: sections.objects(&Kind::QUOTA).map(|all| all.map(policies::quota).collect()),
        budgets: sections.objects(&Kind::PDB).map(|all| all.filter_map(policies::budget).collect()),
        lacks_namespaces: sections.objects(&Kind::NAMESPACE).is_none(),
        ..Inventory::default()
    };

    let mut controllers = BTreeMap::new();
    let mut listed = BTreeSet::new();
    let mut all_pods = Vec::new();
    let mut rules_of_bare_pods = BTreeMap::new();
    for kind in sections.kinds().into_iter().filter(|kind| !kind.is_surrounding()) {
        for object in sections.objects(kind).into_iter().flatten() {
            let id = WorkloadId::new(object.namespace(), &kind.kind, object.name());
            let owner = object.controller().map(|owner| (owner["kind"].text(), owner["name"].text()));
            inventory.owners.insert(id.clone(), owner);
            if *kind == Kind::POD {
                if owner.is_none() {
                    rules_of_bare_pods.insert(id.clone(), own_rules(&object));
                }
                all_pods.push((id, pods::pod(&object)));
                continue;
            }
            match owner.filter(|_| Owners::is_intermediate(&id.kind)) {
                // Old ReplicaSets and Jobs vouch for their owner even when it has no pods.
                Some((kind, name)) => _ = listed.insert(WorkloadId::new(&id.namespace, kind, name)),
                None => {
                    listed.extend(Kind::CONTROLLERS.contains(kind).then(|| id.clone()));
                    controllers.insert(id.clone(), controller(id, &object));
                }
            }
        }
    }

    for (queue, jobs) in queues::queues(sections) {
        let mut newest = None;
        for job in &jobs {
            inventory.owners.enqueue(job, &queue.name);
            listed.remove(job);
            newest = controllers.remove(job).or(newest);
        }
        listed.insert(queue.clone());
        controllers.extend(newest.map(|controller| (queue, controller)));
    }

    scheduling::mark_shared_claims(sections, &mut all_pods);
    let mut workloads: BTreeMap<_, _> = listed.into_iter().map(|id| (id, Workload::default())).collect();
    for (own_id, pod) in all_pods {
        let id = inventory.owners.workload_of(&own_id.namespace, &own_id.name, &Owners::default());
        let id = id.unwrap_or(own_id);
        if id.kind == "Pod" {
            if pod.finished {
                continue;
            }
            let template = Template {
                holder: id.clone(),
                api_version: "v1".into(),
                generation: 0,
                path: &["spec"],
                labels: pod.labels.clone(),
                defaulted: Default::default(),
                shape: pod.shape.clone(),
            };
            let declared = Workload { rules: rules_of_bare_pods.remove(&id).unwrap_or_default(), ..Default::default() };
            controllers.entry(id.clone()).or_insert(Controller {
                declared,
                template: Some(template),
                template_from: None,
            });
        }
        workloads.entry(id).or_default().pods.push(pod);
    }

    let lenders: BTreeSet<_> =
        controllers.values().filter_map(|controller| controller.template_from.as_ref()).collect();
    let wider_rules = WiderRules::read(sections);
    let asleep_by_scaler = sections.objects(&Kind::SCALER).into_iter().flatten().filter_map(|scaler| {
        let target = &scaler["spec"]["targetRef"];
        let id = WorkloadId::new(scaler.namespace(), target["kind"].text(), target["name"].text());
        Some((id, SleepMark::sleeping_replicas(&scaler)?))
    });
    let asleep_by_scaler: BTreeMap<_, _> = asleep_by_scaler.collect();
    for (id, mut workload) in workloads {
        match controllers.get(&id) {
            Some(controller) => {
                let holder =
                    controller.template_from.as_ref().map_or(Some(controller), |lender| controllers.get(lender));
                let template = holder.and_then(|holder| holder.template.clone());
                workload = Workload { template, pods: workload.pods, ..controller.declared.clone() };
            }
            None => workload.unreadable = Some(why_unreadable(sections, &id.kind)),
        }
        if let Some(Template { shape, defaulted, .. }) = &mut workload.template {
            let admitted = shape.resized(|container| inventory.admitted(&id.namespace, container.resources));
            *defaulted = admitted.requests() - shape.requests();
            *shape = admitted;
        }
        workload.rollout.asleep_from = workload.rollout.asleep_from.or(asleep_by_scaler.get(&id).copied());
        workload.owners = inventory.owners.above(&id);
        workload.id = id;
        workload.pods.shrink_to_fit();
        wider_rules.add_to(&mut workload);
        let only_lends = workload.pods.is_empty() && lenders.contains(&workload.id);
        if !only_lends && workload.containers().next().is_some() {
            inventory.workloads.insert(workload.id.clone(), workload);
        }
    }
    inventory
}

fn controller(id: WorkloadId, object: &Value) -> Controller {
    let reference = &object["spec"]["workloadRef"];
    let template_from =
        reference["name"].as_str().map(|name| WorkloadId::new(&id.namespace, reference["kind"].text(), name));
    let template = TEMPLATE_PATHS.into_iter().find_map(|path| {
        let template = path[..path.len() - 1].iter().fold(object, |value, field| &value[field]);
        let mut shape = pods::shape(&template["spec"]);
        if !template["spec"]["nodeName"].text().is_empty() {
            shape.placement.unmodelled = Some("a fixed nodeName".into());
        }
        let api_version = object["apiVersion"].text().to_owned();
        (!shape.containers.is_empty()).then(|| Template {
            holder: id.clone(),
            api_version,
            generation: object.generation(),
            path,
            labels: template.labels(),
            defaulted: Default::default(),
            shape,
        })
    });
    let opt_out = object["metadata"]["annotations"].get("plimsoll.io/opt-out");
    let workload = Workload {
        rollout: rollouts::rollout(object),
        labels: object.labels(),
        rules: own_rules(object),
        opted_out: opt_out.is_some_and(|annotation| !annotation.text().trim().eq_ignore_ascii_case("false")),
        api_version: object["apiVersion"].text().to_owned(),
        ..Workload::default()
    };
    Controller { declared: workload, template, template_from }
}

fn why_unreadable(sections: &Sections, kind_name: &str) -> String {
    let kind = sections.kinds().into_iter().find(|kind| kind.kind == kind_name);
    match kind.and_then(|kind| Some((kind, sections.state(kind)?))) {
        Some((kind, SectionState::Forbidden)) => format!("Plimsoll may not list and watch {}.", kind.resource_name()),
        Some((_, SectionState::Failed(cause))) => format!("{cause}."),
        _ => "the object itself was not found.".into(),
    }
}
