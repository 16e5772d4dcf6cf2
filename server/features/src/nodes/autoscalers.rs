//! What Karpenter and Cluster Autoscaler say of themselves.

use plimsoll_changes::yaml;
use plimsoll_cluster::{Json, Kind, SectionState, Sections, condition, counts, why_unread};
use plimsoll_common::clock;
use plimsoll_engine::inventory::{CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL};
use plimsoll_model::{Allowance, Autoscalers, Fact, NodePoolStatus, Paged};
use serde_json::Value;

use super::node_pool;

const EVENTS_SHOWN: usize = 25;

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "–".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn facts<const N: usize>(values: [(&str, String); N]) -> Vec<Fact> {
    let known = values.into_iter().filter(|(_, value)| !["", "–"].contains(&value.as_str()));
    known.map(|(name, value)| Fact { name: name.into(), value }).collect()
}

fn node_pool(pool: Value) -> NodePoolStatus {
    let limits = counts(&pool["spec"]["limits"]);
    let mut used = counts(&pool["status"]["resources"]);
    used.extend(pool["status"]["nodes"].as_f64().map(|nodes| ("nodes".into(), nodes)));
    let names: std::collections::BTreeSet<_> = limits.keys().map(String::as_str).chain(["cpu", "memory"]).collect();
    let allowance =
        |name: &str| Allowance::new(name, used.get(name).copied().unwrap_or(0.0), limits.get(name).copied());
    let failed = pool["status"]["conditions"].items().iter().filter(|condition| condition["status"] == "False");
    let problems: Vec<_> =
        failed.map(|value| format!("{}: {}", value["type"].text(), value["message"].text())).collect();
    NodePoolStatus {
        name: pool.name().into(),
        ready: condition(&pool, "Ready").map(|value| value["status"] == "True"),
        limits: names.into_iter().map(allowance).collect(),
        facts: facts([
            ("Nodes", shown(&pool["status"]["nodes"])),
            ("Consolidation", shown(&pool["spec"]["disruption"]["consolidationPolicy"])),
            ("Weight", shown(&pool["spec"]["weight"])),
            ("Problems", problems.join(" ")),
        ]),
        settings: yaml(&node_pool::settings_of(&pool)),
    }
}

fn claim(claim: Value) -> Vec<String> {
    let label = |name: &str| shown(&claim["metadata"]["labels"][name]);
    let is = |name: &&str| condition(&claim, name).is_some_and(|value| value["status"] == "True");
    let stages = [
        "InstanceTerminating",
        "DisruptionReason",
        "Drifted",
        "Consolidatable",
        "Initialized",
        "Registered",
        "Launched",
    ];
    let state = match stages.into_iter().find(is) {
        _ if claim["metadata"].get("deletionTimestamp").is_some() => "Terminating",
        Some("InstanceTerminating") => "Terminating",
        Some("DisruptionReason") => "Being disrupted",
        Some("Initialized") => "Ready",
        stage => stage.unwrap_or("Not launched"),
    };
    let kind = format!("{}, {}", label(INSTANCE_TYPE), label(CAPACITY_TYPE));
    vec![claim.name().into(), label(NODE_POOL), kind, shown(&claim["status"]["nodeName"]), state.into()]
}

fn events(sections: &Sections) -> Vec<Vec<String>> {
    let is_about_disruption = |event: &Value| {
        ["Disruption", "Consolidation", "Unconsolidatable"]
            .iter()
            .any(|start| event["reason"].text().starts_with(start))
    };
    let mut events: Vec<_> = sections.objects(&Kind::EVENT).into_iter().flatten().filter(is_about_disruption).collect();
    events.sort_by_key(|event| std::cmp::Reverse(event["lastTimestamp"].time()));
    let row = |event: &Value| {
        let about = &event["involvedObject"];
        let time = event["lastTimestamp"].time().map_or("–".into(), clock::describe);
        vec![
            time,
            format!("{} {}", about["kind"].text(), about["name"].text()),
            shown(&event["reason"]),
            shown(&event["message"]),
        ]
    };
    events.iter().take(EVENTS_SHOWN).map(row).collect()
}

fn node_group(group: &Value) -> Vec<String> {
    let health = &group["health"];
    let backoff = group["scaleUp"]["backoffInfo"]["errorMessage"].text();
    let [target, least, most] =
        ["cloudProviderTarget", "minSize", "maxSize"].map(|name| health[name].count().unwrap_or(0));
    vec![
        shown(&group["name"]),
        shown(&health["status"]),
        format!("{target}, from {least} to {most}"),
        format!("{} {backoff}", shown(&group["scaleUp"]["status"])).trim().into(),
        shown(&group["scaleDown"]["status"]),
    ]
}

/// Before 1.30 the status is prose, which is shown as it is.
fn cluster_autoscaler(text: &str) -> (Vec<Fact>, Vec<Vec<String>>) {
    let Some(status) =
        serde_saphyr::from_str::<Value>(text).ok().filter(|value| value.get("autoscalerStatus").is_some())
    else {
        return (facts([("Status", text.chars().take(4000).collect())]), Vec::new());
    };
    let wide = &status["clusterWide"];
    let facts = facts([
        ("Status", shown(&status["autoscalerStatus"])),
        ("Message", shown(&status["message"])),
        ("Updated", shown(&status["time"])),
        ("Health", shown(&wide["health"]["status"])),
        ("Ready nodes", shown(&wide["health"]["nodeCounts"]["registered"]["ready"])),
        ("Scale-up", shown(&wide["scaleUp"]["status"])),
        ("Scale-down", shown(&wide["scaleDown"]["status"])),
    ]);
    (facts, status["nodeGroups"].items().iter().map(node_group).collect())
}

pub fn read(sections: &Sections, page: Option<usize>) -> Autoscalers {
    let all = |kind: &Kind| sections.objects(kind).into_iter().flatten();
    let status = all(&Kind::CONFIG_MAP).next();
    let (facts, node_groups) =
        status.as_ref().map(|value| cluster_autoscaler(value["data"]["status"].text())).unwrap_or_default();
    Autoscalers {
        karpenter_missing: match sections.state(&Kind::NODE_POOL) {
            Some(SectionState::Synced) => None,
            Some(SectionState::Absent) => {
                Some("Karpenter 1.0 or later is not installed. The what-if has a checklist for moving to it.".into())
            }
            _ => Some(why_unread(sections, &Kind::NODE_POOL)),
        },
        node_pools: all(&Kind::NODE_POOL).map(node_pool).collect(),
        claims: Paged::of(all(&Kind::NODE_CLAIM).collect::<Vec<_>>().into_iter(), page).map(claim),
        events: events(sections),
        cluster_autoscaler_missing: status.is_none().then(|| match sections.state(&Kind::CONFIG_MAP) {
            Some(SectionState::Synced) => "There is no ConfigMap kube-system/cluster-autoscaler-status.".into(),
            _ => why_unread(sections, &Kind::CONFIG_MAP),
        }),
        cluster_autoscaler: facts,
        node_groups,
    }
}
