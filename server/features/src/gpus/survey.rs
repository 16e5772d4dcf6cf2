//! Every GPU node's board and every GPU container's advice, for one generation of results.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use plimsoll_changes::objects::field;
use plimsoll_cluster::{Address, Json, Kind, Sections};
use plimsoll_engine::inventory::{GpuClaim, Pod, Workload};
use plimsoll_engine::mig::sizing::{COMPUTE, DECLARED_NEED, DECLARED_WEIGHTS, MEMORY, Subject, margin};
use plimsoll_engine::mig::{CARDS, Hardware, Shape, WHOLE};
use plimsoll_engine::stats::{Sorted, known, peak};
use plimsoll_engine::time::{SLOT_SECONDS, Slot, slot_at};
use plimsoll_engine::typed;
use plimsoll_engine::usage::{self, Usage};
use plimsoll_model::{Basis, Field, GIB, GpuWorkload, Term, format};
use plimsoll_usage::{Instance, Results};

use super::board::Board;
use super::{GpuOptions, slicers};

/// Most of a daily cycle.
const MIN_OBSERVED_SECONDS: i64 = 20 * 3600;
const MIN_RUNS: usize = 3;
/// A device's reading is shown for this long.
const FRESH_SLOTS: Slot = 3;
const IDLE_SHARE: f64 = 0.01;

pub struct Sized {
    pub row: GpuWorkload,
    /// A node that it runs on, or could.
    pub node: Option<String>,
    pub current: Shape,
    pub advised: Option<Shape>,
}

pub struct Survey {
    pub results: Arc<Results>,
    pub basis: Basis,
    pub boards: BTreeMap<String, Board>,
    pub sized: Vec<Sized>,
    /// The operator that cuts slices on demand, if one is installed.
    pub slicer: Option<&'static str>,
}

/// An annotation of the workload, or of its pod template, in bytes.
fn declared(sections: &Sections, workload: &Workload, name: &str) -> Result<Option<f64>, String> {
    let kind = Kind { api_version: workload.api_version.clone().into(), kind: workload.id.kind.clone().into() };
    let address = Address { kind, namespace: workload.id.namespace.clone(), name: workload.id.name.clone() };
    let object = sections.object(&address).unwrap_or_default();
    let path = workload.template.as_ref().map_or(&[][..], |template| template.path);
    let template: Vec<_> = path[..path.len().saturating_sub(1)].iter().map(|&step| step.into()).collect();
    let text = [&object, field(&object, &template)].into_iter().find_map(|object| object.annotation(name));
    let spelled = typed::parse(Field::MemoryLimit, text.unwrap_or_default())
        .map_err(|cause| format!("Its annotation {name} cannot be read: {cause}."))?;
    Ok(spelled.and_then(|spelled| plimsoll_engine::quantity::parse(&spelled).ok()))
}

