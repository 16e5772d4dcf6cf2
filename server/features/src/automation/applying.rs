//! Turning automation on is a write to the database, which commits with the change. The recommender does the rest.

use anyhow::Result;
use plimsoll_changes::Pass;
use plimsoll_common::SYSTEM_NAME;
use plimsoll_model::{AuditEntry, AutomationGrant, Caller, Experiment, ItemState, Job, Standing};
use plimsoll_store::{Stored, audit};
use tokio::sync::Notify;

use super::proposing::{EDITED, grant_of, is_current};
use super::recommender::record::VpaState;

pub(super) async fn enact_grants(pass: &mut Pass<'_>, wake_recommender: &Notify) -> Result<()> {
    let store = &pass.context.instance.store;
    let clock = pass.context.clock();
    let summary = pass.change.summary.clone();
    let mut has_policy = false;
    for item in &mut pass.change.items {
        let (subject, before, after) = match grant_of(item).cloned() {
            Some(AutomationGrant::Experiment { name, mode, settings, .. }) => {
                let stored =
                    store.stored::<Experiment>(&name).await?.filter(|stored| is_current(item, Some(&stored.value)));
                let Some(Stored { value: old, revision }) = stored else {
                    item.state = ItemState::Stale;
                    item.note = EDITED.into();
                    continue;
                };
                let [before, after] = [(old.mode, &old.settings), (mode, &settings)]
                    .map(|(mode, settings)| format!("{}; {}", mode.key(), settings.describe()));
                pass.batch.swap(
                    &Experiment { mode, settings, version: old.version + 1, updated_at: clock.moment(), ..old },
                    revision,
                );
                item.state = ItemState::Dormant;
                (format!("Experiment {name}"), before, after)
            }
            Some(AutomationGrant::Policy { job, mode }) => {
                let Some(Stored { value: old, revision }) =
                    store.stored::<Job>(&job).await?.filter(|stored| stored.value.policy.is_some())
                else {
                    item.state = ItemState::Stale;
                    item.note = "The policy was ended after this was proposed.".into();
                    continue;
                };
                if !has_policy {
                    has_policy = true;
                    pass.batch.swap(&Job { policy: Some(mode), ..old }, revision);
                }
                item.state = ItemState::Verified;
                (format!("Policy {job}"), "monitor".into(), mode.key().into())
            }
            None => continue,
        };
        item.written_at = Some(clock.moment());
        let actor = format!(
            "{SYSTEM_NAME}, proposed by {} and approved by {}",
            summary.author,
            summary.approver.as_deref().unwrap_or_default()
        );
        let entry = audit::entry(clock, &Caller::admin(&actor), "experiment.automated", subject);
        pass.batch.audit(AuditEntry {
            namespace: item.workload.namespace.clone(),
            change: Some(summary.id),
            before,
            after,
            ..entry
        });
    }
    pass.save().await?;
    wake_recommender.notify_one();
    Ok(())
}

/// A mode counts as verified once the pods have had a recommendation from it.
pub(super) async fn follow_grants(pass: &mut Pass<'_>) -> Result<()> {
    let store = &pass.context.instance.store;
    for item in pass.change.items.iter_mut().filter(|item| matches!(item.state, ItemState::Dormant | ItemState::Stuck))
    {
        let Some(AutomationGrant::Experiment { name, id, version, .. }) = grant_of(item) else { continue };
        let experiment = store
            .get::<Experiment>(name)
            .await?
            .filter(|experiment| (experiment.id, experiment.version) == (*id, version + 1));
        let vpa_state =
            store.get::<VpaState>(&id.to_string()).await?.filter(|vpa_state| vpa_state.version == version + 1);
        (item.state, item.note) = match (experiment, vpa_state) {
            (None, _) => (ItemState::Superseded, "The experiment has been edited or deleted since.".into()),
            // A blocked experiment publishes what the pods have already, which proves nothing.
            (_, Some(vpa_state))
                if vpa_state.situation.standing == Standing::Blocked || vpa_state.steering.is_stopped =>
            {
                (ItemState::Stuck, vpa_state.situation.reason)
            }
            (_, Some(vpa_state)) if vpa_state.is_in_force => {
                (ItemState::Verified, "The pods have the recommendation.".into())
            }
            (_, Some(vpa_state)) => (ItemState::Dormant, format!("The VPA exists. {}", vpa_state.situation.reason)),
            (_, None) => continue,
        };
    }
    Ok(())
}
