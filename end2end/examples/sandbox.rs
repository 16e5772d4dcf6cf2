//! Starts the test cluster and a backfilled Prometheus, and runs the given command against them:
//! `sandbox plimsoll serve --listen 127.0.0.1:8080`. It is an example so that `cargo install` finds one binary.

use std::process::{Command, ExitCode};

use plimsoll_end2end::{MetricsStore, Process, User, Vpa, definition, mig, run, shop, staging};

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
    let prometheus = MetricsStore::prometheus(&history.named_after(&cluster));
    let _stand_ins = (Vpa::install(&cluster), mig::MigManager::install(&cluster));
    cluster.apply(&definition("capacitybuffers.yaml", "autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "Namespaced"));
    cluster.apply(&run(".".as_ref(), &[program, "crds"], "").expect("the command is plimsoll"));
    let kubeconfig = cluster.kubeconfig(User::Admin);
    if let Ok(copy) = std::env::var("PLIMSOLL_SANDBOX_KUBECONFIG") {
        std::fs::write(format!("{copy}.staging.json"), staging::manifests()).expect("a file can be written there");
        std::fs::copy(&kubeconfig, copy).expect("the kubeconfig can be copied there");
    }
    // An idle process, for a folder that goes however the sandbox ends.
    let scratch = Process::prepare("database").start(["true"]);
    eprintln!("export KUBECONFIG={}\nexport PLIMSOLL_PROMETHEUS_URL={}", kubeconfig.display(), prometheus.url);

    let status = Command::new(program)
        .args(arguments)
        .env("PLIMSOLL_BUFFERS", "auto")
        .env("KUBECONFIG", kubeconfig)
        .env("PLIMSOLL_PROMETHEUS_URL", &prometheus.url)
        .env("PLIMSOLL_DATABASE", format!("sqlite://{}", scratch.path("plimsoll.db").display()))
        .status();
    if status.expect("the command starts").success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
