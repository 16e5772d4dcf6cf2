use serde::{Deserialize, Serialize};

pub type AppResult<T> = Result<T, AppError>;

/// Why a request has no answer. The text is shown as it is, so it must hold nothing private.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "code", content = "message", rename_all = "kebab-case")]
pub enum AppError {
    /// There will be an answer shortly.
    #[error("{0}")]
    Loading(String),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    /// It is not possible in the present state.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooMany(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
}

#[cfg(feature = "server")]
impl AppError {
    pub fn status(&self) -> http::StatusCode {
        match self {
            Self::Loading(_) | Self::Failed(_) => http::StatusCode::SERVICE_UNAVAILABLE,
            Self::Unauthenticated(_) => http::StatusCode::UNAUTHORIZED,
            Self::Conflict(_) => http::StatusCode::CONFLICT,
            Self::TooMany(_) => http::StatusCode::TOO_MANY_REQUESTS,
            Self::Forbidden(_) => http::StatusCode::FORBIDDEN,
            Self::NotFound(_) => http::StatusCode::NOT_FOUND,
            Self::Invalid(_) => http::StatusCode::BAD_REQUEST,
        }
    }
}

#[cfg(feature = "server-fn")]
impl server_fn::error::FromServerFnError for AppError {
    type Encoder = server_fn::codec::JsonEncoding;

    fn from_server_fn_error(error: server_fn::error::ServerFnErrorErr) -> Self {
        use server_fn::error::ServerFnErrorErr;
        match error {
            ServerFnErrorErr::Request(_) => Self::Failed("Plimsoll's server did not answer.".into()),
            ServerFnErrorErr::Args(cause) | ServerFnErrorErr::MissingArg(cause) => Self::Invalid(cause),
            other => Self::Failed(other.to_string()),
        }
    }
}
