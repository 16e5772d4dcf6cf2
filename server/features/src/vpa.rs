//! Reading and writing VerticalPodAutoscaler objects.

use plimsoll_cluster::resources::vpa::{VpaSpec, VpaStatus};
use plimsoll_cluster::resources::{ResourceList, numbers};
use plimsoll_cluster::{Cluster, ClusterResult, Json, Kind, conditional};
use plimsoll_engine::inventory::{Resource, Workload};
use plimsoll_engine::steering::{Requests, Rule, Rules, Targets, Updater};
use plimsoll_model::{Mode, WorkloadId, format};
use serde_json::{Map, Value, json};

use crate::ownership::Owner;

/// Names the database whose experiment this is, so that another Plimsoll never takes it for an orphan of its own.
pub const INSTALLATION: &str = "plimsoll.io/installation";
pub const EXPERIMENT: &str = "plimsoll.io/experiment";
/// The condition that names the install that serves a user's VPA, of which only the status is ever written.
const OWNER: &str = "PlimsollOwner";
pub const IN_PLACE: &str = "InPlaceOrRecreate";

#[derive(Clone)]
pub struct Vpa {
    pub object: Value,
    spec: VpaSpec,
    pub status: VpaStatus,
}

fn key(resource: Resource) -> &'static str {
    if resource == Resource::Cpu { "cpu" } else { "memory" }
}

impl Vpa {
    pub fn new(object: Value) -> Self {
        Self { spec: object.spec(), status: object.status(), object }
    }
    pub async fn list(cluster: &dyn Cluster) -> ClusterResult<Vec<Self>> {
        Ok(cluster.list(&Kind::VPA, None).await?.into_iter().map(Self::new).collect())
    }

    pub fn name(&self) -> &str {
        self.object.name()
    }

    pub fn target(&self) -> WorkloadId {
        self.spec.target_ref.id(self.object.namespace())
    }

    pub fn update_mode(&self) -> &str {
        self.spec.update_policy.update_mode.as_deref().unwrap_or("Recreate")
    }

    pub fn updater(&self) -> Updater {
        let least_replicas = match self.update_mode() {
            "Off" | "Initial" => usize::MAX,
            _ => self.spec.update_policy.min_replicas.unwrap_or(2),
        };
        Updater { least_replicas, is_advisory: self.update_mode() == "Off", is_down: false }
    }

    /// One that is `Off` sets no pod, as Goldilocks' do not.
    pub fn competes_for(&self, workload: &WorkloadId) -> bool {
        self.update_mode() != "Off" && self.target() == *workload
    }

    pub fn recommender(&self) -> &str {
        self.spec.recommenders.first().map_or("", |recommender| &recommender.name)
    }

    /// Whether a user wrote it, and named this recommender.
    pub fn is_served_by(&self, recommender: &str) -> bool {
        self.recommender() == recommender && self.annotation(INSTALLATION).is_none()
    }

    pub fn owner(&self) -> Option<Owner> {
        let condition = self.status.conditions.iter().find(|condition| condition.name == OWNER)?;
        Some(Owner { installation: condition.reason.clone(), host: condition.message.clone() })
    }

    /// A patch of the status.
    pub fn owned_by(&self, owner: &Owner) -> json_patch::Patch {
        self.patch([("/status", plimsoll_cluster::status_with(&self.object, owner_condition(owner)))])
    }

    /// Whether a pod can lie outside its recommendation.
    pub fn has_bounds(&self) -> bool {
        let mut containers = self.status.recommendation.iter().flat_map(|all| &all.container_recommendations);
        containers.next().is_some_and(|container| container.lower_bound.is_some())
    }

    pub fn is_kruizes(&self) -> bool {
        self.recommender().eq_ignore_ascii_case("kruize")
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.object.annotation(name)
    }

    /// Of several on one target, VPA obeys the least.
    pub fn seniority(&self) -> impl Ord {
        (self.object.created_at(), self.name())
    }

