//! Kruize's routes, as its clients call them.

use plimsoll_end2end::{Receiver, User, eventually, free_port};
use serde_json::{Value, json};

use crate::client::Client;
use crate::pilot::Pilot;
use crate::support::*;
use crate::team::ready;

const END: &str = "2026-03-01T10:30:00.000Z";

impl Client<'_> {
    #[track_caller]
    pub fn kruize(&self, call: &str, body: Value, status: u16) -> Value {
        let (method, path) = call.split_once(' ').unwrap();
        let (actual, text) =
            answer(self.request(method, path).body(if body.is_null() { String::new() } else { body.to_string() }));
        let body: Value = serde_json::from_str(&text).unwrap_or_else(|_| panic!("{call}: {actual} {text}"));
        assert!(actual == status && (status < 300 || body["httpcode"] == status), "{call}: {actual} {text}");
        body
    }
}

fn profile(version: f64, metrics: &[&str]) -> Value {
    let variable = |name| json!({"name": name, "aggregation_functions": [{"function": "avg", "query": "up"}]});
    json!({
        "name": "pushed", "profile_version": version,
        "slo": {"function_variables": metrics.iter().map(variable).collect::<Value>()}
    })
}

fn experiment(name: &str) -> Value {
    let object = json!({
        "type": "deployment", "name": "web", "namespace": "shop",
        "containers": [{"container_name": "app", "container_image_name": "web:3"}]
    });
    json!({
        "version": "v2.0", "experiment_name": name, "cluster_name": "prod", "mode": "monitor",
        "target_cluster": "remote",
        "performance_profile": "pushed", "kubernetes_objects": [object],
        "trial_settings": {"measurement_duration": "15min"},
        "recommendation_settings": {"threshold": "0.1"},
    })
}

fn local(namespace: &str, mode: &str) -> Value {
    let mut local = experiment(&format!("{namespace}-web"));
    local["target_cluster"] = json!("local");
    local["mode"] = json!(mode);
    local["datasource"] = json!("prometheus-1");
    local["performance_profile"] = json!("resource-optimization-local-monitoring");
    local["metadata_profile"] = json!("cluster-metadata-local-monitoring");
    local["kubernetes_objects"][0]["namespace"] = json!(namespace);
    json!([local])
}

/// A quarter of an hour as the main client sends it: from second 1, with numbers as strings.
fn record(name: &str, quarter: u32) -> Value {
    let metric = |name, [min, max, avg, sum]: [&str; 4], format| {
        json!({
            "name": name,
            "results": {"aggregation_info": {"min": min, "max": max, "avg": avg, "sum": sum, "format": format}}
        })
    };
    let metrics = [
        metric("cpuUsage", ["0.1", "0.4", "0.2", "0.4"], "cores"),
        metric("memoryUsage", ["180", "200", "190", "380"], "MiB"),
        metric("memoryRSS", ["150", "160", "155", "310"], "MiB"),
    ];
    let mut objects = experiment(name)["kubernetes_objects"].take();
    objects[0]["containers"][0]["metrics"] = json!(metrics);
    let [start, end] = [(quarter, 1), (quarter + 1, 0)]
        .map(|(quarter, second)| format!("2026-03-01T10:{:02}:0{second}.000Z", quarter * 15));
    json!({
        "version": "v2.0", "experiment_name": name, "interval_start_time": start, "interval_end_time": end,
        "kubernetes_objects": objects
    })
}

fn with(mut value: Value, pointer: &str, new: Value) -> Value {
    *value.pointer_mut(pointer).unwrap() = new;
    value
}

fn advice(document: &Value) -> &Value {
    &document[0]["kubernetes_objects"][0]["containers"][0]["recommendations"]
}

fn with_two_results(api: &Client, name: &str) {
    api.kruize("POST /createPerformanceProfile", profile(2.0, &["cpuUsage", "memoryUsage", "memoryRSS"]), 201);
    api.kruize("POST /createExperiment", json!([experiment(name)]), 201);
    api.kruize("POST /updateResults", json!([record(name, 0), record(name, 1)]), 201);
}

