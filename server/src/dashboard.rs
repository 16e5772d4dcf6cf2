//! The services behind the pages and the API, put together.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use plimsoll_app::services::Services;
use tokio::task::JoinSet;

use crate::access::{AccessOptions, Gatekeeper};
use crate::audit::AuditLog;
use crate::autoscaling::{AutomationOptions, Recommender, VpaSite};
use crate::buffers::{BufferDesk, BufferOptions};
use crate::changes::{ChangeDesk, ExecutorOptions};
use crate::cluster::{Cluster, MemoryCluster};
use crate::experiments::Laboratory;
use crate::fleet::{FleetDesk, FleetOptions, Surveyor};
use crate::gpus::{GpuDesk, GpuOptions, GpuSurveyor};
use crate::http::HttpOptions;
use crate::idle::IdleDesk;
use crate::instance::{Instance, Source};
use crate::kruize::KruizeOptions;
use crate::notifications::Notifier;
use crate::ownership::Installation;
use crate::pricing::{PriceBook, PriceOptions};
use crate::quotas::QuotaDesk;
use crate::recommendations::Advisor;
use crate::replicas::{Election, Reign, ReplicaOptions, defer_to_writer};
use crate::reports::{ReportShelf, Subjects};
use crate::scalers::{ScalerDesk, ScalerOptions};
use crate::telemetry::reconciled;

/// How long the executor may go on after a signal to stop.
const LAST_PASS: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_secs(600);

#[derive(clap::Parser)]
pub struct ServiceOptions {
    #[command(flatten)]
    pub http: HttpOptions,
    #[command(flatten)]
    pub access: AccessOptions,
    #[command(flatten)]
    pub executor: ExecutorOptions,
    #[command(flatten)]
    automation: AutomationOptions,
    #[command(flatten)]
    pub kruize: KruizeOptions,
    #[command(flatten)]
    prices: PriceOptions,
    #[command(flatten)]
    fleet: FleetOptions,
    #[command(flatten)]
    buffers: BufferOptions,
    #[command(flatten)]
    scalers: ScalerOptions,
    #[command(flatten)]
    gpus: GpuOptions,
    #[command(flatten)]
    replicas: ReplicaOptions,
}

pub struct Dashboard {
    pub instance: Arc<Instance>,
    pub gatekeeper: Arc<Gatekeeper>,
    pub changes: Arc<ChangeDesk>,
    pub recommender: Arc<Recommender>,
    pub laboratory: Arc<Laboratory>,
    pub(crate) surveyor: Arc<Surveyor>,
    pub(crate) buffers: Arc<BufferDesk>,
    scalers: Arc<ScalerDesk>,
    gpus: Arc<GpuDesk>,
    pub notifier: Arc<Notifier>,
    pub(crate) reports: Arc<ReportShelf>,
    pub services: Services,
    pub(crate) http: HttpOptions,
    pub(crate) pricing: Arc<PriceBook>,
    pub(crate) election: Option<Election>,
}

/// The API server, or else the in-memory copy.
pub fn cluster_of(instance: &Arc<Instance>, read_only: bool) -> Arc<dyn Cluster> {
    match &instance.source {
        Source::Live { watches, .. } => Arc::new(watches.cluster(read_only, instance.tenure.clone())),
        _ => Arc::new(MemoryCluster::new(instance.clone(), read_only)),
    }
}

