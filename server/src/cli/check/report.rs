//! A check's findings, for people and for CI.

use std::path::PathBuf;

use plimsoll_model::{FindingKind, ManifestFinding, format};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::table;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Markdown,
    Sarif,
}

#[derive(Serialize)]
pub struct Located {
    pub file: PathBuf,
    pub line: usize,
    #[serde(flatten)]
    pub finding: ManifestFinding,
}

#[derive(Serialize)]
pub struct Report {
    pub workloads: usize,
    pub fail_on: Vec<FindingKind>,
    pub findings: Vec<Located>,
}

fn cells(Located { finding, .. }: &Located) -> [String; 4] {
    let workload = finding.workload.to_string().replace(" /", " ");
    [finding.verdict.key().into(), workload, finding.container.clone(), finding.message.clone()]
}

/// As an entity, no character is markup.
fn markdown_text(text: &str) -> String {
    let is_safe = |c: char| c.is_alphanumeric() || " ,.-/'%".contains(c);
    text.chars().map(|c| if is_safe(c) { c.to_string() } else { format!("&#{};", u32::from(c)) }).collect()
}

impl Report {
    pub fn count(&self, verdict: FindingKind) -> usize {
        self.findings.iter().filter(|located| located.finding.verdict == verdict).count()
    }

    pub fn render(&self, format: Format) -> String {
        let rows = self.findings.iter().map(cells);
        match format {
            Format::Json => format!("{:#}\n", json!(self)),
            Format::Sarif => format!("{:#}\n", self.sarif()),
            _ if self.findings.is_empty() => self.summary(),
            Format::Text => {
                format!("{}\n\n{}", table(["FINDING", "WORKLOAD", "CONTAINER", "WHY"], rows), self.summary())
            }
            Format::Markdown => {
                let rows = rows.map(|row| format!("| {} |\n", row.map(|cell| markdown_text(&cell)).join(" | ")));
                let header = "| Finding | Workload | Container | Why |\n|---|---|---|---|\n";
                format!("{}\n{header}{}", self.summary(), rows.collect::<String>())
            }
        }
    }

    fn summary(&self) -> String {
        let counts: Vec<_> =
            FindingKind::ALL.iter().map(|&kind| format!("{} {}", kind.key(), self.count(kind))).collect();
        format!("Checked {}. Findings: {}.\n", format::count(self.workloads, "workload"), counts.join(", "))
    }

    fn sarif(&self) -> Value {
        let result = |located: &Located| {
            let [rule, workload, container, message] = cells(located);
            let level = match located.finding.verdict {
                verdict if self.fail_on.contains(&verdict) => "error",
                FindingKind::NoData => "note",
                _ => "warning",
            };
            let subject = if container.is_empty() { workload } else { format!("{workload}, container {container}") };
            let uri = located.file.display().to_string().replace('%', "%25").replace(' ', "%20");
            let place = json!({"artifactLocation": {"uri": uri}, "region": {"startLine": located.line}});
            json!({
                "ruleId": rule, "level": level, "message": {"text": format!("{subject}: {message}")},
                "locations": [{"physicalLocation": place}],
            })
        };
        let rule = |kind: &FindingKind| json!({"id": kind.key(), "shortDescription": {"text": kind.label()}});
        let rules: Vec<_> = FindingKind::ALL.iter().map(rule).collect();
        let driver = json!({"name": "Plimsoll", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0",
            "runs": [{"tool": {"driver": driver}, "results": self.findings.iter().map(result).collect::<Value>()}],
        })
    }
}
