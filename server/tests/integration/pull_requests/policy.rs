//! Requests that nobody here has asked for or approved.

use plimsoll_cluster::Json;
use plimsoll_end2end::{eventually, gitops};
use serde_json::json;

use super::{GITEA, GitTeam};
use crate::client::column;
use crate::support::*;

#[test]
fn a_standing_policy_keeps_to_its_bound_follows_the_advice_and_takes_a_merge_as_approval() {
    let git = GitTeam::new("pull-policy");
    for name in ["basket", "mailer"] {
        git.team.kubectl(&format!("label deployment {name} team={name}"));
    }
    let usage = git.usage();
    let repository = git.connection(json!({"keepOpen": 1, "mergeApproves": true}));
    let settings = json!({"repositories": [repository], "teamLabel": "team"});
    let server = git.serve(settings, &format!("--prometheus-url={}", usage.url));
    let api = server.anonymous();
    let body = git.pull_with(1, "title", "pull-policy/basket")["body"].take();
    assert!(body.text().contains("approved by this merge") && body.text().contains("CPU request:"), "{body}");

    git.team.kubectl("annotate deployment basket plimsoll.io/min-cpu=200m");
    git.diff_with(1, "200m");
    git.pull_with(1, "body", "Rule: min-cpu 200m from the workload.");
    assert_eq!(git.pulls().len(), 1);

    // The larger saving was turned down, so the other gets the place.
    git.close(1);
    git.pull_with(2, "title", "pull-policy/mailer");
    let mailer = json!({"namespace": git.team.0, "kind": "Deployment", "name": "mailer"});
    api.ok("POST", "/snoozes", json!({"workload": mailer, "reason": "The sale", "days": 7}));
    git.pull_with(2, "state", "closed");
    api.ok("DELETE", "/snoozes/pull-policy/Deployment/mailer", json!(null));
    git.pull_with(3, "title", "pull-policy/mailer");

    let change = format!("/changes/{}", api.get("/changes?state=open")["items"][0]["id"]);
    GITEA.merge(git.team.0, 3);
    git.sync();
    assert_eq!(api.wait_until(&change, "verified")["approver"], "team (on the forge)");
    eventually("the result is added", || git.comments(3).pop());

    git.team.kubectl("annotate deployment basket --overwrite plimsoll.io/min-cpu=100m");
    git.pull_with(4, "title", "pull-policy/basket");
}

#[test]
fn a_value_that_a_reviewer_changed_leaves_the_rest_of_the_merge_verified() {
    let git = GitTeam::new("pull-adjusted");
    let server = git.serve(json!({"repositories": [git.connection(json!({"mergeApproves": true}))]}), "");
    let api = server.anonymous();
    let change = api.propose(git.to_cpu("100m", &["basket", "mailer"]));
    let branch = git.pull_with(1, "state", "open")["head"]["ref"].take();
    // It learns of the merge only after the cluster has the values.
    server.process.stop("KILL");
    let values = "server: {resources: {requests: {cpu: 150m}}}\n";
    GITEA.commit(git.team.0, branch.text(), &[(gitops::VALUES, values.into())]);
    GITEA.merge(git.team.0, 1);
    git.sync();
    server.process.resume();
    let result = eventually("the result is added", || git.comments(1).pop());
    assert_contains(&result["body"], "Not all of this is verified");
    assert_eq!(column(&api.get(&change)["items"], "state"), ["stale", "verified"]);
}

#[test]
fn a_merge_approves_nothing_outside_its_own_request() {
    let git = GitTeam::new("pull-mixed");
    let server = git.serve(json!({"repositories": [git.connection(json!({"mergeApproves": true}))]}), "");
    let api = server.anonymous();
    let mut mixed = git.to_cpu("100m", &["basket", "mailer"]);
    mixed["workloads"][0]["delivery"] = json!("export");
    let mixed = api.propose(mixed);
    api.propose(git.to_cpu("200m", &["basket"]));
    git.pull_with(1, "title", "pull-mixed/basket");
    let change = api.get(&mixed);
    assert_eq!(find(&change["items"]["items"], json!({"delivery": "pull-request"}))["request"], json!(null));
    assert_eq!(change["state"], "proposed");

    // A check that blocks at a try to approve it here leaves nothing that a merge could approve.
    let range = json!({
        "apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "floor", "namespace": git.team.0},
        "spec": {"limits": [{"type": "Container", "min": {"cpu": "300m"}}]},
    });
    CLUSTER.apply(&range.to_string());
    eventually("the check blocks", || {
        let draft = api.ok(
            "POST",
            "/changes",
            json!({"workloads": git.to_cpu("200m", &["basket"])["workloads"], "draft": true}),
        );
        (draft["blocked"] == 1).then_some(())
    });
    api.is_blocked("/changes/2", "limit-range");
    git.pull_with(1, "state", "closed");
}