#[test]
fn the_remote_flow_works_with_no_cluster_and_survives_a_kill() {
    crate::store::on_both_databases(|url| {
        let name = "shop|web(deployment)";
        let start = || ready(Server::start(&format!("serve --database {url}")));
        let server = start();
        assert_eq!(
            (server.get("/health"), server.anonymous().kruize("GET /listPerformanceProfiles", Value::Null, 200)),
            ((200, "UP".into()), json!([]))
        );
        with_two_results(&server.anonymous(), name);
        drop(server);

        let server = start();
        let api = server.anonymous();
        assert_contains(
            &api.kruize("POST /createExperiment", json!([experiment(name)]), 409)["message"],
            "Experiment name already exists",
        );
        let list = |query: &str, status| {
            api.kruize(&format!("GET /listRecommendations?experiment_name={name}{query}"), Value::Null, status)
        };
        assert_eq!(
            (
                &advice(&list("&rm=true", 200))["data"],
                &advice(&list("&rm=true", 200))["notifications"]["120001"]["type"]
            ),
            (&json!({}), &json!("info"))
        );
        let computed = api.kruize(
            &format!("POST /updateRecommendations?experiment_name={name}&interval_end_time={END}"),
            Value::Null,
            201,
        );
        assert_eq!(advice(&computed)["notifications"]["111000"]["code"], 111_000);
        let terms = &advice(&computed)["data"][END]["recommendation_terms"];
        let both = json!({"cpu": {"amount": 0.4, "format": "cores"}, "memory": {"amount": 221.0, "format": "MiB"}});
        assert_eq!(
            terms["short_term"]["recommendation_engines"]["cost"]["config"],
            json!({"requests": both, "limits": both})
        );
        assert_eq!(terms["short_term"]["plots"]["plots_data"]["2026-02-28T16:30:00.000Z"], json!({}));
        assert_eq!(
            terms["long_term"].as_object().unwrap().keys().collect::<Vec<_>>(),
            ["duration_in_hours", "notifications"]
        );
        assert_eq!(list(&format!("&rm=true&monitoring_end_time={END}"), 200), computed);
        list("&rm=true&monitoring_end_time=2026-03-01T10:15:00.000Z", 400);
        list("", 400);

        let listed =
            api.kruize("GET /listExperiments?rm=true&results=true&recommendations=true&latest=false", Value::Null, 200);
        let app = &listed[0]["kubernetes_objects"][0]["containers"]["app"];
        assert_eq!(
            (&app["results"][END]["metrics"]["memoryRSS"]["aggregation_info"]["sum"], &app["recommendations"]),
            (&json!(310.0), advice(&computed))
        );
        assert_eq!(api.kruize("GET /listExperiments?rm=true", json!({"cluster_name": "other"}), 200), json!([]));
        assert_eq!(api.get("/experiments")["items"][0]["source"], "pushed");
        api.kruize("DELETE /createExperiment", json!([{"experiment_name": name}]), 201);
        api.kruize("DELETE /createExperiment", json!([{"experiment_name": name}]), 400);
    });
}

