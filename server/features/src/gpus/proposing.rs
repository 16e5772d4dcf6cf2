//! From advice and plans to the items of a change.

use plimsoll_changes::action::{GpuSwap, ObjectWrite, Writes};
use plimsoll_changes::objects::field;
use plimsoll_changes::{Action, Item, Operation};
use plimsoll_cluster::{Address, Json, Kind, reconciler};
use plimsoll_common::input;
use plimsoll_engine::inventory::NODE_POOL;
use plimsoll_engine::mig::{CONFIG, PRODUCT, is_gpu_resource, resource_for};
use plimsoll_model::{AppError, AppResult, Basis, Caller, Delivery, FieldEdit, GpuProposal, Role, Target, WorkloadId};
use serde_json::{Value, json};

use super::GpuService;
use super::mig_config::OWN_PREFIX;
use super::survey::{Sized, Survey};

const MOST_STEPS: usize = 200;

impl Survey {
    /// The NodePool of a node that has a layout of Plimsoll's.
    pub fn node_pool_for(&self, node: &str) -> Option<&str> {
        self.boards.get(node)?;
        self.node(node)
            .label(CONFIG)
            .filter(|config| config.starts_with(OWN_PREFIX))
            .and(self.node(node).label(NODE_POOL))
    }

    pub fn changing(&self, id: &WorkloadId) -> AppResult<&Sized> {
        let found = self.sized.iter().find(|sized| sized.row.id() == *id);
        let sized = found.ok_or_else(|| AppError::NotFound(format!("There is no {id} with a GPU.")))?;
        if sized.row.changes {
            Ok(sized)
        } else {
            Err(AppError::Invalid(format!("{id} stays as it is. {}", sized.row.reason)))
        }
    }
}

impl GpuService {
    pub(super) async fn swap(&self, survey: &Survey, Sized { row, node, advised, .. }: &Sized) -> AppResult<Item> {
        let workload = &survey.results.inventory.workloads[&row.id()];
        let fixed = || {
            AppError::Invalid(format!("{} has no template whose GPU can be changed. A Job's is fixed.", workload.id))
        };
        let template = workload.template.as_ref().filter(|_| row.kind != "Job").ok_or_else(fixed)?;
        let (hardware, shape) =
            node.as_ref().map(|name| &survey.boards[name].hardware).zip(*advised).ok_or_else(fixed)?;
        let path: Vec<String> = template.path.iter().map(|&step| step.into()).collect();
        let mut target =
            Target { api_version: template.api_version.clone(), id: template.holder.clone(), uid: String::new(), path };
        let live = self.changes.live(&Address::from(&target)).await?.ok_or_else(fixed)?;
        target.uid = live.uid().into();
        let at = |names: &[&str]| {
            target.path.iter().cloned().chain(names.iter().map(|&name| name.into())).collect::<Vec<_>>()
        };
        let edit = |path: Vec<String>, after: Value| FieldEdit { before: field(&live, &path).clone(), path, after };
        let mut fields = Vec::new();
        if hardware.is_single && survey.slicer.is_none() {
            fields.push(edit(at(&["nodeSelector", PRODUCT]), hardware.product_with(shape).into()));
        }
        for section in ["limits", "requests"].into_iter().filter(|_| !hardware.is_single || survey.slicer.is_some()) {
            let list = ["containers", &format!("[{}]", row.container), "resources", section];
            let names = field(&live, &at(&list)).as_object().into_iter().flat_map(|entries| entries.keys());
            for old in names.filter(|name| is_gpu_resource(name) && **name != resource_for(row.profile.as_deref())) {
                let count = field(&live, &at(&list))[old].clone();
                fields.push(edit(at(&[&list[..], &[old]].concat()), Value::Null));
                fields.push(edit(at(&[&list[..], &[&resource_for(row.profile.as_deref())]].concat()), count));
            }
        }
        if fields.iter().all(|edit| edit.before == edit.after) {
            return Err(AppError::Conflict(format!(
                "The template of {} does not ask for what its pods hold. Wait for its rollout.",
                workload.id
            )));
        }
        let is_exported = reconciler(&live, Some(workload)).is_some() || self.cluster.is_read_only();
        let swap = GpuSwap {
            writes: Writes::new(vec![ObjectWrite { target: target.clone(), operation: Operation::Edit { fields } }]),
            server_flag: row.server_flag.clone().unwrap_or_default(),
            rollout: Default::default(),
        };
        Ok(Item {
            delivery: if is_exported { Delivery::Export } else { Delivery::Apply },
            ..Item::new(Action::SwapGpu(swap), row.id(), target)
        })
    }

