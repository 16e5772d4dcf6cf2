//! Kruize's published usage and answers, from the folder that `PLIMSOLL_SHARED` names, as requests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::run;

/// A row's filled cells, by heading.
pub type Row = BTreeMap<String, String>;

pub fn folder() -> PathBuf {
    Path::new(&std::env::var("PLIMSOLL_SHARED").expect("run `./dev test --shared`")).join("kruize-samples")
}

pub fn request(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(folder().join("requests").join(path)).expect("the sample exists"))
        .expect("it is JSON")
}

/// No cell of these files is quoted.
pub fn rows(path: &str) -> Vec<Row> {
    let text = run(&folder().join("expected"), &["gzip", "-dc", path], "").unwrap();
    let mut lines = text.lines().map(|line| line.split(','));
    let header = lines.next().expect("it has a header");
    lines
        .map(|cells| {
            header
                .clone()
                .zip(cells)
                .filter(|(_, cell)| !cell.is_empty())
                .map(|(name, cell)| (name.into(), cell.into()))
                .collect()
        })
        .collect()
}

/// The row's usage, as the `metrics` of a record.
pub fn metrics(row: &Row) -> Value {
    let mut all = BTreeMap::<&str, Value>::new();
    for (heading, cell) in row {
        let Some((name, figure @ ("min" | "max" | "avg" | "sum"))) = heading.split_once('_') else { continue };
        let format = if name.to_lowercase().contains("cpu") { "cores" } else { "MiB" };
        let results = all.entry(name).or_insert_with(|| json!({"aggregation_info": {"format": format}}));
        results["aggregation_info"][figure] = cell.parse::<f64>().expect("it is a number").into();
        if name.starts_with("accelerator") {
            results["metadata"] = json!({"accelerator_model_name": "NVIDIA-A100-SXM4-40GB"});
        }
    }
    all.into_iter().map(|(name, results)| json!({"name": name, "results": results})).collect()
}

/// A remote experiment with the usual profile.
pub fn experiment(name: &str, object: &Value) -> Value {
    json!([{
        "version": "v2.0", "experiment_name": name, "mode": "monitor", "target_cluster": "remote",
        "experiment_type": if object.get("namespaces").is_some() { "namespace" } else { "container" },
        "performance_profile": "resource-optimization-openshift", "kubernetes_objects": [object],
        "trial_settings": {"measurement_duration": "15min"}, "recommendation_settings": {"threshold": "0.1"},
    }])
}

/// The quarter of an hour that ends at `end`.
pub fn record(name: &str, end: &str, object: Value) -> Value {
    let start = end.parse::<jiff::Timestamp>().expect("it is a time") - jiff::SignedDuration::from_mins(15);
    let mut record = json!({
        "version": "v2.0", "experiment_name": name, "interval_start_time": format!("{start:.3}"),
        "interval_end_time": end
    });
    record["kubernetes_objects"] = vec![object].into();
    record
}
