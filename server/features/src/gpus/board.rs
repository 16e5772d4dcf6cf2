//! One node's cards, as their slices and who holds each.

use std::collections::BTreeMap;

use plimsoll_engine::inventory::{Pod, Workload};
use plimsoll_engine::mig::sizing::{COMPUTE, MEMORY};
use plimsoll_engine::mig::{CARDS, Hardware, Instance, MigCard, Shape, WHOLE, tally};
use plimsoll_engine::usage::WorkloadUsage;
use plimsoll_model::{GpuNode, GpuSlice, SliceState, WorkloadId};
use plimsoll_usage::series::{DeviceKey, FREE};

use super::slicers::Allocation;

#[derive(Clone, Default)]
pub struct Piece {
    pub shape: Shape,
    name: String,
    start: u8,
    /// Each as `namespace/pod`, with its workload where that is known.
    pub holders: Vec<(String, Option<WorkloadId>)>,
    busy: Option<f64>,
    full: Option<f64>,
}

#[derive(Clone)]
pub struct Board {
    pub hardware: Hardware,
    pub cards: Vec<Vec<Piece>>,
    notes: Vec<String>,
}

fn geometry(hardware: &Hardware) -> &'static MigCard {
    hardware.card.unwrap_or(&CARDS[0])
}

fn piece(hardware: &Hardware, profile: &str) -> Piece {
    Piece { shape: geometry(hardware).shape_named(profile).unwrap_or(WHOLE), name: profile.into(), ..Piece::default() }
}

/// By dcgm-exporter's newest readings, if they show what the node advertises.
fn measured(hardware: &Hardware, readings: &WorkloadUsage) -> Option<Vec<Vec<Piece>>> {
    let newest = readings.values().filter_map(|usage| Some(usage.points(MEMORY).next_back()?.0)).max()?;
    let mut cards = BTreeMap::<u8, BTreeMap<String, Piece>>::new();
    for (key, usage) in readings {
        let (Ok(key), Some(used)) = (serde_json::from_str::<DeviceKey>(key), usage.at(MEMORY, newest)) else {
            continue;
        };
        let other_piece =
            cards.entry(key.card).or_default().entry(key.instance).or_insert(piece(hardware, &key.profile));
        other_piece.holders.extend(key.holder.map(|name| (name, None)));
        other_piece.busy = usage.at(COMPUTE, newest);
        other_piece.full = usage.at(FREE, newest).map(|free| used / (used + free).max(1.0));
    }
    let mut cards: Vec<Vec<_>> = cards.into_values().map(|entries| entries.into_values().collect()).collect();
    let offered = hardware.slices.iter().flat_map(|(name, count)| vec![piece(hardware, name).shape; *count]);
    let offered = tally(offered.chain(vec![WHOLE; hardware.whole]));
    if !hardware.is_shared && tally(cards.iter().flatten().map(|piece| piece.shape)) != offered {
        return None;
    }
    for pieces in &mut cards {
        let mut places = geometry(hardware).arrange(&pieces.iter().map(|piece| piece.shape).collect::<Vec<_>>())?;
        for piece in pieces {
            piece.start = places.remove(places.iter().position(|place| place.shape == piece.shape)?).start;
        }
    }
    Some(cards)
}

fn of_instances(hardware: &Hardware, cards: Vec<Vec<Instance>>) -> Vec<Vec<Piece>> {
    let named = |instance: Instance| Piece {
        start: instance.start,
        ..piece(hardware, hardware.name_of(instance.shape).unwrap_or_default())
    };
    cards.into_iter().map(|instances| instances.into_iter().map(named).collect()).collect()
}

/// From the counts alone, spread evenly as the stock layouts are.
fn guessed(hardware: &Hardware) -> Vec<Vec<Piece>> {
    let card = geometry(hardware);
    let Some(wanted) = hardware.tally().filter(|_| !hardware.is_shared) else {
        return vec![vec![piece(hardware, "")]; hardware.cards];
    };
    of_instances(hardware, card.pack(&wanted, hardware.cards.max(card.fewest(&wanted))).unwrap_or_default())
}

