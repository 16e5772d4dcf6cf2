//! The prices that savings are valued at: from flags, else saved in the dashboard, else examples.

use async_trait::async_trait;
use plimsoll_app::services::Pricing;
use plimsoll_app::{AppError, AppResult};
use plimsoll_model::{PriceOrigin, Prices};
use tokio::sync::watch;

use crate::internal;
use crate::store::Store;

const SETTING: &str = "prices";

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Prices")]
pub struct PriceOptions {
    /// What one core costs for an hour
    #[arg(long, env = "PLIMSOLL_CPU_PRICE", value_name = "PRICE", value_parser = Prices::parse_price, requires = "memory_price")]
    cpu_price: Option<f64>,
    /// What one GiB costs for an hour
    #[arg(long, env = "PLIMSOLL_MEMORY_PRICE", value_name = "PRICE", value_parser = Prices::parse_price, requires = "cpu_price")]
    memory_price: Option<f64>,
    /// The currency of those prices [default: USD]
    #[arg(long, env = "PLIMSOLL_CURRENCY", value_name = "CODE", value_parser = Prices::parse_currency, requires = "cpu_price")]
    currency: Option<String>,
}

pub struct PriceBook {
    store: Store,
    prices: watch::Sender<Prices>,
}

impl PriceBook {
    pub async fn open(store: Store, options: &PriceOptions) -> anyhow::Result<Self> {
        let prices = match options.cpu_price.zip(options.memory_price) {
            Some((core_hour, gib_hour)) => {
                let currency = options.currency.clone().unwrap_or(Prices::default().currency);
                Prices { core_hour, gib_hour, currency, origin: PriceOrigin::Flags }
            }
            None => store.setting(SETTING).await?.unwrap_or_default(),
        };
        Ok(Self { store, prices: watch::Sender::new(prices) })
    }
}

#[async_trait]
impl Pricing for PriceBook {
    fn prices(&self) -> Prices {
        self.prices.borrow().clone()
    }

    async fn save(&self, core_hour: &str, gib_hour: &str, currency: &str) -> AppResult<()> {
        if self.prices().origin == PriceOrigin::Flags {
            return Err(AppError::Forbidden("Prices were set with --cpu-price and --memory-price.".into()));
        }
        let prices = Prices {
            core_hour: Prices::parse_price(core_hour).map_err(AppError::Invalid)?,
            gib_hour: Prices::parse_price(gib_hour).map_err(AppError::Invalid)?,
            currency: Prices::parse_currency(currency).map_err(AppError::Invalid)?,
            origin: PriceOrigin::Saved,
        };
        self.store.set_setting(SETTING, &prices).await.map_err(internal)?;
        self.prices.send_replace(prices);
        Ok(())
    }
}
