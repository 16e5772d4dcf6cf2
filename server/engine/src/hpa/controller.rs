//! What kube-controller-manager's HPA controller does in one sync. The integration tests run the real one beside it.

use std::collections::VecDeque;

use crate::inventory::{Behavior, ScalingPolicy, ScalingRules, SelectPolicy};

pub const SYNC_SECONDS: i64 = 15;
/// The longest period that the API admits.
const LONGEST_PERIOD_SECONDS: i64 = 1800;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Pods {
    /// Ready, and with a metric.
    pub measured: u32,
    pub unready: u32,
    /// Running, and with no metric.
    pub unmeasured: u32,
}

/// One utilisation metric.
#[derive(Debug, Clone, Copy)]
pub struct Utilization {
    /// Of the measured pods together.
    pub usage: f64,
    /// Of one pod.
    pub request: f64,
    pub target_percent: u32,
}

impl Utilization {
    fn ratio(&self, usage: f64, pods: u32) -> f64 {
        // Cut down to a whole percent. The allowance stands for the controller's sums being of whole millicores.
        let percent = (usage * 100.0 / (self.request * f64::from(pods)) + 1e-9) as u32;
        f64::from(percent) / f64::from(self.target_percent)
    }
}

/// The wishes of a stabilisation window, less those that a later one outranks.
struct Window(VecDeque<(i64, u32)>);

impl Window {
    fn extreme(&mut self, now: i64, seconds: i64, wish: u32, pick: fn(u32, u32) -> u32) -> u32 {
        while self.0.front().is_some_and(|&(at, _)| at <= now - seconds) {
            self.0.pop_front();
        }
        while self.0.back().is_some_and(|&(_, earlier)| pick(earlier, wish) == wish) {
            self.0.pop_back();
        }
        self.0.push_back((now, wish));
        self.0[0].1
    }
}

pub struct Controller {
    pub replicas: u32,
    pub min_replicas: u32,
    pub max_replicas: u32,
    behavior: Behavior,
    has_behavior: bool,
    highest: Window,
    lowest: Window,
    /// When it scaled, and by how many pods.
    events: VecDeque<(i64, i64)>,
}

impl Controller {
    /// As it is when it first sees an HPA, whose present count it takes for a wish.
    pub fn new(now: i64, replicas: u32, (min_replicas, max_replicas): (u32, u32), behavior: Option<&Behavior>) -> Self {
        Self {
            replicas,
            min_replicas,
            max_replicas,
            has_behavior: behavior.is_some(),
            behavior: behavior.cloned().unwrap_or_default(),
            highest: Window([(now, replicas)].into()),
            lowest: Window([(now, replicas)].into()),
            events: VecDeque::new(),
        }
    }

    fn tolerates(&self, ratio: f64) -> bool {
        1.0 - self.behavior.down.tolerance <= ratio && ratio <= 1.0 + self.behavior.up.tolerance
    }

    /// The count that one metric asks for. `None` where it fails.
    pub fn wish(&self, metric: Utilization, pods: Pods) -> Option<u32> {
        if pods.measured == 0 || metric.request <= 0.0 || metric.target_percent == 0 {
            return None;
        }
        let ratio = metric.ratio(metric.usage, pods.measured);
        let scaled = |ratio: f64, pods: u32| (ratio * f64::from(pods)).ceil() as u32;
        if pods.unmeasured == 0 && (pods.unready == 0 || ratio <= 1.0) {
            return Some(if self.tolerates(ratio) { self.replicas } else { scaled(ratio, pods.measured) });
        }

        // The pods that it knows nothing of are taken to speak against the move.
        let (usage, counted) = if ratio < 1.0 {
            let assumed = metric.request * f64::from(metric.target_percent.max(100)) / 100.0;
            (metric.usage + assumed * f64::from(pods.unmeasured), pods.measured + pods.unmeasured)
        } else if ratio > 1.0 {
            (metric.usage, pods.measured + pods.unmeasured + pods.unready)
        } else {
            (metric.usage, pods.measured)
        };
        let cautious = metric.ratio(usage, counted);
        let wish = scaled(cautious, counted);
        let has_turned = (ratio < 1.0 && cautious > 1.0) || (ratio > 1.0 && cautious < 1.0);
        let is_contrary = (cautious < 1.0 && wish > self.replicas) || (cautious > 1.0 && wish < self.replicas);
        Some(if self.tolerates(cautious) || has_turned || is_contrary { self.replicas } else { wish })
    }

