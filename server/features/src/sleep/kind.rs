//! Approving a schedule, as a kind of change. It writes to the database alone.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::{
    Action, Change, ChangeContext, ChangeKind, IsDue, Item, KindRules, Pass, objects, unreachable, yaml,
};
use plimsoll_cluster::sleep_mark::is_off;
use plimsoll_cluster::{ClusterError, Write};
use plimsoll_common::{internal, random};
use plimsoll_engine::inventory::Workload;
use plimsoll_model::Outcome::{self, Block, Warn};
use plimsoll_model::{
    Amount, AppError, AppResult, CheckKind, Disruption, IdleSettings, ItemState, LeftOut, Review, SleepSchedule,
    WorkloadId, format,
};
use plimsoll_usage::{Instance, Results};
use serde_json::json;

use super::hours::{Hours, WEEK_HOURS};
use super::record::Approved;
use super::switching::{covered, falling_asleep, mark_for, obstacle, why_not_ours};
use crate::idle::switch::Switchboard;

const MOST_WORKLOADS: usize = 500;
const MOST_NAMED: usize = 20;

/// What a schedule would do if its night began now.
#[derive(Default)]
pub struct Reach {
    pub workloads: Vec<WorkloadId>,
    pub left_out: Vec<LeftOut>,
    pub pods: usize,
    pub requested: Amount,
}

pub fn requested_awake(workload: &Workload) -> Amount {
    let running = workload.active_pods().filter(|_| !workload.runs_to_completion() && !workload.is_asleep());
    running.map(|pod| pod.shape.requests()).sum::<Amount>() + workload.sleeping_requests()
}

pub async fn reach(
    instance: &Instance,
    cluster: &dyn plimsoll_cluster::Cluster,
    schedule: &SleepSchedule,
) -> AppResult<Reach> {
    let settings: IdleSettings = instance.store.get("").await.map_err(internal)?.unwrap_or_default();
    let (board, inventory) = (Switchboard::new(instance), instance.inventory());
    let workloads: Vec<_> = covered(&inventory, schedule).collect();
    if workloads.len() > MOST_WORKLOADS {
        return Err(AppError::invalid("namespaces", format!("A schedule takes at most {MOST_WORKLOADS} workloads.")));
    }
    let mut reach = Reach::default();
    let mut tried = BTreeMap::new();
    for workload in workloads {
        let mut why = obstacle(&board, workload, &settings);
        let address = board.address(workload);
        if why.is_none()
            && let Some(live) = cluster.get(&address).await.map_err(unreachable)?
        {
            why = why_not_ours(&live);
            // One dry run for each kind and namespace shows whether Plimsoll may write there.
            let place = (address.namespace, address.kind);
            if !is_off(&live) && !tried.contains_key(&place) {
                let operation = falling_asleep(&live, &mark_for(&live, "", instance.clock.moment()));
                let refusal = match objects::write(cluster, &operation, &live, Write::DryRun).await {
                    Err(ClusterError::Refused(cause)) => Some(format!("The API server refuses to scale it: {cause}")),
                    _ => None,
                };
                tried.insert(place.clone(), refusal);
            }
            why = why.or(tried.get(&place).cloned().flatten());
        }
        match why {
            Some(reason) => reach.left_out.push(LeftOut { workload: workload.id.clone(), reason }),
            None => {
                reach.workloads.push(workload.id.clone());
                reach.pods += workload.active_pods().count();
                reach.requested = reach.requested + requested_awake(workload);
            }
        }
    }
    Ok(reach)
}

/// Why it cannot stand beside the schedules that there are. Two would undo each other's waking.
pub async fn clash(instance: &Instance, schedule: &SleepSchedule) -> Result<Option<String>> {
    let takes = |one: &SleepSchedule, other: &SleepSchedule| {
        one.namespaces.iter().any(|name| other.scope().contains(name))
            || one.workloads.iter().any(|id| other.workloads.contains(id))
    };
    Ok(instance.store.all::<Approved>().await?.into_iter().find_map(|Approved { schedule: other, .. }| match () {
        () if other.name == schedule.name => Some(format!("There is a schedule called {} already.", other.name)),
        () if !takes(schedule, &other) && !takes(&other, schedule) => None,
        // Whoever proposes this one may see no other namespace.
        () if other.scope().iter().all(|name| schedule.scope().contains(name)) => {
            Some(format!("Schedule {} has some of these workloads already. End it first.", other.name))
        }
        () => Some("A schedule that covers other namespaces too has some of these workloads already.".into()),
    }))
}

