//! A draft's values, for its author to edit. It is one form, so that submitting cannot lose an unsaved value.

use leptos::form::FromFormData;
use leptos::prelude::*;
use leptos::wasm_bindgen::JsCast;
use leptos::web_sys::{Element, Event, FormData, HtmlFormElement};
use plimsoll_model::{AppResult, ChangeDetail, ContainerEdit, Delivery, Field, ItemDetail, ItemView};

use super::item;
use super::usage::Usage;
use crate::functions::{EditDraft, check_draft};
use crate::kit::*;

/// The checks of what is typed and not saved yet.
#[derive(Clone)]
pub struct Checked {
    /// The number and the version of the draft that it was typed into.
    draft: (u64, String),
    items: AppResult<Vec<ItemDetail>>,
}

/// Only the answer to the newest edit is shown.
fn check_on_change(draft: (u64, String), checked: RwSignal<Option<Checked>>) -> impl Fn(Event) {
    let edits = StoredValue::new(0_u32);
    move |event| {
        let form = event_target::<Element>(&event).closest("form").ok().flatten();
        let data = form.and_then(|form| FormData::new_with_form(form.dyn_ref::<HtmlFormElement>()?).ok());
        let Some(typed) = data.and_then(|data| EditDraft::from_form_data(&data).ok()) else { return };
        edits.try_update_value(|count| *count += 1);
        let edit = edits.try_get_value();
        let draft = draft.clone();
        leptos::task::spawn_local(async move {
            let items = check_draft(typed.id, typed.draft).await.flatten();
            if edits.try_get_value() == edit {
                checked.try_set(Some(Checked { draft, items }));
            }
        });
    }
}

/// A workload's diff and checks, by what is typed if that has been checked.
fn review(saved: &ItemDetail, typed: Option<AppResult<Vec<ItemDetail>>>) -> AnyView {
    let workload = &saved.item.workload;
    match typed {
        None => item::review(saved.clone()),
        Some(Ok(items)) => {
            item::review(items.into_iter().find(|typed| typed.item.workload == *workload).unwrap_or(saved.clone()))
        }
        Some(Err(error)) => {
            view! { <div class="card-body">{banner(Tone::Warning, format!("Not checked. {error}"))}</div> }.into_any()
        }
    }
}

pub fn form(detail: &ChangeDetail, usage: Usage, checked: RwSignal<Option<Checked>>) -> AnyView {
    let summary = &detail.summary;
    let draft = (summary.id, detail.version.clone());
    let card = |(index, saved): (usize, &ItemDetail)| {
        let draft = draft.clone();
        let own = saved.clone();
        let review =
            move || review(&own, checked.get().filter(|checked| checked.draft == draft).map(|checked| checked.items));
        item::card_with(
            saved.clone(),
            (editor(index, &saved.item), review).into_any(),
            usage.section(index, &saved.item),
        )
    };
    let cards = detail.items.items.iter().enumerate().map(card).collect_view();
    let hint =
        "Write values as 500m or 0.5, and 512Mi or 1.5Gi. An empty one is left unset. The checks follow as you go.";
    let paging = if detail.items.pages > 1 { " Save before you turn the page." } else { "" };
    let settings = view! {
        <div class="card-body">
            <div class="fields">
                <div class="wide">{text_field("Title", "draft[title]", summary.title.clone())}</div>
                {text_field("Workloads in a wave", "draft[wave_size]", detail.wave_size.to_string())}
                <button class="button">"Save and check"</button>
                {(summary.blocked > 0)
                    .then(|| {
                        view! {
                            <button class="button" name="then" value="drop-blocked">
                                "Leave out what is blocked"
                            </button>
                        }
                    })}
                <button class="button primary" name="then" value="submit">
                    "Submit for review"
                </button>
            </div>
            <p class="muted">{format!("{hint}{paging}")}</p>
        </div>
    };
    let identity = (hidden("id", summary.id.to_string()), hidden("version", detail.version.clone()));
    let form = server_form::<EditDraft>((identity, view! { <Card title="Draft">{settings}</Card> }, cards));
    view! {
        <div class="draft" on:change=check_on_change(draft, checked)>
            {form}
        </div>
    }
    .into_any()
}

fn editor(index: usize, item: &ItemView) -> AnyView {
    let row = |(place, edit): (usize, &ContainerEdit)| {
        let name = |part: &str| format!("draft[containers][c{index}x{place}]{part}");
        let cell = |(order, field): (usize, &Field)| {
            let [before, after] = [&edit.before, &edit.after].map(|side| side.get(field).cloned());
            view! {
                <td>
                    <input
                        class="quantity"
                        name=name(&format!("[settings][s{order}]"))
                        data-field=format!("{}/{}", edit.container, field.key())
                        value=after.unwrap_or_default()
                        aria-label=format!("{} of {}", field.label(), edit.container)
                        placeholder="not set"
                        autocomplete="off"
                    />
                    {hidden(
                        name(&format!("[shown][s{order}]")),
                        edit.after.get(field).cloned().unwrap_or_default(),
                    )}
                    <small>{format!("{} now", before.as_deref().unwrap_or("not set"))}</small>
                </td>
            }
        };
        view! {
            <tr class="editable">
                <th scope="row">
                    {edit.container.clone()} {hidden(name("[workload]"), item.workload.key())}
                    {hidden(name("[container]"), edit.container.clone())}
                </th>
                {Field::ALL.iter().enumerate().map(cell).collect_view()}
            </tr>
        }
    };
    let rows = item.containers.iter().enumerate().map(row).collect_view();
    let head = headings(&["Container", "CPU request", "CPU limit", "Memory request", "Memory limit"]);
    let deliveries = Delivery::ALL.iter().map(|delivery| (delivery.key(), delivery.label()));
    view! {
        <Table label=format!("Values of {}", item.workload.name) head>
            {rows}
        </Table>
        <div class="toolbar">
            <div class="fields">
                {hidden(format!("draft[items][i{index}][workload]"), item.workload.key())}
                {choice(
                    "Delivery",
                    format!("draft[items][i{index}][delivery]"),
                    deliveries,
                    item.delivery.key(),
                )}
                {item
                    .containers_only
                    .map(|is_ticked| checkbox(
                        "Leave the HPA and the runtime's flags as they are",
                        format!("draft[items][i{index}][containers_only]"),
                        is_ticked,
                    ))}
                {checkbox("Leave this workload out", format!("draft[items][i{index}][remove]"), false)}
            </div>
        </div>
    }
    .into_any()
}
