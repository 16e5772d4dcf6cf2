//! Holes in stored usage, accepting them, and throwing wrong usage away.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_common::{clock, input, internal};
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{SLOT_SECONDS, Slot, days_before, slot_start};
use plimsoll_engine::usage::Column;
use plimsoll_model::services::History;
use plimsoll_model::{AppError, AppResult, AuditEntry, Caller, Forgetting, Hole, HoleAcceptance, Role};
use plimsoll_store::{Batch, Document, Span, audit};
use serde::{Deserialize, Serialize};

use crate::Instance;
use crate::instance::identity::OtherCluster;

#[derive(Default, Serialize, Deserialize)]
struct AcceptedHoles(SlotSet);

impl Document for AcceptedHoles {
    const COLLECTION: &str = "accepted-holes";

    fn name(&self) -> String {
        String::new()
    }
}

impl Instance {
    pub async fn accepted_holes(&self) -> Result<SlotSet> {
        Ok(self.store.get_or_rebuild::<AcceptedHoles>("").await?.unwrap_or_default().0)
    }

    /// By their start and end, with their namespaces.
    async fn open_holes(&self) -> Result<BTreeMap<(Slot, Slot), Vec<String>>> {
        self.find_unrecorded_gaps().await?;
        let accepted = self.accepted_holes().await?;
        let mut holes = BTreeMap::<_, Vec<_>>::new();
        let window = days_before(self.now() / SLOT_SECONDS, self.long_term_days);
        for (namespace, span) in self.store.spans().await? {
            for hole in span.holes(&days_before(span.slots.end, self.long_term_days), &accepted) {
                if span.slots.end > window.start {
                    holes.entry((hole.start, hole.end)).or_default().push(namespace.clone());
                }
            }
        }
        Ok(holes)
    }

    /// Gives the spans that were stored without their gaps the slots in which no container has usage. They lack
    /// RSS and exit codes too, so all of them counts as unsettled, and is read once more.
    pub(crate) async fn find_unrecorded_gaps(&self) -> Result<()> {
        let mut spans = self.store.spans().await?;
        spans.retain(|_, span| span.settled.is_none());
        let Some(end) = spans.values().map(|span| span.slots.end).max().filter(|_| self.is_live()) else {
            return Ok(());
        };
        let window = days_before(end, self.long_term_days);
        let mut empty = SlotSet::of(window.clone());
        for subject in self.store.subjects().await?.iter().filter(|subject| spans.contains_key(subject.namespace())) {
            let Some(slots) = empty.hull() else { break };
            for usage in self.store.series(subject, &slots).await?.values() {
                empty = empty.without(&usage.points(Column::MemoryMax).map(|(slot, _)| slot).collect());
            }
        }
        for (namespace, span) in spans {
            let slots = span.slots.start.max(window.start).min(span.slots.end)..span.slots.end;
            let span = Span { gaps: empty.within(&slots), settled: Some(slots.start), slots, ..span };
            self.store.extend(&BTreeMap::new(), &[namespace], &span).await?;
        }
        Ok(())
    }

    /// Another cluster's kubeconfig may lead to the same name in the database.
    async fn require_own_history(&self, caller: &Caller) -> AppResult<()> {
        input::require_everywhere(caller, Role::Admin)?;
        let confirmed = self.confirm_identity(&self.cache.settled().await, false).await;
        confirmed.map_err(|error| match error.is::<OtherCluster>() {
            true => AppError::Conflict(format!("Nothing was done: {error}. {}", OtherCluster::FIX)),
            false => internal(error),
        })
    }

    pub(super) fn note_edit(&self) {
        self.progress.send_modify(|progress| progress.writes += 1);
    }
}

#[async_trait]
impl History for Instance {
    async fn holes(&self, caller: &Caller) -> AppResult<Vec<Hole>> {
        input::require_everywhere(caller, Role::Viewer)?;
        let shown = |((start, end), namespaces)| {
            let [start, end] = [start, end].map(|slot| clock::moment(slot_start(slot)));
            Hole { start, end, namespaces }
        };
        Ok(self.open_holes().await.map_err(internal)?.into_iter().map(shown).collect())
    }

    async fn accept(&self, caller: &Caller, hole: &HoleAcceptance) -> AppResult<()> {
        self.require_own_history(caller).await?;
        let start = clock::parse(&hole.start).map_err(AppError::Invalid)?;
        let start = start.ok_or_else(|| AppError::Invalid("Name the start of the hole.".into()))?;
        let holes = self.open_holes().await.map_err(internal)?.into_keys();
        let found = holes.filter(|&(value, _)| slot_start(value) == clock::seconds(&start)).max();
        let (from, to) = found.ok_or_else(|| AppError::NotFound(format!("No open hole starts at {start}.")))?;
        let accepted = self.accepted_holes().await.map_err(internal)?.union(&SlotSet::of(from..to));
        let entry = AuditEntry {
            after: format!("from {start} to {}", clock::moment(slot_start(to))),
            ..audit::entry(&self.clock, caller, "history.hole-accepted", "Hole in history")
        };
        self.store.commit(Batch::default().put(&AcceptedHoles(accepted)).audit(entry)).await.map_err(internal)?;
        self.note_edit();
        Ok(())
    }

    async fn forget(&self, caller: &Caller, what: &Forgetting) -> AppResult<()> {
        self.require_own_history(caller).await?;
        if !self.is_live() {
            return Err(AppError::Conflict(
                "There is no cluster to read usage from again, so none is forgotten.".into(),
            ));
        }
        let name = input::line("namespace", &what.namespace, 63)?.to_lowercase();
        let namespace = Some(name.as_str()).filter(|&name| name != "*");
        let entry = AuditEntry {
            namespace: namespace.unwrap_or_default().into(),
            ..audit::entry(
                &self.clock,
                caller,
                "history.forgotten",
                format!("Usage of {}", namespace.unwrap_or("all namespaces")),
            )
        };
        if !self.store.forget_usage(namespace, entry).await.map_err(internal)? {
            return Err(AppError::NotFound(format!("No usage is stored for {name}.")));
        }
        self.note_edit();
        Ok(())
    }
}
