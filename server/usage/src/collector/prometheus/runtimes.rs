//! The heaps of JVMs, Go and Node.js, from the metrics that they export themselves.

use std::collections::BTreeMap;

use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::time::slot_at;
use plimsoll_engine::usage::{Column, MOST_PLAUSIBLE, SeriesKey, Subject, Usage};
use plimsoll_model::{ContainerRole, Runtime};

use super::client::{Fault, QueryError};
use super::ownership::Ownership;
use super::promql::{Identity, Matcher};
use super::queries::{PodContainer, Queries};

const POD: &str = "namespace, pod, container";
/// The labels that split one process's figure. Series that differ in any other are copies.
const PARTS: &str = "id, gc, action, cause, kind";
/// What is in these pools is mostly garbage.
const NURSERIES: [&str; 5] = ["G1 Eden Space", "PS Eden Space", "Eden Space", "Par Eden Space", "nursery-allocate"];

/// The names under which one exporter has a heap's figures.
#[derive(Debug)]
pub struct Exporter {
    runtime: Runtime,
    pub used: &'static str,
    size: Option<&'static str>,
    /// Seconds spent collecting.
    collecting: &'static [&'static str],
}

pub const EXPORTERS: [Exporter; 4] = [
    Exporter {
        runtime: Runtime::Jvm,
        used: "jvm_memory_used_bytes",
        size: Some("jvm_memory_max_bytes"),
        collecting: &["jvm_gc_pause_seconds_sum", "jvm_gc_collection_seconds_sum"],
    },
    Exporter {
        runtime: Runtime::Jvm,
        used: "jvm_memory_bytes_used",
        size: Some("jvm_memory_bytes_max"),
        collecting: &["jvm_gc_collection_seconds_sum"],
    },
    Exporter {
        runtime: Runtime::Go,
        used: "go_memstats_heap_inuse_bytes",
        size: Some("go_gc_gomemlimit_bytes"),
        collecting: &["go_gc_duration_seconds_sum"],
    },
    Exporter {
        runtime: Runtime::NodeJs,
        used: "nodejs_heap_size_used_bytes",
        size: None,
        collecting: &["nodejs_gc_duration_seconds_sum"],
    },
];

fn identity() -> Identity {
    POD.parse().expect("it has three labels")
}

fn summed(expression: &str) -> String {
    format!("sum by ({POD}) (max by ({POD}, {PARTS}) ({expression}))")
}

impl Exporter {
    /// Each column with its query.
    fn expressions(&self, queries: &Queries) -> Vec<(Column, String)> {
        let is_jvm = self.runtime == Runtime::Jvm;
        let heap = Vec::from_iter(is_jvm.then(|| Matcher::is("area", "heap")));
        let kept = [heap.clone(), Vec::from_iter(is_jvm.then(|| Matcher::none_of("id", &NURSERIES)))].concat();
        let select = |metric: &str, matchers: &[Matcher]| queries.select(metric, &identity(), matchers).to_string();
        // A JVM's pools do not peak at one moment, so they are added up first.
        let extreme = |function: &str, matchers: &[Matcher]| match is_jvm {
            true => format!("{function}_over_time({}[5m:30s])", summed(&select(self.used, matchers))),
            false => summed(&format!("{function}_over_time({}[5m])", select(self.used, matchers))),
        };
        let rate = |metric: &&str| summed(&format!("rate({}[{}s])", select(metric, &[]), queries.schema.rate_seconds));
        let mut expressions = vec![
            (Column::live_heap(self.runtime), extreme("min", &kept)),
            (Column::HeapUsed, extreme("max", &heap)),
            (Column::GcTime, self.collecting.iter().map(rate).collect::<Vec<_>>().join(" or ")),
        ];
        // A pool without a bound reports -1.
        expressions
            .extend(self.size.map(|metric| (Column::HeapMax, summed(&format!("{} > 0", select(metric, &heap))))));
        expressions
    }
}

/// A mesh's proxy passes the application's metrics on under its own name, and some scrape jobs name no container.
fn exporting<'a>(workload: &'a Workload, named: &str) -> Option<&'a str> {
    let own = || {
        workload
            .containers()
            .filter(|container| container.role != ContainerRole::Init && !workload.is_injected(&container.name))
    };
    let is_unnamed = named.is_empty() || workload.is_injected(named);
    let only = own().next().filter(|_| is_unnamed && own().count() == 1);
    own().find(|container| container.name == named).or(only).map(|container| container.name.as_str())
}

/// Adds to the containers that `usage` has.
pub async fn add(
    queries: &Queries<'_>,
    ownership: &Ownership,
    inventory: &Inventory,
    usage: &mut BTreeMap<SeriesKey, Usage>,
) -> Result<(), QueryError> {
    for exporter in &queries.schema.exporters {
        let columns = exporter.expressions(queries).into_iter().map(|(column, _)| column).enumerate();
        let answers = columns.map(async |(index, column)| {
            let query = |part: &Queries| (exporter.expressions(part).swap_remove(index).1, part.every_slot());
            queries.split(&query).await.map(|series| (column, series))
        });
        let answers = match futures::future::try_join_all(answers).await {
            // An application's own metrics must not cost its neighbours their advice.
            Err(error) if matches!(error.fault, Fault::TooLarge | Fault::Rejected) => {
                tracing::warn!("{} is not read: {error}", exporter.used);
                continue;
            }
            answers => answers?,
        };
        for (column, series) in answers.iter().flat_map(|(column, all)| all.iter().map(move |series| (*column, series)))
        {
            let PodContainer { namespace, pod, container } =
                PodContainer::named(&identity(), |name| series.label(name));
            let workload = ownership.workload(&(namespace, pod), inventory).and_then(|id| inventory.workloads.get(&id));
            let key = workload.and_then(|workload| {
                Some(Subject::Workload(workload.id.clone()).series(exporting(workload, &container)?))
            });
            let Some(usage) = key.and_then(|key| usage.get_mut(&key)) else { continue };
            // Go reports the largest number there is where it has no limit.
            for &(time, value) in series.points.iter().filter(|(_, value)| (0.0..=MOST_PLAUSIBLE.bytes).contains(value))
            {
                usage.raise(column, &(slot_at(time)..slot_at(time) + 1), value);
            }
        }
    }
    Ok(())
}
