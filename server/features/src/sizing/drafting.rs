//! Turns recommendations, and values that people typed, into a change's items.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_changes::{Action, IN_FLIGHT, Item, fields, unreachable};
use plimsoll_cluster::{Address, ClusterError, Json, reconciler};
use plimsoll_common::internal;
use plimsoll_engine::inventory::{Container, Resource, SizingRules, Workload};
use plimsoll_engine::review::resources_of;
use plimsoll_engine::stats::known;
use plimsoll_engine::typed;
use plimsoll_engine::usage::Column;
use plimsoll_model::{
    Advice, AppError, AppResult, Basis, ContainerEdit, ContainerRole, Delivery, Field, LeftOut, Quantities, Resources,
    Target, Term, WorkloadEdit, WorkloadId,
};
use plimsoll_usage::Results;

use super::ResizeService;

impl ResizeService {
    /// Two Rollouts may borrow one template; only the first gets to change it.
    pub(crate) async fn draft_items(
        &self,
        results: &Results,
        ids: Vec<WorkloadId>,
        basis: Basis,
    ) -> AppResult<(Vec<Item>, Vec<LeftOut>)> {
        let drafted = stream::iter(ids)
            .map(|id| async move { Ok::<_, AppError>((self.draft_item(results, &id, basis).await?, id)) });
        let mut items = Vec::new();
        let mut left_out = Vec::new();
        let mut holders = BTreeMap::new();
        for (item, workload) in drafted.buffered(IN_FLIGHT).try_collect::<Vec<_>>().await? {
            let item = item.and_then(|item| match holders.entry(item.target.id.clone()).or_insert(workload.clone()) {
                first if *first == workload => Ok(item),
                first => Err(format!("It shares its template with {first}.")),
            });
            match item {
                Ok(item) => items.push(item),
                Err(reason) => left_out.push(LeftOut { workload, reason }),
            }
        }
        Ok((items, left_out))
    }

    /// The inner error is why this workload cannot be changed.
    async fn draft_item(&self, results: &Results, id: &WorkloadId, basis: Basis) -> AppResult<Result<Item, String>> {
        let found = results.inventory.workloads.get(id).zip(results.assessment(id));
        let (workload, assessment) = found.ok_or_else(|| AppError::NotFound(format!("There is no {id}.")))?;
        let template = match (&workload.template, id.kind.as_str()) {
            (_, "Pod" | "Job") => return Ok(Err(format!("A {}'s resources are fixed when it is created.", id.kind))),
            (None, _) => return Ok(Err("It has no pod template that Plimsoll can read.".into())),
            (Some(template), _) => template,
        };
        let mut target = Target {
            api_version: template.api_version.clone(),
            id: template.holder.clone(),
            uid: String::new(),
            path: template.path.iter().map(|&field| field.into()).collect(),
        };
        let object = match self.cluster.get(&Address::from(&target)).await {
            Ok(Some(object)) => object,
            Ok(None) => return Ok(Err("It no longer exists.".into())),
            Err(ClusterError::Refused(cause)) => return Ok(Err(format!("It cannot be read: {cause}."))),
            Err(error) => return Err(unreachable(error)),
        };
        target.uid = object.uid().into();

        let window = results.horizon(&id.namespace).window(Term::Long);
        let usage = self.instance.store.usage(id, &window).await.map_err(internal)?;
        let containers = assessment.on(basis).filter_map(|(container, advice)| {
            let peaks = usage.get(&container.name).map(|usage| usage.within(Column::MemoryMax, &window));
            let mut edit = blank_edit(container, advice, peaks.and_then(|peaks| known(peaks).reduce(f64::max)));
            edit.before = fields::live(&object, &target, &edit)?;
            let admitted = results.inventory.admitted(&id.namespace, resources_of(&edit.before));
            edit.after = following(&edit.before, admitted, advice.recommended.unwrap_or(admitted), &workload.rules);
            Some(edit)
        });
        let resize = plimsoll_changes::action::Resize { containers: containers.collect(), ..Default::default() };
        let mut item = Item {
            delivery: self.default_delivery(&object, workload).await,
            ..Item::new(Action::Resize(resize), id.clone(), target)
        };
        self.draft_together(results, basis, &mut item, &object).await?;
        Ok(Ok(item))
    }

    async fn default_delivery(&self, object: &serde_json::Value, workload: &Workload) -> Delivery {
        if self.changes.is_in_a_repository(&workload.id).await {
            return Delivery::PullRequest;
        }
        let is_managed = reconciler(object, Some(workload)).is_some();
        if is_managed || self.cluster.is_read_only() { Delivery::Export } else { Delivery::Apply }
    }
}

