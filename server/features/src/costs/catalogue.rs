//! The catalogue in force. One from a flag or an import stands alone. Otherwise it is the built-in list prices of the
//! nodes' clouds and regions, with the feeds' and OpenCost's prices over them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use plimsoll_common::{input, internal};
use plimsoll_engine::inventory::{Node, Shared};
use plimsoll_engine::nodes::catalogue::Catalogue;
use plimsoll_engine::nodes::cloud::Cloud;
use plimsoll_model::{
    AppError, AppResult, AuditEntry, Caller, CataloguePage, Discount, Expected, InstanceType, NodeQuery, Paged, Role,
    version_of,
};
use plimsoll_store::{Batch, Document, audit};
use plimsoll_usage::{Instance, Source};
use serde::{Deserialize, Serialize};

use super::catalogue_file::{self, NAMES};
use super::feeds::Feeds;
use super::list_prices::{Places, cloud_of_region, places_of, spelled, table_of};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Nodes")]
pub struct CatalogueOptions {
    /// A CSV of instance types and their prices, in place of the built-in or imported one
    #[arg(long, env = "PLIMSOLL_INSTANCE_TYPES", value_name = "FILE")]
    instance_types: Option<PathBuf>,
    /// The share that comes off every price in the catalogue, as in 12%
    #[arg(long, env = "PLIMSOLL_DISCOUNT", value_name = "PERCENT", value_parser = Discount::parse)]
    discount: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
struct SavedDiscount {
    percent: f64,
}

impl Document for SavedDiscount {
    const COLLECTION: &str = "discount";

    fn name(&self) -> String {
        String::new()
    }
}

/// What the leader last read from OpenCost's metrics, so that every replica has it.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct MeasuredPrices {
    by_node: BTreeMap<String, f64>,
}

impl Document for MeasuredPrices {
    const COLLECTION: &str = "node-prices";

    fn name(&self) -> String {
        String::new()
    }
}

#[derive(Default)]
struct Settings {
    given: Option<Catalogue>,
    feeds: Feeds,
    measured: BTreeMap<String, f64>,
    discount: f64,
}

type Nodes = Shared<BTreeMap<String, Node>>;

/// What was worked out for one listing of the nodes.
struct Current {
    nodes: Option<Nodes>,
    places: Places,
    catalogue: Arc<Catalogue>,
    unit_prices: Option<[f64; 2]>,
}

#[derive(Default)]
struct State {
    settings: Arc<Settings>,
    current: Option<Current>,
}

pub struct CatalogueSource {
    instance: Arc<Instance>,
    from_file: Option<Catalogue>,
    discount_from_flag: Option<f64>,
    state: Mutex<State>,
    /// Those of the stored documents that were last loaded.
    versions: tokio::sync::Mutex<Option<[(i64, i64); 4]>>,
}

/// The source holds the time of the import.
fn identity(given: Option<&Catalogue>) -> Option<(&str, usize)> {
    given.map(|catalogue| (&*catalogue.source, catalogue.types().len()))
}

/// 0.1.0 stored every name in lower case.
fn respelled(stored: Catalogue) -> Catalogue {
    let types = stored.types().iter().map(|row| InstanceType { name: spelled(&row.name), ..row.clone() }).collect();
    Catalogue::new(stored.source, stored.currency, types)
}

impl Settings {
    fn listed(&self, places: &Places) -> Catalogue {
        let nowhere = Places::from([((Cloud::Aws, String::new()), BTreeSet::new())]);
        let mut sources = BTreeSet::new();
        let mut types = Vec::new();
        for ((cloud, region), owned) in if places.is_empty() { &nowhere } else { places } {
            let (table, feed) = (table_of(*cloud), self.feeds.by_region.get(region));
            types.extend(table.rows_for(region, owned, feed));
            sources.insert(match feed {
                Some(feed) => format!("{}'s feed for {region}, read on {}", cloud.name(), feed.read_at),
                None => format!("{} list prices of {}, built in", cloud.name(), table.dated),
            });
        }
        let mut catalogue = Catalogue::new(Vec::from_iter(sources).join("; "), "USD".into(), types);
        if !self.measured.is_empty() {
            catalogue.source = format!("OpenCost's for the nodes that it has, and otherwise {}", catalogue.source);
            catalogue.measured.clone_from(&self.measured);
        }
        catalogue
    }

