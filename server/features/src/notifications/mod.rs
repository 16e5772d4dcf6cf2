//! Notifications open and resolve once each, and are queued in the commit that records them. docs/notifications.md has the rules.

mod destinations;
mod findings;
mod outbox;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use outbox::{Message, News};
use plimsoll_common::clock::{self, DAY_SECONDS};
use plimsoll_common::supervisor::{Controller, Supervisor};
use plimsoll_common::{ignore_conflict, random};
use plimsoll_model::services::{Pricing, Recommendations, Reports};
use plimsoll_model::{
    Basis, Caller, Channel, Destination, Grant, Notification, ReportRequest, Role, Severity, Topic, format,
};
use plimsoll_store::{ANY_TIME, Batch, Document, Index, Stored};
use plimsoll_usage::Instance;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use crate::automation::recommender::Appliers;
use crate::buffers::BufferService;
use crate::idle::IdleService;

const KEPT_SECONDS: i64 = 30 * DAY_SECONDS;
const REPEAT_SECONDS: i64 = 60;
const OPEN: &str = "open";

#[derive(Serialize, Deserialize)]
struct Occurrence {
    notification: Notification,
    /// The routes that its opening was queued for.
    told: Vec<String>,
}

impl Document for Occurrence {
    const COLLECTION: &str = "notifications";

    fn name(&self) -> String {
        self.notification.id.clone()
    }

    fn expires_at(&self) -> i64 {
        self.notification.resolved_at.as_ref().map_or(i64::MAX, |at| clock::seconds(at) + KEPT_SECONDS)
    }

