use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use clap::Parser;
use plimsoll::cli::SourceOptions;
use plimsoll_common::clock::Clock;
use plimsoll_end2end::{
    Cluster, Gateway, History, MetricsStore, PATIENCE, Postgres, Process, Reply, User, free_port, poll, shop,
};
use plimsoll_usage::Instance;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_plimsoll");

/// Shared by all tests, which leave the `shop` and `backoffice` namespaces as they are.
pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(shop::cluster);
pub static ANCHOR: LazyLock<i64> = LazyLock::new(shop::anchor);
pub static PROMETHEUS: LazyLock<MetricsStore> = LazyLock::new(|| MetricsStore::prometheus(&shop_history()));
pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub fn shop_history() -> History {
    shop::history(*ANCHOR).named_after(&CLUSTER)
}

pub fn web_history() -> History {
    shop::web_history(*ANCHOR).named_after(&CLUSTER)
}

/// One address for a source whose content changes: the function names the store that answers from then on.
pub fn switchable(first: &MetricsStore) -> (Gateway, impl Fn(&MetricsStore) + use<>) {
    let url = Arc::new(Mutex::new(first.url.clone()));
    let asked = url.clone();
    let gateway = Gateway::start(move |_| Reply::Forward(asked.lock().unwrap().clone()));
    (gateway, move |store: &MetricsStore| *url.lock().unwrap() = store.url.clone())
}

/// `web`'s answer, by hand. CPU: each hour of the day is a 24th of the samples, so the 95th percentile is hour 22's
/// 270m, which with 52m and 10m rounds up to 340m. Memory: the request is the 700 MiB spike plus 8% and 64 MiB, and the
/// limit stays.
pub fn web_answer() -> Value {
    resources(0.34, None, 832, Some(2048))
}

pub fn resources(cpu_request: f64, cpu_limit: Option<f64>, request_mib: u64, limit_mib: Option<u64>) -> Value {
    json!({
        "cpu_request_cores": cpu_request, "cpu_limit_cores": cpu_limit,
        "memory_request_bytes": request_mib << 20, "memory_limit_bytes": limit_mib.map(|mib| mib << 20),
    })
}

pub fn kubeconfig(user: User) -> String {
    format!("--kubeconfig={}", CLUSTER.kubeconfig(user).display())
}

/// The flags for the shop's two namespaces, with usage from `url`.
pub fn source(url: &str) -> String {
    format!("{} --namespace=shop,backoffice --prometheus-url={url}", kubeconfig(User::Admin))
}

#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Runs the binary with arguments that hold no spaces, and none of the developer's environment.
pub fn plimsoll(arguments: &str) -> Output {
    plimsoll_with(arguments, &[])
}

pub fn plimsoll_with(arguments: &str, environment: &[(&str, &str)]) -> Output {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(BINARY);
    command.args(arguments.split_whitespace()).env_clear().env("HOME", home.path()).envs(environment.iter().copied());
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { success: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn scan(flags: &str) -> Output {
    plimsoll(&format!("scan --output json {flags}"))
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.success, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn fails_with(self, words: &str) -> Self {
        assert!(!self.success && self.stderr.contains(words), "expected a failure with {words:?}: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub fn container(&self, workload: &str, container: &str) -> Value {
        find(&self.json()["containers"], json!({"workload": workload, "container": container}))
    }

    #[track_caller]
    pub fn web(&self) -> Value {
        self.container("web", "app")["recommended"].take()
    }

    /// One of `doctor`'s checks.
    #[track_caller]
    pub fn check(&self, name: &str) -> Value {
        find(&self.json()["checks"], json!({"name": name}))
    }
}

/// The item of `list` that has all of `fields`.
#[track_caller]
pub fn find(list: &Value, fields: Value) -> Value {
    let matches = |item: &&Value| fields.as_object().unwrap().iter().all(|(name, value)| item[name] == *value);
    list.as_array().into_iter().flatten().find(matches).unwrap_or_else(|| panic!("no {fields} in {list}")).clone()
}

#[track_caller]
pub fn assert_contains(text: impl ToString, words: &str) {
    assert!(text.to_string().contains(words), "no {words:?} in {}", text.to_string());
}

#[track_caller]
pub fn assert_notice(container: &Value, code: &str, words: &str) {
    assert_contains(&find(&container["notices"], json!({"code": code}))["message"], words);
}

/// An instance inside the test process, for tests that move its clock.
pub fn instance(flags: &str, clock: &Clock) -> Instance {
    let options = SourceOptions::parse_from(["plimsoll"].into_iter().chain(flags.split_whitespace()));
    RUNTIME.block_on(options.open(None, clock.clone())).unwrap()
}

/// An empty database: SQLite, or with `PLIMSOLL_TEST_POSTGRES` set, PostgreSQL.
pub struct Database {
    pub url: String,
    _folder: tempfile::TempDir,
}

impl Database {
    pub fn new() -> Self {
        static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        let folder = tempfile::tempdir().unwrap();
        let url = match std::env::var_os("PLIMSOLL_TEST_POSTGRES") {
            Some(_) => POSTGRES.add_database(),
            None => format!("sqlite://{}/plimsoll.db", folder.path().display()),
        };
        Self { url, _folder: folder }
    }

    pub fn execute(&self, sql: &'static str) {
        RUNTIME.block_on(async {
            sqlx::any::install_default_drivers();
            let pool = sqlx::AnyPool::connect(&self.url).await.unwrap();
            sqlx::query(sql).execute(&pool).await.unwrap();
            pool.close().await;
        });
    }
}

/// A running dashboard.
pub struct Server {
    pub url: String,
    client: Client,
    pub process: Process,
    _database: Database,
}

impl Server {
    pub fn start(arguments: &str) -> Self {
        Self::start_within(&[], arguments)
    }

    /// `wrapper` is a command that ends by running its arguments.
    pub fn start_within(wrapper: &[&str], arguments: &str) -> Self {
        Self::start_on(free_port(), wrapper, arguments)
    }

    pub fn start_on(port: u16, wrapper: &[&str], arguments: &str) -> Self {
        let address = format!("127.0.0.1:{port}");
        let database = Database::new();
        let unless_named = format!("PLIMSOLL_DATABASE={}", database.url);
        let bare = ["env", "-i", "PATH=/usr/bin:/bin", "HOME=.", "TMPDIR=.", "PLIMSOLL_AUTH=none", &unless_named];
        let command = [&bare, wrapper, &[BINARY]].concat().into_iter().chain(arguments.split_whitespace());
        let process = Process::prepare("plimsoll").start(command.chain(["--listen", &address]));
        let url = format!("http://{address}");
        process.wait_for_http(&format!("{url}/healthz"));
        Self {
            url,
            client: Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE).build().unwrap(),
            process,
            _database: database,
        }
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    /// The status and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        answer(self.request("GET", path))
    }

    #[track_caller]
    pub fn wait_for(&self, path: &str, words: &str) -> String {
        let mut last = String::new();
        let found = poll(|| {
            last = self.get(path).1;
            last.contains(words).then_some(())
        });
        assert!(found.is_some(), "gave up waiting until {path} says {words:?}. It says {last:.2000}");
        last
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            for line in lines[lines.len().saturating_sub(10)..].iter() {
                println!("plimsoll: {line:.300}");
            }
        }
    }
}

pub fn answer(request: RequestBuilder) -> (u16, String) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}
