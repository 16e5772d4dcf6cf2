//! From an object to its source, by what Argo CD and Flux say. Anyone who can edit an object can label it, so a
//! deployer counts only if it lists the object as its own.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use plimsoll_cluster::{Address, Cluster, ClusterError, Json, Kind};
use plimsoll_model::GitSource;
use serde_json::Value;

use super::options::path_in;

const FRESH_FOR: Duration = Duration::from_secs(20);
/// A HelmRelease or an Application may be deployed by another.
const MOST_STEPS: usize = 4;
const APPLICATION: [&str; 2] = ["argoproj.io/v1alpha1", "Application"];
const KUSTOMIZATION: [&str; 2] = ["kustomize.toolkit.fluxcd.io/v1", "Kustomization"];
const HELM_RELEASE: [&str; 2] = ["helm.toolkit.fluxcd.io/v2", "HelmRelease"];
const GIT_REPOSITORY: [&str; 2] = ["source.toolkit.fluxcd.io/v1", "GitRepository"];

type Answer = Result<Arc<Value>, String>;

pub struct Deployers {
    cluster: Arc<dyn Cluster>,
    argo_namespace: String,
    /// Many workloads share one deployer.
    answers: Mutex<BTreeMap<String, (Instant, Answer)>>,
}

enum Step {
    Source(GitSource),
    /// The values are in this object, so its own source is the one to edit.
    Through(Arc<Value>),
}

impl Deployers {
    pub fn new(cluster: Arc<dyn Cluster>, argo_namespace: String) -> Self {
        Self { cluster, argo_namespace, answers: Mutex::default() }
    }

