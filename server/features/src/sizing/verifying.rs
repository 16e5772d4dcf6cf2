//! Following written resizes to the pods, and on from there.

use anyhow::Result;
use plimsoll_changes::action::HpaStage;
use plimsoll_changes::record::Claim;
use plimsoll_changes::{Item, Pass, fields, hpa};
use plimsoll_cluster::{Address, Json};
use plimsoll_model::{Delivery, HpaEdit, ItemState, Target};
use serde_json::Value;

use super::hpa_writes;

/// What an item writes to, as it is in the cache or the API server.
struct Objects {
    template: Option<Value>,
    hpa: Option<Value>,
}

impl Objects {
    fn cached(pass: &Pass<'_>, item: &Item) -> Self {
        let read = |target: &Target| pass.context.instance.cache.read().object(&Address::from(target));
        Self { template: read(&item.target), hpa: item.hpa().and_then(|edit| read(&edit.target)) }
    }

    async fn live(pass: &Pass<'_>, item: &Item) -> Result<Self> {
        let read = async |target: &Target| pass.context.cluster.get(&Address::from(target)).await;
        let hpa = match item.hpa() {
            Some(edit) => read(&edit.target).await?,
            None => None,
        };
        Ok(Self { template: read(&item.target).await?, hpa })
    }

    fn hpa_shortfall(&self, item: &Item) -> Option<String> {
        let edit = item.hpa()?;
        let is_final = item.delivery != Delivery::Apply || item.hpa_stage() == HpaStage::Written;
        let so_far = if is_final { edit.after.clone() } else { edit.widened() };
        hpa::difference(self.hpa.as_ref(), edit, &[&so_far, &edit.after])
    }

    /// How they differ from what the item has given them.
    fn shortfall(&self, item: &Item) -> Option<String> {
        fields::shortfall(self.template.as_ref(), item).or_else(|| self.hpa_shortfall(item))
    }

    /// How they have values that are neither the old nor the new ones.
    fn divergence(&self, item: &Item) -> Option<String> {
        let of_hpa = |edit: &HpaEdit| hpa::difference(self.hpa.as_ref(), edit, &[&edit.before, &edit.after]);
        fields::divergence(self.template.as_ref(), item).or_else(|| item.hpa().and_then(of_hpa))
    }
}

pub(super) async fn follow(pass: &mut Pass<'_>) -> Result<()> {
    use ItemState::*;
    for index in 0..pass.change.items.len() {
        let item = &pass.change.items[index];
        let state = item.state;
        if !matches!(state, AwaitingGit | Rolling | Dormant | Stuck | Verified | Drifted) {
            continue;
        }
        let cached = Objects::cached(pass, item);
        match cached.shortfall(item) {
            None if matches!(state, AwaitingGit | Drifted) => {
                // The cache may still show the values from before the change that this one undoes.
                let live = Objects::live(pass, item).await?;
                if live.shortfall(item).is_none() {
                    pass.start_rolling(index, live.template.as_ref().map_or(0, Json::generation)).await;
                }
            }
            None if state != Verified => hpa_writes::follow(pass, index).await,
            None => {}
            Some(_) => follow_departure(pass, index, &cached).await?,
        }
    }
    Ok(())
}

/// The cached objects lack the values: they have yet to arrive, were replaced by a later change, or drifted.
async fn follow_departure(pass: &mut Pass<'_>, index: usize, cached: &Objects) -> Result<()> {
    let item = &pass.change.items[index];
    let is_as_known = match item.state {
        ItemState::AwaitingGit => cached.divergence(item).is_none(),
        ItemState::Drifted => successor(pass, item, cached).await?.is_none(),
        _ => false,
    };
    if is_as_known {
        return Ok(());
    }
    let live = Objects::live(pass, item).await?;
    let Some(how) = live.shortfall(item) else { return Ok(()) };
    let (state, note) = match (successor(pass, item, &live).await?, item.state) {
        (Some(later), _) => (ItemState::Superseded, format!("Change {later} replaced it.")),
        (None, ItemState::AwaitingGit) => match live.divergence(item) {
            Some(how) if item.delivery == Delivery::PullRequest => (ItemState::Stale, how),
            Some(how) => (ItemState::Stale, format!("{how} Do not commit the export.")),
            None => return Ok(()),
        },
        (None, ItemState::Verified) if live.template.is_none() => (ItemState::Superseded, how),
        (None, _) => (ItemState::Drifted, format!("{how} Plimsoll does not write it again.")),
    };
    pass.set(index, state, note).await;
    Ok(())
}

/// The other change that accounts for every setting that has left this one's value, if there is one.
async fn successor(pass: &Pass<'_>, item: &Item, objects: &Objects) -> Result<Option<u64>> {
    let claim = async |key: String| pass.context.instance.store.get::<Claim>(&key).await;
    let Some(template) = &objects.template else { return Ok(None) };
    let mut successor = None;
    for edit in item.edits() {
        let Some(live) = fields::live(template, &item.target, edit) else { return Ok(None) };
        for field in edit.touched().filter(|field| !fields::same(live.get(field), edit.after.get(field))) {
            match claim(Claim::key(item, edit, field.key())).await? {
                Some(claim) if fields::same(claim.value.as_ref(), live.get(&field)) => successor = Some(claim.change),
                _ => return Ok(None),
            }
        }
        for flag in &edit.flags {
            let live = fields::live_flag(template, &item.target, edit, flag.flag);
            match claim(Claim::key(item, edit, flag.flag.key())).await? {
                _ if live.as_ref() == Some(&flag.after) => {}
                Some(claim) if claim.value == live => successor = Some(claim.change),
                _ => return Ok(None),
            }
        }
    }
    if let Some(edit) = item.hpa().filter(|_| objects.hpa_shortfall(item).is_some()) {
        let live = objects.hpa.as_ref().map(|object| hpa::live(object).describe());
        let [widened, last] = Claim::hpa_keys(edit);
        let mut claims = claim(widened).await?.into_iter().chain(claim(last).await?);
        return Ok(claims
            .find(|claim| claim.value == live && claim.change != pass.change.summary.id)
            .map(|claim| claim.change));
    }
    Ok(successor)
}
