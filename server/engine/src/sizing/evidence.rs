//! What a container's usage says, before any rule is applied.

use std::borrow::Cow;
use std::cell::OnceCell;

use plimsoll_model::{Amount, Coverage, Term};

use super::{NEAR_LIMIT, Subject, cpu};
use crate::inventory::Pod;
use crate::stats::{Sorted, known, larger, peak, percentile};
use crate::time::{SLOT_SECONDS, SLOTS_PER_DAY, SLOTS_PER_HOUR, SLOTS_PER_WEEK, Slot, slot_at};
use crate::usage::Column;

/// Under this share of the limit, resident memory is not what fills it.
const MOST_RESIDENT: f64 = 0.8;
const OOM_HOLD_DAYS: i64 = 7;
/// A slot counts as throttled from this share of CFS periods, and a container from this share of such slots.
pub const THROTTLED_PERIODS: f64 = 0.1;
const THROTTLED_SLOTS: f64 = 0.02;
const GROWTH_PER_DAY: f64 = 0.03;

pub struct TermEvidence<'a> {
    /// The busiest pod in each slot, or each run's peak.
    pub cpu: Cow<'a, [f64]>,
    pub memory_peak: Option<f64>,
    pub coverage: Coverage,
    /// Runs that ended before they were measured twice.
    pub unseen_runs: usize,
}

/// What holds for the whole long term. Safety rules read this whichever term was asked for.
pub struct History<'a> {
    subject: &'a Subject<'a>,
    terms: [OnceCell<TermEvidence<'a>>; 3],
    pub cpu_memo: cpu::Memo,
    /// Slots from the first usage to the end of the window.
    pub observed_span: Option<Slot>,
    pub startup_cpu: Option<f64>,
    pub throttling: Option<Throttling>,
    pub kills: Option<Kills>,
    /// Bytes a day, where each day's peak keeps rising.
    pub memory_growth: Option<f64>,
    /// The median of the largest pod's memory.
    pub usual_memory: Option<f64>,
    /// Exits with code 137 that were not reported as OOM kills.
    pub sigkills: usize,
    /// The highest resident memory, where it is page cache that fills the limit.
    pub resident_beside_cache: Option<f64>,
    /// The most that any node could give it.
    pub supply: Amount,
}

pub struct Throttling {
    pub share_of_time: f64,
    /// The CPU limit that did it.
    pub limit: f64,
}

pub struct Kills {
    pub count: u32,
    pub slots_since_last: Slot,
    /// The highest memory limit that proved too small. `None` where there was no limit.
    pub limit: Option<f64>,
}

impl Kills {
    /// Whether the limit has been lifted since.
    pub fn is_mended(&self, current_limit: Option<f64>) -> bool {
        self.limit.is_some_and(|then| current_limit.is_none_or(|now| now > then))
    }
}

impl<'a> History<'a> {
    pub fn of(subject: &'a Subject<'a>) -> Self {
        let usage = subject.usage;
        let current = subject.container.resources;
        let kills = kills(subject);
        let sigkills = sigkills(subject);
        let is_unharmed = sigkills == 0 && kills.as_ref().is_none_or(|kills| kills.is_mended(current.memory_limit()));
        Self {
            subject,
            terms: Default::default(),
            cpu_memo: Default::default(),
            observed_span: usage.points(Column::MemoryMax).next().map(|(first, _)| usage.slots().end - first),
            startup_cpu: peak(usage.column(Column::CpuStartup)),
            throttling: throttling(subject),
            kills,
            sigkills,
            usual_memory: percentile(usage.column(Column::MemoryMax), 50),
            resident_beside_cache: if is_unharmed { resident_beside_cache(subject) } else { None },
            supply: subject.inventory.supply(&current),
            memory_growth: if subject.is_sized_by_run() { None } else { memory_growth(subject) },
        }
    }

    pub fn term(&self, term: Term) -> &TermEvidence<'a> {
        self.terms[term as usize].get_or_init(|| TermEvidence::of(self.subject, term))
    }

    pub fn was_killed_recently(&self) -> bool {
        self.kills.as_ref().is_some_and(|kills| kills.slots_since_last < OOM_HOLD_DAYS * SLOTS_PER_DAY)
    }

    /// Why nothing in memory may be lowered, if nothing may.
    pub fn why_memory_is_held(&self) -> Option<String> {
        if self.was_killed_recently() {
            Some(format!("it was OOM-killed in the last {OOM_HOLD_DAYS} days"))
        } else if self.sigkills > 0 {
            Some("it exited with code 137, which may have been an OOM kill".into())
        } else {
            self.memory_growth.map(|_| "memory is still growing".into())
        }
    }

    /// The share of `days` that lies before the first usage.
    pub fn unseen_share(&self, days: i64) -> f64 {
        (1.0 - self.observed_span.unwrap_or(0) as f64 / (days * SLOTS_PER_DAY) as f64).max(0.0)
    }

    /// Whether every weekday has had its chance to show a peak.
    pub fn has_seen_a_week(&self) -> bool {
        let observed = self.term(Term::Long).coverage.observed_seconds / SLOT_SECONDS;
        self.observed_span >= Some(SLOTS_PER_WEEK - SLOTS_PER_HOUR)
            && (self.subject.is_sized_by_run() || observed >= SLOTS_PER_WEEK * 9 / 10)
    }
}

