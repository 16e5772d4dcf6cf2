//! One cluster, its usage and the results computed from them: what every command works on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use plimsoll_app::AppError;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::time::{SLOT_SECONDS, SLOTS_PER_DAY, days_before, slot_at};
use plimsoll_model::{Check, CheckArea, DataOrigin, Verdict};
use tokio::sync::watch;

use crate::clock::Clock;
use crate::cluster::{self, Kind, ObjectCache, SectionState, Watches, build_inventory};
use crate::collector::{Collector, Pass, Progress};
use crate::recommendations::Results;
use crate::replicas::Tenure;
use crate::store::Store;
use crate::telemetry::reconciled;

/// A slot is read this long after it ends, when its last scrapes have arrived.
const SETTLE_SECONDS: i64 = 60;
const DEFAULT_RETENTION_DAYS: u32 = 35;
const COLLECT_EVERY: Duration = Duration::from_secs(30);
const MIN_RECOMPUTE_PAUSE: Duration = Duration::from_secs(1);

pub struct Instance {
    pub cluster: String,
    pub source: Source,
    pub clock: Clock,
    pub long_term_days: u32,
    pub retention_days: u32,
    /// Whether some namespaces are left out, so that nodes hold pods that are not seen.
    pub is_partial: bool,
    pub cache: ObjectCache,
    pub store: Store,
    pub progress: watch::Sender<Progress>,
    /// The chunks of native buffers, as pods on the nodes that have room for them.
    pub reserved: watch::Sender<Arc<Vec<Workload>>>,
    pub tenure: Tenure,
    /// What the background work has found of the Lease and the database, by name.
    reported: watch::Sender<BTreeMap<String, Check>>,
    /// The newest results, and why the last attempt at newer ones failed, if it did.
    results: watch::Sender<(Option<Arc<Results>>, Option<Check>)>,
}

pub enum Source {
    Live {
        collector: Box<dyn Collector>,
        watches: Watches,
    },
    /// A snapshot or the demo, which stands still at its own time.
    Frozen {
        origin: DataOrigin,
        at: i64,
    },
    /// No cluster was given or found.
    Absent,
}

impl Instance {
    pub fn new(
        cluster: String,
        source: Source,
        clock: Clock,
        long_term_days: u32,
        cache: ObjectCache,
        store: Store,
    ) -> Self {
        let (progress, reserved, tenure, reported, results) = Default::default();
        let retention_days = DEFAULT_RETENTION_DAYS.max(long_term_days);
        Self {
            cluster,
            source,
            clock,
            long_term_days,
            retention_days,
            is_partial: false,
            cache,
            store,
            progress,
            reserved,
            tenure,
            reported,
            results,
        }
    }

    /// The time that the cluster's data is from.
    pub fn now(&self) -> i64 {
        match self.source {
            Source::Frozen { at, .. } => at,
            _ => self.clock.now(),
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.source, Source::Live { .. })
    }

    pub fn origin(&self) -> DataOrigin {
        match self.source {
            Source::Frozen { origin, .. } => origin,
            _ => DataOrigin::Live,
        }
    }

    pub fn results(&self) -> Result<Arc<Results>, AppError> {
        let (results, failure) = self.results.borrow().clone();
        results.ok_or_else(|| {
            let unavailable =
                cluster::unavailable(&self.cache.read()).or(failure.map(|check| AppError::Failed(check.finding)));
            unavailable.unwrap_or_else(|| AppError::Loading("Working out the first recommendations.".into()))
        })
    }

    /// The cluster as it is now. The results' own inventory is as old as the last recomputation.
    pub fn inventory(&self) -> Inventory {
        let sections = self.cache.read().clone();
        tokio::task::block_in_place(|| build_inventory(&sections))
    }

    /// While the pods' watch is down, the inventory shows the past.
    pub fn is_inventory_current(&self) -> bool {
        let sections = self.cache.read();
        sections.is_settled() && sections.state(&Kind::POD) == Some(&SectionState::Synced)
    }

