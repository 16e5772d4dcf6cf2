//! A generated cluster, as the records of a snapshot. The same seed gives the same cluster every time.

mod catalogue;
mod fleet;
mod gpus;
mod objects;
mod scaled;
mod usage;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use plimsoll_cluster::{Kind, SectionKey, SectionState};
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::{days_before, slot_at};
use plimsoll_model::{Check, CheckArea, DataOrigin, Verdict};
use plimsoll_store::Span;
use plimsoll_usage::snapshot::{Header, Record};

const SEED: u64 = 1876;
/// Thursday 17 December 2026, 15:00 UTC.
const NOW: i64 = 1_797_519_600;
const DAYS: u32 = 15;

pub fn generate() -> (Header, impl Iterator<Item = Record>) {
    let mut random = Rng::with_seed(SEED);
    let window = days_before(slot_at(NOW + 1), DAYS);
    let services = catalogue::services(&mut random);
    let mut cluster = objects::Cluster::new();
    let placements: Vec<_> = services.iter().map(|service| cluster.add(service, &mut random)).collect();

    let mut sections: BTreeMap<Kind, Vec<Record>> = Kind::built_in().map(|kind| (kind, Vec::new())).collect();
    for object in cluster.finish().into_iter().chain(gpus::objects()) {
        sections.entry(Kind::of(&object)).or_default().push(Record::Object(object));
    }
    let objects = sections.into_iter().flat_map(|(kind, objects)| {
        let key = SectionKey { kind, namespace: None };
        [Record::Section { key, state: SectionState::Synced, listed: true }].into_iter().chain(objects)
    });
    let span = Span::new(window.clone(), "generated".into(), Fidelity::Full);
    let namespaces: BTreeSet<_> =
        services.iter().map(|service| service.id.namespace.clone()).chain([gpus::NAMESPACE.into()]).collect();
    let gpus = gpus::blocks(&window);
    let spans = namespaces.into_iter().map(move |namespace| Record::Span { namespace, span: span.clone() });
    let blocks = services
        .into_iter()
        .zip(placements)
        .flat_map(move |(service, pods)| usage::blocks(&service, &pods, &window, &mut random));
    let check =
        Check::new(CheckArea::Usage, "Prometheus", Verdict::NotRun, "The demo's usage is generated from a fixed seed.");

    let header = Header {
        cluster: "demo".into(),
        taken_at: NOW,
        long_term_days: DAYS,
        origin: DataOrigin::Demo,
        partial: false,
    };
    (header, objects.chain(spans).chain(blocks).chain(gpus).chain([Record::Check(check), Record::End]))
}
