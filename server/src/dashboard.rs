//! The services behind the pages and the API, put together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::FutureExt;
use plimsoll_changes::{ChangeContext, ChangeService, ExecutorOptions, ObjectKind};
use plimsoll_cluster::{Cluster, LeaseState};
use plimsoll_common::supervisor::{Controller, Supervisor};
use plimsoll_features::access::{AccessOptions, AccessService, Seat};
use plimsoll_features::audit::AuditLog;
use plimsoll_features::automation::AutomationKind;
use plimsoll_features::automation::experiments::ExperimentService;
use plimsoll_features::automation::hpa::HpaFollower;
use plimsoll_features::automation::recommender::{AutomationOptions, Recommender, VpaSite};
use plimsoll_features::buffers::{BufferOptions, BufferService};
use plimsoll_features::costs::{CatalogueOptions, CatalogueSource, PriceBook, PriceOptions};
use plimsoll_features::gpus::{GpuOptions, GpuService, GpuSurveyor};
use plimsoll_features::idle::IdleService;
use plimsoll_features::kruize::{KruizeApi, KruizeOptions, KruizeRecords};
use plimsoll_features::ledger::Ledger;
use plimsoll_features::nodes::{NodePlanner, NodeService};
use plimsoll_features::notifications::{NotificationService, Sources};
use plimsoll_features::ownership::Installation;
use plimsoll_features::pull_requests::{PullRequestOptions, PullRequestService, Repositories};
use plimsoll_features::quotas::QuotaService;
use plimsoll_features::scalers::{ScalerOptions, ScalerRules, ScalerService};
use plimsoll_features::sizing::{ResizeService, SizingService};
use plimsoll_features::sleep::SleepService;
use plimsoll_model::services::{Nodes, Services};
use plimsoll_model::{Check, CheckArea, Verdict, cluster_name_from};
use plimsoll_store::NewerSchema;
use plimsoll_usage::instance::store_failure;
use plimsoll_usage::{Instance, MemoryCluster, Source};
use tokio::sync::Notify;

use crate::change_kinds::ChangeKinds;
use crate::http_options::HttpOptions;
use crate::replicas::{Election, ReplicaOptions, defer_to_writer, share_progress};
use crate::reports::{ReportService, Subjects};

/// How long the executor may go on after a signal to stop.
const LAST_PASS: Duration = Duration::from_secs(5);
const CATCH_UP_EVERY: Duration = Duration::from_secs(2);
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
    catalogue: CatalogueOptions,
    #[command(flatten)]
    buffers: BufferOptions,
    #[command(flatten)]
    scalers: ScalerOptions,
    #[command(flatten)]
    gpus: GpuOptions,
    #[command(flatten)]
    pub pull_requests: PullRequestOptions,
    #[command(flatten)]
    pub replicas: ReplicaOptions,
}

pub struct Dashboard {
    pub instance: Arc<Instance>,
    pub services: Services,
    pub access: Arc<AccessService>,
    pub changes: Arc<ChangeService>,
    pub recommender: Arc<Recommender>,
    pub hpa_follower: Arc<HpaFollower>,
    pub experiment_service: Arc<ExperimentService>,
    pub notifier: Arc<NotificationService>,
    pub ledger: Arc<Ledger>,
    pub sleep: Arc<SleepService>,
    pub(crate) is_read_only: bool,
    pub(crate) installation: Arc<Installation>,
    pub(crate) sizing: Arc<SizingService>,
    pub(crate) resizing: Arc<ResizeService>,
    pub(crate) quotas: Arc<QuotaService>,
    pub(crate) kruize: Arc<KruizeApi>,
    pub(crate) vpas: Arc<VpaSite>,
    pub(crate) planner: Arc<NodePlanner>,
    /// Waits for a plan, where that of the pages may not.
    pub(crate) nodes: Arc<dyn Nodes>,
    idle: Arc<IdleService>,
    pub(crate) buffers: Arc<BufferService>,
    pub(crate) reports: Arc<ReportService>,
    pub(crate) http: HttpOptions,
    pub(crate) pricing: Arc<PriceBook>,
    pub(crate) election: Option<Election>,
    scalers: Arc<ScalerService>,
    gpus: Arc<GpuService>,
    pull_requests: Arc<PullRequestService>,
    /// Kept here, so that stopping can wait for it.
    leaders_work: tokio::sync::Mutex<Supervisor>,
}

