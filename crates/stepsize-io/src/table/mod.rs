//! Tables of named columns, whatever their format, and how they become a matrix.

mod block;
mod choose;
mod counter;
mod encoder;
mod encoding;
mod features;
mod held_out;
mod joined;
mod judge;
mod load;
mod plain;
mod spelling;
mod survey;
mod totals;

use std::collections::BTreeMap;

use stepsize::Result;

use block::has_all;
pub(crate) use block::{ABSENT, Block, Mode, word_index};
pub(crate) use choose::{find_all, unique_names};
pub(crate) use encoder::{Encoder, Tally};
pub use encoding::{Encoding, Feature};
pub(crate) use held_out::encode_held_out;
pub(crate) use joined::Targets;
pub(crate) use load::load;
pub use plain::plain_encoding;
pub use spelling::Spelling;

use crate::message::{quoted, refuse};

/// What a format says of a column, where it has types.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Declared {
    /// It is of no use, as it holds this.
    Unusable(&'static str),
    /// It is the index of the frame that was saved.
    Index,
    Text,
    Categories,
    /// It is read in seconds.
    Duration {
        ticks_per_second: f64,
    },
}

/// What a table knows before its rows are read.
#[derive(Default, Clone)]
pub(crate) struct Header {
    pub names: Vec<String>,
    pub is_text: bool,
    pub notes: Vec<String>,
    pub declared: BTreeMap<usize, Declared>,
    /// Targets that the file holds apart from its table.
    pub targets: Option<Targets>,
}

impl Header {
    /// Refuses a column that is needed, if its type is of no use.
    pub fn check_usable(&self, column: usize) -> Result<()> {
        if let Some(Declared::Unusable(reason)) = self.declared.get(&column) {
            refuse!("column {} holds {reason}, not numbers", quoted(&self.names[column]));
        }
        Ok(())
    }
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
