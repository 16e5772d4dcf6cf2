use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

/// Generous, for a busy two-core machine. Nothing waits this long unless it is failing.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Runs the program until its standard input closes, so that it ends even if the test process is killed. A line there
/// has it wait for the program's end, and the next has it start the program again.
const SUPERVISOR: &str = r#"signal=$1; shift
"$@" & echo $! >pid
while read -r _; do
  if [ -e status ]; then "$@" & echo $! >pid; rm status; else wait $!; echo $? >status; fi
done
[ -e status ] || kill -s "$signal" $! 2>/dev/null; wait; rm -rf "$PWD""#;

/// Most of these programs are written in Go, and a test run is shorter of CPU than of memory.
const RARE_GARBAGE_COLLECTION: (&str, &str) = ("GOGC", "400");

/// A server in a temporary folder of its own. Both go when this is dropped.
pub struct Process {
    name: String,
    folder: PathBuf,
    supervisor: Option<Child>,
}

impl Process {
    pub fn prepare(name: &str) -> Self {
        let folder = tempfile::TempDir::with_prefix("plimsoll-test-").expect("a temporary folder").keep();
        Self { name: name.to_owned(), folder, supervisor: None }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    pub fn write(&self, file: &str, content: &str) -> PathBuf {
        std::fs::write(self.path(file), content).expect("the folder is writable");
        self.path(file)
    }

    /// Starts `command` in the folder. It is ended with SIGKILL.
    pub fn start(self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.start_ending_with("KILL", command)
    }

    pub fn start_ending_with(mut self, signal: &str, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let log = File::create(self.path("log")).expect("the folder is writable");
        let mut supervisor = Command::new("sh");
        supervisor.args(["-c", SUPERVISOR, "sh", signal]).args(command).current_dir(&self.folder);
        supervisor.envs([RARE_GARBAGE_COLLECTION]);
        // Its own group, so that Ctrl+C reaches only the parent and the clean-up still runs.
        std::os::unix::process::CommandExt::process_group(&mut supervisor, 0);
        supervisor.stdin(Stdio::piped()).stdout(log.try_clone().expect("a second handle")).stderr(log);
        self.supervisor = Some(supervisor.spawn().expect("sh is installed"));
        self
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    fn pid(&self) -> String {
        eventually("it has started", || {
            Some(std::fs::read_to_string(self.path("pid")).ok()?.strip_suffix('\n')?.to_owned())
        })
    }

    fn tell_supervisor(&self) {
        writeln!(self.supervisor.as_ref().and_then(|supervisor| supervisor.stdin.as_ref()).expect("it was started"))
            .expect("it listens");
    }

    pub fn signal(&self, name: &str) {
        run(&self.folder, &["sh", "-c", r#"kill -s "$0" "$1""#, name, &self.pid()], "").expect("it runs");
    }

    /// Returns its exit status. Its folder stays.
    pub fn stop(&self, signal: &str) -> i32 {
        self.signal(signal);
        self.tell_supervisor();
        eventually("it has ended", || std::fs::read_to_string(self.path("status")).ok()?.trim().parse().ok())
    }

    /// Starts it again after `stop`.
    pub fn resume(&self) {
        self.tell_supervisor();
        eventually("it has started again", || (!self.path("status").exists()).then_some(()));
    }

    pub fn proc_file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.pid())
    }

    /// Linux alone, as is the next.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = std::fs::read_to_string(self.proc_file("stat")).expect("it runs");
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().expect("a count") / 100.0).sum()
    }

    /// The most that was resident since this was last asked.
    pub fn take_peak_mib(&self) -> usize {
        let status = std::fs::read_to_string(self.proc_file("status")).expect("it runs");
        let kib = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse::<usize>().ok());
        std::fs::write(self.proc_file("clear_refs"), "5").expect("the process is ours");
        kib.expect("Linux counts it") / 1024
    }

    /// Waits until `url` answers with anything but a server error.
    pub fn wait_for_http(&self, url: &str) {
        let client =
            reqwest::blocking::Client::builder().tls_danger_accept_invalid_certs(true).build().expect("a client");
        self.wait_until(|| client.get(url).send().is_ok_and(|response| !response.status().is_server_error()));
    }

    pub fn wait_until(&self, mut is_ready: impl FnMut() -> bool) {
        let settled = poll(|| (is_ready() || self.log().starts_with("sh: ")).then_some(()));
        assert!(
            settled.is_some() && is_ready(),
            "{} did not start (`./dev test` installs it):\n{}",
            self.name,
            self.log()
        );
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        match &mut self.supervisor {
            // Waiting closes standard input first.
            Some(supervisor) => drop(supervisor.wait()),
            None => drop(std::fs::remove_dir_all(&self.folder)),
        }
    }
}

/// Runs a command to its end and returns what it printed.
#[track_caller]
pub fn run(folder: &Path, command: &[&str], input: &str) -> Result<String, String> {
    let mut child = Command::new(command[0]);
    child.args(&command[1..]).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    child.envs([RARE_GARBAGE_COLLECTION]);
    let mut child =
        child.spawn().unwrap_or_else(|cause| panic!("{} is missing (`./dev test` installs it): {cause}", command[0]));
    child.stdin.take().expect("it is piped").write_all(input.as_bytes()).expect("it reads its input");
    let output = child.wait_with_output().expect("it was started");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(format!("{command:?}: {}", text(&output.stderr)))
    }
}

/// A port below the range that the kernel hands to clients, and never the same one twice.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 12_000 + (std::process::id() % 16) as u16 * 1000;
    let candidates = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    candidates.take(1000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a free port")
}

#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(check) else { panic!("gave up waiting until {what}") };
    value
}

pub fn poll<T>(mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        match check() {
            Some(value) => return Some(value),
            None => std::thread::sleep(Duration::from_millis(200)),
        }
    }
    None
}

/// A task on a thread of its own, so that tests can stay synchronous. It stops when this is dropped.
pub struct Background {
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl Background {
    /// Serves `routes` on loopback, and says at which URL.
    pub fn serve(routes: axum::Router) -> (String, Self) {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        listener.set_nonblocking(true).expect("it is a socket");
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).expect("it is a socket");
            axum::serve(listener, routes).await.expect("serving does not end");
        };
        (url, Self::spawn(serve))
    }

    pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Self {
        let (stop, stopped) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(async {
                tokio::select! {
                    () = task => {}
                    _ = stopped => {}
                }
            });
        });
        Self { _stop: stop }
    }
}
