//! The nodes and pods of past hours, for the ledger. The middle of an hour stands for all of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use plimsoll_engine::inventory::{Inventory, Labels, cards_in, pricing_labels};
use plimsoll_engine::time::SLOTS_PER_HOUR;

use super::client::{Client, QueryError, Resolution, Series, When};
use super::ownership::{Ownership, PodName, passing_pods};
use super::plan::MAX_NAMESPACES;
use super::probe::Schema;
use super::promql::{CPU, Identity, MEMORY, Matcher, selector};
use super::queries::{Queries, Table};
use crate::collector::{Hour, Past, PastNode, PastPod, PodHour};

const ALLOCATABLE: &str = "kube_node_status_allocatable";
const OPENCOST: &str = "node_total_hourly_cost";
const BY_NODE: &str = "node, exported_node";
/// Usage is the mean of this much time, which reads a quarter of the samples.
const USAGE_WINDOW: &str = "15m";

type Answer<T> = Result<T, QueryError>;

fn middles(hours: &Range<Hour>) -> When {
    When::EveryHour { start: hours.start * 3600 + 1800, end: hours.end * 3600 - 1800 }
}

fn by_hour(series: &Series) -> impl Iterator<Item = (Hour, f64)> {
    series.points.iter().map(|&(time, value)| (time.div_euclid(3600), value))
}

/// A scrape that adds `node` itself renames the metric's own label.
fn node_of(series: &Series) -> String {
    Some(series.label("exported_node")).filter(|name| !name.is_empty()).unwrap_or(series.label("node")).to_lowercase()
}

