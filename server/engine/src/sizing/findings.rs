//! What is worth saying about a container as it runs today, whichever term and profile is chosen.

use plimsoll_model::{ContainerRole, MIB, Notice, NoticeCode, Resources, Severity, Term, format};

use super::evidence::History;
use super::{NEAR_LIMIT, Subject};
use crate::inventory::MemorySetting;
use crate::stats::{known, mean, percentile, share_above};
use crate::time::SLOT_SECONDS;
use crate::usage::Column;

pub fn all(subject: &Subject, history: &History) -> Vec<Notice> {
    let current = &subject.container.resources;
    [
        oom_kills(current, history),
        sigkills(history),
        page_cache(history).or_else(|| near_limit(current, history)).or_else(|| memory_over_request(current, history)),
        memory_growth(current, history),
        throttling(history),
        cpu_over_request(subject, history),
        missing_requests(subject),
        restarts(subject, history),
        startup(subject, history),
        uneven_pods(subject),
    ]
    .into_iter()
    .flatten()
    .chain(subject.container.memory_settings.iter().filter_map(|&setting| runtime(setting)))
    .chain(placement(subject))
    .collect()
}

fn oom_kills(current: &Resources, history: &History) -> Option<Notice> {
    let kills = history.kills.as_ref()?;
    let mended = kills.is_mended(current.memory_limit());
    let severity = match mended {
        true => Severity::Info,
        false if history.was_killed_recently() => Severity::Critical,
        false => Severity::Warning,
    };
    let message = format!(
        "OOM-killed {} {}, most recently {} ago.{}",
        format::count(kills.count as usize, "time"),
        kills.limit.map_or("with no limit set".into(), |limit| format!("at a limit of {}", format::bytes(limit))),
        format::duration(kills.slots_since_last.max(1) * SLOT_SECONDS),
        if mended { " The limit has since been lifted." } else { "" },
    );
    Some(Notice { code: NoticeCode::OomKilled, severity, message })
}

fn sigkills(history: &History) -> Option<Notice> {
    (history.sigkills > 0).then(|| {
        let message = format!(
            "Exited with code 137 {}, and no OOM kill was reported. That event can be lost, so nothing in memory is \
             lowered. A failed liveness probe gives the same code.",
            format::count(history.sigkills, "time")
        );
        Notice::warning(NoticeCode::Exit137, message)
    })
}

fn page_cache(history: &History) -> Option<Notice> {
    let message = format!(
        "The working set fills the limit, but RSS peaks at {} and nothing was killed. The rest is page cache, which \
         would fill a higher limit too.",
        format::bytes(history.resident_beside_cache?)
    );
    Some(Notice::info(NoticeCode::PageCache, message))
}

fn near_limit(current: &Resources, history: &History) -> Option<Notice> {
    let (peak, limit) = history.term(Term::Long).memory_peak.zip(current.memory_limit())?;
    (limit > 0.0 && peak >= limit * NEAR_LIMIT).then(|| {
        let message = format!(
            "Memory peaked at {}, {} of its {} limit.",
            format::bytes(peak),
            format::percent(peak / limit),
            format::bytes(limit)
        );
        Notice::warning(NoticeCode::MemoryNearLimit, message)
    })
}

fn memory_over_request(current: &Resources, history: &History) -> Option<Notice> {
    let (peak, request) = history.term(Term::Short).memory_peak.zip(current.memory_request())?;
    (peak > request).then(|| {
        let message = format!(
            "Memory peaked at {} in the last day, over its {} request: a node short of memory evicts it early.",
            format::bytes(peak),
            format::bytes(request)
        );
        Notice::warning(NoticeCode::MemoryOverRequest, message)
    })
}

fn memory_growth(current: &Resources, history: &History) -> Option<Notice> {
    let growth = history.memory_growth?;
    let room = current.memory_limit().zip(history.term(Term::Short).memory_peak).map(|(limit, peak)| limit - peak);
    let outlook = room.filter(|&room| room > 0.0).map_or_else(String::new, |room| {
        format!(" and would reach the limit in about {}", format::duration((room / growth * 86_400.0) as i64))
    });
    let message =
        format!("Memory grows by {} a day{outlook}. If it is a leak, no size will hold it.", format::bytes(growth));
    Some(Notice::warning(NoticeCode::MemoryGrowth, message))
}

fn throttling(history: &History) -> Option<Notice> {
    let throttling = history.throttling.as_ref()?;
    let message = format!(
        "The limit of {} throttles it {} of the time, so real demand is higher than usage shows.",
        format::cpu(throttling.limit),
        format::percent(throttling.share_of_time),
    );
    Some(Notice::warning(NoticeCode::CpuThrottled, message))
}

fn cpu_over_request(subject: &Subject, history: &History) -> Option<Notice> {
    let request = subject.container.resources.cpu_request_cores?;
    let [share, lately] = [Term::Long, Term::Short].map(|term| share_above(&history.term(term).cpu, request));
    (share > 0.1 && (lately > 0.1 || subject.is_sized_by_run()) && subject.container.role != ContainerRole::Init).then(
        || {
            let of = if subject.is_sized_by_run() { "runs" } else { "the time" };
            let message =
                format!("CPU is over its request of {} for {} of {of}.", format::cpu(request), format::percent(share));
            Notice::warning(NoticeCode::CpuOverRequest, message)
        },
    )
}

