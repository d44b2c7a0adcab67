//! An encoding at work on the blocks of one table.

use std::collections::BTreeMap;

use rayon::prelude::*;
use stepsize::{Result, large_zeros};

use super::choose::find_named;
use super::judge::stray_word;
use super::{Block, Feature, Mode, has_all, word_index};
use crate::chunk::{Chunk, Sink};

use crate::message::{quoted, refuse};

/// One-hot matrices at least this wide are stored sparse, if they are mostly zeros.
const SPARSE_FROM: usize = 1024;

/// A column of text.
struct Category {
    column: usize,
    /// The matrix's column for its second level.
    first: usize,
    levels: Vec<String>,
}

/// What a word adds to its row.
#[derive(Clone, Copy)]
enum Level {
    /// This value in this column. The first level, which has no column, puts 0 in the second's.
    Known(usize, f64),
    Unseen,
}

pub(crate) struct Encoder {
    /// The table's column for each of the matrix's first ones, and what fills its gaps.
    numbers: Vec<usize>,
    fills: Vec<f64>,
    /// In the order of the matrix.
    categories: Vec<Category>,
    /// For each column of the table, its place among the categories.
    category_of: Vec<Option<usize>>,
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
        let (mut numbers, mut fills, mut categories) = (Vec::new(), Vec::new(), Vec::new());
        let (mut category_of, mut taken, mut width) = (vec![None; names.len()], vec![false; names.len()], 0);
        for feature in features {
            let column =
                exact.get(feature.name()).map_or_else(|| find_named(names, feature.name()), |&j| Ok(j))?;
            if std::mem::replace(&mut taken[column], true) {
                refuse!("two of the model's columns match column {}", quoted(&names[column]));
            }
            match feature {
                Feature::Number { fill, .. } => {
                    numbers.push(column);
                    fills.push(fill.unwrap_or(f64::NAN));
                }
                Feature::Category { levels, .. } => {
                    category_of[column] = Some(categories.len());
                    categories.push(Category { column, first: width, levels: levels.clone() });
                }
            }
            width += feature.width();
        }
        let (names, targets, needed) = (names.to_vec(), Vec::new(), Vec::new());
        Ok(Self {
            numbers,
            fills,
            categories,
            category_of,
            names,
            unit,
            width,
            targets,
            weights: None,
            needed,
        })
    }

    /// How to read the table for this encoder.
    pub fn modes(&self) -> Vec<Mode> {
        let mut modes = vec![Mode::Skip; self.names.len()];
        let others = self.targets.iter().chain(&self.weights).chain(&self.needed);
        self.numbers.iter().chain(others).for_each(|&j| modes[j] = Mode::Any);
        self.categories.iter().for_each(|category| modes[category.column] = Mode::Text);
        modes
    }

    /// The values stored for one row, at most.
    pub fn values_per_row(&self) -> usize {
        let features = self.numbers.len() + self.categories.len();
        if self.width >= SPARSE_FROM && self.width > 8 * features { features } else { self.width }
    }

    pub fn empty_chunk(&self) -> Chunk {
        Chunk::empty(self.width, self.targets.len(), self.values_per_row() < self.width)
    }

    fn kept<'b>(&self, block: &'b Block) -> impl Iterator<Item = (u64, &'b [f64])> {
        block.rows().filter(|(_, cells)| has_all(cells, &self.needed))
    }

    fn levels(&self, block: &Block) -> Vec<Level> {
        let level = |(column, text): &(usize, String)| {
            let category = &self.categories[self.category_of[*column]?];
            let level = category.levels.binary_search(text).ok()?;
            Some(Level::Known(category.first + level.saturating_sub(1), f64::from(level > 0)))
        };
        block.words.iter().map(|word| level(word).unwrap_or(Level::Unseen)).collect()
    }

    #[inline]
    fn write_numbers(&self, block: &Block, (line, cells): (u64, &[f64]), out: &mut [f64]) -> Result<()> {
        let mut all_numbers = true;
        for (out, &j) in out.iter_mut().zip(&self.numbers) {
            *out = cells[j];
            all_numbers &= !out.is_nan();
        }
        if all_numbers {
            return Ok(());
        }
        for ((out, &j), &fill) in
            out.iter_mut().zip(&self.numbers).zip(&self.fills).filter(|((out, _), _)| out.is_nan())
        {
            match word_index(*out) {
                Some(word) => {
                    return Err(stray_word(self.unit, line, &self.names[j], &block.words[word].1, false));
                }
                None => *out = fill,
            }
        }
        Ok(())
    }

    /// Calls `put(column, value)` once at most for each category. An unseen one counts as the first.
    #[inline]
    fn write_categories(
        &self,
        cells: &[f64],
        levels: &[Level],
        unseen: &mut Unseen,
        mut put: impl FnMut(usize, f64),
    ) {
        for category in &self.categories {
            match word_index(cells[category.column]).map(|word| levels[word]) {
                Some(Level::Known(column, value)) => put(column, value),
                Some(Level::Unseen) => *unseen.entry(self.names[category.column].clone()).or_default() += 1,
                None if category.levels[0].is_empty() => {}
                None => put(category.first, f64::NAN),
            }
        }
    }

    #[inline]
    fn push_responses(&self, (line, cells): (u64, &[f64]), chunk: &mut Chunk) -> Result<()> {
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
        Ok(())
    }

    /// Adds a block's rows to `sink`.
    pub fn encode(&self, block: &Block, sink: &mut Sink, unseen: &mut Unseen) -> Result<()> {
        let levels = self.levels(block);
        for row in self.kept(block) {
            let chunk = &mut sink.chunk;
            let (start, sparse) = (chunk.values.len(), chunk.is_sparse());
            chunk.values.resize(start + if sparse { self.numbers.len() } else { self.width }, 0.0);
            self.write_numbers(block, row, &mut chunk.values[start..])?;
            if sparse {
                chunk.indices.extend(0..self.numbers.len() as u32);
                self.write_categories(row.1, &levels, unseen, |column, value| chunk.push(column, value));
            } else {
                self.write_categories(row.1, &levels, unseen, |column, value| {
                    chunk.values[start + column] = value
                });
            }
            self.push_responses(row, chunk)?;
            sink.end_row()?;
        }
        Ok(())
    }

    /// The rows of all blocks as one chunk; a dense one is written by all threads.
    pub fn encode_all(&self, blocks: Vec<Block>) -> Result<Chunk> {
        let mut sink = Sink { chunk: self.empty_chunk(), drain: None };
        if sink.chunk.is_sparse() {
            blocks.into_iter().try_for_each(|block| self.encode(&block, &mut sink, &mut Unseen::new()))?;
            return Ok(sink.chunk);
        }
        let counts: Vec<usize> = blocks.iter().map(|block| self.kept(block).count()).collect();
        let rows = counts.iter().sum();
        let mut all = Chunk { rows, values: large_zeros(rows * self.width), ..sink.chunk };
        let mut rest = &mut all.values[..];
        let shares: Vec<_> =
            counts.iter().filter_map(|count| rest.split_off_mut(..count * self.width)).collect();
        let write = |(block, share): (Block, &mut [f64])| {
            let (levels, mut responses, mut unseen) = (self.levels(&block), Chunk::default(), Unseen::new());
            for (row, out) in self.kept(&block).zip(share.chunks_exact_mut(self.width)) {
                self.write_numbers(&block, row, out)?;
                self.write_categories(row.1, &levels, &mut unseen, |column, value| out[column] = value);
                self.push_responses(row, &mut responses)?;
            }
            Ok(responses)
        };
        for responses in blocks.into_par_iter().zip(shares).map(write).collect::<Vec<Result<Chunk>>>() {
            let Chunk { y, weights, .. } = responses?;
            all.y.extend(y);
            all.weights.extend(weights);
        }
        Ok(all)
    }
}
