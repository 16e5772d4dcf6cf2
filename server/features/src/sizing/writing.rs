//! Writing a wave of resizes exactly once.

use anyhow::Result;
use plimsoll_changes::record::Claim;
use plimsoll_changes::{Pass, fields, hpa};
use plimsoll_cluster::{Address, ClusterError, Json, Write, release_fields};
use plimsoll_model::{Delivery, ItemState};
use plimsoll_usage::Results;

use super::{checking, hpa_writes};
use plimsoll_changes::action::Action;
use serde_json::Value;

pub(super) async fn begin_wave(pass: &mut Pass<'_>, results: &Results) -> Result<()> {
    let pending = pass.indexes(ItemState::Pending);
    let is_first = pending.len() == pass.change.items.len();
    let (written, exported): (Vec<usize>, Vec<usize>) =
        pending.iter().partition(|&&index| pass.change.items[index].delivery == Delivery::Apply);
    let wave = &written[..written.len().min(pass.change.wave_size)];

    // Without pods no wave could be verified, and a bad value would meet every workload at once in the morning.
    let inventory = pass.context.instance.inventory();
    let is_asleep = |index: &&usize| {
        inventory.workloads.get(&pass.change.items[**index].workload).is_some_and(|workload| workload.is_asleep())
    };
    if let Some(&index) = wave.iter().find(is_asleep).filter(|_| pass.change.summary.undoes.is_none()) {
        pass.set(index, ItemState::Pending, "It is asleep, and is written once it wakes.").await;
        return Ok(());
    }

    // Before the first write every object is looked at, so that a stale change writes nothing at all.
    for &index in if is_first { &pending[..] } else { wave } {
        let Some(object) = pass.look(index).await? else { return Ok(()) };
        let item = &mut pass.change.items[index];
        if let Action::Resize(resize) = &mut item.action {
            resize.generation_before = object.as_ref().map_or(0, Json::generation);
            resize.writing_since = Some(pass.context.clock().moment());
        }
        let compare = if item.delivery == Delivery::Apply { fields::staleness } else { fields::divergence };
        if let Some(how) = compare(object.as_ref(), item) {
            pass.set(index, ItemState::Stale, how).await;
            return Ok(());
        }
        let is_exported = item.delivery != Delivery::Apply;
        let Some(edit) = item.hpa().cloned() else { continue };
        let Some(object) = pass.look_at(index, &Address::from(&edit.target)).await? else { return Ok(()) };
        let how = match is_exported {
            true => hpa::difference(object.as_ref(), &edit, &[&edit.before, &edit.after]),
            false => hpa::staleness(object.as_ref(), &edit),
        };
        if let Some(how) = how {
            pass.set(index, ItemState::Stale, how).await;
            return Ok(());
        }
    }
    // A window may open days after the review. The stored checks stay as the approver saw them.
    let mut fresh: Vec<_> = wave.iter().map(|&index| pass.change.items[index].clone()).collect();
    checking::work_out(&inventory, results, fresh.iter_mut(), checking::Circumstances::of(&pass.change));
    if let Some((index, review)) = wave.iter().zip(&fresh).find_map(|(&index, item)| Some((index, item.blocker()?))) {
        pass.set(index, ItemState::Failed, format!("A check now blocks it. {}", review.message)).await;
        return Ok(());
    }
    for (indexes, state) in [(wave, ItemState::Writing), (&exported[..], ItemState::AwaitingGit)] {
        for &index in indexes {
            for claim in Claim::of(&pass.change.items[index], pass.change.summary.id) {
                pass.batch.put(&claim);
            }
            pass.set(index, state, "").await;
        }
    }
    Ok(())
}

pub(super) async fn write_wave(pass: &mut Pass<'_>) -> Result<()> {
    for index in pass.indexes(ItemState::Writing) {
        let is_answering = write(pass, index).await?;
        let item = &mut pass.change.items[index];
        if item.written_at.is_some() && matches!(item.state, ItemState::Stale | ItemState::Skipped | ItemState::Failed)
        {
            item.note = format!("{} {}", item.note, hpa_writes::LEFT_WIDE).trim().to_owned();
        }
        if !is_answering {
            break;
        }
    }
    Ok(())
}

/// Looks before it writes, since an earlier pass may have done so and been killed before it could say so. Returns
/// whether the API server answers.
async fn write(pass: &mut Pass<'_>, index: usize) -> Result<bool> {
    let Some(object) = pass.look(index).await? else { return Ok(true) };
    let item = pass.change.items[index].clone();
    let Action::Resize(resize) = &item.action else { return Ok(true) };
    let staleness = fields::staleness(object.as_ref(), &item);
    pass.halt_if_window_closed();
    if (staleness.is_none() || item.edits_only_hpa()) && !hpa_writes::widen(pass, index).await? {
        // The HPA scales the workload meanwhile, and each time its generation rises.
        pass.change.items[index].note_unwritten(object.as_ref().map_or(0, Json::generation));
        return Ok(true);
    }
    let (state, note) = match (object, staleness) {
        (Some(object), _) if fields::shortfall(Some(&object), &item).is_none() => {
            return start(pass, index, &object).await;
        }
        (None, how) | (_, how @ Some(_)) => (ItemState::Stale, how.unwrap_or_default()),
        _ if !pass.may_write() => (ItemState::Skipped, String::new()),
        // A write and its reversal take two generations, so after fewer there has been no write.
        (Some(object), None) if object.generation() > resize.generation_before + 1 => (
            ItemState::Failed,
            "It was edited while the write was in doubt, and may have been put back on purpose.".into(),
        ),
        (Some(object), None) => match pass
            .context
            .cluster
            .patch(&Address::from(&item.target), fields::patch(&object, &item), Write::Real)
            .await
        {
            Ok(written) => return start(pass, index, &written).await,
            Err(ClusterError::Conflict) => {
                pass.change.items[index].note_unwritten(object.generation());
                return Ok(true);
            }
            // It may have been written, so it stays in doubt until the next pass has looked.
            Err(ClusterError::Unreachable(cause)) => {
                let waited = resize.writing_since.as_ref().map_or(0, |since| pass.context.clock().since(since));
                if waited > pass.context.options.rollout_deadline_seconds.into() {
                    pass.change.halt(format!("{}: the write kept failing: {cause}", item.workload));
                }
                pass.change.items[index].note = format!("Trying again: {cause}");
                return Ok(false);
            }
            Err(refusal) => (ItemState::Failed, format!("The write was refused: {refusal}")),
        },
    };
    pass.set(index, state, note).await;
    Ok(true)
}

async fn start(pass: &mut Pass<'_>, index: usize, written: &Value) -> Result<bool> {
    release_fields(&*pass.context.cluster, written).await?;
    pass.start_rolling(index, written.generation()).await;
    Ok(true)
}
