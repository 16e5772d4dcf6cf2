//! What the changes to one workload have freed, and how much of that has stayed free.

use plimsoll_model::{Amount, GIB, SavingKind};
use serde::{Deserialize, Serialize};

use crate::inventory::{Inventory, Workload};

/// Less than this is rounding.
const NOTHING: Amount = Amount { cores: 1e-6, bytes: 1.0 };

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Credit {
    /// Nought for sleep.
    pub change: u64,
    pub kind: SavingKind,
    pub since: i64,
    /// How far it has been added up. It stays put once it has ended.
    pub until: i64,
    pub has_ended: bool,
    /// Negative where the change raised requests.
    pub freed: Amount,
    /// How much of that only ended earlier changes that went the other way.
    pub cancelled: Amount,
    /// What later changes and edits have left of the rest.
    pub kept: Amount,
    /// How much of that counted when it was last added up.
    pub share: f64,
    pub pods: usize,
    /// An hour of a core and of a GiB when it was made. A later change in price is no saving.
    pub prices: [f64; 2],
    pub realised: f64,
}

/// A workload as it is now.
#[derive(Debug, Clone, Copy, Default)]
pub struct Standing {
    /// What its template requests for a pod.
    pub per_pod: Amount,
    pub pods: usize,
    /// Whether its pods come and go by design, so that a change's figure is already a mean over that.
    pub varies: bool,
    /// What VPA has taken off its running pods' requests.
    pub steered: Amount,
    /// What it would request if it were awake.
    pub asleep: Amount,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub team: String,
    /// What the template requested for a pod when it was last looked at.
    pub per_pod: Amount,
    pub credits: Vec<Credit>,
}

impl Standing {
    pub fn of(inventory: &Inventory, workload: &Workload) -> Self {
        let declared = workload.template.as_ref().map(|template| &template.shape);
        let sized_by_vpa = workload.active_pods().filter(|pod| pod.is_sized_by_vpa && !pod.terminating);
        let steered = sized_by_vpa.map(|pod| {
            let as_declared = pod.shape.effective_requests(|container| {
                declared.and_then(|shape| shape.container(&container.name)).unwrap_or(container).resources
            });
            as_declared - pod.shape.requests()
        });
        let is_scaled = inventory.autoscalers_of(workload).next().is_some() && workload.replicas() > 0;
        Self {
            per_pod: declared.map(|shape| shape.requests()).unwrap_or_default(),
            pods: workload.replicas(),
            varies: is_scaled || (workload.runs_to_completion() && !workload.is_asleep()),
            steered: steered.sum(),
            asleep: workload.sleeping_requests(),
        }
    }
}

fn is_nothing(amount: Amount) -> bool {
    amount.cores.abs() < NOTHING.cores && amount.bytes.abs() < NOTHING.bytes
}

/// Lets two amounts of opposite signs cancel each other as far as they can.
fn cancel(kept: &mut f64, moved: &mut f64) {
    if *kept * *moved < 0.0 {
        let taken = kept.abs().min(moved.abs()).copysign(*kept);
        *kept -= taken;
        *moved += taken;
    }
}

impl Credit {
    pub fn new(change: u64, kind: SavingKind, at: i64, freed: Amount, pods: usize, prices: [f64; 2]) -> Self {
        let (since, until, kept, cancelled) = (at, at, freed, Amount::default());
        let (has_ended, share, realised) = (false, 1.0, 0.0);
        Self { change, kind, since, until, has_ended, freed, cancelled, kept, share, pods, prices, realised }
    }

    /// What is free now.
    pub fn counted(&self) -> Amount {
        if self.has_ended { Amount::default() } else { self.kept * self.share }
    }

    pub fn hourly(&self) -> f64 {
        self.counted().cores * self.prices[0] + self.counted().bytes / GIB * self.prices[1]
    }
}

impl Account {
    fn open(&mut self) -> impl DoubleEndedIterator<Item = &mut Credit> {
        self.credits.iter_mut().filter(|credit| !credit.has_ended)
    }

    pub fn has_open(&self, kind: SavingKind) -> bool {
        self.credits.iter().any(|credit| credit.kind == kind && !credit.has_ended)
    }

    /// Adds up the time until `now`, as if the workload had been like this for all of it.
    pub fn accrue(&mut self, now: i64, standing: &Standing) {
        for credit in self.open() {
            let before = credit.hourly();
            match credit.kind {
                // Pods that were added since are growth, and those that went took their saving with them.
                SavingKind::Resize if standing.varies => credit.share = 1.0,
                SavingKind::Resize => credit.share = (standing.pods as f64 / credit.pods.max(1) as f64).min(1.0),
                SavingKind::ShutDown => credit.has_ended = standing.pods > 0,
                SavingKind::Automation => credit.kept = standing.steered,
                SavingKind::Sleep => credit.kept = standing.asleep,
                SavingKind::Drain => {}
            }
            if !credit.has_ended && now > credit.until {
                // These come and go by themselves, and when is not known after a gap, so the lesser end counts.
                let is_fickle = matches!(credit.kind, SavingKind::Automation | SavingKind::Sleep);
                let hourly = if is_fickle { credit.hourly().min(before) } else { credit.hourly() };
                credit.realised += hourly * (now - credit.until) as f64 / 3600.0;
                credit.until = now;
            }
        }
    }

    /// Takes a move in the workload's requests back from the credits that went the other way, the newest first.
    /// Returns what is left of it.
    fn take_back(&mut self, mut moved: Amount) -> Amount {
        for credit in self.open().rev().filter(|credit| credit.kind == SavingKind::Resize) {
            cancel(&mut credit.kept.cores, &mut moved.cores);
            cancel(&mut credit.kept.bytes, &mut moved.bytes);
            credit.has_ended = is_nothing(credit.kept);
        }
        moved
    }

    /// A resize keeps only what is not just the end of an earlier one, so no core counts twice.
    pub fn credit(&mut self, mut credit: Credit) {
        match credit.kind {
            SavingKind::Resize => {
                credit.kept = self.take_back(credit.freed);
                credit.cancelled = credit.freed - credit.kept;
                credit.has_ended = is_nothing(credit.kept);
            }
            kind => self.end(|earlier| earlier.kind == kind),
        }
        self.credits.push(credit);
    }

    /// Ends the credit of change `undone`. What that had cancelled of earlier ones is credited to `undo`.
    pub fn undo(&mut self, undone: u64, undo: Credit) {
        self.end(|credit| credit.change == undone);
        let of_undone = self.credits.iter().filter(|credit| credit.change == undone);
        let freed = Amount::default() - of_undone.map(|credit| credit.cancelled).sum();
        if !is_nothing(freed) {
            self.credit(Credit { freed, ..undo });
        }
    }

    pub fn end(&mut self, is_meant: impl Fn(&Credit) -> bool) {
        self.open().filter(|credit| is_meant(credit)).for_each(|credit| credit.has_ended = true);
    }

    pub fn is_edited(&self, standing: &Standing) -> bool {
        !is_nothing(self.per_pod - standing.per_pod)
    }

    /// For an edit that no change made. It earns nothing, and takes back what it undoes.
    pub fn follow_edit(&mut self, standing: &Standing) {
        let pods = self.open().map(|credit| credit.pods).max().unwrap_or(0).max(1);
        self.take_back((self.per_pod - standing.per_pod) * pods as f64);
        self.per_pod = standing.per_pod;
    }
}
