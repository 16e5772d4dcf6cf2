//! Reading and writing VerticalPodAutoscaler objects.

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
pub struct Vpa(pub Value);

fn key(resource: Resource) -> &'static str {
    if resource == Resource::Cpu { "cpu" } else { "memory" }
}

impl Vpa {
    pub async fn list(cluster: &dyn Cluster) -> ClusterResult<Vec<Self>> {
        Ok(cluster.list(&Kind::VPA, None).await?.into_iter().map(Self).collect())
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }

    pub fn target(&self) -> WorkloadId {
        let target = &self.0["spec"]["targetRef"];
        WorkloadId::new(self.0.namespace(), target["kind"].text(), target["name"].text())
    }

    pub fn update_mode(&self) -> &str {
        self.0["spec"]["updatePolicy"]["updateMode"].as_str().unwrap_or("Recreate")
    }

    pub fn updater(&self) -> Updater {
        let least_replicas = match self.update_mode() {
            "Off" | "Initial" => usize::MAX,
            _ => self.0["spec"]["updatePolicy"]["minReplicas"].count().map_or(2, |least| least as usize),
        };
        Updater { least_replicas, is_advisory: self.update_mode() == "Off", is_down: false }
    }

    /// One that is `Off` sets no pod, as Goldilocks' do not.
    pub fn competes_for(&self, workload: &WorkloadId) -> bool {
        self.update_mode() != "Off" && self.target() == *workload
    }

    pub fn recommender(&self) -> &str {
        self.0["spec"]["recommenders"][0]["name"].text()
    }

    /// Whether a user wrote it, and named this recommender.
    pub fn is_served_by(&self, recommender: &str) -> bool {
        self.recommender() == recommender && self.annotation(INSTALLATION).is_none()
    }

    pub fn owner(&self) -> Option<Owner> {
        let condition = self.0["status"]["conditions"].items().iter().find(|condition| condition["type"] == OWNER)?;
        Some(Owner { installation: condition["reason"].text().into(), host: condition["message"].text().into() })
    }

    /// A patch of the status.
    pub fn owned_by(&self, owner: &Owner) -> json_patch::Patch {
        let mut status = self.0["status"].clone();
        let others = status["conditions"].items().iter().filter(|condition| condition["type"] != OWNER);
        status["conditions"] = others.cloned().chain([owner_condition(owner)]).collect();
        self.patch([("/status", status)])
    }

    /// Whether a pod can lie outside its recommendation.
    pub fn has_bounds(&self) -> bool {
        self.0["status"]["recommendation"]["containerRecommendations"][0].get("lowerBound").is_some()
    }

    pub fn is_kruizes(&self) -> bool {
        self.recommender().eq_ignore_ascii_case("kruize")
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][name].as_str()
    }

    /// Of several on one target, VPA obeys the least.
    pub fn seniority(&self) -> impl Ord {
        (self.0["metadata"]["creationTimestamp"].time(), self.name())
    }

    /// A policy that names the container replaces the one for `*` whole.
    pub fn rule(&self, container: &str) -> Option<Rule> {
        let policies = self.0["spec"]["resourcePolicy"]["containerPolicies"].items();
        let named = |name: &str| policies.iter().find(|policy| policy["containerName"] == name);
        let policy = named(container).or(named("*")).unwrap_or(&Value::Null);
        let bounds = |list: &Value| {
            let [cpu, memory] =
                Resource::BOTH.map(|resource| list[key(resource)].quantity().filter(|&value| value > 0.0));
            Requests { cpu, memory }
        };
        let is_controlled = |resource: &Resource| {
            policy["controlledResources"].as_array().is_none_or(|listed| listed.contains(&key(*resource).into()))
        };
        (policy["mode"] != "Off").then(|| Rule {
            resources: Resource::BOTH.into_iter().filter(is_controlled).collect(),
            min: bounds(&policy["minAllowed"]),
            max: bounds(&policy["maxAllowed"]),
            scales_limits: policy["controlledValues"] != "RequestsOnly",
        })
    }

    /// Sets `fields`, by JSON pointer, if the object is still as it was read.
    pub fn patch(&self, fields: impl IntoIterator<Item = (&'static str, Value)>) -> json_patch::Patch {
        conditional(&self.0, fields)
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
