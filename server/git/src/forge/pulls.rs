//! Pull requests, which GitHub and Gitea serve alike.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_cluster::Json;
use reqwest::Method;
use serde_json::json;
use url::Url;

use super::api::{Api, number_at, text_at};
use super::{RequestState, RequestText, Requests};

pub struct Pulls {
    pub api: Arc<Api>,
    pub pages: String,
}

impl Pulls {
    fn url(&self, number: u64) -> Url {
        self.api.url(&["pulls", &number.to_string()])
    }

    fn comments_url(&self, number: u64) -> Url {
        self.api.url(&["issues", &number.to_string(), "comments"])
    }
}

#[async_trait]
impl Requests for Pulls {
    fn link(&self, number: u64) -> String {
        format!("{}/{number}", self.pages)
    }

    async fn open(&self, branch: &str, base: &str, RequestText { title, body }: &RequestText) -> Result<u64> {
        let request = json!({"head": branch, "base": base, "title": title, "body": body});
        number_at(&self.api.write(Method::POST, self.api.url(&["pulls"]), request).await?, "number")
    }

    async fn state(&self, number: u64) -> Result<RequestState> {
        let Some(pull) = self.api.find(self.url(number)).await? else { return Ok(RequestState::Closed) };
        Ok(match text_at(&pull, "/state")?.as_str() {
            _ if pull["merged"] == true => RequestState::Merged(pull["merged_by"]["login"].text().into()),
            "closed" => RequestState::Closed,
            _ => RequestState::Open,
        })
    }

    async fn describe(&self, number: u64, RequestText { title, body }: &RequestText) -> Result<()> {
        self.api.write(Method::PATCH, self.url(number), json!({"title": title, "body": body})).await.map(drop)
    }

    async fn close(&self, number: u64) -> Result<()> {
        self.api.write(Method::PATCH, self.url(number), json!({"state": "closed"})).await.map(drop)
    }

    async fn comments(&self, number: u64) -> Result<Vec<String>> {
        let comments = self.api.list(self.comments_url(number)).await?;
        Ok(comments.iter().map(|comment| comment["body"].text().to_owned()).collect())
    }

    async fn comment(&self, number: u64, text: &str) -> Result<()> {
        self.api.write(Method::POST, self.comments_url(number), json!({"body": text})).await.map(drop)
    }
}
