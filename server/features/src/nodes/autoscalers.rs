//! What Karpenter and Cluster Autoscaler say of themselves.

use k8s_openapi::api::core::v1::{ConfigMap, Event};
use plimsoll_changes::yaml;
use plimsoll_cluster::resources::cluster_autoscaler::{AutoscalerStatus, Scope};
use plimsoll_cluster::resources::karpenter::{self, NodeClaimStatus, NodePoolSpec};
use plimsoll_cluster::resources::numbers;
use plimsoll_cluster::{Json, Kind, SectionState, Sections, why_unread};
use plimsoll_common::clock;
use plimsoll_engine::inventory::{CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL};
use plimsoll_model::{Allowance, Autoscalers, Fact, NodePoolStatus, Paged};
use serde_json::Value;

use super::node_pool;

const EVENTS_SHOWN: usize = 25;

fn shown(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or("–".into())
}

fn facts<const N: usize>(values: [(&str, String); N]) -> Vec<Fact> {
    let known = values.into_iter().filter(|(_, value)| !["", "–"].contains(&value.as_str()));
    known.map(|(name, value)| Fact { name: name.into(), value }).collect()
}

fn node_pool(pool: Value) -> NodePoolStatus {
    let spec: NodePoolSpec = pool.spec();
    let status: karpenter::NodePoolStatus = pool.status();
    let limits = numbers(&spec.limits);
    let used = status.used();
    let names: std::collections::BTreeSet<_> = limits.keys().map(String::as_str).chain(["cpu", "memory"]).collect();
    let allowance =
        |name: &str| Allowance::new(name, used.get(name).copied().unwrap_or(0.0), limits.get(name).copied());
    let failed = pool.conditions().into_iter().filter(|condition| condition.status == "False");
    let problems: Vec<_> = failed.map(|condition| format!("{}: {}", condition.name, condition.message)).collect();
    NodePoolStatus {
        name: pool.name().into(),
        ready: pool.condition("Ready").map(|condition| condition.is_true()),
        limits: names.into_iter().map(allowance).collect(),
        facts: facts([
            ("Nodes", shown(status.nodes)),
            ("Consolidation", spec.disruption.consolidation_policy),
            ("Weight", shown(spec.weight)),
            ("Problems", problems.join(" ")),
        ]),
        settings: yaml(&node_pool::settings_of(&pool)),
    }
}

fn claim(claim: Value) -> Vec<String> {
    let label = |name: &str| shown(claim.label(name));
    let is = |name: &&str| claim.has_condition(name);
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
        _ if claim.is_being_deleted() => "Terminating",
        Some("InstanceTerminating") => "Terminating",
        Some("DisruptionReason") => "Being disrupted",
        Some("Initialized") => "Ready",
        stage => stage.unwrap_or("Not launched"),
    };
    let kind = format!("{}, {}", label(INSTANCE_TYPE), label(CAPACITY_TYPE));
    vec![claim.name().into(), label(NODE_POOL), kind, shown(claim.status::<NodeClaimStatus>().node_name), state.into()]
}

fn events(sections: &Sections) -> Vec<Vec<String>> {
    let is_about_disruption = |event: &Event| {
        let reason = event.reason.as_deref().unwrap_or_default();
        ["Disruption", "Consolidation", "Unconsolidatable"].iter().any(|start| reason.starts_with(start))
    };
    let all = sections.objects(&Kind::EVENT).into_iter().flatten().map(|event| event.read());
    let mut events: Vec<Event> = all.filter(is_about_disruption).collect();
    events.sort_by_key(|event| std::cmp::Reverse(event.last_timestamp.clone()));
    let row = |event: Event| {
        let about = event.involved_object;
        vec![
            shown(event.last_timestamp.map(|time| clock::describe(time.0.as_second()))),
            format!("{} {}", shown(about.kind), shown(about.name)),
            shown(event.reason),
            shown(event.message),
        ]
    };
    events.into_iter().take(EVENTS_SHOWN).map(row).collect()
}

fn node_group(Scope { name, health, scale_up, scale_down }: Scope) -> Vec<String> {
    vec![
        shown(Some(name)),
        shown(Some(health.status)),
        format!("{}, from {} to {}", health.cloud_provider_target, health.min_size, health.max_size),
        format!("{} {}", shown(Some(scale_up.status)), scale_up.backoff_info.error_message).trim().into(),
        shown(Some(scale_down.status)),
    ]
}

/// Before 1.30 the status is prose, which is shown as it is.
fn cluster_autoscaler(config_map: &Value) -> (Vec<Fact>, Vec<Vec<String>>) {
    let text = config_map.read::<ConfigMap>().data.unwrap_or_default().remove("status").unwrap_or_default();
    let status = serde_saphyr::from_str::<AutoscalerStatus>(&text).ok();
    let Some(status) = status.filter(|status| status.autoscaler_status.is_some()) else {
        return (facts([("Status", text.chars().take(4000).collect())]), Vec::new());
    };
    let wide = status.cluster_wide;
    let facts = facts([
        ("Status", shown(status.autoscaler_status)),
        ("Message", status.message),
        ("Updated", status.time),
        ("Health", wide.health.status),
        ("Ready nodes", shown(wide.health.node_counts.registered.ready)),
        ("Scale-up", wide.scale_up.status),
        ("Scale-down", wide.scale_down.status),
    ]);
    (facts, status.node_groups.into_iter().map(node_group).collect())
}

pub fn read(sections: &Sections, page: Option<usize>) -> Autoscalers {
    let all = |kind: &Kind| sections.objects(kind).into_iter().flatten();
    let status = all(&Kind::CONFIG_MAP).next();
    let (facts, node_groups) = status.as_ref().map(cluster_autoscaler).unwrap_or_default();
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
