//! Profiles and layers, which are stored and listed. Their queries are never run.

use std::collections::BTreeSet;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use plimsoll_cluster::Json;
use plimsoll_common::input;
use plimsoll_model::{Caller, Role};
use plimsoll_store::{Batch, Document, audit};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wire::{Number, Parameters, Reply, Status, answer, read, refuse};
use super::{Api, KruizeApi, Registration, results};

pub const METRIC_PROFILE: &str = "resource-optimization-local-monitoring";
pub const METADATA_PROFILE: &str = "cluster-metadata-local-monitoring";
const MOST_ON_A_SHELF: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ProfileKind {
    Performance,
    Metric,
    Metadata,
    Layer,
}

#[derive(Serialize, Deserialize)]
pub struct StoredProfile {
    #[serde(rename = "shelf")]
    pub profile_kind: ProfileKind,
    pub name: String,
    /// `None` once it is deleted, which a built-in one must also be able to be.
    pub body: Option<Value>,
}

impl Document for StoredProfile {
    const COLLECTION: &str = "kruize-profiles";

    fn name(&self) -> String {
        format!("{:?}/{}", self.profile_kind, self.name)
    }
}

impl ProfileKind {
    fn noun(self) -> String {
        if self == Self::Layer { "Layer".into() } else { format!("{self:?} Profile") }
    }

    /// It stands in until a client stores its own under that name.
    fn built_in(self) -> Option<StoredProfile> {
        let (name, kind, mut body) = match self {
            Self::Metric => {
                let variables: Vec<_> = [false, true]
                    .into_iter()
                    .flat_map(results::metric_names)
                    .map(|(_, name)| json!({"name": name}))
                    .collect();
                let slo = json!({
                    "slo_class": "resource_usage", "direction": "minimize",
                    "objective_function": {"function_type": "source"}, "function_variables": variables
                });
                (METRIC_PROFILE, "KruizePerformanceProfile", json!({"slo": slo}))
            }
            Self::Metadata => {
                (METADATA_PROFILE, "KruizeMetadataProfile", json!({"datasource": "prometheus", "query_variables": []}))
            }
            Self::Performance | Self::Layer => return None,
        };
        body["apiVersion"] = json!("recommender.com/v1");
        body["kind"] = json!(kind);
        body["metadata"] = json!({"name": name});
        body["profile_version"] = json!(1.0);
        body["k8s_type"] = json!("kubernetes");
        Some(StoredProfile { profile_kind: self, name: name.into(), body: Some(body) })
    }

    /// Checks a body, and puts it in the shape that lists have.
    fn parse_profile(self, bytes: &[u8]) -> Reply<StoredProfile> {
        let mut body: Value = read(bytes)?;
        let required: &[&str] = match self {
            Self::Performance => &["/name", "/slo/function_variables/0/name"],
            Self::Metric => &["/apiVersion", "/kind", "/metadata/name", "/slo/function_variables/0/name"],
            Self::Metadata => &["/apiVersion", "/kind", "/metadata/name", "/query_variables/0/name"],
            Self::Layer => &["/metadata/name", "/layer_name", "/layer_presence", "/tunables/0/name"],
        };
        let missing: Vec<_> = required
            .iter()
            .filter(|path| body.pointer(path).is_none_or(|field| field.is_null() || *field == ""))
            .map(|path| &path[1..])
            .collect();
        if !missing.is_empty() {
            return refuse(format!("Missing mandatory parameters: {missing:?}"));
        }
        if let Some(version) = body.get_mut("profile_version") {
            *version = Number::deserialize(&*version)
                .or_else(|cause| refuse(format!("Invalid profile_version: {cause}")))?
                .0
                .into();
        }
        let variables =
            body.pointer_mut(if self == Self::Metadata { "/query_variables" } else { "/slo/function_variables" });
        let lists = variables
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter_map(|variable| variable.get_mut("aggregation_functions"));
        for list in lists.filter(|list| list.is_array()) {
            *list = list.items().iter().map(|variable| (variable["function"].text(), variable.clone())).collect();
        }
        let name = match self {
            Self::Performance => &body["name"],
            Self::Layer => &body["layer_name"],
            _ => &body["metadata"]["name"],
        };
        Ok(StoredProfile { profile_kind: self, name: input::line("name", name.text(), 253)?, body: Some(body) })
    }
}

pub fn metrics(profile: &Value) -> BTreeSet<String> {
    profile["slo"]["function_variables"].items().iter().map(|variable| variable["name"].text().to_owned()).collect()
}

async fn stored(api: &KruizeApi, profile_kind: ProfileKind, name: &str) -> Reply<Option<StoredProfile>> {
    Ok(api.instance.store.get(&StoredProfile { profile_kind, name: name.into(), body: None }.name()).await?)
}

pub async fn find(api: &KruizeApi, profile_kind: ProfileKind, name: &str) -> Reply<Option<Value>> {
    Ok(stored(api, profile_kind, name)
        .await?
        .or_else(|| profile_kind.built_in().filter(|stored_profile| stored_profile.name == name))
        .and_then(|stored_profile| stored_profile.body))
}

