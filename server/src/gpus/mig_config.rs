//! The ConfigMap that GPU Operator's mig-managers read their layouts from.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::mig::{PRODUCT, advertised};
use plimsoll_model::NodeLayout;
use serde_json::{Map, Value, json};

use super::slicers;
use crate::access::secrets::digest;
use crate::changes::{reconciler, yaml};
use crate::cluster::{
    Address, Cluster, ClusterError, ClusterResult, Json, Kind, Sections, Write, conditional, counts, why_unread,
};

pub const CONFIG: &str = "nvidia.com/mig.config";
pub const STATE: &str = "nvidia.com/mig.config.state";
pub const OWN_PREFIX: &str = "plimsoll-";
const STOCK: &str = "default-mig-parted-config";
pub const OWN: &str = "plimsoll-mig-parted-config";
const KEY: &str = "config.yaml";

/// Only a new label value makes a manager act, so the name follows the content.
pub fn name_for(cards: &[Vec<String>]) -> String {
    format!("{OWN_PREFIX}{}", &digest(&json!(cards).to_string())[..12])
}

pub fn entry(cards: &[Vec<String>]) -> Value {
    let mut alike = BTreeMap::<_, Vec<usize>>::new();
    cards.iter().enumerate().for_each(|(index, profiles)| alike.entry(profiles).or_default().push(index));
    let part = |(profiles, devices): (&Vec<String>, _)| {
        let mut own = json!({"devices": devices, "mig-enabled": !profiles.is_empty()});
        profiles
            .iter()
            .for_each(|name| own["mig-devices"][name] = profiles.iter().filter(|&other| other == name).count().into());
        own
    };
    alike.into_iter().map(part).collect()
}

/// `success` does not say which layout it means, so the node must advertise this one too.
pub fn is_reached(node: &Value, layout: &NodeLayout) -> bool {
    let (labels, offers) = (&node["metadata"]["labels"], advertised(&counts(&node["status"]["allocatable"])));
    labels[STATE] == "success"
        && labels[PRODUCT] == layout.product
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
        .filter(|own| own["spec"]["migManager"]["enabled"] != false)
        .ok_or("No ClusterPolicy of GPU Operator with a mig-manager can be read.".into())
}

fn read(map: &Value) -> ClusterResult<Map<String, Value>> {
    let unreadable = |cause| ClusterError::Refused(format!("ConfigMap {} cannot be read: {cause}", map.name()));
    let file: Value = serde_saphyr::from_str(map["data"][KEY].text()).map_err(|cause| unreadable(cause.to_string()))?;
    file["mig-configs"].as_object().cloned().ok_or_else(|| unreadable(format!("its {KEY} has no mig-configs")))
}

async fn config_map(cluster: &dyn Cluster, namespace: &str, name: &str) -> ClusterResult<Option<Value>> {
    cluster.get(&Address { kind: Kind::CONFIG_MAP, namespace: namespace.into(), name: name.into() }).await
}

/// Sees to it that the managers have the layout's entry, and every entry that they had. Returns whether the ClusterPolicy
/// is pointed at a new ConfigMap for that.
pub async fn provide(
    cluster: &dyn Cluster,
    sections: &Sections,
    [earlier, layout]: [&NodeLayout; 2],
    how: Write,
) -> ClusterResult<bool> {
    let policy = cluster
        .get(&Address::of(&policy(sections).map_err(ClusterError::Refused)?))
        .await?
        .ok_or(ClusterError::Conflict)?;
    let namespace = policy["status"]["namespace"].as_str().unwrap_or("gpu-operator");
    let custom = policy["spec"]["migManager"]["config"]["name"].as_str().filter(|name| !["", STOCK].contains(name));
    let (existing, nodes) = (
        config_map(cluster, namespace, custom.unwrap_or(OWN)).await?,
        sections.objects(&Kind::NODE).into_iter().flatten(),
    );
    let labelled: Vec<_> = nodes
        .filter_map(|own| Some((own.name().to_owned(), own["metadata"]["labels"][CONFIG].as_str()?.to_owned())))
        .collect();
    let before = existing.as_ref().map(read).transpose()?.unwrap_or_default();
    let mut entries = before.clone();
    match custom {
        Some(name) if existing.is_none() => {
            return Err(ClusterError::Refused(format!("ConfigMap {name} does not exist in {namespace}")));
        }
        Some(_) => {}
        // A ConfigMap of one's own replaces the stock one, and those that newer managers generate for their node.
        None => {
            for name in [STOCK.into()]
                .into_iter()
                .chain(labelled.iter().map(|own| format!("{}-mig-config", own.0)))
                .collect::<Vec<_>>()
            {
                for (key, parts) in
                    config_map(cluster, namespace, &name).await?.as_ref().map(read).transpose()?.unwrap_or_default()
                {
                    let mut known = entries.get(&key).map_or(Vec::new(), |own| own.items().to_vec());
                    known.extend(parts.items().iter().filter(|own| !known.contains(own)).cloned().collect::<Vec<_>>());
                    entries.insert(key, known.into());
                }
            }
            entries.entry("all-disabled").or_insert(json!([{"devices": "all", "mig-enabled": false}]));
        }
    }
    entries.extend((!layout.cards.is_empty()).then(|| (layout.config.clone(), entry(&layout.cards))));
    let needed: BTreeSet<_> = labelled
        .iter()
        .map(|own| &own.1)
        .filter(|_| custom.is_none())
        .chain([&earlier.config, &layout.config])
        .collect();
    if let Some(name) = needed.into_iter().find(|name| !entries.contains_key(*name)) {
        return Err(ClusterError::Refused(format!(
            "no ConfigMap in {namespace} has the entry {name}, which a node needs"
        )));
    }
    let edited = [custom.is_none().then_some(&policy), existing.as_ref().filter(|_| entries != before)];
    if let Some((object, manager)) = edited.into_iter().flatten().find_map(|own| Some((own, reconciler(own, None)?))) {
        return Err(ClusterError::Refused(format!(
            "{manager} manages {} {}. Add this entry there",
            object["kind"].text(),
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
            let file = text(serde_saphyr::from_str(old["data"][KEY].text()).unwrap_or_default());
            cluster.patch(&Address::of(&old), conditional(&old, [("/data/config.yaml", file.into())]), how).await?;
        }
        None => {
            let (metadata, data) =
                (json!({"name": OWN, "namespace": namespace}), json!({KEY: text(json!({"version": "v1"}))}));
            cluster
                .create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}), how)
                .await?;
        }
    }
    if custom.is_none() {
        let mut manager = policy["spec"]["migManager"].clone();
        manager["config"]["name"] = OWN.into();
        cluster.patch(&Address::of(&policy), conditional(&policy, [("/spec/migManager", manager)]), how).await?;
    }
    Ok(custom.is_none())
}
