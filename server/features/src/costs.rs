//! The prices that savings are valued at: from flags, else saved in the dashboard, else examples.

use async_trait::async_trait;
use plimsoll_common::clock::Clock;
use plimsoll_common::{input, internal};
use plimsoll_model::services::Pricing;
use plimsoll_model::{AppError, AppResult, AuditEntry, Caller, Expected, PriceOrigin, Prices, Role};
use plimsoll_store::{Batch, Store, audit};
use plimsoll_usage::Instance;
use tokio::sync::watch;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Prices")]
pub struct PriceOptions {
    /// What one core costs for an hour
    #[arg(
        long, env = "PLIMSOLL_CPU_PRICE", value_name = "PRICE", value_parser = Prices::parse_price,
        requires = "memory_price"
    )]
    cpu_price: Option<f64>,
    /// What one GiB costs for an hour
    #[arg(
        long, env = "PLIMSOLL_MEMORY_PRICE", value_name = "PRICE", value_parser = Prices::parse_price,
        requires = "cpu_price"
    )]
    memory_price: Option<f64>,
    /// The currency of those prices [default: USD]
    #[arg(
        long, env = "PLIMSOLL_CURRENCY", value_name = "CODE", value_parser = Prices::parse_currency,
        requires = "cpu_price"
    )]
    currency: Option<String>,
}

pub struct PriceBook {
    store: Store,
    clock: Clock,
    prices: watch::Sender<Prices>,
}

impl PriceBook {
    pub async fn open(Instance { store, clock, .. }: &Instance, options: &PriceOptions) -> anyhow::Result<Self> {
        let prices = match options.cpu_price.zip(options.memory_price) {
            Some((core_hour, gib_hour)) => {
                let currency = options.currency.clone().unwrap_or(Prices::default().currency);
                Prices { core_hour, gib_hour, currency, origin: PriceOrigin::Flags }
            }
            None => store.get("").await?.unwrap_or_default(),
        };
        Ok(Self { store: store.clone(), clock: clock.clone(), prices: watch::Sender::new(prices) })
    }

    pub async fn reload(&self) -> anyhow::Result<()> {
        if self.prices().origin != PriceOrigin::Flags {
            let before = self.prices();
            let stored = self.store.get("").await?.unwrap_or_default();
            // Prices that were saved here meanwhile are newer.
            self.prices.send_modify(|prices| {
                if *prices == before {
                    *prices = stored
                }
            });
        }
        Ok(())
    }
}

#[async_trait]
impl Pricing for PriceBook {
    fn prices(&self) -> Prices {
        self.prices.borrow().clone()
    }

    async fn save(
        &self,
        caller: &Caller,
        core_hour: &str,
        gib_hour: &str,
        currency: &str,
        expected: Expected,
    ) -> AppResult<()> {
        input::require_everywhere(caller, Role::Admin)?;
        if self.prices().origin == PriceOrigin::Flags {
            return Err(AppError::Forbidden("Prices were set with --cpu-price and --memory-price.".into()));
        }
        let prices = Prices {
            core_hour: Prices::parse_price(core_hour).map_err(|why| AppError::invalid("core_hour", why))?,
            gib_hour: Prices::parse_price(gib_hour).map_err(|why| AppError::invalid("gib_hour", why))?,
            currency: Prices::parse_currency(currency).map_err(|why| AppError::invalid("currency", why))?,
            origin: PriceOrigin::Saved,
        };
        let revision = self.store.revision::<Prices>("").await.map_err(internal)?;
        let old: Prices = self.store.get_or_rebuild("").await.map_err(internal)?.unwrap_or_default();
        // Another replica may have saved them, and the page that follows a refusal must show that.
        self.prices.send_replace(old.clone());
        expected.require(Some(&old), "A price")?;
        let describe = |prices: &Prices| {
            format!("{} a core and {} a GiB, in {}", prices.core_hour, prices.gib_hour, prices.currency)
        };
        let entry = audit::entry(&self.clock, caller, "prices.saved", "prices");
        let entry = AuditEntry { before: describe(&old), after: describe(&prices), ..entry };
        self.store.commit(Batch::default().swap(&prices, revision).audit(entry)).await.map_err(internal)?;
        self.prices.send_replace(prices);
        Ok(())
    }
}
