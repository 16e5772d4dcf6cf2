//! Errors on their way to a log or a person.

use plimsoll_model::AppError;

/// A write found that someone else had written first. Nothing of its batch is stored.
#[derive(Debug, thiserror::Error)]
#[error("it was updated at the same moment")]
pub struct WriteConflict;

/// Logs a fault and answers without its text, which may hold SQL or addresses. A [`WriteConflict`] is no fault.
pub fn internal(error: impl Into<anyhow::Error>) -> AppError {
    let error = error.into();
    if error.is::<WriteConflict>() {
        return AppError::Conflict("It was updated at the same moment. Look at it again.".into());
    }
    tracing::error!("{error:#}");
    AppError::Failed("Something went wrong inside Plimsoll. Its log has the cause.".into())
}

/// For a write that may lose to another's, which then stands.
pub fn ignore_conflict(outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    match outcome {
        Err(error) if error.is::<WriteConflict>() => Ok(()),
        outcome => outcome,
    }
}

/// An error with its causes, each once: some libraries repeat a cause in the error that wraps it.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}
