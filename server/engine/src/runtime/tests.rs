use plimsoll_model::{
    Advice, Basis, ContainerRole, MIB, MemoryLimits, NoticeCode, Resources, Runtime, RuntimeAdvice, RuntimeFlag, Term,
};

use crate::assessment::Assessment;
use crate::inventory::{Container, Inventory, Literal, MemorySetting, Pod, PodShape, Template, Workload};
use crate::sizing::Horizon;
use crate::time::{SLOTS_PER_DAY, Slot, slot_start};
use crate::usage::{Column, Usage};

const END: Slot = 20_000 * SLOTS_PER_DAY;

/// A container of 4 GiB with a heap of 3, which its working set mirrors.
struct Case {
    container: Container,
    horizon: Horizon,
    usage: Usage,
}

impl Case {
    fn new(setting: MemorySetting, flag: RuntimeFlag, value: &str) -> Self {
        let bytes = Some(4 << 30);
        let resources = Resources {
            cpu_request_cores: Some(1.0),
            cpu_limit_cores: None,
            memory_request_bytes: bytes,
            memory_limit_bytes: bytes,
        };
        let container = Container {
            memory_settings: vec![setting],
            literals: vec![Literal { flag, value: value.into(), least_heap: 0 }],
            ..Container::new("app", ContainerRole::App, resources)
        };
        let horizon = Horizon::whole(slot_start(END) + 1, 15, END);
        let mut case = Self { container, usage: Usage::unknown(horizon.window(Term::Long)), horizon };
        let working_set = 3100.0 * MIB;
        case.had(15, [(Column::Pods, 1.0), (Column::CpuMean, 0.2), (Column::CpuMax, 0.2)]);
        case.had(15, [(Column::MemoryMean, working_set), (Column::MemoryMax, working_set)]);
        case
    }

    fn jvm() -> Self {
        Self::new(MemorySetting::JvmHeap(3 << 30), RuntimeFlag::Xmx, "3g")
    }

    fn had(&mut self, days: Slot, figures: impl IntoIterator<Item = (Column, f64)>) {
        for (column, value) in figures {
            self.usage.raise(column, &(END - days * SLOTS_PER_DAY..END), value);
        }
    }

    fn with_heap(mut self, runtime: Runtime, days: Slot, live_mib: f64, collecting: f64) -> Self {
        let heap = [
            (Column::live_heap(runtime), live_mib * MIB),
            (Column::HeapUsed, 2900.0 * MIB),
            (Column::GcTime, collecting),
        ];
        self.had(days, heap);
        self
    }

    fn advice(&self) -> Advice {
        let shape = PodShape { containers: vec![self.container.clone()], ..PodShape::default() };
        let pods = vec![Pod { shape: shape.clone(), ..Pod::default() }];
        let workload =
            Workload { pods, template: Some(Template { shape, ..Template::default() }), ..Workload::default() };
        let inventory = Inventory { autoscalers: Some(Default::default()), ..Inventory::default() };
        let usage = [("app".into(), self.usage.clone())].into();
        crate::assessment::after_keeping(&workload.id, Assessment::new(&inventory, &workload, &usage, &self.horizon))
            .advice_of(Basis::default(), "app")
            .unwrap()
            .clone()
    }

    fn tuned(&self) -> RuntimeAdvice {
        *self.advice().runtime.unwrap()
    }

    /// The first flag as it would be spelled, and the memory request and limit in MiB.
    #[track_caller]
    fn answer(&self) -> (String, u64, u64) {
        let tuned = self.tuned();
        let resources = tuned.resources.unwrap_or_else(|| panic!("{tuned:?}"));
        let flag = &tuned.flags[0];
        (
            flag.flag.spelled(&flag.recommended),
            resources.memory_request_bytes.unwrap() >> 20,
            resources.memory_limit_bytes.unwrap() >> 20,
        )
    }

    fn has_notice(&self, code: NoticeCode) -> bool {
        self.advice().notices.iter().any(|notice| notice.code == code)
    }
}

