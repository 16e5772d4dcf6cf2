//! The rules that bind a pod's containers together: LimitRanges for whole pods, and quotas. Values give way, all by
//! the same share, until the pod is admitted. Where it never is, there is no advice.

use plimsoll_model::{Advice, Notice, NoticeCode, Resources};

use super::whole;
use crate::inventory::{Container, Inventory, LimitRange, Measure, PodShape, Quota, Resource, Workload};

/// Rounding in sums of thousandths.
const SLACK: f64 = 1e-6;
const BISECTIONS: usize = 24;

/// One kind of pod of a workload, and the advice for the workload's containers.
pub struct Admission<'a> {
    pub inventory: &'a Inventory,
    pub workload: &'a Workload,
    pub pod: &'a PodShape,
    pub containers: &'a [&'a Container],
    pub advice: &'a mut [Advice],
}

/// The request and limit of one resource.
type Values = (Option<f64>, Option<f64>);

fn values(resource: Resource, resources: &Resources) -> Values {
    (resource.request(resources), resource.limit(resources))
}

/// A value that is not set today has no level to go back to.
fn back(advised: Option<f64>, current: Option<f64>, pick: fn(f64, f64) -> f64) -> Option<f64> {
    advised.map(|advised| pick(advised, current.unwrap_or(advised)))
}

impl Admission<'_> {
    pub fn meet_pod_ranges(&mut self) {
        let inventory = self.inventory;
        for range in inventory.pod_limit_ranges_in(&self.workload.id.namespace) {
            for resource in Resource::BOTH {
                self.meet_pod_range(range, resource);
            }
        }
    }

    fn meet_pod_range(&mut self, range: &LimitRange, resource: Resource) {
        let bounds = range.bounds(resource);
        let totals = |pod: &PodShape| values(resource, &pod.totals());
        let is_under_max = |pod: &PodShape| {
            let (request, limit) = totals(pod);
            bounds.max.is_none_or(|max| limit.or(request) <= Some(max + SLACK) && request <= Some(max + SLACK))
        };
        let reason = format!("LimitRange {} allows the pod no more.", range.name);
        self.give_way(resource, &reason, is_under_max, |advised, current| {
            (back(advised.0, current.0, f64::min), back(advised.1, current.1, f64::min))
        });

        let is_enough = |pod: &PodShape| {
            let (request, limit) = totals(pod);
            let request = request.unwrap_or(0.0);
            bounds.min.is_none_or(|min| request.min(limit.unwrap_or(request)) >= min - SLACK)
                && bounds.max_ratio.zip(limit).is_none_or(|(ratio, limit)| limit <= request * ratio + SLACK)
        };
        let reason = format!("LimitRange {} allows the pod no less.", range.name);
        self.give_way(resource, &reason, is_enough, |advised, current| {
            (back(advised.0, current.0, f64::max), back(advised.1, current.1, f64::max))
        });
        // Today's values are too small as well where the range is newer than the pods, or a limit has risen.
        self.give_way(resource, &reason, is_enough, |(request, limit), _| {
            (limit.or(back(request, bounds.min, f64::max)), limit)
        });
        self.give_way(resource, &reason, is_enough, |(request, limit), _| {
            (back(request, bounds.min, f64::max), back(limit, bounds.min, f64::max))
        });
    }

    pub fn meet_quotas(&mut self) {
        let inventory = self.inventory;
        let workload = self.workload;
        for quota in inventory.quotas_in(&workload.id.namespace) {
            for entry in quota.hard.keys() {
                let Some(measure @ (Measure::Requests(resource) | Measure::Limits(resource))) = Measure::named(entry)
                else {
                    continue;
                };
                let most = self.most_for_a_pod(quota, entry, measure);
                let fits = |pod: &PodShape| !quota.counts(pod) || measure.of(pod) <= most + SLACK;
                let reason = format!("Quota {} has room for no more {entry}.", quota.name);
                // The request of a Guaranteed pod and its limit move together.
                let moves_limit = measure == Measure::Limits(resource) || self.pod.is_guaranteed();
                self.give_way(resource, &reason, fits, |advised, current| {
                    let limit = if moves_limit { back(advised.1, current.1, f64::min) } else { advised.1 };
                    let ceiling = if measure == Measure::Limits(resource) { limit } else { current.0 };
                    (back(advised.0, ceiling, f64::min), limit)
                });
            }
        }
    }

    /// An even share of the quota's free room, on top of what a pod has today.
    fn most_for_a_pod(&self, quota: &Quota, entry: &str, measure: Measure) -> f64 {
        let free = (quota.hard[entry] - quota.used.get(entry).unwrap_or(&0.0)).max(0.0);
        let counted = self.workload.active_pods().filter(|pod| quota.counts(&pod.shape));
        let held: f64 = counted.map(|pod| measure.of(&pod.shape)).sum();
        let today = if quota.counts(self.pod) { measure.of(self.pod) } else { 0.0 };
        today.max((free + held) / self.workload.waking_replicas().max(1) as f64)
    }

    /// Withdraws the advice if the pod would still be refused.
    pub fn decline_if_refused(&mut self) {
        let Some(why) = self.refusal() else { return };
        for (container, advice) in self.containers.iter().zip(self.advice.iter_mut()) {
            if self.pod.container(&container.name).is_some() && advice.recommended.take().is_some() {
                advice.reasons = None;
                advice
                    .notices
                    .push(Notice::warning(NoticeCode::NotAdmissible, format!("No safe size is admitted by {why}.")));
            }
        }
    }

    fn refusal(&self) -> Option<String> {
        let namespace = &self.workload.id.namespace;
        let pod = self.advised_pod(&self.recommended());
        let by_pod = self.inventory.pod_limit_ranges_in(namespace).map(|range| (range, pod.totals()));
        let by_container = self.inventory.limit_ranges_in(namespace).flat_map(|range| {
            let advised = self.advice.iter().filter_map(|advice| advice.recommended);
            advised.map(move |resources| (range, resources))
        });
        let by_range = by_pod
            .chain(by_container)
            .find_map(|(range, resources)| Some(format!("LimitRange {}: {}", range.name, range.breach(&resources)?)));
        let mut quotas = self.inventory.quotas_in(namespace).filter(|quota| quota.counts(&pod));
        by_range.or_else(|| {
            quotas.find_map(|quota| {
                let is_overrun = |entry: &&String| {
                    Measure::named(entry).is_some_and(|measure| {
                        !measure.is_count() && measure.of(&pod) > self.most_for_a_pod(quota, entry, measure) + SLACK
                    })
                };
                Some(format!("quota {}: it has too little {} left", quota.name, quota.hard.keys().find(is_overrun)?))
            })
        })
    }

    fn recommended(&self) -> Vec<Option<Resources>> {
        self.advice.iter().map(|advice| advice.recommended).collect()
    }

    fn advised_pod(&self, recommended: &[Option<Resources>]) -> PodShape {
        self.pod.resized(|other| {
            let index = self.containers.iter().position(|container| container.name == other.name);
            let resources = index.and_then(|index| recommended[index]).unwrap_or(other.resources);
            self.inventory.admitted(&self.workload.id.namespace, resources)
        })
    }

    /// Moves the advice as little as `is_met` needs towards `goal`, which is given the advised and the current values.
    fn give_way(
        &mut self,
        resource: Resource,
        reason: &str,
        is_met: impl Fn(&PodShape) -> bool,
        goal: impl Fn(Values, Values) -> Values,
    ) {
        let advised = self.recommended();
        if is_met(&self.advised_pod(&advised)) {
            return;
        }
        let moved = |share: f64| -> Vec<Option<Resources>> {
            let one = |(container, advised): (&&Container, &Option<Resources>)| {
                let from = values(resource, advised.as_ref()?);
                if !self.may_move(container, resource) {
                    return *advised;
                }
                let to = goal(from, values(resource, &container.resources));
                let is_pinned = resource == Resource::Cpu && self.workload.has_whole_cores(&container.name);
                let [request, limit] = [from.0.zip(to.0), from.1.zip(to.1)]
                    .map(|ends| ends.map(|(from, to)| between(resource, from, to, share, is_pinned)));
                Some(resource.set((*advised)?, back(request, limit, f64::min), limit))
            };
            self.containers.iter().zip(&advised).map(one).collect()
        };
        let mut too_little = 0.0f64;
        let mut enough = 1.0;
        for _ in 0..BISECTIONS {
            let share = too_little.midpoint(enough);
            *(if is_met(&self.advised_pod(&moved(share))) { &mut enough } else { &mut too_little }) = share;
        }
        for (index, new) in moved(enough).into_iter().enumerate() {
            revise(&mut self.advice[index], resource, new, reason);
        }
    }

    /// A request that an autoscaler scales on stays where it is.
    fn may_move(&self, container: &Container, resource: Resource) -> bool {
        let is_held = self.inventory.scaler_of(self.workload, &container.name, resource).is_some();
        let index = self.containers.iter().position(|other| other.name == container.name);
        let advised = index.and_then(|index| self.advice[index].recommended).unwrap_or_default();
        let has_raised_limit = resource.limit(&advised) > resource.limit(&container.resources);
        self.pod.container(&container.name).is_some() && (!is_held || has_raised_limit)
    }
}

