//! What each buffer asks for, what it gets, and where there is room for it.

use std::collections::BTreeMap;

use plimsoll_cluster::resources::buffers::{BufferSpec, BufferStatus};
use plimsoll_cluster::resources::karpenter::NodePoolSpec;
use plimsoll_cluster::resources::numbers;
use plimsoll_cluster::{Json, Kind, Sections};
use plimsoll_engine::buffer::{Rule, quota_room, times};
use plimsoll_engine::inventory::{BUFFER_LABEL, Inventory, NODE_POOL, Pod, Workload};
use plimsoll_engine::placement::{PlacedPod, Policy, Simulator, as_they_are};
use plimsoll_model::{Amount, BufferRow, Provider, WorkloadId, format};
use serde_json::Value;

use super::chunk::{Chunk, workload_of};
use super::resource::{self, ACTIVE, Plan};
use super::{BufferOptions, placeholders};

/// More chunks than this are not looked for room for.
const MOST_SIMULATED: usize = 2_000;

#[derive(Clone)]
pub struct Assessed {
    pub object: Value,
    pub chunk: Result<Chunk, String>,
    pub row: BufferRow,
    /// What `spec.replicas` should be, where Plimsoll keeps it.
    pub plain: Option<usize>,
    pub is_limited_by_quota: bool,
    /// The cluster did not answer about its shape, so its placeholders stay as they are.
    pub is_unsure: bool,
}

/// Buffers are served oldest first, from their namespace's quota and from the caps.
pub struct Assessor<'a> {
    pub inventory: &'a Inventory,
    pub provider: Provider,
    pub options: &'a BufferOptions,
    pub now: i64,
}

