//! Keeps the results in step with the cluster, the usage and the snoozes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::FutureExt;
use plimsoll_cluster::SharedInventory;
use plimsoll_common::supervisor::{Controller, Next, Supervisor};

use super::identity::OtherCluster;
use super::{Instance, store_failure};
use crate::Results;
use crate::results::{Inputs, MAX_AGE_SECONDS};
use crate::snoozes::Snoozes;

const SNOOZE_PATIENCE: Duration = Duration::from_secs(20);
const LEAST_REST: Duration = Duration::from_millis(250);
/// While work waits for its allowance.
const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Everything,
    Changes,
}

fn touched_since(earlier: Option<&Results>, shared: &SharedInventory) -> BTreeSet<String> {
    let Some(earlier) = earlier else { return BTreeSet::new() };
    let known = shared.revisions().namespaces_since(earlier.revision).filter(|_| earlier.revision <= shared.revision());
    let all = || shared.inventory.workloads.namespaces().chain(earlier.namespaces.names()).map(str::to_owned).collect();
    known.unwrap_or_else(all)
}

impl Instance {
    /// Works out all advice anew.
    pub async fn recompute(&self) -> Result<Arc<Results>> {
        self.compute(Extent::Everything).await
    }

    /// Works out what has changed, and takes up some of the new usage.
    pub async fn update(&self) -> Result<Arc<Results>> {
        self.compute(Extent::Changes).await
    }

    async fn compute(&self, extent: Extent) -> Result<Arc<Results>> {
        let sections = self.cache.settled().await;
        if let Some(reason) = plimsoll_cluster::unavailable(&sections) {
            bail!(reason);
        }
        let earlier = self.results.borrow().0.clone();
        let shared = self.catch_up(&sections);
        self.confirm_filter(&shared.inventory);
        let writes = self.progress.borrow().writes;
        let steered = self.steered.borrow().clone();
        let computed = async {
            self.confirm_identity(&sections, true).await?;
            if extent == Extent::Everything || earlier.is_none() {
                self.find_unrecorded_gaps().await?;
            }
            let inputs = Inputs {
                generation: earlier.as_ref().map_or(1, |results| results.generation + 1),
                now: self.now(),
                long_term_days: self.long_term_days,
                inventory: shared.inventory.clone(),
                touched: (extent == Extent::Changes).then(|| touched_since(earlier.as_deref(), &shared)),
                earlier,
                revision: shared.revision(),
                steered,
                writes,
                accepted_holes: self.accepted_holes().await?,
                memory_limits: self.memory_limits,
            };
            Results::compute(&self.store, inputs, self.clock.now()).await.map(Arc::new)
        };
        let computed = computed.await;
        // Another cluster's advice must not even stay frozen.
        let is_foreign = computed.as_ref().is_err_and(|error| error.is::<OtherCluster>());
        self.results.send_modify(|(results, failure)| {
            *failure = computed.as_ref().err().map(|error| store_failure("Stored usage cannot be read", error));
            *results = computed.as_ref().ok().cloned().or(results.take().filter(|_| !is_foreign));
        });
        if let Ok(results) = &computed {
            // Its pods have the new peaks. What has changed meanwhile is caught up with on the next use.
            tokio::task::block_in_place(|| *self.kept_inventory() = shared.with(results.inventory.clone()));
        }
        computed.map_err(|error| if is_foreign { anyhow::anyhow!("{error}. {}", OtherCluster::FIX) } else { error })
    }

    #[cfg(test)]
    pub(crate) fn replace_results(&self, results: Results) {
        self.results.send_replace((Some(Arc::new(results)), None));
    }

    /// Has the results follow the snoozes if those have changed, perhaps through another replica.
    pub async fn follow_snoozes(&self) -> Result<()> {
        let revision = self.store.revision::<Snoozes>("").await?;
        if self.results().is_ok_and(|results| results.snoozes_revision != revision) {
            self.snoozes_changed.send_replace(());
        }
        Ok(())
    }

    /// Waits a little for results that follow the snoozes of `revision`, so that the next page shows them.
    pub async fn await_snoozes(&self, revision: i64) {
        self.snoozes_changed.send_replace(());
        let mut results = self.results.subscribe();
        let followed =
            results.wait_for(|(newest, _)| newest.as_ref().is_some_and(|new| new.snoozes_revision >= revision));
        _ = tokio::time::timeout(SNOOZE_PATIENCE, followed).await;
    }

    pub fn keep_recomputing(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let watched = (self.cache.subscribe(), self.progress.subscribe(), self.snoozes_changed.subscribe());
        let news = futures::stream::unfold(watched, |(mut objects, mut progress, mut snoozes)| async move {
            tokio::select! {
                _ = objects.changed() => {}
                _ = progress.changed() => {}
                _ = snoozes.changed() => {}
            }
            objects.mark_unchanged();
            progress.mark_unchanged();
            snoozes.mark_unchanged();
            Some(((), (objects, progress, snoozes)))
        });
        let pause = Duration::from_secs(MAX_AGE_SECONDS as u64);
        let controller = Controller::new("recommendations", "no new recommendations", pause);
        // In a large cluster some pod always changes.
        let controller = controller.resting(1, LEAST_REST).woken_by(news);
        supervisor.repeat(controller, self.clone(), |instance| {
            let pass = async {
                let results = instance.update().await?;
                Ok(match (results.is_behind, results.has_caught_up_some) {
                    (true, true) => Next::After(Duration::ZERO),
                    (true, false) => Next::After(LOOK_EVERY),
                    (false, _) => Next::AfterPause,
                })
            };
            pass.boxed()
        });
    }
}
