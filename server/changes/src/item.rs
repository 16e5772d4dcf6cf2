//! One workload's or object's part of a change, as it is stored.

use plimsoll_model::{
    Amount, ContainerEdit, Delivery, Disruption, GitSource, HpaEdit, ItemState, Moment, Outcome, RequestLink,
    RequestStage, Review, Target, WorkloadId,
};
use serde::{Deserialize, Serialize};

use crate::action::{Action, HpaStage, ObjectWrite};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub action: Action,
    pub workload: WorkloadId,
    /// The object that is written, or the chief one of several.
    pub target: Target,
    pub delivery: Delivery,
    /// Where a pull request edits it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<GitSource>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestLink>,
    pub checks: Vec<Review>,
    pub freed: Amount,
    pub disruption: Disruption,
    pub state: ItemState,
    /// Why it is in that state.
    pub note: String,
    /// When the values reached the object.
    pub written_at: Option<Moment>,
    /// Whether it goes ahead after a halt, since an earlier item has left pods waiting for it.
    pub is_owed: bool,
}

impl Item {
    /// One that is yet to be checked, and writes to the cluster.
    pub fn new(action: Action, workload: WorkloadId, target: Target) -> Self {
        Self {
            action,
            workload,
            target,
            delivery: Delivery::Apply,
            source: None,
            request: None,
            checks: Vec::new(),
            freed: Amount::default(),
            disruption: Disruption::default(),
            state: ItemState::Pending,
            note: String::new(),
            written_at: None,
            is_owed: false,
        }
    }

    /// Empty unless it is a resize.
    pub fn containers(&self) -> &[ContainerEdit] {
        match &self.action {
            Action::Resize(resize) => &resize.containers,
            _ => &[],
        }
    }

    pub fn containers_mut(&mut self) -> &mut [ContainerEdit] {
        match &mut self.action {
            Action::Resize(resize) => &mut resize.containers,
            _ => &mut [],
        }
    }

    /// The containers that change.
    pub fn edits(&self) -> impl Iterator<Item = &ContainerEdit> {
        self.containers().iter().filter(|edit| edit.changes_anything())
    }

    pub fn hpa(&self) -> Option<&HpaEdit> {
        match &self.action {
            Action::Resize(resize) => resize.hpa.as_deref(),
            _ => None,
        }
    }

    pub fn hpa_stage(&self) -> HpaStage {
        match &self.action {
            Action::Resize(resize) => resize.hpa_stage,
            _ => HpaStage::Untouched,
        }
    }

    pub fn set_hpa_stage(&mut self, stage: HpaStage) {
        if let Action::Resize(resize) = &mut self.action {
            resize.hpa_stage = stage;
        }
    }

    /// Records that a resize's object was seen at this generation, and without the values.
    pub fn note_unwritten(&mut self, generation: i64) {
        if let Action::Resize(resize) = &mut self.action {
            resize.generation_before = generation;
        }
    }

    pub fn edits_only_hpa(&self) -> bool {
        self.hpa().is_some() && self.edits().next().is_none()
    }

    /// Takes the advice without the HPA and the flags, or that with them. It has to be checked again afterwards.
    pub fn choose(&mut self, containers_only: bool) {
        if let Action::Resize(resize) = &mut self.action
            && let Some(other) = resize.alternative.as_mut().filter(|other| other.is_containers_only == containers_only)
        {
            std::mem::swap(&mut resize.containers, &mut other.containers);
            std::mem::swap(&mut resize.hpa, &mut other.hpa);
            other.is_containers_only = !containers_only;
            self.checks.clear();
        }
    }

    /// Empty unless it writes whole objects or their fields.
    pub fn writes(&self) -> &[ObjectWrite] {
        self.action.writes().map_or(&[], |writes| &writes.list)
    }

    /// The objects that it touches: one for each write, or else its target and its HPA.
    pub fn targets(&self) -> Vec<&Target> {
        match self.writes() {
            [] => [&self.target].into_iter().chain(self.hpa().map(|edit| &edit.target)).collect(),
            writes => writes.iter().map(|write| &write.target).collect(),
        }
    }

    /// The place of its own target among [`Self::targets`].
    pub fn chief_target(&self) -> usize {
        self.writes().iter().position(|write| write.target.id == self.target.id).unwrap_or(0)
    }

    /// Whether its values are known to be on the branch that the cluster follows.
    pub fn is_in_git(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.stage != RequestStage::Open)
    }

    pub fn blocker(&self) -> Option<&Review> {
        self.checks.iter().find(|review| review.outcome == Outcome::Block)
    }

    /// Whether it can move on though nothing changes in the watched objects of its namespace.
    pub fn needs_polling(&self) -> bool {
        match &self.action {
            Action::Resize(resize) => {
                let is_settling = resize.rollout.all_ready_at.is_some();
                is_settling && matches!(self.state, ItemState::Dormant | ItemState::Stuck)
            }
            Action::Automate(_) => matches!(self.state, ItemState::Dormant | ItemState::Stuck),
            Action::Repartition(repartition) => repartition.progress.stage.is_some(),
            _ => matches!(self.state, ItemState::AwaitingGit | ItemState::Dormant),
        }
    }
}