    fn catalogue(&self, places: &Places) -> Catalogue {
        let mut catalogue = self.given.clone().unwrap_or_else(|| self.listed(places));
        if self.discount > 0.0 {
            catalogue.source += &format!(", less {}%", self.discount);
        }
        catalogue.discounted(self.discount)
    }
}

impl CatalogueSource {
    pub async fn open(instance: Arc<Instance>, options: &CatalogueOptions) -> Result<Arc<Self>> {
        let read = |path: &PathBuf| {
            crate::sheet::read_text(path, &NAMES)
                .and_then(|text| catalogue_file::read(&text, "the catalogue given at start-up".into()))
                .with_context(|| format!("{} cannot be loaded", path.display()))
        };
        let source = Self {
            instance,
            from_file: options.instance_types.as_ref().map(read).transpose()?,
            discount_from_flag: options.discount,
            state: Mutex::default(),
            versions: Default::default(),
        };
        source.reload().await?;
        Ok(Arc::new(source))
    }

    /// Follows what this or another process has stored.
    pub async fn reload(&self) -> Result<()> {
        let store = &self.instance.store;
        let mut loaded = self.versions.lock().await;
        let stored = [
            store.version::<Catalogue>("").await?,
            store.version::<Feeds>("").await?,
            store.version::<MeasuredPrices>("").await?,
            store.version::<SavedDiscount>("").await?,
        ];
        if *loaded == Some(stored) {
            return Ok(());
        }
        let given = match &self.from_file {
            Some(catalogue) => Some(catalogue.clone()),
            None => store.get("").await?.map(respelled),
        };
        let saved: SavedDiscount = store.get("").await?.unwrap_or_default();
        let settings = Settings {
            given,
            feeds: store.get_or_rebuild("").await?.unwrap_or_default(),
            measured: store.get_or_rebuild::<MeasuredPrices>("").await?.unwrap_or_default().by_node,
            discount: self.discount_from_flag.unwrap_or(saved.percent),
        };
        *self.state() = State { settings: Arc::new(settings), current: None };
        *loaded = Some(stored);
        Ok(())
    }

    /// Takes the nodes' prices from OpenCost, if Prometheus has them.
    pub async fn measure(&self) -> Result<()> {
        let Source::Live { collector, .. } = &self.instance.source else { return Ok(()) };
        let measured = MeasuredPrices { by_node: collector.node_prices(self.instance.now()).await? };
        if self.instance.store.get_or_rebuild::<MeasuredPrices>("").await?.unwrap_or_default() != measured {
            self.instance.store.commit(Batch::default().put(&measured)).await?;
        }
        self.reload().await
    }

