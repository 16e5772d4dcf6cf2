//! Scalers, against the real HPA, StatefulSet, Deployment and Job controllers.

use plimsoll_cluster::Json;
use plimsoll_end2end::{Receiver, Trino, eventually};
use serde_json::{Value, json};

use crate::support::*;
use crate::team::{Team, assert_check};

/// A namespace with the StatefulSet `name` of three pods, which an operator applies without `replicas`.
pub fn team_with(namespace: &'static str, name: &str) -> Team {
    static INSTALLED: std::sync::Once = std::sync::Once::new();
    INSTALLED.call_once(|| {
        CLUSTER.apply(&plimsoll("crds").ok().stdout);
        CLUSTER.kubectl("wait crd/scalers.plimsoll.io --for=condition=Established");
    });
    let team = Team::with(namespace, &[]);
    operate(&team, name, Value::Null);
    team.kubectl(&format!("scale statefulset {name} --replicas=3"));
    CLUSTER.wait_for_pods(namespace, 3);
    team
}

fn operate(team: &Team, name: &str, replicas: Value) {
    let mut set = team.deployment(name);
    json_patch::merge(
        &mut set,
        &json!({"kind": "StatefulSet", "spec": {"replicas": replicas, "podManagementPolicy": "Parallel"}}),
    );
    CLUSTER
        .try_kubectl(
            &["apply", "--server-side", "--force-conflicts", "--field-manager=operator", "-f", "-"],
            &set.to_string(),
        )
        .unwrap();
}

pub fn add_scaler(team: &Team, name: &str, target: &str, replicas: usize, hooks: Value) {
    let (kind, target) = target.split_once('/').unwrap();
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": kind, "name": target}, "replicas": replicas, "hooks": hooks
    });
    CLUSTER.apply(
        &json!({
            "apiVersion": "plimsoll.io/v1alpha1", "kind": "Scaler", "metadata": {"name": name, "namespace": team.0},
            "spec": spec
        })
        .to_string(),
    );
}

pub fn count(team: &Team, object: &str) -> Value {
    CLUSTER.get(&format!("{object} -n {}", team.0))["spec"]["replicas"].take()
}

#[track_caller]
pub fn wait_for_status(team: &Team, scaler: &str, words: &str) -> Value {
    let status = || CLUSTER.get(&format!("scaler {scaler} -n {}", team.0))["status"].take();
    eventually(&format!("{scaler} says {words:?}"), || {
        Some(status()).filter(|status| status.to_string().contains(words))
    })
}

#[test]
fn the_real_hpa_drives_a_scaler_that_waits_for_a_slow_hook_across_a_kill() {
    let team = team_with("scaled", "queue");
    let hook = Receiver::start(&[503, 202, 202, 202, 202, 202, 202, 202, 202]);
    team.kubectl("scale statefulset queue --replicas=2");
    team.kubectl("autoscale statefulset queue --cpu=80% --min=1 --max=3");
    let database = Database::new();
    let flags = format!("--allow-hook-host 127.0.0.1 --database {}", database.url);
    let server = team.serve(&flags);
    let hooks = json!({
        "preScaleDown": [{"name": "drain", "http": {"url": hook.url, "method": "POST"}, "timeoutSeconds": 200}]
    });
    let change = format!(
        "/changes/{}",
        server.anonymous().ok("POST", "/scalers", json!({"namespace": team.0, "hpa": "queue", "hooks": hooks}))["id"]
    );
    team.kubectl("scale statefulset queue --replicas=3");
    server.anonymous().act(&change, "approve");
    server.anonymous().wait_until(&change, "verified");
    assert_eq!(count(&team, "scaler queue"), 3, "the count is that of the approval, not of the proposal");
    assert_eq!(wait_for_status(&team, "queue", "Idle")["selector"], "app=queue");

    team.kubectl(r#"patch hpa queue -p {"spec":{"maxReplicas":1}}"#);
    eventually("the hook is asked again", || (hook.calls().len() >= 3).then_some(()));
    drop(server);
    assert_eq!((count(&team, "scaler queue"), count(&team, "statefulset queue")), (json!(1), json!(3)));
    let _server = team.serve(&flags);
    eventually("the StatefulSet shrinks", || (count(&team, "statefulset queue") == 1).then_some(()));
    let calls = hook.calls();
    assert!(calls.len() >= 10 && calls.iter().all(|entry| entry == &calls[0]), "{calls:?}");
    assert_eq!(calls[0].1["pods"], json!(["queue-1", "queue-2"]));
    assert_eq!(wait_for_status(&team, "queue", "Finished")["operations"], 1);
    eventually("each step has left an Event", || {
        ["Started", "HookRetrying", "HookDone", "Scaled", "Finished"]
            .iter()
            .all(|reason| team.events().contains(&reason.to_string()))
            .then_some(())
    });
}

#[test]
fn the_trino_example_drains_with_credentials_over_a_private_ca_and_aborts() {
    let team = team_with("trino", "trino-worker");
    let trino = Trino::start("trino");
    let secret = json!({"username": "admin", "password": "sesame", "ca.crt": trino.authority});
    CLUSTER.apply(
        &json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "trino-admin", "namespace": "trino"},
            "stringData": secret
        })
        .to_string(),
    );
    let apply =
        |manifests: &str, flag| CLUSTER.try_kubectl(&["apply", "-n=trino", flag, "-f", "-"], manifests).unwrap();
    apply(
        &include_str!("../../../docs/examples/trino.yaml").replace("8443", &trino.port.to_string()),
        "--dry-run=none",
    );
    assert_contains(apply(include_str!("../../../docs/examples/nifi.yaml"), "--dry-run=server"), "nifi-reconnect");
    assert_contains(apply(include_str!("../../../docs/examples/hdfs.yaml"), "--dry-run=server"), "hdfs-include");
    let _server = team.serve("");
    let wait_for_worker = |state: &str| eventually(state, || (trino.state("trino-worker-2")? == state).then_some(()));

    team.kubectl("scale scaler trino-worker --replicas=2");
    wait_for_status(&team, "trino-worker", "there is no Secret trino-admin labelled");
    team.kubectl("label secret trino-admin plimsoll.io/scaler-hooks=true");
    wait_for_worker("DRAINING");
    team.kubectl("scale scaler trino-worker --replicas=3");
    wait_for_worker("ACTIVE");
    wait_for_status(&team, "trino-worker", "Aborted");

    team.kubectl("scale scaler trino-worker --replicas=2");
    wait_for_worker("DRAINING");
    assert_eq!(count(&team, "statefulset trino-worker"), 3);
    trino.finish_tasks();
    assert!(!wait_for_status(&team, "trino-worker", "Finished").to_string().contains("sesame"));
    assert_eq!((count(&team, "statefulset trino-worker"), trino.state("trino-worker-1")), (json!(2), None));
}

