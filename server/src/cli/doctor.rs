use anyhow::{Result, ensure};
use plimsoll_cluster::{Cluster, Kind};
use plimsoll_features::automation::recommender::{Appliers, RecommenderName, VpaNamespace};
use plimsoll_features::vpa::Vpa;
use plimsoll_model::{Check, CheckArea, Verdict, format};
use plimsoll_store::encryption_check;
use plimsoll_usage::{Instance, Source};

use super::choices::{Output, OutputOptions};
use super::{SourceOptions, print};

#[derive(clap::Args)]
pub struct DoctorOptions {
    #[command(flatten)]
    format: OutputOptions,
    #[command(flatten)]
    recommender: RecommenderName,
    #[command(flatten)]
    appliers: VpaNamespace,
    #[command(flatten)]
    source: SourceOptions,
}

pub async fn run(options: DoctorOptions) -> Result<()> {
    let instance = options.source.open_to_read(None).await?;
    instance.diagnose().await;
    let mut checks = instance.checks();
    checks.extend(vpa_check(&instance, &options).await);
    checks.extend(encryption_check(options.source.database().unwrap_or_default()).await);
    print(&match options.format.output {
        Output::Table => table(&checks),
        Output::Json => format!("{:#}\n", serde_json::json!({ "checks": checks })),
    })?;
    ensure!(!matches!(instance.source, Source::Absent), "there is no cluster to check");
    let failed = checks.iter().filter(|check| check.verdict == Verdict::Failed).count();
    ensure!(failed == 0, "{} failed", format::count(failed, "check"));
    Ok(())
}

/// `None` where VPA is not installed. An outage fails only if some VPA depends on Plimsoll.
async fn vpa_check(instance: &Instance, options: &DoctorOptions) -> Option<Check> {
    let Source::Live { watches, .. } = &instance.source else { return None };
    // An API server that is down has been reported, and would only be waited for.
    if !instance.is_inventory_current() {
        return None;
    }
    let cluster = watches.cluster(true, instance.leadership.clone());
    let mut vpas = cluster.list(&Kind::VPA, None).await.ok()?.into_iter().map(Vpa::new);
    let is_relied_on =
        vpas.any(|vpa| vpa.recommender() == options.recommender.recommender_name && vpa.update_mode() != "Off");
    let appliers = Appliers::probe(&cluster, &options.appliers.vpa_namespace).await;
    Some(appliers.check(if is_relied_on { Verdict::Failed } else { Verdict::Degraded }))
}

fn table(checks: &[Check]) -> String {
    let mut lines = Vec::new();
    for &area in CheckArea::ALL.iter().filter(|&&area| checks.iter().any(|check| check.area == area)) {
        lines.push(area.label().to_owned());
        for check in checks.iter().filter(|check| check.area == area) {
            lines.push(format!("  {:<9} {}: {}", check.verdict.label(), check.name, check.finding));
            let remedies = [("Effect", &check.effect), ("Fix", &check.fix)];
            lines.extend(
                remedies.iter().filter_map(|(label, text)| Some(format!("{:12}{label}: {}", "", text.as_ref()?))),
            );
        }
    }
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}
