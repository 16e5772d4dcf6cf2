//! Whether the new values are valid, bear out the evidence, and are admitted by LimitRanges.

use plimsoll_model::Outcome::{Block, Warn};
use plimsoll_model::{Field, format};

use super::{Finding, Resize, resources_of};
use crate::inventory::Resource;
use crate::quantity;

pub fn values(resize: &Resize) -> Finding {
    let mut findings = Vec::new();
    for edit in resize.edits.iter().filter(|edit| edit.touched().next().is_some()) {
        let name = &edit.container;
        let after = resize.inventory.admitted(&resize.workload.id.namespace, resources_of(&edit.after));
        for resource in Resource::BOTH {
            if let Some((request, limit)) = resource.request(&after).zip(resource.limit(&after)).filter(|(r, l)| r > l)
            {
                let [request, limit] = [request, limit].map(|amount| resource.describe(amount));
                findings.push(Finding(Block, format!("{name} would request {request}, above its limit of {limit}.")));
            }
        }
        // The peak of a container whose heap changes only mirrors the old heap.
        let is_lowered = edit.flags.iter().all(|flag| flag.least_limit.is_none())
            && after.memory_limit() < resources_of(&edit.before).memory_limit().or(Some(f64::MAX));
        if let Some((limit, peak)) = after.memory_limit().zip(edit.memory_peak).filter(|(l, p)| l < p && is_lowered) {
            let [limit, peak] = [limit, peak].map(format::bytes);
            findings.push(Finding(Warn, format!("{name} has used {peak}, so a limit of {limit} risks an OOM kill.")));
        }
        let Some(recommended) = &edit.recommended else {
            findings.push(Finding(Warn, format!("No recommendation backs the values of {name}.")));
            continue;
        };
        for field in edit.touched() {
            let [typed, advised] = [&edit.after, recommended].map(|side| quantity::parse(side.get(&field)?).ok());
            let setting = format!("The {} of {name}", field.key());
            let is_request = matches!(field, Field::CpuRequest | Field::MemoryRequest);
            findings.extend(match (typed, advised) {
                (Some(typed), Some(advised)) if typed < advised => {
                    Some(Finding(Warn, format!("{setting} is below the recommended {}.", recommended[&field])))
                }
                (None, Some(_)) => Some(Finding(Warn, format!("{setting} is removed."))),
                (Some(_), None) if !is_request => {
                    Some(Finding(Warn, format!("{setting} is new, and not recommended.")))
                }
                _ => None,
            });
        }
    }
    let containers = resize.after.containers_total(|container| container.resources.requests());
    for resource in Resource::BOTH {
        let ceiling = resource.request(&resize.after.pod_level);
        if let Some(ceiling) = ceiling.filter(|&ceiling| resource.of(containers) > ceiling + 1e-9) {
            let ceiling = resource.describe(ceiling);
            findings.push(Finding(Block, format!("The containers would request more than the pod's own {ceiling}.")));
        }
    }
    Finding::gravest(findings, "No value is below the recommendation.")
}

pub fn limit_ranges(resize: &Resize) -> Finding {
    let inventory = resize.inventory;
    let namespace = &resize.workload.id.namespace;
    if inventory.limit_ranges.is_none() {
        return Finding::unknown("LimitRanges");
    }
    let containers = inventory.limit_ranges_in(namespace).flat_map(|range| {
        resize.after.containers.iter().map(move |container| (range, container.name.as_str(), container.resources))
    });
    let pods = inventory.pod_limit_ranges_in(namespace).map(|range| (range, "the pod", resize.after.totals()));
    let breaches = containers.chain(pods).filter_map(|(range, subject, resources)| {
        let rule = range.breach(&resources)?;
        Some(Finding(Block, format!("LimitRange {} refuses {subject}: {rule}.", range.name)))
    });
    Finding::gravest(breaches, "No LimitRange refuses these values.")
}
