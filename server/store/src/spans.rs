//! Which time has been read for each namespace, and for which of it the source had nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{SLOTS_PER_HOUR, Slot};
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use crate::Store;

/// Remote write catches up for two hours, and after that a slot no longer changes.
pub const LATE_SLOTS: Slot = 2 * SLOTS_PER_HOUR + 2;

/// The unbroken time for which a namespace has been asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub slots: Range<Slot>,
    /// Where it was read from. Another source has to read it all again.
    pub source: String,
    pub fidelity: Fidelity,
    /// The slots before this were read when no more samples could come. `None` where gaps were not kept.
    #[serde(default)]
    pub settled: Option<Slot>,
    /// The slots for which the source had no series at all.
    #[serde(default)]
    pub gaps: SlotSet,
}

impl Span {
    /// One that lacks nothing.
    pub fn new(slots: Range<Slot>, source: String, fidelity: Fidelity) -> Self {
        Self { settled: Some(slots.end), slots, source, fidelity, gaps: SlotSet::default() }
    }

    /// The end of the newest slot for which the source had anything.
    pub fn known_until(&self) -> Slot {
        self.gaps.ranges().last().filter(|gap| gap.end >= self.slots.end).map_or(self.slots.end, |gap| gap.start)
    }

    /// The gaps of over an hour in `window` that lie inside known history, less what is `accepted`.
    pub fn holes(&self, window: &Range<Slot>, accepted: &SlotSet) -> Vec<Range<Slot>> {
        let is_inside = |gap: &&Range<Slot>| {
            let may_be_late = gap.end >= self.slots.end && gap.end - gap.start <= LATE_SLOTS + SLOTS_PER_HOUR;
            gap.start > self.slots.start && !may_be_late
        };
        let inside: SlotSet = self.gaps.ranges().iter().filter(is_inside).cloned().collect();
        let open = inside.within(window).without(accepted);
        open.ranges().iter().filter(|gap| gap.end - gap.start > SLOTS_PER_HOUR).cloned().collect()
    }
}

fn decode(row: &AnyRow) -> Result<Span> {
    Ok(Span {
        source: row.try_get(1)?,
        fidelity: serde_json::from_str(&row.try_get::<String, _>(2)?)?,
        slots: row.try_get(3)?..row.try_get(4)?,
        settled: Some(row.try_get(5)?).filter(|&slot: &Slot| slot != 0),
        gaps: serde_json::from_str(&row.try_get::<String, _>(6)?)?,
    })
}

impl Store {
    /// A damaged row counts as nothing read, so its namespace is read again.
    pub async fn spans(&self) -> Result<BTreeMap<String, Span>> {
        let sql = "SELECT namespace, source, fidelity, start_slot, end_slot, settled_slot, gaps
                   FROM collected_spans WHERE cluster = $1";
        let mut spans = BTreeMap::new();
        for row in sqlx::query(sql).bind(&self.cluster).fetch_all(&self.reader).await? {
            let namespace: String = row.try_get(0)?;
            let span = self.damage.note_row("collected spans", &namespace, decode(&row));
            spans.extend(span.ok().map(|span| (namespace, span)));
        }
        Ok(spans)
    }

    /// False if `must_exist` and a namespace has no span.
    pub(super) async fn put_spans(
        &self,
        connection: &mut AnyConnection,
        namespaces: &[String],
        span: &Span,
        must_exist: bool,
    ) -> Result<bool> {
        let sql = if must_exist {
            "UPDATE collected_spans SET source = $3, fidelity = $4, start_slot = $5, end_slot = $6, settled_slot = $7,
                 gaps = $8 WHERE cluster = $1 AND namespace = $2"
        } else {
            "INSERT INTO collected_spans (cluster, namespace, source, fidelity, start_slot, end_slot, settled_slot, \
            gaps)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (cluster, namespace) DO UPDATE
             SET source = $3, fidelity = $4, start_slot = $5, end_slot = $6, settled_slot = $7, gaps = $8"
        };
        let fidelity = serde_json::to_string(&span.fidelity)?;
        let gaps = serde_json::to_string(&span.gaps)?;
        for namespace in namespaces {
            let query = sqlx::query(sql).bind(&self.cluster).bind(namespace).bind(&span.source).bind(&fidelity);
            let query = query.bind(span.slots.start).bind(span.slots.end).bind(span.settled.unwrap_or(0)).bind(&gaps);
            if query.execute(&mut *connection).await?.rows_affected() == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_is_over_an_hour_inside_known_history_and_not_accepted() {
        let gaps = vec![0..100, 200..212, 300..313, 400..500, 970..1000].into();
        let span = Span { gaps, ..Span::new(0..1000, String::new(), Fidelity::Full) };
        assert_eq!(span.holes(&(0..1000), &SlotSet::default()), [300..313, 400..500]);
        assert_eq!(span.holes(&(0..1000), &vec![300..313, 400..495].into()), []);
        assert_eq!(span.known_until(), 970);
        let silent = Span { gaps: vec![100..101, 900..1000].into(), ..span };
        assert_eq!(silent.holes(&(0..1000), &SlotSet::default()).pop(), Some(900..1000));
    }
}
