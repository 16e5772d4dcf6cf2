//! A cluster's inventory and usage in one file. docs/storage.md describes the format.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use plimsoll_cluster::{Json, NamespaceFilter, ObjectCache, SectionKey, SectionState, Trimmed};
use plimsoll_common::archive::{Format, base64_bytes};
use plimsoll_common::clock::Clock;
use plimsoll_engine::time::{Day, Slot, slot_at};
use plimsoll_engine::usage::SeriesKey;
use plimsoll_model::{Check, DataOrigin, Term};
use plimsoll_store::{Span, Store, StoredBlock};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::instance::LONG_TERM_DAYS;
use crate::{Instance, Source};

const FORMAT: Format = Format { name: "snapshot", version: 1, most_line_bytes: 16 << 20, most_bytes: 16 << 30 };
const BLOCKS_PER_TRANSACTION: usize = 500;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub cluster: String,
    /// Unix seconds: the snapshot's own "now".
    pub taken_at: i64,
    pub long_term_days: u32,
    pub origin: DataOrigin,
    /// Whether some namespaces were left out.
    #[serde(default)]
    pub partial: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    /// The objects that follow belong to this section. One that was never listed is unknown, not empty.
    Section {
        key: SectionKey,
        state: SectionState,
        listed: bool,
    },
    Object(Value),
    Span {
        namespace: String,
        span: Span,
    },
    Block {
        id: SeriesKey,
        day: Day,
        #[serde(with = "base64_bytes")]
        bytes: Vec<u8>,
    },
    Check(Check),
    End,
}

/// Writes what `instance` knows. The file appears whole or not at all.
pub async fn write(instance: &Instance, path: &Path) -> Result<()> {
    let results = instance.recompute().await?;
    let origin = if instance.origin() == DataOrigin::Demo { DataOrigin::Demo } else { DataOrigin::Snapshot };
    let header = Header {
        cluster: instance.cluster.clone(),
        taken_at: results.now,
        long_term_days: results.long_term_days,
        origin,
        partial: instance.is_partial,
    };
    let mut writer = FORMAT.create(path, header)?;

    for (key, section) in instance.cache.settled().await.iter() {
        let objects = section.objects();
        writer.add(&Record::Section { key: key.clone(), state: section.state.clone(), listed: objects.is_some() })?;
        objects.into_iter().flatten().try_for_each(|object| writer.add(&Record::Object(object)))?;
    }
    let accepted = instance.accepted_holes().await?;
    for (namespace, mut span) in instance.store.spans().await? {
        if results.namespaces.get(&namespace).is_some() {
            // Only the window's blocks are saved, so only the window may count as read.
            let horizon = results.horizon(&namespace);
            span.slots.start = span.slots.start.max(horizon.window(Term::Long).start);
            // A snapshot holds no acceptances, so what was accepted is no gap in it.
            span.gaps = span.gaps.within(&span.slots).without(&accepted);
            writer.add(&Record::Span { namespace, span })?;
        }
    }
    // Nodes, GPUs, traffic and buffers have subjects of their own.
    let namespaces: BTreeSet<_> = results.namespaces.names().chain([""]).collect();
    for subject in instance.store.subjects().await?.iter().filter(|subject| namespaces.contains(subject.namespace())) {
        let window = results.horizon(subject.namespace()).window(Term::Long);
        for StoredBlock { id, day, bytes } in instance.store.blocks(subject, &window).await? {
            writer.add(&Record::Block { id, day, bytes })?;
        }
    }
    let checks = instance.progress.borrow().checks.clone();
    checks.into_iter().try_for_each(|check| writer.add(&Record::Check(check)))?;
    writer.finish()
}

/// Before the year 3000, which keeps arithmetic on times from overflowing.
fn is_plausible(slot: Slot) -> bool {
    (0..108_000_000).contains(&slot)
}

pub fn read(path: &Path) -> Result<(Header, impl Iterator<Item = Result<Record>> + use<>)> {
    let (header, records) = FORMAT.read::<Header, Record>(path)?;
    let is_sound = LONG_TERM_DAYS.contains(&header.long_term_days.into())
        && header.taken_at > 0
        && is_plausible(slot_at(header.taken_at));
    ensure!(is_sound, "the snapshot's header is damaged: its time or term is out of range");
    Ok((header, records))
}

/// Loads records into `store` and a cache of their own.
pub async fn restore(
    header: Header,
    records: impl Iterator<Item = Result<Record>>,
    filter: &NamespaceFilter,
    store: Store,
    clock: Clock,
) -> Result<Instance> {
    let cache = ObjectCache::default();
    let mut section = None;
    let mut blocks = Vec::new();
    let mut checks = Vec::new();
    let mut namespaces = BTreeSet::new();
    for record in records {
        match record? {
            Record::Section { key, state, listed } => {
                ensure!(state != SectionState::Syncing, "the snapshot is damaged: {} was never read", key.kind.kind);
                if listed {
                    cache.replace(&key, Vec::new());
                }
                cache.set_state(&key, state);
                section = Some(key);
            }
            Record::Object(object) if filter.allows(object.namespace()) => {
                let key = section.as_ref().context("the snapshot is damaged: an object comes before any section")?;
                cache.put(key, Trimmed::new(&key.kind, &object));
                namespaces.insert(object.namespace().to_owned());
            }
            Record::Block { id, day, bytes } if filter.allows(id.subject.namespace()) => {
                blocks.push(StoredBlock { id, day, bytes });
                if blocks.len() == BLOCKS_PER_TRANSACTION {
                    store.put_blocks(&std::mem::take(&mut blocks)).await?;
                }
            }
            Record::Object(object) => _ = namespaces.insert(object.namespace().to_owned()),
            Record::Block { .. } => {}
            Record::Span { namespace, span } => {
                let mut times = span.gaps.ranges().iter().flat_map(|gap| [gap.start, gap.end]).chain(span.settled);
                ensure!(
                    is_plausible(span.slots.end) && times.all(is_plausible),
                    "the snapshot is damaged: usage of {namespace} has no real time"
                );
                store.record(&Default::default(), &[namespace], &span).await?;
            }
            Record::Check(check) => checks.push(check),
            Record::End => {
                filter.ensure_matched(namespaces.iter().map(String::as_str).filter(|name| !name.is_empty()))?;
                store.put_blocks(&blocks).await?;
                let source = Source::Frozen { origin: header.origin, at: header.taken_at };
                let mut instance = Instance::new(header.cluster, source, clock, header.long_term_days, cache, store);
                instance.is_partial = header.partial || filter.is_partial();
                instance.progress.send_modify(|progress| progress.checks = checks);
                return Ok(instance);
            }
        }
    }
    bail!("the snapshot is cut short: it has no end record")
}
