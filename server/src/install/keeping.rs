//! Starts and stops clusters as the file and the replicas change. Each has a task, where its faults end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use clap::Parser;
use plimsoll_common::clock::Clock;
use plimsoll_common::telemetry::reconciled;
use plimsoll_common::with_causes;
use plimsoll_model::{Check, CheckArea, Verdict};
use plimsoll_store::Store;
use plimsoll_usage::instance::LONG_TERM_DAYS;
use plimsoll_usage::{Instance, Source};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::placement::place;
use super::sharing::Sightings;
use super::{Install, Runtime};
use crate::dashboard::{Dashboard, ServiceOptions, cluster_of};

const PAUSE: Duration = Duration::from_secs(2);
const OPEN_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(15);

/// One cluster of the file. It is started again when any of this changes.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub name: String,
    pub stored_as: String,
    pub flags: Vec<String>,
    pub kubeconfig_digest: String,
}

#[async_trait]
pub trait Roster: Send + Sync {
    fn read(&self) -> Result<Vec<Entry>>;
    async fn open(&self, entry: &Entry, store: Store) -> Result<(Instance, ServiceOptions)>;
}

struct Running {
    entry: Entry,
    /// Dropping it stops the cluster.
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<()>,
}

pub struct Keeper {
    install: Arc<Install>,
    roster: Arc<dyn Roster>,
    store: Store,
    /// The default cluster's name, and the one that it is stored under.
    default: [String; 2],
    entries: Vec<Entry>,
    running: BTreeMap<String, Running>,
    sightings: Sightings,
}

impl Keeper {
    pub fn new(install: Arc<Install>, roster: Arc<dyn Roster>, store: Store, default: &Entry) -> Self {
        let default = [default.name.clone(), default.stored_as.clone()];
        Self {
            install,
            roster,
            store,
            default,
            entries: Vec::new(),
            running: BTreeMap::new(),
            sightings: Sightings::new(),
        }
    }

    /// A file that cannot be used leaves the clusters as they are.
    fn read_file(&mut self) {
        let read = self.roster.read().and_then(|entries| {
            let [name, stored_as] = &self.default;
            let has_default = entries.iter().any(|entry| entry.name == *name && entry.stored_as == *stored_as);
            ensure!(has_default, "the default cluster {name} holds the accounts, and must stay listed");
            Ok(entries)
        });
        let problem = read.as_ref().err().map(|error| format!("The file of clusters is not followed: {error:#}."));
        self.entries = read.unwrap_or_else(|_| self.entries.clone());
        let mut members = self.install.members_mut();
        if let Some(problem) = problem.as_ref().filter(|_| problem != members.problem) {
            tracing::warn!("{problem}");
        }
        members.problem = problem;
        members.names = self.entries.iter().map(|entry| entry.name.clone()).collect();
    }

    /// A cluster that should move stays until its next holder has it.
    async fn share(&mut self) -> Result<BTreeSet<String>> {
        let names = self.install.members().names.clone();
        let Some(sharing) = &self.install.sharing else { return Ok(names.into_iter().collect()) };
        let holds: BTreeSet<_> = self.install.members().held.keys().cloned().collect();
        let peers = sharing.exchange(holds.clone(), &mut self.sightings).await?;
        let urls: Vec<_> = peers.iter().map(|peer| peer.url.as_str()).chain([sharing.url.as_str()]).collect();
        let is_own = |(name, url): &(&str, &str)| {
            let has_moved = peers.iter().any(|peer| peer.url == *url && peer.holds.contains(*name));
            *url == sharing.url || (holds.contains(*name) && !has_moved)
        };
        let own = place(&names, &urls).into_iter().filter(is_own).map(|(name, _)| name.to_owned()).collect();
        self.install.members_mut().peers = peers;
        Ok(own)
    }

