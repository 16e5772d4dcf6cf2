//! The rules that depend on where other pods are: affinity, anti-affinity and topology spread.

use std::collections::{BTreeMap, HashMap};

use super::{Fit, Layout, NodeId, Obstacle, PlacedPod, PodId, Standing};
use crate::inventory::{Node, PodTerm, Selector, Spread};

/// How much one more pod in a domain counts against it under `ScheduleAnyway`, on the scale of preference weights.
const SPREAD_WEIGHT: i32 = 50;

#[derive(Clone, Copy)]
enum Bond<'a> {
    Beside,
    Apart,
    Leaning(i32),
    Spread(&'a Spread),
}

/// A pod's bond to a group of pods, over the domains of one topology key.
#[derive(Clone, Copy)]
struct Tie<'a> {
    bond: Bond<'a>,
    group: usize,
    topology: usize,
}

#[derive(Default)]
struct Topology<'a> {
    key: &'a str,
    domains: HashMap<String, usize>,
    domain_of: Vec<Option<usize>>,
}

/// Which pods a group holds: those that match every term, seen from a namespace, and have all of some labels.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Query<'a> {
    namespace: &'a str,
    terms: Vec<(Option<&'a Selector>, &'a [String], bool)>,
    labels: Vec<(&'a String, &'a String)>,
}

#[derive(Default)]
pub struct Relations<'a> {
    ties: Vec<Vec<Tie<'a>>>,
    groups: Vec<Vec<PodId>>,
    topologies: Vec<Topology<'a>>,
}

/// What one pod's ties say of each domain, with the other pods where they are now.
#[derive(Default)]
pub struct Outlook {
    /// A topology, which of its domains are allowed, and what stands in the way elsewhere.
    bars: Vec<(usize, Vec<bool>, Obstacle)>,
    likes: Vec<(usize, Vec<i32>)>,
}

impl<'a> Query<'a> {
    fn of(namespace: &'a str, terms: &'a [PodTerm]) -> Self {
        // Namespaces' labels are not read, so a selector is taken to match all. One that may not pins its own pod.
        let term = |pod_term: &'a PodTerm| {
            (pod_term.label_selector.as_ref(), &pod_term.namespaces[..], pod_term.namespace_selector.is_some())
        };
        Self { namespace, terms: terms.iter().map(term).collect(), labels: Vec::new() }
    }

    fn members(&self, placed_pods: &[PlacedPod], by_namespace: &BTreeMap<&str, Vec<PodId>>) -> Vec<PodId> {
        let reaches = |namespace: &str| {
            self.terms.iter().all(|&(_, listed, is_all)| {
                is_all
                    || listed.iter().any(|listed_name| listed_name == namespace)
                    || (listed.is_empty() && namespace == self.namespace)
            })
        };
        let matches = |&pod: &PodId| {
            let labels = &placed_pods[pod].pod.labels;
            self.terms.iter().all(|(selector, ..)| selector.is_some_and(|selector| selector.matches(labels)))
                && self.labels.iter().all(|&(key, value)| labels.get(key) == Some(value))
        };
        by_namespace
            .iter()
            .filter(|(name, _)| reaches(name))
            .flat_map(|(_, pods)| pods)
            .copied()
            .filter(matches)
            .collect()
    }
}

