//! Capacity buffers: the list, and one buffer.

mod form;

pub use form::BufferFormPage;
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;
use plimsoll_model::{BufferDetail, BufferList, BufferRow, Chart, Fact, Prices, Provider, format};

use crate::functions::{DeleteBuffer, get_buffer, list_buffers};
use crate::kit::*;
use crate::live::{every_tick, page_data};
use crate::urls::{href, linked, page_link};

#[component]
pub fn BuffersPage() -> impl IntoView {
    let list = page_data(list_buffers);
    every_tick(move || list.refetch());
    view! {
        <PageHeader title="Buffers" subtitle="Room that is ready before the pods arrive.">
            {team_filter("/buffers")}
            <ShareLink />
            <a class="button primary" href=page_link("/buffers/edit")>
                "New buffer"
            </a>
        </PageHeader>
        {loaded(list, table)}
    }
}

fn tone(row: &BufferRow) -> Tone {
    if row.chunk.is_some() && row.fitting >= Some(row.wanted) { Tone::Good } else { Tone::Warning }
}

fn room(row: &BufferRow) -> String {
    format!("{} of {}", row.fitting.map_or("?".into(), |count| count.to_string()), row.wanted)
}

fn table(BufferList { provider, note, buffers, prices }: BufferList) -> AnyView {
    let pager = pager(&buffers, "buffer");
    let is_empty = buffers.total == 0;
    let row = move |row: BufferRow| {
        view! {
            <tr>
                <th scope="row">
                    {linked(page_link(&format!("/buffers/named/{}/{}", row.namespace, row.name)), row.name.clone())}
                    <small>{row.namespace.clone()}</small>
                </th>
                <td>{row.source.clone()} <small>{row.chunk.map(|amount| amount.describe())}</small></td>
                <td class="number">{row.monthly(&prices)} <small>{row.schedules.join("; ")}</small></td>
                <td class="finding">{badge(tone(&row), room(&row))} <small>{row.reasons.join(" ")}</small></td>
            </tr>
        }
    };
    let content = match is_empty {
        true => empty_state("No buffers", "Create one for a workload that scales in bursts, or for CI jobs."),
        false => view! {
            <Table label="Buffers" head=headings(&["Buffer", "Chunk", "#Per month", "Chunks with room"])>
                {buffers.items.into_iter().map(row).collect_view()}
            </Table>
            {pager}
        }
        .into_any(),
    };
    view! {
        <p class="banner" class:warning={provider == Provider::Nobody} class:info={provider != Provider::Nobody}>
            <strong>{format!("{}.", provider.label())}</strong>
            <span>{note}</span>
        </p>
        <section class="card" aria-label="Buffers">
            {content}
        </section>
    }
    .into_any()
}

/// What a buffer has, costs and lacks.
fn standing(row: &BufferRow, prices: &Prices) -> AnyView {
    let chunk = row.chunk.map_or("unknown".into(), |amount| amount.describe());
    let averaged = if row.schedules.is_empty() { "" } else { " over its schedules" };
    view! {
        <div class="tiles">
            {tile(tone(row), "Chunks with room", room(row), "right now, of those wanted")}
            {tile(Tone::Neutral, "This cluster keeps now", format::count(row.count, "chunk"), format!("of {chunk}"))}
            {tile(
                Tone::Neutral,
                "Cost",
                row.monthly(prices),
                format!("a month{averaged}, at {}", prices.origin.label()),
            )}
        </div>
        {row
            .schedules
            .iter()
            .map(|line| {
                view! {
                    <p class="banner info">
                        <strong>"Schedule"</strong>
                        {line.clone()}
                    </p>
                }
            })
            .collect_view()}
        {row.reasons.iter().map(|why| view! { <p class="banner warning">{why.clone()}</p> }).collect_view()}
    }
    .into_any()
}

#[component]
pub fn BufferPage() -> impl IntoView {
    let params = use_params_map();
    let part = move |name| params.read_untracked().get(name).unwrap_or_default();
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link("/buffers")>"Buffers"</a>
        </nav>
        {loaded(page_data(move |_| get_buffer(part("namespace"), part("name"))), detail)}
    }
}

fn detail(BufferDetail { row, form, history, advice, prices }: BufferDetail) -> AnyView {
    let edit = href(&format!("/buffers/edit?{}", serde_urlencoded::to_string(form).unwrap_or_default()));
    let standing = standing(&row, &prices);
    let BufferRow { namespace, name, source, nodes, .. } = row;
    let subtitle = format!("Room for pods like those of {source}, in {namespace}.");
    let delete = server_form::<DeleteBuffer>((
        hidden("namespace", namespace),
        hidden("name", name.clone()),
        view! { <button class="button">"Propose deletion"</button> },
    ));
    let nodes: Vec<_> =
        nodes.into_iter().map(|(name, count)| Fact { name, value: format::count(count, "chunk") }).collect();
    let history = history.map_or_else(
        || empty_state("No history yet", "Plimsoll notes it every five minutes."),
        |forecast: Chart| view! { <div class="card-body">{chart(forecast)}</div> }.into_any(),
    );
    view! {
        <PageHeader title=name subtitle>
            <a class="button" href=edit>
                "Edit"
            </a>
            {delete}
        </PageHeader>
        {standing}
        <div class="columns">
            <Card title="Recommended size">
                <div class="card-body">
                    <p>{advice.summary}</p>
                    {advice.chart.map(chart)}
                </div>
            </Card>
            <Card title="Over time">{history}</Card>
        </div>
        {(!nodes.is_empty())
            .then(|| {
                view! {
                    <Card title="Where the room is">
                        <div class="card-body">{fact_list(nodes)}</div>
                    </Card>
                }
            })}
    }
    .into_any()
}