pub async fn require(api: &KruizeApi, profile_kind: ProfileKind, name: &str) -> Reply<Value> {
    find(api, profile_kind, name)
        .await?
        .ok_or_else(|| Status(400, format!("{} {name:?} does not exist.", profile_kind.noun())))
}

async fn all(api: &KruizeApi, profile_kind: ProfileKind) -> Reply<Vec<(String, Value)>> {
    let mut all = api.instance.store.all::<StoredProfile>().await?;
    all.retain(|stored_profile| stored_profile.profile_kind == profile_kind);
    let built_in = profile_kind
        .built_in()
        .filter(|built_in| all.iter().all(|stored_profile| stored_profile.name != built_in.name));
    Ok(all
        .into_iter()
        .chain(built_in)
        .filter_map(|stored_profile| Some((stored_profile.name, stored_profile.body?)))
        .collect())
}

async fn write(
    api: &KruizeApi,
    caller: &Caller,
    stored_profile: StoredProfile,
    verb: &str,
    status: u16,
) -> Reply<Status> {
    let subject = format!("{} : {}", stored_profile.profile_kind.noun(), stored_profile.name);
    let entry = audit::entry(&api.instance.clock, caller, &format!("profile.{verb}"), &subject);
    api.instance.store.commit(Batch::default().put(&stored_profile).audit(entry)).await?;
    Ok(Status(status, format!("{subject} {verb} successfully.")))
}

/// Profiles are shared by all namespaces, and so are for those who may propose in all.
pub async fn create(
    profile_kind: ProfileKind,
    State(api): Api,
    Extension(caller): Extension<Caller>,
    body: Bytes,
) -> Reply<Status> {
    input::require_everywhere(&caller, Role::Proposer)?;
    let stored_profile = profile_kind.parse_profile(&body)?;
    if stored(&api, profile_kind, &stored_profile.name)
        .await?
        .is_some_and(|stored_profile| stored_profile.body.is_some())
    {
        return Err(Status(409, format!("{} already exists: {}", profile_kind.noun(), stored_profile.name)));
    }
    if all(&api, profile_kind).await?.len() >= MOST_ON_A_SHELF {
        return refuse(format!("At most {MOST_ON_A_SHELF} of these are kept."));
    }
    write(&api, &caller, stored_profile, "created", 201).await
}

pub async fn update(
    profile_kind: ProfileKind,
    State(api): Api,
    Extension(caller): Extension<Caller>,
    parameters: Parameters,
    body: Bytes,
) -> Reply<Status> {
    input::require_everywhere(&caller, Role::Proposer)?;
    let stored_profile = profile_kind.parse_profile(&body)?;
    if profile_kind == ProfileKind::Metadata {
        if parameters.required("name")? != stored_profile.name {
            return refuse("The name in the address differs from the one in the body.");
        }
        require(&api, profile_kind, &stored_profile.name).await?;
        return write(&api, &caller, stored_profile, "updated", 201).await;
    }
    let old = require(&api, profile_kind, &stored_profile.name)
        .await
        .map_err(|Status(status, message)| Status(if status == 400 { 404 } else { status }, message))?;
    let new = stored_profile.body.as_ref().unwrap_or(&Value::Null);
    if old["profile_version"] == new["profile_version"]
        || old["slo"] == new["slo"]
        || !metrics(&old).is_subset(&metrics(new))
    {
        return Err(Status(
            409,
            "An update needs another profile_version and another slo, and may drop no metric.".into(),
        ));
    }
    write(&api, &caller, stored_profile, "updated", 200).await
}

pub async fn delete(
    profile_kind: ProfileKind,
    State(api): Api,
    Extension(caller): Extension<Caller>,
    parameters: Parameters,
) -> Reply<Status> {
    input::require_everywhere(&caller, Role::Proposer)?;
    let name = parameters.required("name")?;
    require(&api, profile_kind, name).await?;
    let uses = |registration: &Registration| {
        registration.performance_profile.as_deref() == Some(name) && registration.datasource.is_none()
    };
    if profile_kind == ProfileKind::Performance && api.instance.store.all::<Registration>().await?.iter().any(uses) {
        return refuse(format!("Performance Profile {name:?} is in use by an experiment."));
    }
    write(
        &api,
        &caller,
        StoredProfile { profile_kind, name: name.into(), body: None },
        "deleted",
        if profile_kind == ProfileKind::Performance { 200 } else { 201 },
    )
    .await
}

pub async fn list(profile_kind: ProfileKind, State(api): Api, parameters: Parameters) -> Reply {
    parameters.only(&["name", "verbose"])?;
    let all = all(&api, profile_kind).await?;
    let is_brief = matches!(profile_kind, ProfileKind::Metric | ProfileKind::Metadata);
    let listed = match parameters.get("name") {
        Some(name) => vec![require(&api, profile_kind, name).await?],
        None if is_brief && all.is_empty() => return refuse(format!("No {} found!", profile_kind.noun())),
        None if is_brief && !parameters.flag("verbose", false)? => {
            all.into_iter().map(|(name, _)| json!({"name": name})).collect()
        }
        None => all.into_iter().map(|(_, body)| body).collect(),
    };
    Ok(answer(200, listed.into()))
}
