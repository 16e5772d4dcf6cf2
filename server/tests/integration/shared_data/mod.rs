//! Checks on real traces, which `./dev test --shared` finds through `PLIMSOLL_SHARED`.

mod gpus;
mod kruize;

use std::collections::BTreeMap;
use std::path::Path;

use plimsoll_end2end::run;
use plimsoll_engine::inventory::{Container, Inventory, Workload};
use plimsoll_engine::nodes::cloud::Cloud;
use plimsoll_engine::sizing::{Horizon, Sizer, Subject};
use plimsoll_engine::time::{days_touched, slot_at, slot_start};
use plimsoll_engine::usage::{PodReadings, Reading, Usage};
use plimsoll_model::{ContainerRole, HeldScore, Resources, Score, Term};

fn trace(name: &str) -> BTreeMap<String, PodReadings> {
    let shared = std::env::var("PLIMSOLL_SHARED").expect("run `./dev test --shared`");
    let text = run(&Path::new(&shared).join("traces"), &["gzip", "-dc", name], "").unwrap();
    let mut series: BTreeMap<String, PodReadings> = BTreeMap::new();
    for row in csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap) {
        let reading = Reading { cpu: row[2].parse().ok(), memory: row[3].parse().ok(), ..Reading::default() };
        series.entry(row[0].to_owned()).or_default().readings.insert(slot_at(row[1].parse().unwrap()), reading);
    }
    series
}

#[test]
fn on_real_traces_stored_peaks_fit_every_request_and_cpu_keeps_its_percentile() {
    let inventory = Inventory { autoscalers: Some(Default::default()), ..Inventory::default() };
    let workload = Workload::default();
    let container = Container::new("app", ContainerRole::App, Resources::default());
    for (name, pod) in trace("google_2011_jobs.csv.gz").into_iter().chain(trace("kruize_containers.csv.gz")) {
        let end = pod.readings.last_key_value().unwrap().0 + 1;
        let horizon = Horizon::whole(slot_start(end), 15, end);
        let window = horizon.window(Term::Long);
        let original = Usage::from_pods(window.clone(), std::slice::from_ref(&pod));
        let mut usage = Usage::unknown(window.clone());
        for day in days_touched(&window) {
            usage.absorb(&Usage::decode(day, &original.encode(day)).unwrap());
        }

        let subject = Subject {
            inventory: &inventory,
            workload: &workload,
            container: &container,
            usage: &usage,
            horizon: &horizon,
        };
        let sizer = Sizer::new(&subject);
        let advice: BTreeMap<_, _> = plimsoll_model::Basis::all().map(|basis| (basis, sizer.advise(basis))).collect();
        let samples: Vec<_> = pod.readings.range(window).map(|(_, reading)| reading).collect();
        for (basis, advice) in advice.iter().filter(|(basis, _)| basis.term == Term::Long) {
            let size = advice.recommended.unwrap_or_else(|| panic!("{name} on {basis:?}: {:?}", advice.notices));
            assert!(samples.iter().all(|sample| sample.memory <= size.memory_request()), "{name}");
            let over = samples.iter().filter(|sample| sample.cpu > size.cpu_request_cores).count();
            assert!(over * 8 <= samples.len(), "{name}: CPU is over in {over} of {}", samples.len());
        }
    }
}

