//! Finds a text table's column names and its first row, below any title.

use std::cmp::Reverse;

use stepsize::Result;

use super::cell::{is_missing, is_number};
use super::dialect::{Record, Sample};
use crate::TextOptions;
use crate::message::{count, refuse};
use crate::table::numbered;

/// All that comes before the rows.
pub(super) struct Heading {
    /// A name for each column; a blank cell of the header gives an empty one.
    pub names: Vec<String>,
    /// The offset and the line at which the rows begin.
    pub start: (usize, u64),
    pub notes: Vec<String>,
}

/// Which columns hold numbers, to tell rows of names from rows of values.
struct Shape<'a> {
    sample: &'a Sample,
    numeric: Vec<bool>,
    /// The most cells that a row fills.
    fullest: usize,
    na: &'a [String],
}

impl<'a> Shape<'a> {
    fn new(sample: &'a Sample, na: &'a [String]) -> Self {
        let filled = |row: &Record| row.cells.iter().filter(|cell| !cell.is_empty()).count();
        let fullest = sample.regular().map(filled).max().unwrap_or(0);
        let mut shape = Self { sample, numeric: Vec::new(), fullest, na };
        let skip = sample.regular().count() / 2;
        let vote = |cell: &String| i32::from(is_number(cell)) - i32::from(shape.is_word(cell));
        let votes = |j: usize| sample.regular().skip(skip).map(|record| vote(&record.cells[j])).sum::<i32>();
        shape.numeric = (0..sample.width).map(|j| votes(j) > 0).collect();
        shape
    }

    fn is_word(&self, cell: &String) -> bool {
        !is_missing(cell) && !is_number(cell) && !self.na.contains(cell)
    }

    fn above_numbers<'r>(&self, record: &'r Record) -> impl Iterator<Item = &'r String> {
        record.cells.iter().zip(&self.numeric).filter(|(_, numeric)| **numeric).map(|(cell, _)| cell)
    }

    fn has_words(&self, record: &Record) -> bool {
        self.above_numbers(record).any(|cell| self.is_word(cell))
    }

    fn has_numbers(&self, record: &Record) -> bool {
        self.above_numbers(record).any(|cell| is_number(cell))
    }

    /// Whether a record spans the table, as a title or a note does not.
    fn spans(&self, record: &Record) -> bool {
        let (width, names) = (self.sample.width, names_in(record));
        let filled = names.iter().filter(|name| !name.is_empty()).count();
        let fits = names.len() == width
            || names.len() + 1 == width && width > 2
            || names.len() > width && filled <= width;
        fits && 2 * named_cells(record) > self.fullest
    }

    fn is_row(&self, record: &Record) -> bool {
        record.cells.len() == self.sample.width && self.has_numbers(record) && !self.has_words(record)
    }
}

/// A header's cells, less the `#` that NumPy writes before them.
fn names_in(record: &Record) -> Vec<String> {
    let mut names = record.cells.clone();
    names[0] = names[0].strip_prefix("# ").unwrap_or(&names[0]).into();
    names
}

/// How many columns a record would name. The first may be an index, which needs no name.
fn named_cells(record: &Record) -> usize {
    1 + record.cells[1..].iter().filter(|cell| !cell.is_empty()).count()
}

/// Whether a record's numbers count up as names do: 0, 1, 2… from pandas, or a run of years.
fn counts_up(record: &Record) -> bool {
    let (labels, numbers) =
        record.cells.split_at(record.cells.iter().take_while(|cell| !is_number(cell)).count());
    let from = |first: u32| numbers.iter().zip(first..).all(|(name, number)| *name == number.to_string());
    match numbers.first().filter(|_| numbers.len() > 1).and_then(|first| first.parse().ok()) {
        Some(0) => labels.iter().all(String::is_empty) && from(0),
        Some(year @ 1900..=2100) => from(year),
        _ => false,
    }
}

