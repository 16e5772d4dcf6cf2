//! The answers of the bulk queries, worked out here from raw samples. `None` leaves the query to PromQL.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

use plimsoll_engine::scrapes::{Function, Scrapes, Windows};
use plimsoll_engine::time::slot_start;

use super::client::{Client, Resolution};
use super::promql::{Identity, Matcher, Selector};
use super::queries::{PodContainer, Points, Queries, Table, raise};
use super::remote::{self, Labels};

/// One value for each slot, NaN where there is none.
type Columns = Vec<(Labels, Vec<f64>)>;

impl Queries<'_> {
    fn windows(&self) -> Option<Windows> {
        self.schema.streaming.filter(|_| self.resolution == Resolution::Raw && !self.schema.stream_failed.load(Relaxed))
    }

    async fn stream<T: Send + 'static>(
        &self,
        Selector { metric, matchers }: &Selector,
        seconds: RangeInclusive<i64>,
        reduce: impl Fn(&Scrapes) -> T + Send + Sync + 'static,
    ) -> Option<Vec<(Labels, T)>> {
        let answer = plimsoll_common::telemetry::query(
            "remote-read",
            remote::read(self.client, metric, matchers, seconds, reduce),
        )
        .await;
        if let Err(error) = &answer
            && !self.schema.stream_failed.swap(true, Relaxed)
        {
            tracing::warn!("remote read failed, so range queries are used for up to an hour: {error:#}");
        }
        answer.ok()
    }

    async fn columns(&self, function: Function, selector: &Selector) -> Option<Columns> {
        let windows = self.windows()?;
        let slots = self.slots.clone();
        let seconds = slot_start(slots.start + 1) - function.reach()..=slot_start(slots.end);
        self.stream(selector, seconds, move |scrapes| scrapes.per_slot(function, windows, slots.clone())).await
    }

    pub(super) async fn streamed(&self, function: Function, selector: &Selector) -> Option<Vec<(Labels, Points)>> {
        let known = |values: Vec<f64>| self.slots.clone().zip(values).filter(|(_, value)| !value.is_nan()).collect();
        Some(
            self.columns(function, selector)
                .await?
                .into_iter()
                .map(|(labels, values)| (labels, known(values)))
                .collect(),
        )
    }

    pub(super) async fn streamed_peaks(&self, identity: &Identity, gauge: &Selector) -> Option<Table> {
        let mut table = Table::new();
        for (labels, values) in self.columns(Function::Peak, gauge).await? {
            let container = PodContainer::named(identity, |label| labels.get(label).map_or("", String::as_str));
            raise(&mut table, container, self.slots.clone().zip(values).filter(|&(_, value)| value > 0.0));
        }
        Some(table)
    }

    /// The pods for which `counter` has more than one value during `seconds`.
    pub(super) async fn streamed_movers(
        &self,
        counter: &Selector,
        seconds: RangeInclusive<i64>,
    ) -> Option<Vec<String>> {
        self.windows()?;
        let (from, to) = seconds.clone().into_inner();
        let mut extremes = BTreeMap::<PodContainer, (f64, f64)>::new();
        for (labels, value) in self.stream(counter, seconds, move |scrapes| scrapes.extremes(from, to)).await? {
            let Some(entry) = value else { continue };
            let container =
                PodContainer::named(&self.schema.state, |label| labels.get(label).map_or("", String::as_str));
            let all = extremes.entry(container).or_insert(entry);
            *all = (all.0.min(entry.0), all.1.max(entry.1));
        }
        Some(
            extremes
                .into_iter()
                .filter(|(_, (least, most))| least < most)
                .map(|(pod_container, _)| pod_container.pod)
                .collect(),
        )
    }
}

/// How many series of `metric` remote read finds during `seconds`.
pub async fn count(
    client: &Client,
    metric: &str,
    matchers: &[Matcher],
    seconds: RangeInclusive<i64>,
) -> anyhow::Result<usize> {
    let (from, to) = seconds.clone().into_inner();
    let series = remote::read(client, metric, matchers, seconds, move |scrapes| scrapes.extremes(from, to)).await?;
    Ok(series.iter().filter(|(_, extremes)| extremes.is_some()).count())
}
