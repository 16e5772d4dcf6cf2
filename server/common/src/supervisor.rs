//! Runs all background work: each controller is one pass, repeated at its pace. A failed pass is logged and counted,
//! and
//! the next one is its retry.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use tokio::sync::Notify;
use tokio::task::{JoinError, JoinSet};

use crate::telemetry::reconciled;

/// A pass that waited this long for a neighbour has not used the processor all that time.
const LONGEST_WORK: Duration = Duration::from_secs(30);

pub struct Controller {
    /// Its label in `reconciles_total`.
    name: &'static str,
    /// What a failed pass means, for the log.
    effect: &'static str,
    pause: Duration,
    least_rest: Duration,
    rest_factor: u32,
    wake: BoxStream<'static, ()>,
}

/// When the next pass is due.
pub enum Next {
    AfterPause,
    After(Duration),
}

impl From<()> for Next {
    fn from((): ()) -> Self {
        Self::AfterPause
    }
}

impl Controller {
    pub fn new(name: &'static str, effect: &'static str, pause: Duration) -> Self {
        Self { name, effect, pause, least_rest: Duration::ZERO, rest_factor: 0, wake: stream::pending().boxed() }
    }

    /// Before the pause it rests for `factor` times as long as the pass took, and at least `least`. Nothing cuts that
    /// short.
    pub fn resting(self, factor: u32, least: Duration) -> Self {
        Self { rest_factor: factor, least_rest: least, ..self }
    }

    /// Each item ends a pause.
    pub fn woken_by(self, wake: impl Stream<Item = ()> + Send + 'static) -> Self {
        Self { wake: wake.chain(stream::pending()).boxed(), ..self }
    }

    pub fn notified_by(self, notify: Arc<Notify>) -> Self {
        self.woken_by(stream::unfold(notify, async |notify| {
            notify.notified().await;
            Some(((), notify))
        }))
    }
}

/// Dropping it ends the work.
#[derive(Default)]
pub struct Supervisor(JoinSet<()>);

impl Supervisor {
    /// `state` lives from pass to pass.
    pub fn repeat<S: Send + 'static, N: Into<Next> + 'static>(
        &mut self,
        mut controller: Controller,
        mut state: S,
        pass: for<'a> fn(&'a mut S) -> BoxFuture<'a, Result<N>>,
    ) {
        self.spawn(async move {
            loop {
                let started = Instant::now();
                let next = reconciled(controller.name, controller.effect, pass(&mut state).await.map(Into::into));
                let rest = started.elapsed().min(LONGEST_WORK) * controller.rest_factor;
                tokio::time::sleep(rest.max(controller.least_rest)).await;
                let pause = if let Some(Next::After(pause)) = next { pause } else { controller.pause };
                _ = tokio::time::timeout(pause, controller.wake.next()).await;
            }
        });
    }

    /// For work that keeps its own time, as holding a Lease must.
    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(task);
    }

    /// Returns when a task panics, and never otherwise.
    pub async fn first_panic(&mut self) -> JoinError {
        loop {
            match self.0.join_next().await {
                Some(Err(fault)) => return fault,
                Some(Ok(())) => {}
                None => std::future::pending().await,
            }
        }
    }

    /// Returns once all work has ended.
    pub async fn shut_down(mut self) {
        self.0.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_failed_pass_is_followed_by_another_when_the_controller_is_woken() {
        let (passes, mut seen) = mpsc::unbounded_channel();
        let wake = Arc::new(Notify::new());
        let controller = Controller::new("test", "nothing", Duration::from_secs(86_400)).notified_by(wake.clone());
        let mut supervisor = Supervisor::default();
        supervisor.repeat(controller, (passes, 0), |(passes, count)| {
            *count += 1;
            passes.send(*count).unwrap();
            async { Err::<(), _>(anyhow::anyhow!("it fails")) }.boxed()
        });
        assert_eq!(seen.recv().await, Some(1));
        wake.notify_one();
        assert_eq!(seen.recv().await, Some(2));
        supervisor.shut_down().await;
        assert_eq!(seen.recv().await, None);
    }
}