impl<'a> TermEvidence<'a> {
    fn of(subject: &Subject<'a>, term: Term) -> Self {
        let usage = subject.usage;
        let window = subject.horizon.window(term);
        let cpu = usage.within(Column::CpuMax, &window);
        let memory = usage.within(Column::MemoryMax, &window);
        let mut coverage = Coverage {
            window_days: term.days(subject.horizon.long_term_days),
            observed_seconds: known(cpu).count().min(known(memory).count()) as i64 * SLOT_SECONDS,
            runs: None,
        };
        let mut unseen_runs = 0;
        let cpu = if subject.is_sized_by_run() {
            // A CPU figure takes two samples, so it also shows that the memory peak is more than one glimpse.
            let peaks: Vec<_> =
                usage.pods_since(window.start).map(|(_, run)| run.memory_peak.and(run.cpu_peak)).collect();
            let seen: Vec<_> = peaks.iter().flatten().copied().collect();
            coverage.runs = Some(seen.len() as u32);
            unseen_runs = peaks.len() - seen.len();
            seen.into()
        } else {
            cpu.into()
        };
        Self { cpu, memory_peak: peak(memory), coverage, unseen_runs }
    }
}

/// Throttling under a limit that has since been raised says nothing about today's.
fn throttling(subject: &Subject) -> Option<Throttling> {
    let usage = subject.usage;
    let limit = subject.container.resources.cpu_limit_cores?;
    let throttled = usage.points(Column::Throttled).filter(|&(slot, share)| {
        share >= THROTTLED_PERIODS && usage.at(Column::CpuLimit, slot).is_none_or(|then| then >= limit - 1e-6)
    });
    let share_of_time = throttled.count() as f64 / known(usage.column(Column::Throttled)).count().max(1) as f64;
    (share_of_time >= THROTTLED_SLOTS).then_some(Throttling { share_of_time, limit })
}

fn kills(subject: &Subject) -> Option<Kills> {
    let usage = subject.usage;
    let name = &subject.container.name;
    let current_limit = subject.container.resources.memory_limit();
    let mut kills: Vec<_> = usage
        .points(Column::OomKills)
        .map(|(slot, count)| (slot, count as u32, usage.at(Column::MemoryLimit, slot).or(current_limit)))
        .collect();
    for (pod, slot) in only_in_status(subject, Column::OomKills, |pod| &pod.oom_kills) {
        kills.push((slot, 1, pod.shape.container(name).and_then(|killed| killed.resources.memory_limit())));
    }
    Some(Kills {
        slots_since_last: (slot_at(subject.horizon.now) - kills.iter().map(|kill| kill.0).max()?).max(0),
        count: kills.iter().map(|kill| kill.1).sum(),
        limit: kills.iter().map(|kill| kill.2).fold(None, larger),
    })
}

/// The ends that a pod's status shows, and that `column` does not have yet.
fn only_in_status<'a>(
    subject: &'a Subject,
    column: Column,
    ends: fn(&Pod) -> &Vec<(String, i64)>,
) -> impl Iterator<Item = (&'a Pod, Slot)> {
    let values = subject.workload.pods.iter().flat_map(move |pod| {
        let values = ends(pod).iter().filter(|(container, _)| *container == subject.container.name);
        values.map(move |(_, at)| (pod, slot_at(*at)))
    });
    values.filter(move |&(_, slot)| {
        // Metrics show an end when the container restarts, which back-off delays by up to five minutes.
        let is_stored = peak(subject.usage.within(column, &(slot - 1..slot + 3))).is_some();
        slot >= subject.usage.slots().start && !is_stored
    })
}

fn sigkills(subject: &Subject) -> usize {
    let stored = known(subject.usage.column(Column::Sigkills)).sum::<f64>() as usize;
    stored.saturating_add(only_in_status(subject, Column::Sigkills, |pod| &pod.sigkills).count())
}

/// The working set counts page cache that was touched twice. The kernel takes that back before it kills.
fn resident_beside_cache(subject: &Subject) -> Option<f64> {
    let usage = subject.usage;
    let limit = subject.container.resources.memory_limit()?;
    let resident = peak(usage.column(Column::MemoryRss)).filter(|&bytes| bytes < limit * MOST_RESIDENT)?;
    let full: Vec<_> = usage.points(Column::MemoryMax).filter(|&(_, bytes)| bytes >= limit * NEAR_LIMIT).collect();
    let unexplained = full.iter().filter(|&&(slot, _)| usage.at(Column::MemoryRss, slot).is_none()).count();
    // Files in a volume that lives in memory are not resident either, and cannot be taken back.
    let has_tmpfs = subject.pod().is_some_and(|pod| pod.has_memory_volume);
    (!full.is_empty() && unexplained * 20 <= full.len() && !has_tmpfs).then_some(resident)
}

fn memory_growth(subject: &Subject) -> Option<f64> {
    let end = subject.usage.slots().end;
    let day_peak = |ago: i64| {
        peak(subject.usage.within(Column::MemoryMax, &(end - (ago + 1) * SLOTS_PER_DAY..end - ago * SLOTS_PER_DAY)))
    };
    let newest_first: Vec<f64> = (0..7).map_while(day_peak).collect();
    let rises: Vec<f64> = newest_first.windows(2).map(|pair| pair[0] - pair[1]).collect();
    let typical = Sorted::new(rises.iter().copied()).percentile(50)?;
    // One fall is allowed: a restart empties a leak without curing it.
    let falls = rises.iter().filter(|&&rise| rise <= 0.0).count();
    let steady = rises.len() - falls >= 4 && falls <= 1;
    (steady && typical >= GROWTH_PER_DAY * newest_first[0]).then_some(typical)
}
