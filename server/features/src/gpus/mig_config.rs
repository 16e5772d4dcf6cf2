//! The ConfigMap that GPU Operator's mig-managers read their layouts from.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{ConfigMap, NodeStatus, Pod};
use plimsoll_changes::yaml;
use plimsoll_cluster::resources::gpu_operator::{ClusterPolicySpec, ClusterPolicyStatus};
use plimsoll_cluster::resources::numbers;
use plimsoll_cluster::{
    Address, Cluster, ClusterError, ClusterResult, Json, Kind, PodFields, Sections, Write, conditional, reconciler,
    release_fields, why_unread,
};
use plimsoll_common::random::digest;
use plimsoll_engine::mig::config::entry;
use plimsoll_engine::mig::{CONFIG, PRODUCT, advertised};
use plimsoll_model::NodeLayout;
use serde_json::{Map, Value, json};

use super::mig_entries::{ManagedNode, gather};
use super::slicers;

pub const STATE: &str = "nvidia.com/mig.config.state";
pub const OWN_PREFIX: &str = "plimsoll-";
const STOCK: &str = "default-mig-parted-config";
pub const OWN: &str = "plimsoll-mig-parted-config";
const KEY: &str = "config.yaml";

/// Only a new label value makes a manager act, so the name follows the content.
pub fn name_for(cards: &[Vec<String>]) -> String {
    format!("{OWN_PREFIX}{}", &digest(&json!(cards).to_string())[..12])
}

/// `success` does not say which layout it means, so the node must advertise this one too.
pub fn is_reached(node: &Value, layout: &NodeLayout) -> bool {
    let offers = advertised(&numbers(&node.status::<NodeStatus>().allocatable.unwrap_or_default()));
    node.label(STATE) == Some("success")
        && node.label(PRODUCT) == Some(&layout.product)
        && offers.into_iter().map(|(name, count)| (name, count as u32)).eq(layout.offers.clone())
}

/// The ClusterPolicy, or why layouts are not Plimsoll's to set.
pub fn policy(sections: &Sections) -> Result<Value, String> {
    if let Some(name) = slicers::installed(sections) {
        return Err(format!("{name} cuts the slices here, so no layout is set."));
    }
    if let Some(kind) = slicers::unread(sections) {
        return Err(format!("InstaSlice or DAS may be installed. {}", why_unread(sections, &kind)));
    }
    let policy = sections.objects(&Kind::GPU_POLICY).into_iter().flatten().next();
    policy
        .filter(|policy| policy.spec::<ClusterPolicySpec>().mig_manager.enabled != Some(false))
        .ok_or("No ClusterPolicy of GPU Operator with a mig-manager can be read.".into())
}

fn file_of(map: &Value) -> String {
    map.read::<ConfigMap>().data.unwrap_or_default().remove(KEY).unwrap_or_default()
}

fn read(map: &Value) -> ClusterResult<Map<String, Value>> {
    let unreadable = |cause| ClusterError::Refused(format!("ConfigMap {} cannot be read: {cause}", map.name()));
    let file: Value = serde_saphyr::from_str(&file_of(map)).map_err(|cause| unreadable(cause.to_string()))?;
    file["mig-configs"].as_object().cloned().ok_or_else(|| unreadable(format!("its {KEY} has no mig-configs")))
}

async fn config_map(cluster: &dyn Cluster, namespace: &str, name: &str) -> ClusterResult<Option<Value>> {
    cluster.get(&Address { kind: Kind::CONFIG_MAP, namespace: namespace.into(), name: name.into() }).await
}

async fn live_policy(cluster: &dyn Cluster, sections: &Sections) -> ClusterResult<Value> {
    let cached = policy(sections).map_err(ClusterError::Refused)?;
    cluster.get(&Address::of(&cached)).await?.ok_or(ClusterError::Conflict)
}

fn operator_namespace(policy: &Value) -> String {
    policy.status::<ClusterPolicyStatus>().namespace.unwrap_or("gpu-operator".into())
}

fn custom_name(policy: &Value) -> Option<String> {
    let name = policy.spec::<ClusterPolicySpec>().mig_manager.config.name;
    Some(name).filter(|name| !["", STOCK].contains(&name.as_str()))
}

/// How a node's mig-manager stands to the ConfigMap that the ClusterPolicy names.
pub enum Mount {
    /// It does not run, or mounts another. The operator replaces the managers one node at a time.
    Missing(String),
    /// It mounted an earlier version. The kubelet refreshes that, and nothing shows when.
    Refreshing,
    Current,
}

pub async fn mount(cluster: &dyn Cluster, sections: &Sections, node: &str) -> ClusterResult<Mount> {
    let policy = live_policy(cluster, sections).await?;
    let namespace = &operator_namespace(&policy);
    let name = &custom_name(&policy).unwrap_or(OWN.into());
    let mounts_it = |pod: &Pod| {
        let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        let mut config_maps = volumes.filter_map(|volume| volume.config_map.as_ref());
        pod.node_name() == Some(node)
            && pod.phase() == "Running"
            && !pod.is_terminating()
            && config_maps.any(|source| source.name == *name)
    };
    let managers = cluster.pods(namespace, "app=nvidia-mig-manager").await?;
    let Some(manager) = managers.iter().map(Json::read).find(mounts_it) else {
        return Ok(Mount::Missing(format!("No running mig-manager on the node mounts ConfigMap {name}.")));
    };
    let map = config_map(cluster, namespace, name).await?.unwrap_or_default();
    let writes = map.metadata().managed_fields.into_iter().flatten();
    let written_at = writes.filter_map(|entry| Some(entry.time?.0.as_second())).max();
    let is_newer = written_at.is_some() && manager.created_at() > written_at;
    Ok(if is_newer { Mount::Current } else { Mount::Refreshing })
}

