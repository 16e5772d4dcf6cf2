//! A stand-in for GPU Operator's mig-manager and device plugin, with their traps: it acts only on a new label value,
//! sees its ConfigMap late, evicts nothing, leaves the old `success` for a while, and advertises after it reports.
//! The operator's part is to point the managers' DaemonSet at the ClusterPolicy's ConfigMap, which the real controller
//! then rolls out. A node's annotation `stand-in/fault` makes Plimsoll's layouts `fail`, answer a `stale` success, or
//! be `slow`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::process::Background;
use crate::shop::DAY;
use crate::vpa::{api, items, list};
use crate::{Cluster, History, User, custom_kind, kubelet};

pub const MANIFESTS: &str = include_str!("../manifests/gpus.yaml");
const NAMESPACE: &str = "gpu-operator";
const MOUNT_DELAY: Duration = Duration::from_secs(2);
const STEP: Duration = Duration::from_secs(1);

pub struct MigManager {
    _running: Background,
}

impl MigManager {
    pub fn install(cluster: &Cluster) -> Self {
        let mut policy = custom_kind("nvidia.com/v1", "ClusterPolicy");
        policy["metadata"]["name"] = "clusterpolicies.nvidia.com".into();
        policy["spec"]["names"]["plural"] = "clusterpolicies".into();
        policy["spec"]["scope"] = "Cluster".into();
        cluster.apply(&policy.to_string());
        cluster.kubectl("wait crd/clusterpolicies.nvidia.com --for=condition=Established");
        let kubeconfig = cluster.kubeconfig(User::Admin);
        let work = async move {
            let client = kubelet::client(kubeconfig).await;
            let mut seen = BTreeMap::new();
            let mut entries = BTreeMap::new();
            loop {
                _ = sync(&client, &mut seen, &mut entries).await;
                sleep(STEP / 2).await;
            }
        };
        Self { _running: Background::spawn(work) }
    }
}

async fn sync(
    client: &Client,
    seen: &mut BTreeMap<String, String>,
    entries: &mut BTreeMap<String, (Timestamp, Value)>,
) -> kube::Result<()> {
    let Some(policy) = list(&api(client, ("nvidia.com", "ClusterPolicy"), None)).await?.pop() else { return Ok(()) };
    let name = policy["spec"]["migManager"]["config"]["name"].as_str().unwrap_or("default-mig-parted-config");
    let volume = json!({"name": "mig-parted-config", "configMap": {"name": name}});
    let mount = Patch::Strategic(json!({"spec": {"template": {"spec": {"volumes": [volume]}}}}));
    api(client, ("apps", "DaemonSet"), Some(NAMESPACE))
        .patch("nvidia-mig-manager", &PatchParams::default(), &mount)
        .await?;
    let managers = list(&api(client, ("", "Pod"), Some(NAMESPACE))).await?;
    for map in list(&api(client, ("", "ConfigMap"), Some(NAMESPACE))).await? {
        let file: Value =
            serde_saphyr::from_str(map["data"]["config.yaml"].as_str().unwrap_or_default()).unwrap_or_default();
        for (name, entry) in file["mig-configs"].as_object().into_iter().flatten() {
            let key = format!("{}/{name}", map["metadata"]["name"]);
            entries.entry(key).or_insert((Timestamp::now(), entry.clone()));
        }
    }
    for node in list(&api(client, ("", "Node"), None)).await? {
        let [name, config] = [&node["metadata"]["name"], &node["metadata"]["labels"]["nvidia.com/mig.config"]]
            .map(|entry| entry.as_str().unwrap_or_default());
        let is_here = |pod: &&Value| pod["spec"]["nodeName"] == name && pod["status"]["phase"] == "Running";
        let Some(manager) = managers.iter().find(is_here) else { continue };
        if seen.insert(name.into(), config.into()).as_deref().unwrap_or("all-disabled") != config && !config.is_empty()
        {
            let started: Timestamp = serde_json::from_value(manager["status"]["startTime"].clone()).unwrap_or_default();
            let has_arrived = |(written, _): &&(Timestamp, Value)| {
                !config.starts_with("plimsoll-")
                    || *written < started + STEP
                    || *written + MOUNT_DELAY < Timestamp::now()
            };
            let key = format!("{}/{config}", manager["spec"]["volumes"][0]["configMap"]["name"]);
            let entry = entries.get(&key).filter(has_arrived);
            let fault =
                node["metadata"]["annotations"]["stand-in/fault"].as_str().filter(|_| config.starts_with("plimsoll-"));
            reconfigure(client, &node, entry.map(|(_, layout)| layout), fault.unwrap_or_default()).await?;
        }
    }
    Ok(())
}

