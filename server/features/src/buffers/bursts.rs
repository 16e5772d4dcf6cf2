//! The record of scale-ups and node starts, and the buffer size that follows from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use charming::component::Axis;
use charming::element::{AxisType, NameLocation, Tooltip, Trigger};
use plimsoll_cluster::resources::StatusCondition;
use plimsoll_cluster::resources::karpenter::NodeClaimStatus;
use plimsoll_cluster::{Json, Kind, Sections};
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_engine::buffer::{FEWEST_BURSTS, bursts, curve, recommend};
use plimsoll_engine::inventory::{BUFFER_LABEL, Inventory};
use plimsoll_engine::stats::Sorted;
use plimsoll_model::{Amount, BufferAdvice, Prices, WorkloadId, format};
use plimsoll_store::{Batch, Document, Store};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::charting::{Unit, finish, frame, line};

const ARRIVALS_KEPT: usize = 5_000;
const STARTS_KEPT: usize = 500;
const KEPT_SECONDS: i64 = 90 * DAY_SECONDS;
/// A node that became ready later than this after its creation had been ready before.
const LONGEST_START: i64 = 1_800;
const USUAL_START: i64 = 180;

/// Pods that were added to a workload, or to a namespace's Jobs, by time.
#[derive(Default, Serialize, Deserialize)]
pub struct Arrivals {
    pub subject: String,
    pub pods: Vec<(i64, usize)>,
}

impl Document for Arrivals {
    const COLLECTION: &str = "arrivals";

    fn name(&self) -> String {
        self.subject.clone()
    }

    fn expires_at(&self) -> i64 {
        self.pods.last().map_or(0, |(at, _)| *at) + KEPT_SECONDS
    }
}

/// When each node was asked for and how many seconds it took, by name. It outlives the nodes.
#[derive(Default, PartialEq, Clone, Serialize, Deserialize)]
struct NodeStarts(BTreeMap<String, (i64, i64)>);

impl Document for NodeStarts {
    const COLLECTION: &str = "node-starts";

    fn name(&self) -> String {
        String::new()
    }
}

/// What a buffer with a PodTemplate is sized by: the namespace's Jobs and bare pods together.
pub fn batch_of(namespace: &str) -> WorkloadId {
    WorkloadId::new(namespace, "Jobs", "")
}

#[derive(Default)]
pub struct Recorder {
    /// The cache's revision, and the cluster as it was then.
    last: Option<(u64, Arc<Inventory>)>,
}

/// The pods that each subject in a namespace is meant to have.
fn counts_in(inventory: &Inventory, namespace: &str) -> BTreeMap<WorkloadId, usize> {
    let mut counts = BTreeMap::new();
    let workloads = inventory.workloads.in_namespace(namespace);
    for workload in workloads.filter(|workload| !workload.is_daemon() && !workload.labels.contains_key(BUFFER_LABEL)) {
        match workload.rollout.replicas {
            Some(replicas) => _ = counts.insert(workload.id.clone(), replicas),
            None => *counts.entry(batch_of(namespace)).or_default() += workload.active_pods().count(),
        }
    }
    counts
}

impl Recorder {
    pub async fn observe(
        &mut self,
        store: &Store,
        inventory: &Arc<Inventory>,
        sections: &Sections,
        now: i64,
    ) -> Result<()> {
        let revisions = sections.revisions();
        let mut batch = Batch::default();
        if let Some((revision, earlier)) = &self.last {
            let all = || inventory.workloads.namespaces().map(str::to_owned).collect();
            for namespace in revisions.namespaces_since(*revision).unwrap_or_else(all) {
                let old = counts_in(earlier, &namespace);
                for (id, count) in counts_in(inventory, &namespace) {
                    // A workload's first appearance is no scale-up.
                    let before = old.get(&id).copied().or((id.kind == "Jobs").then_some(0));
                    let Some(before) = before.filter(|&before| count > before) else { continue };
                    let mut arrivals =
                        store.get(&id.key()).await?.unwrap_or(Arrivals { subject: id.key(), pods: Vec::new() });
                    arrivals.pods.push((now, count - before));
                    arrivals.pods.retain(|(at, _)| now - at < KEPT_SECONDS);
                    arrivals.pods.drain(..arrivals.pods.len().saturating_sub(ARRIVALS_KEPT));
                    batch.put(&arrivals);
                }
            }
        }
        let last = self.last.replace((revisions.latest(), inventory.clone()));
        let is_new = |kind: &Kind| last.as_ref().is_none_or(|(revision, _)| revisions.of_kind(kind) > *revision);
        if [Kind::NODE, Kind::NODE_CLAIM].iter().any(is_new) {
            Self::note_node_starts(store, sections, &mut batch).await?;
        }
        store.commit(&batch).await.map(drop)
    }

