//! Keeping a topic or a subject from every destination for a time.

use plimsoll_common::{clock, input, internal, random};
use plimsoll_model::{AppError, AppResult, AuditEntry, Caller, Moment, Mute, MuteRequest, Role, Topic};
use plimsoll_store::{Batch, Document, Filter, audit};
use serde::{Deserialize, Serialize};

use super::{NotificationService, OPEN, Occurrence};

const MOST_HOURS: u32 = 720;
const MOST_MUTES: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Mute")]
struct MuteRecord {
    id: String,
    topic: Option<Topic>,
    subject: String,
    namespaces: Vec<String>,
    until: Moment,
    author: String,
}

#[derive(Serialize, Deserialize)]
struct StoredMute(#[serde(with = "MuteRecord")] Mute);

impl Document for StoredMute {
    const COLLECTION: &str = "mutes";

    fn name(&self) -> String {
        self.0.id.clone()
    }

    fn expires_at(&self) -> i64 {
        clock::seconds(&self.0.until)
    }
}

impl NotificationService {
    pub(super) async fn current_mutes(&self) -> anyhow::Result<Vec<Mute>> {
        let now = self.instance.clock.moment();
        let all = self.instance.store.all::<StoredMute>().await?;
        let mut mutes: Vec<_> = all.into_iter().map(|stored| stored.0).filter(|mute| mute.until > now).collect();
        mutes.sort_by(|a, b| a.until.cmp(&b.until));
        Ok(mutes)
    }

    /// A mute of a whole topic bears on everyone.
    pub(super) async fn visible_mutes(&self, caller: &Caller) -> AppResult<Vec<Mute>> {
        let mut mutes = self.current_mutes().await.map_err(internal)?;
        mutes.retain(|mute| mute.subject.is_empty() || caller.can_in_all(Role::Viewer, &mute.namespaces));
        Ok(mutes)
    }

    pub(super) async fn add_mute(&self, caller: &Caller, request: MuteRequest) -> AppResult<Mute> {
        input::require_somewhere(caller, Role::Approver)?;
        let MuteRequest { topic, subject, hours } = request;
        let (subject, namespaces) = match subject.trim() {
            "" if topic.is_none() => return Err(AppError::invalid("subject", "Name a topic, a subject or both.")),
            "" => (String::new(), vec!["*".into()]),
            typed => self.subject_named(caller, typed).await?,
        };
        namespaces.iter().try_for_each(|namespace| input::require(caller, Role::Approver, namespace))?;
        if !(1..=MOST_HOURS).contains(&hours) {
            return Err(AppError::invalid("hours", format!("A mute lasts 1 to {MOST_HOURS} hours.")));
        }
        if self.current_mutes().await.map_err(internal)?.len() >= MOST_MUTES {
            return Err(AppError::Invalid(format!("There can be {MOST_MUTES} mutes at a time.")));
        }
        let until = self.instance.clock.after(i64::from(hours) * 3600);
        let mute = Mute { id: random::token(), topic, subject, namespaces, until, author: caller.name.clone() };
        let mut batch = self.audited(caller, "notifications.muted", &mute);
        self.instance.store.commit(batch.put(&StoredMute(mute.clone()))).await.map_err(internal)?;
        Ok(mute)
    }

    pub(super) async fn end_mute(&self, caller: &Caller, id: &str) -> AppResult<()> {
        let mute = self.visible_mutes(caller).await?.into_iter().find(|mute| mute.id == id);
        let mute = mute.ok_or_else(|| AppError::NotFound("There is no such mute.".into()))?;
        mute.namespaces.iter().try_for_each(|namespace| input::require(caller, Role::Approver, namespace))?;
        let mut batch = self.audited(caller, "notifications.unmuted", &mute);
        self.instance.store.commit(batch.delete::<StoredMute>(id)).await.map_err(internal)
    }

    /// A workload, or what an open notification is about, with its namespaces.
    async fn subject_named(&self, caller: &Caller, typed: &str) -> AppResult<(String, Vec<String>)> {
        let open = self.instance.store.select::<Occurrence>(&Filter::states([OPEN])).await.map_err(internal)?;
        let notified = open.into_iter().map(|stored| stored.value.notification);
        let notified = notified.map(|notification| (notification.subject, notification.namespaces));
        let inventory = self.instance.inventory();
        let workloads = inventory.workloads.keys().map(|id| (id.to_string(), vec![id.namespace.clone()]));
        let mut visible =
            notified.chain(workloads).filter(|(_, namespaces)| caller.can_in_all(Role::Viewer, namespaces));
        visible.find(|(subject, _)| subject.eq_ignore_ascii_case(typed)).ok_or_else(|| {
            AppError::invalid("subject", "Nothing is called that. Write it as the list does: Deployment shop/web.")
        })
    }

    fn audited(&self, caller: &Caller, action: &str, mute: &Mute) -> Batch {
        let namespace = if let [only] = &mute.namespaces[..] { only.clone() } else { "*".into() };
        let entry = audit::entry(&self.instance.clock, caller, action, mute.describe());
        let mut batch = Batch::default();
        batch.audit(AuditEntry { namespace, after: format!("until {}", mute.until), ..entry });
        batch
    }
}
