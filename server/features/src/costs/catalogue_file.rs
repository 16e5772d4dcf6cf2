//! Reads a user's catalogue.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use plimsoll_engine::nodes::catalogue::Catalogue;
use plimsoll_engine::nodes::cloud::Cloud;
use plimsoll_model::{Amount, GIB, InstanceType, MIB, Prices};

use super::list_prices::spelled;
use crate::sheet::{Row, Sheet};

pub(super) const NAMES: [&str; 3] = ["name", "instance_type", "api_name"];
const MOST_ROWS: usize = 50_000;
const USUAL_MAX_PODS: f64 = 110.0;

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
        let name = spelled(row.name(self.name)?);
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
        let estimate = Cloud::of_type(&name).unwrap_or(Cloud::Aws).allocatable(size, max_pods, arch);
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
            ..InstanceType::default()
        })
    }
}

pub fn read(text: &str, source: String) -> Result<Catalogue> {
    let sheet = Sheet::open(text, &NAMES)?;
    let columns = Columns::of(&sheet)?;
    let mut types = std::collections::BTreeMap::new();
    for row in sheet.rows() {
        let row = row?;
        // A spreadsheet's row of sums is no machine.
        if matches!(&*row.text(Some(columns.name)).to_lowercase(), "total" | "totals" | "sum") {
            continue;
        }
        let instance_type = columns.instance(&sheet, &row)?;
        let first = types
            .entry((instance_type.name.to_lowercase(), instance_type.region.clone()))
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
        let large = crate::costs::list_prices::table_of(Cloud::Aws).row("m5.large", "us-east-1", None).unwrap();
        let large = InstanceType { region: String::new(), spot: None, ..large };
        assert_eq!((large.on_demand, large.allocatable), (Some(0.096), Amount { cores: 1.93, bytes: 6903.0 * MIB }));
        let text = "Prices;;\nInstance Type;vCPUs;Memory (GiB);Max pods;On-demand EUR/hour;Spot \
            price\nM5.Large;2;8;29;0,096 €;\nTotal;2;8;29;0,096 €;\n";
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
