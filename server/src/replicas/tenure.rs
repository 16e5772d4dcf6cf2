use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Debug, Clone, Copy, Default)]
pub enum Reign {
    /// There is no election.
    #[default]
    Sole,
    Until(Instant),
    Following,
}

/// Whether this process may collect and write to the cluster. It runs out by itself, so a process that was frozen
/// finds it over when it wakes.
#[derive(Debug, Clone, Default)]
pub struct Tenure(Arc<watch::Sender<Reign>>);

impl Tenure {
    pub fn set(&self, reign: Reign) {
        self.0.send_replace(reign);
    }

    pub fn is_held(&self) -> bool {
        match *self.0.borrow() {
            Reign::Sole => true,
            Reign::Until(end) => Instant::now() < end,
            Reign::Following => false,
        }
    }

    /// Returns once `is_held` is `wanted`.
    pub async fn until(&self, wanted: bool) {
        let mut changes = self.0.subscribe();
        while self.is_held() != wanted {
            let reign = *changes.borrow();
            match reign {
                Reign::Until(end) if !wanted => _ = tokio::time::timeout_at(end, changes.changed()).await,
                _ => _ = changes.changed().await,
            }
        }
    }
}