/// As kube-state-metrics writes a Kubernetes label.
fn exported(label: &str) -> String {
    let words = label.replace("capacityType", "capacity_type");
    format!("label_{}", words.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// The cluster's own series.
pub struct Archive<'a> {
    pub client: &'a Client,
    pub matchers: &'a [Matcher],
}

impl Archive<'_> {
    fn select(&self, metric: &str) -> String {
        selector(metric, self.matchers)
    }

    async fn hourly(&self, expression: String, hours: &Range<Hour>) -> Answer<Vec<Series>> {
        self.client.query(&expression, middles(hours), Resolution::Raw).await
    }

    pub async fn node_prices(&self, now: i64) -> Answer<BTreeMap<String, f64>> {
        let expression = format!("max by ({BY_NODE}) (avg_over_time({}[1h])) > 0", self.select(OPENCOST));
        let answer = self.client.query(&expression, When::At(now), Resolution::Raw).await?;
        Ok(answer.iter().filter_map(|series| Some((node_of(series), series.points.first()?.1))).collect())
    }

    pub async fn hours_with_nodes(&self, hours: &Range<Hour>) -> Answer<BTreeSet<Hour>> {
        let cpu = selector(ALLOCATABLE, self.matchers.iter().chain([&Matcher::is("resource", "cpu")]));
        let answer = self.hourly(format!("count({cpu})"), hours).await?;
        Ok(answer.iter().flat_map(by_hour).map(|(hour, _)| hour).collect())
    }

    async fn nodes(&self, hours: &Range<Hour>) -> Answer<BTreeMap<String, PastNode>> {
        let mut nodes = BTreeMap::<_, PastNode>::new();
        for series in self.hourly(format!("max by ({BY_NODE}, resource) ({})", self.select(ALLOCATABLE)), hours).await?
        {
            let node = nodes.entry(node_of(&series)).or_default();
            for (hour, value) in by_hour(&series) {
                let then = node.hours.entry(hour).or_default();
                match series.label("resource") {
                    "cpu" => then.allocatable.cores = value,
                    "memory" => then.allocatable.bytes = value,
                    other => then.gpus += cards_in(other) * value,
                }
            }
        }
        let names = pricing_labels().map(exported).collect::<Vec<_>>().join(", ");
        for series in
            self.hourly(format!("max by ({BY_NODE}, {names}) ({})", self.select("kube_node_labels")), hours).await?
        {
            let labels = pricing_labels().map(|label| (label.to_owned(), series.label(&exported(label)).to_owned()));
            let labels: Labels = labels.filter(|(_, value)| !value.is_empty()).collect();
            nodes.entry(node_of(&series)).and_modify(|node| node.labels.extend(labels));
        }
        for series in self.hourly(format!("max by ({BY_NODE}) ({}) > 0", self.select(OPENCOST)), hours).await? {
            let Some(node) = nodes.get_mut(&node_of(&series)) else { continue };
            for (hour, price) in by_hour(&series) {
                node.hours.entry(hour).and_modify(|then| then.measured_price = Some(price));
            }
        }
        Ok(nodes)
    }

    pub async fn read(&self, schema: &Schema, hours: &Range<Hour>, inventory: &Inventory) -> Answer<Past> {
        let mut past = Past { nodes: self.nodes(hours).await?, pods: Vec::new() };
        let label = &schema.state.namespace;
        let counted = self.hourly(format!("count by ({label}) ({})", self.select("kube_pod_info")), hours).await?;
        let namespaces: Vec<_> = counted.iter().map(|series| series.label(label).to_owned()).collect();
        // An hour with nodes and no pods is one for which the pods were not kept. It is not an idle one.
        let with_pods: BTreeSet<_> = counted.iter().flat_map(by_hour).map(|(hour, _)| hour).collect();
        past.nodes.values_mut().for_each(|node| node.hours.retain(|hour, _| with_pods.contains(hour)));
        for namespaces in namespaces.chunks(MAX_NAMESPACES) {
            let queries = Queries {
                client: self.client,
                schema,
                matchers: self.matchers,
                copy_labels: &[],
                namespaces,
                slots: hours.start * SLOTS_PER_HOUR..hours.end * SLOTS_PER_HOUR,
                resolution: Resolution::Raw,
                has_init_containers: false,
            };
            past.pods.extend(self.pods(&queries, hours, inventory).await?);
        }
        Ok(past)
    }

    async fn pods(&self, queries: &Queries<'_>, hours: &Range<Hour>, inventory: &Inventory) -> Answer<Vec<PastPod>> {
        let (state, cadvisor) = (&queries.schema.state, &queries.schema.cadvisor);
        let by_pod = |identity: &Identity| format!("{}, {}", identity.namespace, identity.pod);
        let name = |series: &Series, identity: &Identity| {
            (series.label(&identity.namespace).to_lowercase(), series.label(&identity.pod).to_lowercase())
        };
        let of_state = |metric, matchers: &[Matcher]| queries.select(metric, state, matchers);
        let pod = by_pod(state);
        // With its node in each hour: a StatefulSet's pod keeps its name when it moves.
        let mut pods = BTreeMap::<PodName, BTreeMap<Hour, (String, PodHour)>>::new();

        let ended = of_state("kube_pod_status_phase", &[Matcher::one_of("phase", &["Succeeded", "Failed"])]);
        let info = of_state("kube_pod_info", &[]);
        let active = format!("max by ({pod}, {BY_NODE}) ({info}) unless on ({pod}) ({ended} == 1)");
        for series in self.hourly(active, hours).await?.iter().filter(|series| !node_of(series).is_empty()) {
            let placed = by_hour(series).map(|(hour, _)| (hour, (node_of(series), PodHour::default())));
            pods.entry(name(series, state)).or_default().extend(placed);
        }
        let mut fill = |series: &Series, identity: &Identity, set: &dyn Fn(&mut PodHour, f64)| {
            let Some(known) = pods.get_mut(&name(series, identity)) else { return };
            by_hour(series).for_each(|(hour, value)| _ = known.entry(hour).and_modify(|(_, then)| set(then, value)));
        };
        let requests = of_state("kube_pod_container_resource_requests", &[]);
        let requests = format!("sum by ({pod}, resource) (max by ({state}, resource) ({requests}))");
        for series in self.hourly(requests, hours).await? {
            fill(&series, state, &|then, value| match series.label("resource") {
                "cpu" => then.requested.cores = value,
                "memory" => then.requested.bytes = value,
                other => then.gpus += cards_in(other) * value,
            });
        }
        for (function, metric) in [("rate", CPU), ("avg_over_time", MEMORY)] {
            let each = format!("max by ({cadvisor}) ({function}({}[{USAGE_WINDOW}]))", queries.cadvisor(metric, &[]));
            for series in self.hourly(format!("sum by ({}) ({each})", by_pod(cadvisor)), hours).await? {
                fill(&series, cadvisor, &|then, value| {
                    *if metric == CPU { &mut then.used_cores } else { &mut then.used_bytes } = Some(value);
                });
            }
        }

        let ownership = Ownership::read(queries, &Table::new(), inventory).await?;
        let placed = pods.into_iter().flat_map(|(name, hours)| {
            let workload = ownership.workload(&name, inventory).unwrap_or_else(|| passing_pods(&name.0));
            let mut by_node = BTreeMap::<_, Vec<_>>::new();
            hours.into_iter().for_each(|(hour, (node, then))| by_node.entry(node).or_default().push((hour, then)));
            by_node.into_iter().map(move |(node, hours)| PastPod { workload: workload.clone(), node, hours })
        });
        Ok(placed.collect())
    }
}
