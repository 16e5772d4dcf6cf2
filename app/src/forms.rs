//! Forms whose fields are plain text, and what they mean.

use plimsoll_model::{Controlled, ControlledValues, Mode, Profile, Settings, SizingModel, Term};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingsForm {
    pub mode: Mode,
    pub containers: String,
    pub term: Term,
    pub profile: Profile,
    pub model: SizingModel,
    pub threshold: String,
    pub min_cpu: String,
    pub max_cpu: String,
    pub min_memory: String,
    pub max_memory: String,
    pub resources: Controlled,
    pub values: ControlledValues,
    pub adopt: bool,
    pub hpa: bool,
}

impl Default for SettingsForm {
    fn default() -> Self {
        Self::of(Mode::default(), &Settings::default())
    }
}

impl SettingsForm {
    pub fn of(mode: Mode, settings: &Settings) -> Self {
        let Settings { containers, term, profile, model, threshold_percent, min, max, resources, values, adopt, hpa } =
            settings.clone();
        let [min_cpu, max_cpu, min_memory, max_memory] = [min.cpu, max.cpu, min.memory, max.memory]
            .map(|bound| bound.map(|typed| typed.to_string()).unwrap_or_default());
        let containers = containers.join(", ");
        let threshold = threshold_percent.to_string();
        Self {
            mode,
            containers,
            term,
            profile,
            model,
            threshold,
            min_cpu,
            max_cpu,
            min_memory,
            max_memory,
            resources,
            values,
            adopt,
            hpa,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BulkForm {
    pub namespaces: String,
    pub workloads: String,
    pub only_containers: String,
    pub labels: String,
    pub not_namespaces: String,
    pub not_workloads: String,
    pub not_containers: String,
    pub not_labels: String,
}

/// What `namespace_picker` sends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PickedNamespaces {
    pub all: bool,
    pub named: std::collections::BTreeMap<String, String>,
    pub prefixes: String,
}

/// One of an account's roles. Without a role, the line is left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GrantForm {
    pub role: String,
    pub namespaces: PickedNamespaces,
    #[serde(default)]
    pub clusters: String,
    pub teams: String,
}

/// A new sleep schedule, as its page's address holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SleepForm {
    pub name: String,
    pub namespaces: String,
    pub workloads: String,
    pub time_zone: String,
    pub days: String,
    pub wake_at: String,
    pub sleep_at: String,
}

impl Default for SleepForm {
    fn default() -> Self {
        let [name, namespaces, workloads, time_zone] = Default::default();
        let [days, wake_at, sleep_at] = ["Mon-Fri", "07:00", "19:00"].map(String::from);
        Self { name, namespaces, workloads, time_zone, days, wake_at, sleep_at }
    }
}

#[cfg(feature = "ssr")]
mod meaning {
    use plimsoll_model::{
        Allowed, AppError, AppResult, BulkRequest, Grant, Selection, SleepSchedule, Typed, WorkloadId,
    };

    use super::*;
    use crate::urls::parse;

    /// Splits at spaces and at commas, but not at those of a pattern's `{1,3}`.
    fn list(text: &str) -> Vec<String> {
        let mut is_in_braces = false;
        let parts = text.split(|c: char| {
            is_in_braces = c == '{' || (is_in_braces && c != '}');
            !is_in_braces && (c == ',' || c.is_whitespace())
        });
        parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
    }

    impl PickedNamespaces {
        /// `*` for all of them.
        pub fn patterns(self) -> AppResult<Vec<String>> {
            let prefixes = list(&self.prefixes);
            if let Some(odd) = prefixes.iter().find(|prefix| !prefix.ends_with('*') || *prefix == "*") {
                return Err(AppError::invalid("prefixes", format!("{odd:?} is not a prefix such as team-*.")));
            }
            let patterns: Vec<_> = self.named.into_values().chain(prefixes).collect();
            match (self.all, patterns.is_empty()) {
                (true, true) => Ok(vec!["*".into()]),
                (false, false) => Ok(patterns),
                (true, false) => Err(AppError::invalid("namespaces", "Tick all namespaces or some, and not both.")),
                (false, true) => Err(AppError::invalid("namespaces", "Tick some namespaces, or all.")),
            }
        }
    }

