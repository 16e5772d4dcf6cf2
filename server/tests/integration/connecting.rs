//! The ways to the API server and to PostgreSQL that people really have.

use std::os::unix::fs::PermissionsExt;

use plimsoll_end2end::{Postgres, Process, User, eventually, free_port};
use serde_json::{Value, json};

use crate::support::*;
use crate::team::{Team, ready};

/// Signs an admin's certificate that lasts 20 seconds, and notes that it ran.
const PLUGIN: &str = r#"#!/bin/sh
cd "$(mktemp -d -p "$(dirname "$0")")" && : >index && echo 01 >serial
printf '[ca]\ndefault_ca=a\n[a]\ndatabase=index\nserial=serial\nnew_certs_dir=.\ndefault_md=sha256\npolicy=p\nx509_extensions=e\n[p]\nO=supplied\nCN=supplied\n[e]\nextendedKeyUsage=clientAuth\n' >config
end=$(($(date +%s) + 20))
openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -subj /O=system:masters/CN=tester -out request 2>log
openssl ca -batch -notext -config config -cert "$1/clients.crt" -keyfile "$1/accounts.key" -in request -out certificate \
  -enddate "$(date -u -d "@$end" +%y%m%d%H%M%SZ)" 2>log
printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"clientCertificateData":"%s","clientKeyData":"%s","expirationTimestamp":"%s"}}' \
  "$(awk '{printf "%s\\n", $0}' certificate)" "$(awk '{printf "%s\\n", $0}' key)" "$(date -u -d "@$end" +%FT%TZ)"
"#;

fn edited_kubeconfig(folder: &Process, edit: impl Fn(&mut Value)) -> String {
    let mut config: Value = serde_json::from_slice(&std::fs::read(CLUSTER.kubeconfig(User::Admin)).unwrap()).unwrap();
    edit(&mut config);
    format!("--kubeconfig={}", folder.write("kubeconfig", &config.to_string()).display())
}

#[test]
fn an_exec_plugins_certificate_is_renewed_when_it_expires() {
    let team = Team::with("renewed", &["web"]);
    let folder = Process::prepare("plugin");
    let plugin = folder.write("plugin", PLUGIN);
    std::fs::set_permissions(&plugin, std::fs::Permissions::from_mode(0o700)).unwrap();
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "command": plugin, "args": [CLUSTER.api_server.path("")],
        "interactiveMode": "Never", "env": [{"name": "PATH", "value": std::env::var("PATH").unwrap()}],
    });
    let kubeconfig = edited_kubeconfig(&folder, |config| config["users"][0]["user"] = json!({"exec": exec}));
    let server = ready(Server::start(&format!("serve {kubeconfig} -n renewed --settle-seconds=0")));
    std::thread::sleep(std::time::Duration::from_secs(21));
    let change = server.anonymous().propose(team.halving(&["web"]));
    server.anonymous().act(&change, "approve");
    server.anonymous().wait_until(&change, "verified");
}

#[test]
fn a_socks5_proxy_is_used() {
    let proxy = Process::prepare("microsocks");
    let port = free_port().to_string();
    let kubeconfig = edited_kubeconfig(&proxy, |config| {
        config["clusters"][0]["cluster"]["proxy-url"] = json!(format!("socks5://127.0.0.1:{port}"))
    });
    let proxy = proxy.start(["microsocks", "-i", "127.0.0.1", "-p", &port]);
    eventually("it listens", || std::net::TcpStream::connect(format!("127.0.0.1:{port}")).ok());
    assert_eq!(scan(&format!("{kubeconfig} -n shop --prometheus-url {}", PROMETHEUS.url)).ok().web(), web_answer());
    assert_contains(proxy.log(), "connected to 127.0.0.1");
}

#[test]
fn pgbouncer_is_refused_with_the_setting_to_change_and_then_works() {
    const IGNORE: &str = "ignore_startup_parameters = extra_float_digits";
    let postgres = Postgres::start();
    let through = |settings: &str| {
        let (_pgbouncer, url) = postgres.behind_pgbouncer(settings);
        scan(&format!("{} --database {url}", source(&PROMETHEUS.url)))
    };
    through("").fails_with(IGNORE);
    through(&format!("{IGNORE}\npool_mode = transaction")).fails_with("pool_mode = session");
    assert_eq!(through(IGNORE).ok().web(), web_answer());
}

#[test]
fn doctor_says_when_postgres_is_unencrypted_or_unverified() {
    let postgres = Postgres::start();
    let finding = |query: &str| {
        let flags = format!("{} --database {}{query}", source(&PROMETHEUS.url), postgres.url);
        plimsoll(&format!("doctor --output json {flags}")).check("Database connection")
    };
    assert_contains(&finding("")["finding"], "is unencrypted");

    let authority = postgres.turn_tls_on();
    assert_contains(&finding("")["finding"], "the server is unverified");
    assert_contains(&finding("?sslmode=disable")["finding"], "is unencrypted");
    assert_eq!(finding(&format!("?sslmode=verify-full&sslrootcert={}", authority.display()))["verdict"], "ok");
}

#[test]
fn a_namespace_that_matches_nothing_is_an_error() {
    for source in [kubeconfig(User::Admin), "--demo".into()] {
        let database = Database::new();
        scan(&format!("{source} -n shpo")).fails_with("--namespace shpo matches nothing");
        plimsoll(&format!("serve {source} -n *,zz-* --listen 127.0.0.1:0 --database {}", database.url))
            .fails_with("--namespace zz-* matches nothing");
    }
    // Without the right to list namespaces.
    CLUSTER.kubectl("create clusterrolebinding typist --clusterrole=plimsoll-typist --user=typist");
    CLUSTER.kubectl("create clusterrole plimsoll-typist --verb=get,list,watch --resource=pods,deployments,replicasets");
    let typist = kubeconfig(User::Named("typist"));
    scan(&format!("{typist} -n shop,shpo --prometheus-url {}", PROMETHEUS.url))
        .fails_with("--namespace shpo matches nothing");
}