    /// A policy that names the container replaces the one for `*` whole.
    pub fn rule(&self, container: &str) -> Option<Rule> {
        let policies = &self.spec.resource_policy.container_policies;
        let named = |name: &str| policies.iter().find(|policy| policy.container_name == name);
        let policy = named(container).or(named("*")).cloned().unwrap_or_default();
        let bounds = |list: &ResourceList| {
            let list = numbers(list);
            let [cpu, memory] =
                Resource::BOTH.map(|resource| list.get(key(resource)).copied().filter(|&bound| bound > 0.0));
            Requests { cpu, memory }
        };
        let is_controlled = |resource: &Resource| {
            policy.controlled_resources.as_ref().is_none_or(|listed| listed.iter().any(|name| name == key(*resource)))
        };
        (policy.mode != "Off").then(|| Rule {
            resources: Resource::BOTH.into_iter().filter(is_controlled).collect(),
            min: bounds(&policy.min_allowed),
            max: bounds(&policy.max_allowed),
            scales_limits: policy.controlled_values != "RequestsOnly",
        })
    }

    /// Sets `fields`, by JSON pointer, if the object is still as it was read.
    pub fn patch(&self, fields: impl IntoIterator<Item = (&'static str, Value)>) -> json_patch::Patch {
        conditional(&self.object, fields)
    }
}

pub fn owner_condition(owner: &Owner) -> Value {
    json!({"type": OWNER, "status": "True", "reason": owner.installation, "message": owner.host})
}

/// `Initial` touches no running pod, which is also what a Job needs.
pub fn update_mode(mode: Mode, workload: Option<&Workload>, is_paused: bool) -> &'static str {
    match mode {
        _ if is_paused || workload.is_some_and(Workload::runs_to_completion) => "Initial",
        Mode::Auto => IN_PLACE,
        _ => "Recreate",
    }
}

/// Sparing a single replica is only the updater's default, which a flag of its own can change.
pub fn update_policy(update_mode: &str) -> Value {
    json!({"updateMode": update_mode, "minReplicas": 2})
}

pub fn set_update_mode(manifest: &mut Value, update_mode: &str) {
    manifest["spec"]["updatePolicy"] = update_policy(update_mode);
}

/// An experiment's own bounds stay out of it: VPA would jump to them, where Plimsoll steps.
pub fn manifest(workload: &Workload, rules: &Rules, update_mode: &str, recommender: &str) -> Value {
    let policies = rules.iter().map(|(name, rule)| {
        let values = if rule.scales_limits { "RequestsAndLimits" } else { "RequestsOnly" };
        let resources: Vec<_> = rule.resources.iter().copied().map(key).collect();
        json!({"containerName": name, "controlledResources": resources, "controlledValues": values})
    });
    let policies: Vec<_> = policies.chain([json!({"containerName": "*", "mode": "Off"})]).collect();
    let id = &workload.id;
    let name: String = format!("plimsoll-{}-{}", id.kind.to_lowercase(), id.name).chars().take(253).collect();
    json!({
        "apiVersion": Kind::VPA.api_version, "kind": Kind::VPA.kind,
        "metadata": {"name": name.trim_end_matches(['-', '.']), "namespace": id.namespace},
        "spec": {
            "targetRef": {"apiVersion": workload.api_version, "kind": id.kind, "name": id.name},
            "recommenders": [{"name": recommender}],
            "updatePolicy": update_policy(update_mode),
            "resourcePolicy": {"containerPolicies": policies},
        },
    })
}

/// Without a `band` there are no bounds, and so no pod lies outside them.
pub fn recommendation(targets: &Targets, band: Option<f64>) -> Option<Value> {
    let container = |(name, target): (&String, &Requests)| {
        let scaled = |factor: f64, round: fn(f64) -> f64| -> Map<String, Value> {
            let cpu = target.cpu.map(|cores| format::cpu_quantity(round(cores * factor * 1000.0) / 1000.0));
            let memory = target.memory.map(|bytes| format::memory_quantity(round(bytes * factor) as u64));
            [("cpu", cpu), ("memory", memory)]
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?.into())))
                .collect()
        };
        let mut container = json!({"containerName": name, "target": scaled(1.0, f64::round)});
        if let Some(band) = band {
            // Rounded inwards, so that the value one millicore away is not taken in by the rounding.
            container["lowerBound"] = scaled(1.0 - band, f64::ceil).into();
            container["upperBound"] = scaled(1.0 + band, f64::floor).into();
        }
        container
    };
    (!targets.is_empty()).then(|| json!({"containerRecommendations": targets.iter().map(container).collect::<Value>()}))
}
