use std::sync::atomic::{AtomicUsize, Ordering};

use crate::process::{Process, free_port, run};

/// A real PostgreSQL with one empty database.
pub struct Postgres {
    pub url: String,
    pub process: Process,
}

/// PostgreSQL and PgBouncer refuse to run as root. In a user namespace root has another number and the same files.
fn unprivileged() -> &'static [&'static str] {
    let is_root = run(".".as_ref(), &["id", "-u"], "").unwrap().trim() == "0";
    if is_root { &["unshare", "--user", "--map-user=1000"] } else { &[] }
}

impl Postgres {
    /// A real PgBouncer in front of it, at its defaults but for `settings`, and the URL through it.
    pub fn behind_pgbouncer(&self, settings: &str) -> (Process, String) {
        let process = Process::prepare("pgbouncer");
        let port = free_port();
        let own_port = self.url.trim_end_matches("/postgres").rsplit(':').next().expect("it has a port");
        process.write("users", "\"plimsoll\" \"\"\n");
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={own_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = \
            {port}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = users\n{settings}\n"
        );
        process.write("pgbouncer.ini", &config);
        let process = process.start([unprivileged(), &["pgbouncer", "pgbouncer.ini"]].concat());
        process.wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        (process, format!("postgres://plimsoll@127.0.0.1:{port}/postgres"))
    }
    pub fn start() -> Self {
        let process = Process::prepare("postgres");
        let port = free_port().to_string();
        let folder = process.path("");

        let user = unprivileged();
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

    /// Restarts it with a certificate for 127.0.0.1, and returns the authority's file.
    pub fn turn_tls_on(&self) -> std::path::PathBuf {
        let script = "openssl req -x509 -newkey rsa:2048 -nodes -keyout ca.key -subj /CN=authority -out ca.crt &&
            openssl req -x509 -newkey rsa:2048 -nodes -keyout data/server.key -subj /CN=server -out data/server.crt \
                -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE &&
            chmod 600 data/server.key && echo 'ssl = on' >>data/postgresql.conf";
        run(&self.process.path(""), &["sh", "-c", script], "").unwrap();
        self.process.stop("INT");
        self.process.resume();
        self.process.wait_until(|| run(&self.process.path(""), &["pg_isready", "-d", &self.url], "").is_ok());
        self.process.path("ca.crt")
    }

    /// Returns the URL of another empty one.
    pub fn add_database(&self) -> String {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}", MADE.fetch_add(1, Ordering::Relaxed));
        run(&self.process.path(""), &["createdb", "--maintenance-db", &self.url, &name], "").unwrap();
        format!("{}/{name}", self.url.trim_end_matches("/postgres"))
    }
}
