//! Stand-ins for GitHub Enterprise and GitLab, written from their API descriptions, with one repository in memory.

mod github;
mod gitlab;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::process::{Background, Process, run};

/// Fewer than any client asks for, so that a few items make several pages.
const PAGE_SIZE: usize = 2;

#[derive(Clone, Default)]
pub struct Commit {
    parent: String,
    message: String,
    /// Each file's text, and the commit that last changed it.
    pub files: BTreeMap<String, (String, String)>,
}

#[derive(Default)]
pub struct Request {
    branch: String,
    pub title: String,
    pub body: String,
    is_closed: bool,
    pub merged_by: Option<String>,
    comments: Vec<String>,
}

#[derive(Default)]
pub struct Repository {
    /// GitHub's trees are kept as commits, too.
    commits: Vec<Commit>,
    branches: BTreeMap<String, String>,
    pub requests: Vec<Request>,
    /// The next call is told to wait a little.
    pub is_limited: bool,
    pub calls: usize,
    folder: PathBuf,
}

struct Call<'a> {
    method: &'a str,
    segments: Vec<&'a str>,
    query: BTreeMap<String, String>,
    token: &'a str,
    body: Value,
}

impl Call<'_> {
    fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    fn field(&self, name: &str) -> String {
        self.body[name].as_str().unwrap_or_default().into()
    }

    fn page_of(&self, items: Vec<Value>) -> Response {
        let page: usize = self.parameter("page").parse().unwrap_or(1);
        let has_next = items.len() > page * PAGE_SIZE;
        let link = format!("<?page={}>; rel=\"{}\"", page + 1, if has_next { "next" } else { "first" });
        ([("link", link)], Json(Value::from_iter(items.into_iter().skip((page - 1) * PAGE_SIZE).take(PAGE_SIZE))))
            .into_response()
    }
}

fn answer(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

fn refusal(status: u16, message: &str) -> Response {
    answer(status, json!({"message": message}))
}

impl Repository {
    fn commit_at(&self, sha: &str) -> Option<&Commit> {
        self.commits.get(usize::from_str_radix(sha, 16).ok()?)
    }

    /// A new commit on `parent`, in which `None` deletes a file. No branch moves.
    fn add_commit(&mut self, parent: &str, message: &str, edits: Vec<(String, Option<String>)>) -> String {
        let sha = format!("{:040x}", self.commits.len());
        let mut files = self.commit_at(parent).cloned().unwrap_or_default().files;
        for (path, text) in edits {
            files.remove(&path);
            files.extend(text.map(|text| (path, (text, sha.clone()))));
        }
        self.commits.push(Commit { parent: parent.into(), message: message.into(), files });
        sha
    }

    fn request(&mut self, number: &str) -> Option<&mut Request> {
        self.requests.get_mut(number.parse::<usize>().ok()?.checked_sub(1)?)
    }

    /// Its number. `None` if the branch has an open one.
    fn open(&mut self, branch: String, title: String, body: String) -> Option<usize> {
        let is_taken = self.requests.iter().any(|request| request.branch == branch && !request.is_closed);
        (!is_taken).then(|| {
            self.requests.push(Request { branch, title, body, ..Request::default() });
            self.requests.len()
        })
    }

    fn archive(&self, sha: &str) -> Option<Response> {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for (path, (text, _)) in &self.commit_at(sha)?.files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o664);
            tar.append_data(&mut header, format!("deploy-{sha}/{path}"), text.as_bytes()).unwrap();
        }
        Some(tar.into_inner().unwrap().finish().unwrap().into_response())
    }
}

/// `team/deploy` on GitHub, and `team/shop/deploy` on GitLab.
pub struct Forges {
    pub url: String,
    repository: Arc<Mutex<Repository>>,
    keys: Process,
    _running: Background,
}

impl Forges {
    pub const TOKEN: &str = "stand-in-token";
    pub const APP: &str = "42";

    pub fn start(files: &[(&str, String)]) -> Self {
        let keys = Process::prepare("keys");
        run(&keys.path(""), &["openssl", "genrsa", "-traditional", "-out", "app.pem", "2048"], "").unwrap();
        let mut repository = Repository { folder: keys.path(""), ..Repository::default() };
        let edits = files.iter().map(|(path, text)| (path.to_string(), Some(text.clone())));
        let first = repository.add_commit("", "First", edits.collect());
        repository.branches.insert("main".into(), first);
        let repository = Arc::new(Mutex::new(repository));
        let shared = repository.clone();
        let handle = async move |method: Method, uri: Uri, Query(query), headers: HeaderMap, body: String| {
            let bearer = headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
            let call = Call {
                method: method.as_str(),
                segments: uri.path().split('/').skip(1).collect(),
                query,
                token: bearer.unwrap_or_default(),
                body: serde_json::from_str(&body).unwrap_or_default(),
            };
            let mut repository = shared.lock().unwrap();
            repository.calls += 1;
            let serve = if call.segments.starts_with(&["api", "v4"]) { gitlab::serve } else { github::serve };
            serve(&mut repository, &call).unwrap_or_else(|| refusal(404, "Not Found"))
        };
        let (url, running) = Background::serve(axum::Router::new().fallback(handle));
        Self { url, repository, keys, _running: running }
    }

    pub fn app_key(&self) -> PathBuf {
        self.keys.path("app.pem")
    }

    pub fn repository(&self) -> MutexGuard<'_, Repository> {
        self.repository.lock().unwrap()
    }

    pub fn merge(&self, number: u64) {
        let request = &mut self.repository().requests[number as usize - 1];
        request.is_closed = true;
        request.merged_by = Some("team".into());
    }
}
