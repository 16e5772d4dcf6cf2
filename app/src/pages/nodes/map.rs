//! Every node as a small tile that fills up with what is requested on it.

use html_escape::encode_double_quoted_attribute as escaped;
use leptos::prelude::*;
use plimsoll_model::{Fate, NodeCell, format};

use super::node_link;
use crate::kit::*;

/// With more nodes than this, the tiles are drawn small.
const ROOMY: usize = 200;

pub fn card(mut cells: Vec<NodeCell>, all: usize) -> AnyView {
    let title = match cells.len() {
        shown if shown < all => format!("Node map: the {shown} idlest of {all}"),
        _ => "Node map".into(),
    };
    cells.sort_by(|a, b| a.pool.cmp(&b.pool));
    let is_dense = cells.len() > ROOMY;
    let pools = cells.chunk_by(|a, b| a.pool == b.pool).map(|cells| {
        let tiles: String = cells.iter().map(tile).collect();
        view! {
            <div>
                <h3>{cells[0].pool.clone()} <small>{format::count(cells.len(), "node")}</small></h3>
                <div class="node-map" class:dense=is_dense aria-hidden="true" inner_html=tiles></div>
            </div>
        }
    });
    let outline = |fate: Fate| {
        view! {
            <span>
                <span class=format!("outline {}", fate.key())></span>
                {fate.label()}
            </span>
        }
    };
    let legend = view! {
        <div class="legend">
            <span>{swatch("used")} "CPU requested"</span>
            <span>{swatch("daemons")} "Memory requested"</span>
            {outline(Fate::Today)}
            {outline(Fate::AfterSizing)}
        </div>
    };
    let pools = pools.collect_view();
    view! {
        <Card title aside=legend.into_any()>
            <div class="card-body">{pools}</div>
        </Card>
    }
    .into_any()
}

/// Plain markup, since a thousand tiles as views take most of the page's time. The table of nodes has the same links,
/// for keyboards and screen readers.
fn tile(cell: &NodeCell) -> String {
    let [cpu, memory] = cell.requested;
    let link = node_link(&cell.name);
    let level = |class: &str, x: &str, percent: u8| {
        format!(r#"<rect class="{class}" x="{x}" y="{}%" width="46%" height="{percent}%"/>"#, 100 - percent)
    };
    let requested = format!("{cpu}% of CPU and {memory}% of memory requested");
    format!(
        r#"<a href="{}" class="{}" title="{}: {requested}" tabindex="-1"><svg class="bar">{}{}</svg></a>"#,
        escaped(&link),
        cell.fate.map_or("", Fate::key),
        escaped(&cell.name),
        level("used", "0", cpu),
        level("daemons", "54%", memory),
    )
}
