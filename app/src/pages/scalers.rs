use leptos::prelude::*;
use plimsoll_model::{Convertible, ScalerEntry, ScalerList, ScalerRow};

use crate::functions::{ConvertHpa, list_scalers};
use crate::kit::*;
use crate::live::{every_tick, stored_data};

const EXAMPLE: &str = "preScaleDown:
  - name: drain
    timeoutSeconds: 600
    http:
      pods: Each
      url: http://{podIP}:8080/drain
";

#[component]
pub fn ScalersPage() -> impl IntoView {
    // The form has data of its own, so that following operations does not wipe what is typed.
    let list = stored_data(list_scalers);
    let offers = stored_data(list_scalers);
    every_tick(move || list.refetch());
    view! {
        <PageHeader
            title="Scalers"
            subtitle="An autoscaler's count reaches the workload only once its hooks have finished."
        >
            {team_filter("/scalers")}
            <ShareLink />
        </PageHeader>
        {loaded(list, scalers)}
        {loaded(offers, |list| conversion(list.convertible))}
    }
}

fn scalers(ScalerList { missing, scalers, .. }: ScalerList) -> AnyView {
    let pager = (scalers.pages > 1).then(|| view! { <div class="card">{pager(&scalers, "Scaler")}</div> });
    view! {
        {missing.map(|why| view! { <p class="banner warning">{why}</p> })}
        {(scalers.total == 0)
            .then(|| {
                view! {
                    <div class="card">
                        {empty_state("No Scalers", "Convert an HPA below, or create one with kubectl.")}
                    </div>
                }
            })}
        {scalers.items.into_iter().map(card).collect_view()}
        {pager}
    }
    .into_any()
}

fn card(
    ScalerRow { namespace, name, target, wanted, running, healthy, busy, state, message, other_owner, log }: ScalerRow,
) -> AnyView {
    let tone = match (healthy, busy) {
        (false, _) => Tone::Critical,
        (_, true) => Tone::Info,
        _ => Tone::Good,
    };
    let running = running.map(|count| format!(", {count} running")).unwrap_or_default();
    let summary = format!("{target} in {namespace}: {wanted} wanted{running}. {message}");
    let rows = log
        .into_iter()
        .rev()
        .take(8)
        .map(|ScalerEntry { at, reason, message }| vec![at.to_string(), reason, message])
        .collect();
    view! {
        <Card title=name aside=badge(tone, state)>
            <div class="card-body">
                <p>{summary}</p>
                {other_owner.map(|notice| view! { <p class="banner info">{notice}</p> })}
            </div>
            {text_table("Latest steps", &["Time", "Step", "What happened"], rows)}
        </Card>
    }
    .into_any()
}

fn conversion(offers: Vec<Convertible>) -> AnyView {
    if offers.is_empty() {
        return ().into_any();
    }
    let option = |Convertible { namespace, hpa, target }| {
        view! { <option value=format!("{namespace}/{hpa}")>{format!("{namespace}/{hpa}, of {target}")}</option> }
    };
    let form = server_form::<ConvertHpa>(view! {
        <div class="fields">
            <label class="field">
                <span>"HPA"</span>
                <select name="hpa">{offers.into_iter().map(option).collect_view()}</select>
            </label>
        </div>
        <label class="field">
            <span>"Hooks"</span>
            <textarea
                class="quantity"
                name="hooks"
                data-private=""
                rows="8"
                spellcheck="false"
                placeholder=EXAMPLE
            ></textarea>
        </label>
        <div class="fields">
            <button class="button primary">"Propose the conversion"</button>
        </div>
    });
    view! {
        <Card title="Convert an HPA">
            <div class="card-body">
                <p class="muted">
                    "One change creates a Scaler at today's count and points the HPA at it. Hooks are YAML, under \
                     preScaleDown, postScaleDown, preScaleUp, postScaleUp and abort."
                </p>
                {form}
            </div>
        </Card>
    }
    .into_any()
}
