//! A stand-in for every node's kubelet. No container runs: bound pods become ready, Jobs' pods succeed, and deleted
//! pods go. A resize is reported a round after it is asked for, unless the pod's annotation `stand-in/resize` says that
//! it is `Deferred` or `Infeasible`.

use std::path::PathBuf;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, WatchParams,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::{Value, json};

use crate::process::Background;
use crate::vpa::items;

const BOUND: &str = "spec.nodeName!=";

pub struct Kubelet {
    _running: Background,
}

impl Kubelet {
    pub fn start(kubeconfig: PathBuf) -> Self {
        let work = async move {
            let client = client(kubeconfig).await;
            loop {
                // A pod that changes under us is seen again on the next round.
                _ = sync(&client).await;
                tokio::time::sleep(Duration::from_millis(300)).await;
            }
        };
        Self { _running: Background::spawn(work) }
    }
}

pub(crate) async fn client(kubeconfig: PathBuf) -> Client {
    let file = Kubeconfig::read_from(kubeconfig).expect("the cluster wrote it");
    let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.expect("it is valid");
    Client::try_from(config).expect("it is valid")
}

/// One round over the bound pods. It ends when one of them has changed, or after a few seconds.
async fn sync(client: &Client) -> kube::Result<()> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Pod"));
    let all = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let pods = all.list(&ListParams::default().fields(BOUND)).await?;
    let version = pods.metadata.resource_version.clone().unwrap_or_default();
    for pod in pods {
        let api =
            Api::<DynamicObject>::namespaced_with(client.clone(), &pod.namespace().unwrap_or_default(), &resource);
        if pod.metadata.deletion_timestamp.is_some() {
            api.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)).await?;
        } else if pod.data["status"]["phase"] == "Pending" {
            api.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(started(&pod))).await?;
        } else if let Some(patch) = resized(&pod) {
            // Only this pod waits for the next round if it has changed meanwhile.
            _ = api.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await;
        }
    }
    let watch = WatchParams::default().fields(BOUND).timeout(5).disable_bookmarks();
    all.watch_metadata(&watch, &version).await?.boxed().next().await;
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
    (status != *old).then(|| json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status}))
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
