//! The file of `serve --clusters`. A cluster's settings are `serve`'s flags, added to those that it was started with.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use clap::error::ContextKind;
use clap::parser::ValueSource;
use clap::{Arg, Command, CommandFactory, FromArgMatches};
use kube::config::Kubeconfig;
use plimsoll_common::input::did_you_mean;
use plimsoll_common::random::digest;
use plimsoll_model::is_cluster_name;
use plimsoll_store::Store;
use plimsoll_usage::Instance;
use serde_json::{Map, Value};

use super::Cli;
use super::serve::ServeOptions;
use crate::dashboard::ServiceOptions;
use crate::install::{Entry, Roster};

const MOST_CLUSTERS: usize = 500;
const OF_THE_INSTALL: [&str; 9] =
    ["listen", "database", "clusters", "advertise-url", "cluster-name", "snapshot", "demo", "kruize-listen", "help"];
/// On the command line they would hold for every cluster, and send one's credentials or values to another.
const OF_ONE_CLUSTER: [&str; 7] =
    ["kubeconfig", "context", "namespace", "repositories", "snapshot", "demo", "kruize-listen"];

pub struct ClustersFile {
    path: PathBuf,
    command: Command,
}

fn is_for_clusters(flag: &Arg) -> bool {
    let is_of_install = matches!(flag.get_help_heading(), Some("HTTP" | "Sign-in"));
    !is_of_install && flag.get_long().is_some_and(|name| !OF_THE_INSTALL.contains(&name))
}

