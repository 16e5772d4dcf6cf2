//! A stand-in for VPA's updater and webhook, following their published rules. The webhook's part is played by resizing
//! a pod as soon as it is first seen. It leaves alone a pod that is annotated `stand-in/overwritten`, as when a later
//! webhook puts the template's values back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, EvictParams, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::process::Background;
use crate::{Cluster, User, definition, eventually, kubelet};

const RESOURCES: [&str; 2] = ["cpu", "memory"];

/// What the updater has done in one namespace.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Disruptions {
    pub evicted: usize,
    pub resized: usize,
}

type Tally = Arc<Mutex<BTreeMap<String, Disruptions>>>;

pub struct Vpa {
    tally: Tally,
    _running: Background,
}

impl Vpa {
    pub fn install(cluster: &Cluster) -> Self {
        cluster.apply(&definition("vpa.yaml", "autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "Namespaced"));
        cluster.kubectl("run vpa-updater -n kube-system --image=updater --labels=app=vpa-updater");
        let kubeconfig = cluster.kubeconfig(User::Admin);
        let tally = Tally::default();
        let shared = tally.clone();
        let work = async move {
            let client = kubelet::client(kubeconfig).await;
            let mut seen = BTreeSet::new();
            loop {
                // What fails is tried again on the next round.
                _ = round(&client, &mut seen, &shared).await;
                tokio::time::sleep(Duration::from_millis(700)).await;
            }
        };
        let vpa = Self { tally, _running: Background::spawn(work) };
        cluster.kubectl("wait -n kube-system pod/vpa-updater --for=condition=Ready --timeout=120s");
        eventually("the webhook holds its Lease", || {
            cluster.try_kubectl(&["get", "lease/vpa-admission-controller", "-n=kube-system"], "").ok()
        });
        vpa
    }

    pub fn disruptions(&self, namespace: &str) -> Disruptions {
        self.tally.lock().unwrap().get(namespace).copied().unwrap_or_default()
    }
}

pub(crate) fn api(client: &Client, (group, kind): (&str, &str), namespace: Option<&str>) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    namespace.map_or_else(
        || Api::all_with(client.clone(), &resource),
        |entry| Api::namespaced_with(client.clone(), entry, &resource),
    )
}

pub(crate) async fn list(api: &Api<DynamicObject>) -> kube::Result<Vec<Value>> {
    Ok(api.list(&ListParams::default()).await?.into_iter().map(|object| json!(object)).collect())
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// In thousandths. The tests use no other suffixes.
fn millis(quantity: &Value) -> Option<f64> {
    let text = quantity.as_str()?;
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = ["", "Ki", "Mi", "Gi"].iter().position(|known| *known == suffix);
    Some(
        number.parse::<f64>().ok()?
            * power.map_or(if suffix == "M" { 1e9 } else { 1.0 }, |power| 1e3 * 1024f64.powi(power as i32)),
    )
}

async fn round(client: &Client, seen: &mut BTreeSet<String>, tally: &Tally) -> kube::Result<()> {
    let renewed = jiff::Timestamp::now().strftime("%FT%T%.6fZ").to_string();
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "vpa-admission-controller"},
        "spec": {"renewTime": renewed}
    });
    let leases = api(client, ("coordination.k8s.io", "Lease"), Some("kube-system"));
    leases.patch("vpa-admission-controller", &PatchParams::apply("webhook"), &Patch::Apply(lease)).await?;

    for vpa in list(&api(client, ("autoscaling.k8s.io", "VerticalPodAutoscaler"), None)).await? {
        let namespace = text(&vpa["metadata"]["namespace"]);
        let target = &vpa["spec"]["targetRef"];
        let mode = vpa["spec"]["updatePolicy"]["updateMode"].as_str().unwrap_or("Recreate");
        let Ok(owner) = api(client, ("apps", text(&target["kind"])), Some(namespace)).get(text(&target["name"])).await
        else {
            continue;
        };
        let pods = api(client, ("", "Pod"), Some(namespace));
        let ranges = list(&api(client, ("", "LimitRange"), Some(namespace))).await?;
        let mut targeted = list(&pods).await?;
        targeted.retain(|pod| {
            pod["metadata"]["labels"]["app"] == target["name"] && pod["metadata"]["deletionTimestamp"].is_null()
        });

        let is_new_vpa = seen.insert(text(&vpa["metadata"]["uid"]).into());
        let replicas = owner.data["spec"]["replicas"].as_u64().unwrap_or(0) as usize;
        let running = targeted.iter().filter(|pod| pod["status"]["phase"] != "Pending").count();
        // As an updater does that runs with `--min-replicas=1`.
        let least = vpa["spec"]["updatePolicy"]["minReplicas"].as_u64().unwrap_or(1) as usize;
        let mut allowed = if targeted.len() < least {
            0
        } else {
            running.saturating_sub(replicas - (replicas / 2).max(1).min(replicas))
        };
        for pod in &targeted {
            let name = text(&pod["metadata"]["name"]);
            let is_new = seen.insert(text(&pod["metadata"]["uid"]).into()) && !is_new_vpa;
            let Some((patch, is_due)) = judge(&vpa, pod, &ranges).filter(|_| mode != "Off") else { continue };
            let resize = async || {
                pods.patch_subresource("resize", name, &PatchParams::default(), &Patch::Strategic(&patch)).await
            };
            if is_new {
                // The kubelet may be writing to it at the same moment.
                let is_overwritten = pod["metadata"]["annotations"].get("stand-in/overwritten").is_some();
                if !is_overwritten && resize().await.is_err() {
                    seen.remove(text(&pod["metadata"]["uid"]));
                }
            } else if is_due && allowed > 0 && mode != "Initial" {
                allowed -= 1;
                if mode == "InPlaceOrRecreate" && resize().await.is_ok() {
                    tally.lock().unwrap().entry(namespace.into()).or_default().resized += 1;
                } else {
                    let typed = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(client.clone(), namespace);
                    typed.evict(name, &EvictParams::default()).await?;
                    tally.lock().unwrap().entry(namespace.into()).or_default().evicted += 1;
                }
            }
        }
    }
    Ok(())
}