    impl SleepForm {
        pub fn schedule(self) -> AppResult<SleepSchedule> {
            let Self { name, namespaces, workloads, time_zone, days, wake_at, sleep_at } = self;
            let keys = list(&workloads);
            if let Some(odd) = keys.iter().find(|key| key.split('/').count() != 3) {
                return Err(AppError::invalid("workloads", format!("Write {odd:?} as namespace/Kind/name.")));
            }
            let workloads = keys.iter().map(|key| WorkloadId::from_key(key)).collect();
            Ok(SleepSchedule { name, namespaces: list(&namespaces), workloads, time_zone, days, wake_at, sleep_at })
        }
    }

    impl GrantForm {
        pub fn grant(self) -> AppResult<Option<Grant>> {
            if self.role.is_empty() {
                return Ok(None);
            }
            let mut patterns: Vec<_> = list(&self.teams).iter().map(|team| format!("team={team}")).collect();
            if self.namespaces.all && !patterns.is_empty() {
                return Err(AppError::invalid("namespaces", "Tick all namespaces or name teams, and not both."));
            }
            if patterns.is_empty() || self.namespaces != PickedNamespaces::default() {
                patterns.extend(self.namespaces.patterns()?);
            }
            let text = format!("{}:{}", self.role, patterns.join(","));
            let grant: Grant = text.parse().map_err(|why| AppError::invalid("prefixes", why))?;
            match self.clusters.trim() {
                "" => Ok(Some(grant)),
                named => format!("{grant}@{named}").parse().map(Some).map_err(|why| AppError::invalid("clusters", why)),
            }
        }
    }

    impl SettingsForm {
        pub fn settings(self) -> AppResult<Settings> {
            let threshold = self.threshold.trim().trim_end_matches('%').trim().replace(',', ".").parse();
            let allowed = |cpu, memory| Allowed { cpu: Some(Typed::Text(cpu)), memory: Some(Typed::Text(memory)) };
            Ok(Settings {
                containers: list(&self.containers),
                term: self.term,
                profile: self.profile,
                model: self.model,
                threshold_percent: threshold
                    .map_err(|_| AppError::invalid("threshold", "The threshold is a percentage, such as 10."))?,
                min: allowed(self.min_cpu, self.min_memory),
                max: allowed(self.max_cpu, self.max_memory),
                resources: self.resources,
                values: self.values,
                adopt: self.adopt,
                hpa: self.hpa,
            })
        }
    }

    /// The request that the bulk page's query string spells.
    pub fn bulk_request(search: &str) -> AppResult<BulkRequest> {
        let filters = parse::<BulkForm>(search)?;
        let form = parse::<SettingsForm>(search)?;
        let selection = |namespaces: &str, workloads: &str, containers: &str, (field, labels): (&str, &str)| {
            let label = |pair: String| match pair.split_once('=') {
                Some((key, value)) => Ok((key.to_owned(), value.to_owned())),
                None => Err(AppError::invalid(field, format!("Write a label as key=value, not {pair:?}."))),
            };
            let labels = list(labels).into_iter().map(label).collect::<AppResult<_>>()?;
            AppResult::Ok(Selection {
                namespaces: list(namespaces),
                workloads: list(workloads),
                containers: list(containers),
                labels,
            })
        };
        Ok(BulkRequest {
            include: selection(
                &filters.namespaces,
                &filters.workloads,
                &filters.only_containers,
                ("labels", &filters.labels),
            )?,
            exclude: selection(
                &filters.not_namespaces,
                &filters.not_workloads,
                &filters.not_containers,
                ("not_labels", &filters.not_labels),
            )?,
            mode: form.mode,
            settings: form.settings()?,
            ..BulkRequest::default()
        })
    }
}

#[cfg(feature = "ssr")]
pub use meaning::bulk_request;
