//! Azure's retail prices.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use url::Url;

use super::{ByType, MOST_PAGES, below};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    items: Vec<Item>,
    next_page_link: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    arm_sku_name: String,
    product_name: String,
    sku_name: String,
    meter_name: String,
    unit_of_measure: String,
    currency_code: String,
    retail_price: f64,
    effective_start_date: String,
}

impl Item {
    fn is_linux_hour(&self) -> bool {
        let product = self.product_name.replace(' ', "");
        !(product.ends_with("Windows")
            || product.contains("CloudServices")
            || self.meter_name.ends_with("Low Priority"))
            && self.unit_of_measure == "1 Hour"
            && self.currency_code == "USD"
    }
}

pub async fn read(client: &reqwest::Client, base: &Url, region: &str) -> Result<ByType> {
    let filter =
        format!("serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '{region}'");
    let mut address = Url::parse_with_params(&below(base, "api/retail/prices"), [("$filter", filter)])?;
    let mut items = Vec::new();
    for _ in 0..MOST_PAGES {
        let page: Page = client.get(address).send().await?.error_for_status()?.json().await?;
        items.extend(page.items.into_iter().filter(Item::is_linux_hour));
        let Some(next) = page.next_page_link.filter(|link| !link.is_empty()) else { return Ok(newest(items)) };
        address = Url::parse(&next)?;
        ensure!(address.origin() == base.origin(), "its next page is on another host");
    }
    bail!("it has more than {MOST_PAGES} pages")
}

fn newest(mut items: Vec<Item>) -> ByType {
    items.sort_by(|a, b| a.effective_start_date.cmp(&b.effective_start_date));
    let mut prices = ByType::new();
    for item in items {
        let is_spot = item.sku_name.ends_with("Spot");
        prices.entry(item.arm_sku_name.to_lowercase()).or_default()[usize::from(is_spot)] = Some(item.retail_price);
    }
    prices
}
