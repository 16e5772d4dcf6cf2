//! Bulk jobs, standing policies and pushed experiments.

use std::sync::Arc;

use clap::Parser;
use plimsoll::dashboard::{Dashboard, ServiceOptions, cluster_of};
use plimsoll_cluster::{Json, Kind, ObjectCache, SectionKey, Trimmed};
use plimsoll_common::clock::Clock;
use plimsoll_end2end::{Receiver, eventually};
use plimsoll_model::{BulkRequest, Caller, DataOrigin, Enrolment, ExperimentQuery, Mode};
use plimsoll_store::Store;
use plimsoll_usage::{Instance, Source};
use serde_json::{Value, json};

use crate::client::column;
use crate::pilot::Pilot;
use crate::store::on_both_databases;
use crate::support::*;
use crate::team::Team;

#[test]
fn a_job_of_ten_thousand_containers_resumes_and_one_failure_stops_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let admin = Caller::admin("tester");
    let kind = Kind::CONTROLLERS[0].clone();
    let deployment = |index| {
        let mut object = Team("big").deployment(&format!("web-{index}"));
        object["spec"]["template"]["spec"]["containers"] = json!([{"name": "app"}, {"name": "proxy"}]);
        Trimmed::new(&kind, &object)
    };
    let cache = ObjectCache::default();
    cache.replace(&SectionKey { kind: kind.clone(), namespace: None }, (0..5000).map(deployment).collect());
    RUNTIME.block_on(async {
        let store = Store::open(&format!("sqlite://{}/plimsoll.db", folder.path().display()), "big").await.unwrap();
        let instance = Arc::new(Instance::new(
            "big".into(),
            Source::Frozen { origin: DataOrigin::Demo, at: 0 },
            Clock::default(),
            7,
            cache,
            store,
        ));
        instance.recompute().await.unwrap();
        let open = async || {
            Dashboard::open(instance.clone(), cluster_of(&instance, false), ServiceOptions::parse_from(["plimsoll"]))
                .await
                .unwrap()
        };
        let first = open().await;
        let experiments = &first.services.experiments;
        let squatter = json!({"name": "big.deployment.web-7", "namespace": "other", "source": "pushed"});
        experiments.create(&admin, serde_json::from_value(squatter).unwrap()).await.unwrap();
        assert_eq!(experiments.preview(&admin, &BulkRequest::default(), None).await.unwrap().containers, 10_000);
        let id = experiments.start_job(&admin, BulkRequest::default()).await.unwrap().id;
        first.experiment_service.run_jobs().await;
        assert_eq!(experiments.job(&admin, &id, None).await.unwrap().job.done, 1000);

        let second = open().await;
        while second.experiment_service.run_jobs().await {}
        let job = experiments.job(&admin, &id, None).await.unwrap().job;
        assert_eq!(
            (job.results, job.ended_at.is_some()),
            ([(Enrolment::Created, 4999), (Enrolment::Failed, 1)].into(), true)
        );
        assert_eq!(experiments.list(&admin, &ExperimentQuery::default()).await.unwrap().total, 5000);
    });
}

