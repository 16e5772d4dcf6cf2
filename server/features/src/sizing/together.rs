//! Drafting the part of the advice that holds only together with a change to the HPA or to a runtime's flag.

use plimsoll_changes::action::Alternative;
use plimsoll_changes::{Action, Item, fields, hpa, unreachable};
use plimsoll_cluster::{Address, ClusterError, Kind};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_engine::hpa::promise;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::review::resources_of;
use plimsoll_model::{
    Advice, AppError, AppResult, Basis, Caller, ContainerEdit, Delivery, FlagAdvice, FlagEdit, HpaEdit, HpaOutcome,
    HpaPlan, Resources, RuntimeFlag,
};
use plimsoll_usage::Results;
use serde_json::Value;

use super::drafting::following;
use super::{ResizeService, managers};

/// The edits to a container's flags that `advice` has.
fn flag_edits(advice: &Advice) -> Vec<FlagEdit> {
    let Some(runtime) = &advice.runtime else { return Vec::new() };
    let edit = |FlagAdvice { flag, current, recommended, .. }: &FlagAdvice| {
        let least_limit = runtime.resources.and_then(|resources| match flag {
            RuntimeFlag::GoMaxProcs => None,
            RuntimeFlag::MaxRamPercentage => resources.memory_limit(),
            _ => resources.memory_request(),
        });
        Some(FlagEdit { flag: *flag, before: current.clone()?, after: recommended.clone(), least_limit })
    };
    runtime.flags.iter().filter(|flag| flag.is_editable).filter_map(edit).collect()
}

/// Edits a container's template values so that its pods get `wanted`.
fn set_values(
    edit: &mut ContainerEdit,
    inventory: &Inventory,
    workload: &Workload,
    wanted: impl FnOnce(Resources) -> Resources,
) {
    let admitted = inventory.admitted(&workload.id.namespace, resources_of(&edit.before));
    let wanted = wanted(admitted);
    edit.after = following(&edit.before, admitted, wanted, &workload.rules);
    edit.recommended = Some(wanted.quantities());
}

impl ResizeService {
    /// `None` where the autoscaler cannot be read, or is no longer the one that was replayed. The flag says whether
    /// something else manages it.
    async fn draft_hpa(
        &self,
        inventory: &Inventory,
        workload: &Workload,
        plan: &HpaPlan,
        today: &HpaOutcome,
    ) -> AppResult<Option<(HpaEdit, bool)>> {
        let Some(autoscaler) = inventory.cpu_scaler_of(workload) else { return Ok(None) };
        // KEDA rewrites its HPA.
        let (kind, name) =
            autoscaler.owner.as_ref().map_or((Kind::HPA, &autoscaler.name), |name| (Kind::SCALED_OBJECT, name));
        let address = Address { kind, namespace: workload.id.namespace.clone(), name: name.clone() };
        let object = match self.cluster.get(&address).await {
            Ok(Some(object)) if autoscaler.has(&hpa::live(&object)) => object,
            Ok(_) | Err(ClusterError::Refused(_) | ClusterError::Missing(_)) => return Ok(None),
            Err(error) => return Err(unreachable(error)),
        };
        let before = hpa::live(&object);
        let mut after = plan.settings.clone();
        if after.min_replicas == autoscaler.min_replicas {
            after.min_replicas = before.min_replicas;
        }
        let edit = HpaEdit {
            target: Address::target_of(&object),
            before,
            after,
            plan: Some(plan.clone()),
            pod_share: plan.replay.pods / today.pods,
            evidence: promise(&plan.replay, today),
        };
        Ok(Some((edit, managers::manager_of_autoscaler(&object).is_some())))
    }

    /// Turns an item for the containers alone into one with the HPA and the flags, where the advice has any. `template`
    /// is the item's object.
    pub(super) async fn draft_together(
        &self,
        results: &Results,
        basis: Basis,
        item: &mut Item,
        template: &Value,
    ) -> AppResult<()> {
        let inventory = &results.inventory;
        let Some(assessment) = results.assessment(&item.workload) else { return Ok(()) };
        let mut hpa = None;
        if let Some(advice) = assessment.hpa_advice(basis.profile)
            && let Some((plan, today)) = advice.recommended.as_ref().zip(advice.today.as_ref())
        {
            let Some((edit, is_managed)) =
                self.draft_hpa(inventory, &inventory.workloads[&item.workload], plan, today).await?
            else {
                return Ok(());
            };
            item.delivery = if is_managed { item.delivery.through_git() } else { item.delivery };
            hpa = Some(Box::new(HpaEdit { evidence: advice.reason.clone(), ..edit }));
        }

        let mut containers = item.containers().to_vec();
        for edit in &mut containers {
            let advised = assessment
                .on(basis)
                .find(|(container, advice)| container.name == edit.container && advice.recommended.is_some());
            let Some((container, advice)) = advised else { continue };
            let flags = flag_edits(advice);
            let is_as_advised = |flag: &FlagEdit| {
                fields::live_flag(template, &item.target, edit, flag.flag).as_ref() == Some(&flag.before)
            };
            let with_flags = item.delivery == Delivery::Apply && flags.iter().all(is_as_advised);
            set_values(edit, inventory, &inventory.workloads[&item.workload], |_| {
                assessment.together(basis, container, Some(advice), with_flags)
            });
            if let Some(runtime) = advice.runtime.as_ref().filter(|_| with_flags && !flags.is_empty()) {
                edit.evidence.push(runtime.reason.clone());
                edit.evidence.extend(runtime.flags.iter().map(|flag| format!("{}: {}", flag.flag.name(), flag.reason)));
                edit.flags = flags;
            }
        }
        if let Action::Resize(resize) = &mut item.action
            && (hpa.is_some() || containers.iter().any(|edit| !edit.flags.is_empty()))
        {
            resize.alternative = Some(Alternative { is_containers_only: false, containers, hpa });
            item.choose(false);
        }
        Ok(())
    }

    /// Proposes `plan` for the HPA and the CPU requests that it measures, and nothing else.
    pub async fn propose_plan(
        &self,
        workload: &Workload,
        plan: &HpaPlan,
        today: &HpaOutcome,
        title: String,
    ) -> AppResult<u64> {
        let results = self.instance.results()?;
        let (items, _) = self.draft_items(&results, vec![workload.id.clone()], Basis::default()).await?;
        let drafted = items.into_iter().next().zip(self.draft_hpa(&results.inventory, workload, plan, today).await?);
        let (mut item, (hpa, is_managed)) =
            drafted.ok_or_else(|| AppError::Conflict("It or its HPA has just changed.".into()))?;
        item.choose(true);
        item.delivery = if is_managed { item.delivery.through_git() } else { item.delivery };
        for edit in item.containers_mut() {
            let request = plan.cpu_requests.get(&edit.container).copied();
            let wanted = |now: Resources| Resources { cpu_request_cores: request.or(now.cpu_request_cores), ..now };
            set_values(edit, &results.inventory, workload, wanted);
        }
        if let Action::Resize(resize) = &mut item.action {
            resize.hpa = Some(Box::new(hpa));
            resize.alternative = None;
        }
        self.changes.propose_items(&Caller::admin(SYSTEM_NAME), title, vec![item], 1).await
    }
}
