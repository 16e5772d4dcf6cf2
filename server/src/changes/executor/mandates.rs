//! Turning automation on is a write to the database, which commits with the change. The recommender does the rest.

use anyhow::Result;
use plimsoll_model::{AuditEntry, Caller, Experiment, ItemState, Job, Mandate, Standing};

use super::Pass;
use crate::autoscaling::record::Helm;
use crate::changes::mandates::{EDITED, is_current};
use crate::store::Stored;
use crate::{SYSTEM_NAME, audit};

impl Pass<'_> {
    pub(super) async fn enact_mandates(&mut self) -> Result<()> {
        let (store, clock, summary) = (&self.desk.instance.store, self.desk.clock(), self.change.summary.clone());
        let mut has_policy = false;
        for item in &mut self.change.items {
            let (subject, before, after) = match item.mandate.clone() {
                Some(Mandate::Experiment { name, mode, settings, .. }) => {
                    let stored =
                        store.stored::<Experiment>(&name).await?.filter(|stored| is_current(item, Some(&stored.value)));
                    let Some(Stored { value: old, revision }) = stored else {
                        (item.state, item.note) = (ItemState::Stale, EDITED.into());
                        continue;
                    };
                    let [before, after] = [(old.mode, &old.settings), (mode, &settings)]
                        .map(|(mode, own)| format!("{}; {}", mode.key(), own.describe()));
                    self.batch.swap(
                        &Experiment { mode, settings, version: old.version + 1, updated_at: clock.moment(), ..old },
                        revision,
                    );
                    item.state = ItemState::Dormant;
                    (format!("Experiment {name}"), before, after)
                }
                Some(Mandate::Policy { job, mode }) => {
                    let Some(Stored { value: old, revision }) =
                        store.stored::<Job>(&job).await?.filter(|own| own.value.policy.is_some())
                    else {
                        (item.state, item.note) =
                            (ItemState::Stale, "The policy was ended after this was proposed.".into());
                        continue;
                    };
                    if !std::mem::replace(&mut has_policy, true) {
                        self.batch.swap(&Job { policy: Some(mode), ..old }, revision);
                    }
                    item.state = ItemState::Verified;
                    (format!("Policy {job}"), "monitor".into(), mode.key().into())
                }
                None => continue,
            };
            item.trail.written_at = Some(clock.moment());
            let actor = format!(
                "{SYSTEM_NAME}, proposed by {} and approved by {}",
                summary.author,
                summary.approver.as_deref().unwrap_or_default()
            );
            let entry = audit::entry(clock, &Caller::admin(&actor), "experiment.automated", subject);
            self.batch.audit(AuditEntry {
                namespace: item.workload.namespace.clone(),
                change: Some(summary.id),
                before,
                after,
                ..entry
            });
        }
        if self.save().await? {
            self.desk.automation_edited.notify_one();
        }
        Ok(())
    }

    /// A mode counts as verified once the pods have had a recommendation from it.
    pub(super) async fn follow_mandates(&mut self) -> Result<()> {
        let store = &self.desk.instance.store;
        for item in
            self.change.items.iter_mut().filter(|item| matches!(item.state, ItemState::Dormant | ItemState::Stuck))
        {
            let Some(Mandate::Experiment { name, id, version, .. }) = &item.mandate else { continue };
            let experiment =
                store.get::<Experiment>(name).await?.filter(|own| (own.id, own.version) == (*id, version + 1));
            let helm = store.get::<Helm>(&id.to_string()).await?.filter(|helm| helm.version == version + 1);
            (item.state, item.note) = match (experiment, helm) {
                (None, _) => (ItemState::Superseded, "The experiment has been edited or deleted since.".into()),
                // A blocked experiment publishes what the pods have already, which proves nothing.
                (_, Some(helm)) if helm.situation.standing == Standing::Blocked || helm.course.is_stopped => {
                    (ItemState::Stuck, helm.situation.reason)
                }
                (_, Some(helm)) if helm.is_in_force => {
                    (ItemState::Verified, "The pods have the recommendation.".into())
                }
                (_, Some(helm)) => (ItemState::Dormant, format!("The VPA exists. {}", helm.situation.reason)),
                (_, None) => continue,
            };
        }
        Ok(())
    }
}
