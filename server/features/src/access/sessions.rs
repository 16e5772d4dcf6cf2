//! tower-sessions' store. The stock ones need a pool of one kind of database.

use std::fmt;

use async_trait::async_trait;
use plimsoll_common::clock::Clock;
use plimsoll_common::random::digest;
use plimsoll_store::{Batch, Document, Store};
use serde::{Deserialize, Serialize};
use tower_sessions::SessionStore;
use tower_sessions::session::{Id, Record};
use tower_sessions::session_store::{Error, Result};

#[derive(Clone)]
pub struct Sessions {
    pub store: Store,
    pub clock: Clock,
}

impl fmt::Debug for Sessions {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Sessions")
    }
}

/// Kept under the digest of its id, so that a copy of the database signs nobody in.
#[derive(Serialize, Deserialize)]
struct StoredSession {
    digest: String,
    record: Record,
}

impl Document for StoredSession {
    const COLLECTION: &str = "sessions";

    fn name(&self) -> String {
        self.digest.clone()
    }

    fn expires_at(&self) -> i64 {
        self.record.expiry_date.unix_timestamp()
    }
}

fn backend(error: anyhow::Error) -> Error {
    Error::Backend(format!("{error:#}"))
}

#[async_trait]
impl SessionStore for Sessions {
    async fn create(&self, record: &mut Record) -> Result<()> {
        self.save(record).await
    }

    async fn save(&self, record: &Record) -> Result<()> {
        let stored =
            StoredSession { digest: digest(&record.id.to_string()), record: Record { id: Id(0), ..record.clone() } };
        self.store.commit(Batch::default().put(&stored)).await.map(drop).map_err(backend)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let stored: Option<StoredSession> = self.store.get(&digest(&id.to_string())).await.map_err(backend)?;
        let current = stored.filter(|stored| stored.expires_at() > self.clock.now());
        Ok(current.map(|stored| Record { id: *id, ..stored.record }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        let mut batch = Batch::default();
        self.store.commit(batch.delete::<StoredSession>(&digest(&id.to_string()))).await.map(drop).map_err(backend)
    }
}