/// `readOnly`, `read_only` and `read-only` are one name.
fn squeezed(name: &str) -> String {
    name.replace(['-', '_'], "").to_lowercase()
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl ClustersFile {
    pub fn new(path: PathBuf) -> Result<Self> {
        let command = Cli::command().mut_subcommand("serve", |serve| serve.args_override_self(true));
        let file = Self { path, command };
        let matches = file.command.clone().try_get_matches_from(std::env::args_os())?;
        let given = matches.subcommand_matches("serve").context("only serve has clusters")?;
        for flag in file.flags() {
            let name = flag.get_long().unwrap_or_default();
            let is_given =
                given.value_source(flag.get_id().as_str()).is_some_and(|from| from != ValueSource::DefaultValue);
            let is_of_one = OF_ONE_CLUSTER.contains(&name) || name.starts_with("prometheus-");
            ensure!(!(is_given && is_of_one), "--{name} cannot hold for all of --clusters: set it in the file");
        }
        Ok(file)
    }

    fn flags(&self) -> impl Iterator<Item = &Arg> {
        self.command.find_subcommand("serve").into_iter().flat_map(Command::get_arguments)
    }

    /// `key` may be a plural.
    fn flag_named(&self, key: &str) -> Result<&Arg> {
        let wanted = squeezed(key);
        let known = || self.flags().filter(|flag| is_for_clusters(flag));
        let named = |name: &str| known().find(|flag| flag.get_long().map(squeezed).as_deref() == Some(name));
        named(&wanted).or_else(|| named(wanted.strip_suffix('s')?)).with_context(|| {
            format!("{key} is no setting of a cluster.{}", did_you_mean(key, known().filter_map(Arg::get_long)))
        })
    }

    fn add_flags(&self, key: &str, value: &Value, flags: &mut Vec<String>) -> Result<()> {
        if let (Value::Object(settings), "prometheus") = (value, &*squeezed(key)) {
            return settings
                .iter()
                .try_for_each(|(name, value)| self.add_flags(&format!("{key}-{name}"), value, flags));
        }
        let flag = self.flag_named(key)?;
        let name = flag.get_long().unwrap_or_default();
        let is_file = flag.get_value_names().is_some_and(|names| names == ["FILE"]);
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let spelled = |text: String| if is_file { folder.join(text).display().to_string() } else { text };
        let texts: Vec<_> = match value {
            // As a template leaves it. The default may be another cluster, or the right to write.
            Value::Null => bail!("{key} has no value: give it one, or leave it out"),
            Value::Bool(is_set) if !flag.get_action().takes_values() => {
                flags.extend(is_set.then(|| format!("--{name}")));
                return Ok(());
            }
            Value::Array(values) => values.iter().map(text_of).collect(),
            Value::Object(pairs) => pairs.iter().map(|(key, value)| format!("{key}={}", text_of(value))).collect(),
            single => vec![text_of(single)],
        };
        flags.extend(texts.into_iter().map(|text| format!("--{name}={}", spelled(text))));
        Ok(())
    }

    /// An error does not repeat the value, which may be a secret.
    fn options(&self, flags: &[String]) -> Result<ServeOptions> {
        let explain = |error: clap::Error| {
            let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            anyhow!("{flag}: {}", error.source().map_or_else(|| error.kind().to_string(), ToString::to_string))
        };
        let arguments = std::env::args_os().chain(flags.iter().map(Into::into));
        let matches = self.command.clone().try_get_matches_from(arguments).map_err(explain)?;
        let given = matches.subcommand_matches("serve").context("only serve has clusters")?;
        ServeOptions::from_arg_matches(given).map_err(explain)
    }

    fn entry(&self, mut settings: Map<String, Value>) -> Result<Entry> {
        let name = settings.remove("name").as_ref().map(text_of).context("it has no name")?.trim().to_lowercase();
        ensure!(is_cluster_name(&name), "its name must have only a-z, 0-9 and - . _");
        let stored_as = settings.remove("storedAs").as_ref().map_or(name.clone(), text_of);
        ensure!(!stored_as.is_empty(), "its storedAs is empty");
        let mut flags = Vec::new();
        for (key, value) in &settings {
            self.add_flags(key, value, &mut flags)?;
        }
        self.options(&flags)?;
        let kubeconfig = flags.iter().find_map(|flag| flag.strip_prefix("--kubeconfig="));
        let kubeconfig_digest =
            digest(&kubeconfig.and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default());
        Ok(Entry { name, stored_as, flags, kubeconfig_digest })
    }
}

fn values_of<'a>(entry: &'a Entry, flag: &'a str) -> impl Iterator<Item = &'a str> {
    entry.flags.iter().filter_map(move |given| given.strip_prefix(flag))
}

/// What an entry reads and writes.
struct Place {
    kubeconfig: Option<String>,
    context: Option<String>,
    /// Empty where it may be any.
    namespaces: BTreeSet<String>,
}

impl Place {
    fn of(entry: &Entry) -> Self {
        let kubeconfig = values_of(entry, "--kubeconfig=").last().map(str::to_owned);
        let current = || Kubeconfig::read_from(kubeconfig.as_ref()?).ok()?.current_context;
        let context = values_of(entry, "--context=").last().map(str::to_owned).or_else(current);
        let names = values_of(entry, "--namespace=").flat_map(|list| list.split(','));
        let mut namespaces: BTreeSet<_> = names.map(|name| name.trim().to_lowercase()).collect();
        if namespaces.iter().any(|name| name.contains(['*', '?'])) {
            namespaces.clear();
        }
        Self { kubeconfig, context, namespaces }
    }

    /// Both would write there, each under its own roles.
    fn overlaps(&self, other: &Self) -> bool {
        let has_all = self.namespaces.is_empty() || other.namespaces.is_empty();
        (&self.kubeconfig, &self.context) == (&other.kubeconfig, &other.context)
            && (has_all || !self.namespaces.is_disjoint(&other.namespaces))
    }
}

#[async_trait]
impl Roster for ClustersFile {
    fn read(&self) -> Result<Vec<Entry>> {
        let text = std::fs::read_to_string(&self.path)?;
        let Value::Object(mut file) = plimsoll_common::input::settings(&text)? else {
            bail!("it has no list of clusters")
        };
        let Some(Value::Array(listed)) = file.remove("clusters") else { bail!("it has no list of clusters") };
        ensure!(file.is_empty(), "it may hold only the list of clusters");
        ensure!((1..=MOST_CLUSTERS).contains(&listed.len()), "it must list 1 to {MOST_CLUSTERS} clusters");
        let mut entries: Vec<Entry> = Vec::new();
        let mut names = BTreeSet::new();
        let mut places = Vec::new();
        for (number, settings) in (1..).zip(listed) {
            let Value::Object(settings) = settings else { bail!("cluster {number} has no settings") };
            let entry = self.entry(settings).with_context(|| format!("cluster {number}"))?;
            for name in BTreeSet::from([entry.name.clone(), entry.stored_as.clone()]) {
                ensure!(names.insert(name.clone()), "{name} names two clusters");
            }
            let place = Place::of(&entry);
            if let Some(twin) = places.iter().position(|other| place.overlaps(other)) {
                let twin = &entries[twin].name;
                bail!("{twin} and {} have the same kubeconfig and context, and may share a namespace", entry.name);
            }
            places.push(place);
            entries.push(entry);
        }
        Ok(entries)
    }

    async fn open(&self, entry: &Entry, store: Store) -> Result<(Instance, ServiceOptions)> {
        let options = self.options(&entry.flags)?;
        let instance = options.source.open_member(&entry.name, store).await?;
        let mut services = options.dashboard.services;
        // While a cluster moves, two replicas hold it.
        if options.advertise_url.is_some() {
            services.replicas.leader_election = Some(true);
        }
        Ok((instance, services))
    }
}
