//! Kruize's conventions: its status body, its timestamps, and numbers that may be strings.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use plimsoll_common::json_limit::JsonLimit;
use plimsoll_model::AppError;
use serde::de::{DeserializeOwned, Error, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// The status body, for errors and for writes.
#[derive(Debug)]
pub struct Status(pub u16, pub String);

pub type Reply<T = Response> = Result<T, Status>;

pub fn refuse<T>(message: impl Into<String>) -> Reply<T> {
    Err(Status(400, message.into()))
}

impl Status {
    pub fn body(&self) -> Value {
        json!({
            "message": self.1, "httpcode": self.0, "documentationLink": "",
            "status": if self.0 < 300 { "SUCCESS" } else { "ERROR" }
        })
    }
}

impl IntoResponse for Status {
    fn into_response(self) -> Response {
        answer(self.0, self.body())
    }
}

impl From<AppError> for Status {
    /// An unknown name is 400 in Kruize.
    fn from(error: AppError) -> Self {
        Self(if matches!(error, AppError::NotFound(_)) { 400 } else { error.status().as_u16() }, error.to_string())
    }
}

impl From<anyhow::Error> for Status {
    fn from(error: anyhow::Error) -> Self {
        plimsoll_common::internal(error).into()
    }
}

pub fn answer(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).expect("it is one of Kruize's"), Json(body)).into_response()
}

/// Whatever the content type says, as Kruize reads it.
pub fn read<T: DeserializeOwned>(body: &[u8]) -> Reply<T> {
    read_within(JsonLimit::UNTYPED, body)
}

pub fn read_within<T: DeserializeOwned>(limit: JsonLimit, body: &[u8]) -> Reply<T> {
    limit.check(body).or_else(|cause| refuse(format!("The body cannot be read: {cause}.")))?;
    // The cause may quote a string of the body.
    serde_json::from_slice(body)
        .or_else(|cause| refuse(format!("The body cannot be read: {:.1000}", cause.to_string())))
}

pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

const TIME: &str = "%Y-%m-%dT%H:%M:%S%.3fZ";

pub fn time_text(millis: i64) -> String {
    Timestamp::from_millisecond(millis).unwrap_or_default().strftime(TIME).to_string()
}

/// Unix milliseconds, of any RFC 3339 time from 1970 on.
pub fn time(text: &str) -> Reply<i64> {
    match text.parse::<Timestamp>().map(Timestamp::as_millisecond) {
        Ok(millis @ 0..) => Ok(millis),
        _ => refuse(format!("Given timestamp - \"{text}\" is not a valid timestamp format")),
    }
}

#[derive(Default)]
pub struct Parameters(BTreeMap<String, String>);

impl<S: Send + Sync> FromRequestParts<S> for Parameters {
    type Rejection = Status;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        Query::try_from_uri(&parts.uri).map(|Query(all)| Self(all)).or_else(|cause| refuse(cause.body_text()))
    }
}

impl Parameters {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn required(&self, name: &str) -> Reply<&str> {
        self.get(name).ok_or_else(|| Status(400, format!("{name} is mandatory.")))
    }

    pub fn flag(&self, name: &str, default: bool) -> Reply<bool> {
        self.get(name).map_or(Ok(default), |value| {
            value
                .to_lowercase()
                .parse()
                .or_else(|_| refuse(format!("The query parameter {name} must be true or false.")))
        })
    }

    /// Only in Kruize's own spelling, since the answer is keyed by it.
    pub fn time(&self, name: &str) -> Reply<Option<i64>> {
        let exact = |text| match time(text)? {
            millis if time_text(millis) == text => Ok(millis),
            _ => refuse(format!(
                "Given timestamp - \"{text}\" is not a valid timestamp format: write it as 2026-03-01T10:15:00.000Z"
            )),
        };
        self.get(name).map(exact).transpose()
    }

    pub fn only(&self, known: &[&str]) -> Reply<()> {
        match self.0.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => refuse(format!("The query param(s) - [{name}] is/are invalid")),
            None => Ok(()),
        }
    }
}

/// `0.5` or `"0.5"`.
#[derive(Debug, Clone, Copy)]
pub struct Number(pub f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0.0))
    }
}

impl Visitor<'_> for Number {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a number")
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        Ok(Self(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Ok(Self(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Ok(Self(value as f64))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        text.trim().parse().map(Self).map_err(|_| E::custom(format!("{text:?} is not a number")))
    }
}
