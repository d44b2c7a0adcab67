//! Tables of named columns, whatever their format, and how they become a matrix.

mod choose;
mod encoder;
mod encoding;
mod joined;
mod judge;
mod load;
mod survey;

use stepsize::Result;

pub(crate) use choose::{find_all, unique_names};
pub(crate) use encoder::Encoder;
pub use encoding::{Encoding, Feature};
pub(crate) use joined::Targets;
pub(crate) use load::load;

/// How to read the cells of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// As numbers where they are numbers, and else as words.
    Any,
    /// As words.
    Text,
    /// Not at all: every cell is absent.
    Skip,
}

/// What a table knows before its rows are read.
#[derive(Default, Clone)]
pub(crate) struct Header {
    pub names: Vec<String>,
    pub is_text: bool,
    pub notes: Vec<String>,
    /// Columns whose declared type is of no use, with the reason.
    pub unusable: Vec<(usize, &'static str)>,
    /// Targets that the file holds apart from its table.
    pub targets: Option<Targets>,
}

/// A file of named columns.
pub(crate) trait Table {
    fn header(&self) -> Header;

    /// Reads all rows, in order, a block at a time.
    fn scan(&self, modes: &[Mode], take: &mut dyn FnMut(Block) -> Result<()>) -> Result<()>;
}

/// The names of columns that have none.
pub(crate) fn numbered(columns: usize) -> Vec<String> {
    (1..=columns).map(|j| j.to_string()).collect()
}

/// The cell that holds no value.
pub(crate) const ABSENT: f64 = f64::from_bits(0x7ff8 << 48);

/// The index in its block's `words` of a cell that is not a number, unless it is absent.
#[inline]
pub(crate) fn word_index(cell: f64) -> Option<usize> {
    (cell.to_bits() as u32 as usize).checked_sub(1)
}

/// Whether a row has a value in each of these columns.
#[inline]
pub(crate) fn has_all(cells: &[f64], columns: &[usize]) -> bool {
    columns.iter().all(|&j| cells[j].to_bits() != ABSENT.to_bits())
}

/// Some rows of a table. A cell is a finite number or a NaN, whose low bits name a word or are
/// zero; so numbers, the usual case, need no tag.
pub(crate) struct Block {
    pub width: usize,
    /// Row after row.
    pub cells: Vec<f64>,
    /// The line of each row.
    pub lines: Vec<u64>,
    /// The column and text of each word.
    pub words: Vec<(usize, String)>,
}

impl Block {
    pub fn new(width: usize) -> Self {
        Self { width, cells: Vec::new(), lines: Vec::new(), words: Vec::new() }
    }

    /// The cell for a new word.
    pub fn word(&mut self, column: usize, text: String) -> f64 {
        self.words.push((column, text));
        f64::from_bits(ABSENT.to_bits() | self.words.len() as u64)
    }

    /// The cell for a value of a binary format.
    #[inline]
    pub fn cell(&mut self, column: usize, mode: Mode, value: f64) -> f64 {
        match mode {
            Mode::Any if value.is_finite() => value,
            _ if mode == Mode::Skip || value.is_nan() => ABSENT,
            _ => self.word(column, value.to_string()),
        }
    }

    /// Each row's line and cells.
    pub fn rows(&self) -> impl Iterator<Item = (u64, &[f64])> {
        self.lines.iter().copied().zip(self.cells.chunks_exact(self.width.max(1)))
    }

    /// Copies the rows of another block to the end of this one.
    pub fn append(&mut self, other: Self) {
        let (start, known) = (self.cells.len(), self.words.len() as u64);
        self.cells.extend(other.cells);
        if !other.words.is_empty() {
            for cell in &mut self.cells[start..] {
                let is_word = cell.is_nan() && word_index(*cell).is_some();
                *cell = f64::from_bits(cell.to_bits() + if is_word { known } else { 0 });
            }
        }
        self.lines.extend(other.lines);
        self.words.extend(other.words);
    }

    pub fn bytes(&self) -> u64 {
        let words: usize = self.words.iter().map(|(_, text)| text.len() + 48).sum();
        (8 * (self.cells.capacity() + self.lines.capacity()) + words) as u64
    }
}
