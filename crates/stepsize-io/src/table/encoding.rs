//! How a table's columns become a matrix's.

use serde::{Deserialize, Serialize};

/// A column of a file that is in use.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Feature {
    /// One column of the matrix.
    Number {
        /// The column's name.
        name: String,
        /// What stands in for a missing value.
        fill: Option<f64>,
    },
    /// One column of the matrix for each level but the first.
    Category {
        /// The column's name.
        name: String,
        /// The categories, sorted. The empty one stands for a missing value.
        levels: Vec<String>,
    },
}

impl Feature {
    /// The name of the file's column.
    pub fn name(&self) -> &str {
        let (Self::Number { name, .. } | Self::Category { name, .. }) = self;
        name
    }

    fn names(&self) -> Vec<String> {
        match self {
            Self::Number { name, .. } => vec![name.clone()],
            Self::Category { name, levels } => {
                levels.iter().skip(1).map(|level| format!("{name}_{level}")).collect()
            }
        }
    }

    pub(super) fn width(&self) -> usize {
        match self {
            Self::Number { .. } => 1,
            Self::Category { levels, .. } => levels.len().saturating_sub(1),
        }
    }
}

/// The columns of a matrix in terms of those of a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    /// Columns found by name: first the numbers, then the categories, each in the file's order.
    Named(Vec<Feature>),
    /// Columns known only by their place.
    Numbered {
        /// How many there are.
        columns: usize,
        /// The number that the file gives to the first.
        first: usize,
    },
}

impl Encoding {
    /// The columns that are found by name.
    pub fn features(&self) -> &[Feature] {
        match self {
            Self::Named(features) => features,
            Self::Numbered { .. } => &[],
        }
    }

    /// The number of columns of the matrix.
    pub fn width(&self) -> usize {
        match self {
            Self::Named(features) => features.iter().map(Feature::width).sum(),
            Self::Numbered { columns, .. } => *columns,
        }
    }

    /// The name of each column of the matrix. A category's is `COLUMN_LEVEL`, as in pandas.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Named(features) => features.iter().flat_map(Feature::names).collect(),
            Self::Numbered { columns, .. } => (0..*columns).filter_map(|j| self.name(j)).collect(),
        }
    }

    /// The name of one column of the matrix.
    pub fn name(&self, column: usize) -> Option<String> {
        match self {
            Self::Named(features) => features.iter().flat_map(Feature::names).nth(column),
            Self::Numbered { first, .. } => Some(column.checked_add(*first)?.to_string()),
        }
    }
}
