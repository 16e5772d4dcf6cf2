//! Each tool, as a thin caller of the services.

use plimsoll_app::{AppError, AppResult};
use plimsoll_model::{Caller, Grant, NodeQuery, Paged, Proposal, Role, WorkloadQuery};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::{kruize, quotas};

fn read<T: DeserializeOwned>(arguments: &Value) -> AppResult<T> {
    T::deserialize(arguments).map_err(|cause| AppError::Invalid(format!("The arguments cannot be read: {cause}.")))
}

pub async fn call(dashboard: &Dashboard, caller: &Caller, tool: &str, arguments: &Value) -> AppResult<Value> {
    // Whatever its token may do, a tool is never an approver.
    let grants = caller.grants.iter().map(|own| Grant { role: own.role.min(Role::Proposer), ..own.clone() }).collect();
    let (caller, services, page) =
        (&Caller { grants, ..caller.clone() }, &dashboard.services, read(&arguments["page"])?);
    let change = match tool {
        "list_recommendations" => return dashboard.reports.advisor.export_page(caller, &read(arguments)?),
        "list_idle_workloads" => return Ok(json!(services.idleness.list(caller, &read(arguments)?).await?)),
        "list_quotas" => {
            let (query, results): (WorkloadQuery, _) = (read(arguments)?, dashboard.instance.results()?);
            let mut names = quotas::namespaces(&results);
            names.retain(|name| caller.can(Role::Viewer, name) && ["", name].contains(&&*query.namespace));
            let advise = |name| {
                quotas::advise(&results, name, query.basis())
                    .map_or_else(|why| json!({"namespace": name, "error": why}), |own| json!(own))
            };
            return Ok(json!(Paged::of(names.into_iter(), page).map(advise)));
        }
        "list_nodes" => return Ok(json!(services.fleet.plan_page(caller, &read::<NodeQuery>(arguments)?).await?)),
        "list_buffers" => return Ok(json!(services.buffers.list(caller, page))),
        "list_gpus" => return Ok(json!(services.gpus.overview(caller, &read(arguments)?).await?)),
        "list_notifications" => return Ok(json!(services.notifications.list(caller, &read(arguments)?).await?)),
        "list_changes" => return Ok(json!(services.changes.list(caller, &read(arguments)?).await?)),
        "get_change" => read(&arguments["id"])?,
        "propose_shutdown" => services.idleness.propose_shutdown(caller, read(arguments)?).await?,
        "propose_wake" => services.idleness.wake(caller, &read(arguments)?).await?,
        "propose_right_sizing" => {
            let filter: WorkloadQuery = read(arguments)?;
            crate::input::require(caller, Role::Proposer, &filter.namespace)?;
            let proposal = Proposal {
                term: filter.term,
                profile: filter.profile,
                filter: Some(filter),
                drop_blocked: true,
                ..Proposal::default()
            };
            services.changes.propose(caller, proposal).await?
        }
        _ => return kruize::tools::answer(&dashboard.laboratory, caller, tool, arguments).await.map(Value::from),
    };
    let mut detail = json!(services.changes.get(caller, change, page).await?);
    detail["review_url"] =
        format!("{}{}/changes/{change}", dashboard.gatekeeper.options.origin(), dashboard.gatekeeper.base).into();
    Ok(detail)
}
