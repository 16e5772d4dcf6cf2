//! The file in which an admin connects repositories. docs/pull-requests.md describes it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_git::forge::{Credentials, Forge, RepositoryUrl};
use plimsoll_git::joined;
use serde::Deserialize;
use url::Url;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Pull requests")]
pub struct PullRequestOptions {
    /// YAML that connects Git repositories. No other repository is ever contacted
    #[arg(long, env = "PLIMSOLL_REPOSITORIES", value_name = "FILE")]
    pub repositories: Option<PathBuf>,
    /// How often each repository's requests are looked at. The advice in them is looked at a tenth as often
    #[arg(
        long, env = "PLIMSOLL_PULL_REQUEST_SECONDS", value_name = "SECONDS", default_value_t = 30,
        value_parser = clap::value_parser!(u64).range(1..=3_600)
    )]
    pub pull_request_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct FileSpec {
    repositories: Vec<RepositorySpec>,
    argo_namespace: Option<String>,
    team_label: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RepositorySpec {
    url: String,
    forge: String,
    api: Option<String>,
    token_file: Option<PathBuf>,
    app: Option<AppSpec>,
    #[serde(default)]
    paths: Vec<Mapping>,
    #[serde(default)]
    charts: Vec<PathBuf>,
    #[serde(default)]
    merge_approves: bool,
    #[serde(default)]
    keep_open: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct AppSpec {
    id: String,
    private_key_file: PathBuf,
}

/// Where the workloads that it matches are.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    pub namespace: String,
    pub name: Option<String>,
    pub path: String,
    #[serde(default)]
    pub branch: String,
    #[serde(default)]
    pub values: Vec<String>,
}

pub struct Repository {
    pub url: RepositoryUrl,
    pub forge: Forge,
    pub paths: Vec<Mapping>,
    pub charts: Vec<PathBuf>,
    pub merge_approves: bool,
    pub keep_open: usize,
}

#[derive(Default)]
pub struct Connections {
    pub repositories: Vec<Repository>,
    pub argo_namespace: String,
    pub team_label: Option<String>,
}

/// `reference` as seen from `folder`, without `.` and `..`. `None` if it leads out of the repository.
pub fn path_in(folder: &str, reference: &str) -> Option<String> {
    let folder = if reference.starts_with('/') { "" } else { folder };
    Some(joined(Path::new(folder), reference.trim_start_matches('/'))?.to_string_lossy().into_owned())
}

impl RepositorySpec {
    /// Files are named from `folder`.
    fn connect(mut self, folder: &Path) -> Result<Repository> {
        let url = self.url.parse()?;
        let credentials = match (self.token_file, self.app) {
            (Some(file), None) => Credentials::TokenFile(folder.join(file)),
            (None, Some(app)) => Credentials::App { id: app.id, key_file: folder.join(app.private_key_file) },
            _ => bail!("it needs either a tokenFile or an app"),
        };
        credentials.secret()?;
        for mapping in &mut self.paths {
            mapping.namespace = mapping.namespace.trim().to_lowercase();
            for path in mapping.values.iter_mut().chain([&mut mapping.path]) {
                *path = path_in("", path.trim()).with_context(|| format!("{path} is outside the repository"))?;
            }
        }
        let charts: Vec<_> = self.charts.iter().map(|chart| folder.join(chart)).collect();
        if let Some(missing) = charts.iter().find(|chart| !chart.exists()) {
            bail!("there is no chart {}", missing.display());
        }
        let api = self.api.as_deref().map(Url::parse).transpose().context("its api is no address")?;
        Ok(Repository {
            forge: Forge::new(self.forge.parse()?, &url, api, credentials)?,
            url,
            paths: self.paths,
            charts,
            merge_approves: self.merge_approves,
            keep_open: self.keep_open,
        })
    }
}

impl Connections {
    pub fn read(file: &Path) -> Result<Self> {
        let spec: FileSpec = plimsoll_common::input::settings(&std::fs::read_to_string(file)?)?;
        let mut repositories: Vec<Repository> = Vec::new();
        for (number, spec) in (1..).zip(spec.repositories) {
            let folder = file.parent().unwrap_or(Path::new(""));
            let repository = spec.connect(folder).with_context(|| format!("repository {number}"))?;
            let url = repository.url.to_string();
            ensure!(!repositories.iter().any(|other| other.url.is(&url)), "{url} is there twice");
            repositories.push(repository);
        }
        let argo_namespace = spec.argo_namespace.unwrap_or_else(|| "argocd".into());
        Ok(Self { repositories, argo_namespace, team_label: spec.team_label })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_in_the_file_is_named_and_no_secret_is() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("token"), "s3cret\r\n").unwrap();
        let read = |fields: &str| {
            let file = folder.path().join("repositories.yaml");
            std::fs::write(&file, format!("repositories:\n- {{url: 'https://example.com/a/b', {fields}}}\n")).unwrap();
            Connections::read(&file).map_err(|error| format!("{error:#}"))
        };
        let read_well = read("forge: Forgejo, tokenFile: token, paths: [{namespace: Shop, path: ./apps/prod/}]");
        let mapping = &read_well.unwrap().repositories[0].paths[0];
        assert_eq!([&mapping.namespace, &mapping.path], ["shop", "apps/prod"]);
        for (fields, words) in [
            ("forge: gitea, token: s3cret", "unknown field `token`"),
            ("forge: bitbucket, tokenFile: token", "not one of: github"),
            ("forge: gitea", "either a tokenFile or an app"),
            ("forge: gitea, tokenFile: missing", "cannot read"),
            ("forge: github, app: {id: 12, privateKeyFile: token}", "no RSA key"),
            ("forge: gitea, tokenFile: token, paths: [{namespace: a, path: ../x}]", "outside the repository"),
        ] {
            let fault = read(fields).err().unwrap();
            assert!(fault.contains(words) && !fault.contains("s3cret"), "{fault}");
        }
    }
}
