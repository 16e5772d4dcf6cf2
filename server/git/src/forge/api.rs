//! Calls to one repository's API, with its credentials, paging and rate limit. No error holds a credential.

use std::io::{Seek, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_cluster::Json;
use plimsoll_common::with_causes;
use reqwest::header::{LINK, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use super::{Credentials, ForgeKind, RepositoryUrl, StoredFile};

const PATIENCE: Duration = Duration::from_secs(30);
const ARCHIVE_PATIENCE: Duration = Duration::from_secs(180);
const MOST_ANSWER_BYTES: usize = 16 << 20;
const MOST_ARCHIVE_BYTES: usize = 128 << 20;
const MOST_PAGES: usize = 50;
/// An App's token lasts an hour.
const APP_TOKEN_USE: Duration = Duration::from_secs(45 * 60);

pub struct Api {
    client: Client,
    root: Url,
    repository: Url,
    /// GitHub sends archives from a host beside its own.
    archive_host: String,
    credentials: Credentials,
    app_token: Mutex<Option<(String, Instant)>>,
    limited_until: Mutex<Instant>,
}

fn below(url: &Url, segments: &[&str]) -> Url {
    let mut url = url.clone();
    url.path_segments_mut().expect("an http address has a path").pop_if_empty().extend(segments);
    url
}

fn unreachable(error: reqwest::Error) -> anyhow::Error {
    anyhow!("the forge does not answer: {}", with_causes(&error.without_url()))
}

/// How long the forge asks to be left alone, if it does.
fn limit_of(response: &Response) -> Option<Duration> {
    let number = |name: &str| response.headers().get(name)?.to_str().ok()?.parse::<i64>().ok();
    let is_spent = number("x-ratelimit-remaining") == Some(0) || number("retry-after").is_some();
    let status = response.status();
    let is_limited = status == StatusCode::TOO_MANY_REQUESTS || (status == StatusCode::FORBIDDEN && is_spent);
    let reset = number("x-ratelimit-reset").or(number("ratelimit-reset"));
    let seconds = number("retry-after").or(reset.map(|at| at.saturating_sub(jiff::Timestamp::now().as_second())));
    is_limited.then(|| Duration::from_secs(seconds.unwrap_or(60).clamp(1, 3_600).unsigned_abs()))
}

async fn receive(mut response: Response, into: &mut impl Write, most: usize) -> Result<()> {
    let mut length = 0;
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        length += chunk.len();
        ensure!(length <= most, "the forge's answer is over {} MiB", most >> 20);
        into.write_all(&chunk)?;
    }
    Ok(())
}

async fn json_of(response: Response) -> Result<Value> {
    let mut bytes = Vec::new();
    receive(response, &mut bytes, MOST_ANSWER_BYTES).await?;
    if bytes.is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(&bytes).map_err(|_| anyhow!("the answer is not from a forge's API: check url and api"))
}

/// `version` is the field that tells whether the file has changed.
pub fn stored_file(answer: &Value, version: &str) -> Result<StoredFile> {
    let encoded = answer["content"].text().replace('\n', "");
    let bytes = BASE64_STANDARD.decode(encoded).context("the forge sends a file that cannot be read")?;
    Ok(StoredFile { bytes, version: answer[version].text().into() })
}

/// A field that must be there.
pub fn text_at(answer: &Value, pointer: &str) -> Result<String> {
    let text = answer.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
    Ok(text.with_context(|| format!("the forge's answer lacks {pointer}"))?.to_owned())
}

pub fn number_at(answer: &Value, field: &str) -> Result<u64> {
    answer[field].as_u64().with_context(|| format!("the forge's answer lacks /{field}"))
}

impl Api {
    pub fn new(kind: ForgeKind, url: &RepositoryUrl, root: Option<Url>, credentials: Credentials) -> Result<Self> {
        let is_app = matches!(credentials, Credentials::App { .. });
        ensure!(!is_app || kind == ForgeKind::GitHub, "only GitHub has Apps: name a tokenFile");
        let [prefix, owner, name] = url.parts();
        let host = url.url().host_str().unwrap_or_default();
        let usual = match kind {
            ForgeKind::GitHub if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
            ForgeKind::GitHub => "/api/v3".into(),
            ForgeKind::GitLab => "/api/v4".into(),
            ForgeKind::Gitea if prefix.is_empty() => "/api/v1".into(),
            ForgeKind::Gitea => format!("/{prefix}/api/v1"),
        };
        let root = root.map_or_else(|| url.url().join(&usual), Ok)?;
        let is_plain = matches!(root.scheme(), "http" | "https") && root.username().is_empty();
        ensure!(is_plain, "its api must be an http or https address without credentials");
        let repository = match kind {
            ForgeKind::GitLab => {
                let served_under = root.path().trim_matches('/').trim_end_matches("api/v4");
                below(&root, &["projects", url.path().strip_prefix(served_under).unwrap_or(url.path())])
            }
            _ => below(&root, &["repos", owner, name]),
        };
        let client = Client::builder().redirect(reqwest::redirect::Policy::none()).user_agent("plimsoll");
        Ok(Self {
            client: client.timeout(PATIENCE).build()?,
            root,
            repository,
            archive_host: format!("codeload.{host}"),
            credentials,
            app_token: Mutex::default(),
            limited_until: Mutex::new(Instant::now()),
        })
    }

    /// Each segment is escaped, its slashes too.
    pub fn url(&self, segments: &[&str]) -> Url {
        below(&self.repository, segments)
    }

    /// For a branch or a file whose slashes the forge wants as they are.
    pub fn url_with_path(&self, segments: &[&str], path: &str) -> Url {
        below(&self.url(segments), &Vec::from_iter(path.split('/')))
    }

    async fn token(&self) -> Result<String> {
        if let Credentials::TokenFile(_) = self.credentials {
            return self.credentials.secret();
        }
        let held = self.app_token.lock().expect("no holder panics").clone();
        if let Some((token, _)) = held.filter(|(_, since)| since.elapsed() < APP_TOKEN_USE) {
            return Ok(token);
        }
        let proof = self.credentials.secret()?;
        let installation = self.send_as(&proof, self.client.get(self.url(&["installation"]))).await?;
        let installation = json_of(installation.context("the App is not installed on the repository")?).await?;
        let id = number_at(&installation, "id")?.to_string();
        let url = below(&self.root, &["app", "installations", &id, "access_tokens"]);
        let issued = self.send_as(&proof, self.client.post(url)).await?.context("the App gets no token")?;
        let token = text_at(&json_of(issued).await?, "/token")?;
        *self.app_token.lock().expect("no holder panics") = Some((token.clone(), Instant::now()));
        Ok(token)
    }

    /// `None` for 404.
    async fn send_as(&self, token: &str, request: RequestBuilder) -> Result<Option<Response>> {
        let limited = || anyhow!("the forge's rate limit is reached");
        if Instant::now() < *self.limited_until.lock().expect("no holder panics") {
            return Err(limited());
        }
        let response = request.bearer_auth(token).send().await.map_err(unreachable)?;
        if let Some(pause) = limit_of(&response) {
            *self.limited_until.lock().expect("no holder panics") = Instant::now() + pause;
            return Err(limited());
        }
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() || status == StatusCode::FOUND => Ok(Some(response)),
            status => {
                if status == StatusCode::UNAUTHORIZED {
                    self.app_token.lock().expect("no holder panics").take();
                }
                let said = json_of(response).await.unwrap_or_default()["message"].take();
                let said = if said.is_string() || said.is_null() { said.text().into() } else { said.to_string() };
                let said = said.replace(token, "…").replace(char::is_control, " ");
                bail!("{}", format!("the forge answers {status}: {said:.200}").trim_end_matches([':', ' ', '.']))
            }
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Option<Response>> {
        self.send_as(&self.token().await?, request).await
    }

    async fn send_to_known(&self, request: RequestBuilder) -> Result<Response> {
        self.send(request).await?.context("the forge answers 404: check the url, and what the token may do")
    }

    pub async fn get(&self, url: Url) -> Result<Value> {
        json_of(self.send_to_known(self.client.get(url)).await?).await
    }

    /// `None` where the repository has no such thing.
    pub async fn find(&self, url: Url) -> Result<Option<Value>> {
        match self.send(self.client.get(url)).await? {
            Some(response) => json_of(response).await.map(Some),
            // A token that has lost the repository is told 404 of everything in it.
            None => self.get(self.url(&[])).await.map(|_| None),
        }
    }

    pub async fn write(&self, method: Method, url: Url, body: Value) -> Result<Value> {
        json_of(self.send_to_known(self.client.request(method, url).json(&body)).await?).await
    }

    pub async fn delete(&self, url: Url) -> Result<()> {
        self.send(self.client.delete(url)).await.map(drop)
    }

    /// Pages are asked for by number, so that no address from an answer gets the token.
    pub async fn list(&self, url: Url) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        for page in 1..=MOST_PAGES {
            let request = self.client.get(url.clone()).query(&[("per_page", 100), ("page", page)]);
            let response = self.send_to_known(request).await?;
            let links = response.headers().get(LINK).and_then(|links| links.to_str().ok());
            let has_next = links.is_some_and(|links| links.contains("rel=\"next\""));
            items.extend_from_slice(json_of(response).await?.items());
            if !has_next {
                return Ok(items);
            }
        }
        bail!("the forge's list has over {MOST_PAGES} pages")
    }

    pub async fn download(&self, url: Url) -> Result<std::fs::File> {
        let mut response = self.send_to_known(self.client.get(url).timeout(ARCHIVE_PATIENCE)).await?;
        if response.status() == StatusCode::FOUND {
            let is_own = |url: &Url| {
                let is_beside = url.scheme() == "https" && url.host_str() == Some(&self.archive_host);
                is_beside || url.origin() == self.root.origin()
            };
            let target = response.headers().get(LOCATION).and_then(|url| self.root.join(url.to_str().ok()?).ok());
            let target = target.filter(is_own).context("the forge sends its archives from another host")?;
            let sent = self.client.get(target).timeout(ARCHIVE_PATIENCE).send().await;
            response = sent.and_then(Response::error_for_status).map_err(unreachable)?;
        }
        let mut file = tempfile::tempfile()?;
        receive(response, &mut file, MOST_ARCHIVE_BYTES).await?;
        file.rewind()?;
        Ok(file)
    }
}

pub fn with_query(mut url: Url, pairs: &[(&str, &str)]) -> Url {
    url.query_pairs_mut().extend_pairs(pairs);
    url
}
