//! Decides what to read next, in pieces of bounded size.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{SLOTS_PER_DAY, SLOTS_PER_HOUR, Slot, days_touched, overlap, slots_of};
use plimsoll_store::{LATE_SLOTS, Span};

pub const MAX_NAMESPACES: usize = 40;
/// Containers times slots, in one answer.
const MAX_POINTS: usize = 300_000;
/// The newest slots are read again with each new one, for scrapes that were under way.
const REREAD_SLOTS: Slot = 2;

/// Namespaces that are read together.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub namespaces: Vec<String>,
    /// What is read of them so far. It has no slots until something is stored.
    pub span: Span,
    /// Each lies in or borders on what is collected by then, so a failure leaves nothing unread inside the span.
    pub pieces: Vec<Range<Slot>>,
}

/// What is read once more.
#[derive(Default)]
pub struct Again {
    /// Whether the slots that may have got late samples are.
    pub is_late_due: bool,
    /// Gaps for which the source has something now.
    pub refilled: SlotSet,
}

/// `namespaces` gives each one's number of running containers and what has been collected of it. `blank` names the
/// source, and ends where the window does.
pub fn plan(
    namespaces: BTreeMap<String, (usize, Option<Span>)>,
    window: &Range<Slot>,
    blank: &Span,
    again: &Again,
) -> Vec<Batch> {
    let mut batches: Vec<(Batch, usize)> = Vec::new();
    for (namespace, (containers, span)) in namespaces {
        let span = span.and_then(|span| usable(span, window, blank)).unwrap_or(blank.clone());
        let has_room = |(batch, size): &&mut (Batch, usize)| {
            let points = (size + containers) * SLOTS_PER_DAY as usize;
            batch.span == span && batch.namespaces.len() < MAX_NAMESPACES && points <= MAX_POINTS
        };
        match batches.iter_mut().find(has_room) {
            Some((batch, size)) => {
                batch.namespaces.push(namespace);
                *size += containers;
            }
            None => batches.push((Batch { namespaces: vec![namespace], span, pieces: Vec::new() }, containers)),
        }
    }
    let with_pieces = |(batch, containers): (Batch, usize)| {
        let Range { start, end } = batch.span.slots;
        let fresh = if end < window.end { end - REREAD_SLOTS } else { window.end };
        let unsettled = batch.span.settled.filter(|_| again.is_late_due).map_or(fresh, |settled| settled.max(start));
        let newer = fresh.min(unsettled)..window.end;
        let refilled = batch.span.gaps.intersection(&again.refilled).within(&(start..newer.start));
        let refilled = refilled.ranges().iter().flat_map(|gap| pieces(gap.clone(), containers));
        let older = pieces(window.start..start, containers).into_iter().rev();
        Batch { pieces: pieces(newer, containers).into_iter().chain(older).chain(refilled).collect(), ..batch }
    };
    batches.into_iter().map(with_pieces).filter(|batch| !batch.pieces.is_empty()).collect()
}

/// What lies before the window does not matter, and leaving it out lets more namespaces share a batch.
fn usable(span: Span, window: &Range<Slot>, blank: &Span) -> Option<Span> {
    let Range { start, end } = span.slots;
    // What ends in the future was read by a clock that was ahead, so its last part was read too soon.
    let is_usable =
        span.source == blank.source && end > window.start && start < window.end && end <= window.end + REREAD_SLOTS;
    // One slot stays as the sign that history began earlier, so that a hole at the window's edge is still a hole.
    let is_older = !SlotSet::of(start..window.start).without(&span.gaps).is_empty();
    let gaps = span.gaps.within(&(window.start..end));
    let slots = if is_older { window.start - 1..end } else { start.max(window.start)..end };
    is_usable.then_some(Span { gaps, slots, fidelity: blank.fidelity, ..span })
}

