use std::sync::Arc;

use anyhow::Result;
use plimsoll_features::costs::{CatalogueOptions, CatalogueSource, PriceBook, PriceOptions};
use plimsoll_features::sizing::SizingService;
use plimsoll_model::{Caller, WorkloadQuery};

use super::choices::BasisOptions;
use super::{SourceOptions, advise_once, ensure_healthy, print};

#[derive(clap::Args)]
pub struct ScanOptions {
    /// Only this team's workloads
    #[arg(long, env = "PLIMSOLL_TEAM", value_name = "NAME")]
    team: Option<String>,
    /// table, json or csv
    #[arg(short, long, env = "PLIMSOLL_OUTPUT", value_enum, ignore_case = true, default_value_t = Output::Table)]
    output: Output,
    #[command(flatten)]
    basis: BasisOptions,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    prices: PriceOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    Csv,
}

/// Where usage could not be read, the containers are still listed, without numbers, and the command then fails.
pub async fn run(options: ScanOptions) -> Result<()> {
    let instance = Arc::new(options.source.open_to_read(None).await?);
    advise_once(&instance).await?;
    let catalogue = CatalogueSource::open(instance.clone(), &CatalogueOptions::default()).await?;
    let pricing = Arc::new(PriceBook::open(&instance, &options.prices, catalogue).await?);
    let query = WorkloadQuery { team: options.team.unwrap_or_default(), ..WorkloadQuery::on(options.basis.basis()) };
    let export =
        SizingService::new(instance.clone(), pricing).export(&Caller::admin(plimsoll_common::SYSTEM_NAME), &query)?;
    print(&match options.output {
        Output::Table => export.table(),
        Output::Json => export.json(),
        Output::Csv => export.csv(),
    })?;
    ensure_healthy(&instance)
}
