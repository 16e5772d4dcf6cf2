//! An assessment as it is held between uses. Its sentences for six bases take twenty times the room unpacked.

use plimsoll_model::{Amount, Basis, HeldBack, Notice, Profile, Totals, WorkloadId, WorkloadRow};

use super::Assessment;
use crate::inventory::SizingRules;
use crate::packing::{compress, decompress, pack, unpack};
use crate::peak_use::PeakUse;

/// A row without its id and its snooze.
type Figures = (u32, Totals, Option<Notice>, Option<Notice>, Option<HeldBack>);

#[derive(Debug)]
pub struct Kept {
    pub peak_use: PeakUse,
    /// Whether an HPA should get other values, under some profile.
    pub has_hpa_plan: bool,
    /// Whether an HPA's search has been put off.
    pub awaits_search: bool,
    has_search: bool,
    /// By pod.
    recent: Box<[(String, Amount)]>,
    rules: SizingRules,
    /// Apart from the rest, since a list needs every workload's.
    rows: Box<[u8]>,
    rest: Box<[u8]>,
}

impl From<Assessment> for Kept {
    fn from(assessment: Assessment) -> Self {
        // MessagePack, since the API's types leave fields out, which postcard cannot follow.
        let rest = rmp_serde::to_vec_named(&assessment).expect("plain data serialises");
        let has_plan = |&profile: &Profile| assessment.hpa_advice(profile).is_some_and(|it| it.recommended.is_some());
        let has_hpa_plan = Profile::ALL.iter().any(has_plan);
        let Assessment { hpa, rows, recent, peak_use, rules, .. } = assessment;
        let figures = |row: WorkloadRow| (row.pods, row.totals, row.risk, row.declined, row.held_back);
        let rows: Vec<(Basis, Figures)> = rows.into_iter().map(|(basis, row)| (basis, figures(row))).collect();
        Self {
            peak_use,
            has_hpa_plan,
            awaits_search: hpa.as_ref().is_some_and(|hpa| hpa.awaits_search),
            has_search: hpa.is_some_and(|hpa| hpa.has_search()),
            recent: recent.into_iter().collect(),
            rules,
            rows: pack(&rows).into(),
            rest: compress(&rest).into(),
        }
    }
}

impl Kept {
    fn rows(&self, id: &WorkloadId) -> impl Iterator<Item = (Basis, impl FnOnce() -> WorkloadRow)> {
        let rows: Vec<(Basis, Figures)> = unpack(&self.rows).expect("they were packed here");
        rows.into_iter().map(move |(basis, (pods, totals, risk, declined, held_back))| {
            (basis, move || WorkloadRow { id: id.clone(), pods, totals, risk, declined, held_back, snoozed: None })
        })
    }

    pub fn row(&self, id: &WorkloadId, basis: Basis) -> WorkloadRow {
        let (_, row) = self.rows(id).find(|(other, _)| *other == basis).expect("each basis has a row");
        row()
    }

    pub fn open(&self, id: &WorkloadId) -> Assessment {
        let rest = decompress(&self.rest).expect("it was packed here");
        Assessment {
            rows: self.rows(id).map(|(basis, row)| (basis, row())).collect(),
            recent: self.recent.iter().cloned().collect(),
            peak_use: self.peak_use.clone(),
            rules: self.rules.clone(),
            ..rmp_serde::from_slice(&rest).expect("it was packed here")
        }
    }

    /// The same, if there is anything in it for the next assessment to take over.
    pub fn open_to_build_on(&self, id: &WorkloadId) -> Option<Assessment> {
        self.has_search.then(|| self.open(id))
    }

    /// What a running pod used in the last hour that was read.
    pub fn recent_use(&self, pod: &str) -> Option<Amount> {
        let index = self.recent.binary_search_by(|(name, _)| name.as_str().cmp(pod)).ok()?;
        Some(self.recent[index].1)
    }
}

/// Hands `assessment` back once it has come through being kept, so that each test of the rules tests that too.
#[cfg(test)]
pub(crate) fn after_keeping(id: &WorkloadId, assessment: Assessment) -> Assessment {
    let opened = Kept::from(assessment.clone()).open(id);
    assert_eq!(format!("{opened:?}"), format!("{assessment:?}"));
    opened
}
