//! The engine's model of the HPA controller, sync by sync beside the real one.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_cluster::autoscalers::autoscaler;
use plimsoll_end2end::{Cluster, HpaController, Script};
use plimsoll_engine::hpa::controller::{Controller, Pods, Utilization};
use plimsoll_engine::inventory::Resource;
use serde_json::{Value, json};

use crate::team::Team;

/// The pods stay as they are, whatever the count: the controller takes the two apart.
const READY: u32 = 6;
const SYNCS: usize = 14;
/// Each container's name, and its requests in millicores and MiB. `logs` is a native sidecar.
const CONTAINERS: [(&str, u32, u32); 2] = [("app", 400, 300), ("logs", 100, 100)];

struct Case {
    namespace: &'static str,
    unready: u32,
    metrics: Value,
    behavior: Value,
    /// Whether its windows and periods are over by each next sync. Otherwise none ends during the test.
    is_forgetful: bool,
}

/// How many ready pods have metrics, and each container's millicores and MiB in them.
type Sample = (u32, [(u32, u32); 2]);

fn metric(resource: &str, container: Option<&str>, percent: u32) -> Value {
    let source = json!({"name": resource, "target": {"type": "Utilization", "averageUtilization": percent}});
    let Some(container) = container else { return json!({"type": "Resource", "resource": source}) };
    let mut metric = json!({"type": "ContainerResource", "containerResource": source});
    metric["containerResource"]["container"] = container.into();
    metric
}

fn cases() -> Vec<Case> {
    let rules = |window: u32, select: &str, period: u32, (pods, percent): (u32, u32)| {
        let policies = [("Pods", pods), ("Percent", percent)]
            .map(|(kind, value)| json!({"type": kind, "value": value, "periodSeconds": period}));
        json!({"stabilizationWindowSeconds": window, "selectPolicy": select, "policies": policies})
    };
    let free = rules(0, "Max", 1, (100, 100));
    let both = |up: &Value, down: &Value| json!({"scaleUp": up, "scaleDown": down});
    let case = |namespace, unready, metrics: &[Value], behavior, is_forgetful| Case {
        namespace,
        unready,
        metrics: metrics.into(),
        behavior,
        is_forgetful,
    };
    let cpu = [metric("cpu", None, 50)];
    let mut tolerant = free.clone();
    tolerant["tolerance"] = "0.4".into();
    vec![
        case("no-behavior", 0, &[metric("cpu", None, 20)], Value::Null, false),
        case("unready", 2, &cpu, both(&free, &free), true),
        case("tolerance", 0, &cpu, both(&tolerant, &free), true),
        case("several", 0, &[metric("cpu", None, 60), metric("memory", None, 70)], both(&free, &free), true),
        case(
            "containers",
            1,
            &[metric("cpu", Some("app"), 50), metric("cpu", Some("logs"), 80)],
            both(&free, &free),
            true,
        ),
        case("short-periods", 0, &cpu, both(&rules(1, "Min", 1, (2, 50)), &rules(1, "Max", 1, (1, 30))), true),
        case("long-periods", 0, &cpu, both(&rules(0, "Max", 1800, (2, 60)), &rules(0, "Min", 1800, (3, 40))), false),
        case(
            "up-window",
            0,
            &cpu,
            both(&rules(3600, "Max", 1800, (100, 100)), &rules(0, "Max", 1800, (100, 100))),
            false,
        ),
        case("disabled", 0, &cpu, both(&free, &rules(0, "Disabled", 1, (1, 1))), true),
    ]
}

fn amounts(millicores: u32, mib: u32) -> Value {
    json!({"cpu": format!("{millicores}m"), "memory": format!("{mib}Mi")})
}

