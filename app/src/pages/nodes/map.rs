//! Every node as a small tile that fills up with what is requested on it.

use leptos::prelude::*;
use plimsoll_model::{Fate, NodeCell, format};

use super::node_link;
use crate::kit::*;

/// With more nodes than this, the tiles are drawn small.
const ROOMY: usize = 200;

pub fn card(mut cells: Vec<NodeCell>) -> AnyView {
    cells.sort_by(|a, b| a.pool.cmp(&b.pool));
    let is_dense = cells.len() > ROOMY;
    let pools = cells.chunk_by(|a, b| a.pool == b.pool).map(|cells| {
        view! {
            <div>
                <h3>{cells[0].pool.clone()} <small>{format::count(cells.len(), "node")}</small></h3>
                <div class="node-map" class:dense=is_dense aria-hidden="true">{cells.iter().map(cell).collect_view()}</div>
            </div>
        }
    });
    let outline =
        |fate: Fate| view! { <span><span class=format!("outline {}", fate.key())></span> {fate.label()}</span> };
    let legend = view! {
        <div class="legend">
            <span>{swatch("used")} "CPU requested"</span>
            <span>{swatch("daemons")} "Memory requested"</span>
            {outline(Fate::Today)}
            {outline(Fate::AfterSizing)}
        </div>
    };
    let pools = pools.collect_view();
    view! { <Card title="Node map" aside=legend.into_any()><div class="card-body">{pools}</div></Card> }.into_any()
}

/// The table of nodes has the same links, for keyboards and screen readers.
fn cell(cell: &NodeCell) -> AnyView {
    let [cpu, memory] = cell.requested;
    let title = format!("{}: {cpu}% of CPU and {memory}% of memory requested", cell.name);
    let level = |class: &'static str, x: &'static str, percent: u8| {
        view! { <rect class=class x=x y=format!("{}%", 100 - percent) width="46%" height=format!("{percent}%") /> }
    };
    view! {
        <a href=node_link(&cell.name) class=cell.fate.map(Fate::key) title=title tabindex="-1">
            <svg class="bar">{level("used", "0", cpu)} {level("daemons", "54%", memory)}</svg>
        </a>
    }
    .into_any()
}
