//! Samples as cAdvisor and kube-state-metrics would have produced them.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use crate::Cluster;

const MIB: f64 = 1024.0 * 1024.0;
const CADVISOR_SCRAPE: usize = 60;
const STATE_SCRAPE: usize = 240;

#[derive(Debug, Clone)]
pub struct Series {
    pub metric: String,
    pub labels: BTreeMap<String, String>,
    pub samples: Vec<(i64, f64)>,
}

impl Series {
    pub fn with(mut self, label: &str, value: &str) -> Self {
        self.labels.insert(label.into(), value.into());
        self
    }

    pub fn renaming(mut self, label: &str, to: &str) -> Self {
        match self.labels.remove(label) {
            Some(value) => self.with(to, &value),
            None => self,
        }
    }

    pub fn during(mut self, keep: impl Fn(i64) -> bool) -> Self {
        self.samples.retain(|&(time, _)| keep(time));
        self
    }

    pub fn is_cadvisor(&self) -> bool {
        self.metric.starts_with("container_")
    }
}

#[derive(Debug, Clone, Default)]
pub struct History(Vec<Series>);

impl History {
    pub fn add(&mut self, metric: &str, labels: &[(&str, &str)], samples: impl IntoIterator<Item = (i64, f64)>) {
        let labels = labels.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        self.0.push(Series { metric: metric.into(), labels, samples: samples.into_iter().collect() });
    }

    /// Records a pod during `times`, in Unix seconds. `owners` is its chain of controllers, each as `Kind/name`.
    pub fn pod<'a>(
        &'a mut self,
        namespace: &'a str,
        name: &'a str,
        owners: &[&'a str],
        node: &str,
        times: Range<i64>,
    ) -> PodHistory<'a> {
        let mut pod = PodHistory { history: self, namespace, name, times, scrape: CADVISOR_SCRAPE, incarnation: 0 };
        let owner = |index: usize| owners.get(index).and_then(|owner| owner.split_once('/')).unwrap_or_default();
        let link = |(kind, name): (&'a str, &'a str)| {
            [
                ("owner_kind", kind),
                ("owner_name", name),
                ("owner_is_controller", if name.is_empty() { "" } else { "true" }),
            ]
        };
        pod.state("kube_pod_owner", &link(owner(0)), |_| Some(1.0));
        pod.state("kube_pod_info", &[("node", node)], |_| Some(1.0));
        let parent = match owner(0) {
            ("ReplicaSet", name) => Some(("kube_replicaset_owner", ("replicaset", name))),
            ("Job", name) => Some(("kube_job_owner", ("job_name", name))),
            _ => None,
        };
        if let Some((metric, label)) = parent {
            // `instance` keeps apart the copies that sibling pods add.
            let labels = [&[("namespace", namespace), label, ("instance", name)], &link(owner(1))[..]].concat();
            pod.history.add(metric, &labels, pod.times.clone().step_by(STATE_SCRAPE).map(|time| (time, 1.0)));
        }
        pod
    }

    /// The same history with each series replaced by any number of others.
    pub fn map<I: IntoIterator<Item = Series>>(&self, change: impl Fn(Series) -> I) -> Self {
        Self(self.0.iter().cloned().flat_map(change).collect())
    }

    /// Gives each pod that still runs the name of one in `cluster`, where one that starts alike is left. Plimsoll
    /// refuses a source whose pods the cluster does not have.
    pub fn named_after(mut self, cluster: &Cluster) -> Self {
        let listed = cluster.kubectl("get pods -A --no-headers -o custom-columns=:metadata.namespace,:metadata.name");
        let words: Vec<_> = listed.split_whitespace().collect();
        let mut unused: Vec<_> = words.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect();
        let lately = jiff::Timestamp::now().as_second() - 3600;
        let mut names = BTreeMap::new();
        for series in self.0.iter().filter(|series| series.samples.last().is_some_and(|last| last.0 > lately)) {
            let Some((namespace, pod)) = series.labels.get("namespace").zip(series.labels.get("pod")) else { continue };
            let likeness = |live: &str| live.split('-').zip(pod.split('-')).take_while(|(a, b)| a == b).count();
            names.entry((namespace.clone(), pod.clone())).or_insert_with(|| {
                let alike = (0..unused.len()).filter(|&at| unused[at].0 == namespace && likeness(unused[at].1) > 0);
                let best = alike.max_by_key(|&at| likeness(unused[at].1));
                best.map_or_else(|| pod.clone(), |at| unused.remove(at).1.to_owned())
            });
        }
        for Series { labels, .. } in &mut self.0 {
            let pod = labels.get("namespace").cloned().zip(labels.get("pod").cloned());
            labels.extend(pod.and_then(|pod| names.get(&pod)).map(|name| ("pod".to_owned(), name.clone())));
        }
        self
    }

    /// One sample a line, with its time in seconds times `time_scale`.
    pub(crate) fn expose(&self, time_scale: i64, text: &mut impl Write) {
        for series in &self.0 {
            let labels = series
                .labels
                .iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(name, value)| format!("{name}={value:?}"));
            let name = format!("{}{{{}}}", series.metric, labels.collect::<Vec<_>>().join(","));
            for (time, value) in series.samples.iter() {
                writeln!(text, "{name} {value} {}", time * time_scale).unwrap();
            }
        }
    }
}

