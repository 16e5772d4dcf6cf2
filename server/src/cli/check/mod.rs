//! `plimsoll check`: a gate for CI, on rendered manifests.

mod report;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use plimsoll_cluster::Json;
use plimsoll_features::sizing::gate::{Gate, Verdict, pod_spec};
use plimsoll_git::yaml;
use report::{Format, Located, Report};
use serde_json::Value;

use super::choices::BasisOptions;
use super::{SourceOptions, advise_once, ensure_healthy, print};

pub const COULD_NOT_TELL: u8 = 2;
const MOST_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct CheckOptions {
    /// Rendered manifests, or - for standard input. May be repeated
    #[arg(short, long = "file", env = "PLIMSOLL_CHECK_FILE", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The findings that give exit status 1: risk, waste, or both with a comma
    #[arg(
        long,
        env = "PLIMSOLL_FAIL_ON",
        value_name = "KIND",
        value_enum,
        ignore_case = true,
        value_delimiter = ',',
        default_value = "risk"
    )]
    fail_on: Vec<FailOn>,
    /// A request is waste when over this share of it is beyond the advice
    #[arg(
        long, env = "PLIMSOLL_WASTE_PERCENT", value_name = "PERCENT", default_value_t = 50,
        value_parser = clap::value_parser!(u8).range(..100)
    )]
    waste_percent: u8,
    /// text, json, markdown or sarif
    #[arg(short, long, env = "PLIMSOLL_OUTPUT", value_enum, ignore_case = true, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    basis: BasisOptions,
    #[command(flatten)]
    source: SourceOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Risk,
    Waste,
}

/// An object that has a pod template, and the line of its document.
struct Manifest<'a> {
    file: &'a Path,
    line: usize,
    object: Value,
}

fn read(file: &Path) -> Result<Vec<Manifest<'_>>> {
    let source: Box<dyn Read> =
        if file == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "it is over {} MiB", MOST_BYTES >> 20);
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let documents = yaml::values(&text)?;
    // An empty file is what a failed render leaves.
    ensure!(documents.iter().any(|document| !document.kind().is_empty()), "it has no Kubernetes object");
    let name_of = |object: &Value| [object.kind(), object.namespace(), object.name()].map(str::to_owned);
    let lines: BTreeMap<_, _> = yaml::lines(&text).iter().map(|(line, object)| (name_of(object), *line)).collect();
    let mut manifests = Vec::new();
    for document in documents {
        let line = lines.get(&name_of(&document)).copied().unwrap_or(1);
        let objects =
            if document.kind().ends_with("List") { document["items"].items().to_vec() } else { vec![document] };
        let workloads = objects.into_iter().filter(|object| pod_spec(object).is_some());
        manifests.extend(workloads.map(|object| Manifest { file, line, object }));
    }
    Ok(manifests)
}

pub async fn run(options: CheckOptions) -> Result<ExitCode> {
    let mut manifests = Vec::new();
    for file in &options.files {
        manifests.extend(read(file).with_context(|| format!("cannot read {}", file.display()))?);
    }
    let instance = options.source.open_to_read(None).await?;
    advise_once(&instance).await?;
    ensure_healthy(&instance)?;
    let results = instance.results()?;
    let mut gate =
        Gate::new(&results, &instance.store, options.basis.basis(), f64::from(options.waste_percent) / 100.0);
    let mut findings = Vec::new();
    for Manifest { file, line, object } in &manifests {
        let found = gate.judge(object, pod_spec(object).unwrap_or(&Value::Null)).await?;
        findings.extend(found.into_iter().map(|finding| Located { file: file.to_path_buf(), line: *line, finding }));
    }
    findings.sort_by_key(|located| located.finding.verdict);

    let verdict_of = |kind: &FailOn| match kind {
        FailOn::Risk => Verdict::Risk,
        FailOn::Waste => Verdict::Waste,
    };
    let report =
        Report { workloads: manifests.len(), fail_on: options.fail_on.iter().map(verdict_of).collect(), findings };
    print(&report.render(options.output))?;
    Ok(if report.fail_on.iter().any(|&verdict| report.count(verdict) > 0) {
        ExitCode::FAILURE
    } else if report.count(Verdict::Unclear) > 0 {
        COULD_NOT_TELL.into()
    } else {
        ExitCode::SUCCESS
    })
}
