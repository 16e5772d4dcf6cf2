use std::sync::atomic::{AtomicUsize, Ordering};

use crate::process::{Process, free_port, run};

/// A real PostgreSQL with one empty database.
pub struct Postgres {
    pub url: String,
    pub process: Process,
}

impl Postgres {
    pub fn start() -> Self {
        let (process, port) = (Process::prepare("postgres"), free_port().to_string());
        let folder = process.path("");
        // PostgreSQL refuses to run as root. In a user namespace root has another number and the same files.
        let is_root = run(&folder, &["id", "-u"], "").unwrap().trim() == "0";
        let user: &[&str] = if is_root { &["unshare", "--user", "--map-user=1000"] } else { &[] };
        run(
            &folder,
            &[user, &["initdb", "-D", "data", "-U", "plimsoll", "-A", "trust", "-E", "UTF8", "--no-sync"]].concat(),
            "",
        )
        .unwrap();
        let server =
            ["postgres", "-D", "data", "-h", "127.0.0.1", "-p", &port, "-k", "", "-c", "fsync=off", "-N", "400"];
        let process = process.start_ending_with("QUIT", [user, &server].concat());
        process
            .wait_until(|| run(&folder, &["pg_isready", "-h", "127.0.0.1", "-p", &port, "-U", "plimsoll"], "").is_ok());
        Self { url: format!("postgres://plimsoll@127.0.0.1:{port}/postgres"), process }
    }

    /// Returns the URL of another empty one.
    pub fn add_database(&self) -> String {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}", MADE.fetch_add(1, Ordering::Relaxed));
        run(&self.process.path(""), &["createdb", "--maintenance-db", &self.url, &name], "").unwrap();
        format!("{}/{name}", self.url.trim_end_matches("/postgres"))
    }
}
