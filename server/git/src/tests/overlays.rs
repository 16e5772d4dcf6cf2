use super::*;

const PROD: &str = "# Production\nnamespace: shop\nnamePrefix: prod-\nresources:\n- ../../base\n";

fn overlays(more: &str) -> Repository {
    Repository::with(&[
        ("base/kustomization.yaml", "resources: [web.yaml]\n"),
        ("base/web.yaml", WEB),
        ("overlays/prod/kustomization.yaml", &format!("{PROD}{more}")),
        ("overlays/test/kustomization.yaml", "namespace: test\nresources: [../../base]\n"),
    ])
}

#[test]
fn an_overlay_without_a_patch_gets_one_and_the_base_is_never_edited() {
    let repository = overlays("");
    let wishes = [wish("shop", "prod-web")];
    repository.declines("base", &wishes, "shared");
    repository.edits("", &wishes, &["overlays/prod/kustomization.yaml", "overlays/prod/web-resources.yaml"]);
    let entry = "patches:\n  - path: web-resources.yaml\n    target:\n      kind: Deployment\n      name: web\n";
    assert_eq!(repository.read("overlays/prod/kustomization.yaml"), format!("{PROD}{entry}"));
}

#[test]
fn each_kind_of_patch_is_edited_where_it_stands() {
    let target = "  target: {kind: Deployment, name: web}\n";
    let merge = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  template:\n    spec:\n      \
        containers:\n      - name: app\n        resources: {requests: {cpu: \"2000m\"}}\n";
    let operation = "- op: replace\n  path: /spec/template/spec/containers/0/resources/requests\n  \
        value: {cpu: 2000m, memory: 1Gi}\n";
    for patch in [merge, operation] {
        let in_file = overlays(&format!("patches:\n- path: size.yaml\n{target}"));
        in_file.write("overlays/prod/size.yaml", patch);
        let inline =
            overlays(&format!("patches:\n- patch: |-\n    {}\n{target}", patch.trim().replace('\n', "\n    ")));
        for (repository, file) in [(in_file, "overlays/prod/size.yaml"), (inline, "overlays/prod/kustomization.yaml")] {
            let before = repository.read(file);
            repository.edits("overlays/prod", &[wish("shop", "prod-web")], &[file]);
            assert_eq!(repository.read(file), before.replace("2000m", "250m"));
        }
    }
}

#[test]
fn a_patch_that_two_workloads_share_stays_as_it_is() {
    let repository = overlays("patches:\n- path: all.yaml\n  target: {kind: Deployment}\n");
    repository.write("base/kustomization.yaml", "resources: [web.yaml, api.yaml]\n");
    repository.write("base/api.yaml", &WEB.replace("web", "api"));
    let path = "/spec/template/spec/containers/0/resources/requests/cpu";
    repository.write("overlays/prod/all.yaml", &format!("- {{op: replace, path: {path}, value: 2}}\n"));
    let files = ["overlays/prod/kustomization.yaml", "overlays/prod/web-resources.yaml"];
    repository.edits("overlays/prod", &[wish("shop", "prod-web")], &files);
}

#[test]
fn an_overlay_that_two_clusters_deploy_is_shared() {
    let repository = overlays("");
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec: {path: ./overlays/prod}\n";
    repository.write("clusters/east/apps.yaml", flux);
    repository.write("clusters/west/apps.yaml", flux);
    repository.declines("overlays/prod", &[wish("shop", "prod-web")], "shared");
}

#[test]
fn nothing_is_rendered_that_reaches_beyond_the_work_tree() {
    let outside = Repository::with(&[("web.yaml", WEB)]);
    for (more, words) in [
        ("- ../../../elsewhere\n", "not in the work tree"),
        ("- link.yaml\n", "a link"),
        ("- https://example.invalid/web.yaml\n", "remote"),
        ("Patches: [{Path: 'https://example.invalid/patch.yaml'}]\n", "remote"),
        ("configMapGenerator: [{name: a, files: [key=/etc/hostname]}]\n", "not in the work tree"),
        ("transformers:\n- |\n  apiVersion: example.invalid/v1\n  kind: Script\n", "plugin Script"),
    ] {
        let repository = overlays(more);
        let link = repository.0.path().join("overlays/prod/link.yaml");
        std::os::unix::fs::symlink(outside.0.path().join("web.yaml"), link).unwrap();
        repository.declines("overlays/prod", &[wish("shop", "prod-web")], words);
    }
}

#[test]
fn a_value_of_the_base_is_removed_by_a_patch() {
    let files = ["overlays/prod/kustomization.yaml", "overlays/prod/web-resources.yaml"];
    let repository = overlays("");
    repository.edits("overlays/prod", &[removing(wish("shop", "prod-web"))], &files);
    assert!(repository.read(files[1]).contains("cpu: null"));
}
