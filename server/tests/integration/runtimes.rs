//! Heaps: a real JVM that a real Prometheus scrapes, and what VPA is told of runtimes.

use plimsoll_cluster::Json;
use plimsoll_end2end::shop::DAY;
use plimsoll_end2end::{History, Jvm, MetricsStore, eventually};
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::{SLOTS_PER_DAY, slot_at};
use plimsoll_engine::usage::{Column, Subject, Usage};
use plimsoll_model::WorkloadId;
use plimsoll_store::Span;
use serde_json::{Value, json};

use crate::pilot::Pilot;
use crate::support::*;
use crate::team::{Team, assert_check};

const LIVE_MIB: u32 = 100;
const OPTIONS: &str = "-XX:+UseG1GC -Xmx1g -Dpassword=SECRET";
const SCRAPES: usize = 12;

/// What a Prometheus scrapes of `jvm` and of itself, a Go program, under these pods' names.
fn scraped(jvm: &Jvm, namespace: &str, [java, go]: [&str; 2]) -> Value {
    let labels = |pod| json!({"namespace": namespace, "pod": pod, "container": "app"});
    let target = |address: &str, pod| json!({"targets": [address], "labels": labels(pod)});
    let other = MetricsStore::prometheus_of(&[], &[], "global: {}");
    let targets = [target(&jvm.address, java), target(other.url.trim_start_matches("http://"), go)];
    let job = json!({"job_name": "pods", "scrape_interval": "1s", "static_configs": targets});
    let prometheus = MetricsStore::prometheus_of(&[], &[], &json!({"scrape_configs": [job]}).to_string());
    let query = [("query", "{__name__=~\"jvm_.*|go_memstats_heap_inuse_bytes|go_gc_duration_seconds_sum\"}[5m]")];
    eventually("both have been scraped for a while", || {
        let request = reqwest::blocking::Client::new().post(format!("{}/api/v1/query", prometheus.url)).form(&query);
        let series = request.send().ok()?.json::<Value>().ok()?["data"]["result"].take();
        let has = |pod: &str| series.items().iter().any(|one| one["metric"]["pod"] == pod);
        (has(java) && has(go) && series.items().iter().all(|one| one["values"].items().len() >= SCRAPES))
            .then_some(series)
    })
}

/// Repeats the scrapes, a minute apart, over `times`. Counters go on as they rose over the JVM's life.
fn repeat(series: &Value, times: std::ops::Range<i64>, history: &mut History) {
    let labels = series["metric"].as_object().unwrap().iter().map(|(name, value)| (name.as_str(), value.text()));
    let labels: Vec<_> = labels.filter(|(name, _)| *name != "__name__").collect();
    let metric = series["metric"]["__name__"].text();
    let values: Vec<f64> =
        series["values"].items()[..SCRAPES].iter().map(|point| point[1].text().parse().unwrap()).collect();
    // A busy test machine makes single collections slow, so the rise is spread over the minutes that they stand for.
    let value = |index: usize| match metric.ends_with("_sum") {
        true => (values[SCRAPES - 1] - values[0]) / SCRAPES as f64 * index as f64,
        false => values[index % SCRAPES],
    };
    history.add(metric, &labels, times.step_by(60).enumerate().map(|(index, time)| (time, value(index))));
}

