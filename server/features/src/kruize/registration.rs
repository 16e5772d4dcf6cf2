//! What Kruize's clients say of an experiment beyond what Plimsoll's own record holds.

use std::collections::BTreeMap;

use plimsoll_cluster::Json;
use plimsoll_model::{Experiment, Mode, NewExperiment, Profile, Settings, Term, UsageSource};
use plimsoll_store::Document;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::profiles::{METADATA_PROFILE, METRIC_PROFILE};
use super::wire::{Number, Reply, Status, refuse};

const REMOTE_TYPES: [&str; 7] =
    ["deployment", "deploymentConfig", "statefulset", "replicaset", "replicationController", "daemonset", "job"];
const DEFAULT_THRESHOLD: f64 = 0.1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub version: Option<String>,
    pub cluster_name: Option<String>,
    pub performance_profile: Option<String>,
    pub metadata_profile: Option<String>,
    pub datasource: Option<String>,
    pub slo: Option<Value>,
    /// The workload's type as the client spells it, which its results must match.
    pub kind: String,
    /// Each container's image.
    pub containers: BTreeMap<String, Option<String>>,
    pub minutes: f64,
    pub threshold: f64,
    pub terms: Vec<Term>,
    pub profiles: Vec<Profile>,
}

impl Document for Registration {
    const COLLECTION: &str = "kruize-experiments";

    fn name(&self) -> String {
        self.name.clone()
    }
}

/// `15min`, and also `15m` or `15`.
pub fn minutes(text: &str) -> Reply<f64> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    match number.trim().parse() {
        Ok(minutes @ 1.0..=1440.0) if "minutes".starts_with(&text.trim()[number.len()..]) => Ok(minutes),
        _ => refuse(format!("measurement_duration must be from 1min to 1440min, not {text:?}.")),
    }
}

impl Registration {
    /// For an experiment that was made in the dashboard or by a bulk job.
    pub fn implied(experiment: &Experiment, datasource: &str) -> Self {
        let local = |name: &str| (experiment.source == UsageSource::Collected).then(|| name.to_owned());
        Self {
            name: experiment.name.clone(),
            version: Some("v2.0".into()),
            cluster_name: Some("default".into()),
            performance_profile: local(METRIC_PROFILE),
            metadata_profile: local(METADATA_PROFILE),
            datasource: local(datasource),
            slo: None,
            kind: experiment.subject.kind.to_lowercase(),
            containers: experiment.settings.containers.iter().map(|name| (name.clone(), None)).collect(),
            minutes: 15.0,
            threshold: DEFAULT_THRESHOLD,
            terms: Term::ALL.into(),
            profiles: Profile::ALL.into(),
        }
    }

    /// Milliseconds.
    pub fn interval_length(&self) -> i64 {
        (self.minutes * 60_000.0) as i64
    }

