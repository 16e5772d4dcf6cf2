//! A pause or a freeze, carried out apart from the recommender's pass, which may be long and needs usage and an
//! inventory.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::{FutureExt, StreamExt, stream};
use plimsoll_cluster::{ClusterError, Json};
use plimsoll_common::supervisor::{Controller, Next, Supervisor};
use plimsoll_model::{AutomationPause, Situation, Standing};

use super::Recommender;
use super::record::VpaState;
use crate::vpa::Vpa;

/// The pause may have been set through another replica.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const WRITES_AT_ONCE: usize = 32;

impl Recommender {
    pub(super) async fn is_paused(&self) -> Result<bool> {
        let pause = self.instance.store.get::<AutomationPause>("").await?.unwrap_or_default();
        Ok(pause.is_on(&self.instance.clock.moment()))
    }

    pub fn keep_pausing(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let controller = Controller::new("pause", "automation may not be paused", RETRY_AFTER);
        supervisor.repeat(controller, (self.clone(), false), |(recommender, was_paused)| {
            recommender.notice_pause(was_paused).boxed()
        });
    }

    async fn notice_pause(&self, was_paused: &mut bool) -> Result<Next> {
        let is_paused = self.is_paused().await?;
        if is_paused && !*was_paused && !self.site.cluster.is_read_only() {
            self.pause().await?;
            self.wake_recommender.notify_one();
        }
        *was_paused = is_paused;
        Ok(Next::After(LOOK_EVERY))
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
        let vpa_state = self.instance.store.get::<VpaState>(vpa.object.uid()).await?;
        let in_force = vpa_state
            .filter(|vpa_state| vpa_state.is_in_force)
            .map(|vpa_state| vpa_state.steering.targets)
            .unwrap_or_default();
        let situation = Situation { standing: Standing::Paused, reason: String::new() };
        Ok(self.publish(vpa, super::vpa::recommendation(&in_force, None), &situation).await?)
    }
}