/// Takes in that `piece` was read at the time when `newest` was the last slot, and that the source lacked `missing`.
pub fn advance(span: &mut Span, piece: &Range<Slot>, missing: &SlotSet, newest: Slot) {
    // What an earlier read found is stored, even if the source has lost it since.
    let had = SlotSet::of(span.slots.clone()).without(&span.gaps);
    span.gaps = span.gaps.without(&SlotSet::of(piece.clone())).union(&missing.without(&had));
    let settled = span.settled.unwrap_or(Slot::MIN);
    if piece.start <= settled.max(span.slots.start) {
        span.settled = Some(settled.max(piece.end.min(newest - LATE_SLOTS)));
    }
    span.slots = span.slots.start.min(piece.start)..span.slots.end.max(piece.end);
}

/// Cuts at midnight, where blocks end, and wherever an answer for so many `containers` would grow too large.
pub fn pieces(slots: Range<Slot>, containers: usize) -> Vec<Range<Slot>> {
    let length = (MAX_POINTS / containers.max(1)).max(SLOTS_PER_HOUR as usize);
    let days = days_touched(&slots).map(|day| overlap(&slots_of(day), &slots));
    days.flat_map(|day| day.clone().step_by(length).map(move |start| start..day.end.min(start + length as Slot)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Range<Slot> = 100..700;

    fn span(slots: Range<Slot>) -> Span {
        Span { settled: Some(slots.end - LATE_SLOTS), ..Span::new(slots, String::new(), Default::default()) }
    }

    fn planned(namespaces: &[(usize, Option<Span>)], again: &Again) -> Vec<(usize, Vec<Range<Slot>>)> {
        let named = namespaces.iter().enumerate().map(|(index, known)| (index.to_string(), known.clone()));
        let batches = plan(named.collect(), &WINDOW, &span(700..700), again);
        batches.into_iter().map(|batch| (batch.namespaces.len(), batch.pieces)).collect()
    }

    #[test]
    fn a_first_read_goes_back_a_day_at_a_time() {
        let first = planned(&[(10, None), (10, Some(span(0..50)))], &Again { is_late_due: true, ..Again::default() });
        assert_eq!(first, [(2, vec![576..700, 288..576, 100..288])]);
    }

    #[test]
    fn later_reads_ask_for_what_is_missing_may_be_late_or_has_come_back() {
        assert_eq!(planned(&[(10, Some(span(0..700)))], &Again::default()), []);
        assert_eq!(planned(&[(10, Some(span(288..690)))], &Again::default()), [(1, vec![688..700, 100..288])]);
        let holed = Span { gaps: SlotSet::of(300..400), ..span(0..700) };
        let again = Again { is_late_due: true, refilled: SlotSet::of(350..500) };
        assert_eq!(planned(&[(10, Some(holed))], &again), [(1, vec![674..700, 350..400])]);
    }

    #[test]
    fn a_hole_stays_one_at_the_edge_of_the_window_and_time_before_any_history_is_none() {
        let holes = |gap: Range<Slot>| {
            let trimmed = usable(Span { gaps: SlotSet::of(gap), ..span(0..700) }, &WINDOW, &span(700..700)).unwrap();
            trimmed.holes(&WINDOW, &SlotSet::default()).pop()
        };
        assert_eq!([holes(50..200), holes(0..200)], [Some(100..200), None]);
    }

    #[test]
    fn only_time_that_was_never_seen_is_a_gap() {
        let mut advanced = Span { gaps: SlotSet::of(680..690), ..span(100..700) };
        advance(&mut advanced, &(674..720), &vec![676..685, 710..720].into(), 720);
        assert_eq!(
            (advanced.gaps.ranges(), advanced.settled, advanced.slots),
            (&[680..685, 710..720][..], Some(694), 100..720)
        );
    }

    #[test]
    fn a_huge_namespace_is_read_alone_and_in_shorter_pieces() {
        let batches = planned(&[(10, None), (5000, None)], &Again::default());
        assert_eq!(batches.len(), 2);
        assert_eq!(batches[1].1.iter().map(|piece| piece.end - piece.start).max(), Some(60));
    }
}
