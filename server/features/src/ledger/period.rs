//! The days that a report is about. They are UTC's.

use std::ops::Range;

use jiff::ToSpan;
use jiff::civil::{Date, date};
use plimsoll_common::clock::{self, DAY_SECONDS};
use plimsoll_engine::time::Day;
use plimsoll_model::{AppError, AppResult};

pub const KEPT_MONTHS: i32 = 13;
/// No thirteen months are longer.
pub const KEPT_DAYS: i64 = 397;
const EPOCH: Date = date(1970, 1, 1);

pub fn date_of(day: Day) -> Date {
    EPOCH.saturating_add(day.days())
}

fn day_of(date: Date) -> Day {
    date.duration_since(EPOCH).as_secs() / DAY_SECONDS
}

/// The days of the month that lies `offset` months after that of `day`.
pub fn month_of(day: Day, offset: i32) -> Range<Day> {
    let first = date_of(day).first_of_month().saturating_add(offset.months());
    day_of(first)..day_of(first) + i64::from(first.days_in_month())
}

pub fn month_name(day: Day) -> String {
    date_of(day).strftime("%Y-%m").to_string()
}

/// The months that hold any of `days`.
pub fn months_of(days: &Range<Day>) -> impl Iterator<Item = Range<Day>> {
    (0..).map(|offset| month_of(days.start, offset)).take_while(|month| month.start < days.end)
}

#[derive(Debug, PartialEq)]
pub struct Period {
    pub days: Range<Day>,
    /// What its trend is measured against.
    pub before: Range<Day>,
    pub label: String,
}

fn in_words(day: Day, form: &str) -> String {
    date_of(day).strftime(form).to_string()
}

impl Period {
    fn months(last: Day, count: i32) -> Self {
        let days = month_of(last, 1 - count).start..month_of(last, 0).end;
        let [from, to] = [days.start, last].map(|day| in_words(day, "%B %Y"));
        let label = if count == 1 { to } else { format!("{from} to {to}") };
        Self { before: month_of(last, 1 - 2 * count).start..days.start, days, label }
    }

    fn between(first: Day, last: Day) -> Self {
        let [from, to] = [first, last].map(|day| in_words(day, "%-d %B %Y"));
        let label = if first == last { to } else { format!("{from} to {to}") };
        Self { days: first..last + 1, before: 2 * first - last - 1..first, label }
    }

    pub fn parse(text: &str, today: Day) -> AppResult<Self> {
        let text = text.trim();
        let day = |text: &str| Some(clock::seconds(&clock::parse(text).ok()??).div_euclid(DAY_SECONDS));
        let month = || day(&format!("{text}-01")).or_else(|| day(&format!("1 {text}"))).filter(|_| text.len() <= 8);
        let count = text.strip_suffix(['m', 'M']).and_then(|digits| digits.parse().ok());
        let period = match (count, text.split_once("..")) {
            _ if text.is_empty() => Some(Self::months(today, 1)),
            (Some(count @ 1..=KEPT_MONTHS), _) => Some(Self::months(today, count)),
            (_, Some((first, last))) => day(first).zip(day(last)).map(|(first, last)| Self::between(first, last)),
            _ => month().map(|day| Self::months(day, 1)).or_else(|| day(text).map(|day| Self::between(day, day))),
        };
        let refusal = |why: String| Err(AppError::invalid("period", why));
        match period {
            None => refusal(format!("{text:?} is no period. Write 2026-11, 3m, 2026-11-05 or 2026-11-05..2026-11-20.")),
            Some(period) if period.days.is_empty() => refusal("The period ends before it starts.".into()),
            Some(period) if period.days.start > today + 1 => refusal("The period has not started yet.".into()),
            Some(period) if period.days.end - period.days.start > KEPT_DAYS => {
                refusal(format!("A period is at most {KEPT_MONTHS} months long."))
            }
            Some(period) => Ok(period),
        }
    }

    /// Each as it is written in a query, and in words.
    pub fn choices(today: Day) -> Vec<(String, String)> {
        let months = (0..KEPT_MONTHS).map(|back| month_of(today, -back).start);
        let longer = [3, 12].map(|count| (format!("{count}m"), format!("The last {count} months")));
        months.map(|day| (month_name(day), in_words(day, "%B %Y"))).chain(longer).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_read_as_people_type_it() {
        let today = day_of(date(2027, 1, 15));
        let ends = |text| {
            let Period { days, before, .. } = Period::parse(text, today).unwrap();
            [before.start, days.start, days.end].map(|day| date_of(day).to_string()).join(" ")
        };
        for text in ["", "1m", "2027-01", " 2027/01", "Jan 2027"] {
            assert_eq!(ends(text), "2026-12-01 2027-01-01 2027-02-01", "{text}");
        }
        assert_eq!(ends("3M"), "2026-08-01 2026-11-01 2027-02-01");
        assert_eq!(ends("2026-12-31"), "2026-12-30 2026-12-31 2027-01-01");
        assert_eq!(ends("2026-12-30..2 Jan 2027"), "2026-12-26 2026-12-30 2027-01-03");
        for text in ["14m", "0m", "2026-13", "soon", "2027-01-02..2027-01-01", "2020-01-01..2027-01-01", "9999-12"] {
            assert!(Period::parse(text, today).is_err(), "{text}");
        }
    }
}