pub struct PodHistory<'a> {
    history: &'a mut History,
    namespace: &'a str,
    name: &'a str,
    times: Range<i64>,
    scrape: usize,
    incarnation: u32,
}

impl PodHistory<'_> {
    pub fn scraped_every(mut self, seconds: usize) -> Self {
        self.scrape = seconds;
        self
    }

    /// A container that uses `cores` and `mib` at each time, for the pod's whole life.
    pub fn container(&mut self, name: &str, cores: impl Fn(i64) -> f64, mib: impl Fn(i64) -> f64) -> &mut Self {
        self.incarnation(name, self.times.clone(), cores, mib)
    }

    /// One run of a container. A restart begins new series.
    pub fn incarnation(
        &mut self,
        name: &str,
        times: Range<i64>,
        cores: impl Fn(i64) -> f64,
        mib: impl Fn(i64) -> f64,
    ) -> &mut Self {
        self.incarnation += 1;
        self.counter("container_cpu_usage_seconds_total", name, times.clone(), cores);
        let samples = times.step_by(self.scrape).map(|time| (time, mib(time) * MIB)).collect();
        self.cadvisor("container_memory_working_set_bytes", name, samples)
    }

    /// The part of the working set that is not page cache.
    pub fn resident(&mut self, container: &str, mib: f64) -> &mut Self {
        let samples = self.times.clone().step_by(self.scrape).map(|time| (time, mib * MIB)).collect();
        self.cadvisor("container_memory_rss", container, samples)
    }

    pub fn throttled(&mut self, container: &str, share: f64) -> &mut Self {
        self.counter("container_cpu_cfs_periods_total", container, self.times.clone(), |_| 10.0);
        self.counter("container_cpu_cfs_throttled_periods_total", container, self.times.clone(), |_| 10.0 * share)
    }

    /// Half of `bytes` a second come in, and half go out.
    pub fn traffic(&mut self, bytes: impl Fn(i64) -> f64) -> &mut Self {
        for way in ["receive", "transmit"] {
            self.counter(&format!("container_network_{way}_bytes_total"), "", self.times.clone(), |time| {
                bytes(time) / 2.0
            });
        }
        self
    }

    /// A kube-state-metrics series of the pod, absent where `value` is `None`.
    pub fn state(&mut self, metric: &str, labels: &[(&str, &str)], value: impl Fn(i64) -> Option<f64>) -> &mut Self {
        let identity =
            [("namespace", self.namespace), ("pod", self.name), ("uid", self.name), ("job", "kube-state-metrics")];
        let samples = self.times.clone().step_by(STATE_SCRAPE).filter_map(|time| Some((time, value(time)?)));
        self.history.add(metric, &[&identity, labels].concat(), samples);
        self
    }

    /// `per_second` at a scrape is the rate since the scrape before.
    fn counter(
        &mut self,
        metric: &str,
        container: &str,
        times: Range<i64>,
        per_second: impl Fn(i64) -> f64,
    ) -> &mut Self {
        let mut total = 0.0;
        let samples = times.step_by(self.scrape).map(|time| {
            total += per_second(time) * self.scrape as f64;
            (time, total)
        });
        let samples = samples.collect();
        self.cadvisor(metric, container, samples)
    }

    fn cadvisor(&mut self, metric: &str, container: &str, samples: Vec<(i64, f64)>) -> &mut Self {
        let id = format!("/kubepods/{}/{}", self.name, self.incarnation);
        let labels = [
            ("namespace", self.namespace),
            ("pod", self.name),
            ("container", container),
            ("id", &id),
            ("job", "kubelet"),
        ];
        self.history.add(metric, &labels, samples);
        self
    }
}
