//! From series to one value for each container. Series that share a container's name may be copies, parts of one
//! total, or another cluster's, and only the first two may be joined.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::Slot;

use super::client::{Fault, QueryError};
use super::promql::{Identity, Matcher};
use super::queries::{PodContainer, Points, Table, raise};
use super::remote::Labels;

/// Set apart a container's runs, or the replicas of one Prometheus, and so are dropped in the query.
pub const INCIDENTAL: [&str; 7] = ["id", "name", "image", "uid", "prometheus_replica", "replica", "receive_replica"];
/// Set apart the parts of one total.
const PARTS: [&str; 2] = ["cpu", "interface"];
/// Say who scraped a series. Where one differs, labels that only one side has come from its relabelling.
pub const SCRAPERS: [&str; 9] =
    ["job", "instance", "service", "endpoint", "metrics_path", "prometheus", "source", "__replica__", "node"];
/// Say where a series is from. Two values in one namespace at one time are two clusters.
pub const ORIGINS: [&str; 12] = [
    "cluster",
    "cluster_name",
    "cluster_id",
    "k8s_cluster_name",
    "kubernetes_cluster",
    "tenant",
    "tenant_id",
    "region",
    "env",
    "environment",
    "project_id",
    "location",
];
/// When a label changes, the old series and the new one share this many slots.
const HANDOVER_SLOTS: Slot = 2;
/// How far copies may differ, since they are scraped at other moments.
const COPY_TOLERANCE: f64 = 0.25;

pub struct Merger<'a> {
    pub identity: &'a Identity,
    /// Labels that the user says set only copies apart.
    pub copy_labels: &'a [String],
}

fn value<'a>(labels: &'a Labels, name: &str) -> &'a str {
    labels.get(name).map_or("", String::as_str)
}

fn shared_slots<'a>(a: &'a Points, b: &'a Points) -> impl Iterator<Item = (f64, f64)> + Clone {
    a.iter().filter_map(|(slot, &one)| Some((one, *b.get(slot)?)))
}

/// Whether some of `slots` follow each other for longer than a handover. A pod may move several times a day.
fn outlasts_a_handover(slots: impl Iterator<Item = Slot>) -> bool {
    slots.collect::<SlotSet>().ranges().iter().any(|run| run.end - run.start > HANDOVER_SLOTS)
}

/// The words for series that cannot be joined. `own` is this cluster's value, as far as that is known.
pub fn mixture(label: &str, text: &str, other: &str) -> QueryError {
    let matcher = if text.is_empty() { Matcher::is(label, "").to_string() } else { format!("{label}={text}") };
    let message = format!(
        "Prometheus holds series that differ in the label {label} ({text:?} and {other:?}), and may be of several \
         clusters. Choose one, as in --prometheus-matcher {matcher}"
    );
    QueryError::new(Fault::Mixed, message)
}

