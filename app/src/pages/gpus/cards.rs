//! A node's cards, each drawn as its slices.

use leptos::prelude::*;
use plimsoll_model::{GpuSlice, SliceState, format};

use crate::kit::*;

pub fn legend() -> AnyView {
    view! {
        <div class="legend">
            <span>{swatch("used")} "Busy"</span>
            <span>{swatch("daemons")} "Memory full"</span>
        </div>
    }
    .into_any()
}

pub fn drawn(cards: Vec<Vec<GpuSlice>>) -> AnyView {
    let card = |(index, slices): (usize, Vec<GpuSlice>)| {
        view! {
            <ul class="slices" aria-label=format!("Card {index}")>
                {slices.into_iter().map(slice).collect_view()}
            </ul>
        }
    };
    view! { <div class="gpu-cards">{cards.into_iter().enumerate().map(card).collect_view()}</div> }.into_any()
}

fn slice(GpuSlice { name, size, state, holders, busy, full, .. }: GpuSlice) -> AnyView {
    let holder = if state == SliceState::Held { holders.join(", ") } else { state.label().into() };
    let shares = [("used", "busy", busy), ("daemons", "full", full)].into_iter().filter(|_| state == SliceState::Held);
    let shares: Vec<_> = shares.filter_map(|(class, word, share)| Some((class, word, share?))).collect();
    let words = shares.iter().map(|&(_, word, share)| format!("{} {word}", format::percent(share)));
    let title = [name.clone(), holder.clone()]
        .into_iter()
        .filter(|part| !part.is_empty())
        .chain(words)
        .collect::<Vec<_>>()
        .join(", ");
    let pod = holder.split_once('/').map_or(&*holder, |(_, pod)| pod).to_owned();
    let meter = |(class, word, share): (&'static str, &str, f64)| {
        view! {
            <svg class="bar" role="img" aria-label=format!("{} {word}", format::percent(share))>
                {bar("allocatable", 1.0, 1.0)}
                {bar(class, share, 1.0)}
            </svg>
        }
    };
    view! {
        <li class=format!("{} eighths-{size}", state.key()) title=title>
            <strong>{name}</strong>
            <small>{pod}</small>
            {shares.into_iter().map(meter).collect_view()}
        </li>
    }
    .into_any()
}
