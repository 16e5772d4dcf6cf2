//! The one way to the cluster for anything that writes.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::discovery::pinned_kind;
use kube::{Api, Client};
use plimsoll_common::{telemetry, with_causes};
use plimsoll_model::{Target, WorkloadId};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{Json, Kind, Leadership, NamespaceFilter};

pub const FIELD_MANAGER: &str = "plimsoll";
/// Longer than the 30 seconds that an admission webhook may take.
const PATIENCE: Duration = Duration::from_secs(40);

/// An object. Its namespace is empty if its kind has none.
#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Address {
    pub fn of(object: &Value) -> Self {
        Self { kind: Kind::of(object), namespace: object.namespace().into(), name: object.name().into() }
    }

    /// The object as an Event or a change names it.
    pub fn target_of(object: &Value) -> Target {
        let id = WorkloadId::new(object.namespace(), object["kind"].text(), object.name());
        Target {
            api_version: object["apiVersion"].text().into(),
            id,
            uid: object["metadata"]["uid"].text().into(),
            path: Vec::new(),
        }
    }
}

impl From<&Target> for Address {
    fn from(Target { api_version, id, .. }: &Target) -> Self {
        let kind = Kind { api_version: api_version.clone().into(), kind: id.kind.clone().into() };
        Self { kind, namespace: id.namespace.clone(), name: id.name.clone() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    /// The object changed since it was read, or exists already. Nothing was written.
    #[error("the object changed meanwhile")]
    Conflict,
    /// Nothing was written, and asking again would not help.
    #[error("{0}")]
    Refused(String),
    /// The object, or its whole kind, does not exist.
    #[error("{0}")]
    Missing(String),
    /// There was no answer, so a write may or may not have happened.
    #[error("{0}")]
    Unreachable(String),
    #[error("Plimsoll runs with --read-only")]
    ReadOnly,
    #[error("there is no API server")]
    Simulated,
}

pub type ClusterResult<T> = Result<T, ClusterError>;

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Real,
    DryRun,
    /// To the status subresource.
    Status,
    /// To the scale subresource.
    Scale,
}

#[async_trait]
pub trait Cluster: Send + Sync {
    fn is_read_only(&self) -> bool;
    /// Whether it is a copy in memory, in which Plimsoll has to play the controllers' parts.
    fn is_simulated(&self) -> bool {
        false
    }
    /// The object as it is this moment, not as the cache has it.
    async fn get(&self, address: &Address) -> ClusterResult<Option<Value>>;
    async fn patch(&self, address: &Address, patch: json_patch::Patch, write: Write) -> ClusterResult<Value>;
    async fn create(&self, object: Value, write: Write) -> ClusterResult<Value>;
    /// Only if the object is still as it was read.
    async fn delete(&self, object: &Value) -> ClusterResult<()>;
    /// Through the Eviction API, which keeps to disruption budgets, and only while the pod is on `node`.
    async fn evict(&self, pod: &Address, node: &str) -> ClusterResult<()>;
    /// In `namespace`, or else in those that are watched.
    async fn list(&self, kind: &Kind, namespace: Option<&str>) -> ClusterResult<Vec<Value>>;

    /// The object's scale subresource. This and the next two need an API server.
    async fn scale(&self, _address: &Address) -> ClusterResult<Value> {
        Err(ClusterError::Simulated)
    }

    async fn pods(&self, _namespace: &str, _selector: &str) -> ClusterResult<Vec<Value>> {
        Err(ClusterError::Simulated)
    }

    /// The kind in its group's preferred version.
    async fn locate(&self, _group: &str, _kind: &str) -> ClusterResult<Kind> {
        Err(ClusterError::Simulated)
    }
}

pub struct LiveCluster {
    client: Client,
    /// Does not retry, since for an eviction 429 is a disruption budget's answer.
    evictor: Client,
    filter: NamespaceFilter,
    read_only: bool,
    leadership: Leadership,
    resources: Mutex<HashMap<Kind, ApiResource>>,
}

impl LiveCluster {
    pub fn new(
        client: Client,
        evictor: Client,
        filter: NamespaceFilter,
        read_only: bool,
        leadership: Leadership,
    ) -> Self {
        Self { client, evictor, filter, read_only, leadership, resources: Mutex::default() }
    }

    async fn api(&self, address: &Address) -> ClusterResult<Api<DynamicObject>> {
        // Names come from other objects' fields, and go into the request's path as they stand.
        if [&address.namespace, &address.name]
            .iter()
            .any(|name| name.contains(['/', '%', '?', '#', '\\']) || name.starts_with('.'))
        {
            return Err(ClusterError::Refused(format!("{:?} is not the name of an object", address.name)));
        }
        let mut resources = self.resources.lock().await;
        if !resources.contains_key(&address.kind) {
            let (resource, _) = answer(pinned_kind(&self.client, &address.kind.group_version_kind())).await?;
            resources.insert(address.kind.clone(), resource);
        }
        Ok(match address.namespace.as_str() {
            "" => Api::all_with(self.client.clone(), &resources[&address.kind]),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &resources[&address.kind]),
        })
    }

    async fn writable(&self, address: &Address) -> ClusterResult<Api<DynamicObject>> {
        if self.read_only { Err(ClusterError::ReadOnly) } else { self.api(address).await }
    }

    /// Any replica may try a write out. Only the leader makes one, and it checks that at the last moment.
    async fn send<T>(
        &self,
        verb: &'static str,
        write: Write,
        request: impl Future<Output = kube::Result<T>>,
    ) -> ClusterResult<T> {
        if write == Write::DryRun {
            return answer(request).await;
        }
        if !self.leadership.is_held() {
            return Err(ClusterError::Unreachable("this replica does not hold the Lease".into()));
        }
        let outcome = answer(request).await;
        telemetry::wrote(verb, outcome.is_ok());
        outcome
    }
}

