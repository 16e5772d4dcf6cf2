//! How each kind of controller replaces its pods.

use plimsoll_engine::inventory::{Portion, Rollout, Strategy};
use serde_json::Value;

use crate::Json;
use crate::sleep_mark::SleepMark;

pub fn rollout(object: &Value) -> Rollout {
    let spec = &object["spec"];
    let declared = spec.get("updateStrategy").unwrap_or(&spec["strategy"]);
    let settings = &declared["rollingUpdate"];
    let rolling = |surge, unavailable| Strategy::Rolling {
        surge: portion(&settings["maxSurge"]).unwrap_or(surge),
        unavailable: portion(&settings["maxUnavailable"]).unwrap_or(unavailable),
    };
    let is_built_in = !object["apiVersion"].text().contains('.');
    let strategy = match (object["kind"].text(), declared["type"].text()) {
        _ if spec["paused"] == true || spec.get("jobTemplate").is_some() => Strategy::NewPodsOnly,
        (_, "OnDelete") => Strategy::NewPodsOnly,
        (_, "Recreate") => Strategy::Recreate,
        _ if !is_built_in => Strategy::Unknown,
        ("Deployment", _) => rolling(Portion::Percent(25), Portion::Percent(25)),
        ("StatefulSet" | "DaemonSet", _) => rolling(Portion::Pods(0), Portion::Pods(1)),
        _ => Strategy::NewPodsOnly,
    };
    Rollout {
        strategy,
        replicas: spec["replicas"].count().map(|replicas| replicas as usize),
        asleep_from: SleepMark::sleeping_replicas(object),
        partition: settings["partition"].count().unwrap_or(0) as usize,
        parallelism: spec["parallelism"]
            .count()
            .or(spec["jobTemplate"]["spec"]["parallelism"].count())
            .map(|pods| pods as usize),
        overlaps: !matches!(spec["concurrencyPolicy"].text(), "Forbid" | "Replace"),
    }
}

fn portion(value: &Value) -> Option<Portion> {
    let percent = || value.text().strip_suffix('%')?.parse::<u16>().ok().map(|share| Portion::Percent(share.into()));
    value.count().map(|pods| Portion::Pods(pods as usize)).or_else(percent)
}
