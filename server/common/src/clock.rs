use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use plimsoll_model::Moment;

pub const DAY_SECONDS: i64 = 86_400;

/// The system's time, which tests can move.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    offset_seconds: Arc<AtomicI64>,
}

impl Clock {
    /// Unix seconds.
    pub fn now(&self) -> i64 {
        Timestamp::now().as_second() + self.offset_seconds.load(Ordering::Relaxed)
    }

    /// The time to delete by. It runs at most a day ahead of the time that has really passed, so that a clock that
    /// jumps expires nothing early.
    pub fn cautious_now(&self) -> i64 {
        static FIRST_ASKED: LazyLock<(i64, Instant)> = LazyLock::new(|| (Timestamp::now().as_second(), Instant::now()));
        self.now().min(FIRST_ASKED.0 + FIRST_ASKED.1.elapsed().as_secs() as i64 + DAY_SECONDS)
    }

    pub fn moment(&self) -> Moment {
        self.after(0)
    }

    pub fn after(&self, seconds: i64) -> Moment {
        moment(self.now() + seconds)
    }

    /// Seconds since `moment`.
    pub fn since(&self, moment: &Moment) -> i64 {
        self.now() - seconds(moment)
    }

    pub fn advance(&self, seconds: i64) {
        self.offset_seconds.fetch_add(seconds, Ordering::Relaxed);
    }
}

pub fn describe(seconds: i64) -> String {
    moment(seconds).to_string()
}

pub fn rfc3339(seconds: i64) -> String {
    Timestamp::from_second(seconds).unwrap_or_default().to_string()
}

pub fn moment(seconds: i64) -> Moment {
    Moment(rfc3339(seconds))
}

pub fn seconds(moment: &Moment) -> i64 {
    moment.0.parse::<Timestamp>().unwrap_or_default().as_second()
}

/// Reads a date or a time in any order that is clear. Without an offset it is in UTC. Empty text is `None`.
pub fn parse(text: &str) -> Result<Option<Moment>, String> {
    let typed = text.trim();
    if typed.is_empty() {
        return Ok(None);
    }
    let plain = typed.to_uppercase().replace('/', "-").replace(',', "");
    let plain = plain.trim_end_matches("UTC").trim_end();
    let in_utc = || Offset::UTC.to_timestamp(plain.parse().ok().or_else(|| only_reading(plain))?).ok();
    match plain.parse::<Timestamp>().ok().or_else(in_utc).filter(|time| time.as_second() >= 0) {
        Some(time) => Ok(Some(moment(time.as_second()))),
        None => Err(format!("{typed:?} is not a clear date: write the year first, as in 2027-01-31 22:00.")),
    }
}

/// What the usual local spellings make of `text`, unless they disagree, as on `01-02-2027`.
fn only_reading(text: &str) -> Option<DateTime> {
    let dates = ["%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"];
    let times = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"];
    let forms = dates.iter().flat_map(|date| times.map(|time| format!("{date}{time}")));
    let mut readings = forms.filter_map(|form| DateTime::strptime(form, text).ok());
    readings.next().filter(|first| readings.all(|other| other == *first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let expected = Ok(Some(Moment("2027-01-31T00:00:00Z".into())));
        for text in [
            "2027-01-31",
            "2027/01/31 00:00",
            "2027-01-31t00:00",
            "2027-01-31 00:00 utc",
            "2027-01-31T02:00:00+02:00",
            "31 Jan 2027, 00:00 UTC",
            "31 jan 2027",
            "31 Jan 2027 00:00:00",
            "Jan 31, 2027",
            "31.01.2027 00:00",
            "31/01/2027",
            "1/31/2027 12:00:00 AM",
        ] {
            assert_eq!(parse(text), expected, "{text}");
        }
        assert!(parse("01/02/2027").unwrap_err().contains("year first"));
    }
}