    async fn get(&self, [api_version, kind]: [&'static str; 2], namespace: &str, name: &str) -> Answer {
        let key = format!("{kind} {namespace}/{name}");
        let known = self.answers.lock().expect("no holder panics").get(&key).cloned();
        if let Some((_, answer)) = known.filter(|(at, _)| at.elapsed() < FRESH_FOR) {
            return answer;
        }
        let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-.".contains(c));
        if !is_name(namespace) || !is_name(name) {
            return Err(format!("It names no {kind} that could exist."));
        }
        let kind = Kind { api_version: api_version.into(), kind: kind.into() };
        let answer = match self.cluster.get(&Address { kind, namespace: namespace.into(), name: name.into() }).await {
            Ok(Some(object)) => Ok(Arc::new(object)),
            Ok(None) | Err(ClusterError::Missing(_)) => Err(format!("This cluster has no {key}.")),
            Err(error) => Err(format!("{key} cannot be read: {error}.")),
        };
        let mut answers = self.answers.lock().expect("no holder panics");
        answers.retain(|_, (at, _)| at.elapsed() < FRESH_FOR);
        answers.insert(key, (Instant::now(), answer.clone()));
        answer
    }

    /// Its `repository` is spelled as the deployer has it, perhaps with credentials.
    pub async fn source_of(&self, object: Value) -> Result<GitSource, String> {
        let mut object = Arc::new(object);
        let mut holder = None;
        for _ in 0..MOST_STEPS {
            match self.step(&object).await.map_err(|why| holder.take().unwrap_or(String::new()) + &why)? {
                Step::Source(source) => return Ok(source),
                Step::Through(next) => object = next,
            }
            holder =
                Some(format!("Its values are in {} {}, which is not found in Git. ", object.kind(), object.name()));
        }
        Err("Its deployers name each other in a circle.".into())
    }

    async fn step(&self, object: &Value) -> Result<Step, String> {
        let by_flux =
            |group: &str| object.label(&format!("{group}/namespace")).zip(object.label(&format!("{group}/name")));
        if let Some((namespace, name)) = by_flux("helm.toolkit.fluxcd.io") {
            let release = self.get(HELM_RELEASE, namespace, name).await?;
            if release["spec"]["targetNamespace"].as_str().unwrap_or(namespace) != object.namespace() {
                return Err(format!("HelmRelease {name} installs into another namespace, so it needs a mapping."));
            }
            return Ok(Step::Through(release));
        }
        if let Some((namespace, name)) = by_flux("kustomize.toolkit.fluxcd.io") {
            let kustomization = self.get(KUSTOMIZATION, namespace, name).await?;
            return self.source_of_kustomization(&kustomization, object).await.map(Step::Source);
        }
        let tracked = object.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        if let Some(name) = tracked.or(object.label("argocd.argoproj.io/instance")) {
            return self.through_argo(name, object).await;
        }
        // Argo CD before 3.0 tracks by a label that every chart sets.
        let unknown = "No mapping names it, and neither Argo CD nor Flux deploys it.";
        let name = object.label("app.kubernetes.io/instance").ok_or(unknown)?;
        self.through_argo(name, object).await.map_err(|_| unknown.into())
    }

    async fn source_of_kustomization(&self, kustomization: &Value, object: &Value) -> Result<GitSource, String> {
        let found_by = format!("Flux Kustomization {}", kustomization.name());
        let group = Kind::of(object).group_version_kind().group;
        let id = [object.namespace(), object.name(), &group, object.kind()].join("_");
        if !kustomization["status"]["inventory"]["entries"].items().iter().any(|entry| entry["id"] == id) {
            return Err(format!("{found_by} does not list it as its own."));
        }
        let reference = &kustomization["spec"]["sourceRef"];
        if reference.kind() != "GitRepository" {
            return Err(format!("{found_by} reads an {}, and not Git.", reference.kind()));
        }
        let namespace = reference["namespace"].as_str().unwrap_or(kustomization.namespace());
        let repository = self.get(GIT_REPOSITORY, namespace, reference["name"].text()).await?;
        let branch = flux_branch(&repository["spec"]["ref"]);
        Ok(GitSource {
            repository: repository["spec"]["url"].text().into(),
            branch: branch.ok_or(format!("{found_by} follows a tag or a commit, and not a branch."))?.into(),
            path: path_in("", kustomization["spec"]["path"].text()).ok_or(format!("{found_by} has an odd path."))?,
            found_by,
            ..GitSource::default()
        })
    }

    async fn through_argo(&self, instance: &str, object: &Value) -> Result<Step, String> {
        let (namespace, name) = instance.split_once('_').unwrap_or((&self.argo_namespace, instance));
        let application = self.get(APPLICATION, namespace, name).await?;
        let found_by = format!("Argo CD application {name}");
        let is_it = |listed: &Value| {
            listed.kind() == object.kind()
                && listed["name"] == object.name()
                && listed["namespace"] == object.namespace()
        };
        if !application["status"]["resources"].items().iter().any(is_it) {
            return Err(format!("{found_by} does not list it as its own."));
        }
        Ok(match argo_source(&application["spec"]).map_err(|why| format!("{found_by} {why}."))? {
            Some(source) => Step::Source(GitSource { found_by, ..source }),
            None => Step::Through(application),
        })
    }
}

/// A commit, a name, a range and a tag each go before the branch, in that order.
fn flux_branch(reference: &Value) -> Option<&str> {
    let set = |field: &str| reference[field].as_str().filter(|text| !text.is_empty());
    match (set("commit"), set("name"), set("semver").or(set("tag"))) {
        (None, Some(name), _) => name.strip_prefix("refs/heads/"),
        (None, None, None) => Some(set("branch").unwrap_or("master")),
        _ => None,
    }
}

/// `None` where the Application itself holds the values.
fn argo_source(spec: &Value) -> Result<Option<GitSource>, &'static str> {
    let sources = match spec["sources"].items() {
        [] => std::slice::from_ref(&spec["source"]),
        several => several,
    };
    let rendered: Vec<_> = sources.iter().filter(|one| one["path"].is_string() || one["chart"].is_string()).collect();
    let [source] = rendered[..] else { return Err("renders several sources, so it needs a mapping") };
    let helm = &source["helm"];
    if ["values", "valuesObject", "parameters"].iter().any(|field| helm[field].to_string().contains("resources")) {
        return Ok(None);
    }
    let outside = "names a path outside its repository";
    let mut home = source;
    let mut path = path_in("", source["path"].text()).ok_or(outside)?;
    let chart_folder = path.clone();
    let mut values = Vec::new();
    for file in helm["valueFiles"].items().iter().map(Json::text) {
        let (holder, file) = match file.strip_prefix('$').and_then(|named| named.split_once('/')) {
            Some((name, file)) => (sources.iter().find(|one| one["ref"] == name).ok_or(outside)?, path_in("", file)),
            None => (source, path_in(&chart_folder, file)),
        };
        if !values.is_empty() && holder["repoURL"] != home["repoURL"] {
            return Err("has values files in several repositories");
        }
        let file = file.ok_or(outside)?;
        home = holder;
        path = Path::new(&file).parent().unwrap_or(Path::new("")).to_string_lossy().into_owned();
        values.push(file);
    }
    if home["chart"].is_string() {
        return Ok(None);
    }
    let revision = home["targetRevision"].text();
    let branch = if revision == "HEAD" { "" } else { revision.trim_start_matches("refs/heads/") };
    let repository = home["repoURL"].text().into();
    Ok(Some(GitSource { repository, branch: branch.into(), path, values, ..GitSource::default() }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_applications_values_are_found_where_argo_cd_reads_them() {
        let place = |spec: Value| {
            argo_source(&spec).map(|found| found.map(|at| [at.repository, at.branch, at.path, at.values.join(" ")]))
        };
        let found = |parts: [&str; 4]| Ok(Some(parts.map(str::to_owned)));
        let plain = json!({"repoURL": "a", "path": "./apps/prod", "targetRevision": "HEAD"});
        assert_eq!(place(json!({"source": plain})), found(["a", "", "apps/prod", ""]));
        let files = json!({"valueFiles": ["values.yaml", "../../envs/prod.yaml"]});
        let in_tree = json!({"repoURL": "a", "path": "charts/web", "targetRevision": "live", "helm": files});
        let values = "charts/web/values.yaml envs/prod.yaml";
        assert_eq!(place(json!({"source": in_tree})), found(["a", "live", "envs", values]));
        let pulled = json!({"repoURL": "charts", "chart": "web", "helm": {"valueFiles": ["$own/web/prod.yaml"]}});
        let own = json!({"repoURL": "b", "ref": "own", "targetRevision": "main"});
        assert_eq!(place(json!({"sources": [pulled, own]})), found(["b", "main", "web", "web/prod.yaml"]));
        assert_eq!(place(json!({"source": {"repoURL": "charts", "chart": "web"}})), Ok(None));
        assert_eq!(place(json!({"source": {"path": "web", "helm": {"valuesObject": {"resources": {}}}}})), Ok(None));
        assert!(place(json!({"sources": [plain, in_tree]})).is_err());
        assert!(place(json!({"source": {"path": "../other"}})).is_err());
    }

    #[test]
    fn flux_follows_a_branch_only_where_nothing_pins_it() {
        assert_eq!(flux_branch(&Value::Null), Some("master"));
        assert_eq!(flux_branch(&json!({"branch": "main"})), Some("main"));
        assert_eq!(flux_branch(&json!({"branch": "main", "name": "refs/heads/live"})), Some("live"));
        for pin in ["tag", "semver", "commit", "name"] {
            assert_eq!(flux_branch(&json!({"branch": "main", pin: "v1"})), None);
        }
    }
}