impl Assessor<'_> {
    pub fn assess(&self, object: Value, chunk: Result<Chunk, String>, earlier: &[Assessed]) -> Assessed {
        let template =
            || format!("PodTemplate {}", object.spec::<BufferSpec>().pod_template_ref.unwrap_or_default().name);
        let row = BufferRow {
            namespace: object.namespace().into(),
            name: object.name().into(),
            source: workload_of(&object).map_or_else(template, |id| format!("{} {}", id.kind, id.name)),
            chunk: chunk.as_ref().ok().map(|chunk| chunk.shape.requests()),
            wanted: 0,
            count: 0,
            mean_count: 0.0,
            schedules: Vec::new(),
            fitting: None,
            nodes: Vec::new(),
            reasons: Vec::new(),
        };
        let mut assessed = Assessed { object, chunk, row, plain: None, is_limited_by_quota: false, is_unsure: false };
        if let Err(why) = self.count(&mut assessed, earlier) {
            assessed.row.reasons.push(why.clone());
            assessed.chunk = Err(why);
        }
        assessed
    }

    fn count(
        &self,
        Assessed { object, chunk, row, plain, is_limited_by_quota, .. }: &mut Assessed,
        earlier: &[Assessed],
    ) -> Result<(), String> {
        let chunk = chunk.as_ref().map_err(String::clone)?;
        let mut size = resource::size(object);
        *plain = Plan::of(object)?.map(|plan| plan.count(chunk.replicas, self.now)).transpose()?;
        size.replicas = plain.or(size.replicas);
        let by_rule = size.count(resource::rule(self.provider), chunk.replicas, &chunk.shape)?;
        row.wanted = size.count(Rule::Documented, chunk.replicas, &chunk.shape).unwrap_or(by_rule);
        let strategy = object.spec::<BufferSpec>().provisioning_strategy.unwrap_or(ACTIVE.into());
        if strategy != ACTIVE && self.provider != Provider::Karpenter {
            return Err(format!("The strategy {strategy} is unknown here."));
        }
        // A later Cluster Autoscaler follows the documented rule, and shows that in the status.
        row.count = if self.provider == Provider::ClusterAutoscaler
            && object.status::<BufferStatus>().replicas == Some(row.wanted)
        {
            row.wanted
        } else {
            by_rule
        };
        if row.count != row.wanted {
            row.reasons.push(format!(
                "{} counts this as {}. A plain count means the same everywhere.",
                self.provider.label(),
                row.count
            ));
        }
        let others = || earlier.iter().filter_map(|assessed| Some((assessed, assessed.chunk.as_ref().ok()?)));
        let neighbours: Vec<_> = others()
            .filter(|(other, _)| other.row.namespace == row.namespace)
            .map(|(assessed, chunk)| (&chunk.shape, assessed.row.count))
            .collect();
        let quota = quota_room(self.inventory, &row.namespace, &chunk.shape, &neighbours)
            .filter(|_| self.provider != Provider::Karpenter);
        *is_limited_by_quota = quota.as_ref().is_some_and(|(room, _)| *room < row.count);
        let mut bounds: Vec<_> = quota.into_iter().collect();
        if self.provider == Provider::Plimsoll {
            let BufferOptions { buffer_max_pods, buffer_max_cpu, buffer_max_memory, buffer_max_gpus, .. } =
                *self.options;
            type Part = fn(&Chunk) -> f64;
            let caps: [(f64, Part, &str); 4] = [
                (buffer_max_pods.into(), |_| 1.0, "--buffer-max-pods"),
                (buffer_max_cpu, |chunk| chunk.shape.requests().cores, "--buffer-max-cpu"),
                (buffer_max_memory, Chunk::bytes, "--buffer-max-memory"),
                (buffer_max_gpus.into(), Chunk::gpus, "--buffer-max-gpus"),
            ];
            let taken = |of: Part| others().map(|(assessed, chunk)| of(chunk) * assessed.row.count as f64).sum::<f64>();
            bounds.extend(
                caps.into_iter()
                    .filter(|(_, part, _)| part(chunk) > 0.0)
                    .map(|(cap, of, flag)| (times(cap - taken(of), of(chunk)), format!("the cap {flag}"))),
            );
            if chunk.spec.preemption_policy.as_deref() == Some("Never")
                || chunk.spec.priority.is_some_and(|priority| priority <= placeholders::PRIORITY)
            {
                row.count = 0;
                return Err("Its pods cannot preempt a placeholder, so the room would never reach them.".into());
            }
        }
        let tightest = bounds.into_iter().min();
        if let Some((room, what)) = tightest.as_ref().filter(|(room, _)| *room < row.count) {
            row.reasons.push(format!("There is room for {room} under {what}."));
            row.count = *room;
        }
        row.mean_count = row.count as f64;
        if let Some(plan) = Plan::of(object)?.filter(|plan| !plan.schedules.trim().is_empty()) {
            let room = tightest.map_or(usize::MAX, |(room, _)| room);
            row.schedules =
                plan.schedules.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect();
            row.mean_count = 0.0;
            for (count, share) in plan.counts_ahead(chunk.replicas, self.now)? {
                size.replicas = Some(count);
                let kept = size.count(resource::rule(self.provider), chunk.replicas, &chunk.shape)?.min(room);
                row.mean_count += kept as f64 * share;
            }
        }
        Ok(())
    }

    /// Finds the room. Returns, as pods, the chunks that have room and that no placeholder holds.
    pub fn place(&self, all: &mut [Assessed], sections: &Sections, is_partial: bool) -> Vec<Workload> {
        let inventory = self.inventory;
        let mut chunks: Vec<_> = all.iter().map(|assessed| self.pods_of(assessed)).collect();
        let placed_pods: Vec<_> = chunks
            .iter()
            .flat_map(|workload| {
                workload.pods.iter().map(move |pod| PlacedPod::new(inventory, workload, pod, &as_they_are))
            })
            .collect();
        let real: Vec<_> = PlacedPod::all(inventory, &as_they_are)
            .filter(|placed| placed.pod.node.is_some() || !placed.pod.labels.contains_key(BUFFER_LABEL))
            .collect();
        let mut ids = real.len()..;
        let mut simulator = Simulator::new(inventory, [real, placed_pods].concat());
        let waiting: Vec<_> = simulator.pending().into_iter().filter(|pod| !ids.contains(pod)).collect();
        simulator.place_most(&waiting);
        let mut places = Vec::new();
        for (assessed, workload) in all.iter_mut().zip(&chunks) {
            let mut nodes = BTreeMap::<String, usize>::new();
            let pods = ids.by_ref().take(workload.pods.len()).collect::<Vec<_>>();
            let found: Vec<_> = pods
                .iter()
                .map_while(|&pod| simulator.place(pod, Policy::Scheduler).map(|node| simulator.name(node).to_owned()))
                .collect();
            for node in self.holders(assessed).chain(found.iter().cloned()) {
                *nodes.entry(node).or_default() += 1;
            }
            if let Some((&pod, chunk)) = pods.get(found.len()).zip(assessed.chunk.as_ref().ok()).filter(|_| !is_partial)
            {
                assessed
                    .row
                    .reasons
                    .push(format!("No node has room for the next chunk: {}.", simulator.explain(pod).reason));
                assessed.row.reasons.extend(full_pools(sections, chunk));
            }
            let is_known = inventory.nodes.is_some() && !is_partial;
            assessed.row.fitting = is_known.then(|| nodes.values().sum::<usize>().min(assessed.row.count));
            assessed.row.nodes = nodes.into_iter().filter(|_| is_known).collect();
            places.push(found);
        }
        drop(simulator);
        for (workload, nodes) in chunks.iter_mut().zip(places) {
            workload.pods.truncate(nodes.len());
            for (pod, node) in workload.pods.iter_mut().zip(nodes) {
                pod.node = Some(node);
            }
        }
        chunks.retain(|workload| {
            !workload.pods.is_empty() && matches!(self.provider, Provider::Karpenter | Provider::ClusterAutoscaler)
        });
        chunks
    }

    /// The node of each of its placeholders.
    fn holders(&self, assessed: &Assessed) -> impl Iterator<Item = String> + use<'_> {
        let id = WorkloadId::new(&self.options.buffer_namespace, "Deployment", &placeholders::name(&assessed.object));
        self.inventory
            .workloads
            .get(&id)
            .into_iter()
            .flat_map(Workload::active_pods)
            .filter(|pod| !pod.terminating)
            .filter_map(|pod| pod.node.clone())
    }

    fn pods_of(&self, assessed: &Assessed) -> Workload {
        let missing = assessed.row.count.saturating_sub(self.holders(assessed).count()).min(MOST_SIMULATED);
        let pod = |(index, chunk): (usize, &Chunk)| Pod {
            name: format!("{}, chunk {index}", assessed.row.name),
            labels: [(BUFFER_LABEL.into(), assessed.row.name.clone())].into(),
            shape: chunk.shape.clone(),
            ready: true,
            ..Pod::default()
        };
        let pods = (1..=missing).zip(assessed.chunk.iter().cycle()).map(pod).collect();
        Workload {
            id: WorkloadId::new(&assessed.row.namespace, "CapacityBuffer", &assessed.row.name),
            pods,
            ..Workload::default()
        }
    }
}

/// The NodePools that could give the chunk a node but for their limits.
fn full_pools(sections: &Sections, chunk: &Chunk) -> Vec<String> {
    let Amount { cores, bytes } = chunk.shape.requests();
    let wanted = chunk.shape.placement.nodes.selector.get(NODE_POOL);
    let pools = sections
        .objects(&Kind::NODE_POOL)
        .into_iter()
        .flatten()
        .filter(|pool| wanted.is_none_or(|name| name == pool.name()));
    let full = pools.filter_map(|pool| {
        let limits = numbers(&pool.spec::<NodePoolSpec>().limits);
        let used = pool.status::<plimsoll_cluster::resources::karpenter::NodePoolStatus>().used();
        let mut needs = [("cpu", cores), ("memory", bytes), ("nodes", 1.0)].into_iter();
        let (name, _) = needs.find(|&(name, need)| {
            limits.get(name).is_some_and(|limit| used.get(name).unwrap_or(&0.0) + need > *limit)
        })?;
        Some(format!(
            "NodePool {} is at its {name} limit, with {}.",
            pool.name(),
            format::count(*used.get("nodes").unwrap_or(&0.0) as usize, "node")
        ))
    });
    full.collect()
}
