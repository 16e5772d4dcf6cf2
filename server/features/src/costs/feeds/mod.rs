//! The clouds' public price feeds. They are read only when someone asks.

mod aws;
mod azure;
mod google;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_common::clock::Clock;
use plimsoll_engine::nodes::cloud::Cloud;
use plimsoll_model::{AuditEntry, Caller, Moment};
use plimsoll_store::{Batch, Document, Store, audit};
use serde::{Deserialize, Serialize};
use url::Url;

use super::list_prices::table_of;

/// A feed that pages on beyond this is looping.
const MOST_PAGES: usize = 500;

/// On-demand and spot, in US dollars an hour, by the type's name in lower case.
type ByType = BTreeMap<String, [Option<f64>; 2]>;

#[derive(Serialize, Deserialize)]
pub struct FeedPrices {
    pub read_at: Moment,
    pub by_type: ByType,
}

/// No two clouds have a region of the same name.
#[derive(Default, Serialize, Deserialize)]
pub struct Feeds {
    pub by_region: BTreeMap<String, FeedPrices>,
}

impl Document for Feeds {
    const COLLECTION: &str = "price-feeds";

    fn name(&self) -> String {
        String::new()
    }
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Feeds")]
pub struct FeedOptions {
    /// AWS's price list, or a mirror of it
    #[arg(
        long,
        env = "PLIMSOLL_AWS_FEED",
        value_name = "URL",
        default_value = "https://pricing.us-east-1.amazonaws.com"
    )]
    aws_feed: Url,
    /// Azure's retail prices, or a mirror of them
    #[arg(long, env = "PLIMSOLL_AZURE_FEED", value_name = "URL", default_value = "https://prices.azure.com")]
    azure_feed: Url,
    /// Google's Cloud Billing catalogue, or a mirror of it
    #[arg(
        long,
        env = "PLIMSOLL_GOOGLE_FEED",
        value_name = "URL",
        default_value = "https://cloudbilling.googleapis.com"
    )]
    google_feed: Url,
    /// Holds an API key for Cloud Billing, without which Google's prices cannot be read
    #[arg(long, env = "PLIMSOLL_GOOGLE_KEY_FILE", value_name = "FILE")]
    google_key_file: Option<PathBuf>,
}

fn below(base: &Url, path: &str) -> String {
    format!("{}/{path}", base.as_str().trim_end_matches('/'))
}

impl FeedOptions {
    /// Only the types whose shapes are built in.
    async fn read(&self, cloud: Cloud, region: &str) -> Result<ByType> {
        let is_plain = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        ensure!(is_plain && !region.is_empty(), "{region:?} is not a region's name");
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = client.connect_timeout(Duration::from_secs(20)).read_timeout(Duration::from_secs(120)).build()?;
        let mut prices = match cloud {
            Cloud::Aws => aws::read(&client, &self.aws_feed, region).await?,
            Cloud::Azure => azure::read(&client, &self.azure_feed, region).await?,
            Cloud::Google => {
                let path = self.google_key_file.as_ref().context("Google's feed needs --google-key-file")?;
                let key = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
                google::read(&client, &self.google_feed, key.trim(), region).await?
            }
        };
        // No machine is free, so a price of nought is a missing one.
        for price in prices.values_mut().flatten() {
            price.take_if(|price| !(price.is_finite() && *price > 0.0));
        }
        prices.retain(|name, both| *both != [None; 2] && table_of(cloud).row(name, region, None).is_some());
        ensure!(!prices.is_empty(), "it has no price for this region");
        Ok(prices)
    }

    /// Replaces one region's stored prices, and returns how many types it has.
    pub async fn update(&self, store: &Store, clock: &Clock, caller: &Caller, place: (Cloud, &str)) -> Result<usize> {
        let (cloud, region) = place;
        let by_type =
            self.read(cloud, region).await.with_context(|| format!("{}'s feed for {region}", cloud.name()))?;
        let count = by_type.len();
        let revision = store.revision::<Feeds>("").await?;
        let mut feeds: Feeds = store.get_or_rebuild("").await?.unwrap_or_default();
        feeds.by_region.insert(region.into(), FeedPrices { read_at: clock.moment(), by_type });
        let entry =
            AuditEntry { after: format!("{count} types"), ..audit::entry(clock, caller, "prices.updated", region) };
        store.commit(Batch::default().swap(&feeds, revision).audit(entry)).await?;
        Ok(count)
    }
}
