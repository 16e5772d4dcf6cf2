use leptos::prelude::*;
use plimsoll_model::{PriceOrigin, Prices};

use crate::functions::{SavePrices, get_prices};
use crate::kit::*;
use crate::live::page_data;

#[component]
pub fn SettingsPage() -> impl IntoView {
    view! {
        <PageHeader title="Settings" subtitle="They apply to everyone who uses this dashboard." />
        {loaded(page_data(|_| get_prices()), prices_card)}
    }
}

fn prices_card(prices: Prices) -> AnyView {
    let origin = prices.origin;
    let note = match origin {
        PriceOrigin::Example => "These are examples, near what on-demand cloud machines cost. Enter your own.",
        PriceOrigin::Saved => "Savings are valued at these prices, with 730 hours to a month.",
        PriceOrigin::Flags => "These were set at start-up, with --cpu-price and --memory-price, and are changed there.",
    };
    let form = server_form::<SavePrices>(view! {
        <fieldset class="fields" disabled=origin == PriceOrigin::Flags>
            {text_field("One core for an hour", "core_hour", prices.core_hour.to_string())}
            {text_field("One GiB for an hour", "gib_hour", prices.gib_hour.to_string())}
            {text_field("Currency", "currency", prices.currency)}
            <button class="button primary">"Save prices"</button>
        </fieldset>
    });
    view! { <Card title="Prices"><div class="card-body"><p class="muted">{note}</p> {form}</div></Card> }.into_any()
}
