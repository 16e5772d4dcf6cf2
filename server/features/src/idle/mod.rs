//! Idle workloads: finding them, shutting them down and waking them. docs/idle.md has the rules.

pub mod activity;
pub mod checking;
mod roster;
pub mod switch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use activity::{days, evidence, why_too_soon};
use async_trait::async_trait;
use futures::FutureExt;
use plimsoll_changes::{Action, ChangeService, Item, MakeAction, item_for};
use plimsoll_cluster::{Cluster, reconciler};
use plimsoll_common::supervisor::{Controller, Next, Supervisor};
use plimsoll_common::{clock, input, internal};
use plimsoll_engine::idle::Quiet;
use plimsoll_engine::inventory::Workload;
use plimsoll_engine::time::slot_start;
use plimsoll_model::services::{IdleWorkloads, Pricing};
use plimsoll_model::{
    ActionName, AppError, AppResult, AuditEntry, Basis, Caller, Delivery, Expected, IdleList, IdleQuery, IdleRow,
    IdleSettings, LeftOut, Paged, Role, ShutdownProposal, WorkloadId, WorkloadRow, format,
};
use plimsoll_store::{Batch, audit};
use plimsoll_usage::{Instance, Results};
use roster::{Census, Roster};
use switch::Switchboard;

const MOST_WORKLOADS: usize = 500;
/// In a larger cluster a server's answers do not wait for the records of activity.
const MOST_AWAITED: usize = 500;
const READ_IN_A_PASS: usize = 500;
const PAUSE: Duration = Duration::from_secs(30);

/// The idle workloads that a caller asked for, the dearest first.
struct Found<'a> {
    quiet: Vec<(&'a WorkloadRow, &'a Quiet)>,
    unmeasured: usize,
}

pub struct IdleService {
    instance: Arc<Instance>,
    cluster: Arc<dyn Cluster>,
    changes: Arc<ChangeService>,
    pricing: Arc<dyn Pricing>,
    roster: Roster,
}

fn is_in(wanted: &str, namespace: &str) -> bool {
    wanted.trim().is_empty() || wanted.trim().eq_ignore_ascii_case(namespace)
}

impl IdleService {
    pub fn new(
        instance: Arc<Instance>,
        cluster: Arc<dyn Cluster>,
        changes: Arc<ChangeService>,
        pricing: Arc<dyn Pricing>,
    ) -> Self {
        Self { instance, cluster, changes, pricing, roster: Roster::default() }
    }

    pub fn keep_the_roster(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let controller = Controller::new("idle", "idle workloads are not current", PAUSE).resting(3, Duration::ZERO);
        supervisor.repeat(controller, self.clone(), |idle| {
            let pass = async {
                let Instance { store, clock, .. } = &*idle.instance;
                let Ok(results) = idle.instance.results() else { return Ok(Next::After(Duration::from_secs(1))) };
                let has_more = idle.roster.refresh(store, &results, clock.now(), READ_IN_A_PASS).await?;
                Ok(if has_more { Next::After(Duration::ZERO) } else { Next::AfterPause })
            };
            pass.boxed()
        });
    }

    /// Until then, some workloads count as unmeasured only because they wait their turn.
    pub fn has_read_all(&self) -> bool {
        self.roster.is_whole()
    }

    pub async fn settings(&self) -> AppResult<IdleSettings> {
        Ok(self.instance.store.get("").await.map_err(internal)?.unwrap_or_default())
    }

    async fn census(&self, settings: &IdleSettings) -> AppResult<(Arc<Results>, Arc<Census>)> {
        let Instance { store, clock, is_reader, .. } = &*self.instance;
        let results = self.instance.results()?;
        if *is_reader || results.inventory.workloads.len() <= MOST_AWAITED {
            self.roster.refresh(store, &results, clock.now(), usize::MAX).await.map_err(internal)?;
        }
        let census = self.roster.census(&results, settings, self.instance.now());
        Ok((results, census))
    }

