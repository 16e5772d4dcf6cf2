//! Review, and every reason not to write.

use plimsoll_end2end::{User, eventually};
use serde_json::{Value, json};

use crate::client::column;
use crate::support::*;
use crate::team::*;

#[test]
fn a_change_writes_only_its_fields_and_undo_restores_the_absent_ones() {
    let team = Team::with("resize", &["web"]);
    let server = ready(Server::with_accounts(&format!("serve {} --settle-seconds=0", team.source())));
    let author = server.person("author", "approver:resize");
    let approver = server.person("second", "approver");
    let original = team.live("web")["spec"].take();

    let values = json!({"requests.cpu": 0.01, "requests.memory": "32 MiB", "limits.memory": "64mi"});
    let change = author.propose(json!({"workloads": [team.edit("web", values)]}));
    let review = author.get(&change);
    let item = &review["items"]["items"][0];
    assert_contains(item["diff"].as_str().unwrap(), "-            cpu: 20m\n+            cpu: 10m\n");
    assert_eq!((&item["disruption"]["count"], review["freed"]["cores"].as_f64()), (&json!(2), Some(0.02)));
    assert_check(&review, "dry-run", "pass", "accepts");
    assert_check(&review, "manager", "warn", "kubectl-client-side-apply");
    author.is_refused("POST", &format!("{change}/approve"), Value::Null, "own-change");
    author.is_refused("PATCH", &change, json!({"title": "Other"}), "wrong-state");
    assert_eq!(team.generation("web"), 1);

    // Neither of these is a field that the change touches.
    team.kubectl("set image deployment/web app=web:2");
    team.kubectl("set image deployment/web app=web");
    approver.ok("POST", &format!("{change}/approve"), json!({"window_start": "2999-01-01"}));
    author.is_refused("POST", &format!("{change}/schedule"), Value::Null, "own-change");
    approver.act(&change, "schedule");
    approver.wait_until(&change, "verified");
    let expected = json!({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "64Mi"}});
    assert!(CLUSTER.wait_for_pods("resize", 2).iter().all(|pod| pod["spec"]["containers"][0]["resources"] == expected));
    let owned = find(&team.live("web")["metadata"]["managedFields"], json!({"manager": "plimsoll"}))["fieldsV1"].take();
    let container =
        json!({"f:resources": {"f:limits": {".": {}, "f:memory": {}}, "f:requests": {"f:cpu": {}, "f:memory": {}}}});
    assert_eq!(
        owned,
        json!({"f:spec": {"f:template": {"f:spec": {"f:containers": {"k:{\"name\":\"app\"}": container}}}}})
    );
    assert_eq!(team.events(), ["ResizeVerified", "Resized"]);
    let written = find(&author.get("/audit?q=written+WEB")["items"], json!({"action": "workload.written"}));
    assert_eq!(written["before"], "app: requests.cpu=20m requests.memory=unset limits.memory=unset");
    assert_contains(&written["actor"], "proposed by author and approved by second");

    let undo = format!("/changes/{}", author.act(&change, "undo")["id"]);
    author.wait_until(&undo, "verified");
    assert_eq!(team.live("web")["spec"], original);
    author.wait_until(&change, "superseded");
    // Undoing the undo would otherwise be a way around review.
    assert_eq!(author.act(&undo, "undo")["state"], "proposed");
}

#[test]
fn a_moved_field_makes_the_change_stale_and_nothing_is_written() {
    let team = Team::with("stale", &["a", "b"]);
    let server = team.serve("");
    let api = server.anonymous();
    let [early, late] =
        [(); 2].map(|()| api.propose(json!({"wave_size": 1, "workloads": team.halving(&["a", "b"])["workloads"]})));
    api.ok("POST", &format!("{late}/approve"), json!({"window_start": "2999-01-01"}));
    team.kubectl("set resources deployment/b --requests=cpu=30m");

    api.is_refused("POST", &format!("{early}/approve"), Value::Null, "stale");
    assert_eq!(api.get(&early)["state"], "stale");
    assert_eq!(api.get(&late)["state"], "approved");
    api.is_invalid("POST", &format!("{late}/schedule"), json!({"window_end": "2001-01-01"}), "in the future");
    api.act(&late, "schedule");
    assert_eq!(column(&api.wait_until(&late, "stale")["items"], "state"), ["stale", "skipped"]);
    assert_eq!(team.generation("a"), 1);
}

