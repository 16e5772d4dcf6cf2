//! A trace's samples as they stand, for a backtest.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use plimsoll_engine::backtest::Sample;
use plimsoll_engine::stats::mean;

use crate::sheet::Sheet;

pub const KEY_COLUMNS: &[&str] = &["series"];

/// A replay's cost grows with the time that a series spans, however few its rows.
const MOST_DEMAND_DAYS: i64 = 92;
/// A sample stands for the minutes up to the next one, if that is no further off.
const LONGEST_STEP_MINUTES: usize = 5;

/// A workload's total cores in each minute, with NaN where that is unknown.
pub struct Demand {
    /// In Unix seconds.
    pub start: i64,
    pub minutes: Vec<f64>,
}

impl Demand {
    /// Samples within one minute are averaged.
    pub fn of(samples: &[Sample]) -> Result<Self> {
        let (first, last) = samples.first().zip(samples.last()).context("it has no rows")?;
        ensure!(
            last.time - first.time < MOST_DEMAND_DAYS * 86_400,
            "it spans more than {MOST_DEMAND_DAYS} days; split it"
        );
        let minute = |sample: &Sample| ((sample.time - first.time + 30) / 60) as usize;
        let mut minutes = Vec::new();
        let mut step = 1;
        for same in samples.chunk_by(|a, b| minute(a) == minute(b)) {
            step = minute(&same[0]) + 1 - minutes.len();
            let held = minutes.last().copied().filter(|_| step <= LONGEST_STEP_MINUTES);
            minutes.resize(minute(&same[0]), held.unwrap_or(f64::NAN));
            minutes.push(mean(&Vec::from_iter(same.iter().map(|sample| sample.cores))).unwrap_or(f64::NAN));
        }
        if step <= LONGEST_STEP_MINUTES {
            minutes.extend(vec![minutes[minutes.len() - 1]; step - 1]);
        }
        Ok(Self { start: first.time, minutes })
    }
}

/// Each series in the order of its times. Rows that repeat a time all count.
pub fn read(text: &str, needs_memory: bool) -> Result<BTreeMap<String, Vec<Sample>>> {
    let sheet = Sheet::open(text, KEY_COLUMNS)?;
    let name = sheet.required("series")?;
    let time = sheet.required("timestamp")?;
    let cores = Some(sheet.required("cpu_cores")?);
    let bytes = needs_memory.then(|| sheet.required("memory_bytes")).transpose()?;
    let mut all = BTreeMap::<String, Vec<Sample>>::new();
    for row in sheet.rows() {
        let row = row?;
        let measured = |column| anyhow::Ok(row.number(column)?.unwrap_or(f64::NAN));
        let sample = Sample { time: row.time(time)? / 1000, cores: measured(cores)?, bytes: measured(bytes)? };
        match all.get_mut(row.name(name)?) {
            Some(samples) => samples.push(sample),
            None => _ = all.insert(row.new_name(name, all.keys())?.into(), vec![sample]),
        }
    }
    ensure!(!all.is_empty(), "it has a header and no usage");
    for samples in all.values_mut() {
        samples.sort_by_key(|sample| sample.time);
    }
    Ok(all)
}