    /// The largest wish wins, but a metric that fails keeps the count from falling.
    pub fn combine(&self, wishes: impl IntoIterator<Item = Option<u32>>) -> Option<u32> {
        let mut has_failed = false;
        let mut largest = None;
        for wish in wishes {
            has_failed |= wish.is_none();
            largest = largest.max(wish);
        }
        largest.filter(|&wish| !has_failed || wish >= self.replicas)
    }

    /// Sets `replicas`, given what the metrics ask for together.
    pub fn sync(&mut self, now: i64, wish: Option<u32>) {
        let next = match wish {
            // Scaling to nought turns an HPA off.
            _ if self.replicas == 0 => 0,
            _ if self.replicas > self.max_replicas => self.max_replicas,
            _ if self.replicas < self.min_replicas => self.min_replicas,
            None => self.replicas,
            Some(wish) if self.has_behavior => self.by_behavior(now, wish),
            Some(wish) => {
                let stable = self.highest.extreme(now, self.behavior.down.window_seconds, wish, u32::max);
                let fastest = self.replicas.saturating_mul(2).max(4);
                stable.min(fastest).min(self.max_replicas).max(self.min_replicas)
            }
        };
        if self.has_behavior && next != self.replicas {
            while self.events.front().is_some_and(|&(at, _)| at <= now - LONGEST_PERIOD_SECONDS) {
                self.events.pop_front();
            }
            self.events.push_back((now, i64::from(next) - i64::from(self.replicas)));
        }
        self.replicas = next;
    }

    fn by_behavior(&mut self, now: i64, wish: u32) -> u32 {
        let at_least = self.lowest.extreme(now, self.behavior.up.window_seconds, wish, u32::min);
        let at_most = self.highest.extreme(now, self.behavior.down.window_seconds, wish, u32::max);
        let stable = self.replicas.max(at_least).min(at_most);
        if stable > self.replicas {
            let furthest = self.furthest(now, &self.behavior.up, 1);
            stable.min(furthest.max(self.replicas)).min(self.max_replicas)
        } else if stable < self.replicas {
            let furthest = self.furthest(now, &self.behavior.down, -1);
            stable.max(furthest.min(self.replicas)).max(self.min_replicas)
        } else {
            stable
        }
    }

    /// How far the policies let the count go, upwards for a `direction` of 1 and downwards for -1.
    fn furthest(&self, now: i64, rules: &ScalingRules, direction: i64) -> u32 {
        let allowed = |policy: &ScalingPolicy| {
            let in_period = self.events.iter().rev().take_while(|&&(at, _)| at > now - policy.period_seconds);
            let start = i64::from(self.replicas) - in_period.map(|&(_, change)| change).sum::<i64>();
            if !policy.is_percent {
                return start + direction * i64::from(policy.value);
            }
            let count = start as f64 * (1.0 + direction as f64 * f64::from(policy.value) / 100.0);
            (if direction > 0 { count.ceil() } else { count }) as i64
        };
        let counts = rules.policies.iter().map(allowed);
        let chosen = match rules.select {
            SelectPolicy::Disabled => None,
            SelectPolicy::Max => counts.max_by_key(|count| count * direction),
            SelectPolicy::Min => counts.min_by_key(|count| count * direction),
        };
        chosen.map_or(self.replicas, |count| count.clamp(0, u32::MAX.into()) as u32)
    }
}
