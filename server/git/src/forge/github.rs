//! Branches on GitHub and GitHub Enterprise.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, number_at, stored_file, text_at, with_query};
use super::{Branches, Commit, FileChange, StoredFile};

pub struct GitHub {
    pub api: Arc<Api>,
    pub owner: String,
}

impl GitHub {
    async fn create(&self, objects: &str, body: Value) -> Result<Value> {
        self.api.write(Method::POST, self.api.url(&["git", objects]), body).await
    }
}

fn tree_entry(file: &FileChange) -> Value {
    let mode = if file.is_executable { "100755" } else { "100644" };
    match &file.text {
        Some(text) => json!({"path": file.path, "mode": mode, "type": "blob", "content": text}),
        None => json!({"path": file.path, "mode": mode, "type": "blob", "sha": null}),
    }
}

#[async_trait]
impl Branches for GitHub {
    async fn default_branch(&self) -> Result<String> {
        text_at(&self.api.get(self.api.url(&[])).await?, "/default_branch")
    }

    async fn head(&self, branch: &str) -> Result<Option<Commit>> {
        let Some(branch) = self.api.find(self.api.url_with_path(&["branches"], branch)).await? else { return Ok(None) };
        let message = text_at(&branch, "/commit/commit/message").unwrap_or_default();
        Ok(Some(Commit { sha: text_at(&branch, "/commit/sha")?, message }))
    }

    async fn archive(&self, sha: &str) -> Result<std::fs::File> {
        self.api.download(self.api.url(&["tarball", sha])).await
    }

    async fn file(&self, sha: &str, path: &str) -> Result<Option<StoredFile>> {
        let url = with_query(self.api.url_with_path(&["contents"], path), &[("ref", sha)]);
        self.api.find(url).await?.map(|file| stored_file(&file, "sha")).transpose()
    }

    async fn create_branch(&self, branch: &str, sha: &str) -> Result<()> {
        self.create("refs", json!({"ref": format!("refs/heads/{branch}"), "sha": sha})).await.map(drop)
    }

    async fn commit(&self, branch: &str, parent: &str, message: &str, files: &[FileChange]) -> Result<()> {
        let base_tree = text_at(&self.api.get(self.api.url(&["git", "commits", parent])).await?, "/tree/sha")?;
        let entries: Vec<_> = files.iter().map(tree_entry).collect();
        let tree = text_at(&self.create("trees", json!({"base_tree": base_tree, "tree": entries})).await?, "/sha")?;
        let commit = self.create("commits", json!({"message": message, "tree": tree, "parents": [parent]})).await?;
        let forward = json!({"sha": text_at(&commit, "/sha")?, "force": false});
        self.api
            .write(Method::PATCH, self.api.url_with_path(&["git", "refs", "heads"], branch), forward)
            .await
            .map(drop)
    }

    async fn delete_branch(&self, branch: &str) -> Result<()> {
        self.api.delete(self.api.url_with_path(&["git", "refs", "heads"], branch)).await
    }

    async fn request_from(&self, branch: &str, _base: &str) -> Result<Option<u64>> {
        let head = format!("{}:{branch}", self.owner);
        let pulls = self.api.list(with_query(self.api.url(&["pulls"]), &[("head", &head), ("state", "all")])).await?;
        pulls.iter().find(|pull| pull["head"]["ref"] == branch).map(|pull| number_at(pull, "number")).transpose()
    }
}