    pub(super) async fn draft(&self, caller: &Caller, proposal: GpuProposal) -> AppResult<u64> {
        let GpuProposal { workload, group, node_pool_from, term, profile } = proposal;
        match &workload {
            Some(id) => input::require(caller, Role::Proposer, &id.namespace)?,
            None => input::require_everywhere(caller, Role::Proposer)?,
        }
        let survey = self.planner.survey(Basis { term, profile }).await?;
        let (title, items) = match (workload, group, node_pool_from) {
            (Some(id), None, None) => {
                let sized = survey.changing(&id)?;
                (
                    format!("Move {id} to {}", sized.row.profile.as_deref().unwrap_or_default()),
                    vec![self.swap(&survey, sized).await?],
                )
            }
            (None, Some(name), None) => (format!("Repartition {name}"), self.steps(&survey, &name).await?),
            (None, None, Some(node)) => {
                let name = survey.node_pool_for(&node).ok_or_else(|| {
                    AppError::Invalid(format!("{node} is not a NodePool's node with a layout of Plimsoll's."))
                })?;
                // Under `single` pods select the product, which Karpenter knows only from the NodePool.
                let keys = if survey.boards[&node].hardware.is_single { &[CONFIG, PRODUCT][..] } else { &[CONFIG] };
                let labels: Value = keys.iter().map(|&key| (key, survey.node(&node).label(key))).collect();
                let pool = json!({
                    "apiVersion": Kind::NODE_POOL.api_version, "kind": "NodePool", "metadata": {"name": name},
                    "spec": {"template": {"metadata": {"labels": labels}}}
                });
                let path = |&key| ["spec", "template", "metadata", "labels", key].map(String::from).into();
                return crate::nodes::node_pool_kind::propose_node_pool(
                    &self.changes,
                    caller,
                    pool,
                    keys.iter().map(path).collect(),
                )
                .await;
            }
            _ => return Err(AppError::Invalid("Name exactly one of workload, group and node_pool_from.".into())),
        };
        self.changes.propose_items(caller, title, items, 1).await
    }

    async fn steps(&self, survey: &Survey, name: &str) -> AppResult<Vec<Item>> {
        let group = tokio::task::block_in_place(|| survey.groups()).into_iter().find(|group| group.name == name);
        let group = group.ok_or_else(|| AppError::NotFound(format!("There is no group {name}.")))?;
        match group.layouts_by_node.len() + group.swaps.len() {
            0 => return Err(AppError::Invalid("Nothing would change.".into())),
            1..=MOST_STEPS => {}
            steps => {
                return Err(AppError::Invalid(format!(
                    "The plan has {steps} steps, and a change takes {MOST_STEPS}. Split the pool."
                )));
            }
        }
        let mut items = Vec::new();
        for (node, shapes) in &group.layouts_by_node {
            let live = self
                .changes
                .live(&Address { kind: Kind::NODE, namespace: String::new(), name: node.to_string() })
                .await?;
            let [before, after] = survey.layouts(node, shapes);
            let live = live.ok_or_else(|| AppError::Conflict(format!("Node {node} is gone.")))?;
            items.push(super::items::repartition_item(&live, before, after));
        }
        for sized in group.swaps {
            items.push(self.swap(survey, sized).await?);
        }
        Ok(items)
    }
}