impl<'a> Relations<'a> {
    pub fn new(placed_pods: &[PlacedPod<'a>]) -> Self {
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for (pod, placed) in placed_pods.iter().enumerate() {
            by_namespace.entry(placed.namespace()).or_default().push(pod);
        }
        let mut all = Self::default();
        let mut known = HashMap::new();
        let mut repellers = BTreeMap::<(usize, usize), Vec<PodId>>::new();
        for (pod, placed_pod) in placed_pods.iter().enumerate() {
            let rules = placed_pod.placement();
            let namespace = placed_pod.namespace();
            let alone =
                |bond, term: &'a PodTerm| (bond, Query::of(namespace, std::slice::from_ref(term)), &term.topology_key);
            // The scheduler counts a pod towards affinity only if it matches all the terms.
            let beside = rules
                .affinity
                .iter()
                .map(|term| (Bond::Beside, Query::of(namespace, &rules.affinity), &term.topology_key));
            let spreads = rules.spreads.iter().map(|spread| {
                let labels = spread.match_label_keys.iter().filter_map(|key| placed_pod.pod.labels.get_key_value(key));
                let terms = vec![(spread.label_selector.as_ref(), &[][..], false)];
                (Bond::Spread(spread), Query { namespace, terms, labels: labels.collect() }, &spread.topology_key)
            });
            let wanted = beside
                .chain(rules.anti_affinity.iter().map(|term| alone(Bond::Apart, term)))
                .chain(rules.leanings.iter().map(|(weight, term)| alone(Bond::Leaning(*weight), term)))
                .chain(spreads);
            let mut ties = Vec::new();
            for (bond, query, key) in wanted {
                let group = *known.entry(query).or_insert_with_key(|query| {
                    all.groups.push(query.members(placed_pods, &by_namespace));
                    all.groups.len() - 1
                });
                let topology = all.topologies.iter().position(|topology| topology.key == key).unwrap_or_else(|| {
                    all.topologies.push(Topology { key, ..Topology::default() });
                    all.topologies.len() - 1
                });
                if matches!(bond, Bond::Apart) {
                    repellers.entry((group, topology)).or_default().push(pod);
                }
                ties.push(Tie { bond, group, topology });
            }
            all.ties.push(ties);
        }
        // Anti-affinity also binds the pods that it names.
        for ((named, topology), holders) in repellers {
            let tie = Tie { bond: Bond::Apart, group: all.groups.len(), topology };
            for &pod in all.groups[named].iter() {
                all.ties[pod].push(tie);
            }
            all.groups.push(holders);
        }
        all
    }

    pub fn add(&mut self, node: &Node) {
        for Topology { key, domains, domain_of } in &mut self.topologies {
            let next = domains.len();
            domain_of.push(node.label(key).map(|domain| *domains.entry(domain.to_owned()).or_insert(next)));
        }
    }

    pub fn truncate(&mut self, nodes: usize) {
        for topology in self.topologies.iter_mut() {
            topology.domain_of.truncate(nodes);
        }
    }

    pub(super) fn outlook(&self, pod: PodId, layout: &Layout, fits: &[Fit]) -> Outlook {
        let mut outlook = Outlook::default();
        for &Tie { bond, group, topology } in &self.ties[pod] {
            let Topology { domains, domain_of, .. } = &self.topologies[topology];
            let counts_node = |node: NodeId| match bond {
                _ if layout.standing[node] == Standing::Gone => false,
                Bond::Spread(spread) => {
                    (fits[node].is_selected || spread.node_affinity_policy == "Ignore")
                        && (fits[node].is_tolerated || spread.node_taints_policy != "Honor")
                        && self.ties[pod].iter().all(|other| match other.bond {
                            Bond::Spread(spread) if spread.is_required() => {
                                self.topologies[other.topology].domain_of[node].is_some()
                            }
                            _ => true,
                        })
                }
                _ => true,
            };
            let members = &self.groups[group];
            let mut counts = vec![0; domains.len()];
            let hosts = members.iter().filter(|&&other| other != pod).filter_map(|&other| layout.at[other]);
            for domain in hosts.filter(|&node| counts_node(node)).filter_map(|node| domain_of[node]) {
                counts[domain] += 1;
            }
            let is_member = members.contains(&pod);
            let each = counts.iter().copied();
            match bond {
                Bond::Beside => {
                    // The first of a group that wants to be together may go anywhere.
                    let is_first = is_member && counts.iter().all(|&count| count == 0);
                    outlook.bars.push((
                        topology,
                        each.map(|count| is_first || count > 0).collect(),
                        Obstacle::Affinity,
                    ));
                }
                Bond::Apart => {
                    outlook.bars.push((topology, each.map(|count| count == 0).collect(), Obstacle::AntiAffinity))
                }
                Bond::Leaning(weight) => {
                    outlook.likes.push((topology, each.map(|count| weight * count as i32).collect()))
                }
                Bond::Spread(spread) if spread.is_required() => {
                    let mut is_present = vec![false; domains.len()];
                    let counted = (0..fits.len()).filter(|&node| counts_node(node));
                    for domain in counted.filter_map(|node| domain_of[node]) {
                        is_present[domain] = true;
                    }
                    let present =
                        counts.iter().zip(is_present).filter(|(_, is_present)| *is_present).map(|(&count, _)| count);
                    let least = present.clone().min().filter(|_| present.count() >= spread.min_domains).unwrap_or(0);
                    let allowed = each.map(|count| count + usize::from(is_member) <= least + spread.max_skew);
                    outlook.bars.push((topology, allowed.collect(), Obstacle::Spread));
                }
                Bond::Spread(_) => {
                    outlook.likes.push((topology, each.map(|count| -SPREAD_WEIGHT * count as i32).collect()))
                }
            }
        }
        outlook
    }

    pub fn obstacle(&self, outlook: &Outlook, node: NodeId) -> Option<Obstacle> {
        outlook.bars.iter().find_map(|(topology, allowed, obstacle)| {
            let domain = self.topologies[*topology].domain_of[node];
            (!domain.map_or(*obstacle == Obstacle::AntiAffinity, |domain| allowed[domain])).then_some(*obstacle)
        })
    }

    pub fn liking(&self, outlook: &Outlook, node: NodeId) -> i32 {
        outlook
            .likes
            .iter()
            .filter_map(|(topology, likes)| Some(likes[self.topologies[*topology].domain_of[node]?]))
            .sum()
    }

    /// The pods that have beside them what their required affinity asks for, each with one that provides it.
    pub fn companions(&self, layout: &Layout) -> BTreeMap<(PodId, usize), PodId> {
        let ties = self.ties.iter().enumerate().flat_map(|(pod, ties)| ties.iter().map(move |tie| (pod, tie)));
        let found = ties.filter(|(_, tie)| matches!(tie.bond, Bond::Beside)).filter_map(|(pod, tie)| {
            let domain = |pod: PodId| self.topologies[tie.topology].domain_of[layout.at[pod]?];
            let value = domain(pod)?;
            let companion = self.groups[tie.group].iter().find(|&&other| domain(other) == Some(value))?;
            Some(((pod, tie.topology), *companion))
        });
        found.collect()
    }
}
