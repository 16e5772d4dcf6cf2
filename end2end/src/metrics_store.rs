use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use crate::history::History;
use crate::process::{Process, free_port, run};

/// A real Prometheus or VictoriaMetrics, backfilled with a history.
pub struct MetricsStore {
    pub url: String,
    pub process: Process,
}

impl MetricsStore {
    pub fn prometheus(history: &History) -> Self {
        Self::prometheus_with(history, &[])
    }

    pub fn prometheus_with(history: &History, flags: &[&str]) -> Self {
        Self::prometheus_of(&[history], flags, "global: {}")
    }

    /// Each history gets blocks of its own, so they may overlap.
    pub fn prometheus_of(histories: &[&History], flags: &[&str], configuration: &str) -> Self {
        Self::start_prometheus(Process::prepare("prometheus"), "http", histories, flags, configuration)
    }

    /// Serves HTTPS with a certificate from a private CA, whose PEM file comes back too.
    pub fn prometheus_with_private_ca(history: &History) -> (Self, PathBuf) {
        let process = Process::prepare("prometheus");
        let new_key = "openssl req -x509 -newkey rsa:2048 -nodes -days 2";
        for arguments in [
            "-subj /CN=test-ca -keyout ca.key -out ca.pem",
            "-subj /CN=prometheus -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ] {
            run(&process.path(""), &new_key.split(' ').chain(arguments.split_whitespace()).collect::<Vec<_>>(), "")
                .unwrap();
        }
        process.write("web.yml", "tls_server_config: {cert_file: tls.pem, key_file: tls.key}");
        let authority = process.path("ca.pem");
        (Self::start_prometheus(process, "https", &[history], &["--web.config.file=web.yml"], "global: {}"), authority)
    }

    fn start_prometheus(
        process: Process,
        scheme: &str,
        histories: &[&History],
        flags: &[&str],
        configuration: &str,
    ) -> Self {
        process.write("prometheus.yml", configuration);
        for history in histories {
            let mut file = BufWriter::new(File::create(process.path("history.txt")).unwrap());
            history.expose(1, &mut file);
            file.write_all(b"# EOF\n").and_then(|()| file.flush()).unwrap();
            let backfill =
                "promtool tsdb create-blocks-from openmetrics --quiet --max-block-duration=1500h history.txt data";
            run(&process.path(""), &backfill.split(' ').collect::<Vec<_>>(), "").unwrap();
            std::fs::remove_file(process.path("history.txt")).unwrap();
        }
        let address = format!("127.0.0.1:{}", free_port());
        let listen = format!("--web.listen-address={address}");
        let common = [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--storage.tsdb.retention.time=1y",
            &listen,
        ];
        let store = Self { url: format!("{scheme}://{address}"), process: process.start([&common, flags].concat()) };
        store.process.wait_for_http(&format!("{}/-/ready", store.url));
        store
    }

    pub fn victoria_metrics(history: &History) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let command =
            ["victoria-metrics", "-storageDataPath=data", "-retentionPeriod=12", &format!("-httpListenAddr={address}")];
        let store =
            Self { url: format!("http://{address}"), process: Process::prepare("victoria-metrics").start(command) };
        store.process.wait_for_http(&format!("{}/health", store.url));

        let client = reqwest::blocking::Client::builder().timeout(None).build().expect("a client");
        let get = |path: &str| {
            client.get(format!("{}/{path}", store.url)).send().and_then(|response| response.text()).unwrap()
        };
        let mut text = Vec::new();
        history.expose(1000, &mut text);
        let added = format!("vm_rows_added_to_storage_total {}\n", text.split_inclusive(|&byte| byte == b'\n').count());
        client
            .post(format!("{}/api/v1/import/prometheus", store.url))
            .body(text)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
        store.process.wait_until(|| get("metrics").contains(&added));
        get("internal/force_flush");
        store
    }
}
