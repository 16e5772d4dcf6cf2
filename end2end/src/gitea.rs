//! A real Gitea, with one account, `team`.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::process::{Process, eventually, free_port, run};

pub struct Gitea {
    pub url: String,
    pub token: String,
    pub process: Process,
}

impl Gitea {
    pub fn start() -> Self {
        let process = Process::prepare("gitea");
        let port = free_port();
        let folder = process.path("");
        let user = run(&folder, &["id", "-un"], "").unwrap();
        let settings = format!(
            "RUN_USER = {user}WORK_PATH = {}\nI_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
             [security]\nINSTALL_LOCK = true\n[cron]\nENABLED = false\n[cron.update_checker]\nENABLED = false\n\
             [actions]\nENABLED = false\n[log]\nLEVEL = Warn\n",
            folder.display()
        );
        let settings = process.write("app.ini", &settings).display().to_string();
        let gitea = |words: &str| {
            let command = ["gitea", "-c", &settings].into_iter().chain(words.split_whitespace());
            run(&folder, &Vec::from_iter(command), "").unwrap()
        };
        gitea("migrate");
        let created = gitea(
            "admin user create --username team --email team@example.com --random-password \
             --must-change-password=false --access-token",
        );
        let is_token = |word: &&str| word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let token = created.split_whitespace().find(is_token).expect("it prints the token").to_owned();
        let process = process.start(["gitea", "-c", &settings, "web"]);
        let url = format!("http://127.0.0.1:{port}");
        process.wait_for_http(&format!("{url}/api/healthz"));
        Self { url, token, process }
    }

    fn try_call(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let request = Client::new().request(method.parse().unwrap(), format!("{}/api/v1{path}", self.url));
        let request = if body.is_null() { request } else { request.json(body) };
        let response = request.bearer_auth(&self.token).send().unwrap();
        let status = response.status();
        let text = response.text().unwrap();
        let answer = serde_json::from_str(&text).unwrap_or(Value::String(text));
        if status.is_success() { Ok(answer) } else { Err(format!("{method} {path}: {status} {answer}")) }
    }

    /// `path` is under the repository, and begins with its name.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_call(method, &format!("/repos/team/{path}"), &body).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, Value::Null)
    }

    /// A private repository with `files` on `main`. Returns its address.
    pub fn create(&self, name: &str, files: &[(&str, String)]) -> String {
        let repository = json!({"name": name, "private": true, "auto_init": true, "default_branch": "main"});
        self.try_call("POST", "/user/repos", &repository).unwrap();
        self.commit(name, "main", files);
        format!("{}/team/{name}", self.url)
    }

    pub fn commit(&self, repository: &str, branch: &str, files: &[(&str, String)]) {
        let operation = |(path, text): &(&str, String)| {
            let present =
                self.try_call("GET", &format!("/repos/team/{repository}/contents/{path}?ref={branch}"), &Value::Null);
            let sha = present.map_or(Value::Null, |mut file| file["sha"].take());
            let operation = if sha.is_null() { "create" } else { "update" };
            json!({"operation": operation, "path": path, "sha": sha, "content": BASE64_STANDARD.encode(text)})
        };
        let commit =
            json!({"branch": branch, "message": "By hand", "files": Value::from_iter(files.iter().map(operation))});
        self.call("POST", &format!("{repository}/contents"), commit);
    }

    /// Gitea refuses a merge until it has looked for conflicts.
    pub fn merge(&self, repository: &str, number: u64) {
        let path = format!("/repos/team/{repository}/pulls/{number}/merge");
        let merged = || self.try_call("POST", &path, &json!({"Do": "merge"})).inspect_err(|why| println!("{why}")).ok();
        eventually("the request is merged", merged);
    }

    /// A fresh clone of `main`.
    pub fn clone_of(&self, repository: &str) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let header = format!("http.extraHeader=Authorization: token {}", self.token);
        let url = format!("{}/team/{repository}.git", self.url);
        run(folder.path(), &["git", "-c", &header, "clone", "--quiet", &url, "."], "").unwrap();
        folder
    }
}
