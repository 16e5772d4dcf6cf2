//! Why the nodes' cost moved between a period's first week and its last.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_engine::ledger::{DaySummary, in_currency, weight};
use plimsoll_engine::time::Day;
use plimsoll_model::{Amount, CostBridge, HOURS_PER_MONTH, SavingKind};

use super::realising::Savings;

/// Two whole weeks are compared, so that weekends weigh the same in both.
const WEEK: usize = 7;
const LEAST_KNOWN_SECONDS: i64 = 12 * 3600;

/// For a month at a week's mean. All but the cost are at fixed prices.
#[derive(Clone, Copy, Default)]
struct Pool {
    cost: f64,
    capacity: f64,
    requested: f64,
}

impl Pool {
    fn price(self) -> Option<f64> {
        (self.capacity > 0.0).then(|| self.cost / self.capacity)
    }
}

struct Week<'a> {
    pools: BTreeMap<&'a str, Pool>,
    freed: f64,
}

impl<'a> Week<'a> {
    fn of(days: &[(Day, &'a DaySummary)], savings: &Savings) -> Self {
        let hours = days.iter().map(|(_, day)| day.known_seconds()).sum::<i64>() as f64 / 3600.0;
        let monthly = |sum| in_currency(sum) / hours * HOURS_PER_MONTH;
        let mut pools = BTreeMap::<_, Pool>::new();
        for (name, day) in days.iter().flat_map(|(_, day)| &day.pools) {
            let pool = pools.entry(name.as_str()).or_default();
            pool.cost += monthly(day.parts.total());
            pool.capacity += monthly(day.capacity);
            pool.requested += monthly(day.requested);
        }
        let credits = savings.accounts.values().flat_map(|account| &account.credits);
        let credits = credits.filter(|credit| credit.kind != SavingKind::Sleep);
        let freed_at = |time: i64| {
            let held =
                credits.clone().filter(|credit| credit.since <= time && (!credit.has_ended || time < credit.until));
            weight(held.map(|credit| if credit.has_ended { credit.freed } else { credit.counted() }).sum::<Amount>())
        };
        let at_noon: f64 = days.iter().map(|(day, _)| freed_at(day * DAY_SECONDS + DAY_SECONDS / 2)).sum();
        let asleep = monthly(days.iter().map(|(_, day)| day.asleep).sum());
        Self { pools, freed: at_noon / days.len() as f64 * HOURS_PER_MONTH + asleep }
    }

    fn pool(&self, name: &str) -> Pool {
        self.pools.get(name).copied().unwrap_or_default()
    }
}

/// Pool by pool, or draining cheap nodes beside dear ones would look like a rise in price.
fn between(first: &Week, last: &Week) -> CostBridge {
    let mut bridge = CostBridge::default();
    // A credit does not name a pool, so it gets the price of the one with the most requests.
    let (mut most_requested, mut usual_price) = (0.0, 0.0);
    for name in BTreeSet::from_iter(first.pools.keys().chain(last.pools.keys())) {
        let (then, now) = (first.pool(name), last.pool(name));
        let price = then.price().or(now.price()).unwrap_or_default();
        bridge.before += then.cost;
        bridge.growth += price * (now.requested - then.requested);
        bridge.prices += now.cost - price * now.capacity;
        bridge.spare += price * ((now.capacity - now.requested) - (then.capacity - then.requested));
        bridge.after += now.cost;
        if then.requested > most_requested {
            (most_requested, usual_price) = (then.requested, price);
        }
    }
    bridge.freed = usual_price * (first.freed - last.freed);
    bridge.growth -= bridge.freed;
    bridge
}

pub(super) fn bridge(days: &[(Day, &DaySummary)], savings: &Savings) -> Option<CostBridge> {
    let is_known =
        |(_, day): &(Day, &DaySummary)| day.known_seconds() >= LEAST_KNOWN_SECONDS && day.cluster().capacity > 0;
    let days: Vec<_> = days.iter().copied().filter(is_known).collect();
    let last = days.len().checked_sub(WEEK).filter(|&start| start >= WEEK)?;
    Some(between(&Week::of(&days[..WEEK], savings), &Week::of(&days[last..], savings)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draining_cheap_nodes_beside_dear_ones_is_no_change_in_price() {
        let week = |capacity: f64, requested: f64, freed: f64| {
            let general = Pool { cost: capacity * 2.0, capacity, requested };
            let gpus = Pool { cost: 1000.0, capacity: 10.0, requested: 5.0 };
            Week { pools: [("general", general), ("gpus", gpus)].into(), freed }
        };
        let CostBridge { before, growth, prices, freed, spare, after } =
            between(&week(100.0, 80.0, 0.0), &week(70.0, 55.0, 30.0));
        assert_eq!([before, growth, prices, freed, spare, after], [1200.0, 10.0, 0.0, -60.0, -10.0, 1140.0]);
    }
}
