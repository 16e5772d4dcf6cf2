//! A request's life: opened once, updated in place, merged, verified and reverted.

use plimsoll_cluster::Json;
use plimsoll_end2end::{LossyProxy, eventually, gitops};
use serde_json::json;

use super::{GITEA, GitTeam};
use crate::support::*;
use crate::team::assert_check;

#[test]
fn a_request_is_opened_once_whatever_is_lost_and_is_verified_and_reverted() {
    let git = GitTeam::new("pull-whole");
    let proxy = LossyProxy::start(&GITEA.url);
    // It accepts connections, and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_url = format!("http://{}/other/deploy", silent.local_addr().unwrap());
    let dead = json!({"url": silent_url, "forge": "gitlab", "tokenFile": "token"});
    let own = git.connection(json!({"api": format!("{}/api/v1", proxy.url)}));
    let server = git.serve(json!({"repositories": [dead, own]}), "--public-url=https://plimsoll.example.com");
    let api = server.anonymous();

    let first = api.propose(git.to_cpu("100m", &["mailer"]));
    assert_check(&api.get(&first), "source", "pass", &format!("releases of {}", git.url));
    let preview = api.get(&format!("{first}/edits"));
    assert_eq!(preview[0]["workloads"][0]["files"], json!([gitops::VALUES]));
    assert!(!preview[0]["diff"].text().contains("the sale"), "{preview}");
    assert!(git.pulls().is_empty());
    api.act(&first, "approve");
    let body = git.pull_with(1, "title", "Right-size Deployment pull-whole/mailer")["body"].take();
    assert_contains(&body, &format!("(https://plimsoll.example.com{first})"));
    let lines =
        ["+++ b/releases/mailer.values.yaml", "-      cpu: \"400m\" # generous\r", "+      cpu: \"100m\" # generous\r"];
    assert_eq!(git.diff_with(1, "100m"), lines);

    // The base moves on in the same file, and the server is killed.
    let (_, values) = gitops::files("").pop().unwrap();
    GITEA.commit(git.team.0, "main", &[(gitops::VALUES, values.replace("sale", "winter sale"))]);
    let second = api.propose(git.to_cpu("120m", &["basket", "mailer"]));
    api.act(&second, "approve");
    server.process.stop("KILL");
    server.process.resume();
    git.pull_with(1, "title", "Right-size 2 workloads of pull-whole");
    let edited = git.diff_with(1, "basket-resources.yaml").join("\n");
    assert!(
        edited.contains("\"120m\" # generous") && !edited.contains("apps/base") && !edited.contains("sale"),
        "{edited}"
    );
    assert_contains(&api.wait_until(&first, "withdrawn")["items"], "Change 2 replaces it.");

    GITEA.merge(git.team.0, 1);
    server.wait_for(&format!("/api/v1{second}"), "has yet to reach the cluster");
    api.is_refused("POST", &format!("{second}/withdraw"), json!(null), "wrong-state");
    git.sync();
    api.wait_until(&second, "verified");
    assert_eq!([git.cpu("basket"), git.cpu("mailer")], ["120m", "120m"]);
    eventually("the result is added", || git.comments(1).pop());

    let undo = format!("/changes/{}", api.act(&second, "undo")["id"]);
    git.pull_with(2, "title", "Revert the right-sizing of 2 workloads");
    GITEA.merge(git.team.0, 2);
    git.sync();
    api.wait_until(&undo, "verified");
    assert_eq!([git.cpu("basket"), git.cpu("mailer")], ["500m", "400m"]);

    let [result] = &git.comments(1)[..] else { panic!("the result is there once") };
    assert_contains(&result["body"], "Verified on the pods");
    assert_eq!(git.pulls().len(), 2);
    assert_eq!(proxy.lost(), ["POST branches", "POST comments", "POST contents", "POST pulls"]);
    let everything = [server.log(), server.get("/diagnostics").1, api.get("/audit").to_string()].concat();
    assert!(!everything.contains(&GITEA.token));
}

#[test]
fn a_persons_commits_stay_and_closing_or_withdrawing_ends_both_sides() {
    let git = GitTeam::new("pull-people");
    let server = git.serve(json!({"repositories": [git.connection(json!({}))]}), "");
    let api = server.anonymous();
    let approved = |cpu, name| {
        let change = api.propose(git.to_cpu(cpu, &[name]));
        api.act(&change, "approve");
        change
    };
    let first = approved("100m", "mailer");
    let branch = git.pull_with(1, "state", "open")["head"]["ref"].take();
    GITEA.commit(
        git.team.0,
        branch.text(),
        &[(gitops::VALUES, "server: {resources: {requests: {cpu: 150m}}}\n".into())],
    );
    git.pull_with(1, "body", "Someone else has committed");
    let second = approved("90m", "mailer");
    server.wait_for(&format!("/api/v1{second}"), "someone else has committed");
    assert!(!git.diff_with(1, "150m").concat().contains("90m"));

    git.close(1);
    assert_contains(&api.wait_until(&first, "withdrawn")["items"], "Its pull request was closed.");
    git.pull_with(2, "state", "open");
    git.diff_with(2, "90m");
    GITEA.get(&format!("{}/branches/{}", git.team.0, branch.text()));

    // What leaves the request takes its new file with it.
    let third = approved("90m", "basket");
    git.diff_with(2, "basket-resources.yaml");
    api.act(&third, "withdraw");
    git.pull_with(2, "title", "pull-people/mailer");
    eventually("only the values differ", || (git.diff_with(2, "90m").len() == 3).then_some(()));
    api.act(&second, "withdraw");
    git.pull_with(2, "state", "closed");

    // A withdrawn edit that cannot be taken out of a request must not stay there to be merged.
    let [leaving, staying] = ["basket", "mailer"].map(|name| approved("70m", name));
    git.pull_with(3, "title", "2 workloads");
    let (chart, description) = ("charts/mailer/Chart.yaml", "apiVersion: v2\nname: mailer\nversion: 1.0.0\n");
    GITEA.commit(git.team.0, "main", &[(chart, "{".into())]);
    api.act(&leaving, "withdraw");
    assert_contains(&git.pull_with(3, "state", "closed")["body"], "no longer awaits this request");
    api.act(&staying, "withdraw");
    GITEA.commit(git.team.0, "main", &[(chart, description.into())]);

    // Git has a value that the cluster has yet to get.
    GITEA.commit(git.team.0, "main", &[(gitops::VALUES, "server: {resources: {requests: {cpu: 2}}}\n".into())]);
    let declined = approved("80m", "mailer");
    server.wait_for(&format!("/api/v1{declined}"), "Commit the export instead.");
    assert_eq!((api.get(&declined)["items"]["items"][0]["delivery"].text(), git.pulls().len()), ("export", 3));
}
