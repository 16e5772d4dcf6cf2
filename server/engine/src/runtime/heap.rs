//! What a runtime's own metrics say of its heap over the long term.

use plimsoll_model::{Runtime, RuntimeFlag, format};

use crate::inventory::{Container, MemorySetting};
use crate::stats::{known, peak, percentile};
use crate::time::SLOTS_PER_WEEK;
use crate::usage::{Column, Usage};

const RUNTIMES: [Runtime; 3] = [Runtime::Jvm, Runtime::NodeJs, Runtime::Go];

pub struct Heap {
    /// The most that any pod kept through a collection.
    pub live: f64,
    /// The 95th percentile of the worst pod's share of time spent collecting.
    pub collecting: Option<f64>,
    /// The most that the runtime says it may take.
    pub reported_size: Option<f64>,
    /// The highest working set, less the fullest heap.
    pub outside: f64,
    pub has_a_week: bool,
}

/// By its metrics, or failing that by its arguments and environment.
pub fn recognise(container: &Container, usage: &Usage) -> Option<Runtime> {
    let by_setting = |setting: &MemorySetting| match setting {
        _ if setting.is_jvm() => Some(Runtime::Jvm),
        MemorySetting::GoLimit(_) => Some(Runtime::Go),
        MemorySetting::NodeHeap(_) | MemorySetting::NodeDefault => Some(Runtime::NodeJs),
        _ => None,
    };
    let by_metrics = RUNTIMES.into_iter().find(|&runtime| usage.points(Column::live_heap(runtime)).next().is_some());
    by_metrics
        .or_else(|| container.memory_settings.iter().find_map(by_setting))
        .or(container.literal(RuntimeFlag::GoMaxProcs).map(|_| Runtime::Go))
}

impl Heap {
    pub fn of(runtime: Runtime, usage: &Usage) -> Option<Self> {
        let live = usage.column(Column::live_heap(runtime));
        let fullest = peak(usage.column(Column::HeapUsed))?;
        Some(Self {
            live: peak(live)?,
            collecting: percentile(usage.column(Column::GcTime), 95),
            reported_size: usage.points(Column::HeapMax).next_back().map(|(_, bytes)| bytes),
            outside: (peak(usage.column(Column::MemoryMax))? - fullest).max(0.0),
            has_a_week: known(live).count() as i64 >= SLOTS_PER_WEEK * 9 / 10,
        })
    }

    pub fn describe(&self, size: Option<f64>) -> String {
        let of_size = size.map(|bytes| format!(" of {}", format::bytes(bytes))).unwrap_or_default();
        let collecting =
            self.collecting.map(|share| format!(", and collecting takes {} of the time", format::percent(share)));
        format!("The live heap peaks at {}{of_size}{}.", format::bytes(self.live), collecting.unwrap_or_default())
    }
}

/// The metric whose absence is named.
pub fn heap_metric(runtime: Runtime) -> &'static str {
    match runtime {
        Runtime::Jvm => "jvm_memory_used_bytes",
        Runtime::Go => "go_memstats_heap_inuse_bytes",
        Runtime::NodeJs => "nodejs_heap_size_used_bytes",
    }
}
