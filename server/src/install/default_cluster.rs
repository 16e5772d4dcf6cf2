//! The default cluster. It holds the accounts, and is what old links and grants mean, so it is chosen once.

use anyhow::{Context, Result, ensure};
use plimsoll_common::ignore_conflict;
use plimsoll_store::{Batch, Document, Store};
use serde::{Deserialize, Serialize};

use super::Entry;

/// The name that its data is stored under.
#[derive(Serialize, Deserialize)]
struct DefaultCluster(String);

impl Document for DefaultCluster {
    const COLLECTION: &str = "default-cluster";

    fn name(&self) -> String {
        String::new()
    }
}

/// The one that `named` names, or else the first that has accounts, or data, or else the first of all.
async fn first_choice<'a>(store: &Store, entries: &'a [Entry], named: Option<&str>) -> Result<&'a Entry> {
    let is_named = |entry: &&Entry| named.is_none_or(|name| entry.name == name || entry.stored_as == name);
    let entries: Vec<_> = entries.iter().filter(is_named).collect();
    let name = named.unwrap_or_default();
    let first =
        *entries.first().with_context(|| format!("--cluster-name is {name:?}, and the file has no such cluster"))?;
    let listed = |stores: &[Store]| {
        entries.iter().copied().find(|entry| stores.iter().any(|one| one.cluster() == entry.stored_as))
    };
    let with_accounts = store.clusters_with("accounts").await?;
    if let Some(first) = with_accounts.first() {
        let stored_as = first.cluster();
        let missing =
            || format!("{stored_as:?} has the accounts, so it is the default: list that cluster, with storedAs");
        return listed(&with_accounts).with_context(missing);
    }
    Ok(listed(&store.clusters_with("").await?).unwrap_or(first))
}

pub async fn choose_default<'a>(store: &Store, entries: &'a [Entry], named: Option<&str>) -> Result<&'a Entry> {
    if store.get::<DefaultCluster>("").await?.is_none() {
        let chosen = DefaultCluster(first_choice(store, entries, named).await?.stored_as.clone());
        ignore_conflict(store.commit(Batch::default().insert(&chosen)).await)?;
    }
    let DefaultCluster(stored_as) = store.get("").await?.context("the default cluster was not stored")?;
    let entry = entries.iter().find(|entry| entry.stored_as == stored_as);
    let entry =
        entry.with_context(|| format!("the default cluster {stored_as:?} holds the accounts, and must stay listed"))?;
    let is_as_named = named.is_none_or(|name| entry.name == name || stored_as == name);
    ensure!(is_as_named, "the default cluster is {}, which --cluster-name cannot change", entry.name);
    Ok(entry)
}