#[test]
fn checks_block_what_the_cluster_would_refuse_or_never_run() {
    let team = Team::with("blocked", &["web", "other"]);
    team.kubectl("create quota tight --hard=requests.cpu=100m");
    CLUSTER.apply(
        r#"{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "floor", "namespace": "blocked"},
            "spec": {"limits": [{"type": "Pod", "min": {"cpu": "5m"}}]}}"#,
    );
    eventually("the quota counts the pods", || team.kubectl("get quota tight").contains("80m/100m").then_some(()));
    let server = team.serve("");
    let api = server.anonymous();
    for (values, check, words) in [
        (json!({"requests.cpu": "40m"}), "quota", "20m of requests.cpu left, and 40m is needed for the new values"),
        (json!({"requests.cpu": "25m"}), "quota", "30m is needed for the surge pod"),
        (json!({"requests.cpu": "2m"}), "limit-range", "at least 5m"),
        (json!({"requests.memory": "200Gi"}), "node-fit", "fits no node"),
        (json!({"limits.cpu": "10m"}), "dry-run", "must be less than or equal to cpu limit"),
    ] {
        let change = api.propose(json!({"workloads": [team.edit("web", values)]}));
        assert_check(&api.get(&change), check, "block", words);
        api.is_blocked(&change, check);
    }
    let mixed = [team.edit("web", json!({"requests.cpu": "2m"})), team.edit("other", json!({"requests.cpu": "10m"}))];
    let kept = api.ok("POST", "/changes", json!({"workloads": mixed, "drop_blocked": true}));
    assert_eq!((&kept["workloads"], &kept["left_out"][0]["workload"]["name"]), (&json!(1), &json!("web")));

    for (proposal, words) in [
        (json!({"workloads": [team.edit("web", json!({"limits.memory": "512m"}))]}), "thousandths of a byte"),
        (json!({"workloads": [team.edit("web", json!({"requests.cpu": "0.02"}))]}), "Nothing is left to change"),
        (json!({"filter": {"q": "nothing"}}), "No workload"),
        (json!({"worklods": []}), "unknown field"),
        (json!({"filter": {"namepsace": "payments"}}), "unknown field"),
    ] {
        api.is_invalid("POST", "/changes", proposal, words);
    }
    assert_eq!(team.generation("web"), 1);

    team.kubectl("annotate deployment web plimsoll.io/opt-out=true");
    plimsoll_end2end::eventually("a filter leaves it out", || {
        let proposal = json!({"filter": {"namespace": team.0, "q": "web"}, "draft": true});
        let answer = api.request("POST", "/api/v1/changes").json(&proposal).send().ok()?.text().ok()?;
        answer.contains("plimsoll.io/opt-out").then_some(())
    });
}

#[test]
fn a_stuck_wave_stops_the_rest_and_can_be_undone() {
    let team = Team::with("waves", &["a", "b", "c"]);
    let server = team.serve("--rollout-deadline-seconds=20");
    let api = server.anonymous();
    let mut proposal = team.halving(&["a", "b", "c"]);
    // It fits the large node when that is empty, which it is not.
    proposal["wave_size"] = json!(1);
    proposal["workloads"][1] = team.edit("b", json!({"requests.cpu": "31500m"}));
    let change = api.propose(proposal);
    api.act(&change, "approve");

    let stopped = api.wait_until(&change, "stopped");
    assert_eq!(column(&stopped["items"], "state"), ["stuck", "verified", "skipped"]);
    assert_contains(&stopped["halted"], "Unschedulable");
    assert_eq!(team.generation("c"), 1);
    api.wait_until(&format!("/changes/{}", api.act(&change, "undo")["id"]), "verified");
    assert_eq!(["a", "b", "c"].map(|name| team.resources(name)), [(); 3].map(|()| json!({"requests": {"cpu": "20m"}})));
}

