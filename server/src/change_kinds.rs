//! The one place that leads from an item's action to the feature that carries it out.

use plimsoll_changes::{Action, ChangeKind, KindOf, NoRules, ObjectKind};
use plimsoll_features::automation::AutomationKind;
use plimsoll_features::gpus::GpuKind;
use plimsoll_features::idle::checking::{ShutdownRules, WakeRules};
use plimsoll_features::nodes::drain::DrainKind;
use plimsoll_features::nodes::node_pool_kind::NodePoolRules;
use plimsoll_features::quotas::QuotaRules;
use plimsoll_features::scalers::ScalerRules;
use plimsoll_features::sizing::ResizeKind;
use plimsoll_features::sleep::SleepKind;

/// The fields are the kinds that have settings.
pub struct ChangeKinds {
    pub automation: AutomationKind,
    pub scalers: ObjectKind<ScalerRules>,
}

impl KindOf for ChangeKinds {
    fn kind_of(&self, action: &Action) -> &dyn ChangeKind {
        match action {
            Action::Resize(_) => &ResizeKind,
            Action::Automate(_) => &self.automation,
            Action::SetQuota(_) => &ObjectKind(QuotaRules),
            Action::SetNodePool(_) => &ObjectKind(NodePoolRules),
            Action::SetBuffer(_) | Action::Uncordon(_) => &ObjectKind(NoRules),
            Action::SetScaler(_) => &self.scalers,
            Action::ShutDown(_) => &ObjectKind(ShutdownRules),
            Action::Wake(_) => &ObjectKind(WakeRules),
            Action::Sleep(_) => &SleepKind,
            Action::Drain(_) => &DrainKind,
            Action::SwapGpu(_) | Action::Repartition(_) => &GpuKind,
        }
    }
}
