//! Starts the test cluster, a backfilled Prometheus and a Gitea, and runs the given command against them:
//! `sandbox plimsoll serve --listen 127.0.0.1:8080`. It is an example so that `cargo install` finds one binary.

use std::process::{Command, ExitCode};

use plimsoll_end2end::{Gitea, MetricsStore, Process, User, Vpa, definition, gitops, mig, run, shop, staging};
use serde_json::json;

fn main() -> ExitCode {
    let command: Vec<String> = std::env::args().skip(1).collect();
    let Some((program, arguments)) = command.split_first() else {
        eprintln!("usage: sandbox COMMAND [ARGUMENT]...");
        return ExitCode::FAILURE;
    };
    eprintln!("Starting the test cluster and Prometheus");
    let cluster = shop::cluster();
    let anchor = shop::anchor();
    let mut history = shop::history(anchor);
    mig::add_history(&mut history, "embed", 6.0, anchor);
    staging::add_history(&mut history, anchor);
    gitops::add_history(&mut history, "checkout", anchor);
    let prometheus = MetricsStore::prometheus(&history.named_after(&cluster));
    let _stand_ins = (Vpa::install(&cluster), mig::MigManager::install(&cluster));
    cluster.apply(&definition("capacitybuffers.yaml", "autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "Namespaced"));
    cluster.apply(&run(".".as_ref(), &[program, "crds"], "").expect("the command is plimsoll"));
    let kubeconfig = cluster.kubeconfig(User::Admin);
    let gitea = Gitea::start();
    let repository = json!({
        "url": gitea.create("deploy", &gitops::files("checkout")), "forge": "gitea",
        "tokenFile": gitea.process.write("token", &gitea.token), "paths": gitops::mapping("checkout"),
    });
    let repositories = gitea.process.write("repositories.yaml", &json!({"repositories": [repository]}).to_string());
    if let Ok(copy) = std::env::var("PLIMSOLL_SANDBOX_KUBECONFIG") {
        let forge = json!({"url": gitea.url, "token": gitea.token});
        std::fs::write(format!("{copy}.gitea.json"), forge.to_string()).expect("a file can be written there");
        std::fs::write(format!("{copy}.staging.json"), staging::manifests()).expect("a file can be written there");
        std::fs::write(format!("{copy}.prometheus"), &prometheus.url).expect("a file can be written there");
        std::fs::copy(&kubeconfig, copy).expect("the kubeconfig can be copied there");
    }
    // An idle process, for a folder that goes however the sandbox ends.
    let scratch = Process::prepare("database").start(["true"]);
    eprintln!("export KUBECONFIG={}\nexport PLIMSOLL_PROMETHEUS_URL={}", kubeconfig.display(), prometheus.url);

    let status = Command::new(program)
        .args(arguments)
        .env("PLIMSOLL_BUFFERS", "auto")
        .env("PLIMSOLL_REPOSITORIES", repositories)
        .env("KUBECONFIG", kubeconfig)
        .env("PLIMSOLL_PROMETHEUS_URL", &prometheus.url)
        .env("PLIMSOLL_DATABASE", format!("sqlite://{}", scratch.path("plimsoll.db").display()))
        .status();
    if status.expect("the command starts").success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
