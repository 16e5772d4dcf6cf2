//! Listing Scalers, and putting one between an HPA and its workload.

use std::sync::LazyLock;

use async_trait::async_trait;
use plimsoll_changes::Action;
use plimsoll_cluster::resources::{Reference, Replicas, Scaling};
use plimsoll_cluster::{Address, ClusterError, Json, Kind, SectionState, why_unread};
use plimsoll_common::input;
use plimsoll_model::services::Scalers;
use plimsoll_model::{AppError, AppResult, Caller, Conversion, Convertible, Paged, Role, ScalerList, ScalerRow};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::resource::{Hooks, Http, Status};
use super::{ScalerService, owner};
use crate::ownership::Owner;

const MOST_OFFERED: usize = 500;

fn holds_credential(http: &Http) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)(authorization|cookie|token|secret|passw(or)?d|api[-_]?key|signature)["']?\s*[=:]|://[^/]*@"#)
            .expect("it is a regular expression")
    });
    let headers = http.headers.keys().map(|name| format!("{name}:"));
    let polled = http.until.iter().filter_map(|until| until.url.clone());
    headers.chain([http.url.clone()]).chain(http.body.clone()).chain(polled).any(|part| NAME.is_match(&part))
}

fn row(scaler: &Value, other_owner: Option<Owner>) -> ScalerRow {
    let Status { replicas, conditions, log, operation, .. } = scaler.status();
    let spec: Scaling = scaler.spec();
    let ready = conditions.into_iter().next();
    ScalerRow {
        namespace: scaler.namespace().into(),
        name: scaler.name().into(),
        target: spec.target_ref.to_string(),
        wanted: spec.replicas.unwrap_or(0),
        running: ready.is_some().then_some(replicas),
        healthy: ready.as_ref().is_none_or(|condition| condition.status == "True"),
        busy: operation.is_some(),
        state: ready.as_ref().map_or("Not taken up yet".into(), |condition| condition.reason.clone()),
        message: ready.map(|condition| condition.message).unwrap_or_default(),
        other_owner: other_owner.map(|owner| owner.notice()),
        log,
    }
}

#[async_trait]
impl Scalers for ScalerService {
    fn list(&self, caller: &Caller, page: Option<usize>) -> ScalerList {
        let sections = self.instance.cache.read().clone();
        let visible = |kind: &Kind| sections.objects_where(kind, |namespace| caller.can(Role::Viewer, namespace));
        let direct = visible(&Kind::HPA).filter(|hpa| hpa.spec::<Scaling>().target_ref.kind != "Scaler");
        let offer = |hpa: Value| Convertible {
            namespace: hpa.namespace().into(),
            hpa: hpa.name().into(),
            target: hpa.spec::<Scaling>().target_ref.to_string(),
        };
        let all = sections.objects(&Kind::SCALER).into_iter().flatten();
        let incumbent = self.installation.incumbent(all.filter_map(|scaler| owner(&scaler)));
        let row = |scaler: Value| row(&scaler, self.installation.other_owner(owner(&scaler), incumbent.as_ref()));
        ScalerList {
            missing: match sections.state(&Kind::SCALER) {
                Some(SectionState::Synced) => self
                    .cluster
                    .is_read_only()
                    .then(|| "Plimsoll runs with --read-only, so no Scaler is acted on.".into()),
                Some(SectionState::Absent) => {
                    Some("The Scaler CRD is not installed. Run: plimsoll crds | kubectl apply -f -".into())
                }
                _ => Some(why_unread(&sections, &Kind::SCALER)),
            },
            scalers: Paged::of(visible(&Kind::SCALER).collect::<Vec<_>>().into_iter(), page).map(row),
            convertible: direct.take(MOST_OFFERED).map(offer).collect(),
        }
    }

    async fn convert(&self, caller: &Caller, Conversion { namespace, hpa: name, hooks }: Conversion) -> AppResult<u64> {
        input::require(caller, Role::Proposer, &namespace)?;
        let hooks = match hooks {
            Value::String(yaml) if yaml.trim().is_empty() => json!({}),
            Value::String(yaml) => input::yaml("hooks", &yaml)?,
            Value::Null => json!({}),
            other => other,
        };
        let typed = Hooks::deserialize(&hooks);
        let typed = typed.map_err(|cause| AppError::Invalid(format!("The hooks cannot be read: {cause}.")))?;
        if let Some(hook) = typed.all().find(|hook| hook.http.as_ref().is_some_and(holds_credential)) {
            return Err(AppError::Invalid(format!(
                "Hook {} seems to hold a credential, which the change would store. Put it in a Secret and give its \
                 secretName, or create this Scaler with kubectl.",
                hook.name
            )));
        }
        let sections = self.instance.cache.read().clone();
        let hpa = sections.object(&Address { kind: Kind::HPA, namespace: namespace.clone(), name: name.clone() });
        let mut hpa = hpa.ok_or_else(|| AppError::NotFound(format!("There is no HPA {name} in {namespace}.")))?;
        let reference = hpa.spec::<Scaling>().target_ref;
        let address = reference.address(&namespace);
        let is_taken = sections.object(&Address { kind: Kind::SCALER, ..address.clone() }).is_some();
        if is_taken || address.kind == Kind::SCALER {
            return Err(AppError::Conflict(format!("Scaler {} exists already.", address.name)));
        }
        if let Some(owner) = hpa.controller() {
            return Err(AppError::Conflict(format!(
                "{} owns this HPA. Create the Scaler, and point that at it.",
                owner.read::<Reference>()
            )));
        }
        let scale = match self.cluster.scale(&address).await {
            Err(ClusterError::Simulated) => sections.object(&address).unwrap_or_default(),
            read => {
                read.map_err(|cause| AppError::Failed(format!("The scale of {} cannot be read: {cause}.", reference)))?
            }
        };
        let api_version = Kind::SCALER.api_version;
        let metadata = json!({"name": address.name, "namespace": namespace});
        let target = json!({"apiVersion": reference.api_version, "kind": reference.kind, "name": reference.name});
        let spec = json!({"targetRef": target, "replicas": scale.spec::<Replicas>().replicas, "hooks": hooks});
        hpa["spec"]["scaleTargetRef"] = json!({"apiVersion": api_version, "kind": "Scaler", "name": address.name});
        let scaler = json!({"apiVersion": api_version, "kind": "Scaler", "metadata": metadata, "spec": spec});
        let wanted = vec![(scaler, Vec::new()), (hpa, vec![vec!["spec".into(), "scaleTargetRef".into()]])];
        self.changes
            .propose_objects(caller, Action::SetScaler, format!("Scale {} through a Scaler", reference), wanted)
            .await
    }
}