#[test]
fn a_failed_drain_holds_up_no_scale_up_and_rivals_are_named() {
    let team = team_with("rivals", "db");
    let hook = Receiver::start(&[]);
    let _server = team.serve("");
    add_scaler(
        &team,
        "db",
        "StatefulSet/db",
        2,
        json!({"preScaleDown": [{"name": "drain", "retries": 0, "http": {"url": hook.url}}]}),
    );
    let status = wait_for_status(&team, "db", "Aborted");
    assert_contains(
        &find(&status["conditions"], json!({"type": "Ready", "status": "False"}))["message"],
        "is not in --allow-hook-host",
    );
    team.kubectl("scale scaler db --replicas=4");
    wait_for_status(&team, "db", "The target is at 4");
    assert_eq!(hook.calls(), []);

    add_scaler(&team, "second", "StatefulSet/db", 1, json!({}));
    wait_for_status(&team, "second", "AnotherScaler");
    team.kubectl("autoscale statefulset db --cpu=80% --min=1 --max=9");
    wait_for_status(&team, "db", "AnotherAutoscaler");
    team.kubectl("delete hpa db");
    operate(&team, "db", json!(2));
    wait_for_status(&team, "db", "operator sets the target's replicas");
    assert_eq!(count(&team, "statefulset db"), 2);
}

