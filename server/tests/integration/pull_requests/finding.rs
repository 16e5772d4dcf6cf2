//! Finding a workload's repository. Argo CD's and Flux's objects are written by hand: their controllers do not run.

use plimsoll_end2end::{custom_kind, eventually};
use serde_json::{Value, json};

use super::GitTeam;
use crate::support::*;
use crate::team::assert_check;

fn deployer(api_version: &str, kind: &str, metadata: Value, spec: Value, status: Value) {
    CLUSTER.apply(&custom_kind(api_version, kind).to_string().replace("repositorys", "repositories"));
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status});
    object["metadata"]["namespace"] = json!("pull-found");
    CLUSTER.apply(&object.to_string());
}

#[test]
fn the_source_is_what_a_deployer_that_owns_the_workload_says_and_only_if_it_is_connected() {
    let git = GitTeam::new("pull-found");
    let team = &git.team;
    let application = |name: &str, url: &str, owned: &str| {
        let spec = json!({"source": {"repoURL": url, "path": "apps/prod", "targetRevision": "HEAD"}});
        let status =
            json!({"resources": [{"group": "apps", "kind": "Deployment", "namespace": team.0, "name": owned}]});
        deployer("argoproj.io/v1alpha1", "Application", json!({"name": name}), spec, status);
    };
    application("shop", &format!("{}.git", git.url), "basket");
    application("far", "https://robot:hunter2@git.example.com/far/away.git", "distant");
    let spec = json!({"url": "ssh://git@127.0.0.1:22/team/pull-found", "ref": {"branch": "main"}});
    deployer("source.toolkit.fluxcd.io/v1", "GitRepository", json!({"name": "fleet"}), spec, json!({}));
    let spec = json!({"path": "./releases", "sourceRef": {"kind": "GitRepository", "name": "fleet"}});
    let status = json!({"inventory": {"entries": [{"id": "pull-found_mailer_helm.toolkit.fluxcd.io_HelmRelease"}]}});
    deployer("kustomize.toolkit.fluxcd.io/v1", "Kustomization", json!({"name": "apps"}), spec, status);
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": team.0});
    deployer(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        json!({"name": "mailer", "labels": labels}),
        json!({}),
        json!({}),
    );

    for name in ["distant", "impostor", "plain"] {
        CLUSTER.apply(&team.deployment(name).to_string());
    }
    for (name, application) in [("basket", "shop"), ("impostor", "shop"), ("distant", "far")] {
        let id = format!("{application}:apps/Deployment:pull-found/{name}");
        team.kubectl(&format!("annotate deployment {name} argocd.argoproj.io/tracking-id={id}"));
    }
    team.kubectl(
        "label deployment mailer helm.toolkit.fluxcd.io/name=mailer helm.toolkit.fluxcd.io/namespace=pull-found",
    );
    let settings = json!({"repositories": [git.connection(json!({"paths": []}))], "argoNamespace": team.0});
    let server = git.serve(settings, "");
    let api = server.anonymous();

    for (name, delivery, outcome, words) in [
        ("basket", "pull-request", "pass", format!("apps/prod of {}, says Argo CD application shop.", git.url)),
        ("mailer", "pull-request", "pass", format!("releases of {}, on branch main, says Flux Kustomization", git.url)),
        ("impostor", "export", "not-run", "Argo CD application shop does not list it as its own.".into()),
        ("distant", "export", "not-run", "It comes from git.example.com/far/away, which is not connected.".into()),
        ("plain", "export", "not-run", "neither Argo CD nor Flux deploys it".into()),
    ] {
        let change = api.get(&api.propose(git.to_cpu("10m", &[name])));
        assert_check(&change, "source", outcome, &words);
        assert_eq!(change["items"]["items"][0]["delivery"], delivery);
    }
    let mut forced = git.to_cpu("10m", &["distant"]);
    forced["workloads"][0]["delivery"] = json!("pull-request");
    api.is_blocked(&api.propose(forced), "source");

    api.act("/changes/1", "approve");
    git.pull_with(1, "title", "pull-found/basket");
    eventually("the item links to it", || {
        (api.get("/changes/1")["items"]["items"][0]["request"]["url"] == format!("{}/pulls/1", git.url)).then_some(())
    });
}

#[test]
fn nothing_from_the_demo_goes_into_a_repository() {
    plimsoll("demo --repositories=any.yaml --listen=127.0.0.1:0").fails_with("--repositories needs a cluster");
}
