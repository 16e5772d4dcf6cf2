//! `plimsoll prices`.

use anyhow::{Context, Result, ensure};
use plimsoll_common::{SYSTEM_NAME, with_causes};
use plimsoll_engine::nodes::cloud::Cloud;
use plimsoll_features::costs::feeds::FeedOptions;
use plimsoll_features::costs::list_prices::{Place, cloud_of_region, places_of};
use plimsoll_model::{Caller, format};

use super::{SourceOptions, open_existing, print};

#[derive(clap::Subcommand)]
pub enum PricesCommand {
    /// Read today's list prices from the clouds' public feeds into the database of `serve`
    Update(UpdateOptions),
}

#[derive(clap::Args)]
pub struct UpdateOptions {
    /// Such as eu-central-1, or azure:NAME for one that is newer than this release [default: the nodes' regions]
    #[arg(long, env = "PLIMSOLL_REGION", value_name = "REGION", value_delimiter = ',', value_parser = place)]
    region: Vec<Place>,
    #[command(flatten)]
    feeds: FeedOptions,
    #[command(flatten)]
    source: SourceOptions,
}

fn place(text: &str) -> Result<Place> {
    let text = text.trim().to_lowercase();
    let (cloud, region) = match text.split_once(':') {
        Some(("aws", region)) => (Some(Cloud::Aws), region),
        Some(("google" | "gcp", region)) => (Some(Cloud::Google), region),
        Some(("azure", region)) => (Some(Cloud::Azure), region),
        _ => (cloud_of_region(&text), &*text),
    };
    Ok((cloud.context("no such region is built in: put aws:, google: or azure: before it")?, region.into()))
}

/// A region that fails keeps the prices that it had, and stops no other.
pub async fn run(PricesCommand::Update(options): PricesCommand) -> Result<()> {
    let instance = open_existing(&options.source).await?;
    let mut places = options.region;
    if places.is_empty() && instance.is_live() {
        instance.cache.settled().await;
        let inventory = instance.inventory();
        places = places_of(inventory.nodes.iter().flat_map(|nodes| nodes.values())).into_keys().collect();
        places.retain(|(_, region)| !region.is_empty());
    }
    ensure!(!places.is_empty(), "no node names its cloud and region: pass --region");
    let mut failures = 0;
    for (cloud, region) in places {
        let caller = Caller::admin(SYSTEM_NAME);
        match options.feeds.update(&instance.store, &instance.clock, &caller, (cloud, &region)).await {
            Ok(count) => print(&format!("{} {region}: {}\n", cloud.name(), format::count(count, "instance type")))?,
            Err(error) => {
                failures += 1;
                eprintln!("error: {}", with_causes(error.as_ref()));
            }
        }
    }
    ensure!(failures == 0, "{} kept the earlier prices", format::count(failures, "region"));
    Ok(())
}
