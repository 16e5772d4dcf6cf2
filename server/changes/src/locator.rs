//! Finding the repository that a workload is run from.

use async_trait::async_trait;
use plimsoll_model::{GitSource, WorkloadId};

#[async_trait]
pub trait Locator: Send + Sync {
    /// Only a connected repository is found. The error is a sentence that says why none is.
    async fn locate(&self, workload: &WorkloadId) -> Result<GitSource, String>;
}
