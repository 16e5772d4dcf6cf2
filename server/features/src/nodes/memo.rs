//! Answers that are slow to work out, one at a time and off the request's thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use plimsoll_common::internal;
use plimsoll_engine::inventory::Workload;
use plimsoll_engine::nodes::catalogue::Catalogue;
use plimsoll_model::AppResult;
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinHandle;

use super::NodePlanner;
use super::survey::Site;

/// An answer counts as current for this many times as long as it took, though the cluster has moved on.
const CURRENT_FOR: u32 = 20;
/// After that a page may still show it for this long, while the next is worked out.
const SHOWN_FOR: Duration = Duration::from_secs(300);
const MOST_KEPT: usize = 8;

type WorkOut<K, V> = fn(Site, &K) -> AppResult<V>;

struct Kept<K, V> {
    key: K,
    generation: u64,
    reserved: Arc<Vec<Workload>>,
    catalogue: Arc<Catalogue>,
    until: Instant,
    value: AppResult<Arc<V>>,
}

pub struct Memo<K, V> {
    kept: Arc<Mutex<Vec<Kept<K, V>>>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { kept: Arc::default(), turn: Arc::default() }
    }
}

fn locked<T>(list: &Mutex<T>) -> MutexGuard<'_, T> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K: PartialEq + Send + 'static, V: Send + Sync + 'static> Memo<K, V> {
    /// Waits for a current answer.
    pub async fn get(&self, planner: &NodePlanner, key: K, work_out: WorkOut<K, V>) -> AppResult<Arc<V>> {
        if let Some((value, true)) = self.find(planner, &key)? {
            return value;
        }
        let turn = self.turn.clone().lock_owned().await;
        if let Some((value, true)) = self.find(planner, &key)? {
            return value;
        }
        self.start(planner, key, work_out, turn)?.await.map_err(internal)?
    }

    /// The last answer, if there is one. A current one is worked out meanwhile.
    pub fn last(&self, planner: &NodePlanner, key: K, work_out: WorkOut<K, V>) -> AppResult<Option<Arc<V>>> {
        let found = self.find(planner, &key)?;
        if !matches!(found, Some((_, true)))
            && let Ok(turn) = self.turn.clone().try_lock_owned()
        {
            self.start(planner, key, work_out, turn)?;
        }
        found.map(|(value, _)| value).transpose()
    }

    /// An answer holds on to the whole generation that it was made from.
    pub fn forget_old(&self, generation: u64) {
        locked(&self.kept).retain(|kept| kept.generation == generation || kept.until + SHOWN_FOR > Instant::now());
    }

    /// With whether it is current.
    fn find(&self, planner: &NodePlanner, key: &K) -> AppResult<Option<(AppResult<Arc<V>>, bool)>> {
        let generation = planner.instance.results()?.generation;
        self.forget_old(generation);
        let (reserved, catalogue) = (planner.instance.reserved.borrow().clone(), planner.catalogue());
        let is_current = |kept: &Kept<K, V>| {
            (kept.generation == generation && Arc::ptr_eq(&kept.reserved, &reserved)) || kept.until > Instant::now()
        };
        let all = locked(&self.kept);
        let found = all.iter().find(|kept| kept.key == *key && Arc::ptr_eq(&kept.catalogue, &catalogue));
        Ok(found.map(|kept| (kept.value.clone(), is_current(kept))))
    }

    fn start(
        &self,
        planner: &NodePlanner,
        key: K,
        work_out: WorkOut<K, V>,
        turn: OwnedMutexGuard<()>,
    ) -> AppResult<JoinHandle<AppResult<Arc<V>>>> {
        let reserved = planner.instance.reserved.borrow().clone();
        let site = planner.site()?;
        let (generation, catalogue, all) = (site.results.generation, site.catalogue.clone(), self.kept.clone());
        Ok(tokio::task::spawn_blocking(move || {
            let started = Instant::now();
            let value = work_out(site, &key).map(Arc::new);
            let until = started + started.elapsed() * CURRENT_FOR;
            let mut all = locked(&all);
            all.retain(|kept| kept.key != key);
            all.insert(0, Kept { key, generation, reserved, catalogue, until, value: value.clone() });
            all.truncate(MOST_KEPT);
            drop(turn);
            value
        }))
    }
}
