//! Times at which a buffer is larger, one to a line.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MOST_LINES: usize = 50;
const FORMS: &str = "write Mon-Fri 08:00-18:00 Europe/Berlin 10, or 2027-03-01 09:00 to 2027-03-01 21:00 UTC 50";

enum Period {
    /// Days count from Monday. One that ends at or before its start runs into the next day.
    Weekly(Vec<usize>, Time, Time),
    Once(DateTime, DateTime),
}

pub struct Schedule {
    period: Period,
    zone: TimeZone,
    chunks: usize,
}

fn days(text: &str) -> Option<Vec<usize>> {
    let day = |name: &str| DAYS.iter().position(|day| name.len() >= 2 && day.starts_with(name));
    let range = |part: &str| {
        let (first, last) = if part == "daily" { ("mon", "sun") } else { part.split_once('-').unwrap_or((part, part)) };
        let first = day(first)?;
        let last = day(last)?;
        Some((first..=first + (last + 7 - first) % 7).map(|day| day % 7).collect::<Vec<_>>())
    };
    Some(text.to_lowercase().split(',').map(range).collect::<Option<Vec<_>>>()?.concat())
}

fn time(text: &str) -> Option<Time> {
    Time::strptime("%H:%M", text.replace("24:00", "00:00")).ok()
}

fn period(words: &[&str]) -> Option<Period> {
    match words {
        [listed, hours] => {
            hours.split_once('-').and_then(|(start, end)| Some(Period::Weekly(days(listed)?, time(start)?, time(end)?)))
        }
        [first, start, to, last, end] if to.eq_ignore_ascii_case("to") => {
            let [start, end] = [(first, start), (last, end)]
                .map(|(day, text)| DateTime::strptime("%Y-%m-%d %H:%M", format!("{day} {text}")).ok());
            start.zip(end).filter(|(start, end)| start < end).map(|(start, end)| Period::Once(start, end))
        }
        _ => None,
    }
}

pub fn parse(text: &str) -> Result<Vec<Schedule>, String> {
    let text = text.replace('–', "-").replace(" - ", "-").replace(", ", ",");
    let line = |line: &str| {
        let unreadable = || format!("The schedule {line:?} cannot be read: {FORMS}.");
        let words: Vec<_> = line.split_whitespace().collect();
        let [when @ .., zone, chunks] = &words[..] else { return Err(unreadable()) };
        let (period, chunks) = period(when).zip(chunks.parse::<u16>().ok()).ok_or_else(unreadable)?;
        let zone =
            TimeZone::get(zone).map_err(|_| format!("{zone:?} is not a time zone, such as Europe/Berlin or UTC."))?;
        Ok(Schedule { period, zone, chunks: chunks.into() })
    };
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.len() > MOST_LINES {
        Err(format!("A buffer has at most {MOST_LINES} schedules."))
    } else {
        lines.into_iter().map(line).collect()
    }
}

/// The most chunks that any schedule asks for at `now`, in Unix seconds.
pub fn chunks_at(schedules: &[Schedule], now: i64) -> Option<usize> {
    let is_on = |schedule: &&Schedule| {
        let local = schedule.zone.to_datetime(Timestamp::from_second(now).unwrap_or_default());
        let day = local.weekday().to_monday_zero_offset() as usize;
        let time = local.time();
        match &schedule.period {
            Period::Once(start, end) => (*start..*end).contains(&local),
            Period::Weekly(days, start, end) if start < end => days.contains(&day) && (*start..*end).contains(&time),
            Period::Weekly(days, start, end) => {
                (days.contains(&day) && time >= *start) || (days.contains(&((day + 6) % 7)) && time < *end)
            }
        }
    };
    schedules.iter().filter(is_on).map(|schedule| schedule.chunks).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_follow_their_zone_through_summer_time_and_midnight() {
        let text = "mon–Friday 8:00 - 18:00 europe/berlin 10\r\n\nSat, Sun 22:00-02:00 UTC 3\n2027-07-01 09:00 to \
            2027-07-01 21:00 America/New_York 50";
        let at = |time: &str| chunks_at(&parse(text).unwrap(), time.parse::<Timestamp>().unwrap().as_second());
        let times = [
            "2027-01-04T06:59Z",
            "2027-01-04T07:00Z",
            "2027-07-05T06:00Z",
            "2027-01-04T01:00Z",
            "2027-01-02T01:00Z",
            "2027-07-01T13:00Z",
        ];
        assert_eq!(times.map(at), [None, Some(10), Some(10), Some(3), None, Some(50)]);
        assert!(parse("daily 08:00-18:00 Berlin 10").err().unwrap().contains("not a time zone"));
        assert!(parse("weekdays 8-18 UTC 10").err().unwrap().contains("write Mon-Fri"));
    }
}
