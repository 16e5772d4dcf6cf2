//! A stand-in for every node's kubelet. No container runs: bound pods become ready, Jobs' pods succeed, and deleted
//! pods go. A resize is reported a round after it is asked for, unless the pod's annotation `stand-in/resize` says that
//! it is `Deferred` or `Infeasible`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::{Value, json};

use crate::process::Background;
use crate::vpa::items;

const ROUND: Duration = Duration::from_millis(300);

pub struct Kubelet {
    _running: Background,
}

impl Kubelet {
    pub fn start(kubeconfig: PathBuf) -> Self {
        Self { _running: Background::spawn(async move { run(client(kubeconfig).await).await }) }
    }
}

pub(crate) async fn client(kubeconfig: PathBuf) -> Client {
    let file = Kubeconfig::read_from(kubeconfig).expect("the cluster wrote it");
    let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.expect("it is valid");
    Client::try_from(config).expect("it is valid")
}

fn pod_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Pod"))
}

async fn run(client: Client) {
    let all = Api::<DynamicObject>::all_with(client.clone(), &pod_resource());
    let mut events = watcher::watcher(all, watcher::Config::default().fields("spec.nodeName!=")).boxed();
    let mut rounds = tokio::time::interval(ROUND);
    rounds.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut changed = BTreeMap::new();
    loop {
        tokio::select! {
            Some(event) = events.next() => match event {
                Ok(Event::Apply(pod) | Event::InitApply(pod)) => _ = changed.insert(pod.uid(), pod),
                Ok(Event::Delete(pod)) => _ = changed.remove(&pod.uid()),
                Ok(Event::Init | Event::InitDone) => {}
                Err(_) => tokio::time::sleep(ROUND).await,
            },
            _ = rounds.tick() => {
                for (uid, pod) in std::mem::take(&mut changed) {
                    // It is tried again next round, unless the watch brings a newer one first.
                    if sync(&client, &pod).await.is_err() {
                        changed.insert(uid, pod);
                    }
                }
            }
        }
    }
}

async fn sync(client: &Client, pod: &DynamicObject) -> kube::Result<()> {
    let namespace = pod.namespace().unwrap_or_default();
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &pod_resource());
    if pod.metadata.deletion_timestamp.is_some() {
        // A StatefulSet's next pod has the same name.
        let same_pod = kube::api::Preconditions { uid: pod.uid(), resource_version: None };
        api.delete(&pod.name_any(), &DeleteParams::default().grace_period(0).preconditions(same_pod)).await?;
    } else if let Some(mut patch) =
        if pod.data["status"]["phase"] == "Pending" { Some(started(pod)) } else { resized(pod) }
    {
        patch["metadata"] = json!({"resourceVersion": pod.resource_version()});
        api.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

/// The status after an attempt to resize, if that differs from the present one.
fn resized(pod: &DynamicObject) -> Option<Value> {
    let old = pod.data.get("status").filter(|status| status["phase"] == "Running")?;
    let mut status = old.clone();
    for reported in status.get_mut("containerStatuses")?.as_array_mut()? {
        let wanted =
            items(&pod.data["spec"]["containers"]).iter().find(|container| container["name"] == reported["name"])?;
        reported["resources"] = wanted["resources"].clone();
    }
    let is_asked = status != *old;
    let mut conditions = items(&old["conditions"]).to_vec();
    conditions.retain(|condition| condition["type"] != "PodResizePending");
    if let Some(reason) = pod.annotations().get("stand-in/resize").filter(|_| is_asked) {
        status = old.clone();
        let since = &old["startTime"];
        conditions.push(json!({
            "type": "PodResizePending", "status": "True", "reason": reason, "lastProbeTime": null,
            "lastTransitionTime": since
        }));
    }
    status["conditions"] = conditions.into();
    (status != *old).then(|| json!({"status": status}))
}

fn started(pod: &DynamicObject) -> Value {
    if pod.owner_references().iter().any(|owner| owner.kind == "Job") {
        return json!({"status": {"phase": "Succeeded"}});
    }
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let container = |container: &Value| {
        // The API server takes `resources` as the sign that this kubelet can resize.
        let state = json!({"running": {"startedAt": now}});
        json!({
            "name": container["name"], "image": container["image"], "imageID": "", "ready": true, "restartCount": 0,
            "state": state, "resources": container["resources"]
        })
    };
    let containers: Value = pod.data["spec"]["containers"].as_array().into_iter().flatten().map(container).collect();
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|condition| json!({"type": condition, "status": "True", "lastTransitionTime": now}));
    json!({
        "status": {
            "phase": "Running", "podIP": "127.0.0.1", "startTime": now, "conditions": conditions,
            "containerStatuses": containers
        }
    })
}
