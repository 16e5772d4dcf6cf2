//! A CSV file as spreadsheets save it: any usual separator, a title above the header, empty rows, local numbers.

mod text;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use plimsoll_common::clock;
pub use text::read_text;

/// The reader keeps a position for each cell, so a row costs many times its length.
pub const MOST_ROW_BYTES: usize = 1 << 20;
/// The header must be among this many rows.
const MOST_TITLE_ROWS: usize = 30;
const CURRENCY_SIGNS: [char; 3] = ['$', '€', '£'];
/// 1 January 1970 as spreadsheets number days.
const UNIX_EPOCH_DAY: f64 = 25_569.0;

pub struct Sheet<'a> {
    text: &'a str,
    separator: u8,
    header: StringRecord,
    columns: BTreeMap<String, usize>,
    /// Whether a comma or a point has been seen where it can only be the decimal mark.
    decimal_comma: Option<bool>,
}

/// A heading without its case, spaces and punctuation.
fn plain(heading: &str) -> String {
    heading.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

/// Ends with an error when one row takes too much of the text, which quotes let it do across lines.
struct RowLimit<'a> {
    rest: &'a [u8],
    row_bytes: Rc<Cell<usize>>,
}

impl Read for RowLimit<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes.get() > MOST_ROW_BYTES {
            return Err(io::Error::other("a row is over 1 MiB; look for a quote that is not closed"));
        }
        let count = self.rest.read(buffer)?;
        self.row_bytes.set(self.row_bytes.get() + count);
        Ok(count)
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let row_bytes = Rc::new(Cell::new(0));
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .delimiter(separator)
        .from_reader(RowLimit { rest: text.as_bytes(), row_bytes: row_bytes.clone() })
        .into_records()
        .inspect(move |_| row_bytes.set(0))
}

fn offset(record: &StringRecord) -> usize {
    record.position().map_or(0, |position| position.byte() as usize)
}

/// The last mark in a number, if it cannot be one that groups thousands.
fn decimal_mark(cell: &str) -> Option<char> {
    let cell = cell.trim_matches(CURRENCY_SIGNS).trim();
    let (whole, fraction) = cell.rsplit_once([',', '.'])?;
    let mark = cell[whole.len()..].chars().next()?;
    let is_number = cell.chars().all(|c| c.is_ascii_digit() || ",.eE+-".contains(c)) && !whole.contains([mark, '-']);
    let could_group = fraction.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0";
    (is_number && !could_group).then_some(mark)
}

impl<'a> Sheet<'a> {
    /// The header is the first row that has one of `known` among at least three headings.
    pub fn open(text: &'a str, known: &[&str]) -> Result<Self> {
        let is_header = |record: &StringRecord| {
            record.len() > 2 && record.iter().any(|cell| known.iter().any(|name| plain(name) == plain(cell)))
        };
        let found = b",;\t|".iter().find_map(|&separator| {
            Some((separator, records(text, separator).take(MOST_TITLE_ROWS).flatten().find(is_header)?))
        });
        let (separator, header) =
            found.with_context(|| format!("no header with a column {} was found", known.join(" or ")))?;
        let mut columns = BTreeMap::new();
        for (index, heading) in header.iter().enumerate().filter(|(_, heading)| !heading.is_empty()) {
            ensure!(columns.insert(plain(heading), index).is_none(), "the header has the column {heading} twice");
        }
        let mut sheet = Self { text, separator, header, columns, decimal_comma: None };
        let measured: Vec<_> = sheet
            .columns
            .iter()
            .filter(|(name, _)| ["cpu", "memory", "demand", "spot"].iter().any(|word| name.contains(word)))
            .map(|(_, &index)| index)
            .collect();
        let mark = sheet
            .rows()
            .flatten()
            .find_map(|row| measured.iter().find_map(|&index| decimal_mark(row.record.get(index)?)));
        sheet.decimal_comma = mark.map(|mark| mark == ',').or((separator == b',').then_some(false));
        Ok(sheet)
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.get(&plain(name)).copied()
    }

    /// Each heading, without its case and punctuation.
    pub fn columns(&self) -> impl Iterator<Item = (&str, usize)> {
        self.columns.iter().map(|(heading, &column)| (heading.as_str(), column))
    }

    pub fn required(&self, name: &str) -> Result<usize> {
        self.column(name).with_context(|| format!("the header has no column {name}"))
    }

