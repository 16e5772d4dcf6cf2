//! Listing notifications, and setting where they go.

use async_trait::async_trait;
use plimsoll_common::{input, internal, random};
use plimsoll_model::services::Notifications;
use plimsoll_model::{
    AppError, AppResult, AuditEntry, Caller, Channel, Destination, DestinationRow, Expected, Mute, MuteRequest,
    Notification, NotificationQuery, Paged, Role,
};
use plimsoll_store::{Batch, audit};
use url::Url;

use super::outbox::Message;
use super::{NotificationService, Occurrence, Route};

const MOST_DESTINATIONS: usize = 50;
const SHORTEST_SECRET: usize = 16;

fn masked(destination: Destination) -> Destination {
    Destination {
        url: Url::parse(&destination.url).map(|url| url.origin().ascii_serialization()).unwrap_or_default(),
        secret: String::new(),
        ..destination
    }
}

fn checked(caller: &Caller, destination: Destination) -> AppResult<Destination> {
    input::require_webhook(&destination.url, caller, &[]).map_err(|error| error.at("url"))?;
    let name = input::line("name", &destination.name, 63).map_err(|error| error.at("name"))?;
    let mut url = input::line("address", &destination.url, 2048)?;
    if destination.channel == Channel::Alertmanager && !url.contains("/api/v2/alerts") {
        url = format!("{}/api/v2/alerts", url.trim_end_matches('/'));
    }
    let namespaces = input::patterns(&destination.namespaces).map_err(|error| error.at("namespaces"))?;
    let team = input::text("team", &destination.team, 63).map_err(|error| error.at("team"))?;
    match destination.channel {
        _ if !team.chars().all(|sign| sign.is_ascii_alphanumeric() || "-_.".contains(sign)) => {
            Err(AppError::invalid("team", format!("{team:?} is not one team's label.")))
        }
        _ if name.contains('/') => Err(AppError::invalid("name", "A destination's name has no slash.")),
        Channel::Webhook if destination.secret.len() < SHORTEST_SECRET => Err(AppError::invalid(
            "secret",
            format!("A webhook needs a secret of at least {SHORTEST_SECRET} characters to be signed with."),
        )),
        Channel::Alertmanager if destination.weekly_digest => {
            Err(AppError::invalid("weekly_digest", "Alertmanager takes alerts, and no digest."))
        }
        _ => Ok(Destination { name, url, namespaces, team, ..destination }),
    }
}

impl NotificationService {
    /// People write `all` for every namespace, and it is the name of none.
    fn misread_all(&self, destination: &Destination) -> Option<String> {
        let is_misread = destination.namespaces.iter().any(|name| name == "all")
            && !self.instance.inventory().workloads.keys().any(|id| id.namespace == "all");
        is_misread.then(|| "No namespace is called \"all\". For all of them, name none.".into())
    }

    async fn route(&self, name: &str) -> AppResult<Option<Route>> {
        self.instance.store.get(name.trim()).await.map_err(internal)
    }
}

#[async_trait]
impl Notifications for NotificationService {
    async fn list(&self, caller: &Caller, query: &NotificationQuery) -> AppResult<Paged<Notification>> {
        let states = [super::OPEN].into_iter().chain(query.include_resolved.then_some(super::RESOLVED));
        let all = self
            .instance
            .store
            .select::<Occurrence>(&plimsoll_store::Filter::states(states))
            .await
            .map_err(internal)?;
        let wanted = query.namespace.trim().to_lowercase();
        let mut shown: Vec<_> = all
            .into_iter()
            .map(|stored| stored.value.notification)
            .filter(|notification| caller.can_in_all(Role::Viewer, &notification.namespaces))
            .collect();
        shown.retain(|notification| wanted.is_empty() || notification.namespaces.contains(&wanted));
        shown.retain(|notification| notification.is_of_team(query.team.trim()));
        let words = query.q.to_lowercase();
        shown.retain(|notification| {
            let text = format!("{} {}", notification.subject, notification.message).to_lowercase();
            words.split_whitespace().all(|word| text.contains(word))
        });
        shown.sort_by_key(|notification| {
            (
                std::cmp::Reverse((
                    notification.resolved_at.is_none(),
                    notification.resolved_at.clone(),
                    notification.severity,
                    notification.opened_at.clone(),
                )),
                notification.subject.clone(),
            )
        });
        Ok(Paged::of(shown.into_iter(), query.page))
    }