/// The API server, or else the in-memory copy.
pub fn cluster_of(instance: &Arc<Instance>, read_only: bool) -> Arc<dyn Cluster> {
    match &instance.source {
        Source::Live { watches, .. } => Arc::new(watches.cluster(read_only, instance.leadership.clone())),
        _ => Arc::new(MemoryCluster::new(instance.clone(), read_only)),
    }
}

fn seat(instance: &Instance, options: &ServiceOptions) -> Seat {
    let name = cluster_name_from(&instance.cluster);
    Seat { name, store: instance.store.clone(), read_only: options.executor.read_only }
}

impl Dashboard {
    /// An install's only cluster.
    pub async fn open(instance: Arc<Instance>, cluster: Arc<dyn Cluster>, options: ServiceOptions) -> Result<Self> {
        let base = options.http.base_path.clone();
        let access =
            AccessService::open(seat(&instance, &options), instance.clock.clone(), options.access.clone(), base);
        Self::open_among(&access.await?, instance, cluster, options).await
    }

    /// One of the clusters that share `access`.
    pub async fn open_among(
        access: &AccessService,
        instance: Arc<Instance>,
        cluster: Arc<dyn Cluster>,
        options: ServiceOptions,
    ) -> Result<Self> {
        let access = Arc::new(access.seated(seat(&instance, &options), instance.clone()));
        let store = &instance.store;
        let is_read_only = options.executor.read_only;
        if !instance.is_reader || store.is_scratch() {
            crate::redaction::redact_once(store).await?;
        }
        let installation = Arc::new(Installation::open(store).await?);
        let catalogue = CatalogueSource::open(instance.clone(), &options.catalogue).await?;
        let pricing = Arc::new(PriceBook::open(&instance, &options.prices, catalogue.clone()).await?);
        let vpas = Arc::new(VpaSite::new(cluster.clone(), options.automation.clone(), installation.clone()));
        let wake_recommender = Arc::new(Notify::new());

        let kinds = ChangeKinds {
            automation: AutomationKind::new(vpas.clone(), wake_recommender.clone()),
            scalers: ObjectKind(ScalerRules::new(options.scalers.clone())),
        };
        let repositories = Arc::new(Repositories::connect(instance.clone(), cluster.clone(), &options.pull_requests)?);
        let context = ChangeContext {
            instance: instance.clone(),
            cluster: cluster.clone(),
            options: options.executor,
            locator: repositories.locator(),
        };
        let changes = Arc::new(ChangeService::new(context, Box::new(kinds), access.clone(), pricing.clone()));

        let sizing = Arc::new(SizingService::new(instance.clone(), pricing.clone()));
        let resizing =
            Arc::new(ResizeService::new(instance.clone(), cluster.clone(), changes.clone(), pricing.clone()));
        let pull_requests = Arc::new(PullRequestService::new(
            repositories,
            changes.clone(),
            resizing.clone(),
            pricing.clone(),
            access.base_url(),
        ));
        let recommender =
            Arc::new(Recommender::new(instance.clone(), vpas.clone(), resizing.clone(), wake_recommender.clone()));
        let hpa_follower =
            Arc::new(HpaFollower::new(instance.clone(), changes.clone(), resizing.clone(), options.automation.clone()));
        let experiment_service = Arc::new(ExperimentService::new(
            instance.clone(),
            changes.clone(),
            pricing.clone(),
            options.automation.clone(),
            wake_recommender,
            Box::new(KruizeRecords::new(instance.clone(), options.kruize.clone())),
        ));
        let kruize =
            Arc::new(KruizeApi::new(instance.clone(), experiment_service.clone(), changes.clone(), options.kruize));
        let planner = Arc::new(NodePlanner::new(instance.clone(), catalogue.clone()));
        let ledger = Arc::new(Ledger::new(instance.clone(), catalogue, pricing.clone()));
        let sleep = Arc::new(SleepService::new(instance.clone(), cluster.clone(), changes.clone(), pricing.clone()));
        let nodes = Arc::new(NodeService::new(instance.clone(), changes.clone(), pricing.clone(), planner.clone()));
        let quotas = Arc::new(QuotaService::new(instance.clone(), changes.clone(), pricing.clone()));
        let buffers = Arc::new(BufferService::new(
            instance.clone(),
            cluster.clone(),
            changes.clone(),
            pricing.clone(),
            options.buffers,
        ));
        let scalers = Arc::new(ScalerService::new(
            instance.clone(),
            cluster.clone(),
            changes.clone(),
            installation.clone(),
            options.scalers,
        ));
        let gpus = Arc::new(GpuService::new(
            instance.clone(),
            cluster.clone(),
            changes.clone(),
            GpuSurveyor::new(instance.clone(), options.gpus),
            planner.clone(),
            options.automation,
        ));
        let idle = Arc::new(IdleService::new(instance.clone(), cluster, changes.clone(), pricing.clone()));

        let subjects = Subjects {
            costs: ledger.clone(),
            teams: instance.clone(),
            nodes: nodes.clone(),
            quotas: quotas.clone(),
            buffers: buffers.clone(),
            scalers: scalers.clone(),
            gpus: gpus.clone(),
            idle: idle.clone(),
            experiments: experiment_service.clone(),
        };
        let reports = Arc::new(ReportService::new(
            instance.clone(),
            sizing.clone(),
            changes.clone(),
            pricing.clone(),
            access.clone(),
            subjects,
        ));
        let sources = Sources {
            ledger: ledger.clone(),
            sleep: sleep.clone(),
            recommendations: sizing.clone(),
            reports: reports.clone(),
            idle: idle.clone(),
            buffers: buffers.clone(),
            appliers: vpas.watch_appliers(),
        };
        let notifier =
            Arc::new(NotificationService::new(instance.clone(), pricing.clone(), sources, access.base_url())?);

        let election = Election::open(&instance, options.replicas, is_read_only).await?;
        if is_read_only && election.is_none() && instance.is_live() && !instance.is_reader {
            defer_to_writer(&instance).await?;
        }
        let services = Services {
            costs: ledger.clone(),
            sleep: sleep.clone(),
            teams: instance.clone(),
            idle: idle.clone(),
            notifications: notifier.clone(),
            gpus: gpus.clone(),
            buffers: buffers.clone(),
            scalers: scalers.clone(),
            nodes: Arc::new(nodes.for_pages()),
            quotas: quotas.clone(),
            recommendations: sizing.clone(),
            resizing: resizing.clone(),
            snoozing: sizing.clone(),
            pull_requests: pull_requests.clone(),
            health: instance.clone(),
            history: instance.clone(),
            pricing: pricing.clone(),
            access: access.clone(),
            changes: changes.clone(),
            audit: Arc::new(AuditLog::new(instance.store.clone(), instance.clock.clone(), instance.clone())),
            reports: reports.clone(),
            experiments: experiment_service.clone(),
        };
        Ok(Self {
            instance,
            services,
            access,
            changes,
            recommender,
            hpa_follower,
            experiment_service,
            notifier,
            ledger,
            sleep,
            is_read_only,
            installation,
            sizing,
            resizing,
            quotas,
            kruize,
            vpas,
            planner,
            nodes,
            idle,
            buffers,
            reports,
            http: options.http,
            pricing,
            election,
            scalers,
            gpus,
            pull_requests,
            leaders_work: Default::default(),
        })
    }

