//! The connected repositories, and which of them a workload comes from.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use plimsoll_changes::Locator;
use plimsoll_cluster::{Address, Cluster};
use plimsoll_engine::inventory::Workload;
use plimsoll_git::forge::RepositoryUrl;
use plimsoll_model::{GitSource, Target, WorkloadId};
use plimsoll_usage::Instance;
use wildmatch::WildMatch;

use super::deployers::Deployers;
use super::options::{Connections, Mapping, PullRequestOptions, Repository};

pub struct Repositories {
    pub(super) instance: Arc<Instance>,
    pub(super) all: Vec<Repository>,
    pub(super) pause: Duration,
    team_label: Option<String>,
    deployers: Deployers,
}

/// The object that holds the workload's template.
pub(super) fn holder_of(workload: &Workload) -> Option<Target> {
    let template = workload.template.as_ref()?;
    Some(Target { api_version: template.api_version.clone(), id: template.holder.clone(), ..Target::default() })
}

impl Repositories {
    pub fn connect(instance: Arc<Instance>, cluster: Arc<dyn Cluster>, options: &PullRequestOptions) -> Result<Self> {
        let Connections { repositories, argo_namespace, team_label } = match &options.repositories {
            Some(file) if !instance.is_reader => {
                ensure!(instance.is_live(), "--repositories needs a cluster: nothing from a copy goes into Git");
                Connections::read(file).with_context(|| format!("cannot use {}", file.display()))?
            }
            _ => Connections::default(),
        };
        let pause = Duration::from_secs(options.pull_request_seconds);
        Ok(Self { instance, all: repositories, pause, team_label, deployers: Deployers::new(cluster, argo_namespace) })
    }

    pub fn locator(self: &Arc<Self>) -> Option<Arc<dyn Locator>> {
        (!self.all.is_empty()).then(|| self.clone() as _)
    }

    pub(super) fn named(&self, remote: &str) -> Result<&Repository, String> {
        let connected = self.all.iter().find(|repository| repository.url.is(remote));
        connected.ok_or_else(|| format!("It comes from {}, which is not connected.", RepositoryUrl::name_of(remote)))
    }

    /// By the first mapping that matches.
    fn mapped(&self, id: &WorkloadId) -> Option<GitSource> {
        let matches = |mapping: &&Mapping| {
            let name = mapping.name.as_deref().unwrap_or("*");
            WildMatch::new(&mapping.namespace).matches(&id.namespace) && WildMatch::new(name).matches(&id.name)
        };
        self.all.iter().find_map(|repository| {
            let Mapping { path, branch, values, .. } = repository.paths.iter().find(matches)?;
            Some(GitSource {
                repository: repository.url.to_string(),
                branch: branch.clone(),
                path: path.clone(),
                values: values.clone(),
                found_by: "the admin's mapping".into(),
                team: String::new(),
            })
        })
    }

    pub(super) async fn source_of(&self, workload: &Workload) -> Result<GitSource, String> {
        let source = match self.mapped(&workload.id) {
            Some(source) => source,
            None => {
                let holder = holder_of(workload).map(|holder| Address::from(&holder));
                let object = holder.and_then(|holder| self.instance.cache.read().object(&holder));
                self.deployers.source_of(object.ok_or("Its object cannot be read.")?).await?
            }
        };
        let team = self.team_label.as_ref().and_then(|label| workload.labels.get(label));
        Ok(GitSource {
            repository: self.named(&source.repository)?.url.to_string(),
            team: team.unwrap_or(&workload.id.namespace).clone(),
            ..source
        })
    }
}

#[async_trait]
impl Locator for Repositories {
    async fn locate(&self, id: &WorkloadId) -> Result<GitSource, String> {
        let results = self.instance.results().map_err(|error| error.to_string())?;
        self.source_of(results.inventory.workloads.get(id).ok_or("Plimsoll no longer sees it.")?).await
    }
}
