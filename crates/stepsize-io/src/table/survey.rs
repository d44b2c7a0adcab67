//! The first reading of a table: what each column holds.

use foldhash::HashSet;

use super::{Block, has_all, word_index};
use crate::{Lines, MAX_LEVELS};

/// The text of one column's words is kept up to this many bytes.
const MOST_WORD_BYTES: usize = 4 << 20;

/// A column of numbers is judged to be an identifier on this many rows.
const IDENTIFIER_ROWS: usize = 10_000;

/// What one column holds.
#[derive(Default, Clone)]
pub(super) struct Contents {
    pub words: u64,
    pub absent: u64,
    /// The different words, while they are within the limits.
    pub levels: HashSet<String>,
    level_bytes: usize,
    pub first_word: Option<(u64, String)>,
    pub first_absent: Option<u64>,
}

impl Contents {
    pub fn has_too_many_levels(&self) -> bool {
        self.levels.len() > MAX_LEVELS || self.level_bytes > MOST_WORD_BYTES
    }
}

pub(super) struct Survey {
    pub rows: u64,
    pub lines: Lines,
    pub columns: Vec<Contents>,
    /// The sum of each column's numbers.
    pub sums: Vec<f64>,
    /// The columns that may be identifiers, with their first values: whole and all different so far.
    pub counters: Vec<(usize, HashSet<u64>)>,
}

impl Survey {
    pub fn new(width: usize, is_text: bool, counters: impl Iterator<Item = usize>) -> Self {
        Self {
            rows: 0,
            lines: Lines::new(is_text),
            columns: vec![Contents::default(); width],
            sums: vec![0.0; width],
            counters: counters.map(|j| (j, HashSet::default())).collect(),
        }
    }

    pub fn add(&mut self, block: &Block) {
        self.rows += block.lines.len() as u64;
        // For each column, the cells that are not numbers.
        let mut others = vec![0u64; block.width];
        for (line, cells) in block.rows() {
            self.lines.insert(line);
            for ((sum, others), &cell) in self.sums.iter_mut().zip(&mut others).zip(cells) {
                *sum += if cell.is_nan() { 0.0 } else { cell };
                *others += u64::from(cell.is_nan());
            }
        }
        self.counters.retain_mut(|(j, seen)| {
            let mut values = block.rows().take(IDENTIFIER_ROWS - seen.len()).map(|(_, cells)| cells[*j]);
            values.all(|value| value.fract() == 0.0 && seen.insert(value.to_bits()))
        });
        for (j, others) in others.into_iter().enumerate().filter(|&(_, others)| others > 0) {
            let column = &mut self.columns[j];
            let gaps = block.rows().filter(|(_, cells)| !has_all(cells, &[j])).map(|(line, _)| line);
            let absent = gaps.inspect(|&line| _ = column.first_absent.get_or_insert(line)).count() as u64;
            (column.absent, column.words) = (column.absent + absent, column.words + others - absent);
            if column.first_word.is_none() {
                let mut others = block.rows().filter(|(_, cells)| cells[j].is_nan());
                column.first_word = others
                    .find_map(|(line, cells)| Some((line, block.words[word_index(cells[j])?].1.clone())));
            }
        }
        for (j, text) in &block.words {
            let column = &mut self.columns[*j];
            if !column.has_too_many_levels() && !column.levels.contains(text) {
                column.level_bytes += text.len();
                column.levels.insert(text.clone());
            }
        }
    }

    pub fn numbers(&self, column: usize) -> u64 {
        self.rows - self.columns[column].words - self.columns[column].absent
    }
}