#[test]
fn good_records_are_saved_beside_bad_ones_and_nothing_answers_500() {
    let server = ready(Server::start("serve"));
    let api = server.anonymous();
    with_two_results(&api, "web");
    let good = record("web", 2);
    let container = "/kubernetes_objects/0/containers/0";
    let bad = [
        (record("web", 1), "An entry for this record already exists!"),
        (record("other", 2), "no such experiment"),
        (with(good.clone(), "/version", json!("1.0")), "Version"),
        (with(good.clone(), "/interval_start_time", json!("2026-03-01T10:29:00.000Z")), "30 seconds"),
        (with(good.clone(), "/interval_start_time", json!("2026-03-01T11:00:00.000Z")), "precede"),
        (with(good.clone(), "/kubernetes_objects/0/name", json!("Web")), "mismatch"),
        (with(good.clone(), &format!("{container}/container_name"), json!(" ")), "blank"),
        (with(good.clone(), &format!("{container}/metrics"), Value::Null), "not present"),
        (with(good.clone(), &format!("{container}/metrics"), json!([])), "mandatory"),
        (with(good.clone(), &format!("{container}/metrics/0/name"), json!("cpuLimit")), "does not list"),
        (
            with(good.clone(), &format!("{container}/metrics/0/results/aggregation_info/max"), json!("NaN")),
            "not a number",
        ),
        (with(good.clone(), &format!("{container}/metrics/0/results/aggregation_info/format"), json!("MiB")), "format"),
    ];
    let answer =
        api.kruize("POST /updateResults", bad.iter().map(|entry| entry.0.clone()).chain([good.clone()]).collect(), 400);
    assert_eq!(
        (&answer["message"], &answer["data"][0]["errors"][0]["httpcode"]),
        (&json!("Out of a total of 13 records, 12 failed to save"), &json!(409))
    );
    for (index, (_, words)) in bad.iter().enumerate() {
        assert_contains(&answer["data"][index]["errors"][0]["message"], words);
    }
    assert_eq!(api.kruize("POST /updateResults", json!([good]), 400)["data"][0]["errors"][0]["message"], bad[0].1);
    api.kruize("POST /updateResults", json!(vec![good; 101]), 400);

    // Every field in turn takes every wrong type.
    let mut cases = Vec::new();
    let routes = [
        ("createExperiment", json!([experiment("new")])),
        ("updateResults", json!([record("web", 0)])),
        ("createPerformanceProfile", profile(1.0, &["a"])),
    ];
    for (route, body) in routes {
        let mut pointers = vec![String::new()];
        while let Some(pointer) = pointers.pop() {
            let children: Vec<String> = match body.pointer(&pointer).unwrap() {
                Value::Array(items) => (0..items.len().min(1)).map(|index| index.to_string()).collect(),
                other => other.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect(),
            };
            pointers.extend(children.iter().map(|child| format!("{pointer}/{child}")));
            cases.extend(
                [Value::Null, json!(-1), json!("\u{0}"), json!([]), json!({})]
                    .map(|wrong| (route, with(body.clone(), &pointer, wrong))),
            );
        }
    }
    for (route, body) in cases {
        let (status, text) = crate::support::answer(api.request("POST", &format!("/{route}")).json(&body));
        assert!(
            [201, 400, 409].contains(&status) && text.contains("documentationLink"),
            "{route} {body}: {status} {text}"
        );
    }
    for call in [
        "GET /listExperiments?latest=maybe",
        "GET /listExperiments?other=1",
        "POST /updateRecommendations?experiment_name=web",
        "POST /updateRecommendations?experiment_name=web&interval_end_time=2026-03-01T10:30:00Z",
    ] {
        api.kruize(call, Value::Null, 400);
    }
    api.kruize("GET /updateResults", Value::Null, 405);
}

#[test]
fn profiles_and_layers_are_stored_and_listed() {
    let server = ready(Server::start("serve"));
    let api = server.anonymous();
    with_two_results(&api, "web");
    let listed = api.kruize("GET /listPerformanceProfiles", Value::Null, 200);
    assert_eq!(
        (
            &listed[0]["profile_version"],
            &listed[0]["slo"]["function_variables"][0]["aggregation_functions"]["avg"]["query"]
        ),
        (&json!(2.0), &json!("up"))
    );
    let wider = profile(3.0, &["cpuUsage", "memoryUsage", "memoryRSS", "cpuLimit"]);
    let named = |name: &str| {
        json!({
            "apiVersion": "recommender.com/v1", "kind": "Profile", "metadata": {"name": name}, "slo": wider["slo"],
            "query_variables": [{"name": "a"}]
        })
    };
    let layer = json!({
        "metadata": {"name": "jvm"}, "layer_name": "jvm", "layer_presence": {"presence": "always"},
        "tunables": [{"name": "heap"}]
    });
    for (call, body, status) in [
        ("POST /createPerformanceProfile", wider.clone(), 409),
        ("PUT /updatePerformanceProfile", profile(3.0, &["cpuUsage"]), 409),
        ("PUT /updatePerformanceProfile", with(wider.clone(), "/name", json!("other")), 404),
        ("PUT /updatePerformanceProfile", wider.clone(), 200),
        ("DELETE /deletePerformanceProfile?name=pushed", Value::Null, 400),
        ("DELETE /createExperiment?rm=true", json!([{"experiment_name": "web"}]), 201),
        ("DELETE /deletePerformanceProfile?name=pushed", Value::Null, 200),
        ("GET /listMetricProfiles?name=resource-optimization-local-monitoring", Value::Null, 200),
        ("POST /createMetricProfile", named("resource-optimization-local-monitoring"), 201),
        ("POST /createMetricProfile", named("resource-optimization-local-monitoring"), 409),
        ("DELETE /deleteMetricProfile?name=resource-optimization-local-monitoring", Value::Null, 201),
        ("GET /listMetricProfiles", Value::Null, 400),
        ("POST /createMetadataProfile", named("own"), 201),
        ("PUT /updateMetadataProfile?name=other", named("own"), 400),
        ("PUT /updateMetadataProfile?name=own", named("own"), 201),
        ("DELETE /deleteMetadataProfile?name=cluster-metadata-local-monitoring", Value::Null, 201),
        ("POST /createLayer", layer.clone(), 201),
        ("POST /createLayer", layer.clone(), 409),
    ] {
        api.kruize(call, body, status);
    }
    assert_eq!(
        [api.kruize("GET /listMetadataProfiles", Value::Null, 200), api.kruize("GET /listLayers", Value::Null, 200)],
        [json!([{"name": "own"}]), json!([layer])]
    );
}

