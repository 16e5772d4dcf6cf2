//! Decides what to read next, in pieces of bounded size.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_engine::time::{SLOTS_PER_DAY, SLOTS_PER_HOUR, Slot, days_touched, overlap, slots_of};

const MAX_NAMESPACES: usize = 40;
/// Containers times slots, in one answer.
const MAX_POINTS: usize = 300_000;
/// The newest slots are read again, for samples that arrived late.
const REREAD_SLOTS: Slot = 2;

/// Namespaces that are read together.
#[derive(Debug, PartialEq)]
pub struct Batch {
    pub namespaces: Vec<String>,
    pub collected: Range<Slot>,
    /// Each borders on what is collected by then, so a failure leaves no hole: first new time, then older.
    pub pieces: Vec<Range<Slot>>,
}

/// `namespaces` gives each one's number of running containers and what has been collected of it.
pub fn plan(namespaces: BTreeMap<String, (usize, Option<Range<Slot>>)>, window: &Range<Slot>) -> Vec<Batch> {
    let mut batches: Vec<(Batch, usize)> = Vec::new();
    for (namespace, (containers, collected)) in namespaces {
        // What lies before the window does not matter, and leaving it out lets more namespaces share a batch.
        // What ends in the future was read by a clock that was ahead, so its last part was read too soon.
        let usable = collected
            .filter(|own| own.end > window.start && own.start < window.end && own.end <= window.end + REREAD_SLOTS);
        let collected = usable.map_or(window.end..window.end, |usable| usable.start.max(window.start)..usable.end);
        let has_room = |(batch, size): &&mut (Batch, usize)| {
            let points = (size + containers) * SLOTS_PER_DAY as usize;
            batch.collected == collected && batch.namespaces.len() < MAX_NAMESPACES && points <= MAX_POINTS
        };
        match batches.iter_mut().find(has_room) {
            Some((batch, size)) => {
                batch.namespaces.push(namespace);
                *size += containers;
            }
            None => batches.push((Batch { namespaces: vec![namespace], collected, pieces: Vec::new() }, containers)),
        }
    }
    let with_pieces = |(batch, containers): (Batch, usize)| {
        let length = (MAX_POINTS / containers.max(1)).max(SLOTS_PER_HOUR as usize);
        let Range { start, end } = batch.collected;
        let newer = if end < window.end { pieces(end - REREAD_SLOTS..window.end, length) } else { Vec::new() };
        let older = pieces(window.start..start, length).into_iter().rev();
        Batch { pieces: newer.into_iter().chain(older).collect(), ..batch }
    };
    batches.into_iter().map(with_pieces).filter(|batch| !batch.pieces.is_empty()).collect()
}

/// Cuts at midnight, where blocks end, and after every `length` slots.
fn pieces(slots: Range<Slot>, length: usize) -> Vec<Range<Slot>> {
    let days = days_touched(&slots).map(|day| overlap(&slots_of(day), &slots));
    days.flat_map(|day| day.clone().step_by(length).map(move |start| start..day.end.min(start + length as Slot)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Range<Slot> = 100..700;

    fn planned(namespaces: &[(usize, Option<Range<Slot>>)]) -> Vec<(usize, Vec<Range<Slot>>)> {
        let named = namespaces.iter().enumerate().map(|(index, known)| (index.to_string(), known.clone()));
        plan(named.collect(), &WINDOW).into_iter().map(|batch| (batch.namespaces.len(), batch.pieces)).collect()
    }

    #[test]
    fn a_first_read_goes_back_a_day_at_a_time() {
        assert_eq!(planned(&[(10, None), (10, Some(0..50))]), [(2, vec![576..700, 288..576, 100..288])]);
    }

    #[test]
    fn later_reads_ask_only_for_what_is_missing() {
        assert_eq!(planned(&[(10, Some(0..700))]), []);
        assert_eq!(planned(&[(10, Some(288..690))]), [(1, vec![688..700, 100..288])]);
    }

    #[test]
    fn a_huge_namespace_is_read_alone_and_in_shorter_pieces() {
        let batches = planned(&[(10, None), (5000, None)]);
        assert_eq!(batches.len(), 2);
        assert_eq!(batches[1].1.iter().map(|piece| piece.end - piece.start).max(), Some(60));
    }
}