fn missing_requests(subject: &Subject) -> Option<Notice> {
    let requests = subject.container.resources.requests();
    let pod = subject.workload.shape()?.pod_level.requests();
    let missing = match (requests.cores + pod.cores > 0.0, requests.bytes + pod.bytes > 0.0) {
        _ if subject.container.role == ContainerRole::Init => return None,
        (true, true) => return None,
        (false, true) => "CPU",
        (true, false) => "memory",
        (false, false) => "CPU or memory",
    };
    Some(Notice::warning(NoticeCode::NoRequests, format!("No {missing} is requested, so the scheduler reserves none.")))
}

fn restarts(subject: &Subject, history: &History) -> Option<Notice> {
    let restarts = known(subject.usage.column(Column::Restarts)).sum::<f64>() as usize;
    let kills = history.kills.as_ref().map_or(0, |kills| kills.count as usize);
    let other = restarts.saturating_sub(kills).saturating_sub(history.sigkills);
    let message = format!("Restarted {} for reasons other than memory.", format::count(other, "time"));
    (other >= 3).then(|| Notice::info(NoticeCode::Restarts, message))
}

fn startup(subject: &Subject, history: &History) -> Option<Notice> {
    let startup = history.startup_cpu?;
    let steady = percentile(&history.term(Term::Long).cpu, 95)?;
    (!subject.is_sized_by_run() && startup >= 0.25 && startup >= 2.0 * steady).then(|| {
        let message = format!(
            "Start-up takes up to {}, against {} when steady. The request is for steady running; no limit should be \
             lower than start-up needs.",
            format::cpu(startup),
            format::cpu(steady),
        );
        Notice::info(NoticeCode::StartupCpu, message)
    })
}

/// A setting that is only suspected is named when it holds a limit.
fn runtime(setting: MemorySetting) -> Option<Notice> {
    let message = format!("Memory follows a setting more than need: {}. Change that first.", setting.describe());
    match setting {
        MemorySetting::JvmDefault => Some(Notice::info(NoticeCode::JvmHeap, message)),
        _ if setting.is_jvm() => Some(Notice::warning(NoticeCode::JvmHeap, message)),
        _ => setting.fixed_bytes().map(|_| Notice::info(NoticeCode::RuntimeMemory, message)),
    }
}

fn uneven_pods(subject: &Subject) -> Option<Notice> {
    let typical = |column| mean(subject.usage.column(column));
    let (smallest, largest) = typical(Column::MemoryMin).zip(typical(Column::MemoryMax))?;
    let (average, busiest) = typical(Column::CpuMean).zip(typical(Column::CpuMax))?;
    let spread = if largest >= 2.0 * smallest && largest - smallest >= 64.0 * MIB {
        format!(
            "The largest pod uses {} of memory and the smallest {}",
            format::bytes(largest),
            format::bytes(smallest)
        )
    } else if busiest >= 1.75 * average && busiest - average >= 0.05 {
        format!("The busiest pod uses {} of CPU and the average one {}", format::cpu(busiest), format::cpu(average))
    } else {
        return None;
    };
    let remedy = if subject.workload.id.kind == "DaemonSet" {
        "; one DaemonSet for each node pool would fit better"
    } else {
        ""
    };
    Some(Notice::info(NoticeCode::UnevenPods, format!("{spread}. One number has to fit the largest{remedy}.")))
}

/// Where a change has to be made, if not in this workload's template.
fn placement(subject: &Subject) -> impl Iterator<Item = Notice> {
    let workload = subject.workload;
    let name = &subject.container.name;
    // One that only older pods have was dropped from the template.
    let is_current = workload.shape().is_some_and(|shape| shape.container(name).is_some());
    let injected = (is_current && workload.is_injected(name)).then(|| {
        let message = "A webhook adds this container. It counts in totals but is left out of the YAML: set its size \
                       through the injector, and turn VPA off for it.";
        Notice::info(NoticeCode::InjectedSidecar, message)
    });
    let owned = workload.owners.last().map(|owner| {
        let message =
            format!("{} {} owns this workload and would undo an edit: make the change there.", owner.kind, owner.name);
        Notice::info(NoticeCode::ManagedByOwner, message)
    });
    let unreadable = workload.unreadable.as_ref().map(|why| {
        Notice::warning(
            NoticeCode::OwnerUnreadable,
            format!("This {} is known only from its pods: {why}", workload.id.kind),
        )
    });
    let pod_level = workload.shape().filter(|shape| shape.pod_level != Resources::default()).map(|_| {
        let message = "The pod sets resources of its own. They decide what is reserved and must cover its containers.";
        Notice::warning(NoticeCode::PodLevelResources, message)
    });
    [injected, owned, unreadable, pod_level].into_iter().flatten()
}
