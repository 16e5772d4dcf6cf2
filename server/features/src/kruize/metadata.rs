//! Datasources, which are names for Plimsoll's own collection, and the inventory as Kruize's tree.

use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use plimsoll_cluster::Json;
use plimsoll_common::input;
use plimsoll_model::{Caller, ContainerRole, Role, WorkloadId};
use plimsoll_store::{Batch, Document};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::profiles::{self, ProfileKind};
use super::wire::{Parameters, Reply, Status, answer, read, refuse};
use super::{Api, registration};

pub const CLUSTER: &str = "default";

/// A datasource whose metadata a client has deleted, and not imported again.
#[derive(Serialize, Deserialize)]
struct Forgotten(String);

impl Document for Forgotten {
    const COLLECTION: &str = "kruize-forgotten-metadata";

    fn name(&self) -> String {
        self.0.clone()
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    Clusters,
    Namespaces,
    Containers,
}

pub fn tree<'a>(datasource: &str, containers: impl Iterator<Item = (&'a WorkloadId, &'a str)>, depth: Depth) -> Value {
    let mut cluster = json!({"cluster_name": CLUSTER});
    for (id, container) in containers.filter(|_| depth > Depth::Clusters) {
        let namespace = &mut cluster["namespaces"][&id.namespace];
        namespace["namespace"] = json!(id.namespace);
        if depth == Depth::Containers {
            let kind = id.kind.to_lowercase();
            // Two kinds may share a name.
            let is_taken = namespace["workloads"][&id.name].get("workload_type").is_some_and(|other| *other != kind);
            let workload =
                &mut namespace["workloads"][if is_taken { format!("{}({kind})", id.name) } else { id.name.clone() }];
            workload["workload_name"] = json!(id.name);
            workload["workload_type"] = json!(kind);
            workload["containers"][container] = json!({"container_name": container, "container_image_name": ""});
        }
    }
    json!({"datasources": {datasource: {"datasource_name": datasource, "clusters": {CLUSTER: cluster}}}})
}

pub async fn datasources(State(api): Api, parameters: Parameters) -> Reply {
    let wanted = parameters.get("name");
    wanted.into_iter().try_for_each(|name| api.options.require_datasource(name))?;
    let names = api.options.kruize_datasource.iter().filter(|name| wanted.is_none_or(|wanted| wanted == *name));
    let listed: Vec<_> = names
        .map(|name| json!({"name": name, "provider": "prometheus", "serviceName": "", "namespace": "", "url": ""}))
        .collect();
    Ok(answer(200, json!({"version": "v1.0", "datasources": listed})))
}

async fn named(State(api): &Api, caller: &Caller, body: &[u8]) -> Reply<String> {
    input::require_everywhere(caller, Role::Proposer)?;
    let body: Value = read(body)?;
    if let Some(field) =
        ["version", "datasource_name", "metadata_profile"].into_iter().find(|field| body[field].text().is_empty())
    {
        return refuse(format!("Mandatory parameters missing [{field}]"));
    }
    body["measurement_duration"].as_str().map(registration::minutes).transpose()?;
    api.options.require_datasource(body["datasource_name"].text())?;
    profiles::require(api, ProfileKind::Metadata, body["metadata_profile"].text()).await?;
    Ok(body["datasource_name"].text().to_owned())
}

pub async fn import(api: Api, Extension(caller): Extension<Caller>, body: Bytes) -> Reply {
    let name = named(&api, &caller, &body).await?;
    api.instance.store.commit(Batch::default().delete::<Forgotten>(&name)).await?;
    Ok(answer(201, tree(&name, std::iter::empty(), Depth::Clusters)))
}

pub async fn delete(api: Api, Extension(caller): Extension<Caller>, body: Bytes) -> Reply<Status> {
    let name = named(&api, &caller, &body).await?;
    api.instance.store.commit(Batch::default().put(&Forgotten(name))).await?;
    Ok(Status(201, "Metadata deleted successfully.".into()))
}

pub async fn list(State(api): Api, Extension(caller): Extension<Caller>, parameters: Parameters) -> Reply {
    parameters.only(&["datasource", "cluster_name", "namespace", "verbose"])?;
    let name = parameters.required("datasource")?;
    let cluster = parameters.get("cluster_name");
    let namespace = parameters.get("namespace");
    api.options.require_datasource(name)?;
    if cluster.is_some_and(|cluster| cluster != CLUSTER) || api.instance.store.get::<Forgotten>(name).await?.is_some() {
        return refuse("There is no metadata for that datasource and cluster.");
    }
    let results = api.instance.results()?;
    let namespace = namespace.filter(|_| cluster.is_some());
    let is_shown = |name: &str| caller.can(Role::Viewer, name) && namespace.is_none_or(|wanted| wanted == name);
    let mut workloads =
        results.inventory.workloads.values().filter(|workload| is_shown(&workload.id.namespace)).peekable();
    if namespace.is_some() && workloads.peek().is_none() {
        return refuse("There is no metadata for that namespace.");
    }
    let containers = workloads.flat_map(|workload| {
        workload
            .containers()
            .filter(|container| container.role != ContainerRole::Init)
            .map(|container| (&workload.id, &*container.name))
    });
    let depth = match (cluster, namespace) {
        _ if parameters.flag("verbose", false)? => Depth::Containers,
        (None, _) => Depth::Clusters,
        (_, None) => Depth::Namespaces,
        _ => Depth::Containers,
    };
    Ok(answer(200, tree(name, containers, depth)))
}
