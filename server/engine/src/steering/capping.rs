//! What a LimitRange's maximum lets VPA do. VPA caps a request at request × max / limit, even where the limit stays.
//! Its webhook takes the template's request for that, and its updater the pod's.

use plimsoll_model::{ContainerRole, Field, MIB, format};

use super::{Brief, Targets};
use crate::inventory::Resource;
use crate::sizing::whole;

pub struct Cap<'a> {
    pub range: &'a str,
    /// By how much VPA can multiply a request at once.
    factor: f64,
    /// The most that the webhook gives a new pod.
    for_new_pods: f64,
}

fn rounded_down(resource: Resource, value: f64) -> f64 {
    match resource {
        Resource::Cpu => (value * 1000.0 + 1e-6).floor() / 1000.0,
        Resource::Memory => (value / MIB + 1e-9).floor() * MIB,
    }
}

impl Brief<'_> {
    pub(super) fn cap(&self, name: &str, resource: Resource) -> Option<Cap<'_>> {
        let declared = self.declared(name);
        let namespace = &self.workload.id.namespace;
        let limit = resource.limit(&declared).filter(|&limit| limit > 0.0 && !self.updater.is_advisory)?;
        let request = resource.request(&declared).filter(|&request| request > 0.0).unwrap_or(limit);
        // A pod's room is shared in proportion, so that no mix of targets can exceed it.
        let apps = self.workload.shape()?.containers.iter().filter(|container| container.role == ContainerRole::App);
        let sized = apps.map(|container| {
            if self.rules.contains_key(&container.name) { self.declared(&container.name) } else { container.resources }
        });
        let total: f64 = sized.filter_map(|resources| resource.limit(&resources)).sum();
        let containers = self.inventory.limit_ranges_in(namespace).map(|range| (range, limit));
        let pods = self.inventory.pod_limit_ranges_in(namespace).map(|range| (range, total.max(limit)));
        let (range, factor) = containers
            .chain(pods)
            .filter_map(|(range, limit)| Some((range, range.bounds(resource).max.filter(|&max| max > 0.0)? / limit)))
            .min_by(|one, other| one.1.total_cmp(&other.1))?;
        let for_new_pods = rounded_down(resource, request * factor).max(request);
        Some(Cap { range: &range.name, factor: factor.max(1.0), for_new_pods })
    }

    /// Whether the updater sees another ratio than the webhook, once a request has moved.
    fn ratio_drifts(&self, name: &str) -> bool {
        !self.rules[name].scales_limits && !self.workload.runs_to_completion()
    }

    /// The largest request that webhook and updater agree on, and the reason.
    pub(super) fn ceiling(&self, name: &str, resource: Resource) -> Option<(f64, String)> {
        let cap = self.cap(name, resource)?;
        let running = self.running(name, resource).filter(|&request| request > 0.0 && self.ratio_drifts(name));
        let for_these_pods = running.map(|request| rounded_down(resource, request * cap.factor).max(request));
        let most = cap.for_new_pods.min(for_these_pods.unwrap_or(f64::MAX));
        let range = cap.range;
        let shown = resource.describe(most);
        let label = resource.label();
        Some((most, format!("LimitRange {range} lets VPA give {name} at most {shown} of {label}.")))
    }

    /// The smallest request from which VPA can go back to `good`.
    pub(super) fn floor(&self, name: &str, resource: Resource, good: f64) -> f64 {
        match self.cap(name, resource) {
            Some(cap) if good > cap.for_new_pods => good,
            Some(cap) if self.ratio_drifts(name) => whole(resource, good / cap.factor).min(good),
            _ => 0.0,
        }
    }

    /// Whether the floor leaves no step that is large enough to reach a pod.
    pub(super) fn cannot_lower(&self, name: &str, resource: Resource, from: f64) -> bool {
        self.floor(name, resource, from) > whole(resource, from * (1.0 - self.threshold.min(self.pace.step).min(0.1)))
    }

    /// Drops the part of a target that no pod has and that no new pod can get.
    pub(super) fn keep_under_caps(&self, targets: &mut Targets) {
        for (name, target) in targets {
            for resource in Resource::BOTH {
                let cap = self.cap(name, resource).map(|cap| cap.for_new_pods);
                if let Some(most) = cap.filter(|&most| self.running(name, resource) <= Some(most * 1.001)) {
                    *target.slot(resource) = target.get(resource).map(|request| request.min(most));
                }
            }
        }
    }

    /// Names a LimitRange that keeps a target from the advice.
    pub(super) fn range_in_the_way(&self, targets: &Targets) -> Option<String> {
        let mut pairs = targets
            .iter()
            .flat_map(|(name, requests)| Resource::BOTH.map(|resource| (name, resource, requests.get(resource))));
        pairs.find_map(|(name, resource, target)| {
            let target = target?;
            let cap = self.cap(name, resource)?;
            let advised = self.rules.get(name)?.clamp(resource, self.steady(name, resource)?.0);
            if advised < target * (1.0 - self.threshold) && self.cannot_lower(name, resource, target) {
                let label = resource.label();
                let range = cap.range;
                return Some(format!(
                    "The {label} of {name} is not lowered: under LimitRange {range}, VPA could not raise it again."
                ));
            }
            self.ceiling(name, resource).filter(|(most, _)| advised > *most).map(|(_, why)| why)
        })
    }

    /// The requests that only a change to the template can give the pods.
    pub(super) fn requests_to_raise(&self) -> Vec<(String, Field, String)> {
        let fixed = self.rules.iter().filter(|(_, rule)| !rule.scales_limits && self.staleness().is_none());
        let raises = fixed.flat_map(|(name, rule)| {
            rule.resources.iter().filter_map(move |&resource| {
                let most = self.cap(name, resource)?.for_new_pods;
                let limit = resource.limit(&self.declared(name))?;
                let wanted = rule.clamp(resource, self.steady(name, resource)?.0).min(limit);
                (wanted > most * (1.0 + self.threshold)).then(|| match resource {
                    Resource::Cpu => (name.clone(), Field::CpuRequest, format::cpu_quantity(wanted)),
                    Resource::Memory => (name.clone(), Field::MemoryRequest, format::memory_quantity(wanted as u64)),
                })
            })
        });
        raises.collect()
    }
}
