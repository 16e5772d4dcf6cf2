mod admission;
mod cpu;
mod memory;
mod properties;
mod rules;
mod team_rules;
mod trust;

use plimsoll_model::{Advice, Basis, ContainerRole, MIB, Notice, NoticeCode, Resources, Term, WorkloadId};
use proptest::test_runner::{Config, RngSeed};

use super::{Fidelity, Horizon};
use crate::assessment::Assessment;
use crate::inventory::{
    Autoscaler, Container, Inventory, Pod, PodShape, Resource, Template, UtilizationTarget, Workload,
};
use crate::time::{SLOTS_PER_DAY, Slot, slot_start};
use crate::usage::{PodReadings, Reading, Usage};

pub fn seeded() -> Config {
    Config { cases: 48, rng_seed: RngSeed::Fixed(1876), failure_persistence: None, ..Config::default() }
}

const DAY: Slot = SLOTS_PER_DAY;
const END: Slot = 20_000 * DAY;

fn resources(cpu_request: f64, cpu_limit: Option<f64>, request_mib: u64, limit_mib: Option<u64>) -> Resources {
    Resources {
        cpu_request_cores: Some(cpu_request),
        cpu_limit_cores: cpu_limit,
        memory_request_bytes: Some(request_mib << 20),
        memory_limit_bytes: limit_mib.map(|mib| mib << 20),
    }
}

fn using(cores: f64, mib: f64) -> Reading {
    Reading { cpu: Some(cores), memory: Some(mib * MIB), ..Reading::default() }
}

fn oversized() -> Case {
    Case::new(resources(2.0, None, 4096, Some(4096)))
}

fn guaranteed(cores: f64, mib: u64) -> Case {
    Case::new(resources(cores, Some(cores), mib, Some(mib)))
}

/// A Deployment of one pod with one container, `app`, and whatever usage a test gives it.
struct Case {
    inventory: Inventory,
    workload: Workload,
    horizon: Horizon,
    pods: Vec<PodReadings>,
}

impl Case {
    fn new(resources: Resources) -> Self {
        let container = Container::new("app", ContainerRole::App, resources);
        let shape = PodShape { containers: vec![container], ..PodShape::default() };
        let id = WorkloadId::new("shop", "Deployment", "web");
        let template = Template {
            labels: Default::default(),
            defaulted: Default::default(),
            holder: id.clone(),
            api_version: "apps/v1".into(),
            path: &["spec", "template", "spec"],
            shape: shape.clone(),
            generation: 1,
        };
        Self {
            inventory: Inventory { autoscalers: Some(Default::default()), ..Inventory::default() },
            workload: Workload {
                id,
                template: Some(template),
                pods: vec![Pod { shape, ..Pod::default() }],
                ..Workload::default()
            },
            horizon: Horizon::whole(slot_start(END) + 1, 15, END),
            pods: Vec::new(),
        }
    }

    /// Adds a pod that ran during `ago`, counted in slots back from the newest.
    fn pod(mut self, ago: std::ops::Range<Slot>, reading: impl Fn(Slot) -> Reading) -> Self {
        let name = format!("pod-{}", self.pods.len());
        let readings = ago.map(|ago| (END - 1 - ago, reading(ago))).collect();
        self.pods.push(PodReadings { node: Some(format!("node-of-{name}")), pod: name, readings });
        self
    }

    fn fortnight(self, reading: impl Fn(Slot) -> Reading) -> Self {
        self.pod(0..15 * DAY, reading)
    }

    fn shape(&mut self) -> &mut PodShape {
        &mut self.workload.pods[0].shape
    }

    /// Gives it an HPA that scales at 80% of the request.
    fn scale_on(&mut self, resource: Resource) -> &mut Autoscaler {
        let utilization = vec![UtilizationTarget { resource, container: None, percent: 80 }];
        let autoscaler =
            Autoscaler { name: "web".into(), target: self.workload.id.clone(), utilization, ..Autoscaler::default() };
        self.inventory.autoscalers.insert(vec![autoscaler].into()).first_mut()
    }

    fn usage(&self) -> Usage {
        Usage::from_pods(self.horizon.window(Term::Long), &self.pods)
    }

    /// Every container gets the same usage.
    fn assess(&self) -> Assessment {
        let usage = self.workload.containers().map(|container| (container.name.clone(), self.usage()));
        let assessment = Assessment::new(&self.inventory, &self.workload, &usage.collect(), &self.horizon);
        crate::assessment::after_keeping(&self.workload.id, assessment)
    }

    fn advice_on(&self, basis: Basis) -> Advice {
        self.assess().on(basis).find(|(container, _)| container.name == "app").unwrap().1.clone()
    }

    fn advice(&self) -> Advice {
        self.advice_on(Basis::default())
    }

    fn recommended(&self) -> Resources {
        self.advice().recommended.unwrap()
    }

    /// The recommended request and limit, in MiB.
    fn memory(&self) -> (u64, Option<u64>) {
        let recommended = self.recommended();
        (recommended.memory_request_bytes.unwrap() >> 20, recommended.memory_limit_bytes.map(|bytes| bytes >> 20))
    }

    fn notice(&self, code: NoticeCode) -> Option<Notice> {
        self.advice().notices.into_iter().find(|notice| notice.code == code)
    }

    #[track_caller]
    fn assert_declines(&self, code: NoticeCode, words: &str) {
        assert!(self.assess().containers[0].1.values().all(|advice| advice.recommended.is_none()));
        self.assert_says(code, words);
    }

    #[track_caller]
    fn assert_says(&self, code: NoticeCode, words: &str) {
        let notice = self.notice(code).unwrap_or_else(|| panic!("no {code:?} in {:?}", self.advice().notices));
        assert!(notice.message.contains(words), "{}", notice.message);
    }
}