#[test]
fn local_experiments_and_bulk_jobs_read_the_collected_usage() {
    let server = Server::start(&format!("serve {}", source(&PROMETHEUS.url)));
    let receiver = Receiver::start(&[]);
    server.wait_for("/workloads/shop/Deployment/web", "832Mi");
    let api = server.anonymous();
    let source = json!({
        "version": "v1.0", "datasource_name": "prometheus-1", "metadata_profile": "cluster-metadata-local-monitoring"
    });
    assert_eq!(api.kruize("GET /datasources", Value::Null, 200)["datasources"][0]["name"], "prometheus-1");
    api.kruize("DELETE /dsmetadata", source.clone(), 201);
    api.kruize("GET /dsmetadata?datasource=prometheus-1", Value::Null, 400);
    api.kruize("POST /dsmetadata", source, 201);
    let tree =
        api.kruize("GET /dsmetadata?datasource=prometheus-1&cluster_name=default&namespace=shop", Value::Null, 200);
    let shop = &tree["datasources"]["prometheus-1"]["clusters"]["default"]["namespaces"]["shop"];
    assert_eq!(shop["workloads"]["cache"]["workload_type"], "statefulset");

    // `fresh` has a container of the same name, which must stay apart. `web` peaks at 280m.
    api.kruize("POST /createExperiment", local("shop", "monitor"), 201);
    let cores = |recommendations: &Value| {
        let point = recommendations["data"].as_object().unwrap().values().next().unwrap();
        (
            point["recommendation_terms"]["long_term"][
                "recommendation_engines"
            ]["cost"]["config"]["requests"]["cpu"]["amount"].as_f64().unwrap() * 1000.0
        ).round()
    };
    assert_eq!(
        cores(advice(&api.kruize("POST /generateRecommendations?experiment_name=shop-web", Value::Null, 201))),
        280.0
    );
    let mut whole = with(
        local("backoffice", "monitor"),
        "/0/kubernetes_objects",
        json!([{"namespaces": {"namespace": "backoffice"}}]),
    );
    whole[0]["experiment_type"] = json!("namespace");
    api.kruize("POST /createExperiment", whole, 201);
    let document = api.kruize("POST /generateRecommendations?experiment_name=backoffice-web", Value::Null, 201);
    // Three workloads of 80m, two agents of 5m, and the daily report's 800m for part of an interval.
    assert!((250.0..=1050.0).contains(&cores(&document[0]["kubernetes_objects"][0]["namespaces"]["recommendations"])));

    api.kruize("POST /bulk", json!({"datasource": "thanos"}), 400);
    api.kruize("GET /bulk?job_id=none", Value::Null, 404);
    let filter = json!({
        "include": {"namespace": ["sh.*"], "labels": {"mesh": "true"}}, "exclude": {"containers": ["logs", "proxy"]}
    });
    let id =
        api.kruize("POST /bulk", json!({"filter": filter, "webhook": {"url": receiver.url}}), 200)["job_id"].take();
    let name = "prometheus-1|default|shop|web(deployment)|app";
    let (_, sent) = eventually("the webhook is called", || receiver.calls().pop());
    assert_eq!((&sent[0]["summary"]["jobID"], &sent[0]["experimentMap"][name]["status"]), (&id, &json!("PROCESSED")));
    let job = api.kruize(
        &format!("GET /bulk?job_id={}&include=summary|status|total_experiments,experiments", id.as_str().unwrap()),
        Value::Null,
        200,
    );
    assert_eq!(job["summary"], json!({"status": "COMPLETED", "total_experiments": 1}));
    assert_eq!(cores(advice(&job["experiments"][name]["apis"]["recommendations"]["response"])), 280.0);
    assert_eq!(api.get("/jobs")["items"][0]["id"], id);
}