#[test]
fn filters_include_and_exclude_and_the_webhook_is_retried() {
    let server = Server::with_accounts("demo --webhook-host 127.0.0.1");
    let receiver = Receiver::start(&[503]);
    let api = server.person("author", "proposer:payments,search");
    let names = |request: Value| column(&api.ok("POST", "/job-previews", request), "experiment");
    assert_eq!(
        names(json!({
            "include": {"namespaces": ["pay.*"], "workloads": ["ledger", "re.*"]},
            "exclude": {"workloads": ["refunds", "ledge"]}
        })),
        ["payments.cronjob.reconciliation", "payments.deployment.ledger"]
    );
    assert_eq!(names(json!({"include": {"labels": {"app": "ledger"}}})), ["payments.deployment.ledger"]);
    assert_eq!(
        names(json!({"include": {"workloads": ["ledger"]}, "exclude": {"labels": {"app": "ledger", "other": "x"}}})),
        [""; 0]
    );
    assert_eq!(
        names(json!({"include": {"workloads": ["ledger"]}, "exclude": {"labels": {"app": "ledger,api"}}})),
        [""; 0]
    );
    assert_eq!(names(json!({"include": {"namespaces": ["storefront"]}})), [""; 0]);
    for (request, words) in [
        (json!({"include": {"workloads": ["("]}}), "cannot be read"),
        (json!({"include": {"workloads": ["(a{999}){999}"]}}), "size limit"),
        (json!({"include": {"namespaces": ["team-*"]}}), "team-.*"),
        (json!({"settings": {"threshold_percent": 0.1}}), "write 10"),
    ] {
        api.is_invalid("POST", "/jobs", request, words);
    }
    api.is_refused("POST", "/jobs", json!({"webhook": "http://localhost:1/"}), "forbidden");

    let job = api.ok(
        "POST",
        "/jobs",
        json!({"include": {"workloads": ["ledger"], "containers": ["ledger"]}, "webhook": receiver.url}),
    );
    let path = format!("/jobs/{}", job["id"].as_str().unwrap());
    eventually("the webhook is delivered", || (api.get(&path)["webhook"] == "delivered").then_some(()));
    let calls = receiver.calls();
    assert_eq!(
        calls.iter().map(|(key, body)| json!([key, body["results"]])).collect::<Vec<_>>(),
        vec![json!([job["id"], {"created": 1}]); 2]
    );
    assert_eq!(api.get("/experiments/payments.deployment.ledger")["settings"]["containers"], json!(["ledger"]));
}

#[test]
fn a_bulk_change_keeps_to_the_filter_hides_the_webhook_and_outlives_one_experiment() {
    let server = crate::team::ready(Server::start("demo"));
    let receiver = Receiver::start(&[]);
    let api = server.anonymous();
    api.ok(
        "POST",
        "/experiments",
        json!({"name": "own", "namespace": "payments", "kind": "Deployment", "workload": "ledger"}),
    );
    let include = json!({"namespaces": ["payments"], "containers": ["ledger", "refunds"]});
    let job = api.ok(
        "POST",
        "/jobs",
        json!({"include": include, "mode": "recreate", "standing": true, "webhook": receiver.url}),
    );
    let path = format!("/jobs/{}", job["id"].as_str().unwrap());
    let [workloads, policy] =
        eventually("both changes exist", || <[u64; 2]>::try_from(api.get(&path)["changes"].read::<Vec<u64>>()).ok())
            .map(|id| format!("/changes/{id}"));
    assert!(!api.get(&policy).to_string().contains(&receiver.url));
    api.ok("DELETE", "/experiments/payments.deployment.refunds", Value::Null);
    api.act(&workloads, "approve");
    let value = eventually("the mode is on", || {
        Some(api.get("/experiments/own")).filter(|experiment| experiment["mode"] == "recreate")
    });
    assert_eq!(value["settings"]["containers"], json!(["ledger"]));
    assert_eq!(api.get(&workloads)["left_out"][0]["workload"]["name"], "refunds");
}