    async fn destinations(&self, caller: &Caller) -> AppResult<Vec<DestinationRow>> {
        input::require_everywhere(caller, Role::Admin)?;
        let store = &self.instance.store;
        let waiting = store.all::<Message>().await.map_err(internal)?;
        let row = |Route { destination, id, stopped, .. }| {
            let queue = || waiting.iter().filter(|message| message.route == id);
            DestinationRow {
                waiting: queue().count(),
                last_error: stopped
                    .or_else(|| queue().find_map(|message| message.error.clone()))
                    .or_else(|| self.misread_all(&destination)),
                destination: masked(destination.clone()),
            }
        };
        Ok(store.all::<Route>().await.map_err(internal)?.into_iter().map(row).collect())
    }

    async fn save_destination(
        &self,
        caller: &Caller,
        mut destination: Destination,
        expected: Expected,
    ) -> AppResult<Destination> {
        let others = self.destinations(caller).await?;
        let instance = &self.instance;
        destination.name = destination.name.trim().to_owned();
        let revision = instance.store.revision::<Route>(&destination.name).await.map_err(internal)?;
        let old = self.route(&destination.name).await?;
        let was_shown = old.as_ref().map(|route| masked(route.destination.clone()));
        expected.require(was_shown.as_ref(), &format!("The destination {}", destination.name))?;
        if let Some(Route { destination: kept, .. }) = old.as_ref().filter(|_| destination.url.trim().is_empty()) {
            if kept.channel != destination.channel {
                return Err(AppError::invalid("url", "Another kind of destination needs its address."));
            }
            destination.url.clone_from(&kept.url);
            if destination.secret.is_empty() {
                destination.secret.clone_from(&kept.secret);
            }
        }
        let destination = checked(caller, destination)?;
        if let Some(why) = self.misread_all(&destination) {
            return Err(AppError::invalid("namespaces", why));
        }
        if others.iter().filter(|destination_row| destination_row.destination.name != destination.name).count()
            >= MOST_DESTINATIONS
        {
            return Err(AppError::Invalid(format!("There can be {MOST_DESTINATIONS} destinations.")));
        }
        let old = old.filter(|route| {
            (&route.destination.namespaces, &route.destination.team) == (&destination.namespaces, &destination.team)
        });
        let (id, digested_at) =
            old.map_or((random::token(), instance.clock.now()), |route| (route.id, route.digested_at));
        let shown = masked(destination.clone());
        let entry = AuditEntry {
            after: serde_json::json!(shown).to_string(),
            ..audit::entry(&instance.clock, caller, "destination.saved", &shown.name)
        };
        let route = Route { id, destination, digested_at, stopped: None, quiet_until: 0 };
        instance.store.commit(Batch::default().swap(&route, revision).audit(entry)).await.map_err(internal)?;
        Ok(shown)
    }

    async fn test_destination(&self, caller: &Caller, name: &str) -> AppResult<()> {
        input::require_everywhere(caller, Role::Admin)?;
        let route = self.route(name).await?;
        let route = route.ok_or_else(|| AppError::NotFound(format!("There is no destination {name}.")))?;
        let entry = audit::entry(&self.instance.clock, caller, "destination.tested", name);
        self.instance.store.commit(Batch::default().audit(entry)).await.map_err(internal)?;
        let sent = self.send_test(&route.destination, &caller.name).await;
        sent.map_err(|why| AppError::Failed(format!("{name} did not take the test. {why}")))
    }

    async fn mutes(&self, caller: &Caller) -> AppResult<Vec<Mute>> {
        self.visible_mutes(caller).await
    }

    async fn mute(&self, caller: &Caller, request: MuteRequest) -> AppResult<Mute> {
        self.add_mute(caller, request).await
    }

    async fn unmute(&self, caller: &Caller, id: &str) -> AppResult<()> {
        self.end_mute(caller, id).await
    }

    async fn delete_destination(&self, caller: &Caller, name: &str) -> AppResult<()> {
        let instance = &self.instance;
        let mut batch = Batch::default();
        if self.destinations(caller).await?.iter().all(|destination_row| destination_row.destination.name != name) {
            return Err(AppError::NotFound(format!("There is no destination {name}.")));
        }
        batch.delete::<Route>(name).audit(audit::entry(&instance.clock, caller, "destination.deleted", name));
        instance.store.commit(&batch).await.map(drop).map_err(internal)
    }
}