    pub async fn pass(&mut self) -> Result<()> {
        self.read_file();
        let own = self.share().await?;
        let wanted: Vec<_> = self.entries.iter().filter(|entry| own.contains(&entry.name)).collect();
        for running in self.running.values_mut().filter(|running| !wanted.contains(&&running.entry)) {
            running.stop = None;
        }
        for (name, _) in self.running.extract_if(.., |_, running| running.task.is_finished()) {
            self.install.members_mut().held.remove(&name);
        }
        for entry in wanted {
            // Two at once could both write, under one name or two.
            let is_taken = |other: &Running| other.entry.name == entry.name || other.entry.stored_as == entry.stored_as;
            if !self.running.values().any(is_taken) {
                let (stop, stopped) = oneshot::channel();
                let store = self.store.for_cluster(&entry.stored_as);
                let member =
                    Member { install: self.install.clone(), roster: self.roster.clone(), entry: entry.clone(), store };
                let task =
                    tokio::spawn(member.run(stopped).instrument(tracing::warn_span!("cluster", name = entry.name)));
                self.running.insert(entry.name.clone(), Running { entry: entry.clone(), stop: Some(stop), task });
            }
        }
        Ok(())
    }

    pub async fn keep(&mut self) {
        loop {
            tokio::time::sleep(PAUSE).await;
            reconciled("clusters", "the clusters stay as they are", self.pass().await);
        }
    }

    pub async fn stop(mut self) {
        self.running.values_mut().for_each(|running| running.stop = None);
        futures::future::join_all(self.running.into_values().map(|running| running.task)).await;
        if let Some(sharing) = &self.install.sharing {
            reconciled("clusters", "the other replicas wait for this one", sharing.leave().await);
        }
    }
}

struct Member {
    install: Arc<Install>,
    roster: Arc<dyn Roster>,
    entry: Entry,
    store: Store,
}

impl Member {
    async fn dashboard(&self, instance: Instance, options: ServiceOptions) -> Result<Arc<Dashboard>> {
        let instance = Arc::new(instance);
        let cluster = cluster_of(&instance, options.executor.read_only);
        Ok(Arc::new(Dashboard::open_among(&self.install.access, instance, cluster, options).await?))
    }

    fn hold(&self, dashboard: Arc<Dashboard>, failure: Option<String>) {
        let runtime = Runtime::new(dashboard, failure);
        self.install.members_mut().held.insert(self.entry.name.clone(), runtime);
    }

    /// Its stored changes and, for the default cluster, the sign-in are still served.
    async fn hold_as_failed(&self, cause: String) -> Result<()> {
        let failure = format!("The cluster cannot be started: {cause}.");
        tracing::warn!("{failure}");
        let days = (*LONG_TERM_DAYS.start()).try_into()?;
        let name = self.entry.name.clone();
        let instance =
            Instance::new(name, Source::Absent, Clock::default(), days, Default::default(), self.store.clone());
        let check = Check::new(CheckArea::Kubernetes, "Start", Verdict::Failed, &failure);
        instance.report(check.with_remedy("Nothing is read or written.", "Mend its entry; Plimsoll keeps trying."));
        let mut options = ServiceOptions::try_parse_from(["plimsoll", "--read-only"])?;
        options.http = self.install.http.clone();
        self.hold(self.dashboard(instance, options).await?, Some(failure));
        Ok(())
    }

    async fn run(self, mut stopped: oneshot::Receiver<()>) {
        loop {
            let opening = async {
                let (instance, options) = self.roster.open(&self.entry, self.store.clone()).await?;
                self.dashboard(instance, options).await
            };
            // Meanwhile its stored pages, and the sign-in, are served.
            let slow = async {
                tokio::time::sleep(OPEN_PATIENCE).await;
                let held = self.hold_as_failed("it has not answered yet".into()).await;
                reconciled("clusters", "the cluster has no pages", held);
                std::future::pending().await
            };
            let opened = tokio::select! {
                opened = opening => opened,
                never = slow => never,
                _ = &mut stopped => return,
            };
            let cause = match opened {
                Ok(dashboard) => {
                    let mut work = dashboard.start();
                    self.hold(dashboard.clone(), None);
                    let fault = tokio::select! {
                        fault = work.first_panic() => Some(fault),
                        _ = &mut stopped => None,
                    };
                    dashboard.stop(work).await;
                    let Some(fault) = fault else { return };
                    format!("a background task stopped: {fault}")
                }
                Err(error) => with_causes(error.as_ref()),
            };
            reconciled("clusters", "the cluster has no pages", self.hold_as_failed(cause).await);
            if tokio::time::timeout(RETRY_AFTER, &mut stopped).await.is_ok() {
                return;
            }
        }
    }
}