impl Survey {
    pub async fn new(instance: &Instance, results: Arc<Results>, basis: Basis, options: &GpuOptions) -> Result<Self> {
        let sections = instance.cache.read().clone();
        let inventory = results.inventory.clone();
        let slicer = slicers::installed(&sections);
        let allocations = slicers::allocations(&sections);
        let mut survey = Self { results, basis, boards: BTreeMap::new(), sized: Vec::new(), slicer };
        let mut holders = BTreeMap::<&str, Vec<(&Workload, &Pod)>>::new();
        let has_gpus = |workload: &&Workload| {
            let mut shapes = workload.pods.iter().map(|pod| &pod.shape).chain(workload.shape());
            shapes.any(|shape| !shape.gpus.is_empty())
        };
        let workloads: Vec<_> = inventory.workloads.values().filter(has_gpus).collect();
        for &workload in &workloads {
            for pod in workload.active_pods().filter(|pod| !pod.shape.gpus.is_empty()) {
                holders.entry(pod.node.as_deref().unwrap_or_default()).or_default().push((workload, pod));
            }
        }
        let now = slot_at(instance.now());
        for (name, hardware) in
            inventory.nodes.iter().flatten().filter_map(|(name, node)| Some((name, Hardware::of(node)?)))
        {
            let readings =
                instance.store.series(&usage::Subject::NodeGpus(name.clone()), &(now - FRESH_SLOTS..now + 2)).await?;
            let allocated = slicer
                .and(hardware.card)
                .map(|_| allocations.iter().filter(|allocation| allocation.node == *name).collect());
            let board = Board::new(hardware, &readings, allocated, holders.get(&**name).map_or(&[], Vec::as_slice));
            survey.boards.insert(name.clone(), board);
        }
        for workload in workloads {
            let is_over = workload.active_pods().next().is_none() && matches!(&*workload.id.kind, "Job" | "Pod");
            let Some(shape) = workload.shape().filter(|shape| !shape.gpus.is_empty() && !is_over) else { continue };
            let window = survey.results.horizon(&workload.id.namespace).window(Term::Long);
            let usage = instance.store.series(&usage::Subject::WorkloadGpus(workload.id.clone()), &window).await?;
            let unknown = Usage::unknown(window);
            let size = |claim: &GpuClaim| {
                survey.size(workload, claim, usage.get(&claim.container).unwrap_or(&unknown), &sections, options)
            };
            let sized: Vec<_> = shape.gpus.iter().map(size).collect();
            survey.sized.extend(sized);
        }
        Ok(survey)
    }

    /// Where its pods run, or else the nodes that offer what it asks for.
    fn homes(&self, workload: &Workload, claim: &GpuClaim) -> Vec<(&String, &Hardware)> {
        let running = workload.active_pods().filter_map(|pod| self.boards.get_key_value(pod.node.as_ref()?));
        let mut homes: Vec<_> = running.collect();
        if homes.is_empty() {
            let is_fitting = |name: &str| {
                let node = self.results.inventory.nodes.as_ref()?.get(name)?;
                let is_offered = self.slicer.is_some() || node.extended.get(&claim.resource) > Some(&0.0);
                Some(is_offered && workload.shape()?.placement.nodes.allows(name, node))
            };
            homes.extend(self.boards.iter().filter(|(name, _)| is_fitting(name) == Some(true)));
        }
        homes.into_iter().map(|(name, board)| (name, &board.hardware)).collect()
    }

    fn obstacle(&self, workload: &Workload, homes: &[(&String, &Hardware)], usage: &Usage) -> Option<String> {
        let horizon = self.results.horizon(&workload.id.namespace);
        let shape = workload.shape()?;
        let slots: Vec<_> = usage.points(MEMORY).map(|(slot, _)| slot).collect();
        let observed = slots.len() as i64 * SLOT_SECONDS;
        let runs = slots.chunk_by(|a, b| b - a == 1).count();
        let largest = CARDS.iter().map(|card| f64::from(card.nominal_gb) * GIB).reduce(f64::max);
        let Some((_, first)) = homes.first() else { return Some("No node that Plimsoll sees offers its GPU.".into()) };
        Some(match () {
            () if shape.gpus.iter().map(|gpu_claim| gpu_claim.count).sum::<usize>() > 1 => {
                "Its pods hold several GPUs, and slices cannot work together.".into()
            }
            () if homes.iter().any(|(_, home)| home.is_shared) => {
                "Its card is shared, so the usage is not its own.".into()
            }
            () if homes.iter().any(|(_, other)| {
                other.card != first.card
                    || other.is_single != first.is_single
                    || other.granted(&shape.gpus[0]) != first.granted(&shape.gpus[0])
            }) =>
            {
                "It runs on several kinds of card or slice. Select one.".into()
            }
            () if first.card.is_none() => "Its card has no MIG.".into(),
            () if first.granted(&shape.gpus[0]).is_some_and(|name| !name.ends_with("gb")) => {
                "Its profile has media or graphics engines, whose use is not measured.".into()
            }
            () if horizon.collected.is_none_or(|range| range.start > usage.slots().start) => {
                "Its history is not read whole, and a peak could lie in the rest.".into()
            }
            () if usage.is_damaged => "Some of its stored usage is damaged, and a peak could lie there.".into(),
            () if peak(usage.column(MEMORY)) > largest => {
                "Its recorded peak is more memory than any card has, so the source of its usage is at fault.".into()
            }
            () if slots.is_empty() => "No GPU usage is recorded for it, which is not the same as none used.".into(),
            () if observed >= MIN_OBSERVED_SECONDS || (workload.runs_to_completion() && runs >= MIN_RUNS) => {
                return None;
            }
            () => format!(
                "Its usage covers {}, and {} are needed.",
                format::duration(observed),
                format::duration(MIN_OBSERVED_SECONDS)
            ),
        })
    }

