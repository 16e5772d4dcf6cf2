//! `plimsoll check`: a gate for CI, on rendered manifests.

mod report;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use plimsoll_cluster::{Json, Kind, trim};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_features::sizing::gate::{self, pod_spec};
use plimsoll_git::yaml;
use plimsoll_model::{Basis, Caller, DEFAULT_WASTE_PERCENT, FindingKind, ManifestCheck, ManifestFinding};
use report::{Format, Located, Report};
use serde_json::Value;

use super::choices::BasisOptions;
use super::{SourceOptions, advise_once, ensure_healthy, print};

pub const COULD_NOT_TELL: u8 = 2;
const MOST_BYTES: u64 = 64 << 20;
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);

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
        long, env = "PLIMSOLL_WASTE_PERCENT", value_name = "PERCENT", default_value_t = DEFAULT_WASTE_PERCENT,
        value_parser = clap::value_parser!(u8).range(..100)
    )]
    waste_percent: u8,
    /// text, json, markdown or sarif
    #[arg(short, long, env = "PLIMSOLL_OUTPUT", value_enum, ignore_case = true, default_value_t = Format::Text)]
    output: Format,
    /// A running dashboard to ask, in place of a cluster or a snapshot
    #[arg(long, env = "PLIMSOLL_URL", conflicts_with = "snapshot")]
    url: Option<reqwest::Url>,
    /// A file with an API token for that dashboard
    #[arg(long, env = "PLIMSOLL_TOKEN_FILE", value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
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

/// The objects are trimmed first, so that no environment value or argument leaves the runner.
async fn ask(
    url: &reqwest::Url,
    token_file: Option<&Path>,
    check: &mut ManifestCheck,
) -> Result<Vec<Vec<ManifestFinding>>> {
    for object in &mut check.objects {
        let generated = object["metadata"].get("generateName").cloned();
        *object = trim(&Kind::DEPLOYMENT, object);
        if let Some(name) = generated {
            object["metadata"]["generateName"] = name;
        }
    }
    let client = reqwest::Client::builder().timeout(PATIENCE).redirect(reqwest::redirect::Policy::none()).build()?;
    let mut request = client.post(format!("{}/api/v1/check", url.as_str().trim_end_matches('/'))).json(check);
    if let Some(file) = token_file {
        let token = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        request = request.bearer_auth(token.trim());
    }
    let response =
        request.send().await.map_err(reqwest::Error::without_url).context("the dashboard does not answer")?;
    let status = response.status();
    let answer: Value = response.json().await.unwrap_or_default();
    ensure!(status.is_success(), "the dashboard answers {status}. {}", answer["error"]["message"].text());
    let findings: Vec<_> = serde_json::from_value(answer).context("the answer is not a Plimsoll's")?;
    ensure!(findings.len() == check.objects.len(), "the answer is not a Plimsoll's");
    Ok(findings)
}

pub async fn run(options: CheckOptions) -> Result<ExitCode> {
    let mut manifests = Vec::new();
    for file in &options.files {
        manifests.extend(read(file).with_context(|| format!("cannot read {}", file.display()))?);
    }
    let Basis { term, profile } = options.basis.basis();
    let objects = manifests.iter_mut().map(|manifest| manifest.object.take()).collect();
    let mut check = ManifestCheck { objects, term, profile, waste_percent: Some(options.waste_percent) };
    let by_object = match &options.url {
        Some(url) => ask(url, options.token_file.as_deref(), &mut check).await?,
        None => {
            let instance = options.source.open_to_read(None).await?;
            advise_once(&instance).await?;
            ensure_healthy(&instance)?;
            gate::check(&instance, &Caller::admin(SYSTEM_NAME), &check).await?
        }
    };
    let mut findings = Vec::new();
    for (Manifest { file, line, .. }, found) in manifests.iter().zip(by_object) {
        findings.extend(found.into_iter().map(|finding| Located { file: file.to_path_buf(), line: *line, finding }));
    }
    findings.sort_by_key(|located| located.finding.verdict);

    let verdict_of = |kind: &FailOn| match kind {
        FailOn::Risk => FindingKind::Risk,
        FailOn::Waste => FindingKind::Waste,
    };
    let report =
        Report { workloads: manifests.len(), fail_on: options.fail_on.iter().map(verdict_of).collect(), findings };
    print(&report.render(options.output))?;
    Ok(if report.fail_on.iter().any(|&verdict| report.count(verdict) > 0) {
        ExitCode::FAILURE
    } else if report.count(FindingKind::Unclear) > 0 {
        COULD_NOT_TELL.into()
    } else {
        ExitCode::SUCCESS
    })
}