#[test]
fn a_standing_policy_enrols_new_workloads_once_it_is_approved() {
    let pilot = Pilot::new("policy");
    let add = |name: &str, opt_out: &str| {
        let mut deployment = pilot.team.deployment(name);
        deployment["metadata"]["annotations"] = json!({"plimsoll.io/opt-out": opt_out});
        CLUSTER.apply(&deployment.to_string());
    };
    let experiments = &pilot.dashboard.services.experiments;
    let modes = |count: usize| {
        eventually("the experiments exist", || {
            pilot.pass();
            let list = RUNTIME.block_on(experiments.list(&pilot.admin, &ExperimentQuery::default())).unwrap();
            (list.total == count).then(|| {
                list.items.into_iter().map(|row| (row.experiment.subject.name, row.experiment.mode)).collect::<Vec<_>>()
            })
        })
    };
    let request = json!({"include": {"namespaces": ["policy"]}, "mode": "recreate", "standing": true});
    let id =
        RUNTIME.block_on(experiments.start_job(&pilot.admin, serde_json::from_value(request).unwrap())).unwrap().id;
    add("early", "false");
    assert_eq!(modes(2), [("early".into(), Mode::Monitor), ("web".into(), Mode::Monitor)]);

    let changes = RUNTIME.block_on(experiments.job(&pilot.admin, &id, None)).unwrap().job.changes;
    for change in changes {
        pilot.try_to_approve(Some(change)).unwrap();
    }
    pilot.pass();
    RUNTIME.block_on(experiments.delete(&pilot.admin, "policy.deployment.early")).unwrap();
    add("declined", "true");
    add("late", "false");
    assert_eq!(modes(2), [("late".into(), Mode::Recreate), ("web".into(), Mode::Recreate)]);
    assert_eq!(pilot.vpas().len(), 2);
    pilot.team.kubectl("annotate deployment web plimsoll.io/opt-out=true");
    eventually("its VPA goes", || {
        pilot.pass();
        (pilot.vpas().len() == 1).then_some(())
    });
}

#[test]
fn a_pushed_experiment_needs_no_cluster() {
    on_both_databases(|url| {
        let server = crate::team::ready(Server::start(&format!("serve --database {url}")));
        let api = server.anonymous();
        let path = "/experiments/edge%2Fweb%7C1%25";
        let new = json!({
            "name": "edge/web|1%", "namespace": "edge", "kind": "Deployment", "workload": "web", "source": "pushed"
        });
        api.ok("POST", "/experiments", new.clone());
        api.is_refused("POST", "/experiments", new, "name-taken");
        api.is_invalid("PATCH", path, json!({"mode": "auto"}), "whose usage is collected");
        let sample = |hour: i64| {
            let [start, end] =
                [hour, hour + 1].map(|hour| plimsoll_common::clock::rfc3339(1_700_002_800 + hour * 3600));
            json!({"container": "app", "start": start, "end": end, "cpu_cores": 0.27, "memory_bytes": 700 << 20})
        };
        let push = |hours: std::ops::Range<i64>| api.ok("POST", &format!("{path}/usage"), hours.map(sample).collect());
        // Newest first and one at a time, which is the hardest order for joining chunks.
        for hour in (160..200).rev() {
            drop(push(hour..hour + 1));
        }
        assert_eq!(push(0..200), json!({"stored": 160, "duplicates": 40}));
        let mut latecomer = sample(3);
        latecomer["container"] = "sidecar".into();
        api.is_refused("POST", &format!("{path}/usage"), json!([latecomer]), "conflict");
        assert_eq!(
            api.get(path)["evidence"]["workload"]["containers"][0]["advice"]["recommended"],
            resources(0.34, None, 832, None)
        );
        assert_contains(api.page(&path.replace("/experiments", "/experiments/named")).1, "Box plot of memory");
    });
}

#[test]
fn a_job_says_what_it_skips_and_a_deleted_experiments_proposal_is_withdrawn() {
    let server = crate::team::ready(Server::start("demo"));
    let api = server.anonymous();
    let new =
        json!({"name": "own", "namespace": "payments", "kind": "Deployment", "workload": "ledger", "mode": "recreate"});
    let change = format!("/changes/{}", api.ok("POST", "/experiments", new)["proposed"]);
    let job = api.ok("POST", "/jobs", json!({"include": {"workloads": ["ledger"]}}));
    let path = format!("/jobs/{}", job["id"].as_str().unwrap());
    eventually("the job says why", || api.get(&path).to_string().contains("left as it is").then_some(()));
    api.ok("DELETE", "/experiments/own", Value::Null);
    assert_eq!(api.get(&change)["state"], "withdrawn");
}