fn between(resource: Resource, from: f64, to: f64, share: f64, is_pinned: bool) -> f64 {
    let value = from + (to - from) * share;
    let rounded = if is_pinned { value.ceil() } else { whole(resource, value) };
    if share >= 1.0 && !is_pinned { to } else { rounded.clamp(from.min(to), from.max(to)) }
}

fn revise(advice: &mut Advice, resource: Resource, new: Option<Resources>, reason: &str) {
    let (Some(old), Some(new), Some(reasons)) = (advice.recommended, new, &mut advice.reasons) else { return };
    let old_values = values(resource, &old);
    let new_values = values(resource, &new);
    let texts = match resource {
        Resource::Cpu => [&mut reasons.cpu_request, &mut reasons.cpu_limit],
        Resource::Memory => [&mut reasons.memory_request, &mut reasons.memory_limit],
    };
    let sides = [("request", old_values.0, new_values.0), ("limit", old_values.1, new_values.1)];
    for (text, (side, old, new)) in texts.into_iter().zip(sides).filter(|(_, (_, old, new))| old != new) {
        *text = reason.to_owned();
        if let Some(needed) = old.filter(|_| new < old) {
            let message = format!("{reason} It needs a {} {side} of {}.", resource.label(), resource.describe(needed));
            advice.notices.push(Notice::warning(NoticeCode::HeldByBound, message));
        }
    }
    advice.recommended = Some(new);
}