#[async_trait]
impl Cluster for LiveCluster {
    fn is_read_only(&self) -> bool {
        self.read_only
    }

    async fn get(&self, address: &Address) -> ClusterResult<Option<Value>> {
        Ok(answer(self.api(address).await?.get_opt(&address.name)).await?.map(to_json))
    }

    async fn patch(&self, address: &Address, patch: json_patch::Patch, write: Write) -> ClusterResult<Value> {
        let field_manager = Some(FIELD_MANAGER.into());
        let options = PatchParams { dry_run: write == Write::DryRun, field_manager, ..PatchParams::default() };
        let api = self.writable(address).await?;
        let patch = Patch::<()>::Json(patch);
        let request = async {
            match write {
                Write::Status => api.patch_status(&address.name, &options, &patch).await,
                Write::Scale => api.patch_subresource("scale", &address.name, &options, &patch).await,
                _ => api.patch(&address.name, &options, &patch).await,
            }
        };
        self.send("patch", write, request).await.map(to_json)
    }

    async fn create(&self, object: Value, write: Write) -> ClusterResult<Value> {
        let api = self.writable(&Address::of(&object)).await?;
        let options = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: write == Write::DryRun };
        let object = serde_json::from_value(object).expect("Plimsoll's own objects have metadata");
        self.send("create", write, api.create(&options, &object)).await.map(to_json)
    }

    async fn delete(&self, object: &Value) -> ClusterResult<()> {
        let [uid, resource_version] = ["uid", "resourceVersion"].map(|field| object["metadata"][field].read());
        let options = DeleteParams::background().preconditions(Preconditions { uid, resource_version });
        let api = self.writable(&Address::of(object)).await?;
        self.send("delete", Write::Real, api.delete(object.name(), &options)).await.map(drop)
    }

    async fn scale(&self, address: &Address) -> ClusterResult<Value> {
        answer(self.api(address).await?.get_subresource("scale", &address.name)).await.map(to_json)
    }

    async fn pods(&self, namespace: &str, selector: &str) -> ClusterResult<Vec<Value>> {
        let api = self.api(&Address { kind: Kind::POD, namespace: namespace.into(), name: String::new() }).await?;
        Ok(answer(api.list(&ListParams::default().labels(selector)))
            .await?
            .into_iter()
            .map(|pod| listed(&Kind::POD, pod))
            .collect())
    }

    async fn locate(&self, group: &str, kind: &str) -> ClusterResult<Kind> {
        let found = answer(kube::discovery::group(&self.client, if group == "core" { "" } else { group }))
            .await?
            .recommended_kind(kind);
        let (resource, _) =
            found.ok_or_else(|| ClusterError::Missing(format!("the group {group:?} has no kind {kind}")))?;
        Ok(Kind { api_version: resource.api_version.into(), kind: resource.kind.into() })
    }

    async fn evict(&self, pod: &Address, node: &str) -> ClusterResult<()> {
        // A StatefulSet's pod comes back under the same name.
        let Some(live) = self.get(pod).await?.filter(|live| live["spec"]["nodeName"] == node) else { return Ok(()) };
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": live["metadata"]["uid"]}},
        });
        self.writable(pod).await?;
        let resource = ApiResource::from_gvk(&Kind::POD.group_version_kind());
        let api = Api::<DynamicObject>::namespaced_with(self.evictor.clone(), &pod.namespace, &resource);
        let options = PostParams::default();
        self.send("evict", Write::Real, api.create_subresource::<_, Value>("eviction", &pod.name, &options, &eviction))
            .await
            .map(drop)
    }

    async fn list(&self, kind: &Kind, namespace: Option<&str>) -> ClusterResult<Vec<Value>> {
        let mut objects = Vec::new();
        for scope in namespace.map_or_else(|| self.filter.scopes(), |only| vec![Some(only.to_owned())]) {
            let address = Address { kind: kind.clone(), namespace: scope.unwrap_or_default(), name: String::new() };
            objects.extend(
                answer(self.api(&address).await?.list(&ListParams::default()))
                    .await?
                    .into_iter()
                    .map(|object| listed(kind, object)),
            );
        }
        objects.retain(|object| namespace.is_some() || self.filter.allows(object.namespace()));
        Ok(objects)
    }
}

/// The items of a list do not name their kind.
fn listed(kind: &Kind, object: DynamicObject) -> Value {
    let mut object = to_json(object);
    object["apiVersion"] = kind.api_version.clone().into();
    object["kind"] = kind.kind.clone().into();
    object
}

fn to_json(object: DynamicObject) -> Value {
    serde_json::to_value(object).expect("it was JSON a moment ago")
}

async fn answer<T>(request: impl Future<Output = kube::Result<T>>) -> ClusterResult<T> {
    let answered = tokio::time::timeout(PATIENCE, request).await;
    answered.map_err(|_| ClusterError::Unreachable("the API server did not answer".into()))?.map_err(
        |error| match error {
            kube::Error::Api(status) => match status.code {
                404 => ClusterError::Missing(status.message),
                409 => ClusterError::Conflict,
                401 | 408 | 429 | 500.. => ClusterError::Unreachable(status.message),
                _ => ClusterError::Refused(status.message),
            },
            kube::Error::Discovery(cause) => ClusterError::Missing(cause.to_string()),
            other => ClusterError::Unreachable(with_causes(&other)),
        },
    )
}
