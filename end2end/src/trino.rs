//! A stand-in for Trino workers' `/v1/info/state`, over TLS under a private authority. Workers are told apart by host
//! name.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, StatusCode};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::process::{Background, run};

/// `admin:sesame`.
const CREDENTIALS: &str = "Basic YWRtaW46c2VzYW1l";

pub struct Trino {
    pub port: u16,
    /// In PEM. It vouches for `*.trino-worker.NAMESPACE.svc`.
    pub authority: String,
    states: Arc<Mutex<BTreeMap<String, String>>>,
    _running: Background,
}

struct Secured(TcpListener, TlsAcceptor);

impl axum::serve::Listener for Secured {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.expect("loopback accepts");
            if let Ok(secured) = self.1.accept(stream).await {
                return (secured, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

impl Trino {
    pub fn start(namespace: &str) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let worker = format!(
            "-subj /CN=trino -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE
             -addext subjectAltName=DNS:*.trino-worker.{namespace}.svc"
        );
        for arguments in ["-subj /CN=authority -keyout ca.key -out ca.pem", &worker] {
            let command = format!("openssl req -x509 -newkey rsa:2048 -nodes -days 2 {arguments}");
            run(folder.path(), &command.split_whitespace().collect::<Vec<_>>(), "").unwrap();
        }
        let certificate = CertificateDer::from_pem_file(folder.path().join("tls.pem")).expect("openssl wrote it");
        let key = PrivateKeyDer::from_pem_file(folder.path().join("tls.key")).expect("openssl wrote it");
        let builder =
            ServerConfig::builder_with_provider(Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider()));
        let config = builder
            .with_safe_default_protocol_versions()
            .expect("the provider has them")
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .expect("they match");

        let states = Arc::new(Mutex::new(BTreeMap::<String, String>::new()));
        let shared = states.clone();
        let handle = async move |method: Method, headers: HeaderMap, body: String| {
            if headers.get("authorization").is_none_or(|entry| entry != CREDENTIALS) {
                return (StatusCode::FORBIDDEN, String::new());
            }
            let mut states = shared.lock().unwrap();
            let worker = headers["host"].to_str().unwrap().split('.').next().unwrap();
            let state = states.entry(worker.into()).or_insert("ACTIVE".into());
            match (method, body.as_str()) {
                (Method::GET, _) => {}
                (_, "\"DRAINING\"") if state == "DRAINED" => {}
                (Method::PUT, "\"DRAINING\"" | "\"ACTIVE\"") if headers["content-type"] == "application/json" => {
                    *state = body.replace('"', "")
                }
                _ => return (StatusCode::BAD_REQUEST, String::new()),
            }
            (StatusCode::OK, format!("\"{state}\""))
        };
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("it is a socket");
        let port = listener.local_addr().expect("it is bound").port();
        let serve = async move {
            let listener = Secured(TcpListener::from_std(listener).expect("it is a socket"), Arc::new(config).into());
            axum::serve(listener, axum::Router::new().route("/v1/info/state", axum::routing::any(handle)))
                .await
                .expect("serving does not end");
        };
        let authority = std::fs::read_to_string(folder.path().join("ca.pem")).expect("openssl wrote it");
        Self { port, authority, states, _running: Background::spawn(serve) }
    }

    /// `None` for a worker that nobody has called.
    pub fn state(&self, worker: &str) -> Option<String> {
        self.states.lock().unwrap().get(worker).cloned()
    }

    /// The tasks of every draining worker end.
    pub fn finish_tasks(&self) {
        for state in self.states.lock().unwrap().values_mut().filter(|state| *state == "DRAINING") {
            *state = "DRAINED".into();
        }
    }
}
