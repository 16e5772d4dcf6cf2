//! One round of reading: new time, older time, what was missing, and what is damaged.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use anyhow::Result;
use futures::StreamExt;
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{Day, SLOTS_PER_HOUR, Slot, overlap, slots_of};
use plimsoll_engine::usage::{SeriesKey, Usage};
use plimsoll_model::ContainerRole;
use plimsoll_store::{LATE_SLOTS, Span, StoredBlock};

use super::client::{Fault, QueryError, Resolution, When};
use super::plan::{self, Again, Batch};
use super::probe::Schema;
use super::queries::Queries;
use super::{Prometheus, promql, reader};
use crate::collector::Pass;

/// Pieces in flight, so that one is stored while the next is fetched.
const READ_AHEAD: usize = 3;
/// How often a round may halve a batch to find the namespace that fails.
const MOST_SPLITS: usize = 24;

pub struct Round<'a> {
    pub prometheus: &'a Prometheus,
    pub pass: &'a Pass<'a>,
    pub schema: &'a Schema,
}

impl Round<'_> {
    /// Returns the source's last failure, if there was one.
    pub async fn run(&self) -> Result<Option<QueryError>> {
        let pass = self.pass;
        let mut schedule = self.prometheus.schedule.lock().await;
        let is_retry_due = schedule.take_retry(pass.now);
        let mut batches = VecDeque::from(self.batches(schedule.take_late(pass.now), is_retry_due).await?);
        let pieces = || batches.iter().flat_map(|batch| &batch.pieces);
        let total = pieces().count();
        let is_history = pieces().any(|piece| piece.end - piece.start > LATE_SLOTS + SLOTS_PER_HOUR);
        let mut done = 0;
        let mut splits = 0;
        let mut failure = None;
        while let Some(mut batch) = batches.pop_front() {
            let stored = || {
                done += 1;
                pass.progress.send_modify(|progress| {
                    progress.reading = is_history.then_some((done as f64 / total as f64).min(1.0));
                    progress.writes += 1;
                });
            };
            let gaps_before = batch.span.gaps.clone();
            let error = self.read_batch(&mut batch, stored).await?;
            if !batch.span.gaps.without(&gaps_before).is_empty() {
                schedule.retry_soon(pass.now);
            }
            let Some(error) = error else { continue };
            let is_general =
                matches!(error.fault, Fault::Unavailable | Fault::Unauthorized) && !self.is_answering().await;
            if is_general {
                return Ok(Some(error));
            }
            if batch.namespaces.len() > 1 && error.fault != Fault::Partial && splits < MOST_SPLITS {
                splits += 1;
                let others = batch.namespaces.split_off(batch.namespaces.len() / 2);
                batches.extend([Batch { namespaces: others, ..batch.clone() }, batch]);
            } else {
                failure = Some(error.about(&batch.namespaces));
            }
        }
        let damaged = pass.store.damage.blocks();
        let mut tried = self.prometheus.repairs_tried.lock().await;
        if is_retry_due || !damaged.is_subset(&tried) {
            let mut days = BTreeMap::<_, Vec<_>>::new();
            for (id, day) in &damaged {
                days.entry((id.subject.namespace().to_owned(), *day)).or_default().push(id);
            }
            for ((namespace, day), ids) in days {
                self.repair(&namespace, day, &ids).await?;
            }
            *tried = damaged;
        }
        Ok(failure)
    }

    async fn is_answering(&self) -> bool {
        self.prometheus.client.query("vector(1)", When::Now, Resolution::Raw).await.is_ok()
    }

    /// How many containers run in each namespace.
    fn sizes(&self) -> BTreeMap<&String, usize> {
        let mut sizes = BTreeMap::new();
        for (id, workload) in self.pass.inventory.workloads.iter() {
            *sizes.entry(&id.namespace).or_default() += workload.pods.len().max(1) * workload.containers().count();
        }
        sizes
    }

    async fn batches(&self, is_late_due: bool, is_retry_due: bool) -> Result<Vec<Batch>> {
        let Prometheus { client, options, .. } = self.prometheus;
        let window = &self.pass.window;
        // Names everything that decides which series are read.
        let matchers = promql::selector("", &options.prometheus_matcher);
        let source = format!("{}{matchers} by {}", client.address(), self.schema.cadvisor);
        let mut spans = self.pass.store.spans().await?;
        spans.retain(|_, span| span.source == source);
        let namespaces = self.sizes().into_iter().map(|(name, size)| (name.clone(), (size, spans.remove(name))));
        let namespaces: BTreeMap<_, _> = namespaces.collect();

        let mut again = Again { is_late_due, ..Again::default() };
        if is_retry_due {
            let spans = namespaces.values().filter_map(|(_, span)| span.as_ref());
            let all: SlotSet = spans.flat_map(|span| span.gaps.ranges()).cloned().collect();
            again.refilled = self.queries(&[], 0..0).presence().refilled(&all.within(window)).await;
        }
        let blank = Span::new(window.end..window.end, source, self.schema.fidelity);
        Ok(plan::plan(namespaces, window, &Span { settled: Some(window.end - LATE_SLOTS), ..blank }, &again))
    }

    fn queries<'s>(&'s self, namespaces: &'s [String], slots: Range<Slot>) -> Queries<'s> {
        let workloads = namespaces.iter().flat_map(|name| self.pass.inventory.workloads.in_namespace(name));
        Queries {
            client: &self.prometheus.client,
            schema: self.schema,
            matchers: &self.prometheus.options.prometheus_matcher,
            copy_labels: &self.prometheus.options.prometheus_copy_label,
            namespaces,
            slots,
            resolution: Resolution::Raw,
            has_init_containers: workloads
                .flat_map(|workload| workload.containers())
                .any(|container| container.role != ContainerRole::App),
        }
    }

    /// Stops at the first piece that fails, and leaves in `batch` what is still to read.
    async fn read_batch(&self, batch: &mut Batch, mut stored: impl FnMut()) -> Result<Option<QueryError>> {
        let pass = self.pass;
        let Batch { namespaces, span, pieces } = batch;
        let queries = self.queries(namespaces, 0..0);
        let answers = futures::stream::iter(pieces.clone()).map(|slots| {
            let queries = Queries { slots, ..queries.clone() };
            async move { reader::read(&queries, pass.inventory).await }
        });
        let mut answers = answers.buffered(READ_AHEAD);
        while let Some(answer) = answers.next().await {
            let (usage, missing) = match answer {
                Ok(read) => read,
                Err(error) => return Ok(Some(error)),
            };
            let is_first = span.slots.is_empty();
            plan::advance(span, &pieces.remove(0), &missing, pass.window.end);
            if is_first {
                pass.store.record(&usage, namespaces, span).await?;
            } else if !pass.store.extend(&usage, namespaces, span).await? {
                // Someone has had the history forgotten, so the next round starts over.
                break;
            }
            stored();
        }
        Ok(None)
    }

    /// Replaces damaged blocks by their whole day, or leaves them as they are.
    async fn repair(&self, namespace: &String, day: Day, ids: &[&SeriesKey]) -> Result<()> {
        let Some(&size) = self.sizes().get(namespace) else { return Ok(()) };
        let mut repaired: Vec<_> = ids.iter().map(|&id| (id, Usage::unknown(slots_of(day)))).collect();
        let slots = overlap(&slots_of(day), &(slots_of(day).start..self.pass.window.end));
        let mut missing = SlotSet::default();
        for piece in plan::pieces(slots.clone(), size) {
            let queries = self.queries(std::slice::from_ref(namespace), piece);
            let Ok((usage, lacking)) = reader::read(&queries, self.pass.inventory).await else { return Ok(()) };
            for (id, whole) in &mut repaired {
                if let Some(part) = usage.get(id) {
                    whole.absorb(part);
                }
            }
            missing = missing.union(&lacking);
        }
        // What the source has lost since it was read may have held the peak.
        let known_gaps = self.pass.store.spans().await?.remove(namespace).map(|span| span.gaps).unwrap_or_default();
        let lost = missing.within(&self.pass.window).without(&known_gaps);
        if lost.ranges().iter().all(|gap| gap.end - gap.start <= SLOTS_PER_HOUR) {
            let block =
                |(id, usage): (&SeriesKey, Usage)| StoredBlock { id: id.clone(), day, bytes: usage.encode(day) };
            self.pass.store.put_blocks(&Vec::from_iter(repaired.into_iter().map(block))).await?;
            self.pass.progress.send_modify(|progress| progress.writes += 1);
        }
        Ok(())
    }
}
