//! What a NodePool lets Karpenter do.

use plimsoll_model::MIB;

use super::cloud::family;
use super::offers::Offer;
use crate::inventory::{OS, Requirement};

const AWS: &str = "karpenter.k8s.aws/instance-";

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Consolidation {
    #[default]
    Underutilized,
    Empty,
    Never,
}

#[derive(Debug, Clone, Default)]
pub struct NodePool {
    pub requirements: Vec<Requirement>,
    pub consolidation: Consolidation,
}

impl NodePool {
    /// A requirement on something that the catalogue does not know rules the offer out, so no saving rests on it.
    pub(super) fn allows(&self, offer: &Offer) -> bool {
        self.requirements.iter().all(|requirement| match offer.node.label(&requirement.key) {
            Some(value) => requirement.accepts(Some(value)),
            None if requirement.key == OS => requirement.accepts(Some(offer.node.operating_system())),
            None => match requirement.key.strip_prefix(AWS) {
                Some(property) => described(offer, property).is_some_and(|label| requirement.accepts(label.as_deref())),
                // Karpenter gives a node any label of the user's own that the pool asks for.
                None => !requirement.key.contains("karpenter.") && !requirement.key.contains("kubernetes.io/"),
            },
        })
    }
}

/// The value of one of the AWS provider's labels, which may be absent. `None` if it is not known.
fn described(offer: &Offer, property: &str) -> Option<Option<String>> {
    let instance = offer.instance;
    let family = family(&instance.name);
    let (category, rest) = family.split_at(family.find(|c: char| c.is_ascii_digit())?);
    let if_gpu = |label: String| (instance.gpus > 0).then_some(label);
    Some(match property {
        "category" => Some(category.into()),
        "generation" => Some(rest.chars().take_while(char::is_ascii_digit).collect()),
        "size" => Some(instance.name.split_once('.')?.1.into()),
        "cpu" => Some(instance.size.cores.to_string()),
        "memory" => Some((instance.size.bytes / MIB).round().to_string()),
        "gpu-count" => if_gpu(instance.gpus.to_string()),
        "gpu-name" => if_gpu(instance.gpu_name.to_lowercase()),
        "gpu-manufacturer" if instance.gpus == 0 => None,
        _ => return None,
    })
}
