//! Capacity buffers: their true state, their plain counts, and placeholders where nothing native acts. docs/buffers.md
//! has the rules.

mod assessing;
pub mod bursts;
mod chunk;
mod form;
mod placeholders;
mod resource;
pub mod schedule;
mod views;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use assessing::{Assessed, Assessor};
use futures::FutureExt;
pub use placeholders::is_placeholder;
use plimsoll_changes::ChangeService;
use plimsoll_cluster::resources::Replicas;
use plimsoll_cluster::resources::buffers::BufferSpec;
use plimsoll_cluster::{
    Address, Cluster, ClusterError, ClusterResult, Json, Kind, SectionState, Sections, Write, conditional,
    release_fields, why_unread,
};
use plimsoll_common::supervisor::{Controller, Supervisor};
use plimsoll_engine::inventory::{BUFFER_LABEL, Workload};
use plimsoll_engine::time::{Slot, slot_at};
use plimsoll_engine::usage::{Column, SeriesKey, Usage};
use plimsoll_model::services::Pricing;
use plimsoll_model::{Field, Provider};
use plimsoll_usage::Instance;
use tokio::sync::{OnceCell, watch};

const PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    /// Make placeholder pods while no native controller acts
    Auto,
    /// Never make placeholder pods
    Native,
    /// Always make them
    Placeholder,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Buffers")]
pub struct BufferOptions {
    /// Who provisions CapacityBuffers
    #[arg(long, env = "PLIMSOLL_BUFFERS", value_enum, ignore_case = true, default_value_t = Mode::Native)]
    buffers: Mode,
    /// Where placeholder pods run
    #[arg(long, env = "PLIMSOLL_BUFFER_NAMESPACE", value_name = "NAME", default_value = "plimsoll-buffers")]
    buffer_namespace: String,
    /// Their image, which should do nothing
    #[arg(long, env = "PLIMSOLL_BUFFER_IMAGE", value_name = "IMAGE", default_value = "registry.k8s.io/pause:3.10")]
    buffer_image: String,
    /// The most placeholder pods of all buffers together
    #[arg(long, env = "PLIMSOLL_BUFFER_MAX_PODS", value_name = "COUNT", default_value_t = 100)]
    buffer_max_pods: u32,
    /// The most CPU that they request
    #[arg(
        long, env = "PLIMSOLL_BUFFER_MAX_CPU", value_name = "CORES", default_value = "64",
        value_parser = |text: &str| cap(Field::CpuLimit, text)
    )]
    buffer_max_cpu: f64,
    /// The most memory that they request
    #[arg(
        long, env = "PLIMSOLL_BUFFER_MAX_MEMORY", value_name = "BYTES", default_value = "256Gi",
        value_parser = |text: &str| cap(Field::MemoryLimit, text)
    )]
    buffer_max_memory: f64,
    /// The most GPUs and other devices that they request
    #[arg(long, env = "PLIMSOLL_BUFFER_MAX_GPUS", value_name = "COUNT", default_value_t = 0)]
    buffer_max_gpus: u32,
}

fn cap(field: Field, text: &str) -> Result<f64, String> {
    let spelled = plimsoll_engine::typed::parse(field, text)?.ok_or("a cap cannot be left out")?;
    plimsoll_engine::quantity::parse(&spelled).map_err(|cause| cause.to_string())
}

/// What the last pass found.
struct Standing {
    provider: Provider,
    note: String,
    buffers: Vec<Assessed>,
}

impl Standing {
    fn unread() -> Self {
        Self {
            provider: Provider::Nobody,
            note: "The cluster's buffers have not been read yet.".into(),
            buffers: Vec::new(),
        }
    }
}

pub struct BufferService {
    instance: Arc<Instance>,
    cluster: Arc<dyn Cluster>,
    changes: Arc<ChangeService>,
    pricing: Arc<dyn Pricing>,
    options: BufferOptions,
    standing: watch::Sender<Arc<Standing>>,
    is_on_openshift: OnceCell<bool>,
}

impl BufferService {
    pub fn new(
        instance: Arc<Instance>,
        cluster: Arc<dyn Cluster>,
        changes: Arc<ChangeService>,
        pricing: Arc<dyn Pricing>,
        options: BufferOptions,
    ) -> Self {
        Self {
            instance,
            cluster,
            changes,
            pricing,
            options,
            standing: watch::Sender::new(Arc::new(Standing::unread())),
            is_on_openshift: Default::default(),
        }
    }

