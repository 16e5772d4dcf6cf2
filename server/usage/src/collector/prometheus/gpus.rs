//! dcgm-exporter's series: each container's history, and each device as it is now.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::mig::sizing::{CACHE, COMPUTE, MEMORY};
use plimsoll_engine::mig::{Hardware, MigCard, WHOLE};
use plimsoll_engine::time::{Slot, slot_at, slot_start};
use plimsoll_engine::usage::{MOST_PLAUSIBLE, SeriesKey, Subject, Usage};
use plimsoll_model::{Check, CheckArea, MIB, Verdict, format};

use super::client::{Client, QueryError, Resolution, Series, When};
use super::ownership::Ownership;
use super::promql::{Identity, Matcher, selector};
use super::queries::Queries;
use crate::collector::Pass;
use crate::series::{DeviceKey, FREE};

const USED: &str = "DCGM_FI_DEV_FB_USED";
/// The best first, each with what a busy device reads.
const ACTIVITY: [(&str, f64); 3] =
    [("DCGM_FI_PROF_SM_ACTIVE", 1.0), ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", 1.0), ("DCGM_FI_DEV_GPU_UTIL", 100.0)];
const CACHES: [&str; 2] = ["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"];
/// Without `honorLabels`, in exporter 1.x, and with `honorLabels`.
const HOLDERS: [[&str; 3]; 3] = [
    ["exported_namespace", "exported_pod", "exported_container"],
    ["pod_namespace", "pod_name", "container_name"],
    ["namespace", "pod", "container"],
];
const HOSTS: [&str; 4] = ["Hostname", "hostname", "node", "kubernetes_node"];

/// The exporter's own pod may be named too, so the caller checks that this one asks for a GPU.
fn holder(series: &Series) -> Option<[&str; 3]> {
    HOLDERS.into_iter().map(|names| names.map(|name| series.label(name))).find(|values| !values[1].is_empty())
}

/// A metric's reading as a share of its device. Under MIG, utilisation is stuck at nought.
fn activity(series: &Series, value: f64, full: f64) -> Option<f64> {
    (full == 1.0 || series.label("GPU_I_PROFILE").is_empty()).then(|| (value / full).clamp(0.0, 1.0))
}

fn share_of_card(series: &Series) -> f64 {
    let card = MigCard::named(series.label("modelName")).unwrap_or(&plimsoll_engine::mig::CARDS[0]);
    let slices = |shape| f64::from(card.profile(shape).compute_slices);
    slices(card.shape_named(&series.label("GPU_I_PROFILE").to_lowercase()).unwrap_or(WHOLE)) / slices(WHOLE)
}

async fn history(queries: &Queries<'_>, reduce: &str, metric: &str) -> Result<Vec<Series>, QueryError> {
    let query = |part: &Queries| {
        let variants = HOLDERS.map(|names| {
            let [namespace, pod, container] = names.map(String::from);
            format!("{reduce}({}[5m])", part.select(metric, &Identity { namespace, pod, container }, &[]))
        });
        let when = When::Every { start: slot_start(part.slots.start + 1), end: slot_start(part.slots.end) };
        (
            format!(
                "max by ({}, modelName, GPU_I_PROFILE) ({})",
                HOLDERS.as_flattened().join(", "),
                variants.join(" or ")
            ),
            when,
        )
    };
    queries.split(&query).await
}

pub async fn read(
    queries: &Queries<'_>,
    ownership: &Ownership,
    slots: &Range<Slot>,
    inventory: &Inventory,
) -> Result<BTreeMap<SeriesKey, Usage>, QueryError> {
    let claims =
        |id| inventory.workloads.get(&id).and_then(|workload| workload.shape()).map_or(&[][..], |shape| &shape.gpus);
    let mut all = BTreeMap::<SeriesKey, Usage>::new();
    let mut workloads = queries.namespaces.iter().flat_map(|name| inventory.workloads.in_namespace(name));
    if workloads.all(|workload| claims(workload.id.clone()).is_empty()) {
        return Ok(all);
    }
    let mut raise = |series: &Series, column, time, value| {
        let [namespace, pod, container] = holder(series)?;
        let id = ownership.workload(&(namespace.into(), pod.into()), inventory)?;
        let claim =
            claims(id.clone()).iter().find(|gpu_claim| gpu_claim.container == container || container.is_empty())?;
        let usage = all
            .entry(Subject::WorkloadGpus(id.clone()).series(&claim.container))
            .or_insert_with(|| Usage::unknown(slots.clone()));
        usage.raise(
            column,
            &(slot_at(time)..slot_at(time) + 1),
            Some(value).filter(|&bytes| bytes <= MOST_PLAUSIBLE.bytes)?,
        );
        Some(())
    };
    for (metric, column, unit) in [(USED, MEMORY, MIB), (CACHES[0], CACHE, 1.0), (CACHES[1], CACHE, 1.0)] {
        for series in history(queries, "max_over_time", metric).await? {
            for &(time, value) in series.points.iter() {
                raise(&series, column, time, value * unit);
            }
        }
    }
    // Profiling metrics have been seen frozen at nought, so a lesser one counts until a better one shows work.
    let mut settled = std::collections::BTreeSet::new();
    for (metric, full) in ACTIVITY {
        let mut found = Vec::new();
        for series in history(queries, "avg_over_time", metric).await? {
            for &(time, value) in &series.points {
                let key = (holder(&series).map(|values| values.map(String::from)), time);
                let Some(share) = activity(&series, value, full).filter(|_| !settled.contains(&key)) else { continue };
                raise(&series, COMPUTE, time, share * share_of_card(&series));
                found.extend((share > 0.0).then_some(key));
            }
        }
        settled.extend(found);
    }
    Ok(all)
}

/// `None` in a cluster without GPUs.
pub async fn devices(
    client: &Client,
    matchers: &[Matcher],
    pass: &Pass<'_>,
) -> Option<(Check, BTreeMap<SeriesKey, Usage>)> {
    let nodes = pass.inventory.nodes.as_ref().filter(|all| all.values().any(|node| Hardware::of(node).is_some()))?;
    let pods = pass
        .inventory
        .workloads
        .values()
        .flat_map(|workload| workload.active_pods().map(move |pod| ((&*workload.id.namespace, &*pod.name), pod)));
    let pods: BTreeMap<_, _> = pods.collect();
    let key = |series: &Series| {
        let holder = holder(series).and_then(|[namespace, name, _]| Some((namespace, *pods.get(&(namespace, name))?)));
        let exporter =
            || HOSTS.iter().find_map(|host| pods.get(&(series.label("namespace"), series.label(host))).copied());
        let named = HOSTS.iter().map(|name| series.label(name)).find(|name| nodes.contains_key(*name));
        let node = named.or_else(|| holder.map(|(_, pod)| pod).or_else(exporter)?.node.as_deref())?;
        let holder = holder
            .filter(|(_, pod)| !pod.shape.gpus.is_empty())
            .map(|(namespace, pod)| format!("{namespace}/{}", pod.name));
        let [profile, instance] = ["GPU_I_PROFILE", "GPU_I_ID"].map(|name| series.label(name).to_owned());
        Some(DeviceKey { card: series.label("gpu").parse().ok()?, profile, instance, holder }.on(node))
    };
    let now = slot_at(pass.now)..slot_at(pass.now) + 1;
    let mut all = BTreeMap::<SeriesKey, Usage>::new();
    let metrics = [(USED, MEMORY, 0.0), ("DCGM_FI_DEV_FB_FREE", FREE, 0.0)]
        .into_iter()
        .chain(ACTIVITY.map(|(name, full)| (name, COMPUTE, full)));
    let check = |verdict, finding: String| Check::new(CheckArea::Usage, "dcgm-exporter", verdict, finding);
    for (metric, column, full) in metrics {
        let answer = match client.query(&selector(metric, matchers), When::At(pass.now), Resolution::Raw).await {
            Ok(answer) => answer,
            Err(error) => return Some((check(Verdict::Degraded, format!("{error}.")), BTreeMap::new())),
        };
        for (series, id) in answer.iter().filter_map(|series| Some((series, key(series)?))) {
            let usage = all.entry(id).or_insert_with(|| Usage::unknown(now.clone()));
            let values = series.points.iter().filter_map(|entry| {
                if column == COMPUTE { activity(series, entry.1, full) } else { Some(entry.1 * MIB) }
            });
            for value in values {
                usage.raise(column, &now, value);
            }
        }
    }
    let check = match all.len() {
        0 => check(Verdict::Degraded, format!("Prometheus has no {USED} for any GPU node."))
            .with_remedy("No GPU container is sized.", "Have Prometheus scrape dcgm-exporter."),
        count => check(Verdict::Ok, format!("{} reported.", format::count(count, "device"))),
    };
    Some((check, all))
}
