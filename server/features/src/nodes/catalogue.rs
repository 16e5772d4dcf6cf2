//! The catalogue in force: from a flag, else imported, else built in.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use plimsoll_common::internal;
use plimsoll_engine::nodes::catalogue::{Catalogue, estimate_allocatable};
use plimsoll_model::{
    Amount, AppError, AppResult, AuditEntry, Caller, CataloguePage, Expected, GIB, InstanceType, MIB, NodeQuery, Paged,
    Prices, version_of,
};
use plimsoll_store::{Batch, Store, audit};
use plimsoll_usage::Instance;
use tokio::sync::{Mutex, watch};

use crate::sheet::{Row, Sheet};

const BUILT_IN: &str = "AWS on-demand list prices for us-east-1 of 20 July 2026, built in";
const NAMES: [&str; 3] = ["name", "instance_type", "api_name"];
const MOST_ROWS: usize = 50_000;
const USUAL_MAX_PODS: f64 = 110.0;

pub struct CatalogueSource {
    current: watch::Sender<Arc<Catalogue>>,
    is_from_flag: bool,
    /// That of the stored catalogue that was last loaded.
    version: Mutex<(i64, i64)>,
}

fn built_in() -> Catalogue {
    read(include_str!("instance-types.csv"), BUILT_IN.into()).expect("a test reads the built-in table")
}

/// The source holds the time of the import.
fn identity(catalogue: &Catalogue) -> (&str, usize) {
    (&catalogue.source, catalogue.types().len())
}

impl CatalogueSource {
    pub async fn open(instance: &Instance, file: Option<&Path>) -> Result<Self> {
        let catalogue = match file {
            Some(path) => crate::sheet::read_text(path, &NAMES)
                .and_then(|text| read(&text, "the catalogue given at start-up".into()))
                .with_context(|| format!("{} cannot be loaded", path.display()))?,
            None => instance.store.get("").await?.unwrap_or_else(built_in),
        };
        Ok(Self {
            current: watch::Sender::new(Arc::new(catalogue)),
            is_from_flag: file.is_some(),
            version: Mutex::default(),
        })
    }

    pub async fn reload(&self, store: &Store) -> Result<()> {
        let mut loaded = self.version.lock().await;
        let stored = store.version::<Catalogue>("").await?;
        if stored != *loaded && !self.is_from_flag {
            self.current.send_replace(Arc::new(store.get("").await?.unwrap_or_else(built_in)));
        }
        *loaded = stored;
        Ok(())
    }

    pub fn current(&self) -> Arc<Catalogue> {
        self.current.borrow().clone()
    }

    pub fn page(&self, query: &NodeQuery) -> CataloguePage {
        let catalogue = self.current();
        let search = query.q.trim().to_lowercase();
        let types: Vec<_> = catalogue
            .types()
            .iter()
            .filter(|instance_type| instance_type.name.contains(&search) || instance_type.region == search)
            .collect();
        CataloguePage {
            source: catalogue.source.clone(),
            currency: catalogue.currency.clone(),
            imported: catalogue.source != BUILT_IN,
            version: version_of(&identity(&catalogue)),
            types: Paged::of(types.into_iter().cloned(), query.page),
        }
    }

    /// Replaces the whole catalogue, with the built-in one if there is no `csv`. Returns its number of rows.
    pub async fn import(
        &self,
        instance: &Instance,
        caller: &Caller,
        csv: Option<&str>,
        expected: Expected,
    ) -> AppResult<usize> {
        if self.is_from_flag {
            return Err(AppError::Forbidden("The catalogue was set with --instance-types.".into()));
        }
        let source = format!("the catalogue imported on {}", instance.clock.moment());
        let refusal = |error: anyhow::Error| AppError::Invalid(format!("Nothing was imported: {error:#}."));
        let catalogue = csv.map_or_else(|| Ok(built_in()), |text| read(text, source)).map_err(refusal)?;
        let _no_reload = self.version.lock().await;
        let revision = instance.store.revision::<Catalogue>("").await.map_err(internal)?;
        let old = instance.store.get_or_rebuild("").await.map_err(internal)?.unwrap_or_else(built_in);
        expected.require(Some(&identity(&old)), "The catalogue")?;
        let mut batch = Batch::default();
        let entry = audit::entry(&instance.clock, caller, "catalogue.replaced", "instance types");
        batch.audit(AuditEntry { before: old.source, after: catalogue.source.clone(), ..entry });
        if csv.is_some() {
            batch.swap(&catalogue, revision);
        } else if revision > 0 {
            batch.delete_at::<Catalogue>("", revision);
        }
        instance.store.commit(&batch).await.map_err(internal)?;
        let rows = catalogue.types().len();
        self.current.send_replace(Arc::new(catalogue));
        Ok(rows)
    }
}

struct Columns {
    name: usize,
    cores: usize,
    /// With the bytes in one of its units.
    memory: (usize, f64),
    /// On-demand, spot and committed.
    prices: [Option<usize>; 3],
    currency: String,
}

