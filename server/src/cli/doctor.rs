use anyhow::{Result, ensure};
use plimsoll_model::{Check, CheckArea, Verdict, format};

use super::choices::{Output, OutputOptions};
use super::{SourceOptions, print};
use crate::instance::Source;

#[derive(clap::Args)]
pub struct DoctorOptions {
    #[command(flatten)]
    format: OutputOptions,
    #[command(flatten)]
    source: SourceOptions,
}

pub async fn run(options: DoctorOptions) -> Result<()> {
    let instance = options.source.open_to_read(None).await?;
    instance.diagnose().await;
    let checks = instance.checks();
    print(&match options.format.output {
        Output::Table => table(&checks),
        Output::Json => format!("{:#}\n", serde_json::json!({ "checks": checks })),
    })?;
    ensure!(!matches!(instance.source, Source::Absent), "there is no cluster to check");
    let failed = checks.iter().filter(|check| check.verdict == Verdict::Failed).count();
    ensure!(failed == 0, "{} failed", format::count(failed, "check"));
    Ok(())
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