    /// The rows that have content, less the header wherever it is repeated.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>>> {
        let is_data = |record: &StringRecord| {
            offset(record) > offset(&self.header)
                && record.iter().any(|cell| !cell.is_empty())
                && *record != self.header
        };
        records(self.text, self.separator).filter(move |record| record.as_ref().map_or(true, is_data)).map(|record| {
            let record = record?;
            let extra = record.iter().skip(self.header.len()).any(|cell| !cell.is_empty());
            let row = Row { sheet: self, record };
            ensure!(
                !extra,
                "line {} has more cells than the header; a value that holds the separator needs quotes",
                row.line()
            );
            Ok(row)
        })
    }
}

pub struct Row<'a> {
    sheet: &'a Sheet<'a>,
    record: StringRecord,
}

impl Row<'_> {
    /// Counted here, since a record's own position lies before the line breaks that lead up to it.
    pub fn line(&self) -> usize {
        let text = self.sheet.text;
        let rest = text[offset(&self.record)..].trim_start_matches(['\r', '\n']);
        text[..text.len() - rest.len()].lines().count() + 1
    }

    pub fn text(&self, column: Option<usize>) -> &str {
        column.and_then(|column| self.record.get(column)).unwrap_or_default()
    }

    fn place(&self, column: usize) -> String {
        format!("line {}, column {}: {:?}", self.line(), &self.sheet.header[column], self.text(Some(column)))
    }

    pub fn name(&self, column: usize) -> Result<&str> {
        let name = self.text(Some(column));
        ensure!(!name.is_empty(), "{} is empty", self.place(column));
        ensure!(!name.contains(char::is_control), "{} has a control character in it", self.place(column));
        Ok(name)
    }

    /// A name that none of `known` spells in another case, which could be the same thing or not.
    pub fn new_name<'k>(&self, column: usize, mut known: impl Iterator<Item = &'k String>) -> Result<&str> {
        let name = self.name(column)?;
        match known.find(|other| other.eq_ignore_ascii_case(name)) {
            Some(other) => bail!(
                "line {}: {name:?} is spelled {other:?} further up; use one spelling, or another name",
                self.line()
            ),
            None => Ok(name),
        }
    }

    pub fn number(&self, column: Option<usize>) -> Result<Option<f64>> {
        let (Some(column), cell) = (column, self.text(column)) else { return Ok(None) };
        if ["", "-", "n/a", "#n/a", "na", "nan", "null"].iter().any(|blank| cell.eq_ignore_ascii_case(blank)) {
            return Ok(None);
        }
        let digits = cell.replace([' ', '\u{a0}', '\u{202f}', '\'', '’'], "").replace(CURRENCY_SIGNS, "");
        let is_comma = match (decimal_mark(&digits), self.sheet.decimal_comma) {
            (Some(mark), _) => mark == ',',
            (None, Some(is_comma)) => is_comma,
            (None, None) if digits.matches([',', '.']).count() == 1 => bail!(
                "{} could be a decimal or a thousand; write it without grouping, or with more digits",
                self.place(column)
            ),
            (None, None) => digits.contains('.'),
        };
        let plain = if is_comma { digits.replace('.', "").replace(',', ".") } else { digits.replace(',', "") };
        let number = plain.parse().ok().filter(|value: &f64| (0.0..1e30).contains(value));
        number.map(Some).with_context(|| format!("{} is not a number from 0 up", self.place(column)))
    }

    /// Unix milliseconds, from a date, a spreadsheet's day number, or Unix seconds or milliseconds.
    pub fn time(&self, column: usize) -> Result<i64> {
        let cell = self.name(column)?;
        if let Ok(seconds @ 100_000_000..100_000_000_000) = cell.parse::<i64>() {
            return Ok(seconds * 1000);
        }
        ensure!(
            !cell.to_uppercase().contains("E+"),
            "{} has lost digits; save the column as a whole number",
            self.place(column)
        );
        let number = cell.replace([',', ' '], "").parse::<f64>().ok();
        match (cell.parse::<jiff::Timestamp>(), clock::parse(cell), number) {
            (Ok(exact), ..) if exact.as_second() >= 0 => Ok(exact.as_millisecond()),
            (.., Some(millis @ 1e11..1e14)) => Ok(millis as i64),
            (.., Some(seconds @ 1e8..1e11)) => Ok((seconds * 1000.0) as i64),
            (.., Some(days @ 36_526.0..73_051.0)) => Ok(((days - UNIX_EPOCH_DAY) * 86_400.0).round() as i64 * 1000),
            (_, Ok(Some(moment)), _) => Ok(clock::seconds(&moment) * 1000),
            _ => bail!("{} is not a clear time; write it as 2027-01-31 22:00, or as Unix seconds", self.place(column)),
        }
    }
}
