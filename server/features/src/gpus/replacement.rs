//! Whether Karpenter could launch a node for a pod that asks for a slice. It knows only whole cards by itself.

use plimsoll_cluster::resources::karpenter::{NodeOverlaySpec, NodePoolSpec};
use plimsoll_cluster::resources::numbers;
use plimsoll_cluster::{ClusterError, ClusterResult, Json};
use plimsoll_engine::inventory::{NODE_POOL, Node, Requirement};
use plimsoll_engine::mig::{CONFIG, PRODUCT};
use plimsoll_model::Outcome::{self, Block, NotRun, Pass, Warn};
use plimsoll_model::{CheckKind, Review};
use serde_json::Value;

/// What the pod will ask for: under `single` a product, and otherwise a resource.
pub enum Slice<'a> {
    Resource(&'a str),
    Product(&'a str),
}

/// `hosts` are the nodes that will offer the slice. `None` if Karpenter owns none of them.
pub fn review(slice: &Slice, hosts: &[&Node], pools: &[Value], overlays: &ClusterResult<Vec<Value>>) -> Option<Review> {
    let findings = hosts.iter().filter_map(|node| {
        let pool = pools.iter().find(|pool| node.label(NODE_POOL) == Some(pool.name()))?;
        Some(judge(slice, node, pool, overlays))
    });
    let (outcome, message) = findings.min_by_key(|(outcome, _)| *outcome)?;
    Some(Review::new(CheckKind::Drift, outcome, message))
}

fn judge(slice: &Slice, node: &Node, pool: &Value, overlays: &ClusterResult<Vec<Value>>) -> (Outcome, String) {
    let name = pool.name();
    let template = pool.spec::<NodePoolSpec>().template;
    let label = |key: &str| template.metadata.labels.get(key).map(String::as_str);
    let stranded = "Karpenter could never replace the node of such a pod";
    match (slice, overlays) {
        (Slice::Product(product), _) => {
            let requirements: Vec<Requirement> = Value::from(template.spec.requirements.clone()).read();
            let wanted = [(PRODUCT.to_owned(), (*product).to_owned())].into();
            let is_required = requirements.iter().any(|rule| rule.key == PRODUCT && rule.is_met(&wanted));
            if label(PRODUCT) != Some(product) && !is_required {
                return (
                    Block,
                    format!("{stranded}. Give NodePool {name} the label or requirement {PRODUCT}={product} first."),
                );
            }
        }
        (Slice::Resource(resource), Ok(_) | Err(ClusterError::Missing(_))) => {
            let covers = |overlay: &&Value| {
                let spec: NodeOverlaySpec = overlay.spec();
                numbers(&spec.capacity).get(*resource) > Some(&0.0)
                    && spec.requirements.iter().all(|rule| rule.is_met(&node.labels))
            };
            let validation = |overlay: &Value| overlay.condition("ValidationSucceeded").map(|found| found.is_true());
            match overlays.iter().flatten().filter(covers).map(validation).max() {
                None => {
                    return (
                        Block,
                        format!(
                            "{stranded}. Add a NodeOverlay that gives NodePool {name} the capacity {resource} first."
                        ),
                    );
                }
                Some(Some(true)) => {}
                Some(_) => {
                    return (
                        Block,
                        format!(
                            "{stranded}: it has not validated the NodeOverlay. Check its NodeOverlay feature gate."
                        ),
                    );
                }
            }
        }
        (Slice::Resource(_), Err(error)) => {
            return (NotRun, format!("NodeOverlays cannot be listed, and without one {stranded}: {error}."));
        }
    }
    match label(CONFIG) {
        None | Some("all-disabled") => (
            Warn,
            format!(
                "New nodes of NodePool {name} have no slices until it has the label {CONFIG}, which /gpus then offers."
            ),
        ),
        Some(_) => (Pass, format!("NodePool {name} can launch a node for its pods.")),
    }
}
