//! Compute Engine's SKUs. They price a family's core and GiB, and a type is the sum of its own.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use plimsoll_engine::nodes::cloud::{Cloud, family};
use plimsoll_model::GIB;
use regex::Regex;
use serde::Deserialize;
use url::Url;

use super::{ByType, MOST_PAGES, below};
use crate::costs::list_prices::table_of;

const COMPUTE_ENGINE: &str = "v1/services/6F81-5844-456A/skus";
const DESCRIPTION: &str = r"^(?:Spot Preemptible )?(\w+)(?: AMD| Arm| Predefined)? Instance (Core|Ram) running in ";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    skus: Vec<Sku>,
    next_page_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Sku {
    description: String,
    category: Category,
    service_regions: Vec<String>,
    pricing_info: Vec<PricingInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Category {
    usage_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PricingInfo {
    pricing_expression: Expression,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Expression {
    tiered_rates: Vec<Rate>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rate {
    unit_price: Money,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Money {
    units: Option<String>,
    nanos: f64,
}

impl Sku {
    fn price(&self) -> Option<f64> {
        let Money { units, nanos } = &self.pricing_info.first()?.pricing_expression.tiered_rates.last()?.unit_price;
        Some(units.as_deref().unwrap_or("0").parse::<f64>().ok()? + nanos / 1e9)
    }
}

/// By the family, whether it is for spot, and whether it is for a core.
type Rates = BTreeMap<(String, bool, bool), f64>;

pub async fn read(client: &reqwest::Client, base: &Url, key: &str, region: &str) -> Result<ByType> {
    let description = Regex::new(DESCRIPTION)?;
    let (mut rates, mut token) = (Rates::new(), String::new());
    for _ in 0..MOST_PAGES {
        let request = client.get(below(base, COMPUTE_ENGINE)).query(&[("currencyCode", "USD"), ("pageToken", &token)]);
        let page: Page = request.header("x-goog-api-key", key).send().await?.error_for_status()?.json().await?;
        let here = page.skus.iter().filter(|sku| sku.service_regions.iter().any(|served| served == region));
        rates.extend(here.filter_map(|sku| {
            let words = description.captures(&sku.description)?;
            let kind = ["OnDemand", "Preemptible"].iter().position(|kind| *kind == sku.category.usage_type)?;
            Some(((words[1].to_lowercase(), kind == 1, &words[2] == "Core"), sku.price()?))
        }));
        token = page.next_page_token;
        if token.is_empty() {
            return Ok(summed(&rates, region));
        }
    }
    bail!("it has more than {MOST_PAGES} pages")
}

/// A type that comes with GPUs or local disks costs more than its cores and memory, and is left out.
fn summed(rates: &Rates, region: &str) -> ByType {
    let table = table_of(Cloud::Google);
    let rows = table.names().filter_map(|name| table.row(name, region, None));
    let plain = rows.filter(|row| row.gpus == 0 && !row.name.contains("lssd") && !row.name.starts_with("z3"));
    let priced = plain.map(|row| {
        let rate = |is_spot, is_core| rates.get(&(family(&row.name), is_spot, is_core));
        let price =
            |is_spot| Some(rate(is_spot, true)? * row.size.cores + rate(is_spot, false)? * row.size.bytes / GIB);
        (row.name.clone(), [price(false), price(true)])
    });
    priced.collect()
}
