use std::fmt;

use serde::{Deserialize, Serialize};

/// A time in UTC, to the second, as RFC 3339. That spelling sorts by time, so the browser needs no calendar.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String, format = DateTime))]
pub struct Moment(pub String);

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} UTC", self.0.get(..16).unwrap_or_default().replace('T', " "))
    }
}
