//! Tells a file's format from its content, and opens it.

mod footer;
mod frame;
mod libsvm;
mod market;
mod npy;
mod npz;
mod parquet;
mod parts;
mod sparse;

use std::path::Path;

use stepsize::{Observer, Result};

pub use frame::{Column, Frame};
pub(crate) use sparse::Sparse;

use crate::input::{Input, name_of, read_more};
use crate::message::{in_file, refuse};
use crate::table::{Table, Targets};
use crate::text::TextTable;
use crate::{Format, ReadOptions, TextOptions};

/// A binary table is read in blocks of about this many cells.
const BLOCK_CELLS: usize = 1 << 16;

pub(crate) enum Opened<'a> {
    Table(Box<dyn Table + 'a>),
    Sparse(Sparse<'a>),
}

fn format_of(input: &Input) -> Result<Format> {
    let mut start = Vec::new();
    read_more(&mut input.text()?, &mut start, 16 << 10)?;
    let magic =
        [(&b"PAR1\x15"[..], Format::Parquet), (b"\x93NUMPY", Format::Npy), (b"PK\x03\x04", Format::Npz)];
    if matches!(start.trim_ascii_start(), [b'{', ..] | [b'[', b'{' | b'[' | b'\n', ..]) {
        refuse!(
            "this is JSON, not a table; save the data as CSV or Parquet, or give a training log with --logs"
        );
    }
    let text = || match () {
        _ if market::recognises(&start) => Format::Mtx,
        _ if libsvm::recognises(&start) => Format::Libsvm,
        _ => Format::Csv,
    };
    Ok(magic.into_iter().find(|(magic, _)| start.starts_with(magic)).map_or_else(text, |(_, format)| format))
}

pub(crate) fn open<'a>(path: &Path, options: &TextOptions, observer: &'a dyn Observer) -> Result<Opened<'a>> {
    if path.is_dir() {
        return Ok(Opened::Table(Box::new(parts::Parts::open(path, &options.na, observer)?)));
    }
    open_input(Input::open(path, observer)?, options)
}

pub(crate) fn open_input<'a>(input: Input<'a>, options: &TextOptions) -> Result<Opened<'a>> {
    Ok(match options.format.map_or_else(|| format_of(&input), Ok)? {
        Format::Csv => Opened::Table(Box::new(TextTable::open(input, options)?)),
        Format::Parquet => Opened::Table(Box::new(parquet::Parquet::open(input, &options.na)?)),
        Format::Npy => Opened::Table(Box::new(npy::open(input)?)),
        Format::Npz => npz::open(input)?,
        Format::Libsvm => Opened::Sparse(libsvm::open(input)),
        Format::Mtx => market::open(input)?,
    })
}

/// Where rows come from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// A file in any format, or a folder of Parquet parts; `-` is standard input.
    File(&'a Path),
    /// Columns in memory.
    Frame(&'a Frame<'a>),
}

impl<'a, P: AsRef<Path> + ?Sized> From<&'a P> for Origin<'a> {
    fn from(path: &'a P) -> Self {
        Self::File(path.as_ref())
    }
}

impl<'a> Origin<'a> {
    /// Its name in messages.
    pub(crate) fn name(self) -> String {
        match self {
            Self::File(path) => name_of(path),
            Self::Frame(_) => "the frame".into(),
        }
    }

    pub(crate) fn open(self, options: &TextOptions, observer: &'a dyn Observer) -> Result<Opened<'a>> {
        match self {
            Self::File(path) => open(path, options, observer),
            Self::Frame(frame) => Ok(Opened::Table(Box::new(frame.open(&options.na, observer)?))),
        }
    }
}

/// The targets of `--targets-from`.
pub(crate) fn read_targets(options: &ReadOptions, observer: &dyn Observer) -> Result<Option<Targets>> {
    let Some(path) = &options.targets_from else { return Ok(None) };
    let layout =
        TextOptions { decimal: options.text.decimal, na: options.text.na.clone(), ..Default::default() };
    read_dense(path, &layout, &options.target, observer).map(Some)
}

fn read_dense(
    path: &Path,
    layout: &TextOptions,
    columns: &[String],
    observer: &dyn Observer,
) -> Result<Targets> {
    let read = || match open(path, layout, observer)? {
        Opened::Table(table) => Targets::read(table.as_ref(), columns),
        Opened::Sparse(_) => refuse!("a dense file is needed here, but this one is sparse"),
    };
    read().map_err(in_file(name_of(path)))
}

/// The one row or one column of numbers in a file of any dense format.
pub fn read_numbers(path: &Path, observer: &dyn Observer) -> Result<Vec<f64>> {
    let Targets { names, values } = read_dense(path, &TextOptions::default(), &[], observer)?;
    if names.len() > 1 && values.len() > names.len() {
        refuse!("{}: this is a table, not one row or one column of numbers", name_of(path));
    }
    Ok(values)
}
