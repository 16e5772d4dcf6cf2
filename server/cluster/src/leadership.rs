use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Debug, Clone, Copy, Default)]
pub enum LeaseState {
    /// There is no election.
    #[default]
    Sole,
    Until(Instant),
    Following,
}

/// Whether this process may collect and write to the cluster. It runs out by itself, so a process that was frozen
/// finds it over when it wakes.
#[derive(Debug, Clone, Default)]
pub struct Leadership(Arc<watch::Sender<LeaseState>>);

impl Leadership {
    pub fn set(&self, lease_state: LeaseState) {
        self.0.send_replace(lease_state);
    }

    pub fn is_held(&self) -> bool {
        match *self.0.borrow() {
            LeaseState::Sole => true,
            LeaseState::Until(end) => Instant::now() < end,
            LeaseState::Following => false,
        }
    }

    /// Returns once `is_held` is `wanted`.
    pub async fn until(&self, wanted: bool) {
        let mut changes = self.0.subscribe();
        while self.is_held() != wanted {
            let lease_state = *changes.borrow();
            match lease_state {
                LeaseState::Until(end) if !wanted => _ = tokio::time::timeout_at(end, changes.changed()).await,
                _ => _ = changes.changed().await,
            }
        }
    }
}
