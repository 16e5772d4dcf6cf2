use leptos::prelude::*;
use plimsoll_model::{Autoscalers, NodePoolStatus};

use super::header;
use crate::functions::{ProposePoolSettings, get_autoscalers};
use crate::kit::*;
use crate::live::stored_data;

#[component]
pub fn AutoscalersPage() -> impl IntoView {
    view! {
        {header("What Karpenter and Cluster Autoscaler say of themselves.")}
        {loaded(stored_data(get_autoscalers), body)}
    }
}

fn body(all: Autoscalers) -> AnyView {
    let said = |sentence: String| view! { <p class="card-body muted">{sentence}</p> };
    let karpenter = match all.karpenter_missing {
        Some(why) => view! { <Card title="Karpenter">{said(why)}</Card> }.into_any(),
        None => {
            let pager = pager(&all.claims, "NodeClaim");
            view! {
                <div class="columns">{all.node_pools.into_iter().map(node_pool).collect_view()}</div>
                <Card title="Disruption events">
                    {all.events.is_empty().then(|| said("Karpenter has left none lately.".into()))}
                    {text_table("Disruption events", &["Time", "About", "Reason", "Message"], all.events)}
                </Card>
                <Card title="NodeClaims">
                    {text_table("NodeClaims", &["NodeClaim", "Pool", "Type", "Node", "State"], all.claims.items)}
                    {pager}
                </Card>
            }
            .into_any()
        }
    };
    view! {
        {karpenter}
        <Card title="Cluster Autoscaler">
            {all.cluster_autoscaler_missing.map(said)}
            {(!all.cluster_autoscaler.is_empty())
                .then(|| view! { <div class="card-body">{fact_list(all.cluster_autoscaler)}</div> })}
            {text_table("Node groups", &["Node group", "Health", "Size", "Scale-up", "Scale-down"], all.node_groups)}
        </Card>
    }
    .into_any()
}

fn node_pool(NodePoolStatus { name, ready, limits, facts, settings }: NodePoolStatus) -> AnyView {
    let state = match ready {
        Some(true) => badge(Tone::Good, "Ready"),
        Some(false) => badge(Tone::Critical, "Not ready"),
        None => badge(Tone::Neutral, "No status yet"),
    };
    let label = format!("Settings of {name}");
    let rows = (settings.lines().count() + 2).min(30).to_string();
    let form = form_about::<ProposePoolSettings>(
        &name,
        view! {
            {version_field(&settings)}
            {hidden("pool", name.clone())}
            <textarea class="quantity" name="settings" rows=rows aria-label=label spellcheck="false">
                {settings}
            </textarea>
            <div class="fields">
                <button class="button primary">"Propose"</button>
                <span class="tick muted">"A setting that you leave out stays; null removes it."</span>
            </div>
        },
    );
    view! {
        <Card title=format!("NodePool {name}") aside=state>
            {allowance_bars(limits)}
            <div class="card-body">{fact_list(facts)}</div>
            <details>
                <summary>"Edit limits, requirements and disruption"</summary>
                <div class="card-body">{form}</div>
            </details>
        </Card>
    }
    .into_any()
}