    pub fn checks(&self) -> Vec<Check> {
        let mut usage = self.progress.borrow().checks.clone();
        if usage.is_empty() && self.is_live() {
            usage.push(Check::new(CheckArea::Usage, "Source", Verdict::Pending, "Not asked yet."));
        }
        let mut checks = cluster::checks(&self.cache.read());
        checks.extend(usage);
        checks.extend(self.results.borrow().1.clone());
        for own in self.reported.borrow().values() {
            if checks.iter().all(|other| other.name != own.name) {
                checks.push(own.clone());
            }
        }
        checks
    }

    pub fn report(&self, check: Check) {
        self.reported.send_modify(|all| _ = all.insert(check.name.clone(), check));
    }

    /// Fills in the checks without collecting anything.
    pub async fn diagnose(&self) {
        self.cache.settled().await;
        if let Source::Live { collector, .. } = &self.source {
            let checks = collector.diagnose(self.now()).await;
            self.progress.send_modify(|progress| progress.checks = checks);
        }
    }

    /// Reads whatever usage is missing. A failure is reported in the checks.
    pub async fn collect(&self) {
        let Source::Live { collector, .. } = &self.source else { return };
        let sections = self.cache.settled().await;
        let inventory = tokio::task::block_in_place(|| build_inventory(&sections));
        let now = self.now();
        let window = days_before((now - SETTLE_SECONDS).div_euclid(SLOT_SECONDS), self.long_term_days);
        let pass = Pass { store: &self.store, inventory: &inventory, now, window, progress: &self.progress };
        let collected = async {
            let checks = collector.collect(&pass).await?;
            // Frozen advice keeps its whole window.
            if checks.iter().all(|check| check.verdict != Verdict::Failed) {
                let kept = i64::from(self.retention_days + 1) * SLOTS_PER_DAY;
                self.store.prune(slot_at(self.clock.cautious_now()) - kept).await?;
            }
            anyhow::Ok(checks)
        };
        let checks = collected.await.unwrap_or_else(|error| vec![store_failure("Usage cannot be stored", &error)]);
        self.progress.send_if_modified(|progress| {
            progress.reading.take().is_some() | (std::mem::replace(&mut progress.checks, checks) != progress.checks)
        });
    }

    pub async fn recompute(&self) -> Result<Arc<Results>> {
        let sections = self.cache.settled().await;
        if let Some(reason) = cluster::unavailable(&sections) {
            bail!(reason);
        }
        let generation = self.results.borrow().0.as_ref().map_or(1, |results| results.generation + 1);
        let inventory = tokio::task::block_in_place(|| build_inventory(&sections));
        let computed = Results::compute(self, inventory, generation).await.map(Arc::new);
        self.results.send_modify(|(results, failure)| {
            *failure = computed.as_ref().err().map(|error| store_failure("Stored usage cannot be read", error));
            *results = computed.as_ref().ok().cloned().or(results.take());
        });
        computed
    }

    pub async fn keep_recomputing(self: Arc<Self>) {
        let (mut objects, mut progress) = (self.cache.subscribe(), self.progress.subscribe());
        loop {
            let started = Instant::now();
            reconciled("recommendations", "no new recommendations", self.recompute().await);
            // In a large cluster some pod always changes; this keeps recomputing to a fifth of the time.
            tokio::time::sleep(MIN_RECOMPUTE_PAUSE.max(started.elapsed().min(COLLECT_EVERY) * 4)).await;
            tokio::select! {
                _ = objects.changed() => {}
                _ = progress.changed() => {}
                () = tokio::time::sleep(Duration::from_secs(SLOT_SECONDS as u64)) => {}
            }
            objects.mark_unchanged();
            progress.mark_unchanged();
        }
    }

    pub async fn keep_collecting(self: Arc<Self>) {
        loop {
            self.collect().await;
            let failure = self.progress.borrow().checks.iter().find(|check| check.verdict == Verdict::Failed).cloned();
            reconciled("collection", "usage is not being collected", failure.map_or(Ok(()), |own| Err(own.finding)));
            tokio::time::sleep(COLLECT_EVERY).await;
        }
    }
}

pub fn store_failure(what: &str, error: &anyhow::Error) -> Check {
    Check::new(
        CheckArea::Usage,
        "Database",
        Verdict::Failed,
        format!("{what}: {}.", crate::with_causes(error.as_ref())),
    )
    .with_remedy("Advice is frozen.", "Check the database and its disk; Plimsoll keeps trying.")
}