/// The least maximum among the LimitRanges. A pod's counts as its container's, which is right for a pod of one.
fn maximum(ranges: &[Value], resource: &str) -> Option<f64> {
    let rules = ranges.iter().flat_map(|range| items(&range["spec"]["limits"]));
    rules.filter_map(|rule| millis(&rule["max"][resource])).reduce(f64::min)
}

/// The pod's new resources, and whether the updater acts on it. It is taken to be over 12 hours old.
fn judge(vpa: &Value, pod: &Value, ranges: &[Value]) -> Option<(Value, bool)> {
    let mut containers = Vec::new();
    let mut is_outside = false;
    let mut totals = [(0.0, 0.0); 2];
    for advice in vpa["status"]["recommendation"]["containerRecommendations"].as_array()? {
        let name = &advice["containerName"];
        let container = items(&pod["spec"]["containers"]).iter().find(|entry| entry["name"] == *name)?;
        let policy = items(&vpa["spec"]["resourcePolicy"]["containerPolicies"])
            .iter()
            .find(|entry| entry["containerName"] == *name);
        let is_requests_only = policy.is_some_and(|policy| policy["controlledValues"] == "RequestsOnly");
        let mut resources = json!({});
        for (resource, total) in RESOURCES.into_iter().zip(&mut totals) {
            let [request, limit] = ["requests", "limits"].map(|side| millis(&container["resources"][side][resource]));
            let cap = limit.filter(|_| is_requests_only).unwrap_or(f64::MAX);
            // VPA holds the request to where a scaled limit would fit, even if it scales no limit.
            let fitting =
                maximum(ranges, resource).zip(limit).map(|(max, limit)| max * request.unwrap_or(limit) / limit);
            let cap = fitting.map_or(cap, |fitting| cap.min(fitting.floor()));
            let [target, lower, upper] =
                ["target", "lowerBound", "upperBound"].map(|field| Some(millis(&advice[field][resource])?.min(cap)));
            let Some(target) = target else { continue };
            is_outside |= request.is_none() || request < lower || upper.is_some_and(|upper| request > Some(upper));
            *total = (total.0 + request.unwrap_or(0.0), total.1 + target);
            resources["requests"][resource] = format!("{target}m").into();
            if let Some(limit) = limit.filter(|_| !is_requests_only) {
                resources["limits"][resource] =
                    format!("{}m", (limit * (target / request.unwrap_or(limit))).round()).into();
            }
        }
        containers.push(json!({"name": name, "resources": resources}));
    }
    let difference: f64 =
        totals.iter().map(|(request, target)| (request - target).abs() / f64::max(*request, 1.0)).sum();
    let was_killed = items(&pod["status"]["containerStatuses"])
        .iter()
        .any(|entry| entry["lastState"]["terminated"]["reason"] == "OOMKilled");
    Some((
        json!({"spec": {"containers": containers}}),
        is_outside || difference >= 0.1 || (was_killed && difference > 0.0),
    ))
}
