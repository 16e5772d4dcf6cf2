//! Damages good input at random, and gives it to the parsers that are written here. None may panic.
//! `PLIMSOLL_FUZZ_ROUNDS` makes a longer run.

use std::collections::BTreeMap;

use fastrand::Rng;
use plimsoll_cluster::{Json, Kind, ObjectCache, SectionKey, Trimmed, build_inventory};
use plimsoll_engine::assessment::Assessment;
use plimsoll_engine::placement::{Simulator, as_they_are};
use plimsoll_engine::sizing::Horizon;
use plimsoll_engine::usage::{Column, Usage};
use plimsoll_engine::{pushed, quantity, typed};
use plimsoll_model::{Field, Grant, Prices};
use plimsoll_usage::snapshot::Record;
use serde_json::{Value, json};

const PIECES: [&str; 24] = [
    "-",
    ",",
    ";",
    ".",
    "\"",
    "\n",
    " ",
    ":",
    "=",
    "*",
    "/",
    "%",
    "é",
    "İ",
    "\u{a0}",
    "\0",
    "e308",
    "NaN",
    "inf",
    "0",
    "99999999999999999999",
    "9223372036854775807",
    "4294967295",
    "24:00",
];

fn rounds(usual: u64) -> impl Iterator<Item = Rng> {
    let times = std::env::var("PLIMSOLL_FUZZ_ROUNDS").map_or(1, |text| text.parse().expect("a multiple of the usual"));
    (0..usual * times).map(Rng::with_seed)
}

fn damaged(text: &str, random: &mut Rng) -> String {
    let mut letters: Vec<_> = text.chars().collect();
    for _ in 0..random.usize(1..4) {
        let from = random.usize(..=letters.len());
        let to = (from + random.usize(..4)).min(letters.len());
        letters.splice(from..to, if random.bool() { PIECES[random.usize(..PIECES.len())] } else { "" }.chars());
    }
    letters.into_iter().collect()
}

#[track_caller]
fn survives(input: &(impl std::fmt::Debug + ?Sized), parse: impl FnOnce()) {
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse)).is_ok(), "{input:?}");
}

#[test]
fn typed_text_and_sheets() {
    type Parser = fn(&str) -> bool;
    let trace = "series;timestamp;cpu_cores;memory_bytes\nweb;2023-11-14 22:15;1,5;2.000\nweb;1700000400;0,5;3000000\n";
    let parsers: [(&str, Parser); 12] = [
        ("1.5e3", |text| quantity::parse(text).is_ok()),
        ("0,5 cores", |text| typed::parse(Field::CpuRequest, text).is_ok()),
        ("1.5 GiB", |text| typed::parse(Field::MemoryLimit, text).is_ok()),
        ("0,032", |text| Prices::parse_price(text).is_ok()),
        ("approver:shop,team-*", |text| text.parse::<Grant>().is_ok()),
        ("31 Jan 2027, 22:00 UTC", |text| plimsoll_common::clock::parse(text).is_ok()),
        ("2026-03-01T10:30:00.000Z", |text| plimsoll_features::kruize::wire::time(text).is_ok()),
        ("{cluster=~'prod.*'}", |text| text.parse::<plimsoll_usage::collector::prometheus::Matcher>().is_ok()),
        ("mon-fri 08:00-18:00 Europe/Paris 12", |text| {
            plimsoll_features::buffers::schedule::parse(text)
                .map(|schedules| plimsoll_features::buffers::schedule::chunks_at(&schedules, 1_800_000_000))
                .is_ok()
        }),
        ("name,vcpu,memory_gib,on_demand_eur_per_hour,spot\nm6i.2xlarge,8,32,0.5,0.2", |text| {
            plimsoll_features::costs::catalogue_file::read(text, String::new()).is_ok()
        }),
        (trace, |text| {
            let replay = |samples: &Vec<_>| {
                plimsoll_model::Contender::ALL
                    .iter()
                    .for_each(|&model| _ = plimsoll_engine::backtest::replay(model, Default::default(), samples))
            };
            plimsoll_features::sizing::trace::read(text, true).map(|all| all.values().for_each(replay)).is_ok()
        }),
        (trace, |text| {
            plimsoll_features::kruize::import::read_usage(text, None)
                .map(|all| all.into_values().for_each(|imported| _ = imported.into_intervals()))
                .is_ok()
        }),
    ];
    for (good, parse) in parsers {
        assert!(parse(good), "{good}");
        for text in rounds(400).map(|mut random| damaged(good, &mut random)) {
            survives(&text, || _ = parse(&text));
        }
    }
}

#[test]
fn stored_blocks_and_chunks() {
    let mut usage = Usage::unknown(0..288);
    usage.raise(Column::CpuMax, &(3..200), 0.25);
    let measures =
        vec![(pushed::Series::new("app", pushed::Metric::CpuUsage, "cores"), pushed::Aggregate::uniform(0.3, 2.0))];
    let intervals = [0, 900].map(|start| pushed::Interval { start, end: start + 900, measures: measures.clone() });
    for good in [usage.encode(0), pushed::encode(&intervals)] {
        let plain = zstd::decode_all(&good[1..]).unwrap();
        for mut random in rounds(1000) {
            let mut bytes = plain.clone();
            let at = random.usize(..plain.len());
            bytes.splice(at..=at, vec![0xff; random.usize(..10)].into_iter().chain([random.u8(..)]));
            let packed = [&good[..1], &zstd::bulk::compress(&bytes, 1).unwrap()].concat();
            survives(&bytes, || _ = (Usage::decode(0, &packed), pushed::decode(&packed)));
        }
    }
}

fn damage(value: &mut Value, random: &mut Rng) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| damage(field, random)),
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, random)),
        Value::String(text) if random.u8(..20) == 0 => *text = damaged(text, random),
        _ => {}
    }
    if random.u8(..60) == 0 {
        *value = [json!(null), json!(-1), json!(u32::MAX), json!(1e300), json!(""), json!([]), json!({})]
            [random.usize(..7)]
        .clone();
    }
}

/// A custom resource, or a snapshot, may hold anything.
#[test]
fn cluster_objects() {
    let objects = plimsoll::demo::generate().1.map_while(|record| match record {
        Record::Object(object) => Some(Some(object)),
        Record::Section { .. } => Some(None),
        _ => None,
    });
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    let chosen = objects.flatten().filter(|object| ["", "payments", "inference"].contains(&object.namespace()));
    for object in chosen {
        by_kind.entry(Kind::of(&object)).or_default().push(object);
    }
    let horizon = Horizon::whole(1_800_000_000, 15, plimsoll_engine::time::slot_at(1_800_000_000));
    for (round, mut random) in rounds(20).enumerate() {
        survives(&round, || {
            let cache = ObjectCache::default();
            for (kind, objects) in &by_kind {
                let trimmed = objects.iter().cloned().map(|mut object| {
                    for field in object.as_object_mut().unwrap().values_mut() {
                        damage(field, &mut random);
                    }
                    Trimmed::new(kind, &object)
                });
                cache.replace(&SectionKey { kind: kind.clone(), namespace: None }, trimmed.collect());
            }
            let inventory = build_inventory(&cache.read());
            for workload in inventory.workloads.values() {
                Assessment::new(&inventory, workload, &Default::default(), &horizon);
            }
            plimsoll_engine::placement::consolidation::plan(
                &inventory,
                &mut Simulator::of(&inventory, &as_they_are),
                |_| 1.0,
            );
        });
    }
}
