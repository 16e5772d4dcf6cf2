//! The demo's HPAs, and the usage of the pods that they add and remove.

use std::ops::Range;

use fastrand::Rng;
use plimsoll_cluster::autoscalers::autoscaler;
use plimsoll_engine::hpa::{Scenario, Signal};
use plimsoll_engine::stats::mean;
use plimsoll_engine::time::Slot;
use plimsoll_engine::usage::{Column, PodReadings, Reading, Usage};
use plimsoll_model::{MIB, WHOLE_POD};
use serde_json::{Value, json};

use super::catalogue::{Hpa, Part, Pattern, Service};
use super::objects::Placement;
use super::usage::traffic;

const MINUTES: usize = Column::MINUTES.len();

/// The HPA's spec, without its `scaleTargetRef`.
pub fn spec(service: &Service, hpa: &Hpa) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": hpa.percent});
    let of_container = |part: &Part| {
        let source = json!({"name": "cpu", "container": part.name, "target": target});
        json!({"type": "ContainerResource", "containerResource": source})
    };
    let mut metrics = match service.parts.iter().filter(|part| !part.injected).count() {
        1 => vec![json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})],
        _ => service.parts.iter().map(of_container).collect(),
    };
    let queue = json!({"metric": {"name": "queue_length"}, "target": {"type": "AverageValue", "averageValue": "100"}});
    metrics.extend(hpa.follows_queue.then(|| json!({"type": "External", "external": queue})));
    json!({"minReplicas": hpa.min, "maxReplicas": hpa.max, "metrics": metrics})
}

/// As a share of a busy afternoon's, for each minute.
fn demand(pattern: Pattern, window: &Range<Slot>, random: &mut Rng) -> Vec<f64> {
    let mut surge = 0.0;
    let minutes = (window.start * MINUTES as Slot..window.end * MINUTES as Slot).map(|minute| {
        let busy = traffic(minute / MINUTES as Slot);
        // Now and then a mailing or a crawler adds to the shoppers, and ebbs away.
        surge = if random.f64() < 0.0007 { 0.7 * random.f64() } else { surge * 0.85 };
        let level = match pattern {
            Pattern::Batches => {
                if minute % 30 < 10 {
                    1.0
                } else {
                    0.4
                }
            }
            Pattern::Daily => busy * (1.0 + surge),
            _ => 0.7 + 0.3 * busy,
        };
        level * (0.95 + 0.1 * random.f64())
    });
    minutes.collect()
}

/// The usage of each of its parts.
pub fn usage(service: &Service, hpa: &Hpa, pods: &[Placement], window: &Range<Slot>, random: &mut Rng) -> Vec<Usage> {
    let shares = demand(service.parts[0].pattern, window, random);
    let request = |part: &Part| f64::from(part.request.0) / 1000.0;
    let busiest = |part: &Part| request(part) * part.load.0 * service.replicas as f64;
    let settings = autoscaler(&json!({"spec": spec(service, hpa)})).settings();
    let signal = |key: &String| {
        let cores: f64 = service.parts.iter().filter(|part| key == WHOLE_POD || part.name == *key).map(busiest).sum();
        Signal { key: key.clone(), values: shares.iter().map(|share| share * cores).collect(), limit: None }
    };
    let scenario =
        Scenario { cpu: settings.cpu_targets.keys().map(signal).collect(), startup_seconds: 90, ..Scenario::default() };
    let requests = service.parts.iter().map(|part| (part.name.clone(), request(part))).collect();
    let by_queue =
        |slot| if hpa.follows_queue { (service.replicas as f64 + 8.0 * (1.0 - traffic(slot))).round() } else { 0.0 };
    let by_cpu = scenario.pods_under(&settings, &requests);
    let replicas =
        window.clone().zip(by_cpu.chunks(MINUTES)).map(|(slot, pods)| mean(pods).unwrap_or(0.0).max(by_queue(slot)));
    let slots: Vec<_> = window.clone().zip(replicas).zip(shares.as_chunks::<MINUTES>().0).collect();

    let of_part = |part: &Part| {
        let pod = |index: usize| {
            let running = slots.iter().filter(|((_, replicas), _)| replicas.round() as usize > index);
            let readings = running.map(|&((slot, replicas), shares)| {
                let cpu = mean(shares).unwrap_or(0.0) * busiest(part) / replicas * (0.94 + 0.12 * random.f64());
                let memory = f64::from(part.request.1)
                    * MIB
                    * part.load.1
                    * (0.75 + 0.25 * traffic(slot))
                    * (0.95 + 0.05 * random.f64());
                (slot, Reading { cpu: Some(cpu), memory: Some(memory), ..Reading::default() })
            });
            let name = pods.get(index).map_or_else(|| format!("{}{index}", pods[0].pod), |placed| placed.pod.clone());
            PodReadings { pod: name, node: Some(pods[index % pods.len()].node.clone()), readings: readings.collect() }
        };
        let ran: Vec<_> = (0..hpa.max as usize).map(pod).filter(|pod| !pod.readings.is_empty()).collect();
        let mut usage = Usage::from_pods(window.clone(), &ran);
        for &((slot, replicas), shares) in &slots {
            usage.add_demand(slot, shares.map(|share| share * busiest(part)), replicas);
        }
        usage
    };
    service.parts.iter().map(of_part).collect()
}
