//! The built-in shapes and list prices. A table has a row for each type and a column for each region, whose cells are
//! `on-demand/spot` in US dollars an hour. NOTICE credits the sources.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use plimsoll_engine::inventory::Node;
use plimsoll_engine::nodes::cloud::{Cloud, family};
use plimsoll_model::{Amount, InstanceType, MIB};

use super::feeds::FeedPrices;

const SHAPE_COLUMNS: usize = 7;

pub struct Table {
    pub cloud: Cloud,
    pub dated: &'static str,
    /// The region that lends its prices first.
    home: &'static str,
    /// The families that what-ifs offer, beside those of the cluster's own nodes.
    usual: &'static [&'static str],
    regions: Vec<&'static str>,
    /// By the name in lower case. A row is read only when it is asked for.
    rows: BTreeMap<String, &'static str>,
}

#[rustfmt::skip]
const USUAL_ON_AWS: &[&str] = &[
    "c5", "c6a", "c6g", "c6i", "c7g", "c7i", "m5", "m6a", "m6g", "m6i", "m7g", "m7i",
    "r5", "r6a", "r6g", "r6i", "r7g", "r7i", "g4dn", "g5", "g6", "p4d", "p5",
];
const USUAL_ON_GOOGLE: &[&str] = &["e2", "n2", "n2d", "t2a", "t2d", "c2d", "c3", "c3d", "g2", "a2"];
const USUAL_ON_AZURE: &[&str] = &["Ds_v5", "Das_v5", "Dls_v5", "Dps_v5", "Es_v5", "Eas_v5", "Eps_v5", "Fs_v2"];

static TABLES: LazyLock<[Table; 3]> = LazyLock::new(|| {
    let table = |cloud, dated, home, usual, text: &'static str| {
        let mut lines = text.lines();
        let regions = lines.next().unwrap_or_default().split(',').skip(SHAPE_COLUMNS).collect();
        let rows = lines.map(|line| (line.split(',').next().unwrap_or_default().to_lowercase(), line)).collect();
        Table { cloud, dated, home, usual, regions, rows }
    };
    [
        table(Cloud::Aws, "20 July 2026 (spot: 11 August)", "us-east-1", USUAL_ON_AWS, include_str!("tables/aws.csv")),
        table(Cloud::Google, "30 July 2026", "us-central1", USUAL_ON_GOOGLE, include_str!("tables/google.csv")),
        table(Cloud::Azure, "18 June 2026", "eastus", USUAL_ON_AZURE, include_str!("tables/azure.csv")),
    ]
});

/// A cloud, and a region that is empty where a node does not say.
pub type Place = (Cloud, String);
/// The types that nodes have in each place, in lower case.
pub type Places = BTreeMap<Place, BTreeSet<String>>;

pub fn places_of<'a>(nodes: impl Iterator<Item = &'a Node>) -> Places {
    let mut places = Places::new();
    for node in nodes {
        let Some(cloud) = Cloud::of_node(node) else { continue };
        let region = node.region().unwrap_or_default().to_lowercase();
        places.entry((cloud, region)).or_default().extend(node.instance_type().map(str::to_lowercase));
    }
    places
}

pub fn table_of(cloud: Cloud) -> &'static Table {
    &TABLES[cloud as usize]
}

pub fn cloud_of_region(region: &str) -> Option<Cloud> {
    TABLES.iter().find(|table| table.regions.contains(&region)).map(|table| table.cloud)
}

/// As its cloud writes it on a node, which a NodePool has to match.
pub fn spelled(name: &str) -> String {
    let lower = name.to_lowercase();
    match table_of(Cloud::Azure).rows.get(&lower) {
        Some(row) => row.split(',').next().unwrap_or_default().into(),
        None if Cloud::of_type(name) == Some(Cloud::Azure) => name.into(),
        None => lower,
    }
}

fn prices_in(cell: &str) -> [Option<f64>; 2] {
    let (on_demand, spot) = cell.split_once('/').unwrap_or((cell, ""));
    [on_demand, spot].map(|price| price.parse().ok())
}

