//! Messages wait here until their destination has taken them: in order, and at least once.

use std::time::{Duration, Instant};

use anyhow::Result;
use hmac::{Hmac, Mac};
use plimsoll_model::{Channel, Destination, Notification};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Notifier, Route};
use crate::access::secrets;
use crate::clock::{DAY_SECONDS, rfc3339};
use crate::store::{Batch, Document};

const KEPT_SECONDS: i64 = 7 * DAY_SECONDS;
/// A message that is refused outright this often is dropped, so that it does not hold up the rest.
const MOST_REFUSALS: u32 = 12;
/// No new message is started after this, so that a slow destination holds up the others only briefly.
const TURN: Duration = Duration::from_secs(3);
/// Alertmanager ends an alert that is not told again within this.
const ALERT_SECONDS: i64 = 3600;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum News {
    Opened { notification: Notification },
    Resolved { notification: Notification },
    Digest { message: String, report_url: String },
}

#[derive(Serialize, Deserialize)]
pub struct Message {
    key: String,
    pub route: String,
    /// A time, and then a place among the messages of that time.
    queued: (i64, usize),
    news: News,
    attempts: u32,
    refusals: u32,
    due_at: i64,
    pub error: Option<String>,
}

impl Document for Message {
    const COLLECTION: &str = "outbox";

    fn name(&self) -> String {
        self.key.clone()
    }

    fn expires_at(&self) -> i64 {
        self.queued.0 + KEPT_SECONDS
    }
}

impl Message {
    pub fn new(route: &str, news: News, now: i64) -> Self {
        let queued = (now, usize::from(matches!(news, News::Resolved { .. })));
        Self {
            key: secrets::random(),
            route: route.into(),
            queued,
            news,
            attempts: 0,
            refusals: 0,
            due_at: now,
            error: None,
        }
    }
}

/// And whether asking again is unlikely to help.
struct Failure(String, bool);

fn slack_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Notifier {
    fn link(&self, path: &str) -> String {
        format!("{}{}{path}", self.changes.gatekeeper.options.origin(), self.changes.gatekeeper.base)
    }

    fn alert(&self, own: &Notification) -> Value {
        let instance = &self.changes.instance;
        let labels = json!({
            "alertname": format!("Plimsoll{:?}", own.topic), "severity": own.severity, "cluster": instance.cluster,
            "namespace": own.namespaces.join(","), "subject": own.subject,
        });
        let ends =
            own.resolved_at.as_ref().map_or_else(|| rfc3339(instance.clock.now() + ALERT_SECONDS), |at| at.0.clone());
        json!({"labels": labels, "annotations": {"summary": own.message, "link": self.link(&own.path)}, "startsAt": own.opened_at, "endsAt": ends})
    }

    fn body(&self, channel: Channel, news: &News) -> Value {
        let cluster = &self.changes.instance.cluster;
        match (channel, news) {
            (Channel::Alertmanager, News::Opened { notification } | News::Resolved { notification }) => {
                json!([self.alert(notification)])
            }
            (Channel::Slack, News::Opened { notification: own } | News::Resolved { notification: own }) => {
                let state = if own.resolved_at.is_some() { "Resolved" } else { own.severity.label() };
                json!({"text": slack_text(&format!("[{cluster}] {state}: {}, {}. {} {}", own.topic.label(), own.subject, own.message, self.link(&own.path))), "mrkdwn": false})
            }
            (Channel::Slack, News::Digest { message, report_url }) => {
                json!({"text": slack_text(&format!("[{cluster}] {message} {report_url}")), "mrkdwn": false})
            }
            _ => {
                let mut body = json!(news);
                (body["cluster"], body["dashboard_url"]) = (cluster.clone().into(), self.link("").into());
                body
            }
        }
    }

    async fn post(&self, destination: &Destination, key: &str, body: Value) -> Result<(), Failure> {
        let (body, now) = (body.to_string(), self.changes.instance.clock.now().to_string());
        let mut request = self
            .client
            .post(&destination.url)
            .timeout(Duration::from_secs(10))
            .header("content-type", "application/json")
            .header("idempotency-key", key);
        if destination.channel == Channel::Webhook {
            let mut mac = Hmac::<sha2::Sha256>::new_from_slice(destination.secret.as_bytes()).expect("any key will do");
            mac.update(format!("{now}.{body}").as_bytes());
            request = request
                .header("plimsoll-signature", format!("t={now},sha256={}", hex::encode(mac.finalize().into_bytes())));
        }
        match request.body(body).send().await.map(|own| own.status().as_u16()) {
            Ok(200..300) => Ok(()),
            Ok(status @ 300..400) => {
                Err(Failure(format!("It answered {status}, and redirects are not followed."), false))
            }
            Ok(status) => Err(Failure(format!("It answered {status}."), [400, 413, 422].contains(&status))),
            Err(cause) => Err(Failure(format!("{}.", crate::with_causes(&cause.without_url())), false)),
        }
    }

    async fn send_to(&self, Route { destination, .. }: &Route, queue: Vec<Message>) -> Result<()> {
        let (instance, started) = (&self.changes.instance, Instant::now());
        for mut message in queue {
            if message.due_at > instance.clock.now() || started.elapsed() > TURN {
                break;
            }
            if let Err(Failure(why, is_refusal)) =
                self.post(destination, &message.key, self.body(destination.channel, &message.news)).await
            {
                (message.attempts, message.refusals) = (message.attempts + 1, message.refusals + u32::from(is_refusal));
                if message.refusals < MOST_REFUSALS {
                    (message.due_at, message.error) =
                        (instance.clock.now() + (1 << message.attempts.min(8)), Some(why));
                    instance.store.commit(Batch::default().put(&message)).await?;
                    break;
                }
                tracing::warn!("a notification for {} is dropped. {why}", destination.name);
            }
            instance.store.commit(Batch::default().delete::<Message>(&message.key)).await?;
        }
        Ok(())
    }

    pub async fn deliver(&self) -> Result<()> {
        let store = &self.changes.instance.store;
        let (mut waiting, routes) = (store.all::<Message>().await?, store.all::<Route>().await?);
        waiting.sort_by_key(|own| own.queued);
        let mut sending = Vec::new();
        for route in &routes {
            sending.push(self.send_to(route, waiting.extract_if(.., |own| own.route == route.id).collect()));
        }
        futures::future::join_all(sending).await.into_iter().collect()
    }

    /// Alertmanager forgets alerts that are not repeated, and tells people only once however often they are.
    pub(super) async fn repeat_alerts(&self, route: &Route, open: Vec<&Notification>) {
        if route.destination.channel == Channel::Alertmanager && !open.is_empty() {
            let alerts = open.into_iter().map(|own| self.alert(own)).collect();
            _ = self.post(&route.destination, &secrets::random(), alerts).await;
        }
    }
}
