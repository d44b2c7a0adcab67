//! Files for stepsize: data in the formats that people have, and saved profiles, plans and models.
//!
//! [`Dataset::read`] gives rows that the library can use, whether or not they fit in memory.

mod account;
mod chunk;
mod dataset;
mod formats;
mod input;
mod lines;
mod logs;
mod memory;
mod message;
mod migrate;
mod model;
mod options;
mod plan;
mod profile;
mod read;
mod saved;
mod table;
mod text;

pub use account::{Account, LeftOut, OneHot};
pub use chunk::Chunk;
pub use dataset::Dataset;
pub use formats::{Column, Frame, Origin, read_numbers};
pub use lines::Lines;
pub use logs::{FittedProfile, LogOptions, Logs};
pub use message::{count, grouped, quoted};
pub use model::{Model, Predicted};
pub use options::{Decimal, Delimiter, Format, Missing, ReadOptions, TextOptions};
pub use plan::{Reading, SavedPlan};
pub use profile::{NamedProfile, Names};
pub use read::read_held_out;
pub use saved::{Saved, is_saved, is_saved_as, write_atomically, write_text};
pub use table::{Encoding, Feature, Spelling, plain_encoding};

/// The most columns that a table may have, before and after its text becomes one-hot.
pub const MAX_COLUMNS: usize = 1_000_000;
/// The most categories that one column may have.
pub const MAX_LEVELS: usize = 10_000;
/// The most columns that a sparse matrix may have.
pub const MAX_SPARSE_COLUMNS: usize = 100_000_000;
/// The most bytes in one row of a text file.
pub const MAX_ROW_BYTES: usize = 32 << 20;