impl Columns {
    fn of(sheet: &Sheet) -> Result<Self> {
        let any = |names: &[&str]| names.iter().find_map(|name| sheet.column(name));
        let mut currencies = BTreeSet::new();
        let prices = ["ondemand", "spot", "committed"].map(|kind| {
            let (heading, column) = sheet.columns().find(|(heading, _)| heading.starts_with(kind))?;
            let rest = [kind, "price", "hourly", "per", "hour"]
                .iter()
                .fold(heading.to_owned(), |rest, word| rest.replace(word, ""));
            currencies.extend(Some(rest).filter(|rest| !rest.is_empty()));
            Some(column)
        });
        ensure!(prices.iter().any(Option::is_some), "the header has no price column, such as on_demand_usd_per_hour");
        let currency = match currencies.iter().map(|code| Prices::parse_currency(code)).collect::<Vec<_>>().as_slice() {
            [] => "USD".into(),
            [Ok(code)] => code.clone(),
            _ => bail!("the price columns must be for an hour and in one currency, as in on_demand_usd_per_hour"),
        };
        let memory = any(&["memory_mib"])
            .map(|column| (column, MIB))
            .or(any(&["memory_gib", "memory_gb"]).map(|column| (column, GIB)));
        Ok(Self {
            name: any(&NAMES).context("the header has no column name")?,
            cores: any(&["vcpu", "vcpus", "cpu", "cores"]).context("the header has no column vcpu")?,
            memory: memory.context("the header has no column memory_mib or memory_gib")?,
            prices,
            currency,
        })
    }

    fn instance(&self, sheet: &Sheet, row: &Row) -> Result<InstanceType> {
        let name = row.name(self.name)?.to_lowercase();
        let text = |heading| row.text(sheet.column(heading)).to_lowercase();
        let number = |heading| row.number(sheet.column(heading));
        let positive = |column, what| {
            row.number(Some(column))?
                .filter(|&value| value > 0.0)
                .with_context(|| format!("line {}: {name} has no {what}", row.line()))
        };
        let size = Amount {
            cores: positive(self.cores, "vCPU count")?,
            bytes: positive(self.memory.0, "memory size")? * self.memory.1,
        };
        let arch = match text("arch").as_str() {
            "" | "amd64" | "x86_64" | "x86-64" | "x64" => "amd64",
            "arm64" | "aarch64" | "arm" => "arm64",
            other => bail!("line {}: the architecture {other:?} is neither amd64 nor arm64", row.line()),
        };
        let max_pods = number("max_pods")?.unwrap_or(USUAL_MAX_PODS) as u32;
        let estimate = estimate_allocatable(size, max_pods, arch);
        let allocatable = Amount {
            cores: number("allocatable_cpu_m")?.map_or(estimate.cores, |millicores| millicores / 1000.0),
            bytes: number("allocatable_memory_mib")?.map_or(estimate.bytes, |mib| mib * MIB),
        };
        ensure!(allocatable.fits(size), "line {}: {name} has more allocatable than its size", row.line());
        // No machine is free, so a price of nought is a missing one.
        let [on_demand, spot, committed] =
            self.prices.map(|column| row.number(column).map(|price| price.filter(|&value| value > 0.0)));
        Ok(InstanceType {
            region: text("region"),
            arch: arch.into(),
            size,
            allocatable,
            max_pods,
            gpus: number("gpu_count")?.unwrap_or(0.0) as u32,
            gpu_name: text("gpu_name"),
            on_demand: on_demand?,
            spot: spot?,
            committed: committed?,
            name,
        })
    }
}

pub fn read(text: &str, source: String) -> Result<Catalogue> {
    let sheet = Sheet::open(text, &NAMES)?;
    let columns = Columns::of(&sheet)?;
    let mut types = std::collections::BTreeMap::new();
    for row in sheet.rows() {
        let row = row?;
        let instance_type = columns.instance(&sheet, &row)?;
        let first = types
            .entry((instance_type.name.clone(), instance_type.region.clone()))
            .or_insert_with(|| instance_type.clone());
        ensure!(
            *first == instance_type,
            "line {}: {} is listed further up for the same region, with other values",
            row.line(),
            instance_type.name
        );
        ensure!(types.len() <= MOST_ROWS, "it has more than {MOST_ROWS} rows");
    }
    ensure!(!types.is_empty(), "it has a header and no instance types");
    Ok(Catalogue::new(source, columns.currency, types.into_values().collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalogue_reads_as_spreadsheets_save_it() {
        let large = built_in().find("m5.large", None).unwrap().clone();
        assert_eq!((large.on_demand, large.allocatable), (Some(0.096), Amount { cores: 1.93, bytes: 6903.0 * MIB }));
        let text = "Prices;;\nInstance Type;vCPUs;Memory (GiB);Max pods;On-demand EUR/hour;Spot \
            price\nM5.Large;2;8;29;0,096 €;\n";
        let catalogue = read(text, String::new()).unwrap();
        assert_eq!((catalogue.types(), &*catalogue.currency), (&[large][..], "EUR"));
    }

    #[test]
    fn what_is_unclear_is_refused_and_nothing_is_free() {
        let read = |prices: &str, rows: &str| read(&format!("name,vcpu,memory_gib,{prices}\n{rows}"), String::new());
        assert_eq!(read("on_demand", "a,2,8,0").unwrap().types()[0].on_demand, None);
        for (prices, rows, cause) in [
            ("on_demand_usd_per_month", "a,2,8,70", "for an hour"),
            ("on_demand_usd,spot_eur", "a,2,8,1,1", "one currency"),
            ("on_demand", "a,2,8,1\nA,2,8,2", "line 3: a is listed further up"),
            ("on_demand", "a,,8,1", "line 2: a has no vCPU count"),
            ("on_demand", "a,2,8,cheap", "not a number"),
        ] {
            let error = read(prices, rows).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
