//! Usage from a sheet, in the columns of Kruize's samples or of a trace.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use plimsoll_engine::pushed::{Aggregate, Card, Interval, Metric, Series};
use plimsoll_engine::stats::larger;
use plimsoll_model::WorkloadId;

use crate::automation::experiments::editing::kind_named;
use crate::kruize::results::metric_names;
use crate::sheet::{Row, Sheet};

const USUAL_LENGTH: i64 = 900_000;

/// One experiment's rows, with their intervals by end.
pub struct Imported {
    pub subject: WorkloadId,
    intervals: BTreeMap<i64, Vec<(Arc<Series>, Aggregate)>>,
}

impl Imported {
    /// Rows give only their end, so each lasts the commonest step between them.
    pub fn into_intervals(self) -> Vec<Interval> {
        let mut steps = BTreeMap::<i64, usize>::new();
        for (a, b) in self.intervals.keys().zip(self.intervals.keys().skip(1)) {
            *steps.entry((b - a + 500) / 1000 * 1000).or_default() += 1;
        }
        let commonest =
            steps.into_iter().filter(|(step, _)| (1..=86_400_000).contains(step)).rev().max_by_key(|(_, count)| *count);
        let length = commonest.map_or(USUAL_LENGTH, |(step, _)| step);
        self.intervals.into_iter().map(|(end, measures)| Interval { start: end - length, end, measures }).collect()
    }
}

/// The columns of one metric: its minimum, maximum, average and sum, and its unit.
struct Source {
    metric: Metric,
    figures: [Option<usize>; 4],
    unit: Option<usize>,
    usual_unit: &'static str,
}

pub const KEY_COLUMNS: &[&str] = &["series", "experiment_name"];

/// Reads the whole sheet before anything is stored, so that a bad row stores nothing.
pub fn read(text: &str, gpu_model: Option<&str>) -> Result<BTreeMap<String, Imported>> {
    let sheet = Sheet::open(text, KEY_COLUMNS)?;
    let is_trace = sheet.column("series").is_some();
    let is_of_namespace = !is_trace && sheet.column("container_name").is_none();
    let sources = if is_trace { trace_sources(&sheet)? } else { sample_sources(&sheet, is_of_namespace)? };
    let name = sheet.required(if is_trace { "series" } else { "experiment_name" })?;
    let end = ["timezone", "interval_end_time"]
        .into_iter()
        .find_map(|heading| sheet.column(heading))
        .map_or_else(|| sheet.required("timestamp"), Ok)?;
    let identity = match (is_trace, is_of_namespace) {
        (true, _) => Vec::new(),
        (_, true) => vec![sheet.required("namespace")?],
        _ => ["namespace", "type", "name", "container_name"]
            .into_iter()
            .map(|heading| sheet.required(heading))
            .collect::<Result<_>>()?,
    };
    let card = sheet.column("accelerator_model_name");

    let mut all = BTreeMap::<String, Imported>::new();
    let mut known = Vec::<Arc<Series>>::new();
    for row in sheet.rows() {
        let row = row?;
        let name = if all.contains_key(row.name(name)?) { row.name(name)? } else { row.new_name(name, all.keys())? };
        let names = identity.iter().map(|&column| row.name(column)).collect::<Result<Vec<_>>>()?;
        let (subject, container) = match names[..] {
            [namespace, kind, workload, container] => {
                (WorkloadId::new(namespace, &kind_named(kind), workload), container)
            }
            [namespace] => (WorkloadId::new(namespace, "", ""), ""),
            _ => (WorkloadId::new("imported", "Deployment", name), "app"),
        };
        let imported =
            all.entry(name.into()).or_insert_with(|| Imported { subject: subject.clone(), intervals: BTreeMap::new() });
        ensure!(
            imported.subject == subject,
            "line {}: experiment {name} is of {} further up",
            row.line(),
            imported.subject
        );
        let end = row.time(end)?;
        let model = Some(row.text(card)).filter(|model| !model.is_empty()).or(gpu_model);
        for source in &sources {
            let Some((series, new)) = source.measure(&row, container, model)? else { continue };
            let series =
                known.iter().rev().take(64).find(|earlier| ***earlier == series).cloned().unwrap_or_else(|| {
                    known.push(Arc::new(series));
                    known[known.len() - 1].clone()
                });
            let measures = imported.intervals.entry(end).or_default();
            // Of two rows for one time, the larger values count.
            match measures.iter_mut().find(|(measured, _)| *measured == series) {
                Some((_, old)) => {
                    *old = Aggregate {
                        min: larger(old.min, new.min),
                        max: larger(old.max, new.max),
                        avg: larger(old.avg, new.avg),
                        sum: larger(old.sum, new.sum),
                    }
                }
                None => measures.push((series, new)),
            }
        }
    }
    ensure!(all.values().any(|imported| !imported.intervals.is_empty()), "it has a header and no usage");
    Ok(all)
}

