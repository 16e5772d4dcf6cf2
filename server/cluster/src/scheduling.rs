//! Nodes, volumes, and what a pod says about where it runs and whether it may be moved.

use std::collections::BTreeMap;

use plimsoll_engine::inventory::{
    Counts, Node, NodeRules, NodeTerm, Placement, Pod, PodTerm, Requirement, Selector, ZONE,
};
use plimsoll_model::WorkloadId;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Json, Kind, Sections, resource_list};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Volumes of the in-tree kinds are attached, and counted, by these CSI drivers.
const IN_TREE: [(&str, &str); 3] = [
    ("awsElasticBlockStore", "ebs.csi.aws.com"),
    ("gcePersistentDisk", "pd.csi.storage.gke.io"),
    ("azureDisk", "disk.csi.azure.com"),
];

/// The real machines.
pub fn nodes(sections: &Sections) -> Option<BTreeMap<String, Node>> {
    let mut nodes: BTreeMap<_, _> =
        sections.objects(&Kind::NODE)?.map(node).filter(|(_, node)| !node.is_virtual()).collect();
    let limit = |driver: &Value| Some((driver["name"].text().to_owned(), driver["allocatable"]["count"].as_f64()?));
    for object in sections.objects(&Kind::CSI_NODE).into_iter().flatten() {
        if let Some(node) = nodes.get_mut(object.name()) {
            node.attach_limits = object["spec"]["drivers"].items().iter().filter_map(limit).collect();
        }
    }
    Some(nodes)
}

/// The CSI driver of each bound claim that has one.
pub fn drivers(sections: &Sections) -> BTreeMap<(String, String), String> {
    let driver = |volume: Value| {
        let in_tree =
            IN_TREE.into_iter().find(|(field, _)| volume["spec"].get(field).is_some()).map(|(_, driver)| driver);
        Some((volume.name().to_owned(), volume["spec"]["csi"]["driver"].as_str().or(in_tree)?.to_owned()))
    };
    let drivers: BTreeMap<_, _> = sections.objects(&Kind::VOLUME).into_iter().flatten().filter_map(driver).collect();
    let bound = |claim: Value| {
        let driver = drivers.get(claim["spec"]["volumeName"].text())?;
        Some(((claim.namespace().to_owned(), claim.name().to_owned()), driver.clone()))
    };
    sections.objects(&Kind::CLAIM).into_iter().flatten().filter_map(bound).collect()
}

fn node(object: Value) -> (String, Node) {
    let allocatable = &object["status"]["allocatable"];
    let conditions = object["status"]["conditions"].items();
    let node = Node {
        labels: object.labels(),
        allocatable: resource_list::amount(allocatable),
        extended: resource_list::counts(allocatable),
        attach_limits: Counts::new(),
        taints: object["spec"]["taints"].read(),
        is_cordoned: object["spec"]["unschedulable"] == true || object["metadata"].get("deletionTimestamp").is_some(),
        is_unready: conditions.iter().any(|condition| condition["type"] == "Ready" && condition["status"] != "True"),
        protection: protection(&object),
    };
    (object.name().to_owned(), node)
}

pub fn volumes(sections: &Sections) -> BTreeMap<(String, String), Vec<NodeTerm>> {
    let terms = |volume: Value| {
        let mut terms: Vec<NodeTerm> = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].read();
        // Older volumes name their zones in a label alone.
        let zones = [ZONE, "failure-domain.beta.kubernetes.io/zone"]
            .iter()
            .find_map(|key| volume["metadata"]["labels"][key].as_str());
        let term = |zones: &str| NodeTerm {
            match_expressions: vec![Requirement::one_of(ZONE, zones.split("__"))],
            ..NodeTerm::default()
        };
        terms.extend(zones.filter(|_| terms.is_empty()).map(term));
        (volume.name().to_owned(), terms)
    };
    let volumes: BTreeMap<_, _> = sections.objects(&Kind::VOLUME).into_iter().flatten().map(terms).collect();
    let bound = |claim: Value| {
        Some((
            (claim.namespace().into(), claim.name().into()),
            volumes.get(claim["spec"]["volumeName"].text())?.clone(),
        ))
    };
    sections.objects(&Kind::CLAIM).into_iter().flatten().filter_map(bound).collect()
}

/// Pods that share a volume which attaches to one node at a time could only move together.
pub fn mark_shared_claims(sections: &Sections, pods: &mut [(WorkloadId, Pod)]) {
    let is_exclusive =
        |claim: &Value| !claim["spec"]["accessModes"].items().iter().any(|mode| mode.text().ends_with("Many"));
    let exclusive = sections.objects(&Kind::CLAIM).into_iter().flatten().filter(is_exclusive);
    let mut users: BTreeMap<_, _> =
        exclusive.map(|claim| ((claim.namespace().to_owned(), claim.name().to_owned()), Vec::new())).collect();
    for (index, (id, pod)) in pods.iter().enumerate().filter(|(_, (_, pod))| !pod.finished && !pod.terminating) {
        for claim in &pod.shape.placement.claims {
            users.entry((id.namespace.clone(), claim.clone())).and_modify(|users| users.push(index));
        }
    }
    for ((_, claim), users) in users.into_iter().filter(|(_, users)| users.len() > 1) {
        let rule = format!("claim {claim}, which another pod shares and which attaches to one node at a time");
        for index in users {
            pods[index].1.shape.placement.unmodelled = Some(rule.clone());
        }
    }
}

