//! The quota and LimitRange that a namespace needs. docs/quotas.md states the rules.

mod deleted;
mod demand;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use deleted::Deleted;
use demand::{Demand, line};
use plimsoll_model::Outcome::{Block, Pass, Warn};
use plimsoll_model::{
    Allowance, Basis, CheckKind, Profile, QuotaAdvice, QuotaConcern, QuotaLine, QuotaPart, QuotaSuggestion,
    QuotaWarning, Review, WorkloadId, format,
};

use crate::assessment::Assessment;
use crate::inventory::{Container, Counts, Inventory, Measure, Quota, Resource, Workload};
use crate::placement::{Sizing, as_they_are};
use crate::stats::Sorted;

/// The name of a quota or LimitRange that Plimsoll creates.
pub const OWN_NAME: &str = "plimsoll";
const NEARLY_FULL: f64 = 0.9;
const FAR_TOO_LARGE: f64 = 3.0;
const ASLEEP: &str = "Some of its workloads are asleep, so no quota is lowered until they wake.";
/// Rounding in sums of thousandths.
const SLACK: f64 = 1e-6;

pub type Assessments = BTreeMap<WorkloadId, Assessment>;

/// As recommended, but not cut down to fit the very quota that is being sized.
fn as_needed(assessments: &Assessments, basis: Basis) -> impl Fn(&Workload, &Container) -> plimsoll_model::Resources {
    move |workload, container| {
        let Some(assessment) = assessments.get(&workload.id) else { return container.resources };
        assessment.together(basis, container, assessment.needed(basis, &container.name), true)
    }
}

pub struct Namespace<'a> {
    pub inventory: &'a Inventory,
    /// Of its own workloads.
    pub assessments: Assessments,
    pub deleted: Option<&'a Deleted>,
    pub name: &'a str,
}

/// What the present workloads need. The room for deleted ones is an estimate, and so counts as margin.
fn without_margin(line: &QuotaLine) -> f64 {
    let needed = line.parts.iter().filter(|(part, _)| !matches!(part, QuotaPart::Growth | QuotaPart::Deleted));
    needed.map(|(_, value)| value).sum()
}

/// Why a quota with this entry would refuse some workload's pods.
fn refusal(demands: &[Demand], quota: &Quota, entry: &str, measure: Measure) -> Option<String> {
    demands.iter().find_map(|demand| {
        let container = demand.next_pods().filter(|pod| quota.counts(pod)).find_map(|pod| measure.unset_in(pod))?;
        Some(format!("Container {container} of {} does not set {entry}", demand.workload.id))
    })
}

impl<'a> Namespace<'a> {
    /// Why no quota can be worked out, if none can.
    pub fn unknown(&self) -> Option<String> {
        let Inventory { quotas, autoscalers, limit_ranges, .. } = self.inventory;
        let sections =
            [("Quotas", quotas.is_none()), ("HPAs", autoscalers.is_none()), ("LimitRanges", limit_ranges.is_none())];
        let missing = sections.into_iter().find(|(_, is_missing)| *is_missing);
        missing.map(|(name, _)| format!("{name} cannot be read, so a suggested quota could block pods."))
    }