impl Table {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.rows.keys().map(String::as_str)
    }

    /// `name` is in lower case. A newer price from the cloud's feed comes first.
    pub fn row(&self, name: &str, region: &str, feed: Option<&FeedPrices>) -> Option<InstanceType> {
        let cells: Vec<_> = self.rows.get(name)?.split(',').collect();
        let number = |column: usize| cells[column].parse::<f64>().unwrap_or_default();
        let listed = |region: &str| {
            let column = self.regions.iter().position(|known| *known == region);
            column.map_or([None; 2], |column| prices_in(cells[SHAPE_COLUMNS + column]))
        };
        let fed = feed.and_then(|feed| feed.by_type.get(name)).copied().unwrap_or_default();
        let lenders = || [self.home].into_iter().chain(self.regions.iter().copied());
        let price = |kind: usize| match fed[kind].or(listed(region)[kind]) {
            Some(own) => Some((own, None)),
            None => lenders().find_map(|lender| Some((listed(lender)[kind]?, Some(lender.to_owned())))),
        };
        let ((on_demand, borrowed_from), (spot, spot_borrowed_from)) = (price(0).unzip(), price(1).unzip());
        let size = Amount { cores: number(2), bytes: number(3) * MIB };
        let max_pods = number(4) as u32;
        Some(InstanceType {
            name: cells[0].into(),
            region: region.into(),
            arch: cells[1].into(),
            size,
            allocatable: self.cloud.allocatable(size, max_pods, cells[1]),
            max_pods,
            gpus: number(5) as u32,
            gpu_name: cells[6].into(),
            on_demand,
            spot,
            committed: None,
            borrowed_from: borrowed_from.flatten(),
            spot_borrowed_from: spot_borrowed_from.flatten(),
        })
    }

    /// The types in `owned`, and those that could replace them: of a usual or an owned family, and sold in the region.
    pub fn rows_for(&self, region: &str, owned: &BTreeSet<String>, feed: Option<&FeedPrices>) -> Vec<InstanceType> {
        let families: BTreeSet<_> = owned.iter().map(|name| family(&spelled(name))).collect();
        let is_known_region = self.regions.contains(&region) || feed.is_some();
        let sold_in = if is_known_region { region } else { self.home };
        let is_sold = |name: &&str| {
            self.row(name, sold_in, feed).is_some_and(|row| {
                (row.on_demand.is_some() && row.borrowed_from.is_none())
                    || (row.spot.is_some() && row.spot_borrowed_from.is_none())
            })
        };
        let is_of_family = |name: &&str| {
            let family = family(&spelled(name));
            let is_special = name.contains("metal") || name.ends_with("lssd");
            !is_special && (self.usual.contains(&&*family) || families.contains(&family))
        };
        let offered = self.names().filter(is_of_family).filter(is_sold);
        let names: BTreeSet<_> = offered.chain(owned.iter().map(String::as_str)).collect();
        names.into_iter().filter_map(|name| self.row(name, region, feed)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(name: &str, region: &str) -> InstanceType {
        table_of(Cloud::of_type(name).unwrap()).row(name, region, None).unwrap()
    }

    #[test]
    fn a_price_from_another_region_says_so() {
        let [virginia, frankfurt] = ["us-east-1", "eu-central-1"].map(|region| row("m5.large", region));
        assert_eq!((virginia.on_demand, virginia.borrowed_from), (Some(0.096), None));
        assert_eq!((frankfurt.on_demand, frankfurt.borrowed_from), (Some(0.096), Some("us-east-1".into())));
        assert!(frankfurt.spot != virginia.spot && frankfurt.spot_borrowed_from.is_none());
        assert_eq!(row("n2-standard-8", "").borrowed_from.as_deref(), Some("us-central1"));
    }

    #[test]
    fn azures_types_keep_their_spelling_and_have_no_spot_price() {
        let found = row("standard_d8s_v5", "westeurope");
        assert_eq!((&*found.name, found.on_demand, found.spot), ("Standard_D8s_v5", Some(0.46), None));
        assert_eq!(["STANDARD_D8S_V5", "M5.Large"].map(spelled), ["Standard_D8s_v5", "m5.large"]);
    }

    #[test]
    fn every_row_has_a_shape_and_every_usual_family_exists() {
        for table in &*TABLES {
            let rows: Vec<_> = table.names().map(|name| table.row(name, table.home, None).unwrap()).collect();
            assert!(rows.iter().all(|row| row.size.cores > 0.0 && row.size.bytes > 0.0));
            let families: BTreeSet<_> = rows.iter().map(|row| family(&row.name)).collect();
            assert!(table.usual.iter().all(|usual| families.contains(*usual)), "{families:?}");
        }
    }
}
