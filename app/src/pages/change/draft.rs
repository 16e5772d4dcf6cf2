//! A draft's values, for its author to edit. It is one form, so that submitting cannot lose an unsaved value.

use leptos::prelude::*;
use plimsoll_model::{ChangeDetail, ContainerEdit, Delivery, Field, ItemView};

use super::item;
use crate::functions::EditDraft;
use crate::kit::*;

pub fn form(detail: &ChangeDetail) -> AnyView {
    let summary = &detail.summary;
    let cards = detail
        .items
        .items
        .iter()
        .enumerate()
        .map(|(index, item_detail)| item::card_with(item_detail.clone(), editor(index, &item_detail.item)));
    let hint = "Write values as 500m or 0.5, and 512Mi or 1.5Gi. An empty one is left unset.";
    let paging = if detail.items.pages > 1 { " Save before you turn the page." } else { "" };
    let settings = view! {
        <div class="card-body">
            <div class="fields">
                <div class="wide">{text_field("Title", "title", summary.title.clone())}</div>
                {text_field("Workloads in a wave", "wave_size", detail.wave_size.to_string())}
                <button class="button">"Save and check"</button>
                {
                    (summary.blocked > 0).then(
                        || view! {
                            <button class="button" name="then" value="drop-blocked">"Leave out what is blocked"</button>
                        }
                    )
                }
                <button class="button primary" name="then" value="submit">"Submit for review"</button>
            </div>
            <p class="muted">{format!("{hint}{paging}")}</p>
        </div>
    };
    let fields =
        (hidden("id", summary.id.to_string()), view! { <Card title="Draft">{settings}</Card> }, cards.collect_view());
    let key = format!("{} {} {}", summary.id, detail.revision, detail.items.page);
    view! { <div class="draft">{server_form::<EditDraft>(inputs_for(key, fields.into_any()))}</div> }.into_any()
}

fn editor(index: usize, item: &ItemView) -> AnyView {
    let row = |(place, edit): (usize, &ContainerEdit)| {
        let name = |part: &str| format!("containers[c{index}x{place}]{part}");
        let cell = |(order, field): (usize, &Field)| {
            let [before, after] = [&edit.before, &edit.after].map(|side| side.get(field).cloned());
            view! {
                <td>
                    <input
                        class="quantity"
                        name=name(&format!("[settings][s{order}]"))
                        value=after.unwrap_or_default()
                        aria-label=format!("{} of {}", field.label(), edit.container)
                        placeholder="not set"
                        autocomplete="off"
                    />
                    <small>{format!("{} now", before.as_deref().unwrap_or("not set"))}</small>
                </td>
            }
        };
        view! {
            <tr class="editable">
                <th scope="row">
                    {edit.container.clone()}
                    {hidden(name("[workload]"), item.workload.key())}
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
        <Table label=format!("Values of {}", item.workload.name) head>{rows}</Table>
        <div class="toolbar">
            <div class="fields">
                {hidden(format!("items[i{index}][workload]"), item.workload.key())}
                {choice("Delivery", format!("items[i{index}][delivery]"), deliveries, item.delivery.key())}
                {checkbox("Leave this workload out", format!("items[i{index}][remove]"), false)}
            </div>
        </div>
    }
    .into_any()
}
