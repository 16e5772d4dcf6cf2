//! Keeping the VPA objects as the experiments and the decisions say.

use plimsoll_cluster::resources::StatusCondition;
use plimsoll_cluster::{Address, ClusterError, ClusterResult, Json, Write, conditional};
use plimsoll_common::SYSTEM_NAME;

use plimsoll_model::{AuditEntry, Caller, Experiment, Situation};
use plimsoll_store::{Batch, audit};
use serde_json::{Value, json};

use super::Recommender;
use crate::vpa::{self, EXPERIMENT, IN_PLACE, INSTALLATION, Vpa};

impl Recommender {
    async fn note(&self, action: &str, vpa: &Vpa, before: &str, after: &str) {
        let entry = audit::entry(
            &self.instance.clock,
            &Caller::admin(SYSTEM_NAME),
            action,
            format!("VPA {} of {}", vpa.name(), vpa.target()),
        );
        let entry = AuditEntry {
            namespace: vpa.object.namespace().into(),
            before: before.into(),
            after: after.into(),
            ..entry
        };
        if let Err(error) = self.instance.store.commit(Batch::default().audit(entry)).await {
            tracing::error!("{action} of {} is not in the audit log: {error:#}", vpa.name());
        }
    }

    pub(super) async fn delete(&self, vpa: &Vpa) -> ClusterResult<()> {
        self.site.cluster.delete(&vpa.object).await?;
        self.note("vpa.deleted", vpa, vpa.update_mode(), "").await;
        Ok(())
    }

    /// Creates the experiment's VPA, or brings `existing` in line with it.
    pub(super) async fn provide(
        &self,
        experiment: &Experiment,
        mut wanted: Value,
        existing: Option<&Vpa>,
    ) -> ClusterResult<Vpa> {
        let old_annotations = existing.and_then(|vpa| vpa.object.metadata().annotations).unwrap_or_default();
        let mut annotations = old_annotations.clone();
        annotations.insert(INSTALLATION.into(), self.site.installation.id());
        annotations.insert(EXPERIMENT.into(), experiment.id.to_string());
        let Some(existing) = existing else {
            wanted["metadata"]["annotations"] = json!(annotations);
            wanted["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "plimsoll"});
            let created = Vpa::new(self.site.create(wanted, Write::Real).await?);
            self.note("vpa.created", &created, "", created.update_mode()).await;
            return Ok(created);
        };
        if (Vpa::new(wanted.clone()).update_mode(), existing.update_mode()) == (IN_PLACE, "Auto") {
            vpa::set_update_mode(&mut wanted, "Auto");
        }
        if existing.object.spec::<Value>() == wanted.spec::<Value>() && old_annotations == annotations {
            return Ok(existing.clone());
        }
        let write = async |wanted: &Value| {
            let patch = existing.patch([("/spec", wanted.spec()), ("/metadata/annotations", json!(annotations))]);
            self.site.cluster.patch(&Address::of(&existing.object), patch, Write::Real).await
        };
        let updated = Vpa::new(match write(&wanted).await {
            Err(ClusterError::Refused(cause)) if cause.contains(IN_PLACE) => {
                vpa::set_update_mode(&mut wanted, "Auto");
                write(&wanted).await?
            }
            written => written?,
        });
        let action = if existing.is_kruizes() && self.site.experiment_of(existing).is_none() {
            "vpa.adopted"
        } else {
            "vpa.updated"
        };
        self.note(action, &updated, existing.update_mode(), updated.update_mode()).await;
        Ok(updated)
    }

    /// Stops evictions by a VPA that cannot be steered just now.
    pub(super) async fn disarm(&self, vpa: &Vpa) -> ClusterResult<()> {
        if vpa.update_mode() != "Initial" {
            // Whatever else has been written to it since it was listed.
            let patch = conditional(&Value::Null, [("/spec/updatePolicy", vpa::update_policy("Initial"))]);
            self.site.cluster.patch(&Address::of(&vpa.object), patch, Write::Real).await?;
            self.note("vpa.updated", vpa, vpa.update_mode(), "Initial").await;
        }
        Ok(())
    }

    /// Writes the status only if it differs.
    pub(super) async fn publish(
        &self,
        vpa: &Vpa,
        recommendation: Option<Value>,
        situation: &Situation,
    ) -> ClusterResult<()> {
        let mut condition = match recommendation {
            Some(_) => json!({"type": "RecommendationProvided", "status": "True"}),
            None => json!({"type": "RecommendationProvided", "status": "False", "reason": situation.standing.label()}),
        };
        let essence =
            |condition: &StatusCondition| [&condition.name, &condition.status, &condition.reason].map(String::clone);
        let is_served = vpa.is_served_by(self.site.options.name());
        if is_served == vpa.owner().is_some()
            && vpa.status.recommendation == recommendation.as_ref().map(Json::read)
            && vpa.status.conditions.first().map(essence) == Some(essence(&condition.read()))
        {
            return Ok(());
        }
        condition["lastTransitionTime"] = json!(self.instance.clock.moment());
        let owner = is_served.then(|| vpa.owner().unwrap_or_else(|| self.site.installation.as_owner()));
        let conditions: Value = [condition].into_iter().chain(owner.as_ref().map(vpa::owner_condition)).collect();
        let mut status = json!({"conditions": conditions});
        if let Some(recommendation) = recommendation {
            status["recommendation"] = recommendation;
        }
        self.site
            .cluster
            .patch(&Address::of(&vpa.object), vpa.patch([("/status", status)]), Write::Status)
            .await
            .map(drop)
    }
}