impl Merger<'_> {
    fn by_container<S: Borrow<(Labels, Points)>>(
        &self,
        series: impl IntoIterator<Item = S>,
    ) -> BTreeMap<PodContainer, Vec<S>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for one_series in series {
            let (labels, _) = one_series.borrow();
            let container = PodContainer::named(self.identity, |name| value(labels, name));
            groups.entry(container).or_default().push(one_series);
        }
        groups
    }

    /// Adds up the parts, and takes the maximum over copies.
    pub fn merge(&self, series: Vec<(Labels, Points)>) -> Table {
        let mut table = Table::new();
        for (container, all) in self.by_container(series) {
            let mut parts = BTreeMap::<String, Table>::new();
            for (labels, points) in all {
                match PARTS.iter().find_map(|name| labels.get(*name)).filter(|part| *part != "total") {
                    Some(part) => raise(parts.entry(part.clone()).or_default(), container.clone(), points.into_iter()),
                    None => raise(&mut table, container.clone(), points.into_iter()),
                }
            }
            let mut sums = Points::new();
            for (slot, value) in parts.into_values().flat_map(Table::into_values).flatten() {
                *sums.entry(slot).or_default() += value;
            }
            raise(&mut table, container, sums.into_iter());
        }
        table
    }

    /// Fails unless all series of a container are copies or parts. Values within `noise` of each other agree.
    pub fn screen(&self, series: &[(Labels, Points)], noise: f64) -> Result<(), QueryError> {
        self.screen_origins(series)?;

        // A crash loop leaves many series, but they follow each other, so each is compared with the longest.
        for all in self.by_container(series).values().filter(|all| all.len() > 1) {
            let longest = all.iter().max_by_key(|(_, points)| points.len()).expect("there are several");
            all.iter().try_for_each(|other| self.compare(longest, other, noise))?;
        }
        Ok(())
    }

    fn is_copy_label(&self, name: &str) -> bool {
        self.copy_labels.iter().any(|copy_label| copy_label == name)
    }

    /// Another cluster's pods have other names, but belong to workloads with the same ones.
    fn screen_origins(&self, series: &[(Labels, Points)]) -> Result<(), QueryError> {
        for label in ORIGINS.into_iter().filter(|label| !self.is_copy_label(label)) {
            if series.windows(2).all(|pair| value(&pair[0].0, label) == value(&pair[1].0, label)) {
                continue;
            }
            let mut seen = BTreeMap::<(&str, &str), BTreeSet<Slot>>::new();
            for (labels, points) in series {
                let key = (value(labels, &self.identity.namespace), value(labels, label));
                seen.entry(key).or_default().extend(points.keys());
            }
            for (index, ((namespace, one), slots)) in seen.iter().enumerate() {
                let mut others = seen.iter().skip(index + 1).take_while(|((other, _), _)| other == namespace);
                if let Some(((_, other), _)) =
                    others.find(|(_, values)| outlasts_a_handover(values.intersection(slots).copied()))
                {
                    return Err(mixture(label, one, other));
                }
            }
        }
        Ok(())
    }

    fn compare(&self, a: &(Labels, Points), b: &(Labels, Points), noise: f64) -> Result<(), QueryError> {
        let differs = |name: &&str| value(&a.0, name) != value(&b.0, name) && !INCIDENTAL.contains(name);
        let differing: BTreeSet<_> = a.0.keys().chain(b.0.keys()).map(String::as_str).filter(differs).collect();
        let is_told = |name: &&str| PARTS.contains(name) || self.is_copy_label(name);
        let Some(&first) = differing.first().filter(|_| !differing.iter().any(is_told)) else { return Ok(()) };
        let shared = shared_slots(&a.1, &b.1);
        if !outlasts_a_handover(a.1.keys().copied().filter(|slot| b.1.contains_key(slot))) {
            return Ok(());
        }
        let by_scraper = differing.iter().any(|name| SCRAPERS.contains(name));
        let is_expected = |name: &str| {
            SCRAPERS.contains(&name) || (by_scraper && !(a.0.contains_key(name) && b.0.contains_key(name)))
        };
        let apart = shared.clone().filter(|(a, b)| (a - b).abs() > noise + COPY_TOLERANCE * a.max(*b)).count();
        // Equal values under an unknown label may still be equal parts of one total.
        match differing.into_iter().find(|name| !is_expected(name)).or((apart * 2 > shared.count()).then_some(first)) {
            Some(label) => Err(mixture(label, value(&a.0, label), value(&b.0, label))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(all: &[(&str, f64, std::ops::Range<Slot>)], copy_label: &str) -> Result<f64, String> {
        let series = all.iter().map(|(extra, cores, slots)| {
            let text = format!("namespace=shop pod=web container=app {extra}");
            let labels = text.split_whitespace().filter_map(|pair| pair.split_once('='));
            (
                labels.map(|(name, value)| (name.into(), value.into())).collect(),
                slots.clone().map(|slot| (slot, *cores)).collect(),
            )
        });
        let series: Vec<_> = series.collect();
        let merger =
            Merger { identity: &"namespace,pod,container".parse().unwrap(), copy_labels: &[copy_label.into()] };
        merger.screen(&series, 0.0).map_err(|error| error.to_string())?;
        Ok(merger.merge(series).into_values().next().unwrap()[&5])
    }

    #[test]
    fn copies_count_once_parts_add_up_and_the_rest_is_refused() {
        let both = |a, b, other| merged(&[(a, 1.0, 0..9), (b, other, 0..9)], "scraper");
        assert_eq!(both("job=a", "job=b zone=x", 1.1), Ok(1.1));
        assert_eq!(both("id=1", "id=2", 3.0), Ok(3.0));
        assert_eq!(both("scraper=a", "scraper=b", 1.0), Ok(1.0));
        assert_eq!(both("cpu=cpu00", "cpu=cpu01", 1.0), Ok(2.0));
        for (a, b, other, label) in [
            ("", "cluster=edge", 1.0, "cluster"),
            ("tenant_id=a", "tenant_id=b pod=web-2", 1.0, "tenant_id"),
            ("shard=0", "shard=1", 1.0, "shard"),
            ("instance=a", "instance=b", 3.0, "instance"),
        ] {
            assert!(both(a, b, other).unwrap_err().contains(&format!("--prometheus-matcher {label}=")), "{label}");
        }
        assert_eq!(merged(&[("", 1.0, 0..6), ("cluster=prod", 2.0, 5..9)], ""), Ok(2.0));
    }
}