#[test]
fn a_reverted_write_is_drift_and_is_not_repeated() {
    let team = Team::with("drift", &["web"]);
    let server = team.serve("");
    let api = server.anonymous();
    let change = api.propose(team.halving(&["web"]));
    api.act(&change, "approve");
    api.wait_until(&change, "verified");
    // A later change to another setting does not explain it, and an export that is overtaken goes stale.
    let mut other = team.edit("web", json!({"requests.memory": "8Mi"}));
    other["delivery"] = json!("export");
    let export = api.propose(json!({"workloads": [other]}));
    api.act(&export, "approve");
    api.wait_until(&export, "awaiting-git");
    team.kubectl("set resources deployment/web --requests=cpu=20m,memory=9Mi");
    api.wait_until(&export, "stale");
    assert_contains(&api.wait_until(&change, "drifted")["items"]["items"][0]["note"], "is now 20m, not 10m");
    api.is_refused("POST", &format!("{change}/undo"), Value::Null, "wrong-state");
    assert_eq!((team.resources("web")["requests"]["cpu"].take(), team.generation("web")), (json!("20m"), json!(3)));
}

#[test]
fn a_write_that_keeps_failing_says_why_and_can_be_stopped() {
    let team = Team::with("failing", &["web"]);
    let server = team.serve("");
    let api = server.anonymous();
    let change = api.propose(team.halving(&["web"]));
    api.ok("POST", &format!("{change}/approve"), json!({"window_start": "2999-01-01"}));
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]});
    let webhook = json!({
        "name": "down.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule],
        "clientConfig": {"url": format!("https://127.0.0.1:{}", plimsoll_end2end::free_port())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "failing"}},
    });
    let kind = "ValidatingWebhookConfiguration";
    CLUSTER.apply(
        &json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "down"},
            "webhooks": [webhook]
        })
        .to_string(),
    );
    eventually("the webhook is in force", || {
        CLUSTER.try_kubectl(&["-n=failing", "label", "deployment/web", "a=b", "--dry-run=server"], "").err()
    });
    api.act(&change, "schedule");
    server.wait_for(&format!("/api/v1{change}"), "failed calling webhook");
    api.act(&change, "stop");
    assert_eq!(column(&api.wait_until(&change, "stopped")["items"], "state"), ["skipped"]);
}

#[test]
fn drafts_are_edited_and_decisions_are_final() {
    let team = Team::with("drafts", &["web"]);
    let server = team.serve("");
    let api = server.anonymous();
    let change = api.propose(json!({"draft": true, "workloads": [team.edit("web", json!({}))]}));
    api.is_refused("POST", &format!("{change}/approve"), Value::Null, "wrong-state");
    let (status, refusal) = answer(api.request("POST", &format!("/api/v1{change}/approve")).body("null"));
    assert_eq!(status, 409, "a body of null is none: {refusal}");
    api.is_invalid("POST", &format!("{change}/submit"), Value::Null, "no recommendation yet");
    api.ok("PATCH", &change, json!({"title": "<b>Halve</b>", "workloads": team.halving(&["web"])["workloads"]}));
    api.act(&change, "submit");
    api.ok("POST", &format!("{change}/comment"), json!({"comment": "</script><i>Why?"}));
    let page = api.page(&change).1;
    assert!(page.contains("&lt;b&gt;Halve") && !page.contains("<i>Why") && !page.contains("<b>Halve"));
    api.act(&change, "reject");
    api.is_refused("POST", &format!("{change}/approve"), Value::Null, "wrong-state");

    let scheduled = api.propose(team.halving(&["web"]));
    api.ok("POST", &format!("{scheduled}/approve"), json!({"window_start": "1 Jan 2999"}));
    assert_eq!(api.act(&scheduled, "withdraw")["state"], "withdrawn");
    assert_eq!(column(&api.get("/changes?state=rejected&q=halve"), "title"), ["<b>Halve</b>"]);
    assert_eq!(team.generation("web"), 1);
}

