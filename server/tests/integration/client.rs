//! The API, as one person or script uses it.

use plimsoll_cluster::Json;
use plimsoll_end2end::eventually;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::support::*;

pub const PASSWORD: &str = "correct horse battery";

pub struct Client<'a> {
    pub server: &'a Server,
    pub headers: Vec<(&'static str, String)>,
}

impl Server {
    /// With local accounts, of which there is one: `admin`.
    pub fn with_accounts(arguments: &str) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{PASSWORD}\r\n")).unwrap();
        Self::start(&format!("{arguments} --auth local --admin-password-file {}", file.path().display()))
    }

    pub fn anonymous(&self) -> Client<'_> {
        Client { server: self, headers: Vec::new() }
    }

    pub fn bearing(&self, token: &Value) -> Client<'_> {
        Client {
            server: self,
            headers: vec![("authorization", format!("Bearer {}", token["secret"].as_str().unwrap()))],
        }
    }

    #[track_caller]
    pub fn sign_in(&self, name: &str) -> Client<'_> {
        let response = self.request("POST", "/sign-in").form(&[("name", name), ("password", PASSWORD)]).send().unwrap();
        let cookie = response.headers()["set-cookie"].to_str().unwrap();
        assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"), "{cookie}");
        Client { server: self, headers: vec![("cookie", cookie.split(';').next().unwrap().into())] }
    }

    /// Makes an account, and signs it in.
    #[track_caller]
    pub fn person(&self, name: &str, grant: &str) -> Client<'_> {
        self.sign_in("admin").ok("PUT", &format!("/accounts/{name}"), json!({"grants": [grant], "password": PASSWORD}));
        self.sign_in(name)
    }
}

impl Client<'_> {
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.headers
            .iter()
            .fold(self.server.request(method, path), |request, (name, value)| request.header(*name, value))
    }

    pub fn page(&self, path: &str) -> (u16, String) {
        answer(self.request("GET", path).header("accept", "text/html"))
    }

    /// `path` is under `/api/v1`. A null body is none.
    pub fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = self.request(method, &format!("/api/v1{path}"));
        let (status, text) = answer(if body.is_null() { request } else { request.json(&body) });
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    #[track_caller]
    pub fn ok(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.call(method, path, body);
        assert!(status < 300, "{method} {path}: {status} {answer}");
        answer
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok("GET", path, Value::Null)
    }

    #[track_caller]
    pub fn is_refused(&self, method: &str, path: &str, body: Value, cause: &str) {
        let (_, answer) = self.call(method, path, body);
        let error = &answer["error"];
        assert_eq!(error.get("reason").unwrap_or(&error["code"]), cause, "{method} {path}: {answer}");
    }

    /// Approval is refused, and `check` is why.
    #[track_caller]
    pub fn is_blocked(&self, change: &str, check: &str) {
        self.is_refused("POST", &format!("{change}/approve"), Value::Null, "blocked");
        let detail = self.get(change);
        let reviews = detail["items"]["items"].items().iter().flat_map(|item| item["checks"].items());
        let blocking: Vec<_> = reviews.filter(|review| review["outcome"] == "block").collect();
        assert!(blocking.iter().any(|review| review["check"] == check), "{blocking:?}");
    }

    /// Bad input must be told its cause, so here the words are what is tested.
    #[track_caller]
    pub fn is_invalid(&self, method: &str, path: &str, body: Value, words: &str) {
        let (status, answer) = self.call(method, path, body);
        assert_eq!((status, answer["error"]["code"].text()), (400, "invalid"), "{method} {path}: {answer}");
        assert_contains(answer["error"]["message"].text(), words);
    }

    /// Returns the change's path.
    #[track_caller]
    pub fn propose(&self, proposal: Value) -> String {
        format!("/changes/{}", self.ok("POST", "/changes", proposal)["id"])
    }

    #[track_caller]
    pub fn act(&self, change: &str, action: &str) -> Value {
        self.ok("POST", &format!("{change}/{action}"), Value::Null)
    }

    #[track_caller]
    pub fn wait_until(&self, change: &str, state: &str) -> Value {
        let mut last = Value::Null;
        eventually(&format!("{change} is {state}"), || {
            let now = self.get(change);
            let progress = json!([now["state"], column(&now["items"], "note")]);
            if progress != last {
                println!("{change}: {progress}");
                last = progress;
            }
            Some(now).filter(|change| change["state"] == state)
        })
    }
}

/// One field of every item of a page.
pub fn column(page: &Value, field: &str) -> Vec<String> {
    let items = page["items"].as_array().unwrap_or_else(|| panic!("{page}"));
    items.iter().map(|item| item[field].as_str().unwrap_or_default().to_owned()).collect()
}