    /// With a `profile`, each HPA has its advice too.
    fn demands(&self, sizing: Sizing, profile: Option<Profile>) -> Vec<Demand<'a>> {
        let demand = |workload: &'a Workload| {
            Demand::of(self.inventory, workload, self.assessments.get(&workload.id), sizing, profile)
        };
        self.inventory.workloads.in_namespace(self.name).filter_map(demand).collect()
    }

    /// Without pods, what webhooks add to them is not known.
    fn has_sleepers(&self) -> bool {
        self.inventory.workloads.in_namespace(self.name).any(Workload::is_asleep)
    }

    /// Why more may have been requested in the term than history shows.
    fn why_not_lowered(&self) -> Option<String> {
        if self.has_sleepers() {
            return Some(ASLEEP.into());
        }
        match self.assessments.values().any(|assessment| assessment.has_hole) {
            true => Some("History has a hole, in which more pods may have run, so no quota is lowered.".into()),
            false => self.deleted?.why_not_lowered(),
        }
    }

    pub fn advise(&self, basis: Basis) -> QuotaAdvice {
        let today = self.demands(&as_they_are, None);
        let sized = self.demands(&as_needed(&self.assessments, basis), Some(basis.profile));
        let mut warnings = Vec::new();
        let whole = self.whole(&today);
        let (entries, left_out): (Vec<_>, Vec<_>) = whole
            .hard
            .keys()
            .map(|entry| (entry, Measure::named(entry).and_then(|measure| refusal(&today, &whole, entry, measure))))
            .partition(|(_, found)| found.is_none());
        for (entry, why) in left_out.into_iter().filter(|(entry, _)| entry.starts_with("requests.")) {
            let message = format!(
                "{}, so a quota on it would refuse the pods. Add the LimitRange first, and {entry} is suggested too.",
                why.unwrap_or_default()
            );
            warnings.push(QuotaWarning { concern: QuotaConcern::LeftOut, message });
        }
        let whole =
            Quota { hard: entries.into_iter().map(|(entry, _)| (entry.clone(), 0.0)).collect(), ..whole.clone() };

        let why_not_lowered = self.why_not_lowered();
        let is_held = why_not_lowered.is_some();
        warnings.extend(why_not_lowered.map(|message| QuotaWarning { concern: QuotaConcern::NotLowered, message }));
        let suggest = |quota: &Quota, exists: bool| {
            // An entry that counts no pod today may be there for pods to come, and is left alone.
            let is_used =
                |(entry, measure): &(&String, Measure)| line(&today, None, quota, entry, *measure, false).hard > 0.0;
            let measured =
                || quota.hard.keys().filter_map(|entry| Some((entry, Measure::named(entry)?))).filter(is_used);
            let held = |mut line: QuotaLine, measure: Measure| {
                if is_held && quota.hard[&line.entry] > line.hard {
                    (line.hard, line.quantity) = measure.rounded(quota.hard[&line.entry]);
                }
                line
            };
            let lines = |demands, is_sized| {
                measured()
                    .map(|(entry, measure)| held(line(demands, self.deleted, quota, entry, measure, is_sized), measure))
                    .collect()
            };
            let current = measured().filter(|_| exists).map(|(entry, _)| {
                Allowance::new(
                    entry,
                    quota.used.get(entry).copied().unwrap_or(0.0),
                    Some(quota.hard[entry]).filter(|hard| !hard.is_nan()),
                )
            });
            QuotaSuggestion {
                name: quota.name.clone(),
                exists,
                scoped: !quota.scopes.is_empty(),
                current: current.collect(),
                today: lines(&today, false),
                after_sizing: lines(&sized, true),
            }
        };
        // Plimsoll's own quota gains the entries that it could not have at first.
        let completed = |quota: &Quota| {
            let missing = whole.hard.keys().filter(|_| quota.name == OWN_NAME).map(|entry| (entry.clone(), f64::NAN));
            Quota { hard: missing.chain(quota.hard.clone()).collect(), ..quota.clone() }
        };
        let existing: Vec<_> =
            self.inventory.quotas_in(self.name).map(|quota| suggest(&completed(quota), true)).collect();
        let whole = suggest(&whole, false);
        let spelled = |lines: &[QuotaLine]| {
            lines.iter().map(|quota_line| (quota_line.entry.clone(), quota_line.quantity.clone())).collect()
        };
        let hard = spelled(&whole.today);
        let hard_after_sizing = spelled(&whole.after_sizing);
        let mut quotas: Vec<_> =
            existing.into_iter().filter(|quota_suggestion| !quota_suggestion.today.is_empty()).collect();
        warnings.extend(quotas.iter().flat_map(concerns));
        warnings.sort_by_key(|warning| warning.concern);
        if quotas.iter().all(|quota_suggestion| quota_suggestion.scoped) && !whole.today.is_empty() {
            quotas.push(whole);
        }
        QuotaAdvice {
            namespace: self.name.into(),
            hard,
            hard_after_sizing,
            quotas,
            default_request: self.default_request(&today, &today, &sized),
            default_request_after_sizing: self.default_request(&today, &sized, &sized),
            warnings,
        }
    }

    /// A quota without scopes, with every entry that some pod asks for.
    fn whole(&self, demands: &[Demand]) -> Quota {
        let shapes = || demands.iter().filter(|demand| demand.has_pods()).flat_map(Demand::next_pods);
        let devices = shapes().flat_map(|pod| pod.extended.keys()).filter(|name| name.contains('/'));
        let usual = ["requests.cpu", "requests.memory", "limits.cpu", "limits.memory"].map(String::from);
        let entries: BTreeSet<_> = usual.into_iter().chain(devices.map(|name| format!("requests.{name}"))).collect();
        let hard = entries.into_iter().filter(|_| shapes().next().is_some()).map(|entry| (entry, 0.0)).collect();
        let unscoped = self.inventory.quotas_in(self.name).filter(|quota| quota.scopes.is_empty());
        let used = unscoped.flat_map(|quota| quota.used.clone()).collect();
        Quota { namespace: self.name.into(), name: OWN_NAME.into(), hard, used, scopes: Vec::new() }
    }

    /// The median of what the containers without a request need, or else of what the `usual` ones request.
    fn default_request(&self, today: &[Demand], usual: &[Demand], sized: &[Demand]) -> BTreeMap<String, String> {
        fn requests<'d>(demands: &'d [Demand], resource: Resource) -> impl Iterator<Item = Option<f64>> + 'd {
            demands
                .iter()
                .flat_map(|demand| &demand.next.containers)
                .map(move |container| resource.request(&container.resources))
        }
        let default = |resource: Resource| {
            let bounds: Vec<_> =
                self.inventory.limit_ranges_in(self.name).map(|range| range.bounds(resource)).collect();
            let unset =
                requests(today, resource).zip(requests(sized, resource)).filter(|(request, _)| request.is_none());
            let needed = Sorted::new(unset.filter_map(|(_, request)| request)).percentile(50);
            let value = needed.or(Sorted::new(requests(usual, resource).flatten()).percentile(50));
            let fallback = if resource == Resource::Cpu { 0.05 } else { 64.0 * plimsoll_model::MIB };
            let (value, quantity) = Measure::Requests(resource).rounded(value.unwrap_or(fallback));
            // Two LimitRanges with defaults are applied in no set order, and one with a ratio refuses pods without
            // limits.
            let is_free = bounds.iter().all(|bounds| bounds.default_request.is_none() && bounds.max_ratio.is_none());
            (is_free && value > 0.0).then(|| (resource.label().to_lowercase(), quantity))
        };
        Resource::BOTH.into_iter().filter_map(default).collect()
    }

    /// Whether the quota called `name`, which may be new, can be set to `hard`. An undo may leave less than a rollout
    /// needs.
    pub fn review(&self, name: &str, hard: &Counts, is_undo: bool) -> Review {
        if let Some(why) = self.unknown() {
            return Review::new(CheckKind::Quota, Block, why);
        }
        let demands = self.demands(&as_they_are, None);
        let existing = self.inventory.quotas_in(self.name).find(|quota| quota.name == name);
        let quota = existing.cloned().unwrap_or_else(|| self.whole(&demands));
        let findings = hard.iter().filter_map(|(entry, &hard)| {
            let measure = Measure::named(entry)?;
            let pods =
                demands.iter().flat_map(|demand| demand.workload.active_pods()).filter(|pod| quota.counts(&pod.shape));
            let used = pods.map(|pod| measure.of(&pod.shape)).sum::<f64>().max(*quota.used.get(entry).unwrap_or(&0.0));
            let needed = without_margin(&line(&demands, None, &quota, entry, measure, false));
            let old = existing.and_then(|quota| quota.hard.get(entry));
            let [hard_text, used_text, needed_text] = [hard, used, needed].map(|amount| measure.describe(amount));
            match refusal(&demands, &quota, entry, measure).filter(|_| old.is_none()) {
                Some(why) => Some((Block, format!("{why}, so the quota would refuse its pods."))),
                None if !is_undo && self.has_sleepers() && old.is_none_or(|&old| hard < old) => {
                    Some((Block, ASLEEP.into()))
                }
                None if hard < used - SLACK => Some((
                    Block,
                    format!(
                        "{entry} would be {hard_text}, below the {used_text} in use. Right-size the workloads first."
                    ),
                )),
                None => (hard < needed - SLACK).then(|| {
                    let outcome = if is_undo || old.is_some_and(|&old| old <= hard) { Warn } else { Block };
                    (
                        outcome,
                        format!(
                            "{entry} would be {hard_text}, and a rollout at HPA maximum needs {needed_text} with \
                             today's requests. Right-size the workloads first."
                        ),
                    )
                }),
            }
        });
        let fine = (Pass, "It holds what is in use, every HPA at its maximum, the Jobs and a rollout.".into());
        let (outcome, message) = findings.max_by_key(|(outcome, _)| *outcome).unwrap_or(fine);
        Review::new(CheckKind::Quota, outcome, message)
    }
}

fn concerns(quota: &QuotaSuggestion) -> impl Iterator<Item = QuotaWarning> {
    quota.current.iter().zip(&quota.today).filter_map(|(now, line)| {
        let hard = now.limit.filter(|&hard| hard > 0.0)?;
        let name = &quota.name;
        let entry = &line.entry;
        let [has, needs, suggested] =
            [hard, without_margin(line), line.hard].map(|amount| QuotaLine::describe(entry, amount));
        let (concern, message) = if now.used >= hard * NEARLY_FULL {
            (
                QuotaConcern::NearlyFull,
                format!("Quota {name} is {} full on {entry}: {}.", format::percent(now.used / hard), now.text),
            )
        } else if hard < without_margin(line) - SLACK {
            (
                QuotaConcern::Blocks,
                format!("Quota {name} allows {has} of {entry}, and a rollout at HPA maximum needs {needs}."),
            )
        } else if hard > line.hard * FAR_TOO_LARGE {
            (QuotaConcern::TooLarge, format!("Quota {name} allows {has} of {entry}, where {suggested} would do."))
        } else {
            return None;
        };
        Some(QuotaWarning { concern, message })
    })
}