#[test]
fn a_deployment_loses_the_pods_that_its_job_drained_and_a_failed_post_hook_runs_again() {
    let team = team_with("jobbing", "unused");
    let hook = Receiver::start(&[500]);
    CLUSTER.apply(&team.deployment("web").to_string());
    team.kubectl("scale deployment web --replicas=5");
    CLUSTER.wait_for_pods(team.0, 8);
    team.kubectl("create cronjob drain --image=drain --schedule=@yearly");
    team.kubectl("label cronjob drain plimsoll.io/scaler-hooks=true");
    let hooks = json!({
        "preScaleDown": [{"name": "drain", "job": {"cronJobName": "drain"}}],
        "postScaleDown": [{"name": "tell", "retries": 0, "http": {"url": hook.url}}]
    });
    add_scaler(&team, "web", "Deployment/web", 2, hooks);
    team.kubectl(r#"patch scaler web --type=merge -p {"spec":{"retryAfterSeconds":2}}"#);
    let _server = team.serve("--allow-hook-host 127.0.0.1");
    assert_contains(wait_for_status(&team, "web", "Finished"), "it answered 500");

    let jobs = CLUSTER.get("jobs -n jobbing")["items"].take();
    let drained =
        find(&jobs[0]["spec"]["template"]["spec"]["containers"][0]["env"], json!({"name": "SCALER_PODS"}))["value"]
            .take();
    let left = CLUSTER.get("pods -n jobbing -l app=web")["items"].take();
    assert_eq!(
        (jobs.items().len(), drained.text().split(',').count(), left.items().len(), hook.calls().len()),
        (1, 3, 2, 2)
    );
    assert!(left.items().iter().all(|pod| !drained.text().contains(pod.name())));
}

#[test]
fn a_failed_abort_is_owed_after_a_scale_up_and_edited_hooks_start_afresh() {
    let team = team_with("owing", "db");
    let drain = Receiver::start(&[202; 500]);
    let abort = Receiver::start(&[500]);
    let _server = team.serve("--allow-hook-host 127.0.0.1");
    let hooks = |name: &str| {
        json!({
            "preScaleDown": [{"name": name, "http": {"url": drain.url}}],
            "abort": [{"name": "back", "retries": 0, "http": {"url": abort.url}}]
        })
    };
    add_scaler(&team, "db", "StatefulSet/db", 2, hooks("drain"));
    wait_for_status(&team, "db", "PreScale");
    team.kubectl("scale scaler db --replicas=4");
    eventually("the abort is made up for", || (abort.calls().len() == 2).then_some(()));
    assert_eq!((count(&team, "statefulset db"), &abort.calls()[1].1["pods"]), (json!(4), &json!(["db-2"])));

    team.kubectl("scale scaler db --replicas=3");
    wait_for_status(&team, "db", "without db-3");
    add_scaler(&team, "db", "StatefulSet/db", 3, hooks("other"));
    wait_for_status(&team, "db", "The hooks were edited");
    assert_eq!(count(&team, "statefulset db"), 4);
}

#[test]
fn a_pod_that_is_not_running_is_not_dropped_undrained() {
    let team = team_with("absent", "db");
    let hook = Receiver::start(&[]);
    team.kubectl("create quota full --hard=pods=3");
    CLUSTER.wait_for_quota(team.0, "full");
    team.kubectl("scale statefulset db --replicas=4");
    let _server = team.serve("--allow-hook-host 127.0.0.1");
    add_scaler(
        &team,
        "db",
        "StatefulSet/db",
        2,
        json!({"preScaleDown": [{"name": "drain", "http": {"url": hook.url}}]}),
    );
    wait_for_status(&team, "db", "Pod db-3 is not running");
    assert_eq!((count(&team, "statefulset db"), hook.calls().len()), (json!(4), 0));
}

#[test]
fn hooks_that_cannot_run_block_the_conversion() {
    let team = team_with("unhooked", "db");
    team.kubectl("autoscale statefulset db --cpu=80% --min=3 --max=3");
    team.kubectl("create cronjob drain --image=drain --schedule=@yearly");
    let server = team.serve("");
    let review = |mut hook: Value| {
        hook["name"] = json!("drain");
        server.anonymous().ok("POST", "/scalers", json!({"namespace": team.0, "hpa": "db", "hooks": {"abort": [hook]}}))
    };
    let job = json!({"job": {"cronJobName": "drain"}});
    for (hook, words) in [
        (json!({"http": {"url": "http://chat.test/"}}), "not in --allow-hook-host"),
        (json!({"http": {"url": "{podIP}:80/drain"}}), "the URL cannot be read"),
        (json!({"http": {"url": "http://{podIP}/", "secretName": "absent"}}), "there is no Secret absent"),
        (
            json!({"http": {"url": "http://{podIP}/", "until": {"url": "ftp://a", "bodyContains": "a"}}}),
            "http or https",
        ),
        (job.clone(), "there is no CronJob drain labelled"),
    ] {
        assert_check(&review(hook), "hooks", "block", words);
    }
    team.kubectl("label cronjob drain plimsoll.io/scaler-hooks=true");
    assert_check(&review(job), "hooks", "pass", "may call");
    assert_check(&review(json!({"http": {"url": "http://{podIP}:8080/drain"}})), "hooks", "pass", "may call");
}

#[test]
fn deleting_a_scaler_in_the_middle_of_a_drain_runs_its_abort_hooks() {
    let team = team_with("aborted", "db");
    let drain = Receiver::start(&[202; 500]);
    let abort = Receiver::start(&[]);
    let _server = team.serve("--allow-hook-host 127.0.0.1");
    let hooks = json!({
        "preScaleDown": [{"name": "drain", "http": {"url": drain.url}}],
        "abort": [{"name": "back", "http": {"url": abort.url}}]
    });
    add_scaler(&team, "db", "StatefulSet/db", 2, hooks);
    eventually("it drains", || drain.calls().pop());
    team.kubectl("delete scaler db --timeout=120s");
    assert_eq!((&abort.calls()[0].1["pods"], count(&team, "statefulset db")), (&json!(["db-2"]), json!(3)));
}