fn objects(case: &Case) -> Vec<Value> {
    let [app, mut logs] = CONTAINERS
        .map(|(name, cpu, mib)| json!({"name": name, "image": name, "resources": {"requests": amounts(cpu, mib)}}));
    logs["restartPolicy"] = "Always".into();
    let metadata = |name: &str| json!({"name": name, "namespace": case.namespace, "labels": {"app": "web"}});
    let mut deployment = Team(case.namespace).deployment("web");
    deployment["spec"]["replicas"] = READY.into();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({
        "scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 40,
        "metrics": case.metrics, "behavior": case.behavior,
    });
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": case.namespace}}),
        deployment,
        json!({
            "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
            "metadata": metadata("web"), "spec": spec,
        }),
    ];
    objects.extend((0..READY + case.unready).map(|index| {
        let long_ago = "2020-01-01T00:00:00Z";
        let status = if index < READY { "True" } else { "False" };
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": long_ago});
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": metadata(&format!("web-{index}")),
            "spec": {"initContainers": [logs], "containers": [app]},
            "status": {"phase": "Running", "startTime": long_ago, "conditions": [ready]},
        })
    }));
    objects
}

fn samples(random: &mut fastrand::Rng) -> Vec<Sample> {
    let sample = |_| {
        let measured = if random.u8(..3) == 0 { READY - random.u32(1..3) } else { READY };
        (measured, CONTAINERS.map(|(_, cpu, mib)| (cpu * random.u32(15..110) / 100, mib * random.u32(30..100) / 100)))
    };
    (0..SYNCS).map(sample).collect()
}

fn script(case: &Case, samples: &[Sample]) -> Script {
    let sync = |(measured, usage): &Sample| {
        let used = CONTAINERS.iter().zip(usage);
        let containers: Value =
            used.map(|((name, ..), &(cpu, mib))| json!({"name": name, "usage": amounts(cpu, mib)})).collect();
        (0..*measured)
            .chain(READY..READY + case.unready)
            .map(|index| (format!("web-{index}"), containers.clone()))
            .collect()
    };
    let pause = Duration::from_millis(if case.is_forgetful { 1100 } else { 0 });
    Script { syncs: samples.iter().map(sync).collect(), metrics: case.metrics.as_array().unwrap().len(), pause }
}

fn modelled(case: &Case, hpa: &Value, samples: &[Sample]) -> Vec<u32> {
    let hpa = autoscaler(hpa);
    let mut controller = Controller::new(0, READY, (hpa.min_replicas, hpa.max_replicas), hpa.behavior.as_ref());
    let syncs = (1..).zip(samples).map(|(now, &(measured, usage))| {
        let pods = Pods { measured, unready: case.unready, unmeasured: READY - measured };
        let wish = controller.combine(hpa.utilization.iter().map(|target| {
            let pick = |(cpu, mib)| f64::from(if target.resource == Resource::Cpu { cpu } else { mib });
            let counted = || {
                CONTAINERS
                    .iter()
                    .zip(usage)
                    .filter(|((name, ..), _)| target.container.as_ref().is_none_or(|only| only == name))
            };
            let request = counted().map(|(&(_, cpu, mib), _)| pick((cpu, mib))).sum();
            let usage = counted().map(|(_, used)| pick(used)).sum::<f64>() * f64::from(measured);
            controller.wish(Utilization { usage, request, target_percent: target.percent }, pods)
        }));
        controller.sync(now * 2, wish);
        controller.replicas
    });
    syncs.collect()
}

#[test]
fn the_model_scales_as_the_real_controller_does_at_every_sync() {
    let mut cluster = Cluster::start();
    cluster.stand_still();
    let mut random = fastrand::Rng::with_seed(18);
    let cases: Vec<_> = cases().into_iter().map(|case| (case, samples(&mut random))).collect();
    let objects: Vec<_> = cases.iter().flat_map(|(case, _)| objects(case)).collect();
    let list = |items: Vec<&Value>| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    cluster.apply(&list(objects.iter().collect()));
    let pods = list(objects.iter().filter(|object| object["kind"] == "Pod").collect());
    cluster
        .try_kubectl(&["apply", "--server-side", "--force-conflicts", "--subresource=status", "-f", "-"], &pods)
        .unwrap();

    let scripts: BTreeMap<_, _> =
        cases.iter().map(|(case, samples)| (case.namespace.to_owned(), script(case, samples))).collect();
    let real = HpaController::play(&cluster, scripts);
    for (case, samples) in &cases {
        let hpa = cluster.get(&format!("hpa web -n {}", case.namespace));
        let replicas = real.replicas(case.namespace);
        assert_eq!(modelled(case, &hpa, samples), replicas, "{}: {samples:?}", case.namespace);
        assert!(replicas.iter().any(|&count| count != READY), "{} never scaled", case.namespace);
    }
}
