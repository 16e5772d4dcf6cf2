//! The prices that savings are valued at: from flags, else saved in the dashboard, else the nodes', else examples.

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_common::clock::Clock;
use plimsoll_common::{input, internal};
use plimsoll_model::services::Pricing;
use plimsoll_model::{AppError, AppResult, AuditEntry, Caller, Expected, PriceOrigin, Prices, Role};
use plimsoll_store::{Batch, Store, audit};
use plimsoll_usage::Instance;
use tokio::sync::watch;

use super::CatalogueSource;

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
    catalogue: Arc<CatalogueSource>,
    /// Those that someone has set.
    chosen: watch::Sender<Option<Prices>>,
}

fn describe(prices: &Prices) -> String {
    format!("{} a core and {} a GiB, in {}", prices.core_hour, prices.gib_hour, prices.currency)
}

impl PriceBook {
    pub async fn open(
        Instance { store, clock, .. }: &Instance,
        options: &PriceOptions,
        catalogue: Arc<CatalogueSource>,
    ) -> anyhow::Result<Self> {
        let chosen = match options.cpu_price.zip(options.memory_price) {
            Some((core_hour, gib_hour)) => {
                let currency = options.currency.clone().unwrap_or(Prices::default().currency);
                Some(Prices { core_hour, gib_hour, currency, origin: PriceOrigin::Flags })
            }
            None => store.get("").await?,
        };
        Ok(Self { store: store.clone(), clock: clock.clone(), catalogue, chosen: watch::Sender::new(chosen) })
    }

    pub async fn reload(&self) -> anyhow::Result<()> {
        self.catalogue.reload().await?;
        if self.prices().origin != PriceOrigin::Flags {
            let before = self.chosen.borrow().clone();
            let stored = self.store.get("").await?;
            // Prices that were saved here meanwhile are newer.
            self.chosen.send_modify(|chosen| {
                if *chosen == before {
                    *chosen = stored
                }
            });
        }
        Ok(())
    }

    /// Without `new`, goes back to the nodes' prices.
    async fn replace(&self, caller: &Caller, new: Option<Prices>, expected: Expected) -> AppResult<()> {
        if self.prices().origin == PriceOrigin::Flags {
            return Err(AppError::Forbidden("Prices were set with --cpu-price and --memory-price.".into()));
        }
        let revision = self.store.revision::<Prices>("").await.map_err(internal)?;
        // Another replica may have saved them, and the page that follows a refusal must show that.
        self.chosen.send_replace(self.store.get_or_rebuild("").await.map_err(internal)?);
        let old = self.prices();
        expected.require(Some(&old), "A price")?;
        let after = new.as_ref().map_or("those of the nodes".into(), describe);
        let entry = audit::entry(&self.clock, caller, "prices.saved", "prices");
        let mut batch = Batch::default();
        batch.audit(AuditEntry { before: describe(&old), after, ..entry });
        match &new {
            Some(prices) => batch.swap(prices, revision),
            None => batch.delete::<Prices>(""),
        };
        self.store.commit(&batch).await.map_err(internal)?;
        self.chosen.send_replace(new);
        Ok(())
    }
}

#[async_trait]
impl Pricing for PriceBook {
    fn prices(&self) -> Prices {
        let of_nodes = || {
            let ([core_hour, gib_hour], currency) = self.catalogue.unit_prices()?;
            Some(Prices { core_hour, gib_hour, currency, origin: PriceOrigin::Nodes })
        };
        let chosen = self.chosen.borrow().clone();
        chosen.or_else(of_nodes).unwrap_or_default()
    }

    fn shown(&self, caller: &Caller) -> AppResult<Prices> {
        input::require_somewhere(caller, Role::Viewer)?;
        Ok(self.prices())
    }

    async fn follow_nodes(&self, caller: &Caller) -> AppResult<()> {
        input::require_everywhere(caller, Role::Admin)?;
        self.replace(caller, None, Expected::Anything).await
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
        let prices = Prices {
            core_hour: Prices::parse_price(core_hour).map_err(|why| AppError::invalid("core_hour", why))?,
            gib_hour: Prices::parse_price(gib_hour).map_err(|why| AppError::invalid("gib_hour", why))?,
            currency: Prices::parse_currency(currency).map_err(|why| AppError::invalid("currency", why))?,
            origin: PriceOrigin::Saved,
        };
        self.replace(caller, Some(prices), expected).await
    }
}
