//! Replicas tell each other through the database that they are alive, and what they hold. Who may write to a cluster
//! is still decided by its Lease.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::Body;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use plimsoll_common::clock::Clock;
use plimsoll_common::random;
use plimsoll_store::{Batch, Document, Store, Stored};
use serde::{Deserialize, Serialize};

/// Of this process's own time, so that no clock's skew counts.
const SILENCE: Duration = Duration::from_secs(15);
const KEPT_SECONDS: i64 = 600;
pub const KEY_HEADER: &str = "plimsoll-replica-key";

#[derive(Clone, Serialize, Deserialize)]
pub struct Replica {
    /// Its origin.
    pub url: String,
    /// What another replica shows it, to be believed about a caller.
    pub key: String,
    pub holds: BTreeSet<String>,
    expires_at: i64,
}

impl Document for Replica {
    /// No backup has this collection.
    const COLLECTION: &str = "lease";

    fn name(&self) -> String {
        self.url.clone()
    }

    fn expires_at(&self) -> i64 {
        self.expires_at
    }
}

/// Each replica's last revision, and when that appeared.
pub type Sightings = BTreeMap<String, (i64, Instant)>;

pub struct Sharing {
    pub url: String,
    key: String,
    store: Store,
    pub(super) client: Client<HttpConnector, Body>,
}

impl Sharing {
    /// `store` is the install's own part of the database.
    pub fn new(url: String, store: Store) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_connect_timeout(Some(Duration::from_secs(3)));
        let mut client = Client::builder(TokioExecutor::new());
        // A replica closes idle connections after half a minute.
        let client = client.pool_idle_timeout(Duration::from_secs(10)).build(connector);
        Self { url, key: random::token(), store, client }
    }

    pub(super) fn is_own_key(&self, given: &[u8]) -> bool {
        random::digest(&String::from_utf8_lossy(given)) == random::digest(&self.key)
    }

    /// Says what this replica holds, and returns the others that are alive.
    pub(super) async fn exchange(&self, holds: BTreeSet<String>, seen: &mut Sightings) -> Result<Vec<Replica>> {
        let now = Clock::default().now();
        let own = Replica { url: self.url.clone(), key: self.key.clone(), holds, expires_at: now + KEPT_SECONDS };
        self.store.commit(Batch::default().put(&own)).await?;
        let mut stored = self.store.all_stored::<Replica>().await?;
        stored.retain(|replica| replica.value.url != self.url);
        seen.retain(|url, _| stored.iter().any(|replica| replica.value.url == *url));
        let mut alive = Vec::new();
        for Stored { value: replica, revision } in stored {
            let sighting = seen.entry(replica.url.clone()).or_insert((revision, Instant::now()));
            if sighting.0 != revision {
                *sighting = (revision, Instant::now());
            }
            if sighting.1.elapsed() < SILENCE {
                alive.push(replica);
            } else if replica.expires_at < now {
                self.store.commit(Batch::default().delete::<Replica>(&replica.url)).await?;
            }
        }
        Ok(alive)
    }

    pub(super) async fn leave(&self) -> Result<()> {
        self.store.commit(Batch::default().delete::<Replica>(&self.url)).await
    }
}
