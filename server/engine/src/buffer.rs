//! How many chunks a capacity buffer asks for, and how many it should.

use crate::inventory::{Counts, Inventory, Measure, PodShape};

/// The share of bursts that a recommended size holds.
const WANTED_SHARE: f64 = 0.9;
/// With fewer, nothing is recommended.
pub const FEWEST_BURSTS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rule {
    /// Also that of Cluster Autoscaler after 1.36.
    Documented,
    /// Cluster Autoscaler 1.34 to 1.36.
    ReleasedAutoscaler,
    Karpenter,
}

#[derive(Debug, Clone, Default)]
pub struct Size {
    pub replicas: Option<usize>,
    pub percentage: Option<usize>,
    pub limits: Counts,
}

fn request(pod: &PodShape, resource: &str) -> f64 {
    match resource {
        "cpu" => pod.requests().cores,
        "memory" => pod.requests().bytes,
        other => pod.extended.get(other).copied().unwrap_or(0.0),
    }
}

/// How many times `each` goes into `all`, allowing for rounding in thousandths.
pub fn times(all: f64, each: f64) -> usize {
    (all / each + 1e-9) as usize
}

impl Size {
    /// `workload` is the replicas of a scalable workload.
    pub fn count(&self, rule: Rule, workload: Option<usize>, pod: &PodShape) -> Result<usize, &'static str> {
        let scale = workload.filter(|&replicas| replicas > 0 || rule != Rule::Karpenter);
        let share = self.percentage.zip(scale).map(|(percent, replicas)| match rule {
            Rule::ReleasedAutoscaler => percent * replicas / 100,
            _ => (percent * replicas).div_ceil(100),
        });
        let counts = self.replicas.into_iter().chain(share);
        let count = if rule == Rule::ReleasedAutoscaler { counts.min() } else { counts.max() };
        let limited =
            self.limits.iter().map(|(name, &limit)| (limit, request(pod, name))).filter(|(_, request)| *request > 0.0);
        match (count, limited.map(|(limit, each)| times(limit, each)).min()) {
            (_, None) if !self.limits.is_empty() && rule != Rule::Karpenter => {
                Err("The pod requests nothing that the limits name.")
            }
            (None, None) if rule != Rule::Karpenter => Err("It has no size: set replicas, percentage or limits."),
            (count, most) => Ok(count.into_iter().chain(most).min().unwrap_or(0)),
        }
    }
}

/// The quota entry with room for the fewest such pods, and how many. `earlier` are the namespace's older buffers.
pub fn quota_room(
    inventory: &Inventory,
    namespace: &str,
    pod: &PodShape,
    earlier: &[(&PodShape, usize)],
) -> Option<(usize, String)> {
    let entries = inventory.quotas_in(namespace).filter(|quota| quota.counts(pod)).flat_map(|quota| {
        quota.hard.iter().filter_map(move |(entry, hard)| {
            let measure = Measure::named(entry).filter(|measure| {
                matches!(measure, Measure::Requests(_) | Measure::Extended(_)) && measure.of(pod) > 0.0
            })?;
            let taken: f64 = earlier
                .iter()
                .filter(|(shape, _)| quota.counts(shape))
                .map(|&(other, count)| measure.of(other) * count as f64)
                .sum();
            let free = hard - quota.used.get(entry).unwrap_or(&0.0) - taken;
            Some((times(free, measure.of(pod)), format!("{entry} of quota {}", quota.name)))
        })
    });
    entries.min()
}

/// Pods that were added, by time, gathered into bursts: what comes within `refill` seconds of the first finds the
/// buffer
/// not yet refilled.
pub fn bursts(arrivals: &[(i64, usize)], refill: i64) -> Vec<usize> {
    let mut bursts = Vec::<(i64, usize)>::new();
    for &(at, pods) in arrivals {
        match bursts.last_mut().filter(|(start, _)| at - start < refill) {
            Some((_, size)) => *size += pods,
            None => bursts.push((at, pods)),
        }
    }
    bursts.into_iter().map(|(_, pods)| pods).collect()
}