fn blank_edit(container: &Container, advice: &Advice, memory_peak: Option<f64>) -> ContainerEdit {
    let reasons = advice.reasons.iter().flat_map(|reasons| {
        let texts = [&reasons.cpu_request, &reasons.cpu_limit, &reasons.memory_request, &reasons.memory_limit];
        Field::ALL.iter().zip(texts).map(|(field, reason)| format!("{}: {reason}", field.label()))
    });
    let history = format!(
        "{}. {}",
        advice.coverage.describe(),
        advice.replay.map(|replay| replay.describe()).unwrap_or_default()
    );
    let notices = advice.notices.iter().map(|notice| notice.message.clone());
    ContainerEdit {
        container: container.name.clone(),
        init: container.role != ContainerRole::App,
        before: Quantities::new(),
        after: Quantities::new(),
        recommended: advice.recommended.map(|resources| resources.quantities()),
        evidence: [history].into_iter().chain(reasons).chain(notices).collect(),
        memory_peak,
        flags: Vec::new(),
    }
}

/// The fewest edits to `before`, which gives pods `admitted`, for them to get `wanted`. Only a rule removes a limit.
pub(super) fn following(
    before: &Quantities,
    admitted: Resources,
    wanted: Resources,
    rules: &SizingRules,
) -> Quantities {
    let mut after = before.clone();
    let spelled = wanted.quantities();
    let pairs = [(Field::CpuRequest, Field::CpuLimit), (Field::MemoryRequest, Field::MemoryLimit)];
    for (resource, (request, limit)) in Resource::BOTH.into_iter().zip(pairs) {
        let limit_moves = resource.limit(&wanted) != resource.limit(&admitted);
        // A request that is not written down follows the limit.
        let request_moves =
            resource.request(&wanted) != resource.request(&admitted) || (limit_moves && !before.contains_key(&request));
        for field in [(request, request_moves), (limit, limit_moves)]
            .into_iter()
            .filter_map(|(field, moves)| moves.then_some(field))
        {
            after.extend(spelled.get(&field).map(|quantity| (field, quantity.clone())));
        }
    }
    if wanted.cpu_limit_cores.is_none() && rules.cpu_limit_removal().is_some() {
        after.remove(&Field::CpuLimit);
    }
    after
}

pub fn apply_edit(item: &mut Item, edit: &WorkloadEdit) -> AppResult<()> {
    item.delivery = edit.delivery.unwrap_or(item.delivery);
    // The HPA's settings and the flags were chosen for the advised values, and not for any that were typed.
    if let Some(containers_only) = edit.containers_only.or((!edit.values.is_empty()).then_some(true)) {
        item.choose(containers_only);
    }
    for (name, values) in &edit.values {
        let id = item.workload.clone();
        let container = item.containers_mut().iter_mut().find(|container| container.container == *name);
        let container =
            container.ok_or_else(|| AppError::Invalid(format!("The template of {id} has no container {name:?}.")))?;
        for (&field, typed) in values {
            let text = typed.to_string();
            let value = typed::parse(field, &typed.to_string());
            let before = container.before.get(&field);
            // What the manifest already says is taken as it stands, even where it could not be typed.
            let is_as_before = Some(&text) == before;
            let value = match value {
                _ if is_as_before => before.cloned(),
                Ok(value) if fields::same(value.as_ref(), before) => before.cloned(),
                Ok(value) => value,
                Err(cause) => {
                    let message = format!("{} of {name} in {id}: {cause}.", field.label());
                    return Err(AppError::invalid(format!("{}/{name}/{}", id.key(), field.key()), message));
                }
            };
            container.after.remove(&field);
            container.after.extend(value.map(|quantity| (field, quantity)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_followed_the_limit_is_written_down_when_the_limit_moves() {
        let before = Quantities::from([(Field::MemoryLimit, "1Gi".into()), (Field::CpuRequest, "1000m".into())]);
        let admitted = resources_of(&before);
        let rules = SizingRules::default();
        assert_eq!(following(&before, admitted, admitted, &rules), before);
        let after = following(&before, admitted, Resources { memory_limit_bytes: Some(2 << 30), ..admitted }, &rules);
        assert_eq!(after.values().collect::<Vec<_>>(), ["1000m", "1Gi", "2Gi"]);
    }
}
