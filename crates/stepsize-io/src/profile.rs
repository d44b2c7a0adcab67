//! A profile with the names that its findings need.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stepsize::{Finding, Names, Profile, Result};

use crate::message::quoted;
use crate::{Account, Dataset, Encoding, Saved};

/// A profile and where it came from. It holds none of the rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NamedProfile {
    /// What forecasts and advice are made from.
    pub profile: Profile,
    /// The names of the columns, if they have any.
    pub encoding: Option<Encoding>,
    /// The account of the file, if the rows came from one.
    pub account: Option<Account>,
    /// The line in that file of each row that a finding may name.
    pub lines: BTreeMap<u64, u64>,
    /// Whether that file is text. A binary file's "lines" are its rows, counted from 1.
    pub is_text: bool,
}

impl From<Profile> for NamedProfile {
    fn from(profile: Profile) -> Self {
        Self { profile, encoding: None, account: None, lines: BTreeMap::new(), is_text: false }
    }
}

impl NamedProfile {
    /// Names a profile's rows and columns after the file that it was made from.
    pub fn new(profile: Profile, dataset: &Dataset) -> Self {
        let lines = profile
            .heavy_rows()
            .iter()
            .filter_map(|heavy| Some((heavy.row, dataset.lines.of_row(heavy.row)?)));
        Self {
            encoding: Some(dataset.encoding.clone()),
            account: Some(dataset.account.clone()),
            lines: lines.collect(),
            is_text: dataset.lines.is_text,
            profile,
        }
    }

    /// The name of a column of the matrix, or its number from 0.
    pub fn column_name(&self, column: usize) -> String {
        self.encoding
            .as_ref()
            .and_then(|encoding| encoding.name(column))
            .unwrap_or_else(|| column.to_string())
    }

    /// A finding in plain words.
    pub fn describe(&self, finding: &Finding) -> String {
        let row = |row: u64| match self.lines.get(&row) {
            Some(line) if self.is_text => format!("line {line}"),
            line => format!("row {}", line.unwrap_or(&row)),
        };
        let column = |column: usize| match self.column_name(column) {
            number if number.parse::<u64>().is_ok() => format!("column {number}"),
            name => format!("column {}", quoted(&name)),
        };
        finding.describe(&Names { row: &row, column: &column })
    }
}

impl Saved for NamedProfile {
    const KIND: &'static str = "profile";

    fn check(&self) -> Result<()> {
        self.profile.check()
    }
}
