//! A trace's samples as they stand, for a backtest.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use plimsoll_engine::backtest::Sample;

use crate::sheet::Sheet;

pub const KEY_COLUMNS: &[&str] = &["series"];

/// Each series in the order of its times. Rows that repeat a time all count.
pub fn read(text: &str) -> Result<BTreeMap<String, Vec<Sample>>> {
    let sheet = Sheet::open(text, KEY_COLUMNS)?;
    let [name, time, cores, bytes] =
        ["series", "timestamp", "cpu_cores", "memory_bytes"].map(|heading| sheet.required(heading));
    let name = name?;
    let time = time?;
    let cores = cores?;
    let bytes = bytes?;
    let mut all = BTreeMap::<String, Vec<Sample>>::new();
    for row in sheet.rows() {
        let row = row?;
        let measured = |column| anyhow::Ok(row.number(Some(column))?.unwrap_or(f64::NAN));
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
