//! A pause or a freeze, carried out apart from the recommender's pass, which may be long and needs usage and an inventory.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use plimsoll_model::{Brake, Situation, Standing};

use super::record::Helm;
use super::{Recommender, Vpa};
use crate::cluster::{ClusterError, Json};
use crate::telemetry::reconciled;

/// The pause may have been set through another replica.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const WRITES_AT_ONCE: usize = 32;

impl Recommender {
    pub(super) async fn is_paused(&self) -> Result<bool> {
        let brake = self.instance.store.get::<Brake>("").await?.unwrap_or_default();
        Ok(brake.is_on(&self.instance.clock.moment()))
    }

    pub async fn keep_pausing(self: Arc<Self>) {
        let mut is_carried_out = false;
        loop {
            let is_paused = self.is_paused().await.unwrap_or(is_carried_out);
            if is_paused && !is_carried_out && !self.site.cluster.is_read_only() {
                if reconciled("pause", "automation is not paused yet", self.pause().await).is_none() {
                    tokio::time::sleep(RETRY_AFTER).await;
                    continue;
                }
                self.changes.automation_edited.notify_one();
            }
            is_carried_out = is_paused;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Leaves no VPA of this install's with a reason to disrupt a pod. One that fails holds up no other.
    pub async fn pause(&self) -> Result<()> {
        let vpas = match self.site.list().await {
            Err(ClusterError::Missing(_) | ClusterError::Refused(_)) => return Ok(()),
            listed => listed?,
        };
        let writes: Vec<_> = vpas.iter().map(|vpa| self.pause_one(vpa)).collect();
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
        outcomes.into_iter().collect()
    }

    async fn pause_one(&self, vpa: &Vpa) -> Result<()> {
        if self.site.experiment_of(vpa).is_some() {
            return Ok(self.disarm(vpa).await?);
        }
        let is_own = vpa.owner().is_some_and(|owner| self.site.installation.is(&owner));
        if !is_own || !vpa.is_served_by(self.site.options.name()) || !vpa.has_bounds() || vpa.updater().is_advisory {
            return Ok(());
        }
        // A user's VPA cannot be set to Initial, so it keeps only a target that its pods have.
        let helm = self.instance.store.get::<Helm>(vpa.0["metadata"]["uid"].text()).await?;
        let in_force = helm.filter(|helm| helm.is_in_force).map(|helm| helm.course.targets).unwrap_or_default();
        let situation = Situation { standing: Standing::Paused, reason: String::new() };
        Ok(self.publish(vpa, super::vpa::recommendation(&in_force, None), &situation).await?)
    }
}
