//! The smallest profile that holds a container's GPU usage. docs/gpus.md has the rules.

use std::ops::Range;

use plimsoll_model::{GIB, Profile, format};

use super::{MigProfile, Shape, WHOLE};
use crate::inventory::Server;
use crate::stats::{Sorted, known, peak};
use crate::time::{SLOTS_PER_WEEK, Slot};
use crate::usage::{Column, Usage};

// A GPU's usage is a subject of its own, in the columns of a container's.
/// The share of the whole card that was busy.
pub const COMPUTE: Column = Column::CpuMax;
pub const MEMORY: Column = Column::MemoryMax;
/// The share of vLLM's cache that was in use.
pub const CACHE: Column = Column::CpuMean;

pub const DEFAULT_MARGIN_PERCENT: u8 = 35;
/// Added in full where none of a week has been seen.
const UNSEEN_WEEK_MARGIN: f64 = 0.1;
/// A slice that is busier than this is saturated.
const FULLEST: f64 = 0.9;
pub const DECLARED_NEED: &str = "plimsoll.io/gpu-memory";
pub const DECLARED_WEIGHTS: &str = "plimsoll.io/gpu-weights";

pub struct Subject<'a> {
    pub profiles: &'a [MigProfile],
    pub current: Shape,
    /// Memory is taken from all of it.
    pub usage: &'a Usage,
    pub compute_window: Range<Slot>,
    pub profile: Profile,
    pub margin: f64,
    pub server: Option<Server>,
    /// In bytes, from annotations.
    pub declared_need: Option<f64>,
    pub declared_weights: Option<f64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Advice {
    pub shape: Shape,
    pub reason: String,
    /// The bytes that it needs, margin included.
    pub need: f64,
}

/// The share that a slice must have to spare. A weekly peak may not have come yet, so short history widens it.
pub fn margin(percent: u8, usage: &Usage) -> f64 {
    let seen = usage.points(MEMORY).next().map_or(0, |(first, _)| usage.slots().end - first);
    let unseen = (1.0 - seen as f64 / SLOTS_PER_WEEK as f64).max(0.0);
    f64::from(percent) / 100.0 + UNSEEN_WEEK_MARGIN * unseen
}

impl Server {
    pub fn name(self) -> &'static str {
        match self {
            Self::Vllm(_) => "vLLM",
            Self::TensorFlow => "TensorFlow",
            Self::Jax => "JAX",
        }
    }

    /// What must be set for it to live on a slice of which it needs `share`.
    pub fn flag(self, share: f64) -> String {
        let share = ((share * 100.0).ceil() / 100.0).max(0.9);
        match self {
            Self::Vllm(None) => format!(
                "--gpu-memory-utilization is a share of the slice: set it to {share}, and check that --max-model-len \
                 still fits."
            ),
            Self::Vllm(Some(_)) => {
                "--kv-cache-memory-bytes must be lowered to what the slice has left beside the weights.".into()
            }
            Self::TensorFlow => {
                "Set TF_FORCE_GPU_ALLOW_GROWTH=true, or --per_process_gpu_memory_fraction as a share of the slice."
                    .into()
            }
            Self::Jax => format!("XLA_PYTHON_CLIENT_MEM_FRACTION is a share of the slice: set it to {share}."),
        }
    }
}

impl Subject<'_> {
    /// The most bytes that it needed, and where that figure is from.
    fn memory(&self) -> Result<(f64, &'static str), String> {
        let highest = peak(self.usage.column(MEMORY)).filter(|&bytes| bytes > 0.0);
        let highest = highest.ok_or("Its GPU memory is not recorded, which is not the same as none used.")?;
        let Some(server) = self.server else {
            let declared = self.declared_need.filter(|&bytes| bytes > highest);
            return Ok(declared.map_or((highest, "peak"), |bytes| (bytes, "declared need")));
        };
        let less_idle_cache = |(slot, share): (Slot, f64)| {
            let (Server::Vllm(fixed), held) = (server, self.usage.at(MEMORY, slot)?) else { return None };
            let cache = fixed.or(self.declared_weights.map(|weights| held - weights))?;
            Some(held - cache.clamp(0.0, held) * (1.0 - share.min(1.0)))
        };
        // A peak could lie where the cache was not measured.
        let is_measured = self.usage.points(CACHE).count() * 10 >= self.usage.points(MEMORY).count() * 9;
        let by_cache = self.usage.points(CACHE).filter_map(less_idle_cache).reduce(f64::max).filter(|_| is_measured);
        match (self.declared_need, by_cache) {
            (Some(declared), cache) if cache <= Some(declared) => Ok((declared, "declared need")),
            (_, Some(bytes)) => Ok((bytes, "peak without vLLM's unused cache")),
            _ => Err(format!(
                "{} takes memory ahead of use, so its {} says little. Annotate the workload with {DECLARED_NEED}{}.",
                server.name(),
                format::bytes(highest),
                if matches!(server, Server::Vllm(_)) {
                    format!(", or with {DECLARED_WEIGHTS} and scrape its cache metrics")
                } else {
                    String::new()
                },
            )),
        }
    }

    pub fn advise(&self) -> Result<Advice, String> {
        let (bytes, source) = self.memory()?;
        let percentile = if self.profile == Profile::Cost { 95 } else { 99 };
        let compute = Sorted::new(known(self.usage.within(COMPUTE, &self.compute_window)));
        let busy = compute
            .percentile(percentile)
            .ok_or("Its compute is not recorded: DCGM_FI_PROF_GR_ENGINE_ACTIVE is missing.")?;
        if peak(self.usage.column(COMPUTE)) == Some(0.0) {
            return Err("Its compute has always read zero. It is idle, or the metric is frozen.".into());
        }
        let need = bytes * (1.0 + self.margin);
        let last = self.profiles.len() - 1;
        let room = |mig_profile: &MigProfile| {
            FULLEST * f64::from(mig_profile.compute_slices) / f64::from(self.profiles[last].compute_slices)
        };
        let holds = |mig_profile: &MigProfile| mig_profile.usable_gib.is_some_and(|gib| gib * GIB >= need);
        let current = &self.profiles[self.current.min(last)];
        if current.usable_gib.is_none() && self.current != WHOLE
            || self.profiles.iter().all(|mig_profile| mig_profile.usable_gib.is_none())
        {
            return Err("The usable memory of this card's profiles is unknown until a node's labels give it.".into());
        }
        let fitting = self
            .profiles
            .iter()
            .position(|mig_profile| holds(mig_profile) && room(mig_profile) >= busy)
            .unwrap_or(last);
        let [memory, compute] = [
            format!(
                "its {source} is {}, and with {} margin {}",
                format::bytes(bytes),
                format::percent(self.margin),
                format::bytes(need)
            ),
            format!("the {percentile}th percentile is {} of a card", format::percent(busy)),
        ];
        let reason = match self.profiles.iter().position(holds).unwrap_or(last) {
            _ if self.current < last && busy > room(current) => {
                format!("Compute decides: the slice is saturated, as {compute}. For memory {memory}.")
            }
            by_memory if by_memory == fitting => format!("Memory decides: {memory}. For compute {compute}."),
            _ => format!("Compute decides: {compute}. For memory {memory}."),
        };
        Ok(Advice { shape: if fitting == last && self.current == WHOLE { WHOLE } else { fitting }, reason, need })
    }
}
