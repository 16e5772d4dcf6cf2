//! Which containers and resources VPA may set, and within what bounds.

use std::collections::BTreeMap;

use plimsoll_model::Outcome::{Block, Pass, Warn};
use plimsoll_model::{
    Allowed, CheckKind, ContainerRole, Controlled, ControlledValues, Mode, Resources, Review, Settings, Totals, Typed,
};
use serde::{Deserialize, Serialize};

use crate::assessment::Assessment;
use crate::inventory::{Container, Inventory, Resource, Workload};
use crate::quantity;

/// The kinds whose pods VPA's updater counts. It would take all pods of any other at once.
const KNOWN_KINDS: [&str; 6] = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "CronJob", "Rollout"];

/// Cores and bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Requests {
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
}

impl Requests {
    pub fn get(&self, resource: Resource) -> Option<f64> {
        if resource == Resource::Cpu { self.cpu } else { self.memory }
    }

    pub fn slot(&mut self, resource: Resource) -> &mut Option<f64> {
        if resource == Resource::Cpu { &mut self.cpu } else { &mut self.memory }
    }

    fn allowed(allowed: &Allowed) -> Self {
        let value = |typed: &Option<Typed>| quantity::parse(&typed.as_ref()?.to_string()).ok();
        Self { cpu: value(&allowed.cpu), memory: value(&allowed.memory) }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub resources: Vec<Resource>,
    pub min: Requests,
    pub max: Requests,
    /// `RequestsAndLimits`: the limit keeps its ratio to the request.
    pub scales_limits: bool,
}

pub type Rules = BTreeMap<String, Rule>;

impl Rule {
    pub fn of(settings: &Settings, workload: &Workload) -> Self {
        Self {
            resources: match settings.resources {
                Controlled::Both => Resource::BOTH.into(),
                Controlled::Cpu => vec![Resource::Cpu],
                Controlled::Memory => vec![Resource::Memory],
            },
            min: Requests::allowed(&settings.min),
            max: Requests::allowed(&settings.max),
            scales_limits: match settings.values {
                ControlledValues::ByQos => workload.is_declared_guaranteed(),
                chosen => chosen == ControlledValues::RequestsAndLimits,
            },
        }
    }

