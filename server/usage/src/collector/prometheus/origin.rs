//! Whether a source's newest series are of this cluster's pods.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{Check, CheckArea, Verdict, WorkloadId, format};

use super::client::{QueryError, Series};
use super::merging::{INCIDENTAL, ORIGINS, SCRAPERS, mixture};
use super::ownership::PodName;
use super::probe::{NO_USAGE, Probe};
use super::promql::{Identity, MEMORY};

/// A series whose last sample is this much older than the newest one's is of a pod that has gone.
const ALIVE_SECONDS: f64 = 90.0;

fn pod_of(series: &Series, identity: &Identity) -> PodName {
    (series.label(&identity.namespace).to_lowercase(), series.label(&identity.pod).to_lowercase())
}

/// Whether the pod was a Job's, or of a ReplicaSet that a rollout has just emptied. Those are expected to be gone.
fn has_just_gone((namespace, name): &PodName, inventory: &Inventory, pods: &BTreeMap<PodName, &str>) -> bool {
    let Some((parent, _)) = name.rsplit_once('-') else { return false };
    let exists = |kind, name| inventory.owners.controller_of(&WorkloadId::new(namespace, kind, name)).is_some();
    let prefix = format!("{parent}-");
    let next = pods.range((namespace.clone(), prefix.clone())..).next();
    let has_pods = next.is_some_and(|((text, name), _)| text == namespace && name.starts_with(&prefix));
    exists("Job", parent)
        || parent.rsplit_once('-').is_some_and(|(cron_job, _)| exists("CronJob", cron_job))
        || (exists("ReplicaSet", parent) && !has_pods)
}

impl Probe<'_> {
    /// The series of `metric` in the watched namespaces that were still being scraped last.
    async fn newest(&self, metric: &str, identity: &Identity, grouping: &str) -> Result<Vec<Series>, QueryError> {
        let stamps = |selector: &str| format!("timestamp({selector})");
        let mut all = Vec::new();
        // An instant query looks back five minutes, and the source may lag further.
        for probe in self.steps_back() {
            all = probe.ask(|scope| format!("max {grouping} ({})", self.each(metric, &[], scope, stamps))).await?;
            if !all.is_empty() {
                break;
            }
        }
        all.retain(|series| self.filter.allows(&pod_of(series, identity).0) && !series.label(&identity.pod).is_empty());
        let stamp = |series: &Series| series.points.first().map_or(0.0, |point| point.1);
        let newest = all.iter().map(stamp).fold(0.0, f64::max);
        all.retain(|series| stamp(series) >= newest - ALIVE_SECONDS);
        Ok(all)
    }

    pub async fn origin(&self, cadvisor: &Identity, state: &Identity) -> Result<Option<Check>, QueryError> {
        let inventory = self.inventory;
        let pods = inventory.workloads.values().flat_map(|workload| {
            workload.pods.iter().map(|pod| ((workload.id.namespace.clone(), pod.name.clone()), pod.uid.as_str()))
        });
        let pods: BTreeMap<_, _> = pods.collect();
        if pods.is_empty() {
            return Ok(None);
        }
        let without = format!("without ({}, {})", INCIDENTAL.join(", "), cadvisor.container);
        let series = self.newest(MEMORY, cadvisor, &without).await?;

        // A StatefulSet's pods have the same names in every cluster, and only their UIDs tell.
        let mut uids = BTreeMap::<_, Vec<_>>::new();
        let by = format!("by ({}, {}, uid)", state.namespace, state.pod);
        for series in
            self.newest("kube_pod_info", state, &by).await?.iter().filter(|series| series.label("uid").len() == 36)
        {
            uids.entry(pod_of(series, state)).or_default().push(series.label("uid").to_lowercase());
        }
        let is_ours = |pod: &PodName| {
            pods.get(pod)
                .is_some_and(|uid| uids.get(pod).is_none_or(|seen| seen.iter().any(|seen_uid| seen_uid == uid)))
        };
        let (ours, mut foreign): (Vec<_>, Vec<_>) =
            series.iter().partition(|series| is_ours(&pod_of(series, cadvisor)));
        foreign.retain(|series| !has_just_gone(&pod_of(series, cadvisor), inventory, &pods));

        let failed = |name: &str, finding, fix: &str| {
            Some(Check::new(CheckArea::Usage, name, Verdict::Failed, finding).with_remedy(NO_USAGE, fix))
        };
        if let Some(error) = self.two_origins(&ours, &foreign, cadvisor) {
            return Ok(failed("One cluster", format!("{error}."), super::COPY_LABEL_FIX));
        }
        let [values, other] =
            [&ours, &foreign].map(|all| BTreeSet::from_iter(all.iter().map(|series| pod_of(series, cadvisor))));
        Ok(match other.first().filter(|_| other.len() > values.len()) {
            Some((namespace, name)) => failed(
                "Same cluster",
                format!(
                    "Of the {} in Prometheus's newest series, {} are pods that this cluster does not have, such as \
                     {namespace}/{name}.",
                    format::count(values.len() + other.len(), "pod"),
                    other.len(),
                ),
                "Check that --prometheus-url, --prometheus-matcher and --kubeconfig are for the same cluster.",
            ),
            None => (!values.is_empty()).then(|| {
                let finding =
                    format!("The newest series are of {} of this cluster.", format::count(values.len(), "pod"));
                Check::new(CheckArea::Usage, "Same cluster", Verdict::Ok, finding)
            }),
        })
    }

    /// A label that names a cluster and has two values in a namespace, or any label that is the same on all of our
    /// pods and differs on a foreign pod of one of our workloads.
    fn two_origins(&self, ours: &[&Series], foreign: &[&Series], identity: &Identity) -> Option<QueryError> {
        let is_open = |label: &&str| !self.options.prometheus_copy_label.iter().any(|copy_label| copy_label == label);
        let by_origin = ORIGINS.into_iter().filter(is_open).find_map(|label| {
            let mut first = BTreeMap::new();
            ours.iter().chain(foreign).find_map(|series| {
                let other = series.label(label);
                let text = *first.entry(series.label(&identity.namespace)).or_insert(other);
                (text != other).then(|| mixture(label, text, other))
            })
        });
        let first_of_ours = ours.first();
        let is_of_our_workload = |series: &&&Series| {
            let (namespace, pod) = pod_of(series, identity);
            self.inventory.workloads.in_namespace(&namespace).any(|one| pod.starts_with(&format!("{}-", one.id.name)))
        };
        let namesakes: Vec<_> = foreign.iter().filter(is_of_our_workload).collect();
        let names = ours.iter().chain(foreign).flat_map(|series| series.labels.keys()).map(String::as_str);
        let is_usual = |label: &str| SCRAPERS.contains(&label) || label == identity.namespace || label == identity.pod;
        let mut labels = BTreeSet::from_iter(names).into_iter().filter(is_open).filter(|label| !is_usual(label));
        by_origin.or_else(|| {
            labels.find_map(|label| {
                let value = first_of_ours?.label(label);
                let other = namesakes.iter().find(|series| series.label(label) != value)?.label(label);
                ours.iter().all(|series| series.label(label) == value).then(|| mixture(label, value, other))
            })
        })
    }
}