async fn reconfigure(client: &Client, node: &Value, entry: Option<&Value>, fault: &str) -> kube::Result<()> {
    let nodes = api(client, ("", "Node"), None);
    let name = node["metadata"]["name"].as_str().unwrap_or_default();
    let options = PatchParams::default();
    let label = async |key: &str, value: &str| {
        nodes
            .patch(name, &options, &Patch::Merge(json!({"metadata": {"labels": {format!("nvidia.com/{key}"): value}}})))
            .await
            .map(drop)
    };
    let advertise = async |offers: &Value| {
        nodes
            .patch_status(name, &options, &Patch::Merge(json!({"status": {"allocatable": offers, "capacity": offers}})))
            .await
            .map(drop)
    };
    sleep(STEP).await;
    let Some(entry) = entry.filter(|_| fault != "stale") else {
        return label("mig.config.state", if fault == "stale" { "success" } else { "failed" }).await;
    };
    label("mig.config.state", "pending").await?;
    let old = node["status"]["allocatable"]
        .as_object()
        .into_iter()
        .flat_map(|entry| entry.keys())
        .filter(|entry| entry.starts_with("nvidia.com/"));
    let mut offers: BTreeMap<String, u64> = old.map(|entry| (entry.clone(), 0)).collect();
    let spelled = |offers: &BTreeMap<String, u64>| {
        offers.iter().map(|(name, count)| (name.clone(), count.to_string())).collect::<Value>()
    };
    advertise(&spelled(&offers)).await?;
    sleep(STEP * if fault == "slow" { 8 } else { 1 }).await;
    let here = ListParams::default().fields(&format!("spec.nodeName={name},status.phase=Running"));
    let pods = api(client, ("", "Pod"), None).list(&here).await?;
    if fault == "fail" || pods.iter().any(|pod| pod.data["spec"]["containers"].to_string().contains("nvidia.com/")) {
        return label("mig.config.state", "failed").await;
    }
    let is_single = node["metadata"]["labels"]["nvidia.com/mig.strategy"] == "single";
    let mut product = "NVIDIA-H100-80GB-HBM3".to_owned();
    for part in items(entry) {
        let cards = part["devices"].as_array().map_or(2, Vec::len) as u64;
        let profiles = part["mig-devices"].as_object();
        *offers.entry("nvidia.com/gpu".into()).or_default() += if profiles.is_none() { cards } else { 0 };
        for (profile, count) in profiles.into_iter().flatten() {
            let resource = if is_single { "nvidia.com/gpu".into() } else { format!("nvidia.com/mig-{profile}") };
            *offers.entry(resource).or_default() += cards * count.as_u64().unwrap_or(0);
            product.extend(is_single.then(|| format!("-MIG-{profile}")));
        }
    }
    label("mig.config.state", "success").await?;
    sleep(STEP).await;
    label("gpu.product", &product).await?;
    label("gpu.count", &if is_single { offers["nvidia.com/gpu"] } else { 2 }.to_string()).await?;
    advertise(&spelled(&offers)).await
}

/// Two days in which a pod of the Deployment `name` held `gib` and kept a tenth of a card busy, as dcgm-exporter is
/// scraped without `honorLabels`.
pub fn add_history(history: &mut History, name: &str, gib: f64, anchor: i64) {
    let times = anchor - 2 * DAY + 30..anchor + DAY;
    let pod = format!("{name}-0a0a0a0a0-aaaaa");
    let owners = [format!("ReplicaSet/{name}-0a0a0a0a0"), format!("Deployment/{name}")];
    history.pod("ml", &pod, &[&owners[0], &owners[1]], "gpu-a", times.clone()).container("server", |_| 0.1, |_| 100.0);
    let labels = [
        ("gpu", "0"),
        ("Hostname", "gpu-a"),
        ("modelName", "NVIDIA H100 80GB HBM3"),
        ("namespace", "gpu-operator"),
        ("pod", "dcgm-exporter-x"),
        ("container", "exporter"),
        ("exported_namespace", "ml"),
        ("exported_pod", &pod),
        ("exported_container", "server"),
    ];
    for (metric, peak) in [("DEV_FB_USED", gib * 1024.0), ("PROF_GR_ENGINE_ACTIVE", 0.1), ("DEV_GPU_UTIL", 60.0)] {
        let value = |time: i64| peak * if time % 7200 < 3600 { 1.0 } else { 0.8 };
        history.add(&format!("DCGM_FI_{metric}"), &labels, times.clone().step_by(120).map(|time| (time, value(time))));
    }
}