    async fn note_node_starts(store: &Store, sections: &Sections, batch: &mut Batch) -> Result<()> {
        let old: NodeStarts = store.get("").await?.unwrap_or_default();
        let start = |node: Value| {
            let created = node.created_at()?;
            let ready_at = node.condition("Ready").filter(StatusCondition::is_true)?.last_transition_time?;
            let seconds = ready_at.0.as_second() - created;
            let name = node.status::<NodeClaimStatus>().node_name.unwrap_or(node.name().into());
            (1..=LONGEST_START).contains(&seconds).then_some((name, (created, seconds)))
        };
        // A NodeClaim is there before the machine is, so it comes later and wins.
        let seen = [Kind::NODE, Kind::NODE_CLAIM]
            .iter()
            .flat_map(|kind| sections.objects(kind).into_iter().flatten())
            .filter_map(start)
            .collect::<BTreeMap<_, _>>();
        let mut starts: Vec<_> =
            seen.into_iter().chain(old.0.clone()).collect::<BTreeMap<_, _>>().into_iter().collect();
        starts.sort_by_key(|(_, (at, _))| std::cmp::Reverse(*at));
        let starts = NodeStarts(starts.into_iter().take(STARTS_KEPT).collect());
        if starts != old {
            batch.put(&starts);
        }
        Ok(())
    }
}

pub async fn advise(store: &Store, subject: &WorkloadId, chunk: Amount, prices: &Prices) -> Result<BufferAdvice> {
    let starts: NodeStarts = store.get("").await?.unwrap_or_default();
    let measured =
        Sorted::new(starts.0.values().map(|(_, seconds)| *seconds as f64)).percentile(90).map(|seconds| seconds as i64);
    let refill = measured.unwrap_or(USUAL_START);
    let bursts = bursts(&store.get::<Arrivals>(&subject.key()).await?.unwrap_or_default().pods, refill);
    let nodes = match measured {
        Some(_) => format!("Nine in ten of {} started within {refill} seconds.", format::count(starts.0.len(), "node")),
        None => format!("No node start has been seen, so one is taken to need {refill} seconds."),
    };
    let seen = format::count(bursts.len(), "burst");
    let recommended = recommend(&bursts);
    let summary = match recommended {
        Some((size, share)) => format!(
            "{} would have held {} of {seen}, for {} a month. {nodes}",
            format::count(size, "chunk"),
            format::percent(share),
            prices.monthly(chunk * size as f64)
        ),
        None => format!("A size is recommended after {FEWEST_BURSTS} bursts, and there is a record of {seen}. {nodes}"),
    };
    let curve = curve(&bursts);
    let unit = Unit("% of bursts that would not have waited", 0.01);
    let chart = recommended.map(|_| {
        let points =
            curve.iter().map(|&(size, share)| vec![prices.per_month(chunk * size as f64).round(), unit.scale(share)]);
        let cost = Axis::new()
            .type_(AxisType::Value)
            .name(format!("{} a month", prices.currency))
            .name_location(NameLocation::Middle)
            .name_gap(28);
        let chart = frame(Unit("% held", 0.01), Vec::new()).tooltip(Tooltip::new().trigger(Trigger::Axis)).x_axis(cost);
        finish(
            &chart.series(line(unit.0, "var(--recommended)").show_symbol(true).data(points.collect())),
            "Line chart of a buffer's cost against the share of bursts that would not have waited.".into(),
        )
    });
    Ok(BufferAdvice { summary, recommended: recommended.map(|(size, _)| size), curve, chart })
}
