//! What each team costs, and what has been saved.

mod savings;
mod teams;

use leptos::prelude::*;
use plimsoll_model::Chart;
pub use savings::SavingsPage;
pub use teams::TeamsPage;

use crate::kit::*;

/// One that was typed into the address stays on offer.
fn period_field(mut periods: Vec<(String, String)>, chosen: &str) -> AnyView {
    if !chosen.is_empty() && periods.iter().all(|(key, _)| key != chosen) {
        periods.push((chosen.into(), chosen.into()));
    }
    choice("Period", "period", periods.iter().map(|(key, label)| (key.as_str(), label.as_str())), chosen)
}

fn chart_card(title: &'static str, drawn: Option<Chart>) -> Option<AnyView> {
    drawn.map(|drawn| {
        view! {
            <Card title>
                <div class="card-body">{chart(drawn)}</div>
            </Card>
        }
        .into_any()
    })
}