impl Dashboard {
    pub async fn open(instance: Arc<Instance>, cluster: Arc<dyn Cluster>, options: ServiceOptions) -> Result<Self> {
        let ServiceOptions {
            http,
            access,
            executor,
            automation,
            kruize,
            prices,
            fleet,
            buffers,
            scalers,
            gpus,
            replicas,
        } = options;
        let (store, clock) = (&instance.store, &instance.clock);
        if !instance.is_reader || store.is_scratch() {
            crate::redaction::redact_once(store).await?;
        }
        let pricing = Arc::new(PriceBook::open(&instance, &prices).await?);
        let gatekeeper =
            Gatekeeper::open(store.clone(), clock.clone(), access, http.base_path.clone(), executor.read_only);
        let gatekeeper = Arc::new(gatekeeper.await?);
        let advisor = Arc::new(Advisor { instance: instance.clone(), pricing: pricing.clone() });
        let installation = Arc::new(Installation::open(store).await?);
        let site = Arc::new(VpaSite {
            cluster: cluster.clone(),
            options: automation,
            installation: installation.clone(),
            last_appliers: Default::default(),
        });
        let changes = Arc::new(ChangeDesk {
            instance: instance.clone(),
            cluster,
            gatekeeper: gatekeeper.clone(),
            pricing: pricing.clone(),
            options: executor,
            vpa: site.clone(),
            scalers: scalers.clone(),
            executing: Default::default(),
            automation_edited: Default::default(),
        });
        let recommender = Arc::new(Recommender { instance: instance.clone(), site, changes: changes.clone() });
        let laboratory = Arc::new(Laboratory {
            instance: instance.clone(),
            changes: changes.clone(),
            pricing: pricing.clone(),
            job_added: Default::default(),
            kruize,
        });
        let surveyor = Arc::new(Surveyor::open(instance.clone(), fleet).await?);
        let buffers = Arc::new(BufferDesk::new(changes.clone(), buffers));
        let scalers = Arc::new(ScalerDesk { changes: changes.clone(), options: scalers, installation });
        let gpus = Arc::new(GpuDesk {
            surveyor: GpuSurveyor::new(instance.clone(), gpus),
            fleet: surveyor.clone(),
            changes: changes.clone(),
        });
        let idle = Arc::new(IdleDesk::new(changes.clone()));
        let fleet =
            Arc::new(FleetDesk { surveyor: surveyor.clone(), pricing: pricing.clone(), changes: changes.clone() });
        let quotas = Arc::new(QuotaDesk { changes: changes.clone(), pricing: pricing.clone() });
        let subjects = Subjects {
            fleet: fleet.clone(),
            quotas: quotas.clone(),
            buffers: buffers.clone(),
            scalers: scalers.clone(),
            gpus: gpus.clone(),
            idleness: idle.clone(),
            experiments: laboratory.clone(),
        };
        let reports = Arc::new(ReportShelf {
            advisor: advisor.clone(),
            changes: changes.clone(),
            gatekeeper: gatekeeper.clone(),
            subjects,
        });
        let election = Election::open(&instance, replicas, executor.read_only).await?;
        if executor.read_only && election.is_none() && instance.is_live() && !instance.is_reader {
            defer_to_writer(&instance).await?;
        }
        let notifier = Arc::new(Notifier::new(idle.clone(), buffers.clone(), reports.clone())?);
        let services = Services {
            idleness: idle,
            notifications: notifier.clone(),
            gpus: gpus.clone(),
            buffers: buffers.clone(),
            scalers: scalers.clone(),
            fleet,
            quotas,
            recommendations: advisor,
            health: instance.clone(),
            history: instance.clone(),
            pricing: pricing.clone(),
            access: gatekeeper.clone(),
            changes: changes.clone(),
            audit: Arc::new(AuditLog(store.clone())),
            reports: reports.clone(),
            experiments: laboratory.clone(),
        };
        Ok(Self {
            instance,
            gatekeeper,
            changes,
            recommender,
            laboratory,
            surveyor,
            buffers,
            scalers,
            gpus,
            notifier,
            reports,
            services,
            http,
            pricing,
            election,
        })
    }

    /// For a command that only asks.
    pub async fn open_read_only(instance: &Arc<Instance>) -> Result<Self> {
        let options =
            <ServiceOptions as clap::Parser>::try_parse_from(["plimsoll", "--read-only", "--leader-election=false"])?;
        Self::open(instance.clone(), cluster_of(instance, true), options).await
    }

    /// What every answer needs.
    fn readers_work(&self) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        tasks.spawn(self.instance.clone().keep_recomputing());
        tasks.spawn(self.buffers.clone().keep_buffering());
        tasks
    }

    /// For a process that answers questions and acts on nothing.
    pub fn start_reading(&self) -> JoinSet<()> {
        let mut tasks = self.readers_work();
        tasks.spawn(self.instance.clone().keep_collecting());
        tasks
    }

    /// The work that goes on between requests. None of it ends but by a panic.
    pub fn start(self: &Arc<Self>) -> JoinSet<()> {
        let (mut tasks, own) = (self.readers_work(), self.clone());
        tasks.spawn(self.clone().keep_in_step());
        tasks.spawn(self.clone().keep_leading());
        tasks.spawn(async move {
            if let Some(election) = &own.election {
                election.keep_standing(&own.instance).await;
            }
        });
        tasks
    }

    pub(crate) fn leaders_work(&self) -> JoinSet<()> {
        let (mut tasks, instance) = (JoinSet::new(), self.instance.clone());
        tasks.spawn(self.recommender.clone().keep_pausing());
        tasks.spawn(instance.clone().keep_collecting());
        tasks.spawn(self.notifier.clone().keep_notifying());
        tasks.spawn(self.changes.clone().keep_executing());
        tasks.spawn(self.recommender.clone().keep_recommending());
        tasks.spawn(self.laboratory.clone().keep_running_jobs());
        tasks.spawn(self.surveyor.clone().keep_history());
        tasks.spawn(self.scalers.clone().keep_scaling());
        tasks.spawn(self.gpus.clone().keep_following());
        tasks.spawn(async move {
            loop {
                let tidied = instance.store.delete_expired(instance.clock.cautious_now()).await;
                reconciled("expiry", "expired sessions and reports stay for now", tidied);
                tokio::time::sleep(TIDY_EVERY).await;
            }
        });
        tasks
    }

    /// Lets the executor finish its pass, ends `tasks`, and only then hands the Lease on.
    pub async fn stop(&self, mut tasks: JoinSet<()>) {
        let _between_passes = tokio::time::timeout(LAST_PASS, self.changes.executing.lock()).await;
        tasks.shutdown().await;
        self.instance.tenure.set(Reign::Following);
        if let Some(election) = &self.election {
            _ = tokio::time::timeout(LAST_PASS, election.resign()).await;
        }
    }
}
