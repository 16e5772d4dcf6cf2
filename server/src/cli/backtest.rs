use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use plimsoll_common::spreadsheet::to_csv;
use plimsoll_engine::backtest::{Decision, HeldTally, Sample, Tally, hold, replay, samples_of};
use plimsoll_engine::hpa::backtest::Start;
use plimsoll_engine::time::{days_before, slot_at};
use plimsoll_features::sheet::read_text;
use plimsoll_features::sizing::trace::{KEY_COLUMNS as TRACE_COLUMNS, read as read_trace};
use plimsoll_model::{Contender, HeldScore, Profile, Score, format};
use rayon::prelude::*;

use super::choices::{Output, OutputOptions};
use super::{SourceOptions, collect_once, ensure_healthy, hpa_backtest, print, table};

#[derive(clap::Args)]
pub struct BacktestOptions {
    /// A trace: CSV, plain or .gz, with the columns series, timestamp, cpu_cores and memory_bytes. Without one, the
    /// source's usage is replayed
    #[arg(conflicts_with_all = ["snapshot", "demo"])]
    file: Option<PathBuf>,
    /// steady, follow, vpa, vpa-hourly, krr or kruize [default: all]
    #[arg(long, env = "PLIMSOLL_MODEL", value_name = "NAME", value_delimiter = ',', value_parser = Contender::from_str)]
    model: Vec<Contender>,
    /// Score the advice for HPAs, from these values: request=1,target=50,min=3,max=200. The trace's cpu_cores are a
    /// workload's total, and it needs no memory_bytes
    #[arg(
        long, env = "PLIMSOLL_HPA", value_name = "VALUES", value_parser = hpa_backtest::start, requires = "file",
        conflicts_with = "model"
    )]
    hpa: Option<Start>,
    /// Write each change of value to this CSV file. It takes one model [default: steady]
    #[arg(long, env = "PLIMSOLL_DECISIONS", value_name = "FILE")]
    decisions: Option<PathBuf>,
    /// cost, or performance for more headroom
    #[arg(long, env = "PLIMSOLL_PROFILE", value_parser = Profile::from_str, default_value = Profile::default().key())]
    profile: Profile,
    #[command(flatten)]
    format: OutputOptions,
    #[command(flatten)]
    source: SourceOptions,
}

struct Race {
    profile: Profile,
    tallies: Vec<(Contender, Tally, HeldTally)>,
    /// The first model's decisions for each series, where they are asked for.
    decisions: Option<Vec<(String, Vec<Decision>)>>,
}

impl Race {
    fn run(&mut self, series: &BTreeMap<String, Vec<Sample>>) {
        for (model, tally, held) in &mut self.tallies {
            for samples in series.values() {
                if let Some(decision) = hold(*model, self.profile, samples) {
                    held.add(samples, decision);
                }
            }
            let replayed =
                series.par_iter().map(|(name, samples)| (name.clone(), replay(*model, self.profile, samples)));
            let replayed: Vec<_> = tokio::task::block_in_place(|| replayed.collect());
            for (name, decisions) in replayed.iter() {
                tally.add(&series[name], decisions);
            }
            if let Some(kept) = &mut self.decisions {
                kept.extend(replayed);
            }
        }
    }

    /// All the usage that is kept, a workload at a time. Jobs are sized by their runs, which a series does not show.
    async fn run_on_source(&mut self, source: &SourceOptions) -> Result<()> {
        let instance = source.open_to_read(None).await?;
        collect_once(&instance).await?;
        ensure_healthy(&instance)?;
        let kept = days_before(slot_at(instance.now()) + 1, instance.retention_days + 1);
        for workload in instance.inventory().workloads.values().filter(|workload| !workload.runs_to_completion()) {
            let usage = instance.store.usage(&workload.id, &kept).await?;
            let series = usage.iter().map(|(name, usage)| (format!("{}/{name}", workload.id.key()), samples_of(usage)));
            self.run(&series.collect());
        }
        Ok(())
    }
}

pub async fn run(options: BacktestOptions) -> Result<()> {
    let models = match (&options.model[..], &options.decisions) {
        ([], Some(_)) => &[Contender::Steady],
        ([], None) => Contender::ALL,
        (named, _) => named,
    };
    ensure!(options.decisions.is_none() || models.len() == 1, "--decisions takes one --model");
    let real = |path: &Option<PathBuf>| path.as_ref()?.canonicalize().ok();
    ensure!(
        real(&options.file).is_none_or(|file| Some(file) != real(&options.decisions)),
        "--decisions would overwrite the trace"
    );
    let trace = options.file.as_ref().map(|path| {
        let series = read_text(path, TRACE_COLUMNS).and_then(|text| read_trace(&text, options.hpa.is_none()));
        series.with_context(|| format!("{} cannot be read as a trace (a snapshot needs --snapshot)", path.display()))
    });
    let trace = trace.transpose()?;
    if let Some((start, series)) = options.hpa.zip(trace.as_ref()) {
        return hpa_backtest::run(series, start, options.profile, options.decisions.as_deref(), options.format.output);
    }
    let tallies = models.iter().map(|&model| (model, Tally::default(), HeldTally::default())).collect();
    let mut race =
        Race { profile: options.profile, tallies, decisions: options.decisions.as_ref().map(|_| Vec::new()) };
    match &trace {
        Some(series) => race.run(series),
        None => race.run_on_source(&options.source).await?,
    }
    if let Some((path, decisions)) = options.decisions.zip(race.decisions) {
        std::fs::write(&path, csv(&decisions)).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let scores: Vec<_> = race.tallies.iter().filter_map(|(model, tally, _)| tally.score(*model)).collect();
    let held: Vec<_> = race.tallies.iter().filter_map(|(model, _, held)| held.score(*model)).collect();
    print(&match (options.format.output, scores.first()) {
        (Output::Json, _) => format!("{:#}\n", serde_json::json!({ "scores": scores, "held": held })),
        (Output::Table, None) => "Nothing is scored: scoring starts on the fifth day of a series.\n".into(),
        (Output::Table, Some(first)) => format!(
            "{}\n\nOver {} series, each from its fifth day.\n{}",
            table(Score::HEADINGS.map(|heading| heading.trim_start_matches('#')), scores.iter().map(Score::cells)),
            format::grouped(first.series as u64),
            held_table(&held),
        ),
    })
}

fn held_table(held: &[HeldScore]) -> String {
    let Some(first) = held.first() else { return String::new() };
    let table =
        table(HeldScore::HEADINGS.map(|heading| heading.trim_start_matches('#')), held.iter().map(HeldScore::cells));
    let series = format::grouped(first.series as u64);
    format!("\n{table}\n\nOver {series} series, each sized after 7 to 15 days and then left for up to 14.\n")
}

fn csv(decisions: &[(String, Vec<Decision>)]) -> String {
    let header = ["series", "timestamp", "cpu_request_cores", "memory_request_bytes", "memory_limit_bytes"];
    let rows = decisions.iter().flat_map(|(name, decisions)| {
        decisions.iter().map(move |&Decision { time, request, memory_limit }| {
            let [cores, bytes, limit] = [request.cores, request.bytes, memory_limit].map(|amount| amount.to_string());
            vec![name.clone(), time.to_string(), cores, bytes, limit]
        })
    });
    to_csv(header.map(String::from).into(), rows)
}
