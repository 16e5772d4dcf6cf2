//! One repository on GitHub, GitLab, Gitea or Forgejo, through its API. No call rewrites a branch's history.

mod address;
mod api;
mod credentials;
mod gitea;
mod github;
mod gitlab;
mod pulls;

use std::str::FromStr;

pub use address::RepositoryUrl;
use anyhow::Result;
use async_trait::async_trait;
pub use credentials::Credentials;
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ForgeKind {
    GitHub,
    GitLab,
    Gitea,
}

impl FromStr for ForgeKind {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_lowercase().as_str() {
            "github" => Ok(Self::GitHub),
            "gitlab" => Ok(Self::GitLab),
            "gitea" | "forgejo" => Ok(Self::Gitea),
            _ => anyhow::bail!("the forge {name:?} is not one of: github, gitlab, gitea, forgejo"),
        }
    }
}

pub struct Commit {
    pub sha: String,
    pub message: String,
}

pub struct StoredFile {
    pub bytes: Vec<u8>,
    /// What the forge compares, to refuse a commit over a file that has changed since.
    pub version: String,
}

pub struct FileChange {
    pub path: String,
    /// `None` for a new file.
    pub version: Option<String>,
    /// `None` deletes it.
    pub text: Option<String>,
    pub is_executable: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RequestState {
    Open,
    /// By whom.
    Merged(String),
    Closed,
}

pub struct RequestText {
    pub title: String,
    pub body: String,
}

#[async_trait]
pub trait Branches: Send + Sync {
    async fn default_branch(&self) -> Result<String>;
    /// `None` where there is no such branch.
    async fn head(&self, branch: &str) -> Result<Option<Commit>>;
    /// A gzipped tar.
    async fn archive(&self, sha: &str) -> Result<std::fs::File>;
    async fn file(&self, sha: &str, path: &str) -> Result<Option<StoredFile>>;
    async fn create_branch(&self, branch: &str, sha: &str) -> Result<()>;
    /// Fails if one of the files has changed on the branch since `parent`.
    async fn commit(&self, branch: &str, parent: &str, message: &str, files: &[FileChange]) -> Result<()>;
    async fn delete_branch(&self, branch: &str) -> Result<()>;
    /// The request that was made from the branch, in whatever state.
    async fn request_from(&self, branch: &str, base: &str) -> Result<Option<u64>>;
}

#[async_trait]
pub trait Requests: Send + Sync {
    /// The page that people open.
    fn link(&self, number: u64) -> String;
    async fn open(&self, branch: &str, base: &str, text: &RequestText) -> Result<u64>;
    async fn state(&self, number: u64) -> Result<RequestState>;
    async fn describe(&self, number: u64, text: &RequestText) -> Result<()>;
    async fn close(&self, number: u64) -> Result<()>;
    async fn comments(&self, number: u64) -> Result<Vec<String>>;
    async fn comment(&self, number: u64, text: &str) -> Result<()>;
}

pub struct Forge {
    pub branches: Box<dyn Branches>,
    pub requests: Box<dyn Requests>,
}

impl Forge {
    /// Makes no call yet. `api` takes the place of the address that the forge usually has.
    pub fn new(kind: ForgeKind, url: &RepositoryUrl, api: Option<Url>, credentials: Credentials) -> Result<Self> {
        let api = std::sync::Arc::new(api::Api::new(kind, url, api, credentials)?);
        let pulls = |page| Box::new(pulls::Pulls { api: api.clone(), pages: format!("{url}/{page}") });
        Ok(match kind {
            ForgeKind::GitHub => Self {
                branches: Box::new(github::GitHub { api: api.clone(), owner: url.owner().into() }),
                requests: pulls("pull"),
            },
            ForgeKind::Gitea => {
                Self { branches: Box::new(gitea::Gitea { api: api.clone() }), requests: pulls("pulls") }
            }
            ForgeKind::GitLab => {
                let gitlab = gitlab::GitLab { api, pages: format!("{url}/-/merge_requests") };
                Self { branches: Box::new(gitlab.clone()), requests: Box::new(gitlab) }
            }
        })
    }
}
