use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, CostReport, SavingsReport};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::asking,
    crate::urls::parse,
    plimsoll_model::{Budget, Expected, Prices},
};

#[server(prefix = "/fn", endpoint = "costs/list", input = GetUrl)]
pub async fn list_costs(search: String) -> Result<CostReport, AppError> {
    let (services, caller) = asking()?;
    services.costs.costs(&caller, &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "costs/savings", input = GetUrl)]
pub async fn list_savings(search: String) -> Result<SavingsReport, AppError> {
    let (services, caller) = asking()?;
    services.costs.savings(&caller, &parse(&search)?).await
}

/// An empty `monthly` removes the budget.
#[server(prefix = "/fn", endpoint = "costs/budget")]
pub async fn save_budget(team: String, monthly: String, version: Option<String>) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let monthly = Some(monthly.trim()).filter(|text| !text.is_empty()).map(Prices::parse_sum).transpose();
    let budget = Budget { monthly: monthly.map_err(|why| AppError::invalid("monthly", why))? };
    services.costs.set_budget(&caller, &team, budget, Expected::unchanged(version)).await?;
    Ok(Done::saying("Budget saved."))
}
