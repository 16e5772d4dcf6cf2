//! Buffers for pages and the API, and proposing changes to them.

use async_trait::async_trait;
use plimsoll_changes::Action;
use plimsoll_cluster::{Address, Json, Kind};
use plimsoll_common::{input, internal};
use plimsoll_engine::buffer::{Rule, quota_room};
use plimsoll_engine::stats::peak;
use plimsoll_engine::time::{days_before, slot_at};
use plimsoll_engine::usage::{Column, Subject};
use plimsoll_model::services::Buffers;
use plimsoll_model::{
    AppError, AppResult, BufferDetail, BufferForm, BufferList, BufferPreview, BufferRow, Caller, Chart, Fact, Paged,
    Role, require_version, version_of,
};
use serde_json::{Value, json};

use super::assessing::{Assessed, Assessor};
use super::chunk::{Chunk, workload_of};
use super::{BufferService, bursts, form, resource};
use crate::charting::{Unit, finish, line, thinned, time_frame};

/// Nodes and NodePools are for those who may see all namespaces.
fn shown(row: &BufferRow, caller: &Caller) -> BufferRow {
    let mut row = row.clone();
    if !caller.can_everywhere(Role::Viewer) {
        row.nodes.clear();
        row.reasons.retain(|reason| !reason.starts_with("NodePool"));
    }
    row
}

impl BufferService {
    fn find(&self, caller: &Caller, role: Role, namespace: &str, name: &str) -> AppResult<(BufferRow, Value)> {
        input::require(caller, role, namespace)?;
        let standing = self.standing.borrow().clone();
        let assessed = standing
            .buffers
            .iter()
            .find(|assessed| (&*assessed.row.namespace, &*assessed.row.name) == (namespace, name));
        assessed
            .map(|assessed| (shown(&assessed.row, caller), assessed.object.clone()))
            .ok_or_else(|| AppError::NotFound(format!("There is no buffer {name} in {namespace}.")))
    }

    async fn form_of(&self, buffer: &Value) -> AppResult<BufferForm> {
        let mut form = form::of(buffer);
        if !form.template.is_empty() {
            let metadata = json!({"namespace": form.namespace, "name": form.template});
            let address = Address::of(&json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata}));
            // Without it the form leaves the template as it is.
            if let Ok(Some(template)) = self.changes.live(&address).await {
                form::fill_in_template(&mut form, &template);
            }
        }
        Ok(BufferForm { version: version_of(&form), ..form })
    }

    async fn history(&self, subject: &Subject) -> AppResult<Option<Chart>> {
        let instance = &self.instance;
        let window = days_before(slot_at(instance.now()) + 1, instance.long_term_days);
        let levels = instance.store.series(subject, &window).await.map_err(internal)?;
        let Some((first, _)) = levels.get("wanted").and_then(|usage| usage.points(Column::Pods).next()) else {
            return Ok(None);
        };
        let unit = Unit("chunks", 1.0);
        let slots = first..window.end;
        let series = [("wanted", "Wanted", "var(--current)"), ("fitting", "With room", "var(--recommended)")]
            .into_iter()
            .filter_map(|(key, name, colour)| {
                Some(line(name, colour).show_symbol(slots.clone().count() < 12).data(thinned(
                    levels.get(key)?,
                    Column::Pods,
                    &slots,
                    unit,
                    peak,
                )))
            });
        let chart = series.fold(time_frame(unit, vec!["Wanted", "With room"]), |chart, line| chart.series(line));
        Ok(Some(finish(&chart, "Line chart of the chunks wanted against those with room.".into())))
    }

    /// The form's buffer as it would stand beside the others, and its PodTemplate.
    async fn draft(&self, caller: &Caller, form: &BufferForm) -> AppResult<(Assessed, Option<Value>, Vec<Fact>)> {
        input::require(caller, Role::Proposer, &form.namespace.trim().to_lowercase())?;
        let instance = &self.instance;
        let standing = self.standing.borrow().clone();
        let sections = instance.cache.read().clone();
        let inventory = instance.results()?.inventory.clone();
        let kind = resource::served(&sections).unwrap_or(Kind::BUFFERS[0].clone());
        let (mut buffer, template) = form::objects(form, &kind, &self.options.buffer_image)?;
        let chunk = match &template {
            Some(template) => Chunk::new(super::chunk::pod_spec(template), None, None),
            None => self
                .resolve(&buffer, &inventory, &sections)
                .await
                .map_err(|cause| AppError::Failed(cause.to_string()))?
                .map_err(AppError::Invalid)?,
        };
        if let Some(plan) = resource::Plan::of(&buffer).map_err(AppError::Invalid)? {
            buffer["spec"]["replicas"] = plan.count(chunk.replicas, instance.now()).map_err(AppError::Invalid)?.into();
        }
        let rules = [
            ("By the documented rule", Rule::Documented),
            ("Cluster Autoscaler 1.34 to 1.36", Rule::ReleasedAutoscaler),
            ("Karpenter", Rule::Karpenter),
        ];
        let count = |rule| {
            resource::size(&buffer)
                .count(rule, chunk.replicas, &chunk.shape)
                .map_or_else(str::to_owned, |count| count.to_string())
        };
        let quota = match quota_room(&inventory, buffer.namespace(), &chunk.shape, &[]) {
            Some((room, what)) => format!("{what} has room for {room} more such pods. A buffer uses none of it."),
            None => "No quota limits these pods.".into(),
        };
        let facts = rules.map(|(name, rule)| (name, count(rule))).into_iter().chain([("Quota", quota)]);
        let facts = facts.map(|(name, value)| Fact { name: name.into(), value }).collect();

        let assessor = Assessor {
            inventory: &inventory,
            provider: standing.provider,
            options: &self.options,
            now: instance.now(),
        };
        let others: Vec<_> = standing
            .buffers
            .iter()
            .filter(|assessed| (&*assessed.row.namespace, &*assessed.row.name) != (buffer.namespace(), buffer.name()))
            .cloned()
            .collect();
        let mut all = [others.clone(), vec![assessor.assess(buffer, Ok(chunk), &others)]].concat();
        tokio::task::block_in_place(|| assessor.place(&mut all, &sections, instance.is_partial));
        Ok((all.pop().expect("it was just added"), template, facts))
    }
}

