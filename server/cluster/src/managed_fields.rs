//! Giving up the ownership that a write brings. Helm 4 and `kubectl apply --server-side` fail on a field that another
//! manager has changed, so where they are in use Plimsoll owns nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde_json::{Value, json};

use crate::{Address, Cluster, ClusterError, ClusterResult, FIELD_MANAGER, Json, Write, conditional};

/// The object's controller answers a write by updating the status.
const ATTEMPTS: usize = 8;
const TEMPLATES: [&str; 2] = ["f:template", "f:jobTemplate"];

/// Does nothing where there is nothing to give up, so it is safe to repeat.
pub async fn release_fields(cluster: &dyn Cluster, object: &Value) -> ClusterResult<()> {
    let address = Address::of(object);
    let mut object = object.clone();
    for _ in 0..ATTEMPTS {
        let Some(entries) = released(object["metadata"]["managedFields"].read()) else { return Ok(()) };
        let patch = conditional(&object, [("/metadata/managedFields", json!(entries))]);
        match cluster.patch(&address, patch, Write::Real).await {
            Err(ClusterError::Conflict) => object = cluster.get(&address).await?.unwrap_or_default(),
            Err(ClusterError::Refused(cause) | ClusterError::Missing(cause)) => {
                tracing::warn!("the next server-side apply of {} may conflict: {cause}", address.name);
                return Ok(());
            }
            written => return written.map(drop),
        }
    }
    Err(ClusterError::Conflict)
}

fn is_of_whole_object(entry: &ManagedFieldsEntry) -> bool {
    entry.subresource.as_deref().unwrap_or_default().is_empty()
}

fn is_applier(entry: &ManagedFieldsEntry) -> bool {
    entry.operation.as_deref() == Some("Apply") && is_of_whole_object(entry)
}

fn template_fields<'a>(entry: &'a ManagedFieldsEntry, template: &str) -> Option<&'a Value> {
    entry.fields_v1.as_ref()?.0["f:spec"].get(template)
}

/// The entries without Plimsoll's. The pod template's fields go to whoever applies the containers' images: a request
/// that
/// Plimsoll added must not outlive the higher limit that the next apply takes back. The rest is left unowned, since an
/// applier that does not set `replicas` would remove it.
fn released(mut entries: Vec<ManagedFieldsEntry>) -> Option<Vec<ManagedFieldsEntry>> {
    let is_own = |entry: &ManagedFieldsEntry| entry.manager.as_deref() == Some(FIELD_MANAGER);
    let index = entries.iter().position(|entry| is_own(entry) && is_of_whole_object(entry))?;
    let other_entry = entries.remove(index);
    if !entries.iter().any(is_applier) {
        return None;
    }
    for template in TEMPLATES {
        let Some(fields) = template_fields(&other_entry, template) else { continue };
        let sets_images = |entry: &ManagedFieldsEntry| {
            template_fields(entry, template).is_some_and(|fields| fields.to_string().contains("\"f:image\""))
        };
        let owner = entries.iter_mut().find(|entry| is_applier(entry) && sets_images(entry));
        if let Some(FieldsV1(owned)) = owner.and_then(|entry| entry.fields_v1.as_mut()) {
            json_patch::merge(&mut owned["f:spec"][template], fields);
        }
    }
    Some(entries)
}