    pub fn rows(&self) -> Vec<plimsoll_model::BufferRow> {
        self.standing.borrow().buffers.iter().map(|assessed| assessed.row.clone()).collect()
    }

    pub fn keep_buffering(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let controller =
            Controller::new("buffers", "buffers are not being kept current", PAUSE).resting(4, Duration::ZERO);
        let state = (self.clone(), bursts::Recorder::default(), None);
        supervisor.repeat(controller, state, |(buffers, recorder, noted)| buffers.pass(recorder, noted).boxed());
    }

    pub async fn assess_once(&self) -> Result<()> {
        self.pass(&mut bursts::Recorder::default(), &mut None).await
    }

    fn provider(&self, sections: &Sections, native: Option<Provider>) -> (Provider, String) {
        let is_absent = Kind::BUFFERS.iter().all(|kind| sections.state(kind) == Some(&SectionState::Absent));
        let may_act = self.instance.is_live() && !self.cluster.is_read_only();
        match (self.options.buffers, native) {
            _ if is_absent => (
                Provider::Nobody,
                "The CapacityBuffer CRD is not installed. Install the one from Cluster Autoscaler or Karpenter.".into(),
            ),
            _ if resource::served(sections).is_none() => (Provider::Nobody, why_unread(sections, &Kind::BUFFERS[0])),
            (Mode::Placeholder, Some(native)) if may_act => (
                Provider::Plimsoll,
                format!(
                    "{} writes to buffers too, so the room may be bought twice. Use --buffers auto.",
                    native.label()
                ),
            ),
            (Mode::Placeholder | Mode::Auto, None) if may_act => {
                (Provider::Plimsoll, "Low-priority pods hold the room, and any real pod takes it from them.".into())
            }
            (_, Some(native)) => (native, "It keeps the room free without pods.".into()),
            (_, None) => (
                Provider::Nobody,
                "None has written a buffer's status. Turn buffers on in your autoscaler, or start Plimsoll with \
                 --buffers auto."
                    .into(),
            ),
        }
    }

    async fn pass(&self, recorder: &mut bursts::Recorder, noted: &mut Option<Slot>) -> Result<()> {
        let instance = &self.instance;
        let cluster = &self.cluster;
        let sections = instance.cache.settled().await;
        let now = instance.now();
        let inventory = instance.inventory_of(&sections);
        let kind = resource::served(&sections);
        // Every replica assesses, for its own pages.
        let is_acting = instance.is_live() && instance.is_inventory_current() && instance.leadership.is_held();
        match is_acting {
            true => recorder.observe(&instance.store, &inventory, &sections, now).await?,
            false if !instance.leadership.is_held() => *recorder = bursts::Recorder::default(),
            false => {}
        }
        let mut objects: Vec<_> = kind.iter().flat_map(|kind| sections.objects(kind)).flatten().collect();
        // A write must not rest on a stale object.
        if let Some(kind) = kind.as_ref().filter(|_| instance.is_live() && !objects.is_empty()) {
            objects = cluster.list(kind, None).await?;
        }
        objects.sort_by_key(|buffer| (buffer.created_at(), buffer.name().to_owned()));
        let (provider, note) = self.provider(&sections, resource::native(&objects));
        let assessor = Assessor { inventory: &inventory, provider, options: &self.options, now };
        let mut buffers = Vec::new();
        let standing = self.standing.borrow().clone();
        for object in objects {
            let previous = standing.buffers.iter().find(|assessed| assessed.object.uid() == object.uid());
            let previous =
                previous.filter(|_| standing.provider == provider).and_then(|assessed| assessed.chunk.as_ref().ok());
            let read = match self.resolve(&object, &inventory, &sections).await {
                Ok(Ok(chunk)) if provider == Provider::Plimsoll => {
                    self.admit(object.namespace(), chunk, previous).await
                }
                read => read,
            };
            let is_unsure = read.is_err();
            let chunk =
                read.unwrap_or_else(|cause| previous.cloned().ok_or(format!("Its shape cannot be read: {cause}.")));
            buffers.push(Assessed { is_unsure, ..assessor.assess(object, chunk, &buffers) });
        }
        let reserved = if buffers.is_empty() {
            Vec::new()
        } else {
            tokio::task::block_in_place(|| assessor.place(&mut buffers, &sections, instance.is_partial))
        };
        let places = |all: &[Workload]| {
            Vec::from_iter(
                all.iter().flat_map(|workload| &workload.pods).map(|pod| (pod.node.clone(), pod.shape.requests())),
            )
        };
        if places(&reserved) != places(&instance.reserved.borrow()) {
            instance.reserved.send_replace(Arc::new(reserved));
        }

        let has_leftovers = inventory
            .workloads
            .in_namespace(&self.options.buffer_namespace)
            .any(|workload| workload.labels.contains_key(BUFFER_LABEL));
        let is_known =
            kind.is_some() || Kind::BUFFERS.iter().all(|kind| sections.state(kind) == Some(&SectionState::Absent));
        let written = match is_acting && is_known && !cluster.is_read_only() {
            true => self.write(&mut buffers, provider, has_leftovers, &kind.unwrap_or(Kind::BUFFERS[0].clone())).await,
            false => Ok(()),
        };
        if is_acting && !buffers.is_empty() && noted.replace(slot_at(now)) != Some(slot_at(now)) {
            instance.store.merge(&levels(&buffers, slot_at(now))).await?;
        }
        self.standing.send_replace(Arc::new(Standing { provider, note, buffers }));
        Ok(written?)
    }