    /// For a command that only asks.
    pub async fn open_read_only(instance: &Arc<Instance>) -> Result<Self> {
        let options =
            <ServiceOptions as clap::Parser>::try_parse_from(["plimsoll", "--read-only", "--leader-election=false"])?;
        Self::open(instance.clone(), cluster_of(instance, true), options).await
    }

    /// What every answer needs.
    fn readers_work(&self) -> Supervisor {
        let mut supervisor = Supervisor::default();
        self.instance.keep_recomputing(&mut supervisor);
        self.buffers.keep_buffering(&mut supervisor);
        self.idle.keep_the_roster(&mut supervisor);
        supervisor
    }

    /// For a process that answers questions and acts on nothing.
    pub fn start_reading(&self) -> Supervisor {
        let mut supervisor = self.readers_work();
        self.instance.keep_collecting(&mut supervisor);
        supervisor
    }

    /// The work that goes on between requests. None of it ends but by a panic.
    pub fn start(self: &Arc<Self>) -> Supervisor {
        let mut supervisor = self.readers_work();
        self.keep_in_step(&mut supervisor);
        supervisor.spawn(self.clone().lead_until_outdated());
        supervisor
    }

    /// A newer release may mean other things by what is stored, so once it has migrated, this one only serves.
    async fn lead_until_outdated(self: Arc<Self>) {
        let standing = async {
            match &self.election {
                Some(election) => election.keep_standing(&self.instance).await,
                None => std::future::pending().await,
            }
        };
        let outdated = async {
            while !self.instance.store.ensure_known_schema().await.is_err_and(|error| error.is::<NewerSchema>()) {
                tokio::time::sleep(CATCH_UP_EVERY).await;
            }
        };
        let stepping_down = async {
            tokio::select! {
                () = standing => {}
                () = outdated => {}
            }
            self.instance.leadership.set(LeaseState::Following);
            tracing::warn!("a newer Plimsoll has migrated the database, so this replica no longer leads");
        };
        tokio::join!(self.keep_leading(), stepping_down);
    }

