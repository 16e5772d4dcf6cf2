//! Which install controls a Scaler or a served VPA. The object records it, so it holds while that install is down.

use anyhow::Result;
use plimsoll_common::{ignore_conflict, random};
use plimsoll_store::{Batch, Document, Store};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub installation: String,
    /// Where it ran when it took the object, which helps a person to tell installs apart.
    pub host: String,
}

impl Owner {
    /// What any other install says of the object.
    pub fn notice(&self) -> String {
        let Self { installation, host } = self;
        format!(
            "Another Plimsoll owns it: install {installation}, from {host}. To move it here, run: plimsoll take-over"
        )
    }
}

#[derive(Serialize, Deserialize)]
struct StoredId(String);

impl Document for StoredId {
    const COLLECTION: &str = "installation";

    fn name(&self) -> String {
        String::new()
    }
}

/// All the processes that share a database.
pub struct Installation {
    id: watch::Sender<String>,
    host: String,
}

impl Installation {
    pub async fn open(store: &Store) -> Result<Self> {
        ignore_conflict(store.commit(Batch::default().insert(&StoredId(random::token()[..16].into()))).await)?;
        let host = whoami::hostname().unwrap_or_else(|_| "an unknown host".into());
        let installation = Self { id: watch::Sender::default(), host };
        installation.reload(store).await?;
        Ok(installation)
    }

    pub async fn exists(store: &Store) -> Result<bool> {
        Ok(store.get::<StoredId>("").await?.is_some())
    }

    /// A restore brings the backup's.
    pub async fn reload(&self, store: &Store) -> Result<()> {
        if let Some(StoredId(id)) = store.get("").await? {
            self.id.send_replace(id);
        }
        Ok(())
    }

    pub fn id(&self) -> String {
        self.id.borrow().clone()
    }

    pub fn as_owner(&self) -> Owner {
        Owner { installation: self.id(), host: self.host.clone() }
    }

    pub fn is(&self, owner: &Owner) -> bool {
        owner.installation == *self.id.borrow()
    }

    /// Who is left the objects that have no owner yet, given the owners of the rest. An install that owns nothing must
    /// not
    /// race the one that is at work here.
    pub fn incumbent(&self, owners: impl Iterator<Item = Owner>) -> Option<Owner> {
        let owners: Vec<_> = owners.collect();
        if owners.iter().any(|owner| self.is(owner)) { None } else { owners.into_iter().next() }
    }

    /// The other install that an object is left to, if any.
    pub fn other_owner(&self, recorded: Option<Owner>, incumbent: Option<&Owner>) -> Option<Owner> {
        recorded.or(incumbent.cloned()).filter(|owner| !self.is(owner))
    }
}