    /// Reads one element of `createExperiment`, or of `listExperiments`, whose lists are objects keyed by name.
    pub fn read(body: &Value) -> Reply<(Self, NewExperiment)> {
        let text = |value: &Value| value.as_str().map(str::to_owned).filter(|text| !text.trim().is_empty());
        let missing =
            ["experiment_name", "mode", "target_cluster"].into_iter().filter(|field| text(&body[field]).is_none());
        let missing: Vec<_> = missing
            .chain(["recommendation_settings", "kubernetes_objects"].into_iter().filter(|field| body[field].is_null()))
            .collect();
        if !missing.is_empty() {
            return refuse(format!("Mandatory parameters missing {missing:?}"));
        }
        let invalid = |field: &'static str| move |cause: String| Status(400, format!("Invalid {field}: {cause}"));
        let mode: Mode = body["mode"].text().parse().map_err(invalid("mode"))?;
        let source = match body["target_cluster"].text().to_lowercase().as_str() {
            "remote" => UsageSource::Pushed,
            "local" => UsageSource::Collected,
            _ => return refuse("target_cluster must be remote or local."),
        };
        let object = &body["kubernetes_objects"][0];
        let members = |list: &Value| -> Vec<Value> {
            list.as_object().map_or_else(|| list.items().to_vec(), |keyed| keyed.values().cloned().collect())
        };
        let whole = text(&object["namespaces"]["namespace"])
            .or_else(|| text(&members(&object["namespaces"]).first()?["namespace"]));
        let listed = members(&object["containers"]);
        let (kind, workload, namespace) =
            match (body["experiment_type"].as_str().unwrap_or("container").to_lowercase().as_str(), whole) {
                ("namespace", Some(namespace)) if listed.is_empty() => (String::new(), String::new(), namespace),
                ("container", None) if !listed.is_empty() => {
                    let [kind, name, namespace] = ["type", "name", "namespace"].map(|field| {
                        text(&object[field]).ok_or_else(|| Status(400, format!("kubernetes_objects needs {field}.")))
                    });
                    (kind?, name?, namespace?)
                }
                _ => {
                    return refuse(
                        "A container experiment needs containers, and a namespace experiment needs namespaces; they \
                     cannot be mixed.",
                    );
                }
            };
        if source == UsageSource::Pushed
            && !kind.is_empty()
            && !REMOTE_TYPES.iter().any(|known| known.eq_ignore_ascii_case(&kind))
        {
            return refuse(format!("Invalid deployment type: {kind}"));
        }
        let container = |entry: &Value| {
            Ok((
                text(&entry["container_name"]).ok_or_else(|| Status(400, "A container_name is blank.".into()))?,
                text(&entry["container_image_name"]),
            ))
        };
        let containers: BTreeMap<_, _> = listed.iter().map(container).collect::<Reply<_>>()?;

        let wishes = &body["recommendation_settings"];
        let terms: Vec<Term> = chosen(&wishes["term_settings"]["terms"]).map_err(invalid("term"))?;
        let profiles: Vec<Profile> = chosen(&wishes["model_settings"]["models"]).map_err(invalid("model"))?;
        let threshold = Option::<Number>::deserialize(&wishes["threshold"])
            .map_err(|cause| invalid("threshold")(cause.to_string()))?;
        let threshold = threshold
            .map(|number| number.0)
            .filter(|&value| value > 0.0 && value.is_finite())
            .unwrap_or(DEFAULT_THRESHOLD);
        if mode != Mode::Monitor
            && (source == UsageSource::Pushed
                || !kind.eq_ignore_ascii_case("deployment")
                || terms.len() > 1
                || profiles.len() > 1)
        {
            return refuse(
                "auto and recreate need a local container experiment of type deployment, with at most one term and \
                 one model.",
            );
        }
        let usual = Settings::default();
        let settings = Settings {
            containers: if source == UsageSource::Pushed { Vec::new() } else { containers.keys().cloned().collect() },
            term: terms.iter().copied().max().unwrap_or(usual.term),
            profile: profiles.first().copied().unwrap_or(usual.profile),
            // Kruize's usual threshold would move pods on noise.
            threshold_percent: if threshold >= 1.0 { threshold.min(100.0) } else { usual.threshold_percent },
            adopt: mode != Mode::Monitor,
            ..usual
        };
        let name = body["experiment_name"].text().trim().to_owned();
        let duration = &body["trial_settings"]["measurement_duration"];
        let registration = Self {
            name: name.clone(),
            version: text(&body["version"]),
            cluster_name: text(&body["cluster_name"]),
            performance_profile: text(&body["performance_profile"]),
            metadata_profile: text(&body["metadata_profile"]),
            datasource: text(&body["datasource"]),
            slo: body.get("slo").filter(|slo| !slo.is_null()).cloned(),
            kind: kind.clone(),
            containers,
            minutes: if duration.is_null() { 15.0 } else { minutes(duration.text())? },
            threshold,
            terms: if terms.is_empty() { Term::ALL.into() } else { terms },
            profiles: if profiles.is_empty() { Profile::ALL.into() } else { profiles },
        };
        Ok((
            registration,
            NewExperiment { name, namespace, kind, workload, source, mode, settings, before_workload: true },
        ))
    }
}

fn chosen<T: std::str::FromStr<Err = String> + Ord>(list: &Value) -> Result<Vec<T>, String> {
    let all: std::collections::BTreeSet<T> =
        list.items().iter().map(|name| name.text().parse()).collect::<Result<_, _>>()?;
    Ok(all.into_iter().collect())
}