    /// One buffer's refusal is shown on it, and stops no other.
    async fn write(
        &self,
        buffers: &mut [Assessed],
        provider: Provider,
        has_leftovers: bool,
        kind: &Kind,
    ) -> ClusterResult<()> {
        let is_holding = provider == Provider::Plimsoll;
        let existing =
            if has_leftovers || self.options.buffers != Mode::Native { self.placeholders().await? } else { Vec::new() };
        let wanted = |name: &str| {
            buffers
                .iter()
                .find(|assessed| placeholders::name(&assessed.object) == name)
                .map(|assessed| is_holding && (assessed.chunk.is_ok() || assessed.is_unsure))
        };
        self.release(&existing, wanted, kind).await?;
        for assessed in buffers {
            let old = existing.iter().find(|old| old.name() == placeholders::name(&assessed.object));
            let mut outcome = self.keep_count(assessed).await;
            if let Some(chunk) = assessed.chunk.as_ref().ok().filter(|_| is_holding) {
                outcome = outcome.and(self.hold(assessed, chunk, old).await);
            }
            if let Err(refusal @ (ClusterError::Refused(_) | ClusterError::Missing(_))) = outcome {
                assessed.row.reasons.push(format!("A write was refused: {refusal}."));
            }
            let held = old.map_or(0, |old| old.status::<Replicas>().ready_replicas) as usize;
            match if is_holding { self.report(assessed, held).await } else { Ok(()) } {
                Ok(()) | Err(ClusterError::Conflict) => {}
                Err(error) => assessed.row.reasons.push(format!("Its status cannot be written: {error}.")),
            }
        }
        Ok(())
    }

    async fn keep_count(&self, assessed: &mut Assessed) -> ClusterResult<()> {
        let replicas = assessed.object.spec::<BufferSpec>().replicas;
        let Some(count) = assessed.plain.filter(|&count| replicas != Some(count)) else { return Ok(()) };
        let before = replicas.map_or("unset".into(), |replicas| replicas.to_string());
        let patch = conditional(&assessed.object, [("/spec/replicas", count.into())]);
        assessed.object = self.cluster.patch(&Address::of(&assessed.object), patch, Write::Real).await?;
        self.record("buffer.counted", (&assessed.row.namespace, &assessed.row.name), before, count.to_string()).await;
        release_fields(&*self.cluster, &assessed.object).await
    }
}

fn levels(buffers: &[Assessed], slot: Slot) -> std::collections::BTreeMap<SeriesKey, Usage> {
    let of = |Assessed { row, .. }: &Assessed| {
        let subject =
            plimsoll_engine::usage::Subject::Buffer { namespace: row.namespace.clone(), name: row.name.clone() };
        [("wanted", Some(row.wanted)), ("fitting", row.fitting)].into_iter().filter_map(move |(name, count)| {
            let mut usage = Usage::unknown(slot..slot + 1);
            usage.raise(Column::Pods, &(slot..slot + 1), count? as f64);
            Some((subject.clone().series(name), usage))
        })
    };
    buffers.iter().flat_map(of).collect()
}
