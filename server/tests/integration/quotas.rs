//! Suggested quotas, against the real quota, HPA and Deployment controllers.

use plimsoll_cluster::Json;
use plimsoll_end2end::eventually;
use serde_json::{Value, json};

use crate::support::*;
use crate::team::{Team, assert_check, ready};

fn refusals(team: &Team) -> usize {
    CLUSTER.get(&format!("events -n {} --field-selector=reason=FailedCreate", team.0))["items"].items().len()
}

#[test]
fn the_suggested_quota_admits_a_rollout_at_hpa_maximum_and_one_without_room_for_it_does_not() {
    let team = Team::with("budgeted", &["other"]);
    let mut web = team.deployment("web");
    web["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}});
    CLUSTER.apply(&web.to_string());
    team.kubectl("autoscale deployment web --cpu=80% --min=2 --max=6");
    CLUSTER.wait_for_pods(team.0, 4);
    // 4 pods now, 4 more at the maximum, 2 of surge and 2 that stop, at 20m each, and a tenth of the 4.
    let printed = plimsoll(&format!("quotas --output json {}", team.source())).ok().json();
    assert_eq!(find(&printed["namespaces"], json!({"namespace": team.0}))["hard"], json!({"requests.cpu": "248m"}));

    let server = team.serve("");
    let change = format!("/changes/{}", server.anonymous().ok("POST", "/quotas/budgeted", json!({}))["id"]);
    server.anonymous().act(&change, "approve");
    server.anonymous().wait_until(&change, "verified");
    team.kubectl(r#"patch hpa web -p {"spec":{"minReplicas":6}}"#);
    CLUSTER.wait_for_pods(team.0, 8);
    team.kubectl("rollout restart deployment/web");
    team.kubectl("rollout status deployment/web --timeout=200s");

    // This holds the 8 pods and no surge pod.
    CLUSTER.wait_for_pods(team.0, 8);
    team.kubectl(r#"patch quota plimsoll -p {"spec":{"hard":{"requests.cpu":"166m"}}}"#);
    eventually("it is nearly full", || {
        server.anonymous().get("/quotas/budgeted").to_string().contains("nearly-full").then_some(())
    });
    let before = refusals(&team);
    team.kubectl("rollout restart deployment/web");
    eventually("the rollout is refused", || (refusals(&team) > before).then_some(()));
    server.anonymous().is_invalid("POST", &format!("{change}/undo"), Value::Null, "no longer as this change left it");
}

#[test]
fn existing_quotas_keep_their_other_entries_and_only_a_cluster_wide_approver_approves() {
    let team = Team::with("limited", &[]);
    team.kubectl("create quota general --hard=cpu=10,services=3");
    team.kubectl("create quota jobs --hard=pods=50 --scopes=Terminating");
    for name in ["general", "jobs"] {
        CLUSTER.wait_for_quota(team.0, name);
    }
    CLUSTER.apply(&team.deployment("web").to_string());
    CLUSTER.wait_for_pods(team.0, 2);
    let server = ready(Server::with_accounts(&format!("serve {}", team.source())));
    let author = server.person("author", "proposer:limited");
    let local = server.person("local", "admin:limited");
    let admin = server.sign_in("admin");
    let hard = |name: &str| CLUSTER.get(&format!("quota {name} -n limited"))["spec"]["hard"].take();
    assert_contains(&author.get("/quotas/limited")["warnings"], "allows 10 cores of cpu, where 84m would do");

    let proposed = author.ok("POST", "/quotas/limited", json!({"limit_range": true}));
    let change = format!("/changes/{}", proposed["id"]);
    assert_check(&proposed, "dry-run", "pass", "accepts");
    local.is_refused("POST", &format!("{change}/approve"), Value::Null, "role-missing");
    admin.act(&change, "approve");
    admin.wait_until(&change, "verified");
    assert_eq!((hard("general"), hard("jobs")), (json!({"cpu": "84m", "services": "3"}), json!({"pods": "50"})));
    assert_contains(team.kubectl("run bare --image=bare --dry-run=server -o json"), r#""cpu": "20m""#);

    admin.wait_until(&format!("/changes/{}", admin.act(&change, "undo")["id"]), "verified");
    assert_eq!((hard("general")["cpu"].take(), team.kubectl("get limitranges -o name").trim()), (json!("10"), ""));
    let change = format!(
        "/changes/{}",
        eventually("the undo is seen", || author.call("POST", "/quotas/limited", json!({})).1["id"].as_u64())
    );
    team.kubectl("scale deployment web --replicas=5");
    eventually("the new pods are seen", || {
        admin.get("/quotas/limited").to_string().contains("100m of 10").then_some(())
    });
    admin.is_blocked(&change, "quota");
}
