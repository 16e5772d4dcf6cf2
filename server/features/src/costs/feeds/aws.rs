//! EC2's offer file for a region. It has no spot prices.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Seek, Write};

use anyhow::{Result, ensure};
use serde::Deserialize;
use url::Url;

use super::{ByType, below};

/// The largest region's is about half a gigabyte.
const MOST_BYTES: usize = 4 << 30;

#[derive(Deserialize)]
struct Offer {
    products: HashMap<String, Product>,
    terms: Terms,
}

#[derive(Deserialize)]
struct Product {
    #[serde(default)]
    attributes: Attributes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Attributes {
    instance_type: String,
    operating_system: String,
    pre_installed_sw: String,
    tenancy: String,
    capacitystatus: String,
    marketoption: Option<String>,
}

#[derive(Deserialize)]
struct Terms {
    /// By SKU, and then by the term's code.
    #[serde(rename = "OnDemand")]
    on_demand: HashMap<String, BTreeMap<String, Term>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    price_dimensions: BTreeMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dimension {
    unit: String,
    price_per_unit: BTreeMap<String, String>,
}

impl Attributes {
    fn is_plain_linux(&self) -> bool {
        let traits = [&self.operating_system, &self.pre_installed_sw, &self.tenancy, &self.capacitystatus];
        traits == ["Linux", "NA", "Shared", "Used"]
            && self.marketoption.as_deref().is_none_or(|kind| kind == "OnDemand")
    }
}

pub async fn read(client: &reqwest::Client, base: &Url, region: &str) -> Result<ByType> {
    let address = below(base, &format!("offers/v1.0/aws/AmazonEC2/current/{region}/index.json"));
    let mut response = client.get(address).send().await?.error_for_status()?;
    // Most of it is reservations' terms, which are skipped without being held in memory.
    let mut file = tempfile::tempfile()?;
    let mut bytes = 0;
    while let Some(chunk) = response.chunk().await? {
        bytes += chunk.len();
        ensure!(bytes <= MOST_BYTES, "it is larger than {} GiB", MOST_BYTES >> 30);
        file.write_all(&chunk)?;
    }
    file.rewind()?;
    let offer: Offer = tokio::task::spawn_blocking(|| serde_json::from_reader(BufReader::new(file))).await??;
    let machines = offer.products.iter().filter(|(_, product)| product.attributes.is_plain_linux());
    let priced = machines.filter_map(|(sku, product)| {
        let mut dimensions = offer.terms.on_demand.get(sku)?.values().flat_map(|term| term.price_dimensions.values());
        let price = dimensions.find(|dimension| dimension.unit == "Hrs")?.price_per_unit.get("USD")?.parse().ok()?;
        Some((product.attributes.instance_type.to_lowercase(), [Some(price), None]))
    });
    Ok(priced.collect())
}