#[test]
fn a_real_jvm_gets_a_heap_that_it_runs_in_and_only_that_flag_is_edited_or_kept() {
    let team = Team::with("runtimes", &[]);
    for (name, variables) in [("java", json!([{"name": "JAVA_TOOL_OPTIONS", "value": OPTIONS}])), ("go", json!([]))] {
        let mut deployment = team.deployment(name);
        deployment["spec"]["replicas"] = 1.into();
        let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        container["env"] = variables;
        container["resources"] = json!({"requests": {"cpu": "20m", "memory": "1280Mi"}, "limits": {"memory": "2Gi"}});
        CLUSTER.apply(&deployment.to_string());
    }
    CLUSTER.wait_for_pods(team.0, 2);
    let pods = ["java-1-a", "go-1-a"];
    let times = *ANCHOR - 8 * DAY + 30..*ANCHOR + DAY / 8;
    let mut history = History::default();
    for series in scraped(&Jvm::start(OPTIONS, LIVE_MIB), team.0, pods).items() {
        repeat(series, times.clone(), &mut history);
    }
    // No cAdvisor runs here. The JVM's working set is what it will be once it has touched its whole heap.
    for (pod, name, mib) in [(pods[0], "java", 1100.0), (pods[1], "go", 60.0)] {
        let owners = [format!("ReplicaSet/{name}-1"), format!("Deployment/{name}")];
        history.pod(team.0, pod, &[&owners[0], &owners[1]], "large-1", times.clone()).container(
            "app",
            |_| 0.005,
            |_| mib,
        );
    }
    let full = [
        ("namespace", team.0),
        ("pod", pods[0]),
        ("container", "app"),
        ("area", "heap"),
        ("id", "G1 Eden Space"),
        ("job", "later"),
    ];
    history.add("jvm_memory_used_bytes", &full, [(*ANCHOR - DAY, 850.0 * plimsoll_model::MIB)]);
    let prometheus = MetricsStore::prometheus(&history.named_after(&CLUSTER));
    let database = Database::new();
    let server = team.serve(&format!("--prometheus-url={} --database {}", prometheus.url, database.url));
    let api = server.anonymous();
    server.wait_for("/api/v1/recommendations.json", "\"together\"");

    let containers = api.get("/recommendations.json")["containers"].take();
    let go = &find(&containers, json!({"workload": "go"}))["runtime"];
    assert_eq!([&go["runtime"], &go["flags"][0]["recommended"]], ["go", "1843MiB"], "{go}");
    let java = find(&containers, json!({"workload": "java"}));
    let flag = &java["runtime"]["flags"][0];
    let mib: u32 = flag["recommended"].text().trim_end_matches('m').parse().unwrap();
    assert!(flag["current"] == "1g" && (250..400).contains(&mib), "{java}");
    assert!(java["together"]["memory_request_bytes"].as_u64() < Some(700 << 20), "{java}");

    let change =
        api.propose(json!({"workloads": [{"workload": {"namespace": team.0, "kind": "Deployment", "name": "java"}}]}));
    assert_check(&api.act(&change, "approve"), "runtime", "pass", &format!("-Xmx{mib}m"));
    let verified = api.wait_until(&change, "verified");
    let options = || team.live("java")["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"].take();
    assert_eq!(options(), OPTIONS.replace("1g", &format!("{mib}m")));
    Jvm::start(options().text(), LIVE_MIB);

    let undo = format!("/changes/{}", api.act(&change, "undo")["id"]);
    api.wait_until(&undo, "verified");
    assert_eq!((options(), &team.resources("java")["requests"]["memory"]), (json!(OPTIONS), &json!("1280Mi")));
    let page = server.get("/workloads/runtimes/Deployment/java").1;
    let stored =
        database.url.strip_prefix("sqlite://").into_iter().flat_map(|path| [path.to_owned(), format!("{path}-wal")]);
    let stored: Vec<u8> = stored.flat_map(|path| std::fs::read(path).unwrap_or_default()).collect();
    assert_contains(&page, "-Xmx");
    assert!(!format!("{page}{verified}{}{}", api.get("/audit"), String::from_utf8_lossy(&stored)).contains("SECRET"));

    // Kruize's documents have its own rule for a JVM.
    let containers = json!([{"container_name": "app", "container_image_name": "java"}]);
    let object = json!({"type": "deployment", "name": "java", "namespace": team.0, "containers": containers});
    let experiment = json!([{
        "version": "v2.0", "experiment_name": "java", "cluster_name": "default", "mode": "monitor",
        "target_cluster": "local", "performance_profile": "resource-optimization-local-monitoring",
        "metadata_profile": "cluster-metadata-local-monitoring",
        "datasource": "prometheus-1", "kubernetes_objects": [object],
        "trial_settings": {"measurement_duration": "15min"}, "recommendation_settings": {"threshold": "0.1"},
    }]);
    let created = answer(server.request("POST", "/createExperiment").json(&experiment));
    assert_eq!(created.0, 201, "{created:?}");
    let generated = answer(server.request("POST", "/generateRecommendations?experiment_name=java")).1;
    assert_contains(generated, r#"{"name":"JDK_JAVA_OPTIONS","value":"-XX:MaxRAMPercentage=80 -XX:+UseSerialGC"}"#);
}

#[test]
fn a_jvm_is_not_resized_in_place_and_gets_a_boost_where_vpa_takes_one() {
    let mut pilot = Pilot::new("boosted");
    pilot.team.kubectl("set env deployment/web JAVA_TOOL_OPTIONS=-Xmx64m");
    pilot.annotate_pods("restarted", "once");
    pilot.used(9 * 24, 50.0, 120.0);
    let end = slot_at(pilot.clock.now());
    let mut usage = Usage::unknown(end - 20..end);
    usage.raise(Column::CpuStartup, &(end - 20..end - 19), 1.4);
    let id = Subject::Workload(WorkloadId::new(pilot.team.0, "Deployment", "web")).series("app");
    let span = Span::new(end - 30 * SLOTS_PER_DAY..end, "test".into(), Fidelity::Full);
    RUNTIME
        .block_on(pilot.dashboard.instance.store.record(&[(id, usage)].into(), &[pilot.team.0.into()], &span))
        .unwrap();
    pilot.pass();
    pilot.approve(pilot.create("web", "auto", json!({})));
    let spec = pilot.vpa()["spec"].take();
    assert_eq!(spec["updatePolicy"]["updateMode"], "Recreate");
    let boost = json!({"cpu": {"type": "Quantity", "quantity": "1500m", "durationSeconds": 60}});
    assert_eq!(spec["resourcePolicy"]["containerPolicies"][0]["startupBoost"], boost);

    // As VPA's webhook does without the feature gate.
    let rule = json!({
        "apiGroups": ["autoscaling.k8s.io"], "apiVersions": ["*"],
        "operations": ["CREATE"], "resources": ["verticalpodautoscalers"],
    });
    let expression = "request.namespace != 'boosted' \
        || !object.spec.resourcePolicy.containerPolicies.exists(policy, has(policy.startupBoost))";
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": "no-boost", "validationActions": ["Deny"]})),
    ] {
        let metadata = json!({"name": "no-boost"});
        CLUSTER.apply(
            &json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
                .to_string(),
        );
    }
    eventually("the boost is taken out", || {
        pilot.restart();
        pilot.pass();
        pilot.vpa()["spec"]["resourcePolicy"]["containerPolicies"][0].get("startupBoost").is_none().then_some(())
    });
}
