//! Setting a workload's advice aside, and taking it up again.

use leptos::prelude::*;
use plimsoll_model::{Prices, Role, WorkloadRow};

use crate::functions::{EndSnooze, SnoozeAdvice};
use crate::kit::*;
use crate::live::Live;

const LENGTHS: [(&str, &str); 4] = [("7", "1 week"), ("30", "30 days"), ("90", "90 days"), ("366", "A year (dismiss)")];

pub fn notice(row: &WorkloadRow, prices: &Prices) -> Option<AnyView> {
    let snoozed = row.snoozed.as_ref()?;
    let worth = prices.monthly(snoozed.amount);
    let text = format!("Its {worth} a month is not counted. {}", snoozed.snooze.describe());
    Some(banner(Tone::Info, text))
}

/// For those who may propose, unless there is nothing to set aside.
pub fn card(row: WorkloadRow) -> Option<AnyView> {
    let has_advice = row.risk.is_none() && row.declined.is_none();
    let viewer = expect_context::<Live>().viewer;
    let is_shown = has_advice || row.snoozed.is_some();
    let row = StoredValue::new(row);
    let card = move || {
        Suspend::new(async move {
            let caller = viewer.await.ok()?.caller;
            let row = row.try_get_value().filter(|row| caller.can(Role::Proposer, &row.id.namespace))?;
            Some(view! {
                <Card title="Snooze">
                    <div class="card-body">
                        <p class="muted">
                            "Snoozed advice leaves the savings, bulk changes and pull requests. It comes back at the \
                             end, or as soon as the workload is at risk."
                        </p>
                        {form(&row)}
                    </div>
                </Card>
            })
        })
    };
    is_shown.then(|| view! { <Transition>{card}</Transition> }.into_any())
}

fn form(row: &WorkloadRow) -> AnyView {
    let key = row.id.key();
    if row.snoozed.is_some() {
        let button = button_form::<EndSnooze>("End the snooze", &format!("of {}", row.id.name), "workload", key);
        return view! { <div class="actions">{button}</div> }.into_any();
    }
    let fields = view! {
        <div class="fields">
            {hidden("workload", key.clone())}
            <div class="wide">{text_field("Reason", "reason", String::new())}</div>
            {choice("For", "days", LENGTHS.into_iter(), "30")}
            <button class="button">"Snooze"</button>
        </div>
    };
    form_about::<SnoozeAdvice>(&key, fields)
}