impl Heading {
    pub fn of(sample: &Sample, options: &TextOptions) -> Result<Self> {
        let (shape, records) = (Shape::new(sample, &options.na), &sample.records);
        let mut notes = Vec::new();
        let hash_apart = |record: &Record| record.cells[0] == "#" && record.cells.len() == sample.width + 1;
        let (first, is_header) = match options.header {
            Some(0) => (0, false),
            Some(line) if records[0].line != line => refuse!("--header is {line}, but that line is empty"),
            Some(_) => (0, true),
            None => {
                let found = records.iter().position(|r| shape.spans(r) || shape.is_row(r) || hash_apart(r));
                // Notes or group names may stand above the names, but they fill fewer cells.
                let worded =
                    (found.unwrap_or(0)..records.len()).take_while(|&i| !shape.has_numbers(&records[i]));
                let fullest = worded
                    .filter(|&i| shape.spans(&records[i]) && shape.has_words(&records[i]))
                    .min_by_key(|&i| Reverse(named_cells(&records[i])));
                let first = fullest.or(found).unwrap_or(0);
                let top = &records[first];
                let counted =
                    !shape.has_words(top) && counts_up(top) && !records[first + 1..].iter().any(counts_up);
                // In a narrow table of whole numbers, 0,1 is as likely a row as a header.
                let whole = |record: &Record| record.cells.iter().all(|cell| cell.parse::<i64>().is_ok());
                if counted && sample.width < 4 && records[first..].iter().all(whole) {
                    refuse!(
                        "line {0} may be a header or a row; use --header {0}, or --header 0 for none",
                        top.line
                    );
                }
                let named =
                    top.cells.len() != sample.width || shape.has_words(top) || !shape.numeric.contains(&true);
                if (counted || named) && shape.has_numbers(top) {
                    notes.push(format!(
                        "line {} holds numbers but is taken as the header (see --header)",
                        top.line
                    ));
                }
                (first, counted || named)
            }
        };
        if first > 0 {
            notes.push(format!("skipped {} above the table", count(records[first].line - 1, "line")));
        }
        let from_line = options.data_from.unwrap_or(0);
        let mut rows = records[first + usize::from(is_header)..].iter().filter(|row| row.line >= from_line);
        let first_row = rows.next();
        if let (Some(row), true, None) = (first_row, is_header, options.data_from) {
            let words = shape.above_numbers(row).filter(|cell| shape.is_word(cell)).count();
            if words > 1 && !shape.has_numbers(row) {
                let (upper, lower) = (records[first].line, row.line);
                refuse!(
                    "lines {upper} and {lower} both look like headers; use --header {lower} if the names are on \
                     line {lower}, or --data-from {} if that line holds units or notes",
                    lower + 1
                );
            }
        }
        if first_row.is_none() && from_line > sample.end.1 {
            refuse!("--data-from is {from_line}, which is too far below the header or past the end");
        }
        let start = first_row.map_or(sample.end, |row| (row.offset, row.line));
        if !is_header {
            notes.push("no header, so the columns are numbered from 1".into());
            return Ok(Self { names: numbered(sample.width), start, notes });
        }
        let mut names = names_in(&records[first]);
        if hash_apart(&records[first]) {
            names.remove(0);
        }
        while names.len() > sample.width && names.last().is_some_and(String::is_empty) {
            names.pop();
        }
        // R and pandas write no name above the row labels.
        let last_is_used = sample.regular().any(|row| row.cells.last().is_some_and(|cell| !cell.is_empty()));
        if names.len() + 1 == sample.width && last_is_used {
            let mut labels: Vec<&String> = sample.regular().map(|row| &row.cells[0]).collect();
            labels.sort();
            let counts = |label: &&String| !is_number(label) || label.parse::<u64>().is_ok();
            if labels.windows(2).all(|pair| pair[0] != pair[1]) && labels.iter().all(counts) {
                names.insert(0, String::new());
            }
        }
        Ok(Self { names, start, notes })
    }
}