#[test]
fn each_runtime_is_sized_from_its_live_heap_and_the_advice_alone_stays_as_it_was() {
    let jvm = Case::jvm().with_heap(Runtime::Jvm, 15, 400.0, 0.002);
    assert_eq!(jvm.answer(), ("-Xmx1008m".into(), 1280, 4096));
    assert_eq!(jvm.advice().recommended, Case::jvm().advice().recommended);
    let go = Case::new(MemorySetting::GoLimit(3 << 30), RuntimeFlag::GoMemLimit, "3GiB");
    assert_eq!(go.with_heap(Runtime::Go, 15, 400.0, 0.002).answer(), ("GOMEMLIMIT=1008MiB".into(), 1280, 4096));
    let node = Case::new(MemorySetting::NodeHeap(3 << 30), RuntimeFlag::MaxOldSpaceSize, "3072");
    assert_eq!(node.with_heap(Runtime::NodeJs, 15, 400.0, 0.002).answer().0, "--max-old-space-size=1008");
}

#[test]
fn a_share_of_the_limit_stays_one_and_a_lower_limit_names_the_other_collector() {
    let mut case = Case::new(MemorySetting::JvmPercent(75.0), RuntimeFlag::MaxRamPercentage, "75").with_heap(
        Runtime::Jvm,
        15,
        400.0,
        0.002,
    );
    assert_eq!(case.answer(), ("-XX:MaxRAMPercentage=25.0".into(), 1280, 4096));
    assert!(!case.has_notice(NoticeCode::JvmCollector));
    case.horizon.memory_limits = MemoryLimits::Size;
    assert_eq!(case.answer(), ("-XX:MaxRAMPercentage=72.0".into(), 1280, 1408));
    assert!(case.has_notice(NoticeCode::JvmCollector));
}

#[test]
fn time_spent_collecting_keeps_a_heap_large_or_raises_it() {
    assert_eq!(Case::jvm().with_heap(Runtime::Jvm, 15, 400.0, 0.03).tuned().resources, None);
    let pressed = Case::jvm().with_heap(Runtime::Jvm, 15, 2500.0, 0.15);
    assert_eq!(pressed.answer(), ("-Xmx6144m".into(), 7680, 8448));
    assert!(pressed.has_notice(NoticeCode::HeapPressure));
    // Garbage that nothing has needed to collect yet.
    assert!(!Case::jvm().with_heap(Runtime::Jvm, 15, 2500.0, 0.001).has_notice(NoticeCode::HeapPressure));
}

#[test]
fn no_heap_is_lowered_without_its_metrics_a_week_of_them_or_after_a_kill() {
    let mut killed = Case::jvm().with_heap(Runtime::Jvm, 15, 400.0, 0.002);
    killed.usage.raise(Column::OomKills, &(END - 10..END - 9), 1.0);
    let unmeasured = Case::jvm().with_heap(Runtime::Jvm, 15, 400.0, f64::NAN);
    for case in [Case::jvm(), Case::jvm().with_heap(Runtime::Jvm, 3, 400.0, 0.002), killed, unmeasured] {
        let tuned = case.tuned();
        assert_eq!((tuned.runtime, tuned.resources, tuned.flags), (Runtime::Jvm, None, vec![]));
    }
}

#[test]
fn a_flag_that_a_change_cannot_safely_edit_is_left_to_a_person() {
    let obstacles: [fn(&mut Case); 3] = [
        |case| case.container.literals.clear(),
        |case| case.container.literals[0].least_heap = 2 << 30,
        |case| case.had(1, [(Column::HeapMax, 3900.0 * MIB)]),
    ];
    for obstacle in obstacles {
        let mut case = Case::jvm().with_heap(Runtime::Jvm, 15, 400.0, 0.002);
        assert!(case.tuned().resources_by_change().is_some());
        obstacle(&mut case);
        assert!(case.tuned().resources.is_some() && case.tuned().resources_by_change().is_none());
    }
}

#[test]
fn go_gets_a_soft_limit_and_no_more_threads_than_its_cpu_limit() {
    let mut case =
        Case::new(MemorySetting::Unreadable, RuntimeFlag::GoMaxProcs, "16").with_heap(Runtime::Go, 15, 400.0, 0.002);
    case.container.memory_settings.clear();
    case.container.resources.cpu_limit_cores = Some(2.5);
    let flags: Vec<_> = case
        .tuned()
        .flags
        .iter()
        .map(|advice| (advice.flag.spelled(&advice.recommended), advice.is_editable))
        .collect();
    assert_eq!(flags, [("GOMEMLIMIT=3686MiB".into(), false), ("GOMAXPROCS=3".into(), true)]);
}
