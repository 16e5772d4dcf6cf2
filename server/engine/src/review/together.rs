//! The checks of a resize that also changes its HPA, or a runtime's flag.

use plimsoll_model::Outcome::{Block, Pass, Warn};
use plimsoll_model::{CheckKind, HpaEdit, Review, format};

use super::{Finding, Resize, Room};
use crate::inventory::Measure;

impl Resize<'_> {
    /// In place of the check on the scale point, which is moved on purpose.
    pub fn hpa_check(&self, edit: &HpaEdit, room: &Room) -> Review {
        let mut findings = Vec::new();
        for (name, &replayed) in edit.plan.iter().flat_map(|plan| &plan.cpu_requests) {
            let request = self.after.container(name).and_then(|container| container.resources.cpu_request_cores);
            if request.is_none_or(|request| (request - replayed).abs() > 1e-6) {
                let replayed = format::cpu_quantity(replayed);
                let message = format!(
                    "The HPA's values were replayed with a CPU request of {replayed} for {name}. Set that, or leave \
                     the HPA as it is."
                );
                findings.push(Finding(Block, message));
            }
        }
        let most = edit.after.max_replicas;
        // Too little room is this change's doing only if it asks for more pods.
        let shortage = if most > edit.before.max_replicas { Warn } else { Pass };
        findings.push(Finding::pass(format!("It goes from {} to {}.", edit.before.describe(), edit.after.describe())));
        for quota in self.inventory.quotas_in(&self.workload.id.namespace).filter(|quota| quota.counts(&self.after)) {
            let rooms = quota.hard.keys().filter_map(|entry| {
                Some((quota.room_for(self.workload, &self.after, entry, Measure::named(entry)?)?, entry))
            });
            findings.extend(rooms.min().filter(|&(pods, _)| pods < most).map(|(pods, entry)| {
                Finding(
                    shortage,
                    format!("Quota {} has {entry} for {pods} of the {most} pods at its maximum.", quota.name),
                )
            }));
        }
        findings.push(match room.pods_that_fit(self) {
            Some(pods) if pods >= most => Finding::pass(format!("The nodes have room for all {most} pods now.")),
            Some(pods) => Finding(
                shortage,
                format!("The nodes have room for {pods} of the {most} pods at its maximum, so the rest need new ones."),
            ),
            None => Finding::unknown("Nodes"),
        });
        Finding::gravest(findings, "").review(CheckKind::Hpa)
    }

    /// `None` where no flag changes.
    pub fn flag_check(&self) -> Option<Review> {
        let flags = self.edits.iter().flat_map(|edit| edit.flags.iter().map(move |flag| (&edit.container, flag)));
        let findings = flags.map(|(container, edit)| {
            let spelled = edit.flag.spelled(&edit.after);
            let limit = self.after.container(container).and_then(|container| container.resources.memory_limit());
            match limit.zip(edit.least_limit) {
                _ if !self.is_imminent => Finding(
                    Block,
                    format!(
                        "An export cannot carry {spelled}, since Plimsoll does not keep the text around it. Leave the \
                         flags as they are."
                    ),
                ),
                Some((limit, least)) if limit < least => {
                    let least = format::bytes(least);
                    Finding(Block, format!("With {spelled}, {container} needs a memory limit of {least}."))
                }
                _ => Finding::pass(format!("{container} starts again with {spelled}.")),
            }
        });
        let findings: Vec<_> = findings.collect();
        (!findings.is_empty()).then(|| Finding::gravest(findings, "").review(CheckKind::Runtime))
    }
}