    fn size(
        &self,
        workload: &Workload,
        claim: &GpuClaim,
        usage: &Usage,
        sections: &Sections,
        options: &GpuOptions,
    ) -> Sized {
        let homes = self.homes(workload, claim);
        let window = self.results.horizon(&workload.id.namespace).window(self.basis.term);
        let hardware = homes.first().map(|(_, home)| *home);
        let held = hardware.map_or(claim.profile(), |hardware| hardware.granted(claim));
        let current = hardware.and_then(|hardware| hardware.card?.shape_named(held?)).unwrap_or(WHOLE);
        let profiles = hardware.map(Hardware::profiles).unwrap_or_default();
        let advice = self.obstacle(workload, &homes, usage).map_or(Ok(()), Err).and_then(|()| {
            let subject = Subject {
                profiles: &profiles,
                current,
                usage,
                compute_window: window.clone(),
                profile: self.basis.profile,
                margin: margin(options.gpu_memory_margin_percent, usage),
                server: claim.server,
                declared_need: declared(sections, workload, DECLARED_NEED)?,
                declared_weights: declared(sections, workload, DECLARED_WEIGHTS)?,
            };
            let advice = subject.advise()?;
            if advice.shape < current && !self.results.horizon(&workload.id.namespace).holes.is_empty() {
                return Err("History has a hole in which a peak could lie, so no smaller slice is advised.".into());
            }
            Ok(advice)
        });
        let advised = advice.as_ref().ok().map(|advice| advice.shape);
        let changes = advised.is_some_and(|advised| advised != current);
        let [compute, memory] = [COMPUTE, MEMORY].map(|column| Sorted::new(known(usage.within(column, &window))));
        let is_long_enough = compute.count() as i64 * SLOT_SECONDS >= MIN_OBSERVED_SECONDS;
        let [compute, memory] = [compute, memory].map(|sorted| sorted.box_stats());
        let share =
            advice.as_ref().ok().and_then(|advice| Some(advice.need / GIB / profiles.get(advice.shape)?.usable_gib?));
        let row = GpuWorkload {
            namespace: workload.id.namespace.clone(),
            kind: workload.id.kind.clone(),
            workload: workload.id.name.clone(),
            container: claim.container.clone(),
            card: hardware.map(|hardware| hardware.product.replace('-', " ")),
            current: match held {
                None if hardware.is_some_and(|hardware| hardware.is_shared) => "a shared card".into(),
                None => format::count(claim.count, "whole card"),
                Some(name) if claim.count == 1 => name.into(),
                Some(name) => format!("{} × {name}", claim.count),
            },
            profile: hardware.zip(advised).and_then(|(hardware, shape)| hardware.name_of(shape)).map(String::from),
            changes,
            server_flag: claim
                .server
                .zip(share)
                .filter(|_| changes)
                .map(|(server, share)| format!("{}: {}", server.name(), server.flag(share.min(0.95)))),
            reason: advice.map_or_else(|why| why, |advice| advice.reason),
            pods: workload.active_pods().count(),
            // Compute alone may be a frozen metric, so memory must have stood still too.
            idle: is_long_enough
                && compute
                    .zip(memory)
                    .is_some_and(|(busy, held)| busy.max < IDLE_SHARE && held.max - held.min <= held.max * IDLE_SHARE),
            compute,
            memory,
        };
        Sized { row, node: homes.first().map(|(name, _)| name.to_string()), current, advised }
    }
}
