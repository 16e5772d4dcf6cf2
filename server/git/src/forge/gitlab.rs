//! Branches and merge requests on GitLab.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_cluster::Json;
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::api::{Api, number_at, stored_file, text_at, with_query};
use super::{Branches, Commit, FileChange, RequestState, RequestText, Requests, StoredFile};

#[derive(Clone)]
pub struct GitLab {
    pub api: Arc<Api>,
    pub pages: String,
}

/// As text, GitLab would change the line endings.
fn action(FileChange { path, version, text, .. }: &FileChange) -> Value {
    let mut action = match text {
        Some(text) => json!({"action": "create", "encoding": "base64", "content": BASE64_STANDARD.encode(text)}),
        None => json!({}),
    };
    action["file_path"] = json!(path);
    if let Some(version) = version {
        action["action"] = json!(if text.is_some() { "update" } else { "delete" });
        action["last_commit_id"] = json!(version);
    }
    action
}

impl GitLab {
    fn request_url(&self, number: u64) -> Url {
        self.api.url(&["merge_requests", &number.to_string()])
    }

    fn notes_url(&self, number: u64) -> Url {
        self.api.url(&["merge_requests", &number.to_string(), "notes"])
    }
}

#[async_trait]
impl Branches for GitLab {
    async fn default_branch(&self) -> Result<String> {
        text_at(&self.api.get(self.api.url(&[])).await?, "/default_branch")
    }

    async fn head(&self, branch: &str) -> Result<Option<Commit>> {
        let Some(mut branch) = self.api.find(self.api.url(&["repository", "branches", branch])).await? else {
            return Ok(None);
        };
        let commit = branch["commit"].take();
        Ok(Some(Commit { sha: text_at(&commit, "/id")?, message: commit["message"].text().into() }))
    }

    async fn archive(&self, sha: &str) -> Result<std::fs::File> {
        self.api.download(with_query(self.api.url(&["repository", "archive.tar.gz"]), &[("sha", sha)])).await
    }

    async fn file(&self, sha: &str, path: &str) -> Result<Option<StoredFile>> {
        let url = with_query(self.api.url(&["repository", "files", path]), &[("ref", sha)]);
        self.api.find(url).await?.map(|file| stored_file(&file, "last_commit_id")).transpose()
    }

    async fn create_branch(&self, branch: &str, sha: &str) -> Result<()> {
        let body = json!({"branch": branch, "ref": sha});
        self.api.write(Method::POST, self.api.url(&["repository", "branches"]), body).await.map(drop)
    }

    async fn commit(&self, branch: &str, _parent: &str, message: &str, files: &[FileChange]) -> Result<()> {
        let actions: Vec<_> = files.iter().map(action).collect();
        let body = json!({"branch": branch, "commit_message": message, "actions": actions});
        self.api.write(Method::POST, self.api.url(&["repository", "commits"]), body).await.map(drop)
    }

    async fn delete_branch(&self, branch: &str) -> Result<()> {
        self.api.delete(self.api.url(&["repository", "branches", branch])).await
    }

    async fn request_from(&self, branch: &str, _base: &str) -> Result<Option<u64>> {
        let url = with_query(self.api.url(&["merge_requests"]), &[("source_branch", branch)]);
        let requests = self.api.list(url).await?;
        // A fork may have a branch of the same name.
        let own = requests.iter().find(|request| request["source_project_id"] == request["target_project_id"]);
        own.map(|request| number_at(request, "iid")).transpose()
    }
}

#[async_trait]
impl Requests for GitLab {
    fn link(&self, number: u64) -> String {
        format!("{}/{number}", self.pages)
    }

    async fn open(&self, branch: &str, base: &str, RequestText { title, body }: &RequestText) -> Result<u64> {
        let request = json!({"source_branch": branch, "target_branch": base, "title": title, "description": body});
        number_at(&self.api.write(Method::POST, self.api.url(&["merge_requests"]), request).await?, "iid")
    }

    async fn state(&self, number: u64) -> Result<RequestState> {
        let Some(request) = self.api.find(self.request_url(number)).await? else { return Ok(RequestState::Closed) };
        Ok(match text_at(&request, "/state")?.as_str() {
            "merged" => RequestState::Merged(request["merge_user"]["username"].text().into()),
            "closed" => RequestState::Closed,
            _ => RequestState::Open,
        })
    }

    async fn describe(&self, number: u64, RequestText { title, body }: &RequestText) -> Result<()> {
        let text = json!({"title": title, "description": body});
        self.api.write(Method::PUT, self.request_url(number), text).await.map(drop)
    }

    async fn close(&self, number: u64) -> Result<()> {
        self.api.write(Method::PUT, self.request_url(number), json!({"state_event": "close"})).await.map(drop)
    }

    async fn comments(&self, number: u64) -> Result<Vec<String>> {
        let notes = self.api.list(self.notes_url(number)).await?;
        Ok(notes.iter().map(|note| note["body"].text().to_owned()).collect())
    }

    async fn comment(&self, number: u64, text: &str) -> Result<()> {
        self.api.write(Method::POST, self.notes_url(number), json!({"body": text})).await.map(drop)
    }
}