    fn state(&self) -> MutexGuard<'_, State> {
        // Its parts are only ever replaced whole.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_current<T>(&self, read: impl FnOnce(&Current) -> T) -> T {
        let nodes = self.instance.results().ok().and_then(|results| results.inventory.nodes.clone());
        let mut state = self.state();
        let address = |nodes: &Option<Nodes>| nodes.as_deref().map(std::ptr::from_ref);
        let current = match state.current.take() {
            Some(current) if address(&current.nodes) == address(&nodes) => current,
            earlier => {
                let places = places_of(nodes.iter().flat_map(|nodes| nodes.values()));
                let unchanged = earlier.filter(|earlier| earlier.places == places).map(|earlier| earlier.catalogue);
                let catalogue = unchanged.unwrap_or_else(|| Arc::new(state.settings.catalogue(&places)));
                Current { unit_prices: catalogue.unit_prices(nodes.iter().flatten()), nodes, places, catalogue }
            }
        };
        read(state.current.insert(current))
    }

    /// For today's nodes. It is the same `Arc` for as long as nothing in it changes.
    pub fn current(&self) -> Arc<Catalogue> {
        self.with_current(|current| current.catalogue.clone())
    }

    /// For nodes that may be gone, or newer than the last results.
    pub fn for_nodes<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> Catalogue {
        let settings = self.state().settings.clone();
        settings.catalogue(&places_of(nodes))
    }

    pub fn currency(&self) -> String {
        self.state().settings.given.as_ref().map_or("USD".into(), |given| given.currency.clone())
    }

    /// Whether a user chose it, so that OpenCost's prices do not count.
    pub fn is_given(&self) -> bool {
        self.state().settings.given.is_some()
    }

    /// An hour of a core and of a GiB, with the currency. `None` if no node has a price.
    pub fn unit_prices(&self) -> Option<([f64; 2], String)> {
        self.with_current(|current| Some((current.unit_prices?, current.catalogue.currency.clone())))
    }

    /// A search for a region's name lists that region, though no node is in it.
    pub fn page(&self, query: &NodeQuery) -> CataloguePage {
        let search = query.q.trim().to_lowercase();
        let settings = self.state().settings.clone();
        let catalogue = match cloud_of_region(&search) {
            Some(cloud) => {
                let names = table_of(cloud).names().map(String::from).collect();
                Arc::new(settings.catalogue(&[((cloud, search.clone()), names)].into()))
            }
            None => self.current(),
        };
        let is_wanted = |row: &&InstanceType| row.name.to_lowercase().contains(&search) || row.region == search;
        let types: Vec<_> = catalogue.types().iter().filter(is_wanted).collect();
        CataloguePage {
            source: catalogue.source.clone(),
            currency: catalogue.currency.clone(),
            imported: settings.given.is_some(),
            version: version_of(&identity(settings.given.as_ref())),
            discount: Discount { percent: settings.discount },
            types: Paged::of(types.into_iter(), query.page).map(Clone::clone),
        }
    }

    /// Replaces the whole catalogue, with the built-in one if there is no `csv`. Returns its number of rows.
    pub async fn import(&self, caller: &Caller, csv: Option<&str>, expected: Expected) -> AppResult<usize> {
        input::require_everywhere(caller, Role::Admin)?;
        if self.from_file.is_some() {
            return Err(AppError::Forbidden("The catalogue was set with --instance-types.".into()));
        }
        let Instance { store, clock, .. } = &*self.instance;
        let source = format!("the catalogue imported on {}", clock.moment());
        let refusal = |error: anyhow::Error| AppError::Invalid(format!("Nothing was imported: {error:#}."));
        let new = csv.map(|text| catalogue_file::read(text, source)).transpose().map_err(refusal)?;
        let revision = store.revision::<Catalogue>("").await.map_err(internal)?;
        let old: Option<Catalogue> = store.get_or_rebuild("").await.map_err(internal)?;
        expected.require(Some(&identity(old.as_ref())), "The catalogue")?;
        let [before, after] =
            [&old, &new].map(|side| side.as_ref().map_or("built in".into(), |catalogue| catalogue.source.clone()));
        let mut batch = Batch::default();
        batch.audit(AuditEntry {
            before,
            after,
            ..audit::entry(clock, caller, "catalogue.replaced", "instance types")
        });
        match &new {
            Some(catalogue) => _ = batch.swap(catalogue, revision),
            None if revision > 0 => _ = batch.delete_at::<Catalogue>("", revision),
            None => {}
        }
        self.commit(&batch).await?;
        Ok(self.current().types().len())
    }

    pub async fn set_discount(&self, caller: &Caller, discount: Discount, expected: Expected) -> AppResult<()> {
        input::require_everywhere(caller, Role::Admin)?;
        if self.discount_from_flag.is_some() {
            return Err(AppError::Forbidden("The discount was set with --discount.".into()));
        }
        let percent = Discount::checked(discount.percent).map_err(|why| AppError::invalid("percent", why))?;
        let Instance { store, clock, .. } = &*self.instance;
        let revision = store.revision::<SavedDiscount>("").await.map_err(internal)?;
        let old: SavedDiscount = store.get_or_rebuild("").await.map_err(internal)?.unwrap_or_default();
        expected.require(Some(&Discount { percent: old.percent }), "The discount")?;
        let [before, after] = [old.percent, percent].map(|percent| format!("{percent}%"));
        let entry = AuditEntry { before, after, ..audit::entry(clock, caller, "discount.saved", "discount") };
        self.commit(Batch::default().swap(&SavedDiscount { percent }, revision).audit(entry)).await
    }

    async fn commit(&self, batch: &Batch) -> AppResult<()> {
        self.instance.store.commit(batch).await.map_err(internal)?;
        self.reload().await.map_err(internal)
    }
}