impl Board {
    /// `allocations` are the node's, where an operator cuts the slices.
    pub fn new(
        hardware: Hardware,
        readings: &WorkloadUsage,
        allocations: Option<Vec<&Allocation>>,
        holders: &[(&Workload, &Pod)],
    ) -> Self {
        let (mut cards, note) = match (allocations, measured(&hardware, readings)) {
            (Some(allocations), _) => {
                let count = allocations
                    .iter()
                    .map(|allocation| usize::from(allocation.card) + 1)
                    .fold(hardware.cards, usize::max);
                let mut cards = vec![Vec::new(); count];
                // An RTX PRO 6000 counts three units to a slice.
                let unit = if geometry(&hardware).words.contains(&"RTX") { 3 } else { 1 };
                for allocation in allocations {
                    let placed = Piece {
                        start: (allocation.start / unit).min(7),
                        holders: vec![(allocation.holder.clone(), None)],
                        ..piece(&hardware, &allocation.profile)
                    };
                    cards[usize::from(allocation.card)].push(placed);
                }
                (cards, None)
            }
            (_, Some(cards)) => {
                (cards, (!hardware.slices.is_empty()).then_some("Positions on each card are inferred."))
            }
            _ => (
                guessed(&hardware),
                Some("Cards, positions and holders are inferred, for want of matching dcgm-exporter readings."),
            ),
        };
        let named = |(workload, pod): &(&Workload, &Pod)| {
            (format!("{}/{}", workload.id.namespace, pod.name), Some(workload.id.clone()))
        };
        for piece in cards.iter_mut().flatten() {
            piece.holders = holders
                .iter()
                .map(named)
                .filter(|holder| piece.holders.iter().any(|seen| seen.0 == holder.0))
                .collect();
        }
        for holder in holders {
            let name = named(holder);
            let claims = &holder.1.shape.gpus;
            let seen = cards.iter().flatten().filter(|piece| piece.holders.contains(&name)).count();
            for claim in claims.iter().flat_map(|gpu_claim| vec![gpu_claim; gpu_claim.count]).skip(seen) {
                let shape = piece(&hardware, hardware.granted(claim).unwrap_or_default()).shape;
                let fitting = cards
                    .iter_mut()
                    .flatten()
                    .filter(|piece| hardware.is_shared || (piece.shape == shape && piece.holders.is_empty()));
                if let Some(piece) = fitting.min_by_key(|piece| piece.holders.len()) {
                    piece.holders.push(name.clone());
                }
            }
        }
        let traits = [
            (hardware.card.is_none(), "This card has no MIG."),
            (hardware.is_shared, "Its cards are shared by time-slicing or MPS."),
            (
                hardware.card.is_some() && hardware.tally().is_none(),
                "It has media or compute instances, which are not drawn.",
            ),
        ];
        let notes = traits
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, word)| word)
            .chain(note)
            .map(String::from)
            .collect();
        Self { hardware, cards, notes }
    }

    /// The same node with these shapes on its cards, and no pods.
    pub fn repartitioned(&self, layouts: &[Vec<Shape>]) -> Self {
        let cards = layouts.iter().filter_map(|layout| geometry(&self.hardware).arrange(layout)).collect();
        Self { hardware: self.hardware.clone(), cards: of_instances(&self.hardware, cards), notes: Vec::new() }
    }

    fn slices(&self, pieces: &[Piece]) -> Vec<GpuSlice> {
        let card = geometry(&self.hardware);
        let size = |shape| card.profile(shape).memory_slices;
        let end = card.profile(WHOLE).memory_slices;
        let slice = |piece: &Piece, slices: u8, state| GpuSlice {
            name: if piece.shape == WHOLE { "whole".into() } else { piece.name.clone() },
            start: piece.start * (8 / end),
            size: slices * (8 / end),
            state,
            holders: piece.holders.iter().map(|holder| holder.0.clone()).collect(),
            busy: piece.busy,
            full: piece.full,
        };
        let mut slices = Vec::new();
        let mut at = 0;
        while at < end {
            let (length, drawn) = match pieces.iter().find(|piece| piece.start == at) {
                Some(piece) => (
                    size(piece.shape),
                    slice(
                        piece,
                        size(piece.shape),
                        if piece.holders.is_empty() { SliceState::Free } else { SliceState::Held },
                    ),
                ),
                None => {
                    let gap =
                        pieces.iter().map(|piece| piece.start).filter(|&start| start > at).fold(end, u8::min) - at;
                    let state = if card.starts(0).any(|start| start == at) {
                        SliceState::Unpartitioned
                    } else {
                        SliceState::Stranded
                    };
                    (gap, slice(&Piece { start: at, ..Piece::default() }, gap, state))
                }
            };
            slices.push(drawn);
            at += length;
        }
        slices
    }

    pub fn drawn(&self, name: &str) -> GpuNode {
        let cards = self.cards.iter().map(|pieces| self.slices(pieces)).collect();
        GpuNode {
            name: name.into(),
            product: self.hardware.product.replace('-', " "),
            notes: self.notes.clone(),
            cards,
            node_pool: None,
        }
    }
}