    fn find<'a>(
        &self,
        (results, census): &'a (Arc<Results>, Arc<Census>),
        caller: &Caller,
        IdleQuery { namespace, team, min_days, .. }: &IdleQuery,
    ) -> AppResult<Found<'a>> {
        let team = self.instance.team_filter(team);
        let least = min_days.unwrap_or(1.0);
        if least.is_nan() || least < 0.0 {
            return Err(AppError::Invalid("The days must be 0 or more.".into()));
        }
        let is_shown =
            |name: &str| is_in(namespace, name) && team.has_namespace(name) && caller.can(Role::Viewer, name);
        let shown =
            census.quiet.iter().filter(|(id, quiet)| days(quiet) >= least && is_shown(&id.namespace) && team.has(id));
        let mut quiet: Vec<_> =
            shown.filter_map(|(id, quiet)| Some((results.row(id, Basis::default())?, quiet))).collect();
        let prices = self.pricing.prices();
        quiet.sort_by(|a, b| prices.per_month(b.0.totals.requested).total_cmp(&prices.per_month(a.0.totals.requested)));
        let unmeasured = census.unmeasured.iter().filter(|(name, _)| is_shown(name)).map(|(_, count)| count).sum();
        Ok(Found { quiet, unmeasured })
    }

    fn describing<'a>(
        &self,
        results: &'a Results,
        board: &'a Switchboard,
        settings: &'a IdleSettings,
    ) -> impl Fn((&WorkloadRow, &Quiet)) -> IdleRow + use<'a> {
        let (prices, now) = (self.pricing.prices(), self.instance.now());
        move |(row, quiet)| IdleRow {
            id: row.id.clone(),
            idle_since: clock::moment(slot_start(quiet.slots.start)),
            idle_days: (days(quiet) * 10.0).floor() / 10.0,
            evidence: evidence(quiet),
            pods: row.pods,
            requested: row.totals.requested,
            monthly_cost: prices.per_month(row.totals.requested),
            kept_because: board
                .obstacle(&results.inventory.workloads[&row.id], settings)
                .or_else(|| why_too_soon(quiet, &results.horizon(&row.id.namespace), now)),
        }
    }

    /// The dearest first, and how many workloads cannot be told.
    pub async fn rows(&self, caller: &Caller, query: &IdleQuery) -> AppResult<(Vec<IdleRow>, usize)> {
        let settings = self.settings().await?;
        let counted = self.census(&settings).await?;
        let Found { quiet, unmeasured } = self.find(&counted, caller, query)?;
        let board = Switchboard::new(&self.instance);
        Ok((quiet.into_iter().map(self.describing(&counted.0, &board, &settings)).collect(), unmeasured))
    }

    /// The inner error is why it cannot be switched.
    async fn item(
        &self,
        board: &Switchboard,
        workload: &Workload,
        action: ActionName,
    ) -> AppResult<Result<Item, &'static str>> {
        let Some(live) = self.changes.live(&board.address(workload)).await? else {
            return Ok(Err("It no longer exists."));
        };
        let is_exported = reconciler(&live, None).is_some() || self.cluster.is_read_only();
        let delivery = if is_exported { Delivery::Export } else { Delivery::Apply };
        let (action, operation): (MakeAction, _) = match action {
            ActionName::Wake => (Action::Wake, switch::turn_on(&live)),
            _ => (Action::ShutDown, switch::turn_off(&live)),
        };
        Ok(operation
            .map(|operation| Item { workload: workload.id.clone(), delivery, ..item_for(action, &live, operation) })
            .ok_or("It is in that state already."))
    }
}

#[async_trait]
impl IdleWorkloads for IdleService {
    async fn list(&self, caller: &Caller, query: &IdleQuery) -> AppResult<IdleList> {
        let settings = self.settings().await?;
        let counted = self.census(&settings).await?;
        let Found { quiet, unmeasured } = self.find(&counted, caller, query)?;
        let team = self.instance.team_filter(&query.team);
        let (results, census) = &counted;
        let board = Switchboard::new(&self.instance);
        let is_shut_down = |id: &&WorkloadId| {
            is_in(&query.namespace, &id.namespace)
                && team.has(id)
                && caller.can(Role::Viewer, &id.namespace)
                && board.switch(&results.inventory.workloads[id]).is_some_and(|object| switch::is_shut_down(&object))
        };
        let prices = self.pricing.prices();
        let monthly_cost = quiet.iter().map(|(row, _)| prices.per_month(row.totals.requested)).sum::<f64>() + 0.0;
        let rows = Paged::of(quiet.into_iter(), query.page).map(self.describing(results, &board, &settings));
        Ok(IdleList {
            monthly_cost,
            rows,
            shut_down: census.resting.iter().filter(is_shut_down).cloned().collect(),
            prices,
            unmeasured,
            settings,
        })
    }

