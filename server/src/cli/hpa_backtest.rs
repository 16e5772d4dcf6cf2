//! `backtest --hpa`: advice from each series' first week, scored on the rest.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use plimsoll_common::spreadsheet::to_csv;
use plimsoll_engine::backtest::Sample;
use plimsoll_engine::hpa::backtest::{Score, Start, scores};
use plimsoll_engine::typed;
use plimsoll_features::sizing::trace::Demand;
use plimsoll_model::{Field, HpaOutcome, HpaPlan, Profile, format};
use rayon::prelude::*;

use super::choices::Output;
use super::{print, table};

const WEEK_SECONDS: i64 = 7 * 86_400;
const MOST_REPLICAS: u32 = 100_000;

/// Reads `request=1,target=50,min=3,max=200`.
pub fn start(text: &str) -> Result<Start, String> {
    let mut given = BTreeMap::new();
    for pair in text.split([',', ';']).filter(|pair| !pair.trim().is_empty()) {
        let (name, value) = pair.split_once('=').ok_or(format!("write {pair:?} as name=value"))?;
        let name = name.trim().to_lowercase();
        if !["request", "target", "min", "max"].contains(&name.as_str()) || given.insert(name, value.trim()).is_some() {
            return Err(format!("give request, target, min and max once each, which {pair:?} does not"));
        }
    }
    let value = |name: &str| given.get(name).copied().ok_or(format!("{name} is missing"));
    let whole = |name: &str, least: u32, most: u32| {
        let number =
            value(name)?.trim_end_matches('%').trim().parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or(format!("{name} is a whole number from {least} to {most}"))
    };
    let quantity = typed::parse(Field::CpuRequest, value("request")?).map_err(|why| format!("request: {why}"))?;
    let cores =
        quantity.and_then(|quantity| plimsoll_engine::quantity::parse(&quantity).ok()).filter(|&cores| cores > 0.0);
    let min = whole("min", 1, MOST_REPLICAS)?;
    Ok(Start {
        request: cores.ok_or("request is a pod's cores, such as 1 or 500m")?,
        target: whole("target", 1, 90)?,
        min,
        max: whole("max", min, MOST_REPLICAS)?,
    })
}

/// One series' advice, each with the time that it is given at, and what the first came to.
struct Run {
    decisions: Vec<(i64, HpaPlan)>,
    outcomes: Option<[HpaOutcome; 5]>,
}

fn run_series(samples: &[Sample], start: Start, profile: Profile, wants_last: bool) -> Result<Run> {
    let Demand { start: began, minutes } = Demand::of(samples)?;
    let (first, outcomes) = start.run(&minutes, profile).unzip();
    let last = wants_last.then(|| start.advise(&minutes, profile)).flatten();
    let ended = began + minutes.len() as i64 * 60;
    let decisions = first.map(|plan| (began + WEEK_SECONDS, plan)).into_iter().chain(last.map(|plan| (ended, plan)));
    Ok(Run { decisions: decisions.collect(), outcomes })
}

pub fn run(
    series: &BTreeMap<String, Vec<Sample>>,
    start: Start,
    profile: Profile,
    decisions: Option<&Path>,
    output: Output,
) -> Result<()> {
    let runs = series.par_iter().map(|(name, samples)| {
        let run = run_series(samples, start, profile, decisions.is_some());
        Ok((name, run.with_context(|| format!("series {name:?} cannot be replayed"))?))
    });
    let runs: Vec<_> = runs.collect::<Result<_>>()?;
    if let Some(path) = decisions {
        std::fs::write(path, csv(&runs)).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let scores = scores(&Vec::from_iter(runs.iter().filter_map(|(_, run)| run.outcomes)));
    let unscored: Vec<_> = runs.iter().filter(|(_, run)| run.outcomes.is_none()).map(|(name, _)| name).collect();
    print(&match output {
        Output::Json => format!("{:#}\n", serde_json::json!({"scores": scores, "unscored": unscored})),
        Output::Table => report(&scores, unscored.len()),
    })
}

fn report(scores: &[Score], unscored: usize) -> String {
    let rule = "Advice takes a week of demand, of which nine tenths are known, and is scored on what follows.";
    let Some(first) = scores.first() else { return format!("Nothing is scored. {rule}\n") };
    let cells = |score: &Score| {
        let figures = [score.cores_ratio, score.over_percent].map(|figure| format!("{figure:.3}"));
        let points = [score.more_points, score.most_points].map(|points| format!("{points:+.3}"));
        let ([cores, over], [more, most]) = (figures, points);
        [score.rule.label().to_owned(), cores, over, more, most]
    };
    format!(
        "{}\n\nMeans over {} series, each from its eighth day, with pods that take two minutes to start.\n{}",
        table(
            ["Rule", "Cores reserved", "Minutes over (%)", "Points more", "In the worst series"],
            scores.iter().map(cells)
        ),
        format::grouped(first.series as u64),
        if unscored > 0 { format!("{unscored} more had too little. {rule}\n") } else { String::new() }
    )
}

fn csv(runs: &[(&String, Run)]) -> String {
    let header = ["series", "timestamp", "cpu_request_cores", "target_percent", "min_replicas", "max_replicas"];
    let rows = runs.iter().flat_map(|(name, run)| {
        run.decisions.iter().map(move |(time, HpaPlan { settings, cpu_requests, .. })| {
            let counts = settings.cpu_targets.values().chain([&settings.min_replicas, &settings.max_replicas]);
            let named = [name.to_string(), time.to_string()].into_iter();
            named.chain(cpu_requests.values().map(f64::to_string)).chain(counts.map(u32::to_string)).collect()
        })
    });
    to_csv(header.map(String::from).into(), rows)
}
