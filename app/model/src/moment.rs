use std::fmt;

use serde::{Deserialize, Serialize};

/// A time in UTC, to the second, as RFC 3339. That spelling sorts by time, so the browser needs no calendar.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String, format = DateTime))]
pub struct Moment(pub String);

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
        let part = |range| self.0.get(range).unwrap_or_default();
        let month = part(5..7).parse().ok().and_then(|month: usize| MONTHS.get(month.checked_sub(1)?)).unwrap_or(&"");
        write!(formatter, "{} {month} {}, {} UTC", part(8..10).trim_start_matches('0'), part(0..4), part(11..16))
    }
}
