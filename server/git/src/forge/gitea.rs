//! Branches on Gitea and Forgejo.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_cluster::Json;
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, number_at, stored_file, text_at, with_query};
use super::{Branches, Commit, FileChange, StoredFile};

pub struct Gitea {
    pub api: Arc<Api>,
}

fn operation(FileChange { path, version, text, .. }: &FileChange) -> Value {
    let content = text.as_ref().map(|text| BASE64_STANDARD.encode(text));
    match (version, content) {
        (None, content) => json!({"operation": "create", "path": path, "content": content}),
        (Some(sha), None) => json!({"operation": "delete", "path": path, "sha": sha}),
        (Some(sha), content) => json!({"operation": "update", "path": path, "sha": sha, "content": content}),
    }
}

#[async_trait]
impl Branches for Gitea {
    async fn default_branch(&self) -> Result<String> {
        text_at(&self.api.get(self.api.url(&[])).await?, "/default_branch")
    }

    async fn head(&self, branch: &str) -> Result<Option<Commit>> {
        let Some(branch) = self.api.find(self.api.url_with_path(&["branches"], branch)).await? else { return Ok(None) };
        Ok(Some(Commit { sha: text_at(&branch, "/commit/id")?, message: branch["commit"]["message"].text().into() }))
    }

    async fn archive(&self, sha: &str) -> Result<std::fs::File> {
        self.api.download(self.api.url(&["archive", &format!("{sha}.tar.gz")])).await
    }

    async fn file(&self, sha: &str, path: &str) -> Result<Option<StoredFile>> {
        let url = with_query(self.api.url_with_path(&["contents"], path), &[("ref", sha)]);
        self.api.find(url).await?.map(|file| stored_file(&file, "sha")).transpose()
    }

    async fn create_branch(&self, branch: &str, sha: &str) -> Result<()> {
        let body = json!({"new_branch_name": branch, "old_ref_name": sha});
        self.api.write(Method::POST, self.api.url(&["branches"]), body).await.map(drop)
    }

    async fn commit(&self, branch: &str, _parent: &str, message: &str, files: &[FileChange]) -> Result<()> {
        let body = json!({"branch": branch, "message": message, "files": Vec::from_iter(files.iter().map(operation))});
        self.api.write(Method::POST, self.api.url(&["contents"]), body).await.map(drop)
    }

    async fn delete_branch(&self, branch: &str) -> Result<()> {
        self.api.delete(self.api.url_with_path(&["branches"], branch)).await
    }

    async fn request_from(&self, branch: &str, base: &str) -> Result<Option<u64>> {
        let pull = self.api.find(self.api.url_with_path(&["pulls", base], branch)).await?;
        pull.map(|pull| number_at(&pull, "number")).transpose()
    }
}