#[test]
fn both_models_risk_less_than_vpa_and_leave_less_cpu_idle() {
    for (name, steady_slack) in [("google_2011_jobs", 0.9), ("bitbrains_rnd", 1.0)] {
        let path = format!("{}/traces/{name}.csv.gz", std::env::var("PLIMSOLL_SHARED").unwrap());
        let scores = crate::support::plimsoll(&format!("backtest {path} --model steady,vpa,follow,vpa-hourly -o json"))
            .ok()
            .json();
        let [steady, daily, follow, hourly]: [Score; 4] = serde_json::from_value(scores["scores"].clone()).unwrap();
        for (score, vpa, slack, changes) in [(&steady, &daily, steady_slack, 1.0), (&follow, &hourly, 0.7, 6.0)] {
            assert!(
                score.cpu_overrun <= vpa.cpu_overrun && score.cpu_shortfall <= vpa.cpu_shortfall,
                "{score:?} {vpa:?}"
            );
            assert!(
                score.cpu_slack_cores <= vpa.cpu_slack_cores * slack && score.changes_a_day <= changes,
                "{score:?} {vpa:?}"
            );
        }
        assert!(steady.memory_days_over_limit <= daily.memory_days_over_limit * 0.2, "{name}");
        assert!(steady.memory_days_over_request <= daily.memory_days_over_request * 0.6, "{name}");
        assert!(steady.memory_request_slack_bytes <= daily.memory_request_slack_bytes * 1.3, "{name}");

        let held = crate::support::find(&scores["held"], serde_json::json!({"model": "steady"}));
        let held: HeldScore = serde_json::from_value(held).unwrap();
        assert!(held.cpu_overrun <= 0.05, "{name}: {held:?}");
        assert!(name != "bitbrains_rnd" || held.series_over_limit <= 0.03, "{held:?}");
    }
}

#[test]
fn advice_for_hpas_reserves_at_most_72_percent_at_a_quarter_of_a_point_more_risk() {
    let path = format!("{}/traces/service_demand.csv.gz", std::env::var("PLIMSOLL_SHARED").unwrap());
    let answer = crate::support::plimsoll(&format!("backtest {path} --hpa request=1,target=50,min=3,max=200 -o json"));
    let score =
        crate::support::find(&answer.ok().json()["scores"], serde_json::json!({"rule": "plimsoll", "series": 14}));
    assert!(
        score["cores_ratio"].as_f64().unwrap() <= 0.72 && score["more_points"].as_f64().unwrap() <= 0.25,
        "{score}"
    );
}

#[test]
fn the_published_catalogue_loads_and_allocatable_is_estimated_as_it_lists() {
    let path = Path::new(&std::env::var("PLIMSOLL_SHARED").unwrap()).join("instance-types/aws-us-east-1.csv");
    let catalogue = plimsoll_features::costs::catalogue_file::read(
        &plimsoll_features::sheet::read_text(&path, &["name"]).unwrap(),
        String::new(),
    )
    .unwrap();
    let unpriced = catalogue.types().iter().filter(|instance_type| instance_type.on_demand.is_none()).count();
    assert_eq!((catalogue.types().len(), unpriced), (1363, 18));
    for instance_type in catalogue.types() {
        assert_eq!(
            Cloud::Aws.allocatable(instance_type.size, instance_type.max_pods, &instance_type.arch),
            instance_type.allocatable,
            "{}",
            instance_type.name
        );
    }
}

#[test]
fn every_built_in_price_by_region_is_the_published_one() {
    let folder = Path::new(&std::env::var("PLIMSOLL_SHARED").unwrap()).join("instance-types");
    for (file, cloud) in [("aws-spot", Cloud::Aws), ("gcp", Cloud::Google), ("azure", Cloud::Azure)] {
        let file = std::fs::File::open(folder.join(file).with_extension("csv.gz")).unwrap();
        let mut compared = 0;
        for record in csv::Reader::from_reader(flate2::read::GzDecoder::new(file)).into_deserialize() {
            let record: std::collections::HashMap<String, String> = record.unwrap();
            let table = plimsoll_features::costs::list_prices::table_of(cloud);
            let row = table.row(&record["name"].to_lowercase(), &record["region"], None);
            // AWS's local zones, and types without a shape, are not built in.
            let Some(row) = row.filter(|_| record["region"].matches('-').count() <= 2) else { continue };
            for (column, built_in) in [("on_demand_usd_per_hour", row.on_demand), ("spot_usd_per_hour", row.spot)] {
                if let Some(published) =
                    record.get(column).and_then(|text| text.parse::<f64>().ok()).filter(|price| *price > 0.0)
                {
                    assert!((built_in.unwrap() - published).abs() < 1e-6, "{record:?}");
                    compared += 1;
                }
            }
        }
        assert!(compared > 15_000, "{compared}");
    }
}
