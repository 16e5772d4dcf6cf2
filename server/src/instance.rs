//! One cluster, its usage and the results computed from them: what every command works on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use plimsoll_app::AppError;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::time::{SLOT_SECONDS, SLOTS_PER_DAY, SLOTS_PER_HOUR, days_before, days_touched, slot_at};
use plimsoll_model::{Check, CheckArea, DataOrigin, MemoryLimits, Verdict};
use tokio::sync::watch;

use crate::clock::Clock;
use crate::cluster::{self, Kind, NamespaceFilter, ObjectCache, SectionState, Watches, build_inventory};
use crate::collector::{Collector, Pass, Progress};
use crate::identity::OtherCluster;
use crate::recommendations::{Results, add_peak_use};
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
    pub memory_limits: MemoryLimits,
    /// Whether it serves a command that reads, and so deletes nothing by its own idea of retention.
    pub is_reader: bool,
    /// When the stored data was last found to be this cluster's.
    pub(crate) confirmed_at: tokio::sync::Mutex<Option<Instant>>,
    /// Whether some namespaces are left out, so that nodes hold pods that are not seen.
    pub is_partial: bool,
    /// Set where namespaces cannot be listed, so that only their objects show whether it matches any.
    pub unconfirmed_filter: Option<NamespaceFilter>,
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
            memory_limits: MemoryLimits::default(),
            is_reader: false,
            confirmed_at: Default::default(),
            is_partial: false,
            unconfirmed_filter: None,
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
        let mut inventory = tokio::task::block_in_place(|| build_inventory(&sections));
        if let Ok(results) = self.results() {
            add_peak_use(&mut inventory, &results.assessments);
        }
        inventory
    }

    pub fn is_identity_confirmed(&self) -> bool {
        self.confirmed_at.try_lock().is_ok_and(|at| at.is_some())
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
        let failure = self.results.borrow().1.clone().filter(|own| !checks.contains(own));
        checks.extend(failure.into_iter().chain(self.store.damage.checks()));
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

    pub fn withdraw_report(&self, name: &str) {
        self.reported.send_if_modified(|all| all.remove(name).is_some());
    }

    /// A server goes on, since a namespace that is empty today may fill.
    fn confirm_filter(&self, inventory: &Inventory) {
        let Some(filter) = &self.unconfirmed_filter else { return };
        let of_workloads = inventory.workloads.keys().map(|id| id.namespace.as_str());
        let of_quotas = inventory.quotas.iter().flatten().map(|quota| quota.namespace.as_str());
        let check = |verdict, finding| Check::new(CheckArea::Kubernetes, "Namespaces", verdict, finding);
        self.report(match filter.ensure_matched(of_workloads.chain(of_quotas)) {
            Ok(()) => check(Verdict::Ok, "Each --namespace matches something.".into()),
            Err(error) => check(if self.is_reader { Verdict::Failed } else { Verdict::Degraded }, format!("{error}."))
                .with_remedy("Nothing there is advised on.", "Check its spelling."),
        });
    }

    /// Fills in the checks without collecting anything.
    pub async fn diagnose(&self) {
        let sections = self.cache.settled().await;
        if let Source::Live { collector, .. } = &self.source {
            let (inventory, confirmed) = (self.inventory(), self.confirm_identity(&sections, false).await);
            self.confirm_filter(&inventory);
            let mut checks = collector.diagnose(&self.pass(&inventory)).await;
            checks.extend(confirmed.err().map(|error| store_failure("The database cannot be used", &error)));
            self.progress.send_modify(|progress| progress.checks = checks);
        }
    }

    fn pass<'a>(&'a self, inventory: &'a Inventory) -> Pass<'a> {
        let now = self.now();
        let window = days_before((now - SETTLE_SECONDS).div_euclid(SLOT_SECONDS), self.long_term_days);
        Pass { store: &self.store, inventory, now, window, progress: &self.progress, is_reader: self.is_reader }
    }

    /// Frozen advice keeps its history, so a namespace that lags counts its retention from where it stopped.
    async fn prune(&self, pass: &Pass<'_>) -> Result<()> {
        let kept = i64::from(self.retention_days + 1) * SLOTS_PER_DAY;
        let watched: BTreeSet<_> = pass.inventory.workloads.keys().map(|id| &id.namespace).collect();
        let spans = self.store.spans().await?;
        let ends = watched.into_iter().filter_map(|name| Some((name.clone(), spans.get(name)?.known_until())));
        let (lagging, current): (Vec<_>, Vec<_>) = ends.partition(|(_, end)| *end < pass.window.end - SLOTS_PER_HOUR);
        // Where nothing is up to date, it may be this clock that is wrong.
        if self.is_reader || current.is_empty() {
            return Ok(());
        }
        let lagging = lagging.into_iter().map(|(name, end)| (name, end - kept)).collect();
        self.store.prune(slot_at(self.clock.cautious_now()) - kept, &lagging).await
    }

    /// Reads whatever usage is missing. A failure is reported in the checks.
    pub async fn collect(&self) {
        let Source::Live { collector, .. } = &self.source else { return };
        let sections = self.cache.settled().await;
        let inventory = tokio::task::block_in_place(|| build_inventory(&sections));
        let pass = self.pass(&inventory);
        let collected = async {
            self.confirm_identity(&sections, true).await?;
            self.find_unrecorded_gaps().await?;
            let mut damaged = self.store.damage.blocks();
            damaged.retain(|(_, day)| days_touched(&pass.window).contains(day));
            self.store.damage.set_blocks(damaged);
            let checks = collector.collect(&pass).await?;
            self.prune(&pass).await?;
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
        self.confirm_filter(&inventory);
        let computed = async {
            self.confirm_identity(&sections, true).await?;
            self.find_unrecorded_gaps().await?;
            Results::compute(self, inventory, generation).await.map(Arc::new)
        };
        let computed = computed.await;
        // Another cluster's advice must not even stay frozen.
        let is_foreign = computed.as_ref().is_err_and(|error| error.is::<OtherCluster>());
        self.results.send_modify(|(results, failure)| {
            *failure = computed.as_ref().err().map(|error| store_failure("Stored usage cannot be read", error));
            *results = computed.as_ref().ok().cloned().or(results.take().filter(|_| !is_foreign));
        });
        computed.map_err(|error| if is_foreign { anyhow::anyhow!("{error}. {}", OtherCluster::FIX) } else { error })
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
    if error.is::<OtherCluster>() {
        let check = Check::new(CheckArea::Usage, "Cluster identity", Verdict::Failed, format!("Stopped: {error}."));
        return check.with_remedy("Nothing is collected, advised or changed.", OtherCluster::FIX);
    }
    Check::new(
        CheckArea::Usage,
        "Database",
        Verdict::Failed,
        format!("{what}: {}.", crate::with_causes(error.as_ref())),
    )
    .with_remedy("Advice is frozen.", "Check the database and its disk; Plimsoll keeps trying.")
}