/// What the managers read today. A ConfigMap of one's own replaces the stock one, and those that newer managers
/// generate.
async fn present_entries(
    cluster: &dyn Cluster,
    sections: &Sections,
    namespace: &str,
) -> ClusterResult<Map<String, Value>> {
    let mut nodes = Vec::new();
    for node in sections.objects(&Kind::NODE).into_iter().flatten().collect::<Vec<_>>() {
        let Some(config) = node.label(CONFIG) else { continue };
        if let Some(state @ ("failed" | "pending" | "rebooting")) = node.label(STATE) {
            return Err(ClusterError::Refused(format!(
                "a new ConfigMap restarts every mig-manager, and that of {} is {state}, so it would try again on a \
                 node that is not drained",
                node.name()
            )));
        }
        let generated = config_map(cluster, namespace, &format!("{}-mig-config", node.name())).await?;
        let generated = generated.as_ref().map(read).transpose()?;
        nodes.push(ManagedNode { name: node.name().into(), config: config.into(), generated });
    }
    let stock = config_map(cluster, namespace, STOCK).await?.as_ref().map(read).transpose()?.unwrap_or_default();
    let mut entries = gather(&stock, &nodes).map_err(ClusterError::Refused)?;
    entries.entry("all-disabled").or_insert(json!([{"devices": "all", "mig-enabled": false}]));
    Ok(entries)
}

/// Sees to it that the managers have the layout's entry, and every entry that they had. Returns whether the
/// ClusterPolicy
/// is pointed at a new ConfigMap for that.
pub async fn provide(
    cluster: &dyn Cluster,
    sections: &Sections,
    [earlier, layout]: [&NodeLayout; 2],
    how: Write,
) -> ClusterResult<bool> {
    let policy = live_policy(cluster, sections).await?;
    let namespace = &operator_namespace(&policy);
    let custom = custom_name(&policy);
    let custom = custom.as_deref();
    let existing = config_map(cluster, namespace, custom.unwrap_or(OWN)).await?;
    let nodes = sections.objects(&Kind::NODE).into_iter().flatten();
    let labelled: Vec<_> =
        nodes.filter_map(|node| Some((node.name().to_owned(), node.label(CONFIG)?.to_owned()))).collect();
    let before = existing.as_ref().map(read).transpose()?.unwrap_or_default();
    let mut entries = before.clone();
    match custom {
        Some(name) if existing.is_none() => {
            return Err(ClusterError::Refused(format!("ConfigMap {name} does not exist in {namespace}")));
        }
        Some(_) => {}
        None => {
            entries.retain(|name, _| name.starts_with(OWN_PREFIX));
            entries.extend(present_entries(cluster, sections, namespace).await?);
        }
    }
    entries.extend((!layout.cards.is_empty()).then(|| (layout.config.clone(), entry(&layout.cards))));
    let needed: BTreeSet<_> = labelled
        .iter()
        .map(|(_, config)| config)
        .filter(|_| custom.is_none())
        .chain([&earlier.config, &layout.config])
        .collect();
    if let Some(name) = needed.into_iter().find(|name| !entries.contains_key(*name)) {
        return Err(ClusterError::Refused(format!(
            "no ConfigMap in {namespace} has the entry {name}, which a node needs"
        )));
    }
    let edited = [custom.is_none().then_some(&policy), existing.as_ref().filter(|_| entries != before)];
    if let Some((object, manager)) =
        edited.into_iter().flatten().find_map(|object| Some((object, reconciler(object, None)?)))
    {
        return Err(ClusterError::Refused(format!(
            "{manager} manages {} {}. Add this entry there",
            object.kind(),
            object.name()
        )));
    }
    let text = |mut file: Value| {
        file["mig-configs"] = entries.clone().into();
        yaml(&file)
    };
    match existing {
        Some(_) if entries == before => {}
        Some(old) => {
            let file = text(serde_saphyr::from_str(&file_of(&old)).unwrap_or_default());
            write(cluster, &old, ("/data/config.yaml", file.into()), how).await?;
        }
        None => {
            let metadata = json!({"name": OWN, "namespace": namespace});
            let data = json!({KEY: text(json!({"version": "v1"}))});
            cluster
                .create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}), how)
                .await?;
        }
    }
    if custom.is_none() {
        let mut manager = plimsoll_changes::objects::field(&policy, &["spec", "migManager"].map(String::from)).clone();
        manager["config"]["name"] = OWN.into();
        write(cluster, &policy, ("/spec/migManager", manager), how).await?;
    }
    Ok(custom.is_none())
}

async fn write(cluster: &dyn Cluster, object: &Value, field: (&'static str, Value), how: Write) -> ClusterResult<()> {
    let written = cluster.patch(&Address::of(object), conditional(object, [field]), how).await?;
    if how == Write::Real { release_fields(cluster, &written).await } else { Ok(()) }
}
