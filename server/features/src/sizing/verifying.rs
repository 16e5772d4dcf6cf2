//! Following written resizes to the pods, and on from there.

use anyhow::Result;
use plimsoll_changes::record::Claim;
use plimsoll_changes::{Item, Pass, fields};
use plimsoll_cluster::{Address, Json};
use plimsoll_model::ItemState;
use serde_json::Value;

pub(super) async fn follow(pass: &mut Pass<'_>) -> Result<()> {
    use ItemState::*;
    for index in 0..pass.change.items.len() {
        let item = &pass.change.items[index];
        let state = item.state;
        if !matches!(state, AwaitingGit | Rolling | Dormant | Stuck | Verified | Drifted) {
            continue;
        }
        let cached = pass.context.instance.cache.read().object(&Address::from(&item.target));
        match (fields::shortfall(cached.as_ref(), item), cached) {
            (None, Some(object)) if matches!(state, AwaitingGit | Drifted) => {
                // The cache may still show the values from before the change that this one undoes.
                let live = pass.context.cluster.get(&Address::from(&item.target)).await?;
                if fields::shortfall(live.as_ref(), item).is_none() {
                    pass.start_rolling(index, live.as_ref().unwrap_or(&object).generation()).await;
                }
            }
            (None, _) if state != Verified => pass.follow_pods(index).await,
            (None, _) => {}
            (Some(_), cached) => follow_departure(pass, index, cached).await?,
        }
    }
    Ok(())
}

/// The cached object lacks the values: they have yet to arrive, were replaced by a later change, or drifted.
async fn follow_departure(pass: &mut Pass<'_>, index: usize, cached: Option<Value>) -> Result<()> {
    let item = &pass.change.items[index];
    let is_as_known = match item.state {
        ItemState::AwaitingGit => fields::divergence(cached.as_ref(), item).is_none(),
        ItemState::Drifted => successor(pass, item, cached.as_ref()).await?.is_none(),
        _ => false,
    };
    if is_as_known {
        return Ok(());
    }
    let object = pass.context.cluster.get(&Address::from(&item.target)).await?;
    let Some(how) = fields::shortfall(object.as_ref(), item) else { return Ok(()) };
    let (state, note) = match (successor(pass, item, object.as_ref()).await?, item.state) {
        (Some(later), _) => (ItemState::Superseded, format!("Change {later} replaced it.")),
        (None, ItemState::AwaitingGit) => match fields::divergence(object.as_ref(), item) {
            Some(how) => (ItemState::Stale, format!("{how} Do not commit the export.")),
            None => return Ok(()),
        },
        (None, ItemState::Verified) if object.is_none() => (ItemState::Superseded, how),
        (None, _) => (ItemState::Drifted, format!("{how} Plimsoll does not write it again.")),
    };
    pass.set(index, state, note).await;
    Ok(())
}

/// The other change that accounts for every setting that has left this one's value, if there is one.
async fn successor(pass: &Pass<'_>, item: &Item, object: Option<&Value>) -> Result<Option<u64>> {
    let mut successor = None;
    for edit in item.edits() {
        let Some(live) = object.and_then(|object| fields::live(object, &item.target, edit)) else {
            return Ok(None);
        };
        for field in edit.touched().filter(|field| !fields::same(live.get(field), edit.after.get(field))) {
            match pass.context.instance.store.get::<Claim>(&Claim::key(item, edit, field)).await? {
                Some(claim) if fields::same(claim.value.as_ref(), live.get(&field)) => successor = Some(claim.change),
                _ => return Ok(None),
            }
        }
    }
    Ok(successor)
}