/// A duration in `do-not-disrupt` counts as for ever.
pub fn protection(object: &Value) -> Option<String> {
    let rules = [
        ("karpenter.sh/do-not-disrupt", "false"),
        (SAFE_TO_EVICT, "true"),
        ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "false"),
    ];
    rules.into_iter().find_map(|(name, harmless)| {
        let value = object["metadata"]["annotations"][name].as_str().filter(|value| *value != harmless)?;
        Some(format!("{name}: {value:?}"))
    })
}

/// By Cluster Autoscaler's rule, and with its annotations.
pub fn local_volume(pod: &Value) -> Option<String> {
    let annotations = &pod["metadata"]["annotations"];
    let spared = annotations[format!("{SAFE_TO_EVICT}-local-volumes")].text();
    let is_local = |volume: &&Value| {
        volume.get("hostPath").is_some()
            || volume.get("emptyDir").is_some_and(|empty_dir| empty_dir["medium"] != "Memory")
    };
    let mut names = pod["spec"]["volumes"].items().iter().filter(is_local).map(|volume| volume["name"].text());
    names
        .find(|name| annotations[SAFE_TO_EVICT] != "true" && spared.split(',').all(|volume| volume.trim() != *name))
        .map(str::to_owned)
}

/// A rule that cannot be read must not pass for no rule.
fn strictly<T: DeserializeOwned + Default>(value: &Value, is_unread: &mut bool) -> T {
    Option::<T>::deserialize(value).inspect_err(|_| *is_unread = true).ok().flatten().unwrap_or_default()
}

pub fn placement(spec: &Value) -> Placement {
    let affinity = &spec["affinity"];
    let unread = &mut false;
    let leanings = [("podAffinity", 1), ("podAntiAffinity", -1)].into_iter().flat_map(|(kind, sign)| {
        let terms = affinity[kind][PREFERRED].items().iter();
        terms.map(move |term| (sign * term["weight"].read::<i32>(), term["podAffinityTerm"].read()))
    });
    let sidecars =
        spec["initContainers"].items().iter().filter(|init_container| init_container["restartPolicy"] == "Always");
    let ports = sidecars.chain(spec["containers"].items()).flat_map(|container| container["ports"].items()).filter_map(
        |port| {
            Some(format!(
                "{}/{}",
                port["protocol"].as_str().unwrap_or("TCP"),
                port["hostPort"].count().filter(|&number| number > 0)?
            ))
        },
    );
    let claims =
        spec["volumes"].items().iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
    let ephemeral = spec["volumes"].items().iter().filter(|volume| volume.get("ephemeral").is_some());
    let mut placement = Placement {
        nodes: NodeRules {
            selector: strictly(&spec["nodeSelector"], unread),
            terms: strictly(&affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"], unread),
            preferred: affinity["nodeAffinity"][PREFERRED].read(),
            tolerations: spec["tolerations"].read(),
        },
        affinity: strictly(&affinity["podAffinity"][REQUIRED], unread),
        anti_affinity: strictly(&affinity["podAntiAffinity"][REQUIRED], unread),
        leanings: leanings.collect(),
        spreads: strictly(&spec["topologySpreadConstraints"], unread),
        host_ports: ports.collect::<std::collections::BTreeSet<_>>().into_iter().collect(),
        claims: claims.map(str::to_owned).collect(),
        ephemeral_volumes: ephemeral.map(|volume| volume["name"].text().to_owned()).collect(),
        unmodelled: None,
    };
    let selects_namespaces =
        |term: &PodTerm| term.namespace_selector.as_ref().is_some_and(|selector| *selector != Selector::default());
    let scheduler = spec["schedulerName"].as_str().filter(|name| *name != "default-scheduler");
    let unmodelled = [
        (*unread, "a scheduling rule that cannot be read"),
        (!spec["resourceClaims"].items().is_empty(), "a dynamic resource claim"),
        (!spec["schedulingGates"].items().is_empty(), "a scheduling gate"),
        (
            placement.affinity.iter().chain(&placement.anti_affinity).any(selects_namespaces),
            "an affinity that selects namespaces by label",
        ),
    ];
    let rule = unmodelled.into_iter().find(|(is_there, _)| *is_there).map(|(_, rule)| rule.to_owned());
    placement.unmodelled = rule.or(scheduler.map(|name| format!("its own scheduler, {name}")));
    placement
}
