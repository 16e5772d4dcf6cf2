use serde::{Deserialize, Serialize};

use crate::keyed_enum;

pub type AppResult<T> = Result<T, AppError>;

keyed_enum! {
    /// Tells refusals of one code apart, for programs.
    Reason {
        RoleMissing = ("role-missing", "The caller lacks a role"),
        OwnChange = ("own-change", "Someone else must approve"),
        NotAuthor = ("not-author", "Only the author may"),
        NeedsPerson = ("needs-person", "A token may not"),
        WrongState = ("wrong-state", "Not in the change's state"),
        Stale = ("stale", "The object has moved on"),
        Blocked = ("blocked", "A check blocks"),
        NewWarning = ("new-warning", "There is a warning to read"),
        Outdated = ("outdated", "Made from an old version"),
        LastAdmin = ("last-admin", "No admin would be left"),
        NameTaken = ("name-taken", "The name is taken"),
    }
}

impl Reason {
    fn is_conflict(self) -> bool {
        !matches!(self, Self::RoleMissing | Self::OwnChange | Self::NotAuthor | Self::NeedsPerson)
    }

    pub fn refuses(self, message: impl Into<String>) -> AppError {
        AppError::Refused(self, message.into())
    }
}

/// Why a request has no answer. The text is shown as it is, so it must hold nothing private.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(into = "ErrorBody", from = "ErrorBody")]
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
    /// `Forbidden` or `Conflict`, for a reason that has a name.
    #[error("{1}")]
    Refused(Reason, String),
    #[error("{0}")]
    TooMany(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    /// `Invalid`, where one field is at fault.
    #[error("{message}")]
    InvalidField { field: String, message: String },
    #[error("{0}")]
    Failed(String),
}

impl AppError {
    /// Lays bad input at the door of `field`.
    pub fn at(self, field: impl Into<String>) -> Self {
        match self {
            Self::Invalid(message) => Self::InvalidField { field: field.into(), message },
            other => other,
        }
    }

    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::InvalidField { field: field.into(), message: message.into() }
    }

    pub fn reason(&self) -> Option<Reason> {
        if let Self::Refused(reason, _) = self { Some(*reason) } else { None }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Conflict(_)) || self.reason().is_some_and(Reason::is_conflict)
    }

    pub fn field(&self) -> Option<&str> {
        if let Self::InvalidField { field, .. } = self { Some(field) } else { None }
    }
}

#[derive(Serialize, Deserialize)]
struct ErrorBody {
    code: String,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
}

impl From<AppError> for ErrorBody {
    fn from(error: AppError) -> Self {
        let code = match error {
            AppError::Loading(_) => "loading",
            AppError::Unauthenticated(_) => "unauthenticated",
            AppError::Refused(reason, _) if reason.is_conflict() => "conflict",
            AppError::Forbidden(_) | AppError::Refused(..) => "forbidden",
            AppError::Conflict(_) => "conflict",
            AppError::TooMany(_) => "too-many",
            AppError::NotFound(_) => "not-found",
            AppError::Invalid(_) | AppError::InvalidField { .. } => "invalid",
            AppError::Failed(_) => "failed",
        };
        Self {
            code: code.into(),
            message: error.to_string(),
            field: error.field().map(String::from),
            reason: error.reason(),
        }
    }
}

impl From<ErrorBody> for AppError {
    fn from(ErrorBody { code, message, field, reason }: ErrorBody) -> Self {
        if let Some(reason) = reason {
            return Self::Refused(reason, message);
        }
        match (code.as_str(), field) {
            ("loading", _) => Self::Loading(message),
            ("unauthenticated", _) => Self::Unauthenticated(message),
            ("forbidden", _) => Self::Forbidden(message),
            ("conflict", _) => Self::Conflict(message),
            ("too-many", _) => Self::TooMany(message),
            ("not-found", _) => Self::NotFound(message),
            ("invalid", Some(field)) => Self::InvalidField { field, message },
            ("invalid", None) => Self::Invalid(message),
            _ => Self::Failed(message),
        }
    }
}

#[cfg(feature = "server")]
impl AppError {
    pub fn status(&self) -> http::StatusCode {
        match self {
            Self::Loading(_) | Self::Failed(_) => http::StatusCode::SERVICE_UNAVAILABLE,
            Self::Unauthenticated(_) => http::StatusCode::UNAUTHORIZED,
            Self::Conflict(_) => http::StatusCode::CONFLICT,
            Self::TooMany(_) => http::StatusCode::TOO_MANY_REQUESTS,
            Self::Refused(reason, _) if reason.is_conflict() => http::StatusCode::CONFLICT,
            Self::Forbidden(_) | Self::Refused(..) => http::StatusCode::FORBIDDEN,
            Self::NotFound(_) => http::StatusCode::NOT_FOUND,
            Self::Invalid(_) | Self::InvalidField { .. } => http::StatusCode::BAD_REQUEST,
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
