use super::*;

const TEMPLATE: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-web
  annotations: {salt: a{{ randAlphaNum 12 }}}
spec:
  template:
    spec:
      containers:
      - name: logs
        resources: {{ toJson .Values.logs.resources }}
      - name: app
        resources: {{ toJson .Values.server.sizing.resources }}
";
const DEFAULTS: &str = "\
logs:
  resources: {requests: {cpu: 2, memory: 1Gi}}
server:
  sizing:
    resources:
      requests: {cpu: 2, memory: 1Gi}
";
const NEW_VALUES: &str = "server:\n  sizing:\n    resources:\n      requests:\n        cpu: 250m\n";

fn chart_and(files: &[(&str, &str)]) -> Repository {
    let chart = [
        ("charts/web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n"),
        ("charts/web/values.yaml", DEFAULTS),
        ("charts/web/templates/web.yaml", TEMPLATE),
    ];
    Repository::with(&[&chart, files].concat())
}

#[test]
fn a_charts_defaults_are_edited_only_while_one_release_reads_them() {
    let repository = chart_and(&[]);
    repository.declines("charts/web", &[of_release("shop", "a"), of_release("blog", "b")], "name a --namespace");
    repository.edits("charts/web", &[of_release("shop", "a")], &["charts/web/values.yaml"]);
    assert_eq!(
        repository.read("charts/web/values.yaml"),
        DEFAULTS.replace("  requests: {cpu: 2", "  requests: {cpu: 250m")
    );
}

#[test]
fn an_environments_values_are_edited_and_those_below_them_are_not() {
    let common = NEW_VALUES.replace("250m", "2000m");
    let test = NEW_VALUES.replace("250m", "100m");
    let repository = chart_and(&[
        ("envs/common.yaml", &common),
        ("envs/prod/values.yaml", "logs: {}\n"),
        ("envs/test/values.yaml", &test),
    ]);
    repository.edits("", &[of_release("shop", "a")], &["envs/prod/values.yaml"]);
    assert_eq!(repository.read("envs/prod/values.yaml"), format!("logs: {{}}\n{NEW_VALUES}"));

    let twins = chart_and(&[("envs/east.yaml", "logs: {}\n"), ("envs/west.yaml", "logs: {}\n")]);
    twins.declines("", &[of_release("shop", "a")], "envs/east.yaml or envs/west.yaml");
}

#[test]
fn a_programs_configuration_is_not_taken_for_values() {
    chart_and(&[("config.yaml", "server: {port: 80}\n")]).declines("", &[of_release("shop", "a")], "name its --values");
}

#[test]
fn a_helm_release_gets_the_values_in_its_overlay() {
    let release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: a}\nspec:\n  \
        chart: {spec: {chart: ./charts/web}}\n";
    let repository = chart_and(&[
        ("apps/base/kustomization.yaml", "resources: [release.yaml]\n"),
        ("apps/base/release.yaml", release),
        ("apps/prod/kustomization.yaml", "namespace: shop\nresources: [../base]\n"),
        ("apps/test/kustomization.yaml", "namespace: test\nresources: [../base]\n"),
    ]);
    repository.edits("", &[of_release("shop", "a")], &["apps/prod/a-values.yaml", "apps/prod/kustomization.yaml"]);
    assert!(repository.read("apps/prod/a-values.yaml").ends_with("          cpu: 250m\n"));
}

#[test]
fn an_application_is_edited_where_it_has_its_values() {
    let application = |helm: &str| {
        format!(
            "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: a}}\nspec:\n  \
             destination: {{namespace: shop}}\n  source:\n    path: charts/web\n    helm:\n      {helm}\n"
        )
    };
    let values = NEW_VALUES.replace("250m", "2000m");
    let indented = values.trim().replace('\n', "\n        ");
    for (helm, file) in [
        (format!("values: |\n        {indented}"), "apps/a.yaml"),
        (format!("valuesObject:\n        {indented}"), "apps/a.yaml"),
        ("valueFiles: [../../apps/prod.yaml]".into(), "apps/prod.yaml"),
    ] {
        let repository = chart_and(&[("apps/a.yaml", &application(&helm)), ("apps/prod.yaml", &values)]);
        let before = repository.read(file);
        let edited = repository.edit("apps", &[of_release("shop", "a")]);
        assert_eq!(edited.reports[0].files, [file].map(std::path::PathBuf::from), "{:?}", edited.reports);
        edited.save().unwrap();
        assert_eq!(repository.read(file), before.replace("2000m", "250m"));
    }
    let forced = application("parameters: [{name: server.sizing.resources.requests.cpu, value: '2'}]");
    chart_and(&[("apps/a.yaml", &forced)]).declines("apps", &[of_release("shop", "a")], "no value of chart web");
}

#[test]
fn a_value_that_two_containers_share_is_declined() {
    let repository = chart_and(&[]);
    repository.write("charts/web/templates/web.yaml", &TEMPLATE.replace("server.sizing", "logs"));
    repository.declines("", &[of_release("shop", "a")], "and nothing else");
}

#[test]
fn a_value_is_removed_from_a_values_file_unless_the_charts_default_would_take_its_place() {
    let values = "server:\n  sizing:\n    resources:\n      requests:\n        cpu: 2\n        memory: 1Gi\n";
    let repository = chart_and(&[("prod/values.yaml", values)]);
    let wishes = [removing(of_release("shop", "a"))];
    repository.declines("prod", &wishes, "no value of chart web");
    repository.write("charts/web/values.yaml", &DEFAULTS.replace("      requests: {cpu: 2, ", "      requests: {"));
    repository.edits("prod", &wishes, &["prod/values.yaml"]);
    assert_eq!(repository.read("prod/values.yaml"), values.replace("        cpu: 2\n", ""));
}