    fn index(&self) -> Index {
        let state = if self.notification.resolved_at.is_none() { OPEN } else { "resolved" };
        Index { state, at: clock::seconds(&self.notification.opened_at) }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Route {
    /// A new one whenever its namespaces change, so that it gets nothing that was meant for the old ones.
    id: String,
    destination: Destination,
    digested_at: i64,
    /// Why nothing is sent until it is saved again.
    #[serde(default)]
    stopped: Option<String>,
    /// The end of the pause that it asked for.
    #[serde(default)]
    quiet_until: i64,
}

impl Document for Route {
    const COLLECTION: &str = "destinations";

    fn name(&self) -> String {
        self.destination.name.clone()
    }
}

impl Route {
    /// What it is sent is what such a viewer could see.
    fn reader(&self) -> Caller {
        let scope = Grant { role: Role::Viewer, namespaces: self.destination.namespaces.clone() };
        Caller {
            grants: vec![if scope.namespaces.is_empty() { Grant::everywhere(Role::Viewer) } else { scope }],
            ..Caller::admin(plimsoll_common::SYSTEM_NAME)
        }
    }

    fn listens(&self, now: i64) -> bool {
        self.stopped.is_none() && now >= self.quiet_until
    }

    fn takes(&self, notification: &Notification) -> bool {
        notification.severity >= self.destination.severity.unwrap_or(Severity::Warning)
            && self.reader().can_in_all(Role::Viewer, &notification.namespaces)
    }
}

type Key = (Topic, String);

/// Since when each finding has differed from what is recorded, and when alerts were last repeated.
#[derive(Default)]
struct Unconfirmed(BTreeMap<Key, i64>, i64);

/// How long a finding must hold before it opens, and be gone before it resolves.
fn patience(topic: Topic) -> [i64; 2] {
    match topic {
        Topic::AwaitingReview => [0, 0],
        Topic::BufferShort => [600, 600],
        Topic::CollectionFailing => [120, 600],
        _ => [0, 600],
    }
}

/// The services whose findings are notified, or go into the digest.
pub struct Sources {
    pub recommendations: Arc<dyn Recommendations>,
    pub reports: Arc<dyn Reports>,
    pub idle: Arc<IdleService>,
    pub buffers: Arc<BufferService>,
    pub appliers: watch::Receiver<Option<Appliers>>,
}

pub struct NotificationService {
    instance: Arc<Instance>,
    pricing: Arc<dyn Pricing>,
    sources: Sources,
    base_url: String,
    client: reqwest::Client,
    unconfirmed: Mutex<Unconfirmed>,
}

impl NotificationService {
    pub fn new(instance: Arc<Instance>, pricing: Arc<dyn Pricing>, sources: Sources, base_url: String) -> Result<Self> {
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { instance, pricing, sources, base_url, client, unconfirmed: Default::default() })
    }

    pub fn keep_notifying(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let noticing = Controller::new("notifications", "notifications are not current", Duration::from_secs(10));
        supervisor.repeat(noticing.resting(4, Duration::ZERO), self.clone(), |notifier| notifier.notice().boxed());
        let delivering = Controller::new("outbox", "notifications are not sent", Duration::from_secs(2));
        supervisor.repeat(delivering, self.clone(), |notifier| notifier.deliver().boxed());
    }

    pub async fn notice(&self) -> Result<()> {
        let instance = &self.instance;
        let mut unconfirmed = self.unconfirmed.lock().await;
        let key = |notification: &Notification| (notification.topic, notification.subject.clone());
        instance.store.reindex::<Occurrence>().await?;
        let stored = instance.store.in_states::<Occurrence>(&[OPEN], ANY_TIME).await?;
        let stored = stored.into_iter().map(|stored| stored.value);
        let mut open: BTreeMap<_, _> = stored.map(|occurrence| (key(&occurrence.notification), occurrence)).collect();
        let (mut found, is_known) =
            self.findings(&|topic, subject| open.contains_key(&(topic, subject.into()))).await?;
        // The gravest of a subject's findings stands for them all.
        found.sort_by_key(|notification| notification.severity);
        let mut found: BTreeMap<_, _> =
            found.into_iter().map(|notification| (key(&notification), notification)).collect();
        let routes = instance.store.all_stored::<Route>().await?;
        let now = instance.clock.now();
        let mut batch = Batch::default();

        // One that has grown graver is told again, since a pager may only now take it.
        for (occurrence, new) in open.iter_mut().filter_map(|(key, occurrence)| Some((occurrence, found.get(key)?))) {
            if new.severity > occurrence.notification.severity {
                // The severity is one of an alert's labels, so to Alertmanager the graver one is another alert.
                let old =
                    Notification { resolved_at: Some(instance.clock.moment()), ..occurrence.notification.clone() };
                for route in routes.iter().map(|route| &route.value) {
                    if route.destination.channel == Channel::Alertmanager && occurrence.told.contains(&route.id) {
                        batch.put(&Message::new(&route.id, News::Resolved { notification: old.clone() }, now));
                    }
                }
                occurrence.notification.severity = new.severity;
                occurrence.notification.message = new.message.clone();
                occurrence.told = Vec::new();
                batch.put(occurrence);
            }
        }
        let may_resolve = |topic| is_known || matches!(topic, Topic::AwaitingReview | Topic::CollectionFailing);
        let new = found.keys().filter(|entry| !open.contains_key(entry));
        let gone = open.keys().filter(|entry| !found.contains_key(entry) && may_resolve(entry.0));
        let differing: BTreeSet<_> = new.chain(gone).cloned().collect();
        unconfirmed.0.retain(|entry, _| differing.contains(entry));
        for entry in differing {
            if now - *unconfirmed.0.entry(entry.clone()).or_insert(now)
                < patience(entry.0)[usize::from(open.contains_key(&entry))]
            {
                continue;
            }
            unconfirmed.0.remove(&entry);
            if let Some(mut ended) = open.remove(&entry) {
                ended.notification.resolved_at = Some(instance.clock.moment());
                for route in routes.iter().filter(|route| ended.told.contains(&route.value.id)) {
                    batch.put(&Message::new(
                        &route.value.id,
                        News::Resolved { notification: ended.notification.clone() },
                        now,
                    ));
                }
                batch.put(&ended);
            } else if let Some(new) = found.remove(&entry) {
                let opened = Occurrence {
                    notification: Notification { id: random::token(), opened_at: instance.clock.moment(), ..new },
                    told: Vec::new(),
                };
                batch.put(&opened);
                open.insert(entry, opened);
            }
        }
        for (occurrence, route) in open.values_mut().flat_map(|occurrence| {
            let untold: Vec<_> = routes
                .iter()
                .map(|route| &route.value)
                .filter(|route| route.takes(&occurrence.notification) && !occurrence.told.contains(&route.id))
                .collect();
            (!untold.is_empty()).then_some((occurrence, untold))
        }) {
            for Route { id, .. } in route {
                batch.put(&Message::new(id, News::Opened { notification: occurrence.notification.clone() }, now));
                occurrence.told.push(id.clone());
            }
            batch.put(occurrence);
        }
        instance.store.commit(&batch).await?;

        let is_repeat_due = now - unconfirmed.1 >= REPEAT_SECONDS;
        unconfirmed.1 = if is_repeat_due { now } else { unconfirmed.1 };
        // One destination's failure holds up no other.
        let mut outcome: Result<()> = Ok(());
        for route in routes {
            if is_repeat_due {
                let alerts = open
                    .values()
                    .map(|occurrence| &occurrence.notification)
                    .filter(|notification| route.value.takes(notification))
                    .collect();
                let repeated = self.repeat_alerts(&route, alerts).await;
                outcome = outcome.and(repeated);
            }
            if route.value.destination.weekly_digest
                && route.value.stopped.is_none()
                && now - route.value.digested_at >= 7 * DAY_SECONDS
                && instance.results().is_ok()
            {
                let reader = route.value.reader();
                let count = open
                    .values()
                    .filter(|occurrence| reader.can_in_all(Role::Viewer, &occurrence.notification.namespaces))
                    .count();
                let digested = self.digest(route, count).await;
                outcome = outcome.and(digested);
            }
        }
        outcome
    }

    async fn digest(&self, Stored { value: route, revision }: Stored<Route>, open: usize) -> Result<()> {
        let reader = route.reader();
        let instance = &self.instance;
        let overview = self.sources.recommendations.overview(&reader, Basis::default())?;
        let (idle, _) = self.sources.idle.rows(&reader, "", Some(7.0)).await?;
        let request =
            ReportRequest { view: "/".into(), title: Some("Weekly digest".into()), days: None, public: false };
        let message = format!(
            "This week right-sizing would free {} a month, {} idle all week, and {} open.",
            overview.prices.monthly(overview.summary.totals.freed()),
            format::count(idle.len(), "workload"),
            format::count(open, "notification"),
        );
        let news = News::Digest { message, report_url: self.sources.reports.create(&reader, request).await?.url };
        let message = Message::new(&route.id, news, instance.clock.now());
        let route = Route { digested_at: instance.clock.now(), ..route };
        ignore_conflict(instance.store.commit(Batch::default().put(&message).swap(&route, revision)).await)
    }
}
