//! Whether a source's newest series are of this cluster's pods.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{Check, CheckArea, Verdict, WorkloadId, format};

use super::client::{QueryError, Series};
use super::merging::{INCIDENTAL, ORIGINS, mixture};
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
    let has_pods = next.is_some_and(|((own, name), _)| own == namespace && name.starts_with(&prefix));
    exists("Job", parent)
        || parent.rsplit_once('-').is_some_and(|(cron_job, _)| exists("CronJob", cron_job))
        || (exists("ReplicaSet", parent) && !has_pods)
}

impl Probe<'_> {
    /// The series of `metric` in the watched namespaces that were still being scraped last.
    async fn newest(&self, metric: &str, identity: &Identity, grouping: &str) -> Result<Vec<Series>, QueryError> {
        let stamps = |selector: &str| format!("timestamp({selector})");
        let mut all = self.ask(|scope| format!("max {grouping} ({})", self.each(metric, &[], scope, stamps))).await?;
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
        for own in self.newest("kube_pod_info", state, &by).await?.iter().filter(|own| own.label("uid").len() == 36) {
            uids.entry(pod_of(own, state)).or_default().push(own.label("uid").to_lowercase());
        }
        let is_ours = |pod: &PodName| {
            pods.get(pod).is_some_and(|uid| uids.get(pod).is_none_or(|seen| seen.iter().any(|own| own == uid)))
        };
        let (ours, mut foreign): (Vec<_>, Vec<_>) = series.iter().partition(|own| is_ours(&pod_of(own, cadvisor)));
        foreign.retain(|own| !has_just_gone(&pod_of(own, cadvisor), inventory, &pods));

        let failed = |name: &str, finding, fix: &str| {
            Some(Check::new(CheckArea::Usage, name, Verdict::Failed, finding).with_remedy(NO_USAGE, fix))
        };
        if let Some(error) = self.two_origins(&ours, &foreign, cadvisor) {
            return Ok(failed("One cluster", format!("{error}."), super::COPY_LABEL_FIX));
        }
        let [own, other] =
            [&ours, &foreign].map(|all| BTreeSet::from_iter(all.iter().map(|own| pod_of(own, cadvisor))));
        Ok(match other.first().filter(|_| other.len() > own.len()) {
            Some((namespace, name)) => failed(
                "Same cluster",
                format!(
                    "Of the {} in Prometheus's newest series, {} are pods that this cluster does not have, such as \
                     {namespace}/{name}.",
                    format::count(own.len() + other.len(), "pod"),
                    other.len(),
                ),
                "Check that --prometheus-url, --prometheus-matcher and --kubeconfig are for the same cluster.",
            ),
            None => (!own.is_empty()).then(|| {
                let finding = format!("The newest series are of {} of this cluster.", format::count(own.len(), "pod"));
                Check::new(CheckArea::Usage, "Same cluster", Verdict::Ok, finding)
            }),
        })
    }

    /// A label that names a cluster and has two values in a namespace, or any label that sets all foreign pods apart.
    fn two_origins(&self, ours: &[&Series], foreign: &[&Series], identity: &Identity) -> Option<QueryError> {
        let is_open = |label: &&str| !self.options.prometheus_copy_label.iter().any(|own| own == label);
        let by_origin = ORIGINS.into_iter().filter(is_open).find_map(|label| {
            let mut first = BTreeMap::new();
            ours.iter().chain(foreign).find_map(|series| {
                let (own, other) = (
                    *first.entry(series.label(&identity.namespace)).or_insert(series.label(label)),
                    series.label(label),
                );
                (own != other).then(|| mixture(label, own, other))
            })
        });
        let (own, other) =
            ours.first().zip(foreign.first()).filter(|_| by_origin.is_none() && foreign.len() > 1).unzip();
        let Some((own, other)) = own.zip(other) else { return by_origin };
        // With pods on one node only, that node's labels would look like the cluster's.
        let is_of_a_pod = |label: &&str| [&identity.namespace, &identity.pod].iter().any(|name| name == label);
        let has_many_nodes = ours.iter().any(|series| series.label("instance") != own.label("instance"));
        let mut labels = own.labels.keys().chain(other.labels.keys()).map(String::as_str).filter(is_open);
        let label = labels.find(|label| {
            !is_of_a_pod(label)
                && (has_many_nodes || own.label("instance").is_empty())
                && ours.iter().all(|series| series.label(label) == own.label(label))
                && foreign.iter().all(|series| series.label(label) != own.label(label))
        })?;
        Some(mixture(label, own.label(label), other.label(label)))
    }
}
