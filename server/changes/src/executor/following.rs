//! Following written items to the pods, and on from there.

use plimsoll_cluster::{Address, Json};
use plimsoll_common::clock;
use plimsoll_engine::inventory::Template;
use plimsoll_engine::review::verification::{Progress, progress};
use plimsoll_model::{ItemState, format};

use crate::Pass;

impl Pass<'_> {
    /// Moves an item on by how far its workload's pods have the new template.
    pub async fn follow_pods(&mut self, index: usize) {
        if let Some((state, note)) = self.judge_pods(index) {
            self.set(index, state, note).await;
        }
    }

    /// The state and the note that the pods speak for.
    pub fn judge_pods(&mut self, index: usize) -> Option<(ItemState, String)> {
        let inventory = self.inventory();
        let context = self.context;
        let item = &mut self.change.items[index];
        let generation = item.action.rollout_mut()?.generation;
        let is_current = |template: &Template| {
            // A generation starts again when an object is created again.
            let cached = context.instance.cache.read().object(&Address::from(&item.target));
            let is_same = cached.is_some_and(|object| object.uid() == item.target.uid);
            template.generation >= generation || !is_same
        };
        let workload = inventory.workloads.get(&item.workload);
        let progress = match workload.filter(|workload| workload.template.as_ref().is_some_and(is_current)) {
            Some(workload) => {
                progress(workload, &Vec::from_iter(item.edits()), item.written_at.as_ref().map_or(0, clock::seconds))
            }
            None => Progress::Rolling { ready: 0, wanted: item.disruption.count, obstacle: None },
        };
        let clock = context.clock();
        let rollout = item.action.rollout_mut()?;
        rollout.all_ready_at.take_if(|_| !matches!(progress, Progress::Done { .. }));
        Some(match progress {
            Progress::Dormant => (ItemState::Dormant, "Pods get the values when they are next created.".to_owned()),
            Progress::Harmed(how) => (ItemState::Stuck, how),
            Progress::Done { pods } => {
                let settled_for = clock.since(rollout.all_ready_at.get_or_insert(clock.moment()));
                let settle = if context.instance.is_live() { context.options.settle_seconds.into() } else { 0 };
                let note = format!("Seen on {}.", format::count(pods, "ready pod"));
                match settled_for >= settle {
                    true => (ItemState::Verified, note),
                    false => (item.state, format!("{note} Waiting {settle} seconds for them to stay ready.")),
                }
            }
            Progress::Rolling { ready, wanted, obstacle } => {
                if ready > rollout.ready_pods || item.state == ItemState::Dormant {
                    rollout.ready_pods = ready;
                    rollout.progressed_at = Some(clock.moment());
                }
                let idle = rollout.progressed_at.as_ref().map_or(0, |moment| clock.since(moment));
                let is_late = idle > context.options.rollout_deadline_seconds.into() || item.state == ItemState::Stuck;
                let note =
                    format!("{ready} of {wanted} pods are ready with the values. {}", obstacle.unwrap_or_default());
                (if is_late { ItemState::Stuck } else { ItemState::Rolling }, note.trim().to_owned())
            }
        })
    }
}