/// Each size at which the share of bursts that would not have waited rises, with that share.
pub fn curve(bursts: &[usize]) -> Vec<(usize, f64)> {
    let sizes: std::collections::BTreeSet<_> = bursts.iter().copied().chain([0]).collect();
    let share = |size| bursts.iter().filter(|&&value| value <= size).count() as f64 / bursts.len().max(1) as f64;
    sizes.into_iter().map(|size| (size, share(size))).collect()
}

pub fn recommend(bursts: &[usize]) -> Option<(usize, f64)> {
    curve(bursts).into_iter().find(|(_, share)| *share >= WANTED_SHARE && bursts.len() >= FEWEST_BURSTS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::Quota;
    use crate::placement::tests::World;

    fn pod(millicores: u32) -> PodShape {
        World::default().add("web", millicores, 0, &[0]).pods[0].shape.clone()
    }

    #[test]
    fn each_row_of_the_count_table() {
        for (workload, replicas, percentage, limit, millicores, counts) in [
            (10, None, Some(20), None, 1000, [Some(2), Some(2), Some(2)]),
            (3, None, Some(20), None, 1000, [Some(0), Some(1), Some(1)]),
            (15, None, Some(10), None, 1000, [Some(1), Some(2), Some(2)]),
            (10, Some(5), Some(20), None, 1000, [Some(2), Some(5), Some(5)]),
            (1, Some(10), None, Some("cpu"), 1500, [Some(2), Some(2), Some(2)]),
            (0, None, Some(20), Some("cpu"), 1000, [Some(0), Some(0), Some(4)]),
            (1, None, None, Some("cpu"), 1000, [Some(4), Some(4), Some(4)]),
            (1, Some(3), None, Some("memory"), 1000, [None, None, Some(3)]),
            (1, None, None, None, 1000, [None, None, Some(0)]),
        ] {
            let size =
                Size { replicas, percentage, limits: limit.map(|name| (name.to_owned(), 4.0)).into_iter().collect() };
            let rules = [Rule::ReleasedAutoscaler, Rule::Documented, Rule::Karpenter];
            assert_eq!(rules.map(|rule| size.count(rule, Some(workload), &pod(millicores)).ok()), counts, "{size:?}");
        }
    }

    #[test]
    fn older_buffers_take_their_share_of_a_quota_first() {
        let [hard, used] =
            [[10.0, 1.0], [4.0, 1.0]].map(|[cores, pods]| [("cpu".into(), cores), ("pods".into(), pods)].into());
        let inventory = Inventory {
            quotas: Some(vec![Quota { name: "q".into(), hard, used, ..Quota::default() }].into()),
            ..Inventory::default()
        };
        assert_eq!(quota_room(&inventory, "", &pod(1000), &[(&pod(500), 3)]), Some((4, "cpu of quota q".into())));
    }

    /// Whether each wave found room, in a buffer whose chunks each come back `refill` seconds after they are taken.
    fn share_served(waves: &[Vec<(i64, usize)>], size: usize, refill: i64) -> f64 {
        let mut taken = Vec::new();
        let mut served = 0;
        for wave in waves {
            let waits = wave.iter().filter(|&&(at, pods)| {
                taken.retain(|since| at - since < refill);
                taken.extend(vec![at; pods]);
                taken.len() > size
            });
            served += usize::from(waits.count() == 0);
        }
        served as f64 / waves.len() as f64
    }

    #[test]
    fn the_share_on_later_bursts_lands_within_five_points() {
        for seed in 0..10 {
            let mut random = fastrand::Rng::with_seed(seed);
            let wave = |index: i64| {
                let start = index * 3600 + random.i64(0..3000);
                (0..random.i64(1..=4))
                    .map(|step| (start + step * 20, (-3.0 * random.f64().ln()).ceil() as usize))
                    .collect()
            };
            let waves: Vec<Vec<_>> = (0..1200).map(wave).collect();
            let (size, promised) = recommend(&bursts(&waves[..600].concat(), 120)).unwrap();
            let share = share_served(&waves[600..], size, 120);
            assert!((share - promised).abs() <= 0.05, "{size} chunks promised {promised} and served {share}");
        }
    }
}
