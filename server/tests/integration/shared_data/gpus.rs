//! GPU sizing on Alibaba's GenAI trace, and the labels of a real node.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use plimsoll_end2end::run;
use plimsoll_engine::inventory::Node;
use plimsoll_engine::kruize::{Gpu, gpu};
use plimsoll_engine::mig::sizing::{self, COMPUTE, DEFAULT_MARGIN_PERCENT, MEMORY, Subject};
use plimsoll_engine::mig::{Hardware, MigCard, Shape, WHOLE, tally};
use plimsoll_engine::pushed::{Aggregate, Card, Interval, Metric, Series};
use plimsoll_engine::time::slot_at;
use plimsoll_engine::usage::Usage;
use plimsoll_model::{GIB, MIB, Profile};

const MODEL: &str = "NVIDIA H100 80GB HBM3";

/// A time, a utilisation in percent, and bytes.
type Row = (i64, Option<f64>, Option<f64>);

fn shared() -> String {
    std::env::var("PLIMSOLL_SHARED").expect("run `./dev test --shared`")
}

fn card() -> &'static MigCard {
    MigCard::named(MODEL).unwrap()
}

fn ours(rows: &[Row], margin: impl Fn(&Usage) -> f64) -> Shape {
    let window = slot_at(rows[0].0)..slot_at(rows[rows.len() - 1].0) + 1;
    let mut usage = Usage::unknown(window.clone());
    for rows in rows.chunk_by(|a, b| slot_at(a.0) == slot_at(b.0)) {
        let slot = slot_at(rows[0].0);
        let busy = rows.iter().filter_map(|entry| entry.1).collect::<Vec<_>>();
        if let Some(value) = plimsoll_engine::stats::mean(&busy) {
            usage.raise(COMPUTE, &(slot..slot + 1), value / 100.0);
        }
        for value in rows.iter().filter_map(|entry| entry.2) {
            usage.raise(MEMORY, &(slot..slot + 1), value);
        }
    }
    let subject = Subject {
        profiles: &card().profiles().collect::<Vec<_>>(),
        current: WHOLE,
        usage: &usage,
        compute_window: window,
        profile: Profile::Cost,
        margin: margin(&usage),
        server: None,
        declared_need: None,
        declared_weights: None,
    };
    subject.advise().map_or(WHOLE, |advice| advice.shape)
}

/// From quarter-hour maxima, as Kruize's clients push them.
fn kruizes(rows: &[Row]) -> Shape {
    let interval = |rows: &[Row]| {
        let measure = |metric, unit: &str, max| {
            let card = Some(Card { model: MODEL.into(), profile: None, node: None });
            (
                Arc::new(Series { subject: "app".into(), metric, unit: unit.into(), card }),
                Aggregate { max, ..Aggregate::default() },
            )
        };
        let highest = |of: fn(&Row) -> Option<f64>| rows.iter().filter_map(of).reduce(f64::max);
        let measures = vec![
            measure(Metric::GpuCore, "percentage", highest(|entry| entry.1)),
            measure(Metric::GpuFrameBuffer, "MiB", highest(|entry| Some(entry.2? / MIB))),
        ];
        Interval { start: rows[0].0 * 1000, end: (rows[0].0 + 900) * 1000, measures }
    };
    match gpu(&rows.chunk_by(|a, b| a.0 / 900 == b.0 / 900).map(interval).collect::<Vec<_>>(), "app", Profile::Cost) {
        Gpu::Profile(name) => card().shape_named(name).unwrap(),
        _ => WHOLE,
    }
}

#[test]
fn on_the_genai_trace_the_default_overruns_less_than_kruize_on_fewer_than_72_cards() {
    let text = run(&Path::new(&shared()).join("traces"), &["gzip", "-dc", "alibaba_genai_gpu.csv.gz"], "").unwrap();
    let mut series = BTreeMap::<String, Vec<Row>>::new();
    for row in csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap) {
        series.entry(row[0].into()).or_default().push((
            row[1].parse().unwrap(),
            row[2].parse().ok(),
            row[3].parse().ok(),
        ));
    }
    let score = |name: &str, size: &dyn Fn(&[Row]) -> Shape| {
        let sized: Vec<_> = series
            .values()
            .map(|rows| rows.split_at(rows.len() / 2))
            .map(|(past, future)| (size(past), future))
            .collect();
        let overruns = sized.iter().filter(|(shape, future)| {
            future.iter().any(|entry| entry.2 > card().profile(*shape).usable_gib.map(|gib| gib * GIB))
        });
        let cards = card().fewest(&tally(sized.iter().map(|entry| entry.0)));
        let overruns = overruns.count();
        println!("{name}: {cards} cards, and {overruns} of {} pods overrun", sized.len());
        (cards, overruns)
    };
    assert_eq!(score("whole cards", &|_| WHOLE), (72, 0));
    let flat = |percent: u8| score(&format!("{percent}% margin"), &|rows| ours(rows, |_| f64::from(percent) / 100.0));
    let [.., default] = [0, 10, 20, 30, DEFAULT_MARGIN_PERCENT].map(flat);
    let widened = score("widened", &|rows| ours(rows, |usage| sizing::margin(DEFAULT_MARGIN_PERCENT, usage)));
    let kruize = score("Kruize", &kruizes);
    assert!(widened.0 < 72 && widened.1 <= default.1 && default.1 <= 3, "{default:?} {widened:?}");
    assert!(default.1 < kruize.1, "{default:?} against {kruize:?}");
}

#[test]
fn a_real_nodes_labels_give_its_card_and_usable_memory() {
    let text = std::fs::read_to_string(format!("{}/crds-gpu/samples/h100-mixed-node-labels.json", shared())).unwrap();
    let extended = [("1g.10gb", 2.0), ("2g.20gb", 1.0), ("3g.40gb", 1.0)]
        .map(|(name, count)| (format!("nvidia.com/mig-{name}"), count))
        .into();
    let hardware =
        Hardware::of(&Node { labels: serde_json::from_str(&text).unwrap(), extended, ..Node::default() }).unwrap();
    assert_eq!((hardware.card, hardware.cards, hardware.is_mixed, hardware.is_shared), (Some(card()), 1, true, false));
    assert_eq!((hardware.tally(), hardware.profiles()[3].usable_gib), (Some([2, 0, 1, 1, 0, 0, 0]), Some(39.375)));
}