fn schedule_of(item: &Item) -> Option<&SleepSchedule> {
    match &item.action {
        Action::Sleep(schedule) => Some(schedule),
        _ => None,
    }
}

pub struct SleepKind;

#[async_trait]
impl ChangeKind for SleepKind {
    fn rules(&self) -> KindRules {
        // It is undone by ending the schedule, which waits for nobody.
        KindRules { has_no_undo: true, ..KindRules::default() }
    }

    fn render(&self, item: &Item) -> String {
        yaml(&json!(schedule_of(item))).lines().map(|line| format!("+{line}\n")).collect()
    }

    fn describe(&self, item: &Item) -> [String; 2] {
        [
            "always awake".into(),
            format!("awake {}", schedule_of(item).map(SleepSchedule::describe_hours).unwrap_or_default()),
        ]
    }

    async fn check(&self, context: &ChangeContext, change: &mut Change, _: IsDue<'_>) -> AppResult<()> {
        let item = &mut change.items[0];
        let Some(schedule) = schedule_of(item) else { return Ok(()) };
        let hours = Hours::of(schedule)?;
        let Reach { workloads, left_out, pods, requested } =
            reach(&context.instance, &*context.cluster, schedule).await?;
        let names: Vec<_> = workloads.iter().take(MOST_NAMED).map(|id| id.name.as_str()).collect();
        let (outcome, message) = match (clash(&context.instance, schedule).await.map_err(internal)?, left_out.first()) {
            _ if context.cluster.is_read_only() => {
                (Block, "Plimsoll runs with --read-only, so nothing would sleep.".into())
            }
            (Some(why), _) => (Block, why),
            (_, Some(first)) if workloads.is_empty() => {
                (Block, format!("Nothing can sleep. {}: {}", first.workload, first.reason))
            }
            _ if workloads.is_empty() => (Block, "It covers no workload.".into()),
            _ => (
                Warn,
                format!(
                    "For {:.0} hours a week, busy or not, nothing answers for {}: {}{}. What is deployed to its \
                     namespaces later sleeps too.",
                    hours.asleep_a_week(),
                    format::count(workloads.len(), "workload"),
                    names.join(", "),
                    if workloads.len() > MOST_NAMED { " and more" } else { "" },
                ),
            ),
        };
        let now = context.instance.now();
        let (outcome_now, message_now): (Outcome, String) = match hours.next_awake(now) {
            awake if awake.contains(&now) => {
                (Outcome::Pass, format!("They next stop at {}.", plimsoll_common::clock::moment(awake.end)))
            }
            _ => (Warn, "It is night by this schedule, so they stop as soon as it is approved.".into()),
        };
        item.checks = vec![
            Review::new(CheckKind::Sleep, outcome, message),
            Review::new(CheckKind::Replicas, outcome_now, message_now),
        ];
        item.freed = requested * (hours.asleep_a_week() / WEEK_HOURS);
        let summary = format!("{} to stop each night.", format::count(pods, "pod"));
        item.disruption = Disruption { summary, count: pods, pods: Vec::new() };
        change.left_out = left_out;
        Ok(())
    }

    async fn begin(&self, pass: &mut Pass<'_>, _: &Results) -> Result<()> {
        let Some(schedule) = schedule_of(&pass.change.items[0]).cloned() else { return Ok(()) };
        if let Some(why) = clash(&pass.context.instance, &schedule).await? {
            (pass.change.items[0].state, pass.change.items[0].note) = (ItemState::Stale, why);
            return Ok(());
        }
        pass.batch.insert(&Approved {
            id: format!("{}-{}", schedule.name, &random::token()[..8]),
            change: pass.change.summary.id,
            schedule,
            awake_until: 0,
            has_ended: false,
            night: None,
            spared: BTreeMap::new(),
            not_asleep: BTreeMap::new(),
            not_awake: BTreeMap::new(),
        });
        let item = &mut pass.change.items[0];
        (item.state, item.note) = (ItemState::Verified, "The schedule is in force.".into());
        item.written_at = Some(pass.context.clock().moment());
        Ok(())
    }

    async fn step(&self, _: &mut Pass<'_>) -> Result<()> {
        Ok(())
    }

    async fn verify(&self, pass: &mut Pass<'_>) -> Result<()> {
        let item = &mut pass.change.items[0];
        let stored = pass.context.instance.store.get::<Approved>(&item.workload.name).await?;
        if item.state == ItemState::Verified
            && stored.is_none_or(|one| one.has_ended || one.change != pass.change.summary.id)
        {
            (item.state, item.note) = (ItemState::Superseded, "The schedule has been ended.".into());
        }
        Ok(())
    }
}
