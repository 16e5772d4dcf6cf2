//! The one place that leads from an item's action to the feature that carries it out.

use plimsoll_changes::{ChangeKind, KindOf, NoRules, ObjectKind};
use plimsoll_features::automation::AutomationKind;
use plimsoll_features::gpus::GpuKind;
use plimsoll_features::idle::checking::ShutdownRules;
use plimsoll_features::nodes::drain::DrainKind;
use plimsoll_features::nodes::node_pool_kind::NodePoolRules;
use plimsoll_features::quotas::QuotaRules;
use plimsoll_features::scalers::ScalerRules;
use plimsoll_features::sizing::ResizeKind;
use plimsoll_model::Action;

/// The fields are the kinds that have settings.
pub struct ChangeKinds {
    pub automation: AutomationKind,
    pub scalers: ObjectKind<ScalerRules>,
}

impl KindOf for ChangeKinds {
    fn kind_of(&self, action: Action) -> &dyn ChangeKind {
        match action {
            Action::Resize => &ResizeKind,
            Action::Automate => &self.automation,
            Action::SetQuota => &ObjectKind(QuotaRules),
            Action::SetNodePool => &ObjectKind(NodePoolRules),
            Action::SetBuffer | Action::Uncordon => &ObjectKind(NoRules),
            Action::SetScaler => &self.scalers,
            Action::ShutDown | Action::Wake => &ObjectKind(ShutdownRules),
            Action::Drain => &DrainKind,
            Action::SwapGpu | Action::Repartition => &GpuKind,
        }
    }
}
