//! How a table's columns become a matrix's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stepsize::Result;

use super::choose::find_named;
use super::judge::stray_word;
use super::{Block, Mode, has_all, word_index};
use crate::chunk::{Chunk, Sink};
use crate::message::{quoted, refuse};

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

    fn width(&self) -> usize {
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
        let names = |feature: &Feature| match feature {
            Feature::Number { name, .. } => vec![name.clone()],
            Feature::Category { name, levels } => {
                levels.iter().skip(1).map(|level| format!("{name}_{level}")).collect()
            }
        };
        match self {
            Self::Named(features) => features.iter().flat_map(names).collect(),
            Self::Numbered { columns, first } => (0..*columns).map(|j| (j + first).to_string()).collect(),
        }
    }
}

/// One-hot matrices at least this wide are stored sparse, if they are mostly zeros.
const SPARSE_FROM: usize = 1024;

/// An encoding applied to the columns of one table.
pub(crate) struct Encoder {
    features: Vec<Feature>,
    /// For each feature, its column in the table and its first in the matrix.
    places: Vec<(usize, usize)>,
    /// For each column of the table, its feature.
    feature_of: Vec<Option<usize>>,
    names: Vec<String>,
    unit: &'static str,
    width: usize,
    pub targets: Vec<usize>,
    pub weights: Option<usize>,
    /// A row that lacks a value in one of these columns is passed over. Other gaps are filled, or NaN.
    pub needed: Vec<usize>,
}

/// How often each column held a category that the encoding lacks.
pub(crate) type Unseen = BTreeMap<String, u64>;

impl Encoder {
    pub fn new(features: &[Feature], names: &[String], unit: &'static str) -> Result<Self> {
        let exact: foldhash::HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
        let (mut places, mut feature_of, mut width) = (Vec::new(), vec![None; names.len()], 0);
        for (index, feature) in features.iter().enumerate() {
            let column =
                exact.get(feature.name()).map_or_else(|| find_named(names, feature.name()), |&j| Ok(j))?;
            if feature_of[column].replace(index).is_some() {
                refuse!("two of the model's columns match column {}", quoted(&names[column]));
            }
            places.push((column, width));
            width += feature.width();
        }
        let (features, names) = (features.to_vec(), names.to_vec());
        Ok(Self {
            features,
            places,
            feature_of,
            names,
            unit,
            width,
            targets: vec![],
            weights: None,
            needed: vec![],
        })
    }

    /// How to read the table for this encoder.
    pub fn modes(&self) -> Vec<Mode> {
        let mode = |feature: &Option<usize>| match feature.map(|index| &self.features[index]) {
            Some(Feature::Number { .. }) => Mode::Any,
            Some(Feature::Category { .. }) => Mode::Text,
            None => Mode::Skip,
        };
        let mut modes: Vec<Mode> = self.feature_of.iter().map(mode).collect();
        for &j in self.targets.iter().chain(&self.weights).chain(&self.needed) {
            if modes[j] == Mode::Skip {
                modes[j] = Mode::Any;
            }
        }
        modes
    }

    pub fn empty_chunk(&self) -> Chunk {
        let sparse = self.width >= SPARSE_FROM && self.width > 8 * self.features.len();
        Chunk::empty(self.width, self.targets.len(), sparse)
    }

    /// The values stored for one row, at most.
    pub fn values_per_row(&self) -> usize {
        if self.empty_chunk().is_sparse() { self.features.len() } else { self.width }
    }

    /// Adds a block's rows to `sink`. An unknown category counts as the first.
    pub fn encode(&self, block: &Block, sink: &mut Sink, unseen: &mut Unseen) -> Result<()> {
        let level_of =
            |(column, text): &(usize, String)| match self.feature_of[*column].map(|f| &self.features[f]) {
                Some(Feature::Category { levels, .. }) => levels.binary_search(text).ok(),
                _ => None,
            };
        let word_levels: Vec<Option<usize>> = block.words.iter().map(level_of).collect();
        let sparse = sink.chunk.is_sparse();
        for (line, cells) in block.rows().filter(|(_, cells)| has_all(cells, &self.needed)) {
            let chunk = &mut sink.chunk;
            let start = chunk.values.len();
            if !sparse {
                chunk.values.resize(start + self.width, 0.0);
            }
            for (feature, &(column, first)) in self.features.iter().zip(&self.places) {
                let cell = cells[column];
                let (place, value) = match (feature, word_index(cell)) {
                    (Feature::Number { .. }, _) if !cell.is_nan() => (first, cell),
                    (Feature::Number { fill, .. }, None) => (first, fill.unwrap_or(f64::NAN)),
                    (Feature::Number { name, .. }, Some(word)) => {
                        return Err(stray_word(self.unit, line, name, &block.words[word].1, false));
                    }
                    (Feature::Category { levels, .. }, None) if levels[0].is_empty() => continue,
                    (Feature::Category { .. }, None) => (first, f64::NAN),
                    (Feature::Category { name, .. }, Some(word)) => match word_levels[word] {
                        Some(0) => continue,
                        Some(level) => (first + level - 1, 1.0),
                        None => {
                            *unseen.entry(name.clone()).or_default() += 1;
                            continue;
                        }
                    },
                };
                if sparse { chunk.push(place, value) } else { chunk.values[start + place] = value }
            }
            chunk.y.extend(self.targets.iter().map(|&j| cells[j]));
            if let Some(j) = self.weights {
                if cells[j] < 0.0 {
                    refuse!(
                        "{} {line}, column {}: the weight {} is negative",
                        self.unit,
                        quoted(&self.names[j]),
                        cells[j]
                    );
                }
                chunk.weights.push(cells[j]);
            }
            sink.end_row()?;
        }
        Ok(())
    }
}