    pub fn clamp(&self, resource: Resource, value: f64) -> f64 {
        value.max(self.min.get(resource).unwrap_or(0.0)).min(self.max.get(resource).unwrap_or(f64::MAX))
    }
}

/// The rule of each container that VPA can size, less the resources that an HPA scales on.
pub fn rules(inventory: &Inventory, workload: &Workload, rule_of: impl Fn(&str) -> Option<Rule>) -> Rules {
    let containers = workload
        .containers()
        .filter(|container| container.role == ContainerRole::App && !workload.is_injected(&container.name));
    let ruled = containers.filter_map(|container| {
        let mut rule = rule_of(&container.name)?;
        rule.resources.retain(|&resource| inventory.scaler_of(workload, &container.name, resource).is_none());
        (!rule.resources.is_empty()).then(|| (container.name.clone(), rule))
    });
    ruled.collect()
}

pub fn rules_of(inventory: &Inventory, workload: &Workload, settings: &Settings) -> Rules {
    rules(inventory, workload, |name| settings.covers(name).then(|| Rule::of(settings, workload)))
}

/// The workload's totals once an experiment has done all that its settings let it do.
pub fn totals_under(
    inventory: &Inventory,
    workload: &Workload,
    assessment: &Assessment,
    settings: &Settings,
) -> Totals {
    let rules = rules_of(inventory, workload, settings);
    let steered = |container: &Container| {
        let mut resources = container.resources;
        let Some(rule) = rules.get(&container.name) else { return resources };
        let advice = assessment.advice_of(settings.basis(), &container.name);
        let advised = advice.and_then(|advice| advice.recommended).unwrap_or(resources);
        for &resource in &rule.resources {
            let Some(request) = resource.request(&advised).map(|request| rule.clamp(resource, request)) else {
                continue;
            };
            match resource {
                Resource::Cpu => resources.cpu_request_cores = Some(request),
                Resource::Memory => resources.memory_request_bytes = Some(request as u64),
            }
        }
        resources
    };
    assessment.totals_with(workload, settings.basis(), steered)
}

/// Why VPA must not be let near this workload, if it must not.
pub fn obstacle(workload: &Workload, rules: &Rules) -> Option<String> {
    let kind = workload.id.kind.as_str();
    if workload.opted_out {
        Some("It is annotated plimsoll.io/opt-out.".into())
    } else if !KNOWN_KINDS.contains(&kind) || workload.template.is_none() {
        Some(format!("VPA cannot safely replace the pods of a {kind}."))
    } else if workload.shape().is_some_and(|shape| shape.pod_level != Resources::default()) {
        Some("It sets pod-level resources, which VPA can turn into pods that are refused.".into())
    } else {
        rules.is_empty().then(|| "No container and resource is left for VPA to size.".into())
    }
}

/// What VPA will really do, for the approver.
pub fn forecast(inventory: &Inventory, workload: &Workload, settings: &Settings, mode: Mode) -> Vec<Review> {
    let rules = rules_of(inventory, workload, settings);
    let review = |check, (outcome, message): (_, String)| Review::new(check, outcome, message);
    let covered = || workload.containers().filter(|container| settings.covers(&container.name));
    let unsized_names: Vec<_> = covered()
        .filter(|container| container.role != ContainerRole::App || workload.is_injected(&container.name))
        .map(|container| &*container.name)
        .collect();
    let sized = rules.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let containers = match obstacle(workload, &rules) {
        Some(why) => (Block, why),
        None if unsized_names.is_empty() => (Pass, format!("VPA sizes {sized}.")),
        None => (
            Warn,
            format!("VPA sizes {sized}. Sidecars and init containers are not sized: {}.", unsized_names.join(", ")),
        ),
    };
    let restarts = rules.iter().any(|(name, rule)| {
        workload.active_pods().any(|pod| rule.resources.iter().any(|&resource| pod.restarts_for(name, resource)))
    });
    let pods = match workload.replicas() {
        _ if workload.runs_to_completion() => {
            (Pass, "Each new run gets the values. Running Jobs are left alone.".into())
        }
        _ if !workload.owners.is_empty() => {
            (Warn, format!("If its owner, a {}, can be scaled, VPA matches none of its pods.", workload.owners[0].kind))
        }
        ..2 => (
            Warn,
            "VPA never updates a single replica, since that means downtime. It gets the values when it is next \
             created."
                .into(),
        ),
        _ if mode == Mode::Auto && restarts => (
            Warn,
            "Its resizePolicy restarts a container at each resize, in up to half of the pods at a time and whatever \
             the disruption budgets say."
                .into(),
        ),
        _ if mode == Mode::Auto => {
            (Pass, "Pods are resized in place where that works, and otherwise evicted, up to half at a time.".into())
        }
        _ => (Pass, "Pods are evicted, up to half at a time and within disruption budgets.".into()),
    };
    let held = covered().find_map(|container| {
        Resource::BOTH
            .into_iter()
            .find_map(|resource| Some((inventory.scaler_of(workload, &container.name, resource)?.0, resource)))
    });
    let hpa = match held {
        _ if inventory.autoscalers.is_none() => (Warn, "HPAs cannot be read, so nothing is lowered.".into()),
        Some((autoscaler, Resource::Cpu)) if settings.hpa && settings.resources != Controlled::Memory => {
            (Pass, format!("{autoscaler} and the template's CPU requests follow their advice, a step at a time."))
        }
        Some((autoscaler, resource)) => {
            (Pass, format!("{autoscaler} scales on {}, which is left alone.", resource.label()))
        }
        None => (Pass, "No HPA scales on these requests.".into()),
    };
    let is_guaranteed = workload.is_declared_guaranteed();
    let qos = match (Rule::of(settings, workload).scales_limits, is_guaranteed) {
        (true, true) => (Pass, "Limits move with requests, so the pod stays Guaranteed.".into()),
        (true, false) => {
            (Pass, "Limits move in proportion to requests, and are not let fall below the recommended ones.".into())
        }
        (false, true) => {
            (Warn, "Only requests move, so the pod becomes Burstable, and cannot be resized in place.".into())
        }
        (false, false) => (Pass, "Only requests move. A limit that has to rise is proposed as a change.".into()),
    };
    vec![
        review(CheckKind::Containers, containers),
        review(CheckKind::Replicas, pods),
        review(CheckKind::Qos, qos),
        review(CheckKind::Hpa, hpa),
    ]
}
