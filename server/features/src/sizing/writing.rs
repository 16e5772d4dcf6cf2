//! Writing a wave of resizes exactly once.

use anyhow::Result;
use plimsoll_changes::record::Claim;
use plimsoll_changes::{Pass, fields};
use plimsoll_cluster::{Address, ClusterError, Json, Write, release_fields};
use plimsoll_model::{Delivery, ItemState};
use plimsoll_usage::Results;

use super::checking;
use plimsoll_changes::action::{Action, Resize};

pub(super) async fn begin_wave(pass: &mut Pass<'_>, results: &Results) -> Result<()> {
    let pending = pass.indexes(ItemState::Pending);
    let is_first = pending.len() == pass.change.items.len();
    let (written, exported): (Vec<usize>, Vec<usize>) =
        pending.iter().partition(|&&index| pass.change.items[index].delivery == Delivery::Apply);
    let wave = &written[..written.len().min(pass.change.wave_size)];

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
    }
    // A window may open days after the review. The stored checks stay as the approver saw them.
    let mut fresh: Vec<_> = wave.iter().map(|&index| pass.change.items[index].clone()).collect();
    checking::work_out(
        &pass.context.instance.inventory(),
        results,
        fresh.iter_mut(),
        checking::Circumstances::of(&pass.change),
    );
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

/// Looks before each write, since an earlier pass may have made it and been killed before it could say so.
pub(super) async fn write_wave(pass: &mut Pass<'_>) -> Result<()> {
    for index in pass.indexes(ItemState::Writing) {
        let item = pass.change.items[index].clone();
        let Action::Resize(resize) = &item.action else { continue };
        let address = Address::from(&item.target);
        let Some(object) = pass.look(index).await? else { continue };
        let staleness = fields::staleness(object.as_ref(), &item);
        pass.halt_if_window_closed();
        let written = match (object, staleness) {
            (Some(object), _) if fields::shortfall(Some(&object), &item).is_none() => object,
            (None, how) | (_, how @ Some(_)) => {
                pass.set(index, ItemState::Stale, how.unwrap_or_default()).await;
                continue;
            }
            _ if !pass.may_write() => {
                pass.set(index, ItemState::Skipped, "").await;
                continue;
            }
            // A write and its reversal take two generations, so after fewer there has been no write.
            (Some(object), None) if object.generation() > resize.generation_before + 1 => {
                let note = "It was edited while the write was in doubt, and may have been put back on purpose.";
                pass.set(index, ItemState::Failed, note).await;
                continue;
            }
            (Some(object), None) => {
                match pass.context.cluster.patch(&address, fields::patch(&object, &item), Write::Real).await {
                    Ok(written) => written,
                    Err(ClusterError::Conflict) => {
                        pass.change.items[index].action =
                            Action::Resize(Resize { generation_before: object.generation(), ..resize.clone() });
                        continue;
                    }
                    // It may have been written, so it stays in doubt until the next pass has looked.
                    Err(ClusterError::Unreachable(cause)) => {
                        let waited = resize.writing_since.as_ref().map_or(0, |since| pass.context.clock().since(since));
                        if waited > pass.context.options.rollout_deadline_seconds.into() {
                            pass.change.halt(format!("{}: the write kept failing: {cause}", item.workload));
                        }
                        pass.change.items[index].note = format!("Trying again: {cause}");
                        return Ok(());
                    }
                    Err(refusal) => {
                        pass.set(index, ItemState::Failed, format!("The write was refused: {refusal}")).await;
                        continue;
                    }
                }
            }
        };
        release_fields(&*pass.context.cluster, &written).await?;
        pass.start_rolling(index, written.generation()).await;
    }
    Ok(())
}