#[test]
fn automation_follows_the_approval_policy_and_the_open_listener_is_limited() {
    let pilot = Pilot::new("kruize");
    let open = format!("127.0.0.1:{}", free_port());
    let source = format!("serve {} -n kruize", kubeconfig(User::Admin));
    let server = ready(Server::with_accounts(&format!("{source} --kruize-listen {open}")));
    server.anonymous().kruize("POST /createExperiment", local("kruize", "recreate"), 401);
    let token = server.sign_in("admin").ok("POST", "/tokens", json!({"name": "ci", "grant": "approver", "days": 1}));
    assert_contains(
        &server.bearing(&token).kruize("POST /createExperiment", local("kruize", "recreate"), 201)["message"],
        "someone else must approve",
    );
    let post = |path: &str, body: Value| {
        answer(reqwest::blocking::Client::new().post(format!("http://{open}{path}")).json(&body)).0
    };
    assert_eq!(
        [
            post("/createExperiment", local("other", "auto")),
            post("/createExperiment", local("other", "monitor")),
            post("/api/v1/changes/1/approve", json!({}))
        ],
        [403, 201, 404]
    );
    assert_eq!(pilot.vpas().len(), 0);

    let server = ready(Server::start(&source));
    server.anonymous().kruize("POST /createExperiment", local("kruize", "recreate"), 201);
    assert_eq!(server.anonymous().kruize("GET /listExperiments", Value::Null, 200)[0]["mode"], "recreate");
    eventually("the VPA exists", || pilot.vpas().pop());
    server.anonymous().kruize("DELETE /createExperiment", json!([{"experiment_name": "kruize-web"}]), 201);
    eventually("the VPA is gone", || pilot.vpas().is_empty().then_some(()));
}

/// Another Plimsoll plays the running Kruize, by way of the same list routes.
#[test]
fn import_copies_a_running_kruize_and_reads_a_sheet() {
    let old = ready(Server::start("serve"));
    let folder = tempfile::tempdir().unwrap();
    with_two_results(&old.anonymous(), "web");
    old.anonymous().kruize("POST /createExperiment", local("shop", "monitor"), 201);
    let database = format!("--database sqlite://{}/plimsoll.db", folder.path().display());
    let sheet = folder.path().join("usage.csv");
    let rows: String = (0..2400).map(|slot| format!("api;{};0,27;734003200\r\n", 1_700_000_100 + slot * 300)).collect();
    std::fs::write(&sheet, format!("\u{feff}Series;Timestamp;CPU cores;Memory bytes\r\n{rows}")).unwrap();
    let import = || plimsoll(&format!("import {} --from-kruize {} {database}", sheet.display(), old.url)).ok().stdout;
    assert_contains(import(), "web: 2 intervals, 2 new");
    assert_contains(import(), "api: 2,400 intervals, 0 new");

    let new = ready(Server::start(&format!("serve {database} --kruize-model plimsoll")));
    let objects = |server: &Server, query: &str| {
        server.anonymous().kruize(&format!("GET /listExperiments?{query}"), Value::Null, 200)[0]["kubernetes_objects"]
            .take()
    };
    for query in ["rm=true&results=true&latest=false&experiment_name=web", "experiment_name=shop-web"] {
        assert_eq!(objects(&new, query), objects(&old, query));
    }
    new.anonymous().kruize("POST /updateResults", json!([record("web", 2)]), 201);
    let document = new.anonymous().kruize("POST /generateRecommendations?experiment_name=api", Value::Null, 201);
    let point = advice(&document)["data"].as_object().unwrap().values().next().unwrap();
    let config = &point["recommendation_terms"]["medium_term"]["recommendation_engines"]["cost"]["config"];
    assert_eq!((&config["requests"]["cpu"]["amount"], config["limits"].get("cpu")), (&json!(0.34), None));
    std::fs::write(&sheet, "series,timestamp,cpu_cores,memory_bytes\nnew,1700000100,1,1\nnew,soon,1,1").unwrap();
    plimsoll(&format!("import {} {database}", sheet.display())).fails_with("line 3, column timestamp");
    assert_eq!(new.anonymous().get("/experiments")["total"], 3);
}
