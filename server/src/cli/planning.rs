//! `plimsoll nodes`, `plimsoll quotas` and `plimsoll gpus`.

use std::sync::Arc;

use anyhow::Result;
use plimsoll_features::costs::{CatalogueOptions, CatalogueSource};
use plimsoll_features::gpus::{GpuOptions, GpuSurveyor};
use plimsoll_features::nodes::NodePlanner;
use plimsoll_model::{Basis, Caller, Capacity, Idle, NodeReport, format};
use plimsoll_usage::Instance;
use serde_json::json;

use super::choices::{BasisOptions, Output, OutputOptions};
use super::{SourceOptions, advise_once, print, table};
use crate::dashboard::Dashboard;

#[derive(clap::Args)]
pub struct PlanOptions {
    #[command(flatten)]
    format: OutputOptions,
    #[command(flatten)]
    basis: BasisOptions,
    #[command(flatten)]
    source: SourceOptions,
}

#[derive(clap::Args)]
pub struct NodeOptions {
    #[command(flatten)]
    plan: PlanOptions,
    #[command(flatten)]
    catalogue: CatalogueOptions,
}

#[derive(clap::Args)]
pub struct GpuCommandOptions {
    #[command(flatten)]
    plan: PlanOptions,
    #[command(flatten)]
    gpus: GpuOptions,
}

impl PlanOptions {
    /// Today's requests need no usage, so a source of usage that fails is only a warning.
    async fn read(&self) -> Result<(Arc<Instance>, Basis)> {
        let instance = Arc::new(self.source.open_to_read(None).await?);
        advise_once(&instance).await?;
        if let Err(error) = super::ensure_healthy(&instance) {
            eprintln!("warning: {error} Without usage, only today's requests count.");
        }
        Ok((instance, self.basis.basis()))
    }
}

pub async fn nodes(options: NodeOptions) -> Result<()> {
    let (instance, basis) = options.plan.read().await?;
    // Nodes that hold the room of a native buffer cannot go.
    Dashboard::open_read_only(&instance).await?.buffers.assess_once().await?;
    let catalogue = CatalogueSource::open(instance.clone(), &options.catalogue).await?;
    if let Err(error) = catalogue.measure().await {
        eprintln!("warning: OpenCost's prices were not read: {error}");
    }
    let survey =
        NodePlanner::new(instance, catalogue).survey(&Caller::admin(plimsoll_common::SYSTEM_NAME), basis).await?;
    let report = survey.report(false)?;
    if options.plan.format.output == Output::Json {
        return print(&format!("{:#}\n", json!(report)));
    }
    let NodeReport { plan: today, after_sizing: sized, cluster, pools, nodes, .. } = report;
    let row = |name: &str, capacity: Capacity, plan: String| {
        let idle = |idle: Option<Idle>| {
            idle.map_or("?".into(), |idle| format!("{} / {}", format::percent(idle.cpu), format::percent(idle.memory)))
        };
        [
            name.into(),
            idle(capacity.idle),
            idle(Some(capacity.idle_by_requests)),
            capacity.cost.describe(&today.currency),
            plan,
        ]
    };
    let groups = [("cluster".to_owned(), cluster)]
        .into_iter()
        .chain(pools.into_iter().map(|pool| (format!("pool {}", pool.name), pool.capacity)));
    let groups = groups.map(|(name, capacity)| row(&name, capacity, format::count(capacity.cost.nodes, "node")));
    let nodes = nodes.iter().map(|node| {
        let reason = node.pins.first().map(|pin| format!(". {}", pin.reason)).unwrap_or_default();
        row(&node.name, node.capacity, format!("{}{reason}", node.fate.map_or("", |fate| fate.label())))
    });
    let text = table(["NAME", "IDLE CPU / MEMORY", "BY REQUESTS", "A MONTH", "PLAN"], groups.chain(nodes));
    let [now, later] = [&today, &sized].map(|plan| {
        format!("{} ({} a month)", format::count(plan.removable.len(), "node"), plan.saving.describe(&plan.currency))
    });
    print(&format!("{text}\n\n{now} can go today, and {later} after right-sizing.\n{}\n", survey.notes().join("\n")))
}

pub async fn quotas(options: PlanOptions) -> Result<()> {
    let (instance, basis) = options.read().await?;
    let dashboard = Dashboard::open_read_only(&instance).await?;
    let advice = dashboard.quotas.all_advice(&Caller::admin(plimsoll_common::SYSTEM_NAME), basis)?;
    if options.format.output == Output::Json {
        return print(&format!("{:#}\n", json!({"namespaces": advice})));
    }
    let rows = advice.iter().flat_map(|quota_advice| {
        quota_advice.quotas.iter().flat_map(move |quota| {
            quota.today.iter().zip(&quota.after_sizing).enumerate().map(move |(index, (today, sized))| {
                let now = quota.current.get(index).map_or("-".into(), |now| now.text.clone());
                [
                    quota_advice.namespace.clone(),
                    quota.name.clone(),
                    today.entry.clone(),
                    now,
                    today.quantity.clone(),
                    sized.quantity.clone(),
                ]
            })
        })
    });
    let warnings: String = advice
        .iter()
        .flat_map(|quota_advice| {
            quota_advice.warnings.iter().map(|warning| format!("\n{}: {}", quota_advice.namespace, warning.message))
        })
        .collect();
    print(&format!(
        "{}\n{warnings}\n",
        table(["NAMESPACE", "QUOTA", "ENTRY", "IN USE", "SUGGESTED", "AFTER RIGHT-SIZING"], rows)
    ))
}

pub async fn gpus(options: GpuCommandOptions) -> Result<()> {
    let (instance, basis) = options.plan.read().await?;
    let survey = GpuSurveyor::new(instance, options.gpus).survey(basis).await?;
    let rows: Vec<_> = survey.sized.iter().map(|sized| sized.row.clone()).collect();
    if options.plan.format.output == Output::Json {
        return print(&format!("{:#}\n", json!({"workloads": rows})));
    }
    let rows = rows.into_iter().map(|gpu_workload| {
        let [card, profile] = [gpu_workload.card, gpu_workload.profile].map(|name| name.unwrap_or("-".into()));
        let flag = gpu_workload.server_flag.unwrap_or_default();
        [
            gpu_workload.namespace,
            gpu_workload.workload,
            gpu_workload.container,
            card,
            gpu_workload.current,
            profile,
            format!("{} {flag}", gpu_workload.reason),
        ]
    });
    print(&format!("{}\n", table(["NAMESPACE", "WORKLOAD", "CONTAINER", "CARD", "HOLDS", "PROFILE", "WHY"], rows)))
}