    async fn propose_shutdown(
        &self,
        caller: &Caller,
        ShutdownProposal { team, namespace, min_days, workloads, suspend_cron_jobs }: ShutdownProposal,
    ) -> AppResult<u64> {
        match namespace.trim() {
            "" if suspend_cron_jobs => {
                return Err(AppError::Invalid("Name the namespace whose CronJobs are to be suspended.".into()));
            }
            "" => input::require_somewhere(caller, Role::Proposer)?,
            name => input::require(caller, Role::Proposer, &name.to_lowercase())?,
        }
        if workloads.as_ref().is_some_and(Vec::is_empty) {
            return Err(AppError::Invalid("No workload is selected.".into()));
        }
        let workloads = workloads.unwrap_or_default();
        workloads.iter().try_for_each(|id| input::require(caller, Role::Proposer, &id.namespace))?;
        let query = IdleQuery { team, namespace: namespace.clone(), min_days, page: None };
        let ((rows, _), team) = (self.rows(caller, &query).await?, self.instance.team_filter(&query.team));
        let settings = self.settings().await?;
        let results = self.instance.results()?;
        let mut kept: BTreeMap<_, _> =
            rows.iter().filter_map(|idle_row| Some((idle_row.id.clone(), idle_row.kept_because.clone()?))).collect();
        let mut ids: Vec<_> = rows
            .into_iter()
            .map(|idle_row| idle_row.id)
            .filter(|id| caller.can(Role::Proposer, &id.namespace) && (workloads.is_empty() || workloads.contains(id)))
            .collect();
        ids.extend(
            results
                .ids()
                .filter(|id| {
                    suspend_cron_jobs && id.kind == "CronJob" && is_in(&namespace, &id.namespace) && team.has(id)
                })
                .cloned(),
        );
        if ids.len().max(workloads.len()) > MOST_WORKLOADS {
            return Err(AppError::Invalid(format!(
                "A shutdown takes at most {MOST_WORKLOADS} workloads. Name a namespace."
            )));
        }
        let busy = workloads.into_iter().filter(|id| !ids.contains(id));
        let mut left_out: Vec<_> = busy
            .map(|workload| LeftOut { workload, reason: "It is not known to have been idle that long.".into() })
            .collect();
        let board = Switchboard::new(&self.instance);
        let open = self.changes.open_items(&ids, |action| matches!(action, Action::ShutDown(_))).await?;
        kept.extend(open.into_iter().map(|(id, change)| (id, format!("Change {change} shuts it down already."))));
        let mut items = Vec::new();
        for id in ids {
            let Some(workload) = results.inventory.workloads.get(&id) else { continue };
            let item = match board.obstacle(workload, &settings).or(kept.remove(&id)) {
                Some(why) => Err(why),
                None => self.item(&board, workload, ActionName::ShutDown).await?.map_err(String::from),
            };
            item.map_or_else(|reason| left_out.push(LeftOut { workload: id, reason }), |item| items.push(item));
        }
        let title = match (&items[..], left_out.first()) {
            ([], None) => {
                return Err(AppError::Invalid("No workload that you may change has been idle that long.".into()));
            }
            ([], Some(left_out)) => {
                return Err(AppError::Invalid(format!(
                    "Nothing can be shut down. {}: {}",
                    left_out.workload, left_out.reason
                )));
            }
            ([only], _) => format!("Shut down {}", only.workload),
            (many, _) => format!("Shut down {}", format::count(many.len(), "workload")),
        };
        checking::propose_switching(&self.instance, &self.changes, caller, title, items, left_out).await
    }

    async fn wake(&self, caller: &Caller, id: &WorkloadId) -> AppResult<u64> {
        input::require(caller, Role::Proposer, &id.namespace)?;
        let results = self.instance.results()?;
        let board = Switchboard::new(&self.instance);
        let workload =
            results.inventory.workloads.get(id).ok_or_else(|| AppError::NotFound(format!("There is no {id}.")))?;
        let item = self
            .item(&board, workload, ActionName::Wake)
            .await?
            .map_err(|_| AppError::Conflict(format!("Plimsoll has not shut {id} down.")))?;
        checking::propose_switching(&self.instance, &self.changes, caller, format!("Wake {id}"), vec![item], Vec::new())
            .await
    }

    async fn save_settings(
        &self,
        caller: &Caller,
        mut settings: IdleSettings,
        expected: Expected,
    ) -> AppResult<IdleSettings> {
        input::require_everywhere(caller, Role::Admin)?;
        let bounds = [
            ("CPU", "millicores", settings.cpu_cores, 1.0),
            ("network", "bytes", settings.network_bytes_per_second, 1e7),
            ("GPU", "gpu", settings.gpu_percent, 50.0),
            ("days", "days", settings.notify_days.into(), 366.0),
        ];
        if let Some((name, field, _, most)) =
            bounds.into_iter().find(|&(.., value, most)| !(0.0..=most).contains(&value))
        {
            return Err(AppError::invalid(field, format!("The {name} threshold must be from 0 to {most}.")));
        }
        settings.protected_namespaces =
            input::patterns(&settings.protected_namespaces).map_err(|error| error.at("protected"))?;
        let instance = &self.instance;
        let revision = instance.store.revision::<IdleSettings>("").await.map_err(internal)?;
        let old = self.settings().await?;
        expected.require(Some(&old), "A threshold")?;
        let describe = |idle_settings: &IdleSettings| serde_json::json!(idle_settings).to_string();
        let entry = AuditEntry {
            before: describe(&old),
            after: describe(&settings),
            ..audit::entry(&instance.clock, caller, "idle.settings-saved", "Idle settings")
        };
        instance.store.commit(Batch::default().swap(&settings, revision).audit(entry)).await.map_err(internal)?;
        Ok(settings)
    }
}