    fn start_leading(&self) -> Supervisor {
        let mut supervisor = Supervisor::default();
        self.recommender.keep_pausing(&mut supervisor);
        self.instance.keep_collecting(&mut supervisor);
        self.notifier.keep_notifying(&mut supervisor);
        self.changes.keep_executing(&mut supervisor);
        self.recommender.keep_recommending(&mut supervisor);
        self.hpa_follower.keep_following(&mut supervisor);
        self.experiment_service.keep_running_jobs(&mut supervisor);
        self.planner.keep_history(&mut supervisor);
        self.ledger.keep_recording(&mut supervisor);
        self.sleep.keep_schedules(&mut supervisor);
        self.scalers.keep_scaling(&mut supervisor);
        self.gpus.keep_following(&mut supervisor);
        self.pull_requests.keep_requesting(&mut supervisor);
        let expiry = Controller::new("expiry", "expired sessions and reports stay for now", TIDY_EVERY);
        supervisor.repeat(expiry, self.instance.clone(), |instance| {
            instance.store.delete_expired(instance.clock.cautious_now()).boxed()
        });
        supervisor
    }

    /// Runs the leader's work whenever this process leads, and drops it the moment that it does not.
    async fn keep_leading(&self) {
        loop {
            self.instance.leadership.until(true).await;
            let mut work = self.leaders_work.lock().await;
            *work = self.start_leading();
            tokio::select! {
                () = self.instance.leadership.until(false) => {}
                fault = work.first_panic() => std::panic::resume_unwind(fault.into_panic()),
            }
            std::mem::take(&mut *work).shut_down().await;
            tracing::info!("this replica has stopped collecting and writing");
        }
    }

    /// Follows what another replica, or a restore, has stored of the few things that are kept in memory.
    fn keep_in_step(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let controller = Controller::new("database", "this replica may be out of step", CATCH_UP_EVERY);
        supervisor.repeat(controller, (self.clone(), None), |(dashboard, written_at)| {
            let pass = async {
                let outcome = dashboard.catch_up(written_at).await;
                dashboard.instance.report(match &outcome {
                    Ok(()) => Check::new(CheckArea::Usage, "Database", Verdict::Ok, "It answers."),
                    Err(error) => store_failure("The database cannot be used", error),
                });
                outcome
            };
            pass.boxed()
        });
    }

    async fn catch_up(&self, written_at: &mut Option<Instant>) -> Result<()> {
        self.instance.store.ensure_known_schema().await?;
        self.pricing.reload().await?;
        self.instance.follow_snoozes().await?;
        self.installation.reload(&self.instance.store).await?;
        if self.is_read_only && self.election.is_none() && self.instance.is_live() {
            defer_to_writer(&self.instance).await?;
        }
        share_progress(&self.instance, self.is_read_only, written_at).await
    }

    /// Lets the executor finish its pass, ends the work, and only then hands the Lease on.
    pub async fn stop(&self, work: Supervisor) {
        let _between_passes = tokio::time::timeout(LAST_PASS, self.changes.between_passes()).await;
        work.shut_down().await;
        std::mem::take(&mut *self.leaders_work.lock().await).shut_down().await;
        self.instance.leadership.set(LeaseState::Following);
        if let Some(election) = &self.election {
            _ = tokio::time::timeout(LAST_PASS, election.resign()).await;
        }
    }
}
