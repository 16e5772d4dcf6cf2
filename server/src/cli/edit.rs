//! `plimsoll edit`: the advice, put into the files of a work tree.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use plimsoll_git::{Edited, Outcome, Report};
use plimsoll_model::{Caller, format};
use serde_json::json;

use super::choices::{BasisOptions, Output, OutputOptions};
use super::{SourceOptions, advise_once, ensure_healthy, print, table};
use crate::dashboard::Dashboard;

#[derive(clap::Args)]
pub struct EditOptions {
    /// The folder whose manifests, overlays or values are edited
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Print the diff, and write nothing
    #[arg(long, visible_alias = "dry-run", env = "PLIMSOLL_DIFF")]
    diff: bool,
    /// Also set the ResourceQuotas to what is suggested
    #[arg(long, env = "PLIMSOLL_EDIT_QUOTAS")]
    quotas: bool,
    /// A chart that is not in the work tree, as a folder or an archive. May be repeated
    #[arg(long = "chart", env = "PLIMSOLL_CHART", value_name = "PATH")]
    charts: Vec<PathBuf>,
    /// The values files that a chart is installed with, in Helm's order. The last is edited
    #[arg(long, env = "PLIMSOLL_VALUES", value_name = "FILE")]
    values: Vec<PathBuf>,
    #[command(flatten)]
    format: OutputOptions,
    #[command(flatten)]
    basis: BasisOptions,
    #[command(flatten)]
    source: SourceOptions,
}

pub async fn run(options: EditOptions) -> Result<()> {
    let EditOptions { directory, diff, quotas, charts, values, format, basis, source } = options;
    ensure!(directory.is_dir(), "there is no folder {}", directory.display());
    let instance = Arc::new(source.open_to_read(None).await?);
    advise_once(&instance).await?;
    ensure_healthy(&instance)?;
    let dashboard = Dashboard::open_read_only(&instance).await?;
    let mut wishes = dashboard.resizing.wishes(basis.basis()).await?;
    if quotas {
        let advice = dashboard.quotas.all_advice(&Caller::admin(plimsoll_common::SYSTEM_NAME), basis.basis())?;
        wishes.extend(dashboard.resizing.quota_wishes(&advice));
    }
    let options = plimsoll_git::EditOptions { charts, values };
    let edited = tokio::task::spawn_blocking(move || plimsoll_git::edit(&directory, &options, &wishes)).await??;
    if !diff {
        edited.save()?;
    }
    match format.output {
        Output::Json => {
            let answer = json!({"objects": edited.reports, "problems": edited.problems, "diff": edited.diff()});
            print(&format!("{answer:#}\n"))?;
        }
        Output::Table if diff => {
            print(&edited.diff())?;
            eprint!("{}", summary(&edited, "would be edited"));
        }
        Output::Table => print(&summary(&edited, "edited"))?,
    }
    ensure!(!edited.reports.is_empty(), "nothing that runs in the cluster was found in these files");
    Ok(())
}

fn summary(edited: &Edited, verb: &str) -> String {
    let Edited { reports, problems, .. } = edited;
    let row = |Report { object, outcome, files, reason }: &Report| {
        let files = files.iter().map(|file| file.display().to_string());
        let notes: Vec<_> = files.chain((!reason.is_empty()).then(|| reason.clone())).collect();
        [object.to_string(), json!(outcome).as_str().unwrap_or_default().into(), notes.join("; ")]
    };
    let count = |outcome| reports.iter().filter(|report| report.outcome == outcome).count();
    let warnings = problems.iter().map(|problem| format!("warning: {}\n", problem.replace(char::is_control, " ")));
    let rows = table(["OBJECT", "OUTCOME", "FILES OR REASON"], reports.iter().map(row));
    format!(
        "{}{}{} {verb}, {} unchanged and {} declined.\n",
        warnings.collect::<String>(),
        if reports.is_empty() { String::new() } else { format!("{rows}\n\n") },
        format::count(count(Outcome::Edited), "object"),
        count(Outcome::Unchanged),
        count(Outcome::Declined)
    )
}