#[async_trait]
impl Buffers for BufferService {
    fn list(&self, caller: &Caller, page: Option<usize>) -> BufferList {
        let standing = self.standing.borrow().clone();
        let rows: Vec<_> = standing
            .buffers
            .iter()
            .filter(|assessed| caller.can(Role::Viewer, &assessed.row.namespace))
            .map(|assessed| shown(&assessed.row, caller))
            .collect();
        BufferList {
            provider: standing.provider,
            note: standing.note.clone(),
            buffers: Paged::of(rows.into_iter(), page),
            prices: self.pricing.prices(),
        }
    }

    async fn get(&self, caller: &Caller, namespace: &str, name: &str) -> AppResult<BufferDetail> {
        let (row, object) = self.find(caller, Role::Viewer, namespace, name)?;
        let prices = self.pricing.prices();
        let subject = workload_of(&object).unwrap_or_else(|| bursts::batch_of(namespace));
        let advice = bursts::advise(&self.instance.store, &subject, row.chunk.unwrap_or_default(), &prices)
            .await
            .map_err(internal)?;
        let history = self.history(&Subject::Buffer { namespace: namespace.into(), name: name.into() }).await?;
        Ok(BufferDetail { row, form: self.form_of(&object).await?, history, advice, prices })
    }

    async fn preview(&self, caller: &Caller, form: &BufferForm) -> AppResult<BufferPreview> {
        let (assessed, _, facts) = self.draft(caller, form).await?;
        Ok(BufferPreview { row: shown(&assessed.row, caller), facts, prices: self.pricing.prices() })
    }

    async fn propose(&self, caller: &Caller, form: &BufferForm) -> AppResult<u64> {
        let (Assessed { object, row, chunk, .. }, template, _) = self.draft(caller, form).await?;
        let chunk = chunk.map_err(AppError::Invalid)?.shape.requests();
        let live = self.changes.live(&Address::of(&object)).await?;
        let mut showed_selector = false;
        if let Some(live) = &live {
            let opened = self.form_of(live).await?;
            require_version(Some(&form.version), &opened.version, "This buffer")?;
            showed_selector =
                !form.version.is_empty() && opened.template == form.template && !opened.node_selector.is_empty();
        }
        let cost = row.monthly(&self.pricing.prices());
        let count = if row.schedules.is_empty() { format!("{} ×", row.count) } else { "scheduled chunks of".into() };
        let title = format!("Buffer {}: {count} {}, about {cost} a month", row.name, chunk.describe());
        let paths = form::paths(&object);
        let template = match template {
            Some(template) => {
                let live = self.changes.live(&Address::of(&template)).await?;
                Some(form::template_edit(template, live.as_ref(), showed_selector)?)
            }
            None => None,
        };
        self.changes
            .propose_objects(caller, Action::SetBuffer, title, template.into_iter().chain([(object, paths)]).collect())
            .await
    }

    async fn propose_deletion(&self, caller: &Caller, namespace: &str, name: &str) -> AppResult<u64> {
        let (_, object) = self.find(caller, Role::Proposer, namespace, name)?;
        self.changes.propose_deletion(caller, Action::SetBuffer, format!("Delete buffer {name}"), &object).await
    }
}