#[test]
fn read_only_asks_for_nothing_but_reads_and_missing_rights_block() {
    let team = Team::with("readonly", &["web"]);
    team.kubectl("create role reader --verb=get,list,watch --resource=pods,deployments,replicasets");
    team.kubectl("create rolebinding reader --role=reader --user=reader");
    let mut direct = team.halving(&["web"]);
    direct["workloads"][0]["delivery"] = json!("apply");
    let reader = ready(Server::start(&format!("serve {} -n readonly", kubeconfig(User::Named("reader")))));
    assert_check(&reader.anonymous().ok("POST", "/changes", direct.clone()), "dry-run", "block", "cannot patch");

    // This one has every right, so only the flag holds it back.
    let server = team.serve("--read-only");
    let api = server.anonymous();
    api.is_blocked(&api.propose(direct), "dry-run");
    let exported = api.propose(team.halving(&["web"]));
    assert_check(&api.act(&exported, "approve"), "dry-run", "not-run", "--read-only");
    api.wait_until(&exported, "awaiting-git");
    team.kubectl("set resources deployment/web --requests=cpu=10m");
    api.wait_until(&exported, "verified");
    assert_eq!((team.generation("web"), team.events()), (json!(2), vec![]));
}

#[test]
fn on_the_demo_a_change_goes_to_the_in_memory_copy() {
    let server = Server::start("demo");
    let api = server.anonymous();
    // This namespace has no HPA. In memory, no controller would remove the pods that one frees.
    let filter = json!({"namespace": "payments", "kind": "Deployment", "show": "savings"});
    let worth = || {
        api.get("/recommendations.json?namespace=payments")["summary"]["totals"]["requested"]["cores"].as_f64().unwrap()
    };
    let before = worth();
    let change = api.propose(json!({"filter": filter, "drop_blocked": true, "wave_size": 100}));
    let approved = api.act(&change, "approve");
    assert_check(&approved, "dry-run", "not-run", "no API server");
    assert!(approved["workloads"].as_u64() > Some(5));
    api.wait_until(&change, "verified");
    let freed = approved["freed"]["cores"].as_f64().unwrap();
    eventually("the totals follow", || ((before - worth() - freed).abs() < 1e-6).then_some(()));
    assert_contains(api.page(&change).1, "in-memory copy");
}

#[test]
fn an_undo_that_overrides_a_block_waits_until_its_approver_has_seen_that() {
    let team = Team::with("overridden", &["web"]);
    let server = ready(Server::with_accounts(&format!("serve {} --settle-seconds=0", team.source())));
    let admin = server.sign_in("admin");
    let approver = server.person("ops", "approver:overridden");
    let change = admin.propose(team.halving(&["web"]));
    approver.act(&change, "approve");
    approver.wait_until(&change, "verified");
    team.kubectl("create quota tight --hard=requests.cpu=25m");
    eventually("the quota is seen", || approver.page("/namespaces/overridden").1.contains("tight").then_some(()));

    let undo = approver.act(&change, "undo");
    let path = format!("/changes/{}", undo["id"]);
    assert_eq!((&undo["state"], team.generation("web")), (&json!("proposed"), json!(2)));
    assert_contains(&undo["waived"][0], "tight");
    assert_contains(approver.page(&path).1, "would block any other change");
    approver.act(&path, "approve");
    eventually("it is written", || (team.generation("web") == 3).then_some(()));
}