impl Source {
    fn measure(&self, row: &Row, container: &str, model: Option<&str>) -> Result<Option<(Series, Aggregate)>> {
        let [min, max, avg, sum] = self.figures.map(|column| row.number(column));
        let aggregate = Aggregate { min: min?, max: max?, avg: avg?, sum: sum? };
        let metric = self.metric;
        if aggregate == Aggregate::default() {
            return Ok(None);
        }
        let typed = Some(row.text(self.unit)).filter(|unit| !unit.is_empty()).unwrap_or(self.usual_unit);
        let unit = ["cores", "bytes", "KiB", "MiB", "GiB", "Ki", "Mi", "Gi"]
            .into_iter()
            .find(|unit| unit.eq_ignore_ascii_case(typed))
            .unwrap_or(typed);
        ensure!(metric.scale(unit).is_some(), "line {}: {unit:?} is not a unit of this metric", row.line());
        let card = match (metric, model) {
            (Metric::GpuCore | Metric::GpuMemory | Metric::GpuFrameBuffer, Some(model)) => {
                Some(Card { model: model.into(), profile: None, node: None })
            }
            (Metric::GpuCore | Metric::GpuMemory | Metric::GpuFrameBuffer, None) => {
                bail!("line {} has GPU usage and names no card: pass --gpu-model", row.line())
            }
            _ => None,
        };
        Ok(Some((Series { subject: container.into(), metric, unit: unit.into(), card }, aggregate)))
    }
}

fn trace_sources(sheet: &Sheet) -> Result<Vec<Source>> {
    let columns = [
        (Metric::CpuUsage, Some(sheet.required("cpu_cores")?)),
        (Metric::MemoryUsage, Some(sheet.required("memory_bytes")?)),
        (Metric::CpuRequest, sheet.column("cpu_request_cores")),
        (Metric::MemoryRequest, sheet.column("memory_request_bytes")),
    ];
    let source = |(metric, column): (Metric, _)| Source {
        metric,
        figures: [column; 4],
        unit: None,
        usual_unit: if metric.is_cpu() { "cores" } else { "bytes" },
    };
    Ok(columns.map(source).into())
}

/// A metric with no unit column of its own has that of the usage.
fn sample_sources(sheet: &Sheet, of_namespace: bool) -> Result<Vec<Source>> {
    let unit_of = |wanted| {
        metric_names(of_namespace)
            .find(|(metric, _)| *metric == wanted)
            .and_then(|(_, name)| sheet.column(&format!("{name}_format")))
    };
    let sources = metric_names(of_namespace).map(|(metric, name)| {
        let (usage, usual_unit) = match metric {
            Metric::GpuFrameBuffer => (None, "MiB"),
            Metric::GpuCore | Metric::GpuMemory => (None, "percentage"),
            _ if metric.is_cpu() => (unit_of(Metric::CpuUsage), "cores"),
            _ if metric.is_memory() => (unit_of(Metric::MemoryUsage), "MiB"),
            _ => (None, ""),
        };
        let figures = ["min", "max", "avg", "sum"].map(|figure| sheet.column(&format!("{name}_{figure}")));
        let is_missing = matches!(metric, Metric::CpuUsage | Metric::MemoryUsage) && figures == [None; 4];
        ensure!(!is_missing, "the header has no column {name}_max or {name}_avg");
        Ok(Source { metric, figures, unit: unit_of(metric).or(usage), usual_unit })
    });
    sources.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peaks(text: &str) -> Result<Vec<(i64, f64, f64)>> {
        let intervals = read(text, None)?.into_values().flat_map(Imported::into_intervals);
        let peak =
            |interval: &Interval, metric| interval.value("app", metric).and_then(|aggregate| aggregate.max).unwrap();
        Ok(intervals
            .map(|interval| {
                (interval.start / 1000, peak(&interval, Metric::CpuUsage), peak(&interval, Metric::MemoryUsage))
            })
            .collect())
    }

    #[test]
    fn a_sheet_reads_the_same_however_it_was_saved() {
        for text in [
            "series,timestamp,cpu_cores,memory_bytes\r\nweb,1700000100,1.125,2000\nweb,1700000400,0.5,3000000\n",
            "Usage;;\r\n\r\nSeries;Timestamp;CPU cores;Memory Bytes\r\nweb;2023-11-14 \
             22:15;1,125;2.000\r\n;;;\r\nweb;2023-11-14 22:20;0,5;3.000.000\r\n",
            "series,timestamp,cpu_cores,memory_bytes\nweb,45244.92708333,1.125,2000\nweb,14.11.2023 \
             22:20:00,0.5,3000000",
            "memory_bytes\tcpu_cores\tseries\ttimestamp\n\"3,000,000\"\t.5\t web\t14 Nov 2023 \
             22:20\n2,000\t1.125\tweb\t1700000100000",
            "experiment_name,namespace,type,name,container_name,timezone,\
             cpuUsage_max,memoryUsage_max,cpuUsage_format,memoryUsage_format\n\
             e,shop,deployment,web,app,2023-11-14T22:15:00.000Z,1125,2,m,kB\n\
             e,shop,Deployment,web,app,2023-11-14T22:20:00.000Z,0.5,3,Cores,MB",
        ] {
            assert_eq!(peaks(text).unwrap(), [(1_699_999_800, 1.125, 2e3), (1_700_000_100, 0.5, 3e6)], "{text}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_place() {
        for (row, cause) in [
            ("web;01/02/2024;1;1", "not a clear time"),
            ("web;1700000100;1.125;1", "decimal or a thousand"),
            ("web;1.7E+09;1;1", "lost digits"),
            ("web;1700000100;1;1\nWeb;1700000400;1;1", "use one spelling"),
            ("w\u{7}eb;1700000100;1;1", "control character"),
            ("web;1700000100;-1;1", "line 2, column cpu_cores"),
        ] {
            let error = peaks(&format!("series;timestamp;cpu_cores;memory_bytes\r\n{row}")).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
