use plimsoll_model::{MemoryLimits, Profile};
use proptest::prelude::*;

use super::*;
use crate::sizing::round_up;

fn any_case() -> impl Strategy<Value = (Resources, Vec<(f64, f64, bool)>)> {
    let current = (1u32..4000, prop::option::of(0u32..2), 1u64..40_000, prop::option::of(0u64..2)).prop_map(
        |(millis, cpu_extra, mib, memory_extra)| {
            let cores = f64::from(millis) / 1000.0;
            resources(cores, cpu_extra.map(|x| cores + f64::from(x)), mib, memory_extra.map(|x| mib + x * 500))
        },
    );
    (current, prop::collection::vec((0.0..8.0, 1.0..9000.0, prop::bool::weighted(0.01)), 24..60))
}

fn case(current: Resources, steps: &[(f64, f64, bool)]) -> Case {
    Case::new(current).pod(0..steps.len() as Slot * 72, |ago| {
        let (cores, mib, killed) = steps[ago as usize / 72];
        Reading { oom_kills: u32::from(killed && ago % 72 == 0), ..using(cores, mib) }
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn advice_is_valid_and_no_known_peak_passes_the_limit((current, steps) in any_case()) {
        let assessment = case(current, &steps).assess();
        let peak = steps.iter().map(|step| step.1 * MIB).fold(0.0, f64::max);
        for (basis, advice) in &assessment.containers[0].1 {
            let new = advice.recommended.unwrap();
            prop_assert!(new.cpu_limit_cores.is_none_or(|limit| Some(limit) >= new.cpu_request_cores));
            prop_assert!(new.memory_limit().is_none_or(|limit| Some(limit) >= new.memory_request() && limit > peak));
            prop_assert_eq!(new.cpu_limit_cores.is_some(), current.cpu_limit_cores.is_some());
            prop_assert!(new.is_guaranteed() || !current.is_guaranteed());

            let cost = assessment.containers[0].1[&Basis { profile: Profile::Cost, ..*basis }].recommended.unwrap();
            prop_assert!(new.cpu_request_cores >= cost.cpu_request_cores);
            prop_assert!(new.memory_request_bytes >= cost.memory_request_bytes);
        }
    }

    #[test]
    fn no_request_is_below_its_terms_peak_and_a_limit_is_kept_or_has_room(
        (current, steps) in any_case(),
        policy in prop::sample::select(MemoryLimits::ALL),
    ) {
        let mut case = case(current, &steps);
        case.horizon.memory_limits = policy;
        let peak = |term: Term| {
            steps.iter().take(term.days(15) as usize * 4).map(|step| step.1 * MIB).fold(0.0, f64::max)
        };
        for (basis, advice) in &case.assess().containers[0].1 {
            let new = advice.recommended.unwrap();
            let old = current.memory_limit();
            let limit = new.memory_limit();
            prop_assert!(new.memory_request() >= Some(peak(basis.term)));
            prop_assert!(limit == old || limit >= Some(1.5 * peak(Term::Long)));
            let is_tighter = limit.is_some_and(|limit| old.is_none_or(|old| limit < old));
            let may_tighten = steps.len() >= 28 && (policy == MemoryLimits::Size || current.is_guaranteed());
            prop_assert!(may_tighten || !is_tighter);
            prop_assert!(current.is_guaranteed() || new.cpu_limit_cores >= current.cpu_limit_cores);
        }
    }

    #[test]
    fn rounding_goes_up_by_little_and_then_stays(cores in 0.04..200.0f64, mib in 130.0..1e6f64) {
        for (resource, value) in [(Resource::Cpu, cores), (Resource::Memory, mib * MIB)] {
            let rounded = round_up(resource, value);
            prop_assert!(rounded >= value && rounded <= value * 1.2);
            prop_assert_eq!(round_up(resource, rounded), rounded);
        }
    }
}
